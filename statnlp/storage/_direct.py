"""Writing a large file behind the work that makes it, without filling the page cache."""

import errno
import fcntl
import io
import mmap
import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from statnlp._parallel import submit

_BUFFER_BYTES = 1 << 22
_BUFFERS = 3
# Smaller files are cheap to cache, and are likely to be read again at once.
_CACHED_BYTES = 1 << 24


class DirectWriter(io.RawIOBase):
    """Appends to a file descriptor, which it owns.

    Full buffers go to the disk from a thread, by direct I/O where the file system has it. The final sync
    then has nothing left to wait for, and the kernel need not find a page of memory for each page of file.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="statnlp-write")
        self._writes: deque[Future[np.ndarray]] = deque()
        self._buffer = _aligned_buffer()
        self._filled = 0
        self._sent = 0

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def tell(self) -> int:
        return self._sent + self._filled

    def write(self, data: Any) -> int:
        rest = np.frombuffer(data, np.uint8)
        size = len(rest)
        while len(rest):
            part = rest[: _BUFFER_BYTES - self._filled]
            self._buffer[self._filled : self._filled + len(part)] = part
            self._filled += len(part)
            rest = rest[len(part) :]
            if self._filled == _BUFFER_BYTES:
                self._writes.append(submit(self._thread, self._write_full, self._buffer, self._sent))
                self._sent, self._filled = self._sent + _BUFFER_BYTES, 0
                all_in_use = len(self._writes) == _BUFFERS
                self._buffer = self._writes.popleft().result() if all_in_use else _aligned_buffer()
        return size

    def finish(self) -> None:
        """Hand everything written so far to the kernel."""
        while self._writes:
            self._writes.popleft().result()
        self._set_direct(False)
        write_at(self._descriptor, self._buffer[: self._filled], self._sent)
        self._sent, self._filled = self._sent + self._filled, 0

    def close(self) -> None:
        if not self.closed:
            self._thread.shutdown(cancel_futures=True)
            super().close()
            os.close(self._descriptor)

    def _write_full(self, buffer: np.ndarray, position: int) -> np.ndarray:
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


def _aligned_buffer() -> np.ndarray:
    return np.frombuffer(mmap.mmap(-1, _BUFFER_BYTES, mmap.MAP_PRIVATE), np.uint8)


def write_at(descriptor: int, data: np.ndarray, position: int) -> None:
    rest = data.view(np.uint8)
    while len(rest):
        written = os.pwrite(descriptor, rest.data, position)
        rest, position = rest[written:], position + written
