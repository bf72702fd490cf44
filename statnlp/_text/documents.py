"""Collections of documents in memory, with their labels and names."""

import dataclasses
import errno
import json
import os
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from statnlp._runtime.input import PathLike, display_name, open_input
from statnlp._text.blocks import ABSENT, Block, blank_if_missing, is_na, joined_items, without_boms
from statnlp._text.corpus import Corpus, Folder, TextSource, without_file_names
from statnlp._text.diagnostics import RecordCounts
from statnlp._text.files import Projection, ReadOptions, Splitting, file_blocks, utf8_reads
from statnlp._text.reader import TextReader
from statnlp._text.tables.rows import LineRows, Rows, as_rows
from statnlp._text.tables.writer import cell_text
from statnlp.errors import InputError, MissingFileError, OptionError

_WHOLE_FLOAT = re.compile(r"^(-?[0-9]+)\.0$")  # as pandas writes whole numbers beside gaps


@dataclasses.dataclass(frozen=True, repr=False)
class Documents:
    """Documents in input order. Iterating gives their texts."""

    texts: list[str]
    labels: list[str | None] | None  # None if none were asked for; otherwise None for each that is missing
    names: list[str]  # the id field, or else the path within the folder or the line on which it starts
    # With `keep_columns`, each document's whole input row. A line or a file has the one column "text".
    rows: list[dict[str, Any]] | None = None
    _runs: tuple[Rows, ...] = dataclasses.field(default=(), compare=False)  # the same rows, as they were read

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
    run: Rows | None  # the rows among which it was read, if they are to be kept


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
    named = {"label_field": label_field, "id_field": id_field}
    columns = tuple((option, str(name)) for option, name in named.items() if name is not None)
    return _read(corpus, Projection(columns, keep_columns))


def each_document(corpus: Corpus, projection: Projection) -> Iterator[_Document]:
    """The documents as they are read, with their labels not yet `merged`. There must be some."""
    paths, reader = corpus._paths, TextReader(corpus._reading, projection=projection)
    documents, document = _DocumentReader(reader), None
    for path in paths:
        prefix = ""
        if len(paths) > 1 and documents.id_field is None:
            prefix = display_name(path).rstrip("/") + ("/" if os.path.isdir(path) else ":")
        for document in documents.read(path, prefix):
            yield document
    reader.diagnostics.finish()
    if document is None:
        raise InputError(f"there are no documents in {', '.join(map(display_name, paths))}")


def _read(corpus: Corpus, projection: Projection) -> Documents:
    texts, labels, names, runs = map(list, zip(*each_document(corpus, projection), strict=True))
    kept = tuple(filter(None, dict.fromkeys(runs)))
    return Documents(
        texts,
        merged(labels) if "label_field" in dict(projection.columns) else None,
        names,
        [record for rows in kept for record in rows.records()] if projection.whole_rows else None,
        kept,
    )


def as_texts(documents: Any) -> Iterable[str]:
    """A path, a list of `Path`s or a `Corpus` is read; any other iterable holds the documents themselves."""
    if isinstance(documents, Documents):
        return documents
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
    texts = without_file_names(documents)
    if not isinstance(texts, Collection):
        return map(blank_if_missing, texts)
    return texts if set(map(type, texts)) <= {str} else list(map(blank_if_missing, texts))


