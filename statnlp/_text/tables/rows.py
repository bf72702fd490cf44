"""`Rows`: consecutive records of a file, whatever its format. Here are those of lines and of JSON."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from statnlp._core.words import count_line_ends
from statnlp._text.blocks import ABSENT, Block, malformed, nested, parse_record
from statnlp._text.diagnostics import RecordCounts
from statnlp._text.files import ReadOptions
from statnlp.errors import InputError


class Rows:
    """The sound records of an input split. `block` has their documents, ready to be tokenised."""

    format: str
    block: Block
    counts: RecordCounts
    text_column: str = "text"

    def __len__(self) -> int:
        return self.counts.sound

    def load(self) -> "Rows":
        return self

    @property
    def pauses(self) -> bool:
        return self.block.pauses

    @property
    def numbers(self) -> np.ndarray:
        """The line on which each record starts, or its row."""
        places = self.block.item_lines
        return self.block.first_line + (np.arange(len(self)) if places is None else places)

    def texts(self) -> list[str]:
        return self.block.items()

    def values(self, name: str) -> list[Any]:
        """One of the columns of the `Projection`. A JSON record that lacks it gives ABSENT."""
        return [nested(record, name) for record in self.records()]

    def required(self, name: str, option: str) -> list[Any]:
        """`values`, provided that every record has the field."""
        values = self.values(name)
        if ABSENT in values:
            raise self.error(
                values.index(ABSENT), f"the record has no field {name!r}; choose one with `{option}`"
            )
        return values

    def records(self) -> list[dict[str, Any]]:
        """Each whole row, by the names of its columns. The `Projection` must have whole rows."""
        raise NotImplementedError

    def columns(self) -> list[str]:
        """The keys of `records`."""
        return list({name: None for record in self.records() for name in record})

    def cells(self) -> dict[str, list[Any]]:
        """`records`, column by column."""
        records = self.records()
        return {name: [record.get(name) for record in records] for name in self.columns()}

    def other_cells(self) -> dict[str, list[Any]]:
        """`cells` without the text, even where that is nested."""
        cells = self.cells()
        first, *keys = [self.text_column] if self.text_column in cells else self.text_column.split(".")
        rest = [_without(value, keys) for value in cells.get(first, ())] if keys else []
        return (
            cells | {first: rest}
            if any(rest)
            else {name: each for name, each in cells.items() if name != first}
        )

    def error(self, row: int, problem: str) -> InputError:
        return self.block.line_error(int(self.numbers[row]) - self.block.first_line, problem)


def _without(value: Any, keys: list[str]) -> Any:
    if not isinstance(value, dict) or keys[0] not in value:
        return value
    rest = _without(value[keys[0]], keys[1:]) if keys[1:] else None
    return value | {keys[0]: rest} if rest else {key: each for key, each in value.items() if key != keys[0]}


class LineRows(Rows):
    format = "lines"

    def __init__(self, block: Block) -> None:
        self.block = block
        is_unended = block.data[-1:] not in (b"", b"\r", b"\n")
        self.counts = RecordCounts(count_line_ends(block.data) + is_unended)

    def texts(self) -> list[str]:
        return list(map(bytes.decode, self.block.checked().splitlines()))

    def records(self) -> list[dict[str, Any]]:
        return [{"text": text} for text in self.texts()]

    def columns(self) -> list[str]:
        return ["text"]


class JsonRows(Rows):
    """`text` is the JSON Lines, and `found` says where each record lies in it."""

    format = "jsonl"

    def __init__(self, block: Block, options: ReadOptions, reserved: Sequence[str] = ()) -> None:
        keys = [name.encode() for name in reserved]
        self.text, self.found = block.records(options.skip_malformed, keys)
        error = block.record_error(self.text, self.found) if self.found.malformed else None
        self.block, self.text_column = block.documents(self.found), options.text_field
        self.counts = RecordCounts(len(self.found.places), self.found.malformed, error)
        self._records: list[dict[str, Any]] | None = None

    def records(self) -> list[dict[str, Any]]:
        if self._records is None:
            self._records = []
            for row, (start, end) in enumerate(self.found.places[["start", "end"]].tolist()):
                try:
                    self._records.append(parse_record(self.text[start:end]))
                except InputError as error:
                    raise malformed(self.error(row, str(error))) from None
        return self._records


Split = Block | Rows  # Lines and JSON Lines stay blocks until a thread or a worker takes them up.


def as_rows(split: Any, options: ReadOptions, reserved: Sequence[str] = ()) -> Rows:
    """The rows of a split, or of a reference to one. `reserved` lists JSON keys to look out for."""
    split = split.load()
    if isinstance(split, Rows):
        return split
    return LineRows(split) if split.field is None else JsonRows(split, options, reserved)
