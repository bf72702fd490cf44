"""`KMeans`: Lloyd's algorithm and k-means++ on sparse rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from statnlp._core import cluster as kernels
from statnlp._runtime.terminal import Progress
from statnlp._runtime.threads import Team, ranges
from statnlp.cluster import _base
from statnlp.cluster._base import (
    as_chunked_csr,
    as_table,
    beside_the_rest,
    best_words,
    new_table,
    row_sums,
)
from statnlp.errors import OptionError, real_number, whole_number

_ROUNDING = 1e-12  # A squared distance below this fraction of the row's squared length is zero.


class Lloyd:
    """Runs of k-means over one CSR matrix.

    A centre is held as its documents' sum, so that an update touches only the documents that moved.
    Costs are squared distances or, if `spherical`, 1 - cosine, which is 0 for a row of zeros.
    """

    def __init__(self, matrix: Any, spherical: bool, team: Team, *, reused: bool = True) -> None:
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        matrix = unit_rows(matrix) if spherical else matrix
        self._squares = row_sums(matrix, matrix.data**2)
        self._squares = (self._squares > 0).astype(np.float64) if spherical else self._squares
        self._matrix, self._spherical, self._team = matrix, spherical, team
        self._rows = as_chunked_csr(matrix, reused=reused)
        self.labels = np.empty(matrix.shape[0], np.int64)
        self.costs = np.empty(matrix.shape[0])

    def start(self, centres: np.ndarray) -> None:
        self._sums = np.empty(0)  # The last run's table goes before the next is made.
        self._sums = as_table(centres.T)
        self._sizes: np.ndarray = np.ones(len(centres), np.int64)
        self._members = np.full(len(self.labels), -1, np.int64)  # the labels behind the sums

    def centres(self, order: np.ndarray) -> np.ndarray:
        """The centres of these clusters, as rows. They are made in pieces, to need no temporary table."""
        scales = self._scales(self._column_squares(self._sums))[order]
        centres = np.empty((len(order), len(self._sums)))
        for start, stop in ranges(len(self._sums), 1024):
            centres[:, start:stop] = (self._sums[start:stop, order] * scales).T
        return centres

    def assign(self) -> float:
        """Give each document its nearest centre, and return the total cost."""
        terms = self._cost_terms(self._column_squares(self._sums))
        return self._assign(self._sums, terms)

    def assign_to(self, centres: np.ndarray, squares: np.ndarray) -> float:
        """As `assign`, to a table of centres that have these squared lengths."""
        return self._assign(centres, self._cost_terms(squares, np.ones(len(squares))))

    def _assign(self, sums: np.ndarray, terms: tuple[np.ndarray, np.ndarray]) -> float:
        self._team.run(kernels.assign, self._rows, sums, *terms, self.labels, self.costs)
        self.costs += self._squares
        return float(np.maximum(self.costs, 0, out=self.costs).sum())

    def update(self) -> bool:
        """Move each centre to the middle of its documents. Return whether any document changed cluster."""
        sizes = np.bincount(self.labels, minlength=len(self._sizes))
        if not sizes.all():
            self._relocate_empty_clusters(sizes)
        if np.array_equal(self.labels, self._members):
            return False
        if self._members[0] < 0:
            self._sums[:] = 0
        kernels.move_rows(self._rows, self._members, self.labels, self._sums)
        self._sums[:, np.flatnonzero(sizes == 0)] = 0
        self._members[:], self._sizes = self.labels, sizes
        return True

    def converge(self, max_iter: int, tol: float) -> tuple[list[float], bool]:
        """Return the total cost at the start and after each iteration, and whether it settled."""
        costs = [self.assign()]
        while len(costs) <= max_iter:
            self.update()
            costs.append(self.assign())
            if np.array_equal(self.labels, self._members) or costs[-2] - costs[-1] <= tol * costs[-2]:
                return costs, True
        return costs, False

    def all_costs(self, centres: np.ndarray) -> np.ndarray:
        """The cost of each document, as a row, under each centre."""
        table, count = as_table(centres.T), len(centres)
        products = new_table(len(self.labels), count)
        self._team.run(kernels.product, self._rows, table, products, False)
        scales, offsets = self._cost_terms(np.einsum("cj,cj->c", centres, centres), np.ones(count))
        return np.maximum(self._squares[:, None] + offsets - scales * products[:, :count], 0)

    def kmeans_plusplus(self, clusters: int, random: np.random.RandomState) -> np.ndarray:
        """Greedy k-means++: draw a few documents in proportion to their cost, and keep the most useful."""
        eligible = self._squares if self._spherical else np.ones(len(self.labels))
        costs, chosen = np.full(len(self.labels), np.inf), []
        for cluster in range(clusters):
            running = np.cumsum(costs if cluster else eligible)
            draws = random.random_sample(2 + int(np.log(clusters)) if cluster else 1) * running[-1]
            candidates = running.searchsorted(draws, "right").clip(max=len(costs) - 1)
            outcomes = np.minimum(self.all_costs(self._matrix[candidates].toarray()), costs[:, None])
            best = outcomes.sum(axis=0).argmin()
            costs = outcomes[:, best]
            chosen.append(candidates[best])
        return self._matrix[chosen].toarray()

    def _relocate_empty_clusters(self, sizes: np.ndarray) -> None:
        """Give each empty cluster one of the documents that lie farthest from their centres."""
        empty = np.flatnonzero(sizes == 0).tolist()
        off_centre = np.flatnonzero(self.costs > _ROUNDING * self._squares)
        for document in off_centre[np.argsort(-self.costs[off_centre], kind="stable")]:
            if sizes[self.labels[document]] > 1:
                sizes[self.labels[document]] -= 1
                self.labels[document] = empty.pop(0)
                sizes[self.labels[document]] = 1
                if not empty:
                    return

    def _column_squares(self, table: np.ndarray) -> np.ndarray:
        return kernels.column_squares(table)[: len(self._sizes)]

    def _scales(self, squares: np.ndarray, sizes: np.ndarray | None = None) -> np.ndarray:
        """What turns each sum into its centre."""
        if self._spherical:  # Rows of length 1 that came and went may leave a trace in a sum.
            return _inverse(np.sqrt(np.where(squares > _ROUNDING**2, squares, 0)))
        return _inverse(self._sizes if sizes is None else sizes)

    def _cost_terms(
        self, squares: np.ndarray, sizes: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(scales, offsets), such that a row x costs |x|^2 + offsets - scales * (x @ sums)."""
        scales = self._scales(squares, sizes)
        return (scales, np.zeros(len(scales))) if self._spherical else (2 * scales, squares * scales**2)


