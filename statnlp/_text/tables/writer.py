"""The one writer of rows: the input's own columns, and then new ones, in a form that pandas and R read back.

A column is a NumPy array of numbers, a list of any values, `Coded`, or quoted `Texts`. Cells are quoted as
RFC 4180 has it, and otherwise unchanged, except that a spreadsheet must not take new text for a formula.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from statnlp._core.text import Texts, format_rows
from statnlp._runtime.container import refuse_foreign_name
from statnlp._runtime.input import COMPRESSED_SUFFIXES
from statnlp._runtime.terminal import safe
from statnlp._text.blocks import joined_items
from statnlp._text.files import content_suffix, named_format
from statnlp._text.tables.csv import TableRows
from statnlp._text.tables.rows import JsonRows, Rows
from statnlp.errors import InputError, OptionError


@dataclass(frozen=True)
class Coded:
    """A column of a few distinct values, each of which is formatted once."""

    values: list[Any]
    codes: np.ndarray  # for each row, a position among those


Cells = np.ndarray | Texts | Coded | Sequence[Any]
Keeps = Literal["all", "all but text", "none"]  # of the input's columns

SEPARATORS = {"csv": b",", "tsv": b"\t"}
_FORMULA = re.compile(r"[\s\"]*[=+@\uff1d\uff0b\uff0d\uff20-](?![\d.,]+\Z).*\w", re.DOTALL)
_FORMULA_FIRST_BYTES = list(b'=+@-"\xef')  # of words, which have no white space
_MANY_COLUMNS = 32  # Beyond this, a call for each column of each run would outweigh the scoring.
_SCREEN_WIDTH = 14  # of a column
_SCREEN_HEADINGS = {"surprisal": "bits", "cross_entropy_difference": "difference"}


@dataclass(frozen=True, kw_only=True)
class RowWriter:
    """Turns runs of input rows into those of one output. It holds no state, so tasks can share it."""

    # "csv", "tsv", "jsonl" or "parquet"; "lines" for the input's own lines; "screen" for aligned columns
    format: str
    added: Sequence[str]  # the names of the new columns
    keeps: Keeps = "all"
    for_spreadsheet: bool = False  # whether input cells that are new to a table are kept from being formulas
    columns: Sequence[str] = ()  # the input's, as a table's header names them
    source: str = ""  # the file whose start settled those

    @classmethod
    def for_input(
        cls, first: Rows, out: str, *, format: str, added: Sequence[str], keeps: Keeps
    ) -> "RowWriter":
        """The writer to `out` for an input whose `first` rows settle the columns of a table."""
        is_table = format in SEPARATORS
        return cls(
            format=format,
            added=added,
            keeps=keeps,
            for_spreadsheet=is_table and named_format(out) is not None,
            columns=list(_kept_cells(first, keeps)) if is_table else (),
            source=first.block.source,
        )

    def header(self, first: Rows | None) -> bytes:
        """A table's own headings stay as they were. Any others are new text."""
        if self.format == "screen":
            return _aligned([[_SCREEN_HEADINGS.get(name, name)] for name in self.added])
        if self.format not in SEPARATORS:
            return b""
        as_text = inert_value if self.for_spreadsheet else str
        added, is_table = list(map(as_text, self.added)), isinstance(first, TableRows)
        if isinstance(first, TableRows) and first.header_line is not None and self._copies(first):
            return _extended_rows(verbatim([first.header_line]), {at: [at] for at in added}, self.format)
        own = first.headings if is_table else {}  # type: ignore[union-attr]
        names = [own[name] if name in own else as_text(name) for name in self.columns] + added
        cells = {str(at): [name] for at, name in enumerate(names)}
        return _extended_rows(_joined_cells(cells, self.format), {}, self.format)

    def rows(self, rows: Rows, chosen: np.ndarray, added: Mapping[str, Cells]) -> Any:
        """The `chosen` rows, each with its cells of `added`: as bytes, or for Parquet as a record batch."""
        if self.format == "screen":
            return _aligned(added.values())
        if self.format == "parquet":
            return self._batch(rows, chosen, added)
        if self.keeps == "none":
            return _extended_rows(None, added, self.format)
        if rows.format == "lines" and rows.block.item_bytes is None and self.format not in SEPARATORS:
            text = rows.block.checked() if rows.block.errors == "replace" else rows.block.data
            starts, ends = _line_spans(text)
            lines = Texts(text, starts[chosen], ends[chosen], quoted=self.format == "jsonl")
            if self.format == "lines":
                return format_rows([(b"", lines)], b"\n", False)
            return _extended_rows(None, {"text": lines, **added}, "jsonl")
        if isinstance(rows, JsonRows) and self.format == "jsonl" and self.keeps == "all":
            if found := rows.found.first_reserved:
                raise rows.block.line_error(found[0], clash_problem(found[1].decode()))
            places = rows.found.places[chosen]  # The records keep their bytes.
            fields = [(b", %b: " % _json_key(key), _formatted(each, "jsonl")) for key, each in added.items()]
            records = Texts(rows.text, places["start"], places["brace"])
            return format_rows([(b"", records), *fields], b"}\n", True)
        if isinstance(rows, TableRows) and (copied := self._copied_lines(rows)) is not None:
            self._refuse_clashes(rows, rows.columns())
            return _extended_rows(_taken(verbatim(copied), chosen), added, self.format)
        return self._rewritten(rows, chosen, added)

    def _copies(self, rows: TableRows) -> bool:
        """Whether these rows can be passed on byte for byte."""
        return self._fits(rows) and rows.separator.encode() == SEPARATORS[self.format]

    def _fits(self, rows: TableRows) -> bool:
        return self.keeps == "all" and self.format in SEPARATORS and rows.columns() == self.columns

    def _copied_lines(self, rows: TableRows) -> list[str] | None:
        if self._copies(rows):
            return rows.lines
        if not (self._fits(rows) and rows.format == self.format and self.columns == [rows.text_column]):
            return None
        separator = SEPARATORS[self.format].decode()  # An only column may need quotes once there is a second.
        return [
            '"' + cell.replace('"', '""') + '"' if separator in line else line
            for line, cell in zip(rows.lines, rows.cells()[rows.text_column], strict=True)
        ]

    def _rewritten(self, rows: Rows, chosen: np.ndarray, added: Mapping[str, Cells]) -> bytes:
        """Rows whose cells change their format."""
        cells = _kept_cells(rows, self.keeps)
        self._refuse_clashes(rows, cells)
        if self.format != "jsonl":
            cells = self._in_table(rows, cells)
        elif rows.format == "parquet":  # Its numbers keep all their digits in JSON too.
            added = {
                key: each.tolist() if isinstance(each, np.ndarray) else each for key, each in added.items()
            }
        if len(cells) > _MANY_COLUMNS:
            return _extended_rows(_taken(_joined_cells(cells, self.format), chosen), added, self.format)
        kept = {name: _taken(_formatted(each, self.format), chosen) for name, each in cells.items()}
        return _extended_rows(None, {**kept, **added}, self.format)

    def _in_table(self, rows: Rows, cells: dict[str, list[Any]]) -> dict[str, list[Any]]:
        known = set(self.columns)
        if extra := [name for name in cells if name not in known]:
            raise InputError(
                f"{rows.block.source} has a column {extra[0][:40]!r} that the start of {self.source} lacks, "
                "so the rows cannot share one table; name a folder or a .jsonl file as `out`"
            )
        if self.for_spreadsheet and rows.format not in SEPARATORS:
            cells = {name: list(map(inert_value, values)) for name, values in cells.items()}
        return {name: cells.get(name) or [""] * len(rows) for name in self.columns}

    def _batch(self, rows: Any, chosen: np.ndarray, added: Mapping[str, Cells]) -> Any:
        from statnlp._text.tables.parquet import joined, take, without

        batch = rows.batch if self.keeps == "all" else without(rows.batch, rows.text_column)
        self._refuse_clashes(rows, batch.schema.names)
        if self.keeps != "all" or len(chosen) < len(batch):
            batch = take(batch, chosen)
        return joined(
            batch, {key: listed(each) if isinstance(each, Texts) else each for key, each in added.items()}
        )

    def _refuse_clashes(self, rows: Rows, names: Any) -> None:
        if clash := next((name for name in self.added if name in names), None):
            raise InputError(f"{rows.block.source}: {clash_problem(clash)}")


