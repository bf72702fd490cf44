from collections.abc import Sequence

import numpy as np

from statnlp._core.trie import ModelView

SEGMENT_LINES: int

def line_count(homes: int) -> int: ...
def least_homes(history_nodes: int, word_count: int) -> int: ...
def keys(
    homes: int, history_nodes: int, histories: np.ndarray, words: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
def entries(
    places: np.ndarray,
    home_lines: np.ndarray,
    tags: np.ndarray,
    logprob: np.ndarray,
    backoff: np.ndarray,
    children: np.ndarray,
) -> np.ndarray: ...
def fill_lines(
    entries: np.ndarray, first: int, stop: int, is_top: bool
) -> tuple[np.ndarray, np.ndarray] | None: ...

class HashedView(ModelView):
    def __init__(
        self, unigrams: np.ndarray, have_children: np.ndarray, tables: Sequence[tuple[int, int, np.ndarray]]
    ) -> None: ...
    def unpack(
        self,
        depth: int,
        history_places: np.ndarray,
        offsets: np.ndarray,
        words: np.ndarray,
        logprob: np.ndarray,
        backoff: np.ndarray,
        places: np.ndarray,
    ) -> bool: ...
