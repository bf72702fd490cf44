"""Building a model's trie in memory, from n-grams that come in any order and may have gaps."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.arpa import LevelBuckets
from statnlp._core.trie import spread
from statnlp._runtime.threads import map_in_order, ranges, tuning
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import WordTable
from statnlp._trie.statistics import suffix_links
from statnlp._trie.trie import (
    MAX_ORDER,
    ModelLevel,
    Trie,
    level_view,
    model_view,
    search_tiers,
    unigram_shape,
)

NO_NODE = 2**32 - 1
MAX_NGRAMS = NO_NODE - 1
_MOST_BUCKETS = 1 << 11
_BUCKETS_A_TASK = 8
_SLAB_SIZE = 1 << 23
_log = logging.getLogger("statnlp")
_STEP = 1 << 17


class Ngrams(NamedTuple):
    """N-grams of one order, outside a trie."""

    rows: np.ndarray  # the word ids, one n-gram a row
    logprob: np.ndarray
    backoff: np.ndarray


class Repeats(NamedTuple):
    """N-grams that came again, and were dropped."""

    number: int = 0
    first_line: int = 2**64

    @classmethod
    def on(cls, lines: np.ndarray) -> "Repeats":
        return cls(len(lines), int(lines.min())) if len(lines) else cls()

    def joined(self, other: "Repeats") -> "Repeats":
        return Repeats(self.number + other.number, min(self.first_line, other.first_line))


class Fingerprints(NamedTuple):
    """Sums of the random 64-bit hashes of consecutive n-grams.

    lmplz lists together the n-grams that share a suffix, and unless it prunes, their suffixes are just the
    lower order's n-grams that do not start with <s>. Equal sums show this, so that none need be looked up.
    """

    inner: int = 0  # of those that do not start with <s>
    suffixes: int = 0  # of their suffixes, but for those that repeat the one before
    first_suffix: int = 0
    last_suffix: int = 0

    def joined(self, later: "Fingerprints") -> "Fingerprints":
        twice = later.first_suffix if later.first_suffix == self.last_suffix else 0
        return Fingerprints(
            (self.inner + later.inner) % 2**64,
            (self.suffixes + later.suffixes - twice) % 2**64,
            self.first_suffix or later.first_suffix,
            later.last_suffix or self.last_suffix,
        )


class PartitionedBlock(NamedTuple):
    """One block of n-grams, partitioned into buckets."""

    entries: np.ndarray
    starts: np.ndarray
    first_line: int
    orphans: Ngrams  # some of those whose history is not in the trie
    orphan_lines: np.ndarray
    fingerprints: Fingerprints

    @property
    def size(self) -> int:
        return int(self.starts[-1])


def builder_bytes(counts: Sequence[int], at_worst: bool) -> int:
    """What a `TrieBuilder` of so many n-grams of each order takes: usually, or if each lacks its parts."""
    if at_worst:
        return sum(count * order * (80 + 8 * order) for order, count in enumerate(counts, 1))
    return 16 * sum(counts) + 32 * max(counts)


class TrieBuilder:
    """A model's levels so far. For each order from 2 up, fill the `next_level` and `append` it."""

    def __init__(
        self,
        vocabulary: WordTable,
        logprob: np.ndarray,
        backoff: np.ndarray,
        order: int,
        workspace: Workspace,
    ) -> None:
        self._order, self._workspace = order, workspace
        unigrams = ModelLevel(*unigram_shape(len(vocabulary)), logprob, backoff if order > 1 else backoff[:0])
        self._trie = Trie(vocabulary, [unigrams])
        self._suffixes: np.ndarray | None = None  # of the last level's n-grams, as nodes of the level below
        self._fingerprints = Fingerprints()  # of the last level
        self._factors = np.frombuffer(os.urandom(8 * MAX_ORDER), np.uint64)  # No result depends on them.
        self._slabs = _Slabs()
        self._lacking: list[np.ndarray] = []
        self._orphans: dict[int, Ngrams] = {}
        self.repeats = Repeats()
        self.fillers: dict[int, np.ndarray] = {}  # by order, the nodes that `finish` added to fill gaps

    def next_level(self, expected: int) -> "UnsortedLevel":
        """`expected`, the number of n-grams, sizes the buckets and the slabs. It may be wrong."""
        self._slabs.reuse(expected)
        is_top = self._trie.order + 1 == self._order
        return UnsortedLevel(self._trie, expected, is_top, self._factors, self._slabs)

    def append(self, unsorted: "UnsortedLevel", advance: Callable[[float], None]) -> None:
        levels = self._trie.levels
        has_suffixes = len(levels) == 1 or (
            unsorted.fingerprints.suffixes == self._fingerprints.inner and not self._orphans
        )
        if not has_suffixes:
            _log.debug("order %d may lack suffixes; looking them up", len(levels) + 1)
        lower_suffixes = None if has_suffixes else self._last_suffixes()
        level, suffixes, lacking, dropped = unsorted.sort(lower_suffixes, self._workspace, advance)
        levels.append(level)
        if len(lacking):
            self._lacking.append(spell(levels, lacking)[:, 1:])
        if len(dropped):
            offsets = np.asarray(level.offsets)
            level.offsets = offsets - dropped.searchsorted(offsets).astype(np.uint32)
            level.words, level.logprob, level.backoff, suffixes = (
                np.delete(np.asarray(column), dropped) if len(column) else np.asarray(column)
                for column in (level.words, level.logprob, level.backoff, suffixes)
            )
        level.tiers = search_tiers(level.words, len(levels[0]), self._workspace)
        self._suffixes = None if has_suffixes else suffixes
        self._fingerprints = unsorted.fingerprints
        if orphans := unsorted.distinct_orphans():
            self._orphans[len(levels)] = orphans
        self.repeats = self.repeats.joined(unsorted.repeats)

    def _last_suffixes(self) -> np.ndarray:
        if self._suffixes is not None:
            return self._suffixes
        links = suffix_links(self._workspace, list(self._trie.levels), lambda _: None)
        return np.asarray(links[-1]).astype(np.uint32, copy=False)

    def finish(self) -> Trie[ModelLevel]:
        """Raises OverflowError if filling the gaps takes an order past MAX_NGRAMS."""
        levels = self._trie.levels
        del self._slabs
        with self._workspace.progress.stage("Filling gaps"):
            self.fillers = fill_gaps(levels, self._lacking, self._orphans, self._workspace.threads)
        for level in levels[1:]:
            level.tiers = level.tiers or search_tiers(level.words, len(levels[0]), self._workspace)
        return self._trie


