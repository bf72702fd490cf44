"""The parts of a text on which estimators are fitted, and what the training counts say of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.counting import take
from statnlp._core.smoothing import count_sums, hash_sentences, likelihood
from statnlp._runtime.columns import Column
from statnlp._runtime.lazy import lazy
from statnlp._runtime.threads import ranges, tuning
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import EOS, NO_WORD, WordTable
from statnlp._trie.counting import count_tokens
from statnlp._trie.join import find_nodes, gather
from statnlp._trie.statistics import Statistics
from statnlp._trie.tokens import Tokens
from statnlp._trie.trie import local_offsets, spans
from statnlp.errors import _warn

_BUCKETS = 4000
HASH_BASES = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93)  # one for each independent hash
_UNLIMITED = 2**62


class Splits:
    """The counts of a text and of its parts, each made once, for models of up to `order`.

    Without `heldout`, a tenth of `text` is set aside. `whole` has the counts of all of it, if they exist yet.
    """

    def __init__(
        self,
        workspace: Workspace,
        order: int,
        *,
        text: Tokens | None = None,
        heldout: Tokens | None = None,
        whole: Statistics | None = None,
    ) -> None:
        self._workspace, self._order = workspace, order
        self._text, self._given, self._whole = text, heldout, whole
        self._samples: dict[int, Statistics] = {}

    def whole(self, order: int) -> Statistics:
        if self._whole is None:  # The text has too few distinct sentences to split.
            assert self._text is not None
            self._whole = self._count(self._text, self._order)
        return self._whole.up_to(order)

    def training(self, order: int) -> Statistics:
        """The counts against which the held-out text is measured."""
        return self.whole(order) if self._tenth is None else self._nine_tenths.up_to(order)

    @property
    def growth(self) -> float:
        """How many times as large as `training` the whole text is."""
        if self._tenth is None:
            return 1.0
        return float(self._buckets.sizes.sum() / self._buckets.sizes[~self._tenth].sum())

    def heldout(self, order: int) -> Statistics | None:
        """The counts of the held-out text. None, with a warning, if the text is too small to spare any."""
        return None if self._heldout is None else self._heldout_counts.up_to(order)

    def sample(self, order: int) -> Statistics | None:
        """The counts of as much of the held-out text as may be held in memory."""
        # The size must not depend on the budget, or the model's bytes would. It shrinks past order 5.
        size = tuning().sample_tokens * 5 // max(order, 5)
        if self._heldout is None or len(self._heldout.ids) <= size:
            return self.heldout(order)
        if order not in self._samples:
            self._samples[order] = self._count(sample_sentences(self._workspace, self._heldout, size), order)
        return self._samples[order]

    def halves(self, order: int) -> list[Statistics] | None:
        """The counts of each half of the text, or None as for `heldout`."""
        return self._halves and [half.up_to(order) for half in self._halves]

    @lazy
    def _buckets(self) -> "_SentenceBuckets":
        assert self._text is not None
        return _SentenceBuckets(self._workspace, self._text)

    @lazy
    def _tenth(self) -> np.ndarray | None:
        if self._given is not None:
            return None
        return self._part(10, "to set a tenth aside; using default parameters (give `heldout` to fit them)")

    @lazy
    def _nine_tenths(self) -> Statistics:
        assert self._tenth is not None
        return self._count(self._buckets.select(~self._tenth), self._order)

    @lazy
    def _heldout(self) -> Tokens | None:
        if self._given is not None:
            return in_vocabulary(self._workspace, self._given, self.whole(self._order).vocabulary)
        return None if self._tenth is None else self._buckets.select(self._tenth)

    @lazy
    def _heldout_counts(self) -> Statistics:
        assert self._heldout is not None
        return self._count(self._heldout, self._order)

    @lazy
    def _halves(self) -> list[Statistics] | None:
        half = self._part(2, "to split in halves; counts of seen n-grams stay as they are")
        if half is None:
            return None
        return [self._count(self._buckets.select(wanted), self._order) for wanted in (half, ~half)]

    def _part(self, parts: int, failure: str) -> np.ndarray | None:
        wanted = np.arange(_BUCKETS) % parts == 0
        if self._buckets.sizes[wanted].any() and self._buckets.sizes[~wanted].any():
            return wanted
        _warn(f"the text has too few distinct sentences {failure}")
        return None

    def _count(self, tokens: Tokens, order: int) -> Statistics:
        return Statistics(self._workspace, count_tokens(self._workspace, tokens, order))


class _Hashing(NamedTuple):
    word_hashes: Column
    base: int
    longest: int


class _Chunk(NamedTuple):
    """Some ids, and what cannot be seen in them: a sentence may run through any number of chunks."""

    ids: Column
    length_before: int  # of its first sentence
    first_bucket: int
    last_bucket: int


class _SentenceBuckets:
    """The sentences of a text by bucket. Each is cut to `longest` tokens and its </s>."""

    def __init__(
        self, workspace: Workspace, tokens: Tokens, salt: int = 0, longest: int = _UNLIMITED
    ) -> None:
        self._workspace, self._vocabulary = workspace, tokens.vocabulary
        self._hashing = _Hashing(workspace.share(tokens.vocabulary.words.hashes()), HASH_BASES[salt], longest)
        self.sizes = np.zeros(_BUCKETS, np.int64)  # in tokens
        self._chunks: list[_Chunk] = []
        pieces = [tokens.ids[start:stop] for start, stop in ranges(len(tokens.ids), workspace.rows())]
        surveys = workspace.map(_survey, ((ids, self._hashing) for ids in pieces))
        value = length = 0  # of the sentence under way
        for ids, (head, tail, sizes) in zip(pieces, surveys, strict=True):
            self.sizes += np.asarray(sizes)
            self._chunks.append(_Chunk(ids, length, -1, -1))
            value = (value * pow(self._hashing.base, head[1], 2**64) + head[0]) % 2**64
            length += head[1]
            if tail is not None:
                bucket = int(_bucket(np.array([value], np.uint64))[0])
                self.sizes[bucket] += min(length, longest + 1)
                self._close_sentence(bucket)
                value, length = tail

    def _close_sentence(self, bucket: int) -> None:
        """The sentence under way ends in the last chunk: tell every chunk that it runs through."""
        chunks, at = self._chunks, len(self._chunks) - 2
        chunks[-1] = chunks[-1]._replace(first_bucket=bucket)
        while at >= 0 and chunks[at].first_bucket < 0:
            chunks[at] = chunks[at]._replace(first_bucket=bucket, last_bucket=bucket)
            at -= 1
        if at >= 0:
            chunks[at] = chunks[at]._replace(last_bucket=bucket)

    def select(self, wanted: np.ndarray) -> Tokens:
        """The sentences of the buckets for which `wanted` is true."""
        jobs = ((chunk, self._hashing, wanted) for chunk in self._chunks)
        size = int(self.sizes[wanted].sum())
        return Tokens(self._vocabulary, self._workspace.collect(_select, jobs, np.uint32, size))


def sample_sentences(workspace: Workspace, tokens: Tokens, size: int) -> Tokens:
    """About `size` tokens at most. More remain only where they are copies of one sentence."""
    for salt in (1, 2):
        if len(tokens.ids) > size:
            buckets = _SentenceBuckets(workspace, tokens, salt, size - 1)
            totals = np.cumsum(buckets.sizes)
            tokens = buckets.select(totals <= max(size, totals[totals > 0][0]))
    return tokens


def _bucket(hashes: np.ndarray) -> np.ndarray:
    half = np.uint64(32)
    return (((hashes ^ hashes >> half) * np.uint64(HASH_BASES[0]) >> half) % np.uint64(_BUCKETS)).astype(
        np.intp
    )


def _survey(ids: Column, hashing: _Hashing) -> tuple[tuple[int, int], tuple[int, int] | None, np.ndarray]:
    """The hash and length up to the first </s> and after the last, and the buckets' sizes in between."""
    hashes, lengths = hash_sentences(np.asarray(ids), np.asarray(hashing.word_hashes), hashing.base)
    sizes = np.bincount(_bucket(hashes[1:-1]), np.minimum(lengths[1:-1], hashing.longest + 1), _BUCKETS)
    head, tail = ((int(hashes[at]), int(lengths[at])) for at in (0, -1))
    return head, tail if len(hashes) > 1 else None, sizes.astype(np.int64)


