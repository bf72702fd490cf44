"""Documents that need not fit in memory: their texts, words and counts, in columns that spill."""

import pickle
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from statnlp._core import cluster as kernels
from statnlp._core.words import Words, WordSet
from statnlp._runtime.columns import Column, FilePart, Parts, chunks
from statnlp._runtime.workspace import Workspace
from statnlp._text.corpus import Corpus
from statnlp._text.documents import each_document, merged
from statnlp._text.files import Projection
from statnlp.cluster._bags import Features, Scanner, add_words, as_lines

_ENTRY_BYTES = 96  # what a task, and the thread that takes its result, may use for each non-zero
_ROW_ENTRIES = 4  # A row costs as much as so many non-zeros.
_DOCUMENT_CHARACTERS = 16  # Likewise for a document among texts.
_WORD_BYTES = 96  # for each distinct word, beside its letters, while its tables grow and are sorted
_LABEL_BYTES = 400


class SpilledDocuments:
    """The documents of files, which are read once, so that a pipe will do. Iterating gives their texts.

    `codes` has each document's place in `labels`, or -1 if it has no label.
    """

    def __init__(self, corpus: Corpus, projection: Projection, workspace: Workspace) -> None:
        self._workspace = workspace
        stored, codes = workspace.builder(np.uint8, 0), workspace.builder(np.int32, 0)
        self._firsts, self._starts = [0], [0]  # of each batch: its first document, and its first byte
        written: Counter[str | None] = Counter()
        numbers: dict[str | None, int] = {None: -1}
        with workspace.progress.stage("reading") as advance:
            for texts, labels, names in self._batches(corpus, projection):
                stored.append(np.frombuffer(pickle.dumps((texts, names)), np.uint8))
                written.update(labels)
                if len(stored) > workspace.grace:  # The end may be far off.
                    workspace.grace = 0
                what = "the labels" if any(written) else "a batch of documents"
                workspace.claim("the labels", _LABEL_BYTES * len(written), what)
                codes.append(np.array([numbers.setdefault(at, len(numbers) - 1) for at in labels], np.int32))
                self._firsts.append(self._firsts[-1] + len(texts))
                self._starts.append(len(stored))
                advance(len(texts))
        self._stored = stored.finish()
        commonest = [label for label, _ in written.most_common()]
        spellings = dict(zip(commonest, merged(commonest), strict=True))
        self.label_sizes: Counter[str | None] = Counter()  # None counts the documents without a label
        for label, size in written.items():
            self.label_sizes[spellings[label]] += size
        self.labels = sorted(filter(None, self.label_sizes))
        places = {label: at for at, label in enumerate(self.labels)}
        recoded = [places.get(spellings[label], -1) for label in numbers if label is not None]
        self.codes = renumbered(codes.finish(), np.array([*recoded, -1], np.int32), workspace)

    def __len__(self) -> int:
        return self._firsts[-1]

    def __iter__(self) -> Iterator[str]:
        for batch, _ in self.batches():
            yield from _unpickled(batch)[0]

    def batches(self) -> Iterator[tuple[Column, int]]:
        """Each batch as it is stored, with the number of its first document, counted from 1."""
        for at, first in enumerate(self._firsts[:-1]):
            yield self._stored[self._starts[at] : self._starts[at + 1]], first + 1

    def named(self, positions: Iterable[int]) -> Iterator[tuple[int, str, str]]:
        """The position, the name and the text of each of these documents, in input order."""
        loaded = None
        for position in sorted(positions):
            if (at := bisect_right(self._firsts, position) - 1) != loaded:
                loaded, (texts, names) = at, _unpickled(self._stored[self._starts[at] : self._starts[at + 1]])
            yield position, names[position - self._firsts[at]], texts[position - self._firsts[at]]

    def _batches(self, corpus: Corpus, projection: Projection) -> Iterator[tuple[Any, ...]]:
        tuning = self._workspace.tuning
        limit = tuning.document_batch_characters * (1 if self._workspace.is_local else 4)
        batch, size = [], 0
        for document in each_document(corpus, projection):
            batch.append(document[:3])
            size += len(document.text) + _DOCUMENT_CHARACTERS
            if size >= limit:
                yield tuple(zip(*batch, strict=True))
                batch, size = [], 0
        if batch:
            yield tuple(zip(*batch, strict=True))


