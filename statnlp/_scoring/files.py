"""Streaming files through a model into one output, to score and filter their documents."""

import copy
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from statnlp._core.text import Texts
from statnlp._runtime.input import PathLike, display_name, is_stream
from statnlp._runtime.output import Output, refuse_overwriting
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.evaluate import Models
from statnlp._scoring.options import ScoreOptions
from statnlp._scoring.ranking import with_cutoffs, with_file_ranks
from statnlp._scoring.rows import NewRows, scored_rows
from statnlp._scoring.words import Grouped, grouped, refuse_if_ungrouped
from statnlp._text.blocks import Block
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import content_suffix, named_format
from statnlp._text.reader import file_format
from statnlp._text.splits import shared_splits
from statnlp._text.tables.csv import TableRows
from statnlp._text.tables.rows import LineRows, Rows, as_rows
from statnlp._text.tables.writer import SEPARATORS, RowWriter, check_table_name, inert
from statnlp.errors import OptionError

_KINDS = {"lines": "plain text", "jsonl": "JSON Lines", "parquet": "Parquet"}  # Any other format is a table.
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


class Job(NamedTuple):
    """Files that go into one output. A second of the `targets` takes what the thresholds drop."""

    corpus: TextSource
    targets: list[PathLike | BinaryIO]
    options: ScoreOptions

    @property
    def names(self) -> list[str]:
        """Those of the targets. A stream has none."""
        return list(map(_name, self.targets))

    def summary(self, diagnostics: Diagnostics, kept: int, reused: int = 0) -> ScoreSummary:
        records, options = diagnostics.records, self.options
        return ScoreSummary(
            documents=records.sound,
            kept=kept,
            skipped=records.skipped,
            reused=reused,
            cutoffs=options.cutoffs,
            limit=options.last_kept[0] if options.last_kept else None,
        )


def write_scores(models: Models, job: Job, workspace: Workspace) -> ScoreSummary:
    """Write the outputs, whole or not at all."""
    size = job.corpus.size()  # Refuses a missing file.
    check_names(job.corpus, job.targets, models.files)
    check_job(job)
    shared, diagnostics, kept = models.shared(workspace), Diagnostics(), 0
    job = job._replace(
        options=with_cutoffs(with_file_ranks(job.options, job.corpus), job.corpus, shared, workspace)
    )
    with ExitStack() as stack:
        outputs = [
            stack.enter_context(Output(each)) if isinstance(each, str | os.PathLike) else each
            for each in job.targets
        ]
        writers = [stack.enter_context(opened(output, job)) for output in outputs]
        advance = stack.enter_context(workspace.progress.stage("Scoring", size))
        for step in write_splits(job, writers, models, shared, workspace):
            diagnostics.merge(step.diagnostics)
            kept += step.kept
            advance(step.size)
        diagnostics.refuse_if_none_sound()
    diagnostics.finish()
    return job.summary(diagnostics, kept)


class Step(NamedTuple):
    """What came of one input split."""

    diagnostics: Diagnostics
    kept: int = 0
    size: int = 0  # of the input


def write_splits(
    job: Job, writers: list[Callable[[Any], Any]], models: Models, shared: Any, workspace: Workspace
) -> Iterator[Step]:
    """Read, score and write the job's files, a split at each step. `shared` is `models.shared(workspace)`."""
    options, from_reading = job.options, Diagnostics(deferred=True)
    by_word = options.rows.tokens or options.rows.words
    splitting = replace(models.splitting(workspace, _WORD_ROW_GROWTH if by_word else 1), prompt=True)
    numbered = any((by_word, options.filters.keep, options.reading.skip_malformed, models.context_length))
    splits: Iterable[Any] = shared_splits(
        job.corpus, splitting, options.rows.projection, from_reading, workspace, numbered
    )
    first, splits, skipped = _first_rows(iter(splits), job)
    yield Step(skipped)
    layout = _Layout.of(first, job)
    if options.rows.groups:
        runs = (as_rows(split, options.reading, layout.writer.added) for split in splits)
        splits = grouped(runs, options.rows.groups, models.first)
    else:
        splits = models.with_overlaps(splits)
        if first is not None and options.rows.words:
            refuse_if_ungrouped(first)
    for write in writers if layout.header else ():
        write(layout.header)
    jobs = ((split, shared, options, layout) for split in splits)
    for contents, step in workspace.map(
        _score_split, jobs, fetch=True, flush_after=lambda split, *_: split.pauses
    ):
        for write, content in zip(writers, contents, strict=True):
            write(content)
        yield step
    yield Step(from_reading)


