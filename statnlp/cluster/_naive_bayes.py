"""`NaiveBayes`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from statnlp._core import cluster as kernels
from statnlp._runtime.threads import Team
from statnlp._text.blocks import is_na
from statnlp._text.documents import merged, without_na
from statnlp.cluster import _base
from statnlp.cluster._base import as_chunked_csr, as_table, padded, row_sums, sums_by_label
from statnlp.cluster._em import Multinomials, has_settled
from statnlp.cluster._folds import MOST_AUTO_ALPHA, Folds, auto_alpha, damped, length_caps
from statnlp.cluster._vectorizer import automatic_limits
from statnlp.errors import InputError, OptionError, real_number, whole_number

_LENGTH_CAPS = (10, 40)  # at the first step and the last
_LARGEST_WEIGHT = 1e20  # Weighted counts stay finite in float32.
MOST_TESTED = 5000  # labelled documents


class NaiveBayes(ClassifierMixin, Multinomials):
    """Multinomial Naive Bayes on rows of word counts. Where labels are missing, EM fills them in.

    Parameters
    ----------
    alpha : Added to the count of every word in every class. "auto" is 1, which is add-one smoothing, or
        0.1 if most labels are missing.
    class_prior : The probability of each class, in the order of `classes_`. By default, its share of the
        documents.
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
        class_prior: Any = None,
        missing_label: Any = None,
        max_iter: int = 10,
        tol: float = 1e-6,
        threads: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.class_prior = class_prior
        self.missing_label = missing_label
        self.max_iter = max_iter
        self.tol = tol
        self.threads = threads

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "NaiveBayes":
        """A document with the `sample_weight` 2 counts as two."""
        self._check_options()
        counts = _base.as_matrix(self, X, fitting=True)
        known, given = self._known_labels(y, counts.shape[0])
        labels, weights = np.full(len(known), -1, np.int64), _checked_weights(sample_weight, known)
        classes, labels[known] = np.unique(given, return_inverse=True)
        return self._fit(counts, classes, labels, weights)

    def _fit(self, counts: Any, classes: np.ndarray, labels: np.ndarray, weights: Any) -> "NaiveBayes":
        """`labels` has each document's place among the classes, or -1."""
        self.classes_, known = classes, labels >= 0
        sizes = np.bincount(labels[known], None if weights is None else weights[known])
        alpha, priors = self._start(sizes, np.average(known, weights=weights))
        weighted = _weighted(counts, weights)

        def estimate(guesses: np.ndarray | None = None) -> Estimate:
            table = sums_by_label(as_chunked_csr(weighted), labels, counts.shape[1], len(sizes))
            if guesses is None:
                return Estimate(table, sizes, alpha)
            with Team(self.threads) as team:
                team.run(
                    kernels.product, as_chunked_csr(weighted[~known].tocsc()), as_table(guesses), table, True
                )
            shares = guesses if weights is None else guesses * weights[~known, None]
            return Estimate(table, sizes + shares.sum(axis=0, dtype=np.float64), alpha)

        if known.all():
            return self._keep(estimate())
        tested = np.flatnonzero(known)[:: np.count_nonzero(known) // MOST_TESTED + 1]
        guesses = self._guess(counts, labels, weights, priors)
        return self._keep(unless_harmful(estimate, guesses, weighted[tested], labels[tested]))

    def _check_options(self) -> None:
        _base.check_alpha(self.alpha)
        whole_number("max_iter", self.max_iter, 1)
        real_number("tol", self.tol, 0)

    def _start(self, sizes: np.ndarray, labelled_share: float) -> tuple[float, np.ndarray]:
        """Begin a fit to labelled classes of these sizes. Return alpha, and the priors for guessing."""
        self.objectives_, self.n_iter_, self.converged_ = np.empty(0), 1, True
        automatic = MOST_AUTO_ALPHA if labelled_share < 0.5 else 1.0
        return automatic if self.alpha == "auto" else float(self.alpha), self._priors(sizes)

    def _priors(self, sizes: np.ndarray) -> np.ndarray:
        priors = sizes if self.class_prior is None else np.asarray(self.class_prior)
        is_numbers = priors.shape == sizes.shape and priors.dtype.kind in "iuf"
        if not (is_numbers and (priors >= 0).all() and 0 < priors.sum() < np.inf):
            raise OptionError(
                f"`class_prior` must be a probability for each of the {len(sizes):,} classes, "
                f"not {self.class_prior!r:.60}"
            )
        return priors / priors.sum(dtype=np.float64)

    def _keep(self, estimate: "Estimate") -> "NaiveBayes":
        self._adopt(estimate.table, len(self.classes_))
        self.priors_ = self._priors(estimate.sizes)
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

    def _guess(self, counts: Any, labels: np.ndarray, weights: np.ndarray | None, priors: np.ndarray) -> Any:
        """The posteriors of the documents labelled -1."""
        frequencies = np.bincount(counts.indices, counts.data > 0, counts.shape[1])
        counts = damped(counts[:, topic_words(counts, frequencies, counts.shape[0])])
        blank, weighted, classes = labels < 0, _weighted(counts, weights), len(priors)
        alpha = auto_alpha(weighted.data.sum(), classes, counts.shape[1] or 1)
        totals = np.bincount(labels[~blank], row_sums(weighted, weighted.data)[~blank], padded(classes))
        with Team(self.threads) as team:
            folds = Folds(counts[blank], priors, alpha, team, None if weights is None else weights[blank])
            if not len(folds.words):
                return np.tile(priors, (int(np.count_nonzero(blank)), 1))
            known = sums_by_label(as_chunked_csr(weighted[:, folds.words]), labels, len(folds.words), classes)
            folds.start(lambda _: priors, known, totals)
            return self._passes(folds)

    def _passes(self, folds: Folds) -> np.ndarray:
        objectives: list[float] = []
        for objective in folds.passes(length_caps(*_LENGTH_CAPS, self.max_iter)):
            objectives.append(objective)
            if has_settled(objectives, self.tol):
                break
        self.objectives_, self.n_iter_ = np.array(objectives), len(objectives)
        self.converged_ = has_settled(objectives, self.tol)
        return folds.posteriors()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on Gaussian blobs, which are not counts
        return tags


class Estimate:
    """log P(word | class) as a padded table. It is made in the place of the table of counts."""

    def __init__(self, table: np.ndarray, sizes: np.ndarray, alpha: float) -> None:
        self.table, self.sizes, self._alpha = table, sizes, alpha
        table += alpha
        self._totals = table.sum(axis=0)
        np.log(table, out=table)
        table -= np.log(self._totals)

    def left_out_successes(self, rows: Any, own: np.ndarray) -> np.ndarray:
        """Whether labelled documents get their `own` class, when each one's words are taken out of it."""
        owners = own.repeat(np.diff(rows.indptr))
        seen = np.exp(self.table[rows.indices, owners]) * self._totals[owners]
        totals = np.maximum(self._totals[own] - row_sums(rows, rows.data), self._alpha)
        logs = np.log(np.maximum(seen - rows.data, self._alpha) / totals.repeat(np.diff(rows.indptr)))
        scores = (rows @ self.table)[:, : len(self.sizes)]
        scores[np.arange(len(own)), own] = row_sums(rows, rows.data * logs)
        with np.errstate(divide="ignore"):
            return (scores + np.log(self.sizes)).argmax(axis=1) == own


def unless_harmful(
    estimate: Callable[..., Estimate], guesses: Any, rows: Any, labels: np.ndarray
) -> Estimate:
    """`estimate(guesses)`, unless that does worse on these labelled rows, as where classes are not topics."""
    right_without = estimate().left_out_successes(rows, labels)
    guessed = estimate(guesses)
    gains = guessed.left_out_successes(rows, labels).astype(int) - right_without
    if gains.sum() >= -np.sqrt(np.count_nonzero(gains)):  # a sign test, at one standard error
        return guessed
    del guessed
    return estimate()


def topic_words(rows: Any, frequencies: np.ndarray, documents: int) -> np.ndarray:
    """The columns that clustering would use. On every word, EM merges the classes."""
    least, most = automatic_limits(documents)
    is_kept = (frequencies >= least) & (frequencies <= most)
    # The limits give way if most documents would be left empty.
    is_enough = 2 * np.count_nonzero(rows @ is_kept.astype(np.float64)) > rows.shape[0]
    return np.flatnonzero(is_kept if is_enough else frequencies)


def _checked_weights(sample_weight: Any, known: np.ndarray) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight)
    weights = np.full(len(known), weights) if not weights.ndim else weights
    is_numbers = weights.shape == known.shape and weights.dtype.kind in "biuf"
    if not is_numbers or not ((weights >= 0) & (weights <= _LARGEST_WEIGHT)).all():
        raise InputError(
            f"`sample_weight` must be a number from 0 to {_LARGEST_WEIGHT:g} for each of the "
            f"{len(known):,} documents"
        )
    if not weights[known].any():
        raise InputError("`sample_weight` is zero for all the labelled documents; give some a weight")
    return weights.astype(np.float64)


def _weighted(counts: Any, weights: np.ndarray | None) -> Any:
    if weights is None:
        return counts
    values = counts.data * weights.repeat(np.diff(counts.indptr))
    return type(counts)((values, counts.indices, counts.indptr), shape=counts.shape)
