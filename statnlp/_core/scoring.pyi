from collections.abc import Callable
from typing import Any

import numpy as np

from statnlp._core.view import ModelView
from statnlp._core.words import WordIndex

LINE_TOTALS: np.dtype

class SentenceScorer:
    def __init__(
        self,
        model: ModelView,
        index: WordIndex,
        notice: Callable[[bytes], None],
        unk_penalty: float,
        is_of_pieces: bool,
    ) -> None: ...
    def score_sentence(self, sentence: Any, bos: bool, eos: bool) -> float | None: ...

class Utf8(bytes): ...

def mark_written_unks(text: bytes, ids: np.ndarray, is_of_pieces: bool) -> None: ...
def unigram_logprobs(model: ModelView) -> np.ndarray: ...
def line_totals(tokens: np.ndarray, logprobs: np.ndarray, lines: int) -> np.ndarray: ...
