"""Output files that appear whole or not at all, and are written behind the work that makes them."""

import errno
import fcntl
import io
import os
import re
import stat
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import numpy as np

from statnlp._runtime.input import PathLike, compressing
from statnlp._runtime.machine import HUGE_PAGE, fresh_pages
from statnlp._runtime.terminal import Terminal
from statnlp._runtime.threads import submit
from statnlp.errors import FileError, MemoryLimitError, OptionError, _file_error, _warn

_BUFFER_BYTES = HUGE_PAGE  # From small pages, a direct write takes up to three times as long.
_THREADS, _BUFFERS = 2, 4
_RUN_BUFFERS = 8  # how often one task fills its buffer from a long array
# Smaller files are cheap to cache, and are likely to be read again at once.
_CACHED_BYTES = 1 << 24
_UNSYNCED_BYTES = 1 << 23  # A disk may take no writes while it syncs, so each sync is kept short.
_ACLS = ("system.posix_acl_access", "system.nfs4_acl")

_Copies = list[tuple[np.ndarray, np.ndarray]]  # where to, and what


class Output:
    """A file that is written beside its target, then synced and renamed when its `with` block succeeds.

    Entering the block refuses a path that cannot be written, so enter it before the work starts.
    "-", pipes and devices are written directly, and a terminal gets control characters as escapes.
    A suffix such as .gz compresses, unless `compress` is false. A `name` stands for the path in messages and
    gives that suffix. Each `FileError` has the path as its `filename`.
    """

    def __init__(self, path: PathLike, compress: bool = True, *, name: str | None = None) -> None:
        self.path, self._compress = os.fspath(path), compress
        self.name = name or ("standard output" if self.path == "-" else self.path)
        self._file: Any = None
        self._compressor: Any = None
        self._draft: str | None = None
        self._target: str | None = None

    @property
    def is_plain_file(self) -> bool:
        """Whether the bytes go unchanged into a regular file that allows `rewrite_start`."""
        return isinstance(self._file, _DirectWriter) and self._compressor is None

    def __enter__(self) -> "Output":
        try:
            with self._naming_errors():
                self._open()
        except BaseException:
            self._discard()
            raise
        return self

    def write(self, data: Any) -> int:
        """Any buffer of bytes. A NumPy array is not copied, so it must not change afterwards."""
        with self._naming_errors():
            if not self.is_plain_file:
                data = memoryview(data)
            return (self._compressor or self._file).write(data)

    def flush(self) -> None:
        """Let the reader of a pipe or a device have what was written."""
        if self._draft is None:
            with self._naming_errors():
                self._file.flush()

    def rewrite_start(self, data: bytes) -> None:
        """Replace the file's first bytes. Nothing more can be written afterwards."""
        with self._naming_errors():
            self._file.finish()
            os.pwrite(self._file.fileno(), data, 0)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                with self._naming_errors():
                    self._commit()
        finally:
            self._discard()

    def _open(self) -> None:
        if self.path == "-":
            if sys.stdout is None:
                raise OSError(errno.EBADF, "it is closed")
            sys.stdout.flush()
            self._file = Terminal.around(sys.stdout.buffer)
            return
        old = os.stat(self.path) if os.path.exists(self.path) else None
        if (old and not stat.S_ISREG(old.st_mode)) or self.path.startswith(("/dev/std", "/dev/fd/")):
            self._file = Terminal.around(open(self.path, "ab"))  # noqa: SIM115
        else:
            self._open_draft(old)
        self._compressor = compressing(self._file, self.name) if self._compress else None

    def _open_draft(self, old: os.stat_result | None) -> None:
        if not os.path.basename(self.path):
            raise FileNotFoundError(errno.ENOENT, "the path has no file name")
        self._target = os.path.realpath(self.path)
        if old:
            check_replaceable(self._target, old)
        with suppress(FileNotFoundError):
            os.lstat(self._target)  # Refuses a name that is too long.
        folder = os.path.dirname(self._target)
        can_seek = _try_folder(folder, os.stat(folder).st_dev)
        self._draft = _draft_in(folder)  # Set first, so that whatever fails from here on removes the file.
        descriptor = _create(self._draft, 0o600 if old else 0o666)
        self._file = _DirectWriter(descriptor) if can_seek else open(descriptor, "wb")  # noqa: SIM115

    def _commit(self) -> None:
        if self._compressor is not None:
            self._compressor.close()
        if isinstance(self._file, _DirectWriter):
            self._file.finish()
        self._file.flush()
        if self._draft is None or self._target is None:
            return
        inherit_permissions(self._file.fileno(), self._target, self.name)
        os.fsync(self._file.fileno())
        self._file.close()  # A mount of an object store uploads the file now, and may fail.
        try:
            os.replace(self._draft, self._target)
        except OSError as error:
            kept, self._draft = self._draft, None
            remedy = f"the result is kept as {kept}" if os.path.exists(kept) else ""
            raise _file_error(error, f"cannot replace {self.name}", remedy) from None
        self._draft = None
        with suppress(OSError):  # Some file systems cannot sync a folder.
            folder = os.open(os.path.dirname(self._target), os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def _discard(self) -> None:
        if self._draft is not None:
            with suppress(OSError):
                os.unlink(self._draft)
        for stream in (self._compressor, None if self.path == "-" else self._file):
            if stream is not None:
                with suppress(OSError, ValueError):
                    stream.close()

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except FileError as error:
            error.filename = self.path
            raise
        except OSError as error:
            remedy = "create its folder first" if error.errno == errno.ENOENT else "choose another path"
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                remedy = "free some space or choose another disk"
            if error.errno == errno.ENOMEM:
                raise MemoryLimitError(f"out of memory while writing {self.name}; free some") from None
            failure = _file_error(error, f"cannot write {self.name}", remedy)
            failure.filename = self.path
            raise failure from None


class Meter(Output):
    """Finds the `size` that the file would have, after any compression, and writes nothing."""

    def _open(self) -> None:
        self._file = _ByteCounter()
        self._compressor = compressing(self._file, self.name)

    @property
    def size(self) -> int:
        return self._file.size


class _ByteCounter(io.RawIOBase):
    size = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.size += (count := memoryview(data).nbytes)
        return count


def _draft_in(folder: str) -> str:
    return os.path.join(folder, f".statnlp-{os.urandom(6).hex()}.tmp")


def _create(path: str, mode: int) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)


