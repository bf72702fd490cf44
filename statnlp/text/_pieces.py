"""The one reader: any file as a stream of pieces."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from statnlp.errors import InputError, OptionError
from statnlp.storage._streams import PathLike, display_name
from statnlp.text._blocks import MAX_WORD_BYTES, Block, joined_items, without_boms
from statnlp.text._files import Cutting, allow_for_line, cut_blocks, file_blocks, file_reads
from statnlp.text._json_arrays import ARRAY_START, array_blocks
from statnlp.text._parquet import parquet_rows
from statnlp.text._parquet_files import is_parquet
from statnlp.text._reading import Notes, Reading, Tally, Wanted, named_format
from statnlp.text._records import Piece, Rows, as_rows
from statnlp.text._table_headers import NoTextColumn
from statnlp.text._tables import TableReader

LONG_WORD = re.compile(rb"(?<!\S)\S{%d,}" % (MAX_WORD_BYTES + 1))
_TABLE_READ_BYTES = 1 << 16
_ARPA_START = re.compile(rb"\s*\\data\\\s+ngram ")
_OTHER_STARTS = {
    re.compile(rb'\s*\{\s*"[^"\n]*"\s*:'): ("JSON Lines", "--field text or {} jsonl"),
    re.compile(rb'(?i)(?=.*[,;\t])([\w" -]*[,;\t])*"?text"?([,;\t][\w" -]*)*[\r\n]'): (
        "a table",
        "{} csv or tsv",
    ),
    re.compile(rb"__label__\S"): ("fastText's format", "{} fasttext"),
}


def file_format(path: PathLike, reading: Reading) -> str:
    if is_parquet(path):
        return "parquet"
    named = reading.format or named_format(path)
    if named is None and not reading.header:
        raise OptionError(
            f"--no-header is for tables, so give {reading.format_option} csv or tsv for {display_name(path)}"
        )
    # Parquet that is compressed is refused when its lines are read.
    return "lines" if named == "parquet" else named or ("lines" if reading.field is None else "jsonl")


def file_pieces(
    path: PathLike, name: str, reading: Reading, cutting: Cutting, wanted: Wanted, notes: Notes
) -> Iterator[Piece]:
    """Pieces of about `cutting.size` bytes. Messages call the file by `name`."""
    for piece in _pieces(path, name, reading, cutting, wanted, notes):
        block = piece.block if isinstance(piece, Rows) else piece
        if block.item_bytes is not None or block.unit != "line":  # Long lines were seen to as they were read.
            allow_for_line(f"the longest row of {name}", len(block.data), cutting, iter(()))
        yield piece


def _pieces(
    path: PathLike, name: str, reading: Reading, cutting: Cutting, wanted: Wanted, notes: Notes
) -> Iterator[Piece]:
    format = file_format(path, reading)
    if format == "parquet":
        yield from parquet_rows(path, name, cutting.size, reading, wanted, notes)
    elif format == "jsonl":
        yield from _json_blocks(path, name, reading, cutting)
    elif format == "lines":
        for number, block in enumerate(
            file_blocks(path, cutting, reading.encoding, reading.errors, name=name)
        ):
            if not number:
                warn_unless_plain(block.data, name, reading, notes)
            yield block
    else:
        small = Cutting(min(cutting.size, _TABLE_READ_BYTES))
        blocks = file_blocks(path, small, reading.encoding, reading.errors, name=name)
        table = TableReader(blocks, format, reading, wanted, notes)
        try:
            yield from table.rows(cutting.size)
        except NoTextColumn as fault:
            if reading.as_documents or wanted.columns or not reading.goes_by_name:
                raise
            notes.warn(
                "not a table", f"{fault}. It is not read as a table, so each whole line counts as text"
            )
            yield from chain(table.blocks_read, blocks)


def _json_blocks(path: PathLike, name: str, reading: Reading, cutting: Cutting) -> Iterator[Block]:
    """JSON Lines, or one array, which may be all on one line."""
    reads = file_reads(path, name, cutting, reading.encoding, reading.errors)
    start = b""
    for data in reads:
        start = type(data)(start + data)
        if without_boms(start).lstrip().startswith(b"{") or len(start.lstrip()) > 16:
            break
    first = Block(without_boms(start), name, 1, reading.errors, reading.text_field)
    if ARRAY_START.match(first.data):
        return array_blocks(first, reads, cutting.size)
    is_guess = reading.format is None and named_format(path) is None and not reading.skip_malformed
    if is_guess and (opening := first.data.lstrip()[:1]) not in b"{[" and opening.isascii():
        raise InputError(
            f"{name} does not start with a JSON record, which --field implies for a name like this; "
            f"for a table, give {reading.format_option} csv or tsv"
        )
    return cut_blocks(chain([start], reads), name, cutting, reading.errors, reading.text_field)


def warn_unless_plain(start: bytes, name: str, reading: Reading, notes: Notes) -> None:
    if reading.format is not None:
        return
    if _ARPA_START.match(start):
        notes.warn(
            "ARPA", f"{name} is an ARPA model but is read as text; 'statnlp convert' changes its format"
        )
    for pattern, (kind, remedy) in _OTHER_STARTS.items():
        if pattern.match(start[:1000] + b"\n" * (len(start) < 1000)):
            options = remedy.format(reading.format_option)
            notes.warn(
                kind,
                f"{name} starts like {kind} but is read as plain text; give {options}",
            )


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
