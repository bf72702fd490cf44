"""Class Kneser-Ney: the bigrams of an interpolated model back off to word classes, in a plain back-off model.

Where the word model has P(w|v) = u(w|v) + gamma(v) p(w), a listed bigram gets u(w|v) + gamma(v) p(w) f(v, w).
The factor f says how much likelier than by chance the class of w is after that of v. The unseen bigrams that
it changes most are listed too. docs/smoothing.md has the formulas.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from statnlp._core.classes import useful_bigrams
from statnlp._core.mixing import split_keys, unite
from statnlp._core.smoothing import count_sums, log10, mass_sums
from statnlp._runtime.columns import Column, index_dtype
from statnlp._runtime.threads import map_in_order
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import BOS, EOS, translation
from statnlp._training.word_classes import Bigrams
from statnlp._trie.join import Batch, gather, owners_of
from statnlp._trie.statistics import Statistics, suffix_links
from statnlp._trie.trie import (
    CountLevel,
    Level,
    ModelLevel,
    PartsLevel,
    Span,
    Trie,
    local_offsets,
    search_tiers,
    spans,
)
from statnlp._trie.walk import NO_BACKOFF
from statnlp.smoothing._base import Estimator, Parameters
from statnlp.smoothing._pipeline import Pruning, smooth_into_parts

_MOST_CLASSES, _CLASS_TOKENS = 400, 450  # Classes with fewer tokens each only learn the text by heart.
_DISCOUNT = 0.75
_PLAIN_SHARE = 0.05  # of the factor, which ignores the classes
_LEAST_EXPECTED = 0.002  # An unseen bigram is tried if chance would give it this count,
_LEAST_GAIN = 0.03  # and listed if that gains so many nats on a text as long as the training text.
_NOTHING = 1e-12  # what rounding leaves of a probability of zero
_ROW_BYTES, _WORD_BYTES, _CELL_BYTES = 160, 96, 40


class _Classing(NamedTuple):
    classes: np.ndarray  # of each word
    pairs: np.ndarray  # how many distinct bigrams lead from one class to another

    def ratios(self, unigrams: np.ndarray) -> np.ndarray:
        """P(d|c) / P(d) for each class c and class d after it, by absolute discounting."""
        shares = np.bincount(self.classes, unigrams, len(self.pairs))
        pairs = self.pairs * (shares > 0)  # Pruning may have left a class no word.
        totals, distinct = pairs.sum(axis=1)[:, None], np.count_nonzero(pairs, axis=1)[:, None]
        kept = np.maximum(pairs - _DISCOUNT, 0) / np.where(shares > 0, shares, 1)
        return np.where(totals > 0, (kept + _DISCOUNT * distinct) / np.maximum(totals, 1), 1)


def smooth_with_classes(
    statistics: Statistics, estimator: Estimator, parameters: Parameters, pruning: Pruning, consume: bool
) -> Trie[ModelLevel]:
    """As `smooth`. A threshold for the bigrams drops the unseen ones too."""
    workspace, vocabulary = statistics.workspace, statistics.vocabulary
    classings, counts = _classings(statistics)
    size = _WORD_BYTES * len(vocabulary) + _CELL_BYTES * sum(each.pairs.size for each in classings)
    with workspace.claim("the classes", size, f"the classes of {len(vocabulary):,} words"):
        parts = smooth_into_parts(statistics, estimator, parameters, pruning, consume)
        if len(parts.vocabulary) < len(vocabulary):
            ids = translation(parts.vocabulary, vocabulary)[0]
            classings = [each._replace(classes=each.classes[ids]) for each in classings]
            counts = counts[ids]
        bigrams = _ClassBigrams(parts, classings, counts * (pruning.thresholds[1] == 0))
        levels, trigram_offsets, probability = bigrams.levels(workspace)
    levels += _interpolated(parts.levels, probability, workspace)
    if parts.order > 2:
        levels[2].offsets = trigram_offsets
    for level in levels[1:]:
        level.tiers = search_tiers(level.words, len(parts.vocabulary), workspace)
    return Trie(parts.vocabulary, levels)


def _classings(statistics: Statistics) -> tuple[list[_Classing], np.ndarray]:
    """The words in many classes and in few, and how often each word is a history."""
    workspace = statistics.workspace
    columns = zip(statistics.levels[:2], statistics.counts, strict=False)
    levels = [CountLevel(level.offsets, level.words, counts) for level, counts in columns]
    tokens = np.asarray(levels[0].counts).sum(dtype=float)
    many = int(np.clip(tokens // _CLASS_TOKENS, 4, _MOST_CLASSES))
    trie, classings = Trie(statistics.vocabulary, levels), []
    for classes, k, _ in Bigrams(trie, [many, many // 4], workspace).cluster(warns=False):
        classes[[BOS, EOS]] = k + 1, k + 2  # Class k has the words that never occur.
        classings.append(_Classing(classes, np.zeros((k + 3, k + 3), np.int64)))
    counts = np.zeros(len(statistics.vocabulary))
    for span in spans(levels[1], workspace.rows(_ROW_BYTES)):
        batch = Batch.of(levels[1], span)
        counts[span.histories] = count_sums(np.asarray(levels[1].counts[span.ngrams]), batch.offsets)
        for classes, pairs in classings:
            np.add.at(pairs, (classes[span.histories][batch.owners], classes[batch.words]), 1)
    return classings, counts


class _ClassBigrams:
    """Makes the first two levels. `counts` are those of the words as histories; 0 lists no unseen bigram."""

    def __init__(self, parts: Trie[PartsLevel], classings: list[_Classing], counts: np.ndarray) -> None:
        self._parts, self._counts = parts.levels, counts
        self._unigrams = unigrams = np.asarray(parts.levels[0].masses).astype(float)
        unigrams[BOS] = 0
        unigrams /= mass_sums(unigrams, np.array([0, len(unigrams)], np.uint32))
        self._scales, self._gammas = _unpaired(parts.levels[0].weights)
        self._classes = [each.classes for each in classings]
        # A bigram's factor is the sum of its cells in these.
        self._tables = [(_PLAIN_SHARE + (1 - _PLAIN_SHARE) * each.ratios(unigrams)) / 2 for each in classings]
        # The classes know nothing of a word that never occurs, such as <unk> in most texts.
        occurring = np.union1d(np.flatnonzero(counts), EOS)
        ranked = occurring[np.argsort(-unigrams[occurring], kind="stable")].astype(np.uint32)
        self._ranked = ranked, unigrams[ranked], *(classes[ranked] for classes in self._classes)
        with np.errstate(divide="ignore"):  # For each history, how many of the ranked words are tried
            self._tried = np.searchsorted(-unigrams[ranked], -_LEAST_EXPECTED / counts, "right")

    def levels(self, workspace: Workspace) -> tuple[list[ModelLevel], Column, Column]:
        """Also returns the trigrams' offsets by the new bigrams, and the probabilities of the seen ones."""
        unigrams, seen = self._parts[:2]
        has_trigrams, expected = len(self._parts) > 2, 3 * len(seen)
        offsets = workspace.builder(index_dtype(len(seen) + int(self._tried.sum())), len(unigrams) + 1)
        trigram_offsets = workspace.builder(self._parts[:3][-1].offsets.dtype, expected + 1)
        offsets.append(np.zeros(1, np.uint32))
        trigram_offsets.append(np.zeros(int(has_trigrams), np.uint32))
        words = workspace.builder(np.uint32, expected)
        values = [workspace.builder(np.float32, n) for n in (len(unigrams), expected, expected, len(seen))]
        builders = [words, *values, trigram_offsets]
        with workspace.progress.stage("Listing class bigrams", len(unigrams)) as advance:
            jobs = zip(self._spans(workspace.rows(_ROW_BYTES)))
            # On this machine, since every task reads the tables.
            for ends, *pieces in map_in_order(self._listed, jobs, workspace.threads):
                offsets.append(ends, len(words))
                for builder, piece in zip(builders, pieces, strict=False):
                    builder.append(piece)
                advance(len(ends))
        unigram_backoff, logprob, backoff, probability = (builder.finish() for builder in values)
        levels = [
            ModelLevel(unigrams.offsets, unigrams.words, log10(np.asarray(unigrams.masses)), unigram_backoff),
            ModelLevel(offsets.finish(), words.finish(), logprob, backoff),
        ]
        return levels, trigram_offsets.finish(), probability

    def _spans(self, rows: int) -> Iterator[Span]:
        """Runs of histories that cannot come to more than `rows` bigrams."""
        offsets = np.asarray(self._parts[1].offsets).astype(np.int64)
        most = offsets + np.append(0, self._tried.cumsum())
        for histories, _ in spans(Level(most, offsets[:0]), rows):
            yield Span(histories, slice(int(offsets[histories.start]), int(offsets[histories.stop])))

    def _listed(self, span: Span) -> list[np.ndarray]:
        """The bigrams after these histories: a piece of each column that `levels` builds."""
        level, at = self._parts[1], span.histories
        seen, gammas = Batch.of(level, span), self._gammas[at]
        rows, weights = [classes[at] for classes in self._classes], self._shared(at, seen)[1]
        useful = useful_bigrams(
            self._tried[at], self._counts[at] * gammas, weights, rows, self._tables, self._ranked, _LEAST_GAIN
        )
        keys, places, _ = unite(seen.owners.astype(np.uint64) << 32 | seen.words, np.sort(useful))
        offsets, words = split_keys(keys, len(gammas))
        listed = Batch(offsets, owners_of(offsets), words)
        shared, weights = self._shared(at, listed)
        probability = gammas[listed.owners] * shared
        probability[places] += np.asarray(level.masses[span.ngrams]) * self._scales[at][seen.owners]
        np.minimum(probability, 1, out=probability)
        pieces = [offsets[1:], words, log10(gammas * weights), log10(probability)]
        if len(self._parts) == 2:
            return pieces
        backoff, seen_so_far = np.zeros(len(words), np.float32), np.zeros(len(words), np.intp)
        backoff[places], seen_so_far[places] = log10(_unpaired(level.weights[span.ngrams])[1]), 1
        trigram_offsets = np.asarray(self._parts[2].offsets[span.ngrams.start : span.ngrams.stop + 1])
        ends = trigram_offsets[seen_so_far.cumsum()]
        return [*pieces, backoff, probability[places].astype(np.float32), ends]

    def _shared(self, histories: slice, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """p(w) f(v, w) for each of these bigrams, and each history's mean f over the other words."""
        unigrams = self._unigrams[batch.words]
        many, few = (
            table[classes[histories][batch.owners], classes[batch.words]]
            for classes, table in zip(self._classes, self._tables, strict=True)
        )
        shared = unigrams * (many + few)
        left, rest = 1 - mass_sums(shared, batch.offsets), 1 - mass_sums(unigrams, batch.offsets)
        return shared, np.where(rest > _NOTHING, left / np.maximum(rest, _NOTHING), 1).clip(_PLAIN_SHARE)


def _interpolated(parts: list[PartsLevel], probability: Column, workspace: Workspace) -> list[ModelLevel]:
    """The orders above the bigrams, whose seen ones have this `probability`."""
    links = [level.links for level in parts]
    if any(column is None for column in links[2:]):
        links = list(suffix_links(workspace, list(parts), lambda _: None))
    levels: list[ModelLevel] = []
    for depth, level in enumerate(parts[2:], 2):
        is_top, weights = depth + 1 == len(parts), parts[depth - 1].weights
        lower = gather(workspace, probability, links[depth])  # type: ignore[arg-type]
        jobs = (
            (level.offsets[at.offsets], weights[at.histories], level.masses[at.ngrams], lower[at.ngrams])
            for at in spans(level, workspace.rows())
        )
        builders = [workspace.replacing(level.masses), workspace.builder(np.float32, level.histories)]
        builders.append(workspace.builder(np.float32, len(level)))
        for pieces in workspace.map(partial(_interpolate, is_top), jobs):
            for builder, piece in zip(builders, pieces, strict=False):
                builder.append(piece)
        logprob, backoff, probability = (builder.finish() for builder in builders)
        if levels:
            levels[-1].backoff = backoff
        levels.append(ModelLevel(level.offsets, level.words, logprob, NO_BACKOFF))
    return levels


def _interpolate(
    is_top: bool, offsets: Column, weights: Column, masses: Column, lower: Column
) -> list[np.ndarray]:
    (scales, gammas), owners = _unpaired(weights), owners_of(local_offsets(offsets))
    probability = np.minimum(np.asarray(masses) * scales[owners] + gammas[owners] * np.asarray(lower), 1)
    return [log10(probability), log10(gammas)] + ([] if is_top else [probability.astype(np.float32)])


def _unpaired(weights: Column) -> tuple[np.ndarray, np.ndarray]:
    """The scales and the gammas of `PartsLevel.weights`."""
    pairs = np.asarray(weights).view(np.float32)
    return pairs[::2].astype(float), pairs[1::2].astype(float)
