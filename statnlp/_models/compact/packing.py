"""From a trie to the compact layout. The result does not depend on how the work is cut."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.compact import (
    BLOCK_NGRAMS,
    MOST_TABLE_ENTRIES,
    PADDING_BYTES,
    ValueCoder,
    pack_blocks,
    pack_words,
    quantise,
    sibling_ranks,
)
from statnlp._core.training import suffix_ranks
from statnlp._models.base import ZERO
from statnlp._models.compact.model import CompactModel, CompactOrder, CompactScorer, CompactWords, most_blocks
from statnlp._runtime.columns import Column, concatenate, index_dtype
from statnlp._runtime.threads import map_in_order, ranges
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import WordTable
from statnlp._trie.join import find_nodes, gather
from statnlp._trie.trie import Level, ModelLevel, PartsLevel, Trie, local_offsets, search_tiers, spans

_SAMPLE_RUNS, _RUN_VALUES = 1024, 256
_LEAST_COVER = 0.75  # Below this share of the values, a table takes more space than it saves.
_LLOYD_STEPS = 50

_COMMON_WORDS = 1 << 14  # few enough to index at once, and to stay in cache
_NONE = np.empty(0, np.uint32)


def pack_parts(trie: Trie[PartsLevel], workspace: Workspace) -> CompactScorer:
    columns = [_Columns(level.masses, level.weights, level.links) for level in trie.levels]
    return _pack(trie, columns, workspace, has_parts=True)


def pack_logs(trie: Trie[ModelLevel], workspace: Workspace, bits: int | None) -> CompactScorer:
    columns = [_Columns(level.logprob, level.backoff, None) for level in trie.levels]
    return _pack(trie, columns, workspace, has_parts=False, bits=bits)


class _Columns(NamedTuple):
    values: Column
    histories: Column
    links: Column | None


def _pack(
    trie: Trie[Any], columns: list[_Columns], workspace: Workspace, has_parts: bool, bits: int | None = None
) -> CompactScorer:
    blocks, orders = workspace.builder(np.uint8, 2 * sum(trie.sizes)), []
    with workspace.progress.stage("Packing", sum(trie.sizes)) as advance:
        words, all_codings = _words_and_codings(trie.vocabulary, columns, bits, workspace.threads)
        for depth, ranks in enumerate(_ranks(trie.levels, columns, workspace)):
            size, (values, histories, _) = trie.sizes[depth], columns[depth]
            codings = all_codings[2 * depth : 2 * depth + 2]
            offsets = trie.levels[depth + 1].offsets if depth + 1 < trie.order else _NONE
            count = -(-size // BLOCK_NGRAMS)
            positions, firsts = workspace.builder(np.uint64, count), workspace.builder(np.uint32, count)
            jobs = (
                (
                    ranks[start:stop],
                    values[start:stop],
                    offsets[start : stop + 1],
                    histories[start:stop],
                    *codings,
                )
                for start, stop in ranges(size, max(1, workspace.rows() // BLOCK_NGRAMS) * BLOCK_NGRAMS)
            )
            for packed in workspace.map(_pack_run, jobs):
                positions.append(packed.positions, len(blocks))
                blocks.append(packed.blocks)
                firsts.append(packed.first_ranks)
                advance(packed.size)
            tiers = [firsts.finish()] if depth else []
            if depth:
                tiers += search_tiers(tiers[0], most_blocks(trie.sizes[0]), workspace)
            narrowed = concatenate([positions.finish()], index_dtype(len(blocks)))
            orders.append(CompactOrder(size, narrowed, tiers, *(each.coder.table for each in codings)))
        blocks.append(np.zeros(PADDING_BYTES, np.uint8))
    return CompactScorer(CompactModel(words, blocks.finish(), orders, has_parts, bits))


def _words_and_codings(
    vocabulary: WordTable, columns: list[_Columns], bits: int | None, threads: int
) -> tuple[CompactWords, list["_Coding"]]:
    """The packed words, and how each order stores its values and then its histories."""
    tasks: list[Callable[[], Any]] = [partial(_pack_words, vocabulary, np.asarray(columns[0].values))]
    for depth, (values, histories, _) in enumerate(columns):
        # Unigrams are few, and every back-off ends in one: they stay exact.
        tasks += [partial(_coding_for, column, bits if depth else None) for column in (values, histories)]
    words, *codings = map_in_order(lambda task: task(), zip(tasks), threads)
    return words, codings


def _ranks(levels: list[Level], columns: list[_Columns], workspace: Workspace) -> Iterator[Any]:
    """For each order, the place of each n-gram's suffix among the n-grams that share the suffix's history."""
    yield _NONE
    links: Column = _NONE
    for depth, level in enumerate(levels[1:], 1):
        if depth == 1:
            yield (links := level.words)
            continue
        shorter, known = levels[depth - 1], columns[depth].links
        arrays: list[Any] = [known, level.offsets, links, shorter.offsets]
        if workspace.is_local and all(
            isinstance(each, np.ndarray) and each.dtype == np.uint32 for each in arrays
        ):
            links = arrays[0]
            yield _SuffixRanks(*arrays)
            continue
        links = find_nodes(workspace, shorter, level, links) if known is None else known
        jobs = ((shorter.offsets[span.offsets],) for span in spans(shorter, workspace.rows()))
        yield gather(workspace, workspace.collect(_sibling_ranks, jobs, np.uint32, len(shorter)), links)


@dataclass
class _SuffixRanks:
    """A column of ranks that are worked out as they are read, from links and offsets in memory."""

    links: np.ndarray
    offsets: np.ndarray
    history_links: np.ndarray
    shorter_offsets: np.ndarray
    first: int = 0

    def __getitem__(self, nodes: slice) -> "_SuffixRanks":
        return replace(self, links=self.links[nodes], first=self.first + nodes.start)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        ends = np.array([self.first, self.first + len(self.links) - 1], np.uint32)
        low, high = self.offsets.searchsorted(ends, "right")
        histories = slice(low - 1, high)
        return suffix_ranks(
            self.links,
            self.first,
            self.offsets[histories],
            self.history_links[histories],
            self.shorter_offsets,
        )


def _sibling_ranks(offsets: Column) -> np.ndarray:
    return sibling_ranks(local_offsets(offsets))


class _PackedRun(NamedTuple):
    blocks: Column
    positions: Column
    first_ranks: Column
    size: int


def _pack_run(
    ranks: Any,
    values: Column,
    offsets: Column,
    histories: Column,
    of_values: "_Coding",
    of_histories: "_Coding",
) -> _PackedRun:
    ranks = np.asarray(ranks)
    blocks, positions = pack_blocks(
        ranks,
        of_values.stored(values),
        np.asarray(offsets),
        of_histories.stored(histories),
        of_values.coder,
        of_histories.coder,
    )
    return _PackedRun(blocks, positions, ranks[::BLOCK_NGRAMS].copy(), len(values))


def _pack_words(vocabulary: WordTable, likelihoods: np.ndarray) -> CompactWords:
    text, groups, slots = pack_words(vocabulary.words)
    least = np.sort(likelihoods)[-min(_COMMON_WORDS, len(likelihoods))]
    common = np.flatnonzero(likelihoods >= least)
    common = common[np.argsort(-likelihoods[common], kind="stable")[:_COMMON_WORDS]]
    return CompactWords(text, groups.astype(index_dtype(len(text))), slots, common.astype(np.uint32))


class _Quantiser(NamedTuple):
    """Values beyond `low` and `high` stay exact, as do zero back-offs and zero probabilities."""

    centres: np.ndarray
    low: float
    high: float


class _Coding(NamedTuple):
    """How one column is stored: through a table of the values that recur, and perhaps quantised."""

    coder: ValueCoder
    quantiser: _Quantiser | None = None

    def stored(self, column: Column) -> np.ndarray:
        """The bits of the values that are to be stored."""
        values = np.asarray(column)
        return _bits(values if self.quantiser is None else quantise(values, *self.quantiser))


def _coding_for(column: Column, bits: int | None) -> _Coding:
    """Chosen from a sample that depends on the column alone, so memory is bounded and bytes never vary."""
    sample = _sample(column)
    quantiser = None if bits is None else _quantiser(sample, bits)
    if quantiser is not None:
        sample = quantise(sample, *quantiser)
    values, counts = np.unique(_bits(sample), return_counts=True)
    recurring = np.flatnonzero(counts > (quantiser is None))
    commonest = recurring[np.argsort(-counts[recurring], kind="stable")[:MOST_TABLE_ENTRIES]]
    if values.itemsize == 4 and counts[commonest].sum() < _LEAST_COVER * len(sample):
        commonest = commonest[:0]
    return _Coding(ValueCoder(values[commonest]), quantiser)


def _bits(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}")


def _sample(column: Column) -> np.ndarray:
    if len(column) <= _SAMPLE_RUNS * _RUN_VALUES:
        return np.asarray(column)
    starts = (len(column) * run // _SAMPLE_RUNS for run in range(_SAMPLE_RUNS))
    return np.concatenate([np.asarray(column[start : start + _RUN_VALUES]) for start in starts])


def _quantiser(sample: np.ndarray, bits: int) -> _Quantiser | None:
    """Lloyd's algorithm: each centre moves to the mean of the values that are nearest to it."""
    values, counts = np.unique(sample[(sample > ZERO) & (sample != 0)], return_counts=True)
    if not len(values):
        return None
    size = 2**bits - bool((sample == 0).any())
    centres = values.astype(float)
    if len(values) > size:
        below, sums = (np.cumsum(np.append(0, terms)) for terms in (counts, counts * centres))
        # The best density of centres is the cube root of the values'. The square root is near, and rounds
        # alike on every machine.
        spread = np.cumsum(np.sqrt(counts * np.diff(centres, prepend=centres[0])))
        cuts = spread.searchsorted(spread[-1] * np.arange(1, size) / size)
        for _ in range(_LLOYD_STEPS):
            bounds = np.unique(np.concatenate([[0], cuts, [len(values)]]))
            centres = np.diff(sums[bounds]) / np.diff(below[bounds])
            cuts = values.searchsorted(((centres[1:] + centres[:-1]) / 2).astype(np.float32))
    return _Quantiser(centres.astype(np.float32), float(values[0]), float(values[-1]))
