"""CSV and TSV, as programs write them and as spreadsheets save them."""

import csv
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from statnlp.errors import InputError

_SEPARATORS = ",;\t|"
_HEADER_SEARCH = 20  # A title and notes may stand above the header.
_LONGEST_CELL = 2**31 - 1
_NO_SEPARATOR = "\x1f"

_Rows = list[tuple[int, list[str]]]  # each with the line on which it starts


class _Header(NamedTuple):
    line: int
    separator: str
    cells: list[str]


def table_rows(
    lines: list[str], name: str, columns: Mapping[str, str | None], tabs: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line and its cells in `columns`, which maps an option to the column it names."""
    if not any(line.strip() for line in lines):
        return
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    header = _find_header(lines, [column for column in columns.values() if column is not None], tabs)
    place = f"{name}, line {header.line}"
    positions = [_position(header.cells, column, option, place) for option, column in columns.items()]
    width, body = len(header.cells), lines[header.line :]
    needed = max(position for position in positions if position is not None) + 1
    for number, cells in _numbered_rows(body, header, name, tabs):
        if not any(cell.strip() for cell in cells) or (cells == header.cells and width > 1):
            continue
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{name}, line {number}: the row has {len(cells)} cells, and the header {width}; "
                f"put quotes around text that holds {header.separator!r}"
            )
        if len(cells) < needed:
            raise InputError(
                f"{name}, line {number}: the row ends before the column {header.cells[needed - 1]!r}; "
                "add its cells, or put quotes around text that holds a line break"
            )
        yield number, ["" if position is None else cells[position] for position in positions]


def _find_header(lines: list[str], wanted: list[str], tabs: bool) -> _Header:
    """The first line and separator that show the most wanted columns, or else the most columns."""
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    candidates = [
        _Header(number, separator, next(_reader([line], separator)))
        for number, line in islice(filled, _HEADER_SEARCH)
        for separator in ("\t" * tabs + _SEPARATORS)
    ]

    def shown(header: _Header) -> int:
        return len({_folded(cell) for cell in header.cells} & {_folded(column) for column in wanted})

    best = max(candidates, key=shown)
    return (
        best
        if shown(best)
        else max(candidates[: len(_SEPARATORS) + tabs], key=lambda header: len(header.cells))
    )


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def _position(cells: list[str], column: str | None, option: str, place: str) -> int | None:
    if column is None:
        return None
    matches = [at for at, cell in enumerate(cells) if cell == column]
    matches = matches or [at for at, cell in enumerate(cells) if _folded(cell) == _folded(column)]
    if len(matches) > 1:
        raise InputError(f"{place}: {len(matches)} columns are named {column!r}; rename all but one")
    if not matches:
        names = ", ".join(repr(cell[:40]) for cell in cells[:10])
        raise InputError(
            f"{place}: the header has no column {column!r} (it has {names}); choose one with {option}"
        )
    return matches[0]


def _numbered_rows(body: list[str], header: _Header, name: str, tabs: bool) -> _Rows:
    width = len(header.cells)
    if width == 1:  # One column needs no separator, so its commas are text.
        header = header._replace(separator=_NO_SEPARATOR)
    elif not (tabs and header.separator == "\t"):
        return _quoted_rows(body, header, name)
    # Spreadsheets quote the cells of such files. Most programs do not, and their quotes are part of the text.
    plain = [
        (at, line.rstrip("\r\n").split(header.separator)) for at, line in enumerate(body, header.line + 1)
    ]
    if any(len(cells) != width for _, cells in plain if any(cells)):
        return _quoted_rows(body, header, name)
    try:
        quoted = _quoted_rows(body, header, name)
    except InputError:
        if not tabs:
            raise
        return [(at, list(map(_unquoted, cells))) for at, cells in plain]
    if width > 1 and len(quoted) < len(plain):
        at = next(at for at, cells in quoted if re.search(r"[\r\n]", "".join(cells)))
        raise InputError(
            f"{name}, line {at}: a quote opens here and closes on a later line, which may be one cell or "
            "several rows; for one cell give --format csv, or else quote the cell and double its quotes"
        )
    return quoted


def _quoted_rows(body: list[str], header: _Header, name: str) -> _Rows:
    reader = _reader(body, header.separator, strict=True)
    rows, number = [], header.line + 1
    try:
        for cells in reader:
            rows.append((number, cells))
            number = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {number}: the row's quotes do not pair up ({error}); "
            "put quotes around the whole cell, and double those inside it"
        ) from None
    return rows


def _reader(lines: list[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, strict=strict, skipinitialspace=separator != "\t")


def _unquoted(cell: str) -> str:
    inside = cell[1:-1]
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in inside.replace('""', "")
    return inside.replace('""', '"') if is_quoted else cell