@lru_cache(64)  # On a mount of an object store, each step is a round trip.
def _try_folder(folder: str, device: int) -> bool:
    """Whether its files may be written out of order, which mounts of object stores forbid.

    A folder in which a draft could not be renamed is refused. `device` tells a later mount there apart.
    """
    written, named, renamed = trials = [_draft_in(folder) for _ in range(3)]
    try:
        os.close(_create(named, 0o600))
        try:
            os.rename(named, renamed)
        except OSError as error:
            raise OSError(error.errno, f"files in its folder cannot be renamed ({error.strerror})") from None
        with suppress(OSError), open(_create(written, 0o600), "wb") as file:
            os.pwrite(file.fileno(), b"1", 0)
            os.pwrite(file.fileno(), b"2", 0)
            return True
        return False
    finally:
        for path in trials:
            with suppress(OSError):
                os.unlink(path)


def refuse_overwriting(out: object, inputs: Iterable[object], option: str = "`out`") -> None:
    """Refuse an output that would replace an input. `option` names it, as the message should."""
    if is_an_input(out, inputs):
        raise OptionError(f"{out} is also an input, and would be overwritten; choose another {option}")


def is_an_input(out: object, inputs: Iterable[object]) -> bool:
    """Whether the file `out` is one of `inputs`, or lies in one. Whatever is not a path is passed over."""
    if not isinstance(out, str | os.PathLike) or out == "-" or not os.path.isfile(out):
        return False
    target = os.stat(out)
    return any(isinstance(path, str | os.PathLike) and _holds(path, target, set()) for path in inputs)


