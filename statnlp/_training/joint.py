"""The probabilities of whole n-grams under a re-estimating method."""

import copy
import math
from collections import Counter
from typing import Any

import numpy as np

from statnlp._runtime.workspace import Workspace
from statnlp._text.corpus import Text
from statnlp._text.vocabulary import BOS, UNK
from statnlp._training.counts import CountData, NGram
from statnlp._training.pipeline import Fitter
from statnlp._training.sources import TrainingText
from statnlp.errors import InputError, OptionError
from statnlp.smoothing._base import Estimator, Parameters
from statnlp.smoothing._good_turing import GoodTuring
from statnlp.smoothing._reestimating import Reestimating, unseen_ngrams
from statnlp.smoothing._registry import ESTIMATORS, as_estimator

METHODS = {name: kind for name, kind in ESTIMATORS.items() if issubclass(kind, Reestimating)}


class JointEstimate:
    """A distribution over the V^n n-grams of one order, in which each has a share proportional to its r*.

    It comes from `Counts.joint` or `count_table`.
    """

    _counts: CountData
    _order: int
    _estimator: Reestimating
    _parameters: Parameters
    _total: float  # of r* over all n-grams
    _unseen: float  # the unseen n-grams' part of that
    _occurrences: float

    def __init__(self) -> None:
        raise TypeError("a JointEstimate comes from Counts.joint or statnlp.count_table")

    @classmethod
    def _of(
        cls,
        counts: CountData,
        order: int,
        seen: dict[int, int],
        estimator: Reestimating,
        parameters: Parameters,
    ) -> "JointEstimate":
        self = object.__new__(cls)
        self._counts, self._order, self._estimator, self._parameters = counts, order, estimator, parameters
        n = {0: unseen_ngrams(Counter(seen), len(counts.trie.vocabulary) - 1, order)} | seen
        r, n_r = np.array(list(n.items()), float).T
        shares = n_r * estimator._r_star(r, order, parameters)
        self._total, self._occurrences = math.fsum(shares) or 1.0, math.fsum(r * n_r)
        if isinstance(estimator, GoodTuring) and estimator.threshold is not None:
            self._occurrences = self._total  # so that the counts from the threshold up stay as they are
        self._unseen = float(shares[0])
        return self

    @property
    def order(self) -> int:
        return self._order

    @property
    def smoothing(self) -> str:
        return self._estimator.name

    @property
    def parameters(self) -> Parameters:
        """The method's fitted parameters, as in `Model.settings`."""
        return copy.deepcopy(self._parameters)

    @property
    def unseen_probability(self) -> float:
        """That of all the unseen n-grams together."""
        return self._unseen / self._total

    def probability(self, ngram: NGram) -> float:
        """The probability of an n-gram, which is text or a sequence of tokens. An unknown word is `<unk>`."""
        ids = [max(word, UNK) for word in self._counts.ids(ngram)]
        if len(ids) != self.order:
            raise InputError(
                f"{ngram!r:.60} has {len(ids)} tokens, but this estimate is of order {self.order}"
            )
        return 0.0 if ids[-1] == BOS else self.probability_of_count(self._counts.count(ids))

    def probability_of_count(self, r: Any) -> Any:
        """The probability of one n-gram that was seen `r` times. `r` may be an array."""
        counts = np.asarray(r)
        if counts.dtype.kind not in "iu" or (counts < 0).any():
            raise InputError(f"a count is a whole number of at least 0, not {r!r:.60}")
        shares = (
            self._estimator._r_star(counts.astype(float).ravel(), self.order, self._parameters) / self._total
        )
        return shares.reshape(counts.shape) if counts.ndim else float(shares[0])

    def r_star(self, r: Any) -> Any:
        """How often such an n-gram is expected in as much new text as was counted.

        Good-Turing with a threshold gives its own r*, whose sum is a little more than that text.
        """
        return self.probability_of_count(r) * self._occurrences

    def __repr__(self) -> str:
        return f"<JointEstimate of order {self.order}, {self.smoothing}>"


def estimate_jointly(
    counts: CountData, smoothing: str | Estimator, order: int, heldout: Text | None
) -> JointEstimate:
    estimator = as_estimator(smoothing)
    if not isinstance(estimator, Reestimating):
        raise OptionError(f"{estimator.name} gives no joint probabilities; choose from {', '.join(METHODS)}")
    if estimator._uses_halves:
        raise OptionError(f"{estimator.name} must split the text; use count_table(text).estimates instead")
    with Workspace() as workspace:
        source = TrainingText.open([counts], order, {}, workspace, heldout=heldout)
        parameters = Fitter(workspace, source.read(workspace, estimator), order).parameters(estimator, order)
    return JointEstimate._of(counts, order, counts.count_of_counts(order), estimator, parameters)
