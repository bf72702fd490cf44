"""EM by folds, which searches for a mixture's clusters and guesses Naive Bayes' missing labels.

A document that is scored by counts that hold its own words stays where it is. So the documents are dealt
into folds, and each fold is scored by the counts of all the rest. The tables are float32.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from statnlp._core import cluster as kernels
from statnlp._runtime.threads import Team
from statnlp.cluster._base import as_float_csr, new_table, padded, row_sums

FOLDS = 8
MOST_AUTO_ALPHA = 0.1


def auto_alpha(tokens: float, groups: int, words: int) -> float:
    """Smoothing holds at most a tenth of a mean group. With more, small groups die."""
    return MOST_AUTO_ALPHA * min(1, float(tokens) / (groups * words) or 1)


def float32_alpha(alpha: float) -> float:
    """The nearest alpha that neither overflows nor drowns in the rounding of float32 counts."""
    return min(max(alpha, 1e-6), 1e30)


def damped(counts: Any) -> Any:
    """1 + log(count), since a word that has occurred once is likely to occur again."""
    values = counts.data.astype(np.float64)
    repeated = np.flatnonzero(values > 1)
    values[repeated] = 1 + np.log(values[repeated])
    return type(counts)((values, counts.indices, counts.indptr), shape=counts.shape)


def length_caps(first: float, last: float, passes: int) -> np.ndarray:
    """For each pass and fold, the most words that a document counts as. They rise geometrically."""
    steps = np.arange(1, passes * FOLDS + 1).reshape(passes, FOLDS)
    return first * (last / first) ** (steps / (steps.size or 1))


def padded_logs(priors: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(np.pad(priors, (0, -len(priors) % padded(1)))).astype(np.float32)


def with_used_columns(rows: Any) -> tuple[Any, np.ndarray]:
    """A CSR matrix without its empty columns, and the numbers of those that it keeps."""
    is_used = np.zeros(rows.shape[1], bool)
    is_used[rows.indices] = True
    used, places = np.flatnonzero(is_used).astype(np.int32), is_used.cumsum(dtype=np.int32) - 1
    return type(rows)((rows.data, places[rows.indices], rows.indptr), shape=(rows.shape[0], len(used))), used


class _Fold:
    """Some documents, with a table that has a row only for the words that they hold."""

    def __init__(self, counts: Any, members: np.ndarray, groups: int, weights: np.ndarray | None) -> None:
        rows, self.words = with_used_columns(counts[members])
        self.members, self.rows = members, as_float_csr(rows)
        self.lengths = row_sums(rows, rows.data).astype(np.float32)
        rows = rows if weights is None else rows.multiply(weights[members, None]).tocsr()
        self.by_word, self.weighted_lengths = as_float_csr(rows.tocsc()), row_sums(rows, rows.data)
        self.table = new_table(len(self.words), groups, np.float32)
        self.posteriors = new_table(len(members), groups, np.float32)
        self.likelihoods = np.zeros(len(members))
        self.totals = np.zeros(padded(groups))  # its expected words in each group


class Folds:
    """Runs of EM by folds over one matrix of `damped` counts, under priors that stay as they are."""

    def __init__(
        self, counts: Any, priors: np.ndarray, alpha: float, team: Team, weights: np.ndarray | None = None
    ) -> None:
        self._documents, self._vocabulary = counts.shape
        self._groups, self._log_priors = len(priors), padded_logs(priors)
        self._alpha, self._team = float32_alpha(alpha), team
        counts, self.words = with_used_columns(counts)
        dealt = np.array_split(np.random.default_rng(0).permutation(self._documents), FOLDS)
        self._folds = [_Fold(counts, np.sort(each), self._groups, weights) for each in dealt if len(each)]
        self._sums = new_table(len(self.words), self._groups, np.float32)
        self.nbytes = self._sums.nbytes + sum(
            fold.table.nbytes + fold.posteriors.nbytes for fold in self._folds
        )

    def start(
        self, posteriors: Callable[[np.ndarray], np.ndarray], known_counts: Any = 0, known_totals: Any = 0
    ) -> None:
        """Begin with `posteriors(documents)`.

        Labelled documents stay in the sums: as a table of their counts of `words`, and their totals of all.
        """
        self._sums[:] = known_counts
        self._base_totals = known_totals + self._alpha * self._vocabulary
        for fold in self._folds:
            fold.posteriors[:, : self._groups] = posteriors(fold.members)
            self._put_in(fold)

    def passes(self, caps: np.ndarray) -> Iterator[float]:
        """Make a pass for each row of length caps, and yield its held-out log-likelihood."""
        for row in caps:
            for fold, cap in zip(self._folds, row, strict=False):
                self._step(fold, cap)
            yield sum(float(fold.likelihoods.sum()) for fold in self._folds)

    def posteriors(self) -> np.ndarray:
        found = np.empty((self._documents, self._groups), np.float32)
        for fold in self._folds:
            found[fold.members] = fold.posteriors[:, : self._groups]
        return found

    def _step(self, fold: _Fold, length_cap: float) -> None:
        self._team.run(kernels.leave_fold_out, fold.by_word, fold.words, fold.table, self._sums, self._alpha)
        totals = sum((other.totals for other in self._folds if other is not fold), np.zeros(len(fold.totals)))
        model = fold.table, np.log(totals + self._base_totals).astype(np.float32), self._log_priors
        outputs = fold.posteriors, fold.likelihoods
        self._team.run(kernels.score_fold, fold.rows, fold.lengths, *model, length_cap, *outputs)
        self._put_in(fold)

    def _put_in(self, fold: _Fold) -> None:
        self._team.run(kernels.put_fold_in, fold.by_word, fold.words, fold.table, self._sums, fold.posteriors)
        fold.totals = np.einsum("i,ic->c", fold.weighted_lengths, fold.posteriors)
