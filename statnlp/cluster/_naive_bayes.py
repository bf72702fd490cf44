"""`NaiveBayes`."""

from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from statnlp._core import cluster as kernels
from statnlp._text.blocks import is_na
from statnlp._text.documents import merged, without_na
from statnlp.cluster import _base
from statnlp.cluster._base import Team, as_chunked_csr, as_table, new_table, padded, row_sums, sums_by_label
from statnlp.cluster._em import Expectation, Multinomials, Parameters
from statnlp.cluster._vectorizer import automatic_limits
from statnlp.errors import InputError, whole_number

_FOLDS = 8
_LENGTH_CAPS = (10, 40)  # at the first step and the last
_GUESSING_ALPHA = 0.1
_MOST_TESTED = 5000  # labelled documents


class NaiveBayes(ClassifierMixin, Multinomials):
    """Multinomial Naive Bayes on rows of word counts. Where labels are missing, EM fills them in.

    Parameters
    ----------
    alpha : Added to the count of every word in every class. "auto" is 1, which is add-one smoothing, or
        0.1 if most labels are missing.
    missing_label : The label of unlabelled documents, such as -1 or NaN. None, "" and pandas' NA always are.
    max_iter : The passes of EM over the unlabelled documents. Each anneals less than the one before, so they
        usually all run.
    tol : EM ends when its objective changes by no more than this fraction.
    threads : By default, the CPUs that the process may use.

    Attributes
    ----------
    classes_ : The labels, sorted. Those that differ only in case or outer spaces are one.
    priors_, word_probabilities_, log_word_probabilities_ : The model, with a row per class.
    objectives_ : The unlabelled documents' held-out log-likelihood in each pass; empty if there are none.
    n_iter_, converged_ : The passes, and whether `tol` ended them; 1 and True if every document has a label.
    """

    def __init__(
        self,
        *,
        alpha: float | str = "auto",
        missing_label: Any = None,
        max_iter: int = 10,
        tol: float = 1e-6,
        threads: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.missing_label = missing_label
        self.max_iter = max_iter
        self.tol = tol
        self.threads = threads

    def fit(self, X: Any, y: Any) -> "NaiveBayes":
        if self.alpha != "auto":
            _base.check_alpha(self.alpha)
        whole_number("max_iter", self.max_iter, 1)
        _base.check_tol(self.tol)
        counts = _base.as_matrix(self, X, fitting=True)
        known, given = self._known_labels(y, counts.shape[0])
        labels = np.full(len(known), -1, np.int64)
        self.classes_, labels[known] = np.unique(given, return_inverse=True)
        automatic = _GUESSING_ALPHA if known.mean() < 0.5 else 1.0
        alpha = automatic if self.alpha == "auto" else float(self.alpha)
        self.objectives_, self.n_iter_, self.converged_ = np.empty(0), 1, True
        if known.all():
            estimate = _Estimate(counts, labels, alpha)
        else:
            estimate = self._semi_supervised(counts, labels, alpha)
        self._adopt(estimate.table, len(self.classes_))
        self.priors_ = estimate.sizes / estimate.sizes.sum()
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each document's likeliest class."""
        likeliest = np.concatenate([block.argmax(axis=1) for block in self._joint_log_blocks(X)])
        return self.classes_[likeliest]

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """log P(document, class), without multinomial coefficients."""
        return np.concatenate(list(self._joint_log_blocks(X)))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logs of the posteriors, which stay finite where those underflow."""
        joint = self.predict_joint_log_proba(X)
        return joint - logsumexp(joint, axis=1, keepdims=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the documents that have a label."""
        predicted = self.predict(X)
        known, given = self._known_labels(y, len(predicted))
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        if given.dtype.kind in "OU":  # A stored model may have two spellings of one class.
            given, predicted = (np.array(merged(each.tolist(), self.classes_)) for each in (given, predicted))
        return float(np.average(predicted[known] == given, weights=weights))

    def _known_labels(self, y: Any, documents: int) -> tuple[np.ndarray, np.ndarray]:
        """Which documents have a label, and those labels."""
        if y is None:
            raise InputError("NaiveBayes requires y to be passed, but the target y is None")
        if isinstance(y, list) and any(isinstance(label, str) for label in y):
            y = np.array(y, object)  # Otherwise -1 and NaN would become text.
        y, missing = column_or_1d(without_na(y), warn=True), self.missing_label
        missing = None if is_na(missing) else missing
        if len(y) != documents:
            raise InputError(f"there are {documents:,} documents but {len(y):,} labels")
        is_nan = y != y
        known = ~is_nan if missing != missing else y != missing
        if y.dtype == object:
            known &= np.not_equal(y, np.array(None))
        if (is_nan & known).any():
            raise InputError(
                f"y holds NaN at position {(is_nan & known).argmax()}; "
                "if that marks a document without a label, pass `missing_label=numpy.nan`"
            )
        if y.dtype.kind in "OU":
            spelt = np.array(merged(np.where(known, y, np.array(None)).tolist()), object)
            known = np.not_equal(spelt, np.array(None))
            y = spelt.astype(y.dtype)
        if not known.any():
            raise InputError("no document has a label; label a few of each class, or cluster the documents")
        given = y[known]
        if y.dtype == object and not all(isinstance(label, str) for label in given):
            if any(isinstance(label, str) for label in given):
                raise InputError(
                    "the labels mix text with other values; name a missing one with `missing_label`"
                )
            given = np.array(given.tolist())
        check_classification_targets(given)
        return known, given

    def _semi_supervised(self, counts: Any, labels: np.ndarray, alpha: float) -> "_Estimate":
        """With guesses for the labels of -1, unless those do harm, as where classes are not topics."""
        right_without = _Estimate(counts, labels, alpha).left_out_successes()
        with Team(self.threads) as team:
            estimate = _Estimate(counts, labels, alpha, (self._guess(counts, labels, team), team))
        gains = estimate.left_out_successes().astype(int) - right_without
        if gains.sum() >= -np.sqrt(np.count_nonzero(gains)):  # a sign test, at one standard error
            return estimate
        del estimate
        return _Estimate(counts, labels, alpha)

    def _guess(self, counts: Any, labels: np.ndarray, team: Team) -> np.ndarray:
        """The posteriors of the documents labelled -1, as a padded table.

        A document that is scored by counts that hold its own words stays where it is. So the documents are
        dealt into folds, and each fold is scored by the counts of all the rest.
        """
        priors = np.bincount(labels[labels >= 0]) / np.count_nonzero(labels >= 0)
        counts, blanks, classes = _topic_words(counts), np.flatnonzero(labels < 0), len(priors)
        posteriors = as_table(np.tile(priors, (len(blanks), 1)))
        used = np.flatnonzero(counts[blanks].getnnz(axis=0))
        if not len(used):
            return posteriors
        # Smoothing holds at most a tenth of a mean class. With more, small classes die.
        alpha = _GUESSING_ALPHA * min(1, counts.data.sum() / (classes * counts.shape[1]))
        # The words that only labelled documents hold matter just through their sum, so the tables omit them.
        lengths = row_sums(counts, counts.data)
        omitted, counts = np.full(padded(classes), alpha * (counts.shape[1] - len(used))), counts[:, used]
        lengths -= row_sums(counts, counts.data)
        omitted += np.bincount(labels[labels >= 0], lengths[labels >= 0], len(omitted))
        totals = sums_by_label(as_chunked_csr(counts), labels, len(used), classes)
        folds = []
        for members in np.array_split(
            np.random.default_rng(0).permutation(len(blanks)), min(_FOLDS, len(blanks))
        ):
            rows = counts[blanks[members]]
            columns = as_chunked_csr(rows.tocsc(), reused=True)
            team.run(kernels.product, columns, posteriors[members], totals, True)
            folds.append((members, columns, Expectation(rows, classes, team, reused=True)))
        parameters = Parameters.of(new_table(len(used), classes), np.log(priors))
        objectives: list[float] = []
        self.converged_, steps = False, self.max_iter * len(folds)
        while len(objectives) < self.max_iter and not self.converged_:
            for step, (members, columns, expectation) in enumerate(folds, len(objectives) * len(folds) + 1):
                team.run(kernels.product, columns, -posteriors[members], totals, True)
                smoothed = np.add(totals, alpha, out=parameters.log_counts)
                parameters.log_totals[:] = np.log(smoothed.sum(axis=0) + omitted)
                np.log(smoothed, out=smoothed)
                first, last = _LENGTH_CAPS
                expectation.run(parameters, first * (last / first) ** (step / steps))
                posteriors[members] = expectation.posteriors
                team.run(kernels.product, columns, expectation.posteriors, totals, True)
            objectives.append(sum(float(expectation.likelihoods.sum()) for *_, expectation in folds))
            if len(objectives) > 1:
                self.converged_ = abs(objectives[-1] - objectives[-2]) <= self.tol * abs(objectives[-2])
        self.objectives_, self.n_iter_ = np.array(objectives), len(objectives)
        return posteriors

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on Gaussian blobs, which are not counts
        return tags


class _Estimate:
    """log P(word | class) as a padded table, from the labels and any posteriors of the other documents."""

    def __init__(
        self, counts: Any, labels: np.ndarray, alpha: float, guesses: tuple[np.ndarray, Team] | None = None
    ) -> None:
        self._counts, self._labels, self._alpha = counts, labels, alpha
        self.sizes = np.bincount(labels[labels >= 0]).astype(np.float64)
        self.table = table = sums_by_label(as_chunked_csr(counts), labels, counts.shape[1], len(self.sizes))
        if guesses is not None:
            posteriors, team = guesses
            team.run(kernels.product, as_chunked_csr(counts[labels < 0].tocsc()), posteriors, table, True)
            self.sizes += posteriors.sum(axis=0)[: len(self.sizes)]
        table += alpha
        self._totals = table.sum(axis=0)
        np.log(table, out=table)
        table -= np.log(self._totals)

    def left_out_successes(self) -> np.ndarray:
        """Whether labelled documents get their class, when each one's own words are taken out of it."""
        known = np.flatnonzero(self._labels >= 0)
        known = known[:: len(known) // _MOST_TESTED + 1]
        rows, own = self._counts[known], self._labels[known]
        owners = own.repeat(np.diff(rows.indptr))
        seen = np.exp(self.table[rows.indices, owners]) * self._totals[owners]
        totals = np.maximum(self._totals[own] - row_sums(rows, rows.data), self._alpha)
        logs = np.log(np.maximum(seen - rows.data, self._alpha) / totals.repeat(np.diff(rows.indptr)))
        scores = (rows @ self.table)[:, : len(self.sizes)]
        scores[np.arange(len(own)), own] = row_sums(rows, rows.data * logs)
        return (scores + np.log(self.sizes)).argmax(axis=1) == own


def _topic_words(counts: Any) -> Any:
    """The columns that clustering would use, with 1 + log(count). On every word, EM merges the classes."""
    frequencies = np.bincount(counts.indices, counts.data > 0, counts.shape[1])
    least, most = automatic_limits(counts.shape[0])
    is_kept = (frequencies >= least) & (frequencies <= most)
    # The limits give way if most documents would be left empty.
    is_enough = 2 * np.count_nonzero(counts @ is_kept.astype(np.float64)) > counts.shape[0]
    kept = counts[:, np.flatnonzero(is_kept if is_enough else frequencies)]
    kept.data = np.minimum(kept.data, 1 + np.log(np.maximum(kept.data, 1)))
    return kept
