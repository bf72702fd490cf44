"""Resampling and the comparison of models."""
