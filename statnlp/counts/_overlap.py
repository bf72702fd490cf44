"""Keeping held-out files out of the training text."""

import io
import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from statnlp.errors import OptionError
from statnlp.storage._streams import PathLike, is_stream, open_input
from statnlp.text._corpus import as_source
from statnlp.text._source import TextSource

_START_BYTES, _PIECE_BYTES = 1 << 12, 1 << 20


def without_files(corpus: TextSource, heldout: Any) -> TextSource | None:
    """The corpus without the files of `heldout`, under any name, and their copies. None if none remains."""
    held = _files(heldout)
    if not corpus.paths or not held:
        return corpus
    if len({(each.reading.field or "text").casefold() for each in (corpus, as_source(heldout))}) > 1:
        return corpus  # Another column is another text.
    identities = set(map(_identity, held)) - {None}
    starts: dict[bytes, list[PathLike]] = {}
    for path in held:
        if not is_stream(path):
            starts.setdefault(_start(path), []).append(path)

    def is_held(path: PathLike) -> bool:
        if _identity(path) in identities:
            return True
        return not is_stream(path) and any(_is_copy(path, other) for other in starts.get(_start(path), ()))

    paths = [path for path in corpus.paths if not is_held(path)]
    return corpus.with_paths(paths) if paths else None


def nothing_remains(name: str) -> OptionError:
    return OptionError(
        f"all of the training text ({name}) is also held out, so none remains to train on; "
        "hold out other text, or none"
    )


def _files(text: Any) -> Sequence[PathLike]:
    if isinstance(text, io.IOBase):
        name = getattr(text, "name", None)
        return [name] if isinstance(name, str) and os.path.isfile(name) else []
    source = as_source(text, training=True)
    if source.paths:
        source.size()  # Refuses a missing file.
    return source.paths


def _identity(path: PathLike) -> tuple[int, int] | None:
    with suppress(OSError, ValueError, AttributeError):
        status = os.stat(sys.stdin.fileno() if path == "-" else path)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _start(path: PathLike) -> bytes:
    with open_input(path) as stream:
        return stream.read(_START_BYTES)


def _is_copy(path: PathLike, other: PathLike) -> bool:
    with open_input(path) as first, open_input(other) as second:
        while (piece := first.read(_PIECE_BYTES)) == second.read(_PIECE_BYTES):
            if not piece:
                return True
    return False
