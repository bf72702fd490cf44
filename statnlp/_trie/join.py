"""Partitioned joins: looking rows up in columns, or in the order below, at any size.

The table that is looked up is the build side, and the look-ups are the probes. A table that fits in memory is
read directly. Otherwise each probe is shuffled to the window of the table that it concerns, and the results
travel back the same way.

`gather` and `find_nodes` fetch one column, with tasks that any executor can run. `join_level` brings back in
one trip all that a history and its n-grams need, with tasks that run on this machine.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.counting import (
    pack_questions,
    put,
    raise_into,
    route,
    side_by_side,
    take,
    take_rows,
    tally_into,
    unpack_questions,
)
from statnlp._core.trie import LevelView, spread
from statnlp._runtime.columns import Column, concatenate, index_dtype
from statnlp._runtime.threads import ranges
from statnlp._runtime.workspace import Workspace
from statnlp._trie.trie import Level, ModelLevel, Span, level_view, local_offsets, spans

_GROUPS = 8
_SHUFFLE_ROW_BYTES = 32
_MOST_WINDOW_ROWS = 1 << 30  # A packed probe has 31 bits for its history.


class Gathered:
    """table[indexes], as a column that is worked out a slice at a time."""

    def __init__(self, table: np.ndarray, indexes: Column) -> None:
        self._table, self._indexes = table, indexes

    def __getitem__(self, span: slice) -> "Gathered":
        return Gathered(self._table, self._indexes[span])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return take(self._table, np.asarray(self._indexes))


class _Probes(NamedTuple):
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
    probes = [_Probes(indexes[start:stop]) for start, stop in ranges(len(indexes), rows)]
    windows = [(table[start:stop],) for start, stop in pairwise(cuts)]
    return _partitioned_look_up(
        workspace=workspace,
        probes=probes,
        size=len(indexes),
        cuts=cuts,
        windows=windows,
        match=_take_in_window,
        dtype=table.dtype,
        rows=rows,
    )


def _take_in_window(table: Column, indexes: np.ndarray) -> np.ndarray:
    return take(np.asarray(table), indexes)


def find_nodes(workspace: Workspace, level: Level, probe_side: Level, history_nodes: Column) -> Column:
    """Look up the n-grams of `probe_side` in `level`, where their histories are the nodes `history_nodes`.

    The largest value of the result's type means "absent", and may stand in `history_nodes` too.
    """
    dtype = index_dtype(len(level))

    def probes(rows: int) -> Iterator[_Probes]:
        for span in spans(probe_side, rows):
            yield _Probes(
                history_nodes[span.histories], probe_side.offsets[span.offsets], probe_side.words[span.ngrams]
            )

    if resident := workspace.resident(level.offsets, level.words):
        view = level_view(resident[0], resident[1])
        jobs = ((view, batch, dtype) for batch in probes(workspace.rows()))
        return workspace.collect(_find_directly, jobs, dtype, len(probe_side))
    rows = workspace.shuffle_rows(max(len(level), len(probe_side)), _SHUFFLE_ROW_BYTES)
    parts = list(spans(level, rows)) or [Span(slice(0, 0), slice(0, 0))]
    cuts = [0, *(part.histories.stop for part in parts)]
    windows = [(level.offsets[part.offsets], level.words[part.ngrams], dtype) for part in parts]
    return _partitioned_look_up(
        workspace=workspace,
        probes=list(probes(rows)),
        size=len(probe_side),
        cuts=cuts,
        windows=windows,
        match=_find_in_window,
        dtype=dtype,
        rows=rows,
    )


def _find_directly(view: LevelView, probes: _Probes, dtype: np.dtype) -> np.ndarray:
    return view.find(probes.expanded(), np.asarray(probes.words), dtype)


def _find_in_window(
    offsets: Column, words: Column, dtype: np.dtype, histories: np.ndarray, probed_words: Column
) -> np.ndarray:
    nodes = level_view(local_offsets(offsets), words).find(histories, np.asarray(probed_words), dtype)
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
    probes = [_Probes(indexes[start:stop]) for start, stop in ranges(len(indexes), rows) or [(0, 0)]]
    sent = _send(workspace, probes, len(indexes), cuts)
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


def _partitioned_look_up(
    workspace: Workspace,
    probes: list[_Probes],
    size: int,
    cuts: list[int],
    windows: Sequence[tuple[Any, ...]],
    match: Callable[..., np.ndarray],
    dtype: Any,
    rows: int,
) -> Column:
    """`match(*window, indexes within it, *words)` for every probe, in the probes' order."""
    if not size:
        return np.empty(0, dtype)
    sent = _send(workspace, probes, size, cuts)
    results = workspace.collect(_match, _match_jobs(sent, cuts, windows, match, rows), dtype, size)
    jobs = (
        (batch, np.array(cuts, np.uint64), own)
        for batch, own in zip(probes, sent.returned(results), strict=True)
    )
    return workspace.collect(_restore_order, jobs, dtype, size)


