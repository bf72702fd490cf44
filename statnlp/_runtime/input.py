"""Reading files, compressed or not, with errors that name them."""

import errno
import io
import mmap
import os
import re
import select
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from statnlp._runtime.lazy import imported
from statnlp._runtime.machine import claim
from statnlp.errors import InputError, StatNLPError, _file_error

PathLike = str | os.PathLike[str]

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_STARTS = {
    "gz": rb"\x1f\x8b",
    "bz2": rb"BZh.(1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # a frame, or a skippable one, as pzstd's first is
}
_ZSTD_CODES_LITERALS = 1002  # ZSTD_c_literalCompressionMode, which negative levels otherwise turn off
_READ_BYTES = 1 << 17
_USUAL_WINDOW_LOG = 23  # Every budget allows for 8 MiB, which covers both formats' default levels.
_LARGEST_WINDOW_LOG = 31
_BULK_BYTES = 1 << 12  # A writer that sends as much at once is probably not waiting for an answer.
_BULK_SECONDS = 0.05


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
                stream = io.BufferedReader(_CheckedStream(stream, name))
            if format := _compression_of(stream.peek(10)):
                packed = io.BufferedReader(_CheckedStream(stream, name))
                stream = stack.enter_context(_decompressing(packed, format, name))
        except OSError as error:
            raise _file_error(error, f"cannot read {name}") from None
        pipe = _pipe_of(stream) if by_line and not format and is_stream(path) else None
        descriptor = None if format or is_stream(path) else stream.fileno()
        yield io.BufferedReader(_CheckedStream(stream, name, descriptor, pipe))


class _CheckedStream(io.RawIOBase):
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


def display_name(path: PathLike) -> str:
    if isinstance(path, _Copy):
        return path.pipe
    return "standard input" if path == "-" else os.fspath(path)


class OpenPipe(str):
    """The name of a pipe that is open already, so that one can peek at it. `open_input` takes it over."""

    def __init__(self, path: str) -> None:
        self._opened = ExitStack()
        self.stream = self._opened.enter_context(open_input(path))


def is_stream(path: PathLike) -> bool:
    """Whether this is standard input, a pipe or a device, which can be read only once."""
    return path == "-" or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))


class _Copy(str):
    """The path of a pipe's copy. Messages call it by the pipe's name."""

    pipe: str


def spooled(pipe: str, folder: str) -> PathLike:
    """A copy of all that a pipe gives, in a new folder. It has the pipe's suffixes, which tell the format."""
    copy = _Copy(
        os.path.join(
            folder, os.path.basename(pipe).removesuffix(next(filter(pipe.endswith, COMPRESSED_SUFFIXES), ""))
        )
    )
    copy.pipe = display_name(pipe)
    os.mkdir(folder)
    with open_input(pipe) as stream, open(copy, "wb") as file:
        shutil.copyfileobj(stream, file)
    return copy


def peekable(path: PathLike) -> PathLike:
    """The path, in a form whose start `is_container` can look at without losing it."""
    return OpenPipe(os.fspath(path)) if is_stream(path) and not isinstance(path, OpenPipe) else path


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


def _compression_of(start: bytes) -> str | None:
    """The format that the first ten bytes of a file show."""
    return next((format for format, magic in _STARTS.items() if re.match(magic, start)), None)


def is_compressed(start: bytes) -> bool:
    return _compression_of(start) is not None


def _decompressing(stream: Any, format: str, name: str) -> Any:
    """A stream of all that `stream` holds. Reading raises if any of it is damaged."""
    if format != "gz":
        return io.BufferedReader(_Streams(stream, format, name))
    # With threads, xopen would use outside programs, which miss a cut file.
    return imported("xopen").xopen(stream, "rb", threads=0, format=format)


def compressing(file: Any, path: str) -> Any:
    """A stream that writes to `file` in the format of the path's suffix; None if that names none."""
    name = path.lower()
    if name.endswith(".zst"):
        zstd = _zstd()
        option = zstd.CompressionParameter
        options = {option.compression_level: 1, option.checksum_flag: True}
        if name.endswith(".arpa.zst"):
            # Most of the gain in ARPA is from coding its digits, not from repeats. Seeking fewer of those
            # makes it faster than gzip, where level 1 is slower.
            options |= {option.compression_level: -8, option.hash_log: 10, option.min_match: 7}
            options |= {option.window_log: 17, _ZSTD_CODES_LITERALS: 1}
        return zstd.ZstdFile(file, "wb", options=options)
    if not name.endswith(COMPRESSED_SUFFIXES):
        return None
    format = name.rpartition(".")[2]
    # xz's default level takes 94 MB, which no memory budget allows for, and is ten times as slow.
    return imported("xopen").xopen(file, "wb", 1 if format == "xz" else None, threads=0, format=format)


class _Streams(io.RawIOBase):
    """Compressed streams, one after another.

    Python's bz2 and lzma files end silently at padding, and at damage near a later stream's start.
    """

    def __init__(self, source: Any, format: str, name: str) -> None:
        self._source, self._format, self._name = source, format, name
        self._decoder: Any = None
        self._start = b""  # of the current stream
        self._decoded = self._window = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            data = b""
            if self._decoder is None or self._decoder.eof:
                if not (data := self._next_stream()):
                    return 0
                self._decoder = _decoder(self._format)
                self._start, self._decoded, self._window = b"", 0, 0
            elif self._decoder.needs_input and not (data := self._source.read1(_READ_BYTES)):
                raise EOFError("it ends within a stream")
            self._start += data[: 2048 - len(self._start)]
            self._claim_window(len(buffer))
            if piece := self._decoder.decompress(data, len(buffer)):
                buffer[: len(piece)] = piece
                self._decoded += len(piece)
                return len(piece)

    def _next_stream(self) -> bytes:
        data = (self._decoder and self._decoder.unused_data) or self._source.read1(_READ_BYTES)
        padding = 0
        while self._format != "zst" and data.startswith(b"\0"):
            rest = data.lstrip(b"\0")
            padding += len(data) - len(rest)
            data = rest or self._source.read1(_READ_BYTES)
        if self._format == "xz" and padding % 4:
            raise ValueError("its padding is not a multiple of four bytes")
        return data

    def _claim_window(self, coming: int) -> None:
        """A decoder keeps its latest output, up to a size that the stream's header gives."""
        if self._format != "bz2" and self._decoded > 1 << _USUAL_WINDOW_LOG:
            self._window = self._window or _window(self._format, self._start)
            if self._window > 1 << _USUAL_WINDOW_LOG:
                what = f"the {self._window >> 20}M compression window of {self._name}"
                claim("a compression window", min(self._window, self._decoded + coming), what)


def _window(format: str, start: bytes) -> int:
    """The least power of two that a decoder accepts as its limit for a stream that starts so."""
    for log in range(_USUAL_WINDOW_LOG, _LARGEST_WINDOW_LOG):
        with suppress(Exception):  # Each library has an error class of its own.
            _decoder(format, log).decompress(start, 1)
            return 1 << log
    return 1 << _LARGEST_WINDOW_LOG


def _decoder(format: str, window_log: int = _LARGEST_WINDOW_LOG) -> Any:
    if format == "bz2":
        return imported("bz2").BZ2Decompressor()
    if format == "xz":
        lzma = imported("lzma")
        return lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=(1 << window_log) + (1 << 20))
    zstd = _zstd()
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: window_log})


def _zstd() -> Any:
    return imported("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
