"""`DocumentModel`: an estimator with its vocabulary, their file, and what they say about documents."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from statnlp._core.words import Words
from statnlp._runtime.container import Container, refuse_foreign_name, write_container
from statnlp._runtime.input import PathLike
from statnlp._runtime.output import Output
from statnlp._runtime.threads import ranges, tuning
from statnlp._text.documents import plain_labels
from statnlp._text.tokenizer import Tokenizer
from statnlp.cluster._bags import Features, as_words, spellings
from statnlp.cluster._base import new_table
from statnlp.cluster._em import Multinomials
from statnlp.cluster._kmeans import KMeans
from statnlp.cluster._mixture import MultinomialMixture
from statnlp.cluster._naive_bayes import NaiveBayes
from statnlp.cluster._vectorizer import Vectorizer, checked_range, tf_idf
from statnlp.errors import FormatError, InputError, OptionError, _warn, whole_number


@dataclass(frozen=True, eq=False)
class Assignments:
    """A value of each kind for each document."""

    labels: list[Any]  # its cluster or class; None if it has no word that the model knows
    confidences: np.ndarray  # the posterior or, for k-means, 1 - nearest distance / second nearest
    margins: np.ndarray  # the lead over the second best: in nats a known word or, for k-means, in distance


class Choices(NamedTuple):
    groups: np.ndarray  # positions among the clusters or classes
    confidences: np.ndarray
    margins: np.ndarray


def assign_rows(estimator: Any, matrix: Any) -> Assignments:
    groups, confidences, margins = choose(estimator, matrix)
    labels, empty = names_of(estimator, groups).tolist(), np.flatnonzero(np.diff(matrix.indptr) == 0)
    for at in empty.tolist():
        labels[at], margins[at] = None, 0
    if len(empty):
        kind = "class" if hasattr(estimator, "classes_") else "cluster"
        _warn(
            f"no word is known to the model in {len(empty):,} of {len(labels):,} documents, the first being "
            f"number {empty[0] + 1:,}; their {kind} is left blank"
        )
    return Assignments(labels, confidences, margins)


def names_of(estimator: Any, groups: np.ndarray) -> np.ndarray:
    return estimator.classes_[groups] if hasattr(estimator, "classes_") else groups


def choose(estimator: Any, matrix: Any) -> Choices:
    if not matrix.shape[0]:
        return Choices(np.empty(0, np.int64), np.empty(0), np.empty(0))
    if isinstance(estimator, KMeans):
        _, nearest, second = _best_two(-np.asarray(estimator.transform(matrix)))
        ratios = np.divide(nearest, second, out=np.ones(len(nearest)), where=second < 0)
        return Choices(estimator.predict(matrix), 1 - ratios, nearest - second)
    if isinstance(estimator, Multinomials):
        blocks = estimator._joint_log_blocks(matrix)
    else:  # Another library's estimator
        step = max(1, tuning().posterior_bytes // 1024)
        posteriors = (estimator.predict_proba(matrix[a:b]) for a, b in ranges(matrix.shape[0], step))
        blocks = (np.log(np.maximum(block, 1e-300)) for block in posteriors)
    groups, confidences, leads = map(np.concatenate, zip(*map(_from_logs, blocks), strict=True))
    lengths = np.asarray(matrix.sum(axis=1)).ravel()
    return Choices(groups, confidences, leads / np.where(lengths > 0, lengths, 1))


def _from_logs(scores: np.ndarray) -> Choices:
    groups, best, second = _best_two(scores.copy())
    return Choices(groups, 1 / np.exp(scores - best[:, None]).sum(axis=1), best - second)


def _best_two(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's best column, its score and the next best. It overwrites the best."""
    rows, columns = np.arange(len(scores)), scores.argmax(axis=1)
    best, scores[rows, columns] = scores[rows, columns], -np.inf
    return columns, best, scores.max(axis=1)


KIND = "document model"

_RUN_OPTIONS = ("threads", "progress")  # They change no result, so they stay out of the file's bytes.
_METHODS: dict[str, Any] = {"em": MultinomialMixture, "kmeans": KMeans, "naive-bayes": NaiveBayes}
_READ_ROWS = 8  # They become a table's columns, of which a cache line holds this many.


