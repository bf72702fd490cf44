"""Checks of options that many functions share."""

from numbers import Integral
from typing import Any

from statnlp.errors import OptionError


def whole_number(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise OptionError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)
