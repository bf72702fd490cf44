"""Order 5, whole process: text to binary, text to ARPA (within a small budget too), and ARPA to binary."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from . import tools
from .bench import STATNLP, Bench
from .measure import BenchmarkError, Measurement
from .results import OURS, Row, check_agreement
from .tools import ORDER, SMALL_BUDGET

TO_BINARY = f"Text to a binary {ORDER}-gram model"
TO_ARPA = "Text to ARPA"
WITHIN_BUDGET = f"Text to ARPA with -S {SMALL_BUDGET}"
CONVERSION = "ARPA to binary"
OWN_CONVERSION = "ARPA to binary, from statnlp's own file"
# Left in the scratch folder for the scoring suite.
OUR_BINARY, KENLM_BINARY = "statnlp.slm", "kenlm.bin"
_TONGRAMS_GIB = 1  # Its default, which was faster than 4 on the Debian text.


def run(bench: Bench) -> Iterator[Row]:
    perplexities = []
    for rows in (_statnlp(bench), _kenlm(bench), _tongrams(bench)):
        for row in rows:
            if row.perplexity is not None:
                perplexities.append(row.perplexity)
            yield row
    check_agreement("statnlp and KenLM", perplexities)


def _statnlp(bench: Bench) -> Iterator[Row]:
    text, binary, arpa = bench.text, bench.scratch / OUR_BINARY, bench.scratch / "statnlp.arpa"
    cost = bench.time(tools.train_command(text.train, binary), out=binary)
    yield tools.our_row(TO_BINARY, cost, binary, text, _per_ngram(cost, binary, tools.ngram_count(binary)))

    cost = bench.time(tools.train_command(text.train, arpa), out=arpa)
    conversion = _convert(bench, OWN_CONVERSION, arpa)
    yield Row(TO_ARPA, OURS, cost, arpa.stat().st_size, conversion.perplexity)

    cost = bench.time(tools.train_command(text.train, arpa, "-S", SMALL_BUDGET), out=arpa, temp="-T {}")
    yield tools.our_row(WITHIN_BUDGET, cost, arpa, text)
    yield conversion
    arpa.unlink()


def _kenlm(bench: Bench) -> Iterator[Row]:
    if not bench.has("KenLM", *tools.KENLM_PROGRAMS):
        return
    text, binary, arpa = bench.text, bench.scratch / KENLM_BINARY, bench.scratch / "kenlm.arpa"
    tries = {
        f"-S {budget}": tools.time_lmplz(bench, text.train, arpa, budget)
        for budget in dict.fromkeys([SMALL_BUDGET, *bench.kenlm_budgets])
    }
    best, setting = tools.fastest(tries)
    build = bench.time(["build_binary", arpa, binary], out=binary, repeats=bench.peer_repeats)
    perplexity, both = tools.kenlm_perplexity(binary, text), best.then(build)
    sizes = _per_ngram(both, binary, tools.ngram_count(bench.scratch / OUR_BINARY))
    yield Row(TO_BINARY, "KenLM lmplz + build_binary", both, binary.stat().st_size, perplexity, sizes)
    yield Row(TO_ARPA, "KenLM lmplz", best, arpa.stat().st_size, perplexity, setting)
    yield Row(WITHIN_BUDGET, "KenLM lmplz", tries[f"-S {SMALL_BUDGET}"], arpa.stat().st_size)
    yield Row(CONVERSION, "KenLM build_binary", build, binary.stat().st_size, perplexity, "probing")
    yield replace(_convert(bench, CONVERSION, arpa), note="both read lmplz's file")
    arpa.unlink()


def _tongrams(bench: Bench) -> Iterator[Row]:
    if not bench.has("Tongrams", "estimate"):
        return
    binary = bench.scratch / "tongrams.bin"
    command = ["estimate", bench.text.train, ORDER, "--ram", _TONGRAMS_GIB, "--out", binary]
    cost = bench.time(command, out=binary, repeats=bench.peer_repeats, temp="--tmp {}/new")
    if not binary.exists():
        raise BenchmarkError("`estimate` wrote no model. Is it Tongrams' program?")
    note = f"--ram {_TONGRAMS_GIB}; another model: 8-bit values, no sentence markers"
    yield Row(TO_BINARY, "Tongrams estimate", cost, binary.stat().st_size, note=note)
    binary.unlink()


def _convert(bench: Bench, work: str, arpa: Path) -> Row:
    binary = bench.scratch / "converted.slm"
    cost = bench.time([*STATNLP, "convert", arpa, "--out", binary, "--quiet"], out=binary)
    row = tools.our_row(work, cost, binary, bench.text)
    binary.unlink()
    return row


def _per_ngram(cost: Measurement, model: Path, ngrams: int) -> str:
    memory, file = (cost.peak_memory or 0) / ngrams, model.stat().st_size / ngrams
    return f"{ngrams:,} n-grams; bytes for each: {memory:.1f} in memory, {file:.1f} in the file"
