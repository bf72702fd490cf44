"""The surprisal of each word, as rows: in memory for `Model.score_words`, or for a file's output."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.text import Texts, format_rows
from statnlp._core.words import lines_before
from statnlp._models.base import ZERO
from statnlp._scoring.evaluate import Models
from statnlp._scoring.options import RowOptions, group_names
from statnlp._scoring.scorer import BITS_PER_DIGIT, TextScorer
from statnlp._text.blocks import Block, Lines, is_missing, joined_items
from statnlp._text.corpus import IdSource, as_source
from statnlp._text.diagnostics import Diagnostics, RecordCounts
from statnlp._text.tables.rows import LineRows, Rows, as_rows
from statnlp._text.tables.writer import cell_text, clash_problem, listed
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import BOS, EOS, UNK
from statnlp.errors import InputError, OptionError

_CONTEXT_WORDS = 256  # far more than an n-gram holds
_REMEMBERED_GROUPS = 1 << 20
_STOPS = ".!?\u2026\u3002\uff01\uff1f\uff0e\u061f\u06d4\u0964\u0965\u0589\u1362\u037e"
_CLOSERS = "\"')]}*_\u2018\u2019\u201c\u201d\u00ab\u00bb\u2039\u203a\u300d\u300f\uff09"
# A stop, any closing quotes or brackets, and the space before another word.
_POSSIBLE_END = re.compile(
    f"(?:{'|'.join(map(re.escape, _STOPS))})(?:{'|'.join(map(re.escape, _CLOSERS))})* ".encode()
)


class WordRows(NamedTuple):
    rows: np.ndarray  # for each row of the result, the input row that it comes from
    columns: dict[str, Any]
    diagnostics: Diagnostics


class Grouped(NamedTuple):
    """Rows of which several make a group: a sentence, or a whole story."""

    rows: Rows
    groups: Block  # The first may start with words from the rows before.
    word_ends: np.ndarray  # the groups' words before the first row, and up to the end of each row
    positions: np.ndarray  # of each row in its group

    @property
    def pauses(self) -> bool:
        return self.rows.pauses

    def load(self) -> "Grouped":
        return self


def word_rows(split: Rows | Grouped, model: TextScorer, is_sound: np.ndarray) -> WordRows:
    """A row for each word of the sound rows, or where they are grouped, for each of those rows."""
    if isinstance(split, Rows):
        return block_words(split.block if is_sound.all() else _blanked(split, is_sound), model)
    words = block_words(_in_sentences(split.groups, model), model)
    owners = np.arange(len(split.word_ends)).repeat(np.diff(split.word_ends, prepend=0))
    surprisal, unknown = (
        np.bincount(owners, words.columns[name], len(split.word_ends))[1:] for name in ("surprisal", "oov")
    )
    columns = {"position": split.positions, "surprisal": surprisal.astype(float), "oov": unknown > 0}
    return words._replace(rows=np.arange(len(split.rows)), columns=columns)


def block_words(block: Block, model: TextScorer) -> WordRows:
    written = block.lines(Tokenizer())
    spans = word_spans(written.text)
    word_lines = lines_before(written.text, np.ascontiguousarray(spans[:, 0]))
    items = word_lines if written.item_ends is None else written.item_ends.searchsorted(word_lines, "right")
    scored = model.score_text(block)
    ids, line_ends, tokens, bits = (
        scored.ids,
        scored.line_ends,
        scored.tokens,
        scored.logprobs * -BITS_PER_DIGIT,
    )
    is_marker, is_word = are_own_markers(ids, line_ends), (tokens != BOS) & (tokens != EOS)
    piece_bits, is_unknown = np.zeros(len(ids)), np.zeros(len(ids))
    piece_bits[~is_marker], is_unknown[~is_marker] = bits[is_word], tokens[is_word] == UNK
    own_ends = np.flatnonzero(is_marker & (ids == EOS))
    piece_bits[own_ends] = bits[tokens == EOS][line_ends.searchsorted(own_ends, "right")]
    if model.tokenizer.name == "whitespace" and len(ids) == len(spans):
        owners = np.arange(len(spans))
    else:
        sizes, is_clean = _piece_counts(written, spans, word_lines, model)
        is_clean &= (np.bincount(word_lines, sizes, len(line_ends)) == np.diff(line_ends, prepend=0))[
            word_lines
        ]
        if not is_clean.all():
            raise _undivided(block, int(items[is_clean.argmin()]))
        owners = np.arange(len(spans)).repeat(sizes)
    columns = {
        "position": np.arange(1, len(items) + 1) - items.searchsorted(items),
        "word": Texts(written.text, spans[:, 0], spans[:, 1], quoted=True),
        "surprisal": np.bincount(owners, piece_bits, len(spans)).astype(float),
        "oov": np.bincount(owners, is_unknown, len(spans)) > 0,
    }
    return WordRows(items, columns, scored.diagnostics)


def refuse_if_ungrouped(rows: Rows) -> None:
    """Without groups, a table of one word a row would get plausible values that have no context."""
    if rows.format != "lines" and len(rows) > 1 and all(len(text.split()) == 1 for text in rows.texts()):
        raise InputError(
            f"{rows.block.source} has one word a row, and nothing says which rows make a sentence; "
            "name the column that tells sentences apart as `group` or, if each word stands alone, a row's id"
        )


def grouped(runs: Iterable[Rows], names: tuple[str, ...], model: TextScorer) -> Iterator[Grouped]:
    """Consecutive rows that agree in these columns are one group, which may span several runs."""
    key: Any = None
    words: list[bytes] = []  # of the group under way
    position, seen = 0, set[int]()
    for rows in runs:
        if rows.format == "lines":
            raise InputError(f"{rows.block.source} is read as plain text, so it has no columns for `group`")
        words = words if model.scorer.reads_documents else words[-_CONTEXT_WORDS:]
        sentences, firsts, sizes, positions = [words], [0], [len(words)], []
        keys = zip(*(_group_cells(rows, name) for name in names), strict=True)
        for row, (text, cells) in enumerate(zip(rows.texts(), keys, strict=True)):
            if (rows.block.source, cells) != key:
                key, words, position = (rows.block.source, cells), [], 0
                sentences.append(words)
                firsts.append(row)
                if hash(key) in seen:
                    raise _split_group(rows, row, names, cells)
                if len(seen) < _REMEMBERED_GROUPS:
                    seen.add(hash(key))
            words += (own := text.encode().split())
            sizes.append(len(own))
            positions.append(position := position + 1)
        data, ends = joined_items([b" ".join(sentence).decode() for sentence in sentences])
        lines = np.append(rows.numbers - rows.block.first_line, 0)[firsts]
        block = replace(rows.block, data=data, item_bytes=ends, item_lines=lines)
        yield Grouped(rows, block, np.cumsum(sizes), np.array(positions, np.int64))


def _group_cells(rows: Rows, name: str) -> list[str]:
    cells = [cell_text(value).strip() for value in rows.required(name, "group")]
    if "" in cells:  # A spreadsheet saves merged cells so.
        raise rows.error(cells.index(""), f"the column {name!r} is blank; fill in `group` for every row")
    return cells


def _split_group(rows: Rows, row: int, names: tuple[str, ...], cells: tuple[str, ...]) -> InputError:
    group = ", ".join(f"{name} {cell[:40]!r}" for name, cell in zip(names, cells, strict=True))
    problem = f"{group} comes back after other rows, so it may be the same sentence or another"
    return rows.error(row, f"{problem}; sort the rows, or add another `group` such as the participant")


def _in_sentences(groups: Block, model: TextScorer) -> Block:
    """The groups, with a line break after each stop where the model finds that likelier than going on.

    Only the next word is consulted, so that no surprisal depends on the words after its own.
    """
    text = groups.data
    spaces = [match.end() - 1 for match in _POSSIBLE_END.finditer(text)]
    if not spaces or model.tokenizer.joins_lines:
        return groups
    starts, stops = word_spans(text).T
    nexts, group_ends = starts.searchsorted(spaces), np.asarray(groups.item_bytes)
    group_starts = np.append(0, group_ends)[group_ends.searchsorted(spaces, "right")]
    earliest = np.maximum(starts.searchsorted(group_starts), nexts - model.scorer.order).tolist()
    # A history begins at the earliest word that matters, or at a break since then. Each case is scored.
    possible = set(words := nexts.tolist())
    cases = [
        (first, word)
        for least, word in zip(earliest, words, strict=True)
        for first in range(least, word)
        if first == least or first in possible
    ]
    written = {
        at: text[starts[at] : stops[at]].decode() for first, word in cases for at in range(first, word + 1)
    }
    known = _with_known_stops({written[word - 1] for word in words}, model)
    texts = []
    for first, word in cases:  # The history alone, the word after it, and the word at a sentence's start
        history = " ".join(known.get(written[at], written[at]) for at in range(first, word))
        texts += [history, f"{history} {written[word]}", written[word]]
    data, ends = joined_items(texts)
    scored = model.score_text(Block(data, "", item_bytes=ends))
    logprobs = np.where(scored.tokens == BOS, 0, np.maximum(scored.logprobs, ZERO))
    endings = np.flatnonzero(scored.tokens == EOS)
    endings = endings if scored.item_ends is None else endings[scored.item_ends - 1]
    ended = np.add.reduceat(logprobs, np.append(0, endings[:-1] + 1))
    unended = ended - logprobs[endings]
    is_likelier = dict(zip(cases, ended[::3] + unended[2::3] > unended[1::3], strict=True))
    broken, last_break = bytearray(text), 0
    for space, least, word in zip(spaces, earliest, words, strict=True):
        if is_likelier[max(least, last_break), word]:
            broken[space], last_break = ord("\n"), word
    return replace(groups, data=bytes(broken))


def _with_known_stops(words: set[str], model: TextScorer) -> dict[str, str]:
    """For each that the model lacks: the word with its stop split off, or dropped if that is unknown too."""
    if model.tokenizer.name not in ("whitespace", "words"):
        return {}
    stems = {word: stem for word in words if (stem := word.rstrip(_STOPS + _CLOSERS))}
    stops = {word: word.rstrip(_CLOSERS)[-1] for word in stems}
    items = [*stems, *stops.values()]
    data, ends = joined_items(items)
    oovs = model.score_text(Block(data, "", item_bytes=ends)).totals().items()["oovs"] if items else ()
    lacks = dict(zip(items, oovs, strict=True))
    return {word: stems[word] + f" {stop}" * (not lacks[stop]) for word, stop in stops.items() if lacks[word]}


def _blanked(rows: Rows, is_sound: np.ndarray) -> Block:
    data, ends = joined_items(
        [text * keeps for text, keeps in zip(rows.texts(), is_sound.tolist(), strict=True)]
    )
    return replace(rows.block, data=data, item_bytes=ends)


def _piece_counts(
    written: Lines, spans: np.ndarray, word_lines: np.ndarray, model: TextScorer
) -> tuple[np.ndarray, np.ndarray]:
    """How many pieces each word has, and whether none of them reaches across a space.

    A word's pieces are what it adds to those of the word before, so a piece for a space goes with the next.
    """

    def pieces(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        text = format_rows([(b"", Texts(written.text, starts, stops))], b"\n", False)
        ids, ends, _ = model.scorer.index.scan(model.tokenizer.rewrite(text))
        return ids, np.append(0, ends)[:-1], np.diff(ends, prepend=0)

    codes = np.frombuffer(written.text, np.uint8)
    breaks = np.concatenate(([-1], np.flatnonzero((codes == ord("\n")) | (codes == ord("\r"))), [len(codes)]))
    next_breaks = breaks.searchsorted(spans[:, 0])
    is_first, is_last = np.diff(word_lines, prepend=-1) > 0, np.diff(word_lines, append=2**62) > 0
    # Some tokenizers make pieces of the spaces at a line's start and end.
    starts = np.where(is_first, breaks[next_breaks - 1] + 1, np.roll(spans[:, 0], 1))
    pair_ids, pair_starts, pair_sizes = pieces(starts, np.where(is_last, breaks[next_breaks], spans[:, 1]))
    before_ids, before_starts, before_sizes = pieces(
        starts, np.where(is_first, starts, np.roll(spans[:, 1], 1))
    )
    is_clean = pair_sizes >= before_sizes
    if is_clean.all():
        in_pairs = np.arange(len(before_ids)) + (pair_starts - before_starts).repeat(before_sizes)
        is_clean[np.arange(len(spans)).repeat(before_sizes)[pair_ids[in_pairs] != before_ids]] = False
    return pair_sizes - before_sizes, is_clean


def _undivided(block: Block, item: int) -> InputError:
    problem = "a token reaches across a space, so the words have no surprisal of their own; use `tokens`"
    if block.item_bytes is None:
        return block.line_error(item, problem)
    return block.error_at(int(block.item_bytes[item]) - 1, problem)


def word_spans(text: bytes) -> np.ndarray:
    """Where each run between ASCII white space starts and stops."""
    codes = np.frombuffer(text, np.uint8)
    in_word = (codes != ord(" ")) & (codes - np.uint8(ord("\t")) > ord("\r") - ord("\t"))
    return np.flatnonzero(np.diff(in_word, prepend=False, append=False)).reshape(-1, 2)


def are_own_markers(ids: np.ndarray, line_ends: np.ndarray) -> np.ndarray:
    """Which tokens are a <s> that starts its line, or a </s> that ends it."""
    is_filled, is_marker = np.diff(line_ends, prepend=0) > 0, np.zeros(len(ids), bool)
    firsts, lasts = np.append(0, line_ends)[:-1][is_filled], line_ends[is_filled] - 1
    is_marker[firsts[ids[firsts] == BOS]] = is_marker[lasts[ids[lasts] == EOS]] = True
    return is_marker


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
