"""Estimating a classifier's accuracy, and what it confuses."""

from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from statnlp._runtime.terminal import Progress, Table
from statnlp._text.documents import as_texts, merged, plain_labels
from statnlp.errors import InputError, OptionError, _warn, whole_number
from statnlp.evaluation import _resampling

_Z_95 = 1.959963984540054
_WIDEST_MATRIX = 50  # classes


@dataclass(frozen=True, eq=False)
class ClassifierEvaluation:
    """An accuracy with its 95% interval, and the held-out predictions behind it. Print it for a table."""

    method: str  # "cross-validation", "bootstrap" or "test set"
    documents: int  # that have a label
    accuracy: float
    low: float
    high: float
    classes: list[Any]
    confusion: np.ndarray  # a row for each true class, a column for each predicted one
    held_out_accuracy: float | None = None  # The two parts of the bootstrap's estimate.
    training_accuracy: float | None = None
    folds: int | None = None  # of cross-validation: at most one for each different text
    runs: int | None = None  # of the bootstrap

    @property
    def precision(self) -> np.ndarray:
        return self.confusion.diagonal() / np.maximum(self.confusion.sum(axis=0), 1)

    @property
    def recall(self) -> np.ndarray:
        return self.confusion.diagonal() / np.maximum(self.confusion.sum(axis=1), 1)

    def __str__(self) -> str:
        return f"{Table(self._fields().items(), align='<<')}\n\n{self._note()}\n{self._table()}"

    def _repr_html_(self) -> str:
        caption = ". ".join(f"{name}: {value}" for name, value in self._fields().items())
        return self._table().html(caption, [self._note()])

    def _fields(self) -> dict[str, str]:
        repeats = f", {self.folds} folds" if self.folds else f", {self.runs} runs" if self.runs else ""
        parts = {"Held out": self.held_out_accuracy, "Training": self.training_accuracy}
        return {
            "Method": self.method + repeats,
            "Documents": f"{self.documents:,}",
            "Accuracy": f"{self.accuracy:.4f} (95% interval {self.low:.4f} to {self.high:.4f})",
            **{name: f"{value:.4f}" for name, value in parts.items() if value is not None},
        }

    def _note(self) -> str:
        if len(self.classes) > _WIDEST_MATRIX:
            return "Rows are true classes. The matrix is in `confusion`, or with --json."
        return "Rows are true classes; numbered columns are predictions."

    def _table(self) -> Table:
        shown = len(self.classes) if len(self.classes) <= _WIDEST_MATRIX else 0
        classes = zip(self.classes, self.precision, self.recall, self.confusion, strict=True)
        rows = [
            (number, name, f"{precision:.3f}", f"{recall:.3f}", *counts[:shown])
            for number, (name, precision, recall, counts) in enumerate(classes, 1)
        ]
        return Table(rows, ("", "Class", "Precision", "Recall", *map(str, range(1, shown + 1))), "><", keys=2)


