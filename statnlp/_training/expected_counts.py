"""Pruning by expected counts: how often a model's own text would use each n-gram, and a new fit to that.

g is a history, g' is g without its first word, and ug is a listed history that is one word longer.
The whole model has probabilities p and back-off weights a. As shares of all the tokens of its text:

    N(g)   have a history that ends in g
    E(gw)  have that, and are w
    F(g)   = N(g) + sum over ug of [F(ug) a(ug) - N(ug)]
    E(gw)  = F(g) p(w|g) + sum over listed ugw of [E(ugw) - F(ug) a(ug) p(w|g)]

N and E are a fixed point, with N(gw) = E(gw). The n-grams that are kept have probabilities q, and

    C(gw)  = E(gw) - sum over ugw of E(ugw)      the tokens for which gw is the longest match
    B(g)   = N(g) - sum over gw of E(gw)         the tokens that back off past g
    S(g)   = 1 - sum over gw of q(w|g'),  and R(g) = B(g) / S(g)

Refitting moves q towards the likeliest model of that text. tests/reference/expected_counts.py has every step.
Each sum over u goes from one order to the one below, so all work is done a level at a time, on columns.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

import numpy as np

from statnlp._core.counting import put, route, take
from statnlp._core.mixing import Kept, add_at, count_step, exp10
from statnlp._core.smoothing import log10
from statnlp._runtime.columns import Column, chunks, index_dtype
from statnlp._runtime.spilling import ColumnBuilder
from statnlp._runtime.threads import ranges
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import BOS, EOS, WordTable
from statnlp._trie.join import Gathered, Shuffled, gather
from statnlp._trie.trie import Level, ModelLevel, Span, Trie, local_offsets, spans
from statnlp._trie.walk import NO_BACKOFF, NOTHING, Step, Walk, batch_rows, normalised_unigrams, subset

_AVERAGED_PASSES = 4  # Sentences of a fixed length make the counts oscillate.
_REFITS = 2
_NEVER = -99  # stands for the logarithm of 0

_Suffixes = Column | Gathered  # a value of each n-gram's suffix


def _unknown() -> Column:
    return np.empty(0)


@dataclass
class CountedLevel(Level):
    """The n-grams of one order, with their histories. All numbers are doubles, and none is a logarithm."""

    links: Column  # each n-gram's suffix in the order below
    probability: Column
    weight: Column  # each history's back-off weight
    occurrences: Column = field(default_factory=_unknown)  # N of each history
    expected: Column = field(default_factory=_unknown)  # E
    own: Column = field(default_factory=_unknown)  # C


def counted(trie: Trie[ModelLevel], workspace: Workspace) -> list[CountedLevel]:
    """The levels of the model, normalised, with their expected counts."""
    passes = 2 * trie.order + _AVERAGED_PASSES  # Words would do with fewer, but characters settle slowly.
    with workspace.progress.stage("Counting expected n-grams", passes + 2) as advance:
        levels, gains = _normalised(trie, workspace)
        advance(1)
        means: list[Column] = [_zeros(level.histories) for level in levels]
        for level, zeros in zip(levels, means, strict=True):
            level.occurrences = zeros
        levels[0].occurrences = np.ones(1)
        for done in range(passes):
            _count(levels, gains, min(done + 1, len(levels)), workspace)  # N is still 0 further up.
            if passes - done <= _AVERAGED_PASSES:
                for at, level in enumerate(levels):
                    means[at] = _each(_add_to_mean, means[at], level.occurrences, workspace)
            advance(1)
        for level, mean in zip(levels, means, strict=True):
            level.occurrences = mean
        _count(levels, gains, None, workspace)
        del gains
        _find_own_counts(levels, workspace)
        advance(1)
    return levels


def losses_of(levels: Sequence[CountedLevel], workspace: Workspace) -> list[Column]:
    """From the bigrams up, what dropping each n-gram alone would cost, in nats a token."""

    def weigh(level: CountedLevel, lower: _Suffixes, lower_own: _Suffixes, span: Span) -> np.ndarray:
        return _kept(level, lower, span).losses(np.asarray(lower_own[span.ngrams]))

    losses = []
    for below, level in pairwise(levels):
        lower = gather(workspace, below.probability, level.links)
        task = partial(weigh, level, lower, gather(workspace, below.own, level.links))
        losses.append(workspace.collect(task, _jobs(level, workspace), np.float32, len(level)))
        del lower, task
    return losses


def refitted(
    levels: Sequence[CountedLevel], kept: Sequence[Column], workspace: Workspace
) -> list[CountedLevel]:
    """New levels of the n-grams that are `kept`, for which there are flags from the bigrams up."""
    smaller = [replace(levels[0], probability=workspace.copy(levels[0].probability), weight=_unknown())]
    histories: Column = np.ones(len(levels[0]), bool)
    new_nodes: Column = np.arange(len(levels[0]), dtype=np.uint32)
    for level, flags in zip(levels[1:], kept, strict=True):
        level, own_nodes = _cut(level, histories, flags, len(smaller[-1]), workspace)
        moved = gather(workspace, new_nodes, level.links)
        jobs = ((moved[start:stop],) for start, stop in ranges(len(level), workspace.rows()))
        level.links = workspace.collect(np.asarray, jobs, new_nodes.dtype, len(level))
        smaller.append(level)
        histories, new_nodes = flags, own_nodes
        del moved
    _find_own_counts(smaller, workspace)
    for _ in range(_REFITS):
        _refit(smaller, workspace)
    return smaller


def as_trie(levels: Sequence[CountedLevel], vocabulary: WordTable, workspace: Workspace) -> Trie[ModelLevel]:
    def logs(values: Column) -> Column:
        jobs = ((values[start:stop],) for start, stop in ranges(len(values), workspace.rows()))
        return workspace.collect(
            lambda piece: np.nan_to_num(log10(np.asarray(piece)), nan=np.nan, neginf=_NEVER),
            jobs,
            np.float32,
            len(values),
        )

    backoffs = [*(logs(level.weight) for level in levels[1:]), NO_BACKOFF]
    model = [
        ModelLevel(level.offsets, level.words, logs(level.probability), backoff)
        for level, backoff in zip(levels, backoffs, strict=True)
    ]
    return normalised(Trie(vocabulary, model), workspace)


def normalised(trie: Trie[ModelLevel], workspace: Workspace) -> Trie[ModelLevel]:
    return subset(trie, [np.broadcast_to(True, size) for size in trie.sizes], workspace)


def _normalised(trie: Trie[ModelLevel], workspace: Workspace) -> tuple[list[CountedLevel], list[Column]]:
    """The levels, and how much more each n-gram's probability is than backing off would give."""

    def normalise(level: ModelLevel, former: Column, is_top: bool, step: Step) -> list[np.ndarray]:
        sums = step.sums(logprob := np.array(level.logprob[step.span.ngrams]))
        backoff = sums.normalise(logprob, np.asarray(former[step.span.histories]))
        probability, weight = exp10(logprob), exp10(backoff)
        gain = probability - take(weight, step.batch.owners) * exp10(step.lower_logprob)
        starts = np.flatnonzero(step.batch.words == BOS)
        probability[starts] = gain[starts] = 0
        if is_top:
            return [NOTHING, NOTHING, probability, gain, weight]
        return [sums.masses(backoff), logprob, probability, gain, weight]

    unigrams = replace(trie.levels[0], logprob=normalised_unigrams(np.asarray(trie.levels[0].logprob)))
    walk, probability = Walk(unigrams, workspace), exp10(np.asarray(unigrams.logprob))
    probability[BOS] = 0
    levels = [CountedLevel(unigrams.offsets, unigrams.words, walk.links, probability, np.zeros(1))]
    gains: list[Column] = [probability]
    for below, level in pairwise(trie.levels):
        is_top = level is trie.levels[-1]
        outputs = [workspace.builder(np.float32, len(level))]
        outputs += [workspace.builder(float, size) for size in (len(level), len(level), level.histories)]
        task = partial(normalise, level, below.backoff, is_top)
        logprob, linear, gain, weight = walk.climb(level, task, outputs, is_top, keeps_links=True)
        walk.ascend(replace(level, logprob=logprob))
        levels.append(CountedLevel(level.offsets, level.words, walk.links, linear, weight))
        gains.append(gain)
    return levels, gains


