"""`DocumentModel`: an estimator together with its vocabulary, and their file."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from statnlp.cluster import _model_file
from statnlp.cluster._kmeans import KMeans
from statnlp.cluster._vectorizer import Vectorizer
from statnlp.storage._container import Container
from statnlp.storage._output import Output
from statnlp.storage._streams import PathLike


class DocumentModel:
    """Labels raw text: a `MultinomialMixture`, `KMeans` or `NaiveBayes`, behind a `Vectorizer`.

    Give both parts fitted already, or call `fit`. Documents are strings, or a path to read them from.
    """

    def __init__(self, estimator: Any, vectorizer: Vectorizer | None = None) -> None:
        self.estimator = estimator
        self.vectorizer = Vectorizer() if vectorizer is None else vectorizer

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
        return label_rows(self.estimator, self.vectorizer.transform(documents))

    def top_words(self, *, top: int = 10) -> list[list[tuple[str, float]]]:
        """The most telling words of each cluster or class, with their scores."""
        check_is_fitted(self.vectorizer)
        return self.estimator.top_words(self.vectorizer.words_, top=top)

    def save(self, path: PathLike) -> None:
        """Write what labelling needs, which leaves out the training documents' labels and the objectives."""
        with Output(path) as output:
            self._write(output)

    @classmethod
    def load(cls, path: PathLike, *, threads: int | None = None) -> "DocumentModel":
        return cls(*_model_file.read(Container.open(path), threads))

    def _write(self, output: Output) -> None:
        _model_file.write(output, self.estimator, self.vectorizer)


def label_rows(estimator: Any, matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    if not matrix.shape[0]:
        return getattr(estimator, "classes_", np.empty(0, np.int64))[:0], np.empty(0)
    if isinstance(estimator, KMeans):
        distances = np.sort(estimator.transform(matrix), axis=1)
        nearest, second = distances[:, 0], distances[:, 1] if distances.shape[1] > 1 else np.inf
        ratios = np.divide(nearest, second, out=np.ones(len(nearest)), where=second > 0)
        return estimator.predict(matrix), 1 - ratios
    posteriors = estimator.predict_proba(matrix)
    likeliest = posteriors.argmax(axis=1)
    groups = estimator.classes_[likeliest] if hasattr(estimator, "classes_") else likeliest
    return groups, posteriors.max(axis=1)
