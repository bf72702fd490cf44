"""Clustering a file of many short documents within a budget, beside scikit-learn's MiniBatchKMeans."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .bench import STATNLP, Bench
from .measure import CORES
from .newsgroups import FEATURES, Posts, posts_of
from .results import OURS, Row

BRINGS_OWN_TEXT = True
CLUSTERS, WORDS, BUDGET = 200, 30, "1G"


def run(bench: Bench) -> Iterator[Row]:
    from sklearn.metrics import normalized_mutual_info_score

    from statnlp.cluster import read_documents

    if not (posts := posts_of(bench)):
        return
    path, out = bench.scratch / "documents.jsonl", bench.scratch / "clusters.csv"
    for size in (bench.documents // 10, bench.documents):
        labels = write_documents(path, posts, size)
        ours = [*STATNLP, "cluster", path, "-k", CLUSTERS, "-S", BUDGET, "--out", out, "--quiet"]
        commands = {
            OURS: ours,
            "statnlp's k-means": [*ours, "--method", "kmeans"],
            "scikit-learn's MiniBatchKMeans, on tf-idf": [sys.executable, "-m", __name__, path, out],
        }
        for tool, command in commands.items():
            cost = bench.time(command, out=out, temp="-T {}" if "cluster" in command else None)
            found = read_documents(out, field="cluster").texts
            nmi, used = normalized_mutual_info_score(labels, found), len(set(found) - {""})
            note = f"NMI with the newsgroups {nmi:.3f}; {used} clusters hold documents"
            work = f"{size:,} documents of {WORDS} words, in {CLUSTERS} clusters"
            yield Row(work, tool, cost, note=note, threads=CORES)
    path.unlink()
    out.unlink()


def write_documents(path: Path, posts: Posts, size: int) -> list[str]:
    """Each document is some words drawn at random from one post. Returns the posts' newsgroups."""
    random, words = np.random.default_rng(0), [text.split() for text in posts.texts]
    sources = random.integers(len(words), size=size).tolist()
    with open(path, "w", encoding="utf-8") as file:
        for source in sources:
            drawn = random.integers(len(words[source]), size=WORDS).tolist()
            print(json.dumps({"text": " ".join(map(words[source].__getitem__, drawn))}), file=file)
    return posts.labels[sources].tolist()


def _mini_batch_k_means(path: str, out: str) -> None:
    from sklearn.cluster import MiniBatchKMeans
    from sklearn.feature_extraction.text import TfidfVectorizer

    with open(path, encoding="utf-8") as file:
        vectorizer = TfidfVectorizer(**FEATURES, sublinear_tf=True, dtype=np.float32)
        rows = vectorizer.fit_transform(json.loads(line)["text"] for line in file)
    np.savetxt(
        out, MiniBatchKMeans(CLUSTERS, random_state=0).fit_predict(rows), "%d", header="cluster", comments=""
    )


if __name__ == "__main__":
    _mini_batch_k_means(*sys.argv[1:])
