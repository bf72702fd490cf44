"""Clustering and classification beside scikit-learn, NumPy and SciPy: `python -m benchmarks.clustering`."""

import os
import time
import tracemalloc
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import mean, median
from typing import Any

import click
import numpy as np
import sklearn.cluster
from scipy import sparse
from scipy.special import logsumexp
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.naive_bayes import MultinomialNB

from statnlp.classify import NaiveBayes
from statnlp.cluster import KMeans, MultinomialMixture, Vectorizer, read_documents
from statnlp.cluster._em import EM
from statnlp.cluster._team import Team

from .measure import BenchmarkError
from .results import format_seconds, format_size

FEATURES = {"stop_words": "english", "min_df": 5, "max_df": 0.5}
CLUSTERS, ALPHA, ITERATIONS, SEEDS = 20, 0.1, 10, range(5)
REUTERS_TOPICS = 8


def _under(variable: str, name: str) -> Path | None:
    return Path(os.environ[variable], name) if variable in os.environ else None


@click.command()
@click.option(
    "--newsgroups",
    type=click.Path(exists=True, dir_okay=False),
    default=_under("STATNLP_TEST_DATA", "20-newsgroups.jsonl.gz"),
    help="20 Newsgroups by date, as JSON Lines with text, label and split. [default: in STATNLP_TEST_DATA]",
)
@click.option(
    "--reuters",
    type=click.Path(file_okay=False, path_type=Path),
    default=_under("NLTK_DATA", "corpora/reuters"),
    help="The Reuters folder of nltk_data, unpacked. [default: in NLTK_DATA]",
)
@click.option("--only", type=click.Choice(["speed", "quality"]), help="Run one half.")
@click.option("--repeats", default=5, type=click.IntRange(1), help="Timings to take the median of.")
def main(newsgroups: str | None, reuters: Path | None, only: str | None, repeats: int) -> None:
    """Measure the speed and the quality of clustering, and print Markdown tables."""
    if newsgroups is None:
        raise click.UsageError("Give 20 Newsgroups with --newsgroups.")
    posts = read_documents(newsgroups, label_field="label", id_field="split")
    counts = CountVectorizer(**FEATURES).fit_transform(posts.texts).astype(np.float64).sorted_indices()
    labels, is_training = np.array(posts.labels), np.array(posts.names) == "train"
    print(f"20 Newsgroups: {counts.shape[0]:,} posts, {counts.shape[1]:,} words, {counts.nnz:,} non-zeros")
    if only != "quality":
        _print(["Work", "statnlp", "Peer", "Its time", "Ratio"], _speeds(posts.texts, counts, repeats))
        header = [
            "Documents",
            "k",
            "EM iteration",
            "Per non-zero and cluster",
            "Peak memory",
            "A dense array",
        ]
        _print(header, _scaling(counts, repeats))
    if only != "speed":
        header = ["Collection", "Method", f"Mean NMI of {len(SEEDS)} seeds", "Range", "Time of a fit"]
        _print(header, _qualities("20 Newsgroups", posts.texts, counts, labels))
        if reuters is not None and (reuters / "cats.txt").exists():
            texts, topics = _reuters(reuters)
            features = CountVectorizer(**FEATURES).fit_transform(texts)
            _print(header, _qualities(f"Reuters, {len(texts):,} stories", texts, features, topics))
        else:
            print("\nReuters is skipped: give its folder with --reuters (conda-forge's nltk_data has it).")
        _print(["Classifier", "Test accuracy"], _accuracies(counts, labels, is_training))


