"""Scoring one piece of a file and writing its rows: what `score_files` has threads or workers do."""

from typing import Any, NamedTuple

import numpy as np

from statnlp._core.lines import lines_before
from statnlp._core.rows import Texts
from statnlp.scoring._documents import block_scores, shared_tokenizer
from statnlp.scoring._layout import Layout
from statnlp.scoring._request import BUCKETS, Request
from statnlp.scoring._text import BITS_PER_DIGIT, TextScorer, counted_lines
from statnlp.scoring._words import Grouped, are_own_markers, word_rows, word_spans
from statnlp.text._blocks import MAX_WORD_BYTES, Lines
from statnlp.text._pieces import LONG_WORD
from statnlp.text._reading import Tally
from statnlp.text._records import Rows, as_rows
from statnlp.text._tokenizer import Tokenizer
from statnlp.text._vocabulary import BOS, EOS, UNK


class Written(NamedTuple):
    contents: list[Any]  # for the output and any file of rejects: bytes, or a pyarrow.RecordBatch for Parquet
    tally: Tally
    kept: int
    size: int  # of the input
    misplaced: int
    non_ascii: bytes


def write_piece(
    piece: Any, model: TextScorer, minus: TextScorer | None, request: Request, layout: Layout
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


def tokenised(rows: Rows, tokenizer: Tokenizer, request: Request) -> tuple[Lines, np.ndarray, Tally]:
    """The rows' tokens, and which rows are sound. One with a word above the limit may have to be skipped."""
    lines, is_sound = rows.block.lines(tokenizer), np.ones(len(rows), bool)
    if not request.reading.skip_malformed or rows.format == "lines" or len(lines.text) <= MAX_WORD_BYTES:
        return lines, is_sound, rows.tally
    above = lines_before(
        lines.text, np.array([word.start() for word in LONG_WORD.finditer(lines.text)], np.int64)
    )
    is_sound[above if lines.item_ends is None else lines.item_ends.searchsorted(above, "right")] = False
    skipped = int((~is_sound).sum())
    tally = rows.tally.plus(Tally(-skipped, skipped, rows.block.long_word_fault() if skipped else None))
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
