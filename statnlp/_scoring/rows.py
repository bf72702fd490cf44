"""The columns that scoring adds to rows, and the first pass that ranks documents for `keep` and `buckets`."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.text import Texts
from statnlp._core.words import lines_before
from statnlp._runtime.input import display_name, is_stream
from statnlp._runtime.threads import tuning
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.evaluate import Models
from statnlp._scoring.options import ScoreOptions
from statnlp._scoring.scorer import BITS_PER_DIGIT, TextScorer, counted_lines
from statnlp._scoring.words import Grouped, are_own_markers, word_rows, word_spans
from statnlp._streaming.shards import threads_for_each
from statnlp._streaming.task import NewRows
from statnlp._text.blocks import LONG_WORD, MAX_WORD_BYTES, Lines
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics, RecordCounts
from statnlp._text.files import Projection
from statnlp._text.tables.rows import Rows, as_rows
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import BOS, EOS, UNK
from statnlp.errors import FileError, InputError, OptionError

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


_SAMPLED_FILES = 32
_SAMPLED_BLOCKS = 256  # of each file, at most
_RANKED = np.dtype([("figure", "f8"), ("tie", "f8"), ("ticket", "u4")])


class _Ranked(NamedTuple):
    """The documents whose ticket is a multiple of `stride`, which is a power of two."""

    documents: np.ndarray
    stride: int = 1
    error: Exception | None = None


def with_file_ranks(options: ScoreOptions, corpus: TextSource) -> ScoreOptions:
    """The files are ranked by their real paths, so that `keep` breaks ties alike however they were named."""
    paths = sorted(corpus.paths, key=os.path.realpath) if options.filters.keep else []
    return replace(options, file_ranks={display_name(path): at / len(paths) for at, path in enumerate(paths)})


def for_one_file(options: ScoreOptions, name: str) -> ScoreOptions:
    """What a task on that file needs of the options."""
    return replace(options, file_ranks={name: options.file_ranks.get(name, 0.0)})


def with_cutoffs(
    options: ScoreOptions, corpus: TextSource, models: Any, workspace: Workspace
) -> ScoreOptions:
    """The options, with the buckets' cut-offs and the last document to keep. `models` must be `shared`."""
    filters, paths = options.filters, corpus.paths
    if stream := next(filter(is_stream, paths), None):
        option, instead = ("`keep`", "a threshold") if filters.keep else ("`buckets`", "`cutoffs`")
        raise OptionError(
            f"{option} reads the text twice, and {display_name(stream)} is a stream; "
            f"give {instead}, or save it as a file"
        )
    names = [os.fspath(path) for path in paths[:: 1 if filters.keep else -(-len(paths) // _SAMPLED_FILES)]]
    threads = threads_for_each(len(names), workspace)
    jobs = ((os.path.abspath(name), name, models, for_one_file(options, name), threads) for name in names)
    found = (sample for _, sample in workspace.map_unordered(_ranked_file, jobs))
    samples = [_merged(found)] if filters.keep else list(found)
    documents = np.concatenate([each.documents for each in samples])
    if not len(documents):
        if error := next(filter(None, (each.error for each in samples)), None):
            raise error
        if filters.buckets:
            raise InputError("`buckets` found no documents")
        return options
    order = np.lexsort((documents["tie"], documents["figure"]))
    weights = np.repeat([each.stride for each in samples], [len(each.documents) for each in samples])
    totals = weights[order].cumsum()

    def last_of(share: float) -> tuple[float, ...]:
        return documents[order[totals.searchsorted(round(share * totals[-1], 6))]].item()[:2]

    cutoffs = tuple(last_of(share)[0] for share in filters.buckets)
    last_kept = last_of(filters.keep) if filters.keep else ()
    return replace(options, found_cutoffs=cutoffs, last_kept=last_kept)


def _ranked_file(path: str, name: str, models: Models, options: ScoreOptions, threads: int) -> _Ranked:
    """A file may be sorted, so all of it is read. For buckets alone, the longer it is, the less is scored."""
    filters, model, stride = options.filters, models.first, 1
    splitting = model.splitting() if filters.keep else model.splitting(tuning().sample_block_bytes)

    def chosen() -> Iterator[tuple[Any, int]]:
        nonlocal stride
        splits = TextSource([path], options.reading, name).splits(
            splitting, Projection(), Diagnostics(deferred=True)
        )
        for number, split in enumerate(models.with_overlaps(splits)):
            stride *= 1 + (number == stride * _SAMPLED_BLOCKS and not filters.keep)
            if number % stride == 0:
                yield split, number

    def ranked(split: Any, number: int) -> _Ranked:
        rows = as_rows(split, options.reading)
        lines, is_sound, _ = tokenised(rows, models.tokenizer, options)
        documents = np.empty(len(rows), _RANKED)
        documents["figure"] = options.ranking(models.scores(rows.block, lines)[0])
        documents["tie"] = ties = options.tie_breakers(rows)
        documents["ticket"] = _scrambled(ties) if filters.keep else number
        return _Ranked(documents[is_sound], stride)

    try:
        with Workspace(threads=threads) as workspace:
            return _merged(workspace.map(ranked, chosen()))
    except (InputError, FileError) as error:  # It is reported when the file is scored.
        return _Ranked(np.empty(0, _RANKED), 1, error)


def _merged(samples: Iterable[_Ranked]) -> _Ranked:
    """One sample of them all, of bounded size, and the same in whatever order they come."""
    parts, size, stride, error, most = [np.empty(0, _RANKED)], 0, 1, None, tuning().ranked_documents

    def thinned(documents: np.ndarray) -> np.ndarray:
        return documents[documents["ticket"] % stride == 0] if stride > 1 else documents

    for sample in samples:
        stride, error = max(stride, sample.stride), error or sample.error
        parts.append(thinned(sample.documents))
        size += len(parts[-1])
        while size > most:
            parts = list(map(thinned, parts))
            if (size := sum(map(len, parts))) > most:
                stride *= 2
    return _Ranked(thinned(np.concatenate(parts)), stride, error)


def _scrambled(values: np.ndarray) -> np.ndarray:
    """A hash of each float, so that no pattern among the lines can bias a sample."""
    bits = values.view(np.uint64)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits >> np.uint64(32)
