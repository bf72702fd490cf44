"""Columns: one-dimensional arrays that may lie in memory, in files, or partly in each.

A column has a length and a dtype, is sliced without reading anything, and is read with `np.asarray`.
"""

import io
import mmap
import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np

from statnlp._runtime.threads import tuning
from statnlp.errors import FileError, _file_error


class FilePart(NamedTuple):
    """`size` items at byte `position` of a file. `bias` is added to each as it is read."""

    path: str | os.PathLike[str]
    position: int
    size: int
    dtype: np.dtype
    bias: int = 0

    def cut(self, skip: int, size: int) -> "FilePart":
        return FilePart(self.path, self.position + skip * self.dtype.itemsize, size, self.dtype, self.bias)

    def mapped(self) -> np.ndarray:
        """The items as stored. The mapping outlasts the file's name."""
        if isinstance(self.path, PinnedPath):
            if self.path.mapping is None:
                return np.asarray(Parts([self._replace(bias=0)], self.dtype))
            return np.frombuffer(self.path.mapping, self.dtype, self.size, self.position)
        return np.asarray(np.memmap(os.fspath(self.path), self.dtype, "r", self.position, self.size))

    def read_into(self, out: np.ndarray, descriptor: int | None) -> None:
        stored = out if out.dtype == self.dtype else np.empty(self.size, self.dtype)
        if descriptor is None:
            stored[:] = self.mapped()
        else:
            rest, position = stored.view(np.uint8).data, self.position
            while len(rest) and (count := os.preadv(descriptor, [rest], position)):
                rest, position = rest[count:], position + count
            if len(rest):
                raise FileError(f"{os.fspath(self.path)} was cut short while it was in use")
        if stored is not out:
            out[:] = stored
        if self.bias:
            out += np.array(self.bias).astype(out.dtype)


class RangePart(NamedTuple):
    """`size` consecutive numbers, which take no memory."""

    bias: int
    size: int

    def cut(self, skip: int, size: int) -> "RangePart":
        return RangePart(self.bias + skip, size)


Part = np.ndarray | FilePart | RangePart


class Parts:
    """A column that is a sequence of arrays and parts of files."""

    def __init__(self, parts: Iterable[Part], dtype: Any) -> None:
        self.parts = [part for part in parts if part.size]
        self.dtype = np.dtype(dtype)
        self._starts = [0, *accumulate(part.size for part in self.parts)]

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def nbytes(self) -> int:
        return len(self) * self.dtype.itemsize

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            at = range(len(self))[index]
            return np.asarray(self[at : at + 1])[0]
        start, stop, _ = index.indices(len(self))
        parts: list[Part] = []
        which = bisect_right(self._starts, start) - 1
        while start < stop:
            part, skip = self.parts[which], start - self._starts[which]
            size = min(part.size - skip, stop - start)
            parts.append(part[skip : skip + size] if isinstance(part, np.ndarray) else part.cut(skip, size))
            start, which = start + size, which + 1
        return concatenate_parts(parts, self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        out = np.empty(len(self), self.dtype if dtype is None else dtype)
        self.read_into(out)
        return out

    def read_into(self, out: np.ndarray) -> None:
        # A shuffle's column has thousands of small parts in one file, which is opened once for them all.
        placed = zip(self._starts, self.parts, strict=False)
        for path, run in groupby(placed, lambda pair: getattr(pair[1], "path", None)):
            with _opened(path) as descriptor:
                for start, part in run:
                    place = out[start : start + part.size]
                    if isinstance(part, FilePart):
                        part.read_into(place, descriptor)
                    elif isinstance(part, RangePart):
                        place[:] = np.arange(part.bias, part.bias + part.size, dtype=out.dtype)
                    else:
                        place[:] = part


@contextmanager
def _opened(path: str | os.PathLike[str] | None) -> Iterator[int | None]:
    """A descriptor; None where there is no file, or only its mapping is left."""
    if path is None:
        yield None
        return
    try:
        with path.opened() if isinstance(path, PinnedPath) else open(path, "rb", buffering=0) as file:
            yield None if file is None else file.fileno()
    except FileError:
        raise
    except OSError as error:
        raise _file_error(error, f"cannot read {os.fspath(path)}") from None


Column = np.ndarray | Parts


def concatenate_parts(parts: list[Part], dtype: Any) -> Column:
    if len(parts) == 1 and isinstance(parts[0], np.ndarray) and parts[0].dtype == dtype:
        return parts[0]
    return Parts(parts, dtype) if parts else np.empty(0, dtype)


def parts_of(column: Column) -> list[Part]:
    return column.parts if isinstance(column, Parts) else [column]


def concatenate(columns: Iterable[Column], dtype: Any) -> Column:
    """The columns one after another, without reading or copying them."""
    return concatenate_parts([part for column in columns for part in parts_of(column) if part.size], dtype)


def shifted(column: Column, bias: int, dtype: Any) -> Column:
    """The column with `bias` added to every item. Parts in files stay unread."""
    if isinstance(column, np.ndarray):
        return np.add(column, np.array(bias).astype(dtype), dtype=dtype, casting="unsafe")
    moved = [
        shifted(part, bias, dtype) if isinstance(part, np.ndarray) else part._replace(bias=part.bias + bias)
        for part in column.parts
    ]
    return Parts(moved, dtype)  # type: ignore[arg-type]


def chunks(column: Column, size_bytes: int = 1 << 21) -> Iterator[np.ndarray]:
    """Read a column a little at a time."""
    step = size_bytes // column.dtype.itemsize
    for start in range(0, len(column), step):
        yield np.ascontiguousarray(column[start : start + step])


def index_dtype(largest: int) -> np.dtype:
    """The type for counts or indexes up to `largest`. The last value of each type is kept to mean "none"."""
    return np.dtype(np.uint32 if largest < tuning().narrow_limit else np.uint64)


class PinnedPath(os.PathLike):
    """A path with the `status` that its file had. A `mapping` of that file outlasts its replacement."""

    def __init__(self, path: str, status: os.stat_result, mapping: mmap.mmap | None = None) -> None:
        self._path, self._status, self.mapping = path, status, mapping

    @classmethod
    def now(cls, path: str | os.PathLike[str]) -> "PinnedPath":
        return cls(os.path.join(os.getcwd(), path), os.stat(path))

    def __fspath__(self) -> str:
        return self._path

    def __reduce__(self) -> tuple[Any, ...]:
        return PinnedPath, (self._path, self._status)

    @contextmanager
    def opened(self) -> Iterator[io.FileIO | None]:
        """The file, which is checked before and after it is read; None if only its mapping is left."""
        if self.mapping is not None and not os.path.exists(self._path):
            yield None
            return
        with open(self._path, "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            if self.mapping is not None and not os.path.samestat(status, self._status):
                yield None
                return
            self._check(status)
            try:
                yield file
            finally:
                self._check(os.fstat(file.fileno()))

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """For readers that open the path themselves. A change explains any error that they find."""
        self._check(os.stat(self._path))
        try:
            yield
        finally:
            self._check(os.stat(self._path))

    def _check(self, status: os.stat_result) -> None:
        pinned = self._status
        # Another machine's mount of a folder may number its files differently.
        is_other = status.st_dev == pinned.st_dev and status.st_ino != pinned.st_ino
        if is_other or (status.st_size, status.st_mtime_ns) != (pinned.st_size, pinned.st_mtime_ns):
            raise FileError(f"{self._path} has changed since this run began; start it again")
