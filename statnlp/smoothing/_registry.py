"""Estimators by name."""

from statnlp.errors import OptionError
from statnlp.smoothing._estimator import Estimator
from statnlp.smoothing._modified_kneser_ney import ModifiedKneserNey

ESTIMATORS: dict[str, type[Estimator]] = {kind.name: kind for kind in [ModifiedKneserNey]}


def as_estimator(smoothing: str | Estimator) -> Estimator:
    if isinstance(smoothing, Estimator):
        return smoothing
    if smoothing not in ESTIMATORS:
        raise OptionError(f"unknown smoothing {smoothing!r}; choose from {', '.join(ESTIMATORS)}")
    return ESTIMATORS[smoothing]()
