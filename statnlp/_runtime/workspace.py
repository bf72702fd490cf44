"""Where a job's tasks run and where its columns live, within a memory budget."""

import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import numpy as np

from statnlp._runtime.columns import Column, FilePart, RangePart, chunks
from statnlp._runtime.input import PathLike
from statnlp._runtime.machine import (
    MIB,
    enclosing_claim,
    format_size,
    parse_budget,
    release_freed_memory,
    resident_bytes,
)
from statnlp._runtime.spilling import ColumnBuilder, MemoryPool, Scratch, WriteBehindQueue
from statnlp._runtime.terminal import Progress
from statnlp._runtime.threads import FlushTest, map_in_order, map_unordered, thread_count, tuning
from statnlp.errors import MemoryLimitError

T = TypeVar("T")

_OVERHEAD = 28 * MIB  # output buffers, compression, and code that is yet to be loaded
_LEAST_THREAD_BYTES = 12 * MIB
_LEAST_SHUFFLE_BYTES = 256 * MIB
_ROW_BYTES = 64  # what a streaming task may use for each n-gram
_RULE_OF_THUMB = "as a rule, allow 100M and 250 to 400 bytes for each distinct word"


class Workspace:
    """Runs tasks on threads, and keeps the whole process within a budget by spilling columns to disk.

    `budget` is what the user gave as `memory`. If that is None, a workspace that `spills` takes the default
    budget, and any other has no limit.

    A task is a module-level function of columns and small values. It reads its columns with `np.asarray`,
    and returns arrays and small values, alone or in tuples and lists. Its result must not depend on how the
    work was cut into tasks.

    The budget is shared between the claims, the tasks under way, and a spare part. Columns stay in memory
    while they leave enough of the spare part for a shuffle.
    """

    is_local = True
    most_thread_bytes = 64 * MIB

    def __init__(
        self,
        threads: int | None = None,
        progress: bool = False,
        budget: int | str | None = None,
        temp_dir: PathLike | None = None,
        *,
        spills: bool = False,
    ) -> None:
        # Work that cannot spill is refused if it would pass a chosen budget. Otherwise it takes its chance.
        self.has_chosen_budget = budget is not None
        self._has_budget = spills or self.has_chosen_budget
        self._budget = parse_budget(budget) if self._has_budget else 2**62
        self._fixed = resident_bytes() + _OVERHEAD if self._has_budget else 0
        threads = thread_count(threads)
        self._most_task_bytes = threads * self.most_thread_bytes
        free = self._budget - self._fixed
        self._task_bytes = max(_LEAST_THREAD_BYTES, min(free // 4, self._most_task_bytes))
        self.threads = min(threads, self._task_bytes // _LEAST_THREAD_BYTES)
        self.tuning = tuning()
        self.most_rows = self.tuning.task_rows if self.is_local else self.tuning.worker_rows
        self.progress = Progress(progress)
        self.scratch = Scratch(temp_dir)
        self._claims: dict[str, int] = {}
        self.advice = _RULE_OF_THUMB  # follows the figure in a refusal
        self.grace = 0  # Claims up to this total are not refused, so that a job can learn all that it needs.
        self._foreseen: dict[str, int] = {}
        self._pool, self._spare = MemoryPool(0), 0
        self._writes = WriteBehindQueue(self._task_bytes // 4 if self.threads > 1 else 0)
        self._running: weakref.WeakSet[Generator[Any, None, None]] = weakref.WeakSet()
        self._builders: weakref.WeakSet[ColumnBuilder] = weakref.WeakSet()
        self._make_room(0)  # If the budget is too small already, the first claim says what for.
        if temp_dir is not None:
            _ = self.scratch.folder  # Refuses a bad folder before the work starts.

    def __enter__(self) -> "Workspace":
        if self._has_budget:
            self._outer_claim = enclosing_claim.get()
            enclosing_claim.set(self.claim)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._has_budget:
            enclosing_claim.set(self._outer_claim)
        try:
            for results in list(self._running):
                results.close()
        finally:
            self.scratch.remove()
        if kind is not None and issubclass(kind, MemoryError) and not issubclass(kind, MemoryLimitError):
            remedy = "free some; or set a budget with `memory`" if self._has_budget else "free some"
            if self.has_chosen_budget:
                remedy = "set a lower budget with `memory`"
            raise MemoryLimitError(f"out of memory; {remedy}") from None

    # Tasks

    def map(
        self,
        task: Callable[..., T],
        jobs: Iterable[tuple[Any, ...]],
        *,
        fetch: bool = False,
        flush_after: FlushTest | None = None,
    ) -> Generator[T, None, None]:
        """Yield `task(*job)` for each job, in order.

        Returned arrays may arrive as columns. With `fetch`, any result arrives as it was returned.
        Where `flush_after(*job)` is true, all results so far are yielded before another job is read.
        """
        return self._closed_on_exit(self._map(task, jobs, fetch, flush_after))

    def map_unordered(
        self, task: Callable[..., T], jobs: Iterable[tuple[Any, ...]]
    ) -> Generator[tuple[int, T], None, None]:
        """For long tasks: yield each job's number and its fetched result, as soon as it is done."""
        return self._closed_on_exit(self._map_unordered(task, jobs))

    def _closed_on_exit(self, results: Generator[T, None, None]) -> Generator[T, None, None]:
        self._running.add(results)
        return results

    def _map(
        self,
        task: Callable[..., T],
        jobs: Iterable[tuple[Any, ...]],
        fetch: bool,
        flush_after: FlushTest | None,
    ) -> Generator[T, None, None]:
        def work(*job: Any) -> T:
            self._writes.work()
            return task(*job)

        yield from map_in_order(work, jobs, self.threads, flush_after)
        if self._spare < 4 * _LEAST_SHUFFLE_BYTES or self._pool.held > self._pool.limit // 2:
            release_freed_memory()  # The budget is tight, and the next stage will take buffers of its own.

    def _map_unordered(
        self, task: Callable[..., T], jobs: Iterable[tuple[Any, ...]]
    ) -> Generator[tuple[int, T], None, None]:
        return map_unordered(task, jobs, self.threads)

    # The budget

    def claim(self, name: str, size: int, what: str = "") -> AbstractContextManager[None]:
        """Set `size` bytes aside before holding them, or refuse the budget as too small for `what` or `name`.

        Of the claims under one name, the largest counts. It lasts until `release`, or until the end of
        the `with` block if it opens one, or else for the rest of the job.
        """
        more = size - self._claims.get(name, 0)
        if more >= 0:
            if not self._make_room(more) and sum(self._claims.values()) + more > self.grace:
                raise self.too_small(more, what or name)
            self._claims[name] = size
        return self._releasing(name)

    def foresee(self, claims: dict[str, int]) -> None:
        """These bound all the claims to come, so a refusal can name a budget that is enough."""
        self._foreseen, self.grace, self.advice = claims, 0, "that is enough for the whole job"

    @contextmanager
    def _releasing(self, name: str) -> Iterator[None]:
        try:
            yield
        finally:
            self.release(name)

    def release(self, name: str) -> None:
        if self._claims.pop(name, 0):
            self._make_room(0)
            if self._has_budget:
                release_freed_memory()

    def _make_room(self, size: int) -> bool:
        """Leave columns only what the claims and `size` more bytes do not take. False if they hold more."""
        spare = self._budget - self._fixed - self._task_bytes - sum(self._claims.values()) - size
        if 0 <= spare < self._pool.held:
            for builder in list(self._builders):
                builder.evict()
        if spare < self._pool.held:
            return False
        self._spare = spare
        self._pool.limit = min(self._column_limit(spare), self.tuning.column_bytes)
        return True

    def _column_limit(self, spare: int) -> int:
        return max(spare // 64, spare - max(_LEAST_SHUFFLE_BYTES, spare // 4))

    def expect(self, size: int) -> None:
        """Columns of `size` bytes are coming. If they cannot stay, look-up tables get the memory."""
        if size > self._pool.limit:
            self._pool.limit = min(self._pool.limit, self._spare // 64)

    def too_small(self, size: int, what: str) -> MemoryLimitError:
        """The error for a budget that has no room for `size` more bytes."""
        size = max(size + sum(self._claims.values()), sum((self._claims | self._foreseen).values()))
        size += self._pool.held
        tasks = max(_LEAST_THREAD_BYTES, min(size // 3, self._most_task_bytes))  # a quarter of the two
        least, budget = format_size(self._fixed + 1.1 * (size + tasks) + 4 * MIB), format_size(self._budget)
        if self._budget < self._fixed + self._task_bytes:
            what = f"this process, with {what}"
        if self.has_chosen_budget:
            need = f"`memory` {'should' if self._foreseen else 'must'} be at least {least}"
            problem = f"a memory budget of {budget} is too small for {what}; {need}"
        else:  # The command may have no option for it.
            problem = (
                f"the {budget} of memory that is free is too small for {what}; it takes at least {least}"
            )
        return MemoryLimitError(f"{problem} ({self.advice})")

    def rows(self, row_bytes: int = _ROW_BYTES) -> int:
        """How many items a streaming task takes, if it uses `row_bytes` for each."""
        return max(1, min(self.most_rows, self._task_bytes // self._slots // row_bytes))

    def shuffle_rows(self, total: int, row_bytes: int, tasks: int = 32) -> int:
        """How many of `total` items a task takes in a shuffle, where each task sends to all others."""
        room = self._task_bytes + self._spare - max(self._pool.limit, self._pool.held)
        wanted = max(self.most_rows, min(total // tasks, 32 * self.most_rows), total // 4096)
        return max(1, min(wanted, room // self._slots // row_bytes, 2**30))

    def window_rows(self, row_bytes: int) -> int:
        """How many rows of a table one stage may hold for all its tasks, which must then be light."""
        room = self._spare - max(self._pool.limit, self._pool.held) + self._task_bytes // 4
        return max(self.rows(row_bytes), min(room, self.tuning.table_bytes) // row_bytes)

    @property
    def _slots(self) -> int:
        return 2 * self.threads + 1

    # Columns

    def builder(self, dtype: Any, capacity: int) -> ColumnBuilder:
        builder = ColumnBuilder(dtype, capacity, self._pool, self.scratch, self._writes)
        self._builders.add(builder)
        return builder

    def replacing(self, spent: Column) -> ColumnBuilder:
        """A builder of new values for `spent`, in its memory if it has any. Each is read before it goes."""
        builder = self.builder(spent.dtype, len(spent))
        builder.overwrite(spent)
        return builder

    def collect(
        self, task: Callable[..., Any], jobs: Iterable[tuple[Any, ...]], dtype: Any, size: int
    ) -> Column:
        """The column of all that the jobs return."""
        column = self.builder(dtype, size)
        for piece in self.map(task, jobs):
            column.append(piece)
        return column.finish()

    def share(self, column: Column) -> Column:
        """A column of the caller's, in a form that every task can read."""
        return column

    def is_roomy(self, size: int) -> bool:
        """Whether `size` more bytes would leave columns at least as much as that."""
        return 2 * size <= self._pool.limit - self._pool.held

    def has_room(self, size: int) -> bool:
        """Whether threads may share `size` more bytes, beside the columns that are in memory."""
        room = min(self._spare - self._pool.held, self.tuning.table_bytes, self.tuning.column_bytes)
        return self.is_local and size < room

    def could_hold(self, size: int) -> bool:
        """Whether `size` bytes would fit if no column were in memory."""
        return size < self._spare

    def zeros(self, size: int, dtype: Any) -> np.ndarray | None:
        """An array that all tasks can use at once, for the length of one stage; None if there is no room."""
        room = min(self._spare - self._pool.held, self.tuning.table_bytes)
        if not self.is_local or size * np.dtype(dtype).itemsize >= room:
            return None
        array = self._pool.allocate(size, dtype)
        return array if self._pool.charge(array, size, self._spare) else None

    def resident(self, *columns: Column) -> list[np.ndarray] | None:
        """The columns as arrays that all tasks can read, for the length of one stage; None if too large."""
        arrays = [c if isinstance(c, np.ndarray) else self.zeros(len(c), c.dtype) for c in columns]
        if not self.is_local or any(array is None for array in arrays):
            return None
        for column, array in zip(columns, arrays, strict=True):
            if not isinstance(column, np.ndarray):
                column.read_into(array)  # type: ignore[arg-type]
        return arrays  # type: ignore[return-value]

    def detach(self, column: Column) -> Column:
        """A column that needs the temporary folder no longer: what lies there is mapped, as one array."""
        if isinstance(column, np.ndarray) or all(isinstance(part, RangePart) for part in column.parts):
            return column
        part = column.parts[0]
        is_one_file = len(column.parts) == 1 and isinstance(part, FilePart)
        if not (is_one_file and isinstance(part, FilePart) and part.dtype == column.dtype and not part.bias):
            part = self.spilled(column).parts[0]  # type: ignore[union-attr]
        return part.mapped()  # type: ignore[union-attr]

    def spilled(self, column: Column) -> Column:
        """The column as one file in the temporary folder."""
        builder = ColumnBuilder(column.dtype, 0, MemoryPool(0), self.scratch, WriteBehindQueue())
        for chunk in chunks(column):
            builder.append(chunk)
        return builder.finish()

    def keep(self, array: np.ndarray) -> Column:
        """An array from `zeros`, as a column that may outlast its stage."""
        return array if self._pool.held <= self._pool.limit else self.copy(array)

    def copy(self, column: Column) -> Column:
        """A column that keeps no larger array alive."""
        copied = self.builder(column.dtype, len(column))
        copied.append(column)
        return copied.finish()
