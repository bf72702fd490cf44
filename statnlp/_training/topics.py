"""Training the parts of a topic mixture: the clusters, a model for each, and their weights."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from statnlp._core.words import frame_sentences
from statnlp._models.base import ModelData
from statnlp._models.mixture import AlignedScorer, TopicScorer, fit_weights, pieces_of_rows
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.scorer import TextScorer
from statnlp._text.blocks import Block
from statnlp._text.corpus import as_source
from statnlp._text.vocabulary import BOS, EOS, WordTable, translation
from statnlp._training.pipeline import pipeline
from statnlp._training.sources import TrainingData, nothing_remains, refuse_overlap
from statnlp._trie.tokens import Tokens
from statnlp.errors import InputError, _silence, _warn
from statnlp.smoothing._base import Estimator
from statnlp.smoothing._pipeline import Pruning

_HELDOUT_SHARE = 10
_DEFAULT_WEIGHT = 0.5
_MOST_WEIGHT = 0.999  # A topic's own model lacks words, so the general one must keep a share.
_ROUNDS = 3
_PRIOR_TOKENS = 50  # The default weight counts as this many, so that one held-out sentence cannot decide.
_POOLED_TOKENS = 200  # A topic with this many held-out tokens gets half its own weight, half that of all.


class _EncodedDocuments(NamedTuple):
    tokens: np.ndarray  # sentence after sentence, each from <s> to </s>
    sizes: np.ndarray  # the number of tokens of each document

    def only(self, chosen: np.ndarray) -> "_EncodedDocuments":
        return _EncodedDocuments(self.tokens[chosen.repeat(self.sizes)], self.sizes[chosen])

    def predictions(self) -> np.ndarray:
        """How many tokens of each document are predicted: all but <s>."""
        sentences = np.flatnonzero(self.tokens == BOS).searchsorted(self.sizes.cumsum())
        return self.sizes - np.diff(sentences, prepend=0)


@dataclass(kw_only=True)
class TopicTrainer:
    """Makes models of parts of the text that `general` was trained on, in the same way."""

    general: ModelData
    estimator: Estimator
    pruning: Pruning
    workspace: Workspace

    def train(self, texts: list[str], count: int, seed: int, heldout: list[str] | None) -> ModelData:
        threads, progress = self.workspace.threads, self.workspace.progress
        documents = self._encode(texts)
        texts = [text for text, size in zip(texts, documents.sizes, strict=True) if size]
        documents = documents.only(documents.sizes > 0)
        labels, words = _cluster(texts, count, seed, threads, progress.is_shown)
        priors = np.bincount(labels) / len(labels)
        models = self._models(documents, labels)
        if heldout is None:
            weights = self._fit_on_a_tenth(documents, labels, priors)
        else:
            held = self._encode(heldout)
            if not len(held.tokens):
                raise InputError("the held-out documents hold no words")
            vocabulary = self.general.scorer.vocabulary
            refuse_overlap(
                self.workspace, Tokens(vocabulary, documents.tokens), Tokens(vocabulary, held.tokens)
            )
            weights = _fit_weights([self.general, *models], held, priors, threads)
        return TopicScorer([self.general, *models], priors, weights, words).as_model()

    def _encode(self, texts: Iterable[str]) -> _EncodedDocuments:
        model = TextScorer(self.general)
        jobs = ((model, block) for block in as_source(texts).blocks(model.splitting()))
        empty = _EncodedDocuments(np.empty(0, np.uint32), np.empty(0, np.int64))
        return _EncodedDocuments(
            *map(np.concatenate, zip(empty, *self.workspace.map(encode_block, jobs), strict=True))
        )

    def _fit_on_a_tenth(
        self, documents: _EncodedDocuments, labels: np.ndarray, priors: np.ndarray
    ) -> np.ndarray:
        # By their words, so that spacing changes nothing and a repeated document is never on both sides.
        each = np.split(documents.tokens, documents.sizes.cumsum()[:-1])
        held = np.array([zlib.crc32(tokens.data) % _HELDOUT_SHARE == 0 for tokens in each])
        held &= np.bincount(labels, ~held)[labels] > 0
        if not held.any():
            _warn(f"there are too few documents to fit the topics' weights; using {_DEFAULT_WEIGHT}")
            return np.full(len(priors), _DEFAULT_WEIGHT)
        rest, tenth = documents.only(~held), documents.only(held)
        models = [self._model(rest.tokens), *self._models(rest, labels[~held])]
        ids = translation(self.general.scorer.vocabulary, models[0].scorer.vocabulary)[0]
        return _fit_weights(
            models, _EncodedDocuments(ids[tenth.tokens], tenth.sizes), priors, self.workspace.threads
        )

    def _models(self, documents: _EncodedDocuments, labels: np.ndarray) -> list[ModelData]:
        return [self._model(documents.only(labels == label).tokens) for label in range(labels.max() + 1)]

    def _model(self, tokens: np.ndarray) -> ModelData:
        """A model of these sentences, which knows only their words."""
        used = np.zeros(len(self.general.scorer.vocabulary), bool)
        used[tokens] = used[: EOS + 1] = True
        words = self.general.scorer.vocabulary.words.take(np.flatnonzero(used).astype(np.uint32))
        ids = np.cumsum(used, dtype=np.uint32) - np.uint32(1)
        data = TrainingData(Tokens(WordTable(words), ids[tokens]), tokenizer=self.general.tokenizer)
        with _silence():  # Small topics fall back on default parameters as a matter of course.
            model = pipeline(data, self.estimator, self.pruning, self.workspace)
        return replace(model, scorer=model.scorer.detached(self.workspace))


def encode_block(model: TextScorer, block: Block) -> _EncodedDocuments:
    """Blank lines are left out."""
    ids, line_ends, _, item_ends = model.scan(block)
    tokens, _ = frame_sentences(ids, line_ends, True)
    lengths = np.diff(np.flatnonzero(tokens == EOS), prepend=-1)
    kept = lengths > 2
    ends = np.concatenate(([0], np.cumsum(lengths * kept)))
    sizes = np.diff(ends[1:] if item_ends is None else ends[item_ends], prepend=0)
    return _EncodedDocuments(tokens[kept.repeat(lengths)], sizes)


def without_heldout(texts: list[str], heldout: list[str] | None) -> list[str]:
    """The documents that are not also held out, as a whole: singly, or as one file that was read by line."""
    if heldout is None:
        return texts
    held = {" ".join(text.split()) for text in (*heldout, "\n".join(heldout))}
    kept = [text for text in texts if " ".join(text.split()) not in held]
    if not kept and any(map(str.strip, texts)):
        raise nothing_remains("the documents")
    return kept


def _cluster(
    texts: list[str], count: int, seed: int, threads: int, progress: bool
) -> tuple[np.ndarray, list[list[str]]]:
    """Each document's cluster and each cluster's top words, without the clusters that stay empty."""
    from statnlp.cluster import MultinomialMixture, Vectorizer

    vectorizer = Vectorizer(threads=threads)
    mixture = MultinomialMixture(count, random_state=seed, threads=threads, progress=progress)
    used, labels = np.unique(mixture.fit(vectorizer.fit_transform(texts)).labels_, return_inverse=True)
    top = mixture.top_words(vectorizer.words_)
    return labels, [[word for word, _ in top[cluster]] for cluster in used]


def _fit_weights(
    models: Sequence[ModelData], held: _EncodedDocuments, priors: np.ndarray, threads: int
) -> np.ndarray:
    """Give each document to its likeliest topic, fit that topic's weight against `models[0]`, and repeat."""
    scorers = [model.scorer for model in models]
    components = [AlignedScorer(scorer, scorers[0].vocabulary) for scorer in scorers]
    rows = np.concatenate([piece for _, piece, _ in pieces_of_rows(components, held.tokens)])
    lengths = held.predictions()[held.sizes > 0]
    starts, weights = lengths.cumsum() - lengths, np.full(len(priors), _DEFAULT_WEIGHT)
    for _ in range(_ROUNDS):
        scores = [
            np.add.reduceat(np.log(weight * own + (1 - weight) * rows[:, 0] + 1e-300), starts)
            for weight, own in zip(weights, rows.T[1:], strict=True)
        ]
        topics = (np.transpose(scores) + np.log(priors)).argmax(axis=1).repeat(lengths)
        pairs = np.stack([rows[:, 0], rows[np.arange(len(rows)), topics + 1]], axis=1)
        fitted = np.array([fit_weights(pairs[topics == topic], threads)[1] for topic in range(len(priors))])
        tokens = np.bincount(topics, minlength=len(priors))
        pooled = ((fitted * tokens).sum() + _DEFAULT_WEIGHT * _PRIOR_TOKENS) / (tokens.sum() + _PRIOR_TOKENS)
        weights = (fitted * tokens + pooled * _POOLED_TOKENS) / (tokens + _POOLED_TOKENS)
        weights = np.minimum(weights, _MOST_WEIGHT)
    return weights
