import numpy as np

class Rows:
    chunks: int
    def __init__(
        self, offsets: np.ndarray, entries: np.ndarray, values: np.ndarray | None, bounds: np.ndarray
    ) -> None: ...

def pack(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    packed_offsets: np.ndarray,
    packed: np.ndarray,
) -> bool: ...
def product(tickets: np.ndarray, rows: Rows, table: np.ndarray, out: np.ndarray, add: bool) -> None: ...
def move_rows(rows: Rows, old: np.ndarray, new: np.ndarray, sums: np.ndarray) -> None: ...
