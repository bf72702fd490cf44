"""In process: scoring the held-out text, and importing the package."""

import sys
from collections.abc import Iterator
from pathlib import Path

import statnlp

from . import tools
from .bench import Bench
from .measure import Measurement
from .results import OURS, Row, check_agreement

LOOP = "KenLM, a Python loop"


def kenlm_file(bench: Bench) -> Path | None:
    """The text's model in KenLM's fastest format, if its module and programs are there."""
    is_there = bench.has("KenLM", "lmplz", "build_binary", module="kenlm")
    return tools.kenlm_binary(bench).path if is_there else None


def run(bench: Bench) -> Iterator[Row]:
    ours, theirs, lines = tools.our_model(bench).path, kenlm_file(bench), tools.heldout_lines(bench)
    model, per = statnlp.load(ours), tools.token_count(lines)
    hashed = statnlp.load(tools.our_model(bench, "hashed").path)
    works = {
        ("score_batch on one thread", 1): lambda: model.score_batch(lines, threads=1).sum(),
        ("score_batch on two threads", 2): lambda: model.score_batch(lines, threads=2).sum(),
        ("score_batch on a hashed model, one thread", 1): lambda: hashed.score_batch(lines, threads=1).sum(),
        ("score_batch on a hashed model, two threads", 2): lambda: hashed.score_batch(lines, threads=2).sum(),
        ("A Python loop over score", 1): lambda: sum(map(model.score, lines)),
    }
    peers = {}
    if theirs:
        import kenlm

        peer = kenlm.Model(str(theirs))
        peers[LOOP, 1] = lambda: sum(map(peer.score, lines))
    for _ in range(2):  # A long job runs at the speed that it has once the bigram index is built.
        model.score_batch(lines)
    costs, totals = bench.in_turns(works | peers)
    check_agreement("scoring", list(totals.values()), 1e-5)
    for work, threads in works:
        yield Row(work, OURS, costs[work, threads], threads=threads, per=per)
        if theirs:
            yield Row(work, LOOP, costs[LOOP, 1], threads=1, per=per)
    # The package imports lazily, so these names are what a program really pays for.
    for tool, statement in {
        "NumPy alone": "import numpy",
        "with load and train": "from statnlp import load, train",
    }.items():
        cost = bench.time([sys.executable, "-c", statement])
        yield Row("Starting Python and importing", tool, Measurement(cost.seconds), threads=1)
