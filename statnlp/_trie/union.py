"""The union of several models' n-grams, one order at a time. Each model's keep their order within it."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from statnlp._core.counting import take
from statnlp._core.mixing import backed_off, keys_of, scatter, split_keys, unite
from statnlp._core.trie import spread
from statnlp._runtime.columns import Column, index_dtype
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import UNK, WordTable, translation
from statnlp._trie.join import Batch
from statnlp._trie.trie import Level, ModelLevel, Span, Trie
from statnlp._trie.walk import LookedUp, LookUp, past_the_top

_ROW_BYTES = 80


class _Share(NamedTuple):
    """What one model has of a run of the union's histories."""

    span: Span  # in the model
    places: np.ndarray  # of its histories in the union


_START = _Share(Span(slice(0, 0), slice(0, 0)), np.empty(0, np.uint32))


class UnionComponent:
    """One model of a union. It never searches, as it knows where its n-grams went.

    It is a `ComponentLookup` for a walk of the union, unless it lacks words and has <unk> in its longer
    n-grams.
    """

    node_dtype = np.dtype(np.uint32)

    def __init__(self, trie: Trie[ModelLevel], vocabulary: WordTable) -> None:
        self._levels, self._word_count = trie.levels, len(vocabulary)
        self._new_ids = translation(trie.vocabulary, vocabulary)[0]
        self._depth = 0  # of the last level that was united
        # The node in the union of each of its n-grams of that level, and of each of their histories
        self._places: Column = self._new_ids
        self._history_places: Column = _START.places

    def begin_level(self) -> int:
        """Go on to the next order. Returns how many n-grams it has of that."""
        self._depth, self._history_places = self._depth + 1, self._places
        return len(self._levels[self._depth]) if self._has_level else 0

    def end_level(self, places: Column) -> None:
        self._places = places

    def share(self, before: _Share, first: int, last: int) -> _Share:
        """Its part of the union's histories from `first` to `last`. `before` is its part of the last run."""
        if not self._has_level:
            return _START
        low, start = before.span.histories.stop, before.span.ngrams.stop
        places = np.asarray(self._history_places[low : low + last - first])
        high = low + int(places.searchsorted(places.dtype.type(last)))
        stop = int(self._levels[self._depth].offsets[high]) if high > low else start
        return _Share(Span(slice(low, high), slice(start, stop)), places[: high - low].copy())

    def keys(self, share: _Share, first: int) -> np.ndarray:
        if not len(share.places):
            return np.empty(0, np.uint64)
        level = self._levels[self._depth]
        owners = spread(share.places, np.asarray(level.offsets[share.span.offsets]))
        return keys_of(owners, first, np.asarray(level.words[share.span.ngrams]), self._new_ids)

    def unigrams(self) -> np.ndarray:
        logprob = np.full(self._word_count, -np.inf, np.float32)
        logprob[self._new_ids] = np.asarray(self._levels[0].logprob)
        return logprob

    def look_ups(self, level: Level, cuts: Sequence[Span]) -> Iterator[LookUp]:
        share = _START
        for span in cuts:
            share = self.share(share, span.histories.start, span.histories.stop)
            yield partial(self._look_up, share, span) if self._has_level else past_the_top

    def ascend(self, nodes: Column) -> None:
        """`united_level` moves it on."""

    @property
    def _has_level(self) -> bool:
        return self._depth < len(self._levels)

    def _look_up(self, share: _Share, span: Span, batch: Batch, lower_logprob: np.ndarray) -> LookedUp:
        (histories, ngrams), weights = share.span, self._levels[self._depth - 1].backoff
        # A word that it lacks is its <unk> as a history, and had zero as a suffix.
        backoff = np.full(len(batch.offsets) - 1, weights[UNK] if self._depth == 1 else 0, np.float32)
        scatter(backoff, share.places, span.histories.start, np.asarray(weights[histories]))
        logprob = backed_off(backoff, batch.owners, lower_logprob)
        stored = np.asarray(self._levels[self._depth].logprob[ngrams])
        scatter(logprob, np.asarray(self._places[ngrams]), span.ngrams.start, stored)
        return LookedUp(logprob, backoff)


def united_level(components: Sequence[UnionComponent], histories: int, workspace: Workspace) -> Level:
    """All the components' n-grams of the next order, after the union's `histories`."""
    sizes = [component.begin_level() for component in components]
    dtype = index_dtype(sum(sizes))
    offsets, words = workspace.builder(dtype, histories + 1), workspace.builder(np.uint32, sum(sizes))
    places = [workspace.builder(dtype, size) for size in sizes]
    offsets.append(np.zeros(1, np.uint32))
    runs = _runs(components, histories, workspace.rows(_ROW_BYTES))
    for new_words, *nodes in workspace.map(partial(_unite, components), runs):
        for column, piece in zip([offsets, *places], nodes, strict=True):
            column.append(piece, len(words))
        words.append(new_words)
    for component, column in zip(components, places, strict=True):
        component.end_level(column.finish())
    return Level(offsets.finish(), words.finish())


def _runs(
    components: Sequence[UnionComponent], histories: int, rows: int
) -> Iterator[tuple[int, int, list[_Share]]]:
    """Cut the union's histories as `spans` would, counting each component's histories and n-grams."""
    first, step, before = 0, max(1, rows // len(components)), [_START] * len(components)
    while first < histories:
        last = first + min(step, rows, histories - first)
        shares = [each.share(share, first, last) for each, share in zip(components, before, strict=True)]
        size = sum(max(len(each.places), each.span.ngrams.stop - each.span.ngrams.start) for each in shares)
        step = max(1, (last - first) * rows * 3 // (4 * max(1, size)))
        if size <= rows or last == first + 1:
            yield first, last, shares
            first, before = last, shares


def _unite(
    components: Sequence[UnionComponent], first: int, last: int, shares: list[_Share]
) -> list[np.ndarray]:
    """The words after these histories, where each history's end, and where each component's n-grams went."""
    keys, places = _united([each.keys(share, first) for each, share in zip(components, shares, strict=True)])
    offsets, words = split_keys(keys, last - first)
    return [
        words,
        offsets[1:],
        *(np.arange(len(keys), dtype=np.uint32) if at is None else at for at in places),
    ]


def _united(keys: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray | None]]:
    """The union of rising arrays, by halves, and the places in it of each one's items; None if unmoved."""
    if len(keys) == 1:
        return keys[0], [None]
    (left, of_left), (right, of_right) = _united(keys[: len(keys) // 2]), _united(keys[len(keys) // 2 :])
    union, *moves = unite(left, right)
    halves = zip(moves, (of_left, of_right), strict=True)
    return union, [moved if at is None else take(moved, at) for moved, half in halves for at in half]
