"""A workspace whose tasks run on a Dask cluster or on any other executor.

Every column lives in the shared temporary folder, so only file names and positions travel with a task and
its result. A task writes under names of its own, which makes it safe to run again when a worker dies.
"""

import os
import pickle
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from typing import Any, TypeVar

import numpy as np

from statnlp._runtime.columns import Column, FilePart, Parts, concatenate, parts_of
from statnlp._runtime.input import PathLike
from statnlp._runtime.lazy import imported
from statnlp._runtime.spilling import ScratchFile, new_path, write_part
from statnlp._runtime.threads import FlushTest, Tuning, submit_in_order, submit_unordered, tuned, wait_for_any
from statnlp._runtime.workspace import Workspace
from statnlp._version import __version__
from statnlp.errors import FileError, OptionError, StatNLPError, _warn

T = TypeVar("T")

_POLL_SECONDS = 0.2
_PARTING_SECONDS = 2.0  # A cluster that is shutting down fails its tasks before it closes its connections.
_IDLE_SECONDS = 5.0
MEMORY_LIMIT_REMEDY = (
    "Dask counts a mapped model against every worker, and pauses or kills them, "
    "so start them with --memory-limit 0 (memory_limit=0)"
)


class ClusterWorkspace(Workspace):
    is_local = False
    most_thread_bytes = 1 << 29

    def __init__(
        self,
        executor: Any,
        progress: bool,
        budget: int | str | None,
        temp_dir: PathLike | None,
        *,
        spills: bool = False,
    ) -> None:
        self._dask = DaskExecutor(executor) if hasattr(executor, "get_executor") else None
        self._executor = self._dask or executor
        if not isinstance(self._executor, Executor):
            raise OptionError(
                f"`executor` must be a Dask Client or a concurrent.futures.Executor, not {executor!r}"
            )
        # Threads of this process share its budget. A worker has one of its own for each task.
        threads = self._width() if isinstance(executor, ThreadPoolExecutor) else 1
        super().__init__(threads, progress, budget, temp_dir, spills=spills)
        self._wait_for = self._dask.wait_for_any if self._dask else wait_for_any

    def _width(self) -> int:
        if self._dask:
            return max(1, self._dask.width())
        return getattr(self._executor, "_max_workers", None) or os.cpu_count() or 1

    def _column_limit(self, spare: int) -> int:
        return 0

    def _map(
        self,
        task: Callable[..., T],
        jobs: Iterable[tuple[Any, ...]],
        fetch: bool,
        flush_after: FlushTest | None,
    ) -> Generator[T, None, None]:
        under_way: dict[int, tuple[Any, ...]] = {}
        calls = self._calls(task, jobs, fetch, under_way)
        flush = flush_after and (lambda *_: flush_after(*under_way[max(under_way)]))
        results = submit_in_order(self._executor, _work, calls, self._ahead(), self._wait_for, flush)
        with closing(results), self._explaining_failures():
            for number, result in enumerate(results):
                del under_way[number]
                yield _received(result, fetch)

    def _map_unordered(
        self, task: Callable[..., T], jobs: Iterable[tuple[Any, ...]]
    ) -> Generator[tuple[int, T], None, None]:
        under_way: dict[int, tuple[Any, ...]] = {}
        calls = self._calls(task, jobs, True, under_way)
        results = submit_unordered(self._executor, _work, calls, self._ahead(), self._wait_for)
        with closing(results), self._explaining_failures():
            for number, result in results:
                del under_way[number]
                yield number, _received(result, fetch=True)

    def _calls(
        self,
        task: Callable[..., Any],
        jobs: Iterable[tuple[Any, ...]],
        fetch: bool,
        under_way: dict[int, Any],
    ) -> Iterator[tuple[Any, ...]]:
        """The arguments of `_work`. A job stays `under_way` to keep its columns' files alive."""
        folder = self.scratch.folder
        for number, job in enumerate(jobs):
            under_way[number] = job
            # Pickled here, since Dask would search the arguments and rebuild their containers.
            yield __version__, folder, pickle.dumps((task, job, fetch, tuple(self.tuning)))

    def _ahead(self) -> int:
        return self.threads if isinstance(self._executor, ThreadPoolExecutor) else 4 * self._width()

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except StatNLPError:
            raise
        except Exception as error:
            if self._dask:
                self._dask.check(_PARTING_SECONDS)
            if type(error).__module__.split(".")[0] not in ("distributed", "concurrent"):
                raise
            memory = "as much memory as `memory` gives" if self.has_chosen_budget else "enough memory"
            raise StatNLPError(
                f"the executor could not finish a task ({type(error).__name__}: {error}); "
                f"check that its workers are running, and that each has {memory}"
                + (f". {MEMORY_LIMIT_REMEDY}" if self._dask else "")
            ) from error

    def share(self, column: Column) -> Column:
        shared = [
            _adopted(stored(part, self.scratch.folder))
            if isinstance(part, np.ndarray)
            else Parts([part], column.dtype)
            for part in parts_of(column)
        ]
        return concatenate(shared, column.dtype)


