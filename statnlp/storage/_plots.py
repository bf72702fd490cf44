"""The files that plots go to."""

import os

from statnlp.errors import OptionError

_FORMATS = ("png", "svg", "pdf")


def plot_format(path: str) -> str:
    """The format that a name asks for. Call it before the work, as it refuses what cannot be drawn."""
    format = os.path.splitext(path)[1][1:].lower()
    if format not in _FORMATS:
        raise OptionError(f"cannot tell how to draw {path}; end its name in .{', .'.join(_FORMATS)}")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise OptionError("--plot needs matplotlib; run: pip install 'statnlp[plot]'") from None
    return format
