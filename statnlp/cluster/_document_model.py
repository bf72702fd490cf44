"""`DocumentModel`: an estimator together with its vocabulary, and their file."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from statnlp.cluster import _model_file
from statnlp.cluster._assignments import Assignments, assign_rows, choose, names_of
from statnlp.cluster._checks import check_whole
from statnlp.cluster._kmeans import KMeans
from statnlp.cluster._summary import typical_documents
from statnlp.cluster._vectorizer import Vectorizer, tf_idf
from statnlp.storage._container import Container
from statnlp.storage._output import Output
from statnlp.storage._streams import PathLike


class DocumentModel:
    """Labels raw text: a `MultinomialMixture`, `KMeans` or `NaiveBayes`, behind a `Vectorizer`.

    Give both parts fitted already, or call `fit`. Documents are strings, or a path to read them from.
    Without a `vectorizer`, the features are those of the command for that estimator: tf-idf for k-means,
    and every word for a classifier.
    """

    def __init__(self, estimator: Any, vectorizer: Vectorizer | None = None) -> None:
        self.estimator = estimator
        self.vectorizer = _vectorizer_for(estimator) if vectorizer is None else vectorizer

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
        check_whole(top=top)
        matrix = self.vectorizer.transform(documents)
        return self._typical(matrix, choose(self.estimator, matrix).groups, top)

    def _typical(self, matrix: Any, groups: np.ndarray, top: int) -> list[list[int]]:
        estimator, vectorizer = self.estimator, self.vectorizer
        count = len(estimator.classes_) if hasattr(estimator, "classes_") else estimator.n_clusters
        unit_rows = matrix if vectorizer.tfidf else tf_idf(matrix, vectorizer.idf_)
        return typical_documents(unit_rows, groups, count, top)

    def top_words(self, *, top: int = 10) -> list[list[tuple[str, float]]]:
        """The most telling words of each cluster or class, with their scores."""
        check_is_fitted(self.vectorizer)
        return self.estimator.top_words(self.vectorizer.words_, top=top)

    def save(self, path: PathLike) -> None:
        """Write what labelling needs, which leaves out the training documents' labels and the objectives."""
        _model_file.check_name(path)
        with Output(path) as output:
            self._write(output)

    @classmethod
    def load(cls, path: PathLike, *, threads: int | None = None, verify: bool = True) -> "DocumentModel":
        """Read a saved model. `verify=False` skips the check for damage."""
        return cls(*_model_file.read(Container.open(path, verify=verify, threads=threads), threads))

    def _write(self, output: Output) -> None:
        _model_file.write(output, self.estimator, self.vectorizer)


def _vectorizer_for(estimator: Any) -> Vectorizer:
    threads = getattr(estimator, "threads", None)
    if isinstance(estimator, ClassifierMixin):
        return Vectorizer(stop_words=None, min_df=1, max_df=1.0, threads=threads)
    return Vectorizer(tfidf=isinstance(estimator, KMeans), threads=threads)
