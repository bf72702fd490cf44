"""What a file holds of a mixture, beside the models that it is made of."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from statnlp.formats.binary._stored import Contents, Stored
from statnlp.scorers._mixture import MixtureScorer
from statnlp.scorers._scorer import UNK_PENALTY, BackoffScorer, ModelData
from statnlp.scorers._topics import TopicScorer


def mixture_contents(scorer: MixtureScorer, model: ModelData) -> Contents:
    return {"training": model.training}, {"weights": scorer.weights}


def read_mixture(stored: Stored, parts: Sequence[ModelData]) -> ModelData:
    weights = read_shares(stored, "weights", len(parts))
    return ModelData(MixtureScorer(parts, weights), parts[0].tokenizer, stored.training())


def topic_contents(scorer: TopicScorer, model: ModelData) -> Contents:
    settings: dict[str, Any] = {"top_words": scorer.telling_words}
    if UNK_PENALTY in model.training:
        settings[UNK_PENALTY] = model.unk_penalty
    return settings, {"priors": scorer.priors, "weights": scorer.weights}


def read_topics(stored: Stored, parts: Sequence[ModelData]) -> ModelData:
    words = stored.settings.get("top_words")
    if not (
        isinstance(words, list)
        and all(isinstance(each, list) and all(isinstance(word, str) for word in each) for each in words)
        and 0 < len(words) == len(parts) - 1
        and all(isinstance(part.scorer, BackoffScorer) for part in parts)
    ):
        raise stored.malformed()
    priors = read_shares(stored, "priors", len(words))
    weights = stored.array("weights", np.float64, length=len(words))
    if not ((weights >= 0) & (weights <= 1)).all():
        raise stored.container.damaged("its weights are malformed")
    model = TopicScorer(parts, priors, weights, words).as_model()
    if UNK_PENALTY in stored.settings:
        return replace(model, training=model.training | {UNK_PENALTY: stored.settings[UNK_PENALTY]})
    return model


def read_shares(stored: Stored, name: str, count: int) -> np.ndarray:
    shares = stored.array(name, np.float64, length=count)
    if not (((shares > 0) & (shares <= 1)).all() and abs(shares.sum() - 1) < 1e-9):
        raise stored.container.damaged("its weights are malformed")
    return shares
