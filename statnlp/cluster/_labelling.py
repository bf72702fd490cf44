"""Labelling and filtering the documents of files, as a task for `_streaming`."""

import copy
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import sha256
from types import SimpleNamespace
from typing import Any

import numpy as np

from statnlp._runtime.container import Container
from statnlp._runtime.input import is_stream
from statnlp._runtime.spilling import new_path, scratch_errors
from statnlp._runtime.workspace import Workspace
from statnlp._streaming.task import NewRows, Processed, RowTask
from statnlp._text.blocks import ABSENT, LONG_WORD, MAX_WORD_BYTES, malformed
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics, RecordCounts
from statnlp._text.documents import (
    Documents,
    DocumentSource,
    holds_array,
    merged,
    require_columns,
    row_labels,
    row_names,
)
from statnlp._text.files import Projection, ReadOptions, Splitting, content_suffix, named_format
from statnlp._text.reader import TextReader
from statnlp._text.splits import shared_splits
from statnlp._text.tables.rows import Rows, as_rows
from statnlp._text.tables.writer import (
    SEPARATORS,
    Coded,
    RowWriter,
    check_parquet_output,
    displayed,
    lacks_header,
)
from statnlp.cluster import _model_file
from statnlp.cluster._assign import choose, group_kind, group_names
from statnlp.errors import InputError, OptionError, real_number

_EXCERPT = 100  # characters
_LISTED_LABELS = 10


@dataclass(frozen=True)
class LabelSummary:
    """How many documents `label_files` labelled and kept, and how many malformed ones it skipped.

    `sizes` counts the documents of each cluster or class, kept or not, and `unknown` those that have no known
    word. The numbers include the `reused` shards, which an earlier run had finished.
    """

    documents: int
    kept: int
    skipped: int
    reused: int
    sizes: dict[Any, int]
    unknown: int


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """All that decides an output's bytes, apart from the input and the model."""

    reading: ReadOptions
    keep: tuple[int, ...] | None  # positions among the clusters or classes
    min_margin: float | None
    has_rejected: bool
    keep_columns: bool
    is_sharded: bool
    whole_rows: bool  # whether the input's rows are written, and not each document's name and start
    id_field: str | None
    label_field: str | None
    json: bool
    prefix: str

    def __post_init__(self) -> None:
        if self.min_margin is not None:  # 1 and 1.0 give the same receipts.
            object.__setattr__(self, "min_margin", real_number("min_margin", self.min_margin, 0))
        if self.has_rejected and not self.drops_documents:
            raise OptionError("`rejected` takes what a filter drops; give `keep` or `min_margin`")
        if not isinstance(self.prefix, str) or not self.prefix.isprintable():
            raise OptionError(f"`prefix` must be printable text, not {self.prefix!r}")

    @property
    def drops_documents(self) -> bool:
        return self.keep is not None or self.min_margin is not None

    @property
    def projection(self) -> Projection:
        named = {"label_field": self.label_field, "id_field": self.id_field}
        return Projection(tuple((key, name) for key, name in named.items() if name), self.whole_rows)

    def passing(self, groups: np.ndarray, margins: np.ndarray, is_known: np.ndarray) -> np.ndarray:
        if not self.drops_documents:
            return np.ones(len(groups), bool)
        passes = is_known & (margins >= (self.min_margin or 0))
        return passes if self.keep is None else passes & np.isin(groups, self.keep)


def kept_groups(estimator: Any, keep: Any) -> tuple[int, ...] | None:
    """The positions of the labels to keep. As text, they may be in any letter case, or joined by commas."""
    if keep is None:
        return None
    names = [str(name) for name in group_names(estimator)]
    wanted = list(map(str, keep if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]))
    if not wanted:
        raise OptionError("`keep` names no label, so nothing would be kept")

    def spelt(label: str) -> Any:
        return label if label in names else merged([label], names)[0]

    wanted = [label for text in wanted for label in ([text] if spelt(text) in names else text.split(","))]
    found = list(map(spelt, wanted))
    for label, name in zip(wanted, found, strict=True):
        if name not in names:
            listed = ", ".join(names[:_LISTED_LABELS]) + ", ..." * (len(names) > _LISTED_LABELS)
            raise OptionError(
                f"`keep`: the model has no {group_kind(estimator)} {label!r:.60}, only {listed}"
            )
    return tuple(sorted({names.index(name) for name in found}))


