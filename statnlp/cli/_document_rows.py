"""The table of one row a document that `cluster` and `classify predict` write."""

import math
import re
from itertools import repeat
from typing import Any

from statnlp.cli._printing import safe
from statnlp.errors import _warn
from statnlp.storage._output import Output
from statnlp.text._documents import Documents
from statnlp.text._files import content_suffix
from statnlp.text._reading import named_format
from statnlp.text._table_output import header_row, inert_value, json_text, table_rows
from statnlp.text._tables import TableRecord

_EXCERPT = 100  # characters
_FORMULA_START = re.compile(r"[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def excerpt(text: str) -> str:
    """The start of a document, on one line."""
    start = " ".join(text.lstrip()[: 10 * _EXCERPT].split())
    return start if len(start) <= _EXCERPT else start[: _EXCERPT - 1] + "…"


def write_rows(
    output: Output, found: Documents, column: str, assignments: Any, as_json: bool = False
) -> None:
    """A row for each document: CSV, unless the output's name asks for TSV, JSON Lines or a JSON array."""
    format = "jsonl" if as_json else named_format(output.path) or "csv"
    added = {
        column: assignments.labels,
        "confidence": assignments.confidences.round(6).tolist(),
        "margin": [
            None if margin == math.inf else margin for margin in assignments.margins.round(6).tolist()
        ],
    }
    kept = list(dict.fromkeys(name for row in found.rows or () for name in row))
    columns = _summary(found, added) if found.rows is None else _renamed(added, kept)
    if format == "jsonl":
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        records = [json_text(own | row) for own, row in zip(found.rows or repeat({}), rows, strict=False)]
        is_array = content_suffix(output.path) == ".json"
        text = "[\n" + ",\n".join(records) + "\n]" if is_array else "\n".join(records)
        output.write(f"{text}\n".encode(errors="backslashreplace"))
        return
    inputs = [row if output.path == "-" else _inert_row(row) for row in found.rows or ()]
    own = {name: [row.get(name) for row in inputs] for name in kept}
    # A table's own headings stay as they are, as its cells do.
    in_tables = {name for row in inputs if isinstance(row, TableRecord) for name in row}
    headings = [name if name in in_tables else inert_value(name) for name in kept] + list(columns)
    columns = own | {name: list(map(_displayed, cells)) for name, cells in columns.items()}
    output.write(header_row(headings, format) + table_rows(columns, format))


def _summary(found: Documents, added: dict[str, Any]) -> dict[str, Any]:
    labels = {} if found.labels is None else {"label": found.labels}
    columns = {"document": found.names, **added, **labels, "text": list(map(excerpt, found.texts))}
    columns["margin"] = columns.pop("margin")  # It goes last, as scripts take the others by position.
    return columns


def _renamed(added: dict[str, Any], taken: list[str]) -> dict[str, Any]:
    clash = next((name for name in added if name in taken), None)
    while not added.keys().isdisjoint(taken):
        added = {f"predicted_{name}": cells for name, cells in added.items()}
    if clash:
        _warn(f"the input has a column {clash!r}, so the new ones are named {', '.join(added)}")
    return added


def _inert_row(row: dict[str, Any]) -> dict[str, Any]:
    return row if isinstance(row, TableRecord) else {name: inert_value(cell) for name, cell in row.items()}


def _displayed(cell: Any) -> Any:
    """A cell that neither a terminal nor a spreadsheet acts on. `inert_value`, for data, changes less."""
    if not isinstance(cell, str) or _NUMBER.fullmatch(cell):
        return cell
    # A spreadsheet that splits rows at semicolons starts a new cell after each.
    return ";".join("'" + part if _FORMULA_START.match(part) else part for part in safe(cell).split(";"))
