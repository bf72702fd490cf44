"""A picture of a clustering: the course of each restart, and each cluster's words."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from statnlp._runtime.terminal import shortened
from statnlp.cluster._summary import Summary

_COLUMNS, _MOST_CLUSTERS, _MOST_WORDS, _LONGEST_WORD = 5, 40, 12, 18
_MOST_NAMED_RUNS, _LONGEST_LABEL = 10, 22


def figure_of(summary: Summary, estimator: Any) -> Any:
    """A model that was loaded or merged has no restarts to show."""
    from statnlp._runtime.figure import Figure, style

    groups, choice, runs = summary.groups, summary._choice, getattr(estimator, "restart_objectives_", [])
    largest = sorted(range(len(groups)), key=lambda at: -groups[at].share)[:_MOST_CLUSTERS]
    shown = [groups[at] for at in sorted(largest) if groups[at].share]
    columns = min(len(shown), _COLUMNS)
    rows = -(-len(shown) // columns)
    with style():
        figure = below = Figure(figsize=(13, 3 * bool(runs) + 2.2 * rows), layout="constrained")
        if runs:
            above, below = cast(Any, figure.subfigures(2, height_ratios=[3, 2.2 * rows]))
            _draw_fit(above, estimator, choice)
        if len(groups) > _MOST_CLUSTERS:
            below.suptitle(f"The largest {len(shown)} of {len(groups)}")
        for position, group in enumerate(shown, 1):
            size = f"({group.share:.1%})" if group.size is None else f"({group.size:,})"
            name = _printable(str(group.label), _LONGEST_LABEL)
            title = f"Cluster {name} {size}" if summary._kind == "cluster" else f"{name}\n{size}"
            _draw_words(below.add_subplot(rows, columns, position), title, group.top_words[:_MOST_WORDS])
    return figure


def _draw_candidates(axes: Any, choice: Any) -> None:
    values, errors = choice.log_likelihoods, list(choice.standard_errors.values())
    axes.errorbar(list(values), list(values.values()), errors, marker="o", capsize=3)
    axes.axvline(choice.n_clusters, color="grey", linestyle=":")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.set(xlabel="Clusters", ylabel="Held-out log-likelihood per word")


def _printable(word: str, width: int = _LONGEST_WORD) -> str:
    return shortened("".join(filter(str.isprintable, word)), width)


def _draw_fit(figure: Any, estimator: Any, choice: Any) -> None:
    """The search has an objective of its own, so it gets a panel of its own."""
    runs, searched = estimator.restart_objectives_, getattr(estimator, "n_anneal_iter_", 0)
    objective = "Inertia" if hasattr(estimator, "inertia_") else "Log-likelihood with smoothing term"
    stages = [(0, searched, "Annealing search", "Held-out likelihood of damped counts")] * bool(searched)
    if (longest := max(map(len, runs))) > searched:
        stages.append((searched, longest, "Plain EM" * bool(searched), objective))
    panels = figure.subplots(1, len(stages) + bool(choice), squeeze=False)[0]
    for axes, (start, stop, title, label) in zip(panels, stages, strict=False):
        for number, run in enumerate(runs, 1):
            name = f"Restart {number}" + " (kept)" * np.array_equal(run, estimator.objectives_)
            if len(part := run[start:stop]):
                steps = range(start + 1, start + len(part) + 1)
                axes.plot(steps, part, f"C{number - 1}", label=name, marker="o", markersize=3, markevery=[-1])
        axes.set(title=title, xlabel="Iteration", ylabel=label)
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        axes.yaxis.set_major_formatter("{x:,.10g}")
    if len(runs) <= _MOST_NAMED_RUNS:
        panels[0].legend(frameon=False)
    if choice:
        _draw_candidates(panels[-1], choice)


def _draw_words(axes: Any, title: str, words: Sequence[tuple[str, float]]) -> None:
    names = [_printable(word) for word, _ in words]
    axes.barh(range(len(words)), [score for _, score in words], tick_label=names or None)
    axes.set(title=title, xticks=[])
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
