import numpy as np

from statnlp._core.words import Words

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
