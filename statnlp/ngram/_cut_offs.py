"""Counts with cut-offs, in which an n-gram's count does not follow from those of its extensions.

So each n-gram gives a record of its own. A short one is padded with <s>, which can follow no word.
"""

import numpy as np

from statnlp._core.counting import Records
from statnlp.ngram._lookup import raised
from statnlp.ngram._statistics import suffix_links
from statnlp.ngram._trie import CountLevel, Trie, local_offsets, spans
from statnlp.storage._columns import Column, index_dtype
from statnlp.storage._workspace import Workspace
from statnlp.text._vocabulary import BOS, EOS

PAD = BOS


def padded(rows: np.ndarray, order: int) -> np.ndarray:
    return np.pad(rows, ((0, 0), (0, order - rows.shape[1])), constant_values=PAD)


def records_with_suffixes(packing: Records, rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The records of padded rows, and for each of their suffixes one without a count."""
    order, records = rows.shape[1], [packing.from_rows(rows, counts)]
    for _ in range(2, order):
        rows = padded(rows[(rows[:, 1] != EOS) & (rows[:, 2] != PAD), 1:], order)
        records.append(packing.from_rows(rows, np.zeros(len(rows), np.uint64)))
    return np.concatenate(records)


def without_padding(workspace: Workspace, trie: Trie[CountLevel]) -> Trie[CountLevel]:
    """The counts, from the trie of padded records. It empties `trie`.

    Published lists lack n-grams and contradict themselves. So a count is raised to the sum of the n-gram's
    extensions to the right, and to the commonest of those to the left.
    """
    levels = []
    for depth, level in enumerate(trie.levels):
        shorter = trie.levels[depth - 1].words if depth > 1 else None
        levels.append(_unpadded(workspace, level, shorter) if depth else level)
    trie.levels.clear()
    links = suffix_links(workspace, list(levels), lambda _: None)
    totals = levels[-1].counts
    for depth in reversed(range(len(levels) - 1)):
        level, longer = levels[depth : depth + 2]
        jobs = (
            (
                longer.offsets[at.offsets],
                level.counts[at.histories],
                totals[at.ngrams],
                longer.counts[at.ngrams],
            )
            for at in spans(longer, workspace.rows(64))
        )
        own = workspace.collect(_own_counts, jobs, level.counts.dtype, len(level))
        totals, level.counts = level.counts, raised(workspace, own, links.pop(), longer.counts, 0)
    levels[0].counts = np.array(levels[0].counts)
    return Trie(trie.vocabulary, levels, has_cut_offs=True)


def _unpadded(workspace: Workspace, level: CountLevel, history_words: Column | None) -> CountLevel:
    offsets = workspace.builder(index_dtype(len(level)), level.histories + 1)
    words, counts = (workspace.builder(dtype, len(level)) for dtype in (np.uint32, level.counts.dtype))
    offsets.append(np.zeros(1, np.uint32))
    jobs = (
        (
            level.offsets[at.offsets],
            level.words[at.ngrams],
            level.counts[at.ngrams],
            None if history_words is None else history_words[at.histories],
        )
        for at in spans(level, workspace.rows(64))
    )
    for ends, more_words, more_counts in workspace.map(_real_ngrams, jobs):
        offsets.append(ends, len(words))
        words.append(more_words)
        counts.append(more_counts)
    return CountLevel(offsets.finish(), words.finish(), counts.finish())


def _real_ngrams(
    offsets: Column, words: Column, counts: Column, history_words: Column | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    words = np.asarray(words)
    is_real = words != PAD
    ends = np.append(np.uint32(0), is_real.cumsum(dtype=np.uint32))[local_offsets(offsets)[1:]]
    if history_words is not None:
        ends = ends[np.asarray(history_words) != PAD]
    return ends, words[is_real], np.asarray(counts)[is_real]


def _own_counts(offsets: Column, totals: Column, longer_totals: Column, longer_counts: Column) -> np.ndarray:
    """An n-gram's total is the sum of all records that start with it: its own, and its extensions'."""
    bounds = local_offsets(offsets)

    def sums(column: Column) -> np.ndarray:
        return np.diff(np.append(np.uint64(0), np.asarray(column).cumsum(dtype=np.uint64))[bounds])

    return np.maximum(np.asarray(totals) - sums(longer_totals), sums(longer_counts)).astype(totals.dtype)
