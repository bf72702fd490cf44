"""Random access to columns of any size.

A table that fits in memory is read directly. Otherwise each request is routed to the window of the table that
it concerns, and the answers travel back the same way.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.routing import put, raise_into, route, take, tally_into
from statnlp._core.trie import LevelView, spread
from statnlp._parallel import ranges
from statnlp.ngram._shuffle import Shuffled, picked
from statnlp.ngram._trie import Level, Span, level_view, local_offsets, spans
from statnlp.storage._columns import Column, index_dtype
from statnlp.storage._workspace import Workspace

_SHUFFLE_ROW_BYTES = 32


class Gathered:
    """table[indexes], as a column that is worked out a slice at a time."""

    def __init__(self, table: np.ndarray, indexes: Column) -> None:
        self._table, self._indexes = table, indexes

    def __getitem__(self, span: slice) -> "Gathered":
        return Gathered(self._table, self._indexes[span])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return take(self._table, np.asarray(self._indexes))


class _Requests(NamedTuple):
    """Indexes into a table, each repeated as `offsets` say if those are given, with words if those are."""

    indexes: Column
    offsets: Column | None = None
    words: Column | None = None

    def expanded(self) -> np.ndarray:
        indexes = np.asarray(self.indexes)
        return indexes if self.offsets is None else spread(indexes, np.asarray(self.offsets))


def gather(workspace: Workspace, table: Column, indexes: Column) -> Column | Gathered:
    """table[indexes] for items of 4 or 8 bytes, with zero where an index is out of range."""
    if resident := workspace.resident(table):
        return Gathered(resident[0], indexes)
    rows = workspace.shuffle_rows(max(len(table), len(indexes)), _SHUFFLE_ROW_BYTES)
    cuts = [*range(0, max(1, len(table)), rows), len(table)]
    requests = [_Requests(indexes[start:stop]) for start, stop in ranges(len(indexes), rows)]
    windows = [(table[start:stop],) for start, stop in pairwise(cuts)]
    return _exchange(workspace, requests, len(indexes), cuts, windows, _take_in_window, table.dtype, rows)


def _take_in_window(table: Column, indexes: np.ndarray) -> np.ndarray:
    return take(np.asarray(table), indexes)


def find_nodes(workspace: Workspace, level: Level, asked: Level, history_nodes: Column) -> Column:
    """Look up the n-grams of `asked` in `level`, where their histories are the nodes `history_nodes`.

    The largest value of the result's type means "absent", and may stand in `history_nodes` too.
    """
    dtype = index_dtype(len(level))

    def requests(rows: int) -> Iterator[_Requests]:
        for span in spans(asked, rows):
            yield _Requests(
                history_nodes[span.histories], asked.offsets[span.offsets], asked.words[span.ngrams]
            )

    if resident := workspace.resident(level.offsets, level.words):
        view = level_view(resident[0], resident[1])
        jobs = ((view, batch, dtype) for batch in requests(workspace.rows()))
        return workspace.collect(_find_directly, jobs, dtype, len(asked))
    rows = workspace.shuffle_rows(max(len(level), len(asked)), _SHUFFLE_ROW_BYTES)
    parts = list(spans(level, rows)) or [Span(slice(0, 0), slice(0, 0))]
    cuts = [0, *(part.histories.stop for part in parts)]
    windows = [(level.offsets[part.offsets], level.words[part.ngrams], dtype) for part in parts]
    return _exchange(workspace, list(requests(rows)), len(asked), cuts, windows, _find_in_window, dtype, rows)


def _find_directly(view: LevelView, requests: _Requests, dtype: np.dtype) -> np.ndarray:
    return view.find(requests.expanded(), np.asarray(requests.words), dtype)


def _find_in_window(
    offsets: Column, words: Column, dtype: np.dtype, histories: np.ndarray, asked: Column
) -> np.ndarray:
    nodes = level_view(local_offsets(offsets), words).find(histories, np.asarray(asked), dtype)
    return np.add(nodes, dtype.type(offsets[0]), out=nodes, where=nodes != np.iinfo(dtype).max)


def tally(workspace: Workspace, indexes: Column, size: int, dtype: Any) -> Column:
    """How often each index below `size` occurs."""
    if (totals := workspace.zeros(size, dtype)) is not None:
        jobs = ((totals, indexes[start:stop]) for start, stop in ranges(len(indexes), workspace.rows(16)))
        for _ in workspace.map(_tally_directly, jobs):
            pass
        return workspace.keep(totals)
    rows = workspace.shuffle_rows(max(size, len(indexes)), _SHUFFLE_ROW_BYTES)
    cuts = [*range(0, max(1, size), rows), size]
    requests = [_Requests(indexes[start:stop]) for start, stop in ranges(len(indexes), rows) or [(0, 0)]]
    sent = _send(workspace, requests, len(indexes), cuts)
    windows = (
        (*received, *bounds, dtype, rows)
        for received, bounds in zip(sent.drain(), pairwise(cuts), strict=True)
    )
    return workspace.collect(_tally_in_window, windows, dtype, size)


def _tally_directly(totals: np.ndarray, indexes: Column) -> None:
    tally_into(totals, np.asarray(indexes))


def _tally_in_window(indexes: Column, first: int, last: int, dtype: Any, rows: int) -> np.ndarray:
    totals = np.zeros(last - first, dtype)
    for start, stop in ranges(len(indexes), rows):
        tally_into(totals, np.asarray(indexes[start:stop]) - indexes.dtype.type(first))
    return totals


def raised(workspace: Workspace, table: Column, indexes: Column, values: Column, floor: float) -> Column:
    """The table, raised at each index to its value where that is at least `floor`. It may change in place."""
    rows = workspace.rows(32)
    if resident := workspace.resident(table):
        _raise_window(resident[0], 0, indexes, values, floor, rows)
        return table if resident[0] is table else workspace.keep(resident[0])
    cuts = [*range(0, len(table), workspace.window_rows(table.dtype.itemsize)), len(table)]
    jobs = (
        (indexes[start:stop], values[start:stop], floor, np.array(cuts, np.uint64))
        for start, stop in ranges(len(indexes), rows) or [(0, 0)]
    )
    dtypes = [indexes.dtype, values.dtype]
    sent = Shuffled(workspace, _group_values, jobs, dtypes, len(cuts) - 1, len(indexes))
    result = workspace.builder(table.dtype, len(table))
    for received, (first, last) in zip(sent.drain(), pairwise(cuts), strict=True):
        window = np.array(table[first:last])
        _raise_window(window, first, received[0], received[1], floor, rows)
        for start, stop in ranges(len(window), rows):
            result.append(window[start:stop].copy())  # What waits to be written must not hold the window.
        del window
    return result.finish()


def _group_values(indexes: Column, values: Column, floor: float, cuts: np.ndarray) -> list[np.ndarray]:
    chosen = np.flatnonzero((values := np.asarray(values)) >= floor)
    places, bounds = route(indexes := np.asarray(indexes).take(chosen), cuts)
    return [bounds, put(indexes, places), put(values.take(chosen), places)]


def _raise_window(
    window: np.ndarray, first: int, indexes: Column, values: Column, floor: float, rows: int
) -> None:
    for start, stop in ranges(len(indexes), rows):
        at, heights = np.asarray(indexes[start:stop]), np.asarray(values[start:stop])
        if window.dtype == np.float32:
            raise_into(window, at, first, heights, floor)
        else:
            np.maximum.at(window, at - at.dtype.type(first), np.where(heights >= floor, heights, 0))


def _exchange(
    workspace: Workspace,
    requests: list[_Requests],
    size: int,
    cuts: list[int],
    windows: Sequence[tuple[Any, ...]],
    answer: Callable[..., np.ndarray],
    dtype: Any,
    rows: int,
) -> Column:
    """`answer(*window, indexes within it, *words)` for every request, in the requests' order."""
    if not size:
        return np.empty(0, dtype)
    sent = _send(workspace, requests, size, cuts)
    sizes = sent.sizes
    answers = workspace.collect(_answer, _answer_jobs(sent, cuts, windows, answer, rows), dtype, size)
    # The answers lie window by window, and within a window source by source.
    stops = np.cumsum(sizes.T).reshape(sizes.T.shape).T
    jobs = (
        (batch, np.array(cuts, np.uint64), picked(answers, (stop - length).tolist(), stop.tolist()))
        for batch, stop, length in zip(requests, stops, sizes, strict=True)
    )
    return workspace.collect(_restore_order, jobs, dtype, size)


