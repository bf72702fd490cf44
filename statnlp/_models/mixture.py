"""Exact mixtures and topic mixtures: weighted sums of other models' probabilities, and their files."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from numbers import Real
from typing import Any

import numpy as np

from statnlp._core.mixing import exp10, expected_counts, follow_topics
from statnlp._models.base import (
    UNK_PENALTY,
    ZERO,
    BackoffScorer,
    Contents,
    DocumentTokens,
    ModelData,
    Scorer,
    Stored,
)
from statnlp._runtime.lazy import lazy
from statnlp._runtime.threads import map_in_order, ranges
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import BOS, WordTable, translation, united_vocabulary
from statnlp.errors import OptionError

PIECE_TOKENS = 1 << 15

_SLACK = 0.0101  # Weights such as 0.33, 0.33, 0.33 are meant to sum to 1.
_TOLERANCE = 1e-7  # in nats a token
_MOST_ITERATIONS = 1000
_ROWS = 1 << 17


class MixtureScorer(Scorer):
    kind = "exact mixture"
    limitation = (
        "it sums several models at every token, which one back-off model cannot; "
        "keep it in a binary file such as mixed.slm, or mix its models without `exact`"
    )

    def __init__(self, components: Sequence[ModelData], weights: np.ndarray) -> None:
        self.components, self.weights = tuple(components), weights
        # A mixture goes through all its models' words. Those in its own file were checked as it was read.
        for component in components:
            if component.file is not None:
                component.scorer.check()
            if not component.scorer.has_words:
                _ = component.scorer.vocabulary  # Refuses now, before a useless file is written.

    @lazy
    def vocabulary(self) -> WordTable:
        return united_vocabulary([component.scorer.vocabulary for component in self.components])

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        return total_ngram_counts(self.components)

    @property
    def reads_documents(self) -> bool:
        return any(component.scorer.reads_documents for component in self.components)

    @property
    def context_length(self) -> int:
        return max(component.scorer.context_length for component in self.components)

    def facts(self) -> dict[str, Any]:
        return {"models": len(self.components)}

    def detached(self, workspace: Workspace) -> "MixtureScorer":
        components = [
            replace(component, scorer=component.scorer.detached(workspace)) for component in self.components
        ]
        return type(self)(components, self.weights)

    def score(
        self, tokens: np.ndarray, document_starts: np.ndarray | None = None, overlap: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        documents, size = DocumentTokens(tokens, document_starts, overlap), len(tokens)
        total, longest, is_zero = np.zeros(size), np.ones(size, np.uint8), np.ones(size, bool)
        for weight, aligned in zip(self.weights, self._aligned, strict=True):
            logprobs, orders = aligned.score(documents)
            total += weight * exp10(logprobs)
            is_zero &= logprobs <= ZERO
            if aligned.scorer.matches_words:
                np.maximum(longest, orders, out=longest, where=logprobs > -np.inf)
        with np.errstate(divide="ignore"):
            np.log10(total, out=total)
        # Rounding must not lift a sum of stand-ins for zero above that value.
        return np.minimum(total, ZERO, out=total, where=is_zero), longest

    def distribution(self, context: np.ndarray, out: np.ndarray) -> None:
        out[:] = 0
        for weight, aligned in zip(self.weights, self._aligned, strict=True):
            aligned.add_distribution(context, weight, out)

    @lazy
    def _aligned(self) -> "list[AlignedScorer]":
        return [AlignedScorer(component.scorer, self.vocabulary) for component in self.components]


class TopicScorer(Scorer):
    """The general model, then each topic's. The other arguments have an item for each topic."""

    kind = "topic mixture"
    limitation = (
        "it reads whole documents, and so has no ARPA form; keep it in a binary file such as topics.stm, "
        "or use a plain model from 'statnlp train'"
    )

    def __init__(
        self,
        components: Sequence[ModelData],
        priors: np.ndarray,
        weights: np.ndarray,
        top_words: list[list[str]],
        piece_tokens: int = PIECE_TOKENS,
    ) -> None:
        self.components, self.priors, self.weights = tuple(components), priors, weights
        self.top_words, self._piece_tokens = top_words, piece_tokens

    @property
    def vocabulary(self) -> WordTable:
        return self.components[0].scorer.vocabulary

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        """Those of the general model, which has every topic's n-grams."""
        return self.components[0].scorer.ngram_counts

    @property
    def reads_documents(self) -> bool:
        return True

    def facts(self) -> dict[str, Any]:
        return {"priors": self.priors.tolist(), "weights": self.weights.tolist()}

    def as_model(self) -> ModelData:
        return ModelData(self, self.components[0].tokenizer, self.components[0].training)

    def score(
        self, tokens: np.ndarray, document_starts: np.ndarray | None = None, overlap: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        probabilities, orders, _ = self._follow(tokens, document_starts)
        with np.errstate(divide="ignore"):
            return np.log10(probabilities), orders

    def posterior(self, context: np.ndarray) -> np.ndarray:
        return self._follow(context, None)[2]

    def distribution(self, context: np.ndarray, out: np.ndarray) -> None:
        own = (posterior := self.posterior(context)) * self.weights
        out[:] = 0
        for share, aligned in zip([(posterior - own).sum(), *own], self._aligned, strict=True):
            aligned.add_distribution(context[-self.order :], share, out)

    def _follow(
        self, tokens: np.ndarray, document_starts: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each token's probability and order, and the posterior after the last one."""
        probabilities, orders = np.ones(len(tokens)), np.ones(len(tokens), np.uint8)
        follows_start = np.zeros(len(tokens) + 2, np.uint8)  # A document's first token is <s>.
        if document_starts is not None:
            follows_start[document_starts + 1] = 1
        posterior = self.priors.copy()
        for places, rows, matched in pieces_of_rows(self._aligned, tokens, self._piece_tokens):
            orders[places] = matched
            probabilities[places] = follow_topics(
                rows, follows_start[places], self.weights, self.priors, posterior
            )
        return probabilities, orders, posterior

    @lazy
    def _aligned(self) -> "list[AlignedScorer]":
        return [AlignedScorer(component.scorer, self.vocabulary) for component in self.components]


class AlignedScorer:
    """A scorer over a wider vocabulary. A word that it lacks gets zero, and in a history is its <unk>."""

    def __init__(self, scorer: Scorer, vocabulary: WordTable) -> None:
        self.scorer = scorer
        self._is_same = scorer.vocabulary == vocabulary
        if not self._is_same:
            self._own_ids, self._lacks = translation(vocabulary, scorer.vocabulary)
            self._shared_ids = translation(scorer.vocabulary, vocabulary)[0]

    def score(self, documents: DocumentTokens) -> tuple[np.ndarray, np.ndarray]:
        """As `Scorer.score`, but in float32, as models store their values."""
        if self._is_same:
            logprobs, orders = self.scorer.score(*documents)
        else:
            logprobs, orders = self.scorer.score(*documents.translated(self._own_ids))
            logprobs[self._lacks.take(documents.tokens)] = -np.inf
        return logprobs.astype(np.float32), orders

    def add_distribution(self, context: np.ndarray, weight: float, total: np.ndarray) -> None:
        own = np.empty(len(self.scorer.vocabulary))
        self.scorer.distribution(context if self._is_same else self._own_ids.take(context), own)
        total[slice(None) if self._is_same else self._shared_ids] += weight * own


def probability_rows(logprobs: Iterable[np.ndarray], predicted: np.ndarray) -> np.ndarray:
    """A column of probabilities for each component's scores, with a row for each `predicted` position."""
    table = np.stack([column.take(predicted) for column in logprobs], axis=1)
    return exp10(table.ravel()).reshape(table.shape)


def pieces_of_rows(
    scorers: Sequence[AlignedScorer], tokens: np.ndarray, piece_tokens: int = PIECE_TOKENS
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For n-gram components, a piece at a time: the positions of the tokens but <s>, their
    `probability_rows`, and the orders that the first component matched.
    """
    context = max(aligned.scorer.order for aligned in scorers) - 1
    for start, stop in ranges(len(tokens), piece_tokens):
        first = max(0, start - context)
        predicted = np.flatnonzero(tokens[start:stop] != BOS) + (start - first)
        piece = DocumentTokens(tokens[first:stop])
        logprobs, orders = zip(*(each.score(piece) for each in scorers), strict=True)
        yield predicted + first, probability_rows(logprobs, predicted), orders[0].take(predicted)


def total_ngram_counts(components: Sequence[ModelData]) -> tuple[int, ...]:
    return tuple(
        map(sum, zip_longest(*(component.scorer.ngram_counts for component in components), fillvalue=0))
    )


def checked_weights(weights: Iterable[float], count: int) -> np.ndarray:
    given = list(weights) if isinstance(weights, Iterable) and not isinstance(weights, str) else [weights]
    if not all(isinstance(weight, Real) and 0 <= float(weight) < np.inf for weight in given):
        raise OptionError(f"`weights` must be numbers of at least 0, such as (0.95, 0.05), not {weights!r}")
    if len(given) != count:
        raise OptionError(f"`weights` must have one value for each of the {count} models, not {len(given)}")
    array = np.array(given, np.float64)
    if abs(array.sum() - 1) > _SLACK:
        raise OptionError(f"`weights` must sum to 1, and these sum to {array.sum():g}")
    return array / array.sum()


def fit_weights(probabilities: np.ndarray, threads: int | None) -> np.ndarray:
    """The weights under which these rows are likeliest. A row of zeros says nothing, and is left out."""
    rows = probabilities[probabilities.any(axis=1)]
    weights = np.full(rows.shape[1], 1 / rows.shape[1])
    for _ in range(_MOST_ITERATIONS if len(rows) else 0):
        jobs = ((rows[start:stop], weights) for start, stop in ranges(len(rows), _ROWS))
        updated = np.sum(list(map_in_order(expected_counts, jobs, threads)), axis=0) / len(rows)
        # The likelihood is concave, so the largest relative growth bounds what is left to gain.
        is_done = (updated <= weights * (1 + _TOLERANCE)).all()
        weights = np.maximum(updated, 1e-30)  # so that every word keeps some probability
        if is_done:
            break
    return weights / weights.sum()


def mixture_contents(scorer: MixtureScorer, model: ModelData) -> Contents:
    return {"training": model.training}, {"weights": scorer.weights}


def read_mixture(stored: Stored, components: Sequence[ModelData]) -> ModelData:
    weights = read_shares(stored, "weights", len(components))
    return ModelData(MixtureScorer(components, weights), components[0].tokenizer, stored.training())


def topic_contents(scorer: TopicScorer, model: ModelData) -> Contents:
    settings: dict[str, Any] = {"top_words": scorer.top_words}
    if UNK_PENALTY in model.training:
        settings[UNK_PENALTY] = model.unk_penalty
    return settings, {"priors": scorer.priors, "weights": scorer.weights}


def read_topics(stored: Stored, components: Sequence[ModelData]) -> ModelData:
    words = stored.settings.get("top_words")
    if not (
        isinstance(words, list)
        and all(isinstance(each, list) and all(isinstance(word, str) for word in each) for each in words)
        and 0 < len(words) == len(components) - 1
        and all(isinstance(component.scorer, BackoffScorer) for component in components)
    ):
        raise stored.malformed()
    priors = read_shares(stored, "priors", len(words))
    weights = stored.array("weights", np.float64, length=len(words))
    if not ((weights >= 0) & (weights <= 1)).all():
        raise stored.container.damaged("its weights are malformed")
    model = TopicScorer(components, priors, weights, words).as_model()
    if UNK_PENALTY in stored.settings:
        return replace(model, training=model.training | {UNK_PENALTY: stored.settings[UNK_PENALTY]})
    return model


def read_shares(stored: Stored, name: str, count: int) -> np.ndarray:
    shares = stored.array(name, np.float64, length=count)
    if not (((shares > 0) & (shares <= 1)).all() and abs(shares.sum() - 1) < 1e-9):
        raise stored.container.damaged("its weights are malformed")
    return shares