def _send(workspace: Workspace, probes: list[_Probes], size: int, cuts: list[int]) -> "Shuffled":
    dtypes = [probes[0].indexes.dtype] + ([] if probes[0].words is None else [np.dtype(np.uint32)])
    jobs = ((batch, np.array(cuts, np.uint64)) for batch in probes)
    return Shuffled(workspace, _group_by_window, jobs, dtypes, len(cuts) - 1, size)


def _group_by_window(probes: _Probes, cuts: np.ndarray) -> list[np.ndarray]:
    indexes = probes.expanded()
    places, bounds = route(indexes, cuts)
    words = [] if probes.words is None else [put(np.asarray(probes.words), places)]
    return [bounds, put(indexes, places), *words]


def _match_jobs(
    sent: "Shuffled",
    cuts: list[int],
    windows: Sequence[tuple[Any, ...]],
    match: Callable[..., Any],
    rows: int,
) -> Iterator[tuple[Any, ...]]:
    for first, window, received in zip(cuts[:-1], windows, sent.drain(), strict=True):
        # A window of frequent n-grams gets more probes than one task can hold.
        for start, stop in ranges(len(received[0]), rows):
            yield match, window, first, *(column[start:stop] for column in received)


def _match(
    match: Callable[..., np.ndarray], window: tuple[Any, ...], first: int, indexes: Column, *words: Column
) -> np.ndarray:
    return match(*window, np.asarray(indexes) - indexes.dtype.type(first), *words)


def _restore_order(probes: _Probes, cuts: np.ndarray, results: Column) -> np.ndarray:
    return take(np.asarray(results), route(probes.expanded(), cuts)[0])


