"""`MultinomialMixture`, and choosing its number of clusters."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClusterMixin, clone
from sklearn.utils import check_random_state

from statnlp._runtime.terminal import Progress
from statnlp.cluster import _base
from statnlp.cluster._base import Team, as_matrix, new_table
from statnlp.cluster._em import EM, Multinomials
from statnlp.errors import InputError, OptionError, _warn, whole_number

# While annealing, a document counts as at most this many words, rising geometrically. A start above 2 is
# already too cold for headlines and for collections of a few hundred documents.
_FIRST_LENGTH_CAP, _LAST_LENGTH_CAP, _ANNEALING_STEPS = 2, 100, 90


class MultinomialMixture(ClusterMixin, Multinomials):
    """Clusters rows of word counts by EM, with one distribution over the words for each cluster.

    Parameters
    ----------
    n_clusters : The number of clusters.
    alpha : Added to the count of every word in every cluster.
    anneal : Soften the posteriors of long documents at first, so that they can still change cluster.
        False gives textbook EM.
    hard : Give each document wholly to its likeliest cluster, once annealing is over.
    init : "random", or the starting posteriors, with a row per document. These allow one run only.
    n_init : The number of random restarts. The one with the highest objective is kept.
    max_iter : The most iterations of a run, those that anneal included.
    tol : A run ends when its objective changes by no more than this fraction.
    random_state : A seed, which fixes the result at any number of threads.
    threads : By default, the CPUs that the process may use.
    progress : Show a bar on standard error.

    Attributes
    ----------
    labels_, posteriors_ : Of the training documents. From random starts, cluster 0 is the largest.
    priors_, word_probabilities_, log_word_probabilities_ : The model, with a row per cluster.
    log_likelihood_ : Of the training documents, in nats and without multinomial coefficients.
    objectives_ : After each iteration of the best run, the log-likelihood plus alpha times the sum of the
        log word probabilities.
    restart_objectives_ : The same for every run.
    n_iter_, converged_ : Of the best run.
    n_anneal_iter_ : The first iterations of every run, which anneal, so that the objective may fall.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        alpha: float = 0.1,
        anneal: bool = True,
        hard: bool = False,
        init: Any = "random",
        n_init: int = 4,
        max_iter: int = 300,
        tol: float = 1e-6,
        random_state: Any = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.alpha = alpha
        self.anneal = anneal
        self.hard = hard
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.threads = threads
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> "MultinomialMixture":
        self._fit(X)
        _base.warn_unless_converged(self.converged_, self.max_iter)
        _base.warn_of_empty_clusters(self.labels_, self.n_clusters)
        return self

    def _fit(self, X: Any) -> None:
        for name in ("n_clusters", "n_init", "max_iter"):
            whole_number(name, getattr(self, name), 1)
        _base.check_flags(anneal=self.anneal, hard=self.hard)
        _base.check_alpha(self.alpha)
        _base.check_tol(self.tol)
        counts, clusters = _base.as_matrix(self, X, fitting=True), int(self.n_clusters)
        _base.check_enough(counts.shape[0], clusters)
        given = self._given_start(counts.shape[0])
        random, runs = check_random_state(self.random_state), self.n_init if given is None else 1
        self.restart_objectives_: list[np.ndarray] = []
        with Team(self.threads) as team, Progress(self.progress).stage("clustering", runs) as advance:
            em = EM(counts, clusters, self.alpha, team)
            length_caps = self._length_caps(em.expectation.lengths.max())
            self.n_anneal_iter_ = len(length_caps)
            for run in range(runs):
                em.start(random.dirichlet(np.ones(clusters), counts.shape[0]) if given is None else given)
                objectives, converged = em.converge(length_caps, self.hard, self.max_iter, self.tol)
                if run == 0 or objectives[-1] > max(earlier[-1] for earlier in self.restart_objectives_):
                    self._keep(em, objectives, converged, reorder=given is None)
                self.restart_objectives_.append(np.array(objectives))
                advance(1)
        self.posteriors_, likelihoods = self._infer(counts)
        self.labels_, self.log_likelihood_ = self.posteriors_.argmax(axis=1), float(likelihoods.sum())

    def predict(self, X: Any) -> np.ndarray:
        """Each document's likeliest cluster."""
        return self.predict_proba(X).argmax(axis=1)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each document's log-likelihood."""
        return self._infer(_base.as_matrix(self, X, fitting=False))[1]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the documents. On held-out ones, it compares settings."""
        return float(self.score_samples(X).mean())

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion, with a document as one observation. Lower is better."""
        likelihoods = self.score_samples(X)
        free_parameters = self.log_word_probabilities_.size - 1
        return float(free_parameters * np.log(len(likelihoods)) - 2 * likelihoods.sum())

    def _length_caps(self, longest: float) -> list[float]:
        steps = min(_ANNEALING_STEPS, 3 * self.max_iter // 4) if self.anneal else 0
        return [
            length_cap
            for length_cap in np.geomspace(_FIRST_LENGTH_CAP, _LAST_LENGTH_CAP, steps)
            if length_cap < longest
        ]

    def _given_start(self, documents: int) -> np.ndarray | None:
        if isinstance(self.init, str) and self.init == "random":
            return None
        start = np.asarray(self.init)
        if not (
            start.shape == (documents, self.n_clusters)
            and start.dtype.kind in "biuf"
            and (start >= 0).all()
            and np.allclose(start.sum(axis=1), 1)
        ):
            raise OptionError(
                f"`init` must be 'random', or {documents:,} rows of {self.n_clusters} posteriors of sum 1"
            )
        return start

    def _keep(self, em: EM, objectives: list[float], converged: bool, reorder: bool) -> None:
        order = np.arange(self.n_clusters)
        if reorder:
            order = _base.largest_first(em.expectation.posteriors.argmax(axis=1), len(order))
        self.priors_ = np.exp(em.parameters.log_priors[order])
        log_counts, log_totals, _ = em.parameters
        table = new_table(len(log_counts), len(order))
        columns = np.concatenate([order, np.arange(len(order), table.shape[1])])
        log_counts.take(columns, axis=1, out=table, mode="clip")
        table -= log_totals[columns]
        self._adopt(table, len(order))
        self.objectives_, self.n_iter_, self.converged_ = np.array(objectives), len(objectives), converged


_HELD_OUT_SHARE = 0.2
_NEGLIGIBLE = 1e-3  # nats per word


@dataclass(frozen=True)
class NClustersChoice:
    """The chosen number of clusters, and each candidate's held-out log-likelihood per word."""

    n_clusters: int
    log_likelihoods: dict[int, float]
    standard_errors: dict[int, float] | None = None  # of each one's gap to the best, on the same documents


def choose_n_clusters(
    X: Any, candidates: Iterable[int], *, mixture: MultinomialMixture | None = None
) -> NClustersChoice:
    """Fit each candidate on four fifths of the documents, and see how well it predicts the rest.

    The choice is the smallest candidate within one standard error of the best, so that chance does not add
    clusters. `mixture` gives the other settings; by default each candidate gets one run, with seed 0.
    """
    mixture = MultinomialMixture(n_init=1, random_state=0) if mixture is None else clone(mixture)
    if not isinstance(mixture, MultinomialMixture):
        raise OptionError(f"only a MultinomialMixture has a likelihood, not {type(mixture).__name__}")
    counts = as_matrix(mixture, X, fitting=True)
    filled = check_random_state(mixture.random_state).permutation(np.flatnonzero(np.diff(counts.indptr)))
    held = max(1, round(_HELD_OUT_SHARE * len(filled)))
    held_out, training = counts[filled[:held]], counts[filled[held:]]
    sizes = _checked_sizes(candidates, training.shape[0])
    progress, mixture.progress = Progress(mixture.progress), False
    with progress.stage("choosing the number of clusters", sum(sizes)) as advance:
        scores = []
        for size in sizes:
            mixture.set_params(n_clusters=size)._fit(training)
            scores.append(mixture.score_samples(held_out))
            advance(size)
    totals = np.sum(scores, axis=1)
    shortfalls = scores[totals.argmax()] - np.array(scores)
    errors = shortfalls.std(axis=1) * np.sqrt(held) / held_out.sum()
    chosen = sizes[np.argmax(shortfalls.sum(axis=1) / held_out.sum() <= np.maximum(errors, _NEGLIGIBLE))]
    if chosen == sizes[-1] and len(sizes) > 1:
        _warn(f"the held-out likelihood is best at {chosen} clusters, the most tried; more may fit better")
    figures = (dict(zip(sizes, each.tolist(), strict=True)) for each in (totals / held_out.sum(), errors))
    return NClustersChoice(chosen, *figures)


def _checked_sizes(candidates: Iterable[int], documents: int) -> list[int]:
    sizes = set()
    for size in candidates:
        whole_number("n_clusters", size, 1)
        if size > documents:
            raise InputError(
                f"there are more clusters than the {documents:,} training documents left once some are held "
                f"out; try at most {documents:,}"
            )
        sizes.add(int(size))
    if not sizes:
        raise OptionError("give at least one number of clusters to try")
    return sorted(sizes)
