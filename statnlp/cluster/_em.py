"""Plain EM for a mixture of multinomials, and what a mixture shares with Naive Bayes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from statnlp._core import cluster as kernels
from statnlp._runtime.threads import Team, ranges, tuning
from statnlp.cluster._base import (
    as_chunked_csr,
    as_matrix,
    as_table,
    best_words,
    divergence_terms,
    new_table,
    padded,
    product,
    row_sums,
    transposed,
)

_TILE_ENTRIES_PER_WORD = 32


class Parameters(NamedTuple):
    """A mixture, with a padded column per cluster. log beta is `log_counts - log_totals`."""

    log_counts: np.ndarray
    log_totals: np.ndarray
    log_priors: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, log_priors: np.ndarray) -> "Parameters":
        """From a table of log beta, which is not copied."""
        padding = np.full(table.shape[1] - len(log_priors), -np.inf)
        return cls(table, np.zeros(table.shape[1]), np.concatenate([log_priors, padding]))


class Expectation:
    """The E-step over one matrix of counts, with the buffers that it fills."""

    def __init__(self, counts: Any, clusters: int, team: Team, *, reused: bool = False) -> None:
        documents = counts.shape[0]
        self.lengths = row_sums(counts, counts.data)
        self.posteriors = new_table(documents, clusters)
        self.likelihoods = np.zeros(documents)
        self._team = team
        self.rows = as_chunked_csr(counts, reused=reused)
        self._partial_sums = np.zeros((self.rows.chunks, 2, padded(clusters)))

    def run(self, parameters: Parameters, hard: bool = False) -> np.ndarray:
        """Fill `posteriors` and `likelihoods`; return the expected documents and words of each cluster."""
        inputs = (self.lengths, *parameters, hard)
        outputs = (self.posteriors, self.likelihoods, self._partial_sums)
        self._team.run(kernels.e_step, self.rows, *inputs, *outputs)
        return self._partial_sums.sum(axis=0)


class EM:
    """Runs of EM over one matrix of counts."""

    def __init__(self, counts: Any, clusters: int, alpha: float, team: Team) -> None:
        documents, words = counts.shape
        self.expectation = Expectation(counts, clusters, team, reused=True)
        self.parameters = Parameters.of(new_table(words, clusters), np.zeros(clusters))
        self._clusters, self._alpha, self._team = clusters, alpha, team
        # The M-step gathers by word, so that no two threads write to one count. It takes the documents a
        # tile at a time, so that their posteriors stay in cache however many there are.
        tiles = min(
            self.expectation.posteriors.nbytes // tuning().posterior_bytes + 1,
            counts.nnz // (_TILE_ENTRIES_PER_WORD * words) + 1,
        )
        rows, posteriors = self.expectation.rows, self.expectation.posteriors
        self._tiles = [
            (transposed(counts, rows, start, stop, team), posteriors[start:stop])
            for start, stop in ranges(documents, -(-documents // tiles))
        ]
        self._partial_sums = np.zeros(self._tiles[-1][0].chunks)
        self._expected = np.zeros((2, padded(clusters)))

    def start(self, posteriors: np.ndarray) -> None:
        table = self.expectation.posteriors
        table[:, : self._clusters] = posteriors
        self._expected = np.stack([table.sum(axis=0), np.einsum("i,ic->c", self.expectation.lengths, table)])

    def iterate(self, hard: bool = False) -> float:
        """An M-step, then an E-step. Return the objective of the new parameters."""
        penalty = self._maximise()
        self._expected = self.expectation.run(self.parameters, hard)
        return float(self.expectation.likelihoods.sum() + penalty)

    def converge(self, hard: bool, max_iter: int, tol: float) -> tuple[list[float], bool]:
        """Return the objective after each iteration, and whether it settled."""
        objectives: list[float] = []
        while len(objectives) < max_iter and not has_settled(objectives, tol):
            objectives.append(self.iterate(hard))
        return objectives, has_settled(objectives, tol)

    def _maximise(self) -> float:
        """Update the parameters in place, and return alpha times the sum of log beta."""
        log_counts, log_totals, log_priors = self.parameters
        *earlier, last = self._tiles
        for index, tile in enumerate(earlier):
            self._team.run(kernels.product, *tile, log_counts, index > 0)
        self._team.run(kernels.m_step, *last, self._alpha, bool(earlier), log_counts, self._partial_sums)
        sizes, words = self._expected
        log_totals[:] = np.log(words + self._alpha * len(log_counts))
        with np.errstate(divide="ignore"):
            log_priors[:] = np.log(sizes / sizes.sum())
        # A padding column is a cluster of no documents, in which every word has the probability 1 / V.
        padding = (len(log_totals) - self._clusters) * np.log(len(log_counts))
        return self._alpha * (self._partial_sums.sum() - len(log_counts) * (log_totals.sum() - padding))


def has_settled(objectives: Sequence[float], tol: float) -> bool:
    return len(objectives) > 1 and abs(objectives[-1] - objectives[-2]) <= tol * abs(objectives[-2])


def infer(
    counts: Any, table: np.ndarray, log_priors: np.ndarray, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The posteriors and the log-likelihood of each document under a table of log beta."""
    with Team(threads) as team:
        expectation = Expectation(counts, len(log_priors), team)
        expectation.run(Parameters.of(table, log_priors))
    return np.ascontiguousarray(expectation.posteriors[:, : len(log_priors)]), expectation.likelihoods


class Multinomials(BaseEstimator):
    threads: int | None
    priors_: np.ndarray
    log_word_probabilities_: np.ndarray
    _table: tuple[np.ndarray, np.ndarray] | None = None  # the kernels' layout of those, and its view

    @property
    def word_probabilities_(self) -> np.ndarray:
        """P(word | group), with a row per group."""
        return np.exp(self.log_word_probabilities_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each document's posterior over the groups. A document without words gets the priors."""
        return self._infer(as_matrix(self, X, fitting=False))[0]

    def top_words(
        self, words: Sequence[str] | None = None, *, top: int = 10
    ) -> list[list[tuple[Any, float]]]:
        """Each group's top words, with their terms p log(p / q), where q is P(word | other groups).

        `words` names the columns; without it, the column numbers stand in.
        """
        check_is_fitted(self)
        return best_words(divergence_terms(self.log_word_probabilities_, self.priors_), words, top)

    def _adopt(self, table: np.ndarray, groups: int) -> None:
        """Take log beta as a padded table with a column per group. So a large model is held only once."""
        self.log_word_probabilities_ = table[:, :groups].T
        self._table = table, self.log_word_probabilities_

    def _log_table(self) -> np.ndarray:
        if self._table is not None and self._table[1] is self.log_word_probabilities_:
            return self._table[0]
        return as_table(self.log_word_probabilities_.T)

    def _joint_log_blocks(self, X: Any) -> Iterator[np.ndarray]:
        """log P(document, group), for a few documents at a time."""
        counts, table, log_priors = as_matrix(self, X, fitting=False), self._log_table(), self._log_priors()
        for start, stop in ranges(counts.shape[0], max(1, tuning().posterior_bytes // table[0].nbytes)):
            yield product(counts[start:stop], table, self.threads)[:, : len(log_priors)] + log_priors

    def _log_priors(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.priors_)

    def _infer(self, counts: Any) -> tuple[np.ndarray, np.ndarray]:
        return infer(counts, self._log_table(), self._log_priors(), self.threads)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_table"}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "priors_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags
