"""Resampling and the comparison of models."""

from statnlp.evaluation._classifiers import ClassifierEvaluation, evaluate_classifier
from statnlp.evaluation._resampling import (
    Bootstrap,
    CrossValidation,
    Interval,
    PairedTest,
    bootstrap,
    cross_validate,
    interval,
    paired_test,
)

__all__ = [
    "Bootstrap",
    "ClassifierEvaluation",
    "CrossValidation",
    "Interval",
    "PairedTest",
    "bootstrap",
    "cross_validate",
    "evaluate_classifier",
    "interval",
    "paired_test",
]
