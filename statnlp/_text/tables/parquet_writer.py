"""Writing scored rows as Parquet. Import it only on use, as pyarrow is optional."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from statnlp._runtime.input import PathLike
from statnlp._text.tables.parquet import open_parquet, pa, pq  # It says what to install.
from statnlp.errors import InputError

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
