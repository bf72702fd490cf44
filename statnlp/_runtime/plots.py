"""The files that plots go to."""

import os
from collections.abc import Callable
from typing import Any

from statnlp._runtime.input import PathLike
from statnlp._runtime.output import Output
from statnlp.errors import OptionError

_FORMATS = ("png", "svg", "pdf")


def plot_format(path: str) -> str:
    """The format that a name asks for. Call it before the work, as it refuses what cannot be drawn."""
    format = os.path.splitext(path)[1][1:].lower()
    if format not in _FORMATS:
        raise OptionError(f"cannot tell how to draw {path}; end its name in .{', .'.join(_FORMATS)}")
    _require_matplotlib()
    return format


def figure_or_file(draw: Callable[[], Any], path: PathLike | None) -> Any:
    """What a `plot` method does: return the figure or, given a path, save it there."""
    if path is None:
        _require_matplotlib()
        return draw()
    format = plot_format(os.fspath(path))
    with Output(path) as output:
        output.write(draw().image(format))
    return None


def _require_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise OptionError("drawing a plot needs matplotlib; run: pip install 'statnlp[plot]'") from None
