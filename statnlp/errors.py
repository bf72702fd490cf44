"""The errors and warnings that statnlp raises, and the checks of options that raise them.

A message names an option as Python does, in backticks: `min_count`, or with a value, `format="arpa"`.
The command line turns those into its own flags.
"""

import math
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from typing import Any

__all__ = [
    "FileError",
    "FormatError",
    "InputError",
    "MemoryLimitError",
    "MissingFileError",
    "OptionError",
    "StatNLPError",
    "StatNLPWarning",
]


class StatNLPError(Exception):
    """The base of every error that statnlp raises."""


class InputError(StatNLPError, ValueError):
    """Text or data that cannot be used as it is."""


class _ShardError(InputError):
    """Some shards could not be done. `failures` has the error of each."""

    def __init__(self, summary: str, *failures: str) -> None:
        super().__init__(summary, *failures)
        self.summary, self.failures = summary, failures

    def __str__(self) -> str:
        return "\n  ".join(self.args)


class FormatError(InputError):
    """A model or counts file that is malformed or damaged."""


class OptionError(StatNLPError, ValueError):
    """An argument that is not valid."""


class FileError(StatNLPError, OSError):
    """A file or folder that cannot be read or written."""

    def __str__(self) -> str:
        return self.strerror or super().__str__()


class MissingFileError(FileError, FileNotFoundError):
    """A file or folder that does not exist."""


class MemoryLimitError(StatNLPError, MemoryError):
    """Work that needs more memory than it may use."""


class StatNLPWarning(UserWarning):
    """Something odd in the input, which statnlp worked around."""


def _file_error(cause: OSError, failure: str, remedy: str = "") -> FileError:
    kind = MissingFileError if isinstance(cause, FileNotFoundError) else FileError
    message = f"{failure}: {cause.strerror or cause}"
    return kind(cause.errno, f"{message}; {remedy}" if remedy else message)


_is_silent = ContextVar("is_silent", default=False)


@contextmanager
def _silence() -> Iterator[None]:
    """Drop our warnings in this call alone. `warnings.catch_warnings` would drop other threads' too."""
    token = _is_silent.set(True)
    try:
        yield
    finally:
        _is_silent.reset(token)


def _warn(message: str) -> None:
    """Warn at the line of the user's code that called statnlp."""
    if _is_silent.get():
        return
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, StatNLPWarning, stacklevel=level)


def whole_number(name: str, value: Any, least: int, most: int | None = None) -> int:
    """The option `name` as an int. True and False are refused."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or value < least or (most is not None and value > most):
        span = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"
        raise OptionError(f"`{name}` must be a whole number {span}, not {value!r}")
    return int(value)


def real_number(name: str, value: Any, least: float = -math.inf) -> float:
    """The option `name` as a finite float, which may equal `least`."""
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_real and least <= value and -math.inf < value < math.inf):
        span = f" of at least {least:g}" if least > -math.inf else ""
        raise OptionError(f"`{name}` must be a number{span}, not {value!r:.60}")
    return float(value)


def true_or_false(name: str, value: Any) -> bool:
    """The option `name` as a bool. A string such as "no" is refused, since it would count as true."""
    if isinstance(value, str) or value not in (True, False, None):
        raise OptionError(f"`{name}` must be True or False, not {value!r:.60}")
    return bool(value)
