"""Running work on threads, with results that do not depend on their number or on the sizes of the tasks."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from itertools import chain, islice
from threading import Event
from typing import Any, NamedTuple, TypeVar

from statnlp._runtime.machine import cpu_quota
from statnlp.errors import MemoryLimitError, whole_number

T = TypeVar("T")

# Called with a job. True if a pipe's writer paused after it, perhaps to wait for the results.
FlushTest = Callable[..., bool]

_MOST_THREADS = 1024
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)  # see `submit_unordered`


def thread_count(threads: int | None) -> int:
    """The number of threads to use: by default, the CPUs that this process may run on and keep busy."""
    if threads is None:
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min(cpus, cpu_quota() or cpus)
    return min(whole_number("threads", threads, 1), _MOST_THREADS)


def ranges(size: int, step: int) -> list[tuple[int, int]]:
    """Consecutive (start, stop) pairs of at most `step` items that cover `size`."""
    return [(start, min(start + step, size)) for start in range(0, size, step)]


def submit(executor: Executor, function: Callable[..., T], *arguments: Any) -> Future[T]:
    """As `executor.submit`, with a clear error where there is no room for a thread's stack."""
    try:
        if isinstance(executor, ThreadPoolExecutor):  # A thread would not inherit the caller's tuning.
            return executor.submit(copy_context().run, function, *arguments)
        return executor.submit(function, *arguments)
    except RuntimeError as error:
        if "start new thread" not in str(error):
            raise
        raise MemoryLimitError("out of memory for another thread; free some, or lower `threads`") from None


def map_in_order(
    function: Callable[..., T],
    jobs: Iterable[tuple[Any, ...]],
    threads: int | None,
    flush_after: FlushTest | None = None,
) -> Generator[T, None, None]:
    """Yield `function(*job)` for each job in order. The threads end with the call, so `fork` stays safe."""
    count, jobs = thread_count(threads), _until_abandoned(jobs) if _abandoned.get() else iter(jobs)
    first = list(islice(jobs, 1 if count > 1 else 0))
    while first and flush_after and flush_after(*first[0]):
        yield function(*first.pop())
        first += islice(jobs, 1)
    first += islice(jobs, len(first))
    if len(first) < 2:
        yield from (function(*job) for job in chain(first, jobs))
        return
    with ThreadPoolExecutor(count, thread_name_prefix="statnlp") as pool:
        yield from submit_in_order(pool, function, chain(first, jobs), 2 * count, flush_after=flush_after)


def map_unordered(
    function: Callable[..., T], jobs: Iterable[tuple[Any, ...]], threads: int
) -> Generator[tuple[int, T], None, None]:
    """`submit_unordered` on threads of its own."""
    with ThreadPoolExecutor(threads, thread_name_prefix="statnlp") as pool:
        yield from submit_unordered(pool, function, jobs, 2 * threads)


class Team:
    """Threads that stay for many steps which take milliseconds: too few to start threads for each."""

    def __init__(self, threads: int | None) -> None:
        self.size = thread_count(threads)
        self._pool = ThreadPoolExecutor(self.size, thread_name_prefix="statnlp")

    def __enter__(self) -> "Team":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def run(self, kernel: Callable[..., None], rows: Any, *arguments: Any) -> None:
        """Call a kernel on every thread, this one too. They claim the `chunks` of `rows` by a counter."""
        job = (memoryview(bytearray(8)).cast("q"), rows, *arguments)
        others = [submit(self._pool, kernel, *job) for _ in range(min(self.size, rows.chunks) - 1)]
        kernel(*job)
        for other in others:
            if not other.cancel():
                other.result()


def _until_abandoned(jobs: Iterable[T]) -> Iterator[T]:
    for job in jobs:
        stop_if_abandoned()
        yield job


def wait_for_any(futures: Iterable[Future[Any]]) -> None:
    wait(futures, return_when=FIRST_COMPLETED)


