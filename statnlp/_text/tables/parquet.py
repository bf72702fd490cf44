"""Reading and writing Parquet files, a few rows at a time. It imports pyarrow, so import it only on use."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from statnlp._runtime.input import PathLike
from statnlp._runtime.machine import claim
from statnlp._text.blocks import Block
from statnlp._text.diagnostics import Diagnostics, RecordCounts
from statnlp._text.files import Projection, ReadOptions
from statnlp._text.tables.header import has_column
from statnlp._text.tables.rows import Rows
from statnlp.errors import InputError, OptionError, _file_error

try:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq
except ImportError:
    raise OptionError("Parquet needs pyarrow; run: pip install 'statnlp[parquet]'") from None

_METADATA_GROWTH = 10
_BATCH_ROWS = 256  # few, since a file's totals say nothing of how uneven its rows are
_TIMES_AT_ONCE = 1 << 12
_LISTS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)


class ParquetRows(Rows):
    """`batch` is a `pyarrow.RecordBatch` of the columns that were wanted."""

    format = "parquet"

    def __init__(self, batch: Any, source: str, first_row: int, options: ReadOptions) -> None:
        self.batch, self.text_column = batch, options.text_field
        data, ends = _joined_texts(batch, self.text_column)
        self.block = Block(data, source, first_row, options.errors, item_bytes=ends, unit="row")
        # Unless malformed rows are to be skipped, bad bytes show when the block is tokenised.
        errors = _row_errors(self.block) if options.skip_malformed and _error_of(self.block) else {}
        if errors:
            kept = np.delete(np.arange(len(batch)), list(errors))
            self.batch = take(batch, kept)
            data, ends = _joined_texts(self.batch, self.text_column)
            self.block = replace(self.block, data=data, item_bytes=ends, item_lines=kept)
        self.counts = RecordCounts(len(self.batch), len(errors), next(iter(errors.values()), None))

    def values(self, name: str) -> list[Any]:
        return _python_values(_column(self.batch, name))

    def columns(self) -> list[str]:
        return self.batch.schema.names

    def cells(self) -> dict[str, list[Any]]:
        return dict(zip(self.columns(), map(_python_values, self.batch.columns), strict=True))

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


def _joined_texts(batch: Any, name: str) -> tuple[bytes, np.ndarray]:
    """As `joined_items`, for a column."""
    if not len(batch):
        return b"", np.empty(0, np.int64)
    column = _column(batch, name)
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    buffers = [None, pa.py_buffer(np.array([0, 0, 1], np.int64)), pa.py_buffer(b"\n")]
    empty, feed = pa.Array.from_buffers(pa.large_binary(), 2, buffers)  # `pa.scalar` would import pandas.
    lines = pc.binary_join_element_wise(column.cast(pa.large_binary()), empty, feed, null_handling="replace")
    _, offsets, data = lines.buffers()
    ends = np.frombuffer(offsets, np.int64, len(lines) + 1)[1:].copy()
    return data[: ends[-1]].to_pybytes(), ends


def _row_errors(block: Block) -> dict[int, InputError]:
    """What is wrong with each row whose text is not UTF-8."""
    errors = {}
    for row, (start, end) in enumerate(pairwise([0, *np.asarray(block.item_bytes).tolist()])):
        one = Block(
            block.data[start:end],
            block.source,
            block.first_line + row,
            item_bytes=np.array([end - start]),
            unit="row",
        )
        if error := _error_of(one):
            errors[row] = error
    return errors


def _error_of(block: Block) -> InputError | None:
    try:
        block.checked()
    except InputError as error:
        return error
    return None


def parquet_rows(
    path: PathLike, name: str, options: ReadOptions, projection: Projection, *, size: int, time_unit: str
) -> Iterator[ParquetRows]:
    """Runs of rows that hold about `size` bytes. A file without rows gives one run, for its columns."""
    with open_parquet(path, name, coerce_int96_timestamp_unit=time_unit) as file:
        schema, row = file.schema_arrow, 1
        if options.field is None and "text" not in schema.names:  # the rules of CSV
            alike = [each for each in schema.names if len(schema) == 1 or has_column([each], "text")]
            options = replace(options, field=alike[0]) if len(alike) == 1 else options
        field = options.text_field
        _check_text_column(schema, field, name)
        for option, column in projection.columns:
            _column_type(schema, column, name, option)
        columns = (
            None if projection.whole_rows else list({field: 0} | {each: 0 for _, each in projection.columns})
        )
        row_bytes = [
            _row_bytes(file, group, field, projection.whole_rows) for group in range(file.num_row_groups)
        ]
        # pyarrow holds a row in its page, in a dictionary and in the batch, each of which grows by copying.
        held = 7 * max(row_bytes, default=0) + _METADATA_GROWTH * file.metadata.serialized_size
        claim("Parquet pages", held, f"the Parquet pages of {name}")
        for group, mean in enumerate(row_bytes):
            count = min(_BATCH_ROWS, 1 + size // mean)
            for batch in _gathered(file.iter_batches(count, [group], columns, use_threads=False), size):
                yield from _runs(batch, name, row, options, size)
                row += len(batch)
                pa.default_memory_pool().release_unused()
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        stated = max(file.metadata.num_rows, sum(group.num_rows for group in groups))
        if row - 1 < stated:  # pyarrow stops without a word where a column's pages end early.
            raise _damaged(name, f"{row - 1:,} of its {stated:,} rows could be read")
        if row == 1:
            nothing = [pa.nulls(0, each.type) for each in schema]
            yield ParquetRows(pa.RecordBatch.from_arrays(nothing, schema=schema), name, row, options)


def _runs(batch: Any, name: str, row: int, options: ReadOptions, size: int) -> Iterator[ParquetRows]:
    """The batch's rows, halved while their text is much more than `size`."""
    rows = ParquetRows(batch, name, row, options)
    if len(batch) == 1 or len(rows.block.data) <= 2 * size:
        yield rows
        return
    del rows
    for half in np.array_split(np.arange(len(batch)), 2):
        yield from _runs(take(batch, half), name, row + int(half[0]), options, size)


