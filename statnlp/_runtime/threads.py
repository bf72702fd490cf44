"""Running work on threads, with results that do not depend on their number or on the sizes of the tasks."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from itertools import chain, islice
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

from statnlp._runtime.machine import cpu_quota
from statnlp.errors import MemoryLimitError, OptionError

T = TypeVar("T")

_MOST_THREADS = 1024


def thread_count(threads: int | None) -> int:
    """The number of threads to use: by default, the CPUs that this process may run on and keep busy."""
    if threads is None:
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min(cpus, cpu_quota() or cpus)
    if not isinstance(threads, Integral) or threads < 1:
        raise OptionError(f"threads must be a whole number of at least 1, not {threads!r}")
    return min(int(threads), _MOST_THREADS)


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
        raise MemoryLimitError("out of memory for another thread; free some, or lower --threads") from None


def _pauses(job: tuple[Any, ...]) -> bool:
    """Whether it works on a block after which a pipe's writer paused, perhaps to wait for the results."""
    return bool(job) and getattr(job[0], "pauses", False) is True


def submit_in_order(
    executor: Executor,
    function: Callable[..., T],
    jobs: Iterable[tuple[Any, ...]],
    ahead: int,
    wait_for: Callable[[Future[T]], object] = Future.exception,
) -> Generator[T, None, None]:
    """Yield `function(*job)` for each job in order, with at most `ahead` jobs under way or uncollected."""
    pending: deque[Future[T]] = deque()
    try:
        for job in jobs:
            pending.append(submit(executor, function, *job))
            most = 1 if _pauses(job) else ahead
            del job
            while len(pending) >= most:
                wait_for(pending[0])
                yield pending.popleft().result()
        while pending:
            wait_for(pending[0])
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])


def map_in_order(
    function: Callable[..., T], jobs: Iterable[tuple[Any, ...]], threads: int | None
) -> Generator[T, None, None]:
    """Yield `function(*job)` for each job in order. The threads end with the call, so `fork` stays safe."""
    count = thread_count(threads)
    jobs = iter(jobs)
    first = list(islice(jobs, 1 if count > 1 else 0))
    while first and _pauses(first[0]):
        yield function(*first.pop())
        first += islice(jobs, 1)
    first += islice(jobs, len(first))
    if len(first) < 2:
        yield from (function(*job) for job in chain(first, jobs))
        return
    with ThreadPoolExecutor(count, thread_name_prefix="statnlp") as pool:
        yield from submit_in_order(pool, function, chain(first, jobs), 2 * count)


class Tuning(NamedTuple):
    task_rows: int = 1 << 17  # few enough for a task's arrays to stay in cache
    worker_rows: int = 1 << 21  # enough work to be worth a round trip
    worker_block_bytes: int = 1 << 23  # of text to score, likewise
    column_bytes: int = 2**62  # the most that columns hold in memory, whatever the budget
    table_bytes: int = 2**62  # the largest array that tasks share; past it, look-ups become shuffles
    narrow_limit: int = 2**32 - 1  # counts and indexes below this take 32 bits
    arpa_block_bytes: int = 1 << 20
    bucket_ngrams: int = 1 << 14  # few enough to sort in cache
    anchor_ngrams: int = 1 << 17  # few enough to search in cache
    document_batch_characters: int = 1 << 19
    posterior_bytes: int = (
        4 << 20
    )  # of the documents that one step over many classes takes; they stay in cache
    trial_tokens: int = 1 << 15  # scored by one task of `compare`

    # These bound memory by sampling, so they alone bear on results.
    sample_block_bytes: int = 1 << 16  # of the text from which `score --buckets` takes its cut-offs
    ranked_documents: int = 1 << 21  # past this many, `score --keep` finds its limit from a random sample
    sample_tokens: int = 1 << 18  # of held-out text
    resampled_groups: int = 50_000  # past this many sentences, neighbours are resampled together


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