class UnsortedLevel:
    """The n-grams of the order above `lower`, in buckets that each have a run of histories."""

    def __init__(
        self, lower: Trie[ModelLevel], expected: int, is_top: bool, factors: np.ndarray, slabs: "_Slabs"
    ) -> None:
        self._lower, self._is_top, self._slabs = list(lower.levels), is_top, slabs
        self._depth = 1  # An n-gram's anchor is the node of this many of its words.
        while self._depth < lower.order and lower.sizes[self._depth] <= tuning().anchor_ngrams:
            self._depth += 1
        firsts = np.arange(lower.sizes[self._depth - 1] + 1, dtype=np.uint32)  # each anchor's first history
        for level in lower.levels[self._depth :]:
            firsts = np.asarray(level.offsets)[firsts]
        count = min(expected // tuning().bucket_ngrams + 1, _MOST_BUCKETS)
        bucket_of = (firsts[:-1] // np.uint32(lower.sizes[-1] // count + 1)).astype(np.uint16)
        self._first_histories = firsts[bucket_of.searchsorted(np.arange(count + 1, dtype=np.uint16))].tolist()
        self._buckets = LevelBuckets(model_view(lower), self._depth, bucket_of, count, not is_top, factors)
        self._orphans: list[tuple[np.ndarray, ...]] = []  # the columns of Ngrams, and the lines
        self.repeats, self.fingerprints = Repeats(), Fingerprints()

    def partition(self, ngrams: Ngrams, lines: np.ndarray, first_line: int) -> PartitionedBlock:
        """Any thread may partition. `lines` counts from `first_line`."""
        entries = self._slabs.take(len(lines), self._buckets.width)
        starts, lost, sums = self._buckets.partition(*ngrams, lines, entries)
        orphans = Ngrams(*(column[lost] for column in ngrams))
        orphan_lines = lines[lost].astype(np.int64) + first_line
        return PartitionedBlock(entries, starts, first_line, orphans, orphan_lines, Fingerprints(*sums))

    def add(self, block: PartitionedBlock) -> None:
        """Take the next block of the file."""
        self._buckets.add(block.entries, block.starts, block.first_line)
        self.fingerprints = self.fingerprints.joined(block.fingerprints)
        if len(block.orphan_lines):
            self._orphans.append((*block.orphans, block.orphan_lines))

    def sort(
        self, lower_suffixes: np.ndarray | None, workspace: Workspace, advance: Callable[[float], None]
    ) -> tuple[ModelLevel, np.ndarray, np.ndarray, np.ndarray]:
        """The level; the suffixes that the next level needs; the nodes that lack one; and those to drop.

        Without `lower_suffixes`, every suffix is known to be there, and none is returned.
        """
        lower, starts = self._lower[-1], [0, *self._buckets.sizes().cumsum().tolist()]
        size, skips_suffixes = starts[-1], lower_suffixes is None
        offsets, words = np.empty(len(lower) + 1, np.uint32), np.empty(size, np.uint32)
        offsets[-1] = size
        logprob, backoff = np.empty(size, np.float32), np.empty(0 if self._is_top else size, np.float32)
        suffixes = np.empty(0 if skips_suffixes or self._is_top else size, np.uint32)
        view = None if skips_suffixes else level_view(lower.offsets, lower.words, lower.tiers)

        def sort_bucket(bucket: int) -> tuple[np.ndarray, np.ndarray, Repeats, tuple[np.ndarray, ...]]:
            nodes, (first, last) = (
                slice(*starts[bucket : bucket + 2]),
                self._first_histories[bucket : bucket + 2],
            )
            histories, repeated, line, orphans = self._buckets.sort(
                bucket, first, nodes.start, offsets[first:last], words[nodes], logprob[nodes], backoff[nodes]
            )
            kept = slice(nodes.start, nodes.start + len(histories))
            found = histories[:0]
            if view and lower_suffixes is not None:
                found = view.find(lower_suffixes.take(histories), words[kept], np.uint32)
            if len(suffixes):
                suffixes[kept] = found
            dropped = np.concatenate([repeated, np.arange(kept.stop, nodes.stop, dtype=np.uint32)])
            return (
                kept.start + np.flatnonzero(found == NO_NODE),
                dropped,
                Repeats(len(repeated), line),
                orphans,
            )

        def sort_buckets(first: int, stop: int) -> list[Any]:
            return [sort_bucket(bucket) for bucket in range(first, stop)]

        all_lacking, all_dropped, count = [], [], len(starts) - 1
        jobs = ranges(count, min(_BUCKETS_A_TASK, count // (4 * workspace.threads) + 1))
        results = chain.from_iterable(workspace.map(sort_buckets, jobs))
        for lacking, dropped, repeats, (anchors, rest, *values) in results:
            all_lacking.append(lacking)
            all_dropped.append(dropped)
            self.repeats = self.repeats.joined(repeats)
            if len(anchors):
                self._orphans.append((np.hstack([spell(self._lower[: self._depth], anchors), rest]), *values))
            advance(1 / count)
        del self._buckets, self._slabs
        level = ModelLevel(offsets, words, logprob, backoff)
        return level, suffixes, np.concatenate(all_lacking), np.concatenate(all_dropped)

    def distinct_orphans(self) -> Ngrams | None:
        """The n-grams whose history is not in the trie. Those that come again are added to `repeats`."""
        if not self._orphans:
            return None
        rows, logprob, backoff, lines = map(np.concatenate, zip(*self._orphans, strict=True))
        # The copies of one n-gram took the same way here, so they are still in the order of their lines.
        _, firsts = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True)
        self.repeats = self.repeats.joined(Repeats.on(np.delete(lines, firsts)))
        return Ngrams(rows[firsts], logprob[firsts], backoff[firsts])


class _Slabs:
    """Room for one order's entries. Each order reuses that of the last, since fresh memory is slow."""

    def __init__(self) -> None:
        self._free: list[np.ndarray] = []
        self._used: list[np.ndarray] = []
        self._rest, self._entries_left = np.empty(0, np.uint32), 0
        self._lock = threading.Lock()

    def take(self, entries: int, width: int) -> np.ndarray:
        """Any thread may take room. What goes beyond the expected entries is not kept."""
        size = entries * width
        with self._lock:
            self._entries_left -= entries
            if self._entries_left < 0:
                return np.empty(size, np.uint32)
            while len(self._rest) < size:
                self._rest = self._free.pop() if self._free else np.empty(max(_SLAB_SIZE, size), np.uint32)
                self._used.append(self._rest)
            room, self._rest = self._rest[:size], self._rest[size:]
        return room

    def reuse(self, expected: int) -> None:
        self._free += reversed(self._used)
        self._used, self._rest, self._entries_left = [], np.empty(0, np.uint32), expected


def spell(levels: Sequence[ModelLevel], nodes: np.ndarray) -> np.ndarray:
    """The word ids of some n-grams of the last level, one a row."""
    rows = np.empty((len(nodes), len(levels)), np.uint32)
    for depth in range(len(levels) - 1, 0, -1):
        offsets = np.asarray(levels[depth].offsets)
        rows[:, depth] = np.asarray(levels[depth].words)[nodes]
        nodes = offsets.searchsorted(nodes.astype(offsets.dtype), "right") - 1
    rows[:, 0] = nodes
    return rows


def fill_gaps(
    levels: list[ModelLevel], wanted: list[np.ndarray], orphans: dict[int, Ngrams], threads: int
) -> dict[int, np.ndarray]:
    """Add n-grams to `levels`, whose changed members lose their search tiers.

    `orphans` has, by order, distinct n-grams that are not in the levels. They are added, as is every run of
    words within them and within the rows of `wanted`. Such a run gets its backed-off probability.
    Returns, by order, the nodes of those runs.
    """
    fillers: dict[int, np.ndarray] = {}
    wanted = [rows for rows in wanted if len(rows)] + [ngrams.rows for ngrams in orphans.values()]
    # A run of n words is a run of n - 1 and one more. So, an order at a time, keep the node of each run.
    runs = [(rows, rows) for rows in wanted]
    for order in range(2, len(levels) + 1):
        runs = [(rows, nodes) for rows, nodes in runs if rows.shape[1] >= order]
        if not runs:
            break
        histories = np.concatenate([nodes[:, :-1].ravel() for _, nodes in runs])
        suffixes = np.concatenate([nodes[:, 1:].ravel() for _, nodes in runs])
        words = np.concatenate([rows[:, order - 1 :].ravel() for rows, _ in runs])
        found = _find(levels[order - 1], histories, words, threads)
        if len(lacking := np.flatnonzero(found == NO_NODE)):
            _, firsts = np.unique(_keys(histories[lacking], words[lacking]), return_index=True)
            new = lacking[firsts]
            logprob = _backed_off(levels[order - 2], histories[new], suffixes[new])
            _insert(levels, order, histories[new], words[new], logprob)
            found = _find(levels[order - 1], histories, words, threads)
            fillers[order] = found[new]
        pieces = np.split(found, np.cumsum([nodes[:, 1:].size for _, nodes in runs])[:-1])
        runs = [(rows, nodes.reshape(len(rows), -1)) for (rows, _), nodes in zip(runs, pieces, strict=True)]
        if order in orphans:
            nodes = next(nodes for rows, nodes in runs if rows is orphans[order].rows).ravel()
            np.asarray(levels[order - 1].logprob)[nodes] = orphans[order].logprob
            if order < len(levels):
                np.asarray(levels[order - 1].backoff)[nodes] = orphans[order].backoff
            fillers[order] = np.setdiff1d(fillers[order], nodes, assume_unique=True)
    return fillers


def _keys(histories: np.ndarray, words: np.ndarray) -> np.ndarray:
    return histories.astype(np.uint64) << np.uint64(32) | words


def _find(level: ModelLevel, histories: np.ndarray, words: np.ndarray, threads: int) -> np.ndarray:
    view = level_view(level.offsets, level.words, level.tiers)
    jobs = (
        (histories[start:stop], words[start:stop], np.uint32) for start, stop in ranges(len(words), _STEP)
    )
    return np.concatenate(list(map_in_order(view.find, jobs, threads)))


def _backed_off(lower: ModelLevel, histories: np.ndarray, suffixes: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        logprob = np.asarray(lower.backoff)[histories] + np.asarray(lower.logprob)[suffixes]
    return np.minimum(logprob, np.finfo(np.float32).max)


def _insert(
    levels: list[ModelLevel], order: int, histories: np.ndarray, words: np.ndarray, logprob: np.ndarray
) -> None:
    """Add sorted n-grams, which have no back-off weight and nothing after them."""
    level = levels[order - 1]
    offsets, old_words = np.asarray(level.offsets), np.asarray(level.words)
    if len(level) + len(words) >= NO_NODE:
        raise OverflowError(order)
    old_histories = spread(np.arange(level.histories, dtype=np.uint32), offsets)
    places = _keys(old_histories, old_words).searchsorted(_keys(histories, words))
    del old_histories
    offsets[1:] += np.bincount(histories, minlength=level.histories).cumsum(dtype=np.uint32)
    level.words, level.tiers = np.insert(old_words, places, words), []
    level.logprob = np.insert(np.asarray(level.logprob), places, logprob)
    if order < len(levels):
        level.backoff = np.insert(np.asarray(level.backoff), places, 0)
        above = np.asarray(levels[order].offsets)
        levels[order].offsets = np.insert(above, places, above[places])
