from collections.abc import Callable

import numpy as np

from statnlp._core.trie import TrieView
from statnlp._core.words import WordIndex

LINE_TOTALS: np.dtype

class Utf8(bytes): ...

class Scorer:
    def __init__(self, model: TrieView, index: WordIndex, notice: Callable[[bytes], None]) -> None: ...
    def score_sentence(self, sentence: object, bos: bool, eos: bool) -> float | None: ...
    def score_lines(self, words: np.ndarray, line_ends: np.ndarray) -> tuple[np.ndarray, int]: ...
