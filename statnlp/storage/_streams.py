"""Reading files, compressed or not, with errors that name them."""

import errno
import io
import mmap
import os
import select
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from statnlp.errors import InputError, StatNLPError, _file_error
from statnlp.storage._compression import compression_of, decompressing

PathLike = str | os.PathLike[str]

_BULK_BYTES = 1 << 12  # A writer that sends as much at once is probably not waiting for an answer.
_BULK_SECONDS = 0.05


def display_name(path: PathLike) -> str:
    return "standard input" if path == "-" else os.fspath(path)


class _Reader(io.RawIOBase):
    """Turns what the decompressors raise into statnlp's errors.

    The first read is for those who peek: it is a full one or, from a `pipe`, one that holds a line.
    """

    def __init__(
        self, stream: Any, name: str, descriptor: int | None = None, pipe: int | None = None
    ) -> None:
        self._stream, self._name, self.descriptor, self.pipe = stream, name, descriptor, pipe
        self._read = stream.readinto if pipe is None else self._first_line

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._read(buffer)
        except (StatNLPError, MemoryError):
            raise
        except Exception as error:  # Each decompressor has an error class of its own.
            if isinstance(error, OSError) and error.errno:
                raise _file_error(error, f"cannot read {self._name}") from None
            raise InputError(
                f"{self._name}: the compressed data is cut short or damaged ({error}); copy the file again"
            ) from None
        if isinstance(self._stream, io.BufferedReader):
            # readinto misses a signal that comes between two of its system calls, and waits on an idle pipe.
            self._read = self._stream.readinto1 if self.pipe is None else self._arrived
        return count

    def _arrived(self, buffer: Any) -> int:
        """Unlike `readinto1`, this does not wait for more where it has something to give."""
        data = self._stream.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _first_line(self, buffer: Any) -> int:
        view, size = memoryview(buffer), 0
        while size < len(view) and b"\n" not in bytes(view[:size]) and (count := self._arrived(view[size:])):
            size += count
        return size


class OpenPipe(str):
    """The name of a pipe that is open already, so that one can peek at it. `open_input` takes it over."""

    def __init__(self, path: str) -> None:
        self._opened = ExitStack()
        self.stream = self._opened.enter_context(open_input(path))


def is_stream(path: PathLike) -> bool:
    """Whether this is standard input, a pipe or a device, which can be read only once."""
    return path == "-" or (os.path.exists(path) and not os.path.isfile(path))


def peekable(path: PathLike) -> PathLike:
    """The path, in a form whose start `is_container` can look at without losing it."""
    return OpenPipe(os.fspath(path)) if is_stream(path) and not isinstance(path, OpenPipe) else path


@contextmanager
def open_input(path: PathLike, by_line: bool = False) -> Iterator[io.BufferedReader]:
    """Open a file, a pipe or "-" as a stream of decompressed bytes.

    With `by_line`, a peek waits for no more than a pipe's first line, and `arrivals` can follow the pipe.
    """
    if isinstance(path, OpenPipe) and not path.stream.closed:
        with path._opened, path.stream:
            yield path.stream
        return
    name = display_name(path)
    with ExitStack() as stack:
        try:
            if path == "-" and sys.stdin is None:
                raise OSError(errno.EBADF, "it is closed")
            stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            if not hasattr(stream, "peek"):
                stream = io.BufferedReader(_Reader(stream, name))
            if format := compression_of(stream.peek(10)):
                packed = io.BufferedReader(_Reader(stream, name))
                stream = stack.enter_context(decompressing(packed, format, name))
        except OSError as error:
            raise _file_error(error, f"cannot read {name}") from None
        pipe = _pipe_of(stream) if by_line and not format and is_stream(path) else None
        descriptor = None if format or is_stream(path) else stream.fileno()
        yield io.BufferedReader(_Reader(stream, name, descriptor, pipe))


def _pipe_of(stream: Any) -> int | None:
    with suppress(OSError):  # Standard input may have been replaced by a stream in memory.
        return stream.fileno()
    return None


class Paused(bytes):
    """What a pipe's writer sent before it paused. It may be waiting for the answer."""


def arrivals(stream: Any, size: int) -> Iterator[bytes]:
    """Reads of `size` bytes. A pipe that was opened `by_line` gives fewer, as `Paused`, when it runs dry."""
    if (pipe := getattr(getattr(stream, "raw", None), "pipe", None)) is None:
        yield from iter(lambda: stream.read(size), b"")
        return
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    # A read larger than the streams' buffers empties them, so that only the pipe itself can hold more.
    while data := stream.read1(1 << 18):
        parts, held, deadline = [data], len(data), time.monotonic() + _BULK_SECONDS
        while True:
            patience = max(0, deadline - time.monotonic()) if held >= _BULK_BYTES else 0
            if not poll.poll(1000 * patience):
                yield Paused(b"".join(parts))
                break
            if held >= size:
                yield b"".join(parts)
                break
            if not (data := stream.read1(1 << 18)):  # A terminal says so only once.
                yield b"".join(parts)
                return
            parts.append(data)
            held += len(data)


def random_access(stream: Any, name: str) -> Callable[[int, int], bytes] | None:
    """If `open_input` gave an uncompressed file, a `read(position, size)` that any thread may call."""
    if (descriptor := getattr(getattr(stream, "raw", None), "descriptor", None)) is None:
        return None

    def read(position: int, size: int) -> bytes:
        try:
            return os.pread(descriptor, size, position)
        except OSError as error:
            raise _file_error(error, f"cannot read {name}") from None

    return read


def starts_with(path: PathLike, signature: bytes) -> bool:
    """Whether the path is a file that starts so as it lies on disk: neither a pipe nor compressed."""
    if path == "-" or not os.path.isfile(path):
        return False
    with suppress(OSError), open(path, "rb") as file:
        return file.read(len(signature)) == signature
    return False


def map_file(path: PathLike, name: str) -> tuple[mmap.mmap, os.stat_result]:
    """A file mapped for reading, and its status at that moment."""
    try:
        with open(path, "rb") as file:
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            status = os.fstat(file.fileno())
    except OSError as error:
        raise _file_error(error, f"cannot map {name}") from None
    with suppress(AttributeError, OSError):
        mapping.madvise(mmap.MADV_HUGEPAGE)
    return mapping, status
