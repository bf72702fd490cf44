"""Counting the words of documents, in batches on threads."""

import threading
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from statnlp._core import bags
from statnlp._core.words import WordIndex, Words, WordSet, WordTooLong
from statnlp._parallel import map_in_order, ranges
from statnlp._tuning import tuning
from statnlp.cluster._features import Features
from statnlp.errors import InputError
from statnlp.text._vocabulary import NO_WORD

_ADDED_AT_ONCE = 1 << 14


class _Scanner:
    """One thread's words, and the number of its documents that hold each."""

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
            ids = _added(self.words, ngrams)
        if len(self.words) > len(self.seen):
            self.seen = np.concatenate([self.seen, np.zeros((len(self.words), 2), np.int64)])
        bags.tally_documents(ids, ends, first, self.seen)
        return ids.copy(), ends


class _Counter(threading.local):
    """Each thread keeps its tally, which may be millions of columns wide, from batch to batch."""

    def __init__(self, width: int) -> None:
        self._tally = np.zeros(width + 1, np.uint32)

    def rows(self, ids: np.ndarray, ends: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
        return bags.count_rows(ids, ends, columns, self._tally)


class Bags:
    """Documents as word ids, held until the vocabulary is chosen. Only the ids depend on the threads.

    An n-gram is a word here. Without n-grams, even the tokens that do not count are among `words`.
    """

    def __init__(self, documents: Iterable[str], features: Features, threads: int | None) -> None:
        scanners: dict[int, _Scanner] = {}

        def scan(batch: list[str], first: int) -> tuple[np.ndarray, np.ndarray, _Scanner]:
            scanner = scanners.setdefault(threading.get_ident(), _Scanner())
            return (*scanner.scan(_lines(batch, first, features), first, features), scanner)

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
        text = _lines(batch, first, features)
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


def _lines(batch: list[str], first: int, features: Features) -> Any:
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
    lines = bags.one_line_each(pieces, words_only, tokenizer.lowercase)
    return lines if all(map(str.isascii, batch)) else features.split(lines)


def _scan(table: WordSet | WordIndex, text: Any, first: int) -> tuple[np.ndarray, np.ndarray]:
    try:
        return table.scan(text)[:2]
    except WordTooLong as error:
        number = first + np.count_nonzero(text[: error.args[0]] == ord("\n"))
        raise InputError(f"document {number} has a word longer than the limit of 1 MiB; split it") from None


def _added(table: WordSet, words: Words) -> np.ndarray:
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
