"""Figures that a notebook shows. Import it only to draw, as it needs matplotlib."""

import io
import warnings
from typing import Any

import matplotlib.figure

from statnlp.errors import _warn

# Users' words are never read as mathematics, and stay text in an SVG file.
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 9, "svg.fonttype": "none"}


def style() -> Any:
    """The context in which to build a figure."""
    return matplotlib.rc_context(_STYLE)


class Figure(matplotlib.figure.Figure):
    def image(self, format: str) -> bytes:
        image = io.BytesIO()
        with (
            matplotlib.rc_context({"text.usetex": False, "svg.fonttype": "none"}),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.filterwarnings("always", "Glyph .* missing from")
            self.savefig(image, format=format, dpi=110)
        if format != "svg" and any("missing from" in str(warning.message) for warning in caught):
            _warn(
                "the plot's font lacks some of the words' characters; an .svg plot leaves fonts to the viewer"
            )
        return image.getvalue()

    def _repr_png_(self) -> bytes:
        """Without this, a notebook shows a figure only once pyplot has been imported."""
        return self.image("png")
