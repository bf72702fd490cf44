"""`Corpus`, and the one reader that lies behind every text argument."""

import copy
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from statnlp._core.text import ArrayLines
from statnlp._core.words import spaced_returns
from statnlp._runtime.input import COMPRESSED_SUFFIXES, PathLike, Paused, display_name, random_access
from statnlp._text.blocks import MAX_WORD_BYTES, Block, joined_items, sentence_blocks, without_boms
from statnlp._text.files import (
    Diagnostics,
    Projection,
    ReadOptions,
    RecordCounts,
    Splitting,
    allow_for_line,
    cut_blocks,
    is_utf8,
    line_blocks,
    looking_ahead,
    named_format,
    open_text,
    utf8_reads,
)
from statnlp._text.folders import shards_in
from statnlp._text.ids import IdArrays
from statnlp._text.lint import SAMPLE_BYTES, is_json, refuse_unless_prose
from statnlp._text.tables.csv import TableReader
from statnlp._text.tables.parquet import is_parquet, parquet_rows
from statnlp._text.tables.rows import Rows, Split, as_rows
from statnlp.errors import InputError, OptionError, _file_error

LONG_WORD = re.compile(rb"(?<!\S)\S{%d,}" % (MAX_WORD_BYTES + 1))
ARRAY_START = re.compile(rb"\s*\[\s*(\{|\]|$)")
_TABLE_READ_BYTES = 1 << 16


def file_format(path: PathLike, reading: ReadOptions) -> str:
    """What the name and the options say. Lines may yet turn out to be JSON, when they are read."""
    if is_parquet(path):
        return "parquet"
    named = reading.format or named_format(path)
    if named is None and not reading.header:
        raise OptionError(
            f"--no-header is for tables, so give --text-format csv or tsv for {display_name(path)}"
        )
    # Parquet that is compressed is refused when its lines are read.
    return "lines" if named == "parquet" else named or ("lines" if reading.field is None else "jsonl")


def file_pieces(
    path: PathLike,
    name: str,
    reading: ReadOptions,
    splitting: Splitting,
    wanted: Projection,
    diagnostics: Diagnostics,
) -> Iterator[Split]:
    """Pieces of about `splitting.size` bytes. Messages call the file by `name`."""
    for piece in _pieces(path, name, reading, splitting, wanted, diagnostics):
        block = piece.block if isinstance(piece, Rows) else piece
        if block.item_bytes is not None:  # Long lines were seen to as they were read.
            allow_for_line(f"the longest row of {name}", len(block.data), splitting, iter(()))
        yield piece


def _pieces(
    path: PathLike,
    name: str,
    reading: ReadOptions,
    splitting: Splitting,
    wanted: Projection,
    diagnostics: Diagnostics,
) -> Iterator[Split]:
    format = file_format(path, reading)
    if format == "parquet":
        yield from parquet_rows(path, name, splitting.size, reading, wanted, diagnostics)
        return
    if format not in ("lines", "jsonl"):
        small = Splitting(min(splitting.size, _TABLE_READ_BYTES), prompt=splitting.prompt)
        with open_text(path, name, small) as stream:
            reads = utf8_reads(stream, name, small.size, reading.encoding, reading.errors)
            blocks = cut_blocks(reads, name, small, reading.errors, None)
            yield from TableReader(blocks, format, reading, wanted).rows(splitting.size)
        return
    with open_text(path, name, splitting) as stream:
        start, reads = looking_ahead(
            utf8_reads(stream, name, splitting.size, reading.encoding, reading.errors), _start
        )
        field = json_field(path, name, start, reading)
        if field is not None and ARRAY_START.match(start):
            blocks = cut_blocks(_array_lines(reads, name), name, splitting, reading.errors, field)
            yield from (replace(block, unit="record") for block in blocks)
            return
        read = random_access(stream, name) if is_utf8(reading.encoding) else None
        blocks = line_blocks(reads, read, name, splitting, reading.errors, field)
        yield from prose_blocks(blocks, name) if field is None and reading.format is None else blocks


def _start(reads: Iterator[bytes]) -> bytes:
    """Enough of a file to tell JSON by. Of a pipe, no more than the lines that have come."""
    start = b""
    for data in reads:
        start += data
        if len(start) >= SAMPLE_BYTES or (isinstance(data, Paused) and b"\n" in start):
            break
    return without_boms(start[:SAMPLE_BYTES])


