"""The binary container of every statnlp file: a JSON header, then named, aligned arrays."""

import json
import mmap
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from zlib_ng.zlib_ng import crc32, crc32_combine

from statnlp._runtime.columns import Column, FilePart, Parts, PinnedPath, chunks, parts_of
from statnlp._runtime.input import (
    COMPRESSED_SUFFIXES,
    OpenPipe,
    PathLike,
    display_name,
    map_file,
    open_input,
    starts_with,
)
from statnlp._runtime.machine import cache_in_huge_pages
from statnlp._runtime.output import Output
from statnlp._runtime.spilling import Scratch, new_path, write_part
from statnlp._runtime.threads import map_in_order, ranges, tuning
from statnlp.errors import FileError, FormatError, OptionError, _file_error

MAGIC = b"\x89statnlp\r\n\x1a\n"
FORMAT_VERSION = 3

_PREAMBLE = struct.Struct("<12sIII")  # magic, format version, header size, header checksum
_ALIGNMENT = 64
_READ_BYTES = 1 << 18  # few enough to be summed while they are in the cache
_ENCODINGS = {
    name: np.dtype(code)
    for name, code in {
        "uint8": "u1", "uint32": "<u4", "uint64": "<u8", "int32": "<i4", "int64": "<i8",
        "float32": "<f4", "float64": "<f8", "compact-words-1": "u1", "compact-blocks-1": "u1",
        "hashed-lines-1": "u1",
    }.items()
}  # fmt: skip

# What other programs take a file for, by how its name ends before any suffix of compression
_ENDINGS = {
    "arpa": ".arpa .lm .kn",
    "kenlm": ".klm .kenlm .binary .arpa.bin",
    "text": ".txt",
    "table": ".csv .tsv .json .jsonl .ndjson",
    "parquet": ".parquet",
    "other": """.xlsx .xls .xlsm .xlsb .ods .numbers .docx .doc .odt .rtf .pptx .pdf .html .htm .xml .yaml
        .yml .feather .arrow .ipc .orc .avro .tfrecord .msgpack .h5 .hdf5 .hdf .nc .pkl .pickle .joblib .npy
        .npz .pt .safetensors .sqlite .sqlite3 .db .duckdb .rds .rda .rdata .sav .dta .sas7bdat .mat .png .jpg
        .jpeg .svg .zip .7z .rar .tar .tgz .gzip .bzip2 .zstd .lz4 .lzma .lzo .lz .br .snappy .onnx .gguf
        .fst .far .carpa .dmp .lm.bin .blm .scorer .nemo""",
}


class Deferred(NamedTuple):
    """An array that is made on a thread, while earlier sections are written."""

    make: Callable[[], np.ndarray]
    dtype: np.dtype
    nbytes: int


SectionData = Column | Deferred


class StructuredBytes(Parts):
    """Bytes with a structure of their own. A release that does not know the `encoding` refuses the file."""

    def __init__(self, column: Column, encoding: str) -> None:
        super().__init__(parts_of(column), np.uint8)
        self.encoding = encoding


class Section(NamedTuple):
    position: int
    size: int  # in bytes
    dtype: np.dtype
    checksum: str


def write_container(
    output: Any, kind: str, settings: Mapping[str, Any], sections: Mapping[str, SectionData], threads: int = 1
) -> None:
    """Write one-dimensional arrays, and settings that JSON can hold, to an `Output` or a binary stream."""
    # What lies on disk is summed as it is copied, unless the output cannot go back to its header.
    can_rewrite = isinstance(output, Output) and output.is_plain_file
    in_memory = np.ndarray | Deferred
    late = {name for name, data in sections.items() if can_rewrite and not isinstance(data, in_memory)}

    def prepared(name: str, data: SectionData) -> tuple[str, Column, int]:
        column = data.make() if isinstance(data, Deferred) else data
        return name, column, 0 if name in late else _checksum(column)

    ready: Iterable[tuple[str, Column, int]] = map_in_order(prepared, sections.items(), threads)
    checksums = dict.fromkeys(sections, 0)
    if not can_rewrite:  # Otherwise the disk is busy while the later sections are prepared.
        ready = list(ready)
        checksums = {name: checksum for name, _, checksum in ready}
    output.write(_header(kind, settings, sections, checksums))
    for name, column, checksum in ready:
        is_whole = can_rewrite and name not in late  # Such an output takes an array without copying it.
        for chunk in [np.ascontiguousarray(column)] if is_whole else chunks(column):
            if name in late:
                checksum = crc32(chunk.data, checksum)
            output.write(chunk.view(np.uint8))
        output.write(bytes(-column.nbytes % _ALIGNMENT))
        checksums[name] = checksum
    if can_rewrite:
        output.rewrite_start(_header(kind, settings, sections, checksums))