@dataclass(frozen=True)
class LabelTask(RowTask):
    estimator: Any
    vectorizer: Any
    options: LabelOptions
    root: str | None  # as `DocumentSource` has it
    model_file: str | None = None  # the one that it was loaded from
    sent: str = ""  # a copy of the model, for workers

    stage = "Labelling"

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self.sent, self.options, self.root)

    @property
    def files(self) -> list[str]:
        return list(filter(None, [self.model_file]))

    def identity(self) -> Any:
        content = sha256()
        _model_file.write(SimpleNamespace(write=content.update), self.estimator, self.vectorizer)
        return content.hexdigest(), self.options

    def shared(self, workspace: Workspace) -> "LabelTask":
        if workspace.is_local:  # The splits take up the threads.
            return replace(
                self, estimator=_one_thread(self.estimator), vectorizer=_one_thread(self.vectorizer)
            )
        path = new_path(workspace.scratch.folder)
        with scratch_errors(workspace.scratch.folder), open(path, "wb") as file:
            _model_file.write(file, self.estimator, self.vectorizer)
        return replace(self, sent=path)

    def output_format(self, input_format: str, out: str) -> str:
        named, options = named_format(out), self.options
        check_parquet_output(out, input_format == "parquet", json=options.json)
        if options.json or named:
            return "jsonl" if options.json else str(named)
        # A filter keeps the input's format, but plain lines have no place for the columns asked for.
        keeps_format = options.drops_documents and input_format != "lines"
        if not options.whole_rows or (options.keep_columns and not keeps_format):
            return "csv"
        return {"fasttext": "tsv", "parquet": "jsonl"}.get(input_format, input_format)

    def shard_format(self, input_format: str) -> str:
        options = self.options
        if options.json:
            return "jsonl"
        gets_columns = input_format == "lines" and (options.keep_columns or not options.drops_documents)
        return "tsv" if gets_columns or input_format == "fasttext" else input_format

    def mixes_formats(self, output_format: str) -> bool:
        return output_format not in ("lines", "parquet")

    def writes_array(self, out: str, corpus: TextSource) -> bool:
        if content_suffix(out) != ".json":
            return False
        return not self.options.is_sharded or holds_array(corpus.paths[0], corpus.reading)

    def splits(self, corpus: TextSource, diagnostics: Diagnostics, workspace: Workspace) -> Iterator[Any]:
        splitting, projection = Splitting(prompt=True), self.options.projection

        def splits_of(part: TextSource) -> Iterator[Any]:
            return shared_splits(part, splitting, projection, diagnostics, workspace, numbered=True)

        if isinstance(corpus, DocumentSource):
            return corpus.document_splits(splitting.size, splits_of)
        return splits_of(corpus)

    def layout(
        self, first: Rows, corpus: TextSource, out: str, diagnostics: Diagnostics
    ) -> tuple[RowWriter, bool]:
        options, kind = self.options, group_kind(self.estimator)
        if options.id_field and len(first):  # It would have a folder's documents cut into lines.
            require_columns(first)
        format = self.output_format(first.format, out)
        added = [options.prefix + name for name in (kind, "confidence", "margin")]
        how: dict[str, Any] = {"format": format, "for_spreadsheet": out != "-"}
        if not options.whole_rows:  # The margin goes last, as scripts take the others by position.
            added = ["document", *added[:2], *["label"] * bool(options.label_field), "text", added[2]]
            return RowWriter(added=added, keeps="none", **how), True
        taken = first.columns() if format != "lines" else []
        if format in SEPARATORS:
            taken = list(dict.fromkeys([*taken, *_later_columns(first, corpus)]))
        if clash := next((name for name in added if name in taken), None):
            while not set(added).isdisjoint(taken):
                added = [f"predicted_{name}" for name in added]
            message = f"the input has a column {clash!r}, so the new ones are named {', '.join(added)}"
            diagnostics.warn("renamed", message)
        writer = RowWriter(added=added, columns=taken, source=first.block.source, **how)
        return writer, options.keep_columns or not lacks_header(first)

    def process(self, split: Any, writer: RowWriter) -> Processed:
        options, diagnostics = self.options, Diagnostics(deferred=True)
        rows = as_rows(split, options.reading, writer.added if options.whole_rows else ())
        texts = rows.texts()
        matrix, is_sound = self._vectorised(rows, texts, diagnostics)
        groups, confidences, margins = choose(self.estimator, matrix)
        names, is_known = group_names(self.estimator), np.diff(matrix.indptr) > 0
        groups, margins = np.where(is_known, groups, len(names)), np.where(is_known, margins, 0).round(6)
        is_table = writer.format in SEPARATORS
        shown = [*map(displayed, names), None] if is_table else [*names, None]
        sizes = np.bincount(groups[is_sound]).tolist()
        tally = Counter({str(group): size for group, size in enumerate(sizes) if size})
        described = {} if options.whole_rows else self._described(rows, texts, is_table, tally)
        passes, outputs = options.passing(groups, margins, is_known), []
        for side in (passes, ~passes)[: 1 + options.has_rejected]:
            chosen = np.flatnonzero(side & is_sound)
            columns = {
                "group": Coded(shown, groups[chosen]),
                "confidence": confidences[chosen].round(6),
                "margin": margins[chosen],
            }
            outputs.append(NewRows(chosen, _among(described, chosen, columns) if described else columns))
        tally["kept"] = len(outputs[0].chosen)
        return Processed(rows, outputs, diagnostics, tally)

    def _vectorised(self, rows: Rows, texts: list[str], diagnostics: Diagnostics) -> tuple[Any, np.ndarray]:
        """The documents' matrix, and which are sound. One with a word above the limit is malformed."""
        texts, is_sound = list(texts), np.ones(len(texts), bool)
        diagnostics.count(rows.counts)
        for at, text in enumerate(texts if len(rows.block.data) > MAX_WORD_BYTES else ()):
            try:
                if len(text) > MAX_WORD_BYTES // 4 and LONG_WORD.search(text.encode()):
                    self.vectorizer.transform(Documents([text], None, []))  # Its tokenizer may split the run.
            except InputError:
                error = rows.error(at, "a word is longer than the limit of 1 MiB")
                if not self.options.reading.skip_malformed:
                    raise malformed(error) from None
                texts[at], is_sound[at] = "", False
                diagnostics.count(RecordCounts(-1, 1, error))
        return self.vectorizer.transform(Documents(texts, None, [])), is_sound

    def _described(self, rows: Rows, texts: list[str], is_table: bool, tally: Counter[str]) -> dict[str, Any]:
        """The columns that stand in for the input's own."""
        options = self.options
        columns: dict[str, list[Any]] = {"document": row_names(rows, options.id_field, self.root)}
        if options.label_field:
            labels, classes = row_labels(rows, options.label_field), group_names(self.estimator)
            tally["labelled"] = sum(label is not ABSENT for label in labels)
            spelt = {label: merged([label], classes)[0] for label in set(labels) - {ABSENT}}
            columns["label"] = list(map(spelt.get, labels))
        columns["text"] = list(map(excerpt, texts))
        return {name: list(map(displayed, cells)) for name, cells in columns.items()} if is_table else columns

    def check(self, tally: Counter[str], corpus: TextSource) -> None:
        field = None if self.options.whole_rows else self.options.label_field
        if field and tally["kept"] and not tally["labelled"]:
            raise InputError(
                f"{corpus.name}: no record has the field {field!r}; choose one with `label_field`"
            )


