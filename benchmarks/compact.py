"""Compact and hashed models: size, and time to make, load and score, beside plain ones and KenLM's."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import statnlp

from . import compat, texts, tools
from .bench import STATNLP, Bench
from .measure import CORES, Measurement, output_of, timed
from .results import OURS, Results, Row, check_agreement

COMPACT = "statnlp, compact"
_FORMATS = {OURS: "binary", COMPACT: "compact", "statnlp, hashed": "hashed"}
SMALLEST = "-a 22 -q 8 -b 8 trie"
KENLM_FLAGS = {"KenLM, probing": "", "KenLM, trie": "trie", "KenLM, 8-bit trie": SMALLEST}
SCORING = "Scoring the held-out text on one thread"
_PLOTTED_NAMES = {OURS: "statnlp, binary", "KenLM, 8-bit trie": "KenLM, 8-bit trie (lossy)"}
_OUR_COLOUR, _PEER_COLOUR = "#0b6fb8", "#59636e"


def run(bench: Bench) -> Iterator[Row]:
    made = {tool: tools.our_model(bench, format) for tool, format in _FORMATS.items()}
    for tool, (path, cost) in made.items():
        yield _sized("Text to a model", tool, cost, path, bench.text)
    yield from _converted(bench)
    paths = {tool: each.path for tool, each in made.items()}
    if bench.has("KenLM", "lmplz", "build_binary", module="kenlm"):
        paths |= {tool: tools.kenlm_binary(bench, flags).path for tool, flags in KENLM_FLAGS.items()}
    yield from _scoring(bench, paths)
    for work, verify in {"Loading, and a first score": True, "The same with verify=False": False}.items():
        for tool in made:
            cost = timed(lambda: statnlp.load(paths[tool], verify=verify).score("the"))[0]  # noqa: B023
            yield Row(work, tool, cost, threads=CORES if verify else 1)
    for work in ("BaseScore, word after word", "BaseScore, in a beam search"):
        stepped = {tool: paths.get(tool) for tool in (COMPACT, "KenLM, trie")}
        yield from compat.compare(bench, work, compat.WORKS[work], stepped)
    yield from _shape(bench, "Order 3", bench.text, 3)
    yield from _shape(bench, "Order 5, pruned 0,1,1", bench.text, 5, "--prune", "0,1,1")
    yield from _shape(bench, "Order 6, characters", texts.characters(bench.text), 6)
    if bench.has("the subword model", module="sentencepiece"):
        yield from _shape(bench, "Order 6, subwords", texts.subwords(bench.text), 6)


def _sized(work: str, tool: str, cost: Measurement, model: Path, text: texts.Split) -> Row:
    size = model.stat().st_size
    note = f"{size / tools.ngram_count(model):.2f} bytes an n-gram"
    return Row(work, tool, cost, size, tools.perplexity(model, text), note, threads=CORES)


def _converted(bench: Bench) -> Iterator[Row]:
    arpa, out = tools.our_model(bench, "arpa").path, bench.scratch / "converted.slm"
    for tool, options in {COMPACT: (), f"{COMPACT}, --bits 8": ("--bits", 8)}.items():
        command = [*STATNLP, "convert", arpa, "--format", "compact", *options, "--out", out, "--quiet"]
        yield _sized("ARPA to a model", tool, bench.time(command, out=out), out, bench.text)
    out.unlink()


def _scoring(bench: Bench, paths: dict[str, Path]) -> Iterator[Row]:
    lines, count = tools.heldout_lines(bench), tools.ngram_count(paths[OURS])
    jobs = {tool: _scorer(tool, path, lines) for tool, path in paths.items()}
    costs, totals = bench.in_turns(jobs)
    check_agreement(SCORING, [totals[tool] for tool in paths if "8-bit" not in tool], 1e-5)
    for tool, path in paths.items():
        size, how = path.stat().st_size, "a Python loop" if tool in KENLM_FLAGS else "score_batch"
        note = f"{size / count:.2f} bytes an n-gram; {how}"
        yield Row(SCORING, tool, costs[tool], size, note=note, threads=1, per=tools.token_count(lines))


def _scorer(tool: str, path: Path, lines: list[str]) -> Callable[[], float]:
    if tool in KENLM_FLAGS:
        peer = importlib.import_module("kenlm").Model(str(path))
        return lambda: sum(map(peer.score, lines))
    score = partial(statnlp.load(path).score_batch, threads=1)
    score(lines)  # A long job runs at the speed that it has once the bigram index is built.
    return lambda: float(score(lines).sum())


def _shape(bench: Bench, name: str, text: texts.Split, order: int, *options: object) -> Iterator[Row]:
    """KenLM's time is that of `build_binary` alone, on the same model as ARPA."""
    work, out, arpa = f"Text to a model: {name}", bench.scratch / "shape.slm", bench.scratch / "shape.arpa"
    command = tools.train_command(text.train, out, "--format", "compact", *options, order=order)
    yield _sized(work, COMPACT, bench.time(command, out=out), out, text)
    if bench.has("KenLM", "build_binary"):
        count = tools.ngram_count(out)
        output_of(tools.train_command(text.train, arpa, *options, order=order))
        cost = bench.time(["build_binary", *SMALLEST.split(), arpa, out], out=out)
        note = f"{out.stat().st_size / count:.2f} bytes an n-gram; from ARPA, by build_binary"
        yield Row(work, "KenLM, 8-bit trie", cost, out.stat().st_size, note=note, threads=1)
        arpa.unlink()
    out.unlink()


def draw(results: Results, folder: Path) -> None:
    """Size against speed, as compact.png."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2))
    axes = figure.subplots()
    for row in (each.row for each in results.summaries()[SCORING]):
        assert row.file_size is not None
        assert row.per is not None
        point, is_peer = (row.file_size / 1e6, row.per[0] / row.cost.seconds / 1e6), row.tool in KENLM_FLAGS
        colour = _PEER_COLOUR if is_peer else _OUR_COLOUR
        axes.scatter(*point, s=70, color=colour, marker="s" if is_peer else "o")
        name = _PLOTTED_NAMES.get(row.tool, row.tool).replace(", ", "\n")
        axes.annotate(name, point, (0, 9), textcoords="offset points", ha="center", color=colour)
    axes.set_xlim(0, 1.1 * axes.get_xlim()[1])
    axes.set_ylim(0, 1.15 * axes.get_ylim()[1])
    axes.set_xlabel("File size, MB")
    axes.set_ylabel("Million tokens scored a second")
    axes.set_title(f"One order-{tools.ORDER} model in six formats; up and left is better", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    caption = f"One thread, from Python: score_batch, and a loop over KenLM's score.\n{results.described()}"
    figure.text(0.06, -0.02, caption, va="top", size=7.5, color=_PEER_COLOUR, wrap=True, parse_math=False)
    figure.savefig(folder / "compact.png", dpi=150, bbox_inches="tight")