def _kept_cells(rows: Rows, keeps: Keeps) -> dict[str, list[Any]]:
    if keeps == "none":
        return {}
    return rows.cells() if keeps == "all" else rows.other_cells()


def lacks_header(rows: Rows) -> bool:
    return isinstance(rows, TableRows) and rows.format in SEPARATORS and rows.header_line is None


def clash_problem(name: str) -> str:
    return f"there is a field {name!r} already; give the new fields other names with `prefix`"


def check_table_name(path: str, option: str = "`out`", parquet: bool = False) -> None:
    """Refuse a name that promises what will not be written. `parquet`: whether the caller writes that."""
    remedy = "end its name in .csv, .tsv or .jsonl, and add .gz, .bz2, .xz or .zst to compress it"
    refuse_foreign_name(path, "a table", remedy, writes=("text", "table", *["parquet"] * parquet))
    if named_format(path) == "parquet" and path.lower().endswith(COMPRESSED_SUFFIXES):
        raise OptionError(
            f"Parquet compresses its own columns, and nothing could read {path}; "
            f"end {option} in {content_suffix(path)}"
        )


def check_parquet_output(out: str, is_from_parquet: bool, **barred: bool) -> None:
    """Refuse a Parquet name for other input, or if any of the `barred` options is given."""
    given = [f", without `{name}`" for name, is_given in barred.items() if is_given]
    if named_format(out) == "parquet" and (given or not is_from_parquet):
        suffixes = ".jsonl" if given else ".csv, .tsv or .jsonl"
        raise OptionError(f"Parquet is written only from Parquet{''.join(given)}; end `out` in {suffixes}")


