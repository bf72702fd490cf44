"""Katz's back-off (1987)."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from statnlp._core.smoothing import back_off, look_up, mass_sums
from statnlp._trie.statistics import Statistics, count_of_counts
from statnlp.smoothing._base import Estimator, Histories, Parameters, beyond_unigrams


@dataclass(frozen=True, kw_only=True)
class Katz(Estimator):
    """Good-Turing discounts for counts up to `threshold`. Only unseen words get what they free."""

    threshold: int = 7

    name = "katz"
    _precision = np.float64  # A back-off weight divides by 1 minus a sum of lower probabilities.

    def __post_init__(self) -> None:
        self._check_whole("threshold", 1000)

    def _fit(self, statistics: Statistics) -> Parameters:
        tables = (count_of_counts(statistics.workspace, counts) for counts in statistics.counts)
        ratios = [discount_ratios(n, self.threshold) for n in tables]
        failed = beyond_unigrams([min(order_ratios) == 1 for order_ratios in ratios])
        self._warn_of_fallback(failed, "discounts", "adding 1 to the count of each history instead")
        return {"discount_ratios": ratios}

    def _smooth(self, histories: Histories, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        ratios = np.array([1.0, *parameters["discount_ratios"][histories.order - 1], 1.0])
        freed = look_up((1 - ratios) * np.arange(len(ratios)), histories.counts)
        masses, reserves = histories.counts - freed, mass_sums(freed, histories.offsets)
        reserves += reserves == 0  # Where nothing was discounted, c(h) + 1 leaves something for other words.
        if histories.order == 1:
            return _unigrams(masses, reserves[0], histories), np.ones(1)
        return back_off(
            masses, reserves, histories.offsets, histories.lower, histories.kept, histories.word_count
        )


def discount_ratios(n: Counter[int], k: int) -> list[float]:
    """d_r = (r*/r - A) / (1 - A), with r* = (r + 1) N_(r+1) / N_r and A = (k + 1) N_(k+1) / N_1."""
    ratios = []
    beyond = (k + 1) * n[k + 1]
    for r in range(1, k + 1):
        # In whole numbers, so that a ratio of exactly 0 or 1 is seen as such
        above, below = (r + 1) * n[r + 1] * n[1] - beyond * r * n[r], r * n[r] * (n[1] - beyond)
        ratios.append(above / below if below and 0 < above / below <= 1 else 1.0)
    return ratios


def _unigrams(masses: np.ndarray, reserve: float, histories: Histories) -> np.ndarray:
    """What is left goes to the words never seen, or to all if there are none."""
    assert histories.kept is not None
    total, left = masses.sum() + reserve, reserve + masses[~histories.kept].sum()
    unseen = histories.kept & (histories.counts == 0)
    heirs = unseen if unseen.any() else histories.kept
    masses[heirs] += left / np.count_nonzero(heirs)
    return masses / total
