"""Where a job's tasks run and where its columns live, within a memory budget."""

import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from statnlp._runtime.columns import Column, FilePart, RangePart, chunks
from statnlp._runtime.input import PathLike, keeper
from statnlp._runtime.machine import MIB, format_size, release_freed_memory, resident_bytes
from statnlp._runtime.spilling import ColumnBuilder, MemoryPool, Scratch, WriteBehindQueue
from statnlp._runtime.terminal import Progress
from statnlp._runtime.threads import map_in_order, thread_count, tuning
from statnlp.errors import MemoryLimitError

T = TypeVar("T")

_OVERHEAD = 28 * MIB  # output buffers, compression, and code that is yet to be loaded
_LEAST_THREAD_BYTES = 12 * MIB
_LEAST_SHUFFLE_BYTES = 256 * MIB
_ROW_BYTES = 64  # what a streaming task may use for each n-gram


class Workspace:
    """Runs tasks on threads. Without a `budget`, which is in bytes for the whole process, nothing spills.

    A task is a module-level function of columns and small values. It reads its columns with `np.asarray`,
    and returns arrays and small values, alone or in tuples and lists. Its result must not depend on how the
    work was cut into tasks. Returned arrays may reach the caller as columns.

    The budget is shared between the vocabulary, the tasks under way, and a spare part. Columns stay in
    memory while they leave enough of the spare part for a shuffle.
    """

    is_local = True
    is_strict = False  # whether the user chose the budget; if not, work that cannot spill takes its chance
    has_default_budget = False  # The command may then have no -S to advise.
    later_stage = ""  # work whose need is not known until the stages before it are done
    most_thread_bytes = 64 * MIB

    def __init__(
        self,
        threads: int | None = None,
        progress: bool = False,
        budget: int | None = None,
        temp_dir: PathLike | None = None,
    ) -> None:
        self.tuning = tuning()
        self.most_rows = self.tuning.task_rows if self.is_local else self.tuning.worker_rows
        self._asked_threads = thread_count(threads)
        self.progress = Progress(progress)
        self.scratch = Scratch(temp_dir)
        self._has_budget, self._budget = budget is not None, budget or 2**62
        self._running: weakref.WeakSet[Generator[Any, None, None]] = weakref.WeakSet()
        self._builders: weakref.WeakSet[ColumnBuilder] = weakref.WeakSet()
        self._allowance = MemoryPool(0)
        self.plan()
        if temp_dir is not None:
            _ = self.scratch.folder  # Refuses a bad folder before the work starts.

    def plan(self) -> None:
        """Share out what the process does not hold yet. Call it again if much is loaded before any task.

        If that is too little, the first `reserve` fails: only its caller can work out what would do.
        """
        self._needs: dict[str, int] = {}
        self._fixed = resident_bytes() + _OVERHEAD if self._has_budget else 0
        free = self._budget - self._fixed
        self._task_bytes = max(_LEAST_THREAD_BYTES, min(free // 4, self._most_task_bytes))
        self.threads = min(self._asked_threads, self._task_bytes // _LEAST_THREAD_BYTES)
        self._spare = self._reserved = self._allowance.limit = 0
        self._backlog = WriteBehindQueue(self._task_bytes // 4 if self.threads > 1 else 0)
        self.reserve(0)

    @property
    def _most_task_bytes(self) -> int:
        return self._asked_threads * self.most_thread_bytes

    def __enter__(self) -> "Workspace":
        self._outer_keeper = keeper.get()
        if self._has_budget:
            keeper.set(self._set_aside)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        keeper.set(self._outer_keeper)
        try:
            for results in list(self._running):
                results.close()
        finally:
            self.scratch.remove()
        if kind is not None and issubclass(kind, MemoryError) and not issubclass(kind, MemoryLimitError):
            is_chosen = self._has_budget and not self.has_default_budget
            remedy = "set a lower budget with -S/--memory (memory=)" if is_chosen else "free some"
            raise MemoryLimitError(f"out of memory; {remedy}") from None

    def reserve(self, size: int) -> bool:
        """Set `size` bytes aside for the vocabulary, in place of the last amount. False if too many."""
        spare = self._budget - self._fixed - self._task_bytes - sum(self._needs.values()) - size
        if 0 <= spare < self._allowance.held:
            for builder in list(self._builders):
                builder.evict()
        if spare < self._allowance.held:
            return False
        self._spare, self._reserved = spare, size
        self._allowance.limit = min(self._column_limit(spare), self.tuning.column_bytes)
        return True

    def _set_aside(self, kind: str, size: int, what: str, eventually: int) -> None:
        """What a reader's call of `need` does."""
        before = self._needs.get(kind, 0)
        if size > before:
            self._needs[kind] = size
            if not self.reserve(self._reserved):
                self._needs[kind] = before
                needed = self._enough_for(self._reserved + eventually - before)
                raise self._refusal(what, f"at least {needed}, plus 250 bytes for each distinct word")

    def _column_limit(self, spare: int) -> int:
        return max(spare // 64, spare - max(_LEAST_SHUFFLE_BYTES, spare // 4))

    def expect(self, size: int) -> None:
        """Columns of `size` bytes are coming. If they cannot stay, look-up tables get the memory."""
        if size > self._allowance.limit:
            self._allowance.limit = min(self._allowance.limit, self._spare // 64)

    def too_small(self, size: int, what: str, is_last: bool = False) -> MemoryLimitError:
        """The error for a budget in which `size` bytes could not be reserved. `is_last`: by `later_stage`."""
        enough = self._enough_for(size)
        if self.later_stage and not is_last:
            return self._refusal(what, f"at least {enough}, and {self.later_stage} may need more")
        return self._refusal(what, f"{enough} will do")

    def _enough_for(self, size: int) -> str:
        size += sum(self._needs.values()) + self._allowance.held
        tasks = max(_LEAST_THREAD_BYTES, min(size // 3, self._most_task_bytes))  # a quarter of the two
        return format_size(self._fixed + 1.1 * (size + tasks) + 4 * MIB)

    def _refusal(self, what: str, need: str) -> MemoryLimitError:
        if self._budget < self._fixed + self._task_bytes:
            what = f"this process, with {what}"
        budget = format_size(self._budget)
        if self.has_default_budget:
            return MemoryLimitError(f"the {budget} of memory that is free is too small for {what} ({need})")
        remedy = f"must be {need}" if need.startswith("at least") else need
        return MemoryLimitError(
            f"a memory budget of {budget} is too small for {what}; -S/--memory (memory=) {remedy}"
        )

    def rows(self, row_bytes: int = _ROW_BYTES) -> int:
        """How many items a streaming task takes, if it uses `row_bytes` for each."""
        return max(1, min(self.most_rows, self._task_bytes // self._slots // row_bytes))

    def shuffle_rows(self, total: int, row_bytes: int, tasks: int = 32) -> int:
        """How many of `total` items a task takes in a shuffle, where each task sends to all others."""
        room = self._task_bytes + self._spare - max(self._allowance.limit, self._allowance.held)
        wanted = max(self.most_rows, min(total // tasks, 32 * self.most_rows), total // 4096)
        return max(1, min(wanted, room // self._slots // row_bytes, 2**30))

    def window_rows(self, row_bytes: int) -> int:
        """How many rows of a table one stage may hold for all its tasks, which must then be light."""
        room = self._spare - max(self._allowance.limit, self._allowance.held) + self._task_bytes // 4
        return max(self.rows(row_bytes), min(room, self.tuning.table_bytes) // row_bytes)

    @property
    def _slots(self) -> int:
        return 2 * self.threads + 1

    def map(self, task: Callable[..., T], jobs: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """Yield `task(*job)` for each job, in order."""
        results = self._run(task, jobs)
        self._running.add(results)
        return results

    def _run(self, task: Callable[..., T], jobs: Iterable[tuple[Any, ...]]) -> Generator[T, None, None]:
        def work(*job: Any) -> T:
            self._backlog.work()
            return task(*job)

        yield from map_in_order(work, jobs, self.threads)
        if self._spare < 4 * _LEAST_SHUFFLE_BYTES or self._allowance.held > self._allowance.limit // 2:
            release_freed_memory()  # The budget is tight, and the next stage will take buffers of its own.

    def builder(self, dtype: Any, capacity: int) -> ColumnBuilder:
        builder = ColumnBuilder(dtype, capacity, self._allowance, self.scratch, self._backlog)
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
        return 2 * size <= self._allowance.limit - self._allowance.held

    @contextmanager
    def borrowing(self, size: int, what: str) -> Iterator[None]:
        """Set `size` more bytes aside for a while, or refuse the budget as too small for `what`."""

        def reserve(total: int) -> None:
            if not self.reserve(total):  # Other stages may need more, so no budget is promised to do.
                raise self._refusal(what, f"at least {self._enough_for(total)}")

        before = self._reserved
        reserve(before + size)
        yield
        if self._has_budget:
            release_freed_memory()
        reserve(before)

    def could_hold(self, size: int) -> bool:
        """Whether `size` bytes would fit if no column were in memory."""
        return size < self._spare

    def zeros(self, size: int, dtype: Any) -> np.ndarray | None:
        """An array that all tasks can use at once, for the length of one stage; None if there is no room."""
        room = min(self._spare - self._allowance.held, self.tuning.table_bytes)
        if not self.is_local or size * np.dtype(dtype).itemsize >= room:
            return None
        array = self._allowance.allocate(size, dtype)
        return array if self._allowance.charge(array, size, self._spare) else None

    def resident(self, *columns: Column) -> list[np.ndarray] | None:
        """The columns as arrays that all tasks can read, for the length of one stage; None if too large."""
        arrays = [c if isinstance(c, np.ndarray) else self.zeros(len(c), c.dtype) for c in columns]
        if not self.is_local or any(array is None for array in arrays):
            return None
        for column, array in zip(columns, arrays, strict=True):
            if not isinstance(column, np.ndarray):
                column.read_into(array)  # type: ignore[arg-type]
        return arrays  # type: ignore[return-value]

    def outliving(self, column: Column) -> Column:
        """A column that needs the temporary folder no longer: what lies there is mapped, as one array."""
        if isinstance(column, np.ndarray) or all(isinstance(part, RangePart) for part in column.parts):
            return column
        part = column.parts[0]
        is_one_file = len(column.parts) == 1 and isinstance(part, FilePart)
        if not (is_one_file and isinstance(part, FilePart) and part.dtype == column.dtype and not part.bias):
            builder = ColumnBuilder(column.dtype, 0, MemoryPool(0), self.scratch, WriteBehindQueue())
            for chunk in chunks(column):
                builder.append(chunk)
            part = builder.finish().parts[0]  # type: ignore[union-attr]
        return part.mapped()  # type: ignore[union-attr]

    def keep(self, array: np.ndarray) -> Column:
        """An array from `zeros`, as a column that may outlast its stage."""
        return array if self._allowance.held <= self._allowance.limit else self.copy(array)

    def copy(self, column: Column) -> Column:
        """A column that keeps no larger array alive."""
        copied = self.builder(column.dtype, len(column))
        copied.append(column)
        return copied.finish()
