"""Clustering of documents."""
