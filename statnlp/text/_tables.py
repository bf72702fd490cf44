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
    for number, cells in _numbered_rows(body, header, name):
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
        _Header(
            number,
            separator,
            next(csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t")),
        )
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


def _numbered_rows(body: list[str], header: _Header, name: str) -> list[tuple[int, list[str]]]:
    separator = header.separator
    plain = [line.rstrip("\r\n").split("\t") for line in body] if separator == "\t" else []
    # Spreadsheets quote the cells of a TSV file; most programs do not, and their quotes are part of the text.
    is_regular = bool(plain) and all(len(cells) == len(header.cells) for cells in plain if any(cells))
    if is_regular and not _QUOTED_BREAK.search("".join(body)):
        return [(number, list(map(_unquoted, cells))) for number, cells in enumerate(plain, header.line + 1)]
    reader: Any = csv.reader(body, delimiter=separator, strict=True, skipinitialspace=separator != "\t")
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


# A quoted cell that runs on to the next line, which has no tab before the cell closes.
_QUOTED_BREAK = re.compile(r'(?:^|\t)"(?:[^"\t\r\n]|"")*[\r\n](?:[^"\t]|"")*"(?=[\t\r\n]|$)', re.MULTILINE)


def _unquoted(cell: str) -> str:
    inside = cell[1:-1]
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in inside.replace('""', "")
    return inside.replace('""', '"') if is_quoted else cell