def _extended_rows(starts: Texts | None, columns: Mapping[str, Cells], format: str) -> bytes:
    """A line for each row, after `starts`: its first cells, written out already. Floats get six decimals."""
    is_json = format == "jsonl"
    keys = [_json_key(name) + b": " if is_json else b"" for name in columns]
    cells = [_formatted(column, format) for column in columns.values()]
    if starts is not None:
        keys, cells = [b"", *keys], [starts, *cells]
    labels = [(SEPARATORS.get(format, b", ") if at else b"{" * is_json) + key for at, key in enumerate(keys)]
    row_end = b"}\n" if is_json else b"\n"
    return format_rows(list(zip(labels, cells, strict=True)), row_end, is_json, format == "csv")


def _joined_cells(columns: Mapping[str, Sequence[Any]], format: str) -> Texts:
    """One cell for each row that holds all of its cells, written out. JSON gets no braces.

    This makes no call for each column, which matters where a few rows have thousands.
    """
    values = [value for row in zip(*columns.values(), strict=True) for value in row]
    keys = [_json_key(name) + b": " if format == "jsonl" else b"" for name in columns]
    separator = SEPARATORS.get(format, b", ")
    labels = [(separator if at else b"\xff") + key for at, key in enumerate(keys)]  # UTF-8 has no such byte.
    edges, rows = np.cumsum([0, *map(len, labels)]), len(values) // len(labels)
    before = Texts(b"".join(labels), np.tile(edges[:-1], rows), np.tile(edges[1:], rows))
    cells = [(b"", before), (b"", _formatted(values, format))]
    text = format_rows(cells, b"", format == "jsonl", format == "csv") + b"\xff"
    marks = np.flatnonzero(np.frombuffer(text, np.uint8) == 0xFF)
    return Texts(text, marks[:-1] + 1, marks[1:])


