"""A language model that adapts to each document's topic."""

from statnlp.topics._mixture import TopicMixture

__all__ = ["TopicMixture"]