def _send(workspace: Workspace, requests: list[_Requests], size: int, cuts: list[int]) -> Shuffled:
    dtypes = [requests[0].indexes.dtype] + ([] if requests[0].words is None else [np.dtype(np.uint32)])
    jobs = ((batch, np.array(cuts, np.uint64)) for batch in requests)
    return Shuffled(workspace, _group_by_window, jobs, dtypes, len(cuts) - 1, size)


def _group_by_window(requests: _Requests, cuts: np.ndarray) -> list[np.ndarray]:
    indexes = requests.expanded()
    places, bounds = route(indexes, cuts)
    words = [] if requests.words is None else [put(np.asarray(requests.words), places)]
    return [bounds, put(indexes, places), *words]


def _answer_jobs(
    sent: Shuffled, cuts: list[int], windows: Sequence[tuple[Any, ...]], answer: Callable[..., Any], rows: int
) -> Iterator[tuple[Any, ...]]:
    for first, window, received in zip(cuts[:-1], windows, sent.drain(), strict=True):
        # A window of frequent n-grams gets more requests than one task can hold.
        for start, stop in ranges(len(received[0]), rows):
            yield answer, window, first, *(column[start:stop] for column in received)


def _answer(
    answer: Callable[..., np.ndarray], window: tuple[Any, ...], first: int, indexes: Column, *words: Column
) -> np.ndarray:
    return answer(*window, np.asarray(indexes) - indexes.dtype.type(first), *words)


def _restore_order(requests: _Requests, cuts: np.ndarray, answers: Column) -> np.ndarray:
    return take(np.asarray(answers), route(requests.expanded(), cuts)[0])
