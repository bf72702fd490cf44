"""Handing text to workers. They read files themselves; only other text passes through the client."""

import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.words import spaced_returns
from statnlp._runtime.columns import Column, FilePart, Parts, PinnedPath
from statnlp._runtime.distributed import stored
from statnlp._runtime.input import PathLike, display_name, is_compressed
from statnlp._runtime.workspace import Workspace
from statnlp._text.blocks import Block, without_boms
from statnlp._text.corpus import ARRAY_START, TextSource, file_format, file_pieces, json_field, sound_blocks
from statnlp._text.files import (
    Diagnostics,
    Projection,
    ReadOptions,
    Splitting,
    cut_point,
    has_cr_line_ends,
    is_utf8,
    refuse_binary,
)
from statnlp._text.lint import SAMPLE_BYTES, refuse_unless_prose
from statnlp._text.tables.rows import Split
from statnlp.errors import FileError, InputError, _file_error

_PEEK_BYTES = 1 << 16


class _Spooled(NamedTuple):
    """A block in the temporary folder."""

    pickled: Column
    pauses: bool = False

    def load(self) -> Any:
        return pickle.loads(np.asarray(self.pickled).data)


@dataclass
class _SharedSplit(Block):
    """A block still in its file of line feeds. Unless it was numbered, an error works out its line."""

    path: Any = None  # a PinnedPath
    start: int = 0
    stop: int = 0

    def load(self) -> Block:
        part = FilePart(self.path, self.start, self.stop - self.start, np.dtype(np.uint8))
        content = spaced_returns(np.asarray(Parts([part], np.uint8)).tobytes())
        self.data = without_boms(content) if self.starts_line else content
        return self

    def line_fault(self, lines_above: int, problem: str) -> InputError:
        with self.path.unchanged(), open(self.path, "rb") as file:
            while self.first_line == 1 and (piece := file.read(min(1 << 22, self.start - file.tell()))):
                lines_above += piece.count(b"\n")
        return super().line_fault(lines_above, problem)


def shared_blocks(
    corpus: TextSource,
    splitting: Splitting,
    workspace: Workspace,
    training: bool = False,
    numbered: bool = False,
) -> Iterator[Any]:
    """References to the corpus's blocks, in order. A worker turns one into a block with `load`.

    Only `numbered` blocks are sure to know their `first_line`, which takes a pass over each file.
    """
    if not corpus.paths:
        yield from (
            _Spooled(workspace.share(_pickled(block))) for block in corpus.blocks(splitting, training)
        )
        return
    diagnostics = Diagnostics()
    yield from shared_splits(corpus, splitting, None, diagnostics, workspace, numbered)
    diagnostics.finish()


def shared_splits(
    corpus: TextSource,
    splitting: Splitting,
    wanted: Projection | None,
    diagnostics: Diagnostics,
    workspace: Workspace,
    numbered: bool,
) -> Iterator[Any]:
    """References to what `TextSource.pieces` gives, or if nothing is `wanted`, to blocks."""
    job = _SplitJob(corpus.reading, splitting, wanted, numbered, workspace.scratch.folder)
    files = [(path, _pinned(path)) for path in corpus.paths]
    for is_shared, run in groupby(files, lambda file: file[1] is not None):
        if is_shared:
            for pieces, found in workspace.map(
                _cut_file, ((os.fspath(name), path, job) for name, path in run)
            ):
                diagnostics.merge(found)
                yield from pieces
        else:
            for piece in chain.from_iterable(
                job.splits(path, display_name(path), diagnostics) for path, _ in run
            ):
                yield _Spooled(workspace.share(_pickled(piece)), piece.pauses)


class _SplitJob(NamedTuple):
    reading: ReadOptions
    splitting: Splitting
    wanted: Projection | None
    numbered: bool
    folder: str

    def splits(self, path: PathLike, name: str, diagnostics: Diagnostics) -> Iterator[Split]:
        pieces = file_pieces(
            path, name, self.reading, self.splitting, self.wanted or Projection(), diagnostics
        )
        return (
            sound_blocks(pieces, self.reading, self.splitting, diagnostics) if self.wanted is None else pieces
        )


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


def _cut_file(name: str, path: PinnedPath, job: _SplitJob) -> tuple[list[Any], Diagnostics]:
    """Cut a plain file where it lies, and spool any other into the temporary folder."""
    diagnostics = Diagnostics(deferred=True)
    with worker_reading(path):
        pieces = _stretches(name, path, job)
        if pieces is None:
            found = job.splits(os.fspath(path), name, diagnostics)
            return [_Spooled(stored(_pickled(piece), job.folder)) for piece in found], diagnostics
        return pieces, diagnostics


def _stretches(name: str, path: PinnedPath, job: _SplitJob) -> list[_SharedSplit] | None:
    reading = job.reading
    if file_format(path, reading) not in ("lines", "jsonl") or not is_utf8(reading.encoding):
        return None
    with open(path, "rb") as file:
        start = file.read(SAMPLE_BYTES)
        if is_compressed(start):
            return None
        refuse_binary(start, name)
        if has_cr_line_ends(chain([start], iter(lambda: file.read(_PEEK_BYTES), b""))):
            return None
        field = json_field(path, name, without_boms(start), reading)
        is_sifted = reading.skip_malformed and job.wanted is None
        if field is not None and (is_sifted or ARRAY_START.match(without_boms(start))):
            return None
        if field is None and reading.format is None:
            file.seek(0)
            refuse_unless_prose(without_boms(spaced_returns(file.read(_PEEK_BYTES)))[:SAMPLE_BYTES], name)
        cuts = list(_cuts(file, job.splitting.size, job.splitting.within_lines and field is None))
        whole = _SharedSplit(b"", name, errors=reading.errors, field=field, path=path)
        stretches = [
            replace(whole, start=first, stop=last, starts_line=starts, ends_line=ends)
            for (first, starts), (last, ends) in pairwise(cuts)
        ]
        for above, below in pairwise(stretches if job.numbered else ()):
            file.seek(above.start)
            below.first_line = above.first_line + file.read(above.stop - above.start).count(b"\n")
        return stretches


def _cuts(file: Any, size: int, within_lines: bool) -> Iterator[tuple[int, bool]]:
    """Positions about `size` apart, from the file's start to its end, and whether a line starts at each."""
    end, position = os.fstat(file.fileno()).st_size, size
    yield 0, True
    while position < end:
        file.seek(position)
        window = file.read(min(size, _PEEK_BYTES))
        cut, starts_line = cut_point(window.replace(b"\r", b" "), within_lines)
        # A gap at the window's very start may follow a marker that the window does not show whole.
        if ((starts_line and cut) or cut > 4) and position + cut < end:
            yield position + cut, starts_line
            position += cut + size
        else:
            position += max(1, len(window))
    yield end, True


shared_pieces = shared_splits  # OLD
