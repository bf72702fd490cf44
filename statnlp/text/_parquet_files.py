"""Recognising and opening Parquet files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from statnlp.errors import InputError, OptionError, _file_error
from statnlp.storage._streams import PathLike
from statnlp.text._files import PARQUET_START
from statnlp.text._reading import SUFFIX_FORMATS, Notes

_TIMES_AT_ONCE = 1 << 12


def is_parquet(path: PathLike) -> bool:
    """By its name, or else by its first bytes. A pipe is left unread."""
    if SUFFIX_FORMATS.get(os.path.splitext(path)[1].lower()) == "parquet":
        return True
    if path != "-" and os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(len(PARQUET_START)) == PARQUET_START
    return False


@contextmanager
def open_parquet(path: PathLike, name: str | None = None, **options: Any) -> Iterator[Any]:
    """A `pyarrow.parquet.ParquetFile`, with errors that name it. INT96 times come in microseconds."""
    name = name or os.fspath(path)
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise OptionError(f"reading {name} needs pyarrow; run: pip install 'statnlp[parquet]'") from None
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
        raise damaged(name, " ".join(str(error).split())[:120]) from None


def damaged(name: str, reason: str) -> InputError:
    return InputError(f"{name} is not Parquet, or is cut short or damaged ({reason}); copy it again")


def int96_unit(path: PathLike, name: str, notes: Notes) -> str:
    """The unit that keeps a file's INT96 times. Nanoseconds reach only from 1677 to 2262."""
    with (
        open_parquet(path, name) as coarse,
        open_parquet(path, name, coerce_int96_timestamp_unit="ns") as fine,
    ):
        import pyarrow as pa

        from statnlp.text._arrow import leaves

        fields = zip(coarse.schema_arrow, fine.schema_arrow, strict=True)
        names = [one.name for one, other in fields if one.type != other.type]
        is_fine = is_far = False
        readers = [
            file.iter_batches(_TIMES_AT_ONCE, None, names, use_threads=False) for file in (coarse, fine)
        ]
        for batches in zip(*readers, strict=True) if names else ():
            arrays = ([leaf for column in batch.columns for leaf in leaves(column)] for batch in batches)
            for pair in zip(*arrays, strict=True):
                if pair[0].type != pair[1].type:
                    micro, nano = (
                        np.array(leaf.drop_null().view(pa.int64()).to_pylist(), int) for leaf in pair
                    )
                    is_fine |= bool((nano != micro * 1000).any())  # Both sides overflow alike.
                    is_far |= bool((abs(micro) >= 2**63 // 1000).any())
    if is_fine and is_far:
        notes.warn(
            "int96", f"{name} has times outside the years 1677 to 2262, so their nanoseconds are dropped"
        )
    return "ns" if is_fine and not is_far else "us"
