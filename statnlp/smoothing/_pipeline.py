"""Running an estimator over a trie of counts, order by order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.counting import take
from statnlp._core.smoothing import count_sums, log10
from statnlp._core.training import Interpolation
from statnlp._runtime.columns import Column, index_dtype
from statnlp._text.vocabulary import BOS, EOS, NO_WORD, WordTable
from statnlp._trie.join import gather
from statnlp._trie.statistics import Statistics
from statnlp._trie.trie import ModelLevel, PartsLevel, Trie, local_offsets, search_tiers, spans, unigram_shape
from statnlp.errors import OptionError, _warn, whole_number
from statnlp.smoothing._base import Estimator, Histories, Parameters


@dataclass(frozen=True)
class Pruning:
    """Drops n-grams whose raw count is at most their order's threshold, or that hold a word not `allowed`."""

    thresholds: tuple[int, ...]
    allowed: np.ndarray | None = None

    @classmethod
    def from_option(cls, prune: int | Sequence[int] | None, order: int) -> "Pruning":
        is_list = isinstance(prune, Sequence | np.ndarray) and not isinstance(prune, str)
        listed: Any = [0] if prune is None else prune if is_list else [prune]
        if not (given := [whole_number("prune", value, 0) for value in listed]):
            raise OptionError("`prune` takes a count for each order, such as 0,0,1")
        if len(given) > order:
            raise OptionError(
                f"`prune` has {len(given)} thresholds, but the order is {order}; give one an order"
            )
        if any(later < earlier for earlier, later in pairwise(given)):
            raise OptionError(
                f"the thresholds of `prune` must not fall from one order to the next, as in {prune!r}"
            )
        return cls(tuple(given + given[-1:] * (order - len(given))))

    @property
    def order(self) -> int:
        return len(self.thresholds)

    def affects(self, depth: int) -> bool:
        return self.allowed is not None or self.thresholds[depth] > 0

    def kept_words(self, counts: Column) -> np.ndarray:
        kept = (
            above(np.asarray(counts), self.thresholds[0])
            if self.thresholds[0]
            else np.ones(len(counts), bool)
        )
        if self.thresholds[0] and not kept[EOS + 1 :].any():
            _warn(
                f"pruning left no word, since none occurs more than {self.thresholds[0]:,} times; "
                "give each order its own threshold, starting with 0 for the words"
            )
        if self.allowed is not None:
            kept &= self.allowed
        kept[: EOS + 1] = True
        return kept


def above(counts: np.ndarray, threshold: int) -> np.ndarray:
    return counts > counts.dtype.type(min(threshold, np.iinfo(counts.dtype).max))


_NONE = np.empty(0, np.uint32)
_NO_BACKOFF = np.empty(0, np.float32)
_GAMMA_BITS = np.uint64(0xFFFFFFFF << 32)


def smooth(
    statistics: Statistics,
    estimator: Estimator,
    parameters: Parameters,
    pruning: Pruning,
    consume: bool = False,
) -> Trie[ModelLevel]:
    """The model. `consume` empties `statistics` along the way, to save memory."""
    trie = _Smoother(statistics, estimator, parameters, pruning, as_parts=False).run(consume)
    for level in trie.levels[1:]:
        level.tiers = search_tiers(level.words, len(trie.vocabulary), statistics.workspace)
    trie.is_of_sentences = statistics.is_of_sentences and not any(map(pruning.affects, range(trie.order)))
    return trie


def smooth_into_parts(
    statistics: Statistics, estimator: Estimator, parameters: Parameters, pruning: Pruning, consume: bool
) -> Trie[PartsLevel]:
    """As `smooth`, but with what the probabilities are made from in their place."""
    links = [None if pruning.affects(depth) else column for depth, column in enumerate(statistics.links())]
    trie = _Smoother(statistics, estimator, parameters, pruning, as_parts=True).run(consume)
    levels = [
        PartsLevel(level.offsets, level.words, level.logprob, level.backoff, column)
        for level, column in zip(trie.levels, links, strict=True)
    ]
    return Trie(trie.vocabulary, levels)