def _count(levels: list[CountedLevel], gains: list[Column], orders: int | None, workspace: Workspace) -> None:
    """A pass over the first `orders`, whose E becomes the new N. With None, it finds all E, and keeps N."""

    def step(depth: int, wants_expected: bool, span: Span, *sums: np.ndarray) -> Sequence[np.ndarray]:
        level, (histories, ngrams) = levels[depth], span
        *terms, expected = count_step(
            local_offsets(level.offsets[span.offsets]),
            np.ascontiguousarray(level.occurrences[histories]),
            np.asarray(level.weight[histories]),
            np.asarray(level.probability[ngrams]) if wants_expected else None,
            np.asarray(gains[depth][ngrams]),
            *sums,
        )
        if wants_expected and orders:
            if depth == 0:
                expected[BOS] = expected[EOS]  # As many sentences start as end.
            expected[np.flatnonzero(np.asarray(level.words[ngrams]) == EOS)] = 0
        return *terms, expected

    sweep = _Sweep(levels[:orders], workspace)
    for depth, level in reversed(list(enumerate(levels[:orders]))):
        if orders is None:
            output = workspace.builder(float, len(level))
            (level.expected,) = sweep.descend(partial(step, depth, True), [output])
        elif level is levels[-1]:
            sweep.descend(partial(step, depth, False), [])
        else:
            output = workspace.replacing(levels[depth + 1].occurrences)
            (levels[depth + 1].occurrences,) = sweep.descend(partial(step, depth, True), [output])


