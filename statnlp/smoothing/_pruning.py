"""Count pruning."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral

import numpy as np

from statnlp.errors import OptionError, _warn
from statnlp.storage._columns import Column
from statnlp.text._vocabulary import EOS


@dataclass(frozen=True)
class Pruning:
    """Drops n-grams whose raw count is at most their order's threshold, or that hold a word not `allowed`."""

    thresholds: tuple[int, ...]
    allowed: np.ndarray | None = None

    @classmethod
    def from_option(cls, prune: int | Sequence[int] | None, order: int) -> "Pruning":
        given = [0] if prune is None else list(prune) if isinstance(prune, Sequence | np.ndarray) else [prune]
        if not given or not all(isinstance(value, Integral) and value >= 0 for value in given):
            raise OptionError(f"prune takes a count for each order, such as (0, 0, 1), not {prune!r}")
        if len(given) > order:
            raise OptionError(
                f"prune has {len(given)} thresholds, but the order is {order}; give one an order"
            )
        if any(later < earlier for earlier, later in pairwise(given)):
            raise OptionError(
                f"the thresholds of prune must not fall from one order to the next, as in {prune!r}"
            )
        return cls(tuple(map(int, given + given[-1:] * (order - len(given)))))

    def affects(self, depth: int) -> bool:
        return self.allowed is not None or self.thresholds[depth] > 0

    def kept_words(self, counts: Column) -> np.ndarray:
        kept = (
            above(np.asarray(counts), self.thresholds[0])
            if self.thresholds[0]
            else np.ones(len(counts), bool)
        )
        if self.thresholds[0] and not kept[EOS + 1 :].any():
            _warn(
                f"pruning left no word, since none occurs more than {self.thresholds[0]:,} times; "
                "give each order its own threshold, starting with 0 for the words"
            )
        if self.allowed is not None:
            kept &= self.allowed
        kept[: EOS + 1] = True
        return kept


def above(counts: np.ndarray, threshold: int) -> np.ndarray:
    return counts > counts.dtype.type(min(threshold, np.iinfo(counts.dtype).max))
