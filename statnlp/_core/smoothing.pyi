import numpy as np

def log10(values: np.ndarray) -> np.ndarray: ...
def discount_and_interpolate(
    counts: np.ndarray,
    offsets: np.ndarray,
    discounts: np.ndarray,
    lower: np.ndarray,
    kept: np.ndarray | None = None,
    parts: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]: ...
def count_sums(counts: np.ndarray, offsets: np.ndarray) -> np.ndarray: ...
def mass_sums(masses: np.ndarray, offsets: np.ndarray) -> np.ndarray: ...
def look_up(table: np.ndarray, counts: np.ndarray) -> np.ndarray: ...
def interpolate_reserves(
    masses: np.ndarray,
    reserves: np.ndarray,
    offsets: np.ndarray,
    lower: np.ndarray,
    kept: np.ndarray | None,
    parts: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]: ...
def back_off(
    masses: np.ndarray,
    reserves: np.ndarray,
    offsets: np.ndarray,
    lower: np.ndarray | None,
    kept: np.ndarray | None,
    word_count: int,
) -> tuple[np.ndarray, np.ndarray]: ...
def discount_and_back_off(
    counts: np.ndarray,
    offsets: np.ndarray,
    lower: np.ndarray,
    kept: np.ndarray,
    discounts: np.ndarray,
    added_per_word: float,
    added: float,
    interpolate: bool,
    leaves_mass: bool,
    is_unigram: bool,
    word_count: int,
) -> tuple[np.ndarray, np.ndarray]: ...
def any_flagged(flags: np.ndarray, offsets: np.ndarray) -> np.ndarray: ...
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