def unit_rows(matrix: Any) -> Any:
    """Each row at length 1, unless it is all zeros."""
    scales = np.repeat(_inverse(np.sqrt(row_sums(matrix, matrix.data**2))), np.diff(matrix.indptr))
    return type(matrix)((matrix.data * scales, matrix.indices, matrix.indptr), shape=matrix.shape)


def _inverse(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Lloyd's algorithm on sparse rows.

    Parameters
    ----------
    n_clusters : The number of clusters.
    spherical : Compare rows by their cosine, not their Euclidean distance. This suits text.
    init : "k-means++", or the starting centres, with a row per cluster. These allow one run only.
    n_init : The number of random restarts. The one with the least inertia is kept.
    max_iter : The most iterations of a run.
    tol : A run ends when no row moves, or when its inertia falls by no more than this fraction.
    random_state : A seed, which fixes the result at any number of threads.
    threads : By default, the CPUs that the process may use.
    progress : Show a bar on standard error.

    Attributes
    ----------
    labels_ : Of the training rows. From random starts, cluster 0 is the largest.
    cluster_centers_ : A row per cluster; of length 1 if `spherical`.
    cluster_sizes_ : The number of training rows in each cluster.
    inertia_ : The sum of squared distances to the nearest centre or, if `spherical`, of 1 - cosine.
    objectives_ : The inertia after each iteration of the best run.
    restart_objectives_ : The same for every run.
    n_iter_, converged_ : Of the best run.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        spherical: bool = False,
        init: Any = "k-means++",
        n_init: int = 4,
        max_iter: int = 300,
        tol: float = 1e-6,
        random_state: Any = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.spherical = spherical
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.threads = threads
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> "KMeans":
        self._fit(X)
        _base.warn_unless_converged(self.converged_, self.max_iter)
        _base.warn_of_empty_clusters(self.cluster_sizes_)
        return self

    def _check_options(self) -> None:
        for name in ("n_clusters", "n_init", "max_iter"):
            whole_number(name, getattr(self, name), 1)
        _base.check_flags(spherical=self.spherical)
        real_number("tol", self.tol, 0)

    def _fit(self, X: Any) -> None:
        self._check_options()
        matrix, clusters = _base.as_matrix(self, X, fitting=True, counts=False), int(self.n_clusters)
        _base.check_enough(matrix.shape[0], clusters)
        given = self._given_start(matrix.shape[1])
        random, runs = check_random_state(self.random_state), self.n_init if given is None else 1
        self.restart_objectives_: list[np.ndarray] = []
        with Team(self.threads) as team, Progress(self.progress).stage("clustering", runs) as advance:
            lloyd = Lloyd(matrix, self.spherical, team)
            for run in range(runs):
                lloyd.start(lloyd.kmeans_plusplus(clusters, random) if given is None else given)
                (_, *costs), converged = lloyd.converge(self.max_iter, self.tol)
                if run == 0 or costs[-1] < min(earlier[-1] for earlier in self.restart_objectives_):
                    order = (
                        _base.largest_first(lloyd.labels, clusters) if given is None else np.arange(clusters)
                    )
                    self.cluster_centers_ = lloyd.centres(order)
                    self.objectives_, self.n_iter_, self.converged_ = np.array(costs), len(costs), converged
                self.restart_objectives_.append(np.array(costs))
                advance(1)
            lloyd.start(self.cluster_centers_)
            self.inertia_, self.labels_ = lloyd.assign(), lloyd.labels
        self.cluster_sizes_ = np.bincount(self.labels_, minlength=clusters)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's nearest centre."""
        return self._assigned(X).labels

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the inertia of the rows."""
        return -float(self._assigned(X).costs.sum())

    def transform(self, X: Any) -> np.ndarray:
        """Each row's distance from each centre: Euclidean or, if `spherical`, 1 - cosine."""
        with Team(self.threads) as team:
            costs = self._lloyd(X, team).all_costs(self.cluster_centers_)
        return costs if self.spherical else np.sqrt(costs)

    def top_words(
        self, words: Sequence[str] | None = None, *, top: int = 10
    ) -> list[list[tuple[Any, float]]]:
        """Each cluster's most telling words, with how far its centre exceeds the other clusters' mean.

        `words` names the columns; without it, the column numbers stand in.
        """
        check_is_fitted(self)
        pairs = beside_the_rest(self.cluster_centers_, self.cluster_sizes_)
        return best_words((centre - rest for centre, rest in pairs), words, top)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _lloyd(self, X: Any, team: Team) -> Lloyd:
        return Lloyd(
            _base.as_matrix(self, X, fitting=False, counts=False), self.spherical, team, reused=False
        )

    def _assigned(self, X: Any) -> Lloyd:
        with Team(self.threads) as team:
            lloyd = self._lloyd(X, team)
            lloyd.start(self.cluster_centers_)
            lloyd.assign()
        return lloyd

    def _given_start(self, columns: int) -> np.ndarray | None:
        if isinstance(self.init, str) and self.init == "k-means++":
            return None
        start = np.asarray(self.init)
        if (
            start.shape != (self.n_clusters, columns)
            or start.dtype.kind not in "biuf"
            or not np.isfinite(start).all()
        ):
            raise OptionError(
                f"`init` must be 'k-means++', or {self.n_clusters} centres of {columns:,} finite numbers"
            )
        return start

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
