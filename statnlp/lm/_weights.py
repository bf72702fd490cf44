"""The weights of a mixture of models: checking given ones, and fitting them by EM."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from numbers import Real

import numpy as np

from statnlp._core.masses import exp10
from statnlp._core.mixing import expected_counts
from statnlp._parallel import map_in_order, ranges
from statnlp.errors import OptionError
from statnlp.lm._model import Model
from statnlp.lm._walk import translation
from statnlp.text._vocabulary import BOS, Vocabulary

_SLACK = 0.0101  # Weights such as 0.33, 0.33, 0.33 are meant to sum to 1.
_TOLERANCE = 1e-7  # in nats a token
_MOST_ITERATIONS = 1000
_ROWS = 1 << 17
_PIECE_TOKENS = 1 << 15


def checked_weights(weights: Iterable[float], count: int) -> np.ndarray:
    given = list(weights) if isinstance(weights, Iterable) and not isinstance(weights, str) else [weights]
    if not all(isinstance(weight, Real) and 0 <= float(weight) < np.inf for weight in given):
        raise OptionError(f"weights must be numbers of at least 0, such as (0.95, 0.05), not {weights!r}")
    if len(given) != count:
        raise OptionError(f"weights must have one value for each of the {count} models, not {len(given)}")
    array = np.array(given, np.float64)
    if abs(array.sum() - 1) > _SLACK:
        raise OptionError(f"weights must sum to 1, and these sum to {array.sum():g}")
    return array / array.sum()


class Panel:
    """Models that score the same tokens of `vocabulary`. Each gives zero to the words of it that it lacks."""

    def __init__(self, models: Sequence[Model], vocabulary: Vocabulary) -> None:
        self._members = [(model._scorer.view, *translation(vocabulary, model.vocabulary)) for model in models]
        self._context = max(model.order for model in models) - 1

    def pieces(self, tokens: np.ndarray, threads: int | None = 1) -> Iterator[np.ndarray]:
        """Probabilities, with a column for each model and a row for each token of these sentences but <s>."""
        return map_in_order(partial(self._piece, tokens), ranges(len(tokens), _PIECE_TOKENS), threads)

    def _piece(self, tokens: np.ndarray, start: int, stop: int) -> np.ndarray:
        first = max(0, start - self._context)
        window, predicted = tokens[first:stop], np.flatnonzero(tokens[start:stop] != BOS) + (start - first)
        words = window.take(predicted)
        logprobs = np.empty((len(predicted), len(self._members)), np.float32)
        for column, (view, ids, unknown) in enumerate(self._members):
            scores = view.score(ids.take(window))[0].take(predicted)
            logprobs[:, column] = np.where(unknown.take(words), -np.inf, scores)
        return exp10(logprobs.ravel()).reshape(logprobs.shape)


def fit_weights(probabilities: np.ndarray, threads: int | None) -> np.ndarray:
    """The weights under which these rows are likeliest. A row of zeros says nothing, and is left out."""
    rows = probabilities[probabilities.any(axis=1)]
    weights = np.full(rows.shape[1], 1 / rows.shape[1])
    for _ in range(_MOST_ITERATIONS if len(rows) else 0):
        jobs = ((rows[start:stop], weights) for start, stop in ranges(len(rows), _ROWS))
        updated = np.sum(list(map_in_order(expected_counts, jobs, threads)), axis=0) / len(rows)
        # The likelihood is concave, so the largest relative growth bounds what is left to gain.
        is_done = (updated <= weights * (1 + _TOLERANCE)).all()
        weights = np.maximum(updated, 1e-30)  # so that every word keeps some probability
        if is_done:
            break
    return weights / weights.sum()
