"""Jobs that need a process of their own: `python -m benchmarks.probes NAME ARGUMENT...` prints JSON."""

import contextlib
import fcntl
import heapq
import json
import logging
import mmap
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from unittest import mock

from .measure import read_through, time_in_turns, timed

_BLOCK = 1 << 22
_REPEATS = 5


def stages(*arguments: str) -> dict[str, float]:
    """Run a statnlp command, and return the seconds that it logs for each stage."""
    seconds: dict[str, float] = defaultdict(float)

    def note(record: logging.LogRecord) -> bool:
        if record.msg == "%s: %.3f s":
            name, elapsed = record.args
            seconds[name] += elapsed
        return False

    logger = logging.getLogger("statnlp")
    logger.setLevel(logging.DEBUG)
    logger.addFilter(note)
    _run(arguments)
    return seconds


def cpu_times(*arguments: str) -> tuple[float, float]:
    """Run a statnlp command, and return the CPU seconds of all threads and of this one, imports aside."""
    import_module("statnlp._cli.main").program.get_command(None, arguments[0])
    total, own = time.process_time(), time.thread_time()
    _run(arguments)
    return time.process_time() - total, time.thread_time() - own


def critical_path(*arguments: str) -> tuple[float, float]:
    """Run a statnlp command. Returns the CPU seconds of all threads, and its length if each had a core.

    That is the calling thread's time, and for each pool of threads that of its slowest, where every task goes
    to the first that is free. It leaves out imports, waiting for the disk, and cores slowing each other.
    """
    pools: dict[ThreadPoolExecutor, list[list[float]]] = defaultdict(list)
    submit = ThreadPoolExecutor.submit

    def timing(pool: ThreadPoolExecutor, task: Callable[..., object], *job: object) -> Future[object]:
        def timed_task() -> object:
            span.append(time.thread_time())
            try:
                return task(*job)
            finally:
                span.append(time.thread_time())

        pools[pool].append(span := [])
        return submit(pool, timed_task)

    with mock.patch.object(ThreadPoolExecutor, "submit", timing):
        total, length = cpu_times(*arguments)
    for pool, spans in pools.items():
        threads = [0.0] * pool._max_workers
        for start, end in filter(None, spans):
            heapq.heapreplace(threads, threads[0] + end - start)
        length += max(threads)
    return total, length


def _run(arguments: tuple[str, ...]) -> None:
    from statnlp._cli.main import main

    sys.argv[1:] = arguments
    try:
        main()
    except SystemExit as stop:
        if stop.code:
            raise


def floor(text: str, out: str, size: str, way: str) -> float:
    """Seconds to read the text, then to write and sync so many bytes: through the page cache, or past it."""

    def read_and_write() -> None:
        read_through(Path(text))
        with open(out, "wb", buffering=0) as target:
            if way == "direct":
                with contextlib.suppress(AttributeError, OSError):  # Not every system has it.
                    fcntl.fcntl(target, fcntl.F_SETFL, os.O_DIRECT)
            for _ in range(0, int(size), _BLOCK):
                target.write(block)
            os.fsync(target.fileno())

    block = mmap.mmap(-1, _BLOCK)  # Aligned, as direct writes must be.
    block.write(os.urandom(_BLOCK))  # A disk may skip zeros.
    return timed(read_and_write)[0].seconds


def score_batch(model: str, text: str) -> tuple[float, float]:
    import statnlp

    loaded, lines = statnlp.load(model), Path(text).read_text(encoding="utf-8").splitlines()
    loaded.score_batch(lines, threads=1)  # A model builds its indexes once it has scored enough.
    return _result_and_seconds(lambda: float(loaded.score_batch(lines, threads=1).sum()))


def fit_mixture(posts: str) -> tuple[float, float]:
    from statnlp.cluster import read_documents

    from . import clustering, newsgroups

    counts = newsgroups.features(read_documents(posts).texts)
    start = clustering.random_start(counts.shape[0], clustering.CLUSTERS)
    return _result_and_seconds(lambda: clustering.our_em(counts, start, None))


def _result_and_seconds(job: Callable[[], float]) -> tuple[float, float]:
    return job(), time_in_turns({"job": job}, _REPEATS)["job"].seconds


def train_nltk(text: str, order: str) -> int:
    from nltk.lm import KneserNeyInterpolated
    from nltk.lm.preprocessing import padded_everygram_pipeline

    sentences = [line.split() for line in Path(text).read_text(encoding="utf-8").splitlines()]
    model = KneserNeyInterpolated(int(order))
    model.fit(*padded_everygram_pipeline(int(order), sentences))
    print(len(model.vocab), flush=True)
    os._exit(0)  # Freeing millions of objects is no part of training.


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
