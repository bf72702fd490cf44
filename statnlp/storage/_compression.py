"""gzip, bzip2, xz and zstd: telling them by content, reading every stream of a file, and writing them."""

import io
import re
import sys
from contextlib import suppress
from typing import Any

from statnlp._lazy import imported
from statnlp.storage._needs import need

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


def compression_of(start: bytes) -> str | None:
    """The format that the first ten bytes of a file show."""
    return next((format for format, magic in _STARTS.items() if re.match(magic, start)), None)


def is_compressed(start: bytes) -> bool:
    return compression_of(start) is not None


def decompressing(stream: Any, format: str, name: str) -> Any:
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
            self._allow_for_window(len(buffer))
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

    def _allow_for_window(self, coming: int) -> None:
        """A decoder keeps its latest output, up to a size that the stream's header gives."""
        if self._format != "bz2" and self._decoded > 1 << _USUAL_WINDOW_LOG:
            self._window = self._window or _window(self._format, self._start)
            if self._window > 1 << _USUAL_WINDOW_LOG:
                what = f"the {self._window >> 20}M compression window of {self._name}"
                need("window", min(self._window, self._decoded + coming), what, self._window)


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
