"""`MultinomialMixture`, and choosing its number of clusters."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClusterMixin, clone
from sklearn.utils import check_random_state

from statnlp._runtime.machine import claim
from statnlp._runtime.terminal import Progress
from statnlp._runtime.threads import Team
from statnlp.cluster import _base
from statnlp.cluster._base import as_matrix, new_table
from statnlp.cluster._em import EM, Multinomials
from statnlp.cluster._folds import FOLDS, Folds, auto_alpha, damped, length_caps
from statnlp.errors import InputError, OptionError, _warn, real_number, whole_number

# In the search, a document counts as at most this many words, rising geometrically. Two passes have no cap.
_LENGTH_CAPS, _CAPPED_PASSES, _UNCAPPED_PASSES = (4, 50), 25, 2
# Clusters that the search leaves alike could never part in plain EM, so a share of each posterior is random.
_JITTER = 0.02


class MultinomialMixture(ClusterMixin, Multinomials):
    """Clusters rows of word counts by EM, with one distribution over the words for each cluster.

    Parameters
    ----------
    n_clusters : The number of clusters.
    alpha : Added to the count of every word in every cluster. "auto" is 0.1, or less where smoothing would
        hold more than a tenth of a mean cluster.
    anneal : Search first, scoring each document softly and by the other documents' counts, so that it can
        still change cluster. False gives textbook EM.
    hard : Give each document wholly to its likeliest cluster, once the search is over.
    init : "random", or the starting posteriors, with a row per document. These allow one run only.
    n_init : The number of random restarts. The one whose search or, without `anneal`, whose EM ends with
        the highest objective is kept.
    max_iter : The most iterations of a run, the search's passes included.
    tol : A run ends when its objective changes by no more than this fraction.
    random_state : A seed, which fixes the result at any number of threads.
    threads : By default, the CPUs that the process may use.
    progress : Show a bar on standard error.

    Attributes
    ----------
    labels_, posteriors_ : Of the training documents. From random starts, cluster 0 is the largest.
    priors_, word_probabilities_, log_word_probabilities_ : The model, with a row per cluster.
    alpha_ : The smoothing that was used.
    log_likelihood_ : Of the training documents, in nats and without multinomial coefficients.
    objectives_ : After each iteration of the best run, the log-likelihood plus alpha times the sum of the
        log word probabilities. In the search, it is the held-out log-likelihood of the damped counts.
    restart_objectives_ : The same for every run. Only the best goes on after the search.
    n_iter_, converged_ : Of the best run.
    n_anneal_iter_ : The first iterations of every run, which search, so that the objective may fall.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        alpha: float | str = "auto",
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
        _base.warn_of_empty_clusters(np.bincount(self.labels_, minlength=self.n_clusters))
        return self

    def _fit(self, X: Any) -> None:
        self._check_options()
        counts = _base.as_matrix(self, X, fitting=True)
        _base.check_enough(counts.shape[0], self.n_clusters)
        self._choose_alpha(counts.data.sum(), counts.shape[1])
        with Team(self.threads) as team:
            self._run_em(counts, self._search(counts, team) if self.anneal else None, team)
        self.posteriors_, likelihoods = self._infer(counts)
        self.labels_, self.log_likelihood_ = self.posteriors_.argmax(axis=1), float(likelihoods.sum())

    def _check_options(self) -> None:
        for name in ("n_clusters", "n_init", "max_iter"):
            whole_number(name, getattr(self, name), 1)
        _base.check_flags(anneal=self.anneal, hard=self.hard)
        _base.check_alpha(self.alpha, allows_zero=True)
        real_number("tol", self.tol, 0)

    def _choose_alpha(self, tokens: float, words: int) -> None:
        self.alpha_ = (
            auto_alpha(tokens, self.n_clusters, words) if self.alpha == "auto" else float(self.alpha)
        )

    def _search(self, counts: Any, team: Team) -> np.ndarray:
        """The posteriors of the best of some runs of EM by folds."""
        clusters, given = int(self.n_clusters), self._given_start(counts.shape[0])
        passes = min(_CAPPED_PASSES + _UNCAPPED_PASSES, 3 * self.max_iter // 4)
        caps = np.full((passes, FOLDS), np.inf)
        capped = passes * _CAPPED_PASSES // (_CAPPED_PASSES + _UNCAPPED_PASSES)
        caps[:capped] = length_caps(*_LENGTH_CAPS, capped)
        random, runs = check_random_state(self.random_state), self.n_init if given is None else 1

        def drawn(documents: np.ndarray) -> np.ndarray:
            return random.dirichlet(np.ones(clusters), len(documents))

        self.restart_objectives_, self.n_anneal_iter_ = [np.empty(0)], passes
        if not passes:
            return drawn(np.arange(counts.shape[0])) if given is None else given
        # Unseen words need some probability, since they are scored by the other documents' counts.
        alpha = self.alpha_ or auto_alpha(counts.data.sum(), clusters, counts.shape[1])
        folds = Folds(damped(counts), np.full(clusters, 1 / clusters), alpha, team)
        self.restart_objectives_ = []
        stage = Progress(self.progress).stage("searching for clusters", runs * passes)
        with claim("the search for clusters", folds.nbytes), stage as advance:
            for run in range(runs):
                folds.start(drawn if given is None else given.__getitem__)
                objectives = []
                for objective in folds.passes(caps):
                    objectives.append(objective)
                    advance(1)
                self.restart_objectives_.append(np.array(objectives))
                if self._best_run() == run:
                    best = folds.posteriors()
        if given is None:
            for part in np.array_split(best, FOLDS):
                part += _JITTER * (drawn(part) - part)
        return best

    def _best_run(self) -> int:
        return int(np.argmax([objectives[-1:].sum() for objectives in self.restart_objectives_]))

    def _run_em(self, counts: Any, searched: np.ndarray | None, team: Team) -> None:
        """Plain EM: once from the search's posteriors, or else from each start."""
        clusters, given = int(self.n_clusters), self._given_start(counts.shape[0])
        em = EM(counts, clusters, max(self.alpha_, _base.LEAST_ALPHA), team)
        if searched is not None:
            em.start(searched)
            objectives, converged = em.converge(self.hard, self.max_iter - self.n_anneal_iter_, self.tol)
            self._keep(em, reorder=given is None)
            self._extend_best_run(objectives, converged)
            return
        random, runs = check_random_state(self.random_state), self.n_init if given is None else 1
        self.restart_objectives_, self.n_anneal_iter_ = [], 0
        with Progress(self.progress).stage("clustering", runs) as advance:
            for run in range(runs):
                em.start(random.dirichlet(np.ones(clusters), counts.shape[0]) if given is None else given)
                objectives, converged = em.converge(self.hard, self.max_iter, self.tol)
                self.restart_objectives_.append(np.array(objectives))
                if self._best_run() == run:
                    self._keep(em, reorder=given is None)
                    self._extend_best_run([], converged)
                advance(1)

    def _extend_best_run(self, objectives: list[float], converged: bool) -> None:
        best = self._best_run()
        self.objectives_ = self.restart_objectives_[best] = np.append(
            self.restart_objectives_[best], objectives
        )
        self.n_iter_, self.converged_ = len(self.objectives_), converged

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

    def _keep(self, em: EM, reorder: bool) -> None:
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
