"""Collections of documents in memory, with their labels and names."""

import errno
import json
import os
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from statnlp._runtime.input import PathLike, display_name
from statnlp._text.blocks import ABSENT
from statnlp._text.corpus import Corpus, file_pieces, refuse_file_names
from statnlp._text.files import Diagnostics, Projection, ReadOptions, Splitting, file_blocks
from statnlp._text.folders import folder_files, holds_tables, shards_in
from statnlp._text.tables.rows import Rows, as_rows
from statnlp._text.tables.writer import cell_text
from statnlp.errors import InputError, MissingFileError, OptionError


def plain_labels(labels: Any, missing: Any = None) -> list[Any]:
    """A list of Python values, `merged`, with None for each that is NaN, pandas' NA or `missing`."""
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable) or getattr(labels, "ndim", 1) != 1:
        raise OptionError(f"labels must hold one label for each document, not {type(labels).__name__}")
    values = (label.item() if isinstance(label, np.generic) else label for label in labels)
    missing = None if is_na(missing) else missing
    # NaN differs from itself, and NA compares as NA, which is neither true nor false.
    return merged([value if (value == value) is True and value != missing else None for value in values])


def merged(labels: Sequence[Any], classes: Iterable[Any] = ()) -> list[Any]:
    """One spelling for labels that differ only in case or outer spaces, and None for blank text.

    It is the spelling in `classes`, or else the commonest, or else the first.
    """
    written = Counter(label for label in labels if isinstance(label, str))
    spellings: dict[str, str | None] = {"": None}
    for name in classes:
        if isinstance(name, str):
            spellings.setdefault(_key(name), str(name))
    for label, _ in written.most_common():
        spellings.setdefault(_key(label), _trimmed(label))
    chosen = {label: spellings[_key(label)] for label in written}
    return [chosen[label] if isinstance(label, str) else label for label in labels]


def _trimmed(label: str) -> str:
    return unicodedata.normalize("NFC", label.strip())  # macOS decomposes the names of folders.


def _key(label: str) -> str:
    return _trimmed(_trimmed(label).casefold())


def is_na(value: Any) -> bool:
    """Whether this is pandas' NA, which cannot be unless pandas has been imported."""
    return "pandas" in sys.modules and value is sys.modules["pandas"].NA


def without_na(labels: Any) -> Any:
    """The labels as they are or, if any is pandas' NA, as an array with None in its place."""
    dtype = getattr(labels, "dtype", None)
    if "pandas" not in sys.modules or (isinstance(dtype, np.dtype) and dtype.kind != "O"):
        return labels
    # Asked for plain numbers, pandas would make NaN of NA.
    values = np.array(labels.astype(object) if hasattr(labels, "astype") else labels, object)
    absent = np.array([is_na(value) for value in values.flat], bool).reshape(values.shape)
    values[absent] = None
    return values if absent.any() else labels


_WHOLE_FLOAT = re.compile(r"^(-?[0-9]+)\.0$")  # as pandas writes whole numbers beside gaps


@dataclass(frozen=True, repr=False)
class Documents:
    """Documents in input order. Iterating gives their texts."""

    texts: list[str]
    labels: list[str | None] | None  # None if none were asked for; otherwise None for each that is missing
    names: list[str]  # the id field, or else the path within the folder or the line on which it starts
    # With `keep_columns`, each document's whole input row. A line or a file has the one column "text".
    rows: list[dict[str, Any]] | None = None

    def __len__(self) -> int:
        return len(self.texts)

    def __iter__(self) -> Iterator[str]:
        return iter(self.texts)

    def __repr__(self) -> str:
        return f"<{len(self):,} documents>"


class _Document(NamedTuple):
    text: str
    label: str | None
    name: str
    row: dict[str, Any] | None


def read_documents(
    *paths: PathLike,
    field: str | int | None = None,
    label_field: str | int | None = None,
    id_field: str | int | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    errors: str = "strict",
    header: bool = True,
    skip_malformed: bool = False,
    keep_columns: bool = False,
) -> Documents:
    """Read files or folders of documents, with the options of `Corpus`. "-" is standard input.

    A folder of tables or records is read as shards. In any other folder every file is a document, and its
    label is the name of the subfolder that holds it. `keep_columns` gives the result its `rows`.
    """
    how = {"encoding": encoding, "errors": errors, "format": format}
    corpus = Corpus(*paths, field=field, header=header, skip_malformed=skip_malformed, **how)  # type: ignore[arg-type]
    named = {"--label-field": label_field, "--id-field": id_field}
    columns = tuple((option, str(name)) for option, name in named.items() if name is not None)
    return _read(corpus, Projection(columns, keep_columns))


def _read(corpus: Corpus, wanted: Projection) -> Documents:
    paths, reader = corpus._paths, _Reader(corpus._reading, wanted)
    found: list[_Document] = []
    for path in paths:
        documents = list(reader.documents(path))
        if len(paths) > 1 and reader.id_field is None:
            prefix = display_name(path).rstrip("/") + ("/" if os.path.isdir(path) else ":")
            documents = [document._replace(name=prefix + document.name) for document in documents]
        found += documents
    reader.diagnostics.finish()
    if not found:
        raise InputError(f"there are no documents in {', '.join(map(display_name, paths))}")
    texts, labels, names, rows = map(list, zip(*found, strict=True))
    return Documents(
        texts,
        None if reader.label_field is None else merged(labels),
        names,
        rows if wanted.whole_rows else None,
    )


