"""`TextReader`: tells what a file holds, and reads it as input splits of lines, records or rows."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from statnlp._core.text import ArrayLines
from statnlp._runtime.input import PathLike, Paused, display_name, is_stream, open_input, random_access
from statnlp._runtime.machine import claim
from statnlp._text.blocks import LONG_WORD, MAX_WORD_BYTES, Block, joined_items, without_boms
from statnlp._text.diagnostics import Diagnostics, RecordCounts
from statnlp._text.files import (
    Projection,
    ReadOptions,
    Splitting,
    claim_line,
    cr_lines,
    cut_blocks,
    has_cr_line_ends,
    is_parquet,
    is_utf8,
    line_blocks,
    looking_ahead,
    named_format,
    open_text,
    utf8_reads,
)
from statnlp._text.lint import SAMPLE_BYTES, is_json, prose_blocks
from statnlp._text.tables.csv import TableReader
from statnlp._text.tables.rows import Rows, Split, as_rows
from statnlp.errors import InputError, OptionError, StatNLPError

_ARRAY_START = re.compile(rb"\s*\[\s*(\{|\]|$)")
_TABLE_READ_BYTES = 1 << 16
_PYARROW_IMPORT_BYTES = 56 << 20
_PYARROW_RUNNING_BYTES = 24 << 20  # its code that is loaded as it runs, and its allocator's spare pages


@dataclass(frozen=True)
class TextReader:
    """Reads one file after another. Messages call each by the `name` that comes with its path."""

    options: ReadOptions
    splitting: Splitting = field(default_factory=Splitting)
    projection: Projection = field(default_factory=Projection)
    diagnostics: Diagnostics = field(default_factory=Diagnostics)

    def splits(self, path: PathLike, name: str) -> Iterator[Split]:
        """The text, with the projection of its rows. Open each with `as_rows`, and count its records."""
        format = declared_format(path, self.options)
        if format in ("lines", "jsonl"):
            yield from self._lines(path, name)
            return
        for rows in self._parquet(path, name) if format == "parquet" else self._table(path, name, format):
            claim_line(f"the longest row of {name}", len(rows.block.data), self.splitting)
            yield rows

    def blocks(self, path: PathLike, name: str) -> Iterator[Block]:
        """The text alone. JSON is left to whoever tokenises it, unless malformed records are skipped."""
        skips = self.options.skip_malformed
        for split in self.splits(path, name):
            if isinstance(split, Block) and not (split.field is not None and skips):
                self.diagnostics.count(RecordCounts(sound=1))  # It is sound, or else the run ends.
                yield split
                continue
            rows = as_rows(split, self.options)
            block, counts = rows.block, rows.counts
            if skips and self.splitting.plain_words and len(block.data) > MAX_WORD_BYTES:
                block, counts = _without_long_words(rows)
            self.diagnostics.count(counts)
            if block.data:
                yield block

    def _lines(self, path: PathLike, name: str) -> Iterator[Block]:
        """Lines of text or of JSON."""
        options, splitting = self.options, self.splitting
        with open_text(path, name, splitting) as stream:
            reads = utf8_reads(stream, name, splitting.size, options.encoding, options.errors)
            start, reads = looking_ahead(reads, _start)
            like = Block(b"", name, errors=options.errors, field=_json_field(path, name, start, options))
            if like.field is not None and _ARRAY_START.match(start):
                yield from cut_blocks(_array_lines(reads, name), replace(like, unit="record"), splitting)
                return
            read = random_access(stream, name) if is_utf8(options.encoding) else None
            blocks = line_blocks(reads, read, like, splitting)
            yield from prose_blocks(blocks, name) if like.field is None and options.format is None else blocks

    def _table(self, path: PathLike, name: str, format: str) -> Iterator[Rows]:
        options = self.options
        small = Splitting(min(self.splitting.size, _TABLE_READ_BYTES), prompt=self.splitting.prompt)
        with open_text(path, name, small) as stream:
            reads = utf8_reads(stream, name, small.size, options.encoding, options.errors)
            is_quoted, like = format != "fasttext", Block(b"", name, errors=options.errors)
            has_returns, reads = looking_ahead(reads, lambda start: has_cr_line_ends(start, is_quoted))
            if has_returns:
                blocks = cut_blocks(cr_lines(reads, name, is_quoted), like, small)
            else:
                blocks = cut_blocks(reads, like, small, lambda data: (data.rfind(b"\n") + 1, True))
            table = TableReader(
                blocks, name, format, options, self.projection, has_line_feeds=not has_returns
            )
            yield from table.rows(self.splitting.size)

    def _parquet(self, path: PathLike, name: str) -> Iterator[Rows]:
        library = _PYARROW_RUNNING_BYTES + _PYARROW_IMPORT_BYTES * ("pyarrow.parquet" not in sys.modules)
        claim("pyarrow", library, f"pyarrow, which reads {name}")
        from statnlp._text.tables.parquet import int96_unit, parquet_rows

        has_cells = self.projection.whole_rows or self.projection.columns
        unit = int96_unit(path, name, self.diagnostics) if has_cells else "us"
        return parquet_rows(
            path, name, self.options, self.projection, size=self.splitting.size, time_unit=unit
        )


def file_format(path: PathLike, options: ReadOptions) -> str:
    """The format in which a file will be read. Only a pipe's lines may yet turn out to be JSON."""
    format = declared_format(path, options)
    if format == "lines" and options.format is None and not is_stream(path):
        with suppress(StatNLPError), open_input(path) as stream:  # Whoever reads it will say what is wrong.
            start = _start(utf8_reads(stream, "", SAMPLE_BYTES, options.encoding, options.errors))
            return "jsonl" if is_json(start, options.skip_malformed) else format
    return format


