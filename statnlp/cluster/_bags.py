"""Counting the features of documents, in batches on threads."""

import re
import threading
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from statnlp._core import cluster as kernels
from statnlp._core.cluster import spell_ngrams, split_unspaced
from statnlp._core.words import WordIndex, Words, WordSet, WordTooLong
from statnlp._runtime.lazy import lazy
from statnlp._runtime.threads import map_in_order, ranges, tuning
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import NO_WORD
from statnlp.errors import InputError

# The blocks of pictographs, the few emoji outside them, and the selector that makes an emoji of a symbol.
EMOJI = (
    "[\U0001f000-\U0001faff\u2600-\u27bf\u231a\u231b\u23e9-\u23fa\u2b05-\u2b07\u2b1b\u2b1c\u2b50\u2b55\ufe0f]"
)
# Stored n-gram models rely on this to skip the tokens that their training skipped, so it must not change.
_WORD = re.compile(rf"[^\W_]|{EMOJI}")
_STARTS_WORD = np.array([bytes([byte]).isalnum() for byte in range(256)])

# The blocks of the scripts that put no spaces between words. Stored models rely on these too.
_UNSPACED_BLOCKS = (
    (0x0E00, 0x0EFF), (0x1780, 0x17FF),  # Thai and Lao; Khmer
    (0x1000, 0x109F), (0xA9E0, 0xA9FF), (0xAA60, 0xAA7F),  # Myanmar
    (0x1950, 0x19DF), (0x1A20, 0x1AAF), (0xAA80, 0xAADF),  # the Tai scripts
    (0x1B00, 0x1B7F), (0xA980, 0xA9DF), (0xA000, 0xA48F),  # Balinese; Javanese; Yi
    (0x3040, 0x30FF), (0x31F0, 0x31FF), (0xFF66, 0xFF9F), (0x1B000, 0x1B16F),  # kana
    (0x3100, 0x312F), (0x31A0, 0x31BF),  # Bopomofo
    (0x3005, 0x3007), (0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF),  # Han
)  # fmt: skip
_JOINERS_AND_SELECTORS = ((0x200C, 0x200D), (0xFE00, 0xFE0F), (0xE0100, 0xE01EF))
_SPACED, _UNSPACED, _MARK = range(3)


@cache
def _character_kinds() -> np.ndarray:
    kinds = np.full(0x110000, _SPACED, np.uint8)
    for first, last in _UNSPACED_BLOCKS:
        kinds[first : last + 1] = _UNSPACED
        if last - first < 256:  # The large blocks hold no marks.
            kinds[[code for code in range(first, last + 1) if unicodedata.category(chr(code))[0] == "M"]] = (
                _MARK
            )
    for first, last in _JOINERS_AND_SELECTORS:
        kinds[first : last + 1] = _MARK
    return kinds


@dataclass(frozen=True)
class Features:
    """Runs of `shortest` to `longest` tokens, without stop words or the words tokenizer's punctuation."""

    tokenizer: Tokenizer
    stop_words: frozenset[str] = frozenset()
    shortest: int = 1
    longest: int = 1
    splits_unspaced: bool = False  # False in the models of format versions 1 and 2

    def split(self, text: Any) -> Any:
        """Tokenised text, with unspaced runs as characters, and as pairs unless n-grams will form them."""
        return split_unspaced(text, _character_kinds(), self.longest == 1) if self.splits_unspaced else text

    def without(self, words: Iterable[str]) -> "Features":
        """With these stop words, tokenised as documents are, so that "The" and "don't" match."""
        text = self.tokenizer.rewrite("\n".join(words).encode())
        tokens = set(text.decode().split())
        if self.splits_unspaced:  # An unspaced word takes its pairs with it, but not its characters.
            characters, with_pairs = (
                set(str(split_unspaced(text, _character_kinds(), pairs).data, "utf-8").split())
                for pairs in (False, True)
            )
            tokens |= with_pairs - characters
        return replace(self, stop_words=frozenset(tokens))

    def counted(self, tokens: Words) -> np.ndarray:
        """Whether each token counts."""
        counted = np.ones(len(tokens), bool)
        if self.tokenizer.name == "words":
            counted = _STARTS_WORD[tokens.text[tokens.offsets[:-1]]]
            others = np.flatnonzero(~counted).astype(np.uint32)
            counted[others] = [bool(_WORD.search(token)) for token in spellings(tokens.take(others))]
        return counted & (self._stop_index.find_all(tokens) == NO_WORD)

    @lazy
    def _stop_index(self) -> WordIndex:
        return WordIndex(as_words(self.stop_words))

    def __reduce__(self) -> tuple[Any, ...]:
        return Features, (self.tokenizer, self.stop_words, self.shortest, self.longest, self.splits_unspaced)

    def ngrams(self, tokens: Words, ids: np.ndarray, ends: np.ndarray) -> tuple[Words, np.ndarray]:
        """The n-grams of documents that are ids of `tokens`, and their number up to each document's end."""
        counted = self.counted(tokens).view(np.uint8)
        is_spaced = self.tokenizer.name != "chars"
        return spell_ngrams(tokens, counted, ids, ends, self.shortest, self.longest, is_spaced)


