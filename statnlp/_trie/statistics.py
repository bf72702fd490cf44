"""What estimators need to know about a trie of counts: suffix links, adjusted counts and count-of-counts."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from statnlp._core.counting import count_counts, subtract_repeats
from statnlp._runtime.columns import Column, concatenate
from statnlp._runtime.threads import ranges
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import BOS
from statnlp._trie.join import find_nodes, tally
from statnlp._trie.trie import CountLevel, Level, Trie, initial_nodes


def suffix_links(workspace: Workspace, levels: list[Level], advance: Callable[[float], None]) -> list[Column]:
    """For each order and each n-gram, the node of the n-gram without its first word."""
    links: list[Column] = [np.empty(0, np.uint32), *(level.words for level in levels[1:2])]
    for shorter, level in pairwise(levels[1:]):
        links.append(find_nodes(workspace, shorter, level, links[-1]))
        advance(len(level))
    return links


def count_of_counts(workspace: Workspace, counts: Column) -> Counter[int]:
    """N_r for each count r above zero."""
    total: Counter[int] = Counter()
    # A slice of an array takes no memory.
    rows = (16 if workspace.is_local and isinstance(counts, np.ndarray) else 4) * workspace.rows()
    jobs = ((counts[start:stop],) for start, stop in ranges(len(counts), rows))
    tables = np.zeros((1, 1), np.uint64)
    for small, large in workspace.map(_count_of_counts, jobs, fetch=True):
        tables = tables + small
        total.update(large)
    times = tables.sum(axis=1).tolist()
    return Counter({r: n for r, n in enumerate(times) if r and n} | total)


def _count_of_counts(counts: Column) -> tuple[np.ndarray, list[int]]:
    return count_counts(np.asarray(counts))


def _subtract_repeats(table: np.ndarray, links: Column, counts: np.ndarray) -> None:
    subtract_repeats(table, np.asarray(links), counts)


class Statistics:
    """A trie of counts and what is derived from it, each worked out once.

    Lists are indexed by order - 1. `is_of_sentences` says that the counts come straight from whole sentences,
    which lets them be adjusted in place. Counting may have found the `links` and `adjusted` counts already.
    """

    def __init__(
        self,
        workspace: Workspace,
        trie: Trie[CountLevel],
        is_of_sentences: bool = False,
        *,
        links: Sequence[Column] = (),
        adjusted: Sequence[Column] = (),
    ) -> None:
        self.workspace, self.is_of_sentences = workspace, is_of_sentences
        self.vocabulary = trie.vocabulary
        self.levels = [Level(level.offsets, level.words) for level in trie.levels]
        self.initial = initial_nodes(self.levels)
        self.counts = [level.counts for level in trie.levels]
        # With cut-offs, how often a history occurs is known only from its own count.
        self.history_counts = self.counts[:-1] if trie.has_cut_offs else None
        self.counts[0] = np.array(self.counts[0])
        self.counts[0][BOS] = 0  # type: ignore[index]  # It is never predicted.
        self._links = list(links)
        self._adjusted = [*adjusted, self.counts[-1]] if adjusted else []

    @property
    def order(self) -> int:
        return len(self.levels)

    def links(self) -> list[Column]:
        if not self._links:
            with self.workspace.progress.stage("Linking", sum(map(len, self.levels[2:]))) as advance:
                self._links = suffix_links(self.workspace, self.levels, advance)
        return self._links

    def adjusted(self, consume: bool = False) -> list[Column]:
        """Kneser-Ney's counts: the number of distinct words before an n-gram, where there can be any.

        `consume` lets the raw counts below the top order go first, to save memory.
        """
        if not self._adjusted:
            in_memory = self.workspace.is_local and all(isinstance(raw, np.ndarray) for raw in self.counts)
            in_place = consume and self.is_of_sentences and in_memory
            shorter = self._without_repeats() if in_place else self._tallied(consume)
            self._adjusted = [*shorter, self.counts[-1]]
        return self._adjusted

    def _without_repeats(self) -> list[Column]:
        """An n-gram occurs as often as all its left extensions do, so only their repeats must be taken off.

        Most n-grams occur once, so this touches a fraction of the places that tallying the links would.
        """
        links, rows = self.links(), 8 * self.workspace.rows()
        with self.workspace.progress.stage("Adjusting counts", self.order - 1) as advance:
            for (raw, longer), suffixes in zip(pairwise(self.counts), links[1:], strict=True):
                jobs = ((raw, suffixes[a:b], longer[a:b]) for a, b in ranges(len(longer), rows))
                for _ in self.workspace.map(_subtract_repeats, jobs):
                    pass
                advance(1)
        adjusted, self.counts[:-1] = self.counts[:-1], [np.empty(0, self.counts[0].dtype)] * (self.order - 1)
        return adjusted

    def _tallied(self, consume: bool) -> list[Column]:
        dtype, adjusted = self.counts[0].dtype, []
        # Nothing comes before <s>, so n-grams that start with it keep their raw counts.
        kept = [self.workspace.copy(raw[at]) for raw, at in zip(self.counts[:-1], self.initial, strict=False)]
        if consume:
            self.counts[:-1] = [np.empty(0, dtype)] * (self.order - 1)
        links = self.links()
        with self.workspace.progress.stage("Adjusting counts", self.order - 1) as advance:
            for depth, initial in enumerate(self.initial[:-1]):
                left = tally(self.workspace, links[depth + 1], len(self.levels[depth]), dtype)
                if isinstance(left, np.ndarray):
                    left[initial] = np.asarray(kept[depth])
                else:
                    left = concatenate([left[: initial.start], kept[depth], left[initial.stop :]], dtype)
                adjusted.append(left)
                advance(1)
        return adjusted

    def use_counts(self, counts: list[Column]) -> None:
        """Put other counts in place of the raw ones, and let go of the adjusted ones."""
        self.counts, self._adjusted, self.is_of_sentences = counts, [], False

    def release(self, depth: int) -> None:
        """Let go of one order's columns, once it is smoothed."""
        for columns in (self.counts, self._links, self._adjusted):
            if columns:
                columns[depth] = np.empty(0, np.uint32)

    def up_to(self, order: int) -> "Statistics":
        """The statistics that counting only up to `order` would give."""
        return self if order == self.order else _LowerOrders(self, order)


class _LowerOrders(Statistics):
    def __init__(self, whole: Statistics, order: int) -> None:
        self._whole, self.workspace, self.vocabulary = whole, whole.workspace, whole.vocabulary
        self.levels, self.initial = whole.levels[:order], whole.initial[:order]
        self.counts, self.is_of_sentences = whole.counts[:order], False
        self.history_counts = whole.history_counts

    def links(self) -> list[Column]:
        return self._whole.links()[: self.order]

    def adjusted(self, consume: bool = False) -> list[Column]:
        return [*self._whole.adjusted()[: self.order - 1], self.counts[-1]]