@dataclass
class _SmoothingTask:
    """`Histories` before its columns are read, and what pruning needs."""

    order: int
    word_count: int
    initial: slice
    offsets: Column
    counts: Column
    adjusted: Column
    lower: Any
    is_top: bool
    unpruned_word_count: int
    as_parts: bool
    threshold: int | None = None  # None if nothing is pruned
    words: Column | None = None
    kept_histories: Column | None = None
    new_ids: Column | None = None  # where words are pruned: each word's id in the model, or NO_WORD
    history_ngrams: tuple[Column, Column] | None = None  # with cut-offs: the histories' last words and counts


class _Smoothed(NamedTuple):
    probability: Any  # of every n-gram, for the next order
    logprob: Any  # This and the rest leave out what is pruned.
    backoff: Any
    kept: Any = None
    words: Any = None
    ends: Any = None  # for each history, the number of n-grams up to its last


class _Smoother:
    """With `as_parts`, masses take the place of log probabilities, and weights that of back-offs."""

    def __init__(
        self,
        statistics: Statistics,
        estimator: Estimator,
        parameters: Parameters,
        pruning: Pruning,
        as_parts: bool,
    ) -> None:
        self._statistics, self._estimator, self._parameters = statistics, estimator, parameters
        self._pruning, self._as_parts = pruning, as_parts
        self._links = statistics.links() if estimator._uses_lower else [_NONE] * statistics.order
        self._adjusted = statistics.adjusted() if estimator._uses_adjusted else [_NONE] * statistics.order
        self.vocabulary = statistics.vocabulary
        self.levels: list[ModelLevel] = []
        self._new_ids: Column | None = None
        # Of the order that was added last:
        self._probability: Column = _NONE
        self._kept: Column | None = None

    def run(self, consume: bool) -> Trie[ModelLevel]:
        statistics = self._statistics
        with statistics.workspace.progress.stage(
            "Smoothing", sum(map(len, statistics.levels[1:]))
        ) as advance:
            self.add_unigrams()
            for depth in range(1, statistics.order):
                if not (consume and self.add_level_in_place(depth, advance)):
                    self.add_level(depth, self._links[depth], consume, advance)
                if consume:
                    statistics.release(depth)
        return Trie(self.vocabulary, self.levels)

    def add_unigrams(self) -> None:
        statistics, share = self._statistics, self._statistics.workspace.share
        size = len(self.vocabulary)
        kept = np.ones(size, bool)
        if self._pruning.affects(0):
            kept = self._pruning.kept_words(statistics.counts[0])
            self.vocabulary = WordTable(self.vocabulary.words.take(np.flatnonzero(kept).astype(np.uint32)))
            self._new_ids = share(np.where(kept, np.cumsum(kept) - 1, NO_WORD).astype(np.uint32))
            self._kept = share(kept)
        predicted = kept.copy()
        predicted[BOS] = False
        word_count = len(self.vocabulary) - 1
        uniform: np.ndarray = np.full(size, 1 / word_count, self._estimator._precision)
        counts, adjusted = np.asarray(statistics.counts[0]), np.asarray(self._adjusted[0])
        offsets, is_top = unigram_shape(size)[0], statistics.order == 1
        unigrams = Histories(
            order=1,
            word_count=word_count,
            offsets=offsets,
            counts=counts,
            adjusted=adjusted,
            lower=uniform,
            kept=predicted,
            initial=slice(0, 0),
            is_top=is_top,
            unpruned_word_count=size - 1,
        )
        probability = self._estimator._smooth(unigrams, self._parameters)[0].astype(uniform.dtype, copy=False)
        probability[BOS] = 1
        self._probability = share(probability)
        values = probability.astype(np.float32) if self._as_parts else log10(probability)
        self.levels.append(ModelLevel(*unigram_shape(len(self.vocabulary)), values[kept], _NO_BACKOFF))

    def add_level_in_place(self, depth: int, advance: Callable[[float], None]) -> bool:
        """`add_level` by one kernel, which writes over the counts and links. False if that cannot be."""
        statistics, workspace = self._statistics, self._statistics.workspace
        level, links, is_top = statistics.levels[depth], self._links[depth], depth + 1 == statistics.order
        counts = (self._adjusted if self._estimator._uses_adjusted else statistics.counts)[depth]
        discounts = self._estimator._discounts(self._parameters, depth + 1)
        # Counts that are not straight from text may be the caller's, or have cut-offs.
        if discounts is None or self._pruning.affects(depth) or not statistics.is_of_sentences:
            return False
        inputs: list[Any] = [level.offsets, counts, links, self._probability]
        if not all(isinstance(column, np.ndarray) and column.itemsize == 4 for column in inputs):
            return False
        size = 8 * (level.histories + len(level) * (depth == 1))
        if not (workspace.has_room(size) and workspace.is_roomy(size)):
            return False
        offsets, counts, links, lower = inputs
        backoff: Any = workspace.zeros(level.histories, np.uint64 if self._as_parts else np.float32)
        values = own = counts.view(np.float32)
        if self._as_parts:
            kernel = Interpolation(offsets, counts, discounts, masses=own, weights=backoff)
        else:  # The bigrams' links are their words.
            values = links.view(np.float32) if depth > 1 else workspace.zeros(len(level), np.float32)
            outputs = {"probability": None if is_top else own, "logprob": values, "backoff": backoff}
            kernel = Interpolation(offsets, counts, discounts, links=links, lower=lower, **outputs)
        step = max(workspace.most_rows, min(len(level) // (4 * workspace.threads), 32 * workspace.most_rows))
        cuts = offsets.searchsorted(np.arange(step, len(level), step, dtype=offsets.dtype)).tolist()
        for ngrams in workspace.map(kernel.run, pairwise([0, *cuts, level.histories])):
            advance(ngrams)
        self._probability, self.levels[-1].backoff = own, backoff
        self.levels.append(ModelLevel(offsets, level.words, values, _NO_BACKOFF))
        return True

    def add_level(self, depth: int, links: Column, consume: bool, advance: Callable[[float], None]) -> None:
        workspace, level = self._statistics.workspace, self._statistics.levels[depth]
        is_top, prunes = depth + 1 == self._statistics.order, self._pruning.affects(depth)
        lower = gather(workspace, self._probability, links) if self._estimator._uses_lower else _NONE
        self._probability = _NONE
        probability = workspace.builder(self._estimator._precision, len(level))
        logprob = workspace.builder(np.float32, len(level))
        backoff = workspace.builder(np.uint64 if self._as_parts else np.float32, level.histories)
        if consume and not prunes:
            # The bigrams' links are their words, and the top order's adjusted counts are the caller's.
            logprob.overwrite(links if depth > 1 and not self._as_parts else _NONE)
            probability.overwrite(_NONE if is_top else self._adjusted[depth])
        kept, words = workspace.builder(bool, len(level)), workspace.builder(np.uint32, len(level))
        offsets = workspace.builder(index_dtype(len(level)), level.histories + 1)
        offsets.append(np.zeros(int(prunes), np.uint32))
        jobs = ((self._estimator, self._parameters, job) for job in self._jobs(depth, lower, is_top, prunes))
        for part in workspace.map(_smooth, jobs):
            if prunes:
                offsets.append(part.ends, len(words))
                words.append(part.words)
                kept.append(part.kept)
            probability.append(part.probability)
            logprob.append(part.logprob)
            backoff.append(part.backoff)
            advance(len(part.kept if prunes else part.logprob))
        self._probability, self._kept = probability.finish(), kept.finish() if prunes else None
        self.levels[-1].backoff = backoff.finish()
        shape = (offsets.finish(), words.finish()) if prunes else (level.offsets, level.words)
        self.levels.append(ModelLevel(*shape, logprob.finish(), _NO_BACKOFF))

    def _jobs(self, depth: int, lower: Any, is_top: bool, prunes: bool) -> Any:
        level, initial = self._statistics.levels[depth], self._statistics.initial[depth - 1]
        counts = self._statistics.counts[depth] if self._estimator._uses_counts or prunes else _NONE
        for span in spans(level, self._statistics.workspace.rows()):
            first, last = span.histories.start, span.histories.stop
            job = _SmoothingTask(
                order=depth + 1,
                word_count=len(self.vocabulary) - 1,
                initial=slice(
                    *(min(max(bound, first), last) - first for bound in (initial.start, initial.stop))
                ),
                offsets=level.offsets[span.offsets],
                counts=counts[span.ngrams],
                adjusted=self._adjusted[depth][span.ngrams],
                lower=lower[span.ngrams],
                is_top=is_top,
                unpruned_word_count=len(self._statistics.vocabulary) - 1,
                as_parts=self._as_parts,
            )
            if (totals := self._statistics.history_counts) is not None:
                last_words = self._statistics.levels[depth - 1].words
                job.history_ngrams = last_words[span.histories], totals[depth - 1][span.histories]
            if prunes:
                job.threshold, job.words = self._pruning.thresholds[depth], level.words[span.ngrams]
                job.kept_histories = None if self._kept is None else self._kept[span.histories]
                job.new_ids = self._new_ids
            yield job


def _smooth(estimator: Estimator, parameters: Parameters, job: _SmoothingTask) -> _Smoothed:
    offsets, counts = local_offsets(job.offsets), np.asarray(job.counts)
    kept, words, kept_histories = None, _NONE, slice(None)
    if job.threshold is not None:
        kept, words = above(counts, job.threshold), np.asarray(job.words)
        if job.kept_histories is not None:
            kept_histories = np.asarray(job.kept_histories)  # type: ignore[assignment]
        if job.new_ids is not None:
            words = take(np.asarray(job.new_ids), words)
            kept &= (words != NO_WORD) & np.repeat(kept_histories, np.diff(offsets))  # type: ignore[call-overload]
    adjusted, lower = np.asarray(job.adjusted), np.asarray(job.lower)
    histories = Histories(
        order=job.order,
        word_count=job.word_count,
        offsets=offsets,
        counts=counts,
        adjusted=adjusted,
        lower=lower,
        kept=kept,
        initial=job.initial,
        is_top=job.is_top,
        unpruned_word_count=job.unpruned_word_count,
    )
    if job.history_ngrams is not None:
        last_words, totals = map(np.asarray, job.history_ngrams)
        histories.missing = np.where(last_words == EOS, 0, totals - count_sums(counts, offsets))
    if job.as_parts:
        histories.parts = np.empty(offsets[-1], np.float32), np.empty(len(offsets) - 1, np.float32)
    probability, backoff = estimator._smooth(histories, parameters)
    is_needed = estimator._uses_lower and not job.is_top
    passed_on = probability.astype(estimator._precision, copy=False) if is_needed else probability[:0]
    stored: Callable[[np.ndarray], np.ndarray] = log10
    values = probability
    if histories.parts is not None:
        values, stored = histories.parts[0], np.asarray
        backoff = _paired(histories.parts[1], backoff)
    if kept is None:
        return _Smoothed(passed_on, stored(values), stored(backoff))
    kept_below = np.zeros(len(kept) + 1, np.uint32)
    np.cumsum(kept, out=kept_below[1:])
    ends = kept_below.take(offsets[1:][kept_histories])
    values, backoff = stored(values.compress(kept)), stored(backoff[kept_histories])
    if job.as_parts:
        backoff[np.diff(ends, prepend=0) == 0] &= _GAMMA_BITS  # A scale that nothing uses need not be stored.
    return _Smoothed(passed_on, values, backoff, kept, words.compress(kept), ends)


def _paired(scales: np.ndarray, gammas: np.ndarray) -> np.ndarray:
    pairs = np.empty(2 * len(scales), np.float32)
    pairs[::2], pairs[1::2] = scales, gammas
    return pairs.view(np.uint64)
