"""Witten-Bell smoothing (method C of Witten and Bell 1991)."""

from dataclasses import dataclass

import numpy as np

from statnlp._core.smoothing import interpolate_reserves
from statnlp._trie.statistics import Statistics
from statnlp.smoothing._base import Discounting, Histories, InterpolatedOrBackoff, Parameters


@dataclass(frozen=True)
class WittenBell(InterpolatedOrBackoff):
    """P(w|h) = (c(hw) + T P(w|h')) / (c(h) + T), where T is the number of distinct words after h."""

    name = "witten-bell"
    _takes_cut_offs = True

    def _fit(self, statistics: Statistics) -> Parameters:
        return self._form

    def _smooth(self, histories: Histories, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        if histories.missing is not None:
            return self._with_missing(histories, histories.counts.astype(float), histories.distinct())
        if self.backoff:
            return Discounting(added_per_word=1).smooth(histories, histories.counts)
        masses, reserves = histories.counts.astype(float), histories.distinct()
        return interpolate_reserves(
            masses, reserves, histories.offsets, histories.lower, histories.kept, histories.parts
        )
