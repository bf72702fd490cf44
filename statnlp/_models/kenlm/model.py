"""A KenLM binary file as a `Scorer`: scored in place, or unpacked into n-grams."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.kenlm import SUFFIX_FACTOR, WORD_FACTOR, KenlmView, KeySearch, ReversedTrieView
from statnlp._core.mixing import exp10
from statnlp._core.trie import is_well_formed
from statnlp._core.words import WordIndex, Words, WordSet
from statnlp._models.base import ZERO, BackoffScorer, Contents, ModelData, Stored
from statnlp._models.kenlm.layout import TYPE_NAMES, HashTable, KenlmFile, damaged
from statnlp._runtime.threads import map_in_order
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import BOS, EOS, MARKERS, NO_WORD, WordTable, sorted_vocabulary
from statnlp._trie.build import MAX_NGRAMS, Ngrams, PartitionedBlock, TrieBuilder, UnsortedLevel
from statnlp._trie.trie import Branch, Level, ModelLevel, Trie, branches, search_tiers, unigram_shape
from statnlp.errors import InputError, OptionError

MOST_SEARCHED_WORDS = 250_000
MOST_SEARCHED_NGRAMS = 100_000_000

_LACKING_LOGPROBS = {BOS: -99, EOS: -100}  # as for an ARPA file
_PAIRS_PER_JOB = 1 << 26
_SIGN = np.uint32(1 << 31)

KENLM = "KenLM file"


class KenlmScorer(BackoffScorer):
    """It scores in place. Its words are in the file's order, and are read only if they are asked for."""

    def __init__(self, file: KenlmFile) -> None:
        self.file, self.is_quantised = file, file.plan.variant.bits is not None

    @property
    def vocabulary(self) -> WordTable:
        return self.file.vocabulary

    @property
    def has_words(self) -> bool:
        return self.file.plan.variant.has_words

    @property
    def lists_ngrams(self) -> bool:
        return self.has_words and _is_within_limits(self.file, self.file.word_count)

    @property
    def index(self) -> WordIndex:
        return self.file.index

    @property
    def view(self) -> KenlmView:
        return self.file.view

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        return self.file.word_count, *self.file.plan.counts[1:]

    def facts(self) -> dict[str, Any]:
        variant = self.file.plan.variant
        facts: dict[str, Any] = {"layout": TYPE_NAMES[variant.type], "word_list": variant.has_words}
        return facts | dict(zip(("probability_bits", "backoff_bits"), variant.bits or (), strict=False))

    def check(self) -> None:
        """The format has no checksum, so only the words can be checked short of unpacking the n-grams."""
        if self.has_words:
            _ = self.vocabulary

    def to_trie(self, workspace: Workspace) -> Trie[ModelLevel]:
        return _unpacked(self.file, None, workspace)

    def trie_of_words(self, listed: Words, workspace: Workspace) -> Trie[ModelLevel]:
        return _unpacked(self.file, listed, workspace)

    def distribution(self, context: np.ndarray, out: np.ndarray) -> None:
        logprobs = self.view.next_logprobs(context[-self.order :])
        logprobs[BOS] = ZERO
        out[:] = exp10(np.where(logprobs > ZERO, np.minimum(logprobs, 38), np.float32(-np.inf)))


def kenlm_contents(scorer: KenlmScorer, model: ModelData) -> Contents:
    settings = {"text": model.tokenizer.settings, "training": model.training}
    return settings, {"file": scorer.file.data, **model.tokenizer.sections}


def read_kenlm(stored: Stored, components: Sequence[ModelData]) -> ModelData:
    file = KenlmFile(stored.array("file", np.uint8), stored.container.name)
    return ModelData(KenlmScorer(file), stored.tokenizer(), stored.training())


def _unpacked(file: KenlmFile, listed: Words | None, workspace: Workspace) -> Trie[ModelLevel]:
    """The file's n-grams: all of them, or those made of `listed` words."""
    if listed is None:
        _check_limits(file, file.word_count)
    kept = _kept_words(file, listed)
    _check_limits(file, len(kept.vocabulary))
    view = file.view
    if isinstance(view, ReversedTrieView):
        trie = _walked(file, view, kept, workspace)
    else:
        trie = _searched(file, kept, workspace)
    for order, level in enumerate(trie.levels, 1):
        for values in map(np.asarray, (level.logprob, level.backoff)):
            if not values.max(initial=0) < np.inf:
                raise damaged(file.name, f"its {order}-grams are malformed")
            values += 0  # -0 becomes 0.
    return trie


