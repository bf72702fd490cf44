"""Estimates of how well a model generalises: cross-validation, the .632 bootstrap, and test-set intervals.

`cross_validate` and `bootstrap` call `model = train(part)` and `score(model, part)`, where a part is some of
the items. With labels, the calls are `train(part, labels)` and `score(model, part, labels)`, and the splits
are stratified. A score may be an array, such as one figure for each of several models; every result then has
that shape. To split something that cannot be indexed, pass `numpy.arange(n)` as the items.
Items that have the same value in `groups`, such as copies of one text, stay on the same side of a split.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from statnlp.errors import InputError, OptionError, whole_number

HELD_OUT_SHARE = 0.632
_BATCH_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The mean of the folds' `scores`, their standard deviation, and Student's t interval of the mean."""

    mean: Any
    std: Any
    low: Any
    high: Any
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """`mean` is 0.632 `held_out` + 0.368 `training`. `low` and `high` are percentiles of `scores`."""

    mean: Any
    std: Any
    low: Any
    high: Any
    scores: np.ndarray
    held_out: Any
    training: Any
    held_out_scores: np.ndarray
    training_scores: np.ndarray


@dataclass(frozen=True, eq=False)
class Interval:
    """A score on a test set, and its percentile interval when the set is resampled."""

    mean: Any
    low: Any
    high: Any


@dataclass(frozen=True, eq=False)
class PairedTest:
    """The first score minus the second, its interval, and the two-sided p-value of no difference."""

    difference: Any
    low: Any
    high: Any
    p_value: Any


def cross_validate(
    train: Callable[..., Any],
    score: Callable[..., Any],
    items: Any,
    *,
    labels: Any = None,
    groups: Any = None,
    folds: int = 10,
    confidence: float = 0.95,
    seed: int | None = 0,
) -> CrossValidation:
    """Score each of `folds` random parts of the items with a model trained on the others.

    There are no more folds than groups.
    """
    from scipy.special import stdtrit

    data = _Items(items, labels, groups)
    tail = _tail(confidence)
    folds = min(whole_number("folds", folds, 2, len(data.groups)), data.group_count)
    random = _generator(seed)
    # Dealing the groups out class by class evens out both the folds and each class's share of them.
    dealt = np.concatenate([random.permutation(stratum) for stratum in data.strata])
    fold_of = (dealt.argsort() % folds)[data.groups]
    scores = np.array(
        [score(train(*data.take(fold_of != fold)), *data.take(fold_of == fold)) for fold in range(folds)],
        np.float64,
    )
    with np.errstate(invalid="ignore"):  # A score may be infinite.
        mean, std = scores.mean(axis=0), scores.std(axis=0, ddof=1)
        margin = stdtrit(folds - 1, 1 - tail) * std / np.sqrt(folds)
        return CrossValidation(mean, std, mean - margin, mean + margin, scores)


def bootstrap(
    train: Callable[..., Any],
    score: Callable[..., Any],
    items: Any,
    *,
    labels: Any = None,
    groups: Any = None,
    runs: int = 20,
    confidence: float = 0.95,
    seed: int | None = 0,
) -> Bootstrap:
    """The .632 bootstrap: train on n items drawn with replacement; score the rest, then those drawn."""
    data = _Items(items, labels, groups)
    tail = _tail(confidence)
    whole_number("runs", runs, 2)
    if len(data.strata) == data.group_count:
        raise InputError("the bootstrap has nothing to hold out, as every label has one item; add more items")
    random = _generator(seed)
    pairs: list[Any] = []
    while len(pairs) < runs:
        drawn = np.concatenate([random.choice(stratum, len(stratum)) for stratum in data.strata])
        times = np.bincount(drawn, minlength=data.group_count)[data.groups]
        if (left_out := times == 0).any():
            sample = data.take(np.arange(len(times)).repeat(times))
            model = train(*sample)
            pairs.append((score(model, *data.take(left_out)), score(model, *sample)))
            del model, sample
    held_out, training = np.array(pairs, np.float64).swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        scores = HELD_OUT_SHARE * held_out + (1 - HELD_OUT_SHARE) * training
        low, high = np.quantile(scores, [tail, 1 - tail], axis=0)
        parts = (held_out.mean(axis=0), training.mean(axis=0), held_out, training)
        return Bootstrap(scores.mean(axis=0), scores.std(axis=0, ddof=1), low, high, scores, *parts)


def interval(
    totals: Any, *, weights: Any = None, runs: int = 1000, confidence: float = 0.95, seed: int | None = 0
) -> Interval:
    """The score sum(totals) / sum(weights) of a test set, with an interval from resampling its items.

    For cross-entropy, give each sentence's bits, with its number of tokens as its weight; for accuracy, give
    1 or 0 for each item. `totals` may have a column for each of several models.
    """
    totals, weights = _test_set(totals, weights)
    tail = _tail(confidence)
    whole_number("runs", runs, 2)
    random, size = _generator(seed), len(totals)
    finite = np.isfinite(totals).all(axis=0)
    usable = np.asfortranarray(np.where(finite, totals, 0))
    resampled = []
    with np.errstate(invalid="ignore"):  # A resample may have no weight at all.
        for batch in _batches(runs, size):
            draws = [np.bincount(random.integers(size, size=size), minlength=size) for _ in range(batch)]
            times = np.array(draws, np.float64)
            resampled.append((_product(times, usable).T / _product(times, weights)).T)
        mean = totals.sum(axis=0) / weights.sum()
    bounds = np.nanquantile(np.concatenate(resampled), [tail, 1 - tail], axis=0)
    return Interval(mean, *np.where(finite, bounds, mean))