def as_words(words: Iterable[str]) -> Words:
    return Words("\n".join([*words, ""]).encode())


def spellings(words: Words) -> list[str]:
    found = str(words.text.data, "utf-8").split("\n")
    found.pop()
    return found


_ADDED_AT_ONCE = 1 << 14


class Scanner:
    """One thread's or task's words, and the number of its documents that hold each."""

    def __init__(self) -> None:
        self.words = WordSet()
        self.seen = np.zeros((0, 2), np.int64)
        self.shared_ids = np.empty(0, np.uint32)
        self.filled = 0

    def scan(self, text: Any, first: int, features: Features) -> tuple[np.ndarray, np.ndarray]:
        tokens = self.words if features.longest == 1 else WordSet(len(text) // 32)
        ids, ends = _scan(tokens, text, first)
        self.filled += int(np.count_nonzero(np.diff(ends, prepend=0)))
        if features.longest > 1:
            ngrams, ends = features.ngrams(tokens.words(), ids, ends)
            ids = add_words(self.words, ngrams)
        if len(self.words) > len(self.seen):
            self.seen = np.concatenate([self.seen, np.zeros((len(self.words), 2), np.int64)])
        kernels.tally_documents(ids, ends, first, self.seen)
        return ids.copy(), ends


class _Counter(threading.local):
    """Each thread keeps its tally, which may be millions of columns wide, from batch to batch."""

    def __init__(self, width: int) -> None:
        self._tally = np.zeros(width + 1, np.uint32)

    def rows(self, ids: np.ndarray, ends: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
        return kernels.count_rows(ids, ends, columns, self._tally)


class Bags:
    """Documents as word ids, held until the vocabulary is chosen. Only the ids depend on the threads.

    An n-gram is a word here. Without n-grams, even the tokens that do not count are among `words`.
    """

    def __init__(self, documents: Iterable[str], features: Features, threads: int | None) -> None:
        scanners: dict[int, Scanner] = {}

        def scan(batch: list[str], first: int) -> tuple[np.ndarray, np.ndarray, Scanner]:
            scanner = scanners.setdefault(threading.get_ident(), Scanner())
            return (*scanner.scan(as_lines(batch, first, features), first, features), scanner)

        self._threads = threads
        self._batches = list(map_in_order(scan, _batches(documents), threads))
        self._scanners = list(scanners.values())
        self.size = sum(len(ends) for _, ends, _ in self._batches)
        self.filled = sum(scanner.filled for scanner in self._scanners)  # documents with a token
        shared = self._scanners[0].words if scanners else WordSet()
        for scanner in self._scanners:
            own = scanner.words
            scanner.shared_ids = (
                np.arange(len(own), dtype=np.uint32) if own is shared else shared.add(own.words())
            )
        self.words = shared.words()
        self.document_frequencies = np.zeros(len(self.words), np.int64)
        for scanner in self._scanners:
            self.document_frequencies[scanner.shared_ids] += scanner.seen[: len(scanner.shared_ids), 1]

    def counts(self, kept: np.ndarray) -> Any:
        """The matrix whose columns are the words with the ids `kept`."""
        columns = np.full(len(self.words), len(kept), np.uint32)
        columns[kept] = np.arange(len(kept))
        own_columns = {scanner: columns[scanner.shared_ids] for scanner in self._scanners}
        jobs = ((ids, ends, own_columns[scanner]) for ids, ends, scanner in self._batches)
        return _stacked(map_in_order(_Counter(len(kept)).rows, jobs, self._threads), len(kept))


def word_index(words: Words) -> WordIndex:
    """An index for `count_known`. Id 0, which unknown words get, goes to a space, which is no word."""
    return WordIndex(Words(b" \n" + words.text.tobytes()))


def count_known(documents: Iterable[str], index: WordIndex, features: Features, threads: int | None) -> Any:
    width = len(index.words) - 1
    columns, counter = np.roll(np.arange(width + 1, dtype=np.uint32), 1), _Counter(width)

    def count(batch: list[str], first: int) -> tuple[np.ndarray, ...]:
        text = as_lines(batch, first, features)
        if features.longest == 1:
            return counter.rows(*_scan(index, text, first), columns)
        tokens = WordSet(len(text) // 32)
        ids, ends = _scan(tokens, text, first)
        ngrams, ends = features.ngrams(tokens.words(), ids, ends)
        ids = index.find_all(ngrams)
        ids[ids == NO_WORD] = 0
        return counter.rows(ids, ends, columns)

    return _stacked(map_in_order(count, _batches(documents), threads), width)


def _batches(documents: Iterable[str]) -> Iterator[tuple[list[str], int]]:
    """Lists of documents, each with the number of its first, counted from 1."""
    batch: list[str] = []
    first, size, limit = 1, 0, tuning().document_batch_characters
    for document in documents:
        if not isinstance(document, str):
            remedy = "; join its tokens with spaces" if isinstance(document, list | tuple) else ""
            raise InputError(f"document {first + len(batch)} is {document!r:.60}, not a str{remedy}")
        batch.append(document)
        size += len(document) + 1
        if size >= limit:
            yield batch, first
            batch, first, size = [], first + len(batch), 0
    if batch:
        yield batch, first


def as_lines(batch: list[str], first: int, features: Features) -> Any:
    """The documents, tokenised, one a line."""
    tokenizer = features.tokenizer
    # For ASCII, dropping the punctuation is all that the words tokenizer has to do.
    words_only = tokenizer.name == "words"
    try:
        pieces = [
            text if words_only and text.isascii() else tokenizer.rewrite(text.encode()) for text in batch
        ]
    except UnicodeEncodeError as error:
        number = first + batch.index(error.object)
        raise InputError(f"document {number} holds half of a surrogate pair, which is not text") from None
    lines = kernels.one_line_each(pieces, words_only, tokenizer.lowercase)
    return lines if all(map(str.isascii, batch)) else features.split(lines)


def _scan(table: WordSet | WordIndex, text: Any, first: int) -> tuple[np.ndarray, np.ndarray]:
    try:
        return table.scan(text)[:2]
    except WordTooLong as error:
        number = first + np.count_nonzero(text[: error.args[0]] == ord("\n"))
        raise InputError(f"document {number} has a word longer than the limit of 1 MiB; split it") from None


def add_words(table: WordSet, words: Words) -> np.ndarray:
    """A few at a time, since the table makes room as if all were new, and a larger one is slower."""
    parts = (Words(words.text, words.offsets[a : b + 1]) for a, b in ranges(len(words), _ADDED_AT_ONCE))
    return np.concatenate([np.empty(0, np.uint32), *map(table.add, parts)])


def _stacked(parts: Iterable[tuple[np.ndarray, ...]], width: int) -> Any:
    offsets, columns, counts = [np.zeros(1, np.int64)], [np.empty(0, np.int32)], [np.empty(0, np.uint32)]
    for ends, part_columns, part_counts in parts:
        offsets.append(ends + offsets[-1][-1])
        columns.append(part_columns)
        counts.append(part_counts)
    arrays = np.concatenate(counts, dtype=np.int64), np.concatenate(columns), np.concatenate(offsets)
    return sparse.csr_matrix(arrays, shape=(len(arrays[2]) - 1, width))
