"""The compact layout: blocks of bit-packed n-grams that are scored in place, and their packing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.compact import (
    BLOCK_NGRAMS,
    GROUP_WORDS,
    MOST_TABLE_ENTRIES,
    PADDING_BYTES,
    CompactIndex,
    CompactView,
    ValueCoder,
    pack_blocks,
    pack_words,
    quantise,
    sibling_ranks,
)
from statnlp._core.smoothing import log10
from statnlp._core.training import suffix_ranks
from statnlp._core.trie import LevelView
from statnlp._models.base import ZERO, Contents, ModelData, Stored
from statnlp._models.trie import PackedScorer, check_vocabulary, ngram_counts
from statnlp._runtime.columns import Column, concatenate, index_dtype
from statnlp._runtime.container import Container, SectionData, StructuredBytes
from statnlp._runtime.lazy import lazy
from statnlp._runtime.threads import map_in_order, ranges
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import WordTable
from statnlp._trie.join import find_nodes, gather
from statnlp._trie.trie import (
    TIER_STEP,
    Level,
    ModelLevel,
    PartsLevel,
    Trie,
    local_offsets,
    search_tiers,
    spans,
    tier_sizes,
    unigram_shape,
)
from statnlp.errors import FormatError

_NONE = np.empty(0, np.uint32)

COMPACT = "compact n-gram model"
BITS = range(2, 17)
_POSITIONS = (np.uint32, np.uint64)


class CompactWords(NamedTuple):
    text: np.ndarray
    groups: np.ndarray  # the position of each in `text`
    slots: np.ndarray
    common: np.ndarray  # the ids of the likeliest words


class CompactOrder(NamedTuple):
    size: int
    positions: Column  # of each block
    tiers: list[Column]  # each block's first rank, every 16th of those, and so on; none for unigrams
    values: np.ndarray  # the table of those that recur
    histories: np.ndarray  # likewise


@dataclass(frozen=True)
class CompactModel:
    words: CompactWords
    blocks: Column
    orders: list[CompactOrder]
    has_parts: bool  # of each probability, in place of its logarithm
    bits: int | None = None  # to which the logarithms were quantised


def most_blocks(word_count: int) -> int:
    """That the children of one history can lie in."""
    return word_count // BLOCK_NGRAMS + 2


class CompactScorer(PackedScorer):
    def __init__(self, model: CompactModel, container: Container | None = None) -> None:
        self.model, self._container = model, container
        self.is_quantised = model.bits is not None

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        return tuple(order.size for order in self.model.orders)

    @lazy
    def index(self) -> CompactIndex:
        return CompactIndex(self.ngram_counts[0], *self.model.words)

    @lazy
    def vocabulary(self) -> WordTable:
        """Scoring needs only `index`, and so never spells the words out."""
        ids = np.arange(self.ngram_counts[0], dtype=np.uint32)
        vocabulary = WordTable(self.index.spell(ids))
        if self._container is not None:
            check_vocabulary(self._container, vocabulary)
            if not np.array_equal(self.index.find_all(vocabulary.words), ids):
                raise self._damaged("its vocabulary is malformed")
        return vocabulary

    @lazy
    def view(self) -> CompactView:
        orders = [
            (
                order.size,
                np.asarray(order.positions),
                LevelView(np.zeros(1, np.uint32), [np.asarray(tier) for tier in order.tiers or [_NONE]]),
                order.values,
                order.histories,
            )
            for order in self.model.orders
        ]
        return CompactView(np.asarray(self.model.blocks), orders, self.model.has_parts)

    @property
    def form(self) -> str:
        if self.model.has_parts:
            return "parts of each probability"
        return "exact float32" if self.model.bits is None else f"quantised to {self.model.bits} bits"

    def detached(self, workspace: Workspace) -> "CompactScorer":
        kept = workspace.detach
        orders = [
            order._replace(positions=kept(order.positions), tiers=list(map(kept, order.tiers)))
            for order in self.model.orders
        ]
        return CompactScorer(
            replace(self.model, blocks=kept(self.model.blocks), orders=orders), self._container
        )

    def to_trie(self, workspace: Workspace) -> Trie[ModelLevel]:
        word_count = len(self.vocabulary)
        offsets, words = unigram_shape(word_count)
        lower = (offsets, _NONE, np.asarray(words), self.view.unigram_values())
        levels = [self._level(1, offsets, words, lower[3])]
        for depth, (shorter, size) in enumerate(pairwise(self.ngram_counts), 1):
            offsets, links = np.empty(shorter + 1, index_dtype(size)), np.empty(size, index_dtype(shorter))
            out = (offsets, links, np.empty(size, np.uint32), np.empty(size, np.float32))
            levels[-1].backoff = backoff = np.empty(shorter, np.float32)
            tiers = pairwise(np.asarray(tier) for tier in self.model.orders[depth].tiers)
            if not (
                self.view.unpack(depth, lower, out, backoff)
                and backoff.max(initial=0) < np.inf
                and all(np.array_equal(tier[::TIER_STEP], above) for tier, above in tiers)
            ):
                raise self._damaged(f"its {depth + 1}-grams are malformed")
            levels.append(self._level(depth + 1, offsets, out[2], out[3]))
            levels[-1].tiers = search_tiers(out[2], word_count, workspace)
            lower = out
        return Trie(self.vocabulary, levels)

    def _level(self, order: int, offsets: Column, words: Column, values: np.ndarray) -> ModelLevel:
        if not values.max(initial=0) < np.inf or (self.model.has_parts and values.min(initial=0) < 0):
            raise self._damaged(f"its {order}-grams are malformed")
        logprob = log10(np.minimum(values, 1)) if self.model.has_parts else values
        return ModelLevel(offsets, words, logprob, np.empty(0, np.float32))

    def _damaged(self, problem: str) -> FormatError:
        assert self._container is not None, "only a file can be damaged"
        return self._container.damaged(problem)


def compact_contents(scorer: CompactScorer, model: ModelData) -> Contents:
    compact, words = scorer.model, scorer.model.words
    arrays: dict[str, SectionData] = {
        "vocabulary.text": StructuredBytes(words.text, "compact-words-1"),
        "vocabulary.groups": words.groups,
        "vocabulary.slots": words.slots,
        "vocabulary.common": words.common,
    }
    for number, order in enumerate(compact.orders, 1):
        arrays[f"{number}.positions"] = order.positions
        arrays |= {f"{number}.tier{tier}": ranks for tier, ranks in enumerate(order.tiers)}
        arrays |= {f"{number}.values": order.values, f"{number}.histories": order.histories}
    arrays["blocks"] = StructuredBytes(compact.blocks, "compact-blocks-1")
    settings = {
        "ngram_counts": scorer.ngram_counts,
        "values": "parts" if compact.has_parts else "logs",
        "bits": compact.bits,
        "text": model.tokenizer.settings,
        "training": model.training,
    }
    return settings, arrays | model.tokenizer.sections


def read_compact(stored: Stored, components: Sequence[ModelData]) -> ModelData:
    sizes, form, bits = ngram_counts(stored), stored.settings.get("values"), stored.settings.get("bits")
    words = CompactWords(
        stored.array("vocabulary.text", np.uint8),
        stored.array("vocabulary.groups", *_POSITIONS, length=-(-sizes[0] // GROUP_WORDS)),
        stored.array("vocabulary.slots", np.uint32),
        stored.array("vocabulary.common", np.uint32),
    )
    blocks = stored.array("blocks", np.uint8)
    if (
        form not in ("parts", "logs")
        or not (bits is None or (type(bits) is int and bits in BITS))
        or not len(words.common) <= sizes[0] < min(len(words.slots), 2**32)
        or len(blocks) < PADDING_BYTES
    ):
        raise stored.malformed()
    if words.common.max(initial=0) >= sizes[0]:
        raise stored.container.damaged("its vocabulary is malformed")
    orders = [_read_order(stored, sizes, order, form == "parts") for order in range(1, len(sizes) + 1)]
    scorer = CompactScorer(CompactModel(words, blocks, orders, form == "parts", bits), stored.container)
    return ModelData(scorer, stored.tokenizer(), stored.training())


def _read_order(stored: Stored, sizes: list[int], order: int, has_parts: bool) -> CompactOrder:
    count = -(-sizes[order - 1] // BLOCK_NGRAMS)
    lengths = [count, *tier_sizes(count, most_blocks(sizes[0]))] if order > 1 else []
    return CompactOrder(
        sizes[order - 1],
        stored.array(f"{order}.positions", *_POSITIONS, length=count),
        [stored.array(f"{order}.tier{tier}", np.uint32, length=size) for tier, size in enumerate(lengths)],
        stored.array(f"{order}.values", np.uint32),
        stored.array(f"{order}.histories", np.uint64 if has_parts and order < len(sizes) else np.uint32),
    )


_SAMPLE_RUNS, _RUN_VALUES = 1024, 256
_LEAST_COVER = 0.75  # Below this share of the values, a table takes more space than it saves.
_LLOYD_STEPS = 50

_COMMON_WORDS = 1 << 14  # few enough to index at once, and to stay in cache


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
