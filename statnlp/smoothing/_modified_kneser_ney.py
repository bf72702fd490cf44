"""Modified Kneser-Ney (Chen and Goodman 1998), as KenLM's lmplz computes it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from statnlp._core.smoothing import discount_and_interpolate
from statnlp._trie.statistics import Statistics, count_of_counts
from statnlp.smoothing._base import Discounting, Histories, InterpolatedOrBackoff, Parameters

FALLBACK_DISCOUNTS = [0.5, 1.0, 1.5]


@dataclass(frozen=True)
class ModifiedKneserNey(InterpolatedOrBackoff):
    """Interpolation with three discounts an order, for adjusted counts of 1, 2, and 3 or more."""

    name = "modified-kneser-ney"
    _uses_counts = False
    _uses_adjusted = True

    def _fit(self, statistics: Statistics) -> Parameters:
        found = [estimate_discounts(count_of_counts(statistics.workspace, a)) for a in statistics.adjusted()]
        failed = [discounts is None for discounts in found]
        self._warn_of_fallback(failed, "discounts", "using the fallback discounts 0.5, 1 and 1.5")
        return {"discounts": [discounts or FALLBACK_DISCOUNTS for discounts in found], **self._form}

    def _discounts(self, parameters: Parameters, order: int) -> np.ndarray | None:
        return None if self.backoff else np.array([0.0, *parameters["discounts"][order - 1]])

    def _smooth(self, histories: Histories, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        if (discounts := self._discounts(parameters, histories.order)) is None:
            return Discounting(parameters["discounts"][histories.order - 1]).smooth(
                histories, histories.adjusted
            )
        return discount_and_interpolate(
            histories.adjusted, histories.offsets, discounts, histories.lower, histories.kept, histories.parts
        )


def estimate_discounts(t: Counter[int], allow_zero: bool = False) -> list[float] | None:
    """D_k = k - (k + 1) Y t_(k+1) / t_k, with Y = t_1 / (t_1 + 2 t_2). None where that fails."""
    if not (t[1] and t[2] and t[3]):
        return None
    y = t[1] / (t[1] + 2 * t[2])
    discounts = [k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3)]
    lowest = min(discounts)  # No D_k can pass k.
    return discounts if lowest > 0 or (allow_zero and lowest == 0) else None