class _Flat:
    """A matrix as one column, row after row, copied only a slice at a time."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix, self.dtype, self.nbytes = matrix, matrix.dtype, matrix.nbytes

    def __len__(self) -> int:
        return self._matrix.size

    def __getitem__(self, span: slice) -> np.ndarray:
        return self._matrix.flat[span]


def _fitted_names(method: str) -> tuple[str, str]:
    """The attributes with a number per group, and with a row per group."""
    return (
        ("cluster_sizes_", "cluster_centers_")
        if method == "kmeans"
        else ("priors_", "log_word_probabilities_")
    )


def check_name(path: PathLike) -> None:
    """Refuse a name that promises another format."""
    refuse_foreign_name(path, "a document model", "end its name in .sdm")


def write(output: Any, estimator: Any, vectorizer: Vectorizer) -> None:
    method = next((name for name, kind in _METHODS.items() if isinstance(estimator, kind)), None)
    if method is None or not isinstance(vectorizer, Vectorizer):
        raise OptionError("only statnlp's own estimators and Vectorizer can be saved")
    check_is_fitted(vectorizer)
    check_is_fitted(estimator)
    weights, rows = (getattr(estimator, name) for name in _fitted_names(method))
    if rows.shape[1] != len(vectorizer.idf_):
        raise OptionError(
            f"the estimator has {rows.shape[1]:,} columns for {len(vectorizer.idf_):,} words; "
            "fit it on the rows of this vectorizer"
        )
    features = vectorizer._features
    settings: dict[str, Any] = {
        "method": method,
        "estimator": _options(estimator),
        "vectorizer": _options(vectorizer),
        "tokenizer": features.tokenizer.settings,
        "splits_unspaced": features.splits_unspaced,
        "classes": [_plain(label) for label in getattr(estimator, "classes_", [])],
    }
    arrays: dict[str, Any] = {
        "words": vectorizer._words.text[:-1],
        "idf": vectorizer.idf_,
        "weights": weights.astype(np.float64),
        "rows": _Flat(rows),
    }
    if features.longest > 1:
        settings["vectorizer"]["ngram_range"] = [features.shortest, features.longest]
        arrays["stop_words"] = as_words(sorted(features.stop_words)).text
    write_container(output, KIND, settings, arrays | features.tokenizer.sections)


def read(container: Container, threads: int | None) -> tuple[Any, Vectorizer]:
    container.expect(KIND)
    try:
        return _read(container, threads)
    except FormatError:
        raise
    except (KeyError, TypeError, ValueError):
        raise FormatError(
            f"{container.name} has settings that this statnlp does not know; upgrade statnlp"
        ) from None


def _read(container: Container, threads: int | None) -> tuple[Any, Vectorizer]:
    settings = container.settings
    words = Words(container.array("words", np.uint8).tobytes() + b"\n")
    str(words.text.data, "utf-8")  # Refuses any other bytes.
    tokenizer = Tokenizer.stored(container, settings["tokenizer"])
    vectorizer = Vectorizer(**settings["vectorizer"], fold=tokenizer.fold, threads=threads)
    idf = container.array("idf", np.float64, length=len(words)).copy()
    vectorizer.ngram_range = lengths = checked_range(vectorizer.ngram_range)
    stop_words = frozenset(
        spellings(Words(container.array("stop_words", np.uint8))) if lengths[1] > 1 else ()
    )
    features = Features(tokenizer, stop_words, *lengths, bool(settings.get("splits_unspaced")))
    vectorizer._adopt(features, words, idf)

    estimator = _METHODS[settings["method"]](**settings["estimator"], threads=threads)
    weights = container.array("weights", np.float64).copy()
    rows = container.column("rows", np.float64, length=len(weights) * len(words))
    table = new_table(len(words), len(weights))
    is_sound = (weights >= 0).all() and 0 < weights.sum() < np.inf
    for first, last in ranges(len(weights), _READ_ROWS):
        block = np.asarray(rows[first * len(words) : last * len(words)]).reshape(-1, len(words))
        is_sound &= np.isfinite(block).all()
        table[:, first:last] = block.T
    if not is_sound:
        raise container.damaged("its numbers are not those of a model")
    if settings["method"] == "kmeans":
        estimator.cluster_sizes_ = weights.astype(np.int64)
        estimator.cluster_centers_ = table[:, : len(weights)].T.copy()
    else:
        estimator.priors_ = weights
        estimator._adopt(table, len(weights))
    if settings["method"] == "naive-bayes":
        estimator.classes_ = np.array(settings["classes"]).reshape(len(weights))
    estimator.n_features_in_ = len(words)
    return estimator, vectorizer


def _options(estimator: Any) -> dict[str, Any]:
    """The parameters that JSON can hold. Others, such as a starting array, matter only to the fit."""
    options = {
        name: _plain(value) for name, value in estimator.get_params().items() if name not in _RUN_OPTIONS
    }
    for name in ("fold", "ngram_range"):  # These are stored as they were fitted.
        options.pop(name, None)
    if isinstance(options.get("stop_words"), list | tuple | set | frozenset):
        options["stop_words"] = sorted(options["stop_words"])
    return {name: value for name, value in options.items() if _is_json(value)}


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _is_json(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(item, str) for item in value)
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | None)


@dataclass(frozen=True)
class Agreement:
    """How well clusters match true labels. Both figures run from 0 to 1."""

    nmi: float
    purity: float  # the share of documents that have their cluster's commonest label


def agreement(labels: Sequence[Any], clusters: Sequence[int] | np.ndarray) -> Agreement:
    """Normalised mutual information and purity, over the documents whose label is not None or NaN."""
    from sklearn.metrics.cluster import contingency_matrix, normalized_mutual_info_score

    labels = plain_labels(labels)
    if len(labels) != len(clusters):
        raise InputError(f"there are {len(clusters):,} documents but {len(labels):,} labels")
    codes: dict[Any, int] = {None: -1}
    coded = np.array([codes.setdefault(label, len(codes)) for label in labels])
    true, found = coded[coded >= 0], np.asarray(clusters)[coded >= 0]
    if not len(true):
        raise InputError("no document has a label")
    purity = contingency_matrix(true, found, sparse=True).max(axis=0).sum() / len(true)
    return Agreement(float(normalized_mutual_info_score(true, found)), float(purity))


def typical_documents(unit_rows: Any, labels: np.ndarray, clusters: int, top: int) -> list[list[int]]:
    """For each cluster, the documents with the highest cosine to the sum of its rows."""
    typical = []
    for members in np.split(labels.argsort(kind="stable"), np.bincount(labels, minlength=clusters).cumsum())[
        :-1
    ]:
        rows = unit_rows[members]
        closeness = rows @ np.bincount(rows.indices, rows.data, rows.shape[1])
        typical.append(
            members[np.argsort(-closeness, kind="stable")[: min(top, (closeness > 0).sum())]].tolist()
        )
    return typical


class DocumentModel:
    """Labels raw text: a `MultinomialMixture`, `KMeans` or `NaiveBayes`, behind a `Vectorizer`.

    Give both parts fitted already, or call `fit`. Documents are strings, or a path to read them from.
    Without a `vectorizer`, the features are those of the command for that estimator: tf-idf for k-means,
    and every word for a classifier.
    """

    def __init__(self, estimator: Any, vectorizer: Vectorizer | None = None) -> None:
        self.estimator = estimator
        self.vectorizer = default_vectorizer(estimator) if vectorizer is None else vectorizer

    def __repr__(self) -> str:
        return f"DocumentModel({self.estimator!r}, {self.vectorizer!r})"

    def fit(self, documents: Any, labels: Iterable[Any] | None = None) -> "DocumentModel":
        self.estimator.fit(self.vectorizer.fit_transform(documents), labels)
        return self

    def predict(self, documents: Any) -> np.ndarray:
        """Each document's cluster or class."""
        return self.label(documents)[0]

    def label(self, documents: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each document's cluster or class, and the confidence in it, from 0 to 1.

        The confidence is the posterior or, for k-means, 1 - nearest distance / second nearest.
        """
        groups, confidences, _ = choose(self.estimator, self.vectorizer.transform(documents))
        return names_of(self.estimator, groups), confidences

    def assign(self, documents: Any) -> Assignments:
        """As `label`, with a margin that ranks documents, and None for one without a known word."""
        return assign_rows(self.estimator, self.vectorizer.transform(documents))

    def typical_documents(self, documents: Any, *, top: int = 3) -> list[list[int]]:
        """For each cluster or class, the positions of those of its documents that are nearest their mean.

        Nearness is the cosine of tf-idf rows, and the most typical comes first.
        """
        whole_number("top", top, 1)
        matrix = self.vectorizer.transform(documents)
        return self._typical(matrix, choose(self.estimator, matrix).groups, top)

    def _typical(self, matrix: Any, groups: np.ndarray, top: int) -> list[list[int]]:
        estimator, vectorizer = self.estimator, self.vectorizer
        count = len(estimator.classes_) if hasattr(estimator, "classes_") else estimator.n_clusters
        unit_rows = matrix if vectorizer.tfidf else tf_idf(matrix, vectorizer.idf_)
        return typical_documents(unit_rows, groups, count, top)

    def top_words(self, *, top: int = 10) -> list[list[tuple[str, float]]]:
        """The top words of each cluster or class, with their scores."""
        check_is_fitted(self.vectorizer)
        return self.estimator.top_words(self.vectorizer.words_, top=top)

    def save(self, path: PathLike) -> None:
        """Write what labelling needs, which leaves out the training documents' labels and the objectives."""
        check_name(path)
        with Output(path) as output:
            self._write(output)

    @classmethod
    def load(cls, path: PathLike, *, threads: int | None = None, verify: bool = True) -> "DocumentModel":
        """Read a saved model. `verify=False` skips the check for damage."""
        return cls(*read(Container.open(path, verify=verify, threads=threads), threads))

    def _write(self, output: Output) -> None:
        write(output, self.estimator, self.vectorizer)


def default_vectorizer(estimator: Any) -> Vectorizer:
    """The features that suit an estimator, in Python and in the commands alike."""
    threads = getattr(estimator, "threads", None)
    if isinstance(estimator, ClassifierMixin):
        return Vectorizer(stop_words=None, min_df=1, max_df=1.0, threads=threads)
    return Vectorizer(tfidf=isinstance(estimator, KMeans), threads=threads)
