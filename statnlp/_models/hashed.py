"""The hashed layout: a hash table for each order, scored in place, and its sections in the container."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from statnlp._core.counting import route, take
from statnlp._core.hashed import SEGMENT_LINES, HashedView, entries, fill_lines, keys, least_homes, line_count
from statnlp._core.trie import index_by_frequency, spread
from statnlp._models.base import Contents, ModelData, Stored
from statnlp._models.trie import (
    PackedScorer,
    check_model,
    check_vocabulary,
    ngram_counts,
    read_vocabulary,
)
from statnlp._runtime.columns import Column, Parts, RangePart, index_dtype
from statnlp._runtime.container import Container, SectionData, StructuredBytes
from statnlp._runtime.lazy import lazy
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import WordTable
from statnlp._trie.join import Shuffled
from statnlp._trie.trie import ModelLevel, Span, Trie, search_tiers, spans, unigram_shape
from statnlp.errors import OptionError

HASHED = "hashed n-gram model"

_LINE_BYTES, _NODES_PER_LINE, _SLOTS, _TOP_SLOTS = 64, 8, 5, 7
_MOST_WORDS = 1 << 24  # A tag has 28 bits for a word and part of its history.
_MOST_LINES = (1 << 32) // _NODES_PER_LINE - 1  # A node has 32 bits, and all ones is none.
_MOST_NGRAMS = 1_800_000_000  # of one order, which fill fewer lines than that
# Emptier tables are faster. They are made fuller, within these bounds, to keep a file to this size.
_LEAST_LOAD, _MOST_LOAD, _NGRAM_BYTES = 0.75, 0.85, 15.4
_WORD_BYTES = 41  # an offset, slots of the index, and a unigram
_ENTRY_CELLS, _TASK_ROW_BYTES = 4, 64
_NONE, _NO_OFFSETS = np.empty(0, np.float32), np.empty(0, np.uint32)


class HashedLevel(NamedTuple):
    homes: int  # the lines in which a search may start
    history_nodes: int  # The nodes of the order below are less than this.
    lines: Column

    @property
    def nodes(self) -> int:
        return _NODES_PER_LINE * line_count(self.homes)


@dataclass(frozen=True)
class HashedModel:
    vocabulary: WordTable
    sizes: tuple[int, ...]
    unigrams: np.ndarray  # each word's log probability, then its back-off
    have_children: np.ndarray  # 1 for each word that starts a bigram
    tables: list[HashedLevel]  # from the bigrams on


class HashedScorer(PackedScorer):
    """`container` is the file that the model is mapped from."""

    def __init__(self, model: HashedModel, container: Container | None = None) -> None:
        self.model, self._container = model, container

    @property
    def vocabulary(self) -> WordTable:
        return self.model.vocabulary

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        return self.model.sizes

    @lazy
    def view(self) -> HashedView:
        tables = [(homes, nodes, np.asarray(lines)) for homes, nodes, lines in self.model.tables]
        return HashedView(self.model.unigrams, self.model.have_children, tables)

    def _unigram_logprobs(self) -> np.ndarray:
        return self.model.unigrams[::2].copy()

    def check(self) -> None:
        if self._container is not None:
            check_vocabulary(self._container, self.vocabulary)

    def detached(self, workspace: Workspace) -> "HashedScorer":
        tables = [table._replace(lines=workspace.detach(table.lines)) for table in self.model.tables]
        return HashedScorer(replace(self.model, tables=tables), self._container)

    def to_trie(self, workspace: Workspace) -> Trie[ModelLevel]:
        model, word_count = self.model, len(self.vocabulary)
        backoff = model.unigrams[1::2].copy() if model.tables else _NONE
        levels = [ModelLevel(*unigram_shape(word_count), self._unigram_logprobs(), backoff)]
        places = np.arange(word_count, dtype=np.uint32)  # in the trie, of each node of the last order read
        for depth, (table, size) in enumerate(zip(model.tables, model.sizes[1:], strict=True), 1):
            is_top = depth == len(model.tables)
            offsets, words = np.zeros(len(levels[-1]) + 1, index_dtype(size)), np.empty(size, np.uint32)
            logprob, backoff = np.empty(size, np.float32), _NONE if is_top else np.empty(size, np.float32)
            history_places, places = places, np.full(0 if is_top else table.nodes, 2**32 - 1, np.uint32)
            if not self.view.unpack(depth, history_places, offsets, words, logprob, backoff, places):
                assert self._container is not None, "only a file can be damaged"
                raise self._container.damaged(f"its {depth + 1}-grams are malformed")
            tiers = search_tiers(words, word_count, workspace)
            levels.append(ModelLevel(offsets, words, logprob, backoff, tiers))
        trie = Trie(self.vocabulary, levels)
        if self._container is not None:
            check_model(self._container, trie)
        return trie


def hashed_contents(scorer: HashedScorer, model: ModelData) -> Contents:
    hashed, vocabulary = scorer.model, scorer.vocabulary
    arrays: dict[str, SectionData] = {
        "vocabulary.text": vocabulary.words.text,
        "vocabulary.offsets": vocabulary.words.offsets,
        "vocabulary.slots": vocabulary.index.slots,
        "1.values": hashed.unigrams,
        "1.children": hashed.have_children,
    }
    for order, table in enumerate(hashed.tables, 2):
        arrays[f"{order}.lines"] = StructuredBytes(table.lines, "hashed-lines-1")
    settings = {
        "ngram_counts": hashed.sizes,
        "homes": [table.homes for table in hashed.tables],
        "text": model.tokenizer.settings,
        "training": model.training,
    }
    return settings, arrays | model.tokenizer.sections


def read_hashed(stored: Stored, components: Sequence[ModelData]) -> ModelData:
    sizes, all_homes = ngram_counts(stored), stored.settings.get("homes")
    if not isinstance(all_homes, list) or len(all_homes) != len(sizes) - 1 or sizes[0] > _MOST_WORDS:
        raise stored.malformed()
    tables, nodes = [], sizes[0]
    for order, (homes, size) in enumerate(zip(all_homes, sizes[1:], strict=True), 2):
        if type(homes) is not int or not least_homes(nodes, sizes[0]) <= homes <= _MOST_LINES:
            raise stored.malformed()
        if line_count(homes) > _MOST_LINES or size > _TOP_SLOTS * line_count(homes):
            raise stored.malformed()
        lines = stored.array(f"{order}.lines", np.uint8, length=_LINE_BYTES * line_count(homes))
        tables.append(HashedLevel(homes, nodes, lines))
        nodes = tables[-1].nodes
    model = HashedModel(
        read_vocabulary(stored),
        tuple(sizes),
        stored.array("1.values", np.float32, length=2 * sizes[0]),
        stored.array("1.children", np.uint8, length=sizes[0]),
        tables,
    )
    return ModelData(HashedScorer(model, stored.container), stored.tokenizer(), stored.training())


# From a trie to the tables. The result does not depend on how the work is cut.


def refuse_too_large(sizes: Sequence[int]) -> None:
    for order, size in enumerate(sizes, 1):
        most, items = (_MOST_WORDS, "words") if order == 1 else (_MOST_NGRAMS, f"{order}-grams")
        if size > most:
            raise OptionError(
                f"a hashed model holds at most {most:,} {items}, and this one has {size:,}; "
                'use `format="binary"`'
            )


def hash_trie(trie: Trie[ModelLevel], workspace: Workspace) -> HashedScorer:
    """The trie must have passed `refuse_too_large`."""
    words, load = trie.vocabulary.words, _load(trie)
    unigrams, have_children = np.zeros(2 * len(words), np.float32), np.zeros(len(words), np.uint8)
    unigrams[::2] = trie.levels[0].logprob
    if trie.order > 1:
        unigrams[1::2], have_children[:] = trie.levels[0].backoff, np.diff(trie.levels[1].offsets) > 0
    tables: list[HashedLevel] = []
    nodes: Column = Parts([RangePart(0, len(words))], np.uint32)  # of the order below, in the trie's order
    with workspace.progress.stage("Hashing", sum(trie.sizes[1:])) as advance:
        for level, longer in pairwise([*trie.levels[1:], None]):
            assert level is not None
            history_nodes = tables[-1].nodes if tables else len(words)
            homes = int(len(level) / (_TOP_SLOTS if longer is None else _SLOTS) / load)
            homes = max(homes + 1, least_homes(history_nodes, len(words)))
            while not (filled := _filled(level, longer, nodes, homes, history_nodes, workspace)):
                homes += homes // 16 + 1  # By chance, this happens to fewer than one line in ten billion.
            lines, nodes = filled
            tables.append(HashedLevel(homes, history_nodes, lines))
            advance(len(level))
    vocabulary = WordTable(words, index_by_frequency(words, unigrams[::2]).slots)
    return HashedScorer(HashedModel(vocabulary, trie.sizes, unigrams, have_children, tables))


def _load(trie: Trie[ModelLevel]) -> float:
    """The share of the tables' slots to fill."""
    full = _LINE_BYTES * (sum(trie.sizes[1:-1]) / _SLOTS + trie.sizes[-1] / _TOP_SLOTS)
    room = _NGRAM_BYTES * sum(trie.sizes) - _WORD_BYTES * trie.sizes[0] - len(trie.vocabulary.words.text)
    return min(max(_LEAST_LOAD, full / max(room, 1)), _MOST_LOAD)


