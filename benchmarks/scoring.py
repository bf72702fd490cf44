"""In process: scoring the held-out text, loading a binary model, and importing the package."""

import sys
from collections.abc import Iterator
from pathlib import Path

from . import tools
from .bench import Bench
from .measure import Measurement, median, output_of
from .results import OURS, Row, check_agreement
from .training import KENLM_BINARY, OUR_BINARY

_WORKS = {
    "batch, 1": "Scoring in a batch, one thread",
    "batch, 2": "Scoring in a batch, two threads",
    "loop": "Scoring in a Python loop",
}
_ROUNDS_A_REPEAT = 5  # A round takes only seconds.
_LOADING = "Loading a binary model"
_IMPORT = "import numpy, time; t = time.perf_counter(); {}; print(time.perf_counter() - t)"


def binary_models(bench: Bench) -> tuple[Path, Path | None]:
    """The text's model in our format and, if the kenlm module is there, in KenLM's."""
    text, ours, theirs = bench.text, bench.scratch / OUR_BINARY, bench.scratch / KENLM_BINARY
    if not ours.exists():
        output_of(tools.train_command(text.train, ours))
    if not bench.has("KenLM", "build_binary", module="kenlm"):
        return ours, None
    if not theirs.exists():
        arpa = bench.scratch / "scoring.arpa"
        output_of(tools.train_command(text.train, arpa))
        output_of(["build_binary", arpa, theirs])
        arpa.unlink()
    return ours, theirs


def run(bench: Bench) -> Iterator[Row]:
    text, (ours, theirs) = bench.text, binary_models(bench)
    models = [ours, theirs] if theirs else [ours]
    found = bench.probe("scoring", text.heldout, _ROUNDS_A_REPEAT * bench.repeats, *models)
    for way, work in _WORKS.items():
        yield _row(work, OURS, found, way)
        if theirs:
            yield _row(work, "KenLM Model.score loop", found, "kenlm")
    yield Row(
        _LOADING, OURS, Measurement(**found["load"]), ours.stat().st_size, note="mapped; the file is cached"
    )

    # The package imports lazily, so the second is what a program really pays.
    for statement in ("import statnlp", "from statnlp import load, train"):
        command = [sys.executable, "-c", _IMPORT.format(statement)]
        imports = [Measurement(float(output_of(command))) for _ in range(bench.repeats)]
        yield Row(f"`{statement}`, after NumPy", OURS, median(imports))
    check_agreement("scoring", found["perplexities"])


def _row(work: str, tool: str, found: dict, way: str) -> Row:
    cost = Measurement(**found["costs"][way])
    return Row(work, tool, cost, note=f"{cost.seconds / found['tokens'] * 1e9:.0f} ns a token")
