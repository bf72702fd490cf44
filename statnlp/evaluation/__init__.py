"""Resampling and the comparison of models."""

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
    "CrossValidation",
    "Interval",
    "PairedTest",
    "bootstrap",
    "cross_validate",
    "interval",
    "paired_test",
]