def _holds(path: PathLike, file: os.stat_result, seen: set[tuple[int, int]]) -> bool:
    """Whether the input `path` is this file, or a folder that has it at any depth."""
    with suppress(OSError, ValueError, AttributeError):  # Its reader will say what is wrong with it.
        status = os.stat(sys.stdin.fileno() if path == "-" else path)
        if not stat.S_ISDIR(status.st_mode) or (status.st_dev, status.st_ino) in seen:
            return os.path.samestat(status, file)
        seen.add((status.st_dev, status.st_ino))  # Links may form a loop.
        names = (name for name in os.listdir(path) if not name.startswith("."))
        return any(_holds(os.path.join(path, name), file, seen) for name in names)
    return False


def inherit_permissions(draft: int | str, target: str, name: str) -> None:
    """Give a draft the owner, group, permissions and ACL of the file that it replaces, or narrower ones."""
    try:
        old = os.stat(target)
    except FileNotFoundError:
        return
    with suppress(OSError):  # Any member may set a file's group.
        os.chown(draft, -1, old.st_gid)
    acls, mode = _acls(target), stat.S_IMODE(old.st_mode)
    keeps_group = os.stat(draft).st_gid == old.st_gid
    if not _set_acls(draft, acls if keeps_group else {}) or (acls and not keeps_group):
        mode &= 0o700
    elif not keeps_group:  # People move between "group" and "others", so both get what both had.
        mode = mode & 0o700 | (mode >> 3 & mode & 0o7) * 0o11
    with suppress(OSError):  # CIFS and WSL's drives refuse. The draft then stays as it was made.
        os.chmod(draft, mode)
    with suppress(OSError):  # Only root may give a file away.
        os.chown(draft, old.st_uid, -1)
    new = os.stat(draft)
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        _warn(
            f"{name} passes from owner and group {old.st_uid}:{old.st_gid} to "
            f"{new.st_uid}:{new.st_gid}, as you may not set those; restore them with chown"
        )


def _acls(file: str | int) -> dict[str, bytes]:
    with suppress(OSError, AttributeError):  # Only Linux has these calls, and not on every file system.
        return {name: os.getxattr(file, name) for name in os.listxattr(file) if name in _ACLS}
    return {}


def _set_acls(file: int | str, acls: dict[str, bytes]) -> bool:
    """Whether the file then has just these. It may have come with others, from its folder."""
    try:
        for name in _acls(file).keys() - acls.keys():
            os.removexattr(file, name)
        for name, value in acls.items():
            os.setxattr(file, name, value)
    except OSError:
        return False
    return True


def check_replaceable(target: str, old: os.stat_result) -> None:
    """Raise now what the final rename is known to raise."""
    if not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    folder = os.stat(os.path.dirname(target))
    if folder.st_mode & stat.S_ISVTX and os.geteuid() not in (0, old.st_uid, folder.st_uid):
        raise PermissionError(errno.EPERM, "in a sticky folder, only its owner may replace it")
    if _is_mounted(target):
        raise OSError(errno.EBUSY, "it is mounted on its own, not with its folder, and cannot be replaced")


def _is_mounted(path: str) -> bool:
    """`os.path.ismount` misses a file that is bound from the same file system."""
    escaped = re.sub(rb"[ \t\n\\]", lambda match: b"\\%03o" % ord(match[0]), os.fsencode(path))
    with suppress(OSError), open("/proc/self/mountinfo", "rb") as mounts:
        return any(line.split(b" ")[4] == escaped for line in mounts)
    return False


