"""The result of `compare`, with its table and its plot."""

import math
from dataclasses import dataclass
from typing import Any

from statnlp._runtime.input import PathLike
from statnlp._runtime.plots import figure_or_file
from statnlp._runtime.terminal import Table, wrapped
from statnlp.errors import InputError


def draw(comparison: "Comparison") -> Any:
    from matplotlib import ticker

    from statnlp._runtime.figure import Figure, style

    models = comparison.models
    orders = sorted({model.order for model in models})
    with style():
        figure = Figure(figsize=(11, 1.6 + 0.24 * len(models)), layout="constrained")
        left, right = figure.subplots(1, 2, sharey=True)
        for row, model in enumerate(models):
            colour = "grey" if model.rank is None else f"C{orders.index(model.order)}"
            if not math.isfinite(model.perplexity_excluding_oovs):
                _remark(left, row, "infinite")
                continue
            _mark(left, row, colour, model.perplexity_excluding_oovs, model.low, model.high)
            value = f"  {model.perplexity_excluding_oovs:,.5g}"
            left.text(model.high, row, value, va="center", color="0.3", fontsize=8)
            if model.rank is None:
                _remark(right, row, "not ranked: its scores do not sum to 1")
            elif model.difference is None:
                _mark(right, row, colour, 0, 0, 0)
                right.text(0, row, "  best", va="center", color="0.3")
            else:
                _mark(right, row, colour, model.difference, model.difference_low, model.difference_high)
        interval = f"with {100 * comparison.confidence:g}% interval"
        left.set(xlabel=f"Perplexity excluding OOVs, {interval}", ylim=(len(models) - 0.4, -0.6))
        left.set_yticks(range(len(models)), [f"{model.smoothing}, order {model.order}" for model in models])
        right.set(xlabel=f"Extra bits a token, paired with the best, {interval}")
        left.margins(x=0.1)
        right.axvline(0, color="black", linewidth=0.8)
        # Poor estimators are far behind, and would squeeze the close race among the good ones.
        if left.dataLim.x1 > 4 * left.dataLim.x0 > 0:
            left.set_xscale("log")
            is_wide = left.dataLim.x1 > 1000 * left.dataLim.x0
            left.xaxis.set_major_locator(ticker.LogLocator(subs=(1,) if is_wide else (1, 2, 5)))
            left.xaxis.set_minor_locator(ticker.NullLocator())
            right.set_xscale("symlog", linthresh=0.01)
            right.set_xlim(min(-0.002, 1.2 * right.dataLim.x0), max(0.01, 1.5 * right.dataLim.x1))
        for axes in (left, right):
            axes.xaxis.set_major_formatter("{x:,g}")
            axes.grid(color="0.92")
            axes.tick_params(axis="y", length=0)
            axes.spines[["top", "left", "right"]].set_visible(False)
        figure.suptitle(comparison._title)
    return figure


def _mark(axes: Any, row: int, colour: str, value: float, low: Any, high: Any) -> None:
    axes.plot([low, high], [row, row], color=colour, marker="|")
    axes.plot(value, row, color=colour, marker="o", markersize=4)


def _remark(axes: Any, row: int, text: str) -> None:
    axes.text(0.99, row, text, transform=axes.get_yaxis_transform(), ha="right", va="center", color="grey")


@dataclass(frozen=True)
class ComparedModel:
    """One estimator at one order. Only `perplexity` and `zeros` include OOVs."""

    rank: int | None  # None for scores that do not sum to 1
    smoothing: str
    order: int
    perplexity_excluding_oovs: float
    low: float  # the interval of that perplexity
    high: float
    perplexity: float
    cross_entropy_excluding_oovs: float  # in bits
    std: float | None  # of `scores`
    scores: tuple[float, ...]  # that cross-entropy in each fold or run
    zeros: int  # tokens of unseen text with probability zero, which make a perplexity infinite
    difference: float | None  # in bits, from the best model
    difference_low: float | None
    difference_high: float | None
    p_value: float | None
    held_out_perplexity: float | None  # the two parts of the bootstrap's estimate
    training_perplexity: float | None


@dataclass(frozen=True)
class Comparison:
    """Models ranked by perplexity excluding OOVs, the best first. Print it for a table."""

    method: str  # "test", "folds" or "bootstrap"
    splits: int
    confidence: float
    sentences: int  # in the training text
    tokens: int  # of unseen text, over all splits
    oov_rate: float  # among those
    models: tuple[ComparedModel, ...]

    @property
    def best(self) -> ComparedModel:
        if self.models[0].rank is None:
            raise InputError(
                "no model is ranked, as the scores of none sum to 1; compare other estimators too"
            )
        return self.models[0]

    def plot(self, path: PathLike | None = None) -> Any:
        """Draw the perplexities and the differences from the best.

        Saves a .png, .svg or .pdf file or, without a path, returns the Matplotlib figure.
        """
        return figure_or_file(lambda: draw(self), path)

    @property
    def _title(self) -> str:
        how = {
            "test": "On the test text",
            "folds": f"{self.splits}-fold cross-validation of {self.sentences:,} sentences",
            "bootstrap": f".632 bootstrap, {self.splits} runs over {self.sentences:,} sentences",
        }
        return f"{how[self.method]}; {self.oov_rate:.2%} of {self.tokens:,} unseen tokens are OOV"

    def __str__(self) -> str:
        notes = [line for note in self._notes() for line in wrapped(note)]
        return "\n".join([*wrapped(self._title), "", str(self._table()), "", *notes])

    def _repr_html_(self) -> str:
        return self._table().html(self._title, self._notes())

    def _table(self) -> Table:
        rows = [self._cells(model) for model in self.models]
        return Table([list(row.values()) for row in rows], list(rows[0]), "><", keys=3)

    def _cells(self, model: ComparedModel) -> dict[str, str]:
        is_finite = math.isfinite(model.perplexity_excluding_oovs)
        is_tested = model.p_value is not None and math.isfinite(model.p_value)
        parts = {"Held out": model.held_out_perplexity, "Training": model.training_perplexity}
        return {
            "Rank": str(model.rank or "-"),
            "Smoothing": model.smoothing,
            "Order": str(model.order),
            "Perplexity": _figure(model.perplexity_excluding_oovs),
            f"{100 * self.confidence:g}% interval": f"{_bound(model.low)}-{_bound(model.high)}" * is_finite,
            **{name: _figure(value) for name, value in parts.items() if value is not None},
            "With\nOOVs": _figure(model.perplexity),
            "Extra\nbits": f"{model.difference:+.4f}" if is_tested else "",
            "p": f"{model.p_value:.3f}" if is_tested else "",
        }

    def _notes(self) -> list[str]:
        notes = ["Perplexity leaves out OOVs. Extra bits and p are of a paired test with rank 1."]
        if self.method == "bootstrap":
            notes.append(
                "The training part flatters n-gram models: choose by Held out, or by cross-validation."
            )
        if any(model.zeros for model in self.models):
            notes.append("inf: the model gives some token a probability of zero.")
        if any(model.rank is None for model in self.models):
            notes.append("-: not ranked, since its scores do not sum to 1.")
        return notes


def _figure(perplexity: float) -> str:
    return f"{perplexity:.{3 if perplexity < 100 else 2}f}" if perplexity < 1e7 else f"{perplexity:.3g}"


def _bound(perplexity: float) -> str:
    return f"{perplexity:.0f}" if 999 < perplexity < 1e7 else f"{perplexity:#.4g}"
