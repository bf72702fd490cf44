"""Class n-gram models (Brown et al. 1992), cache models (Kuhn and De Mori 1990), and their files."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.classes import recent_emissions, recent_ngrams, softmax_weights
from statnlp._core.mixing import exp10
from statnlp._core.smoothing import log10
from statnlp._core.words import Words
from statnlp._models.base import BackoffScorer, Contents, ModelData, Passage, PassageScorer, Stored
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
        self.reach = 2 * _HORIZON * lifetime

    def run(self, kernel: Callable[..., np.ndarray], passage: Passage, *tables: Any) -> np.ndarray:
        """A cache kernel's columns for the passage's tokens."""
        tokens, starts, earlier = passage
        if earlier is None:
            return kernel(tokens, _ONE_DOCUMENT if starts is None else starts, self._decay, 0, *tables)
        earlier = earlier[-self.reach :]
        columns = kernel(np.concatenate((earlier, tokens)), _ONE_DOCUMENT, self._decay, 0, *tables)
        return columns[..., len(earlier) :]

    def after(
        self, kernel: Callable[..., np.ndarray], context: np.ndarray, words: int, *tables: Any
    ) -> np.ndarray:
        """Its columns for each word that may follow the context."""
        return kernel(context, _ONE_DOCUMENT, self._decay, words, *tables)[..., len(context) :]

    @lazy
    def _decay(self) -> np.ndarray:
        steps = np.full(_HORIZON * self.lifetime, math.exp(-1 / self.lifetime))
        steps[0] = 1
        return steps.cumprod()


NO_ARPA_FORM = (
    "it is not one back-off model, and so has no ARPA form; keep it in a binary file such as model.slm, "
    "or train without --classes and --cache"
)


class ClassScorer(PassageScorer):
    """`ngrams` is a model whose words are classes. `classes` and `emissions` have an item for each word:
    its class, and its share of that. With a `recency`, the shares follow the document.
    """

    kind = "class n-gram model"
    limitation = NO_ARPA_FORM
    matches_words = False

    def __init__(
        self,
        ngrams: ModelData,
        vocabulary: WordTable,
        classes: np.ndarray,
        emissions: np.ndarray,
        recency: Decay | None,
    ) -> None:
        self._ngrams, self._vocabulary = ngrams, vocabulary
        self.classes, self.emissions, self.recency = classes, emissions, recency

    @property
    def parts(self) -> tuple[ModelData, ...]:
        return (self._ngrams,)

    @property
    def vocabulary(self) -> WordTable:
        return self._vocabulary

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        return self._ngrams.scorer.ngram_counts

    @property
    def reads_documents(self) -> bool:
        return self.recency is not None

    @property
    def reach(self) -> int:
        return self.recency.reach if self.recency else 0

    def as_model(self) -> ModelData:
        return ModelData(self, self._ngrams.tokenizer, self._ngrams.training)

    def score_passage(self, passage: Passage) -> tuple[np.ndarray, np.ndarray]:
        logprobs, orders = self._ngrams.scorer.score(self.classes.take(passage.tokens))
        if self.recency:
            logprobs += log10(self.recency.run(recent_emissions, passage, *self._tables))
        else:
            logprobs += self._log_emissions.take(passage.tokens)
        return logprobs, orders

    def distribution(self, context: np.ndarray, out: np.ndarray) -> None:
        of_classes, emissions = np.empty(len(self._ngrams.scorer.vocabulary)), self.emissions
        self._ngrams.scorer.distribution(self.classes.take(context), of_classes)
        if self.recency:
            emissions = self.recency.after(recent_emissions, context, len(out), *self._tables)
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
    limitation = NO_ARPA_FORM

    def facts(self) -> dict[str, Any]:
        return {}


# The cache model (Kuhn and De Mori 1990): a word model, any class models, and the document's own n-grams.
#
# A gate weighs them anew at each token, by what the caches hold and by how each did on the token before.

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


class CacheScorer(PassageScorer):
    """`parts` are the word model, then any class models of the same words. `gate` has the `gate_shape`."""

    kind = "cache model"
    limitation = NO_ARPA_FORM

    def __init__(self, parts: Sequence[ModelData], gate: np.ndarray, recency: Decay) -> None:
        self._parts, self.gate, self.recency = tuple(parts), gate, recency

    @property
    def parts(self) -> tuple[ModelData, ...]:
        return self._parts

    @property
    def vocabulary(self) -> WordTable:
        return self.parts[0].scorer.vocabulary

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        return total_ngram_counts(self.parts)

    @property
    def reads_documents(self) -> bool:
        return True

    @property
    def reach(self) -> int:
        return max(self.recency.reach, *(part.scorer.reach for part in self.parts))

    def score_passage(self, passage: Passage) -> tuple[np.ndarray, np.ndarray]:
        """The order that matched is the word model's."""
        logprobs, orders = self._scores_of_parts(passage)
        mixed = [np.empty(0, np.float32)]
        for probabilities, features in _evidence(passage, self.recency, logprobs, orders):
            probabilities *= softmax_weights(self.gate, features)
            mixed.append(log10(sum(probabilities[1:], probabilities[0])))
        return np.concatenate(mixed, dtype=np.float64), orders[0]

    def evidence(self, passage: Passage) -> Iterator[Evidence]:
        """What the gate sees and weighs, a piece of the passage at a time."""
        return _evidence(passage, self.recency, *self._scores_of_parts(passage))

    def distribution(self, context: np.ndarray, out: np.ndarray) -> None:
        *_, last = self.evidence(Passage(np.append(context, np.uint32(EOS))))  # Any next word would do.
        weights = softmax_weights(self.gate, last.features[:, -1:].copy())[:, 0]
        counts = self.recency.after(recent_ngrams, context, len(out)).astype(np.float64)
        shares, own = weights[-CACHES:] / (counts[CACHES:, 0] + _PRIOR), np.empty(len(out))
        weights[0] += _PRIOR * shares.sum()
        out[:] = sum(share * row for share, row in zip(shares, counts, strict=False))
        for weight, part in zip(weights, self.parts, strict=False):
            part.scorer.distribution(context, own)
            out += weight * own

    def _scores_of_parts(self, passage: Passage) -> tuple[np.ndarray, np.ndarray]:
        shape = len(self.parts), len(passage.tokens)
        logprobs, orders = np.empty(shape, np.float32), np.empty(shape, np.uint8)
        for row, part in enumerate(self.parts):
            logprobs[row], orders[row] = passage.scores(part.scorer)
        return logprobs, orders