def json_field(path: PathLike, name: str, start: bytes, reading: ReadOptions) -> str | None:
    """For lines or JSON that start so: the field that holds the text, or None if they are lines."""
    if reading.format is not None or named_format(path) == "jsonl":
        return None if reading.format == "lines" else reading.text_field
    if reading.field is None:
        return reading.text_field if is_json(start, reading.skip_malformed) else None
    if not reading.skip_malformed and (opening := start.lstrip()[:1]) not in b"{[" and opening.isascii():
        raise InputError(
            f"{name} does not start with a JSON record, which --field implies for a name like this; "
            "for a table, give --text-format csv or tsv"
        )
    return reading.field


def _array_lines(reads: Iterator[bytes], name: str) -> Iterator[bytes]:
    """One JSON array, of any size, as JSON Lines."""
    array, has_begun = ArrayLines(), False
    for data in reads:
        if not has_begun:  # Only white space and a BOM stand before the bracket.
            data = b"".join(data.partition(b"[")[1:])
            has_begun = bool(data)
        yield array.feed(data)
        if array.has_extra_data:
            break
    if array.has_extra_data or not array.is_closed:
        problem = "more follows its end" if array.is_closed else "it has no end"
        raise InputError(
            f"{name} is not one JSON array ({problem}); give an array of objects, or one object a line"
        )


def prose_blocks(blocks: Iterator[Block], name: str) -> Iterator[Block]:
    """The blocks, unless their start shows something other than text. A pause holds none of them back."""
    sample, held = b"", []
    for block in blocks:
        sample += block.data[: SAMPLE_BYTES - len(sample)]
        held.append(block)
        if len(sample) == SAMPLE_BYTES:
            break
        if block.pauses:
            refuse_unless_prose(sample, name, may_go_on=True)
            yield from held
            held = []
    refuse_unless_prose(sample, name)
    while held:
        yield held.pop(0)
    yield from blocks


def sound_blocks(
    pieces: Iterator[Split], reading: ReadOptions, splitting: Splitting, diagnostics: Diagnostics
) -> Iterator[Block]:
    """The text of the pieces. JSON is left to whoever tokenises it, unless its faults are to be counted."""
    for piece in pieces:
        if not isinstance(piece, Rows) and not (piece.field is not None and reading.skip_malformed):
            diagnostics.count(RecordCounts(sound=1))  # It is sound, or else the run ends.
            yield piece
            continue
        rows = as_rows(piece, reading)
        block, counts = rows.block, rows.counts
        if reading.skip_malformed and splitting.plain_words and len(block.data) > MAX_WORD_BYTES:
            block, counts = _without_long_words(rows)
        diagnostics.count(counts)
        if block.data:
            yield block


def _without_long_words(rows: Rows) -> tuple[Block, RecordCounts]:
    block = rows.block
    ends = np.asarray(block.item_bytes)
    long_items = np.flatnonzero(np.diff(ends, prepend=0) > MAX_WORD_BYTES).tolist()
    bad = [at for at in long_items if LONG_WORD.search(block.data[ends[at - 1] if at else 0 : ends[at]])]
    if not bad:
        return block, rows.counts
    data, ends = joined_items([text for at, text in enumerate(rows.texts()) if at not in bad])
    lines = np.delete(rows.numbers - block.first_line, bad)
    counts = rows.counts.plus(RecordCounts(-len(bad), len(bad), block.long_word_fault()))
    return replace(block, data=data, item_bytes=ends, item_lines=lines), counts


_SENTENCE = re.compile(r"[^/. ]+ [^/.]+\.?")  # several words, with no folder or suffix
_SENTENCE_REMEDY = "a path is needed here, and in Python sentences go in a list"


class TextSource:
    """Files and how to read them. A folder stands for its files. Sources in memory have no `paths`."""

    warns_of_mistakes = True  # as `_mistakes` finds them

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
            elif shards := shards_in(os.fspath(path), self.reading.format):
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
            is_text = is_plain and file_format(path, self.reading) in ("lines", "jsonl")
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
        diagnostics = Diagnostics()
        yield from sound_blocks(
            self.splits(splitting, Projection(), diagnostics), self.reading, splitting, diagnostics
        )
        diagnostics.finish()

    def splits(self, splitting: Splitting, wanted: Projection, diagnostics: Diagnostics) -> Iterator[Split]:
        """The text with what is `wanted` of its rows. Open each with `as_rows`, and count its counts."""
        for path in self.paths:
            yield from file_pieces(
                path, self._alias or display_name(path), self.reading, splitting, wanted, diagnostics
            )


