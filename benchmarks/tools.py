"""How the suites call statnlp and KenLM."""

import json
import re
from pathlib import Path

from .bench import STATNLP, Bench
from .measure import Command, Measurement, output_of
from .results import OURS, Row, format_seconds
from .texts import Split

ORDER = 5
SMALL_BUDGET = "300M"
KENLM_PROGRAMS = ("lmplz", "build_binary", "query")


def train_command(text: Path, out: Path, *options: object, order: int = ORDER) -> Command:
    return [*STATNLP, "train", text, "--order", order, "--out", out, "--quiet", *options]


def our_row(work: str, cost: Measurement, model: Path, text: Split, note: str = "") -> Row:
    return Row(work, OURS, cost, model.stat().st_size, perplexity(model, text), note)


def perplexity(model: Path, text: Split) -> float:
    """By statnlp's scorer, and without unknown words, since toolkits give those whatever mass they like."""
    evaluation = json.loads(output_of([*STATNLP, "evaluate", model, text.heldout, "--json", "--quiet"]))
    return evaluation["perplexity_excluding_oovs"]


def ngram_count(model: Path) -> int:
    return sum(json.loads(output_of([*STATNLP, "info", model, "--json"]))["ngram_counts"])


def kenlm_perplexity(model: Path, text: Split) -> float:
    summary = output_of(["query", "-v", "summary", model], stdin=text.heldout)
    return float(re.findall(r"Perplexity excluding OOVs:\s*(\S+)", summary)[0])


def time_lmplz(bench: Bench, text: Path, out: Path, budget: str, *, order: int = ORDER) -> Measurement:
    command = ["lmplz", "-o", order, "-S", budget, "--discount_fallback", "--text", text, "--arpa", out]
    return bench.time(command, out=out, repeats=bench.peer_repeats, temp="-T {}")


def fastest(tries: dict[str, Measurement]) -> tuple[Measurement, str]:
    """The best of a peer's runs under several memory settings, and a note that lists them all."""
    ranked = sorted(tries, key=lambda setting: tries[setting].seconds)
    others = ", ".join(f"{setting} {format_seconds(tries[setting].seconds)}" for setting in ranked[1:])
    return tries[ranked[0]], ranked[0] + (f" (slower: {others})" if others else "")
