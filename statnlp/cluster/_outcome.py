"""The end of a fit: numbering its clusters, and warning of a poor result."""

import numpy as np

from statnlp.errors import _warn


def largest_first(labels: np.ndarray, clusters: int) -> np.ndarray:
    """The clusters by falling size, and equal ones by their first document."""
    first = np.full(clusters, len(labels))
    present, positions = np.unique(labels, return_index=True)
    first[present] = positions
    return np.lexsort((first, -np.bincount(labels, minlength=clusters)))


def warn_unless_converged(converged: bool, max_iter: int) -> None:
    if not converged:
        _warn(f"the fit has not converged after {max_iter} iterations; raise max_iter or tol")


def warn_of_empty_clusters(labels: np.ndarray, clusters: int) -> None:
    if empty := clusters - len(np.unique(labels)):
        verb = "is" if empty == 1 else "are"
        _warn(f"{empty} of the {clusters} clusters {verb} empty; the documents may hold fewer groups")