def _select(chunk: _Chunk, hashing: _Hashing, wanted: np.ndarray) -> np.ndarray:
    ids = np.asarray(chunk.ids)
    hashes, lengths = hash_sentences(ids, np.asarray(hashing.word_hashes), hashing.base)
    buckets = _bucket(hashes)
    buckets[0], buckets[-1] = chunk.first_bucket, chunk.last_bucket
    selected = np.repeat(np.asarray(wanted)[buckets], lengths)
    if chunk.length_before + len(ids) > hashing.longest:
        starts = np.cumsum(lengths) - lengths
        starts[0] = -chunk.length_before
        selected &= (np.arange(len(ids)) - np.repeat(starts, lengths) < hashing.longest) | (ids == EOS)
    return ids[selected]


def _aligned(training: Statistics, other: Statistics) -> Iterator[Column]:
    """Order by order, the node in `training` of each n-gram of `other`, or a value past all nodes."""
    nodes = other.levels[0].words
    yield nodes
    for level, asked in zip(training.levels[1:], other.levels[1:], strict=True):
        nodes = find_nodes(training.workspace, level, asked, nodes)
        yield nodes


def cross_totals(training: Statistics, other: Statistics, size: int) -> np.ndarray:
    """T_r for r below `size`: how often the n-grams seen r times in one text occur in the other.

    totals[depth, 0] goes by the counts in `training` and totals[depth, 1] by those in `other`, without T_0.
    In both, the last column is for all larger r.
    """
    workspace, totals = training.workspace, np.zeros((training.order, 2, size + 1), np.int64)
    for depth, nodes in enumerate(_aligned(training, other)):
        known, counts = gather(workspace, training.counts[depth], nodes), other.counts[depth]
        spans = ranges(len(counts), workspace.rows())
        jobs = ((known[start:stop], counts[start:stop], size) for start, stop in spans)
        for part in workspace.map(_cross_totals, jobs):
            totals[depth] += np.asarray(part).reshape(2, -1)
    totals[:, 1, 0] = 0
    return totals


