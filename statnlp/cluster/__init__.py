"""Clustering documents. The estimators follow scikit-learn's conventions."""

from statnlp._text.documents import Documents, read_documents
from statnlp.cluster._document_model import Agreement, Assignments, DocumentModel, agreement
from statnlp.cluster._kmeans import KMeans
from statnlp.cluster._mixture import MultinomialMixture, NClustersChoice, choose_n_clusters
from statnlp.cluster._vectorizer import Vectorizer

__all__ = [
    "Agreement",
    "Assignments",
    "DocumentModel",
    "Documents",
    "KMeans",
    "MultinomialMixture",
    "NClustersChoice",
    "Vectorizer",
    "agreement",
    "choose_n_clusters",
    "read_documents",
]
