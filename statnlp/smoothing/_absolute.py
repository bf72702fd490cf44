"""Absolute discounting (Ney, Essen and Kneser 1994), and Kneser-Ney (1995): the same on other counts."""

from dataclasses import dataclass

import numpy as np

from statnlp._core.smoothing import discount_and_interpolate
from statnlp._trie.statistics import Statistics, count_of_counts
from statnlp.errors import OptionError
from statnlp.smoothing._base import Discounting, Histories, InterpolatedOrBackoff, Parameters


@dataclass(frozen=True)
class _OneDiscount(InterpolatedOrBackoff):
    discount: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.discount is not None:
            self._check_real("discount", 1e-6, 1)
        if self.backoff and self.discount == 1:
            raise OptionError("with `backoff`, `discount` must be below 1, or n-grams seen once get nothing")

    def _fit(self, statistics: Statistics) -> Parameters:
        if self.discount is not None:
            return {"discounts": [self.discount] * statistics.order, **self._form}
        columns = statistics.adjusted() if self._uses_adjusted else statistics.counts
        tables = [count_of_counts(statistics.workspace, counts) for counts in columns]
        if statistics.history_counts is None:  # A cut-off takes away the rare n-grams as a matter of course.
            failed = [not (n[1] and n[2]) for n in tables]
            self._warn_of_fallback(failed, "a discount", "using the fallback discount 0.5")
        return {
            "discounts": [n[1] / (n[1] + 2 * n[2]) if n[1] and n[2] else 0.5 for n in tables],
            **self._form,
        }

    def _discounts(self, parameters: Parameters, order: int) -> np.ndarray | None:
        return None if self.backoff else np.array([0.0, parameters["discounts"][order - 1]])

    def _smooth(self, histories: Histories, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        counts = histories.adjusted if self._uses_adjusted else histories.counts
        discounts = np.array([0.0, parameters["discounts"][histories.order - 1]])
        if histories.missing is not None:
            return self._with_missing(histories, counts - discounts[1], discounts[1] * histories.distinct())
        if self.backoff:
            return Discounting(discounts[1:].tolist()).smooth(histories, counts)
        return discount_and_interpolate(
            counts, histories.offsets, discounts, histories.lower, histories.kept, histories.parts
        )


class Absolute(_OneDiscount):
    """Interpolation that takes `discount` from every count; by default N_1 / (N_1 + 2 N_2) of each order."""

    name = "absolute"
    _takes_cut_offs = True


class KneserNey(_OneDiscount):
    """`Absolute` on adjusted counts: below the top order, the number of distinct words before an n-gram."""

    name = "kneser-ney"
    _uses_counts = False
    _uses_adjusted = True