class _DirectWriter(io.RawIOBase):
    """Appends to a file descriptor, which it owns.

    Threads complete each buffer and send it to the disk, by direct I/O where the file system has it, so the
    kernel need not find a page for each of the file's. Another syncs what has been sent, since a disk has a
    cache of its own. The final sync then has little left to wait for.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._threads = ThreadPoolExecutor(_THREADS + 1, thread_name_prefix="statnlp-write")
        self._writes: deque[Future[np.ndarray]] = deque()
        self._buffer = _aligned_buffer(huge=False)  # Most files never fill it.
        self._copies: _Copies = []  # into the buffer, and not made yet
        self._filled = 0
        self._sent = self._tasks = self._synced = 0
        self._sync: Future[None] | None = None

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def tell(self) -> int:
        return self._sent + self._filled

    def write(self, data: Any) -> int:
        """An array is not copied, so it must not change afterwards."""
        rest = np.frombuffer(data, np.uint8)
        size = len(rest)
        can_wait = isinstance(data, np.ndarray | bytes) and size > 1 << 12
        while len(rest):
            if can_wait and not self._filled and (buffers := min(len(rest) // _BUFFER_BYTES, _RUN_BUFFERS)):
                self._send(self._write_run, rest[: buffers * _BUFFER_BYTES], buffers)
                rest = rest[buffers * _BUFFER_BYTES :]
                continue
            part = rest[: _BUFFER_BYTES - self._filled]
            place = self._buffer[self._filled : self._filled + len(part)]
            if can_wait:
                self._copies.append((place, part))
            else:
                place[:] = part
            self._filled += len(part)
            rest = rest[len(part) :]
            if self._filled == _BUFFER_BYTES:
                self._send(self._write_full, self._copies)
        return size

    def finish(self) -> None:
        """Hand everything written so far to the kernel."""
        while self._writes:
            self._writes.popleft().result()
        if self._sync:
            self._sync.result()  # The kernel reports a failed write to one sync only.
        self._set_direct(False)
        _make(self._copies)
        write_at(self._descriptor, self._buffer[: self._filled], self._sent)
        self._sent, self._filled = self._sent + self._filled, 0

    def close(self) -> None:
        if not self.closed:
            self._threads.shutdown(cancel_futures=True)
            super().close()
            os.close(self._descriptor)

    def _send(self, write: Callable[[np.ndarray, Any, int], np.ndarray], data: Any, buffers: int = 1) -> None:
        self._writes.append(submit(self._threads, write, self._buffer, data, self._sent))
        self._copies, self._sent, self._filled = [], self._sent + buffers * _BUFFER_BYTES, 0
        self._tasks += 1
        self._sync_behind()
        all_in_use = len(self._writes) == _BUFFERS
        self._buffer = self._writes.popleft().result() if all_in_use else _aligned_buffer(huge=True)
        if self._tasks == _BUFFERS:
            self._buffer = _aligned_buffer(huge=True)  # in place of the first one

    def _sync_behind(self) -> None:
        if self._sent < self._synced + _UNSYNCED_BYTES or (self._sync and not self._sync.done()):
            return
        if self._sync:
            self._sync.result()
        self._sync, self._synced = submit(self._threads, os.fsync, self._descriptor), self._sent

    def _write_run(self, buffer: np.ndarray, run: np.ndarray, position: int) -> np.ndarray:
        for at in range(0, len(run), _BUFFER_BYTES):
            self._write_full(buffer, [(buffer, run[at : at + _BUFFER_BYTES])], position + at)
        return buffer

    def _write_full(self, buffer: np.ndarray, copies: _Copies, position: int) -> np.ndarray:
        _make(copies)
        if position == _CACHED_BYTES:
            self._set_direct(True)
        try:
            write_at(self._descriptor, buffer, position)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            self._set_direct(False)  # The file system took the flag but not the write.
            write_at(self._descriptor, buffer, position)
        return buffer

    def _set_direct(self, direct: bool) -> None:
        with suppress(OSError):
            fcntl.fcntl(self._descriptor, fcntl.F_SETFL, getattr(os, "O_DIRECT", 0) if direct else 0)


def _aligned_buffer(huge: bool) -> np.ndarray:
    return np.frombuffer(fresh_pages(_BUFFER_BYTES, huge), np.uint8)


def _make(copies: _Copies) -> None:
    while copies:
        np.copyto(*copies.pop())


def write_at(descriptor: int, data: np.ndarray, position: int) -> None:
    rest = data.view(np.uint8)
    while len(rest):
        written = os.pwrite(descriptor, rest.data, position)
        rest, position = rest[written:], position + written
