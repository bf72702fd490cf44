import numpy as np

from statnlp._core.sparse import Rows

def e_step(
    tickets: np.ndarray,
    documents: Rows,
    lengths: np.ndarray,
    labels: np.ndarray,
    log_counts: np.ndarray,
    log_totals: np.ndarray,
    log_priors: np.ndarray,
    budget: float,
    hard: bool,
    posteriors: np.ndarray,
    likelihoods: np.ndarray,
    partial_sums: np.ndarray,
) -> None: ...
def m_step(
    tickets: np.ndarray,
    words: Rows,
    posteriors: np.ndarray,
    alpha: float,
    add: bool,
    log_counts: np.ndarray,
    partial_sums: np.ndarray,
) -> None: ...
