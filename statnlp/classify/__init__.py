"""Classifying documents. The estimator follows scikit-learn's conventions."""

from statnlp.classify._naive_bayes import NaiveBayes
from statnlp.cluster import DocumentModel, Documents, Vectorizer, read_documents

__all__ = ["DocumentModel", "Documents", "NaiveBayes", "Vectorizer", "read_documents"]
