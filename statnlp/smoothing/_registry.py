"""Estimators by name."""

import re
from contextlib import suppress
from dataclasses import fields
from typing import Any

from statnlp.errors import OptionError
from statnlp.smoothing._absolute import Absolute, KneserNey
from statnlp.smoothing._base import Estimator
from statnlp.smoothing._deleted import Deleted, HeldOut
from statnlp.smoothing._good_turing import GoodTuring
from statnlp.smoothing._jelinek_mercer import JelinekMercer
from statnlp.smoothing._katz import Katz
from statnlp.smoothing._lidstone import Laplace, Lidstone
from statnlp.smoothing._modified_kneser_ney import ModifiedKneserNey
from statnlp.smoothing._reestimating import MLE
from statnlp.smoothing._stupid_backoff import StupidBackoff
from statnlp.smoothing._tuned_kneser_ney import ClassKneserNey, TunedKneserNey
from statnlp.smoothing._witten_bell import WittenBell

_KINDS: list[type[Estimator]] = [
    MLE,
    Laplace,
    Lidstone,
    HeldOut,
    Deleted,
    GoodTuring,
    Katz,
    StupidBackoff,
    JelinekMercer,
    WittenBell,
    Absolute,
    KneserNey,
    ModifiedKneserNey,
    TunedKneserNey,
    ClassKneserNey,
]
ESTIMATORS = {kind.name: kind for kind in _KINDS}
_NEXT_OPTION = re.compile(r",(?!\s*[-+.\d])")  # A comma before a number continues a list.


def as_estimator(smoothing: Any) -> Estimator:
    """An estimator, or one made from NAME or NAME:key=value,..."""
    if isinstance(smoothing, Estimator):
        return smoothing
    if isinstance(smoothing, type):
        raise OptionError(f"`smoothing` takes an instance, such as {smoothing.__name__}(), not the class")
    name, _, listed = str(smoothing).partition(":")
    kind: Any = ESTIMATORS.get(name.strip().lower().replace("_", "-"))
    if kind is None:
        hint = "; to compare several, give `smoothing` for each, as a list in Python" if "," in name else ""
        raise OptionError(f"unknown smoothing {name!r}; choose from {', '.join(ESTIMATORS)}{hint}")
    valid, options = [field.name for field in fields(kind)], {}
    for item in filter(str.strip, _NEXT_OPTION.split(listed)):
        key, equals, value = map(str.strip, item.partition("="))
        key = key.lower().replace("-", "_")
        if key not in valid or not equals:
            forms = " and ".join(f"{option}=VALUE" for option in valid)
            raise OptionError(f"{kind.name} takes {forms or 'no parameters'}, not {item!r}")
        if key in options:
            raise OptionError(f"{kind.name} takes {key}=VALUE once, not {item!r} too")
        numbers = tuple(map(_number, value.split(",")))
        options[key] = numbers if len(numbers) > 1 else numbers[0]
    return kind(**options)


def _number(text: str) -> float | str:
    """The estimator itself refuses what is no number, saying what it takes."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)
