"""The trie: for each order, flat columns sorted by prefix. An n-gram's node is its position in them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from statnlp._core.trie import LevelView, TrieView, spell, spread
from statnlp._runtime.columns import Column, Parts, RangePart, chunks
from statnlp._runtime.threads import ranges
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import BOS, UNK, WordTable

MAX_ORDER = 32
TIER_STEP = 16


@dataclass
class Level:
    """The n-grams of one order. Unigrams have one history, and every word is one of them."""

    offsets: Column  # The n-grams after history h are the nodes offsets[h] to offsets[h + 1].
    words: Column  # each n-gram's last word, rising within a history

    def __len__(self) -> int:
        return len(self.words)

    @property
    def histories(self) -> int:
        return len(self.offsets) - 1


@dataclass
class CountLevel(Level):
    counts: Column


@dataclass
class ModelLevel(Level):
    logprob: Column  # float32, base 10
    backoff: Column  # the same, for each n-gram as a history; empty at the top order
    tiers: list[Column] = field(default_factory=list)  # see `search_tiers`


@dataclass
class PartsLevel(Level):
    """What an interpolated probability is made from: P(w|h) = mass(hw) scale(h) + gamma(h) P(w|h')."""

    masses: Column  # float32; a unigram's is its probability
    weights: Column  # for each n-gram as a history, a uint64 of two float32: scale, then gamma
    links: Column | None = None  # each n-gram's suffix in the order below, if that is known


L = TypeVar("L", bound=Level)


@dataclass
class Trie(Generic[L]):
    """It holds every prefix and every suffix of each of its n-grams."""

    vocabulary: WordTable
    levels: list[L]
    # Known to hold all the n-grams of some sentences, so that each is a suffix unless it starts with <s>
    is_of_sentences: bool = False
    # Of counts that lack n-grams, so that a history may occur more often than all its extensions
    has_cut_offs: bool = False

    @property
    def order(self) -> int:
        return len(self.levels)

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels))

    def with_columns(self, convert: Callable[[Column], Column]) -> "Trie[L]":
        """The same trie, with each column converted."""
        levels = []
        for level in self.levels:
            columns: dict[str, Any] = {
                name: list(map(convert, value)) if isinstance(value, list) else convert(value)
                for name, value in vars(level).items()
            }
            levels.append(replace(level, **columns))
        return Trie(self.vocabulary, levels, has_cut_offs=self.has_cut_offs)


class Span(NamedTuple):
    """Some histories of a level, and all the n-grams after them."""

    histories: slice
    ngrams: slice

    @property
    def offsets(self) -> slice:
        return slice(self.histories.start, self.histories.stop + 1)


def unigram_shape(word_count: int) -> tuple[np.ndarray, Column]:
    """The offsets and words of the first level."""
    return np.array([0, word_count], np.uint32), Parts([RangePart(0, word_count)], np.uint32)


