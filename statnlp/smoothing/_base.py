"""What an estimator is given and must give back, and the back-off forms of the discounting methods."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from statnlp._core.smoothing import back_off, count_sums, discount_and_back_off, interpolate_reserves
from statnlp._core.trie import spread
from statnlp._trie.statistics import Statistics
from statnlp.errors import OptionError, _warn, whole_number
from statnlp.smoothing._heldout import Splits

Parameters = dict[str, Any]  # what JSON can hold: it is stored in the model


@dataclass
class Histories:
    """A run of histories of one order, with every n-gram after them. Unigrams have a single history."""

    order: int
    word_count: int  # V: the words that can be predicted
    offsets: np.ndarray  # The n-grams after history h are offsets[h] to offsets[h + 1]; there may be none.
    counts: np.ndarray  # each n-gram's raw count; empty if the estimator uses only adjusted ones
    adjusted: np.ndarray  # its adjusted count; empty unless the estimator uses them
    lower: np.ndarray  # P(w|h'), if the estimator uses it; 1/V for a unigram
    kept: np.ndarray | None  # False for n-grams that are pruned and for the unigram <s>; None if all stay
    initial: slice  # the histories that start with <s>
    is_top: bool
    unpruned_word_count: int
    parts: tuple[np.ndarray, np.ndarray] | None = None  # out: float32 masses and scales; see `PartsLevel`
    # Where counts have cut-offs: for each history, how often a word followed it that is not listed
    missing: np.ndarray | None = None

    def totals(self) -> np.ndarray:
        """c(h) for each history."""
        listed = count_sums(self.counts, self.offsets)
        return listed if self.missing is None else listed + self.missing

    def distinct(self) -> np.ndarray:
        """The number of distinct words seen after each history."""
        if self.order == 1:
            return np.array([np.count_nonzero(self.counts)], float)
        return np.diff(self.offsets).astype(float)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Each history's value, for each of its n-grams."""
        return spread(values, self.offsets)


class Estimator:
    """The type of every estimator. Its subclasses are statnlp's own: how they work may change."""

    name: ClassVar[str]
    _uses_counts: ClassVar[bool] = True
    _uses_adjusted: ClassVar[bool] = False
    _uses_lower: ClassVar[bool] = True
    _uses_halves: ClassVar[bool] = False
    _takes_cut_offs: ClassVar[bool] = False  # `_smooth` heeds `histories.missing`.
    _is_normalised: ClassVar[bool] = True
    _gives_parts = False  # `_smooth` fills `histories.parts` at every order, as an interpolated form can.
    _precision: ClassVar[type] = np.float32  # of the probabilities that pass from one order to the next

    @property
    def _uses_heldout(self) -> bool:
        return False

    def _splits_text(self, has_heldout: bool) -> bool:
        """Whether it is fitted on parts of the training text, which counts cannot give."""
        return self._uses_halves or (self._uses_heldout and not has_heldout)

    def __str__(self) -> str:
        """The estimator as `smoothing` takes it."""
        given = [
            (name, value) for name, value in vars(self).items() if value != getattr(type(self), name, None)
        ]
        options = ",".join(
            f"{name}={','.join(map(str, value)) if isinstance(value, tuple) else value}"
            for name, value in given
        )
        return f"{self.name}:{options}" if options else self.name

    def _fit(self, statistics: Statistics) -> Parameters:
        """All that depends on the corpus as a whole."""
        return {}

    def _tune(self, splits: Splits, order: int) -> Parameters:
        """Takes the place of `_fit` in an estimator that uses held-out text or halves."""
        raise NotImplementedError

    def _smooth(self, histories: Histories, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """P(w|h) for each n-gram, and the back-off weight of each history."""
        raise NotImplementedError

    def _discounts(self, parameters: Parameters, order: int) -> np.ndarray | None:
        """The discounts, if `_smooth` is just `discount_and_interpolate`. Whole orders then go faster."""
        return None

    def _check_whole(self, option: str, most: int) -> None:
        object.__setattr__(self, option, whole_number(option, getattr(self, option), 1, most))

    def _check_real(self, option: str, low: float, high: float) -> None:
        value = getattr(self, option)
        if not isinstance(value, Real) or isinstance(value, bool) or not low <= float(value) <= high:
            raise OptionError(
                f"`{option}` of {self.name} must be a number from {low:g} to {high:g}, not {value!r}"
            )
        object.__setattr__(self, option, float(value))

    def _warn_of_fallback(self, failed: list[bool], what: str, fallback: str) -> None:
        """`failed` says for each order whether `what` could not be estimated."""
        if orders := ", ".join(str(order) for order, has_failed in enumerate(failed, 1) if has_failed):
            _warn(
                f"the text is too small or too repetitive for {self.name} to estimate {what} "
                f"at order {orders}; {fallback}"
            )


def beyond_unigrams(failed: list[bool]) -> list[bool]:
    """Leave out the unigrams of a longer model. With a closed vocabulary they lack rare words, harmlessly."""
    return [False, *failed[1:]] if failed[1:] else failed


class Discounting(NamedTuple):
    """u(w|h) = (c - discount) / (T + `added_per_word` K + `added`), with K counts after h that sum to T."""

    discounts: Sequence[float] = (0,)  # for counts from 1 up; the last serves all larger ones
    added_per_word: float = 0
    added: float = 0
    interpolate: bool = False
    leaves_mass: bool = True  # whether T grows by 1 where nothing would be left for other words

    def smooth(self, histories: Histories, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `Estimator._smooth`. An n-gram that is not kept gets its backed-off probability."""
        kept = counts > 0 if histories.kept is None else histories.kept & (counts > 0)
        return discount_and_back_off(
            counts,
            histories.offsets,
            histories.lower,
            kept,
            np.array([0.0, *self.discounts]),
            self.added_per_word,
            self.added,
            self.interpolate,
            self.leaves_mass,
            histories.order == 1,
            histories.word_count,
        )


@dataclass(frozen=True)
class InterpolatedOrBackoff(Estimator):
    """An estimator that interpolates, unless `backoff` is set."""

    backoff: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.backoff not in (False, True):
            raise OptionError(f"`backoff` of {self.name} must be true or false, not {self.backoff!r}")
        object.__setattr__(self, "backoff", bool(self.backoff))

    @property
    def _precision(self) -> type:  # type: ignore[override]
        """A back-off weight divides by 1 minus a sum of lower probabilities."""
        return np.float64 if self.backoff else np.float32

    @property
    def _gives_parts(self) -> bool:  # type: ignore[override]
        return not self.backoff

    def _with_missing(
        self, histories: Histories, masses: np.ndarray, reserves: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`_smooth` for counts with cut-offs: what a history misses joins its reserve."""
        shared = masses, reserves + histories.missing, histories.offsets, histories.lower, histories.kept
        if self.backoff:
            return back_off(*shared, histories.word_count)
        return interpolate_reserves(*shared, histories.parts)

    @property
    def _form(self) -> dict[str, bool]:
        """What a model's parameters say of the form."""
        return {"backoff": True} if self.backoff else {}
