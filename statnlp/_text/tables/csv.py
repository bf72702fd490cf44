"""Streaming CSV and TSV, as programs write them and as spreadsheets save them, and fastText's lines."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.words import spaced_returns
from statnlp._runtime.machine import claim
from statnlp._text.blocks import Block, joined_items, malformed
from statnlp._text.diagnostics import RecordCounts
from statnlp._text.files import Projection, ReadOptions
from statnlp._text.tables.header import (
    allow_long_cells,
    column_position,
    find_header,
    find_separator,
    has_column,
    is_text_cell,
)
from statnlp._text.tables.rows import Rows
from statnlp.errors import InputError

_HEADER_SEARCH = 20  # A title and notes may stand above the header.
_LONGEST_WRAPPED_ROW = 1 << 24  # Or a quote that never closes would draw the whole file into memory.
_LONG_ROW = 1 << 18
_QUOTING_SEARCH = 1000  # lines
_NO_SEPARATOR = "\x1f"
_CELL_BYTES = 64  # what Python needs for a cell besides its text
_UNREADABLE = re.compile("[\0\udc80-\udcff]")
_STRAY_RETURN = re.compile(r"\r(?!\r*(\n|\Z))")
_FED_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_HIDDEN_RETURN = (
    "\ud800"  # stands for a stray CR in the csv module, which would end the row; no text holds it
)
_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")


class _Malformed(Exception):
    """What is wrong with one row."""


class _ColumnPlaces(NamedTuple):
    header: list[str]
    headings: dict[str, str]  # the header, by names that are distinct
    positions: dict[str, int]  # of the text, which comes first, and of the other columns that are wanted
    header_line: str | None
    separator: str


class TableRows(Rows):
    """With whole rows, `lines` has each as the file does, less its ending, and as wide as the header.

    `separator` is empty where the file has none: for fastText's lines and for one column.
    """

    def __init__(
        self,
        block: Block,
        counts: RecordCounts,
        format: str,
        layout: _ColumnPlaces,
        rows: list[list[str]],
        lines: list[str],
    ) -> None:
        self.block, self.counts, self.format, self.lines = block, counts, format, lines
        self._positions, self._rows = layout.positions, rows
        self.headings, self._names = layout.headings, list(layout.headings)
        self.header_line, self.separator = layout.header_line, layout.separator
        self.text_column = self._names[next(iter(layout.positions.values()))]

    def values(self, name: str) -> list[Any]:
        at = self._positions[name]
        return [cells[at] for cells in self._rows]

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self._names, cells, strict=True)) for cells in self._rows]

    def columns(self) -> list[str]:
        return self._names

    def cells(self) -> dict[str, list[Any]]:
        return {name: [cells[at] for cells in self._rows] for at, name in enumerate(self._names)}


def _distinct(header: list[str]) -> list[str]:
    """The names, with a number after each that repeats."""
    names: dict[str, None] = {}
    for at, name in enumerate(header, 1):
        while name in names:
            name += f".{at}"
        names[name] = None
    return list(names)


class TableReader:
    """One file's rows."""

    def __init__(
        self,
        blocks: Iterator[Block],
        name: str,
        format: str,
        options: ReadOptions,
        projection: Projection,
        *,
        has_line_feeds: bool,
    ) -> None:
        self._blocks, self._format, self._options, self._projection = blocks, format, options, projection
        self._like = Block(b"", name, first_line=0, errors="checked")
        self._ahead: deque[str] = deque()  # lines with their endings
        self._line = 0  # the last that was taken
        self._wrapped = ""  # the lines after the first of the last row
        self._has_unreadable = self._has_stray_returns = self._pauses = False
        self._has_line_feeds = has_line_feeds  # Otherwise CR alone ends a line.
        self._is_quoted: bool | None = None  # whether a TSV file has shown that its quotes enclose cells

    def rows(self, size: int) -> Iterator[TableRows]:
        """Runs of rows that take about `size` bytes. A header alone gives one run without rows."""
        if not next(self._first_lines(), None):
            return
        layout, whole_rows = self._read_header(), self._projection.whole_rows
        keeps_cells = whole_rows or bool(self._projection.columns)
        text_at, overhead = next(iter(layout.positions.values())), _CELL_BYTES
        overhead *= 1 + whole_rows + keeps_cells * len(layout.header)
        rows, goes_on = self._sound_rows(layout), True
        while goes_on:
            texts, numbers, kept, lines, held = [], [], [], [], 0
            self._skipped, goes_on, pauses = RecordCounts(), False, False
            for number, cells, line in rows:
                if not cells:
                    goes_on = pauses = True
                    break
                texts.append(cells[text_at])
                numbers.append(number)
                if keeps_cells:
                    kept.append(cells)
                if whole_rows:
                    lines.append(line)
                held += overhead + ((1 + whole_rows) * len(line) if keeps_cells else len(cells[text_at]))
                if goes_on := held >= size:
                    break
            data, ends = joined_items(texts)
            if self._has_stray_returns:
                data = spaced_returns(data)
            places = np.array(numbers, np.int64)
            block = replace(self._like, data=data, item_bytes=ends, item_lines=places, pauses=pauses)
            counts = self._skipped._replace(sound=len(texts))
            yield TableRows(block, counts, self._format, layout, kept, lines)

    def _first_lines(self) -> Iterator[tuple[int, str]]:
        """The filled lines among which a header may stand, with their numbers. They stay ahead."""
        seen = filled = 0
        while seen < len(self._ahead) or self._read_block():
            for line in list(islice(self._ahead, seen, None)):
                seen += 1
                if line.strip():
                    yield seen, line
                    if (filled := filled + 1) == _HEADER_SEARCH:
                        return

    def _read_block(self) -> bool:
        if (block := next(self._blocks, None)) is None:
            return False
        self._pauses = block.pauses
        try:
            data = block.checked()
        except InputError:
            if not self._options.skip_malformed or b"\0" in block.data[:2]:  # UTF-16 has no sound rows.
                raise
            data, self._has_unreadable = block.data, True
        if self._has_line_feeds and spaced_returns(data) is not data:
            self._has_stray_returns = True
            self._ahead.extend(_FED_LINE.findall(data.decode(errors="surrogateescape")))
        else:
            self._ahead.extend([line.decode("utf-8", "surrogateescape") for line in data.splitlines(True)])
        return True

    def _read_header(self) -> _ColumnPlaces:
        options, tabs = self._options, self._format == "tsv"
        columns = [("field", options.text_field), *self._projection.columns]
        if self._format == "fasttext":
            above, separator, header = 0, "", ["label", "text"]
        elif options.header:
            above, separator, header = find_header(
                self._first_lines(),
                [name for _, name in columns],
                tabs,
                source=self._like.source,
                is_named=options.field is not None,
            )
        else:
            separator, width = find_separator(self._first_lines(), tabs)
            above, header = 0, [str(number) for number in range(1, width + 1)]
        place, header_line = f"{self._like.source}, line {above or 1}", None
        if (
            options.field is None
            and not has_column(header, "text")
            and self._is_one_column(header, separator)
        ):
            if is_text_cell(header[0]):
                above, header = above - 1, ["text", *header[1:]]
            else:
                header_line = self._ahead[above - 1].rstrip("\r\n") if above else None
            columns[0] = ("field", header[0])
        elif above:
            header_line = self._ahead[above - 1].rstrip("\r\n")
        positions = {
            name: column_position(header, name, option, place, options.header) for option, name in columns
        }
        # In "text, label" the spaces belong to the separator.
        self._is_spaced = separator != "\t" and f"{separator} " in (header_line or "")
        self._width, self._line = len(header), above
        if self._width == 1:  # One column needs no separator, so its commas are text.
            separator = ""
        self._separator = separator or _NO_SEPARATOR
        for _ in range(above):
            self._ahead.popleft()
        allow_long_cells()
        headings = dict(zip(_distinct(header), header, strict=True))
        return _ColumnPlaces(header, headings, positions, header_line, separator)

    def _is_one_column(self, header: list[str], separator: str) -> bool:
        """Spreadsheets may end each row with separators, for columns that are empty."""
        blanks = separator * (len(header) - 1)
        return not blanks or all(line.rstrip(" \r\n").endswith(blanks) for _, line in self._first_lines())

    def _sound_rows(self, layout: _ColumnPlaces) -> Iterator[tuple[int, list[str], str]]:
        """Each row's first line, as many cells as the header has, and its source. No cells mean a pause."""
        ahead, width, separator = self._ahead, self._width, self._separator
        repeated = layout.header if width > 1 and layout.header_line else None
        is_simple = self._format != "fasttext" and not self._is_spaced
        while True:
            if not ahead:
                if self._pauses:
                    yield 0, [], ""
                if not self._read_block():
                    return
                continue
            line = ahead.popleft()
            number = self._line = self._line + 1
            try:
                if is_simple and '"' not in line:
                    line = line.rstrip("\r\n")
                    cells = line.split(separator)
                else:
                    self._wrapped = ""
                    cells = self._cells(line)
                    line = (line + self._wrapped).rstrip("\r\n")
                # Spreadsheets leave blank rows, but quotes show a row that is meant to be empty.
                if (not any(map(str.strip, cells)) and '"' not in line) or cells == repeated:
                    continue
                if (extra := len(cells) - width) != 0:
                    cells = self._fitted(cells, layout)
                    line = line.rsplit(separator, extra)[0] if extra > 0 else line + separator * -extra
                if self._has_unreadable and _UNREADABLE.search("".join(cells)):
                    raise _Malformed("the row holds a NUL or is not valid UTF-8; see `encoding` and `errors`")
            except _Malformed as problem:
                error = self._like.line_error(number, str(problem))
                if not self._options.skip_malformed:
                    raise malformed(error) from None
                self._skipped = self._skipped.plus(RecordCounts(0, 1, error))
                continue
            yield number, cells, line

    def _fitted(self, cells: list[str], layout: _ColumnPlaces) -> list[str]:
        first = "header" if self._options.header else "first row"
        if any(map(str.strip, cells[self._width :])):
            raise _Malformed(
                f"the row has {len(cells)} cells, and the {first} {self._width}; "
                f"put quotes around text that holds {self._separator!r}"
            )
        if len(cells) <= (last := max(layout.positions.values())) and any(map(str.strip, cells)):
            raise _Malformed(
                f"the row ends before the column {layout.header[last]!r}; "
                "add its cells, or put quotes around text that holds a line break"
            )
        return cells[: self._width] + [""] * (self._width - len(cells))

    def _cells(self, line: str) -> list[str]:
        if self._format == "fasttext":
            labels = _LABEL.findall(line)
            if len(set(labels)) > 1 and any(
                option == "label_field" for option, _ in self._projection.columns
            ):
                raise _Malformed(f"the line has {len(labels)} labels, where one is needed")
            return [" ".join(dict.fromkeys(labels)), _LABEL.sub("", line).strip()]
        if self._format == "tsv" and self._separator in ("\t", _NO_SEPARATOR):
            return self._tsv_cells(line)
        cells, wrapped = self._parsed(line, self._is_spaced)
        if f'{self._separator} "' in line and any(map(_opens_after_space, cells)):
            cells, wrapped = self._parsed(line, True)
        self._drop(wrapped)
        return cells

    def _tsv_cells(self, line: str) -> list[str]:
        """Spreadsheets quote the cells of TSV. Most programs do not, and their quotes are text."""
        plain = line.rstrip("\r\n").split(self._separator)
        try:
            cells, wrapped = self._parsed(line, False)
        except _Malformed:
            if not self._fits(line):
                raise
            self._is_quoted = self._is_quoted or False
            return list(map(_unquoted, plain))
        if not (self._fits(line) and all(map(self._fits, islice(self._ahead, wrapped)))):
            self._is_quoted = True
        elif len(cells) != self._width or (wrapped and self._width > 1 and not self._quotes_cells(wrapped)):
            return list(map(_unquoted, plain))
        self._drop(wrapped)
        return cells

    def _fits(self, line: str) -> bool:
        return line.count(self._separator) == self._width - 1 or not line.strip()

    def _quotes_cells(self, wrapped: int) -> bool:
        """Let other rows decide about lines that make sense both as one row and as several."""
        if self._is_quoted is None:
            while len(self._ahead) < wrapped + _QUOTING_SEARCH and self._read_block():
                pass
            later = list(islice(self._ahead, wrapped, wrapped + _QUOTING_SEARCH))
            if not all(map(self._fits, later)):
                self._is_quoted = True
            elif not _is_well_quoted(later):
                self._is_quoted = False
            else:
                raise _Malformed(
                    "a quote opens here and closes on a later line, which may be one cell or several rows; "
                    'for one cell give `Corpus(format="csv")`, or else double the quotes'
                )
        return self._is_quoted

    def _parsed(self, line: str, skips_spaces: bool) -> tuple[list[str], int]:
        """The row that starts with `line`, and how many more lines it takes. Those are still ahead."""
        taken: list[str] = []

        def lines() -> Iterator[str]:
            yield line
            size = given = 0
            while self._ahead or self._read_block():
                if size > _LONGEST_WRAPPED_ROW:
                    raise csv.Error("a quote is still open after 16 MiB")
                if self._ahead:
                    taken.append(self._ahead.popleft())
                    size += len(taken[-1]) + _CELL_BYTES // 4
                    if size > _LONG_ROW:  # The lines, and before the row can end, the csv module's copies.
                        place = f"the quote that opens on line {self._line} of {self._like.source}"
                        claim("a long row", size * (12 if '"' in taken[-1] else 4), place)
                    if '"' in taken[-1]:  # No other line can end the row.
                        yield "".join(taken[given:])
                        given = len(taken)

        try:
            source = map(self._hiding_returns, lines())
            cells = next(
                csv.reader(source, delimiter=self._separator, strict=True, skipinitialspace=skips_spaces)
            )
            if self._has_stray_returns:
                cells = [cell.replace(_HIDDEN_RETURN, "\r") for cell in cells]
            return cells, len(taken)
        except csv.Error as error:
            raise _Malformed(
                f"the row's quotes do not pair up ({error}); "
                "put quotes around the whole cell, and double those inside it"
            ) from None
        finally:
            self._ahead.extendleft(reversed(taken))

    def _hiding_returns(self, lines: str) -> str:
        return _STRAY_RETURN.sub(_HIDDEN_RETURN, lines) if self._has_stray_returns else lines

    def _drop(self, count: int) -> None:
        if count:
            self._line += count
            self._wrapped = "".join([self._ahead.popleft() for _ in range(count)])


def _opens_after_space(cell: str) -> bool:
    return cell.startswith(' "')


def _is_well_quoted(lines: list[str]) -> bool:
    try:
        deque(csv.reader(lines, delimiter="\t", strict=True), maxlen=0)
    except csv.Error:
        return False
    return True


def _unquoted(cell: str) -> str:
    inside = cell[1:-1]
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in inside.replace('""', "")
    return inside.replace('""', '"') if is_quoted else cell
