"""A generalisation of modified Kneser-Ney, with 14 parameters an order that are fitted on held-out text."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statnlp._core.smoothing import count_sums, exp, interpolate_reserves, log, look_up, mass_sums
from statnlp._trie.statistics import count_of_counts
from statnlp.smoothing._base import Estimator, Histories, Parameters
from statnlp.smoothing._heldout import Events, Splits, gather_events
from statnlp.smoothing._lbfgs import minimise
from statnlp.smoothing._modified_kneser_ney import FALLBACK_DISCOUNTS, estimate_discounts

_CLASS_STARTS = np.array([1, 2, 3, 4, 6, 9, 16, 40])
_CLASSES = len(_CLASS_STARTS)
# Classes are numbered from 1, and a count of 0 is in class 0.
_CLASS_OF = _CLASS_STARTS.searchsorted(np.arange(_CLASS_STARTS[-1] + 1), "right")
# The search is free of bounds: each of the first ten parameters is its upper limit times a logistic function.
_LIMITS = np.array([*_CLASS_STARTS, 1, 100.0])
_LARGEST_EXPONENT = 20.0
_PRIOR = 0.5  # the weight of the squared distance from the start, which keeps a small held-out text in check
_CLASS_RESERVE = 0.4  # Tuning sees no classes, which earn the bigrams' reserves about e^0.4 times as much.
_STEPS = 12
_TOLERANCE = 1e-4  # in nats a token


@dataclass(frozen=True)
class TunedKneserNey(Estimator):
    """Interpolation over adjusted counts a and raw counts c.

    A word's mass is a - D(a) + m (c - a). A history with K distinct words after it reserves
    (theta + the sum of D(a)) exp(w_0 + w_1 log T + w_2 log K + w_3 log c(h)), where T is theta plus the sum
    of a + m (c - a).
    """

    name = "tuned-kneser-ney"
    _gives_parts = True
    _uses_adjusted = True

    @property
    def _uses_heldout(self) -> bool:
        return True

    def _tune(self, splits: Splits, order: int) -> Parameters:
        training, sample = splits.training(order), splits.sample(order)
        point = np.zeros((order, len(_LIMITS) + 4))
        for row, adjusted in zip(point, training.adjusted(), strict=True):
            one, two, more = (
                estimate_discounts(count_of_counts(training.workspace, adjusted)) or FALLBACK_DISCOUNTS
            )
            shares = (np.array([one, two, *[more] * (_CLASSES - 2), 0.05, 0.14]) / _LIMITS).clip(1e-3, 0.99)
            row[:-4] = log(shares / (1 - shares))
        if sample is not None:
            objective = _Objective(gather_events(training, sample, _describe), point)
            point = minimise(objective, point, objective.curvature(), _STEPS, _TOLERANCE * objective.tokens)
        values = _LIMITS * _logistic(point[:, :-4])
        return {
            "discounts": values[:, :-2].tolist(),
            "m": values[:, -2].tolist(),
            "theta": values[:, -1].tolist(),
            "w": point[:, -4:].tolist(),
        }

    def _smooth(self, histories: Histories, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        discounts, m, theta, w = (
            parameters[key][histories.order - 1] for key in ("discounts", "m", "theta", "w")
        )
        adjusted, offsets = histories.adjusted, histories.offsets
        taken = look_up(np.array([0.0, *discounts])[_CLASS_OF], adjusted)
        masses = adjusted - taken + m * (histories.counts - adjusted)
        totals, distinct = histories.totals(), histories.distinct()
        t = theta + m * totals + (1 - m) * count_sums(adjusted, offsets)
        exponent = (
            w[0] + w[1] * log(t) + w[2] * log(np.maximum(distinct, 1)) + w[3] * log(np.maximum(totals, 1))
        )
        reserves = (theta + mass_sums(taken, offsets)) * _bounded_exp(exponent)
        return interpolate_reserves(
            masses, reserves, offsets, histories.lower, histories.kept, histories.parts
        )


@dataclass(frozen=True)
class ClassKneserNey(TunedKneserNey):
    """Tuned Kneser-Ney whose bigrams back off to word classes. It also lists the useful unseen bigrams."""

    name = "class-kneser-ney"
    _gives_parts = False  # Its bigrams are not interpolated with the unigrams alone.

    def _tune(self, splits: Splits, order: int) -> Parameters:
        parameters = super()._tune(splits, order)
        for w in parameters["w"][1:2]:
            w[0] += _CLASS_RESERVE
        return parameters


def _describe(offsets: np.ndarray, counts: np.ndarray, adjusted: np.ndarray) -> list[np.ndarray]:
    """For each history, the sum of a, and the number of words in each class."""
    size = len(offsets) - 1
    cells = look_up(_CLASS_OF * float(size), adjusted).astype(np.intp)
    cells += np.repeat(np.arange(size), np.diff(offsets))
    in_class = np.bincount(cells, minlength=size * (_CLASSES + 1)).reshape(_CLASSES + 1, size)
    return [count_sums(adjusted, offsets), *in_class[1:]]


class _Terms(NamedTuple):
    """The steps from a point of the search to the probabilities."""

    slopes: np.ndarray  # of each parameter by its coordinate
    masses: np.ndarray  # for each kind of n-gram; the rest are for each history
    t: np.ndarray
    log_t: np.ndarray
    w_1: np.ndarray
    exponent: np.ndarray
    freed: np.ndarray  # theta + the sum of D(a)
    factor: np.ndarray
    scales: np.ndarray
    gammas: np.ndarray


class _Objective:
    """Minus the held-out log-likelihood, plus the prior, with its gradient."""

    def __init__(self, events: Events, start: np.ndarray) -> None:
        self._events, self._start, self.tokens = events, start, events.tokens
        kind_depths, counts, self._a = events.kinds
        self._kind_depths, self._repeats = kind_depths.astype(np.intp), counts - self._a
        classes = _CLASS_OF[np.minimum(self._a, len(_CLASS_OF) - 1).astype(np.intp)]
        self._cells = self._kind_depths * (_CLASSES + 1) + classes
        depths, totals, distinct, self._a_sums = events.histories[:4]
        self._sizes = np.bincount(depths.astype(np.intp), minlength=len(start))
        self._in_class, self._repeat_sums = events.histories[4:], totals - self._a_sums
        self._log_distinct, self._log_totals = log(distinct), log(totals)

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        at = self._terms(point)
        total, by_mass, by_scale, by_gamma = self._events.likelihood(at.masses, at.scales, at.gammas)
        # The chain rule, backwards through `_terms`
        by_sum = -at.scales * (by_scale * at.scales + by_gamma * at.gammas)
        by_reserve = by_gamma * at.scales + by_sum
        by_exponent = by_reserve * at.freed * at.factor * (np.abs(at.exponent) < _LARGEST_EXPONENT)
        by_history = self._by_parameter(at, by_sum, by_reserve * at.factor - by_sum, by_exponent)
        gradient = np.array([part.sum(axis=1) for part in by_history])
        gradient[:, : _CLASSES + 1] += self._by_order(-by_mass, by_mass * self._repeats)
        away = point - self._start
        return _PRIOR * float((away**2).sum()) - total, 2 * _PRIOR * away - gradient * at.slopes

    def curvature(self) -> np.ndarray:
        """For each order, a rough Hessian at the start, as if each token's order were known."""
        at = self._terms(self._start)
        _, by_mass, by_scale, by_gamma = self._events.likelihood(at.masses, at.scales, at.gammas)
        # Whether to back off is a coin toss, with odds of freed * factor to t - freed.
        tosses = by_scale * at.scales + by_gamma * at.gammas
        spread, kept = np.sqrt(tosses * at.gammas * (1 - at.gammas)), at.t - at.freed
        by_history = self._by_parameter(at, -spread / kept, spread / kept + spread / at.freed, spread)
        blocks = np.array([[(row * part).sum(axis=1) for row in part] for part in by_history])
        per_mass = np.divide(by_mass, at.masses, out=np.zeros(len(by_mass)), where=at.masses > 0)
        diagonal = np.arange(_CLASSES + 1)
        blocks[:, diagonal, diagonal] += self._by_order(per_mass, per_mass * self._repeats**2)
        return blocks * at.slopes[:, :, None] * at.slopes[:, None] + 2 * _PRIOR * np.eye(blocks.shape[1])

    def _terms(self, point: np.ndarray) -> _Terms:
        shares = _logistic(point[:, :-4])
        values = _LIMITS * shares
        slopes = np.hstack([values * (1 - shares), np.ones((len(point), 4))])
        taken = np.pad(values[:, :_CLASSES], ((0, 0), (1, 0))).take(self._cells)
        masses = self._a - taken + values[self._kind_depths, _CLASSES] * self._repeats
        each = np.repeat(np.hstack([values, point[:, -4:]]).T, self._sizes, axis=1)  # for each history
        discounts, (m, theta), w = each[:_CLASSES], each[_CLASSES:-4], each[-4:]
        t = theta + self._a_sums + m * self._repeat_sums
        log_t = log(t)
        exponent = w[0] + w[1] * log_t + w[2] * self._log_distinct + w[3] * self._log_totals
        freed, factor = theta + (discounts * self._in_class).sum(axis=0), _bounded_exp(exponent)
        scales = 1 / (t - freed + freed * factor)
        return _Terms(
            slopes=slopes,
            masses=masses,
            t=t,
            log_t=log_t,
            w_1=w[1],
            exponent=exponent,
            freed=freed,
            factor=factor,
            scales=scales,
            gammas=freed * factor * scales,
        )

    def _by_parameter(
        self, at: _Terms, by_t: np.ndarray, by_freed: np.ndarray, by_exponent: np.ndarray
    ) -> list[np.ndarray]:
        """For each order, derivatives with a row for each parameter and a column for each history."""
        by_t = by_t + by_exponent * at.w_1 / at.t
        by_w = [by_exponent * feature for feature in (1.0, at.log_t, self._log_distinct, self._log_totals)]
        rows = np.vstack([by_freed * self._in_class, by_t * self._repeat_sums, by_t + by_freed, *by_w])
        return np.split(rows, np.cumsum(self._sizes)[:-1], 1)

    def _by_order(self, for_discount: np.ndarray, for_m: np.ndarray) -> np.ndarray:
        """Values for each kind of n-gram, summed into a row for each order: the discounts, then m."""
        order = len(self._start)
        by_class = np.bincount(self._cells, for_discount, order * (_CLASSES + 1)).reshape(order, -1)
        return np.column_stack([by_class[:, 1:], np.bincount(self._kind_depths, for_m, order)])


def _bounded_exp(values: np.ndarray) -> np.ndarray:
    shifted = values.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT) - _LARGEST_EXPONENT
    return exp(shifted) / exp(np.array([-_LARGEST_EXPONENT]))


def _logistic(values: np.ndarray) -> np.ndarray:
    return 1 / (1 + _bounded_exp(-values.ravel()).reshape(values.shape))
