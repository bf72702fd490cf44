"""Jobs that need a process of their own: `python -m benchmarks.probes NAME ARGUMENT...` prints JSON."""

import contextlib
import fcntl
import json
import logging
import mmap
import os
import sys
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .measure import read_through, time_call, time_in_turns

_BLOCK = 1 << 22


def scoring(heldout: str, rounds: str, ours: str, theirs: str | None = None) -> dict[str, Any]:
    """Time each way to score, with our model and, if it is given, KenLM's."""
    from statnlp import load

    loading = time_call(lambda: load(ours))  # Once: the first load pays for late imports.
    model = load(ours)
    sentences = Path(heldout).read_text(encoding="utf-8").removesuffix("\n").split("\n")
    ways = {
        "batch, 1": lambda: model.score_batch(sentences, threads=1),
        "batch, 2": lambda: model.score_batch(sentences, threads=2),
        "loop": lambda: [model.score(sentence) for sentence in sentences],
    }
    if theirs:
        import kenlm

        peer = kenlm.Model(theirs)
        ways["kenlm"] = lambda: [peer.score(sentence) for sentence in sentences]
    tokens = sum(len(sentence.split()) + 1 for sentence in sentences)
    # Untimed, so that both sides start with their pages mapped.
    perplexities = [10 ** (-float(sum(score())) / tokens) for score in ways.values()]
    costs = {way: asdict(cost) for way, cost in time_in_turns(ways, int(rounds)).items()}
    return {"load": asdict(loading), "costs": costs, "tokens": tokens, "perplexities": perplexities}


def stages(*arguments: str) -> dict[str, float]:
    """Run a statnlp command, and return the seconds that it logs for each stage."""
    from statnlp.cli._main import main

    seconds: dict[str, float] = defaultdict(float)

    def note(record: logging.LogRecord) -> bool:
        if record.msg == "%s: %.3f s":
            name, elapsed = record.args
            seconds[name] += elapsed
        return False

    logger = logging.getLogger("statnlp")
    logger.setLevel(logging.DEBUG)
    logger.addFilter(note)
    sys.argv[1:] = arguments
    try:
        main()
    except SystemExit as stop:
        if stop.code:
            raise
    return seconds


def floor(text: str, out: str, size: str, way: str) -> float:
    """Seconds to read the text, then to write and sync so many bytes: through the page cache, or past it."""

    def read_and_write() -> None:
        read_through(Path(text))
        with open(out, "wb", buffering=0) as target:
            if way == "direct":
                with contextlib.suppress(AttributeError, OSError):  # Not every system has it.
                    fcntl.fcntl(target, fcntl.F_SETFL, os.O_DIRECT)
            for _ in range(0, int(size), _BLOCK):
                target.write(block)
            os.fsync(target.fileno())

    block = mmap.mmap(-1, _BLOCK)  # Aligned, as direct writes must be.
    block.write(os.urandom(_BLOCK))  # A disk may skip zeros.
    return time_call(read_and_write).seconds


def train_nltk(text: str, order: str) -> int:
    from nltk.lm import KneserNeyInterpolated
    from nltk.lm.preprocessing import padded_everygram_pipeline

    sentences = [line.split() for line in Path(text).read_text(encoding="utf-8").splitlines()]
    model = KneserNeyInterpolated(int(order))
    model.fit(*padded_everygram_pipeline(int(order), sentences))
    print(len(model.vocab), flush=True)
    os._exit(0)  # Freeing millions of objects is no part of training.


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
