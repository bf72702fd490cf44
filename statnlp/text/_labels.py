"""Labels as callers hold them: in lists, arrays or data frames, with gaps."""

import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from statnlp.errors import OptionError


def plain_labels(labels: Any, missing: Any = None) -> list[Any]:
    """A list of Python values, `merged`, with None for each that is NaN, pandas' NA or `missing`."""
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable) or getattr(labels, "ndim", 1) != 1:
        raise OptionError(f"labels must hold one label for each document, not {type(labels).__name__}")
    values = (label.item() if isinstance(label, np.generic) else label for label in labels)
    missing = None if is_na(missing) else missing
    # NaN differs from itself, and NA compares as NA, which is neither true nor false.
    return merged([value if (value == value) is True and value != missing else None for value in values])


def merged(labels: Sequence[Any], classes: Iterable[Any] = ()) -> list[Any]:
    """One spelling for labels that differ only in case or outer spaces, and None for blank text.

    It is the spelling in `classes`, or else the commonest, or else the first.
    """
    written = Counter(label for label in labels if isinstance(label, str))
    spellings: dict[str, str | None] = {"": None}
    for name in classes:
        if isinstance(name, str):
            spellings.setdefault(_key(name), str(name))
    for label, _ in written.most_common():
        spellings.setdefault(_key(label), _trimmed(label))
    chosen = {label: spellings[_key(label)] for label in written}
    return [chosen[label] if isinstance(label, str) else label for label in labels]


def _trimmed(label: str) -> str:
    return unicodedata.normalize("NFC", label.strip())  # macOS decomposes the names of folders.


def _key(label: str) -> str:
    return _trimmed(_trimmed(label).casefold())


def is_na(value: Any) -> bool:
    """Whether this is pandas' NA, which cannot be unless pandas has been imported."""
    return "pandas" in sys.modules and value is sys.modules["pandas"].NA


def without_na(labels: Any) -> Any:
    """The labels as they are or, if any is pandas' NA, as an array with None in its place."""
    dtype = getattr(labels, "dtype", None)
    if "pandas" not in sys.modules or (isinstance(dtype, np.dtype) and dtype.kind != "O"):
        return labels
    # Asked for plain numbers, pandas would make NaN of NA.
    values = np.array(labels.astype(object) if hasattr(labels, "astype") else labels, object)
    absent = np.array([is_na(value) for value in values.flat], bool).reshape(values.shape)
    values[absent] = None
    return values if absent.any() else labels