def _refit(levels: list[CountedLevel], workspace: Workspace) -> None:
    def step(
        level: CountedLevel, lower: _Suffixes | None, span: Span, *sums: np.ndarray
    ) -> Sequence[np.ndarray]:
        own, probability = np.asarray(level.own[span.ngrams]), np.asarray(level.probability[span.ngrams])
        return _kept(level, lower, span).refit(own, probability, *sums)

    sweep = _Sweep(levels, workspace)
    for depth, level in reversed(list(enumerate(levels))):
        task = partial(
            step, level, gather(workspace, levels[depth - 1].probability, level.links) if depth else None
        )
        outputs = [workspace.replacing(level.probability), workspace.builder(float, level.histories)]
        outputs[1].overwrite(level.weight)
        level.probability, level.weight = sweep.descend(task, outputs)
        del task


def _find_own_counts(levels: list[CountedLevel], workspace: Workspace) -> None:
    for level, above in pairwise(levels):
        longer = _SuffixSums(above.links, len(level), workspace)
        for piece in chunks(above.expected):
            longer.append(piece)
        level.own = _each(
            lambda sums, whole: np.maximum(whole - sums, 0), longer.finish(), level.expected, workspace
        )
    levels[-1].own = levels[-1].expected


def _cut(
    level: CountedLevel, histories: Column, flags: Column, history_count: int, workspace: Workspace
) -> tuple[CountedLevel, Column]:
    """The flagged n-grams, with their links as they were, and the new node of each former one."""

    def select(span: Span) -> list[np.ndarray]:
        left = np.flatnonzero(np.asarray(histories[span.histories]))
        nodes = np.flatnonzero(own := np.asarray(flags[span.ngrams]))
        before = np.zeros(len(own) + 1, np.uint32)
        np.cumsum(own, out=before[1:])
        return [
            before.take(local_offsets(level.offsets[span.offsets]).take(left + 1)),
            before[:-1],
            np.asarray(level.occurrences[span.histories]).take(left),
            *(np.asarray(column[span.ngrams]).take(nodes) for column in columns),
        ]

    columns = level.words, level.links, level.probability, level.expected
    size = int(sum(map(np.count_nonzero, chunks(flags))))
    offsets, new_nodes = (workspace.builder(index_dtype(size), n) for n in (history_count + 1, len(level)))
    builders = [workspace.builder(float, history_count), *(workspace.builder(c.dtype, size) for c in columns)]
    offsets.append(np.zeros(1, np.uint32))
    for ends, nodes, *pieces in workspace.map(select, _jobs(level, workspace)):
        offsets.append(ends, len(builders[-1]))
        new_nodes.append(nodes, len(builders[-1]))
        for builder, piece in zip(builders, pieces, strict=True):
            builder.append(piece)
    occurrences, words, links, probability, expected = (builder.finish() for builder in builders)
    smaller = CountedLevel(offsets.finish(), words, links, probability, _unknown(), occurrences, expected)
    return smaller, new_nodes.finish()


