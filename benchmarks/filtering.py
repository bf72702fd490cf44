"""Scoring JSON Lines from file to file, against a loop of `json.loads` and `kenlm.Model.score`.

`python -m benchmarks.filtering` is short for `python -m benchmarks filtering`.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from .bench import STATNLP, Bench
from .results import OURS, Row, check_agreement, format_size
from .scoring import binary_models

_LINES_A_DOCUMENT = 20
_COPIES = 10
_PEER = "KenLM json.loads loop"
_LOOP = """
import json, sys, kenlm
model = kenlm.Model(sys.argv[1])
with open(sys.argv[2], encoding="utf-8") as records, open(sys.argv[3], "w", encoding="utf-8") as out:
    for line in records:
        record = json.loads(line)
        logprob = tokens = 0
        for sentence in record["text"].split("\\n"):
            logprob += model.score(sentence)
            tokens += len(sentence.split()) + 1
        record.update(logprob=logprob, tokens=tokens, perplexity=10 ** (-logprob / tokens))
        out.write(json.dumps(record) + "\\n")
"""


def run(bench: Bench) -> Iterator[Row]:
    ours, theirs = binary_models(bench)
    records, out = bench.scratch / "documents.jsonl", bench.scratch / "scored.jsonl"
    score = [*STATNLP, "score", ours, records, "--out", out]
    for copies in (1, _COPIES):  # Equal peaks show that memory does not grow with the input.
        _write_records(bench.text.heldout, records, copies)
        work = f"Scoring JSON Lines, {format_size(records.stat().st_size)}"
        commands = {OURS: score, f"{OURS}, one thread": [*score, "--threads", 1]}
        if theirs:
            commands[_PEER] = [sys.executable, "-c", _LOOP, theirs, records, out]
        perplexities = []
        for tool, command in commands.items():
            cost = bench.time(command, out=out, repeats=bench.peer_repeats if tool == _PEER else None)
            tokens, perplexity = _totals(out)
            perplexities.append(perplexity)
            yield Row(work, tool, cost, note=f"{cost.seconds / tokens * 1e9:.0f} ns a token")
        check_agreement(work, perplexities)
    records.unlink()
    out.unlink()


def _write_records(text: Path, records: Path, copies: int) -> None:
    lines = text.read_text(encoding="utf-8").removesuffix("\n").split("\n")
    with open(records, "w", encoding="utf-8") as out:
        for copy in range(copies):
            for at in range(0, len(lines), _LINES_A_DOCUMENT):
                document = "\n".join(lines[at : at + _LINES_A_DOCUMENT])
                print(json.dumps({"id": at, "text": document, "meta": {"copy": copy}}), file=out)


def _totals(scored: Path) -> tuple[int, float]:
    logprob = tokens = 0
    with open(scored, encoding="utf-8") as records:
        for record in map(json.loads, records):
            logprob, tokens = logprob + record["logprob"], tokens + record["tokens"]
    return tokens, 10 ** (-logprob / tokens)


if __name__ == "__main__":
    from .__main__ import main

    main(["filtering", *sys.argv[1:]])
