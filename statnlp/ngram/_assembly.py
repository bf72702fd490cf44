"""Building a model's trie, an order at a time, from n-grams that come in any order."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from statnlp._core.assembly import Buckets
from statnlp.ngram._gaps import NO_NODE, Ngrams, fill_gaps, spell
from statnlp.ngram._trie import ModelLevel, Trie, level_view, model_view, search_tiers, unigram_shape
from statnlp.storage._workspace import Workspace
from statnlp.text._vocabulary import Vocabulary

MAX_NGRAMS = NO_NODE - 1
_BUCKET_SIZE = 1 << 15  # few enough n-grams to sort in cache
_MOST_BUCKETS = 1 << 10


class Repeats(NamedTuple):
    """N-grams that came again, and were dropped."""

    number: int = 0
    first_line: int = 2**64

    def joined(self, other: "Repeats") -> "Repeats":
        return Repeats(self.number + other.number, min(self.first_line, other.first_line))


class Hand(NamedTuple):
    """One block of n-grams, dealt into buckets."""

    entries: np.ndarray
    starts: np.ndarray
    first_line: int
    orphans: Ngrams  # those whose history is not in the trie
    orphan_lines: np.ndarray


class Assembly:
    """For each order from 2 up: `start_level`, `deal` and `add` each block, then `end_level`. Lastly `finish`."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        logprob: np.ndarray,
        backoff: np.ndarray,
        order: int,
        workspace: Workspace,
    ) -> None:
        self._order, self._workspace = order, workspace
        unigrams = ModelLevel(*unigram_shape(len(vocabulary)), logprob, backoff if order > 1 else backoff[:0])
        self._trie = Trie(vocabulary, [unigrams])
        self._suffixes = np.empty(0, np.uint32)  # of the last level's n-grams, as nodes of the level below
        self._lacking: list[np.ndarray] = []
        self._orphans: dict[int, Ngrams] = {}
        self._hands: list[Hand] = []

    def start_level(self, expected: int) -> None:
        """`expected`, the number of n-grams, only guides the size of the buckets."""
        buckets = min(expected // _BUCKET_SIZE + 1, _MOST_BUCKETS)
        self._buckets = Buckets(model_view(self._trie), (self._trie.sizes[-1] // buckets).bit_length())

    def deal(self, ngrams: Ngrams, lines: np.ndarray, first_line: int) -> Hand:
        """Any thread may deal. `lines` counts from `first_line`."""
        entries, starts, lost = self._buckets.deal(*ngrams, lines)
        orphans = Ngrams(*(column[lost] for column in ngrams))
        return Hand(entries, starts, first_line, orphans, lines[lost].astype(np.int64) + first_line)

    def add(self, hand: Hand) -> None:
        self._buckets.add(hand.entries, hand.starts, hand.first_line)
        if len(hand.orphan_lines):
            self._hands.append(hand)

    def end_level(self, advance: Callable[[float], None]) -> Repeats:
        levels = self._trie.levels
        level, suffixes, dropped, repeats = self._sorted_level(advance)
        del self._buckets
        if len(dropped):
            offsets = np.asarray(level.offsets)
            level.offsets = offsets - dropped.searchsorted(offsets).astype(np.uint32)
            level.words, level.logprob, level.backoff, suffixes = (
                np.delete(np.asarray(column), dropped) if len(column) else np.asarray(column)
                for column in (level.words, level.logprob, level.backoff, suffixes)
            )
        level.tiers = search_tiers(level.words, len(levels[0]), self._workspace)
        levels.append(level)
        self._suffixes = suffixes if len(levels) > 2 else np.asarray(level.words)
        if suffixes.max(initial=0) == NO_NODE:
            self._lacking.append(spell(levels, np.flatnonzero(suffixes == NO_NODE))[:, 1:])
        return repeats.joined(self._keep_orphans())

    def finish(self) -> Trie[ModelLevel]:
        """Raises OverflowError if filling the gaps takes an order past MAX_NGRAMS."""
        del self._suffixes
        levels = self._trie.levels
        fill_gaps(levels, self._lacking, self._orphans, self._workspace.threads)
        for level in levels[1:]:
            level.tiers = level.tiers or search_tiers(level.words, len(levels[0]), self._workspace)
        return self._trie

    def _sorted_level(
        self, advance: Callable[[float], None]
    ) -> tuple[ModelLevel, np.ndarray, np.ndarray, Repeats]:
        """The level with its repeats still in it, its n-grams' suffixes, and the nodes of the repeats."""
        buckets, lower, order = self._buckets, self._trie.levels[-1], self._trie.order + 1
        starts = [0, *buckets.sizes.cumsum().tolist()]
        size = starts[-1]
        offsets, words = np.empty(len(lower) + 1, np.uint32), np.empty(size, np.uint32)
        offsets[-1] = size
        logprob, backoff = (
            np.empty(size, np.float32),
            np.empty(size if order < self._order else 0, np.float32),
        )
        suffixes = np.empty(size if order > 2 else 0, np.uint32)
        view = level_view(lower.offsets, lower.words, lower.tiers) if order > 2 else None

        def sort(bucket: int) -> tuple[np.ndarray, int]:
            nodes = slice(starts[bucket], starts[bucket + 1])
            histories, repeated, line = buckets.sort(bucket, nodes.start, offsets, words, logprob, backoff)
            if view:
                suffixes[nodes] = view.find(self._suffixes.take(histories), words[nodes], np.uint32)
            return repeated, line

        dropped, repeats = [np.empty(0, np.uint32)], Repeats()
        for repeated, line in self._workspace.map(sort, ((bucket,) for bucket in range(buckets.count))):
            dropped.append(repeated)
            repeats = repeats.joined(Repeats(len(repeated), line))
            advance(1 / buckets.count)
        return ModelLevel(offsets, words, logprob, backoff), suffixes, np.concatenate(dropped), repeats

    def _keep_orphans(self) -> Repeats:
        hands, self._hands = self._hands, []
        if not hands:
            return Repeats()
        columns = [np.concatenate(pieces) for pieces in zip(*(hand.orphans for hand in hands), strict=True)]
        rows = columns[0]
        _, firsts = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True)
        firsts.sort()
        self._orphans[self._trie.order] = Ngrams(*(column[firsts] for column in columns))
        lines = np.delete(np.concatenate([hand.orphan_lines for hand in hands]), firsts)
        return Repeats(len(lines), int(lines[0])) if len(lines) else Repeats()
