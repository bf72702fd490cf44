"""Estimators: the ways to turn counts into probabilities."""

from statnlp.smoothing._modified_kneser_ney import ModifiedKneserNey

__all__ = ["ModifiedKneserNey"]
