"""A small L-BFGS (Nocedal 1980). Importing SciPy's takes longer than a fit, and BLAS sums vary by machine."""

from collections import deque
from collections.abc import Callable

import numpy as np

_MEMORY = 30
_MOST_HALVINGS = 20


def minimise(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    curvature: np.ndarray,
    steps: int,
    tolerance: float,
) -> np.ndarray:
    """`objective` gives a value and its gradient. Stops once five steps gain less than `tolerance` in all.

    `curvature` guesses the Hessian, with a positive definite block for each row of `start`.
    """
    guess = _inverses(curvature)
    point, (value, gradient) = start, objective(start)
    pairs: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    values = [value]
    while len(values) <= steps and (len(values) <= 5 or values[-6] - value > tolerance):
        move = -_times_inverse_hessian(gradient, pairs, guess)
        move /= max(1.0, np.abs(move).max())
        for _ in range(_MOST_HALVINGS):
            new_value, new_gradient = objective(point + move)
            if new_value < value + 1e-4 * _dot(gradient, move):
                break
            move /= 2
        else:
            break
        if _dot(move, new_gradient - gradient) > 0:
            pairs.append((move, new_gradient - gradient))
        point, value, gradient = point + move, new_value, new_gradient
        values.append(value)
    return point


def _times_inverse_hessian(
    vector: np.ndarray, pairs: deque[tuple[np.ndarray, np.ndarray]], guess: np.ndarray
) -> np.ndarray:
    factors = []
    for move, change in reversed(pairs):
        factors.append(_dot(move, vector) / _dot(move, change))
        vector = vector - factors[-1] * change
    vector = _times(guess, vector)
    if pairs:
        move, change = pairs[-1]
        vector = vector * (_dot(move, change) / _dot(change, _times(guess, change)))
    for (move, change), factor in zip(pairs, reversed(factors), strict=True):
        vector = vector + (factor - _dot(change, vector) / _dot(move, change)) * move
    return vector


def _inverses(blocks: np.ndarray) -> np.ndarray:
    """By Gauss-Jordan elimination, for which positive definite matrices need no pivoting."""
    size = blocks.shape[1]
    rows = np.concatenate([blocks, np.broadcast_to(np.eye(size), blocks.shape)], axis=2)
    for at in range(size):
        pivot = rows[:, at] / rows[:, at, at, None]
        rows -= rows[:, :, at, None] * pivot[:, None]
        rows[:, at] = pivot
    return rows[:, :, size:]


def _times(blocks: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return (blocks * vector[:, None]).sum(axis=2)


def _dot(one: np.ndarray, other: np.ndarray) -> float:
    return float((one * other).sum())
