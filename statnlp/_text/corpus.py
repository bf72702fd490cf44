"""`Corpus`, what every text argument means, and the files that a folder stands for."""

import copy
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from statnlp._core.words import spaced_returns
from statnlp._runtime.input import COMPRESSED_SUFFIXES, PathLike, display_name
from statnlp._text.blocks import Block, sentence_blocks, without_boms
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import Projection, ReadOptions, Splitting, content_suffix, is_parquet, named_format
from statnlp._text.ids import IdArrays
from statnlp._text.lint import prose_blocks
from statnlp._text.reader import TextReader, declared_format
from statnlp._text.tables.rows import Split
from statnlp.errors import InputError, OptionError, _file_error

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


_SUFFIX = re.compile(r"\.\w+")
_SENTENCE = re.compile(r"[^/. ]+ [^/.]+\.?")  # several words, with no folder or suffix
_SENTENCE_REMEDY = "a path is needed here, and in Python sentences go in a list"


class Corpus:
    """Text files, or folders of them, and how to read them. "-" is standard input.

    encoding: any Python codec. `errors="replace"` goes on past bytes that it cannot decode, and past NUL.
    field: the column or JSON field that holds each document, by default "text". "a.b" is b within a.
    format: "lines", "jsonl", "csv", "tsv" or "fasttext". By default a file's name tells. One whose name does
        not is JSON Lines if it starts so or `field` is given, and else lines. Parquet is always recognised.
    header: False for CSV or TSV without one. `field` is then a column's number, from 1.
    skip_malformed: leave out records that cannot be read, with one warning that counts them.
    """

    def __init__(
        self,
        *paths: PathLike,
        encoding: str = "utf-8",
        errors: str = "strict",
        field: str | int | None = None,
        format: str | None = None,
        header: bool = True,
        skip_malformed: bool = False,
    ) -> None:
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise OptionError(
                "Corpus takes one or more paths, as in Corpus('a.txt', 'b.txt') or Corpus(*paths)"
            )
        name = None if field is None else str(field)
        self._paths = paths
        self._reading = ReadOptions(
            encoding=encoding,
            errors=errors,
            field=name,
            format=format,
            header=header,
            skip_malformed=skip_malformed,
        )

    @staticmethod
    def from_ids(ids: Any, offsets: Any, *, vocabulary: Sequence[str] | None = None) -> "Corpus":
        """Sentences of integer token ids: sentence i is `ids[offsets[i]:offsets[i + 1]]`. Nothing is copied.

        An id's word is `vocabulary[id]` if that is given, or else the piece of the model's subword tokenizer
        if it has one, or else the number itself, such as "17". As in text, `</s> <s>` starts a new sentence.
        """
        return _Ids(IdArrays.checked(ids, offsets, vocabulary))

    def __repr__(self) -> str:
        return f"Corpus({', '.join(repr(os.fspath(path)) for path in self._paths)})"

    def _source(self) -> "TextSource":
        return TextSource(self._paths, self._reading)


class _Ids(Corpus):
    def __init__(self, arrays: IdArrays) -> None:
        self._arrays = arrays

    def __repr__(self) -> str:
        return f"<Corpus of {len(self._arrays.ids):,} token ids>"

    def _source(self) -> "TextSource":
        return IdSource(self._arrays)


Text = PathLike | Corpus | Iterable[str | Sequence[str]] | Sequence[os.PathLike[str]]


def as_source(text: "Text | TextSource", training: bool = False) -> "TextSource":
    """A path is a file, a list of `Path`s is files, and any other iterable holds sentences."""
    if isinstance(text, TextSource):
        return text
    if isinstance(text, Corpus):
        return text._source()
    if isinstance(text, str | os.PathLike):
        return Corpus(text)._source()
    if isinstance(text, Mapping) or hasattr(text, "columns"):  # These iterate over their columns' names.
        raise OptionError(f"text is a {type(text).__name__}; give one of its columns, as in table['text']")
    if isinstance(text, bytes) or not isinstance(text, Iterable):
        raise OptionError(
            f"text must be a path, a Corpus or an iterable of sentences, not {type(text).__name__}"
        )
    if isinstance(text, np.ndarray):
        text = text.tolist()
    if isinstance(text, list | tuple) and text and isinstance(text[0], os.PathLike):
        return Corpus(*text)._source()
    if isinstance(text, Collection):  # Any other is checked when it is read.
        without_file_names(text, training)
    return OpenFileSource(text) if hasattr(text, "readline") else SentenceSource(text)


