"""Files that give each word a class: word, tab, class."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from statnlp.errors import InputError
from statnlp.storage._streams import PathLike, display_name, open_input

_SPACES = " \t\v\f"  # Other white space may be part of a word.
_LAST_SEPARATOR = re.compile(r"([,;]) *[^\s,;]+[\s,;]*$", re.ASCII)
_QUOTED = re.compile('".+"')
_REMEDY = "write a word, a tab and its class on each line, as 'statnlp classes' does"


def read_classes(path: PathLike) -> dict[str, str]:
    """Each word's class, which may have any name. Spaces, commas or semicolons may stand for the tabs."""
    source = display_name(path)
    rows = _rows(dict(_lines(path)))
    if _are_brown_paths(list(rows.values())):
        rows = {number: [word, path] for number, (path, word, _) in rows.items()}
    elif _has_frequencies(list(rows.values())):
        rows = {number: fields[:2] for number, fields in rows.items()}
    if all(_QUOTED.fullmatch(field) for fields in rows.values() for field in fields):
        rows = {number: list(map(unquoted, fields)) for number, fields in rows.items()}
    numbered = [fields[-1].isdecimal() for fields in rows.values()]
    if len(rows) > 1 and not numbered[0] and all(numbered[1:]):
        del rows[min(rows)]  # a header
    classes: dict[str, str] = {}
    for number, fields in rows.items():
        if len(fields) != 2:
            raise InputError(f"{source}, line {number}: there must be 2 fields, not {len(fields)}; {_REMEDY}")
        word, name = fields
        if classes.setdefault(word, name) != name:
            remedy = "put the word first" if word.isdecimal() and not name.isdecimal() else "give it only one"
            raise InputError(f"{source}, line {number}: {word[:40]!r} has a second class; {remedy}")
    if not classes:
        raise InputError(f"{source} holds no classes; {_REMEDY}")
    return classes


def unquoted(field: str) -> str:
    """Without the quotes that a spreadsheet puts around a field."""
    return field[1:-1].replace('""', '"') if _QUOTED.fullmatch(field) else field


def _lines(path: PathLike) -> Iterator[tuple[int, str]]:
    with open_input(path) as stream:  # Not as text, which would lose a word that is a BOM.
        lines = stream.read().removeprefix(codecs.BOM_UTF8).splitlines()
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield number, line.decode()
        except UnicodeDecodeError:
            place = f"{display_name(path)}, line {number}"
            raise InputError(f"{place}: this is not UTF-8; save the classes as that") from None


def _rows(lines: dict[int, str]) -> dict[int, list[str]]:
    """The fields of each line that has any."""
    found = Counter(map(_separator, lines.values()))
    separator = next((mark for mark, times in found.items() if times > len(lines) / 2), " ")
    rows = {number: _fields(line, separator) for number, line in lines.items()}
    if separator in ",;" and 2 * sum(len(fields) == 2 for fields in rows.values()) > len(rows):
        for number, fields in rows.items():
            if len(fields) != 2 or not fields[0]:
                rows[number] = _around_last(lines[number], separator)
    if len(rows.get(1, ())) == 1 and lines[1].startswith(separator):
        del rows[1]  # a header that leaves the words' column unnamed, as pandas does
    return {number: fields for number, fields in rows.items() if fields}


def _separator(line: str) -> str:
    if "\t" in line.strip(_SPACES):
        return "\t"
    match = _LAST_SEPARATOR.search(line[-200:])  # The last is the true one, since a word may hold others.
    return match[1] if match else " "


def _fields(line: str, separator: str) -> list[str]:
    if separator in ",;":
        line = line.rstrip(_SPACES + separator)
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True), [])
            return [cell.strip(_SPACES) for cell in cells]
        return _around_last(line, separator)
    cells = line.split("\t") if separator == "\t" == _separator(line) else re.split(f"[{_SPACES}]", line)
    return _filled(cells)


def _around_last(line: str, separator: str) -> list[str]:
    """A script seldom quotes the words that hold the separator."""
    return _filled(line.rstrip(_SPACES + separator).rsplit(separator, 1))


def _filled(cells: list[str]) -> list[str]:
    return [cell.strip(_SPACES) for cell in cells if cell.strip(_SPACES)]


def _are_brown_paths(rows: list[list[str]]) -> bool:
    """Brown clustering writes a class as a string of bits, then a word and its frequency."""
    return all(len(row) == 3 and not row[0].strip("01") and row[2].isdecimal() for row in rows)


def _has_frequencies(rows: list[list[str]]) -> bool:
    """ClusterCat's --print-freqs. Its order, by class and then commonest first, tells the columns apart."""
    if not all(len(row) == 3 and re.fullmatch(r"\d{1,18} \d{1,18}", f"{row[1]} {row[2]}") for row in rows):
        return False
    keys = [(int(name), -int(frequency)) for _, name, frequency in rows]
    return keys == sorted(keys)
