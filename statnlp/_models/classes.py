"""Class n-gram models (Brown et al. 1992), cache models (Kuhn and De Mori 1990), and their files."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.classes import recent_emissions, recent_ngrams, softmax_weights
from statnlp._core.mixing import exp10
from statnlp._core.smoothing import log10
from statnlp._core.words import Words
from statnlp._models.base import BackoffScorer, Contents, DocumentTokens, ModelData, Scorer, Stored
from statnlp._models.mixture import MixtureScorer, read_shares, total_ngram_counts
from statnlp._models.trie import check_vocabulary
from statnlp._runtime.lazy import lazy
from statnlp._runtime.threads import ranges
from statnlp._text.vocabulary import BOS, EOS, WordTable

LONGEST_LIFETIME = 100_000
_HORIZON = 25  # in lifetimes, by when a use has faded to 1e-11
_ONE_DOCUMENT = np.empty(0, np.int64)


class Decay:
    """A use counts exp(-age / lifetime), where its age is in tokens."""

    def __init__(self, lifetime: int) -> None:
        self.lifetime = lifetime
        # A count that is kept has a use within one horizon, beside which those before the second are nothing.
        self.context_length = 2 * _HORIZON * lifetime

    def run(self, kernel: Callable[..., np.ndarray], documents: DocumentTokens, *tables: Any) -> np.ndarray:
        """A cache kernel's columns for the tokens."""
        tokens, starts, overlap = documents
        if overlap is None:
            return kernel(tokens, _ONE_DOCUMENT if starts is None else starts, self._powers, 0, *tables)
        overlap = overlap[-self.context_length :]
        columns = kernel(np.concatenate((overlap, tokens)), _ONE_DOCUMENT, self._powers, 0, *tables)
        return columns[..., len(overlap) :]

    def after(
        self, kernel: Callable[..., np.ndarray], context: np.ndarray, words: int, *tables: Any
    ) -> np.ndarray:
        """Its columns for each word that may follow the context."""
        return kernel(context, _ONE_DOCUMENT, self._powers, words, *tables)[..., len(context) :]

    @lazy
    def _powers(self) -> np.ndarray:
        steps = np.full(_HORIZON * self.lifetime, math.exp(-1 / self.lifetime))
        steps[0] = 1
        return steps.cumprod()


_NO_ARPA_FORM = (
    "it is not one back-off model, and so has no ARPA form; keep it in a binary file such as model.slm, "
    "or train without `classes` and `cache`"
)


class ClassScorer(Scorer):
    """`ngrams` is a model whose words are classes. `classes` and `emissions` have an item for each word:
    its class, and its share of that. With a `decay`, the shares follow the document.
    """

    kind = "class n-gram model"
    limitation = _NO_ARPA_FORM
    matches_words = False

    def __init__(
        self,
        ngrams: ModelData,
        vocabulary: WordTable,
        classes: np.ndarray,
        emissions: np.ndarray,
        decay: Decay | None,
    ) -> None:
        self.components, self._ngrams, self._vocabulary = (ngrams,), ngrams, vocabulary
        self.classes, self.emissions, self.decay = classes, emissions, decay

    @property
    def vocabulary(self) -> WordTable:
        return self._vocabulary

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        return self._ngrams.scorer.ngram_counts

    @property
    def reads_documents(self) -> bool:
        return self.decay is not None

    @property
    def context_length(self) -> int:
        return self.decay.context_length if self.decay else 0

    def as_model(self) -> ModelData:
        return ModelData(self, self._ngrams.tokenizer, self._ngrams.training)

    def score(
        self, tokens: np.ndarray, document_starts: np.ndarray | None = None, overlap: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        logprobs, orders = self._ngrams.scorer.score(self.classes.take(tokens))
        if self.decay:
            documents = DocumentTokens(tokens, document_starts, overlap)
            logprobs += log10(self.decay.run(recent_emissions, documents, *self._tables))
        else:
            logprobs += self._log_emissions.take(tokens)
        return logprobs, orders

    def distribution(self, context: np.ndarray, out: np.ndarray) -> None:
        of_classes, emissions = np.empty(len(self._ngrams.scorer.vocabulary)), self.emissions
        self._ngrams.scorer.distribution(self.classes.take(context), of_classes)
        if self.decay:
            emissions = self.decay.after(recent_emissions, context, len(out), *self._tables)
        np.multiply(of_classes.take(self.classes), emissions, out=out)

    @property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, int]:
        return self.classes, self.emissions, len(self._ngrams.scorer.vocabulary)

    @lazy
    def _log_emissions(self) -> np.ndarray:
        return log10(self.emissions)


