import numpy as np

_Columns = tuple[np.ndarray, np.ndarray, np.ndarray]

def transposed(offsets: np.ndarray, words: np.ndarray, counts: np.ndarray) -> _Columns: ...

class Exchange:
    def __init__(
        self, after: _Columns, before: _Columns, counts: np.ndarray, classes: np.ndarray, k: int
    ) -> None: ...
    def visit(self, words: np.ndarray) -> int: ...
    def objective(self) -> float: ...

def recent_ngrams(
    tokens: np.ndarray, starts: np.ndarray, decay: np.ndarray, candidates: int
) -> np.ndarray: ...
def recent_emissions(
    tokens: np.ndarray,
    starts: np.ndarray,
    decay: np.ndarray,
    candidates: int,
    classes: np.ndarray,
    emissions: np.ndarray,
    class_count: int,
) -> np.ndarray: ...
def softmax_weights(gate: np.ndarray, features: np.ndarray) -> np.ndarray: ...
def feature_products(rows: np.ndarray, features: np.ndarray) -> np.ndarray: ...
def useful_bigrams(
    tried: np.ndarray,
    reserves: np.ndarray,
    weights: np.ndarray,
    rows: list[np.ndarray],
    tables: list[np.ndarray],
    ranked: tuple[np.ndarray, ...],
    least_gain: float,
) -> np.ndarray: ...
