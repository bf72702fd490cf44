"""Counting text, or merging counts: records are partitioned into shards, and each is sorted into the trie."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from statnlp._core.counting import Records
from statnlp._core.words import WordSet
from statnlp._runtime.columns import Column, chunks, concatenate, index_dtype
from statnlp._runtime.machine import release_freed_memory
from statnlp._runtime.threads import ranges
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import BOS, EOS, WordTable
from statnlp._trie.distribution import Counted, DistributedCount, Wanted, sample_positions
from statnlp._trie.join import Shuffled, raised
from statnlp._trie.statistics import suffix_links
from statnlp._trie.tokens import CollectedWords, Tokens, WordLimits, claim_vocabulary, collect_words
from statnlp._trie.trie import Branch, CountLevel, Trie, branches, local_offsets, spans, unigram_shape
from statnlp.errors import InputError

# With cut-offs, an n-gram's count does not follow from those of its extensions, so each gives a record of its
# own. A short one is padded with <s>, which can follow no word.
PAD = BOS
_SAMPLES_PER_SHARD = 128
_MOST_TOKENS = 2**63 - 1


class RecordSource(Protocol):
    """Some n-grams to count, as a task can take them."""

    def __len__(self) -> int:
        """The most records that it gives."""

    def records(self, packing: Records) -> np.ndarray: ...

    def sample(self, packing: Records, step: int) -> np.ndarray:
        """About one record in `step`."""


@dataclass
class PackedRecords:
    """Records that are stored already, each of `limbs` items."""

    column: Column
    limbs: int

    def __len__(self) -> int:
        return len(self.column) // self.limbs

    def records(self, packing: Records) -> np.ndarray:
        return np.asarray(self.column)

    def sample(self, packing: Records, step: int) -> np.ndarray:
        return sampled(self.records(packing), packing, step)


@dataclass
class _TokenRun:
    tokens: Column  # `size` tokens, and as many more as their n-grams may reach
    size: int
    order: int

    def __len__(self) -> int:
        return self.size

    def records(self, packing: Records) -> np.ndarray:
        return packing.from_text(np.asarray(self.tokens), self.size)

    def sample(self, packing: Records, step: int) -> np.ndarray:
        positions = sample_positions(self.size, step)[:, None] + np.arange(self.order)
        return packing.from_rows(np.asarray(self.tokens).take(positions, mode="clip"))


def sampled(records: np.ndarray, packing: Records, step: int) -> np.ndarray:
    records = records.reshape(-1, packing.limbs)
    return records[sample_positions(len(records), step)].flatten()


def shard_rows(workspace: Workspace, total: int, packing: Records, order: int) -> int:
    """How many records make a shard: it holds them twice to sort, and then its slice of every order."""
    return workspace.shuffle_rows(total, 24 * packing.limbs + 16 * order, tasks=128)


def count_text(workspace: Workspace, tokens: Tokens, order: int, wanted: Wanted, consume: bool) -> Counted:
    """Count all n-grams up to `order`. `consume` empties `tokens` as soon as their memory can go.

    Distribution is the faster way, and finds the links and adjusted counts too, but it needs one order in
    memory. Sorting works within any budget, and on workers.
    """
    if DistributedCount.applies(workspace, tokens):
        distributed = DistributedCount(workspace, tokens, order, wanted)
        if distributed.fits() and distributed.pays():
            return distributed.run(consume)
    return Counted(_count_by_sorting(workspace, tokens, order, consume))


def count_tokens(workspace: Workspace, tokens: Tokens, order: int, consume: bool = False) -> Trie[CountLevel]:
    """`count_text` for the counts alone."""
    return count_text(workspace, tokens, order, Wanted(), consume).trie


def _count_by_sorting(workspace: Workspace, tokens: Tokens, order: int, consume: bool) -> Trie[CountLevel]:
    total = len(tokens.ids)
    packing = Records(order, len(tokens.vocabulary), False)
    workspace.expect(8 * packing.limbs * total)
    rows = shard_rows(workspace, total, packing, order)
    sources: list[RecordSource] = [
        _TokenRun(tokens.ids[start : stop + order - 1], stop - start, order)
        for start, stop in ranges(total, rows)
    ]
    if consume:
        tokens.ids = np.empty(0, np.uint32)
    return count_records(workspace, sources, packing, rows, tokens.vocabulary, order, index_dtype(total))


def count_records(
    workspace: Workspace,
    sources: list[RecordSource],
    packing: Records,
    rows: int,
    vocabulary: WordTable,
    order: int,
    count_dtype: np.dtype,
) -> Trie[CountLevel]:
    """The trie of the sources' records, in shards of about `rows`. It empties `sources`."""
    total = sum(map(len, sources))
    trie = _ShardJoiner(workspace, order, total, len(vocabulary), count_dtype)
    if not total:
        return Trie(vocabulary, trie.finish())
    with workspace.progress.stage("Partitioning", total) as advance:
        shards = partitioned(workspace, sources, packing, rows, advance)
    with workspace.progress.stage("Counting", total) as advance:
        received = (records for (records,) in shards.drain())
        for shard in workspace.map(
            _count_shard, ((part, packing, count_dtype) for part in received if len(part))
        ):
            trie.add(shard)
            advance(shard.records)
        release_freed_memory()
        return Trie(vocabulary, trie.finish())


