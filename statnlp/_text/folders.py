"""The files in a folder."""

import os
import re
from collections.abc import Iterator

from statnlp._text.files import named_format
from statnlp._text.tables.parquet import is_parquet
from statnlp.errors import InputError, _file_error

_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__")
# What Spark, Hadoop and dataset hubs put beside shards.
_MARKER = re.compile(
    r"_SUCCESS|_(common_)?metadata|_(started|committed)_\d+"
    r"|(?i:(md5|sha\d+|check)sums?(\.txt)?|.*\.(md5|sha\d+)(sum)?)"
)
_COMPANION = re.compile(r"(readme|licen[cs]e)(\.\w+)?|dataset_infos?\.json", re.IGNORECASE)


def folder_files(folder: str) -> Iterator[str]:
    """The paths of the files at any depth, in order, without what systems and tools leave there unasked."""

    def refuse(error: OSError) -> None:
        raise _file_error(error, f"cannot read {error.filename}") from None

    entered = {os.path.realpath(folder)}
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        targets = {
            os.path.realpath(os.path.join(parent, name)): name for name in sorted(folders, reverse=True)
        }
        folders[:] = sorted(name for real, name in targets.items() if real not in entered and _is_shown(name))
        entered.update(targets)
        paths = (os.path.join(parent, name) for name in sorted(filter(_is_shown, files)))
        # A link to nothing stays, so that it is reported.
        yield from (path for path in paths if os.path.isfile(path) or not os.path.exists(path))


def shards_in(folder: str, format: str | None = None) -> list[str]:
    """The files that hold a folder's text. Unless a `format` says how to read all, they are of one sort."""
    paths = _data_files(folder)
    tables = list(filter(_is_table, paths))
    if format is None and 0 < len(tables) < len(paths):
        stray = next(path for path in paths if not _is_table(path))
        raise InputError(
            f"{stray} lies beside tables such as {tables[0]}; move it away, or name the files to read"
        )
    return paths


def holds_tables(folder: str) -> bool:
    """Whether tables are at least half of a folder's files or bytes, and so no strays among documents."""
    paths = _data_files(folder)
    if not (tables := list(filter(_is_table, paths))):
        return False
    return 2 * len(tables) >= len(paths) or 2 * _size(tables) >= _size(paths)


def _data_files(folder: str) -> list[str]:
    """Beside tables, a README or a licence holds none of the text."""
    paths = [path for path in folder_files(folder) if not _MARKER.fullmatch(os.path.basename(path))]
    # pyarrow and Spark pass over a Parquet data set's `_` folders; to Spark, `_a=1` is a partition.
    is_data_set = any(named_format(path) == "parquet" for path in paths) or any(map(is_parquet, paths[-1:]))
    skipped = re.compile(r"_[^=]*" if is_data_set else "_temporary")
    paths = [
        path
        for path in paths
        if not any(map(skipped.fullmatch, os.path.relpath(path, folder).split(os.sep)[:-1]))
    ]
    rest = [path for path in paths if not _COMPANION.fullmatch(os.path.basename(path))]
    return rest if any(map(named_format, rest)) or (is_data_set and rest) else paths


def _is_table(path: str) -> bool:
    return named_format(path) is not None or is_parquet(path)


def _size(paths: list[str]) -> int:
    return sum(map(os.path.getsize, filter(os.path.exists, paths)))


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _CLUTTER
