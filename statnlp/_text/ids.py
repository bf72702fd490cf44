"""Sentences that are arrays of token ids. Only the distinct ids of a block are ever spelled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from statnlp._core.text import format_rows
from statnlp._core.words import WordIndex, Words, WordSet, frame_sentences
from statnlp._text.blocks import MAX_WORD_BYTES, Block, Encoded, Lines, Scanned, join_tokens
from statnlp._text.files import Splitting
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import BOS, EOS, MARKERS, NO_WORD, UNK, Vocabulary
from statnlp.errors import InputError, OptionError

_TEXT_BYTES_PER_ID = 4  # for blocks that take about the memory that those of text do
_MOST_TABLE_ROWS = 1 << 20


@dataclass
class IdBlock(Block):
    """`data` holds ids of type `dtype`, and `item_bytes` the position in it at which each sentence ends."""

    dtype: Any = None
    vocabulary: Words | None = None

    is_text = False

    def encode(self, tokenizer: Tokenizer, words: WordSet) -> Encoded:
        ids = self._translated(tokenizer, words.add)
        line_ends, strays = self._line_ends(ids, tokenizer)[0], 0
        for at, marker, is_edge in ((0, BOS, self.starts_line), (-1, EOS, self.ends_line)):
            if not is_edge and ids[at] == marker:  # Where a sentence was cut, a marker is not its own.
                ids[at], strays = UNK, strays + 1
        tokens, misplaced = frame_sentences(ids, line_ends, False, self.starts_line, self.ends_line)
        return Encoded(tokens, misplaced + strays)

    def scan(self, tokenizer: Tokenizer, index: WordIndex, lines: Lines | None = None) -> Scanned:
        def known(words: Words) -> np.ndarray:
            found = index.find_all(words)
            return np.where(found == NO_WORD, np.uint32(UNK), found)

        ids = self._translated(tokenizer, known)
        line_ends, item_ends = self._line_ends(ids, tokenizer)
        return Scanned(ids, line_ends, b"", item_ends)

    def lines(self, tokenizer: Tokenizer) -> Lines:
        words = WordSet()
        words.add(MARKERS)
        ids = self._translated(tokenizer, words.add)
        spelled = words.words().take(ids)
        text = np.where(spelled.text == ord("\n"), np.uint8(ord(" ")), spelled.text)
        line_ends, item_ends = self._line_ends(ids, tokenizer)
        places = spelled.offsets[line_ends].astype(np.intp)
        return Lines(np.insert(text, places, ord("\n")).tobytes(), item_ends)

    def _line_ends(self, ids: np.ndarray, tokenizer: Tokenizer) -> tuple[np.ndarray, np.ndarray | None]:
        """The `line_ends` and `item_ends` of the translated ids. As in text, `</s> <s>` ends a line."""
        ends = np.asarray(self.item_bytes) // np.dtype(self.dtype).itemsize
        breaks = np.flatnonzero(ids[:-1] == EOS) + 1
        breaks = breaks[ids[breaks] == BOS]
        breaks = breaks[ends[ends.searchsorted(breaks)] != breaks]
        if tokenizer.joins_lines or not len(breaks):
            return ends, None
        return np.sort(np.append(ends, breaks)), np.arange(1, len(ends) + 1) + breaks.searchsorted(ends)

    def _translated(self, tokenizer: Tokenizer, translate: Any) -> np.ndarray:
        """The ids, as the numbers that `translate` gives to the `Words` of the distinct ones."""
        ids = np.frombuffer(self.data, self.dtype)
        vocabulary = tokenizer.pieces if self.vocabulary is None else self.vocabulary
        limit = 2**63 if vocabulary is None else len(vocabulary)
        highest = int(ids.max(initial=0))
        if len(ids) and (ids.min() < 0 or highest >= limit):
            at = int(ids.argmin() if ids.min() < 0 else ids.argmax())
            problem = f"the id {ids[at]} is not from 0 to {limit - 1:,}"
            raise self.error_at(at * ids.itemsize, f"{problem}; remove padding, or check the vocabulary")
        if highest < _MOST_TABLE_ROWS:
            positions, table = ids.astype(np.intp), np.zeros(highest + 1, np.uint32)
            table[positions] = 1
            distinct = rows = np.flatnonzero(table)
        else:
            distinct, positions = np.unique(ids, return_inverse=True)
            rows, table = np.arange(len(distinct)), np.empty(len(distinct), np.uint32)
        if vocabulary is None:
            text = format_rows([(b"", distinct)], b"\n", False)
        else:
            text = vocabulary.take(distinct.astype(np.uint32)).text.tobytes()
        table[rows] = translate(Words(tokenizer.respell_unk(text)))
        return table.take(positions)


@dataclass(frozen=True)
class IdArrays:
    """What `Corpus.from_ids` was given."""

    ids: np.ndarray
    offsets: np.ndarray
    vocabulary: Words | None

    @classmethod
    def checked(cls, ids: Any, offsets: Any, vocabulary: Sequence[str] | None) -> "IdArrays":
        ids, offsets = _integers(ids, "ids"), _integers(offsets, "offsets").astype(np.int64, copy=False)
        if (
            not len(offsets)
            or offsets[0] != 0
            or offsets[-1] != len(ids)
            or (offsets[1:] < offsets[:-1]).any()
        ):
            raise OptionError(
                f"offsets must go from 0 to len(ids), which is {len(ids):,}, and never fall: "
                "sentence i is ids[offsets[i]:offsets[i + 1]]"
            )
        return cls(ids, offsets, None if vocabulary is None else _as_words(vocabulary))

    def blocks(self, splitting: Splitting) -> Iterator[IdBlock]:
        offsets, size = self.offsets, max(2, splitting.size // _TEXT_BYTES_PER_ID)
        first, start, starts_line = 0, 0, True
        while first < len(offsets) - 1:
            fitting = int(offsets[first + 1 : first + 1 + size].searchsorted(start + size, "right"))
            is_cut = not fitting and splitting.within_lines
            if is_cut:
                cut, ends_line = self._cut_near(start + size)
                ends = np.array([cut])
            else:
                ends, ends_line = offsets[first + 1 : first + 1 + max(1, fitting)], True
            yield IdBlock(
                self.ids[start : ends[-1]].tobytes(),
                "",
                first + 1,
                item_bytes=(ends - start) * self.ids.itemsize,
                starts_line=starts_line,
                ends_line=ends_line,
                dtype=self.ids.dtype,
                vocabulary=self.vocabulary,
            )
            first, start, starts_line = first + (0 if is_cut else len(ends)), int(ends[-1]), ends_line

    def _cut_near(self, position: int) -> tuple[int, bool]:
        """Where to cut a long sentence, and whether a line ends there: amid `</s> <s>`, if that is close."""
        if (words := self.vocabulary) is None:
            return position, False
        for cut in (position, position - 1):
            pair = [words.word(id) for id in self.ids[cut - 1 : cut + 1].tolist() if 0 <= id < len(words)]
            if pair == [b"</s>", b"<s>"]:
                return cut, True
        return position, False


def _integers(values: Any, name: str) -> np.ndarray:
    remedy = "; concatenate the sentences, and give their boundaries as offsets" * (name == "ids")
    try:
        array = np.asarray(values)
    except ValueError:
        raise OptionError(f"{name} must be one flat array of integers{remedy}") from None
    if array.ndim != 1 or (array.dtype.kind not in "iu" and len(array)):
        raise OptionError(
            f"{name} must be one flat array of integers, not {array.dtype} of shape {array.shape}{remedy}"
        )
    return array if len(array) else array.astype(np.int64)


def _as_words(vocabulary: Sequence[str]) -> Words:
    if isinstance(vocabulary, Vocabulary):
        return vocabulary._table.words
    if isinstance(vocabulary, str) or not isinstance(vocabulary, Sequence | np.ndarray):
        raise OptionError(f"vocabulary must be a list of each id's word, not {type(vocabulary).__name__}")
    try:
        text = join_tokens(vocabulary, training=True).encode()
    except (InputError, UnicodeEncodeError) as error:
        raise OptionError(f"vocabulary must hold a word for each id: {error}") from None
    words = Words(text.replace(b" ", b"\n") + b"\n" if text else b"")
    if b"\0" in text or np.diff(words.offsets).max(initial=0) > MAX_WORD_BYTES + 1:
        raise OptionError("vocabulary holds a word with NUL in it, or one above 1 MiB; replace that word")
    return words


def plain_items(items: Any) -> list[Any]:
    """A sequence as a list. The numbers of an array or a tensor become Python's own."""
    return items.tolist() if hasattr(items, "tolist") else list(items)


def is_id(item: Any) -> bool:
    return type(item) is int or (isinstance(item, Integral) and not isinstance(item, bool))


def id_words(items: Sequence[Any], pieces: Sequence[str] | None) -> list[Any]:
    """The items with each id spelled: as one of `pieces`, or without those in digits."""
    limit = 2**63 if pieces is None else len(pieces)
    spell = str if pieces is None else pieces.__getitem__
    for item in items:
        if is_id(item) and not 0 <= item < limit:
            raise InputError(
                f"the id {item} is not from 0 to {limit - 1:,}; remove padding, or check the vocabulary"
            )
    return [spell(item) if is_id(item) else item for item in items]
