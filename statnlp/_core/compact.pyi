from collections.abc import Sequence

import numpy as np

from statnlp._core.trie import LevelView, ModelView
from statnlp._core.words import WordIndex, Words

BLOCK_NGRAMS: int
PADDING_BYTES: int
MOST_TABLE_ENTRIES: int
GROUP_WORDS: int

class CompactView(ModelView):
    def __init__(
        self,
        blocks: np.ndarray,
        orders: Sequence[tuple[int, np.ndarray, LevelView, np.ndarray, np.ndarray]],
        has_parts: bool,
    ) -> None: ...
    def unigram_values(self) -> np.ndarray: ...
    def unpack(
        self, depth: int, lower: tuple[np.ndarray, ...], out: tuple[np.ndarray, ...], backoffs: np.ndarray
    ) -> bool: ...

class CompactIndex(WordIndex):
    def __init__(
        self, size: int, text: np.ndarray, groups: np.ndarray, slots: np.ndarray, common: np.ndarray
    ) -> None: ...
    def spell(self, ids: np.ndarray) -> Words: ...

class ValueCoder:
    table: np.ndarray
    def __init__(self, table: np.ndarray) -> None: ...

def pack_words(words: Words) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def pack_blocks(
    ranks: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    histories: np.ndarray,
    value_coder: ValueCoder,
    history_coder: ValueCoder,
) -> tuple[np.ndarray, np.ndarray]: ...
def sibling_ranks(offsets: np.ndarray) -> np.ndarray: ...
def quantise(values: np.ndarray, centres: np.ndarray, low: float, high: float) -> np.ndarray: ...
