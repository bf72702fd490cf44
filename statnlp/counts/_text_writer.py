"""Writing text counts: "w1 w2<TAB>count", each n-gram before its extensions, sorted word by word."""

from bisect import bisect
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.text_counts import count_text
from statnlp._core.words import Words
from statnlp.ngram._trie import CountLevel, Trie, local_offsets
from statnlp.storage._columns import Column, chunks
from statnlp.storage._workspace import Workspace
from statnlp.text._vocabulary import BOS, EOS, MARKERS, UNK


def write_text_counts(
    output: Any,
    trie: Trie[CountLevel],
    workspace: Workspace,
    orders: Container[int] | None = None,
    with_unseen: bool = True,
    least_count: int = 1,
) -> None:
    """Write the n-grams of `orders`, by default all, to an `Output` or a binary stream.

    `with_unseen` also lists the words whose count is 0, so that reading gives the same vocabulary.
    """
    words = trie.vocabulary.words
    written = [orders is None or order in orders for order in range(1, trie.order + 1)]
    levels = trie.with_columns(workspace.share).levels
    cutter = _Cutter(levels, words, workspace.rows(48 * trie.order))
    spellings = [workspace.share(array) for array in (words.text, words.offsets)]
    jobs = (
        (*spellings, cutter.marker_places, forest, written[forest.depth :], with_unseen, least_count)
        for forest in cutter.forests(b"", 0, 0, len(words))
    )
    with workspace.progress.stage("Writing", sum(trie.sizes)) as advance:
        for text, size in workspace.map(_lines, jobs):
            for chunk in chunks(text):
                output.write(chunk.data)
            advance(size)


class _Forest(NamedTuple):
    """Some siblings and their extensions, which are consecutive nodes on each level."""

    history: bytes
    depth: int
    slices: list[tuple[Column, Column, Column]]  # words, counts, and the offsets of their children


class _Cutter:
    """Cuts a trie into forests of at most `rows` n-grams, in the order of their lines."""

    def __init__(self, levels: Sequence[CountLevel], words: Words, rows: int) -> None:
        self._levels, self._words, self._rows = levels, words, rows
        ids = range(len(words))
        places = [bisect(ids, words.word(id), len(MARKERS), key=words.word) for id in (UNK, BOS, EOS)]
        self.marker_places = np.array(places, np.uint32)

    def forests(self, history: bytes, depth: int, first: int, last: int) -> Iterator[_Forest]:
        """Those of the siblings from `first` up to `last`."""
        level, slices = self._levels[depth], self._slices(depth, first, last)
        if sum(len(words) for words, _, _ in slices) <= self._rows:
            yield _Forest(history, depth, slices)
        elif last - first == 1:
            yield _Forest(history, depth, slices[:1])
            history += self._words.word(level.words[first]) + b" "
            yield from self.forests(history, depth + 1, *np.asarray(slices[0][2]).tolist())
        else:
            for start, stop in self._parts(level.words[first:last]):
                if start < stop:
                    yield from self.forests(history, depth, first + start, first + stop)

    def _parts(self, siblings: Column) -> list[tuple[int, int]]:
        """Two halves or, if there are markers, each of them and the runs around it, in byte order."""
        if siblings[0] > EOS:
            return [(0, len(siblings) // 2), (len(siblings) // 2, len(siblings))]
        ids = np.asarray(siblings)
        parts, start = [], int(ids.searchsorted(EOS + 1))
        for marker in reversed(range(start)):
            stop = int(ids.searchsorted(self.marker_places[ids[marker]]))
            parts += [(start, stop), (marker, marker + 1)]
            start = stop
        return [*parts, (start, len(ids))]

    def _slices(self, depth: int, first: int, last: int) -> list[tuple[Column, Column, Column]]:
        slices = []
        for level, longer in zip(self._levels[depth:], [*self._levels[depth + 1 :], None], strict=True):
            children = np.zeros(1, np.uint32) if longer is None else longer.offsets[first : last + 1]
            slices.append((level.words[first:last], level.counts[first:last], children))
            first, last = int(children[0]), int(children[-1])
        return slices


def _lines(
    text: Column,
    offsets: Column,
    marker_places: Column,
    forest: _Forest,
    written: list[bool],
    unseen: bool,
    least_count: int,
) -> tuple[np.ndarray, int]:
    slices = [
        (np.asarray(words), np.asarray(counts), local_offsets(children), is_written)
        for (words, counts, children), is_written in zip(forest.slices, written, strict=False)
    ]
    words = Words(np.asarray(text), np.asarray(offsets))
    unseen = unseen and not forest.depth and least_count == 1
    lines = count_text(words, np.asarray(marker_places), forest.history, slices, unseen, least_count)
    return lines, sum(len(each[0]) for each in slices)