def _formatted(cells: Cells, format: str) -> np.ndarray | Texts:
    """A column as `format_rows` takes it."""
    if isinstance(cells, Coded):
        return _taken(_formatted(cells.values, format), cells.codes)
    if isinstance(cells, Texts) or (isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf"):
        return cells
    values = cells.tolist() if isinstance(cells, np.ndarray) else list(cells)
    is_text = set(map(type, values)) <= {str}
    if not is_text:
        values = list(map(_json_text if format == "jsonl" else cell_text, values))
    data, ends = joined_items(values)
    return Texts(data, np.append(0, ends)[:-1], ends - 1, quoted=is_text or format != "jsonl")


def verbatim(cells: list[str]) -> Texts:
    """A column that is written as it is, without quotes."""
    data, ends = joined_items(cells)
    return Texts(data, np.append(0, ends)[:-1], ends - 1)


def _taken(cells: Any, rows: np.ndarray) -> Any:
    """These rows of a formatted column."""
    if isinstance(cells, Texts):
        return Texts(cells.text, cells.spans[rows, 0], cells.spans[rows, 1], cells.quoted)
    return cells[rows]


def _aligned(columns: Iterable[Any]) -> bytes:
    def shown(cells: Any) -> Iterable[str]:
        if isinstance(cells, np.ndarray):
            return map("{:.6f}".format if cells.dtype.kind == "f" else cell_text, cells.tolist())
        return map(safe, listed(cells) if isinstance(cells, Texts) else cells)

    rows = zip(*map(shown, columns), strict=True)
    return "".join(" ".join(cell.rjust(_SCREEN_WIDTH) for cell in row) + "\n" for row in rows).encode()


def _line_spans(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Where each line starts, and where its ending does."""
    codes = np.frombuffer(text if text.endswith((b"\n", b"\r")) or not text else text + b"\n", np.uint8)
    breaks = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
    starts = np.concatenate(([0], breaks + 1))[:-1]
    ends_crlf = (codes[breaks] == ord("\n")) & (codes[breaks - 1] == ord("\r")) & (breaks > 0)
    return starts[~ends_crlf], breaks[~ends_crlf]


def inert(cells: Texts) -> Texts:
    """The words, with an apostrophe before each that a spreadsheet would run, such as =SUM(A1)."""
    firsts = np.frombuffer(cells.text + b" ", np.uint8)[cells.spans[:, 0]]
    spans, text = cells.spans.copy(), bytearray(cells.text)
    for row in np.flatnonzero(
        np.isin(firsts, _FORMULA_FIRST_BYTES) & (spans[:, 1] - spans[:, 0] > 1)
    ).tolist():
        cell = cells.text[spans[row, 0] : spans[row, 1]]
        if _FORMULA.match(cell.decode()):
            spans[row] = len(text), len(text) + len(cell) + 1
            text += b"'" + cell
    return Texts(bytes(text), spans[:, 0], spans[:, 1], cells.quoted)


def inert_value(value: Any) -> Any:
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value


def displayed(cell: Any) -> Any:
    """A label or an excerpt, on which neither a terminal nor a spreadsheet acts."""
    # A spreadsheet that splits rows at semicolons starts a new cell after each.
    return ";".join(map(inert_value, safe(cell).split(";"))) if isinstance(cell, str) else cell


def listed(cells: Texts) -> list[str]:
    return [cells.text[start:end].decode() for start, end in cells.spans.tolist()]


def _json_key(name: str) -> bytes:
    return json.dumps(name).encode()


def _json_text(value: Any) -> str:
    """A value as JSON, which has no NaN, infinity, dates or bytes."""
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_as_text)
    except ValueError:
        finite = json.loads(json.dumps(value, default=_as_text), parse_constant=lambda _: None)
        return json.dumps(finite, ensure_ascii=False)


def cell_text(value: Any) -> str:
    if isinstance(value, bool | list | dict):
        return _json_text(value)
    return "" if value is None else _as_text(value)


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
