from typing import Any

import numpy as np

from statnlp._core.words import Words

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