def _checksum(column: Column) -> int:
    checksum = 0
    for chunk in chunks(column):
        checksum = crc32(chunk.data, checksum)
    return checksum


def _header(
    kind: str, settings: Mapping[str, Any], arrays: Mapping[str, SectionData], checksums: Mapping[str, int]
) -> bytes:
    sections = [
        {
            "name": name,
            "encoding": array.encoding if isinstance(array, StructuredBytes) else array.dtype.name,
            "size": array.nbytes,
            "crc32": f"{checksums[name]:08x}",
        }
        for name, array in arrays.items()
    ]
    fields = {"kind": kind, "settings": settings, "sections": sections}
    text = json.dumps(fields, sort_keys=True, allow_nan=False).encode()
    text += b" " * (-(_PREAMBLE.size + len(text)) % _ALIGNMENT)
    return _PREAMBLE.pack(MAGIC, FORMAT_VERSION, len(text), crc32(text)) + text


class Container:
    """An opened container. Its header and size are always checked, and its arrays if `verify` is set."""

    def __init__(self, data: bytes | mmap.mmap, name: str, file: PinnedPath | None = None) -> None:
        self.name = name
        self.path = None if file is None else os.fspath(file)  # absolute, where the data is a mapped file
        self._file = file
        self._data, self.size = data, len(data)
        start = data[: _PREAMBLE.size]
        if not start or not MAGIC.startswith(start[: len(MAGIC)]):
            raise FormatError(f"{name} is not a statnlp binary file" + ("" if start else ": it is empty"))
        if len(start) < _PREAMBLE.size:
            raise self.damaged("it ends early")
        _, self.version, header_size, self.checksum = _PREAMBLE.unpack(start)
        if not 1 <= self.version <= FORMAT_VERSION:
            raise FormatError(
                f"{name} has format version {self.version}, and this statnlp reads up to {FORMAT_VERSION}; "
                "upgrade statnlp"
            )
        end = _PREAMBLE.size + header_size
        if end > len(data):
            raise self.damaged("it ends early")
        text = data[_PREAMBLE.size : end]
        if crc32(text) != self.checksum or end % _ALIGNMENT:
            raise self.damaged("its header does not match its checksum")
        try:
            end = self._read_header(json.loads(text), end)
        except FormatError:
            raise
        except (ValueError, TypeError, KeyError, RecursionError):
            raise self.damaged("its header is malformed") from None
        if end != len(data):
            problem = "it ends early" if end > len(data) else "it is too long"
            raise self.damaged(f"{problem}, with {len(data):,} bytes where its header promises {end:,}")

    def _read_header(self, header: dict[str, Any], position: int) -> int:
        self.kind = str(header["kind"])
        self.settings: dict[str, Any] = dict(header["settings"])
        self.sections: dict[str, Section] = {}
        for entry in header["sections"]:
            size, encoding = entry["size"], entry["encoding"]
            if encoding not in _ENCODINGS:
                raise FormatError(f"{self.name} uses the unknown encoding {encoding!r}; upgrade statnlp")
            if type(size) is not int or size < 0 or size % _ENCODINGS[encoding].itemsize:
                raise ValueError(size)
            self.sections[str(entry["name"])] = Section(position, size, _ENCODINGS[encoding], entry["crc32"])
            position += size + -size % _ALIGNMENT
        return position

    @classmethod
    def open(cls, path: PathLike, *, verify: bool = True, threads: int | None = None) -> "Container":
        """Map a file, and check all of it unless told not to. A pipe or a compressed file is read whole."""
        with open_input(path) as stream:
            return cls.from_stream(stream, path, verify=verify, threads=threads)

    @classmethod
    def from_stream(cls, stream: Any, path: PathLike, *, verify: bool, threads: int | None) -> "Container":
        """The container in `stream`, which is `open_input(path)` with nothing consumed."""
        name = display_name(path)
        if starts_with(path, MAGIC):
            container = cls._mapped(path, name)
        else:
            start = stream.read(len(MAGIC))
            container = cls(start + stream.read() if start == MAGIC else start, name)
        return container._verified(threads) if verify else container

    @classmethod
    def _mapped(cls, path: PathLike, name: str) -> "Container":
        mapping, status = map_file(path, name)
        return cls(mapping, name, PinnedPath(os.path.abspath(path), status, mapping))

    def release_pages(self) -> None:
        """Stop holding the mapped pages that were touched. Even the header can bring in a huge page."""
        if isinstance(self._data, mmap.mmap):
            self._data.madvise(mmap.MADV_DONTNEED)

    def unpin_mapping(self) -> None:
        """Let its `column`s do without the mapping, which takes a descriptor and resident pages."""
        if self._file is not None:
            self._file.mapping = None

    def expect(self, *kinds: str) -> None:
        if self.kind not in kinds:
            raise FormatError(
                f"{self.name} is a file of the kind {self.kind!r}, where {kinds[0]!r} is needed"
            )

    def array(self, name: str, *dtypes: Any, length: int | None = None) -> np.ndarray:
        """A section as a read-only array, which must have one of `dtypes`, and `length` if that is given."""
        section = self.sections.get(name)
        if section is None or section.dtype not in dtypes:
            raise self.damaged(f"its section {name} is missing or has the wrong encoding")
        count = section.size // section.dtype.itemsize
        if length is not None and count != length:
            raise self.damaged(f"its section {name} has the wrong size")
        return np.frombuffer(self._data, section.dtype, count, section.position)

    def column(self, name: str, *dtypes: Any, length: int | None = None) -> Column:
        """As `array`, but read from the file on demand, so that it never counts as resident memory."""
        array = self.array(name, *dtypes, length=length)
        if self._file is None:
            return array
        return Parts(
            [FilePart(self._file, self.sections[name].position, len(array), array.dtype)], array.dtype
        )

    def _verified(self, threads: int | None) -> "Container":
        """Check every section. It reads the file and not the mapping, so no page stays resident."""
        if isinstance(self._data, mmap.mmap):
            cache_in_huge_pages(self._data)
        with self._reading() as read:

            def summed(position: int, size: int) -> int:
                checksum = 0
                for start, stop in ranges(size, _READ_BYTES):
                    checksum = crc32(read(position + start, stop - start), checksum)
                return checksum

            tasks = [
                (name, section.position + start, stop - start)
                for name, section in self.sections.items()
                for start, stop in ranges(section.size, tuning().checksum_bytes)
            ]
            sums = map_in_order(
                summed, (task[1:] for task in tasks), threads if self.size > tuning().checksum_bytes else 1
            )
            checksums = dict.fromkeys(self.sections, 0)
            for checksum, (name, _, size) in zip(sums, tasks, strict=True):
                checksums[name] = crc32_combine(checksums[name], checksum, size)
            for name, section in self.sections.items():
                end = section.position + section.size
                if f"{checksums[name]:08x}" != section.checksum:
                    raise self.damaged(f"its section {name} does not match its checksum")
                if any(read(end, -end % _ALIGNMENT)):
                    raise self.damaged(f"the padding after its section {name} is not zero")
        return self

    @contextmanager
    def _reading(self) -> Iterator[Callable[[int, int], bytes]]:
        """Gives a `read(position, size)` that any thread may call."""
        try:
            with self._file.opened() if self._file else nullcontext() as file:
                if file is None:
                    yield lambda position, size: self._data[position : position + size]
                else:
                    yield lambda position, size: os.pread(file.fileno(), size, position)
        except FileError:
            raise
        except OSError as error:
            raise _file_error(error, f"cannot read {self.name}") from None

    def damaged(self, problem: str) -> FormatError:
        return FormatError(f"{self.name} is damaged: {problem}; copy or build it again")


