"""Going up through a model one order at a time, as mixing, pruning and normalising all do.

Each order needs only the one below it, through `links`: the node there of each n-gram's suffix.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from statnlp._core.counting import take, take_rows
from statnlp._core.mixing import Sums, backed_off, exp10, shorter_histories
from statnlp._runtime.columns import Column, chunks, index_dtype
from statnlp._runtime.machine import keep_freed_memory
from statnlp._runtime.spilling import ColumnBuilder
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import BOS, WordTable, translation
from statnlp._trie.join import Batch, BuildSide, Probe, Window, join_level
from statnlp._trie.trie import (
    Level,
    ModelLevel,
    Span,
    Trie,
    local_offsets,
    search_tiers,
    spans,
    unigram_shape,
)
from statnlp.errors import FormatError

MASS = np.dtype([("excess", np.float32), ("rest", np.float32)])  # as in masses.pyx
NO_BACKOFF = np.empty(0, np.float32)
NOTHING = np.empty(0, np.uint32)
_ROW_BYTES, _COMPONENT_ROW_BYTES = 144, 20
_CACHED_ROWS = 1 << 15
_ROUNDING = 1e-6


def row_bytes(components: int) -> int:
    """What a task of a walk uses for each n-gram."""
    return _ROW_BYTES + _COMPONENT_ROW_BYTES * components


def batch_rows(workspace: Workspace, components: int = 0) -> int:
    """Few enough n-grams for the many arrays of a batch to stay in cache."""
    return min(_CACHED_ROWS, workspace.rows(row_bytes(components)))


def unigram_sum(logprob: np.ndarray) -> float:
    probability = exp10(logprob)
    probability[BOS] = 0
    return float(probability.sum())


def normalised_unigrams(logprob: np.ndarray) -> np.ndarray:
    total = unigram_sum(logprob)
    shift = math.log10(total) if total and abs(total - 1) > _ROUNDING else 0
    scaled = np.minimum(logprob.astype(np.float64) - shift, 0).astype(np.float32)
    scaled[BOS] = 0
    return scaled


class LookedUp(NamedTuple):
    logprob: np.ndarray
    backoff: np.ndarray  # of the histories
    nodes: np.ndarray = NOTHING  # what the component wants back in `ascend`


LookUp = Callable[[Batch, np.ndarray], LookedUp]  # It is given what the model gave to each n-gram's suffix.


class ComponentLookup(Protocol):
    """One of the models that are being mixed. It says what it gives to each n-gram of the walked trie."""

    node_dtype: np.dtype

    def unigrams(self) -> np.ndarray: ...

    def look_ups(self, level: Level, cuts: Sequence[Span]) -> Iterator[LookUp]:
        """One for each of the `cuts` of the next level."""

    def ascend(self, nodes: Column) -> None: ...


class Step(NamedTuple):
    """A batch of the next level, with what the order below and the components say of it."""

    span: Span
    batch: Batch
    unseen: np.ndarray  # for each history h, P(w|h') over the words that are not after h
    lower_logprob: np.ndarray  # of each n-gram's suffix
    looked_up: list[LookedUp]

    def sums(self, logprob: np.ndarray) -> Sums:
        return Sums(*self.batch, self.unseen, logprob)


class Walk:
    """What the next order needs of the last one that was reached. Its tasks run on this machine.

    Where the columns have spilled, a history without n-grams gets a mass that means nothing. Only histories
    without n-grams back off to it.
    """

    def __init__(
        self, unigrams: ModelLevel, workspace: Workspace, components: Sequence[ComponentLookup] = ()
    ) -> None:
        self._workspace, self.components = workspace, components
        if not workspace.has_chosen_budget:
            keep_freed_memory()
        self.links: Column = np.zeros(len(unigrams), np.uint32)
        logprob = np.asarray(unigrams.logprob)
        self.masses: Column = np.array([(unigram_sum(logprob) - 1, 0)], MASS).view(np.uint64)
        # A row for each n-gram of what the components gave to it: one cache miss fetches them all.
        logprobs = np.empty((len(unigrams), len(components)), np.float32)
        for column, component in zip(logprobs.T, components, strict=True):
            column[:] = component.unigrams()
        self._component_logprobs: Column = logprobs.ravel()
        self._width, self._depth = len(components), 0
        self.level = ModelLevel(unigrams.offsets, np.asarray(unigrams.words), logprob, NO_BACKOFF)

    def climb(
        self,
        level: Level,
        task: Callable[[Step], Sequence[np.ndarray]],
        outputs: Sequence[ColumnBuilder],
        is_last: bool,
        keeps_links: bool = False,
    ) -> list[Column]:
        """Run `task` over the next level. It returns its histories' masses, then a piece of each output.

        Unless this level `is_last`, `ascend` must follow.
        """
        workspace, components, size = self._workspace, self.components, len(level)
        # A partitioned join has a piece for each batch and window, so it wants batches as large as may be.
        in_memory = isinstance(self.level.words, np.ndarray)
        rows = batch_rows(workspace, self._width) if in_memory else workspace.rows(row_bytes(self._width))
        cuts = list(spans(level, rows))
        table = BuildSide(self.level, self.masses, self._component_logprobs, self._width)
        probes = join_level(workspace, table, self._from_below, level, self.links, cuts)
        jobs = zip(cuts, probes, *(each.look_ups(level, cuts) for each in components), strict=True)

        def run(span: Span, probe: Probe, *look_ups: LookUp) -> list[np.ndarray]:
            batch = Batch.of(level, span)
            unseen, links, lower_logprob, rows = probe(batch)
            looked_up = [look_up(batch, rows[:, at]) for at, look_up in enumerate(look_ups)]
            masses, *pieces = task(Step(span, batch, unseen, lower_logprob, looked_up))
            if is_last:
                return [*pieces, masses, links if keeps_links else NOTHING]
            for at, each in enumerate(looked_up):
                rows[:, at] = each.logprob
            return [*pieces, masses, links, rows.ravel(), *(each.nodes for each in looked_up)]

        builders = [
            *outputs,
            workspace.builder(np.uint64, level.histories),
            workspace.builder(index_dtype(len(self.level)), size),
            workspace.builder(np.float32, size * self._width),
            *(workspace.builder(each.node_dtype, size) for each in components),
        ]
        for pieces in workspace.map(run, jobs):
            for builder, piece in zip(builders, pieces, strict=False):
                builder.append(piece)
        columns = [builder.finish() for builder in builders]
        self.masses, self.links, self._component_logprobs, *nodes = columns[len(outputs) :]
        for component, column in zip(components, nodes, strict=True):
            component.ascend(column)
        return columns[: len(outputs)]

    def ascend(self, level: ModelLevel) -> None:
        """Reach the level that was climbed, now that it has its probabilities."""
        self.level, self._depth = level, self._depth + 1

    def _from_below(self, window: Window, histories: np.ndarray, batch: Batch) -> list[np.ndarray]:
        dtype = index_dtype(len(self.level))
        if self._depth:
            links = window.view.find(take(histories, batch.owners), batch.words, dtype)
            if len(links) and links.max() >= len(window.words):
                raise FormatError("the model is damaged: it lacks the suffix of an n-gram; build it again")
        else:
            links = batch.words.astype(dtype, copy=False)
        lower = window.offsets, window.words, window.logprob, window.of_histories
        unseen, logprob = shorter_histories(lower, histories, *batch, links)
        logprobs = window.of_ngrams.view(np.uint32).reshape(len(window.words), self._width)
        rows = take_rows(logprobs, links).view(np.float32)
        return [unseen, links + dtype.type(window.first_node) if window.first_node else links, logprob, rows]


class BackoffLookup:
    """A `ComponentLookup` for any model.

    In a history, a word that the model lacks is its <unk>, as in scoring. Such a word is also predicted as
    <unk>, unless `unknown_is_zero`.
    """

    def __init__(
        self, trie: Trie[ModelLevel], vocabulary: WordTable, unknown_is_zero: bool, workspace: Workspace
    ) -> None:
        self._levels, self._workspace = trie.levels, workspace
        self.node_dtype = index_dtype(max(trie.sizes))
        self._ids, unknown = translation(vocabulary, trie.vocabulary)
        self._is_zero = unknown if unknown_is_zero and unknown.any() else None
        self._depth = 1
        self._nodes: Column = self._ids

    def unigrams(self) -> np.ndarray:
        logprob = np.asarray(self._levels[0].logprob)[self._ids]
        if self._is_zero is not None:
            logprob[self._is_zero] = -np.inf
        return logprob

    def look_ups(self, level: Level, cuts: Sequence[Span]) -> Iterator[LookUp]:
        if self._depth >= len(self._levels):
            return (past_the_top for _ in cuts)
        table = BuildSide(self._levels[self._depth], self._levels[self._depth - 1].backoff)
        probes = join_level(self._workspace, table, self._stored, level, self._nodes, cuts)
        return (partial(self._look_up, probe) for probe in probes)

    def ascend(self, nodes: Column) -> None:
        self._depth, self._nodes = self._depth + 1, nodes

    def _stored(self, window: Window, histories: np.ndarray, batch: Batch) -> list[np.ndarray]:
        keys = take(histories, batch.owners), take(self._ids, batch.words)
        nodes = window.view.find(*keys, self.node_dtype)
        logprob = take(window.logprob, nodes)
        if window.first_node:
            np.add(nodes, self.node_dtype.type(window.first_node), out=nodes, where=self._is_found(nodes))
        return [take(window.of_histories, histories), nodes, logprob]

    def _look_up(self, probe: Probe, batch: Batch, lower_logprob: np.ndarray) -> LookedUp:
        backoff, nodes, stored = probe(batch)
        is_found = self._is_found(nodes)
        if self._is_zero is not None:  # Such a word's suffix had zero too.
            is_found &= ~self._is_zero.take(batch.words)
        logprob = np.where(is_found, stored, backed_off(backoff, batch.owners, lower_logprob))
        return LookedUp(logprob, backoff, nodes)

    def _is_found(self, nodes: np.ndarray) -> np.ndarray:
        return nodes != np.iinfo(self.node_dtype).max


def past_the_top(batch: Batch, lower_logprob: np.ndarray) -> LookedUp:
    """The `LookUp` of a model that has no n-grams as long as these."""
    return LookedUp(lower_logprob.copy(), np.zeros(len(batch.offsets) - 1, np.float32))


def subset(trie: Trie[ModelLevel], kept: Sequence[Column], workspace: Workspace) -> Trie[ModelLevel]:
    """A normalised model of the n-grams that are `kept`, which must include each one's prefix and suffix.

    There is one column of flags for each order that stays.
    """
    ids = np.flatnonzero(kept[0]).astype(np.uint32)
    is_whole = len(ids) == len(trie.vocabulary)
    vocabulary = trie.vocabulary if is_whole else WordTable(trie.vocabulary.words.take(ids))
    new_ids = np.cumsum(kept[0], dtype=np.uint32) - np.uint32(1)
    logprob = normalised_unigrams(np.asarray(trie.levels[0].logprob)[ids])
    levels = [ModelLevel(*unigram_shape(len(ids)), logprob, NO_BACKOFF)]
    walk = Walk(levels[0], workspace)
    with workspace.progress.stage("Normalising", sum(trie.sizes[1 : len(kept)])) as advance:
        for depth in range(1, len(kept)):
            level, former = _kept_level(trie, depth, kept, new_ids, workspace)
            level.tiers = search_tiers(level.words, len(vocabulary), workspace)
            level.logprob, levels[-1].backoff = _normalised(
                walk, level, former, depth + 1 == len(kept), workspace
            )
            walk.ascend(level)
            levels.append(level)
            advance(trie.sizes[depth])
    return Trie(vocabulary, levels)


def without_words(
    trie: Trie[ModelLevel], allowed: np.ndarray, order: int | None, workspace: Workspace
) -> list[Column]:
    """The flags for `subset` that keep the n-grams up to `order` whose words are all `allowed`."""

    def flags(level: Level, histories: Column, span: Span) -> np.ndarray:
        batch = Batch.of(level, span)
        return np.asarray(histories[span.histories]).take(batch.owners) & allowed.take(batch.words)

    kept: list[Column] = [allowed]
    for level in trie.levels[1:order]:
        jobs = ((span,) for span in spans(level, workspace.rows()))
        kept.append(workspace.collect(partial(flags, level, kept[-1]), jobs, bool, len(level)))
    return kept


def _kept_level(
    trie: Trie[ModelLevel], depth: int, kept: Sequence[Column], new_ids: np.ndarray, workspace: Workspace
) -> tuple[ModelLevel, Column]:
    """One order's survivors, and the former back-off weights of their histories."""
    level, former = trie.levels[depth], trie.levels[depth - 1].backoff

    def select(span: Span) -> tuple[np.ndarray, ...]:
        histories = np.flatnonzero(np.asarray(kept[depth - 1][span.histories]))
        nodes = np.flatnonzero(flags := np.asarray(kept[depth][span.ngrams]))
        kept_below = np.zeros(len(flags) + 1, np.uint32)
        np.cumsum(flags, out=kept_below[1:])
        return (
            kept_below.take(local_offsets(level.offsets[span.offsets]).take(histories + 1)),
            new_ids.take(np.asarray(level.words[span.ngrams]).take(nodes)),
            np.asarray(level.logprob[span.ngrams]).take(nodes),
            np.asarray(former[span.histories]).take(histories),
        )

    histories, size = (sum(map(np.count_nonzero, chunks(flags))) for flags in kept[depth - 1 : depth + 1])
    offsets, words = workspace.builder(index_dtype(size), histories + 1), workspace.builder(np.uint32, size)
    logprob, backoff = workspace.builder(np.float32, size), workspace.builder(np.float32, histories)
    offsets.append(np.zeros(1, np.uint32))
    for ends, *parts in workspace.map(select, ((span,) for span in spans(level, workspace.rows()))):
        offsets.append(ends, len(words))
        for column, part in zip((words, logprob, backoff), parts, strict=True):
            column.append(part)
    return ModelLevel(offsets.finish(), words.finish(), logprob.finish(), NO_BACKOFF), backoff.finish()


def _normalised(
    walk: Walk, level: ModelLevel, former: Column, is_top: bool, workspace: Workspace
) -> list[Column]:
    """The log probabilities of `level` and its histories' back-off weights, in place of the former ones."""

    def normalise(step: Step) -> list[np.ndarray]:
        sums = step.sums(logprob := np.array(level.logprob[step.span.ngrams]))
        backoff = sums.normalise(logprob, np.asarray(former[step.span.histories]))
        return [NOTHING if is_top else sums.masses(backoff), logprob, backoff]

    outputs = [workspace.replacing(column) for column in (level.logprob, former)]
    return walk.climb(level, normalise, outputs, is_top)
