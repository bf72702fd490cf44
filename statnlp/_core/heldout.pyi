import numpy as np

def hash_sentences(ids: np.ndarray, word_hashes: np.ndarray, base: int) -> tuple[np.ndarray, np.ndarray]: ...
def likelihood(
    nodes: np.ndarray,
    weights: np.ndarray,
    masses: np.ndarray,
    scales: np.ndarray,
    gammas: np.ndarray,
    uniform: float,
    work: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]: ...
def exp(values: np.ndarray) -> np.ndarray: ...
def log(values: np.ndarray) -> np.ndarray: ...
