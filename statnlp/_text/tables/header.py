"""Finding the header, the separator and the wanted columns of CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from statnlp._text.lint import UNSPACED
from statnlp.errors import InputError, OptionError

_SEPARATORS = ",;\t|"
_LONGEST_CELL = 2**31 - 1
_NAME = re.compile(r"[^\W\d][\w.-]*")
# A space between words, a URL, or the punctuation of a sentence, in its Chinese and Japanese forms too.
_PROSE = re.compile(r"\S\s+\S|://|\.$|[!?\u2026\u3001\u3002\uff01\uff0c\uff1f]")


class Header(NamedTuple):
    line: int  # its number, or 0 if the rows start without one
    separator: str
    names: list[str]


def allow_long_cells() -> None:
    """The csv module has one limit for the whole process."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))


def _split(lines: list[str], separator: str) -> list[list[str]]:
    allow_long_cells()
    lines = [line.replace("\r", " ").rstrip(" \n") + "\n" for line in lines]
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t"))


def find_header(
    lines: Iterator[tuple[int, str]], wanted: list[str], tabs: bool, *, source: str, is_named: bool
) -> Header:
    """Among numbered lines, the first that shows the most `wanted` columns and has only titles above it.

    If none shows any, it is the first line that is as wide as the table. `is_named`: the user named the text.
    """
    names, separators = set(map(_folded, wanted)), "\t" * tabs + _SEPARATORS
    best, most, seen = None, 0, list[tuple[int, str]]()
    while numbered := next(lines, None):
        number, line = numbered
        above = [each for each in seen if _may_be_row(each[1])]
        below = next(lines, None) if above else None  # A pipe whose header comes first need not wait for it.
        lines = chain([below], lines) if below else lines
        for separator in separators:
            header = Header(number, separator, _split([line], separator)[0])
            shown = len(names.intersection(map(_folded, header.names)))
            if shown <= most or (above and not _are_titles(above, header, line, below)):
                continue
            if above and not is_named and _follows_closely(above, header):
                raise InputError(
                    f"{source}, line {number}: 'text' may be the header below a title, or one of the rows; "
                    'for a header give `field="text"`, and for a row `header=False`'
                )
            best, most = header, shown
        if most == len(names):
            break
        seen.append(numbered)
    return best or _first_row(seen, separators)


def _may_be_row(line: str) -> bool:
    return bool(line.strip(_SEPARATORS + " \r\n")) and not line.startswith(("sep=", "# "))


def _follows_closely(above: list[tuple[int, str]], header: Header) -> bool:
    """Whether the header is only the common word "text", with no blank line to set it off."""
    return list(map(_folded, header.names)) == ["text"] and above[-1][0] == header.line - 1


def _are_titles(
    above: list[tuple[int, str]], header: Header, line: str, below: tuple[int, str] | None
) -> bool:
    """Whether the lines above can be left out. Otherwise the table began there, and `line` is data."""
    if _follows_closely(above, header) and (len(above) > 1 or " " not in above[0][1].strip()):
        return False  # A title would be one phrase.
    if below and _is_set_off(above, header, below):
        return True
    return not any(
        _is_row(each, line, below[1] if below else "", separator)
        for separator in _SEPARATORS
        if len(header.names) == 1 or separator in line
        for _, each in above
    )


def _is_set_off(above: list[tuple[int, str]], header: Header, below: tuple[int, str]) -> bool:
    """Whether a blank line comes before several cells that are all plain names, and rows follow at once."""
    names, first_row = _filled(header.names), _split([below[1]], header.separator)[0]
    return (
        above[-1][0] + 1 < header.line == below[0] - 1
        and len(names) > 1
        and all(map(_NAME.fullmatch, names))
        and set(names).isdisjoint(first_row)
        and sum(line.count('"') for _, line in above) % 2 == 0
    )


