"""Counting text in memory, by one distribution an order. csrc/counting/distribution.hpp has the method."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from itertools import pairwise
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.training import Distribution
from statnlp._runtime.columns import Column, index_dtype
from statnlp._runtime.machine import MIB, release_freed_memory
from statnlp._runtime.threads import ranges, submit
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import BOS, EOS
from statnlp._trie.tokens import Tokens
from statnlp._trie.trie import CountLevel, Trie, unigram_shape

_MOST_SHARDS = 1024  # by tokens, and again by words; each thread writes to all of them at once
_SAMPLES_PER_SHARD = 32
_PAGE_TOKENS = 1 << 17  # about how many records fill a huge page
_MOST_GROUPS = 64  # since every thread holds some room in each
_SHORT_TEXT_TOKENS = 1 << 19
_STEP_TOKENS = 1 << 22  # between looks at whether the work is cancelled
_MOST_WORDS = 1 << 31  # whose shards and places fit 32 bits
_FEW_WORDS = 100
_POLL_SECONDS = 0.25  # between steps of the progress bar
_NONE = np.empty(0, np.uint32)


class Wanted(NamedTuple):
    """The columns that counting is to give, besides the n-grams and the counts of the top order."""

    counts: bool = True
    links: bool = False
    adjusted: bool = False


class Counted(NamedTuple):
    """Counts, and what else `Statistics` need not work out. Raw counts that were not wanted may be empty."""

    trie: Trie[CountLevel]
    links: Sequence[Column] = ()
    adjusted: Sequence[Column] = ()  # below the top order


class DistributedCount:
    """The plan for counting one text. `run` it only if it `fits` and `pays`."""

    def __init__(self, workspace: Workspace, tokens: Tokens, order: int, wanted: Wanted) -> None:
        self._workspace, self._tokens, self._order, self._wanted = workspace, tokens, order, wanted
        self._total, self._word_count = len(tokens.ids), len(tokens.vocabulary)
        self._threads = max(1, min(workspace.threads, self._total // workspace.tuning.shard_tokens))
        shard_count = min(self._total // workspace.tuning.shard_tokens, _MOST_SHARDS)
        self._sample = np.sort(_sample(tokens.ids, shard_count * _SAMPLES_PER_SHARD))
        firsts = _shard_starts(self._sample, self._word_count)
        # Memory is freed a group of shards at a time. Each thread is amid one, and each has a page unfilled.
        group_count = min(isqrt(self._threads * self._total // _PAGE_TOKENS), _MOST_GROUPS)
        groups = (
            self._sample.searchsorted(np.array(firsts[:-1], np.uint32))
            * group_count
            // (len(self._sample) + 1)
        )
        self._native = Distribution(order, self._total, self._threads, firsts, groups.tolist())
        self._levels: list[dict[str, Any]] = []  # the columns of each order, by name

    @staticmethod
    def applies(workspace: Workspace, tokens: Tokens) -> bool:
        """Whether a plan is worth making: threads do the work, there is some room, and nodes fit 32 bits."""
        total = len(tokens.ids)
        is_narrow = index_dtype(total) == np.uint32 and len(tokens.vocabulary) <= _MOST_WORDS
        return (
            is_narrow and 0 < total <= workspace.tuning.distributed_tokens and workspace.has_room(8 * total)
        )

    def fits(self) -> bool:
        """Whether each order fits the budget, even if no n-gram recurs. Those below it can go to disk."""
        sizes = [min(self._total, self._word_count**order) for order in range(self._order + 1)]
        needs = (
            self._bytes_for(order, sizes[order]) + 8 * sizes[order - 1] for order in range(1, len(sizes))
        )
        return self._workspace.has_room(max(needs))

    def pays(self) -> bool:
        """False for much text of few words, as characters are, where sorting does better.

        One thread takes all of a word's occurrences. And with few n-grams, records set the peak memory.
        """
        if self._total < _SHORT_TEXT_TOKENS:
            return True
        shares = np.sort(np.unique(self._sample, return_counts=True)[1])[::-1] / len(self._sample)
        return bool(shares[:_FEW_WORDS].sum() < 0.9)

    def run(self, consume: bool) -> Counted:
        workspace = self._workspace
        if self._total >= _SHORT_TEXT_TOKENS:
            release_freed_memory()  # Records take pages of their own.
        with workspace.progress.stage("Counting", self._order * self._total) as advance:
            with workspace.claim("records", self._native.most_bytes(0) + 4 * self._word_count):
                self._native.start()
                self._on_threads(partial(self._add_tokens, self._tokens.ids), advance)
            if consume:
                self._tokens.ids = _NONE
            for order in range(1, self._order + 1):
                self._count(order, advance)
        del self._native
        for level in self._levels:
            for name in level:
                level[name] = workspace.keep(level[name])
        return self._counted()

    def _add_tokens(self, ids: Column, thread: int) -> None:
        first, end = (self._total * each // self._threads for each in (thread, thread + 1))
        for start, stop in ranges(end - first, min(_STEP_TOKENS, 8 * self._workspace.rows())):
            if self._native.is_cancelled:
                return
            before = min(self._order - 1, first + start)
            self._native.add_tokens(thread, np.asarray(ids[first + start - before : first + stop]), before)

    def _count(self, order: int, advance: Callable[[float], None]) -> None:
        workspace, size = self._workspace, self._native.next_order()
        shorter = self._levels[-1] if self._levels else {}
        # The counts of the order below say how many records each history has, and then become offsets.
        offsets, history_words = shorter.pop("occurrences", None), shorter.get("words")
        if not workspace.has_room(self._bytes_for(order, size)):
            for earlier in self._levels:
                held = [name for name in earlier if isinstance(earlier[name], np.ndarray)]
                earlier.update({name: workspace.spilled(earlier[name]) for name in held})
        with workspace.claim("records", self._working_bytes(order)):
            level: dict[str, Any] = {
                name: workspace.zeros(size + 1, np.uint32) for name in self._columns(order)
            }
            self._native.write_to(
                counts=level["occurrences"],
                more_counts=level.get("counts"),
                adjusted=level.get("adjusted"),
                words=level.get("words"),
                links=level.get("links"),
                offsets=offsets,
                history_words=history_words,
            )
            self._on_threads(self._native.count, advance)
        if order == 1 and "adjusted" in level:
            level["adjusted"][BOS] = 0  # It is never predicted.
        if order == self._order:
            level["counts"] = level.pop("occurrences")
        level = {name: column[: None if name == "occurrences" else size] for name, column in level.items()}
        if offsets is not None:
            offsets[-1] = size
            level["offsets"] = offsets
        self._levels.append(level)

    def _columns(self, order: int) -> list[str]:
        wanted, is_top = self._wanted, order == self._order
        is_needed = {
            "occurrences": True,
            "counts": not is_top and (wanted.counts or order == 1),
            "adjusted": not is_top and wanted.adjusted,
            "words": order > 1,
            "links": order > 2 and wanted.links,  # A bigram's link is its word.
        }
        return [name for name in is_needed if is_needed[name]]

    def _working_bytes(self, order: int) -> int:
        """The records, and each thread's mark for every word and pointers to one shard's records."""
        pointers = 32 * max(self._workspace.tuning.shard_tokens, self._total // _MOST_SHARDS)
        return self._native.most_bytes(order) + self._threads * (4 * self._word_count + pointers)

    def _bytes_for(self, order: int, size: int) -> int:
        return self._working_bytes(order) + len(self._columns(order)) * (4 * size + 2 * MIB)

    def _on_threads(self, work: Callable[[int], None], advance: Callable[[float], None]) -> None:
        """One call a thread. The caller only waits, so that Ctrl-C reaches it at once."""
        if self._total < self._workspace.tuning.shard_tokens:
            return work(0)
        with ThreadPoolExecutor(self._threads, thread_name_prefix="statnlp") as pool:
            try:
                read = self._native.records_read
                running = {submit(pool, work, thread) for thread in range(self._threads)}
                while running:
                    done, running = wait(running, _POLL_SECONDS, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    advance(-read + (read := self._native.records_read))
            except BaseException:
                self._native.cancel()
                raise

    def _counted(self) -> Counted:
        (unigrams, *longer), wanted = self._levels, self._wanted
        levels = [CountLevel(*unigram_shape(self._word_count), unigrams["counts"])]
        levels += [CountLevel(each["offsets"], each["words"], each.get("counts", _NONE)) for each in longer]
        return Counted(
            Trie(self._tokens.vocabulary, levels),
            links=[_NONE, *(each.get("links", each["words"]) for each in longer)] if wanted.links else (),
            adjusted=[each["adjusted"] for each in self._levels[:-1]] if wanted.adjusted else (),
        )


def _shard_starts(sample: np.ndarray, word_count: int) -> list[int]:
    """Each shard's first word, and then the number of words. The `sample` of tokens is sorted.

    A shard is a range of words that is small enough to sort in cache, or one frequent word.
    """
    quantiles = sample[::_SAMPLES_PER_SHARD]
    shares = sample.searchsorted(quantiles, "right") - sample.searchsorted(quantiles)
    frequent = quantiles[shares >= _SAMPLES_PER_SHARD // 2]
    widest = 1 << min(max(12, (word_count // _MOST_SHARDS).bit_length()), 16)
    cuts = {0, BOS, EOS, word_count, *quantiles.tolist(), *(frequent + 1).tolist()}
    firsts = [first for start, stop in pairwise(sorted(cuts)) for first in range(start, stop, widest)]
    return [*firsts, word_count]


def _sample(ids: Column, size: int) -> np.ndarray:
    """About `size` of the tokens."""
    step = max(1, len(ids) // max(1, size))
    pieces = (np.asarray(ids[start:stop]) for start, stop in ranges(len(ids) if size else 0, _STEP_TOKENS))
    return np.concatenate([_NONE, *(piece[sample_positions(len(piece), step)] for piece in pieces)])


def sample_positions(size: int, step: int) -> np.ndarray:
    """One position in each run of `step`, placed irregularly so that periodic text is sampled fairly."""
    starts = np.arange(0, size, step)
    return np.minimum(
        starts + ((np.arange(len(starts)) + 1) ** 2 * 0.6180339887 % 1 * step).astype(int), size - 1
    )
