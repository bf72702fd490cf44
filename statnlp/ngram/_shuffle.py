"""Shuffles: each task groups its output by destination, and each destination reads its part of all."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from statnlp._parallel import ranges
from statnlp.storage._columns import Column, concatenate
from statnlp.storage._workspace import Workspace

_GROUPS = 8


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
                yield [picked(column, (stop - size).tolist(), stop.tolist()) for column in columns]


def picked(column: Column, starts: list[int], stops: list[int]) -> Column:
    pieces = (column[start:stop] for start, stop in zip(starts, stops, strict=True) if start < stop)
    return concatenate(pieces, column.dtype)