def spans(level: Level, rows: int) -> Iterator[Span]:
    """Cut a level into at most `rows` histories and `rows` n-grams at a time; one history is never cut."""
    first, start, step = 0, 0, rows
    while first < level.histories:
        step = min(step, rows, level.histories - first)
        stop = int(level.offsets[first + step])
        fitting = max(1, step * rows * 7 // (8 * max(1, stop - start)))
        if stop - start <= rows or step == 1:
            yield Span(slice(first, first + step), slice(start, stop))
            first, start = first + step, stop
        step = fitting


def local_offsets(offsets: Column) -> np.ndarray:
    """A span's offsets, counted from its first n-gram."""
    array = np.asarray(offsets)
    return (array - array[0]).astype(np.uint32, copy=False)


def initial_nodes(levels: Sequence[Level]) -> list[slice]:
    """For each order, the n-grams that start with <s>."""
    found = [slice(BOS, BOS + 1)]
    for level in levels[1:]:
        found.append(slice(int(level.offsets[found[-1].start]), int(level.offsets[found[-1].stop])))
    return found


def has_unknown_ngrams(trie: Trie[Any]) -> bool:
    """Whether <unk> is in an n-gram past the unigrams. If so, it is in a bigram."""
    return any(
        level.offsets[UNK + 1] > 0 or any((words == UNK).any() for words in chunks(level.words))
        for level in trie.levels[1:2]
    )


def widest_history(trie: Trie[Any]) -> int:
    """The most n-grams after one history. None has more than its last word has."""
    return int(np.diff(np.asarray(trie.levels[1].offsets)).max()) if trie.order > 1 else 0


def tier_sizes(size: int, word_count: int) -> list[int]:
    """The sizes of a level's search tiers: enough for a history with every word after it."""
    sizes, step = [], TIER_STEP
    while step < min(size, word_count):
        sizes.append(-(-size // step))
        step *= TIER_STEP
    return sizes


def search_tiers(words: Column, word_count: int, workspace: Workspace) -> list[Column]:
    """Every 16th word, every 256th, and so on: they make finding a word among thousands take a few steps."""
    tiers = [words]
    for size in tier_sizes(len(words), word_count):
        step = TIER_STEP * workspace.rows(8 * TIER_STEP)
        jobs = ((tiers[-1][start:stop],) for start, stop in ranges(len(tiers[-1]), step))
        tiers.append(workspace.collect(_every_16th, jobs, np.uint32, size))
    return tiers[1:]


def _every_16th(words: Column) -> np.ndarray:
    return np.asarray(words)[::TIER_STEP].copy()


def level_view(offsets: Column, words: Column, tiers: Sequence[Column] = ()) -> LevelView:
    """A level in memory, ready for look-ups. Its search tiers are made if they are not given."""
    arrays = [np.asarray(column) for column in (words, *tiers)]
    while not tiers and len(arrays[-1]) > TIER_STEP:
        arrays.append(_every_16th(arrays[-1]))
    return LevelView(np.asarray(offsets), arrays)


def model_view(trie: Trie[ModelLevel]) -> TrieView:
    """A model in memory, ready for scoring."""
    # Unigrams are never searched for, so their words are not touched: loading must not take time.
    views = [level_view(np.zeros(2, np.uint32), np.empty(0, np.uint32))]
    views += [level_view(level.offsets, level.words, level.tiers) for level in trie.levels[1:]]
    levels = zip(views, trie.levels, strict=True)
    return TrieView([(view, np.asarray(level.logprob), np.asarray(level.backoff)) for view, level in levels])


class Branch(NamedTuple):
    """A run of n-grams with as much of the lower orders as spells them out. It can be sent to a task."""

    ngrams: slice
    levels: list[tuple[int, Column, Column]]  # from the n-grams down: first node, words, histories' offsets

    def rows(self) -> np.ndarray:
        """The word ids, one n-gram a row."""
        size = self.ngrams.stop - self.ngrams.start
        rows = np.empty((size, len(self.levels)), np.uint32)
        nodes = np.arange(size, dtype=np.uint32)
        for depth, (first, words, offsets) in enumerate(self.levels):
            bounds = np.array(offsets)
            bounds[0], bounds[-1] = first, first + len(words)
            history_of = spread(np.arange(len(bounds) - 1, dtype=np.uint32), bounds)
            spell(np.asarray(words), history_of, nodes, rows[:, -1 - depth])
        return rows


def branches(levels: Sequence[Level], rows: int, nodes: slice = slice(None)) -> Iterator[Branch]:
    """Cut these `nodes` of the last of `levels` into branches of at most `rows` n-grams."""
    begin, end, _ = nodes.indices(len(levels[-1]))
    pending = [(begin + start, begin + stop) for start, stop in ranges(end - begin, rows)[::-1]]
    while pending:
        start, stop = first, last = pending.pop()
        pieces = []
        for level in reversed(levels):
            low, high = _history_of(level, first), _history_of(level, last - 1) + 1
            pieces.append((first, level.words[first:last], level.offsets[low : high + 1]))
            first, last = low, high
            if last - first > 4 * rows:  # Most of these histories have no n-grams after them.
                middle = (start + stop) // 2
                pending += [(middle, stop), (start, middle)]
                break
        else:
            yield Branch(slice(start, stop), pieces)


def _history_of(level: Level, node: int) -> int:
    low, high = 0, level.histories
    while not isinstance(level.offsets, np.ndarray) and high - low > 4096:
        middle = (low + high) // 2
        low, high = (middle, high) if level.offsets[middle] <= node else (low, middle)
    offsets = np.asarray(level.offsets[low:high])
    return low + int(offsets.searchsorted(offsets.dtype.type(node), "right")) - 1