def _gathered(batches: Iterator[Any], size: int) -> Iterator[Any]:
    """Small batches joined into ones of about `size` bytes."""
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
    fields, kind = list(schema), None
    for key in [column] if column in schema.names else column.split("."):
        matches = [field.type for field in fields if field.name == key]
        if len(matches) != 1:
            columns = ", ".join(repr(field.name[:40]) for field in (fields or list(schema))[:10]) or "none"
            raise InputError(
                f"{name} has no single column {column!r} (it has {columns}); choose one with `{option}`"
            )
        kind = matches[0]
        fields = list(kind) if pa.types.is_struct(kind) else []
    return kind


def _check_text_column(schema: Any, field: str, name: str) -> None:
    kind = _column_type(schema, field, name, "field")
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    if str(values).removeprefix("large_").removesuffix("_view") not in ("string", "binary", "null"):
        raise InputError(f"{name}: the column {field!r} is {kind}, not text; choose another with `field`")


@contextmanager
def open_parquet(path: PathLike, name: str | None = None, **options: Any) -> Iterator[Any]:
    """A `pyarrow.parquet.ParquetFile`, with errors that name it. INT96 times come in microseconds."""
    name = name or os.fspath(path)
    # Without a buffer, pyarrow reads whole row groups.
    options = {"pre_buffer": False, "buffer_size": 1 << 18, "coerce_int96_timestamp_unit": "us"} | options
    options["page_checksum_verification"] = True
    try:
        # Given a name, pyarrow would take it for a URL.
        with open(path, "rb") as stream, pq.ParquetFile(stream, **options) as file:
            yield file
    except MemoryError:
        raise
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:  # The last is of a column's name.
        if isinstance(error, OSError) and error.errno:
            raise _file_error(error, f"cannot read {name}") from None
        raise _damaged(name, " ".join(str(error).split())[:120]) from None


def _damaged(name: str, reason: str) -> InputError:
    return InputError(f"{name} is not Parquet, or is cut short or damaged ({reason}); copy it again")


