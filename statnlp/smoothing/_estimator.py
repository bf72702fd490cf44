"""What an estimator is given, and what it must give back."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from statnlp.ngram._statistics import Statistics

Parameters = dict[str, Any]  # what JSON can hold: it is stored in the model


@dataclass
class Histories:
    """A run of histories of one order, with every n-gram after them. Unigrams have a single history."""

    order: int
    word_count: int  # V: the words that can be predicted
    offsets: np.ndarray  # The n-grams after history h are offsets[h] to offsets[h + 1]; there may be none.
    counts: np.ndarray  # each n-gram's raw count; empty if the estimator uses only adjusted ones
    adjusted: np.ndarray  # its adjusted count; empty unless the estimator uses them
    lower: np.ndarray  # P(w|h'), or 1/V for a unigram
    kept: np.ndarray | None  # False for n-grams that are pruned and for the unigram <s>; None if all stay
    initial: slice  # the histories that start with <s>


class Estimator:
    """A way to turn counts into probabilities."""

    name: ClassVar[str]
    _uses_counts: ClassVar[bool] = True
    _uses_adjusted: ClassVar[bool] = False
    _is_normalised: ClassVar[bool] = True
    _precision: ClassVar[type] = np.float32  # of the probabilities that pass from one order to the next

    def _fit(self, statistics: Statistics) -> Parameters:
        """All that depends on the corpus as a whole."""
        raise NotImplementedError

    def _smooth(self, histories: Histories, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """P(w|h) for each n-gram, and the back-off weight of each history."""
        raise NotImplementedError
