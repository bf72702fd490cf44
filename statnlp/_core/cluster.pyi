from typing import Any

import numpy as np

from statnlp._core.words import Words

class ChunkedCsr:
    chunks: int
    arrays: tuple[Any, Any, Any]
    def __init__(
        self, offsets: np.ndarray, entries: np.ndarray, values: np.ndarray | None, bounds: np.ndarray
    ) -> None: ...

def pack(rows: ChunkedCsr, offsets: np.ndarray, packed: np.ndarray) -> bool: ...
def column_counts(next_chunk: np.ndarray, rows: ChunkedCsr, counts: np.ndarray) -> None: ...
def transpose(next_chunk: np.ndarray, rows: ChunkedCsr, places: np.ndarray, out: np.ndarray) -> None: ...
def product(
    next_chunk: np.ndarray, rows: ChunkedCsr, table: np.ndarray, out: np.ndarray, add: bool
) -> None: ...
def move_rows(rows: ChunkedCsr, old: np.ndarray, new: np.ndarray, sums: np.ndarray) -> None: ...
def one_line_each(documents: list[str | bytes], words_only: bool, lowercase: bool) -> Any: ...
def split_unspaced(text: Any, kinds: np.ndarray, adds_pairs: bool) -> np.ndarray: ...
def spell_ngrams(
    tokens: Words,
    counted: np.ndarray,
    ids: np.ndarray,
    ends: np.ndarray,
    shortest: int,
    longest: int,
    is_spaced: bool,
) -> tuple[Words, np.ndarray]: ...
def tally_documents(ids: np.ndarray, ends: np.ndarray, first: int, seen: np.ndarray) -> None: ...
def count_rows(
    ids: np.ndarray, ends: np.ndarray, columns: np.ndarray, tally: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def e_step(
    next_chunk: np.ndarray,
    documents: ChunkedCsr,
    lengths: np.ndarray,
    log_counts: np.ndarray,
    log_totals: np.ndarray,
    log_priors: np.ndarray,
    hard: bool,
    posteriors: np.ndarray,
    likelihoods: np.ndarray,
    partial_sums: np.ndarray,
) -> None: ...
def m_step(
    next_chunk: np.ndarray,
    words: ChunkedCsr,
    posteriors: np.ndarray,
    alpha: float,
    add: bool,
    log_counts: np.ndarray,
    partial_sums: np.ndarray,
) -> None: ...
def assign(
    next_chunk: np.ndarray,
    documents: ChunkedCsr,
    sums: np.ndarray,
    scales: np.ndarray,
    offsets: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
) -> None: ...
def column_squares(table: np.ndarray) -> np.ndarray: ...

class FloatCsr:
    chunks: int
    def __init__(
        self, offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, bounds: np.ndarray
    ) -> None: ...

def leave_fold_out(
    next_chunk: np.ndarray,
    by_word: FloatCsr,
    words: np.ndarray,
    own: np.ndarray,
    sums: np.ndarray,
    alpha: float,
) -> None: ...
def put_fold_in(
    next_chunk: np.ndarray,
    by_word: FloatCsr,
    words: np.ndarray,
    own: np.ndarray,
    sums: np.ndarray,
    posteriors: np.ndarray,
) -> None: ...
def score_fold(
    next_chunk: np.ndarray,
    documents: FloatCsr,
    lengths: np.ndarray,
    logs: np.ndarray,
    log_totals: np.ndarray,
    log_priors: np.ndarray,
    length_cap: float,
    posteriors: np.ndarray,
    likelihoods: np.ndarray,
) -> None: ...
def smoothed_logs(counts: np.ndarray, alpha: float, out: np.ndarray) -> None: ...
def largest_posteriors(posteriors: np.ndarray, groups: np.ndarray, shares: np.ndarray) -> None: ...
def add_rows(
    rows: FloatCsr, groups: np.ndarray, shares: np.ndarray, sign: float, sums: np.ndarray
) -> None: ...