def declared_format(path: PathLike, options: ReadOptions) -> str:
    """What the name and the options say. Parquet is always recognised."""
    if is_parquet(path):
        return "parquet"
    named = options.format or named_format(path)
    if named is None and not options.header:
        raise OptionError(
            f'`header=False` is for tables, so give `Corpus(format="csv")` or tsv for {display_name(path)}'
        )
    # Parquet that is compressed is refused when its lines are read.
    return "lines" if named == "parquet" else named or ("lines" if options.field is None else "jsonl")


def _start(reads: Iterator[bytes]) -> bytes:
    """Enough of a file to tell JSON by. Of a pipe, no more than the lines that have come."""
    start = b""
    for data in reads:
        start += data
        if len(start) >= SAMPLE_BYTES or (isinstance(data, Paused) and b"\n" in start):
            break
    return without_boms(start[:SAMPLE_BYTES])


def _json_field(path: PathLike, name: str, start: bytes, options: ReadOptions) -> str | None:
    """For lines or JSON that start so: the field that holds the text, or None if they are lines."""
    if options.format is not None or named_format(path) == "jsonl":
        return None if options.format == "lines" else options.text_field
    if options.field is None:
        return options.text_field if is_json(start, options.skip_malformed) else None
    if not options.skip_malformed and (opening := start.lstrip()[:1]) not in b"{[" and opening.isascii():
        raise InputError(
            f"{name} does not start with a JSON record, which `field` implies for a name like this; "
            'for a table, give `Corpus(format="csv")` or tsv'
        )
    return options.field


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


def _without_long_words(rows: Rows) -> tuple[Block, RecordCounts]:
    block = rows.block
    ends = np.asarray(block.item_bytes)
    long_items = np.flatnonzero(np.diff(ends, prepend=0) > MAX_WORD_BYTES).tolist()
    bad = [at for at in long_items if LONG_WORD.search(block.data[ends[at - 1] if at else 0 : ends[at]])]
    if not bad:
        return block, rows.counts
    data, ends = joined_items([text for at, text in enumerate(rows.texts()) if at not in bad])
    lines = np.delete(rows.numbers - block.first_line, bad)
    counts = rows.counts.plus(RecordCounts(-len(bad), len(bad), block.long_word_error()))
    return replace(block, data=data, item_bytes=ends, item_lines=lines), counts
