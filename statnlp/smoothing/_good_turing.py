"""Good-Turing estimation (Good 1953), with Gale and Sampson's smoothing of N_r (1995) or with a threshold."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statnlp._core.smoothing import exp, log
from statnlp._trie.statistics import Statistics, count_of_counts
from statnlp.smoothing._base import Parameters, beyond_unigrams
from statnlp.smoothing._reestimating import Reestimating, tabulated, unseen_ngrams, unseen_r_star

_DEVIATIONS = 1.65


class Line(NamedTuple):
    """log S(r) = intercept + slope log r, in natural logarithms."""

    intercept: float
    slope: float


@dataclass(frozen=True, kw_only=True)
class GoodTuring(Reestimating):
    """r* = (r + 1) S(r + 1) / S(r), and N_1 / N_0 for r = 0. S is the Simple Good-Turing fit to N_r.

    With a `threshold`, S is N_r itself, and counts from the threshold up stay as they are.
    """

    threshold: int | None = None

    name = "good-turing"

    def __post_init__(self) -> None:
        if self.threshold is not None:
            self._check_whole("threshold", 1000)

    def _fit(self, statistics: Statistics) -> Parameters:
        tables = [count_of_counts(statistics.workspace, counts) for counts in statistics.counts]
        return self._from_tables(tables, len(statistics.vocabulary) - 1)

    def _from_tables(self, tables: list[Counter[int]], word_count: int) -> Parameters:
        """`r_star` lists r* from r = 0. Beyond it, r* = scale r (1 + 1/r)^(slope + 1)."""
        parameters: Parameters = {"r_star": [], "slope": [], "scale": []}
        failed = []
        for order, n in enumerate(tables, 1):
            if self.threshold is None:
                fit = _simple(n)
                failed.append(fit is None)
            else:
                counts = range(1, self.threshold)
                fit = [_turing(n, r) if n[r] and n[r + 1] else r for r in counts], -1.0, 1.0
                failed.append(not n[1] or any(n[r] and not n[r + 1] for r in counts))
            seen, slope, scale = fit or ([], -1.0, 1.0)
            parameters["r_star"].append([unseen_r_star(n[1], unseen_ngrams(n, word_count, order)), *seen])
            parameters["slope"].append(slope)
            parameters["scale"].append(scale)
        self._warn_of_fallback(beyond_unigrams(failed), "Good-Turing counts", "using r* = r where they fail")
        return parameters

    def _r_star(self, r: np.ndarray, order: int, parameters: Parameters) -> np.ndarray:
        table, slope, scale = (parameters[key][order - 1] for key in ("r_star", "slope", "scale"))
        return tabulated(r, table, scale * _on_line(np.maximum(r, 1), slope))


def averaged(n: Counter[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each r with Z_r, which is N_r averaged over the counts around r that no n-gram has."""
    r, n_r = np.array(sorted(n.items()), float).reshape(-1, 2).T
    before = np.concatenate([[0], r[:-1]])
    after = np.concatenate([r[1:], 2 * r[-1:] - before[-1:]])
    return r, 2 * n_r / (after - before)


def fit_line(n: Counter[int]) -> Line | None:
    """The least-squares line through log Z_r against log r, if there are two points."""
    if len(n) < 2:
        return None
    x, y = map(log, averaged(n))
    slope = float(((x - x.mean()) * (y - y.mean())).sum() / ((x - x.mean()) ** 2).sum())
    return Line(float(y.mean() - slope * x.mean()), slope)


def _simple(n: Counter[int]) -> tuple[list[float], float, float] | None:
    """Turing's r* for as long as it differs significantly from the line's, the slope, and the scale.

    The scale makes the seen n-grams share N - N_1 occurrences. A line no steeper than 1/r would raise counts.
    """
    line = fit_line(n)
    if line is None or line.slope >= -1 or not n[1]:
        return None
    counts, n_r = np.array(sorted(n.items()), float).T
    r_star, r = _on_line(counts, line.slope), 1
    while n[r + 1]:
        deviation = (r + 1) / n[r] * math.sqrt(n[r + 1] * (1 + n[r + 1] / n[r]))
        if abs(_turing(n, r) - r_star[r - 1]) <= _DEVIATIONS * deviation:
            break
        r_star[r - 1] = _turing(n, r)
        r += 1
    scale = float(((counts * n_r).sum() - n[1]) / (r_star * n_r).sum())
    return (scale * r_star[: r - 1]).tolist(), line.slope, scale


def _turing(n: Counter[int], r: int) -> float:
    return (r + 1) * n[r + 1] / n[r]


def _on_line(r: np.ndarray, slope: float) -> np.ndarray:
    return r * exp((slope + 1) * log(1 + 1 / r))
