"""Building columns: in memory while the pool lasts, and then in the temporary folder."""

import errno
import os
import re
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from statnlp._runtime.columns import Column, FilePart, Part, Parts, concatenate_parts, parts_of, shifted
from statnlp._runtime.input import PathLike
from statnlp._runtime.lazy import imported
from statnlp._runtime.machine import HUGE_PAGE, MIB, fresh_pages
from statnlp._runtime.output import write_at
from statnlp.errors import FileError, _file_error


class ColumnBuilder:
    """Joins pieces into a column.

    `capacity` is the most items that are expected. Any more are held in further arrays.
    """

    def __init__(
        self, dtype: Any, capacity: int, pool: "MemoryPool", scratch: "Scratch", writes: "WriteBehindQueue"
    ) -> None:
        self._dtype, self._capacity = np.dtype(dtype), capacity
        self._pool, self._scratch, self._writes = pool, scratch, writes
        self._parts: list[Part] = []
        self._array, self._filled = np.empty(0, dtype), 0
        self._file: ScratchFile | None = None
        self._file_size = 0
        self._size = 0
        self._is_charged = False

    def __len__(self) -> int:
        return self._size

    def overwrite(self, spent: Column) -> None:
        """Build in the memory of `spent`, if it suits. Its items must be read before they are replaced."""
        is_array = isinstance(spent, np.ndarray) and spent.flags.writeable
        if is_array and len(spent) == self._capacity and spent.dtype.itemsize == self._dtype.itemsize:
            self._array, self._is_charged = np.asarray(spent).view(self._dtype), True

    def append(self, piece: Column, bias: int = 0) -> None:
        """Add `piece`, which must not change afterwards, with `bias` added to each item."""
        if not len(piece):
            return
        if isinstance(piece, Parts):
            self._close_array()
            self._parts += parts_of(shifted(piece, bias, self._dtype) if bias else piece)
        elif self._file is None and self._make_room(len(piece)):
            place = self._array[self._filled : self._filled + len(piece)]
            self._writes.add(partial(_copy, piece, bias, place), piece.nbytes)
            self._filled += len(piece)
        else:
            self._spill(np.asarray(shifted(piece, bias, self._dtype) if bias else piece, self._dtype))
        self._size += len(piece)

    def finish(self) -> Column:
        self._writes.finish()
        self._close_array()
        parts, self._parts, self._file = self._parts, [], None
        return concatenate_parts(parts, self._dtype)

    def evict(self) -> None:
        """Move what has been added so far to the file, to free its memory."""
        self._close_array()
        parts, self._parts = self._parts, []
        self._writes.finish()
        for part in parts:
            if isinstance(part, np.ndarray):
                self._spill(part)
            else:
                self._parts.append(part)
        self._writes.finish()

    def _make_room(self, size: int) -> bool:
        if self._filled + size > len(self._array):
            self._close_array()
            room = (self._pool.limit - self._pool.held) // self._dtype.itemsize
            if size > room:
                return False
            expected = self._capacity - self._size if self._capacity >= self._size + size else self._size
            self._array = self._pool.allocate(max(size, min(expected, room)), self._dtype)
        return self._is_charged or self._pool.charge(self._array, self._filled + size)

    def _close_array(self) -> None:
        if self._filled:
            self._parts.append(self._array[: self._filled])
        self._array, self._filled, self._is_charged = np.empty(0, self._dtype), 0, False

    def _spill(self, piece: np.ndarray) -> None:
        self._close_array()
        self._file = self._file or ScratchFile(new_path(self._scratch.folder))
        part = FilePart(self._file, self._file_size, len(piece), piece.dtype)
        self._writes.add(partial(write_part, self._file, self._file_size, piece), piece.nbytes)
        self._file_size += piece.nbytes
        last = self._parts[-1] if self._parts else None
        if isinstance(last, FilePart) and last.path is self._file:
            self._parts[-1] = last._replace(size=last.size + part.size)
        else:
            self._parts.append(part)


def _copy(piece: np.ndarray, bias: int, place: np.ndarray) -> None:
    place[:] = piece
    if bias:
        place += np.array(bias).astype(place.dtype)


