"""Joining the clusters of a fitted estimator."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from statnlp.cluster._base import new_table
from statnlp.cluster._kmeans import KMeans
from statnlp.cluster._mixture import MultinomialMixture
from statnlp.cluster._summary import Tally
from statnlp.errors import OptionError, whole_number


def partition(estimator: Any, groups: Any) -> list[list[int]]:
    """The old clusters in each new one. The new ones are in the order of their lowest members."""
    if not isinstance(estimator, MultinomialMixture | KMeans):
        raise OptionError("only clusters can be merged; to join classes, give them one label and train again")
    check_is_fitted(estimator)
    listed: list[Any] = list(groups) if isinstance(groups, Iterable) else [None]
    if not all(isinstance(group, Iterable) and not isinstance(group, str) for group in listed):
        raise OptionError(f"`groups` takes lists of clusters, such as [[0, 3], [1, 4]], not {groups!r:.60}")
    count = estimator.n_clusters
    parts = [sorted(whole_number("groups", each, 0, count - 1) for each in group) for group in listed]
    seen = Counter(cluster for part in parts for cluster in part)
    if twice := [cluster for cluster, times in seen.items() if times > 1]:
        raise OptionError(
            f"`groups` names cluster {twice[0]} twice; put all that belong together in one list"
        )
    return sorted([*filter(None, parts), *([cluster] for cluster in range(count) if cluster not in seen)])


def merged_estimator(estimator: Any, parts: list[list[int]]) -> Any:
    """Each new cluster is the mean of its parts, weighted by their sizes."""
    default_start = type(estimator)().init  # A given one has the old number of clusters.
    new = clone(estimator).set_params(n_clusters=len(parts), init=default_start)
    new.n_features_in_ = estimator.n_features_in_
    is_kmeans = isinstance(estimator, KMeans)
    sizes = estimator.cluster_sizes_ if is_kmeans else estimator.priors_
    totals = np.array([sizes[part].sum() for part in parts])
    weights = [
        sizes[part] / total if total else np.full(len(part), 1 / len(part))
        for part, total in zip(parts, totals, strict=True)
    ]
    if is_kmeans:
        pairs = zip(parts, weights, strict=True)
        centres = np.array([shares @ estimator.cluster_centers_[part] for part, shares in pairs])
        lengths = np.linalg.norm(centres, axis=1, keepdims=True)
        new.cluster_centers_ = centres / np.where(lengths > 0, lengths, 1) if new.spherical else centres
        new.cluster_sizes_ = totals
    else:
        table = new_table(new.n_features_in_, len(parts))
        for at, (part, shares) in enumerate(zip(parts, weights, strict=True)):
            table[:, at] = logsumexp(estimator.log_word_probabilities_[part], axis=0, b=shares[:, None])
        new.priors_ = totals
        new._adopt(table, len(parts))
    if "labels_" in vars(estimator):
        new.labels_ = _new_numbers(parts)[estimator.labels_]
    return new


def merged_tally(tally: Tally, parts: list[list[int]]) -> Tally:
    """A new cluster's typical documents are those of its largest part."""
    numbers, pairs = _new_numbers(parts).tolist(), Counter[tuple[int | None, Any]]()
    for (cluster, label), size in (tally.pairs or {}).items():
        pairs[None if cluster is None else numbers[cluster], label] += size
    return tally._replace(
        sizes=[sum(tally.sizes[cluster] for cluster in part) for part in parts],
        typical=tally.typical and [tally.typical[max(part, key=tally.sizes.__getitem__)] for part in parts],
        pairs=pairs or None,
    )


def _new_numbers(parts: list[list[int]]) -> np.ndarray:
    numbers = np.empty(sum(map(len, parts)), np.int64)
    for number, part in enumerate(parts):
        numbers[part] = number
    return numbers