class _Kept(NamedTuple):
    """The words of the result."""

    vocabulary: WordTable
    ids: np.ndarray  # of those that are in the file
    file_ids: np.ndarray  # of the same
    is_all: bool

    def unigrams(self, logprob: np.ndarray, backoff: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the values of each id of the file."""
        values = np.zeros((2, len(self.vocabulary)), np.float32)
        values[0, list(_LACKING_LOGPROBS)] = list(_LACKING_LOGPROBS.values())
        values[:, self.ids] = logprob[self.file_ids], backoff[self.file_ids]
        return values[0], values[1]


def _is_within_limits(file: KenlmFile, words: int) -> bool:
    """Whether the n-grams of this many of the file's words can be unpacked."""
    if file.plan.variant.is_trie:
        return max(file.plan.counts) <= MAX_NGRAMS
    return words <= MOST_SEARCHED_WORDS and sum(file.plan.counts) <= MOST_SEARCHED_NGRAMS


def _check_limits(file: KenlmFile, words: int) -> None:
    if _is_within_limits(file, words):
        return
    if file.plan.variant.is_trie:
        raise OptionError(
            f"{file.name} has more than {MAX_NGRAMS:,} n-grams of one order, too many to unpack"
        )
    raise OptionError(
        f"{file.name} is a probing file, whose n-grams must be searched for, and {words:,} words with "
        f"{sum(file.plan.counts):,} n-grams are past the limit of {MOST_SEARCHED_WORDS:,} and "
        f"{MOST_SEARCHED_NGRAMS:,}; a mixture with `exact=True` takes it as it is"
    )


def _kept_words(file: KenlmFile, listed: Words | None) -> _Kept:
    if listed is None:
        vocabulary = sorted_vocabulary(file.vocabulary.words)[0]
    else:
        distinct = WordSet(len(listed))
        distinct.add(MARKERS)
        distinct.add(listed)
        words = distinct.release()
        vocabulary = sorted_vocabulary(words, file.index.find_all(words) != NO_WORD)[0]
        if len(vocabulary) == len(MARKERS) < file.word_count:
            raise InputError("the model has none of the listed words; check their spelling and letter case")
    file_ids = file.file_ids()[file.index.find_all(vocabulary.words)]
    if np.bincount(file_ids).max() > 1 or (np.diff(vocabulary.words.offsets) < 2).any():
        raise damaged(file.name, "its vocabulary is malformed")
    ids = np.flatnonzero(file_ids < file.id_count).astype(np.uint32)
    return _Kept(vocabulary, ids, file_ids[ids], len(vocabulary) == file.word_count)


def _walked(file: KenlmFile, view: ReversedTrieView, kept: _Kept, workspace: Workspace) -> Trie[ModelLevel]:
    counts = file.plan.counts
    new_ids = np.full(counts[0], NO_WORD, np.uint32)
    new_ids[kept.file_ids] = kept.ids
    _, logprob, backoff, bounds = view.columns(1)
    builder = TrieBuilder(kept.vocabulary, *kept.unigrams(logprob, backoff), len(counts), workspace)
    levels = [Level(*unigram_shape(counts[0]))]  # of the reversed n-grams

    def partition(level: UnsortedLevel, branch: Branch, *values: np.ndarray) -> PartitionedBlock:
        rows = new_ids.take(branch.rows()[:, ::-1])
        chosen = slice(None) if rows.max() < NO_WORD else (rows != NO_WORD).all(axis=1)
        ngrams = Ngrams(rows[chosen], *(column[branch.ngrams][chosen] for column in values))
        return level.partition(ngrams, np.zeros(len(ngrams.rows), np.uint32), 0)

    with workspace.progress.stage("Unpacking", sum(counts[1:])) as advance:
        for order, size in enumerate(counts[1:], 2):
            words, logprob, backoff, next_bounds = view.columns(order)
            if len(bounds) > file.id_count + 1 and order == 2:  # <unk> and <UNK> leave a row unused.
                bounds[file.id_count :] = bounds[file.id_count]
            if bounds[0] or not is_well_formed(bounds, words, counts[0]):
                raise damaged(file.name, f"its {order}-grams are malformed")
            levels.append(Level(bounds, words))
            level, bounds = builder.next_level(size), next_bounds
            jobs = ((level, branch, logprob, backoff) for branch in branches(levels, workspace.rows()))
            for block in map_in_order(partition, jobs, workspace.threads):
                level.add(block)
            builder.append(level, lambda share: advance(share * size))  # noqa: B023
    return builder.finish()


class _Found(NamedTuple):
    """The n-grams of one order of a probing file, in the order of a trie."""

    nodes: np.ndarray
    histories: np.ndarray  # nodes of the order below
    suffixes: np.ndarray  # the same
    words: np.ndarray  # each one's last, as in the result
    word_terms: np.ndarray  # what each one's first word adds to a key
    keys: np.ndarray
    logprob: np.ndarray  # as stored: the sign is clear if the n-gram is a suffix of another
    backoff: np.ndarray  # as stored: -0 if it is the history of none


def _searched(file: KenlmFile, kept: _Kept, workspace: Workspace) -> Trie[ModelLevel]:
    tables, keys, none = file.plan.tables, kept.file_ids.astype(np.uint64), np.zeros_like(kept.ids)
    logprob, backoff = (_column(file, tables[0], offset, np.float32) for offset in (0, 4))
    values = logprob[kept.file_ids], backoff[kept.file_ids]
    found = _Found(kept.ids, none, none, kept.ids, (keys + np.uint64(1)) * WORD_FACTOR, keys, *values)
    levels = [ModelLevel(*unigram_shape(len(kept.vocabulary)), *kept.unigrams(-abs(logprob), backoff))]
    for order, table in enumerate(tables[1:], 2):
        with workspace.progress.stage(f"Searching for {order}-grams", 1) as advance:
            found = _longer(file, order, found, levels[-1].histories, workspace, advance)
        stored = _column(file, table, 0, np.uint64)
        is_short = kept.is_all and len(found.keys) < np.count_nonzero(stored)
        if is_short and len(found.keys) < len(np.unique(stored[stored != 0])):  # An n-gram may be repeated.
            raise damaged(file.name, f"some of its {order}-grams are not made of its shorter ones")
        offsets = np.zeros(len(levels[-1]) + 1, np.uint32)
        np.cumsum(np.bincount(found.histories, minlength=len(levels[-1])), out=offsets[1:])
        tiers = search_tiers(found.words, len(kept.vocabulary), workspace)
        levels.append(ModelLevel(offsets, found.words, -abs(found.logprob), found.backoff.copy(), tiers))
    return Trie(kept.vocabulary, levels)


def _longer(
    file: KenlmFile,
    order: int,
    shorter: _Found,
    middle_count: int,
    workspace: Workspace,
    advance: Callable[[float], None],
) -> _Found:
    """Try every two shorter n-grams that overlap in all but one word, and are marked as extending."""
    table, suffix_terms = file.plan.tables[order - 1], shorter.keys * SUFFIX_FACTOR
    lefts = _sorted(shorter.backoff.view(np.uint32) != _SIGN, shorter.suffixes, shorter.word_terms)
    rights = _sorted(~np.signbit(shorter.logprob), shorter.histories, suffix_terms)
    bounds = np.append(0, np.bincount(shorter.histories[rights], minlength=middle_count).cumsum())
    word_terms, middles, right_terms = (
        shorter.word_terms[lefts],
        shorter.suffixes[lefts],
        suffix_terms[rights],
    )
    work = np.append(0, (np.diff(bounds)[middles] + 64).cumsum())
    cuts = [*work.searchsorted(np.arange(0, work[-1] + 1, _PAIRS_PER_JOB)).tolist(), len(lefts)]
    search = KeySearch(file.data, table)

    def find(start: int, stop: int) -> tuple[np.ndarray, int]:
        rows = search.find(word_terms[start:stop], middles[start:stop], right_terms, bounds)
        return rows + np.array([start, 0, 0]), work[stop] - work[start]

    pieces, room = [], table.slots + 1000  # A few keys may be met twice, by chance.
    for rows, done in map_in_order(find, pairwise(cuts), workspace.threads):
        pieces.append(rows)
        advance(done / max(1, work[-1]))
        if (room := room - len(rows)) < 0:
            raise damaged(file.name, f"its {order}-grams are malformed")
    left, right, slots = np.concatenate(pieces).T
    del pieces
    left, right = lefts[left], rights[right]
    by_prefix = (left << 32 | shorter.words[right]).argsort()
    left, right, slots = left[by_prefix], right[by_prefix], slots[by_prefix]
    is_top = order == len(file.plan.counts)
    return _Found(
        nodes=np.arange(len(slots), dtype=np.uint32),
        histories=shorter.nodes[left],
        suffixes=shorter.nodes[right],
        words=shorter.words[right],
        word_terms=shorter.word_terms[left],
        keys=shorter.word_terms[left] ^ suffix_terms[right],
        logprob=_column(file, table, 8, np.float32)[slots],
        backoff=np.empty(0, np.float32) if is_top else _column(file, table, 12, np.float32)[slots],
    )


def _sorted(chosen: np.ndarray, middles: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The chosen positions, by middle and then by their terms' high bits."""
    at, half = np.flatnonzero(chosen), np.uint64(32)
    return at[(middles[at].astype(np.uint64) << half | terms[at] >> half).argsort()]


def _column(file: KenlmFile, table: HashTable, offset: int, dtype: type) -> np.ndarray:
    return np.ndarray(table.slots, dtype, file.data, table.position + offset, (table.stride,))
