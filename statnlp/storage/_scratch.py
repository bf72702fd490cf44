"""The temporary folder, whose files vanish when the last column that uses them does."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from statnlp._lazy import imported
from statnlp.errors import FileError, _file_error
from statnlp.storage._columns import FilePart
from statnlp.storage._direct import write_at
from statnlp.storage._streams import PathLike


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
            # Renamed first, so that a worker's late task finds no folder to write into.
            with suppress(OSError):
                os.rename(self._folder, self._folder + ".done")
                self._folder += ".done"
            imported("shutil").rmtree(self._folder, ignore_errors=True)
            self._folder = None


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
    except OSError as error:
        # Not every command has -T, but all heed TMPDIR.
        is_default = parent in _default_folders()
        remedy = "choose another with " + ("TMPDIR" if is_default else "-T/--temp-dir (temp_dir=)")
        raise _file_error(error, f"cannot write in the temporary folder {parent}", remedy) from None