def submit_in_order(
    executor: Executor,
    function: Callable[..., T],
    jobs: Iterable[tuple[Any, ...]],
    ahead: int,
    wait_for: Callable[[list[Future[T]]], None] | None = None,
    flush_after: FlushTest | None = None,
) -> Generator[T, None, None]:
    """Yield `function(*job)` for each job in order, with at most `ahead` jobs under way or uncollected."""
    pending: deque[Future[T]] = deque()

    def oldest() -> T:
        wait_for([pending[0]]) if wait_for else pending[0].exception()
        return pending.popleft().result()

    try:
        for job in jobs:
            pending.append(submit(executor, function, *job))
            most = 1 if flush_after and flush_after(*job) else ahead
            del job
            while len(pending) >= most:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        wait([future for future in pending if not future.cancel()])


def submit_unordered(
    executor: Executor,
    function: Callable[..., T],
    jobs: Iterable[tuple[Any, ...]],
    ahead: int,
    wait_for: Callable[[list[Future[T]]], None] = wait_for_any,
) -> Generator[tuple[int, T], None, None]:
    """Yield each job's number and `function(*job)` as they finish, with at most `ahead` jobs under way.

    Neither Ctrl-C nor an error should wait for long tasks. Those that run on threads of this process then
    stop at the next job of any `map_in_order` within them.
    """
    numbered, pending, abandoned = enumerate(jobs), dict[Future[T], int](), Event()
    if isinstance(executor, ThreadPoolExecutor):
        function = partial(_abandonable, abandoned, function)
    try:
        while True:
            for number, job in islice(numbered, ahead - len(pending)):
                pending[submit(executor, function, *job)] = number
            if not pending:
                return
            wait_for(list(pending))
            for future in [future for future in pending if future.done()]:
                yield pending.pop(future), future.result()
    finally:
        abandoned.set()
        wait([future for future in pending if not future.cancel()])


def stop_if_abandoned() -> None:
    """For a long task of `map_unordered` to call now and then, so that Ctrl-C need not wait for it."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError


def _abandonable(abandoned: Event, function: Callable[..., T], *job: Any) -> T:
    _abandoned.set(abandoned)  # in the task's own copy of the context
    return function(*job)


class Tuning(NamedTuple):
    task_rows: int = 1 << 17  # few enough for a task's arrays to stay in cache
    worker_rows: int = 1 << 21  # enough work to be worth a round trip
    worker_block_bytes: int = 1 << 23  # of text to score, likewise
    column_bytes: int = 2**62  # the most that columns hold in memory, whatever the budget
    table_bytes: int = 2**62  # the largest array that tasks share; past it, look-ups become shuffles
    narrow_limit: int = 2**32 - 1  # counts and indexes below this take 32 bits
    shard_tokens: int = 1 << 16  # few enough to distribute in cache
    distributed_tokens: int = 2**62  # a longer text is counted by sorting, whatever the budget
    merged_words: int = 1 << 14  # few enough to sort in cache
    arpa_block_bytes: int = 1 << 20
    checksum_bytes: int = 1 << 24  # of a file, summed by one task
    bucket_ngrams: int = 1 << 14  # few enough to sort in cache
    anchor_ngrams: int = 1 << 17  # few enough to search in cache
    document_batch_characters: int = 1 << 19
    posterior_bytes: int = 4 << 20  # of the documents in one step over many classes; they stay in cache
    trial_tokens: int = 1 << 15  # scored by one task of `compare`

    # These bound memory by sampling, so they alone bear on results.
    sample_block_bytes: int = 1 << 16  # of the text from which the cut-offs of `buckets` are taken
    ranked_documents: int = 1 << 21  # past this many, the limit of `keep` comes from a random sample
    sample_tokens: int = 1 << 18  # of held-out text
    resampled_groups: int = 50_000  # past this many sentences, neighbours are resampled together
    sample_documents: int = 1 << 16  # on which clusters are searched for, if they come from files
    sample_entries: int = 1 << 22  # the most non-zero counts in that sample


_current = ContextVar("tuning", default=Tuning())  # noqa: B039 (a tuple cannot change)


def tuning() -> Tuning:
    return _current.get()


@contextmanager
def tuned(**sizes: int) -> Iterator[None]:
    """Use these sizes for the work begun within, and for its tasks on threads and workers."""
    token = _current.set(tuning()._replace(**sizes))
    try:
        yield
    finally:
        _current.reset(token)