def as_texts(documents: Any) -> Iterable[str]:
    """A path, a list of `Path`s or a `Corpus` is read; any other iterable holds the documents themselves."""
    if isinstance(documents, Corpus):
        if not hasattr(documents, "_paths"):
            raise OptionError("token ids hold no documents; give a path or an iterable of str")
        return _read(documents, Projection())
    if isinstance(documents, str | os.PathLike):
        if isinstance(documents, str) and " " in documents and not os.path.exists(documents):
            remedy = "a str is a path, so put a single document in a list"
            raise MissingFileError(errno.ENOENT, f"there is no file {documents[:60]!r}; {remedy}")
        return read_documents(documents)
    if isinstance(documents, list | tuple) and documents and isinstance(documents[0], os.PathLike):
        return read_documents(*documents)
    if (
        isinstance(documents, bytes)
        or not isinstance(documents, Iterable)
        or getattr(documents, "ndim", 1) != 1
    ):
        raise OptionError(f"documents must be a path or an iterable of str, not {type(documents).__name__}")
    refuse_file_names(documents)
    return documents


class _Reader:
    def __init__(self, reading: ReadOptions, wanted: Projection) -> None:
        self._reading, self._wanted, self.diagnostics = reading, wanted, Diagnostics()
        self.label_field, self.id_field = map(dict(wanted.columns).get, ("--label-field", "--id-field"))

    def documents(self, path: PathLike) -> Iterator[_Document]:
        if path == "-" or not os.path.isdir(path):
            yield from self._records(path, "")
        elif not self._reading.goes_by_name or self.id_field or holds_tables(os.fspath(path)):
            for shard in shards_in(os.fspath(path), self._reading.format):
                yield from self._records(shard, _name_within(shard, path) + ":")
        else:
            yield from (self._whole(file, path) for file in folder_files(os.fspath(path)))

    def _records(self, path: PathLike, prefix: str) -> Iterator[_Document]:
        name, has_labels, last = display_name(path), False, None
        for piece in file_pieces(path, name, self._reading, Splitting(), self._wanted, self.diagnostics):
            rows = as_rows(piece, self._reading)
            self.diagnostics.count(rows.counts)
            if rows.format == "lines" and self._wanted.columns:
                raise InputError(
                    f"{name} is read as one document a line, so it has no labels or ids; "
                    "use CSV, TSV, JSON Lines or a folder per label, or name its --format"
                )
            nothing = [None] * len(rows)
            labels = nothing if self.label_field is None else rows.values(self.label_field)
            has_labels |= any(label is not ABSENT for label in labels)
            if self.label_field is not None:
                labels = _scalars(rows, labels, self.label_field, is_label=True)
            records = rows.records() if self._wanted.whole_rows else nothing
            yield from map(_Document, rows.texts(), labels, self._names(rows, prefix), records)
            last = rows if len(rows) else last
        if last is not None and not has_labels:
            fields = ", ".join(repr(name[:40]) for name in list(last.records()[-1])[:10])
            raise InputError(
                f"{name}: no record has the field {self.label_field!r} "
                f"(the last has {fields}); choose one with --label-field"
            )

    def _names(self, rows: Rows, prefix: str) -> list[str]:
        if self.id_field is None:
            return [f"{prefix}{number}" for number in rows.numbers.tolist()]
        return [
            name or "" for name in _scalars(rows, rows.required(self.id_field, "--id-field"), self.id_field)
        ]

    def _whole(self, path: str, folder: PathLike) -> _Document:
        blocks = file_blocks(path, Splitting(), self._reading.encoding, self._reading.errors)
        try:
            text = b"".join(block.checked() for block in blocks).decode()
        except InputError as error:
            raise InputError(f"{error}; if it is no document, move it out of the folder") from None
        name = _name_within(path, folder)
        label = name.split(os.sep)[0] if os.sep in name else None
        return _Document(text, label, name, {"text": text} if self._wanted.whole_rows else None)


def _name_within(path: str, folder: PathLike) -> str:
    return os.fsencode(os.path.relpath(path, folder)).decode(errors="replace")


def _scalars(rows: Rows, values: list[Any], field: str, is_label: bool = False) -> list[Any]:
    """Labels or ids as text, and None for each that is absent, null, NaN or blank."""
    for row, value in enumerate(values):
        if isinstance(value, list | dict):
            shown = json.dumps(value, default=str)[:40]
            raise rows.fault(row, f"the field {field!r} is {shown}, where one value is needed")
    if is_label and rows.format in ("csv", "tsv"):
        values = [_WHOLE_FLOAT.sub(r"\1", cell.strip()) for cell in values]
    return list(map(_scalar, values))


def _scalar(value: Any) -> str | None:
    if value is None or value is ABSENT or value != value:
        return None
    if isinstance(value, float) and value.is_integer():  # as pandas writes whole numbers beside gaps
        value = int(value)
    return cell_text(value).encode(errors="replace").decode().strip() or None