class SentenceSource(TextSource):
    def __init__(self, sentences: Iterable[Any]) -> None:
        super().__init__()
        self._sentences = sentences

    def size(self) -> int | None:
        return None

    def blocks(self, splitting: Splitting, training: bool = False) -> Iterator[Block]:
        return sentence_blocks(self._sentences, splitting.size, training)


class OpenFileSource(SentenceSource):
    """The lines of an open file are running text, as those of a named one are."""

    def blocks(self, splitting: Splitting, training: bool = False) -> Iterator[Block]:
        items = super().blocks(splitting, training)
        blocks = (
            Block(without_boms(spaced_returns(each.data)), self.name, each.first_line) for each in items
        )
        return prose_blocks(blocks, self.name)


class IdSource(TextSource):
    def __init__(self, arrays: IdArrays) -> None:
        super().__init__()
        self._arrays = arrays

    def size(self) -> int:
        return self._arrays.ids.nbytes

    def blocks(self, splitting: Splitting, training: bool = False) -> Iterator[Block]:
        return self._arrays.blocks(splitting)


_SUFFIX = re.compile(r"\.\w+")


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
        check_encoding(encoding)
        name = None if field is None else str(field)
        self._paths, self._reading = (
            paths,
            ReadOptions(encoding, errors, name, format, header, skip_malformed),
        )

    @staticmethod
    def from_ids(ids: Any, offsets: Any, *, vocabulary: Sequence[str] | None = None) -> "Corpus":
        """Sentences of integer token ids: sentence i is `ids[offsets[i]:offsets[i + 1]]`. Nothing is copied.

        An id's word is `vocabulary[id]` if that is given, or else the piece of the model's subword tokenizer
        if it has one, or else the number itself, such as "17".
        """
        return _Ids(IdArrays.checked(ids, offsets, vocabulary))

    def __repr__(self) -> str:
        return f"Corpus({', '.join(repr(os.fspath(path)) for path in self._paths)})"

    def _source(self) -> TextSource:
        return TextSource(self._paths, self._reading)


class _Ids(Corpus):
    def __init__(self, arrays: IdArrays) -> None:
        self._arrays = arrays

    def __repr__(self) -> str:
        return f"<Corpus of {len(self._arrays.ids):,} token ids>"

    def _source(self) -> TextSource:
        return IdSource(self._arrays)


Text = PathLike | Corpus | Iterable[str | Sequence[str]] | Sequence[os.PathLike[str]]


def as_source(text: Text | TextSource, training: bool = False) -> TextSource:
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
    refuse_file_names(text, training)
    return OpenFileSource(text) if hasattr(text, "readline") else SentenceSource(text)


def refuse_file_names(texts: object, training: bool = False) -> None:
    """Refuse a list of str that all name files with a suffix. For `training`, only the first need exist."""
    if not isinstance(texts, list | tuple) or not texts:
        return
    if all(
        isinstance(text, str)
        and _SUFFIX.fullmatch(os.path.splitext(text)[1])
        and (os.path.isfile(text) or (training and at and " " not in text))
        for at, text in enumerate(texts)
    ):
        raise OptionError(
            f"{texts[0]!r} names a file, but a str here is text; "
            "for files, pass statnlp.Corpus(*paths) or a list of pathlib.Path"
        )


def files_of(*texts: object) -> Iterator[PathLike]:
    """The files behind some arguments, each a path, a `Corpus`, a list of those, or anything else."""
    for text in texts:
        if isinstance(text, Corpus | TextSource):
            yield from as_source(text).paths
        elif isinstance(text, str | os.PathLike):
            yield text
        elif isinstance(text, list | tuple) and text and not isinstance(text[0], str | list | tuple):
            yield from files_of(*text)


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise OptionError(
            f"unknown encoding {encoding!r}; use a name such as utf-8, utf-16 or latin-1"
        ) from None


TextSource.pieces = TextSource.splits  # OLD
