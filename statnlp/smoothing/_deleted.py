"""Held-out and deleted estimation (Jelinek and Mercer 1985): r* is measured on other text."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from statnlp._trie.statistics import Statistics, count_of_counts
from statnlp.smoothing._base import Parameters, beyond_unigrams
from statnlp.smoothing._heldout import Splits, cross_totals
from statnlp.smoothing._reestimating import Reestimating, tabulated, unseen_ngrams, unseen_r_star

_MEASURED = 100  # Counts from here up stay as they are.


@dataclass(frozen=True, kw_only=True)
class _Measured(Reestimating):
    min_ngrams: int = 20

    def __post_init__(self) -> None:
        self._check_whole("min_ngrams", 10**9)

    def _r_star(self, r: np.ndarray, order: int, parameters: Parameters) -> np.ndarray:
        return tabulated(r, parameters["r_star"][order - 1], r)

    def _parameters(self, totals: np.ndarray, tables: list[Counter[int]], growth: float) -> Parameters:
        """r* = T_r / N_r at each order. Only r*(0) grows with the text, so it is multiplied by `growth`."""
        found = []
        for t, n in zip(totals.tolist(), tables, strict=True):
            r_star = [t[r] / n[r] if t[r] and n[r] >= self.min_ngrams else r for r in range(1, _MEASURED)]
            while r_star and r_star[-1] == len(r_star):
                r_star.pop()
            found.append([unseen_r_star(t[0] * growth, n[0]), *r_star])
        return {"r_star": found}

    def _unmeasured(self, whole: Statistics) -> Parameters:
        return self._parameters(np.zeros((whole.order, _MEASURED)), _tables(whole), 1)

    def _warn_of_no_unseen(self, totals: np.ndarray, tables: list[Counter[int]]) -> None:
        failed = beyond_unigrams([n[0] > 0 and not t[0] for t, n in zip(totals, tables, strict=True)])
        self._warn_of_fallback(
            failed, "how often unseen n-grams occur", "giving them half an occurrence in all"
        )


class HeldOut(_Measured):
    """r* = T_r / N_r, where T_r is how often the n-grams seen r times occur in held-out text of equal size.

    A count that fewer than `min_ngrams` n-grams have stays as it is.
    """

    name = "held-out"

    @property
    def _uses_heldout(self) -> bool:
        return True

    def _tune(self, splits: Splits, order: int) -> Parameters:
        training, heldout = splits.training(order), splits.heldout(order)
        if heldout is None:
            return self._unmeasured(training)
        tables, totals = _tables(training), cross_totals(training, heldout, _MEASURED)[:, 0]
        self._warn_of_no_unseen(totals, tables)
        scales = np.array([float(_occurrences(n)) for n in tables]) / np.maximum(totals.sum(axis=1), 1)
        return self._parameters(totals * scales[:, None], tables, splits.growth)


class Deleted(_Measured):
    """`HeldOut` both ways between two halves of the text: r* = (T_r^01 + T_r^10) / (N_r^0 + N_r^1)."""

    name = "deleted"
    _uses_halves = True

    def _tune(self, splits: Splits, order: int) -> Parameters:
        if (halves := splits.halves(order)) is None:
            return self._unmeasured(splits.whole(order))
        first, second = map(_tables, halves)
        totals = cross_totals(halves[0], halves[1], _MEASURED)
        totals[:, 1, 0] = np.array(list(map(_occurrences, first))) - totals[:, 1].sum(axis=1)
        tables = [one + other for one, other in zip(first, second, strict=True)]
        self._warn_of_no_unseen(totals.sum(axis=1), tables)
        return self._parameters(totals.sum(axis=1), tables, 2)


def _tables(statistics: Statistics) -> list[Counter[int]]:
    """N_r for each order, with N_0."""
    tables = [count_of_counts(statistics.workspace, counts) for counts in statistics.counts]
    for order, n in enumerate(tables, 1):
        n[0] = unseen_ngrams(n, len(statistics.vocabulary) - 1, order)
    return tables


def _occurrences(n: Counter[int]) -> int:
    return sum(r * n_r for r, n_r in n.items())
