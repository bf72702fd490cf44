"""Building a model's trie from n-grams that come in any order, when it may not fit in memory.

Orders are sorted from the top down. Each n-gram adds records to the order below that want its prefix and its
suffix, so the same sort finds the gaps and counts each history's children. `build.py` gives the same trie
faster, in memory.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from statnlp._core.arpa import EntryRecords
from statnlp._core.counting import Records
from statnlp._core.mixing import backed_off
from statnlp._runtime.columns import Column, Parts, RangePart, chunks, concatenate
from statnlp._runtime.threads import ranges
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import WordTable
from statnlp._trie.build import MAX_NGRAMS, Ngrams, Repeats
from statnlp._trie.counting import PackedRecords, partitioned
from statnlp._trie.join import Gathered, gather, owners_of
from statnlp._trie.statistics import suffix_links
from statnlp._trie.trie import ModelLevel, Span, Trie, local_offsets, search_tiers, spans, unigram_shape

_NO_RECORDS = np.empty(0, np.uint64)


class PackedBlock(NamedTuple):
    records: np.ndarray
    lines: Column

    @property
    def size(self) -> int:
        return len(self.lines)


class StoredLevel:
    """One order's n-grams, in the order of the file."""

    def __init__(self, layout: EntryRecords, expected: int, workspace: Workspace) -> None:
        self._layout = layout
        self.records = workspace.builder(np.uint64, expected * layout.limbs)
        self.lines = workspace.builder(np.int64, 0)

    def partition(self, ngrams: Ngrams, lines: np.ndarray, first_line: int) -> PackedBlock:
        """Any thread may do this. `lines` counts from `first_line`."""
        records = self._layout.pack(*ngrams)
        if len(lines) and lines[-1] - lines[0] == len(lines) - 1:
            return PackedBlock(records, Parts([RangePart(first_line + int(lines[0]), len(lines))], np.int64))
        return PackedBlock(records, lines.astype(np.int64) + first_line)

    def add(self, block: PackedBlock) -> None:
        """Take the next block of the file."""
        block.records[:, -2] |= np.arange(len(self.lines), len(self.lines) + block.size, dtype=np.uint64)
        self.records.append(block.records.ravel())
        self.lines.append(block.lines)


