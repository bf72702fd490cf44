"""Scoring and filtering the documents of files, as a task for `_streaming`."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from hashlib import sha256
from types import SimpleNamespace
from typing import Any

import numpy as np

from statnlp._core.text import Texts
from statnlp._models.binary import write_model
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.evaluate import Models
from statnlp._scoring.options import ScoreOptions
from statnlp._scoring.rows import for_one_file, scored_rows, with_cutoffs
from statnlp._scoring.scorer import TextScorer
from statnlp._scoring.words import Grouped, grouped, refuse_if_ungrouped
from statnlp._streaming.files import Totals
from statnlp._streaming.receipts import digest
from statnlp._streaming.task import NewRows, Processed, RowTask
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import named_format
from statnlp._text.splits import shared_splits
from statnlp._text.tables.rows import Rows, as_rows
from statnlp._text.tables.writer import (
    SEPARATORS,
    Keeps,
    RowWriter,
    check_parquet_output,
    inert,
    lacks_header,
)
from statnlp._text.tokenizer import Tokenizer
from statnlp.errors import OptionError

_WORD_ROW_GROWTH = 16  # A row for each word takes about this many times the text's bytes.


@dataclass(frozen=True)
class ScoreSummary:
    """How many lines or documents `score_files` scored and kept, and how many malformed ones it skipped.

    The numbers include the `reused` shards, which an earlier run had finished. `cutoffs` are the buckets',
    and `limit` is the perplexity, or with `minus` the difference, at which the share to `keep` ends.
    """

    documents: int
    kept: int
    skipped: int
    reused: int = 0
    cutoffs: tuple[float, ...] = ()
    limit: float | None = None


def score_summary(totals: Totals) -> ScoreSummary:
    options = totals.task.options
    return ScoreSummary(
        documents=totals.documents,
        kept=totals.tally["kept"],
        skipped=totals.skipped,
        reused=totals.reused,
        cutoffs=options.cutoffs,
        limit=options.last_kept[0] if options.last_kept else None,
    )


@dataclass(frozen=True)
class ScoreTask(RowTask):
    models: Models
    options: ScoreOptions
    sent: Any = None  # what stands for the models in a job

    stage = "Scoring"

    def __reduce__(self) -> tuple[Any, ...]:
        return ScoreTask, (self.sent, self.options)

    @property
    def files(self) -> list[str]:
        return self.models.files

    def identity(self) -> Any:
        return list(map(model_identity, self.models.scorers)), self.options

    def shared(self, workspace: Workspace) -> "ScoreTask":
        return replace(self, sent=self.models.shared(workspace))

    def output_format(self, input_format: str, out: str) -> str:
        named, asked = named_format(out), self.options.rows
        check_parquet_output(out, input_format == "parquet", tokens=asked.tokens, json=asked.json)
        if named == "parquet":
            return named
        if asked.json or named == "jsonl":
            return "jsonl"
        if input_format == "lines" and self.options.filters.drops_documents:
            return "lines"  # Those that pass stay as they are, so any name suits them.
        if named or asked.tokens:
            return named or "tsv"
        return {"csv": "csv", "jsonl": "jsonl", "parquet": "jsonl"}.get(input_format, "tsv")

    def shard_format(self, input_format: str) -> str:
        asked = self.options.rows
        if asked.json:
            return "jsonl"
        gets_figures = input_format == "lines" and not self.options.filters.drops_documents
        return "tsv" if asked.tokens or gets_figures or input_format == "fasttext" else input_format

    def splits(self, corpus: TextSource, diagnostics: Diagnostics, workspace: Workspace) -> Iterator[Any]:
        models, options = self.models, self.options
        by_word = options.rows.tokens or options.rows.words
        splitting = replace(models.splitting(workspace, _WORD_ROW_GROWTH if by_word else 1), prompt=True)
        numbered = any((by_word, options.filters.keep, options.reading.skip_malformed, models.context_length))
        return shared_splits(corpus, splitting, options.rows.projection, diagnostics, workspace, numbered)

    def layout(
        self, first: Rows, corpus: TextSource, out: str, diagnostics: Diagnostics
    ) -> tuple[RowWriter, bool]:
        options, asked = self.options, self.options.rows
        format, is_lines = self.output_format(first.format, out), first.format == "lines"
        if format == "lines" and (asked.header or options.cutoffs):
            option = "`header`" if asked.header else "`cutoffs`" if options.filters.cutoffs else "`buckets`"
            raise OptionError(
                f"a threshold passes plain lines on as they are; leave out {option}, or add `json`"
            )
        drops_text = asked.words and not asked.groups
        keeps: Keeps = "all but text" if drops_text else "all"
        if asked.tokens or (is_lines and (asked.words or format in SEPARATORS)):
            keeps = "none"
        names = options.new_columns
        if asked.tokens or (drops_text and not first.other_cells()):  # Nothing else tells the rows apart.
            names = ["line", *names, *["file"] * (len(corpus.paths) > 1)]
        if format == "tsv" and keeps == "none" and out == "-" and sys.stdout and sys.stdout.isatty():
            format = "screen"
        added = [name if asked.tokens else asked.prefix + name for name in names]
        writer = RowWriter.for_input(first, out, format=format, added=added, keeps=keeps)
        has_header = format in ("csv", "screen") if keeps == "none" else not lacks_header(first)
        return writer, has_header or asked.header or asked.words

    def prepared(self, splits: Iterator[Any], first: Rows | None, writer: RowWriter) -> Iterable[Any]:
        options = self.options
        if options.rows.groups:
            runs = (as_rows(split, options.reading, writer.added) for split in splits)
            return grouped(runs, options.rows.groups, self.models.first)
        if first is not None and options.rows.words:
            refuse_if_ungrouped(first)
        return self.models.with_overlaps(splits)

    def process(self, split: Any, writer: RowWriter) -> Processed:
        if not isinstance(split, Grouped):
            split = as_rows(split, self.options.reading, writer.added)
        rows = split.rows if isinstance(split, Grouped) else split
        outputs, kept, diagnostics = scored_rows(split, self.models, self.options)
        outputs = [self._as_written(rows, each, writer) for each in outputs]
        return Processed(rows, outputs, diagnostics, Counter(kept=kept))

    def _as_written(self, rows: Rows, new: NewRows, writer: RowWriter) -> NewRows:
        columns, asked = dict(new.columns), self.options.rows
        names = [name if asked.tokens else name.removeprefix(asked.prefix) for name in writer.added]
        if "line" in names:
            file, zeros = rows.block.source.encode(errors="replace"), np.zeros(len(new.chosen), np.int64)
            columns |= {
                "line": rows.numbers[new.chosen],
                "file": Texts(file, zeros, zeros + len(file), quoted=True),
            }
        if writer.for_spreadsheet:
            columns = {key: inert(each) if isinstance(each, Texts) else each for key, each in columns.items()}
        return NewRows(new.chosen, {name: columns[name] for name in names})

    def survey(self, corpus: TextSource, workspace: Workspace) -> Any:
        if not self.options.filters.needs_ranking:
            return None
        options = with_cutoffs(self.options, corpus, self.sent, workspace)
        return [options.found_cutoffs, options.last_kept]

    def knowing(self, findings: Any) -> "ScoreTask":
        cutoffs, last_kept = map(tuple, findings or ((), ()))
        return replace(self, options=replace(self.options, found_cutoffs=cutoffs, last_kept=last_kept))

    def for_file(self, name: str) -> "ScoreTask":
        return replace(self, options=for_one_file(self.options, name))

    def rank_of(self, name: str) -> float:
        return self.options.file_ranks.get(name, 0.0)

    def findings_text(self) -> str:
        return f"`cutoffs={cutoffs_text(self.options.cutoffs)}`" * bool(self.options.found_cutoffs)


def cutoffs_text(cutoffs: tuple[float, ...]) -> str:
    return ",".join(map(repr, cutoffs))


def model_identity(scorer: TextScorer) -> list[Any]:
    model, tokenizer = scorer.model, scorer.model.tokenizer
    scoring = [
        scorer.unk_penalty,
        type(tokenizer).__name__,
        digest(*(getattr(tokenizer, each.name) for each in fields(tokenizer) if each.name != "path")),
    ]
    if model.file and model.file.path:
        return [model.file.format, model.file.fingerprint, scoring]
    content = sha256()
    write_model(SimpleNamespace(write=content.update), replace(model, tokenizer=Tokenizer()))
    return [content.hexdigest(), scoring]
