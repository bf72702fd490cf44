"""Scoring one piece of a file and writing its rows: the output's columns, and the task."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.text import Texts, format_rows
from statnlp._core.words import lines_before
from statnlp._scoring.evaluate import block_scores, shared_tokenizer
from statnlp._scoring.options import BUCKETS, Request
from statnlp._scoring.scorer import BITS_PER_DIGIT, TextScorer, counted_lines
from statnlp._scoring.words import Grouped, are_own_markers, word_rows, word_spans
from statnlp._text.blocks import MAX_WORD_BYTES, Lines
from statnlp._text.corpus import LONG_WORD
from statnlp._text.files import RecordCounts, named_format
from statnlp._text.tables.csv import TableRows
from statnlp._text.tables.rows import JsonRows, Rows, as_rows
from statnlp._text.tables.writer import (
    SEPARATORS,
    Cells,
    extended_rows,
    formatted,
    header_row,
    inert,
    inert_value,
    joined_cells,
    json_key,
    listed,
    table_rows,
    taken,
    verbatim,
)
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import BOS, EOS, UNK
from statnlp.errors import InputError, OptionError

KINDS = {"lines": "plain text", "jsonl": "JSON Lines", "parquet": "Parquet"}  # Any other format is a table.
_MANY_COLUMNS = 32  # Beyond this, a call for each column of each piece would outweigh the scoring.
_TOKEN_COLUMNS = ["line", "word", "surprisal", "order", "oov", "logprob"]


def kind_of(format: str) -> str:
    return KINDS.get(format, "a table")


def mixed_kinds(kinds: dict[str, str]) -> OptionError:
    found = " and ".join(f"{name} is {kind}" for kind, name in kinds.items())
    return OptionError(
        f"{found}, which cannot share one output; name a folder as --out, or score each kind alone"
    )


def output_format(input_format: str, out_name: str, request: Request) -> str:
    """ "lines" stands for the input's own lines. `out_name` is "" for a stream."""
    named = named_format(out_name)
    if named == "parquet":
        if input_format != "parquet" or request.tokens or request.as_json:
            raise OptionError(
                "Parquet is written only from Parquet, and without --tokens or --json; name --out .jsonl"
            )
        return named
    if request.as_json or named == "jsonl":
        return "jsonl"
    if input_format == "lines" and request.filters:
        return "lines"  # Those that pass stay as they are, so any name suits them.
    if named or request.tokens:
        return named or "tsv"
    return {"csv": "csv", "jsonl": "jsonl", "parquet": "jsonl"}.get(input_format, "tsv")