def evaluate_classifier(
    model: Any,
    documents: Any,
    labels: Sequence[Any],
    *,
    folds: int | None = None,
    bootstrap: int | None = None,
    seed: int | None = 0,
    progress: bool = False,
) -> ClassifierEvaluation:
    """Evaluate a `DocumentModel`, or anything with `fit(documents, labels)` and `predict(documents)`.

    With `folds` or `bootstrap`, a copy is fitted on each stratified split, vocabulary included, and documents
    without a label join every training set. With neither, the documents are a fitted model's test set.
    Copies of a text stay on one side of a split.
    A missing label is None, NaN, blank or the estimator's `missing_label`.
    """
    if folds is not None and bootstrap is not None:
        raise OptionError("give `folds` or `bootstrap`, not both")
    if bootstrap is not None:
        whole_number("bootstrap", bootstrap, 2)
    estimator = getattr(model, "estimator", model)
    if (
        folds is None
        and bootstrap is None
        and not getattr(estimator, "__sklearn_is_fitted__", lambda: True)()
    ):
        raise OptionError("the model is not fitted, so it cannot be tested; give `folds`, or fit it first")
    marker = getattr(estimator, "missing_label", None)
    texts, labels = list(as_texts(documents)), plain_labels(labels, marker)
    if len(texts) != len(labels):
        raise InputError(f"there are {len(texts):,} documents but {len(labels):,} labels")
    known = [at for at, label in enumerate(labels) if label is not None]
    unknown = [at for at, label in enumerate(labels) if label is None]
    if not known:
        raise InputError("no document has a label")
    learnt = list(getattr(estimator, "classes_", ())) if folds is None and bootstrap is None else []
    labels, copies = merged(labels, learnt), _first_copies(texts)
    spellings = [*learnt, *dict.fromkeys(labels)]
    tally: Counter[tuple[Any, Any]] = Counter()

    def train(part: list[int], _: Any) -> tuple[Any, set[int]]:
        held_out = {copies[at] for at in known} - {copies[at] for at in part}
        fitted, chosen = deepcopy(model), part + [at for at in unknown if copies[at] not in held_out]
        fitted.fit([texts[at] for at in chosen], [labels[at] for at in chosen])
        advance(1)
        return fitted, set(part)

    def outcomes(fitted: Any, part: list[int], held_out: bool) -> list[bool]:
        predicted = merged(np.asarray(fitted.predict([texts[at] for at in part])).tolist(), spellings)
        pairs = list(zip([labels[at] for at in part], predicted, strict=True))
        tally.update(pairs if held_out else [])
        return [true == guess for true, guess in pairs]

    def score(trained: tuple[Any, set[int]], part: list[int], _: Any) -> float:
        return float(np.mean(outcomes(trained[0], part, part[0] not in trained[1])))

    strata = [labels[at] for at in known]
    parts: dict[str, Any] = {}
    splitting: dict[str, Any] = {"labels": strata, "groups": [copies[at] for at in known], "seed": seed}
    result: Any
    with Progress(progress).stage("evaluating", folds or bootstrap) as advance:
        if folds is not None:
            method = "cross-validation"
            result = _resampling.cross_validate(train, score, known, folds=folds, **splitting)
            parts["folds"] = len(result.scores)
            sizes = Counter(
                label for label, _ in dict.fromkeys(zip(strata, splitting["groups"], strict=True))
            )
            if lone := [label for label, size in sizes.items() if size == 1]:
                _warn(f"classes with one document, such as {lone[0]!r}, cannot be learnt when it is held out")
        elif bootstrap is not None:
            method = "bootstrap"
            result = _resampling.bootstrap(train, score, known, runs=bootstrap, **splitting)
            parts = {"held_out_accuracy": float(result.held_out), "training_accuracy": float(result.training)}
            parts["runs"] = bootstrap
        else:
            method, result = "test set", _resampling.interval(outcomes(model, known, True), seed=seed)
            possible = set(learnt or strata)
            if foreign := [label for label in dict.fromkeys(strata) if label not in possible]:
                _warn(f"labels such as {foreign[0]!r} are not among the model's classes, and count as errors")
    names = {*strata, *(guess for _, guess in tally)}
    classes = sorted(names, key=lambda name: (isinstance(name, str), name))
    position = {name: at for at, name in enumerate(classes)}
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    for (true, guess), count in tally.items():
        confusion[position[true], position[guess]] = count
    # Resampling sees no spread when a few documents are all right or all wrong.
    least, most = _wilson_interval(result.mean, len(set(splitting["groups"])))
    mean, low, high = np.clip([result.mean, min(result.low, least), max(result.high, most)], 0, 1).tolist()
    return ClassifierEvaluation(method, len(known), mean, low, high, classes, confusion, **parts)


def _first_copies(texts: Sequence[Any]) -> list[int]:
    """For each text, the position of the first that differs from it only in case and spacing, if at all."""
    firsts: dict[Any, int] = {}
    keys = (
        " ".join(text.casefold().split()) if isinstance(text, str) else at for at, text in enumerate(texts)
    )
    return [firsts.setdefault(key, at) for at, key in enumerate(keys)]


def _wilson_interval(share: float, trials: int) -> tuple[float, float]:
    weight = _Z_95**2 / trials
    middle, margin = share + weight / 2, np.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return (middle - margin) / (1 + weight), (middle + margin) / (1 + weight)
