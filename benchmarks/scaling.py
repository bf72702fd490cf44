"""Ten times the text under a fixed budget. The large text is generated: see `texts.enlarged`."""

from collections.abc import Iterator
from pathlib import Path

from . import texts, tools
from .bench import Bench
from .results import OURS, Row

_COPIES = 10
_BUDGETS = ("2G", tools.SMALL_BUDGET)


def run(bench: Bench) -> Iterator[Row]:
    large, words = texts.enlarged(bench.text, _COPIES), bench.text.words
    for budget in _BUDGETS:
        small = _train(bench, bench.text.train, budget, f"{words:,} words", bench.repeats)
        yield small
        yield _train(bench, large, budget, f"{words * _COPIES:,} generated words", 1, small)


def _train(bench: Bench, text: Path, budget: str, size: str, repeats: int, base: Row | None = None) -> Row:
    out = bench.scratch / "scaling.slm"
    cost = bench.time(tools.train_command(text, out, "-S", budget), out=out, repeats=repeats, temp="-T {}")
    note = f"{tools.ngram_count(out):,} n-grams"
    if base:
        note += f"; {cost.seconds / base.cost.seconds:.1f} times as long"
    row = Row(f"Text to binary with -S {budget}, {size}", OURS, cost, out.stat().st_size, note=note)
    out.unlink()
    return row
