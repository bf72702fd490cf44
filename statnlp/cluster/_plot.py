"""A picture of a clustering: the course of each restart, and each cluster's words."""

import warnings
from collections.abc import Sequence
from typing import Any, cast

from statnlp.cluster._mixture import NClustersChoice
from statnlp.errors import _warn

_COLUMNS, _MOST_CLUSTERS, _MOST_WORDS, _LONGEST_WORD = 5, 40, 12, 18


def draw(
    format: str,
    runs: Sequence[Sequence[float]],
    objective: str,
    annealing: int,
    sizes: Sequence[int],
    words: Sequence[Sequence[tuple[str, float]]],
    choice: NClustersChoice | None,
) -> bytes:
    """`annealing` is the number of iterations that anneal."""
    from statnlp._runtime.figure import Figure, style

    shown = [cluster for cluster, size in enumerate(sizes) if size][:_MOST_CLUSTERS]
    columns = min(len(shown), _COLUMNS)
    rows = -(-len(shown) // columns)
    with style(), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing from")
        figure = Figure(figsize=(13, 3 + 2.2 * rows), layout="constrained")
        above, below = cast(Any, figure.subfigures(2, height_ratios=[3, 2.2 * rows]))
        curves = above.subplots(1, 2 if choice else 1, squeeze=False)[0]
        _draw_runs(curves[0], runs, objective, annealing)
        if choice and choice.standard_errors:
            values, errors = choice.log_likelihoods, list(choice.standard_errors.values())
            curves[1].errorbar(list(values), list(values.values()), errors, marker="o", capsize=3)
            curves[1].axvline(len(sizes), color="grey", linestyle=":")
            curves[1].xaxis.get_major_locator().set_params(integer=True)
            curves[1].set(xlabel="Clusters", ylabel="Held-out log-likelihood per word")
        if len(sizes) > _MOST_CLUSTERS:
            below.suptitle(f"The largest {len(shown)} of {len(sizes)} clusters")
        for position, cluster in enumerate(shown, 1):
            title = f"Cluster {cluster} ({sizes[cluster]:,})"
            _draw_words(below.add_subplot(rows, columns, position), title, words[cluster][:_MOST_WORDS])
        image = figure.image(format)
    if format != "svg" and any("missing from" in str(warning.message) for warning in caught):
        _warn("the plot's font lacks some of the words' characters; an .svg plot leaves fonts to the viewer")
    return image


def _draw_runs(axes: Any, runs: Sequence[Sequence[float]], objective: str, annealing: int) -> None:
    if annealing:
        axes.axvspan(0.5, annealing + 0.5, color="0.92", label="Annealing: the objective may fall")
    for number, run in enumerate(runs, 1):
        label = f"Restart {number}: {run[-1]:,.1f}" if len(runs) <= 10 else None
        axes.plot(range(1, len(run) + 1), run, label=label, marker="o", markersize=3, markevery=[-1])
    axes.set(xlabel="Iteration", ylabel=objective)
    axes.xaxis.get_major_locator().set_params(integer=True)
    if len(runs) <= 10 or annealing:
        axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))


def _draw_words(axes: Any, title: str, words: Sequence[tuple[str, float]]) -> None:
    names = ["".join(filter(str.isprintable, word[:_LONGEST_WORD])) for word, _ in words]
    axes.barh(range(len(words)), [score for _, score in words], tick_label=names or None)
    axes.set(title=title, xticks=[])
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