class _DocumentReader:
    def __init__(self, reader: TextReader) -> None:
        self._reader, self._options, self._projection = reader, reader.options, reader.projection
        self.label_field, self.id_field = map(
            dict(reader.projection.columns).get, ("label_field", "id_field")
        )

    def read(self, path: PathLike, prefix: str) -> Iterator[_Document]:
        """The documents of a file or a folder. Names that are not ids start with `prefix`."""
        if path == "-" or not os.path.isdir(path):
            yield from self._records(path, prefix)
            return
        folder = Folder(path)
        if not self._options.goes_by_name or self.id_field or folder.holds_tables:
            for shard in folder.shards(self._options.format):
                yield from self._records(shard, f"{prefix}{folder.name_of(shard)}:")
        else:
            yield from (self._whole(file, folder, prefix) for file in folder.files)

    def _records(self, path: PathLike, prefix: str) -> Iterator[_Document]:
        name, has_labels, last = display_name(path), False, None
        for split in self._reader.splits(path, name):
            rows = as_rows(split, self._options)
            self._reader.diagnostics.count(rows.counts)
            labels = [None] * len(rows) if self.label_field is None else row_labels(rows, self.label_field)
            has_labels |= any(label is not ABSENT for label in labels)
            labels = [None if label is ABSENT else label for label in labels]
            run = [rows if self._projection.whole_rows else None] * len(rows)
            yield from map(_Document, rows.texts(), labels, _names(rows, self.id_field, prefix), run)
            last = rows if len(rows) else last
        if last is not None and not has_labels:
            fields = ", ".join(repr(name[:40]) for name in list(last.records()[-1])[:10])
            raise InputError(
                f"{name}: no record has the field {self.label_field!r} "
                f"(the last has {fields}); choose one with `label_field`"
            )

    def _whole(self, path: str, folder: Folder, prefix: str) -> _Document:
        text = _file_text(path, self._options)
        label, name = next(iter(folder.subfolders(path)), None), prefix + folder.name_of(path)
        run = FileRows(path, [text], [name], [label]) if self._projection.whole_rows else None
        return _Document(text, label, name, run)


def _file_text(path: PathLike, options: ReadOptions) -> str:
    blocks = file_blocks(path, Splitting(), options.encoding, options.errors)
    try:
        return b"".join(block.checked() for block in blocks).decode()
    except InputError as error:
        raise InputError(f"{error}; if it is no document, move it out of the folder") from None


class FileRows(LineRows):
    """Whole files, each as one row."""

    def __init__(self, source: str, texts: list[str], names: list[str], labels: list[str | None]) -> None:
        data, ends = joined_items(texts)
        self.block, self.counts = Block(data, source, item_bytes=ends), RecordCounts(len(texts))
        self._texts, self.names, self.labels = texts, names, labels

    def texts(self) -> list[str]:
        return self._texts

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.names[row]}: {problem}")


class DocumentSource(TextSource):
    """Files to stream as `read_documents` would read them: in a folder without tables, each is a document."""

    def __init__(self, given: Sequence[PathLike], reading: ReadOptions, as_shards: bool) -> None:
        super().__init__((), reading)
        self._parts: list[Folder | TextSource] = []
        paths: list[PathLike] = []
        for path in given:
            may_hold_documents = (
                reading.goes_by_name and not as_shards and path != "-" and os.path.isdir(path)
            )
            if may_hold_documents and (folder := Folder(path)).files and not folder.holds_tables:
                self._parts.append(folder)
                paths += folder.files
                self.folders |= dict.fromkeys(folder.files, os.fspath(path))
            else:
                self._parts.append(shards := TextSource([path], reading))
                paths += shards.paths
                self.folders |= shards.folders
        self.paths = tuple(paths)
        self.whole_files = {file for part in self._parts if isinstance(part, Folder) for file in part.files}
        # What a document's name leaves out of its file's path. None leaves out the whole.
        self.root = "" if len(given) > 1 else os.path.join(given[0], "") if self.folders else None

    def document_splits(self, size: int, splits_of: Callable[[TextSource], Iterator[Any]]) -> Iterator[Any]:
        """Whole files as `FileRows` of about `size` characters, and the `splits_of` all other files."""
        for is_whole, parts in groupby(self._parts, lambda part: isinstance(part, Folder)):
            run: list[Any] = list(parts)
            if is_whole:
                yield from (rows for folder in run for rows in self._file_rows(folder, size))
            else:
                yield from splits_of(self.with_paths([path for part in run for path in part.paths]))

    def _file_rows(self, folder: Folder, size: int) -> Iterator[FileRows]:
        batch, held = [], 0
        for path in folder.files:
            text, name = _file_text(path, self.reading), _within(path, self.root or "")
            batch.append((text, name, next(iter(folder.subfolders(path)), None)))
            held += len(text) + len(name)
            if held >= size or path == folder.files[-1]:
                yield FileRows(self.folders[path], *map(list, zip(*batch, strict=True)))
                batch, held = [], 0


