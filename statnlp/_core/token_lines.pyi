import numpy as np

from statnlp._core.words import Words

def token_lines(
    words: Words,
    tokens: np.ndarray,
    bounds: np.ndarray,
    logprobs: np.ndarray,
    orders: np.ndarray,
    sums: np.ndarray,
) -> list[bytes]: ...
