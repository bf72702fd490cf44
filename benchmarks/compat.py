"""`python -m benchmarks.compat`: statnlp.compat.kenlm beside the kenlm module, call for call."""

import importlib
import importlib.util
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from . import texts, tools
from .__main__ import _CACHE, _FILE
from .measure import output_of, time_in_turns


def stepping(module: Any, model: Any, lines: list[str]) -> Callable[[], float]:
    """Word after word through two states, which are reused."""
    sentences = [[*line.split(), "</s>"] for line in lines]

    def run() -> float:
        total, state, after = 0.0, module.State(), module.State()
        for words in sentences:
            model.BeginSentenceWrite(state)
            for word in words:
                total += model.BaseScore(state, word, after)
                state, after = after, state
        return total

    return run


def searching(module: Any, model: Any, lines: list[str]) -> Callable[[], float]:
    """As a beam search calls it: 64 sentences advance in turn, with a new state for each word."""
    sentences = [[*line.split(), "</s>"] for line in lines]
    groups = [sentences[first : first + 64] for first in range(0, len(sentences), 64)]
    turns = [
        [
            (beam, words[at])
            for at in range(max(map(len, group)))
            for beam, words in enumerate(group)
            if at < len(words)
        ]
        for group in groups
    ]

    def run() -> float:
        total, start = 0.0, module.State()
        model.BeginSentenceWrite(start)
        for group in turns:
            states = [start] * 64
            for beam, word in group:
                after = module.State()
                total += model.BaseScore(states[beam], word, after)
                states[beam] = after
        return total

    return run


def scoring(_module: Any, model: Any, lines: list[str]) -> Callable[[], float]:
    return lambda: sum(map(model.score, lines))


WORKS = {"BaseScore, word after word": stepping, "BaseScore, in a beam search": searching, "score": scoring}


@click.command(context_settings={"show_default": True})
@click.option("--text", type=_FILE, help="Tokenised UTF-8 text, in place of the Debian text.")
@click.option("--heldout", type=_FILE, help="Without it, an eighth of --text is held out.")
@click.option("--sentences", default=50_000, type=click.IntRange(1), help="Held-out sentences to score.")
@click.option("--repeats", default=5, type=click.IntRange(1), help="Runs to take the median of.")
def main(text: Path | None, heldout: Path | None, sentences: int, repeats: int) -> None:
    """Time the calls that a decoder makes, on one order-5 model. KenLM uses its fastest format, probing.

    Times are CPU nanoseconds a token and include the Python loop. The two modules take turns.
    """
    _CACHE.mkdir(parents=True, exist_ok=True)
    split = texts.prepare(_CACHE, text, heldout)
    lines = split.heldout.read_text(encoding="utf-8").removesuffix("\n").split("\n")[:sentences]
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=_CACHE) as scratch:
        paths = {"statnlp.compat.kenlm": Path(scratch, "model.slm")}
        output_of(tools.train_command(split.train, paths["statnlp.compat.kenlm"]))
        if importlib.util.find_spec("kenlm"):
            paths["kenlm"] = arpa = Path(scratch, "model.arpa")
            output_of(tools.train_command(split.train, arpa))
            if shutil.which("build_binary"):  # Without it, the module builds the same tables as it loads.
                paths["kenlm"] = Path(scratch, "model.bin")
                output_of(["build_binary", arpa, paths["kenlm"]])
        else:
            click.echo("Skipping KenLM: not installed (Python module kenlm).", err=True)
        compare(paths, lines, repeats)


def compare(paths: dict[str, Path], lines: list[str], repeats: int) -> None:
    modules = {name: importlib.import_module(name) for name in paths}
    models = {name: modules[name].Model(str(path)) for name, path in paths.items()}
    tokens = sum(len(line.split()) + 1 for line in lines)
    print(f"| ns a token | {' | '.join(paths)} |\n|---|{'---:|' * len(paths)}")
    for work, prepare in WORKS.items():
        runs = {name: prepare(modules[name], models[name], lines) for name in paths}
        # Untimed, so that both sides start with their pages mapped.
        totals = [run() for run in runs.values()]
        if max(totals) - min(totals) > 1e-6 * -min(totals):
            raise click.ClickException(f"{work}: the modules disagree: {totals}")
        costs = time_in_turns(runs, repeats).values()
        figures = [f"{cost.cpu_seconds / tokens * 1e9:.0f}" for cost in costs]
        print(f"| {work} | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()
