"""The files in a folder."""

import os
import re
from collections.abc import Iterator

from statnlp._runtime.input import PathLike
from statnlp._text.files import content_suffix, is_parquet, named_format
from statnlp.errors import InputError, _file_error

_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__")
# What Spark, Hadoop, dataset hubs and statnlp itself put beside shards.
_MARKER = re.compile(
    r"_SUCCESS|_(common_)?metadata|_(started|committed)_\d+|.*\.statnlp"
    r"|(?i:(md5|sha\d+|check)sums?(\.txt)?|.*\.(md5|sha\d+)(sum)?)"
)
_COMPANION = re.compile(r"(readme|licen[cs]e)(\.\w+)?|dataset_infos?\.json", re.IGNORECASE)


class Folder:
    """A folder's files at any depth, in order. It is listed once, and suffixes tell which are tables."""

    def __init__(self, folder: PathLike) -> None:
        self._prefix = os.path.join(folder, "")
        self.files = list(_files(os.fspath(folder)))
        paths = [path for path in self.files if not _MARKER.fullmatch(os.path.basename(path))]
        is_data_set = "parquet" in map(named_format, paths) or any(map(is_parquet, paths[-1:]))
        # pyarrow and Spark pass over a Parquet data set's `_` folders; to Spark, `_a=1` is a partition.
        skipped = re.compile(r"_[^=]*" if is_data_set else "_temporary")
        paths = [path for path in paths if not any(map(skipped.fullmatch, self.subfolders(path)))]
        # Beside tables, a README or a licence holds none of the text.
        rest = [path for path in paths if not _COMPANION.fullmatch(os.path.basename(path))]
        self._tables = [path for path in rest if named_format(path) or (is_data_set and is_parquet(path))]
        self._shards = rest if self._tables else paths

    def shards(self, format: str | None = None) -> list[str]:
        """The files that hold the text. Unless a `format` says how to read all, they are of one sort."""
        if format is None and 0 < len(self._tables) < len(self._shards):
            stray = min(set(self._shards).difference(self._tables))
            raise InputError(
                f"{stray} lies beside tables such as {self._tables[0]}; "
                "move away what does not belong, or name the files to read"
            )
        return self._shards

    @property
    def holds_tables(self) -> bool:
        """Whether its files are shards, not documents. A few .json files in subfolders may be documents."""
        return any(
            2 * len(self._tables) >= len(self._shards)
            or content_suffix(path) != ".json"
            or not self.subfolders(path)
            for path in self._tables
        )

    def name_of(self, path: str) -> str:
        """One of the files' paths within the folder, as text."""
        return os.fsencode(path.removeprefix(self._prefix)).decode(errors="replace")

    def subfolders(self, path: str) -> list[str]:
        return self.name_of(path).split(os.sep)[:-1]


def _files(folder: str) -> Iterator[str]:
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


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _CLUTTER