def open_unpacked(
    path: PathLike, scratch: Scratch, *, verify: bool = True, threads: int | None = None
) -> Container:
    """As `Container.open`, but a pipe or a compressed file goes into `scratch`, not into memory."""
    if starts_with(path, MAGIC):
        return Container.open(path, verify=verify, threads=threads)
    with open_input(path) as stream:
        copy, size = new_path(scratch.folder), 0
        while piece := stream.read(1 << 20):
            size += write_part(copy, size, np.frombuffer(piece, np.uint8)).size
    container = Container._mapped(copy, display_name(path))
    return container._verified(threads) if verify else container


def is_container(path: PathLike) -> bool:
    """Whether a path names a container, compressed or not. A pipe that is not `peekable` is left unread."""
    if isinstance(path, OpenPipe):
        return path.stream.peek(len(MAGIC)).startswith(MAGIC)
    if path == "-" or not os.path.isfile(path):
        return False
    with open_input(path) as stream:
        return stream.read(len(MAGIC)) == MAGIC


def promised_kind(path: PathLike) -> tuple[str, str]:
    """The kind of file that a name promises, and the ending that does. Both are empty if it promises none."""
    name = os.fspath(path).lower()
    name = os.path.splitext(name)[0] if name.endswith(COMPRESSED_SUFFIXES) else name
    pairs = ((kind, ending) for kind, endings in _ENDINGS.items() for ending in endings.split())
    return next((pair for pair in pairs if name.endswith(pair[1])), ("", ""))


def refuse_foreign_name(path: PathLike, what: str, remedy: str, writes: tuple[str, ...] = ()) -> None:
    """Refuse a name that promises any kind of file but those that the caller `writes`."""
    kind, ending = promised_kind(path)
    if kind and kind not in writes:
        raise OptionError(f"{os.fspath(path)}: statnlp cannot write {what} as {ending}; {remedy}")