class ExternalTrieBuilder:
    """It is used as a `TrieBuilder` is, but its `repeats` are known only after `finish`."""

    def __init__(
        self,
        vocabulary: WordTable,
        logprob: np.ndarray,
        backoff: np.ndarray,
        order: int,
        workspace: Workspace,
    ) -> None:
        self._vocabulary, self._workspace = vocabulary, workspace
        self._unigrams = logprob, backoff if order > 1 else backoff[:0]
        self._layouts = [EntryRecords(words, len(vocabulary)) for words in range(1, order + 1)]
        self._stored: list[tuple[Column, Column]] = []  # from the bigrams up, the records and their lines
        self.repeats = Repeats()

    def next_level(self, expected: int) -> StoredLevel:
        return StoredLevel(self._layouts[len(self._stored) + 1], expected, self._workspace)

    def append(self, level: StoredLevel, advance: Callable[[float], None]) -> None:
        self._stored.append((level.records.finish(), level.lines.finish()))
        advance(1)

    def finish(self) -> Trie[ModelLevel]:
        """Raises OverflowError if filling the gaps takes an order past MAX_NGRAMS."""
        workspace, word_count = self._workspace, len(self._vocabulary)
        levels: list[ModelLevel] = []
        wanted: list[Column] = []
        with workspace.progress.stage("Sorting", sum(len(lines) for _, lines in self._stored)) as advance:
            while self._stored:
                size = len(self._stored[-1][1])
                levels.insert(0, self._top_level(wanted, levels[0] if levels else None))
                advance(size)
        if levels:
            children = np.zeros(word_count + 1, np.uint32)
            for chunk in chunks(wanted[0]):  # A unigram's record has two limbs.
                words = chunk[::2] >> np.uint64(64 - (word_count - 1).bit_length())
                np.add.at(children[1:], words, chunk[1::2].astype(np.uint32))
            levels[0].offsets = workspace.copy(children.cumsum(dtype=np.uint32))
        levels.insert(0, ModelLevel(*unigram_shape(word_count), *self._unigrams))
        _fill_gaps(levels, workspace)
        return Trie(self._vocabulary, levels)

    def _top_level(self, wanted: list[Column], above: ModelLevel | None) -> ModelLevel:
        """The highest order that is left, without its offsets. It gives the level `above` its own.

        `wanted` has the records that that level wants, and gets those that this one does.
        """
        workspace, depth = self._workspace, len(self._stored)
        layout, lower = self._layouts[depth], self._layouts[depth - 1]
        columns, lines = [self._stored[-1][0], *wanted], self._stored.pop()[1]
        wanted.clear()
        most = sum(map(len, columns)) // layout.limbs
        words, offsets = (workspace.builder(np.uint32, most + 1) for _ in range(2))
        logprob, backoff = (workspace.builder(np.float32, most) for _ in range(2))
        wants = [workspace.builder(np.uint64, most * lower.limbs) for _ in range(2)]
        previous, children = _NO_RECORDS, 0
        for records in _sorted(columns, layout.sorting, workspace):
            found, counted, repeats, records_below = layout.scan(records, previous, lower)
            words.append(found[0])
            logprob.append(found[1])
            if above is not None:
                backoff.append(found[2])
                offsets.append(found[3], children)
            for builder, piece in zip(wants, records_below, strict=True):
                builder.append(piece)
            if len(repeats):
                self.repeats = self.repeats.joined(Repeats(len(repeats), int(lines[int(repeats.min())])))
            previous, children = records[-layout.limbs :].copy(), children + counted
        if len(words) > MAX_NGRAMS:
            raise OverflowError(depth + 1)
        if above is not None:
            offsets.append(np.array([children], np.uint32))
            above.offsets = offsets.finish()
        wanted += [builder.finish() for builder in wants]
        level = ModelLevel(_NO_RECORDS, words.finish(), logprob.finish(), backoff.finish())
        level.tiers = search_tiers(level.words, len(self._vocabulary), workspace)
        return level


def _sorted(columns: list[Column], sorting: Records, workspace: Workspace) -> Iterator[np.ndarray]:
    """The records in order, a few at a time. It empties `columns`, so that their files can go."""

    def sort(shard: Column) -> np.ndarray:
        sorting.sort(records := np.asarray(shard))
        return records

    limbs, whole = sorting.limbs, concatenate(columns, np.uint64)
    columns.clear()
    if not len(whole):
        return
    rows = workspace.shuffle_rows(len(whole) // limbs, 24 * limbs, tasks=128)
    sources = [PackedRecords(whole[start:stop], limbs) for start, stop in ranges(len(whole), rows * limbs)]
    del whole
    shards = partitioned(workspace, sources, sorting, rows)
    for records in workspace.map(sort, map(tuple, shards.drain())):
        for start, stop in ranges(len(records), limbs * workspace.rows(32 + 16 * limbs)):
            yield records[start:stop]


def _fill_gaps(levels: list[ModelLevel], workspace: Workspace) -> None:
    """Give each n-gram that was only wanted its backed-off probability."""
    depths = [
        at for at, level in enumerate(levels) if any(np.isnan(part).any() for part in chunks(level.logprob))
    ]
    links = suffix_links(workspace, [*levels[: max(depths, default=0) + 1]], lambda _: None)
    for depth in depths:
        lower, level = levels[depth - 1 : depth + 1]
        task = partial(_filled, level, lower.backoff, gather(workspace, lower.logprob, links[depth]))
        jobs = ((span,) for span in spans(level, workspace.rows()))
        level.logprob = workspace.collect(task, jobs, np.float32, len(level))
        del task  # The next table needs its memory.


def _filled(level: ModelLevel, backoff: Column, of_suffixes: Column | Gathered, span: Span) -> np.ndarray:
    owners = owners_of(local_offsets(level.offsets[span.offsets]))
    backed = backed_off(np.asarray(backoff[span.histories]), owners, np.asarray(of_suffixes[span.ngrams]))
    stored = np.asarray(level.logprob[span.ngrams])
    return np.where(np.isnan(stored), np.minimum(backed, np.finfo(np.float32).max), stored)
