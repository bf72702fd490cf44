"""The errors and warnings that statnlp raises, and the checks of options that raise them."""

import os
import sys
import warnings
from numbers import Integral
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


def _warn(message: str) -> None:
    """Warn at the line of the user's code that called statnlp."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, StatNLPWarning, stacklevel=level)


def whole_number(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise OptionError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)
