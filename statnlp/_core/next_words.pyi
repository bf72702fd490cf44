import numpy as np

from statnlp._core.trie import TrieView
from statnlp._core.words import WordIndex

class Predictor:
    def __init__(self, model: TrieView, index: WordIndex) -> None: ...
    def fill(self, context: np.ndarray, row: np.ndarray) -> None: ...
    def fill_from_line(self, context: str, row: np.ndarray) -> bool: ...

class Sampler:
    def __init__(self, model: TrieView, index: WordIndex) -> None: ...
    def configure(self, temperature: float, allow_unk: bool, top_k: int, top_p: float) -> None: ...
    def sentences(
        self,
        start: np.ndarray,
        prompt: bytes,
        key: int,
        first: int,
        stop: int,
        max_words: int,
        enough_bytes: int,
    ) -> tuple[bytes, int]: ...
