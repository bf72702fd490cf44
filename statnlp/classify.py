"""Classifying documents. The estimator follows scikit-learn's conventions."""

from statnlp.cluster import DocumentModel, Documents, Vectorizer, read_documents
from statnlp.cluster._naive_bayes import NaiveBayes

__all__ = ["DocumentModel", "Documents", "NaiveBayes", "Vectorizer", "read_documents"]
