"""Estimators: the ways to turn counts into probabilities."""
