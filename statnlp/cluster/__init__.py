"""Clustering documents. The estimators follow scikit-learn's conventions."""

from statnlp._text.documents import Documents, read_documents
from statnlp.cluster._assign import Assignments
from statnlp.cluster._document_model import DocumentModel
from statnlp.cluster._kmeans import KMeans
from statnlp.cluster._labelling import LabelSummary
from statnlp.cluster._mixture import MultinomialMixture, NClustersChoice, choose_n_clusters
from statnlp.cluster._summary import Agreement, Group, Summary, agreement
from statnlp.cluster._vectorizer import Vectorizer

__all__ = [
    "Agreement",
    "Assignments",
    "DocumentModel",
    "Documents",
    "Group",
    "KMeans",
    "LabelSummary",
    "MultinomialMixture",
    "NClustersChoice",
    "Summary",
    "Vectorizer",
    "agreement",
    "choose_n_clusters",
    "read_documents",
]