def _unpickled(batch: Column) -> tuple[list[str], list[str]]:
    return pickle.loads(np.asarray(batch).data)


def renumbered(column: Column, numbers: np.ndarray, workspace: Workspace) -> Column:
    """`numbers[column]`."""
    builder = workspace.builder(numbers.dtype, len(column))
    for chunk in chunks(column):
        builder.append(numbers[chunk])
    return builder.finish()


class SpilledBags:
    """As `Bags`. Tasks find the words of a batch, and only the vocabulary stays in memory."""

    def __init__(self, documents: SpilledDocuments, features: Features, workspace: Workspace) -> None:
        self._workspace, self.size, self.filled = workspace, len(documents), 0
        words, frequencies = WordSet(), np.zeros(0, np.int64)
        all_ids, all_ends = workspace.builder(np.uint32, 0), workspace.builder(np.int64, self.size)
        self._bounds = [(0, 0)]  # the tokens and the documents before each batch
        jobs = ((batch, first, features) for batch, first in documents.batches())
        with workspace.progress.stage("finding words", self.size) as advance:
            for text, own_frequencies, ids, ends, filled in workspace.map(_scan, jobs, fetch=True):
                size = _WORD_BYTES * (len(words) + len(own_frequencies)) + 3 * (words.text_size + len(text))
                workspace.claim("the distinct words", size)
                shared_ids = add_words(words, Words(text))
                if len(words) > len(frequencies):
                    frequencies = np.pad(frequencies, (0, len(words)))
                frequencies[shared_ids] += own_frequencies
                all_ids.append(shared_ids[ids])
                all_ends.append(ends)
                self._bounds.append((len(all_ids), len(all_ends)))
                self.filled += filled
                advance(len(ends))
        self._ids, self._ends = all_ids.finish(), all_ends.finish()
        self.words, self.document_frequencies = words.words(), frequencies[: len(words)]

    def counts(self, kept: np.ndarray) -> "SpilledRows":
        """The matrix whose columns are the words with the ids `kept`."""
        workspace, columns = self._workspace, np.full(len(self.words), len(kept), np.uint32)
        columns[kept] = np.arange(len(kept))
        shared, rows = SharedTable.of(columns, workspace), RowsBuilder(len(kept), np.float32, workspace)
        jobs = (
            (self._ids[token:end_token], self._ends[first:last], shared, len(kept))
            for (token, first), (end_token, last) in zip(self._bounds, self._bounds[1:], strict=False)
        )
        with workspace.progress.stage("counting words", self.size) as advance:
            for lengths, indices, values in workspace.map(_count, jobs):
                rows.append(lengths, indices, values)
                advance(len(lengths))
        return rows.finish()


def _scan(batch: Column, first: int, features: Features) -> tuple[Any, ...]:
    scanner = Scanner()
    ids, ends = scanner.scan(as_lines(list(_unpickled(batch)[0]), first, features), first, features)
    words = scanner.words.words()
    return words.text, scanner.seen[: len(words), 1].copy(), ids, ends, scanner.filled


def _count(ids: Column, ends: Column, columns: "SharedTable", width: int) -> tuple[np.ndarray, ...]:
    tally = np.zeros(width + 1, np.uint32)
    row_ends, indices, counts = kernels.count_rows(np.asarray(ids), np.asarray(ends), columns.load(), tally)
    return np.diff(row_ends, prepend=0).astype(np.int32), indices, counts.astype(np.float32)


class SharedTable(NamedTuple):
    """An array that every task reads at random. Workers map it, so a machine holds it once."""

    column: Column
    shape: tuple[int, ...]

    @classmethod
    def of(cls, array: np.ndarray, workspace: Workspace) -> "SharedTable":
        return cls(workspace.share(array.reshape(-1)), array.shape)

    def load(self) -> np.ndarray:
        parts = self.column.parts if isinstance(self.column, Parts) else []
        is_file = len(parts) == 1 and isinstance(parts[0], FilePart)
        return (parts[0].mapped() if is_file else np.asarray(self.column)).reshape(self.shape)  # type: ignore[union-attr]