class _Run(NamedTuple):
    """The n-grams after some histories, and the table that they go to."""

    histories: Column  # their nodes
    offsets: Column
    words: Column
    homes: int
    history_nodes: int
    cuts: np.ndarray  # the lines at which the table is cut into tasks

    def routed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each one's home line, its tag and its place when grouped by task; and where each group starts."""
        histories = spread(np.asarray(self.histories), np.asarray(self.offsets))
        home_lines, tags = keys(self.homes, self.history_nodes, histories, np.asarray(self.words))
        return home_lines, tags, *route(home_lines, self.cuts)


def _filled(
    level: ModelLevel,
    longer: ModelLevel | None,
    histories: Column,
    homes: int,
    history_nodes: int,
    workspace: Workspace,
) -> tuple[Column, Column] | None:
    """One order's lines and, below the top, its nodes. None if some n-gram would lie too far from home.

    The n-grams are shuffled to the tasks that fill their lines, and their nodes travel back the same way.
    """
    rows, count = workspace.shuffle_rows(len(level), _TASK_ROW_BYTES), line_count(homes)
    if count > _MOST_LINES:
        raise OptionError('this model does not fit the tables of a hashed one; use `format="binary"`')
    step = SEGMENT_LINES * max(1, rows // (_TOP_SLOTS * SEGMENT_LINES))
    cuts = np.array([*range(0, count, step), count], np.uint64)
    pieces = list(spans(level, rows)) or [Span(slice(0, 0), slice(0, 0))]
    runs = [
        _Run(histories[h], level.offsets[h.start : h.stop + 1], level.words[n], homes, history_nodes, cuts)
        for h, n in pieces
    ]

    def sources() -> Iterator[tuple[_Run, Column, Column, Column]]:
        for run, (_, ngrams) in zip(runs, pieces, strict=True):
            children = _NO_OFFSETS if longer is None else longer.offsets[ngrams.start : ngrams.stop + 1]
            yield run, level.logprob[ngrams], level.backoff[ngrams], children

    sent = Shuffled(workspace, _send, sources(), [np.uint32], len(cuts) - 1, len(level), _ENTRY_CELLS)
    jobs = (
        (received, first, stop, longer is None)
        for (received,), (first, stop) in zip(sent.drain(), pairwise(cuts.tolist()), strict=True)
    )
    lines, nodes = workspace.builder(np.uint8, _LINE_BYTES * count), workspace.builder(np.uint32, len(level))
    for result in workspace.map(_fill, jobs):
        if result is None:
            return None
        lines.append(result[0])
        nodes.append(result[1])
    table, shuffled = lines.finish(), nodes.finish()
    if longer is None:
        return table, shuffled
    returns = zip(runs, sent.returned(shuffled, _ENTRY_CELLS), strict=True)
    return table, workspace.collect(_restore_order, returns, np.uint32, len(level))


def _send(run: _Run, logprob: Column, backoff: Column, children: Column) -> tuple[np.ndarray, np.ndarray]:
    home_lines, tags, places, bounds = run.routed()
    logprob, backoff = (np.asarray(column).view(np.uint32) for column in (logprob, backoff))
    return bounds, entries(places, home_lines, tags, logprob, backoff, np.asarray(children))


def _fill(received: Column, first: int, stop: int, is_top: bool) -> tuple[np.ndarray, np.ndarray] | None:
    return fill_lines(np.asarray(received), first, stop, is_top)


def _restore_order(run: _Run, nodes: Column) -> np.ndarray:
    return take(np.asarray(nodes), run.routed()[2])
