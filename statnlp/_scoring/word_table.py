"""`Model.score_words`: each word's surprisal, as rows in memory."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from statnlp._core.text import Texts
from statnlp._scoring.evaluate import Models
from statnlp._scoring.options import RowOptions, group_names
from statnlp._scoring.scorer import TextScorer
from statnlp._scoring.words import Grouped, WordRows, block_words, grouped, refuse_if_ungrouped, word_rows
from statnlp._text.blocks import Block, is_missing, joined_items
from statnlp._text.corpus import IdSource, as_source
from statnlp._text.diagnostics import Diagnostics, RecordCounts
from statnlp._text.tables.rows import LineRows, Rows, as_rows
from statnlp._text.tables.writer import clash_problem, listed
from statnlp.errors import InputError, OptionError


def score_words(
    model: TextScorer, text: Any, field: str | None, group: Any, prefix: str
) -> list[dict[str, Any]]:
    RowOptions(words=True, prefix=prefix)  # Refuses a bad prefix.
    groups, diagnostics, found = group_names(group), Diagnostics(), []
    for cells, words, numbers in _scored(model, text, field, groups, diagnostics):
        diagnostics.merge(words.diagnostics)
        own = ({} if cells or numbers is None else {"line": numbers[words.rows]}) | words.columns
        columns = {name: [values[row] for row in words.rows.tolist()] for name, values in cells.items()}
        for name, values in own.items():
            if prefix + name in columns:
                raise InputError(clash_problem(prefix + name))
            columns[prefix + name] = listed(values) if isinstance(values, Texts) else values.tolist()
        found += [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    diagnostics.finish()
    return found


def _scored(
    model: TextScorer, text: Any, field: str | None, groups: tuple[str, ...], diagnostics: Diagnostics
) -> Iterator[tuple[dict[str, list[Any]], WordRows, np.ndarray | None]]:
    """For each run of rows: the columns that are passed on, its words, and its rows' numbers."""
    runs: Any
    if isinstance(text, Mapping) or hasattr(text, "columns"):
        runs = [_Frame(text, field or "text", groups)]
    elif (source := as_source([text] if isinstance(text, str) else text)).paths:
        source = source if field is None else source.with_reading(field=field)
        projection = RowOptions(words=True, groups=groups).projection
        splits = Models(model).with_overlaps(source.splits(model.splitting(), projection, diagnostics))
        runs = (as_rows(split, source.reading) for split in splits)
    else:
        if groups or field is not None:
            raise OptionError(
                "`field` and `group` name columns; give a DataFrame, a pathlib.Path or a Corpus"
            )
        for block in source.blocks(model.splitting()):
            if block.tokenized or isinstance(source, IdSource):
                raise OptionError(
                    "score_words takes sentences as they were written; for tokens use score_tokens"
                )
            size = len(LineRows(block)) if block.item_bytes is None else len(np.asarray(block.item_bytes))
            numbers = block.first_line + np.arange(size)
            yield {}, block_words(block, model), None if isinstance(text, str) else numbers
        return
    for number, split in enumerate(grouped(runs, groups, model) if groups else runs):
        rows = split.rows if isinstance(split, Grouped) else split
        if number == 0 and not groups:
            refuse_if_ungrouped(rows)
        diagnostics.count(rows.counts)
        words = word_rows(split, model, np.ones(len(rows), bool))
        yield rows.cells() if groups else rows.other_cells(), words, rows.numbers


class _Frame(Rows):
    """A DataFrame, or a mapping of names to columns."""

    format = "frame"

    def __init__(self, table: Any, field: str, groups: tuple[str, ...]) -> None:
        self._cells = {str(name): list(table[name]) for name in table}
        for option, name in (("field", field), *(("group", each) for each in groups)):
            if name not in self._cells:
                names = ", ".join(map(repr, list(self._cells)[:10]))
                raise InputError(
                    f"the table has no column {name!r} (it has {names}); choose one with `{option}`"
                )
        texts = self._cells[field]
        if any(len(cells) != len(texts) for cells in self._cells.values()):
            raise InputError("the table's columns differ in length")
        data, ends = joined_items([text if isinstance(text, str) else "" for text in texts])
        self.block = Block(data, "the table", item_bytes=ends, unit="row")
        self.counts, self.text_column = RecordCounts(len(texts)), field
        if (
            row := next((at for at, text in enumerate(texts) if not isinstance(text, str)), None)
        ) is not None:
            remedy = "in pandas, read the file with dtype=str and keep_default_na=False"
            raise self.error(row, f"the column {field!r} is {texts[row]!r:.40}, not text; {remedy}")

    def values(self, name: str) -> list[Any]:
        return [None if is_missing(cell) else cell for cell in self._cells[name]]

    def cells(self) -> dict[str, list[Any]]:
        return self._cells