class Shuffled:
    """Runs tasks that return (bounds, *arrays), where rows bounds[d] to bounds[d + 1] go to destination d.

    `capacity` is the number of rows, and a row is `width` items of each array. Destinations are stored in
    a few groups, so that the first can be freed while the last are still to be read.
    """

    def __init__(
        self,
        workspace: Workspace,
        task: Callable[..., Any],
        jobs: Iterable[tuple[Any, ...]],
        dtypes: Sequence[Any],
        destinations: int,
        capacity: int,
        width: int = 1,
        advance: Callable[[float], None] = lambda _: None,
    ) -> None:
        groups = ranges(destinations, max(4, -(-destinations // _GROUPS)))
        room = min(capacity, 2 * capacity // len(groups)) * width
        builders = [[workspace.builder(dtype, room) for dtype in dtypes] for _ in groups]
        sizes = []
        for row_bounds, *arrays in workspace.map(task, jobs):
            bounds = np.asarray(row_bounds) * width
            for (first, last), group in zip(groups, builders, strict=True):
                for builder, array in zip(group, arrays, strict=True):
                    builder.append(array[int(bounds[first]) : int(bounds[last])])
            sizes.append(np.diff(bounds))
            advance(len(arrays[0]) // width)
        self.sizes = np.array(sizes)  # the items from each source to each destination
        self._groups = deque(
            (self.sizes[:, first:last], [builder.finish() for builder in group])
            for (first, last), group in zip(groups, builders, strict=True)
        )

    def drain(self) -> Iterator[list[Column]]:
        """For each destination in turn, its items of each array, source by source."""
        while self._groups:
            sizes, columns = self._groups.popleft()
            stops = np.cumsum(sizes).reshape(sizes.shape)
            for stop, size in zip(stops.T, sizes.T, strict=True):
                yield [_picked(column, (stop - size).tolist(), stop.tolist()) for column in columns]

    def returned(self, results: Column, width: int = 1) -> Iterator[Column]:
        """For each source in turn, its share of `results`, which has one for each `width` items drained."""
        sizes = self.sizes // width
        stops = np.cumsum(sizes.T).reshape(sizes.T.shape).T  # They lie destination by destination.
        for stop, size in zip(stops, sizes, strict=True):
            yield _picked(results, (stop - size).tolist(), stop.tolist())


def _picked(column: Column, starts: list[int], stops: list[int]) -> Column:
    pieces = (column[start:stop] for start, stop in zip(starts, stops, strict=True) if start < stop)
    return concatenate(pieces, column.dtype)


class Batch(NamedTuple):
    """The n-grams after some histories."""

    offsets: np.ndarray  # from 0
    owners: np.ndarray  # each n-gram's history, counted from the first of the batch
    words: np.ndarray

    @classmethod
    def of(cls, level: Level, span: Span) -> "Batch":
        offsets = local_offsets(level.offsets[span.offsets])
        return cls(offsets, owners_of(offsets), np.asarray(level.words[span.ngrams]))


def owners_of(offsets: np.ndarray) -> np.ndarray:
    return spread(np.arange(len(offsets) - 1, dtype=np.uint32), offsets)


class BuildSide(NamedTuple):
    """A level to look n-grams up in, a value for each of its histories, and `width` more for each n-gram."""

    level: ModelLevel
    of_histories: Column
    of_ngrams: Column = np.empty(0, np.float32)
    width: int = 0

    def columns(self, span: Span) -> list[Column]:
        level, ngrams = self.level, span.ngrams
        return [
            level.offsets[span.offsets],
            level.words[ngrams],
            level.logprob[ngrams],
            self.of_histories[span.histories],
            self.of_ngrams[self.width * ngrams.start : self.width * ngrams.stop],
        ]


class Window(NamedTuple):
    """A span of a table, in memory. Its histories and n-grams are counted from its own first ones."""

    first_node: int
    view: LevelView
    offsets: np.ndarray
    words: np.ndarray
    logprob: np.ndarray
    of_histories: np.ndarray
    of_ngrams: np.ndarray


# Given the node in the window of each of a batch's histories, it returns an array with a row for each
# history, and then arrays with a row for each n-gram.
Matcher = Callable[[Window, np.ndarray, Batch], list[np.ndarray]]
Probe = Callable[[Batch], list[np.ndarray]]  # It returns the same, for a batch of the probe side.


def join_level(
    workspace: Workspace,
    table: BuildSide,
    match: Matcher,
    probe_side: Level,
    nodes: Column,
    cuts: Sequence[Span],
) -> Iterator[Probe]:
    """For each of the `cuts` of `probe_side`, a function from its batch to the results of `match`.

    `nodes` has the node in the table of each history of `probe_side`. One without n-grams may get any result.
    """
    level = table.level
    whole = table.columns(Span(slice(0, level.histories), slice(0, len(level))))
    if arrays := workspace.resident(*whole, *level.tiers):
        view = level_view(arrays[0], arrays[1], arrays[len(whole) :])
        window = Window(0, view, *arrays[: len(whole)])
        return (partial(_probe_directly, match, window, nodes[span.histories]) for span in cuts)
    return _PartitionedJoin(workspace, table, match, probe_side, nodes).probes(cuts) if cuts else iter(())


def _probe_directly(match: Matcher, window: Window, nodes: Column, batch: Batch) -> list[np.ndarray]:
    return match(window, np.asarray(nodes), batch)


class _PartitionedJoin:
    """Sends each n-gram to the window that holds its history's node, and brings back a row of results."""

    def __init__(
        self, workspace: Workspace, table: BuildSide, match: Matcher, probe_side: Level, nodes: Column
    ) -> None:
        self._workspace, self._table, self._match = workspace, table, match
        self._probe_side, self._nodes = probe_side, nodes
        row_bytes = (
            9 + 4 * table.width + table.level.offsets.dtype.itemsize + table.of_histories.dtype.itemsize
        )
        rows = min(workspace.window_rows(row_bytes), _MOST_WINDOW_ROWS)
        nothing = Span(slice(0, 0), slice(0, 0))
        self._windows = list(spans(table.level, rows)) or [nothing]
        self._bounds = np.array([0, *(window.histories.stop for window in self._windows)], np.uint64)
        # The results of no probes show the type and the width of each.
        self._blanks = self._results(self._load(nothing), 0, np.empty(0, np.uint64))
        self._fields = np.cumsum([0, *(_as_words(blank).shape[1] for blank in self._blanks)]).tolist()

    def probes(self, cuts: Sequence[Span]) -> Iterator[Probe]:
        workspace, size, width = self._workspace, len(self._probe_side), self._fields[-1]
        jobs = ((span,) for span in cuts)
        sent = Shuffled(workspace, self._send, jobs, [np.uint64], len(self._windows), size)
        results = workspace.builder(np.uint32, size * width)
        most = size // len(cuts)
        for span, (probes,), sizes in zip(self._windows, sent.drain(), sent.sizes.T, strict=True):
            if len(probes):
                task = partial(self._result_rows, self._load(span), span.histories.start)
                for rows in workspace.map(task, ((probes[run],) for run in _runs(sizes, most))):
                    results.append(rows)
                del task  # The next window needs its memory.
        return self._fetch(results.finish(), cuts, sent.sizes)

    def _route(self, span: Span, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        histories = take(np.asarray(self._nodes[span.histories]), batch.owners)
        return histories, *route(histories, self._bounds)

    def _send(self, span: Span) -> tuple[np.ndarray, np.ndarray]:
        batch = Batch.of(self._probe_side, span)
        histories, places, bounds = self._route(span, batch)
        return bounds, pack_questions(histories, int(self._bounds[-1]), batch.owners, batch.words, places)

    def _load(self, span: Span) -> Window:
        offsets, *rest = self._workspace.map(np.array, ((column,) for column in self._table.columns(span)))
        offsets -= offsets[0]
        return Window(span.ngrams.start, level_view(offsets, rest[0]), offsets, *rest)

    def _results(self, window: Window, first: int, probes: Column) -> list[np.ndarray]:
        histories, *batch = unpack_questions(np.asarray(probes), first)
        of_histories, *of_ngrams = self._match(window, histories, Batch(*batch))
        return [take(of_histories, batch[1]), *of_ngrams]

    def _result_rows(self, window: Window, first: int, probes: Column) -> np.ndarray:
        return side_by_side(list(map(_as_words, self._results(window, first, probes)))).ravel()

    def _fetch(self, results: Column, cuts: Sequence[Span], sizes: np.ndarray) -> Iterator[Probe]:
        """The results lie window by window, and within a window batch by batch."""
        width, totals = self._fields[-1], sizes.sum(axis=0)
        starts = width * (totals.cumsum() - totals)
        for span, own in zip(cuts, sizes, strict=True):
            stops = starts + width * own
            yield partial(self._restore, span, _picked(results, starts.tolist(), stops.tolist()))
            starts = stops

    def _restore(self, span: Span, results: Column, batch: Batch) -> list[np.ndarray]:
        rows, places = np.asarray(results).reshape(-1, self._fields[-1]), self._route(span, batch)[1]
        repeated, *of_ngrams = (
            take_rows(rows[:, start:stop], places).view(blank.dtype).reshape(len(places), *blank.shape[1:])
            for blank, (start, stop) in zip(self._blanks, pairwise(self._fields), strict=True)
        )
        return [take(repeated, batch.offsets[:-1]), *of_ngrams]


def _as_words(array: np.ndarray) -> np.ndarray:
    """Each of its rows as a row of uint32."""
    return (array if array.ndim == 2 else array[:, None]).view(np.uint32)


def _runs(sizes: np.ndarray, most: int) -> Iterator[slice]:
    """Join pieces of these sizes into runs of up to `most`. No piece is cut, so neither is any history."""
    start = stop = 0
    for size in sizes.tolist():
        if stop > start and stop + size - start > most:
            yield slice(start, stop)
            start = stop
        stop += size
    yield slice(start, stop)