def document_source(files: Any, skip_malformed: bool, as_shards: bool) -> DocumentSource:
    """`files` is a path, a list of `Path`s or a `Corpus`. `as_shards` takes no file for one document."""
    if isinstance(files, str | os.PathLike):
        files = Corpus(files)
    elif isinstance(files, list | tuple) and files and isinstance(files[0], os.PathLike):
        files = Corpus(*files)
    if not isinstance(files, Corpus) or not hasattr(files, "_paths"):
        raise OptionError("give a path, a list of pathlib.Path or a Corpus of files; for texts, use assign")
    reading = dataclasses.replace(files._reading, skip_malformed=True) if skip_malformed else files._reading
    return DocumentSource(files._paths, reading, as_shards)


def holds_array(path: PathLike, options: ReadOptions) -> bool:
    """Whether a JSON file is one array, and not a record on each line."""
    with open_input(path) as stream:
        reads = utf8_reads(stream, display_name(path), 1 << 12, options.encoding, options.errors)
        return next(filter(None, (without_boms(data).lstrip() for data in reads)), b"").startswith(b"[")


def row_names(rows: Rows, id_field: str | None, root: str | None) -> list[str]:
    """As `Documents` has them. `root` is that of the `DocumentSource`."""
    if isinstance(rows, FileRows):
        return rows.names
    return _names(rows, id_field, "" if root is None else _within(rows.block.source, root) + ":")


def _within(path: str, root: str) -> str:
    return os.fsencode(path.removeprefix(root)).decode(errors="replace")


def _names(rows: Rows, id_field: str | None, prefix: str) -> list[str]:
    if id_field is None:
        return [f"{prefix}{number}" for number in rows.numbers.tolist()]
    require_columns(rows)
    return [name or "" for name in _scalars(rows, rows.required(id_field, "id_field"), id_field)]


def row_labels(rows: Rows, field: str) -> list[Any]:
    """Each as text, or None if it is blank, or ABSENT if its record lacks the field."""
    if isinstance(rows, FileRows):
        return rows.labels
    require_columns(rows)
    values = rows.values(field)
    labels = _scalars(rows, values, field, is_label=True)
    return [value if value is ABSENT else label for value, label in zip(values, labels, strict=True)]


def require_columns(rows: Rows) -> None:
    if rows.format == "lines":
        raise InputError(
            f"{rows.block.source} is read as one document a line, so it has no labels or ids; "
            "use CSV, TSV, JSON Lines or a folder per label; if it is one of those, name its `format`"
        )


def _scalars(rows: Rows, values: list[Any], field: str, is_label: bool = False) -> list[Any]:
    """Labels or ids as text, and None for each that is absent, null, NaN or blank."""
    for row, value in enumerate(values):
        if isinstance(value, list | dict):
            shown = json.dumps(value, default=str)[:40]
            raise rows.error(row, f"the field {field!r} is {shown}, where one value is needed")
    if is_label and rows.format in ("csv", "tsv"):
        values = [_WHOLE_FLOAT.sub(r"\1", cell.strip()) for cell in values]
    return list(map(_scalar, values))


def _scalar(value: Any) -> str | None:
    if value is None or value is ABSENT or value != value:
        return None
    if isinstance(value, float) and value.is_integer():  # as pandas writes whole numbers beside gaps
        value = int(value)
    return cell_text(value).encode(errors="replace").decode().strip() or None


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
