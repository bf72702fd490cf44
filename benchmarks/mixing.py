"""Mixing and pruning WikiText-2 models of order 5 beside OpenGrm, from binary file to binary file."""

import re
from collections.abc import Iterator
from pathlib import Path

import statnlp
from statnlp.cluster import read_documents

from .bench import STATNLP, Bench
from .measure import CORES, BenchmarkError, Command, output_of
from .results import OURS, Row
from .tools import ORDER

BRINGS_OWN_TEXT = True
_THRESHOLD = 1e-7
_OPENGRM_PROGRAMS = ("ngramread", "ngrammerge", "ngramshrink", "ngraminfo")


def run(bench: Bench) -> Iterator[Row]:
    if not (wikitext := bench.public("wikitext-2")):
        return
    lines = [line for line in read_documents(wikitext / "train.txt.gz") if line.strip()]
    parts = {"first": lines[: len(lines) // 2], "second": lines[len(lines) // 2 :], "whole": lines}
    first, second, whole = models = [bench.scratch / f"{name}.slm" for name in parts]
    for path, part in zip(models, parts.values(), strict=True):
        statnlp.train(part, ORDER, out=path)
    has_peer = bench.has("OpenGrm", *_OPENGRM_PROGRAMS)
    automata = _automata(models, bench.scratch) if has_peer else []

    def compare(work: str, ours: Command, peer: str, theirs: Command) -> Iterator[Row]:
        out, peer_out = bench.scratch / "out.slm", bench.scratch / "out.fst"
        cost, model = bench.time([*STATNLP, *ours, "--out", out], out=out), statnlp.load(out)
        perplexity = model.evaluate(wikitext / "test.txt.gz").perplexity_excluding_oovs
        yield Row(
            work,
            OURS,
            cost,
            out.stat().st_size,
            perplexity,
            f"{sum(model.ngram_counts):,} n-grams",
            threads=CORES,
        )
        if has_peer:
            cost = bench.time([peer, *theirs, peer_out], out=peer_out)
            # OpenGrm does not count <s> as a unigram.
            size = 1 + sum(map(int, re.findall(r"-grams\s+(\d+)", output_of(["ngraminfo", peer_out]))))
            if abs(size / sum(model.ngram_counts) - 1) > 1e-4:
                raise BenchmarkError(f"{peer} left {size:,} n-grams, and statnlp {sum(model.ngram_counts):,}")
            yield Row(
                work, f"OpenGrm {peer}", cost, peer_out.stat().st_size, note=f"{size:,} n-grams", threads=1
            )

    yield from compare(
        "Mix the models of two halves of WikiText-2",
        ["mix", first, second, "--weights", "0.5,0.5"],
        "ngrammerge",
        ["--method=model_merge", "--normalize", "--alpha=0.5", "--beta=0.5", *automata[:2]],
    )
    yield from compare(
        f"Prune the model of WikiText-2 at {_THRESHOLD}",
        ["prune", whole, "--method", "stolcke", "--threshold", _THRESHOLD],
        "ngramshrink",
        ["--method=relative_entropy", f"--theta={_THRESHOLD}", *automata[2:]],
    )


def _automata(models: list[Path], folder: Path) -> list[Path]:
    """The same models in OpenGrm's format, over the words of the last."""
    symbols, arpa = folder / "words.syms", folder / "model.arpa"
    words = ["<epsilon>", "<unk>", *statnlp.load(models[-1]).vocabulary[3:]]
    symbols.write_text("".join(f"{word}\t{label}\n" for label, word in enumerate(words)), encoding="utf-8")
    for model in models:
        statnlp.load(model).save(arpa)
        output_of(["ngramread", "--ARPA", f"--symbols={symbols}", arpa, model.with_suffix(".fst")])
    arpa.unlink()
    return [model.with_suffix(".fst") for model in models]
