"""Writing columns as CSV, TSV or JSON Lines that pandas and R read back whole.

    output.write(header_row(columns, "csv"))
    output.write(table_rows(columns, "csv"))  # once, or once for each batch

`columns` maps each name to a NumPy array of numbers, a list of any values, or quoted `Texts`. Cells are
quoted as RFC 4180 has it, and otherwise unchanged. Pass text that is new to a table through `inert`.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from statnlp._core.text import Texts, format_rows
from statnlp._runtime.input import COMPRESSED_SUFFIXES
from statnlp._text.blocks import joined_items
from statnlp._text.files import content_suffix, named_format
from statnlp.errors import OptionError

Cells = np.ndarray | Texts | Sequence[Any]

# Other programs take a file of such a name for a format that statnlp does not write.
FOREIGN_SUFFIXES = frozenset(
    re.findall(
        r"\S+",
        """.xlsx .xls .xlsm .xlsb .ods .numbers .docx .doc .odt .rtf .pptx .pdf .html .htm .xml .yaml .yml
        .feather .arrow .ipc .orc .avro .tfrecord .msgpack .h5 .hdf5 .hdf .nc .pkl .pickle .joblib .npy .npz
        .pt .safetensors .sqlite .sqlite3 .db .duckdb .rds .rda .rdata .sav .dta .sas7bdat .mat .png .jpg
        .jpeg .svg .zip .7z .rar .tar .tgz .gzip .bzip2 .zstd .lz4 .lzma .lzo .lz .br .snappy""",
    )
)
SEPARATORS = {"csv": b",", "tsv": b"\t"}
_FORMULA = re.compile(r"[=+@-](?![\d.,]+\Z).*\w", re.DOTALL)


def check_table_name(path: str, option: str = "--out", parquet: bool = False) -> None:
    """Refuse a name that promises what will not be written. `parquet`: whether the caller writes that."""
    suffix, is_parquet = content_suffix(path), named_format(path) == "parquet"
    if suffix in FOREIGN_SUFFIXES or (is_parquet and not parquet):
        raise OptionError(
            f"{option} cannot write {suffix} files; end its name in .csv, .tsv or .jsonl, "
            "and add .gz, .bz2, .xz or .zst to compress it"
        )
    if is_parquet and path.lower().endswith(COMPRESSED_SUFFIXES):
        raise OptionError(
            f"Parquet compresses its own columns, and nothing could read {path}; end {option} in {suffix}"
        )


def header_row(names: Iterable[str], format: str) -> bytes:
    """The first line of a table in `format`: "csv", "tsv" or "jsonl", which has none."""
    if format == "jsonl":
        return b""
    return extended_rows(joined_cells({str(at): [name] for at, name in enumerate(names)}, format), {}, format)


def table_rows(columns: Mapping[str, Cells], format: str) -> bytes:
    """A line for each row. Arrays of floats get six decimals; in a table, None is a blank cell."""
    return extended_rows(None, columns, format)


def extended_rows(starts: Texts | None, columns: Mapping[str, Cells], format: str) -> bytes:
    """As `table_rows`, after `starts`: each row's first cells, written out already, as by `joined_cells`."""
    is_json = format == "jsonl"
    keys = [json_key(name) + b": " if is_json else b"" for name in columns]
    cells = [formatted(column, format) for column in columns.values()]
    if starts is not None:
        keys, cells = [b"", *keys], [starts, *cells]
    labels = [(SEPARATORS.get(format, b", ") if at else b"{" * is_json) + key for at, key in enumerate(keys)]
    row_end = b"}\n" if is_json else b"\n"
    return format_rows(list(zip(labels, cells, strict=True)), row_end, is_json, format == "csv")


def joined_cells(columns: Mapping[str, Sequence[Any]], format: str) -> Texts:
    """One cell for each row that holds all of its cells, written out. JSON gets no braces.

    Unlike `table_rows`, this makes no call for each column, which matters where a few rows have thousands.
    """
    values = [value for row in zip(*columns.values(), strict=True) for value in row]
    keys = [json_key(name) + b": " if format == "jsonl" else b"" for name in columns]
    separator = SEPARATORS.get(format, b", ")
    labels = [(separator if at else b"\xff") + key for at, key in enumerate(keys)]  # UTF-8 has no such byte.
    edges, rows = np.cumsum([0, *map(len, labels)]), len(values) // len(labels)
    before = Texts(b"".join(labels), np.tile(edges[:-1], rows), np.tile(edges[1:], rows))
    cells = [(b"", before), (b"", formatted(values, format))]
    text = format_rows(cells, b"", format == "jsonl", format == "csv") + b"\xff"
    marks = np.flatnonzero(np.frombuffer(text, np.uint8) == 0xFF)
    return Texts(text, marks[:-1] + 1, marks[1:])


def formatted(cells: Cells, format: str) -> np.ndarray | Texts:
    """A column as `format_rows` takes it."""
    if isinstance(cells, Texts) or (isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf"):
        return cells
    values = cells.tolist() if isinstance(cells, np.ndarray) else list(cells)
    is_text = set(map(type, values)) <= {str}
    if not is_text:
        values = list(map(json_text if format == "jsonl" else cell_text, values))
    data, ends = joined_items(values)
    return Texts(data, np.append(0, ends)[:-1], ends - 1, quoted=is_text or format != "jsonl")


def verbatim(cells: list[str]) -> Texts:
    """A column that is written as it is, without quotes."""
    data, ends = joined_items(cells)
    return Texts(data, np.append(0, ends)[:-1], ends - 1)


def taken(cells: Any, rows: np.ndarray) -> Any:
    """These rows of a formatted column."""
    if isinstance(cells, Texts):
        return Texts(cells.text, cells.spans[rows, 0], cells.spans[rows, 1], cells.quoted)
    return cells[rows]


def inert(cells: Texts | Sequence[str]) -> Cells:
    """The cells, with an apostrophe before each that a spreadsheet would run, such as =SUM(A1)."""
    if not isinstance(cells, Texts):
        return list(map(inert_value, cells))
    firsts = np.frombuffer(cells.text + b" ", np.uint8)[cells.spans[:, 0]]
    spans, text = cells.spans.copy(), bytearray(cells.text)
    for row in np.flatnonzero(np.isin(firsts, list(b"=+@-")) & (spans[:, 1] - spans[:, 0] > 1)).tolist():
        cell = cells.text[spans[row, 0] : spans[row, 1]]
        if _FORMULA.match(cell.decode()):
            spans[row] = len(text), len(text) + len(cell) + 1
            text += b"'" + cell
    return Texts(bytes(text), spans[:, 0], spans[:, 1], cells.quoted)


def inert_value(value: Any) -> Any:
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value


def listed(cells: Texts) -> list[str]:
    return [cells.text[start:end].decode() for start, end in cells.spans.tolist()]


def json_key(name: str) -> bytes:
    return json.dumps(name).encode()


def json_text(value: Any) -> str:
    """A value as JSON, which has no NaN, infinity, dates or bytes."""
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_as_text)
    except ValueError:
        finite = json.loads(json.dumps(value, default=_as_text), parse_constant=lambda _: None)
        return json.dumps(finite, ensure_ascii=False)


def cell_text(value: Any) -> str:
    if isinstance(value, bool | list | dict):
        return json_text(value)
    return "" if value is None else _as_text(value)


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
