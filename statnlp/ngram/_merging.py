"""Merging tries of counts. Their n-grams become weighted records, and are counted as text is."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise

import numpy as np

from statnlp._core.counting import Records
from statnlp._core.words import WordSet
from statnlp.errors import InputError
from statnlp.ngram._counting import Source, count_records, sampled, shard_rows
from statnlp.ngram._cut_offs import padded, without_padding
from statnlp.ngram._limits import WordLimits
from statnlp.ngram._trie import Branch, CountLevel, Trie, branches
from statnlp.ngram._word_budget import collect_words, reserve_for_model
from statnlp.storage._columns import Column, chunks, index_dtype
from statnlp.storage._workspace import Workspace
from statnlp.text._vocabulary import EOS, WordTable

_MOST_TOKENS = 2**63 - 1


@dataclass
class _Counted:
    """Below the top order, complete counts give only what ends a sentence: the rest are prefixes."""

    branch: Branch
    counts: Column
    new_ids: Column
    order: int
    has_cut_offs: bool

    def __len__(self) -> int:
        return len(self.counts)

    def records(self, packing: Records) -> np.ndarray:
        rows, counts = self.branch.rows(), np.asarray(self.counts).astype(np.uint64)
        wanted = (counts > 0) & (self.has_cut_offs | (rows.shape[1] == self.order) | (rows[:, -1] == EOS))
        rows = np.asarray(self.new_ids).take(rows[wanted])
        return packing.from_rows(padded(rows, self.order) if self.has_cut_offs else rows, counts[wanted])

    def sample(self, packing: Records, step: int) -> np.ndarray:
        return sampled(self.records(packing), packing, step)


def _pieces(levels: list[CountLevel], new_ids: Column, has_cut_offs: bool, rows: int) -> Iterator[_Counted]:
    for depth, level in enumerate(levels, 1):
        for branch in branches(levels[:depth], rows):
            yield _Counted(branch, level.counts[branch.ngrams], new_ids, len(levels), has_cut_offs)


@dataclass
class _Batch:
    """Small tries as one source, since a shuffle tracks each pair of a source and a shard."""

    has_cut_offs: bool
    tries: list[tuple[list[CountLevel], Column]]  # the levels of each, and its words' new ids
    size: int = 0

    def __len__(self) -> int:
        return self.size

    def records(self, packing: Records) -> np.ndarray:
        pieces = (piece for trie in self.tries for piece in _pieces(*trie, self.has_cut_offs, self.size))
        return np.concatenate([piece.records(packing) for piece in pieces])

    def sample(self, packing: Records, step: int) -> np.ndarray:
        return sampled(self.records(packing), packing, step)


def token_total(trie: Trie[CountLevel]) -> int:
    """The number of tokens that were counted, both markers included. It cannot overflow."""
    return sum(
        (int((chunk >> np.uint64(32)).sum()) << 32) + int(chunk.astype(np.uint32).sum(dtype=np.uint64))
        for chunk in (part.astype(np.uint64) for part in chunks(trie.levels[0].counts))
    )


def check_token_total(total: int) -> None:
    if total > _MOST_TOKENS:
        raise InputError(f"the counts add up to {total:,} tokens, past the limit of 2^63 - 1")


def _any_cut_offs(tries: Sequence[Trie[CountLevel]], order: int) -> bool:
    return order > 1 and any(trie.has_cut_offs for trie in tries)


def merge_counts(
    workspace: Workspace, tries: Sequence[Trie[CountLevel]], order: int, limits: WordLimits
) -> Trie[CountLevel]:
    """The counts that the tries' texts would have given together."""
    total = sum(map(token_total, tries))
    check_token_total(total)
    if len(tries) == 1 and limits == WordLimits():
        reserve_for_model(workspace, tries[0].vocabulary)
        trie = Trie(tries[0].vocabulary, tries[0].levels[:order], has_cut_offs=_any_cut_offs(tries, order))
        return trie.with_columns(workspace.share)
    words, occurrences = WordSet(), np.zeros(0, np.int64)
    shared_ids = workspace.builder(np.uint32, sum(len(trie.vocabulary) for trie in tries))
    for batch, trie in zip(batches := (trie.vocabulary.words for trie in tries), tries, strict=True):
        ids = collect_words(workspace, words, batch, chain(batches, limits.batches))
        if limits.needs_counts:
            occurrences = np.pad(occurrences, (0, len(words) - len(occurrences)))
            occurrences[ids] += np.asarray(trie.levels[0].counts).astype(np.int64)
        shared_ids.append(ids)
    vocabulary, new_ids = limits.apply(words, occurrences, workspace)
    reserve_for_model(workspace, vocabulary)
    column, ends = shared_ids.finish(), accumulate((len(trie.vocabulary) for trie in tries), initial=0)
    renumberings = (new_ids[np.asarray(column[start:stop])] for start, stop in pairwise(ends))
    return recount(workspace, tries, renumberings, vocabulary, order)


def recount(
    workspace: Workspace,
    tries: Sequence[Trie[CountLevel]],
    new_ids: Iterable[np.ndarray],
    vocabulary: WordTable,
    order: int,
) -> Trie[CountLevel]:
    """The counts of the tries' texts, with each one's words replaced by its `new_ids` in `vocabulary`."""
    total, has_cut_offs = sum(map(token_total, tries)), _any_cut_offs(tries, order)
    packing = Records(order, len(vocabulary), True)
    rows = shard_rows(workspace, sum(trie.sizes[order - 1] for trie in tries), packing, order)
    renumberings = workspace.builder(np.uint32, sum(len(trie.vocabulary) for trie in tries))
    for ids in new_ids:
        renumberings.append(ids)
    column, start = workspace.share(renumberings.finish()), 0
    sources: list[Source] = []
    small = _Batch(has_cut_offs, [])
    for trie in tries:
        renumbering, start = column[start : start + len(trie.vocabulary)], start + len(trie.vocabulary)
        levels = Trie(trie.vocabulary, trie.levels[:order]).with_columns(workspace.share).levels
        if (size := sum(map(len, levels))) > rows:
            sources += _pieces(levels, renumbering, has_cut_offs, rows)
            continue
        if not small.tries or small.size + size > rows:
            sources.append(small := _Batch(has_cut_offs, []))
        small.tries.append((levels, renumbering))
        small.size += size
    if not has_cut_offs:
        return count_records(workspace, sources, packing, rows, vocabulary, order, index_dtype(total))
    check_token_total(order * total)
    dtype = index_dtype(order * total)
    return without_padding(
        workspace, count_records(workspace, sources, packing, rows, vocabulary, order, dtype)
    )
