"""Prediction, generation and comparison on WikiText-2: `python -m benchmarks.generation`."""

import importlib.util
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import click
import numpy as np
from xopen import xopen

import statnlp

from .measure import BenchmarkError

ORDER, CONTEXTS, PEER_CONTEXTS, REPEATS = 5, 2000, 100, 3
SAMPLINGS = [(10_000, {}), (10_000, {"temperature": 0.7}), (2000, {"top_k": 40}), (100, {"top_p": 0.9})]
_DATA = os.environ.get("STATNLP_TEST_DATA") or None


@click.command()
@click.option(
    "--wikitext",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=_DATA and Path(_DATA, "wikitext-2"),
    help="A folder with train.txt.gz and test.txt.gz.  [default: wikitext-2 under STATNLP_TEST_DATA]",
)
@click.option("--only", type=click.Choice(["distribution", "generate", "compare"]), multiple=True)
def main(wikitext: Path | None, only: tuple[str, ...]) -> None:
    """Print a Markdown table of wall times. All but `compare` use one thread and an order-5 model."""
    if wikitext is None:
        raise click.UsageError("give --wikitext, or set STATNLP_TEST_DATA")
    print("| Work | Result |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.slm")
        statnlp.train(wikitext / "train.txt.gz", ORDER, out=path)
        parts = {
            "distribution": _distributions(path, wikitext / "test.txt.gz"),
            "generate": _generations(path),
            "compare": _comparison(wikitext / "train.txt.gz"),
        }
        for name in only or parts:
            for work, result in parts[name]:
                print(f"| {work} | {result} |", flush=True)


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def _seconds_each(call: Callable[[Any], Any], items: list[Any]) -> float:
    def call_all() -> None:
        for item in items:
            call(item)

    return median(_timed(call_all)[0] for _ in range(REPEATS)) / len(items)


def _distributions(path: Path, test: Path) -> Iterator[tuple[str, str]]:
    model = statnlp.load(path)
    with xopen(test, encoding="utf-8") as file:
        words = file.read().split()
    starts = np.random.default_rng(0).integers(len(words) - ORDER, size=CONTEXTS)
    contexts = [" ".join(words[start : start + ORDER - 1]) for start in starts]
    ours = _seconds_each(model.distribution, contexts)
    yield f"`distribution` over {len(model.vocabulary):,} words", f"{ours * 1e6:.1f} µs"
    yield "`predict`", f"{_seconds_each(model.predict, contexts) * 1e6:.1f} µs"
    if not importlib.util.find_spec("kenlm"):
        print("Skipping KenLM: not installed (Python module kenlm).", file=sys.stderr)
        return
    peer = _kenlm_scores(model, path.with_suffix(".arpa"))
    for context in contexts[:10]:
        expected = 10 ** np.array(peer(context))
        expected[model.vocabulary.index("<s>")] = 0
        if not np.allclose(model.distribution(context), expected, rtol=1e-4, atol=0):
            raise BenchmarkError(f"the distributions after {context!r} differ")
    theirs = _seconds_each(peer, contexts[:PEER_CONTEXTS])
    yield "KenLM's `BaseScore` for every word", f"{theirs * 1e6:,.0f} µs, {theirs / ours:.0f} times as long"


def _kenlm_scores(model: statnlp.Model, arpa: Path) -> Callable[[str], list[float]]:
    import kenlm

    model.save(arpa)
    config = kenlm.Config()
    config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    peer, vocabulary = kenlm.Model(str(arpa), config), list(model.vocabulary)

    def scores(context: str) -> list[float]:
        state, after, score = kenlm.State(), kenlm.State(), peer.BaseScore
        peer.NullContextWrite(state)
        for word in context.split():
            score(state, word, after)
            state, after = after, state
        return [score(state, word, after) for word in vocabulary]

    return scores


def _generations(path: Path) -> Iterator[tuple[str, str]]:
    for count, options in SAMPLINGS:
        rates = []
        for seed in range(REPEATS):  # Each run loads the model anew, so it pays for the sampler's tables.
            seconds, sentences = _timed(partial(statnlp.load(path).generate, count, seed=seed, **options))
            rates.append(sum(len(sentence.split()) for sentence in sentences) / seconds)
        settings = ", ".join(f"{name}={value}" for name, value in options.items()) or "default settings"
        yield f"`generate`, {count:,} sentences, {settings}", f"{median(rates):,.0f} words a second"


def _comparison(text: Path) -> Iterator[tuple[str, str]]:
    seconds, result = _timed(partial(statnlp.compare, text, 3, folds=10))
    yield f"Ten-fold `compare` of {len(result.models)} estimators at order 3", f"{seconds:.1f} s"


if __name__ == "__main__":
    warnings.simplefilter("ignore", statnlp.StatNLPWarning)
    main()