def _score_split(
    split: Any, models: Models, options: ScoreOptions, layout: "_Layout"
) -> tuple[list[Any], Step]:
    """The task: what each output gets of one split."""
    if not isinstance(split, Grouped):
        split = as_rows(split, options.reading, layout.writer.added)
    rows = split.rows if isinstance(split, Grouped) else split
    _refuse_mixing({layout.input_format: layout.source, rows.format: rows.block.source})
    outputs, kept, diagnostics = scored_rows(split, models, options)
    contents = [layout.written(rows, each) for each in outputs]
    return contents, Step(diagnostics, kept, len(getattr(rows, "text", rows.block.data)))


def _first_rows(splits: Iterator[Any], job: Job) -> tuple[Rows | None, Iterator[Any], Diagnostics]:
    """The first rows that show the input's columns, the splits from theirs on, and what was skipped."""
    skipped = Diagnostics(deferred=True)
    for split in splits:
        first = as_rows(copy.copy(split), job.options.reading)  # A reference stays unloaded.
        if len(first) or first.format != "jsonl":  # JSON shows its columns only in a record.
            return first, chain([split], splits), skipped
        skipped.count(first.counts)
    return None, splits, skipped


class _Layout(NamedTuple):
    """What every split's rows must look like. The first rows settle it, before any is scored."""

    writer: RowWriter
    header: bytes
    input_format: str
    source: str  # the name of the first file
    new_columns: list[str]  # without the prefix

    @classmethod
    def of(cls, found: Rows | None, job: Job) -> "_Layout":
        options, asked, out = job.options, job.options.rows, job.names[0]
        first = LineRows(Block(b"", job.corpus.name)) if found is None else found
        format, is_lines = _output_format(first.format, out, options), first.format == "lines"
        if format == "lines" and (asked.header or options.cutoffs):
            option = "`header`" if asked.header else "`buckets`"
            raise OptionError(
                f"a threshold passes plain lines on as they are; leave out {option}, or add `json`"
            )
        drops_text = asked.words and not asked.groups
        keeps: Any = "all but text" if drops_text else "all"
        if asked.tokens or (is_lines and (asked.words or format in SEPARATORS)):
            keeps = "none"
        names = options.new_columns
        if asked.tokens or (drops_text and not first.other_cells()):  # Nothing else tells the rows apart.
            names = ["line", *names, *["file"] * (len(job.corpus.paths) > 1)]
        if format == "tsv" and keeps == "none" and out == "-" and sys.stdout and sys.stdout.isatty():
            format = "screen"
        writer = RowWriter(
            format=format,
            added=[name if asked.tokens else asked.prefix + name for name in names],
            keeps=keeps,
            for_spreadsheet=format in SEPARATORS and named_format(out) is not None,
        ).for_rows([first])
        lacks_header = (
            isinstance(first, TableRows) and first.format in SEPARATORS and first.header_line is None
        )
        has_header = format in ("csv", "screen") if keeps == "none" else not lacks_header
        is_known = found is not None or file_format(job.corpus.paths[0], options.reading) == "lines"
        header = writer.header(first) if is_known and (has_header or asked.header or asked.words) else b""
        return cls(writer, header, first.format, first.block.source, names)

    def written(self, rows: Rows, new: NewRows) -> Any:
        columns = dict(new.columns)
        if "line" in self.new_columns:
            name, zeros = rows.block.source.encode(errors="replace"), np.zeros(len(new.chosen), np.int64)
            columns |= {
                "line": rows.numbers[new.chosen],
                "file": Texts(name, zeros, zeros + len(name), quoted=True),
            }
        cells = [columns[name] for name in self.new_columns]
        if self.writer.for_spreadsheet:
            cells = [inert(each) if isinstance(each, Texts) else each for each in cells]
        return self.writer.rows(rows, new.chosen, dict(zip(self.writer.added, cells, strict=True)))


