"""Output files that appear whole or not at all."""

import errno
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from statnlp.errors import MemoryLimitError, OptionError, _file_error
from statnlp.storage._direct import DirectWriter
from statnlp.storage._streams import COMPRESSED_SUFFIXES, PathLike


def refuse_overwriting(out: object, inputs: Iterable[object], option: str = "--out") -> None:
    """Refuse an output that would replace one of the user's texts. Whatever is not a path is passed over."""
    if isinstance(out, str | os.PathLike) and os.path.isfile(out):
        for path in inputs:
            if isinstance(path, str | os.PathLike) and os.path.exists(path) and os.path.samefile(path, out):
                raise OptionError(
                    f"{out} is also an input, and would be overwritten; choose another {option}"
                )


class Output:
    """A file that is written beside its target, then synced and renamed when its `with` block succeeds.

    Entering the block refuses a path that cannot be written, so enter it before the work starts.
    "-", pipes and devices are written directly. A suffix such as .gz compresses.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = os.fspath(path)
        self.name = "standard output" if self.path == "-" else self.path
        self._file: Any = None
        self._compressor: Any = None
        self._draft: str | None = None
        self._target: str | None = None

    @property
    def is_plain_file(self) -> bool:
        """Whether the bytes go unchanged into a regular file, which `rewrite_start` needs."""
        return self._target is not None and self._compressor is None

    def __enter__(self) -> "Output":
        try:
            with self._naming_errors():
                self._open()
        except BaseException:
            self._discard()
            raise
        return self

    def write(self, data: Any) -> int:
        with self._naming_errors():
            return (self._compressor or self._file).write(data)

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
            sys.stdout.flush()
            self._file = sys.stdout.buffer
            return
        mode = os.stat(self.path).st_mode if os.path.exists(self.path) else None
        if (mode is not None and not stat.S_ISREG(mode)) or self.path.startswith(("/dev/std", "/dev/fd/")):
            self._file = open(self.path, "ab")  # noqa: SIM115
        else:
            self._open_draft(mode)
        suffix = os.path.splitext(self.path)[1].lower()
        if suffix in COMPRESSED_SUFFIXES:
            from xopen import xopen

            # xz's default level takes 94 MB, which no memory budget allows for, and is ten times as slow.
            level = 1 if suffix == ".xz" else None
            self._compressor = xopen(self._file, "wb", level, threads=0, format=suffix[1:])

    def _open_draft(self, mode: int | None) -> None:
        if not os.path.basename(self.path):
            raise FileNotFoundError(errno.ENOENT, "the path has no file name")
        self._target = os.path.realpath(self.path)
        if mode is not None and not os.access(self._target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        with suppress(FileNotFoundError):
            os.lstat(self._target)  # Refuses a name that is too long.
        draft = os.path.join(os.path.dirname(self._target), f".statnlp-{os.urandom(6).hex()}.tmp")
        self._draft = draft  # Set first, so that whatever fails from here on removes the file.
        self._file = DirectWriter(os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666))
        if mode is not None:
            os.chmod(draft, stat.S_IMODE(mode))

    def _commit(self) -> None:
        if self._compressor is not None:
            self._compressor.close()
        if self._draft is None or self._target is None:
            self._file.flush()
            return
        self._file.finish()
        os.fsync(self._file.fileno())
        os.replace(self._draft, self._target)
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
        except OSError as error:
            remedy = "create its folder first" if error.errno == errno.ENOENT else "choose another path"
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                remedy = "free some space or choose another disk"
            if error.errno == errno.ENOMEM:
                raise MemoryLimitError(f"out of memory while writing {self.name}; free some") from None
            raise _file_error(error, f"cannot write {self.name}", remedy) from None
