"""`mix`: the linear interpolation of several models, as one back-off model."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from statnlp._core.discounting import log10
from statnlp._core.lines import frame_sentences
from statnlp._core.masses import exp10
from statnlp._core.mixing import keys_of, split_keys, unite
from statnlp._core.trie import spread
from statnlp._core.words import WordSet
from statnlp._parallel import map_in_order, ranges
from statnlp.errors import InputError, OptionError
from statnlp.formats._binary import ModelData
from statnlp.lm._destination import Destination
from statnlp.lm._model import Model
from statnlp.lm._operands import ModelOrPath, as_model, shared_tokenizer
from statnlp.lm._scoring import Notices
from statnlp.lm._walk import NO_BACKOFF, Follower, Walk, batch_rows, normalised_unigrams, translation
from statnlp.lm._weights import Panel, checked_weights, fit_weights
from statnlp.ngram._trie import ModelLevel, Trie, search_tiers, unigram_shape
from statnlp.storage._columns import index_dtype
from statnlp.storage._output import refuse_overwriting
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace
from statnlp.text._corpus import Corpus, Text, as_corpus, files_of
from statnlp.text._vocabulary import Vocabulary, sorted_vocabulary


def mix(
    models: Iterable[ModelOrPath],
    *,
    weights: Iterable[float] | None = None,
    heldout: Text | None = None,
    out: PathLike | None = None,
    format: str | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Model:
    """One model with the n-grams of all `models`, each at the weighted sum of their probabilities.

    Orders and vocabularies may differ. A model gives zero to a word that only the others know.

    weights: one for each model, summing to 1. A model of weight 0 is left out.
    heldout: in place of weights, text to fit them on. The result has them in its `settings`.
    out, format: also save the result, as `Model.save` does.
    """
    if isinstance(models, str) or not isinstance(models, Iterable) or not (given := list(models)):
        raise OptionError("mix takes a list of models or of their paths, as in mix([general, domain], ...)")
    shares, corpus = weights_or_text(len(given), weights, heldout)
    refuse_overwriting(out, files_of(corpus), "out")
    with Destination(out, format) as destination, Workspace(threads, progress) as workspace:
        loaded = [as_model(model, threads, progress) for model in given]
        return destination.deliver(mixed(loaded, shares, corpus, workspace), workspace)


def mixed(
    models: Sequence[Model], weights: np.ndarray, heldout: Corpus | None, workspace: Workspace
) -> ModelData:
    tokenizer = shared_tokenizer(models)
    tries = list(workspace.map(Model._checked_trie, ((model,) for model in models)))
    if heldout is not None:
        with workspace.progress.stage("Fitting weights"):
            weights = _fitted(models, heldout, workspace.threads)
    used = [trie for trie, weight in zip(tries, weights, strict=True) if weight]
    training = {"smoothing": "mixture", "parameters": {"weights": weights.tolist()}, "normalised": True}
    return ModelData(_Mixer(used, weights[weights > 0], workspace).mixed(), tokenizer, training)


def weights_or_text(
    count: int, weights: Iterable[float] | None, heldout: Text | None
) -> tuple[np.ndarray, Corpus | None]:
    """Refuse bad options before any model is read."""
    if weights is not None and heldout is None:
        return checked_weights(weights, count), None
    if weights is not None or heldout is None:
        raise OptionError("give one of weights, such as 0.95,0.05, and heldout, a text to fit them on")
    corpus = as_corpus(heldout, training=True)
    corpus._size()
    return np.empty(0), corpus


def _united(vocabularies: Sequence[Vocabulary]) -> Vocabulary:
    if all(vocabulary == vocabularies[0] for vocabulary in vocabularies):
        return vocabularies[0]
    words = WordSet(max(map(len, vocabularies)))
    for vocabulary in vocabularies:
        words.add(vocabulary._words)
    return sorted_vocabulary(words.release())[0]


def _fitted(models: Sequence[Model], corpus: Corpus, threads: int | None) -> np.ndarray:
    vocabulary, first = _united([model.vocabulary for model in models]), models[0]

    pieces, notices = [np.empty(0, np.uint32)], Notices(first._data, corpus._name)
    tokenizer, index = first._data.tokenizer, vocabulary._index
    jobs = ((block,) for block in corpus._blocks(first._scorer.cutting()))
    for ids, line_ends, unusual, _ in map_in_order(lambda block: block.scan(tokenizer, index), jobs, threads):
        tokens, misplaced = frame_sentences(ids, line_ends, False)
        notices.markers(misplaced)
        notices.unknown_words(unusual)
        pieces.append(tokens)
    if not any(map(len, pieces)):
        raise InputError(f"{corpus._name} holds no words; give held-out text with one sentence a line")
    rows = Panel(models, vocabulary).pieces(np.concatenate(pieces), threads)
    return fit_weights(np.concatenate(list(rows)), threads)


class _Mixed(NamedTuple):
    """A batch of the mixture."""

    ends: np.ndarray
    words: np.ndarray
    logprob: np.ndarray
    backoff: np.ndarray
    # Only the next order needs the rest.
    walked: list[np.ndarray]  # links and masses
    followed: list[np.ndarray]  # for each model, nodes and log probabilities
    places: list[np.ndarray]  # for each model, where its n-grams are in the batch


class _Mixer:
    def __init__(self, tries: Sequence[Trie[ModelLevel]], weights: np.ndarray, workspace: Workspace) -> None:
        self._tries, self._weights, self._workspace = tries, weights, workspace
        self._order = max(trie.order for trie in tries)
        self._vocabulary = vocabulary = _united([trie.vocabulary for trie in tries])
        self._new_ids = [translation(trie.vocabulary, vocabulary)[0] for trie in tries]
        self._followers = [Follower(trie, vocabulary, unknown_is_zero=True) for trie in tries]
        # For each model, the node in the mixture of each of its n-grams of the last order reached.
        self._places = self._new_ids
        logprob = normalised_unigrams(self._blend([follower.logprob for follower in self._followers]))
        self._levels = [ModelLevel(*unigram_shape(len(vocabulary)), logprob, NO_BACKOFF)]
        self._walk = Walk(self._levels[0])

    def mixed(self) -> Trie[ModelLevel]:
        sizes = [sum(sum(trie.sizes[at : at + 1]) for trie in self._tries) for at in range(1, self._order)]
        with self._workspace.progress.stage("Mixing", sum(sizes)) as advance:
            for most in sizes:
                self._add_level(most)
                advance(most)
        return Trie(self._vocabulary, self._levels)

    def _blend(self, logs: Sequence[np.ndarray]) -> np.ndarray:
        total = np.zeros(len(logs[0]))
        for weight, values in zip(self._weights, map(exp10, logs), strict=True):
            values *= weight
            total += values
        return log10(total)

    def _add_level(self, most: int) -> None:
        """Add the next order, which has at most `most` n-grams."""
        builder, histories = self._workspace.builder, len(self._levels[-1])
        offsets, words = builder(index_dtype(most), histories + 1), builder(np.uint32, most)
        logprob, backoff = builder(np.float32, most), builder(np.float32, histories)
        walked = [builder(self._walk.link_dtype, most), builder(np.uint64, histories)]
        followed = [builder(kind, most) for each in self._followers for kind in (each.node_dtype, np.float32)]
        places = [builder(index_dtype(most), most) for _ in self._tries]
        offsets.append(np.zeros(1, np.uint32))
        step = max(1, batch_rows(self._workspace) * histories // max(1, most, histories))
        for part in self._workspace.map(self._mix_batch, ranges(histories, step)):
            for column, piece in zip([offsets, *places], [part.ends, *part.places], strict=False):
                column.append(piece, len(words))
            columns = (words, logprob, backoff, *walked, *followed)
            for column, piece in zip(columns, (*part[1:4], *part.walked, *part.followed), strict=False):
                column.append(piece)
        level = ModelLevel(offsets.finish(), words.finish(), logprob.finish(), NO_BACKOFF)
        level.tiers = search_tiers(level.words, len(self._vocabulary), self._workspace)
        self._levels[-1].backoff = backoff.finish()
        self._levels.append(level)
        self._walk.ascend(level, *(np.asarray(column.finish()) for column in walked))
        self._places = [np.asarray(column.finish()) for column in places]
        arrays = (np.asarray(column.finish()) for column in followed)
        for follower in self._followers:
            follower.ascend(next(arrays), next(arrays))

    def _mix_batch(self, first: int, last: int) -> _Mixed:
        keys, places = self._union(first, last)
        batch = self._walk.batch(slice(first, last), *split_keys(keys, last - first))
        followed = [follower.follow(batch) for follower in self._followers]
        logprob = np.minimum(self._blend([each.logprob for each in followed]), 0)
        sums = self._walk.sums(batch, logprob)
        backoff = sums.normalise(logprob, self._blend([each.backoff for each in followed]))
        if len(self._levels) + 1 == self._order:
            return _Mixed(batch.offsets[1:], batch.words, logprob, backoff, [], [], [])
        walked, found = (
            [batch.links, sums.masses(backoff)],
            [array for each in followed for array in each[:2]],
        )
        return _Mixed(batch.offsets[1:], batch.words, logprob, backoff, walked, found, places)

    def _union(self, first: int, last: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """The keys of all n-grams after these histories, and the places among them of each model's own."""
        keys = self._keys(0, first, last)
        places = [np.arange(len(keys), dtype=np.uint32)]
        for model in range(1, len(self._tries)):
            keys, moved, added = unite(keys, self._keys(model, first, last))
            places = [*(moved.take(earlier) for earlier in places), added]
        return keys, places

    def _keys(self, model: int, first: int, last: int) -> np.ndarray:
        if self._tries[model].order <= len(self._levels):
            return np.empty(0, np.uint64)
        level, places = self._tries[model].levels[len(self._levels)], self._places[model]
        low, high = places.searchsorted(np.array([first, last], places.dtype))
        offsets = np.asarray(level.offsets[low : high + 1])
        words = np.asarray(level.words[int(offsets[0]) : int(offsets[-1])])
        return keys_of(spread(places[low:high], offsets), first, words, self._new_ids[model])
