"""Word classes against ClusterCat, and models with classes and caches against plain Kneser-Ney."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import statnlp
from statnlp._runtime.workspace import Workspace
from statnlp._training.class_models import class_model
from statnlp._training.word_classes import labels_of_words, read_classes
from statnlp.smoothing._pipeline import Pruning

from . import texts
from .bench import STATNLP, Bench
from .measure import CORES, timed
from .results import OURS, Row
from .tools import ORDER

SETTINGS: dict[str, dict[str, Any]] = {
    "modified Kneser-Ney": {},
    "--classes 100,400": {"classes": (100, 400)},
    "--classes 100,400 --cache": {"classes": (100, 400), "cache": True},
}
_CLASSES = 200
_NOTE = "class bigram perplexity, with unknown words"


def run(bench: Bench) -> Iterator[Row]:
    plain, *_, both = SETTINGS
    if wikitext := bench.public("wikitext-2"):
        text, valid, test = (
            texts.unpacked(wikitext / f"{name}.txt.gz", bench.scratch) for name in ("train", "valid", "test")
        )
        yield from _clustering(bench, text, test)  # This also loads the code, before any is timed here.
        yield from _models(bench, "WikiText-2", text, test, valid, list(SETTINGS), 1)
    yield from _models(bench, "the text", bench.text.train, bench.text.heldout, None, [plain, both], CORES)


def _clustering(bench: Bench, text: Path, test: Path) -> Iterator[Row]:
    work, out = f"Clustering WikiText-2 into {_CLASSES} classes", bench.scratch / "classes.tsv"
    cost = bench.time([*STATNLP, "classes", text, "-k", _CLASSES, "--threads", 1, "--out", out], out=out)
    yield Row(work, OURS, cost, perplexity=class_bigram_perplexity(text, out, test), note=_NOTE, threads=1)
    if bench.has("ClusterCat", "clustercat"):
        script = f'exec clustercat --classes {_CLASSES} --min-count 1 --threads 1 --in "$0" > "$1"'
        cost = bench.time(["sh", "-c", script, text, out], out=out)
        perplexity = class_bigram_perplexity(text, out, test)
        yield Row(work, "ClusterCat", cost, perplexity=perplexity, note=f"--min-count 1; {_NOTE}", threads=1)


def class_bigram_perplexity(text: Path, classes: Path, test: Path) -> float:
    counts = statnlp.count(text, 2)._data
    labels = labels_of_words(read_classes(classes), classes.name, counts.trie, counts.tokenizer)
    with Workspace() as workspace:
        scorer = class_model(workspace, counts.trie, labels, Pruning.from_option(None, 2), cache=False)
    return statnlp.Model._of(scorer.as_model()).evaluate(test).perplexity


def _models(
    bench: Bench, name: str, text: Path, test: Path, valid: Path | None, settings: list[str], threads: int
) -> Iterator[Row]:
    """Each model is trained once a run."""
    models = {}
    for setting in settings:
        options = SETTINGS[setting] | ({"heldout": valid} if SETTINGS[setting] else {})
        cost, models[setting] = timed(partial(statnlp.train, text, ORDER, threads=threads, **options))
        yield Row(f"Training on {name}", setting, cost, threads=threads)
    jobs = {setting: partial(model.evaluate, test, threads=threads) for setting, model in models.items()}
    costs, results = bench.in_turns(jobs)
    for setting, result in results.items():
        yield Row(
            f"Scoring {name}",
            setting,
            costs[setting],
            perplexity=result.perplexity_excluding_oovs,
            note=f"{result.perplexity:,.1f} with unknown words",
            threads=threads,
            per=(result.tokens, "token"),
        )