class _NewPath(str):
    """The path of a file that no column owns yet."""


def stored(array: np.ndarray, folder: str) -> Column:
    """The array, in a new file of the temporary folder."""
    return Parts([write_part(_NewPath(new_path(folder)), 0, array)], array.dtype) if len(array) else array


def _work(version: str, folder: str, call: bytes) -> bytes:
    if version != __version__:
        raise StatNLPError(
            f"a worker has statnlp {__version__} and the client {version}; install the same on both"
        )
    if not os.path.isdir(folder):
        raise FileError(
            f"a worker cannot see the temporary folder {folder}; "
            "choose one on a shared file system with `temp_dir`"
        )
    task, job, fetch, sizes = pickle.loads(call)
    with tuned(**Tuning(*sizes)._asdict()):
        result = task(*job)
    if fetch:  # Large results are quicker through the folder than through the scheduler.
        result = np.frombuffer(pickle.dumps(result, pickle.HIGHEST_PROTOCOL), np.uint8)
    result = _convert(result, lambda item: stored(item, folder) if isinstance(item, np.ndarray) else item)
    return pickle.dumps(result)


def _received(result: bytes, fetch: bool) -> Any:
    """What `_work` returned, as the caller gets it."""
    value = _convert(pickle.loads(result), _adopted)
    return pickle.loads(np.asarray(value).data) if fetch else value


def _adopted(column: Column) -> Column:
    """A column in new files, which are now deleted along with it."""
    if isinstance(column, Parts):
        column.parts = [
            part._replace(path=ScratchFile(str(part.path)))
            if isinstance(part, FilePart) and isinstance(part.path, _NewPath)
            else part
            for part in column.parts
        ]
    return column


def _convert(value: Any, convert: Callable[[Column], Column]) -> Any:
    """Apply `convert` to each column in nested tuples and lists."""
    if isinstance(value, Parts) or (isinstance(value, np.ndarray) and value.ndim == 1):
        return convert(value)
    if isinstance(value, list | tuple):
        items = [_convert(item, convert) for item in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    return value


class DaskExecutor(Executor):
    """The futures of Dask's own executor never resolve if fetching their result fails."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._has_warned = self._has_warned_of_pause = False

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        self.check()
        # A pure task that is repeated would be answered from Dask's cache, with files that are gone.
        task = self._client.submit(function, *arguments, pure=False, **keywords)
        return self._in_its_loop(lambda: task)

    def width(self) -> int:
        """The workers' threads."""
        threads = sum(self._answer(self._client.nthreads).values())
        if not threads and not self._has_warned:
            self.check(_PARTING_SECONDS)
            self._has_warned = True
            address = self._client.scheduler.address
            _warn(f"the scheduler at {address} has no workers; waiting for 'dask worker {address}'")
        return threads

    def wait_for_any(self, futures: list[Future[Any]]) -> None:
        asked = time.monotonic()
        while not any(map(Future.done, futures)) and not wait(futures, _POLL_SECONDS, FIRST_COMPLETED).done:
            self.check()
            if time.monotonic() - asked > _IDLE_SECONDS:
                self.width()  # Warns if the workers have left.
                self._warn_if_paused()
                asked = time.monotonic()

    def _warn_if_paused(self) -> None:
        """Workers that are paused for a model's sake never go on."""
        if not self._has_warned_of_pause and self.width() and not self._answer(self._running_threads):
            self._has_warned_of_pause = True
            _warn(f"waiting for workers that are all paused. {MEMORY_LIMIT_REMEDY}")

    def _running_threads(self) -> Any:
        return self._client.scheduler.ncores_running()

    def _answer(self, question: Callable[[], Any]) -> Any:
        self.check()
        answer = self._in_its_loop(question)
        while not wait([answer], _POLL_SECONDS).done:
            self.check()
        if answer.exception():
            self.check(_PARTING_SECONDS)
        return answer.result()

    def check(self, patience: float = 0) -> None:
        """Raise if the scheduler has gone, or goes within `patience` seconds."""
        deadline = time.monotonic() + patience
        while self._client.status == "running":
            if time.monotonic() >= deadline:
                return
            time.sleep(_POLL_SECONDS / 4)
        raise StatNLPError("the Dask scheduler has gone away; start the cluster again, and repeat the run")

    def _in_its_loop(self, awaitable: Callable[[], Any]) -> Future[Any]:
        async def outcome() -> Any:
            return await awaitable()

        return imported("asyncio").run_coroutine_threadsafe(outcome(), self._client.loop.asyncio_loop)
