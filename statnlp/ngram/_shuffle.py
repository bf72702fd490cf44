"""Shuffles: each task groups its output by destination, and each destination reads its part of every output."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from statnlp.storage._columns import Column, concatenate
from statnlp.storage._workspace import Workspace


class Shuffled:
    """Runs tasks that return (bounds, *arrays), where rows bounds[d] to bounds[d + 1] go to destination d.

    `capacity` is the number of rows, and a row is `width` items of each array.
    """

    def __init__(
        self,
        workspace: Workspace,
        task: Callable[..., Any],
        jobs: Iterable[tuple[Any, ...]],
        dtypes: Sequence[Any],
        capacity: int,
        width: int = 1,
        advance: Callable[[float], None] = lambda _: None,
    ) -> None:
        builders = [workspace.builder(dtype, capacity * width) for dtype in dtypes]
        bounds = []
        for piece_bounds, *arrays in workspace.map(task, jobs):
            bounds.append(np.asarray(piece_bounds) * width + len(builders[0]))
            for builder, array in zip(builders, arrays, strict=True):
                builder.append(array)
            advance(len(arrays[0]) // width)
        self.columns = [builder.finish() for builder in builders]
        self.bounds = np.array(bounds)  # for each source, where each destination's items start

    def received(self, destination: int) -> list[Column]:
        """Each column's items for one destination, source by source."""
        starts, stops = self.bounds[:, destination : destination + 2].T.tolist()
        return [picked(column, starts, stops) for column in self.columns]


def picked(column: Column, starts: list[int], stops: list[int]) -> Column:
    pieces = (column[start:stop] for start, stop in zip(starts, stops, strict=True) if start < stop)
    return concatenate(pieces, column.dtype)