class MemoryPool:
    """The bytes that columns may hold in memory."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._held: dict[int, int] = {}

    @property
    def held(self) -> int:
        return sum(list(self._held.values()))

    def allocate(self, size: int, dtype: Any) -> np.ndarray:
        """Zeros that take no memory until they are written, and that `charge` can be told about."""
        size_bytes = size * np.dtype(dtype).itemsize
        if size_bytes < MIB // 4:
            array = np.zeros(size, dtype)
        else:
            array = np.frombuffer(fresh_pages(size_bytes, huge=size_bytes >= 2 * HUGE_PAGE), dtype, size)
        weakref.finalize(array, self._held.pop, id(array), None)
        return array

    def charge(self, array: np.ndarray, used: int, limit: int | None = None) -> bool:
        """Record that the first `used` items of an allocated array are in use, if the limit allows."""
        size = min(array.nbytes, used * array.itemsize + (HUGE_PAGE if array.nbytes >= 2 * HUGE_PAGE else 0))
        if self.held - self._held.get(id(array), 0) + size > (self.limit if limit is None else limit):
            return False
        self._held[id(array)] = size
        return True


class WriteBehindQueue:
    """Copies and writes that are still to be made.

    Most of their cost is the first touch of fresh memory, which would hold up the one collecting thread.
    """

    def __init__(self, limit: int = 0) -> None:
        self._limit = limit  # in bytes; past it, the caller does the work
        self._waiting: deque[tuple[Callable[[], object], int]] = deque()
        self._waiting_bytes = self._unfinished = 0
        self._failure: BaseException | None = None
        self._changed = threading.Condition()

    def add(self, store: Callable[[], object], size: int) -> None:
        with self._changed:
            self._waiting.append((store, size))
            self._waiting_bytes += size
            self._unfinished += 1
        if self._waiting_bytes > self._limit:
            self.work()

    def work(self) -> None:
        while True:
            with self._changed:
                if not self._waiting:
                    return
                store, size = self._waiting.popleft()
                self._waiting_bytes -= size
            try:
                store()
            except BaseException as error:
                self._failure = error
                raise
            finally:
                with self._changed:
                    self._unfinished -= 1
                    self._changed.notify_all()

    def finish(self) -> None:
        """Return once everything has been stored."""
        self.work()
        with self._changed:
            self._changed.wait_for(lambda: not self._unfinished)
        if self._failure is not None:
            raise self._failure


class Scratch:
    """A folder of its own within `parent`, made when it is first needed."""

    def __init__(self, parent: PathLike | None) -> None:
        self._parent = None if parent is None else os.path.abspath(parent)
        self._folder: str | None = None

    def __enter__(self) -> "Scratch":
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    @property
    def folder(self) -> str:
        if self._folder is None:
            self._parent = self._parent or default_temp_dir()
            with scratch_errors(self._parent):
                self._folder = imported("tempfile").mkdtemp(prefix="statnlp-", dir=self._parent)
        return self._folder

    def remove(self) -> None:
        if self._folder is not None:
            shutil = imported("shutil")
            shutil.rmtree(self._folder, ignore_errors=True)
            with suppress(OSError):  # If a worker's late task has written there, the next finds no folder.
                os.rename(self._folder, self._folder + ".done")
                shutil.rmtree(self._folder + ".done")
            self._folder = None


class ScratchFile(os.PathLike):
    """A path that deletes its file. Another process gets just the path."""

    def __init__(self, path: str) -> None:
        self._path, self._owner = path, os.getpid()

    def __fspath__(self) -> str:
        return self._path

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self._path,)

    def __del__(self) -> None:
        if os.getpid() == self._owner:
            with suppress(OSError):
                os.unlink(self._path)


def default_temp_dir() -> str:
    """The system's temporary folder, unless that is held in memory, where spilling would free nothing."""
    usual, *others = _default_folders()
    for folder in (usual, *(other for other in others if os.access(other, os.W_OK | os.X_OK))):
        if not _is_in_memory(folder):
            return folder
    raise FileError(
        errno.ENOSPC, f"the temporary folder {usual} is held in memory; set TMPDIR to a folder on a disk"
    )


def _default_folders() -> tuple[str, ...]:
    return imported("tempfile").gettempdir(), "/var/tmp", os.path.expanduser("~")


def _is_in_memory(folder: str) -> bool:
    with suppress(OSError), open("/proc/self/mountinfo", "rb") as mounts:
        device = os.stat(folder).st_dev
        mount = rb"^\d+ \d+ %d:%d .* - (tmpfs|ramfs) " % (os.major(device), os.minor(device))
        return re.search(mount, mounts.read(), re.MULTILINE) is not None
    return False


def new_path(folder: str) -> str:
    return os.path.join(folder, os.urandom(10).hex())


def write_part(path: PathLike, position: int, array: np.ndarray) -> FilePart:
    with scratch_errors(os.path.dirname(os.path.dirname(path))):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            write_at(descriptor, np.ascontiguousarray(array), position)
        finally:
            os.close(descriptor)
    return FilePart(path, position, len(array), array.dtype)


@contextmanager
def scratch_errors(parent: str) -> Iterator[None]:
    try:
        yield
    except FileError:  # It names its own file, such as an input that is being copied.
        raise
    except OSError as error:
        # Not every job takes `temp_dir`, but all heed TMPDIR.
        is_default = parent in _default_folders()
        remedy = "choose another with " + ("TMPDIR" if is_default else "`temp_dir`")
        raise _file_error(error, f"cannot write in the temporary folder {parent}", remedy) from None