def _cross_totals(known: Column, counts: Column, size: int) -> np.ndarray:
    pair = [np.asarray(known), np.asarray(counts)]
    sums = [np.bincount(np.minimum(r, size).astype(np.intp), t, size + 1) for r, t in (pair, pair[::-1])]
    return np.concatenate(sums).astype(np.int64)


def in_vocabulary(workspace: Workspace, tokens: Tokens, vocabulary: WordTable) -> Tokens:
    found = tokens.vocabulary.index.find_all(vocabulary.words)
    known = np.flatnonzero(found != NO_WORD)
    new_ids = np.zeros(len(tokens.vocabulary), np.uint32)
    new_ids[found[known]] = known
    table = workspace.share(new_ids)
    jobs = ((table, tokens.ids[start:stop]) for start, stop in ranges(len(tokens.ids), workspace.rows()))
    return Tokens(vocabulary, workspace.collect(_translate, jobs, np.uint32, len(tokens.ids)))


def _translate(table: Column, ids: Column) -> np.ndarray:
    return take(np.asarray(table), np.asarray(ids))


# From the offsets, counts and adjusted counts of some histories to further whole numbers for each of them
Describe = Callable[[np.ndarray, np.ndarray, np.ndarray], list[np.ndarray]]

_NONE = np.empty(0, np.uint32)