def int96_unit(path: PathLike, name: str, diagnostics: Diagnostics) -> str:
    """The unit that keeps a file's INT96 times. Nanoseconds reach only from 1677 to 2262."""
    with (
        open_parquet(path, name) as coarse,
        open_parquet(path, name, coerce_int96_timestamp_unit="ns") as fine,
    ):
        fields = zip(coarse.schema_arrow, fine.schema_arrow, strict=True)
        names = [one.name for one, other in fields if one.type != other.type]
        is_fine = is_far = False
        readers = [
            file.iter_batches(_TIMES_AT_ONCE, None, names, use_threads=False) for file in (coarse, fine)
        ]
        for batches in zip(*readers, strict=True) if names else ():
            arrays = ([leaf for column in batch.columns for leaf in _leaves(column)] for batch in batches)
            for pair in zip(*arrays, strict=True):
                if pair[0].type != pair[1].type:
                    micro, nano = (
                        np.array(leaf.drop_null().view(pa.int64()).to_pylist(), int) for leaf in pair
                    )
                    is_fine |= bool((nano != micro * 1000).any())  # Both sides overflow alike.
                    is_far |= bool((abs(micro) >= 2**63 // 1000).any())
    if is_fine and is_far:
        diagnostics.warn(
            "int96", f"{name} has times outside the years 1677 to 2262, so their nanoseconds are dropped"
        )
    return "ns" if is_fine and not is_far else "us"


def take(batch: Any, rows: np.ndarray) -> Any:
    """These rows of a record batch."""
    columns = []
    for column in batch.columns:
        try:
            columns.append(column.take(from_numpy(rows)))
        except pa.ArrowNotImplementedError:  # View types can only be sliced.
            runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
            columns.append(pa.concat_arrays([column.slice(run[:1].sum(), len(run)) for run in runs]))
    return pa.RecordBatch.from_arrays(columns, schema=batch.schema)


def without(batch: Any, name: str) -> Any:
    """The batch less a column, or less the field of a struct that `name`'s dots lead to."""
    keys = [name] if name in batch.schema.names else name.split(".")
    columns, fields = _without(batch.columns, list(batch.schema), keys)
    return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields, batch.schema.metadata))


def _without(columns: list[Any], fields: list[Any], keys: list[str]) -> tuple[list[Any], list[Any]]:
    at = [field.name for field in fields].index(keys[0])
    column, field = columns.pop(at), fields.pop(at)
    if keys[1:] and (inner := _without(column.flatten(), list(column.type), keys[1:]))[0]:
        columns.insert(at, pa.StructArray.from_arrays(inner[0], fields=inner[1], mask=column.is_null()))
        fields.insert(at, field.with_type(columns[at].type))
    return columns, fields


def joined(batch: Any, added: dict[str, Any]) -> Any:
    """The batch with more columns, each a NumPy array, a list of str, or `Coded`."""
    arrays = list(map(_new_column, added.values()))
    fields = [*batch.schema, *(pa.field(name, array.type) for name, array in zip(added, arrays, strict=True))]
    return pa.RecordBatch.from_arrays(
        [*batch.columns, *arrays], schema=pa.schema(fields, batch.schema.metadata)
    )


def _new_column(cells: Any) -> Any:
    if hasattr(cells, "codes"):
        return pa.array(cells.values).take(from_numpy(cells.codes))
    return from_numpy(cells) if isinstance(cells, np.ndarray) else pa.array(cells, pa.string())


def from_numpy(values: np.ndarray) -> Any:
    """As `pyarrow.array`, which would import pandas."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def _python_values(column: Any) -> list[Any]:
    """As `to_pylist`. What Python cannot hold, such as nanoseconds or the year 10000, comes as text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _python_values(column.dictionary_decode())
    if isinstance(column, pa.ExtensionArray) and kind.storage_type.num_fields:
        return _python_values(column.storage)
    if pa.types.is_struct(kind):
        names, fields = [field.name for field in kind], map(_python_values, column.flatten())
        values: list[Any] = [dict(zip(names, row, strict=True)) for row in zip(*fields, strict=True)]
    elif isinstance(column, _LISTS):
        values = _lists(column)
    elif getattr(kind, "unit", None) == "ns":
        return _nanosecond_values(column)
    else:
        try:
            return column.to_pylist()
        except (ValueError, OverflowError, KeyError):
            return [_value(column.slice(row, 1)) for row in range(len(column))]
    return [value if is_valid else None for value, is_valid in zip(values, _validity(column), strict=True)]


def _validity(column: Any) -> list[bool]:
    return column.is_valid().to_pylist()


