"""Fitting to files within a budget: vectorise once, search on a sample, then make a few passes over all."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from statnlp._core import cluster as kernels
from statnlp._runtime.columns import Column, chunks
from statnlp._runtime.lazy import lazy
from statnlp._runtime.resources import Resources
from statnlp._runtime.threads import Team, ranges, tuned, tuning
from statnlp._runtime.workspace import Workspace
from statnlp._text.corpus import Corpus
from statnlp._text.files import Projection
from statnlp.cluster import _base
from statnlp.cluster._bags import Features
from statnlp.cluster._base import as_chunked_csr, new_table, padded, row_sums
from statnlp.cluster._em import has_settled
from statnlp.cluster._folds import FOLDS, Folds, auto_alpha, damped
from statnlp.cluster._kmeans import KMeans, unit_rows
from statnlp.cluster._labelling import excerpt
from statnlp.cluster._mixture import MultinomialMixture
from statnlp.cluster._naive_bayes import MOST_TESTED, Estimate, NaiveBayes, topic_words, unless_harmful
from statnlp.cluster._passes import Passes, View, likeliest, nearest, running_sum
from statnlp.cluster._spilled import (
    RowBlock,
    SharedTable,
    SpilledBags,
    SpilledDocuments,
    SpilledRows,
    renumbered,
)
from statnlp.cluster._summary import Tally
from statnlp.cluster._vectorizer import Vectorizer, tf_idf
from statnlp.errors import InputError

# The passes over all the documents, once the sample has been searched.
_FOLD_PASSES, _PLAIN_PASSES, _KMEANS_PASSES = 5, 2, 10
_LENGTH_CAPS = (12, 50)
_LEAST_SAMPLED = 50  # documents for each cluster
_COLUMN_BYTES = 16 << 20  # Columns cannot leave memory once they are whole, and the tables will need it.
_SAMPLE_ENTRY_BYTES = 56  # for each non-zero of a matrix in memory, with the copies that a fit makes
_TABLES = "the tables of words by clusters or classes"
_TABLES_REMEDY = f"{_TABLES}, which a higher `min_df` makes smaller"
_GRACE_BYTES = 8 << 20  # A small collection is counted before any refusal, which then knows the whole need.
_EARLY_ADVICE = f"that covers only the words found so far; the rest, and {_TABLES}, take more"


def streamed_corpus(model: Any, documents: Any) -> Corpus | None:
    """The files of a fit that can stream. A subclass may have its own way to fit, and so cannot."""
    estimator = model.estimator
    if (
        type(estimator) not in (MultinomialMixture, KMeans, NaiveBayes)
        or type(model.vectorizer) is not Vectorizer
    ):
        return None
    if isinstance(estimator, MultinomialMixture) and not isinstance(estimator.init, str):
        return None  # Its posteriors are in memory already.
    if isinstance(documents, os.PathLike) or (isinstance(documents, str) and " " not in documents):
        return Corpus(documents)
    if isinstance(documents, str):
        return Corpus(documents) if os.path.exists(documents) else None
    if isinstance(documents, list | tuple) and documents and isinstance(documents[0], os.PathLike):
        return Corpus(*documents)
    return documents if isinstance(documents, Corpus) and hasattr(documents, "_paths") else None


@contextmanager
def streaming_fit(
    model: Any, corpus: Corpus, resources: Resources, label_field: Any = None, id_field: Any = None
) -> Iterator["StreamingFit"]:
    """Read the documents for a `DocumentModel`. Bad options are refused first."""
    model.estimator._check_options()
    features = model.vectorizer._all_features()
    named = {"label_field": label_field, "id_field": id_field}
    projection = Projection(tuple((option, str(name)) for option, name in named.items() if name is not None))
    with tuned(column_bytes=min(tuning().column_bytes, _COLUMN_BYTES)), resources.workspace() as workspace:
        workspace.grace, workspace.advice = _GRACE_BYTES, _EARLY_ADVICE
        yield StreamingFit(model, features, SpilledDocuments(corpus, projection, workspace), workspace)


class StreamingFit:
    """Fits a model's vectorizer to documents, and then its estimator to their rows."""

    def __init__(
        self, model: Any, features: Features, documents: SpilledDocuments, workspace: Workspace
    ) -> None:
        self._model, self._features, self.documents, self._workspace = model, features, documents, workspace

    @lazy
    def rows(self) -> SpilledRows:
        vectorizer, workspace = self._model.vectorizer, self._workspace
        counts = vectorizer._fit(self.documents, partial(SpilledBags, workspace=workspace), self._features)
        workspace.release("the distinct words")
        # The words may yet be needed as strings. Any refusal can wait for the fit, which knows the rest.
        workspace.grace = sys.maxsize
        workspace.claim("the vocabulary", 2 * len(vectorizer._words.text) + 128 * counts.shape[1])
        return counts.mapped(tf_idf, vectorizer.idf_, workspace=workspace) if vectorizer.tfidf else counts

    def fit(self, labels: Any = None, typical: int = 3) -> None:
        """Fit, and tally the documents for the summary. Without `labels`, a classifier takes their own."""
        estimator, workspace = self._model.estimator, self._workspace
        for stale in [name for name in vars(estimator) if name.endswith("_") or name == "_table"]:
            delattr(estimator, stale)
        workspace.release(_TABLES)  # those that chose the number of clusters
        if isinstance(estimator, NaiveBayes):
            classes, codes = self._coded(estimator, labels)
            self._classify(estimator, classes, codes)
            sizes = group_sizes(codes, len(classes))
            self._model._tally = Tally(sizes.tolist(), unlabelled=len(codes) - int(sizes.sum()))
        else:
            _base.check_enough(self.rows.shape[0], estimator.n_clusters)
            if self._sampled_share(estimator.n_clusters) == 1:
                self._fit_in_memory(estimator)
            else:
                (self._k_means if isinstance(estimator, KMeans) else self._mixture)(estimator)
            workspace.release("the sample")
            workspace.release(_TABLES)
            self._claim_tables(estimator.n_clusters, 16)
            self._model._tally = self._tally(estimator.n_clusters, typical)
        estimator.n_features_in_ = self.rows.shape[1]

    def sample(self, groups: int, random_state: Any, eligible: Any = None) -> Any:
        """Rows drawn from all the input, or all of it if it is small. `eligible` narrows each block."""
        share = self._sampled_share(groups, eligible)
        self._foresee(groups, eligible)
        if share == 1 and eligible is None:
            self._workspace.claim("the sample", _SAMPLE_ENTRY_BYTES * self.rows.nnz, "the documents' counts")
            return self.rows.load()
        random, entries = check_random_state(random_state), 0

        def chosen(block: RowBlock) -> np.ndarray:
            nonlocal entries
            lengths = np.asarray(block.lengths)
            is_drawn = (random.random_sample(len(lengths)) < share) & (lengths > 0)
            is_drawn &= True if eligible is None else eligible(block)
            entries += int(lengths[is_drawn].sum())
            self._workspace.claim("the sample", _SAMPLE_ENTRY_BYTES * entries, "a sample of the documents")
            return is_drawn

        return self.rows.load(chosen)

    def claim_fit(self, documents: int, estimator: Any, groups: int) -> None:
        """Make room for a fit to so many rows in memory."""
        self._workspace.claim(_TABLES, self._fit_bytes(documents, estimator, groups), _TABLES_REMEDY)

    def _fit_bytes(self, documents: int, estimator: Any, groups: int) -> int:
        cells = self.rows.shape[1] * padded(groups)
        if isinstance(estimator, KMeans):
            return 24 * cells + 200 * documents
        return (16 if getattr(estimator, "anneal", True) else 24) * cells + 20 * padded(groups) * documents

    def _foresee(self, groups: int, eligible: Any = None) -> None:
        """Bound what a fit that starts from a sample will claim."""
        estimator, words = self._model.estimator, self.rows.shape[1]
        share = self._sampled_share(groups, eligible)
        documents, _, entries = (int(share * each) for each in self._extent(eligible))
        claims = {"the sample": _SAMPLE_ENTRY_BYTES * entries}
        claims[_TABLES] = self._fit_bytes(documents, estimator, groups)
        is_guessing = eligible is not None  # That also holds the counts of the labelled documents.
        if is_guessing or getattr(estimator, "anneal", False):
            # The sums have a row for each word, and each fold has one for each of its words and documents.
            rows = (1 + is_guessing) * words + min(FOLDS * words, entries) + documents
            claims["the search for clusters"] = 4 * padded(groups) * rows
        self._workspace.foresee(claims)

    def _claim_tables(self, groups: int, cell_bytes: int, more: int = 0) -> None:
        self._workspace.claim(
            _TABLES, cell_bytes * self.rows.shape[1] * padded(groups) + more, _TABLES_REMEDY
        )

    def _extent(self, eligible: Any) -> tuple[int, int, int]:
        """The rows that a sample is drawn from, how many are not empty, and their non-zeros."""
        if eligible is None:
            return self.rows.shape[0], int(self.rows.row_sizes[1:].sum()), self.rows.nnz
        filled = entries = 0
        for block in self.rows.blocks():
            lengths = np.asarray(block.lengths)[eligible(block)]
            filled, entries = filled + int(np.count_nonzero(lengths)), entries + int(lengths.sum())
        return filled, filled, entries

    def _sampled_share(self, groups: int, eligible: Any = None) -> float:
        """It depends on neither the budget nor the threads, since the model does on it."""
        documents, filled, entries = self._extent(eligible)
        sizes = self._workspace.tuning
        share = min(sizes.sample_documents / (filled or 1), sizes.sample_entries / (entries or 1))
        share = max(share, _LEAST_SAMPLED * groups / (filled or 1))
        if share < 1 or documents <= max(sizes.sample_documents, filled) or filled < groups:
            return min(1, share)
        return float(np.nextafter(1, 0))  # All but the empty rows, of which there may be any number.

    def _fit_in_memory(self, estimator: Any) -> None:
        matrix = self.sample(estimator.n_clusters, None)
        self.claim_fit(matrix.shape[0], estimator, estimator.n_clusters)
        self._labels = estimator.fit(matrix).labels_

    def _tally(self, clusters: int, typical: int) -> Tally:
        labels, names = self.documents.labels, [*range(clusters), None]
        sizes, pairs = np.zeros(clusters + 1, np.int64), Counter[tuple[int | None, Any]]()
        for block in self.rows.blocks():
            groups = np.where(np.asarray(block.lengths) > 0, np.asarray(self._labels[block.span]), clusters)
            sizes += np.bincount(groups, minlength=clusters + 1)
            if labels:
                codes = np.asarray(self.documents.codes[block.span]).tolist()
                found = (labels[code] if code >= 0 else None for code in codes)
                pairs.update(zip(map(names.__getitem__, groups.tolist()), found, strict=True))
        best = self._typical(clusters, typical) if typical else [[]] * clusters
        shown = {at: (name, excerpt(text)) for at, name, text in self.documents.named(chain(*best))}
        texts = [[shown[at] for at in positions] for positions in best]
        return Tally(sizes[:-1].tolist(), int(sizes[-1]), texts, pairs if labels else None)

    def _typical(self, clusters: int, top: int) -> list[list[int]]:
        """For each cluster, the documents with the highest cosine to the sum of its tf-idf rows."""
        vectorizer = self._model.vectorizer

        def weighted(rows: Any) -> Any:
            return rows if vectorizer.tfidf else tf_idf(rows, vectorizer.idf_)

        sums = self._sums(self._labels, clusters, weighted)
        best = np.empty((3, 0))  # the cluster, minus the closeness, and the position of each candidate
        for block in self.rows.blocks():
            rows, own = weighted(block.load()), np.asarray(self._labels[block.span])
            closeness = row_sums(rows, rows.data * sums[rows.indices, own.repeat(np.diff(rows.indptr))])
            found = np.stack([own, -closeness, np.arange(block.span.start, block.span.stop)])
            best = np.hstack([best, found[:, closeness > 0]])
            best = best[:, np.lexsort(best[::-1])]
            best = best[:, np.arange(best.shape[1]) - best[0].searchsorted(best[0]) < top]
        parts = np.split(best[2].astype(np.int64), best[0].searchsorted(np.arange(1, clusters)))
        return [part.tolist() for part in parts]

    def _folds(self, eligible: Callable[[RowBlock], np.ndarray]) -> list[SpilledRows]:
        random = np.random.default_rng(0)

        def fold_of(block: RowBlock) -> np.ndarray:
            return np.where(eligible(block), (FOLDS * random.random(len(block.lengths))).astype(int), -1)

        return self.rows.dealt(FOLDS, fold_of, self._workspace)

    # The mixture

    def _mixture(self, mixture: MultinomialMixture) -> None:
        clusters, words, workspace = int(mixture.n_clusters), self.rows.shape[1], self._workspace
        sample = self.sample(clusters, mixture.random_state)
        if mixture.anneal:
            mixture._choose_alpha(sample.data.sum(), words)
            with (
                workspace.claim("posteriors", 12 * sample.shape[0] * clusters),
                Team(mixture.threads) as team,
            ):
                posteriors = mixture._search(sample, team)
        else:
            self.claim_fit(sample.shape[0], mixture, clusters)
            mixture._fit(sample)
            posteriors = mixture.posteriors_
        for stale in ("posteriors_", "log_word_probabilities_", "_table"):  # those of the sample
            mixture.__dict__.pop(stale, None)
        workspace.release(_TABLES)
        self._claim_tables(clusters, 12, posteriors.nbytes)
        mixture._choose_alpha(self._total(lambda block: row_sums(rows := block.load(), rows.data)), words)
        alpha, sums = max(mixture.alpha_, _base.LEAST_ALPHA), new_table(words, clusters)
        passes = Passes(self._folds(lambda block: np.asarray(block.lengths) > 0), clusters, workspace)
        with workspace.progress.stage("clustering", _FOLD_PASSES + _PLAIN_PASSES) as advance:
            if mixture.anneal:
                equal, view = np.full(clusters, 1 / clusters), View(is_damped=True)
                held_out_alpha = mixture.alpha_ or auto_alpha(self.rows.nnz, clusters, words)
                start = damped(sample), posteriors
                for _ in passes.by_folds(
                    sums, start, equal, held_out_alpha, view, _LENGTH_CAPS, _FOLD_PASSES
                ):
                    advance(1)
                sums[:] = 0
                passes.count(sums)
                sizes = passes.sizes()
            else:
                _add_product(sums, sample, posteriors)
                sizes = posteriors.sum(axis=0)
            most = _PLAIN_PASSES if mixture.anneal else min(mixture.max_iter, _FOLD_PASSES + _PLAIN_PASSES)
            objectives = _until_settled(
                passes.plain(sums, sizes, alpha, mixture.hard), most, mixture.tol, advance
            )
        if not mixture.anneal:  # The sample's objective is on another scale.
            mixture.restart_objectives_ = [np.empty(0)]
        mixture._extend_best_run(objectives, has_settled(objectives, mixture.tol))
        table, priors = Estimate(sums, sizes, alpha).table, sizes / sizes.sum()
        with np.errstate(divide="ignore"):
            model = SharedTable.of(table, workspace), np.log(priors)
        labels, mixture.log_likelihood_ = self._assign(likeliest, *model)
        order, _ = self._keep_labels(mixture, labels, table)
        mixture._adopt(table, clusters)
        mixture.priors_ = priors[order]

    def _total(self, values: Callable[[RowBlock], np.ndarray]) -> float:
        total = 0.0
        for block in self.rows.blocks():
            total = running_sum(total, values(block))
        return total

    def _assign(self, task: Callable[..., Any], *model: Any) -> tuple[Column, float]:
        """The label that the task gives each document, and the sum of its scores."""
        workspace, total = self._workspace, 0.0
        labels, jobs = workspace.builder(np.int64, 0), ((block, *model) for block in self.rows.blocks())
        with workspace.progress.stage("assigning documents", self.rows.shape[0]) as advance:
            for found, scores in workspace.map(task, jobs):
                labels.append(found)
                total = running_sum(total, np.asarray(scores))
                advance(len(found))
        return labels.finish(), total

    def _keep_labels(
        self, estimator: Any, labels: Column, table: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Number the clusters from the largest, in the table too. Return their old numbers and sizes."""
        sizes = group_sizes(labels, estimator.n_clusters)
        is_given = not isinstance(estimator.init, str)
        order = np.arange(len(sizes)) if is_given else np.argsort(-sizes, kind="stable")
        for start, stop in ranges(len(table), 1024):
            table[start:stop, : len(order)] = table[start:stop, order]
        self._labels = renumbered(labels, order.argsort(), self._workspace)
        estimator.labels_ = self._workspace.detach(self._labels)
        _base.warn_of_empty_clusters(sizes)
        return order, sizes[order]

    # k-means

    def _k_means(self, means: KMeans) -> None:
        clusters, workspace = int(means.n_clusters), self._workspace
        sample = self.sample(clusters, means.random_state)
        self.claim_fit(sample.shape[0], means, clusters)
        means._fit(sample)
        centres, costs = _base.as_table(means.__dict__.pop("cluster_centers_").T), list[float]()
        while True:
            squares = kernels.column_squares(centres)[:clusters]
            labels, cost = self._assign(nearest, SharedTable.of(centres, workspace), squares, means.spherical)
            costs.append(cost)
            if has_settled(costs, means.tol) or len(costs) > min(means.max_iter, _KMEANS_PASSES):
                break
            sums = self._sums(labels, clusters, unit_rows if means.spherical else None)
            lengths = (
                np.sqrt(kernels.column_squares(sums))
                if means.spherical
                else group_sizes(labels, sums.shape[1])
            )
            np.divide(sums, lengths, out=centres, where=lengths > 0)  # An empty cluster keeps its centre.
            del sums
        _, means.cluster_sizes_ = self._keep_labels(means, labels, centres)
        means.cluster_centers_, means.inertia_ = np.ascontiguousarray(centres[:, :clusters].T), costs[-1]
        means.objectives_, means.n_iter_ = np.array(costs[1:]), len(costs) - 1
        means.restart_objectives_, means.converged_ = [means.objectives_], has_settled(costs, means.tol)

    def _sums(self, labels: Column, groups: int, convert: Any = None, width: int | None = None) -> np.ndarray:
        """A table with the sum of each label's converted rows as a column. The label -1 is left out."""
        sums = new_table(width or self.rows.shape[1], groups)
        for block in self.rows.blocks():
            rows, own = block.load(), np.asarray(labels[block.span]).astype(np.int64)
            kernels.move_rows(
                as_chunked_csr(convert(rows) if convert else rows), np.full(len(own), -1), own, sums
            )
        return sums

    # Naive Bayes

    def _coded(self, bayes: NaiveBayes, labels: Any) -> tuple[np.ndarray, Column]:
        """The classes, and each document's place among them, or -1."""
        if labels is not None:
            known, given = bayes._known_labels(labels, self.rows.shape[0])
            codes = np.full(len(known), -1, np.int32)
            classes, codes[known] = np.unique(given, return_inverse=True)
            return classes, codes
        missing = None if bayes.missing_label is None else str(bayes.missing_label)
        is_class = np.array([label != missing for label in self.documents.labels], bool)
        if not is_class.any():
            raise InputError(
                "no document has a label; give `labels`, or name their column with `label_field`"
            )
        places = np.append(np.where(is_class, is_class.cumsum() - 1, -1), -1).astype(np.int32)
        classes = np.array(self.documents.labels, object)[is_class]
        return classes, renumbered(self.documents.codes, places, self._workspace)

    def _classify(self, bayes: NaiveBayes, classes: np.ndarray, codes: Column) -> None:
        sizes, documents = group_sizes(codes, len(classes)).astype(np.float64), self.rows.shape[0]
        if sizes.sum() < documents and self._sampled_share(len(classes)) == 1:
            matrix = self.sample(len(classes), None)
            self.claim_fit(documents, bayes, len(classes))
            bayes._fit(matrix, classes, np.asarray(codes).astype(np.int64), None)
            return
        bayes.classes_ = classes
        alpha, priors = bayes._start(sizes, sizes.sum() / documents)
        if sizes.sum() < documents:
            self._foresee(len(classes), partial(_is_blank, codes))
        else:
            self._workspace.foresee({_TABLES: 8 * self.rows.shape[1] * padded(len(classes))})
        self._claim_tables(len(classes), 8)

        def estimate(guesses: Passes | None = None) -> Estimate:
            with self._workspace.progress.stage("counting by class") as advance:
                table = self._sums(codes, len(classes), lambda rows: (advance(rows.shape[0]), rows)[1])
            if guesses is not None:
                guesses.count(table)
            return Estimate(table, sizes if guesses is None else sizes + guesses.sizes(), alpha)

        guesses = None if sizes.sum() == documents else self._guess(bayes, codes, priors)
        if guesses is None:
            bayes._keep(estimate())
            return
        random, labels = np.random.default_rng(0), []
        share = min(
            MOST_TESTED / sizes.sum(),
            self._workspace.tuning.sample_entries / 4 * documents / self.rows.nnz / sizes.sum(),
        )

        def is_tested(block: RowBlock) -> np.ndarray:
            own = np.asarray(codes[block.span])
            chosen = (own >= 0) & (random.random(len(own)) < share)
            labels.append(own[chosen])
            return chosen

        tested = self.rows.load(is_tested)
        bayes._keep(unless_harmful(estimate, guesses, tested, np.concatenate(labels)))

    def _guess(self, bayes: NaiveBayes, codes: Column, priors: np.ndarray) -> Passes | None:
        """The posteriors of the documents without a label; None if they hold no word to go by."""
        is_blank = partial(_is_blank, codes)
        workspace, classes, documents = self._workspace, len(priors), self.rows.shape[0]
        frequencies = np.zeros(self.rows.shape[1])
        for block in self.rows.blocks():
            np.add.at(frequencies, np.asarray(block.indices), 1)
        sample = self.sample(classes, 0, is_blank)
        columns = topic_words(sample, frequencies, documents)
        view = View(is_damped=True, columns=SharedTable.of(columns, workspace))
        sample = view.of(sample)
        if not sample.nnz:
            return None
        workspace.claim(_TABLES, 12 * padded(classes) * (len(columns) + sample.shape[0]), _TABLES_REMEDY)
        known = self._sums(codes, classes, view.of, len(columns))
        alpha = auto_alpha(known.sum() + sample.data.sum(), classes, len(columns))
        with Team(bayes.threads) as team:
            folds = Folds(sample, priors, alpha, team)
            with workspace.claim("the folds", folds.nbytes + known.nbytes, _TABLES_REMEDY):
                folds.start(lambda _: priors, known[folds.words], known.sum(axis=0))
                start = sample, bayes._passes(folds)
                del folds
        passes = Passes(self._folds(is_blank), classes, workspace)
        with workspace.progress.stage("guessing labels", _FOLD_PASSES) as advance:
            for _ in passes.by_folds(known, start, priors, alpha, view, (12, 40), _FOLD_PASSES):
                advance(1)
        return passes


def _is_blank(codes: Column, block: RowBlock) -> np.ndarray:
    return np.asarray(codes[block.span]) < 0


def group_sizes(labels: Column, groups: int) -> np.ndarray:
    return sum(
        (np.bincount(each[each >= 0], minlength=groups) for each in chunks(labels)), np.zeros(groups, int)
    )


def _add_product(sums: np.ndarray, rows: Any, posteriors: np.ndarray) -> None:
    kernels.product(
        np.zeros(1, np.int64), as_chunked_csr(rows.tocsc()), _base.as_table(posteriors), sums, True
    )


def _until_settled(passes: Iterable[float], most: int, tol: float, advance: Callable[[float], None]) -> Any:
    objectives = []
    for objective in islice(passes, most):
        objectives.append(objective)
        advance(1)
        if has_settled(objectives, tol):
            break
    return objectives
