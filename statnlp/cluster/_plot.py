"""A picture of a clustering: the course of each restart, and each cluster's words."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, cast

from statnlp.errors import _warn

_COLUMNS, _MOST_CLUSTERS, _MOST_WORDS, _LONGEST_WORD = 5, 40, 12, 18


def draw(
    format: str,
    runs: Sequence[Sequence[float]],
    objective: str,
    sizes: Sequence[int],
    words: Sequence[Sequence[tuple[str, float]]],
    held_out: Mapping[int, float] | None,
) -> bytes:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    shown = [cluster for cluster, size in enumerate(sizes) if size][:_MOST_CLUSTERS]
    columns = min(len(shown), _COLUMNS)
    rows = -(-len(shown) // columns)
    image = io.BytesIO()
    with (
        rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9, "svg.fonttype": "none"}),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.filterwarnings("always", "Glyph .* missing from")
        figure = Figure(figsize=(13, 3 + 2.2 * rows), layout="constrained")
        above, below = cast(Any, figure.subfigures(2, height_ratios=[3, 2.2 * rows]))
        curves = above.subplots(1, 2 if held_out else 1, squeeze=False)[0]
        _draw_runs(curves[0], runs, objective)
        if held_out:
            curves[1].plot(list(held_out), list(held_out.values()), marker="o")
            curves[1].axvline(len(sizes), color="grey", linestyle=":")
            curves[1].xaxis.get_major_locator().set_params(integer=True)
            curves[1].set(xlabel="Clusters", ylabel="Held-out log-likelihood per word")
        if len(sizes) > _MOST_CLUSTERS:
            below.suptitle(f"The largest {len(shown)} of {len(sizes)} clusters")
        for position, cluster in enumerate(shown, 1):
            title = f"Cluster {cluster} ({sizes[cluster]:,})"
            _draw_words(below.add_subplot(rows, columns, position), title, words[cluster][:_MOST_WORDS])
        figure.savefig(image, format=format, dpi=110)
    if format != "svg" and any("missing from" in str(warning.message) for warning in caught):
        _warn("the plot's font lacks some of the words' characters; an .svg plot leaves fonts to the viewer")
    return image.getvalue()


def _draw_runs(axes: Any, runs: Sequence[Sequence[float]], objective: str) -> None:
    for number, run in enumerate(runs, 1):
        label = f"Restart {number}: {run[-1]:,.1f}"
        axes.plot(range(1, len(run) + 1), run, label=label, marker="o", markersize=3, markevery=[-1])
    axes.set(xlabel="Iteration", ylabel=objective)
    axes.xaxis.get_major_locator().set_params(integer=True)
    if len(runs) <= 10:
        axes.legend(frameon=False)


def _draw_words(axes: Any, title: str, words: Sequence[tuple[str, float]]) -> None:
    names = ["".join(filter(str.isprintable, word[:_LONGEST_WORD])) for word, _ in words]
    axes.barh(range(len(words)), [score for _, score in words], tick_label=names or None)
    axes.set(title=title, xticks=[])
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