def partitioned(
    workspace: Workspace,
    sources: list[Any],
    packing: Records,
    rows: int,
    advance: Callable[[float], None] = lambda _: None,
) -> Shuffled:
    """The records of some `RecordSource`s, in rising shards of about `rows`. It empties `sources`."""
    splitters = _splitters(workspace, sources, packing, rows)
    jobs = ((source, packing, splitters) for source in sources)
    shard_count, total = len(splitters) // packing.limbs + 1, sum(map(len, sources))
    shards = Shuffled(
        workspace=workspace,
        task=_partition,
        jobs=jobs,
        dtypes=[np.uint64],
        destinations=shard_count,
        capacity=total,
        width=packing.limbs,
        advance=advance,
    )
    sources.clear()
    return shards


def _splitters(workspace: Workspace, sources: Sequence[RecordSource], packing: Records, rows: int) -> Column:
    """Records that cut the sorted whole into shards of about `rows`."""
    if sum(map(len, sources)) <= rows:
        return np.empty(0, np.uint64)
    step = max(1, rows // _SAMPLES_PER_SHARD)
    samples = concatenate(workspace.map(_sample, ((source, packing, step) for source in sources)), np.uint64)
    return next(workspace.map(_quantiles, [(samples, packing, rows // step)]))


def _sample(source: RecordSource, packing: Records, step: int) -> np.ndarray:
    return source.sample(packing, step)


def _quantiles(samples: Column, packing: Records, step: int) -> np.ndarray:
    records = np.array(samples)
    packing.sort(records)
    return records.reshape(-1, packing.limbs)[step::step].flatten()


def _partition(source: RecordSource, packing: Records, splitters: Column) -> tuple[np.ndarray, np.ndarray]:
    records, bounds = packing.partition(source.records(packing), np.asarray(splitters))
    return bounds, records


class _CountedShard(NamedTuple):
    records: int
    levels: list[tuple[Any, Any, Any]]  # for each order: words, counts, and the first child of each n-gram
    first: list[tuple[int, int]]  # the word and the count of each prefix of the first record
    last: list[tuple[int, int]]  # the word and the count of the last n-gram of each order


def _count_shard(received: Column, packing: Records, count_dtype: np.dtype) -> _CountedShard:
    records = np.asarray(received)
    packing.sort(records)
    levels = packing.levels(records, count_dtype)
    first, last = (
        [(int(words[at]), int(counts[at])) for words, counts, _ in levels if len(words)] for at in (0, -1)
    )
    levels[-1] = (*levels[-1][:2], np.empty(0, np.uint32))
    return _CountedShard(len(records) // packing.limbs, levels, first, last)


class _ShardJoiner:
    """Joins shards. They are cut anywhere, so one may start with prefixes that the last ended with."""

    def __init__(
        self, workspace: Workspace, order: int, total: int, word_count: int, count_dtype: np.dtype
    ) -> None:
        capacities = [min(total, word_count ** (depth + 1)) for depth in range(order)]
        self._word_count, self._count_dtype = word_count, count_dtype
        self._words = [workspace.builder(np.uint32, capacity) for capacity in capacities]
        self._counts = [workspace.builder(count_dtype, capacity) for capacity in capacities]
        self._children = [workspace.builder(index_dtype(total), capacity + 1) for capacity in capacities[:-1]]
        # The last n-gram of each order, whose count is held back since the next shard may add to it
        self._open: list[tuple[int, int] | None] = [None] * order

    def add(self, shard: _CountedShard) -> None:
        shared = 0
        for (word, _), held in zip(shard.first, self._open, strict=False):
            if held is None or held[0] != word:
                break
            shared += 1
            if word == EOS:
                break
        # For each order, the node that the shard's first n-gram has or will have
        bases = [len(words) - (depth < shared) for depth, words in enumerate(self._words)]
        for depth, last in enumerate(shard.last):
            words, counts, children = shard.levels[depth]
            skip, held = int(depth < shared), self._open[depth]
            if skip and held:
                held = (held[0], held[1] + shard.first[depth][1])
            if len(words) > skip:
                self._close(depth, held)
                self._words[depth].append(words[skip:])
                self._counts[depth].append(counts[skip:-1])
                if depth < len(self._children):
                    self._children[depth].append(children[skip:], bases[depth + 1])
                held = last
            self._open[depth] = held

    def _close(self, depth: int, held: tuple[int, int] | None) -> None:
        if held is not None:
            self._counts[depth].append(np.array([held[1]], self._count_dtype))

    def finish(self) -> list[CountLevel]:
        for depth, held in enumerate(self._open):
            self._close(depth, held)
        for children, longer in zip(self._children, self._words[1:], strict=True):
            children.append(np.array([len(longer)], np.uint64))
        words, counts, offsets = (
            [b.finish() for b in kind] for kind in (self._words, self._counts, self._children)
        )
        # Words that never occur are unigrams too.
        seen = np.asarray(words[0])
        unigram_counts = np.zeros(self._word_count, self._count_dtype)
        unigram_counts[seen] = np.asarray(counts[0])
        if offsets:
            seen_below = np.zeros(self._word_count + 1, np.uint32)
            seen_below[seen + 1] = 1
            offsets[0] = np.asarray(offsets[0])[np.cumsum(seen_below, dtype=np.uint32)]
        longer_levels = map(CountLevel, offsets, words[1:], counts[1:])
        return [CountLevel(*unigram_shape(self._word_count), unigram_counts), *longer_levels]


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


@dataclass
class _CountedBranch:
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


def _counted_branches(
    levels: list[CountLevel], new_ids: Column, has_cut_offs: bool, rows: int
) -> Iterator[_CountedBranch]:
    for depth, level in enumerate(levels, 1):
        for branch in branches(levels[:depth], rows):
            yield _CountedBranch(branch, level.counts[branch.ngrams], new_ids, len(levels), has_cut_offs)


@dataclass
class _SmallTries:
    """Small tries as one source, since a shuffle tracks each pair of a source and a shard."""

    has_cut_offs: bool
    tries: list[tuple[list[CountLevel], Column]]  # the levels of each, and its words' new ids
    size: int = 0

    def __len__(self) -> int:
        return self.size

    def records(self, packing: Records) -> np.ndarray:
        pieces = (
            piece for trie in self.tries for piece in _counted_branches(*trie, self.has_cut_offs, self.size)
        )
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
        claim_vocabulary(workspace, tries[0].vocabulary)
        trie = Trie(tries[0].vocabulary, tries[0].levels[:order], has_cut_offs=_any_cut_offs(tries, order))
        return trie.with_columns(workspace.share)
    words, occurrences = WordSet(), np.zeros(0, np.int64)
    shared_ids = workspace.builder(np.uint32, sum(len(trie.vocabulary) for trie in tries))
    for trie in tries:
        ids = collect_words(workspace, words, trie.vocabulary.words)
        if limits.needs_counts:
            occurrences = np.pad(occurrences, (0, len(words) - len(occurrences)))
            occurrences[ids] += np.asarray(trie.levels[0].counts).astype(np.int64)
        shared_ids.append(ids)
    vocabulary, (new_ids,) = limits.apply([CollectedWords(words, occurrences)], workspace)
    claim_vocabulary(workspace, vocabulary)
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
    sources: list[RecordSource] = []
    small = _SmallTries(has_cut_offs, [])
    for trie in tries:
        renumbering, start = column[start : start + len(trie.vocabulary)], start + len(trie.vocabulary)
        levels = Trie(trie.vocabulary, trie.levels[:order]).with_columns(workspace.share).levels
        if (size := sum(map(len, levels))) > rows:
            sources += _counted_branches(levels, renumbering, has_cut_offs, rows)
            continue
        if not small.tries or small.size + size > rows:
            sources.append(small := _SmallTries(has_cut_offs, []))
        small.tries.append((levels, renumbering))
        small.size += size
    if not has_cut_offs:
        return count_records(workspace, sources, packing, rows, vocabulary, order, index_dtype(total))
    check_token_total(order * total)
    dtype = index_dtype(order * total)
    return without_padding(
        workspace, count_records(workspace, sources, packing, rows, vocabulary, order, dtype)
    )
