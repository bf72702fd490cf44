"""Choosing the words of files, as a task for `_streaming`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from statnlp._core.text import Texts
from statnlp._runtime.terminal import safe
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.candidates import ChooseOptions, Rewriter
from statnlp._scoring.evaluate import Models
from statnlp._scoring.files import _model_identity
from statnlp._scoring.scorer import TextScorer
from statnlp._streaming.task import NewRows, Processed, RowTask
from statnlp._text.blocks import joined_items
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import Projection, ReadOptions, Splitting, named_format
from statnlp._text.tables.rows import Rows, as_rows
from statnlp._text.tables.writer import SEPARATORS, RowWriter, _inert_value, lacks_header
from statnlp.errors import OptionError

_BLOCK_BYTES = 1 << 16


class ChooseTask(RowTask):
    """A plain line is replaced by its chosen text, and a row gains that as a column. It runs on threads."""

    stage = "Choosing"

    def __init__(
        self,
        model: TextScorer,
        options: ChooseOptions,
        reading: ReadOptions,
        *,
        prefix: str,
        json: bool,
        on_terminal: bool,
    ) -> None:
        if not prefix.isprintable():
            raise OptionError(f"`prefix` must be printable text, not {prefix!r}")
        self._model, self._options, self._reading = model, options, reading
        self._column, self._json, self._on_terminal = prefix + "chosen", json, on_terminal
        self._rewriter = Rewriter(model, options)

    @property
    def files(self) -> list[str]:
        return Models(self._model).files

    def identity(self) -> Any:
        return _model_identity(self._model), self._options, self._reading, self._column, self._json

    def shared(self, workspace: Workspace) -> "ChooseTask":
        return self

    def output_format(self, input_format: str, out: str) -> str:
        named = named_format(out)
        if named == "parquet" and (input_format != "parquet" or self._json):
            raise OptionError("Parquet is written only from Parquet, without `json`; end `out` in .jsonl")
        if self._json:
            return "jsonl"
        return named or {"parquet": "jsonl", "fasttext": "tsv"}.get(input_format, input_format)

    def shard_format(self, input_format: str) -> str:
        return "jsonl" if self._json else "tsv" if input_format == "fasttext" else input_format

    def splits(self, corpus: TextSource, diagnostics: Diagnostics, workspace: Workspace) -> Iterator[Any]:
        return corpus.splits(Splitting(_BLOCK_BYTES, prompt=True), Projection(whole_rows=True), diagnostics)

    def layout(
        self, first: Rows, corpus: TextSource, out: str, diagnostics: Diagnostics
    ) -> tuple[RowWriter, bool]:
        format = self.output_format(first.format, out)
        writer = RowWriter(
            format=format,
            added=[self._column],
            keeps="none" if format == "lines" else "all",
            for_spreadsheet=format in SEPARATORS and named_format(out) is not None,
        )
        return writer.for_rows([first]), not lacks_header(first)

    def process(self, split: Any, writer: RowWriter) -> Processed:
        rows = as_rows(split, self._reading, writer.added)
        texts = list(map(self._rewriter.rewritten, rows.texts()))
        cells: Any = list(map(_inert_value, texts)) if writer.for_spreadsheet else texts
        if writer.format == "lines":
            data, ends = joined_items(list(map(safe, texts)) if self._on_terminal else texts)
            cells = Texts(data, np.append(0, ends)[:-1], ends - 1)
        diagnostics = Diagnostics(deferred=True, records=rows.counts)
        outputs = [NewRows(np.arange(len(rows)), {self._column: cells})]
        return Processed(rows, outputs, diagnostics, Counter(kept=len(rows)))
