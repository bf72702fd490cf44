"""Reading Parquet files, a few rows at a time."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from statnlp.errors import InputError
from statnlp.storage._needs import need
from statnlp.storage._streams import PathLike
from statnlp.text._blocks import Block
from statnlp.text._parquet_files import damaged, int96_unit, open_parquet
from statnlp.text._reading import Notes, Reading, Tally, Wanted
from statnlp.text._records import Rows
from statnlp.text._table_headers import has_column

_IMPORT_BYTES = 56 << 20  # what importing pyarrow takes
_RUNNING_BYTES = 24 << 20  # its code that is loaded as it runs, and its allocator's spare pages
_METADATA_GROWTH = 10
_BATCH_ROWS = 256  # few, since a file's totals say nothing of how uneven its rows are


class ParquetRows(Rows):
    """`batch` is a `pyarrow.RecordBatch` of the columns that were wanted."""

    format = "parquet"

    def __init__(self, batch: Any, source: str, first_row: int, reading: Reading) -> None:
        from statnlp.text._arrow import take

        self.batch, self.text_column, self._reading = batch, reading.text_field, reading
        self.block = Block(b"", source, first_row, reading.errors, unit="row")
        texts = self._join_texts()
        faults = self._faults(texts)
        first = next(iter(faults.values()), None)
        if faults:
            self.block.item_lines = np.delete(np.arange(len(batch)), list(faults))
            self.batch = take(batch, self.block.item_lines)
            self._join_texts()
        self.tally = Tally(len(self.batch), len(faults), first)

    def _join_texts(self) -> Any:
        import pyarrow as pa
        import pyarrow.compute as pc

        column = _column(self.batch, self.text_column)
        texts = (column.dictionary_decode() if pa.types.is_dictionary(column.type) else column).cast(
            pa.large_binary()
        )
        buffers = [None, pa.py_buffer(np.array([0, 0, 1], np.int64)), pa.py_buffer(b"\n")]
        empty, feed = pa.Array.from_buffers(texts.type, 2, buffers)  # `pa.scalar` would import pandas.
        lines = pc.binary_join_element_wise(texts, empty, feed, null_handling="replace")
        if len(lines):
            _, offsets, data = lines.buffers()
            self.block.item_bytes = np.frombuffer(offsets, np.int64, len(lines) + 1)[1:].copy()
            self.block.data = data[: self.block.item_bytes[-1]].to_pybytes()
        else:
            self.block.data, self.block.item_bytes = b"", np.empty(0, np.int64)
        return texts

    def _faults(self, texts: Any) -> dict[int, InputError]:
        """What is wrong with each malformed row. Unless they are to be skipped, bad bytes show later."""
        if not (self._reading.skip_malformed and _fault_of(self.block)):
            return {}
        faults = {}
        for row, text in enumerate(texts.to_pylist()):
            if text:
                ends, number = np.array([len(text) + 1]), self.block.first_line + row
                if fault := _fault_of(replace(self.block, data=text, first_line=number, item_bytes=ends)):
                    faults[row] = fault
        return faults

    def values(self, name: str) -> list[Any]:
        from statnlp.text._arrow import python_values

        return python_values(_column(self.batch, name))

    def columns(self) -> list[str]:
        return self.batch.schema.names

    def cells(self) -> dict[str, list[Any]]:
        from statnlp.text._arrow import python_values

        return dict(zip(self.columns(), map(python_values, self.batch.columns), strict=True))

    def records(self) -> list[dict[str, Any]]:
        cells = self.cells()
        return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def _column(batch: Any, name: str) -> Any:
    if name in batch.schema.names:
        return batch.column(name)
    first, *keys = name.split(".")
    column = batch.column(first)
    for key in keys:
        column = column.flatten()[column.type.get_field_index(key)]
    return column


def _fault_of(block: Block) -> InputError | None:
    try:
        block.checked()
    except InputError as error:
        return error
    return None


def parquet_rows(
    path: PathLike, name: str, size: int, reading: Reading, wanted: Wanted, notes: Notes
) -> Iterator[ParquetRows]:
    """Runs of rows that hold about `size` bytes. A file without rows gives one run, for its columns."""
    library = _RUNNING_BYTES + _IMPORT_BYTES * ("pyarrow.parquet" not in sys.modules)
    need("pyarrow", library, f"pyarrow, which reads {name}", eventually=library + (8 << 20))
    unit = int96_unit(path, name, notes) if wanted.whole_rows or wanted.columns else "us"
    with open_parquet(path, name, coerce_int96_timestamp_unit=unit) as file:
        import pyarrow as pa

        schema, row = file.schema_arrow, 1
        if reading.field is None and "text" not in schema.names:  # the rules of CSV
            alike = [each for each in schema.names if len(schema) == 1 or has_column([each], "text")]
            reading = replace(reading, field=alike[0]) if len(alike) == 1 else reading
        field = reading.text_field
        _check_text_column(schema, field, name)
        for option, column in wanted.columns:
            _column_type(schema, column, name, option)
        columns = None if wanted.whole_rows else list({field: 0} | {each: 0 for _, each in wanted.columns})
        row_bytes = [
            _row_bytes(file, group, field, wanted.whole_rows) for group in range(file.num_row_groups)
        ]
        # pyarrow holds a row in its page, in a dictionary and in the batch, each of which grows by copying.
        held = 7 * max(row_bytes, default=0) + _METADATA_GROWTH * file.metadata.serialized_size
        need("pages", held, f"the Parquet pages of {name}")
        for group, mean in enumerate(row_bytes):
            count = min(_BATCH_ROWS, 1 + size // mean)
            for batch in _gathered(file.iter_batches(count, [group], columns, use_threads=False), size):
                yield from _runs(batch, name, row, reading, size)
                row += len(batch)
                pa.default_memory_pool().release_unused()
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        stated = max(file.metadata.num_rows, sum(group.num_rows for group in groups))
        if row - 1 < stated:  # pyarrow stops without a word where a column's pages end early.
            raise damaged(name, f"{row - 1:,} of its {stated:,} rows could be read")
        if row == 1:
            nothing = [pa.nulls(0, each.type) for each in schema]
            yield ParquetRows(pa.RecordBatch.from_arrays(nothing, schema=schema), name, row, reading)


def _runs(batch: Any, name: str, row: int, reading: Reading, size: int) -> Iterator[ParquetRows]:
    """The batch's rows, halved while their text is much more than `size`."""
    from statnlp.text._arrow import take

    rows = ParquetRows(batch, name, row, reading)
    if len(batch) == 1 or len(rows.block.data) <= 2 * size:
        yield rows
        return
    del rows
    for half in np.array_split(np.arange(len(batch)), 2):
        yield from _runs(take(batch, half), name, row + int(half[0]), reading, size)


