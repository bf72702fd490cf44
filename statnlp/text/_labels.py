"""Labels as callers hold them: in lists, arrays or data frames, with gaps."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from statnlp.errors import OptionError


def plain_labels(labels: Any, missing: Any = None) -> list[Any]:
    """A list of Python values, with None for each that is None, NaN, pandas' NA or `missing`."""
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable) or getattr(labels, "ndim", 1) != 1:
        raise OptionError(f"labels must hold one label for each document, not {type(labels).__name__}")
    values = (label.item() if isinstance(label, np.generic) else label for label in labels)
    # NaN differs from itself, and NA compares as NA, which is neither true nor false.
    return [value if (value == value) is True and value != missing else None for value in values]
