"""Stupid back-off (Brants, Popat, Xu, Och and Dean 2007)."""

from dataclasses import dataclass

import numpy as np

from statnlp._trie.statistics import Statistics
from statnlp.smoothing._base import Estimator, Histories, Parameters


@dataclass(frozen=True, kw_only=True)
class StupidBackoff(Estimator):
    """c(hw) / c(h), or else `alpha` times the lower score, over add-one unigrams. Scores do not sum to 1."""

    alpha: float = 0.4

    name = "stupid-backoff"
    _uses_lower = False
    _takes_cut_offs = True
    _is_normalised = False

    def __post_init__(self) -> None:
        self._check_real("alpha", 1e-6, 1)

    def _fit(self, statistics: Statistics) -> Parameters:
        return {"alpha": self.alpha}

    def _smooth(self, histories: Histories, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        totals = histories.totals()
        if histories.order == 1:
            return (histories.counts + 1.0) / (totals + histories.unpruned_word_count), np.ones(1)
        return histories.counts / histories.spread(totals), np.where(totals > 0, self.alpha, 1.0)