@dataclass(frozen=True)
class RowLayout:
    """What every piece's rows must look like. It is settled by the first piece, before any is scored."""

    format: str
    kind: str  # of the input
    source: str  # the name of the first file
    added: list[str]  # the names of the new columns, where the input's are passed on
    prefix: str
    drops_text: bool
    names_files: bool
    for_spreadsheet: bool
    columns: list[str]  # the input's, for a table
    header: bytes = b""

    @classmethod
    def of(cls, first: Rows, out_name: str, request: Request, several_files: bool) -> "RowLayout":
        format, is_lines = output_format(first.format, out_name, request), first.format == "lines"
        if format == "lines" and (request.header or request.cutoffs):
            option = "--header" if request.header else "--buckets"
            raise OptionError(
                f"a threshold passes plain lines on as they are; leave out {option}, or add --json"
            )
        is_table, drops_text = format in ("csv", "tsv"), request.words and not request.groups
        passes_on = not (is_lines or request.tokens)
        names = list(_input_cells(first, drops_text)) if passes_on and (is_table or drops_text) else []
        own = request.new_columns
        if request.tokens:
            own = _TOKEN_COLUMNS
        elif drops_text and not names:
            own = ["line", *own]
        names_files = several_files and own[0] == "line"
        prefix = "" if request.tokens else request.prefix
        own = [prefix + name for name in own + ["file"] * names_files]
        had_header = passes_on and (first.format not in SEPARATORS or _header_line(first) is not None)
        is_new = request.words or (format == "csv" and not passes_on)
        has_header = is_table and (request.header or had_header or is_new)
        layout = cls(
            format=format,
            kind=kind_of(first.format),
            source=first.block.source,
            added=own if passes_on else [],
            prefix=prefix,
            drops_text=drops_text,
            names_files=names_files,
            for_spreadsheet=is_table and named_format(out_name) is not None,
            columns=names if is_table else [],
        )
        return replace(layout, header=layout._header(first, own)) if has_header else layout

    def _header(self, first: Rows, own: list[str]) -> bytes:
        """A table's headings stay as they were. Others are new to a spreadsheet, and must not be formulas."""
        as_text = inert_value if self.for_spreadsheet else str
        own = list(map(as_text, own))
        if (line := _header_line(first)) is not None and self._copies(first):
            return extended_rows(verbatim([line]), {name: [name] for name in own}, self.format)
        heading = first.headings.__getitem__ if isinstance(first, TableRows) else as_text
        return header_row([*map(heading, self.columns), *own], self.format)

    def _copies(self, rows: Rows) -> bool:
        """Whether these rows can be passed on byte for byte."""
        if not isinstance(rows, TableRows) or self.drops_text or rows.columns() != self.columns:
            return False
        return rows.separator.encode() == SEPARATORS.get(self.format)

    def check(self, rows: Rows) -> None:
        """Refuse rows that do not fit."""
        if kind_of(rows.format) != self.kind:
            raise mixed_kinds({self.kind: self.source, kind_of(rows.format): rows.block.source})
        if self.drops_text:
            return  # `word_rows` knows which columns stay.
        if isinstance(rows, JsonRows):
            if found := rows.found.first_reserved:
                raise rows.block.line_fault(found[0], clash_problem(found[1].decode()))
        elif self.added:
            self._refuse_clashes(rows, rows.columns())

    def _refuse_clashes(self, rows: Rows, names: Any) -> None:
        if clash := next((name for name in self.added if name in names), None):
            raise InputError(f"{rows.block.source}: {clash_problem(clash)}")

    def document_rows(self, rows: Rows, chosen: np.ndarray, figures: dict[str, Any]) -> Any:
        """The chosen lines or records, with their figures."""
        if rows.format != "lines":
            return self._passed_on(rows, chosen, self._prefixed(figures))
        if self.format in ("csv", "tsv"):
            return table_rows(figures, self.format)
        text = rows.block.checked() if rows.block.errors == "replace" else rows.block.data
        starts, ends = _line_spans(text)
        lines = {"text": Texts(text, starts[chosen], ends[chosen], quoted=self.format == "jsonl")}
        return (
            table_rows(lines | self._prefixed(figures), "jsonl")
            if self.format == "jsonl"
            else table_rows(lines, "tsv")
        )

    def word_rows(self, rows: Rows, chosen: np.ndarray, columns: dict[str, Any]) -> Any:
        """For each word, the row that it is in and its own columns."""
        if rows.format == "lines" or self.added[0] == self.prefix + "line":
            columns = {"line": rows.numbers[chosen]} | columns
        if rows.format == "lines":
            return self.own_rows(rows, columns)
        return self._passed_on(rows, chosen, self._own(rows, columns))

    def own_rows(self, rows: Rows, columns: dict[str, Any]) -> bytes:
        """Rows without any of the input's columns."""
        return table_rows(self._own(rows, columns), self.format)

    def _own(self, rows: Rows, columns: dict[str, Any]) -> dict[str, Any]:
        if self.names_files:
            name, zeros = rows.block.source.encode(errors="replace"), np.zeros(len(columns["line"]), np.int64)
            columns = columns | {"file": Texts(name, zeros, zeros + len(name), quoted=True)}
        if self.for_spreadsheet:
            columns = {
                name: inert(cells) if isinstance(cells, Texts) else cells for name, cells in columns.items()
            }
        return self._prefixed(columns)

    def _prefixed(self, columns: dict[str, Any]) -> dict[str, Any]:
        return {self.prefix + name: cells for name, cells in columns.items()}

    def _passed_on(self, rows: Rows, chosen: np.ndarray, added: dict[str, Any]) -> Any:
        if self.format == "parquet":
            return self._batch(rows, chosen, added)
        if isinstance(rows, JsonRows) and self.format == "jsonl" and not self.drops_text:
            places = rows.found.places[chosen]  # The records keep their bytes.
            fields = [
                (b", %b: " % json_key(name), formatted(cells, "jsonl")) for name, cells in added.items()
            ]
            return format_rows(
                [(b"", Texts(rows.text, places["start"], places["brace"])), *fields], b"}\n", True
            )
        if isinstance(rows, TableRows) and self._copies(rows):
            return extended_rows(taken(verbatim(rows.lines), chosen), added, self.format)
        cells = _input_cells(rows, self.drops_text)
        self._refuse_clashes(rows, cells)
        if self.format != "jsonl":
            cells = self._in_table(rows, cells)
        elif rows.format == "parquet":  # Its numbers keep all their digits in JSON too.
            added = {
                name: each.tolist() if isinstance(each, np.ndarray) else each for name, each in added.items()
            }
        if len(cells) > _MANY_COLUMNS:
            return extended_rows(taken(joined_cells(cells, self.format), chosen), added, self.format)
        if (
            isinstance(rows, TableRows)
            and rows.format == self.format
            and list(cells) == rows.columns() == [rows.text_column]
        ):
            return extended_rows(taken(_only_column(rows), chosen), added, self.format)
        columns: dict[str, Cells] = {
            name: taken(formatted(each, self.format), chosen) for name, each in cells.items()
        }
        return table_rows(columns | added, self.format)

    def _in_table(self, rows: Rows, cells: dict[str, list[Any]]) -> dict[str, list[Any]]:
        known = set(self.columns)
        if extra := [name for name in cells if name not in known]:
            raise InputError(
                f"{rows.block.source} has a column {extra[0][:40]!r} that the start of {self.source} lacks, "
                "so the rows cannot share one table; name a folder or a .jsonl file as --out"
            )
        if self.for_spreadsheet and rows.format not in ("csv", "tsv"):
            cells = {name: list(map(inert_value, values)) for name, values in cells.items()}
        return {name: cells.get(name) or [""] * len(rows) for name in self.columns}

    def _batch(self, rows: Any, chosen: np.ndarray, added: dict[str, Any]) -> Any:
        from statnlp._text.tables.parquet import joined, take, without

        batch = without(rows.batch, rows.text_column) if self.drops_text else rows.batch
        self._refuse_clashes(rows, batch.schema.names)
        if self.drops_text or len(chosen) < len(batch):
            batch = take(batch, chosen)
        return joined(
            batch,
            {name: listed(cells) if isinstance(cells, Texts) else cells for name, cells in added.items()},
        )


