"""The columns that scoring adds to a run of rows."""

from typing import Any

import numpy as np

from statnlp._core.text import Texts
from statnlp._core.words import lines_before
from statnlp._scoring.evaluate import Models
from statnlp._scoring.options import ScoreOptions
from statnlp._scoring.scorer import BITS_PER_DIGIT, TextScorer, counted_lines
from statnlp._scoring.words import Grouped, are_own_markers, word_rows, word_spans
from statnlp._streaming.task import NewRows
from statnlp._text.blocks import LONG_WORD, MAX_WORD_BYTES, Lines
from statnlp._text.diagnostics import Diagnostics, RecordCounts
from statnlp._text.tables.rows import Rows
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import BOS, EOS, UNK

_BUCKETS = np.array(["head", "middle", "tail"], object)


def scored_rows(
    split: Rows | Grouped, models: Models, options: ScoreOptions
) -> tuple[list[NewRows], int, Diagnostics]:
    """The rows for the output and for any file of rejects, and the number of documents kept."""
    rows = split.rows if isinstance(split, Grouped) else split
    lines, is_sound, counts = tokenised(rows, models.tokenizer, options)
    kept = counts.sound
    if options.rows.tokens:
        chosen, columns, diagnostics = _token_rows(rows, lines, is_sound, models.first)
        outputs = [NewRows(chosen, columns)]
    elif options.rows.words:
        chosen, columns, diagnostics = word_rows(split, models.first, is_sound)
        outputs = [NewRows(chosen, columns)]
    else:
        scores, scored = models.scores(rows.block, lines)
        passes, diagnostics = options.passing(scores, rows), scored.diagnostics
        sides = (passes, ~passes)[: 1 + options.has_rejected]
        outputs = [_document_rows(scores, np.flatnonzero(side & is_sound), options) for side in sides]
        kept = len(outputs[0].chosen)
    diagnostics.count(counts)
    return outputs, kept, diagnostics


def _document_rows(scores: np.ndarray, chosen: np.ndarray, options: ScoreOptions) -> NewRows:
    columns: dict[str, Any] = {name: scores[name][chosen] for name in scores.dtype.names or ()}
    if options.cutoffs:
        columns["bucket"] = _BUCKETS[
            np.searchsorted(options.cutoffs, options.ranking(scores)[chosen])
        ].tolist()
    return NewRows(chosen, columns)


def tokenised(
    rows: Rows, tokenizer: Tokenizer, options: ScoreOptions
) -> tuple[Lines, np.ndarray, RecordCounts]:
    """The rows' tokens, and which rows are sound. One with a word above the limit may have to be skipped."""
    lines, is_sound = rows.block.lines(tokenizer), np.ones(len(rows), bool)
    if not options.reading.skip_malformed or rows.format == "lines" or len(lines.text) <= MAX_WORD_BYTES:
        return lines, is_sound, rows.counts
    above = lines_before(
        lines.text, np.array([word.start() for word in LONG_WORD.finditer(lines.text)], np.int64)
    )
    is_sound[above if lines.item_ends is None else lines.item_ends.searchsorted(above, "right")] = False
    skipped = int((~is_sound).sum())
    counts = rows.counts.plus(
        RecordCounts(-skipped, skipped, rows.block.long_word_error() if skipped else None)
    )
    return lines._replace(text=LONG_WORD.sub(b"<unk>", lines.text)), is_sound, counts


def _token_rows(
    rows: Rows, lines: Lines, is_sound: np.ndarray, model: TextScorer
) -> tuple[np.ndarray, dict[str, Any], Diagnostics]:
    """A row for each token."""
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
        "word": Texts(lines.text + b"</s>", spans[:, 0], spans[:, 1], quoted=True),
        "surprisal": -logprobs[shown] * BITS_PER_DIGIT,
        "order": scored.orders[shown],
        "oov": tokens[shown] == UNK,
        "logprob": logprobs[shown],
    }
    return np.arange(len(rows)).repeat(item_lines).repeat(line_tokens)[is_shown], columns, scored.diagnostics


def _token_spans(text: bytes, ids: np.ndarray, line_ends: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Where each predicted token is spelled in `text` followed by "</s>"."""
    spans = np.full((len(predicted), 2), (len(text), len(text) + len(b"</s>")))
    spans[predicted != EOS] = word_spans(text)[~are_own_markers(ids, line_ends)]
    return spans