class RowBlock(NamedTuple):
    """Consecutive rows of a matrix, which a task can be sent."""

    span: slice
    lengths: Column
    indices: Column
    values: Column
    width: int

    def load(self) -> Any:
        offsets = np.concatenate(([0], np.asarray(self.lengths).cumsum(dtype=np.int64)))
        arrays = np.asarray(self.values).astype(np.float64, copy=False), np.asarray(self.indices), offsets
        return sparse.csr_matrix(arrays, shape=(len(self.lengths), self.width))


class SpilledRows:
    """A sparse matrix in three columns: each row's number of non-zeros, their indices, and their values."""

    def __init__(
        self, lengths: Column, indices: Column, values: Column, width: int, block_entries: int
    ) -> None:
        self._columns, self.shape, self.nnz = (lengths, indices, values), (len(lengths), width), len(indices)
        self.row_sizes = np.zeros(3, np.int64)  # the rows with no non-zero, with one, and with more
        self._bounds = [(0, 0)]  # the rows and the non-zeros before each block
        for chunk in chunks(lengths):
            self.row_sizes += np.bincount(np.minimum(chunk, 2), minlength=3)
            (row, entry), ends = self._bounds[-1], chunk.cumsum(dtype=np.int64)
            blocks = (ends + _ROW_ENTRIES * np.arange(len(chunk))) // block_entries
            lasts = np.flatnonzero(np.diff(blocks, append=-1))
            self._bounds += zip((row + lasts + 1).tolist(), (entry + ends[lasts]).tolist(), strict=True)

    def blocks(self) -> Iterator[RowBlock]:
        lengths, indices, values = self._columns
        for (first, start), (last, stop) in zip(self._bounds, self._bounds[1:], strict=False):
            entries = indices[start:stop], values[start:stop]
            yield RowBlock(slice(first, last), lengths[first:last], *entries, self.shape[1])

    def load(self, chosen: Callable[[RowBlock], np.ndarray] | None = None) -> Any:
        """The matrix in memory, or only the rows that are `chosen` from each block."""
        parts = [block.load()[chosen(block)] if chosen else block.load() for block in self.blocks()]
        return sparse.vstack(parts, format="csr")

    def mapped(
        self, function: Callable[..., Any], *arrays: np.ndarray, workspace: Workspace
    ) -> "SpilledRows":
        """`function(rows, *arrays)` of each block, which keeps its shape."""
        rows = RowsBuilder(self.shape[1], np.float64, workspace)
        shared = [SharedTable.of(array, workspace) for array in arrays]
        for columns in workspace.map(_applied, ((block, function, shared) for block in self.blocks())):
            rows.append(*columns)
        return rows.finish()

    def dealt(self, hands: int, hand_of: Callable[[RowBlock], np.ndarray], workspace: Workspace) -> list[Any]:
        """A matrix for each hand, with the rows that are dealt to it. The hand -1 leaves a row out."""
        builders = [RowsBuilder(self.shape[1], self._columns[2].dtype, workspace) for _ in range(hands)]
        for block in self.blocks():
            rows, dealt = block.load(), hand_of(block)
            for hand, builder in enumerate(builders):
                builder.append(*_columns(rows[dealt == hand]))
        return [builder.finish() for builder in builders]


def _applied(block: RowBlock, function: Callable[..., Any], arrays: list[SharedTable]) -> tuple[Any, ...]:
    return _columns(function(block.load(), *(array.load() for array in arrays)))


def _columns(rows: Any) -> tuple[np.ndarray, ...]:
    return np.diff(rows.indptr).astype(np.int32), rows.indices.astype(np.int32, copy=False), rows.data


class RowsBuilder:
    def __init__(self, width: int, dtype: Any, workspace: Workspace) -> None:
        self._builders = [workspace.builder(each, 0) for each in (np.int32, np.int32, dtype)]
        self._width, self._block_entries = width, workspace.rows(_ENTRY_BYTES)

    def append(self, *columns: Column) -> None:
        for builder, column in zip(self._builders, columns, strict=True):
            builder.append(column)

    def finish(self) -> SpilledRows:
        lengths, indices, values = (builder.finish() for builder in self._builders)
        return SpilledRows(lengths, indices, values, self._width, self._block_entries)
