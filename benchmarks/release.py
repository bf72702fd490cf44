"""This checkout beside an earlier release, in turns. A peer's time moves too much to show a small change."""

import hashlib
import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from statnlp._runtime.container import Container, is_container

from . import tools
from .bench import STATNLP, Bench
from .measure import CORES, BenchmarkError, Command, Measurement, median, output_of
from .results import OURS, Row, check_agreement

EARLIER = "the release"
# The checkout comes last on the path, so that the interpreter's own statnlp is the one imported.
_PROBE = (
    f"import runpy, sys; sys.path.append({str(Path(__file__).parents[1])!r}); "
    f"runpy.run_module('{__package__}.probes', run_name='__main__')"
)


def run(bench: Bench) -> Iterator[Row]:
    if bench.release is None:
        print("Skipping the earlier release: --release does not name its Python.", file=sys.stderr)
        return
    pythons: dict[str, Command] = {OURS: [sys.executable], EARLIER: [bench.release, "-I"]}
    training = ["train", bench.text.train, "--order", tools.ORDER]
    yield from _commands(bench, pythons, "Text to binary", training, "slm")
    yield from _commands(bench, pythons, "Text to compact", [*training, "--format", "compact"], "slm")
    yield from _commands(bench, pythons, "Text to ARPA", training, "arpa")
    yield from _commands(
        bench, pythons, "ARPA to binary", ["convert", tools.our_model(bench, "arpa").path], "slm"
    )
    plain, hashed, earlier = (
        tools.our_model(bench).path,
        bench.scratch / "hashed.slm",
        bench.scratch / "earlier.slm",
    )
    # The release cannot open files of a later version, so it scores one of its own.
    output_of([*pythons[EARLIER], "-m", "statnlp", *training, "--out", earlier, "--quiet"])
    output_of([*STATNLP, "convert", plain, "--format", "hashed", "--out", hashed, "--quiet"])
    for work, ours in (("score_batch", plain), ("score_batch, hashed", hashed)):
        models = {OURS: ours, EARLIER: earlier}
        probes = {tool: ["score_batch", model, bench.text.heldout] for tool, model in models.items()}
        yield from _calls(bench, pythons, work, probes, threads=1)
    hashed.unlink()
    earlier.unlink()
    if posts := bench.public("20-newsgroups.jsonl.gz"):
        yield from _calls(
            bench, pythons, "A whole EM fit", dict.fromkeys(pythons, ("fit_mixture", posts)), threads=CORES
        )


def _commands(
    bench: Bench, pythons: dict[str, Command], work: str, arguments: Command, suffix: str
) -> Iterator[Row]:
    outs = {tool: bench.scratch / f"release-{number}.{suffix}" for number, tool in enumerate(pythons)}
    costs: dict[str, list[Measurement]] = {tool: [] for tool in pythons}
    for _ in range(bench.rounds):
        for tool, out in outs.items():
            command = [*pythons[tool], "-m", "statnlp", *arguments, "--out", out, "--quiet"]
            costs[tool].append(bench.time(command, out=out))
    if _model_digest(outs[OURS]) != _model_digest(outs[EARLIER]):
        raise BenchmarkError(f"{work}: the release wrote another model")
    for tool, out in outs.items():
        out.unlink()
        yield Row(work, tool, median(costs[tool]), note="the same model" * (tool == EARLIER), threads=CORES)


def _model_digest(path: Path) -> object:
    """What must not differ: an ARPA file from its data on, or a binary one's sections but its word index."""
    if is_container(path):
        sections = Container.open(path).sections
        return {
            name: (each.size, each.checksum) for name, each in sections.items() if name != "vocabulary.slots"
        }
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while file.readline() not in (b"\\data\\\n", b""):
            pass
        while piece := file.read(1 << 20):
            digest.update(piece)
    return digest.digest()


def _calls(
    bench: Bench, pythons: dict[str, Command], work: str, probes: Mapping[str, Command], threads: int
) -> Iterator[Row]:
    """Each tool's probe returns its result and its time."""
    turns = [
        {
            tool: json.loads(output_of([*python, "-c", _PROBE, *probes[tool]]))
            for tool, python in pythons.items()
        }
        for _ in range(bench.rounds)
    ]
    check_agreement(work, [result for result, _ in turns[0].values()], 1e-9)
    for tool in pythons:
        yield Row(work, tool, median([Measurement(turn[tool][1]) for turn in turns]), threads=threads)