def _print(header: list[str], rows: Iterator[list[str]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def _speeds(texts: list[str], counts: Any, repeats: int) -> Iterator[list[str]]:
    """Each contender returns its seconds, and a figure on which they must agree."""
    start = np.random.default_rng(0).dirichlet(np.ones(CLUSTERS), counts.shape[0])
    peers = {
        "NumPy and SciPy": lambda: _numpy_em(counts, start, _textbook_step),
        "the same, tuned to work in place": lambda: _numpy_em(counts, start, _in_place_step),
    }
    yield from _race("EM iteration", lambda: _our_em(counts, start), peers, repeats)

    weights = TfidfTransformer().fit_transform(counts)
    centres = (weights.T @ start / start.sum(axis=0)).T
    peers = {"scikit-learn": lambda: _k_means(sklearn.cluster.KMeans, weights, centres)}
    yield from _race("k-means iteration", lambda: _k_means(KMeans, weights, centres), peers, repeats)

    def vectorise(vectorizer: Any) -> tuple[float, float]:
        seconds, matrix = _timed(vectorizer.fit_transform, texts)
        return seconds, matrix.shape[0]

    peers = {"CountVectorizer": lambda: vectorise(CountVectorizer(**FEATURES))}
    yield from _race("Vectorising", lambda: vectorise(Vectorizer(**FEATURES)), peers, min(repeats, 3))


def _race(work: str, ours: Any, peers: dict[str, Any], repeats: int) -> Iterator[list[str]]:
    # Taking turns spreads a busy spell of the machine over all of them.
    runs = np.array([[contender() for contender in (ours, *peers.values())] for _ in range(repeats)])
    if not np.allclose(runs[:, :, 1], runs[0, 0, 1], rtol=1e-9):
        raise BenchmarkError(f"{work}: the results differ: {runs[0, :, 1]}")
    our_time, *their_times = np.median(runs[:, :, 0], axis=0)
    for peer, seconds in zip(peers, their_times, strict=True):
        yield [work, format_seconds(our_time), peer, format_seconds(seconds), f"{seconds / our_time:.1f}×"]


def _our_em(counts: Any, start: np.ndarray) -> tuple[float, float]:
    with Team(None) as team:
        em = EM(counts, start.shape[1], ALPHA, team)
        em.start(start)
        steps = [_timed(em.iterate) for _ in range(ITERATIONS)]
    return median(seconds for seconds, _ in steps), steps[-1][1]


def _numpy_em(counts: Any, posteriors: np.ndarray, step: Any) -> tuple[float, float]:
    times = []
    for _ in range(ITERATIONS):
        seconds, (posteriors, objective) = _timed(step, counts, posteriors)
        times.append(seconds)
    return median(times), objective


def _textbook_step(counts: Any, posteriors: np.ndarray) -> tuple[np.ndarray, float]:
    smoothed = counts.T @ posteriors + ALPHA
    log_betas = np.log(smoothed / smoothed.sum(axis=0))
    scores = counts @ log_betas + np.log(posteriors.mean(axis=0))
    likelihoods = logsumexp(scores, axis=1, keepdims=True)
    return np.exp(scores - likelihoods), likelihoods.sum() + ALPHA * log_betas.sum()


def _in_place_step(counts: Any, posteriors: np.ndarray) -> tuple[np.ndarray, float]:
    table = counts.T @ posteriors
    table += ALPHA
    table /= table.sum(axis=0)
    scores = counts @ np.log(table, out=table)
    scores += np.log(posteriors.mean(axis=0))
    best = scores.max(axis=1, keepdims=True)
    scores -= best
    totals = np.exp(scores, out=scores).sum(axis=1, keepdims=True)
    scores /= totals
    return scores, best.sum() + np.log(totals).sum() + ALPHA * table.sum()


def _k_means(kind: Any, weights: Any, centres: np.ndarray) -> tuple[float, float]:
    """The time of an iteration is what a long fit takes beyond a fit of one."""
    (short, _), (long, model) = (
        _timed(kind(CLUSTERS, init=centres, n_init=1, max_iter=limit, tol=0).fit, weights)
        for limit in (1, 41)
    )
    return (long - short) / (model.n_iter_ - 1), model.inertia_


def _scaling(counts: Any, repeats: int) -> Iterator[list[str]]:
    for copies, clusters in [(1, CLUSTERS), (1, 4 * CLUSTERS), (10, CLUSTERS)]:
        matrix = sparse.vstack([counts] * copies, format="csr")
        start = np.random.default_rng(0).dirichlet(np.ones(clusters), matrix.shape[0])
        seconds = median(_our_em(matrix, start)[0] for _ in range(min(repeats, 3)))
        tracemalloc.start()
        MultinomialMixture(clusters, n_init=1, max_iter=2).fit(matrix)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        unit = f"{seconds / matrix.nnz / clusters * 1e9:.3f} ns"
        dense = format_size(8 * matrix.shape[0] * matrix.shape[1])
        yield [f"{matrix.shape[0]:,}", str(clusters), format_seconds(seconds), unit, format_size(peak), dense]


def _qualities(name: str, texts: list[str], counts: Any, labels: Sequence[Any]) -> Iterator[list[str]]:
    own_counts, own_weights = Vectorizer().fit_transform(texts), Vectorizer(tfidf=True).fit_transform(texts)
    weights, clusters = TfidfTransformer().fit_transform(counts), len(set(labels))
    methods = {
        "MultinomialMixture": (MultinomialMixture(clusters), counts),
        "the same, on Vectorizer's defaults": (MultinomialMixture(clusters), own_counts),
        "textbook EM, add-one, one run": (
            MultinomialMixture(clusters, anneal=False, alpha=1, n_init=1),
            counts,
        ),
        "spherical KMeans, on Vectorizer's tf-idf": (KMeans(clusters, spherical=True), own_weights),
        "scikit-learn's KMeans, on tf-idf": (sklearn.cluster.KMeans(clusters), weights),
    }
    for method, (model, matrix) in methods.items():
        fits = [_timed(model.set_params(random_state=seed).fit_predict, matrix) for seed in SEEDS]
        scores = [normalized_mutual_info_score(labels, found) for _, found in fits]
        spread, seconds = f"{min(scores):.3f} to {max(scores):.3f}", median(seconds for seconds, _ in fits)
        yield [name, method, f"{mean(scores):.3f}", spread, format_seconds(seconds)]


def _accuracies(counts: Any, labels: np.ndarray, is_training: np.ndarray) -> Iterator[list[str]]:
    training, test = (counts[is_training], labels[is_training]), (counts[~is_training], labels[~is_training])
    yield ["NaiveBayes", f"{NaiveBayes().fit(*training).score(*test):.4f}"]
    yield ["scikit-learn's MultinomialNB", f"{MultinomialNB().fit(*training).score(*test):.4f}"]
    known = np.random.default_rng(0).random(len(training[1])) < 0.05
    few = NaiveBayes(alpha=ALPHA).fit(training[0][known], training[1][known])
    helped = NaiveBayes(alpha=ALPHA).fit(training[0], np.where(known, training[1].astype(object), None))
    yield [f"alpha {ALPHA}, {known.sum()} labelled posts", f"{few.score(*test):.4f}"]
    yield [f"the same, with {(~known).sum():,} unlabelled posts", f"{helped.score(*test):.4f}"]


def _reuters(folder: Path) -> tuple[list[str], list[str]]:
    """The stories that have one topic, among the commonest of those topics."""
    entries = [line.split() for line in (folder / "cats.txt").read_text().splitlines()]
    single = dict(entry for entry in entries if len(entry) == 2)
    common = dict(Counter(single.values()).most_common(REUTERS_TOPICS))
    chosen = {name: topic for name, topic in single.items() if topic in common}
    return [(folder / name).read_text("latin-1") for name in chosen], list(chosen.values())


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "the fit has not converged|.* of the .* clusters .* empty")
    main()
