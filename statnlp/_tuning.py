"""The sizes into which work is cut. Tests pass small ones, to send little text down the paths of much."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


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
