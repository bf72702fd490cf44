import numpy as np

from statnlp._core.sparse import Rows

def assign(
    tickets: np.ndarray,
    documents: Rows,
    sums: np.ndarray,
    scales: np.ndarray,
    offsets: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
) -> None: ...
def column_squares(table: np.ndarray) -> np.ndarray: ...