def _gathered(batches: Iterator[Any], size: int) -> Iterator[Any]:
    """Small batches joined into ones of about `size` bytes."""
    import pyarrow as pa

    held: list[Any] = []
    held_bytes = 0
    for batch in filter(len, batches):
        batch_bytes = batch.get_total_buffer_size()
        if held and held_bytes + batch_bytes > size:
            yield from pa.Table.from_batches(held).combine_chunks().to_batches()
            held, held_bytes = [], 0
        held.append(batch)
        held_bytes += batch_bytes
    if held:
        yield from pa.Table.from_batches(held).combine_chunks().to_batches()


def _row_bytes(file: Any, group: int, field: str, whole_rows: bool) -> int:
    """The mean size of what is read of a row group's rows."""
    sizes = file.metadata.row_group(group)
    chunks = map(sizes.column, range(sizes.num_columns))
    total = sum(each.total_uncompressed_size for each in chunks if whole_rows or each.path_in_schema == field)
    return max(1, total // max(1, sizes.num_rows))


def _column_type(schema: Any, column: str, name: str, option: str) -> Any:
    import pyarrow as pa

    fields, kind = list(schema), None
    for key in [column] if column in schema.names else column.split("."):
        matches = [field.type for field in fields if field.name == key]
        if len(matches) != 1:
            columns = ", ".join(repr(field.name[:40]) for field in (fields or list(schema))[:10]) or "none"
            raise InputError(
                f"{name} has no single column {column!r} (it has {columns}); choose one with {option}"
            )
        kind = matches[0]
        fields = list(kind) if pa.types.is_struct(kind) else []
    return kind


def _check_text_column(schema: Any, field: str, name: str) -> None:
    import pyarrow as pa

    kind = _column_type(schema, field, name, "--field")
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    if str(values).removeprefix("large_").removesuffix("_view") not in ("string", "binary", "null"):
        raise InputError(f"{name}: the column {field!r} is {kind}, not text; choose another with --field")
