"""Input splits for threads or workers. Workers read files; other text passes through the client."""

import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.words import spaced_returns
from statnlp._runtime.columns import Column, FilePart, Parts, PinnedPath
from statnlp._runtime.distributed import stored
from statnlp._runtime.input import PathLike, display_name, open_input, random_access
from statnlp._runtime.workspace import Workspace
from statnlp._text.blocks import Block, without_boms
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics, RecordCounts
from statnlp._text.files import InputSplits, Projection, Splitting, has_cr_line_ends, is_utf8
from statnlp._text.lint import SAMPLE_BYTES
from statnlp._text.reader import TextReader, declared_format
from statnlp._text.tables.rows import Split
from statnlp.errors import FileError, InputError, _file_error

_UNNUMBERED = 0  # as a block's `first_line`


def shared_blocks(
    corpus: TextSource,
    splitting: Splitting,
    workspace: Workspace,
    training: bool = False,
    numbered: bool = False,
) -> Iterator[Any]:
    """`TextSource.blocks`, or for workers, references to them. A task opens either with `load`.

    On workers, only `numbered` blocks are sure to know their `first_line`, which takes a pass over each file.
    """
    if workspace.is_local:
        yield from corpus.blocks(splitting, training)
    elif not corpus.paths:
        yield from (_Spooled(workspace.share(_pickled(each))) for each in corpus.blocks(splitting, training))
    else:
        reader = TextReader(corpus.reading, splitting)
        yield from _references(corpus, _SplitJob(reader, numbered, is_text_alone=True), workspace)
        reader.diagnostics.finish()


def shared_splits(
    corpus: TextSource,
    splitting: Splitting,
    projection: Projection,
    diagnostics: Diagnostics,
    workspace: Workspace,
    numbered: bool,
) -> Iterator[Any]:
    """As `shared_blocks`, for `TextSource.splits`."""
    if workspace.is_local:
        return corpus.splits(splitting, projection, diagnostics)
    reader = TextReader(corpus.reading, splitting, projection, diagnostics)
    return _references(corpus, _SplitJob(reader, numbered, is_text_alone=False), workspace)


class _SplitJob(NamedTuple):
    reader: TextReader
    numbered: bool
    is_text_alone: bool

    def read(self, path: PathLike, name: str) -> Iterator[Split]:
        return (self.reader.blocks if self.is_text_alone else self.reader.splits)(path, name)


def _references(corpus: TextSource, job: _SplitJob, workspace: Workspace) -> Iterator[Any]:
    files = [(path, _pinned(path)) for path in corpus.paths]
    for is_shared, run in groupby(files, lambda file: file[1] is not None):
        if is_shared:
            tasks = ((os.fspath(name), path, job, workspace.scratch.folder) for name, path in run)
            for splits, found in workspace.map(_split_file, tasks):
                job.reader.diagnostics.merge(found)
                yield from splits
            continue
        for path, _ in run:
            for split in job.read(path, display_name(path)):
                yield _Spooled(workspace.share(_pickled(split)), split.pauses)


def _split_file(name: str, path: PinnedPath, job: _SplitJob, folder: str) -> tuple[list[Any], Diagnostics]:
    """Split a plain file where it lies, and spool any other into the temporary `folder`."""
    job = job._replace(reader=replace(job.reader, diagnostics=Diagnostics(deferred=True)))
    with worker_reading(path):
        splits: list[Any] | None = _splits_in_place(name, path, job)
        if splits is None:
            splits = [_Spooled(stored(_pickled(each), folder)) for each in job.read(os.fspath(path), name)]
        elif job.is_text_alone:
            job.reader.diagnostics.count(RecordCounts(sound=1))  # as `TextReader.blocks` would have
    return splits, job.reader.diagnostics


def _splits_in_place(name: str, path: PinnedPath, job: _SplitJob) -> "list[_FileSplit] | None":
    """None unless the file is uncompressed UTF-8 in lines that end in line feeds."""
    options, splitting, file = job.reader.options, job.reader.splitting, os.fspath(path)
    if declared_format(file, options) not in ("lines", "jsonl") or not is_utf8(options.encoding):
        return None
    with open_input(file) as stream:
        read = random_access(stream, name)
        if read is None or has_cr_line_ends(InputSplits(read, SAMPLE_BYTES).rest()):
            return None
        # The reader tells what the file holds, and refuses it, by its first block.
        first = next(TextReader(options, replace(splitting, size=SAMPLE_BYTES)).splits(file, name), None)
        if not isinstance(first, Block) or first.unit != "line":
            return None
        if first.field is not None and options.skip_malformed and job.is_text_alone:
            return None
        cuts = InputSplits(read, splitting.size).cuts(splitting.within_lines and first.field is None)
        splits, line = [], 1
        for (start, starts), (stop, ends) in pairwise([(0, True), *cuts, (os.path.getsize(file), True)]):
            like = replace(first, data=b"", first_line=line, starts_line=starts, ends_line=ends)
            splits.append(_FileSplit(like, path, start, stop))
            line = line + read(start, stop - start).count(b"\n") if job.numbered else _UNNUMBERED
        return splits


class _FileSplit(NamedTuple):
    """A block that is still in its file."""

    like: Block  # all but its data
    path: PinnedPath
    start: int
    stop: int
    pauses: bool = False

    def load(self) -> Block:
        part = FilePart(self.path, self.start, self.stop - self.start, np.dtype(np.uint8))
        data = spaced_returns(np.asarray(Parts([part], np.uint8)).tobytes())
        block = replace(self.like, data=without_boms(data) if self.like.starts_line else data)
        return _LoadedBlock(**vars(block), split=self)


@dataclass(kw_only=True)
class _LoadedBlock(Block):
    """Unless it was numbered, an error counts the lines above it."""

    split: _FileSplit

    def line_error(self, lines_above: int, problem: str) -> InputError:
        if self.first_line == _UNNUMBERED:
            lines_above += 1
            with self.split.path.unchanged(), open(self.split.path, "rb") as file:
                while data := file.read(min(1 << 22, self.split.start - file.tell())):
                    lines_above += data.count(b"\n")
        return super().line_error(lines_above, problem)


class _Spooled(NamedTuple):
    """A split in the temporary folder."""

    pickled: Column
    pauses: bool = False

    def load(self) -> Any:
        return pickle.loads(np.asarray(self.pickled).data)


def _pinned(path: Any) -> PinnedPath | None:
    """None for what only this process can read."""
    is_own = path == "-" or os.fspath(path).startswith(("/dev/fd/", "/dev/std", "/proc/"))
    return PinnedPath.now(path) if os.path.isfile(path) and not is_own else None


@contextmanager
def worker_reading(path: PinnedPath) -> Iterator[None]:
    try:
        with path.unchanged():
            yield
    except FileError:
        raise
    except OSError as error:
        failure = f"a worker cannot read {os.fspath(path)}"
        raise _file_error(error, failure, "put the text on a shared file system") from None


def _pickled(block: Any) -> np.ndarray:
    return np.frombuffer(pickle.dumps(block), np.uint8)
