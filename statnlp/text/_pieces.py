"""The one reader: any file as a stream of pieces."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from statnlp._core.records import ArrayLines
from statnlp.errors import InputError, OptionError
from statnlp.storage._streams import PathLike, Paused, display_name, random_access
from statnlp.text._blocks import MAX_WORD_BYTES, Block, joined_items, without_boms
from statnlp.text._files import (
    Cutting,
    allow_for_line,
    cut_blocks,
    is_utf8,
    line_blocks,
    looking_ahead,
    open_text,
    utf8_reads,
)
from statnlp.text._mistakes import SAMPLE_BYTES, is_json, refuse_unless_prose
from statnlp.text._parquet import parquet_rows
from statnlp.text._parquet_files import is_parquet
from statnlp.text._reading import Notes, Reading, Tally, Wanted, named_format
from statnlp.text._records import Piece, Rows, as_rows
from statnlp.text._tables import TableReader

LONG_WORD = re.compile(rb"(?<!\S)\S{%d,}" % (MAX_WORD_BYTES + 1))
ARRAY_START = re.compile(rb"\s*\[\s*(\{|\]|$)")
_TABLE_READ_BYTES = 1 << 16


def file_format(path: PathLike, reading: Reading) -> str:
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
    path: PathLike, name: str, reading: Reading, cutting: Cutting, wanted: Wanted, notes: Notes
) -> Iterator[Piece]:
    """Pieces of about `cutting.size` bytes. Messages call the file by `name`."""
    for piece in _pieces(path, name, reading, cutting, wanted, notes):
        block = piece.block if isinstance(piece, Rows) else piece
        if block.item_bytes is not None:  # Long lines were seen to as they were read.
            allow_for_line(f"the longest row of {name}", len(block.data), cutting, iter(()))
        yield piece


def _pieces(
    path: PathLike, name: str, reading: Reading, cutting: Cutting, wanted: Wanted, notes: Notes
) -> Iterator[Piece]:
    format = file_format(path, reading)
    if format == "parquet":
        yield from parquet_rows(path, name, cutting.size, reading, wanted, notes)
        return
    if format not in ("lines", "jsonl"):
        small = Cutting(min(cutting.size, _TABLE_READ_BYTES), prompt=cutting.prompt)
        with open_text(path, name, small) as stream:
            reads = utf8_reads(stream, name, small.size, reading.encoding, reading.errors)
            blocks = cut_blocks(reads, name, small, reading.errors, None)
            yield from TableReader(blocks, format, reading, wanted).rows(cutting.size)
        return
    with open_text(path, name, cutting) as stream:
        start, reads = looking_ahead(
            utf8_reads(stream, name, cutting.size, reading.encoding, reading.errors), _start
        )
        field = json_field(path, name, start, reading)
        if field is not None and ARRAY_START.match(start):
            blocks = cut_blocks(_array_lines(reads, name), name, cutting, reading.errors, field)
            yield from (replace(block, unit="record") for block in blocks)
            return
        read = random_access(stream, name) if is_utf8(reading.encoding) else None
        blocks = line_blocks(reads, read, name, cutting, reading.errors, field)
        yield from prose_blocks(blocks, name) if field is None and reading.format is None else blocks


def _start(reads: Iterator[bytes]) -> bytes:
    """Enough of a file to tell JSON by. Of a pipe, no more than the lines that have come."""
    start = b""
    for data in reads:
        start += data
        if len(start) >= SAMPLE_BYTES or (isinstance(data, Paused) and b"\n" in start):
            break
    return without_boms(start[:SAMPLE_BYTES])


def json_field(path: PathLike, name: str, start: bytes, reading: Reading) -> str | None:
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
    pieces: Iterator[Piece], reading: Reading, cutting: Cutting, notes: Notes
) -> Iterator[Block]:
    """The text of the pieces. JSON is left to whoever tokenises it, unless its faults are to be counted."""
    for piece in pieces:
        if not isinstance(piece, Rows) and not (piece.field is not None and reading.skip_malformed):
            notes.count(Tally(sound=1))  # It is sound, or else the run ends.
            yield piece
            continue
        rows = as_rows(piece, reading)
        block, tally = rows.block, rows.tally
        if reading.skip_malformed and cutting.plain_words and len(block.data) > MAX_WORD_BYTES:
            block, tally = _without_long_words(rows)
        notes.count(tally)
        if block.data:
            yield block


def _without_long_words(rows: Rows) -> tuple[Block, Tally]:
    block = rows.block
    ends = np.asarray(block.item_bytes)
    long_items = np.flatnonzero(np.diff(ends, prepend=0) > MAX_WORD_BYTES).tolist()
    bad = [at for at in long_items if LONG_WORD.search(block.data[ends[at - 1] if at else 0 : ends[at]])]
    if not bad:
        return block, rows.tally
    data, ends = joined_items([text for at, text in enumerate(rows.texts()) if at not in bad])
    lines = np.delete(rows.numbers - block.first_line, bad)
    tally = rows.tally.plus(Tally(-len(bad), len(bad), block.long_word_fault()))
    return replace(block, data=data, item_bytes=ends, item_lines=lines), tally
