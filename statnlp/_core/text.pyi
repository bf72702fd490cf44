from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from statnlp._core.words import Words

def first_unreadable(text: bytes) -> int: ...
def has_leading_bom(text: bytes) -> bool: ...
def split_words(text: bytes) -> bytes: ...
def split_characters(text: bytes, starts_line: bool = True) -> bytes: ...

class Records(NamedTuple):
    documents: bytes  # each followed by a line feed
    places: np.ndarray  # for each sound record: line, start, brace, end and text_end
    malformed: int
    first_malformed: tuple[int, int, int]  # the lines above it, its start and its end
    first_reserved: tuple[int, bytes] | None  # the lines above the first record with such a key, and the key

def read_records(
    text: bytes, field: bytes, reserved: Sequence[bytes], replace: bool, limited: bool = False
) -> Records: ...

class ArrayLines:
    is_closed: bool
    has_extra_data: bool
    def feed(self, text: bytes) -> bytes: ...

class Texts:
    text: bytes
    spans: np.ndarray
    quoted: bool
    def __init__(self, text: bytes, starts: np.ndarray, ends: np.ndarray, quoted: bool = False) -> None: ...
    def __len__(self) -> int: ...

def format_rows(
    columns: list[tuple[bytes, np.ndarray | Texts]], row_end: bytes, as_json: bool, as_csv: bool = False
) -> bytes: ...
def token_lines(
    words: Words,
    tokens: np.ndarray,
    bounds: np.ndarray,
    logprobs: np.ndarray,
    orders: np.ndarray,
    sums: np.ndarray,
) -> list[bytes]: ...

class BadLine(ValueError): ...

def parse_counts(
    tokens: Words, ids: np.ndarray, line_ends: np.ndarray, order: int, key: int, keeps_all: bool
) -> tuple[Words, np.ndarray, np.ndarray, list[list[int]]]: ...
def count_text(
    words: Words,
    marker_places: np.ndarray,
    history: bytes,
    slices: list[tuple[np.ndarray, np.ndarray, np.ndarray, bool]],
    with_unseen: bool,
    least_count: int,
) -> np.ndarray: ...
