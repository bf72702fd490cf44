"""Linear interpolation with fixed weights, or weights fitted by EM (Jelinek and Mercer 1980)."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from statnlp._core.smoothing import interpolate_reserves
from statnlp._trie.statistics import Statistics
from statnlp.errors import OptionError
from statnlp.smoothing._base import Estimator, Histories, Parameters
from statnlp.smoothing._heldout import Events, Splits, gather_events

_START = 0.5
_LEAST, _MOST = 0.001, 0.999
_LEAST_TOKENS = 50  # of held-out text for each class, on average
_MOST_STEPS = 100
_TOLERANCE = 1e-5  # in bits a token


@dataclass(frozen=True, kw_only=True)
class JelinekMercer(Estimator):
    """P(w|h) = lambda c(hw) / c(h) + (1 - lambda) P(w|h'), with a lambda for each order and class of history.

    Histories fall into at most `buckets` classes by their data: c(h) over the distinct words after h.
    `lambdas` fixes one for each order instead, from the unigrams up; the last value repeats.
    """

    buckets: int = 20
    lambdas: float | Sequence[float] | None = None

    name = "jelinek-mercer"
    _gives_parts = True

    def __post_init__(self) -> None:
        self._check_whole("buckets", 1000)
        if self.lambdas is not None:
            given: Any = self.lambdas
            values = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
            if not values or not all(
                isinstance(value, Real) and 1e-9 <= float(value) <= 1 for value in values
            ):
                raise OptionError(
                    f"`lambdas` of {self.name} must be numbers above 0 and at most 1, one for each order "
                    f"from the unigrams up, not {given!r}"
                )
            object.__setattr__(self, "lambdas", tuple(map(float, values)))

    @property
    def _uses_heldout(self) -> bool:
        return self.lambdas is None

    def _fit(self, statistics: Statistics) -> Parameters:
        assert isinstance(self.lambdas, tuple)
        lambdas = (self.lambdas + self.lambdas[-1:] * statistics.order)[: statistics.order]
        return {"bounds": [[]] * statistics.order, "lambdas": [[value] for value in lambdas]}

    def _tune(self, splits: Splits, order: int) -> Parameters:
        if (sample := splits.sample(order)) is None:
            return {"bounds": [[]] * order, "lambdas": [[_START]] * order}
        events = gather_events(splits.training(order), sample)
        depths, data = events.histories[0], _data(*events.histories[1:])
        # With scales of 0 and gammas of 1, this gradient counts the tokens that reach each history.
        tokens = events.likelihood(events.kinds[1], np.zeros(len(data)), np.ones(len(data)))[3].round()
        bounds, classes, starts = [], np.empty(len(data), np.intp), [0]
        for depth in range(order):
            here = depths == depth
            bounds.append(self._bounds(data[here], tokens[here]))
            classes[here] = starts[-1] + np.searchsorted(bounds[-1], data[here])
            starts.append(starts[-1] + len(bounds[-1]) + 1)
        lambdas, trace = _maximise(events, classes, starts[-1])
        return {
            "bounds": bounds,
            "lambdas": [part.tolist() for part in np.split(lambdas, starts[1:-1])],
            "heldout_cross_entropy": trace,
        }

    def _bounds(self, data: np.ndarray, tokens: np.ndarray) -> list[float]:
        """The upper bound of each class but the last, so that all have about equally many tokens."""
        values, places = np.unique(data, return_inverse=True)
        reached = np.cumsum(np.bincount(places, tokens))
        bounds, used = [], 0.0
        for remaining in range(min(self.buckets, int(tokens.sum()) // _LEAST_TOKENS), 1, -1):
            last = reached.searchsorted(used + (reached[-1] - used) / remaining)
            if last >= len(values) - 1:
                break
            bounds.append(float(values[last]))
            used = reached[last]
        return bounds

    def _smooth(self, histories: Histories, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        bounds, lambdas = (np.array(parameters[key][histories.order - 1]) for key in ("bounds", "lambdas"))
        totals = histories.totals()
        reserves = (
            totals * ((1 - lambdas) / lambdas)[bounds.searchsorted(_data(totals, histories.distinct()))]
        )
        masses = histories.counts.astype(float)
        return interpolate_reserves(
            masses, reserves, histories.offsets, histories.lower, histories.kept, histories.parts
        )


def _data(totals: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    return totals / np.maximum(distinct, 1)


def _maximise(events: Events, classes: np.ndarray, size: int) -> tuple[np.ndarray, list[float]]:
    """EM. Returns the lambdas, and the cross-entropy before each step."""
    lambdas, trace = np.full(size, _START), []
    for _ in range(_MOST_STEPS):
        scales, gammas = lambdas[classes] / events.histories[1], 1 - lambdas[classes]
        total, _, by_scale, by_gamma = events.likelihood(events.kinds[1], scales, gammas)
        trace.append(-total / events.tokens / math.log(2))
        if len(trace) > 1 and trace[-2] - trace[-1] < _TOLERANCE:
            break
        # A factor times the gradient by it is the expected number of tokens that took that branch.
        produced = np.bincount(classes, scales * by_scale, size)
        reached = produced + np.bincount(classes, gammas * by_gamma, size)
        lambdas = np.divide(produced, reached, out=lambdas, where=reached > 0).clip(_LEAST, _MOST)
    return lambdas, trace