class ClassMixture(MixtureScorer):
    """A word model, then class models of the same words. The order that matched is the word model's."""

    kind = "class model"
    limitation = _NO_ARPA_FORM

    def facts(self) -> dict[str, Any]:
        return {}


CACHES = 3  # of words, bigrams and trigrams
_PRIOR = 0.01  # how many uses the word model counts for in a cache
_LOWEST_LOGPROB = -10  # that the gate tells from zero
_PIECE_TOKENS = 1 << 12  # few enough to stay in the processor's cache


class Evidence(NamedTuple):
    """A column for each token."""

    probabilities: np.ndarray  # a row for each model, then for each cache
    features: np.ndarray  # float32; the first row is all ones


def gate_shape(models: int) -> tuple[int, int]:
    return models + CACHES, 6 + 2 * models + CACHES


class CacheScorer(Scorer):
    """A word model, any class models of the same words, and caches of the document's own n-grams.

    The `gate` weighs them anew at each token, by what the caches hold and how each did on the token before.
    """

    kind = "cache model"
    limitation = _NO_ARPA_FORM

    def __init__(self, components: Sequence[ModelData], gate: np.ndarray, decay: Decay) -> None:
        self.components, self.gate, self.decay = tuple(components), gate, decay

    @property
    def vocabulary(self) -> WordTable:
        return self.components[0].scorer.vocabulary

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        return total_ngram_counts(self.components)

    @property
    def reads_documents(self) -> bool:
        return True

    @property
    def context_length(self) -> int:
        return max(
            self.decay.context_length, *(component.scorer.context_length for component in self.components)
        )

    def score(
        self, tokens: np.ndarray, document_starts: np.ndarray | None = None, overlap: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The order that matched is the word model's."""
        documents = DocumentTokens(tokens, document_starts, overlap)
        logprobs, orders = self._component_scores(documents)
        mixed = [np.empty(0, np.float32)]
        for probabilities, features in _evidence(documents, self.decay, logprobs, orders):
            probabilities *= softmax_weights(self.gate, features)
            mixed.append(log10(sum(probabilities[1:], probabilities[0])))
        return np.concatenate(mixed, dtype=np.float64), orders[0]

    def evidence(self, documents: DocumentTokens) -> Iterator[Evidence]:
        """What the gate sees and weighs, a piece at a time."""
        return _evidence(documents, self.decay, *self._component_scores(documents))

    def distribution(self, context: np.ndarray, out: np.ndarray) -> None:
        *_, last = self.evidence(
            DocumentTokens(np.append(context, np.uint32(EOS)))
        )  # Any next word would do.
        weights = softmax_weights(self.gate, last.features[:, -1:].copy())[:, 0]
        counts = self.decay.after(recent_ngrams, context, len(out)).astype(np.float64)
        shares, own = weights[-CACHES:] / (counts[CACHES:, 0] + _PRIOR), np.empty(len(out))
        weights[0] += _PRIOR * shares.sum()
        out[:] = sum(share * row for share, row in zip(shares, counts, strict=False))
        for weight, component in zip(weights, self.components, strict=False):
            component.scorer.distribution(context, own)
            out += weight * own

    def _component_scores(self, documents: DocumentTokens) -> tuple[np.ndarray, np.ndarray]:
        shape = len(self.components), len(documents.tokens)
        logprobs, orders = np.empty(shape, np.float32), np.empty(shape, np.uint8)
        for row, component in enumerate(self.components):
            logprobs[row], orders[row] = component.scorer.score(*documents)
        return logprobs, orders


def _evidence(
    documents: DocumentTokens, decay: Decay, logprobs: np.ndarray, orders: np.ndarray
) -> Iterator[Evidence]:
    tokens, models = documents.tokens, len(logprobs)
    counts = decay.run(recent_ngrams, documents)
    follows_word = np.append(False, (tokens[:-1] != BOS) & (tokens[:-1] != EOS))
    for start, stop in ranges(len(tokens), _PIECE_TOKENS):
        first = max(0, start - 1)  # A piece starts one token early, for what the gate sees of that.
        piece, size = slice(first, stop), stop - first
        probabilities = np.empty((models + CACHES, size))
        probabilities[:models] = exp10(logprobs[:, piece].ravel()).reshape(models, size)
        totals = counts[CACHES:, piece] + _PRIOR
        np.divide(counts[:CACHES, piece] + _PRIOR * probabilities[0], totals, out=probabilities[models:])
        features = np.zeros((gate_shape(models)[1], size), np.float32)
        features[0], features[1] = 1, follows_word[piece]
        features[2:4], features[4:6] = _logs(totals[1:]), _logs(counts[CACHES + 1 :, piece] + 1)
        before = features[6:, 1:]
        before[:models], before[models : 2 * models] = (
            orders[:, first : stop - 1],
            logprobs[:, first : stop - 1],
        )
        before[2 * models :] = _logs(probabilities[models:])[:, :-1]
        np.fmax(before, _LOWEST_LOGPROB, out=before)
        before *= features[1, 1:]
        yield Evidence(probabilities[:, start - first :], np.ascontiguousarray(features[:, start - first :]))


def _logs(rows: np.ndarray) -> np.ndarray:
    return log10(rows.ravel()).reshape(rows.shape)


def class_contents(scorer: ClassScorer, model: ModelData) -> Contents:
    words = scorer.vocabulary.words
    return {"lifetime": scorer.decay and scorer.decay.lifetime}, {
        "vocabulary.text": words.text,
        "vocabulary.offsets": words.offsets,
        "classes": scorer.classes,
        "emissions": scorer.emissions,
    }


def read_class_ngrams(stored: Stored, components: Sequence[ModelData]) -> ModelData:
    decay = None if stored.settings.get("lifetime", 0) is None else _read_decay(stored)
    classes = stored.array("classes", np.uint32)
    is_backoff = [isinstance(component.scorer, BackoffScorer) for component in components]
    if is_backoff != [True] or len(classes) <= EOS:
        raise stored.malformed()
    offsets = stored.array("vocabulary.offsets", np.uint64, length=len(classes) + 1)
    vocabulary = WordTable(Words(stored.array("vocabulary.text", np.uint8), offsets))
    check_vocabulary(stored.container, vocabulary)
    emissions = stored.array("emissions", np.float64, length=len(classes))
    if not (
        classes.max() < len(components[0].scorer.vocabulary)
        and classes[[BOS, EOS]].tolist() == [BOS, EOS]
        and ((emissions >= 0) & (emissions <= 1)).all()
    ):
        raise stored.container.damaged("its classes are malformed")
    return ClassScorer(components[0], vocabulary, classes, emissions, decay).as_model()


def read_class_mixture(stored: Stored, components: Sequence[ModelData]) -> ModelData:
    _check_components(stored, components)
    weights = read_shares(stored, "weights", len(components))
    return ModelData(ClassMixture(components, weights), components[0].tokenizer, stored.training())


def cache_contents(scorer: CacheScorer, model: ModelData) -> Contents:
    return {"training": model.training, "lifetime": scorer.decay.lifetime}, {"gate": scorer.gate.ravel()}


def read_cache(stored: Stored, components: Sequence[ModelData]) -> ModelData:
    _check_components(stored, components)
    outputs, features = gate_shape(len(components))
    gate = stored.array("gate", np.float64, length=outputs * features).reshape(outputs, features)
    if not (np.abs(gate) < 1e6).all():
        raise stored.container.damaged("its weights are malformed")
    return ModelData(
        CacheScorer(components, gate, _read_decay(stored)), components[0].tokenizer, stored.training()
    )


def _read_decay(stored: Stored) -> Decay:
    lifetime = stored.settings.get("lifetime")
    if type(lifetime) is not int or not 1 <= lifetime <= LONGEST_LIFETIME:
        raise stored.malformed()
    return Decay(lifetime)


def _check_components(stored: Stored, components: Sequence[ModelData]) -> None:
    """A word model, then class models of the same words."""
    scorers = [component.scorer for component in components]
    if not (
        scorers
        and isinstance(scorers[0], BackoffScorer)
        and all(
            isinstance(each, ClassScorer) and each.vocabulary == scorers[0].vocabulary for each in scorers[1:]
        )
    ):
        raise stored.malformed()
