"""Estimators that replace each count r, including 0, by some r*."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from statnlp._core.smoothing import back_off, look_up
from statnlp._text.vocabulary import BOS
from statnlp.smoothing._base import Estimator, Histories, Parameters

_TABULATED = 256
_LEAST_UNSEEN = 1e-80  # Probabilities stay above 1e-99, which in an ARPA file means zero.


class Reestimating(Estimator):
    """P(w|h) = r*(c(hw)) over its sum for all words, for the longest history; an unseen one is uniform."""

    _uses_lower = False
    _precision = np.float64

    def _r_star(self, r: np.ndarray, order: int, parameters: Parameters) -> np.ndarray:
        """r* for each of the counts `r`, which are floats."""
        raise NotImplementedError

    def _smooth(self, histories: Histories, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        if histories.is_top:
            return self._normalised(histories, slice(0, len(histories.offsets) - 1), parameters)
        # A shorter history is the longest there is only at the start of a sentence.
        probability = np.full(len(histories.counts), 1 / histories.word_count)
        backoff, initial = np.ones(len(histories.offsets) - 1), histories.initial
        if initial.start < initial.stop:
            ngrams = slice(histories.offsets[initial.start], histories.offsets[initial.stop])
            probability[ngrams], backoff[initial] = self._normalised(histories, initial, parameters)
        return probability, backoff

    def _normalised(
        self, histories: Histories, some: slice, parameters: Parameters
    ) -> tuple[np.ndarray, np.ndarray]:
        offsets = histories.offsets[some.start : some.stop + 1]
        ngrams = slice(offsets[0], offsets[-1])
        counts, kept = histories.counts[ngrams], None if histories.kept is None else histories.kept[ngrams]
        table = self._r_star(np.arange(_TABULATED, dtype=float), histories.order, parameters)
        table[0] = table[0] and max(table[0], _LEAST_UNSEEN)
        masses, large = look_up(table, counts), np.flatnonzero(counts >= _TABULATED)
        masses[large] = self._r_star(counts[large].astype(float), histories.order, parameters)
        if histories.order == 1 and kept is not None:
            masses[BOS] = 0
            return (masses + masses[~kept].sum() / histories.word_count) / masses.sum(), np.ones(1)
        reserves = (float(histories.unpruned_word_count) - np.diff(offsets)) * table[0]
        return back_off(masses, reserves, offsets - offsets[0], None, kept, histories.word_count)


@dataclass(frozen=True)
class MLE(Reestimating):
    """Relative frequencies: r* = r. An unseen word after a seen history has probability zero."""

    name = "mle"

    def _r_star(self, r: np.ndarray, order: int, parameters: Parameters) -> np.ndarray:
        return r


def unseen_ngrams(n: Counter[int], word_count: int, order: int) -> int:
    """N_0: the possible n-grams that were not seen."""
    return max(0, word_count**order - n.total())


def unseen_r_star(total: float, unseen: int) -> float:
    """r*(0), where `unseen` n-grams share `total` occurrences. A total of zero counts as a half."""
    return float(total or 0.5) / max(1, unseen)


def tabulated(r: np.ndarray, table: list[float], beyond: np.ndarray) -> np.ndarray:
    """table[r] where it reaches that far, and else `beyond`."""
    return np.where(r < len(table), np.array(table)[np.minimum(r, len(table) - 1).astype(np.intp)], beyond)