def paired_test(
    first: Any,
    second: Any,
    *,
    weights: Any = None,
    runs: int = 1000,
    confidence: float = 0.95,
    seed: int | None = 0,
) -> PairedTest:
    """Compare two models on the same items or folds, given totals and weights as for `interval`.

    The p-value is that of a randomisation test, which swaps the two models on random items; it is at least
    1 / (runs + 1), and NaN where a total is not finite. `first` may have a column for each of several models.
    """
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    if first.shape[:1] != second.shape[:1]:
        raise InputError(
            f"the two models need totals for the same items, not {first.shape} and {second.shape}"
        )
    with np.errstate(invalid="ignore"):
        differences = (first.T - second.T).T
    spread = interval(differences, weights=weights, runs=runs, confidence=confidence, seed=seed)
    finite = np.isfinite(differences).all(axis=0)
    differences = np.where(finite, differences, 0)
    # The slack keeps ties, which are common with accuracy, from being lost to rounding.
    observed = abs(differences.sum(axis=0)) - 1e-12 * abs(differences).sum(axis=0)
    differences = np.asfortranarray(differences)
    random, as_extreme = _generator(seed), 0
    for batch in _batches(runs, len(differences)):
        signs = random.integers(2, size=(batch, len(differences)), dtype=np.int8) * 2.0 - 1.0
        as_extreme += (abs(_product(signs, differences)) >= observed).sum(axis=0)
    p_value = np.where(finite, (as_extreme + 1) / (runs + 1), np.nan)[()]
    return PairedTest(spread.mean, spread.low, spread.high, p_value)


class _Items:
    """A sequence, an array, a sparse matrix or a data frame, with the labels and groups of its items.

    `groups` numbers each item's group. Each of `strata` lists the groups whose first item has one label.
    """

    def __init__(self, items: Any, labels: Any, groups: Any) -> None:
        if isinstance(items, (str, bytes)) or not hasattr(items, "__iter__"):
            raise OptionError(f"`items` must be a sequence, an array or a matrix, not {type(items).__name__}")
        if hasattr(items, "tocsr"):
            items = items.tocsr()
        self._items = items if hasattr(items, "shape") else list(items)
        size = items.shape[0] if hasattr(items, "shape") else len(self._items)
        self._labels = None if labels is None else np.asarray(labels)
        groups = np.arange(size) if groups is None else np.asarray(groups)
        for name, values in (("label", self._labels), ("group", groups)):
            if values is not None and values.shape != (size,):
                raise InputError(f"{size:,} items need one {name} each, not {values.shape}")
        _, firsts, inverse = np.unique(groups, return_index=True, return_inverse=True)
        firsts, self.groups = np.unique(firsts[inverse], return_inverse=True)  # in the order of the items
        self.group_count = len(firsts)
        if self.group_count < 2:
            counted = "items" if self.group_count == size else "different items"
            raise InputError(f"resampling needs at least 2 {counted}, not {self.group_count}")
        self.strata = [np.arange(self.group_count)]
        if self._labels is not None:
            members: dict[Any, list[int]] = {}
            for index, label in enumerate(self._labels[firsts].tolist()):
                members.setdefault(label if label == label else None, []).append(index)  # NaN != NaN
            self.strata = [np.array(indices) for indices in members.values()]

    def take(self, chosen: np.ndarray) -> tuple[Any, ...]:
        """The arguments for `train` or `score`, given a mask or indices."""
        indices = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        if isinstance(self._items, list):
            part = [self._items[index] for index in indices.tolist()]
        else:
            part = getattr(self._items, "iloc", self._items)[indices]
        return (part,) if self._labels is None else (part, self._labels[indices])


def _test_set(totals: Any, weights: Any) -> tuple[np.ndarray, np.ndarray]:
    totals = np.asarray(totals, np.float64)
    if totals.ndim not in (1, 2) or not len(totals):
        raise InputError(f"totals need a row for each item of the test set, not the shape {totals.shape}")
    weights = np.ones(len(totals)) if weights is None else np.asarray(weights, np.float64)
    if weights.shape != (len(totals),) or not (weights >= 0).all() or not 0 < weights.sum() < np.inf:
        raise InputError(f"`weights` must be {len(totals):,} numbers, none negative and not all zero")
    return totals, weights


def _product(factors: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """factors @ totals, without BLAS, whose rounding depends on its number of threads.

    `totals` is copied unless it is in Fortran order.
    """
    return np.einsum("ri,...i->r...", factors, np.ascontiguousarray(totals.T))


def _batches(runs: int, size: int) -> Iterator[int]:
    step = max(1, _BATCH_CELLS // size)
    return (min(step, runs - start) for start in range(0, runs, step))


def _tail(confidence: float) -> float:
    if not isinstance(confidence, Real) or not 0 < confidence < 1:
        raise OptionError(f"`confidence` must be between 0 and 1, not {confidence!r}")
    return (1 - confidence) / 2


def _generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else whole_number("seed", seed, 0))
