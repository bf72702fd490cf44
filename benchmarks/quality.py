"""How well documents are clustered and classified: 20 Newsgroups, and Reuters if NLTK_DATA holds it."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import sklearn.cluster
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.naive_bayes import MultinomialNB

from statnlp.classify import NaiveBayes
from statnlp.cluster import KMeans, MultinomialMixture, Vectorizer

from .bench import Bench
from .measure import CORES, median, timed
from .newsgroups import Posts, features, posts_of
from .results import Row

BRINGS_OWN_TEXT = True
ALPHA, SEEDS, REUTERS_TOPICS = 0.1, range(5), 8


def run(bench: Bench) -> Iterator[Row]:
    if posts := posts_of(bench):
        yield from _qualities("Clustering 20 Newsgroups", posts.texts, posts.counts, posts.labels)
        yield from _accuracies(posts)
    if ((reuters := Path(os.environ.get("NLTK_DATA", ""), "corpora/reuters")) / "cats.txt").exists():
        texts, topics = _reuters(reuters)
        yield from _qualities(f"Clustering {len(texts):,} Reuters stories", texts, features(texts), topics)
    else:
        print("Skipping Reuters: NLTK_DATA does not hold corpora/reuters, unpacked.", file=sys.stderr)


def _qualities(name: str, texts: list[str], counts: Any, labels: Sequence[Any]) -> Iterator[Row]:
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
        fits = [timed(partial(model.set_params(random_state=seed).fit_predict, matrix)) for seed in SEEDS]
        scores = [normalized_mutual_info_score(labels, found) for _, found in fits]
        note = f"mean NMI of {len(SEEDS)} seeds {mean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})"
        yield Row(name, method, median([cost for cost, _ in fits]), note=note, threads=CORES)


def _accuracies(posts: Posts) -> Iterator[Row]:
    (counts, labels), test = (
        (posts.counts[rows], posts.labels[rows]) for rows in (posts.is_training, ~posts.is_training)
    )
    known = np.random.default_rng(0).random(len(labels)) < 0.05
    for tool, model, training in [
        ("NaiveBayes", NaiveBayes(), (counts, labels)),
        ("scikit-learn's MultinomialNB", MultinomialNB(), (counts, labels)),
        (
            f"alpha {ALPHA}, {known.sum()} labelled posts",
            NaiveBayes(alpha=ALPHA),
            (counts[known], labels[known]),
        ),
        (
            "the same, with the rest unlabelled",
            NaiveBayes(alpha=ALPHA),
            (counts, np.where(known, labels.astype(object), None)),
        ),
        *(
            (f"{size} labels a class, draw {seed}", NaiveBayes(), (counts, _few(labels, size, seed)))
            for size in (5, 20, 100)
            for seed in SEEDS
        ),
    ]:
        cost, _ = timed(partial(model.fit, *training))
        note, threads = (
            f"test accuracy {model.score(*test):.4f}",
            CORES if isinstance(model, NaiveBayes) else 1,
        )
        yield Row("Classifying 20 Newsgroups", tool, cost, note=note, threads=threads)


def _few(labels: np.ndarray, size: int, seed: int) -> np.ndarray:
    """So many random labels of each class, and None for the rest."""
    random, few = np.random.default_rng(seed), np.full(len(labels), None)
    for name in np.unique(labels).tolist():
        few[random.choice(np.flatnonzero(labels == name), size, replace=False)] = name
    return few


def _reuters(folder: Path) -> tuple[list[str], list[str]]:
    """The stories that have one topic, among the commonest of those topics."""
    entries = [line.split() for line in (folder / "cats.txt").read_text().splitlines()]
    single = dict(entry for entry in entries if len(entry) == 2)
    common = dict(Counter(single.values()).most_common(REUTERS_TOPICS))
    chosen = {name: topic for name, topic in single.items() if topic in common}
    return [(folder / name).read_text("latin-1") for name in chosen], list(chosen.values())
