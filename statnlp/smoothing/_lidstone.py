"""Adding a constant to every count: Laplace's law and Lidstone's."""

from dataclasses import dataclass

import numpy as np

from statnlp._core.smoothing import exp, log
from statnlp._trie.statistics import Statistics
from statnlp.smoothing._base import Parameters
from statnlp.smoothing._heldout import Events, Splits, gather_events
from statnlp.smoothing._reestimating import Reestimating

_DEFAULT = 0.5
_LARGEST = 1000.0


@dataclass(frozen=True)
class Laplace(Reestimating):
    """Add-one: r* = r + 1."""

    name = "laplace"

    def _r_star(self, r: np.ndarray, order: int, parameters: Parameters) -> np.ndarray:
        return r + 1


@dataclass(frozen=True)
class Lidstone(Reestimating):
    """r* = r + `delta`. By default `delta` is the one under which held-out text is most likely."""

    delta: float | None = None

    name = "lidstone"

    def __post_init__(self) -> None:
        if self.delta is not None:
            self._check_real("delta", 1e-30, 1e6)

    @property
    def _uses_heldout(self) -> bool:
        return self.delta is None

    def _fit(self, statistics: Statistics) -> Parameters:
        return {"delta": self.delta}

    def _tune(self, splits: Splits, order: int) -> Parameters:
        if (sample := splits.sample(order)) is None:
            return {"delta": _DEFAULT}
        return {"delta": _best_delta(gather_events(splits.training(order), sample))}

    def _r_star(self, r: np.ndarray, order: int, parameters: Parameters) -> np.ndarray:
        return r + parameters["delta"]


def _best_delta(events: Events) -> float:
    """A line search on ever finer grids of log delta, from about 1e-9 to 1000."""
    counts, totals = events.kinds[1], events.histories[1]
    by_count = np.bincount(events.nodes[:, 0], events.full_weights, len(counts))
    by_total = np.bincount(events.nodes[:, 1], events.full_weights, len(totals))

    def likelihood(delta: float) -> float:
        above, below = log(counts + delta), log(totals + delta * events.word_count)
        return float((by_count * above).sum() - (by_total * below).sum())

    low, high = -27.0, 0.0
    for points in (28, *[9] * 8):
        grid = np.linspace(low, high, points)
        deltas = _LARGEST * exp(grid)
        best = int(np.argmax([likelihood(delta) for delta in deltas]))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, points - 1)]
    return float(deltas[best])
