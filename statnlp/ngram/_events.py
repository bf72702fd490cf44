"""Held-out n-grams with what the training counts say about them: all that fitting needs, without a trie."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from statnlp._core.heldout import likelihood
from statnlp._core.reserves import count_sums
from statnlp.ngram._lookup import gather
from statnlp.ngram._splits import aligned
from statnlp.ngram._statistics import Statistics
from statnlp.ngram._trie import local_offsets, spans
from statnlp.storage._columns import Column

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
    for depth, found in enumerate(aligned(training, heldout)):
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