def _is_row(line: str, header: str, below: str, separator: str) -> bool:
    """Whether the line fills the columns, as a title or a note does not."""
    if separator not in line:
        return False
    cells, width = _split([line], separator)[0], len(_filled(_split([header], separator)[0]))
    if separator in below and below.count('"') % 2 == 0:  # What looks like a header may have a cell too many.
        width = min(width, len(_split([below], separator)[0]))
    is_spaced = separator != "\t" and separator + " " in header
    is_prose = separator != "\t" and line.count(separator) == line.count(separator + " ") and not is_spaced
    if is_prose or len(cells) < max(2, width) or cells[0].endswith(":"):
        return False
    return bool(cells[-1].strip()) or sum(bool(cell.strip()) for cell in cells) > max(1, width // 2)


def _filled(cells: list[str]) -> list[str]:
    """The cells without the blank ones at their end."""
    return cells[: max((at for at, cell in enumerate(cells, 1) if cell.strip()), default=0)]


def is_text_cell(cell: str) -> bool:
    """Whether the first cell of a table of one column is a sentence, and so no name of the column."""
    return bool(_PROSE.search(cell) or UNSPACED.search(cell))


def _first_row(lines: list[tuple[int, str]], separators: str) -> Header:
    """The table has one column unless its first line, or most of its rows, show a separator."""
    lines = [(number, line) for number, line in lines if not line.startswith("sep=")] or lines
    for separator in separators:
        rows = _split([line for _, line in lines], separator)
        width, times = Counter(map(len, rows)).most_common(1)[0]
        is_usual = separator == separators[0]
        if is_usual and len(rows[0]) > 1:
            width = len(rows[0])
        elif width == 1 or 2 * times <= len(rows) or (not is_usual and _is_punctuation(lines, separator)):
            continue
        for number, line in lines:
            if len(cells := _split([line], separator)[0]) == width:
                return Header(number, separator, cells)
    return Header(lines[0][0], separators[0], _split([lines[0][1]], separators[0])[0] or [""])


def _is_punctuation(lines: list[tuple[int, str]], separator: str) -> bool:
    return separator in ",;" and all(
        line.count(separator) == line.count(separator + " ") for _, line in lines
    )


def find_separator(numbered: Iterator[tuple[int, str]], tabs: bool) -> tuple[str, int]:
    """For a table without a header: the first separator that gives its first rows one width, and that."""
    lines = [next(numbered)[1]]
    if tabs:
        return "\t", max(
            len(_split(lines[:1], "\t")[0]), 1 if '\t"' in lines[0] else lines[0].count("\t") + 1
        )
    if re.search(r"[;\t|]", lines[0]) or lines[0].count('"') % 2:  # Otherwise a pipe need not wait for more.
        lines += [line for _, line in numbered]
    widths = {each: [len(cells) for cells in _split(lines, each)] for each in _SEPARATORS}
    # The last row may go on past these lines.
    even = (each for each, found in widths.items() if found[0] > 1 and len(set(found[:-1] or found)) == 1)
    separator = next(even, ",")
    return separator, widths[separator][0]


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name[:1000]).strip().casefold()


def has_column(header: list[str], column: str) -> bool:
    return _folded(column) in map(_folded, header)


def column_position(header: list[str], column: str, option: str, place: str, has_header: bool) -> int:
    matches = [at for at, cell in enumerate(header) if cell == column]
    matches = matches or [at for at, cell in enumerate(header) if _folded(cell) == _folded(column)]
    if len(matches) > 1:
        raise InputError(f"{place}: {len(matches)} columns are named {column!r}; rename all but one")
    if matches:
        return matches[0]
    if not has_header:
        raise OptionError(
            f"{place}: with `header=False`, `{option}` takes a column's number, from 1 to {len(header)}"
        )
    names = ", ".join(repr(cell[:40]) for cell in header[:10])
    remedy = f"choose one with `{option}`" + ", and add `header=False` for a number" * column.isdecimal()
    remedy += ', or give `Corpus(format="lines")` if each line is text' * (option == "field")
    raise InputError(f"{place}: the header has no column {column!r} (it has {names}); {remedy}")