def _output_format(input_format: str, out_name: str, options: ScoreOptions) -> str:
    """As `RowWriter` names it."""
    named, asked = named_format(out_name), options.rows
    if named == "parquet":
        if input_format != "parquet" or asked.tokens or asked.json:
            raise OptionError(
                "Parquet is written only from Parquet, and without `tokens` or `json`; end `out` in .jsonl"
            )
        return named
    if asked.json or named == "jsonl":
        return "jsonl"
    if input_format == "lines" and options.filters.drops_documents:
        return "lines"  # Those that pass stay as they are, so any name suits them.
    if named or asked.tokens:
        return named or "tsv"
    return {"csv": "csv", "jsonl": "jsonl", "parquet": "jsonl"}.get(input_format, "tsv")


def opened(output: Any, job: Job) -> AbstractContextManager[Callable[[Any], Any]]:
    """The function that writes each split's rows into an `Output` or a stream."""
    if named_format(job.names[0]) == "parquet":
        from statnlp._text.tables.parquet_writer import parquet_writer

        return parquet_writer(output, job.corpus.paths[0])
    # A pipe's writer may be waiting for each answer before it goes on.
    flushes = any(map(is_stream, job.corpus.paths)) and hasattr(output, "flush")

    def write(content: Any) -> None:
        output.write(content)
        if flushes:
            output.flush()

    return nullcontext(write)


def check_names(corpus: TextSource, targets: list[Any], model_files: list[Any]) -> None:
    """Refuse outputs that would replace an input, or whose names promise what cannot be written."""
    for name, option in zip(map(_name, targets), ("`out`", "`rejected`"), strict=False):
        refuse_overwriting(name, [*corpus.paths, *model_files], option)
        # Lines that are picked from page.html may go into another .html.
        is_like_input = content_suffix(name) in map(content_suffix, corpus.paths) and not named_format(name)
        if not is_like_input:
            check_table_name(name, option, parquet=True)


def check_job(job: Job) -> None:
    """Refuse, before any work, files and names that do not go together."""
    formats = {file_format(path, job.corpus.reading): display_name(path) for path in job.corpus.paths}
    _refuse_mixing(formats)
    names = job.names
    first, last = (_output_format(next(iter(formats)), name, job.options) for name in (names[0], names[-1]))
    if first != last and (named_format(names[-1]) or first == "parquet"):
        raise OptionError("`rejected` is written in the format of `out`; give the two the same suffix")
    if len(names) > 1 and all(names) and os.path.realpath(names[0]) == os.path.realpath(names[1]):
        raise OptionError("`out` and `rejected` need different names")
    if first == "parquet":
        from statnlp._text.tables.parquet_writer import check_joinable

        check_joinable(job.corpus.paths)


def _refuse_mixing(files_by_format: dict[str, str]) -> None:
    kinds = {_KINDS.get(format, "a table"): name for format, name in files_by_format.items()}
    if len(kinds) > 1:
        found = " and ".join(f"{name} is {kind}" for kind, name in kinds.items())
        raise OptionError(
            f"{found}, which cannot share one output; name a folder as `out`, or score each kind alone"
        )


def _name(target: Any) -> str:
    return os.fspath(target) if isinstance(target, str | os.PathLike) else ""
