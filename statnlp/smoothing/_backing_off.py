"""The back-off forms of the discounting methods: only words unseen after a history get what is freed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from statnlp._core.backing_off import discount_and_back_off
from statnlp._core.reserves import back_off, interpolate
from statnlp.errors import OptionError
from statnlp.smoothing._estimator import Estimator, Histories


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
            raise OptionError(f"backoff of {self.name} must be true or false, not {self.backoff!r}")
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
        return interpolate(*shared, histories.parts)

    @property
    def _form(self) -> dict[str, bool]:
        """What a model's parameters say of the form."""
        return {"backoff": True} if self.backoff else {}
