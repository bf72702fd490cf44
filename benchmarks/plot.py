"""One bar chart of every piece of work on which statnlp has a peer."""

from collections.abc import Iterable
from pathlib import Path

from .results import OURS, Row, by_work, format_seconds, speedup

_OUR_COLOUR, _PEER_COLOUR, _INK, _FAINT_INK = "#0b6fb8", "#b9c0c8", "#1f2328", "#59636e"
_INCHES_PER_BAR = 0.25


def draw(rows: Iterable[Row], caption: str, path: Path) -> bool:
    """Return whether there was anything to compare. Each group has its own scale, which starts at zero."""
    groups = {work: group for work, group in by_work(rows).items() if speedup(group[-1], group)}
    if not groups:
        return False
    import matplotlib
    from matplotlib.figure import Figure

    height = sum(len(group) + 1.5 for group in groups.values()) + caption.count("\n") + 1
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 10, "text.color": _INK}):
        figure = Figure(figsize=(8.5, height * _INCHES_PER_BAR))
        axes = figure.add_axes((0.02, 0, 0.96, 1), xlim=(-0.4, 1.16), ylim=(height, -0.8))
        axes.set_axis_off()
        y = 0.0
        for work, group in groups.items():
            axes.text(-0.4, y, work, va="center", weight="bold")
            longest = max(row.cost.seconds for row in group)
            for row in group:
                y += 1
                width, ours = row.cost.seconds / longest, row.tool == OURS
                axes.barh(y, width, height=0.78, color=_OUR_COLOUR if ours else _PEER_COLOUR)
                axes.text(-0.015, y, row.tool, ha="right", va="center")
                time = axes.text(width + 0.012, y, format_seconds(row.cost.seconds), va="center")
                if ours:
                    style = {"color": _OUR_COLOUR, "weight": "bold", "va": "bottom"}
                    axes.annotate(f"   {_verdict(group)}", (1, 0), xycoords=time, **style)
            y += 1.5
        axes.text(-0.4, y - 0.4, caption, va="top", color=_FAINT_INK, size=8.5)
        figure.savefig(path, dpi=150, bbox_inches="tight")
    return True


def _verdict(group: list[Row]) -> str:
    if len(group) == 2:
        return f"{speedup(group[1], group):.1f}× as fast"
    return ", ".join(f"{speedup(row, group):.1f}× as fast as {row.tool.split()[0]}" for row in group[1:])