def _lists(column: Any) -> list[list[Any]]:
    if isinstance(column, pa.FixedSizeListArray):
        offsets = [(column.offset + row) * column.type.list_size for row in range(len(column) + 1)]
    else:
        offsets = column.offsets.to_pylist()
    first = offsets[0]
    items = _python_values(column.values.slice(first, offsets[-1] - first))
    if pa.types.is_map(column.type):
        items = [list(item.values()) for item in items]
    return [items[start - first : stop - first] for start, stop in pairwise(offsets)]


def _nanosecond_values(column: Any) -> list[Any]:
    """The same with pandas and without."""
    kind, counts = column.type, column.view(pa.int64()).to_pylist()
    if pa.types.is_timestamp(kind):
        coarse = pa.timestamp("us", kind.tz)
    else:
        coarse = pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")
    values = _python_values(column.cast(coarse, safe=False))
    return [
        _value_as_text(column.slice(row, 1)) if count and count % 1000 else value
        for row, (count, value) in enumerate(zip(counts, values, strict=True))
    ]


def _value(one: Any) -> Any:
    try:
        return one[0].as_py()
    except (ValueError, OverflowError, KeyError):
        return _value_as_text(one)


def _value_as_text(one: Any) -> Any:
    kind = one.type
    if not pa.types.is_temporal(kind):
        return one.cast(pa.large_binary())[0].as_py()
    count = one.view(pa.int64() if kind.bit_width == 64 else pa.int32())[0].as_py()
    unit: Any = getattr(kind, "unit", "D" if kind.bit_width == 32 else "ms")
    if pa.types.is_duration(kind):
        return f"{count} {unit}"
    text = str(np.datetime64(count, unit))
    return (
        text.partition("T")[2] if pa.types.is_time(kind) else text + "+00:00" * bool(getattr(kind, "tz", ""))
    )


def _leaves(column: Any) -> Iterator[Any]:
    """The arrays of plain values within a column."""
    if pa.types.is_struct(column.type):
        for field in column.flatten():
            yield from _leaves(field)
    elif isinstance(column, _LISTS):
        yield from _leaves(column.values)
    else:
        yield column


_ROW_GROUP_BYTES = 1 << 24
# Spark and Avro's readers trust these over the file's own schema, and would not see the new columns.
_STORED_SCHEMAS = (b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema", b"avro.schema")


@contextmanager
def parquet_writer(output: Any, first_input: PathLike) -> Iterator[Callable[[Any], None]]:
    """Yield a function that takes one record batch or more."""
    sink = _Sink(output)
    writer: Any = None
    held: list[Any] = []
    held_bytes = 0

    def flush() -> None:
        nonlocal held_bytes
        if held:
            writer.write_table(pa.Table.from_batches(held, writer.schema))
        held.clear()
        held_bytes = 0

    def write(batch: Any) -> None:
        nonlocal held_bytes, writer
        if writer is None:
            metadata = (batch.schema.metadata or {}).items()
            schema = batch.schema.with_metadata(
                {key: each for key, each in metadata if key not in _STORED_SCHEMAS}
            )
            writer = pq.ParquetWriter(sink, schema, compression="zstd")
        if not batch.schema.equals(writer.schema):  # One has INT96 times with nanoseconds.
            raise _unlike("a later file", os.fspath(first_input))
        if len(batch):
            held.append(batch)
            held_bytes += batch.nbytes
        if held_bytes >= _ROW_GROUP_BYTES:
            flush()

    try:
        yield write
        flush()
    except BaseException:
        sink.output = None  # A footer would make the rows so far look like a whole file.
        with suppress(Exception):
            writer.close()
        raise
    writer.close()


def check_joinable(paths: Sequence[PathLike]) -> None:
    """Refuse, before the work, files that cannot share one Parquet file."""
    first = None
    for path in paths:
        with open_parquet(path) as file:
            first = first or file.schema_arrow
            if not file.schema_arrow.equals(first):
                raise _unlike(os.fspath(path), os.fspath(paths[0]))


def _unlike(one: str, other: str) -> InputError:
    return InputError(
        f"{one} and {other} differ in their columns or types, so they cannot share one Parquet file; "
        "name a folder or a .jsonl file as `out`"
    )


class _Sink(io.RawIOBase):
    """An `Output` as the file that pyarrow expects."""

    def __init__(self, output: Any) -> None:
        self.output = output

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self.output is not None:
            self.output.write(data)
        return len(data)
