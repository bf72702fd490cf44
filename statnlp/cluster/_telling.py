"""The words that set a cluster or a class apart from the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from statnlp.cluster._checks import check_whole
from statnlp.errors import OptionError


def rest_of(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the weighted mean of the other rows: zero where they have no weight."""
    others = weights * (1 - np.eye(len(weights)))
    return others / np.maximum(others.sum(axis=1, keepdims=True), 1e-300) @ rows


def divergence_terms(probabilities: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Each word's term p log(p / q) of the divergence from the other rows. A lone row gets p."""
    rest = rest_of(probabilities, priors)
    return probabilities * np.log(probabilities / np.where(rest > 0, rest, probabilities / np.e))


def best_words(scores: np.ndarray, words: Sequence[str] | None, top: int) -> list[list[tuple[Any, float]]]:
    """For each row, up to `top` pairs of a word, or else its column, and its positive score."""
    check_whole(top=top)
    if words is not None and len(words) != scores.shape[1]:
        raise OptionError(f"words must name each of the {scores.shape[1]:,} columns, not {len(words):,}")
    names = range(scores.shape[1]) if words is None else words
    return [
        [(names[j], float(row[j])) for j in np.argsort(-row, kind="stable")[:top].tolist() if row[j] > 0]
        for row in scores
    ]
