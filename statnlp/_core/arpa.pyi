from typing import Any

import numpy as np

from statnlp._core.counting import Records
from statnlp._core.trie import TrieView
from statnlp._core.words import WordIndex, Words

class BadEntry(ValueError): ...

def find_heading(text: bytes | memoryview) -> int: ...
def index_favouring(words: Words, ids: np.ndarray) -> WordIndex: ...
def parse_entries(
    text: bytes | memoryview, order: int, index: WordIndex | None, clips: bool = False
) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, int, int]: ...
def word_cells(words: Words) -> np.ndarray: ...
def entry_text(
    words: Words,
    cells: np.ndarray,
    rows: np.ndarray,
    logprobs: np.ndarray,
    backoffs: np.ndarray,
    *,
    brief: bool = False,
) -> list[np.ndarray]: ...

class LevelBuckets:
    width: int
    def __init__(
        self,
        lower: TrieView,
        depth: int,
        bucket_of: np.ndarray,
        count: int,
        has_backoff: bool,
        factors: np.ndarray,
    ) -> None: ...
    def partition(
        self,
        rows: np.ndarray,
        logprob: np.ndarray,
        backoff: np.ndarray,
        lines: np.ndarray,
        entries: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, tuple[int, int, int, int]]: ...
    def add(self, entries: np.ndarray, starts: np.ndarray, first_line: int) -> None: ...
    def sizes(self) -> np.ndarray: ...
    def sort(
        self,
        bucket: int,
        first_history: int,
        first_node: int,
        offsets: np.ndarray,
        words: np.ndarray,
        logprob: np.ndarray,
        backoff: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, int, tuple[np.ndarray, ...]]: ...

class EntryRecords:
    limbs: int
    sorting: Records
    def __init__(self, order: int, word_count: int) -> None: ...
    def pack(self, rows: np.ndarray, logprob: np.ndarray, backoff: np.ndarray) -> np.ndarray: ...
    def scan(
        self, records: np.ndarray, previous: np.ndarray, lower: EntryRecords
    ) -> tuple[list[np.ndarray], int, np.ndarray, tuple[np.ndarray, np.ndarray]]: ...