def _header_line(rows: Rows) -> str | None:
    return rows.header_line if isinstance(rows, TableRows) else None


def _only_column(rows: TableRows) -> Texts:
    """Its cells keep their bytes, unless they need quotes once there is a second column."""
    separator = SEPARATORS[rows.format].decode()
    return verbatim(
        [
            '"' + cell.replace('"', '""') + '"' if separator in line else line
            for line, cell in zip(rows.lines, rows.cells()[rows.text_column], strict=True)
        ]
    )


def _input_cells(rows: Rows, drops_text: bool) -> dict[str, list[Any]]:
    return rows.other_cells() if drops_text else rows.cells()


def clash_problem(name: str) -> str:
    return f"there is a field {name!r} already; give the new fields other names with --prefix (prefix=)"


def _line_spans(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Where each line starts, and where its ending does."""
    codes = np.frombuffer(text if text.endswith((b"\n", b"\r")) or not text else text + b"\n", np.uint8)
    breaks = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
    starts = np.concatenate(([0], breaks + 1))[:-1]
    ends_crlf = (codes[breaks] == ord("\n")) & (codes[breaks - 1] == ord("\r")) & (breaks > 0)
    return starts[~ends_crlf], breaks[~ends_crlf]


class Written(NamedTuple):
    contents: list[Any]  # for the output and any file of rejects: bytes, or a pyarrow.RecordBatch for Parquet
    tally: RecordCounts
    kept: int
    size: int  # of the input
    misplaced: int
    non_ascii: bytes


def write_piece(
    piece: Any, model: TextScorer, minus: TextScorer | None, request: Request, layout: RowLayout
) -> Written:
    grouped = piece if isinstance(piece, Grouped) else None
    rows = grouped.rows if grouped else as_rows(piece, request.reading, layout.added)
    layout.check(rows)
    lines, is_sound, tally = tokenised(rows, shared_tokenizer(model, minus), request)
    size = len(getattr(rows, "text", rows.block.data))
    if request.tokens:
        columns, misplaced, non_ascii = _token_columns(rows, lines, is_sound, model)
        return Written([layout.own_rows(rows, columns)], tally, tally.sound, size, misplaced, non_ascii)
    if request.words:
        words = word_rows(grouped or rows, model, is_sound)
        content = layout.word_rows(rows, words.rows, words.columns)
        return Written([content], tally, tally.sound, size, words.misplaced, words.non_ascii)
    scores, scored = block_scores(rows.block, model, minus, lines)
    passes = request.passing(scores, rows)
    contents = []
    for side in (passes, ~passes)[: 1 + request.keeps_rejected]:
        chosen = np.flatnonzero(side & is_sound)
        figures: dict[str, Any] = {name: scores[name][chosen] for name in scores.dtype.names or ()}
        if request.cutoffs:
            buckets = np.searchsorted(request.cutoffs, request.ranking(scores)[chosen])
            figures["bucket"] = np.array(BUCKETS, object)[buckets].tolist()
        contents.append(layout.document_rows(rows, chosen, figures))
    return Written(contents, tally, int((passes & is_sound).sum()), size, scored.misplaced, scored.non_ascii)


def tokenised(rows: Rows, tokenizer: Tokenizer, request: Request) -> tuple[Lines, np.ndarray, RecordCounts]:
    """The rows' tokens, and which rows are sound. One with a word above the limit may have to be skipped."""
    lines, is_sound = rows.block.lines(tokenizer), np.ones(len(rows), bool)
    if not request.reading.skip_malformed or rows.format == "lines" or len(lines.text) <= MAX_WORD_BYTES:
        return lines, is_sound, rows.tally
    above = lines_before(
        lines.text, np.array([word.start() for word in LONG_WORD.finditer(lines.text)], np.int64)
    )
    is_sound[above if lines.item_ends is None else lines.item_ends.searchsorted(above, "right")] = False
    skipped = int((~is_sound).sum())
    tally = rows.tally.plus(
        RecordCounts(-skipped, skipped, rows.block.long_word_fault() if skipped else None)
    )
    return lines._replace(text=LONG_WORD.sub(b"<unk>", lines.text)), is_sound, tally


def _token_columns(
    rows: Rows, lines: Lines, is_sound: np.ndarray, model: TextScorer
) -> tuple[dict[str, Any], int, bytes]:
    """A row for each token, the number of misplaced markers, and the unknown words beyond ASCII."""
    scored = model.score_text(rows.block, lines)
    tokens, logprobs, line_ends, item_ends = (
        scored.tokens,
        scored.logprobs,
        scored.line_ends,
        scored.item_ends,
    )
    line_tokens = np.diff(np.flatnonzero(tokens == EOS), prepend=-1) - 1
    item_ends = np.arange(1, len(line_ends) + 1) if item_ends is None else item_ends
    item_lines = np.diff(item_ends, prepend=0)
    is_shown = np.repeat(
        counted_lines(line_tokens, item_ends - item_lines) & is_sound.repeat(item_lines), line_tokens
    )
    shown = np.flatnonzero(tokens != BOS)[is_shown]
    spans = _token_spans(lines.text, scored.ids, line_ends, tokens[tokens != BOS])[is_shown]
    columns = {
        "line": rows.numbers.repeat(item_lines).repeat(line_tokens)[is_shown],
        "word": Texts(lines.text + b"</s>", spans[:, 0], spans[:, 1], quoted=True),
        "surprisal": -logprobs[shown] * BITS_PER_DIGIT,
        "order": scored.orders[shown],
        "oov": tokens[shown] == UNK,
        "logprob": logprobs[shown],
    }
    return columns, scored.misplaced, scored.non_ascii


def _token_spans(text: bytes, ids: np.ndarray, line_ends: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Where each predicted token is spelled in `text` followed by "</s>"."""
    spans = np.full((len(predicted), 2), (len(text), len(text) + len(b"</s>")))
    spans[predicted != EOS] = word_spans(text)[~are_own_markers(ids, line_ends)]
    return spans