class TextSource:
    """Files and how to read them. A folder stands for its files. Sources in memory have no `paths`."""

    warns_of_mistakes = True  # as `lint` finds them

    def __init__(
        self, paths: Sequence[PathLike] = (), reading: ReadOptions | None = None, alias: str | None = None
    ) -> None:
        self.reading = reading or ReadOptions()
        self._alias = alias  # what messages call the one file, where a worker knows it by another path
        self.folders: dict[PathLike, str] = {}  # for each file that was found in a folder, that folder
        files: list[PathLike] = []
        for path in paths:
            if path == "-" or not os.path.isdir(path):
                files.append(path)
            elif shards := Folder(path).shards(self.reading.format):
                files += shards
                self.folders |= dict.fromkeys(shards, os.fspath(path))
            else:
                raise InputError(f"the folder {os.fspath(path)} holds no files")
        self.paths = tuple(files)

    @property
    def name(self) -> str:
        if not self.paths:
            return "the text"
        given = list(dict.fromkeys(self.folders.get(path, path) for path in self.paths))
        return ", ".join(map(display_name, given[:3])) + (", ..." if len(given) > 3 else "")

    def size(self) -> int | None:
        """The bytes of text, where that is known without reading. Refuses a missing file before any work."""
        sizes: list[int | None] = []
        for path in self.paths:
            try:
                status = None if path == "-" else os.stat(path)
            except OSError as error:
                remedy = _SENTENCE_REMEDY if type(path) is str and _SENTENCE.fullmatch(path) else ""
                raise _file_error(error, f"cannot read {os.fspath(path)[:200]}", remedy) from None
            is_plain = status and stat.S_ISREG(status.st_mode) and not str(path).endswith(COMPRESSED_SUFFIXES)
            is_text = is_plain and declared_format(path, self.reading) in ("lines", "jsonl")
            sizes.append(status.st_size if status and is_text else None)
        return None if None in sizes else sum(filter(None, sizes))

    def with_paths(self, paths: Sequence[PathLike]) -> "TextSource":
        other = copy.copy(self)
        other.paths = tuple(paths)
        other.folders = {path: self.folders[path] for path in paths if path in self.folders}
        return other

    def with_reading(self, **options: Any) -> "TextSource":
        other = copy.copy(self)
        other.reading = replace(self.reading, **options)
        return other

    def as_word_list(self) -> "TextSource":
        """A list of words has no header, even if it is named like a table, and may look like counts."""
        is_list = self.paths and named_format(self.paths[0]) in (None, "csv", "tsv")
        return self.with_reading(format="lines") if is_list and self.reading.goes_by_name else self

    def blocks(self, splitting: Splitting, training: bool = False) -> Iterator[Block]:
        """The text alone."""
        reader = TextReader(self.reading, splitting)
        for path in self.paths:
            yield from reader.blocks(path, self._alias or display_name(path))
        reader.diagnostics.finish()

    def splits(
        self, splitting: Splitting, projection: Projection, diagnostics: Diagnostics
    ) -> Iterator[Split]:
        """`TextReader.splits` of each file."""
        reader = TextReader(self.reading, splitting, projection, diagnostics)
        for path in self.paths:
            yield from reader.splits(path, self._alias or display_name(path))


class SentenceSource(TextSource):
    def __init__(self, sentences: Iterable[Any]) -> None:
        super().__init__()
        self._sentences = sentences

    def size(self) -> int | None:
        return None

    def blocks(self, splitting: Splitting, training: bool = False) -> Iterator[Block]:
        yield from sentence_blocks(without_file_names(self._sentences, training), splitting.size, training)


class OpenFileSource(SentenceSource):
    """The lines of an open file are running text, as those of a named one are."""

    def blocks(self, splitting: Splitting, training: bool = False) -> Iterator[Block]:
        items = sentence_blocks(self._sentences, splitting.size, training)
        blocks = (
            Block(without_boms(spaced_returns(each.data)), self.name, each.first_line) for each in items
        )
        return prose_blocks(blocks, self.name, "give its path, or list(file) if each line is text")


class IdSource(TextSource):
    def __init__(self, arrays: IdArrays) -> None:
        super().__init__()
        self._arrays = arrays

    def size(self) -> int:
        return self._arrays.ids.nbytes

    def blocks(self, splitting: Splitting, training: bool = False) -> Iterator[Block]:
        return self._arrays.blocks(splitting)


def without_file_names(texts: Iterable[Any], training: bool = False) -> Iterable[Any]:
    """The same texts, unless all name files with a suffix. For `training`, only the first need exist."""
    items, seen = iter(texts), []
    for text in items:
        seen.append(text)
        is_name = isinstance(text, str) and _SUFFIX.fullmatch(os.path.splitext(text)[1])
        if not (is_name and (os.path.isfile(text) or (training and len(seen) > 1 and " " not in text))):
            return texts if isinstance(texts, Collection) else chain(seen, items)
    if seen:
        raise OptionError(
            f"{seen[0]!r} names a file, but a str here is text; "
            "for files, pass statnlp.Corpus(*paths) or a list of pathlib.Path"
        )
    return []


def files_of(*texts: object) -> Iterator[PathLike]:
    """The files behind some arguments, each a path, a `Corpus`, a list of those, or anything else."""
    for text in texts:
        if isinstance(text, Corpus | TextSource):
            yield from as_source(text).paths
        elif isinstance(text, str | os.PathLike):
            yield text
        elif isinstance(text, list | tuple) and text and not isinstance(text[0], str | list | tuple):
            yield from files_of(*text)
