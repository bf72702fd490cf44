"""Perplexity against size: models of WikiText-2 at order 4, cut to four sizes, beside pocolm and VariKN.

Whatever a tool tunes, it tunes on the validation set. statnlp's scorer reads every tool's ARPA file.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import statnlp
from statnlp.cluster import read_documents

from .bench import STATNLP, Bench
from .measure import CORES, Measurement, timed
from .newsgroups import posts_of
from .results import Results, Row
from .tools import train_command

BRINGS_OWN_TEXT = True
_ORDER = 4
_SIZES = (50_000, 120_000, 400_000, 1_200_000)
_WHOLE, _ADAPTED = "Not pruned", "Pruning to 5M a model that is adapted to sci.space"
_CLASSES, _DEFAULT, _STOLCKE = "class-kneser-ney, then prune", "Kneser-Ney, then prune", "Kneser-Ney, Stolcke"
_STYLES = {
    _STOLCKE: ("#8c959f", "v"),
    "VariKN": ("#1a7f37", "^"),
    "pocolm": ("#bc4c00", "s"),
    _DEFAULT: ("#6cb2e8", "D"),
    _CLASSES: ("#0b6fb8", "o"),
}
# The cost of an n-gram in growing, low enough to pass each size. It then prunes down to the size.
_VARIKN_SCALES = {50_000: 0.03, 120_000: 0.03, 400_000: 0.03, 1_200_000: 0.005}


class _Texts(NamedTuple):
    train: Path
    dev: Path
    test: Path


_Models = Iterator[tuple[int | None, Path, Measurement]]  # the size asked for, the model and its cost


def run(bench: Bench) -> Iterator[Row]:
    if not (wikitext := bench.public("wikitext-2")):
        return
    texts = _texts(wikitext, bench.scratch / "small-text")
    tools: dict[str, Callable[[], _Models]] = {
        _CLASSES: lambda: _ours(
            bench, texts, ["--smoothing", "class-kneser-ney", "--heldout", texts.dev], []
        ),
        _DEFAULT: lambda: _ours(bench, texts, [], []),
        _STOLCKE: lambda: _ours(bench, texts, [], ["--method", "stolcke"]),
    }
    if bench.has("pocolm", "train_lm.py", "prune_lm_dir.py", "format_arpa_lm.py"):
        tools["pocolm"] = lambda: _pocolm(bench, texts)
    if bench.has("VariKN", "varigram_kn"):
        tools["VariKN"] = lambda: _varikn(bench, texts)
    for tool, models in tools.items():
        yield from _rows(tool, models(), texts)
    yield from _adapted(bench, wikitext)


def _rows(tool: str, models: _Models, texts: _Texts) -> Iterator[Row]:
    """A row's time is that of all the way from the text."""
    for size, path, cost in models:
        model = statnlp.load(path)
        yield Row(
            f"About {size:,} n-grams" if size else _WHOLE,
            tool,
            cost,
            perplexity=model.evaluate(texts.test).perplexity,
            note=f"{sum(model.ngram_counts):,} n-grams",
            threads=1 if tool in ("pocolm", "VariKN") else CORES,
        )


def _texts(wikitext: Path, folder: Path) -> _Texts:
    """WikiText's <unk> becomes an ordinary word, since each toolkit has its own way with unknown ones."""
    (folder / "text").mkdir(parents=True, exist_ok=True)  # pocolm reads all that this folder holds.
    texts = _Texts(folder / "text/train.txt", folder / "text/dev.txt", folder / "test.txt")
    for name, path in zip(("train", "valid", "test"), texts, strict=True):
        lines = filter(None, map(str.strip, read_documents(wikitext / f"{name}.txt.gz")))
        path.write_text("".join(f"{line}\n" for line in lines).replace("<unk>", "@unk@"), encoding="utf-8")
    return texts


def _ours(bench: Bench, texts: _Texts, training: list[object], pruning: list[object]) -> _Models:
    whole, out = bench.scratch / "whole.slm", bench.scratch / "small.arpa"
    trained = bench.time(train_command(texts.train, whole, *training, order=_ORDER), out=whole)
    for size in _SIZES:
        cost = bench.time([*STATNLP, "prune", whole, "--size", size, *pruning, "--out", out], out=out)
        yield size, out, trained.then(cost)
    yield None, whole, trained


