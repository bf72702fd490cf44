"""Making a model sum to 1 after it has lost n-grams, and measuring how nearly a model does."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from statnlp.lm._walk import MASS, NO_BACKOFF, Batch, Walk, normalised_unigrams, unigram_sum
from statnlp.ngram._trie import ModelLevel, Span, Trie, local_offsets, search_tiers, spans, unigram_shape
from statnlp.storage._columns import index_dtype
from statnlp.storage._workspace import Workspace
from statnlp.text._vocabulary import EOS, Vocabulary


def subset(trie: Trie[ModelLevel], kept: Sequence[np.ndarray], workspace: Workspace) -> Trie[ModelLevel]:
    """A normalised model of the n-grams that are `kept`, which must include each one's prefix and suffix.

    There is one array of flags for each order that stays.
    """
    ids = np.flatnonzero(kept[0]).astype(np.uint32)
    is_whole = len(ids) == len(trie.vocabulary)
    vocabulary = trie.vocabulary if is_whole else Vocabulary(trie.vocabulary._words.take(ids))
    new_ids = np.cumsum(kept[0], dtype=np.uint32) - np.uint32(1)
    logprob = normalised_unigrams(np.asarray(trie.levels[0].logprob)[ids])
    levels = [ModelLevel(*unigram_shape(len(ids)), logprob, NO_BACKOFF)]
    walk = Walk(levels[0])
    with workspace.progress.stage("Normalising", sum(trie.sizes[1 : len(kept)])) as advance:
        for depth in range(1, len(kept)):
            level, levels[-1].backoff = _kept_level(trie, depth, kept, new_ids, workspace)
            level.tiers = search_tiers(level.words, len(vocabulary), workspace)
            _normalise(walk, level, is_top=depth + 1 == len(kept), workspace=workspace)
            levels.append(level)
            advance(trie.sizes[depth])
    return Trie(vocabulary, levels)


def _kept_level(
    trie: Trie[ModelLevel], depth: int, kept: Sequence[np.ndarray], new_ids: np.ndarray, workspace: Workspace
) -> tuple[ModelLevel, np.ndarray]:
    """One order's survivors, and the former back-off weights of their histories."""
    level, former = trie.levels[depth], np.asarray(trie.levels[depth - 1].backoff)

    def select(span: Span) -> tuple[np.ndarray, ...]:
        histories, flags = np.flatnonzero(kept[depth - 1][span.histories]), kept[depth][span.ngrams]
        nodes = np.flatnonzero(flags)
        kept_below = np.zeros(len(flags) + 1, np.uint32)
        np.cumsum(flags, out=kept_below[1:])
        return (
            kept_below.take(local_offsets(level.offsets[span.offsets]).take(histories + 1)),
            new_ids.take(np.asarray(level.words[span.ngrams]).take(nodes)),
            np.asarray(level.logprob[span.ngrams]).take(nodes),
            former[span.histories].take(histories),
        )

    histories, size = int(np.count_nonzero(kept[depth - 1])), int(np.count_nonzero(kept[depth]))
    offsets, words = workspace.builder(index_dtype(size), histories + 1), workspace.builder(np.uint32, size)
    logprob, backoff = workspace.builder(np.float32, size), workspace.builder(np.float32, histories)
    offsets.append(np.zeros(1, np.uint32))
    for ends, *parts in workspace.map(select, ((span,) for span in spans(level, workspace.rows()))):
        offsets.append(ends, len(words))
        for column, part in zip((words, logprob, backoff), parts, strict=True):
            column.append(part)
    arrays = [np.asarray(column.finish()) for column in (offsets, words, logprob, backoff)]
    return ModelLevel(arrays[0], arrays[1], arrays[2], NO_BACKOFF), arrays[3]


def _normalise(walk: Walk, level: ModelLevel, is_top: bool, workspace: Workspace) -> None:
    """Recompute, in place, the back-off weights of the histories of `level`."""
    logprob, backoff = np.asarray(level.logprob), np.asarray(walk.level.backoff)
    links, masses = np.empty(len(level), walk.link_dtype), np.empty(level.histories, np.uint64)

    def normalise(batch: Batch, ngrams: slice) -> None:
        sums = walk.sums(batch, logprob[ngrams])
        backoff[batch.histories] = sums.normalise(logprob[ngrams], backoff[batch.histories])
        if not is_top:
            links[ngrams], masses[batch.histories] = batch.links, sums.masses(backoff[batch.histories])

    finish(walk.each_batch(workspace, level, normalise))
    walk.ascend(level, links, masses)


def finish(tasks: Iterable[None]) -> None:
    for _ in tasks:
        pass


@dataclass(frozen=True)
class SumErrors:
    """How far the probabilities after each history are from summing to 1."""

    histories: int
    largest_sum_error: float
    mean_sum_error: float
    worst_history: tuple[str, ...]
    worst_sum: float


def sum_errors(trie: Trie[ModelLevel], workspace: Workspace) -> SumErrors:
    """Over the empty history and each n-gram below the top order that does not end a sentence.

    Any other history has the sum of its longest suffix among those.
    """
    worst = unigram_sum(np.asarray(trie.levels[0].logprob)) - 1
    count, total, worst_depth, worst_node = 1, abs(worst), -1, 0
    walk = Walk(trie.levels[0])
    with workspace.progress.stage("Checking sums", sum(trie.sizes[1:])) as advance:
        for depth, level in enumerate(trie.levels[1:]):
            links, masses = np.empty(len(level), walk.link_dtype), np.empty(level.histories, np.uint64)
            finish(walk.each_batch(workspace, level, partial(_measure, walk, level, links, masses)))
            usable = np.asarray(walk.level.words) != EOS
            errors = np.abs(masses.view(MASS)["excess"])
            errors[~usable] = 0
            count, total = count + int(np.count_nonzero(usable)), total + float(errors.sum(dtype=np.float64))
            if errors.max(initial=0) > abs(worst):
                worst_depth, worst_node = depth, int(errors.argmax())
                worst = float(masses.view(MASS)["excess"][worst_node])
            walk.ascend(level, links, masses)
            advance(len(level))
    return SumErrors(count, abs(worst), total / count, _spelled(trie, worst_depth, worst_node), 1 + worst)


def _measure(
    walk: Walk, level: ModelLevel, links: np.ndarray, masses: np.ndarray, batch: Batch, ngrams: slice
) -> None:
    sums = walk.sums(batch, np.asarray(level.logprob[ngrams]))
    links[ngrams] = batch.links
    masses[batch.histories] = sums.masses(np.asarray(walk.level.backoff[batch.histories]))


def _spelled(trie: Trie[ModelLevel], depth: int, node: int) -> tuple[str, ...]:
    words = []
    for level in reversed(trie.levels[: depth + 1]):
        words.append(trie.vocabulary[int(np.asarray(level.words)[node])])
        node = int(np.asarray(level.offsets).searchsorted(node, "right")) - 1
    return tuple(reversed(words))
