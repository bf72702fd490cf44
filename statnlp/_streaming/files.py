"""Streaming files through a task into one output."""

import copy
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

from statnlp._runtime.input import PathLike, display_name, is_stream
from statnlp._runtime.output import Output, refuse_overwriting
from statnlp._runtime.workspace import Workspace
from statnlp._streaming.task import RowTask
from statnlp._text.blocks import Block
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import ReadOptions, content_suffix, named_format
from statnlp._text.reader import file_format
from statnlp._text.tables.rows import LineRows, Rows, as_rows
from statnlp._text.tables.writer import RowWriter, check_table_name
from statnlp.errors import OptionError

_KINDS = {"lines": "plain text", "jsonl": "JSON Lines", "parquet": "Parquet"}  # Any other format is a table.


class Job(NamedTuple):
    """Files that go into one output. A second of the `targets` takes the rows that are not kept."""

    corpus: TextSource
    targets: list[PathLike | BinaryIO]
    task: RowTask

    @property
    def names(self) -> list[str]:
        """Those of the targets. A stream has none."""
        return list(map(_name, self.targets))


class Totals(NamedTuple):
    """What came of a job. The numbers include the `reused` shards, which an earlier run had finished."""

    task: Any  # with the findings of its first pass
    documents: int
    skipped: int
    tally: Counter[str]
    reused: int = 0


def write_file(job: Job, workspace: Workspace) -> Totals:
    """Write the outputs, whole or not at all."""
    size = job.corpus.size()  # Refuses a missing file.
    check_names(job.corpus, job.targets, job.task.files)
    check_job(job)
    task, diagnostics, tally = job.task.shared(workspace), Diagnostics(), Counter[str]()
    job = job._replace(task=task.knowing(task.survey(job.corpus, workspace)))
    with ExitStack() as stack:
        outputs = [
            stack.enter_context(Output(each)) if isinstance(each, str | os.PathLike) else each
            for each in job.targets
        ]
        advance = stack.enter_context(workspace.progress.stage(task.stage, size))
        for step in write_splits(job, open_writers(outputs, job, stack), workspace):
            diagnostics.merge(step.diagnostics)
            tally += step.tally
            advance(step.size)
        diagnostics.refuse_if_none_sound()
        task.check(tally, job.corpus)
    diagnostics.finish()
    return Totals(job.task, diagnostics.records.sound, diagnostics.records.skipped, tally)


class SplitResult(NamedTuple):
    """What came of one input split."""

    diagnostics: Diagnostics
    tally: Counter[str]
    size: int = 0  # of the input


def write_splits(
    job: Job, writers: list[Callable[[Any], Any]], workspace: Workspace
) -> Iterator[SplitResult]:
    """Read, process and write the job's files, a split at each step. Its task must be `shared`."""
    corpus, task = job.corpus, job.task
    from_start, from_reading = Diagnostics(deferred=True), Diagnostics(deferred=True)
    found, splits = _first_rows(task.splits(corpus, from_reading, workspace), corpus.reading, from_start)
    # The first rows settle what all must look like, before any is processed.
    first = _NoRows(corpus) if found is None else found
    writer, has_header = task.layout(first, corpus, job.names[0], from_start)
    yield SplitResult(from_start, Counter())
    prepared = task.prepared(splits, found, writer)
    is_known = found is not None or first.format == "lines"
    if header := writer.header(first) if has_header and is_known else b"":
        for write in writers:
            write(header)
    jobs = ((split, task, writer, {first.format: first.block.source}) for split in prepared)
    for contents, step in workspace.map(
        _process_split, jobs, fetch=True, flush_after=lambda split, *_: split.pauses
    ):
        for write, content in zip(writers, contents, strict=True):
            write(content)
        yield step
    yield SplitResult(from_reading, Counter())


def _process_split(
    split: Any, task: RowTask, writer: RowWriter, first_file: dict[str, str]
) -> tuple[list[Any], SplitResult]:
    """What each output gets of one split."""
    rows, outputs, diagnostics, tally = task.process(split, writer)
    if not task.mixes_formats(writer.format):
        _refuse_mixing(first_file | {rows.format: rows.block.source})
    contents = [
        writer.rows(rows, chosen, dict(zip(writer.added, columns.values(), strict=True)))
        for chosen, columns in outputs
    ]
    return contents, SplitResult(diagnostics, tally, len(getattr(rows, "text", rows.block.data)))


class _NoRows(LineRows):
    """Stands in for the first rows of an empty input."""

    def __init__(self, corpus: TextSource) -> None:
        super().__init__(Block(b"", corpus.name))
        self.format = file_format(corpus.paths[0], corpus.reading)


def _first_rows(
    splits: Iterator[Any], reading: ReadOptions, skipped: Diagnostics
) -> tuple[Rows | None, Iterator[Any]]:
    """The first rows that show the input's columns, and the splits from theirs on."""
    for split in splits:
        first = as_rows(copy.copy(split), reading)  # A reference stays unloaded.
        if len(first) or first.format != "jsonl":  # JSON shows its columns only in a record.
            return first, chain([split], splits)
        skipped.count(first.counts)
    return None, splits


def open_writers(outputs: list[Any], job: Job, stack: ExitStack) -> list[Callable[[Any], Any]]:
    """For each `Output` or stream, the function that writes a split's rows into it."""
    if named_format(job.names[0]) == "parquet":
        from statnlp._text.tables.parquet import parquet_writer

        return [stack.enter_context(parquet_writer(output, job.corpus.paths[0])) for output in outputs]
    # A pipe's writer may be waiting for each answer before it goes on.
    is_awaited = any(map(is_stream, job.corpus.paths))
    return [
        stack.enter_context(_array_writer(output))
        if job.task.writes_array(name, job.corpus)
        else partial(_write, output, is_awaited and hasattr(output, "flush"))
        for output, name in zip(outputs, job.names, strict=True)
    ]


def _write(output: Any, flushes: bool, content: Any) -> None:
    output.write(content)
    if flushes:
        output.flush()


@contextmanager
def _array_writer(output: Any) -> Iterator[Callable[[Any], None]]:
    """Yield a function that takes JSON Lines."""
    separator = b"\n"

    def write(lines: Any) -> None:
        nonlocal separator
        if len(lines):
            output.write(separator + bytes(lines)[:-1].replace(b"\n", b",\n"))
            separator = b",\n"

    output.write(b"[")
    yield write
    output.write(b"\n]\n")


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
    names = job.names
    first, last = (job.task.output_format(next(iter(formats)), name) for name in (names[0], names[-1]))
    if not job.task.mixes_formats(first):
        _refuse_mixing(formats)
    if first != last and (named_format(names[-1]) or first == "parquet"):
        raise OptionError("`rejected` is written in the format of `out`; give the two the same suffix")
    if len(names) > 1 and all(names) and os.path.realpath(names[0]) == os.path.realpath(names[1]):
        raise OptionError("`out` and `rejected` need different names")
    if first == "parquet":
        from statnlp._text.tables.parquet import check_joinable

        check_joinable(job.corpus.paths)


def _refuse_mixing(files_by_format: dict[str, str]) -> None:
    kinds = {_KINDS.get(format, "a table"): name for format, name in files_by_format.items()}
    if len(kinds) > 1:
        found = " and ".join(f"{name} is {kind}" for kind, name in kinds.items())
        raise OptionError(
            f"{found}, which cannot share one output; name a folder as `out`, or give each kind alone"
        )


def _name(target: Any) -> str:
    if isinstance(target, Output):
        return target.path
    return os.fspath(target) if isinstance(target, str | os.PathLike) else ""