def _pocolm(bench: Bench, texts: _Texts) -> _Models:
    work, out = bench.scratch / "pocolm", bench.scratch / "pocolm.arpa"
    trained = bench.time(["train_lm.py", texts.train.parent, _ORDER, work, work / "whole"])
    for size in _SIZES:
        cost = bench.time(
            ["prune_lm_dir.py", f"--target-num-ngrams={size}", work / "whole", work / str(size)]
        )
        written = bench.time(["sh", "-c", 'format_arpa_lm.py "$0" > "$1"', work / str(size), out], out=out)
        yield size, out, trained.then(cost).then(written)


def _varikn(bench: Bench, texts: _Texts) -> _Models:
    train, dev, out = (bench.scratch / f"varikn.{name}" for name in ("train", "dev", "arpa"))
    for source, marked in ((texts.train, train), (texts.dev, dev)):
        marked.write_bytes(re.sub(rb"(?m)^.+$", rb"<s> \g<0> </s>", source.read_bytes()))
    for size, scale in _VARIKN_SCALES.items():
        options = ["-3", "-C", "-a", "-n", _ORDER, "-o", dev, "-D", scale, "-E", 2 * scale, "-V", size]
        yield size, out, bench.time(["varigram_kn", *options, train, out], out=out)


def _adapted(bench: Bench, wikitext: Path) -> Iterator[Row]:
    """The manual's recipe, one choice at a time. All the models know the same words."""
    if not (posts := posts_of(bench)):
        return
    seen, test = (
        [
            posts.texts[at]
            for at in np.flatnonzero((posts.labels == "sci.space") & (posts.is_training == part))
        ]
        for part in (True, False)
    )
    domain, dev = ([text for at, text in enumerate(seen) if (at % 10 == 0) == held] for held in (False, True))
    domain, dev, test = (list(filter(str.strip, "\n".join(part).split("\n"))) for part in (domain, dev, test))

    @cache
    def trained(is_general: bool, smoothing: str) -> statnlp.Model:
        text = wikitext / "train.txt.gz" if is_general else domain
        return statnlp.train(text, 3, smoothing=smoothing, tokenizer="words", lowercase=True)

    plain, classes, out = "modified-kneser-ney", "class-kneser-ney", bench.scratch / "adapted"
    fitted, arpa = {"heldout": dev}, {"format": "arpa"}
    steps: dict[str, tuple[str, str, dict[str, Any], dict[str, Any]]] = {
        "Witten-Bell for the domain, weights 0.95 and 0.05": (
            plain,
            "witten-bell",
            {"weights": (0.95, 0.05)},
            arpa,
        ),
        "fitted weights": (plain, "witten-bell", fitted, arpa),
        "Kneser-Ney for both": (plain, plain, fitted, arpa),
        "class-kneser-ney for both": (classes, classes, fitted, arpa),
        "compact, with 8 bits": (classes, classes, fitted, {"format": "compact", "bits": 8}),
    }
    for step, (general, own, weighing, saving) in steps.items():
        mixed = statnlp.mix([trained(True, general), trained(False, own)], **weighing)
        cost, model = timed(partial(statnlp.prune, mixed, file_size="5M", out=out, **saving))
        perplexity, note = (
            model.evaluate(test).perplexity_excluding_oovs,
            f"{sum(model.ngram_counts):,} n-grams",
        )
        yield Row(_ADAPTED, step, cost, out.stat().st_size, perplexity, note, threads=CORES)


def draw(results: Results, folder: Path) -> None:
    from matplotlib.figure import Figure

    rows = [each.row for group in results.summaries().values() for each in group]
    figure = Figure(figsize=(7.5, 4.6), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="N-grams in the model", ylabel="Test perplexity")
    for tool, (colour, marker) in _STYLES.items():
        points = [(int(re.sub(r"\D", "", row.note)), row.perplexity) for row in rows if row.tool == tool]
        if points:
            label = tool if tool in ("pocolm", "VariKN") else f"statnlp: {tool}"
            axes.plot(*zip(*sorted(points), strict=True), color=colour, marker=marker, ms=4.5, label=label)
    ticks = (*_SIZES, 4_000_000)
    axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
    axes.set_title("WikiText-2 at order 4: lower is better", loc="left")
    axes.minorticks_off()
    axes.grid(color="#e6e9ec")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(folder / "small-models.png", dpi=130)
