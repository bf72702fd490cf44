"""Giving each row of a matrix its cluster or class, with a confidence and a margin."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from statnlp._runtime.threads import ranges, tuning
from statnlp.cluster._em import Multinomials
from statnlp.cluster._kmeans import KMeans
from statnlp.errors import _warn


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
    warn_of_unknown(estimator, len(empty), len(labels))
    return Assignments(labels, confidences, margins)


def warn_of_unknown(estimator: Any, unknown: int, documents: int) -> None:
    if unknown:
        _warn(
            f"no word is known to the model in {unknown:,} of {documents:,} documents; "
            f"their {group_kind(estimator)} is left blank"
        )


def group_kind(estimator: Any) -> str:
    return "class" if hasattr(estimator, "classes_") else "cluster"


def group_names(estimator: Any) -> list[Any]:
    if hasattr(estimator, "classes_"):
        return estimator.classes_.tolist()
    return list(range(estimator.n_clusters))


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
