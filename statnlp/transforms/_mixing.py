"""The linear interpolation of several models: as one back-off model, or exactly."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from statnlp._core.discounting import log10
from statnlp._core.mixing import add_share
from statnlp.errors import OptionError
from statnlp.formats.arpa._unknown import SPELLING
from statnlp.ngram._trie import ModelLevel, Trie, has_unknown_ngrams, search_tiers, unigram_shape
from statnlp.ngram._union import Member, united_level
from statnlp.ngram._walk import NO_BACKOFF, NOTHING, BackoffLookup, Follower, Step, Walk, normalised_unigrams
from statnlp.scorers._mixture import MixtureScorer
from statnlp.scorers._scorer import BackoffScorer, ModelData
from statnlp.scorers._trie import TrieScorer
from statnlp.storage._workspace import Workspace
from statnlp.text._vocabulary import united_vocabulary


def merged(models: Sequence[ModelData], weights: np.ndarray, workspace: Workspace) -> ModelData:
    """One back-off model with the n-grams of all, each at the weighted sum of their probabilities."""
    used = [model.scorer for model, weight in zip(models, weights, strict=True) if weight]
    for scorer in used:
        if not isinstance(scorer, BackoffScorer):
            raise OptionError(
                f"this {scorer.kind} cannot be merged with others, as it is not one back-off model; "
                "add --exact (exact=True), which mixes any models"
            )
    tries = list(workspace.map(lambda scorer: scorer.to_trie(workspace), ((scorer,) for scorer in used)))
    trie = mixed_trie(tries, weights[weights > 0], workspace)
    return ModelData(TrieScorer(trie), models[0].tokenizer, _training(models, weights, normalised=True))


def exact_mixture(models: Sequence[ModelData], weights: np.ndarray) -> ModelData:
    """The weighted sum at every token. A mixture among the models gives up its own, to keep the file flat."""
    shares: list[tuple[ModelData, float]] = []
    for model, weight in zip(models, weights, strict=True):
        scorer = model.scorer
        own = (
            zip(scorer.parts, scorer.weights, strict=True)
            if isinstance(scorer, MixtureScorer)
            else [(model, 1)]
        )
        shares += [(part, weight * share) for part, share in own if weight * share]
    parts, flat = zip(*shares, strict=True)
    training = _training(models, weights, all(part.training.get("normalised") is not False for part in parts))
    return ModelData(MixtureScorer(parts, np.array(flat)), models[0].tokenizer, training)


def _training(models: Sequence[ModelData], weights: np.ndarray, normalised: bool) -> dict[str, Any]:
    training = {"smoothing": "mixture", "parameters": {"weights": weights.tolist()}, "normalised": normalised}
    spellings = [model.training[SPELLING] for model in models if SPELLING in model.training]
    return training | {SPELLING: spellings[0]} if spellings else training


def mixed_trie(
    tries: Sequence[Trie[ModelLevel]], weights: np.ndarray, workspace: Workspace
) -> Trie[ModelLevel]:
    vocabulary = united_vocabulary([trie.vocabulary for trie in tries])
    members = [Member(trie, vocabulary) for trie in tries]
    # Only where the others' words can match a model's n-grams as <unk> must those be searched for.
    followers: list[Follower] = [
        BackoffLookup(trie, vocabulary, unknown_is_zero=True, workspace=workspace)
        if len(trie.vocabulary) < len(vocabulary) and has_unknown_ngrams(trie)
        else member
        for trie, member in zip(tries, members, strict=True)
    ]
    logprob = _blend((each.unigrams() for each in followers), weights, len(vocabulary))
    levels = [ModelLevel(*unigram_shape(len(vocabulary)), normalised_unigrams(logprob), NO_BACKOFF)]
    walk, order = Walk(levels[0], workspace, followers), max(trie.order for trie in tries)
    with workspace.progress.stage("Mixing", sum(sum(trie.sizes[1:]) for trie in tries)) as advance:
        for depth in range(1, order):
            shape, is_top = united_level(members, len(levels[-1]), workspace), depth + 1 == order
            outputs = [workspace.builder(np.float32, size) for size in (len(shape), shape.histories)]
            logprobs, levels[-1].backoff = walk.climb(shape, partial(_mix, weights, is_top), outputs, is_top)
            tiers = search_tiers(shape.words, len(vocabulary), workspace)
            levels.append(ModelLevel(shape.offsets, shape.words, logprobs, NO_BACKOFF, tiers))
            walk.ascend(levels[-1])
            advance(sum(sum(trie.sizes[depth : depth + 1]) for trie in tries))
    return Trie(vocabulary, levels)


def _mix(weights: np.ndarray, is_top: bool, step: Step) -> list[np.ndarray]:
    logprob = np.minimum(_blend((each.logprob for each in step.followed), weights, len(step.batch.words)), 0)
    sums = step.sums(logprob)
    former = _blend((each.backoff for each in step.followed), weights, len(step.unseen))
    backoff = sums.normalise(logprob, former)
    return [NOTHING if is_top else sums.masses(backoff), logprob, backoff]


def _blend(logs: Iterable[np.ndarray], weights: np.ndarray, size: int) -> np.ndarray:
    total = np.zeros(size)
    for values, weight in zip(logs, weights, strict=True):
        add_share(total, values, weight)
    return log10(total)