@dataclass
class Events:
    """A node for each held-out n-gram whose history was seen in training.

    Most share their counts with many others, so they point into two small tables with a row a feature.
    The nodes are in the trie's order: no sum over them depends on the order of the lines.
    """

    word_count: int
    kinds: np.ndarray  # order - 1, c(hw), and the adjusted count if there is a `describe`
    histories: np.ndarray  # order - 1, c(h), the distinct words after h, and what `describe` gives
    nodes: (
        np.ndarray
    )  # each node's kind, its history, and the node of its suffix; node 0 is the uniform model
    weights: np.ndarray  # the tokens for which this is the longest seen history
    full_weights: np.ndarray  # those among them that have no longer history, seen or not

    def __post_init__(self) -> None:
        self.tokens = float(self.weights.sum())
        self._work = np.empty((2, len(self.nodes)))

    def likelihood(
        self, masses: np.ndarray, scales: np.ndarray, gammas: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The log-likelihood of P(w|h) = mass(kind) scale(h) + gamma(h) P(w|h'), and its three gradients."""
        return likelihood(self.nodes, self.weights, masses, scales, gammas, 1 / self.word_count, self._work)


def gather_events(training: Statistics, heldout: Statistics, describe: Describe | None = None) -> Events:
    workspace, links = training.workspace, heldout.links()
    adjusted = training.adjusted() if describe else [_NONE] * training.order
    kinds: list[np.ndarray] = []
    histories: list[np.ndarray] = []
    nodes, seen = [np.zeros((1, 3), np.uint32)], []
    history_nodes = np.zeros(1, np.uint32)
    numbers = _NONE  # of the nodes of the order below
    for depth, found in enumerate(_aligned(training, heldout)):
        sizes = np.diff(local_offsets(heldout.levels[depth].offsets)).astype(np.intp)
        asked = np.flatnonzero((history_nodes < training.levels[depth].histories) & (sizes > 0))
        table, rows = _history_table(training, depth, adjusted[depth], history_nodes[asked], describe)
        is_seen = table[0] > 0
        places = np.cumsum(is_seen) - 1 + sum(part.shape[1] for part in histories)
        history = np.full(len(sizes), -1, np.int32)
        history[asked] = np.where(is_seen, places, -1).take(rows)
        histories.append(_with_depth(depth, table.compress(is_seen, axis=1)))

        history = np.repeat(history, sizes)
        seen.append((history >= 0) & (np.asarray(heldout.counts[depth]) > 0))
        history_nodes = np.asarray(found)
        wanted = workspace.share(history_nodes[seen[-1]])
        columns = [training.counts[depth], adjusted[depth]][: 2 if describe else 1]
        table, rows = _distinct([np.asarray(gather(workspace, column, wanted)) for column in columns])
        lower = numbers[np.asarray(links[depth])[seen[-1]]] if depth else np.zeros_like(rows)
        numbers = np.cumsum(seen[-1], dtype=np.uint32) + np.uint32(sum(map(len, nodes)) - 1)
        rows += sum(part.shape[1] for part in kinds)
        nodes.append(np.stack([rows, history[seen[-1]], lower], 1, dtype=np.uint32, casting="unsafe"))
        kinds.append(_with_depth(depth, table))
    weights, full_weights = map(np.concatenate, zip(*reversed(list(_weights(heldout, seen))), strict=True))
    return Events(
        len(training.vocabulary) - 1,
        np.hstack(kinds),
        np.hstack(histories),
        np.vstack(nodes),
        weights,
        full_weights,
    )


def _weights(heldout: Statistics, seen: list[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """From the top order down to node 0. An n-gram with an unseen history passes its tokens to its suffix."""
    passed: Any = 0
    for depth in reversed(range(heldout.order)):
        counts = np.asarray(heldout.counts[depth])
        full = slice(None) if depth + 1 == heldout.order else heldout.initial[depth]
        own = np.zeros(len(counts))
        own[full] = counts[full]
        total, unseen = own + passed, ~seen[depth]
        yield total[seen[depth]], own[seen[depth]]
        if depth:
            suffixes = np.asarray(heldout.links()[depth])[unseen].astype(np.intp)
            passed = np.bincount(suffixes, total[unseen], len(seen[depth - 1]))
    yield np.zeros(1), np.zeros(1)


def _history_table(
    training: Statistics, depth: int, adjusted: Column, histories: np.ndarray, describe: Describe | None
) -> tuple[np.ndarray, np.ndarray]:
    """`_distinct` of the features of the histories, which are rising nodes."""
    level, counts = training.levels[depth], training.counts[depth]
    histories = histories.astype(np.int64)
    jobs = []
    for span in spans(level, training.workspace.rows()):
        first, last = histories.searchsorted([span.histories.start, span.histories.stop])
        if first < last:
            columns = level.offsets[span.offsets], counts[span.ngrams], adjusted[span.ngrams]
            jobs.append((*columns, histories[first:last] - span.histories.start, describe))
    parts = training.workspace.map(
        _describe, jobs or [(np.zeros(1, np.uint32), _NONE, _NONE, _NONE, describe)]
    )
    tables, places, size = [], [], 0
    for part_places, *rows in parts:
        tables.append(np.array(list(map(np.asarray, rows))))
        places.append(np.asarray(part_places) + size)
        size += len(rows[0])
    table, merged = _distinct(list(np.hstack(tables)))
    return table, merged.take(np.concatenate(places))


def _describe(
    offsets: Column, counts: Column, adjusted: Column, wanted: Column, describe: Describe | None
) -> list[np.ndarray]:
    bounds, at = local_offsets(offsets).astype(np.intp), np.asarray(wanted)
    starts, sizes = bounds[at], bounds[at + 1] - bounds[at]
    packed = np.concatenate([[0], np.cumsum(sizes)])
    ngrams = np.arange(packed[-1]) + np.repeat(starts - packed[:-1], sizes)
    packed, raw = packed.astype(np.uint32), np.asarray(counts).take(ngrams)
    features = [count_sums(raw, packed), count_sums(np.minimum(raw, 1), packed)]
    features += describe(packed, raw, np.asarray(adjusted).take(ngrams)) if describe else []
    table, places = _distinct(features)
    return [places, *table]


def _distinct(features: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct columns of `features`, told apart by a hash, and the place of each column among them."""
    keys = np.zeros(len(features[0]), np.uint64)
    for row in features:
        keys = (keys + row.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    ordered = np.sort(keys)  # np.unique sorts indexes, which is slow where most keys are equal.
    distinct = np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
    places = distinct.searchsorted(keys)
    examples = np.empty(len(distinct), np.intp)
    examples[places] = np.arange(len(places))
    return np.array([row.take(examples) for row in features], np.int64), places


def _with_depth(depth: int, table: np.ndarray) -> np.ndarray:
    return np.vstack([np.full(table.shape[1], float(depth)), table])