class _Sweep:
    """Goes down the levels, and hands each what the one above has summed by suffix."""

    def __init__(self, levels: Sequence[CountedLevel], workspace: Workspace) -> None:
        self._levels, self._workspace = list(levels), workspace
        self._sums: list[Column] = []

    def descend(
        self, task: Callable[..., Sequence[np.ndarray]], outputs: Sequence[ColumnBuilder]
    ) -> list[Column]:
        """Run `task` over the next level. It gets a span, and the sums for its histories and its n-grams.

        It returns their own terms for such sums, and then a piece of each output.
        """
        level, workspace = self._levels.pop(), self._workspace

        def run(span: Span) -> Sequence[np.ndarray]:
            if not self._sums:
                return task(span, *(np.zeros(part.stop - part.start) for part in span))
            return task(
                span, *(np.ascontiguousarray(s[part]) for s, part in zip(self._sums, span, strict=True))
            )

        sums = []
        for below in self._levels[-1:]:
            sums.append(_SuffixSums(below.links, below.histories, workspace))
            sums.append(_SuffixSums(level.links, len(below), workspace))
        for results in workspace.map(run, _jobs(level, workspace)):
            for each, terms in zip(sums, results, strict=False):
                each.append(terms)
            for builder, piece in zip(outputs, results[2:], strict=False):
                builder.append(piece)
        self._sums = []
        self._sums = [each.finish() for each in sums]
        return [builder.finish() for builder in outputs]


class _SuffixSums:
    """Takes a value for each n-gram of a level, and builds the sum for each of the `size` n-grams below.

    Values are added in the order in which they come, so that no rounding depends on threads or memory.
    """

    def __init__(self, links: Column, size: int, workspace: Workspace) -> None:
        self._links, self._size, self._workspace = links, size, workspace
        self._totals, self._done = workspace.zeros(size, float), 0
        self._waiting = workspace.builder(float, len(links))  # if there is no room for the totals

    def append(self, values: np.ndarray) -> None:
        if self._totals is None:
            return self._waiting.append(values)
        add_at(self._totals, np.asarray(self._links[self._done : self._done + len(values)]), 0, values)
        self._done += len(values)

    def finish(self) -> Column:
        workspace, totals, self._totals = self._workspace, self._totals, None
        if totals is not None:
            return workspace.keep(totals)
        if not len(self._links):
            return _zeros(self._size)
        rows, values = workspace.rows(48), self._waiting.finish()
        cuts = [*range(0, self._size, workspace.window_rows(8)), self._size]

        def group(start: int, stop: int) -> list[np.ndarray]:
            places, bounds = route(links := np.asarray(self._links[start:stop]), np.array(cuts, np.uint64))
            return [bounds, put(links, places), put(np.asarray(values[start:stop]), places)]

        dtypes = [self._links.dtype, values.dtype]
        sent = Shuffled(workspace, group, ranges(len(values), rows), dtypes, len(cuts) - 1, len(values))
        result = workspace.builder(float, self._size)
        for (links, values), (first, last) in zip(sent.drain(), pairwise(cuts), strict=True):
            window = np.zeros(last - first)
            for start, stop in ranges(len(links), rows):
                add_at(window, np.asarray(links[start:stop]), first, np.asarray(values[start:stop]))
            for start, stop in ranges(len(window), rows):
                result.append(window[start:stop].copy())  # What waits to be written must not hold the window.
            del window
        return result.finish()


def _kept(level: CountedLevel, lower: _Suffixes | None, span: Span) -> Kept:
    counts = np.asarray(level.occurrences[span.histories]), np.asarray(level.expected[span.ngrams])
    offsets = local_offsets(level.offsets[span.offsets])
    return Kept(offsets, *counts, None if lower is None else np.asarray(lower[span.ngrams]))


def _jobs(level: Level, workspace: Workspace) -> Iterator[tuple[Span]]:
    return ((span,) for span in spans(level, batch_rows(workspace)))


def _zeros(size: int) -> np.ndarray:
    """They take no memory."""
    return np.broadcast_to(0.0, size)


def _add_to_mean(mean: np.ndarray, values: np.ndarray) -> np.ndarray:
    return mean + values / _AVERAGED_PASSES


def _each(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray],
    spent: Column,
    other: Column,
    workspace: Workspace,
) -> Column:
    """The function of each pair of items, in place of `spent`."""
    result = workspace.replacing(spent)

    def run(start: int, stop: int) -> np.ndarray:
        return function(np.asarray(spent[start:stop]), np.asarray(other[start:stop]))

    for piece in workspace.map(run, ranges(len(spent), batch_rows(workspace))):
        result.append(piece)
    return result.finish()
