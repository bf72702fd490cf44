import numpy as np

def keys_of(owners: np.ndarray, first: int, words: np.ndarray, new_ids: np.ndarray) -> np.ndarray: ...
def unite(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def split_keys(keys: np.ndarray, histories: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def backed_off(
    nodes: np.ndarray,
    logprob: np.ndarray,
    owners: np.ndarray,
    backoff: np.ndarray,
    links: np.ndarray,
    lower_logprob: np.ndarray,
) -> np.ndarray: ...
def expected_counts(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray: ...
def follow_topics(
    probabilities: np.ndarray,
    starts_document: np.ndarray,
    weights: np.ndarray,
    priors: np.ndarray,
    posterior: np.ndarray,
) -> np.ndarray: ...
