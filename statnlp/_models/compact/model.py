"""The compact layout: blocks of bit-packed n-grams, scored in place, and its sections in the container."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from statnlp._core.compact import BLOCK_NGRAMS, GROUP_WORDS, PADDING_BYTES, CompactIndex, CompactView
from statnlp._core.smoothing import log10
from statnlp._core.trie import LevelView
from statnlp._models.base import Contents, ModelData, Stored
from statnlp._models.trie import PackedScorer, check_vocabulary, ngram_counts
from statnlp._runtime.columns import Column, index_dtype
from statnlp._runtime.container import Container, SectionData, StructuredBytes
from statnlp._runtime.lazy import lazy
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import WordTable
from statnlp._trie.trie import TIER_STEP, ModelLevel, Trie, search_tiers, tier_sizes, unigram_shape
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