def _among(described: dict[str, Any], chosen: np.ndarray, found: dict[str, Any]) -> dict[str, Any]:
    """A document's name, what was found, the rest of its description, and the margin."""
    places = chosen.tolist()
    cells = {name: [column[at] for at in places] for name, column in described.items()}
    margins = [None if margin == math.inf else margin for margin in found["margin"].tolist()]
    start = {"document": None, "group": found["group"], "confidence": found["confidence"].tolist()}
    return start | cells | {"margin": margins}


def _later_columns(first: Rows, corpus: TextSource) -> Iterator[str]:
    """A table's header must name the columns of every file, and the fields of every JSON record."""
    if len(corpus.paths) == 1 and first.format != "jsonl":
        return
    reader = TextReader(corpus.reading, Splitting(), Projection(whole_rows=True), Diagnostics(deferred=True))
    whole_files = corpus.whole_files if isinstance(corpus, DocumentSource) else ()
    for path in corpus.paths:
        if path in whole_files:
            yield "text"
            continue
        for split in () if is_stream(path) else reader.splits(path, os.fspath(path)):
            yield from (rows := as_rows(split, corpus.reading)).columns()
            if rows.format != "jsonl":
                break


def _one_thread(estimator: Any) -> Any:
    """A copy that shares the estimator's tables."""
    other = copy.copy(estimator)
    vars(other).update(vars(estimator), threads=1)
    return other


def _reopened(path: str, options: LabelOptions, root: str | None) -> LabelTask:
    return LabelTask(*_loaded(path), options, root)


@lru_cache(maxsize=1)
def _loaded(path: str) -> tuple[Any, Any]:
    """A worker reads a run's model once."""
    return _model_file.read(Container.open(path, verify=False), threads=1)


def excerpt(text: str) -> str:
    """The start of a document, on one line."""
    start = " ".join(text.lstrip()[: 10 * _EXCERPT].split())
    return start if len(start) <= _EXCERPT else start[: _EXCERPT - 1] + "…"