def _evidence(
    passage: Passage, recency: Decay, logprobs: np.ndarray, orders: np.ndarray
) -> Iterator[Evidence]:
    tokens, models = passage.tokens, len(logprobs)
    counts = recency.run(recent_ngrams, passage)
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
    return {"lifetime": scorer.recency and scorer.recency.lifetime}, {
        "vocabulary.text": words.text,
        "vocabulary.offsets": words.offsets,
        "classes": scorer.classes,
        "emissions": scorer.emissions,
    }


def read_class_ngrams(stored: Stored, parts: Sequence[ModelData]) -> ModelData:
    recency = None if stored.settings.get("lifetime", 0) is None else _read_recency(stored)
    classes = stored.array("classes", np.uint32)
    is_backoff = [isinstance(part.scorer, BackoffScorer) for part in parts]
    if is_backoff != [True] or len(classes) <= EOS:
        raise stored.malformed()
    offsets = stored.array("vocabulary.offsets", np.uint64, length=len(classes) + 1)
    vocabulary = WordTable(Words(stored.array("vocabulary.text", np.uint8), offsets))
    check_vocabulary(stored.container, vocabulary)
    emissions = stored.array("emissions", np.float64, length=len(classes))
    if not (
        classes.max() < len(parts[0].scorer.vocabulary)
        and classes[[BOS, EOS]].tolist() == [BOS, EOS]
        and ((emissions >= 0) & (emissions <= 1)).all()
    ):
        raise stored.container.damaged("its classes are malformed")
    return ClassScorer(parts[0], vocabulary, classes, emissions, recency).as_model()


def read_class_mixture(stored: Stored, parts: Sequence[ModelData]) -> ModelData:
    _check_parts(stored, parts)
    weights = read_shares(stored, "weights", len(parts))
    return ModelData(ClassMixture(parts, weights), parts[0].tokenizer, stored.training())


def cache_contents(scorer: CacheScorer, model: ModelData) -> Contents:
    return {"training": model.training, "lifetime": scorer.recency.lifetime}, {"gate": scorer.gate.ravel()}


def read_cache(stored: Stored, parts: Sequence[ModelData]) -> ModelData:
    _check_parts(stored, parts)
    outputs, features = gate_shape(len(parts))
    gate = stored.array("gate", np.float64, length=outputs * features).reshape(outputs, features)
    if not (np.abs(gate) < 1e6).all():
        raise stored.container.damaged("its weights are malformed")
    return ModelData(CacheScorer(parts, gate, _read_recency(stored)), parts[0].tokenizer, stored.training())


def _read_recency(stored: Stored) -> Decay:
    lifetime = stored.settings.get("lifetime")
    if type(lifetime) is not int or not 1 <= lifetime <= LONGEST_LIFETIME:
        raise stored.malformed()
    return Decay(lifetime)


def _check_parts(stored: Stored, parts: Sequence[ModelData]) -> None:
    """A word model, then class models of the same words."""
    scorers = [part.scorer for part in parts]
    if not (
        scorers
        and isinstance(scorers[0], BackoffScorer)
        and all(
            isinstance(each, ClassScorer) and each.vocabulary == scorers[0].vocabulary for each in scorers[1:]
        )
    ):
        raise stored.malformed()
