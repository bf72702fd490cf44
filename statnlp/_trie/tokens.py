"""The first stage of training: text becomes a vocabulary and one column of word ids."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby, starmap
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.counting import take
from statnlp._core.training import add_occurrences, renumber
from statnlp._core.words import Words, WordSet
from statnlp._runtime.columns import Column
from statnlp._runtime.machine import claim, release_freed_memory
from statnlp._runtime.spilling import ColumnBuilder
from statnlp._runtime.threads import map_in_order, ranges
from statnlp._runtime.workspace import Workspace
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import Splitting
from statnlp._text.splits import shared_blocks
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import MARKERS, MAX_WORDS, WordTable, marked_word_set, merged_words
from statnlp._text.word_lists import WordList as WordList
from statnlp._text.word_lists import read_word_list
from statnlp._trie.join import gather
from statnlp.errors import InputError, OptionError, whole_number

# Collecting holds a hash table while it doubles, then the sort's keys. Later stages hold the unigrams.
_COLLECTING_WORD_BYTES, _COLLECTING_TEXT_COPIES = 124, 4
_MODEL_WORD_BYTES, _MODEL_TEXT_COPIES = 72, 2
_KEPT_WORD_BYTES = 8
_BYTES_PER_TEXT_BYTE = 7  # what reading ahead and tokenising hold, for ordinary text
# A set of words on each thread must never cause a refusal. Twice this holds a text of short, distinct words.
_AMPLE_BYTES_PER_TEXT_BYTE = 18
_KEPT_WORDS_BLOCK_BYTES = 1 << 21
_NO_WORDS = Words(b"")
_VOCABULARY = "vocabulary"  # the name of its claim
_SAMPLE_WORDS = 1 << 14
_STEP_WORDS = 1 << 12


@dataclass
class Tokens:
    vocabulary: WordTable
    ids: Column  # sentence after sentence, each from <s> to </s>


@dataclass
class CollectedWords:
    """Distinct words, and if a limit needs them, how often each occurs. That array may be the longer."""

    words: WordSet = field(default_factory=marked_word_set)
    occurrences: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    def room_for_occurrences(self) -> np.ndarray:
        if len(self.occurrences) < len(self.words):
            self.occurrences = np.pad(self.occurrences, (0, len(self.words) * 5 // 4 - len(self.occurrences)))
        return self.occurrences


def released(sets: list[CollectedWords]) -> list[Words]:
    """Each set's words. The sets are left empty."""
    return list(map_in_order(WordSet.release, ((each.words,) for each in sets), len(sets)))


def read_tokens(
    workspace: Workspace, corpus: TextSource, tokenizer: Tokenizer, limits: "WordLimits"
) -> Tokens:
    """Blocks are encoded with provisional ids, and renumbered once all the words are known.

    Where memory is known to be ample, each thread keeps one set of words for all its blocks. Otherwise,
    and on workers, each block has a set of its own, which the caller adds to the only lasting one.
    """
    size, diagnostics = corpus.size(), Diagnostics()
    is_ample = (
        workspace.is_local and size is not None and workspace.is_roomy(_AMPLE_BYTES_PER_TEXT_BYTE * size)
    )
    sets = [CollectedWords() for _ in range(workspace.threads if is_ample else 1)]
    encoder = _Encoder(tokenizer, limits.needs_counts, corpus.warns_of_mistakes, sets if is_ample else [])
    local_ids = workspace.builder(np.uint32, (size or 0) // 2)
    shared_ids = workspace.builder(np.uint32, (size or 0) // 16)  # in the lasting set, of each block's words
    blocks: list[tuple[slice, Any]] = []  # each one's tokens, and its set's number or its shared ids
    with workspace.progress.stage("Reading text", size) as advance:
        for block in _encoded_blocks(workspace, corpus, encoder):
            diagnostics.merge(block.diagnostics)
            words: Any = block.words
            if is_ample:
                _claim_collecting(workspace, [each.words for each in sets])
            else:
                ids = collect_words(workspace, sets[0].words, Words(np.asarray(words)))
                if limits.needs_counts:
                    sets[0].room_for_occurrences()[ids] += np.asarray(block.occurrences)
                words = _appended(shared_ids, ids)
            blocks.append((_appended(local_ids, block.tokens), words))
            advance(block.text_bytes)
    if not len(local_ids):
        raise InputError(f"{corpus.name} holds no words; give text with one sentence a line")
    with workspace.progress.stage("Sorting words"):
        vocabulary, new_ids = limits.apply(sets, workspace)
        sets.clear()
        claim_vocabulary(workspace, vocabulary)
        if corpus.warns_of_mistakes:
            diagnostics.check_words(
                vocabulary.words.beyond_ascii(), tokenizer, vocabulary, source=corpus.name
            )
        tokens = local_ids.finish()
        if is_ample and isinstance(tokens, np.ndarray):
            list(workspace.map(renumber, ((tokens[span], new_ids[words]) for span, words in blocks)))
            return Tokens(vocabulary, tokens)
        tables: Any = (
            new_ids if is_ample else gather(workspace, workspace.share(new_ids[0]), shared_ids.finish())
        )
        renumbered = workspace.replacing(tokens)
        for piece in workspace.map(_renumber, ((tokens[span], tables[words]) for span, words in blocks)):
            renumbered.append(piece)
        return Tokens(vocabulary, renumbered.finish())


def _appended(column: ColumnBuilder, piece: Column) -> slice:
    column.append(piece)
    return slice(len(column) - len(piece), len(column))


class _EncodedBlock(NamedTuple):
    words: int | Column  # the number of its thread's set, or else the text of its own distinct words
    tokens: Column  # as positions among those
    occurrences: Column | None  # of each of its own words
    text_bytes: int
    diagnostics: Diagnostics


class _Encoder:
    """The task that encodes a block. It borrows one of the `sets` while it runs, if there are any."""

    def __init__(
        self, tokenizer: Tokenizer, counts: bool, checks_start: bool, sets: list[CollectedWords]
    ) -> None:
        self.tokenizer, self._counts, self._checks_start = tokenizer, counts, checks_start
        self._sets, self._unused = sets, list(range(len(sets)))
        self.keeps_words = bool(sets)

    def encode(self, split: Any) -> _EncodedBlock:
        block, diagnostics = split.load(), Diagnostics(deferred=True)
        number = self._unused.pop() if self.keeps_words else None
        own = (
            CollectedWords(marked_word_set(len(block.data) // 128)) if number is None else self._sets[number]
        )
        try:
            tokens, misplaced = block.encode(self.tokenizer, own.words)
            if self._counts:
                add_occurrences(tokens, own.room_for_occurrences())
        finally:
            self._unused += [] if number is None else [number]
        if self._checks_start:
            diagnostics.check_start(block, self.tokenizer)
        diagnostics.check_markers(misplaced, block.source)
        if number is not None:
            return _EncodedBlock(number, tokens, None, len(block.data), diagnostics)
        occurrences = own.occurrences[: len(own.words)] if self._counts else None
        return _EncodedBlock(own.words.words().text, tokens, occurrences, len(block.data), diagnostics)


def _encoded_blocks(workspace: Workspace, corpus: TextSource, encoder: _Encoder) -> Iterator[_EncodedBlock]:
    is_plain = encoder.tokenizer.name == "whitespace"
    size = 32 * workspace.rows(32 * _BYTES_PER_TEXT_BYTE * (1 if is_plain else 3))
    if encoder.keeps_words:  # Small blocks then cost nothing, and leave less behind in the threads' heaps.
        size = min(size, _KEPT_WORDS_BLOCK_BYTES)
    splitting = Splitting(size, encoder.tokenizer.cuts_within_lines, is_plain)
    if workspace.is_local:
        splitting = replace(splitting, run_ahead=workspace.map)
    jobs = ((encoder, block) for block in shared_blocks(corpus, splitting, workspace, training=True))
    # A block with a long line runs alone, since the budget has room for only one.
    for is_long, run in groupby(jobs, lambda job: workspace.is_local and len(job[1].data) > 3 * size):
        yield from (starmap if is_long else workspace.map)(_Encoder.encode, run)


def _renumber(ids: Column, new_ids: Column) -> np.ndarray:
    return take(np.asarray(new_ids), np.asarray(ids))


@dataclass(frozen=True)
class WordLimits:
    """Which words stay. The others become <unk> before counting."""

    listed: Words | None = None
    min_count: int | None = None
    vocab_size: int | None = None  # the most frequent words, not counting the three markers

    @property
    def needs_counts(self) -> bool:
        return self.min_count is not None or self.vocab_size is not None

    def apply(self, sets: list[CollectedWords], workspace: Workspace) -> tuple[WordTable, list[np.ndarray]]:
        """The vocabulary, and for each set the id in it of each word. The sets are left empty."""
        sizes = [len(each.words) for each in sets]
        listed = None if self.listed is None else collect_words(workspace, sets[0].words, self.listed)
        words, new_ids = merged_words(released(sets), workspace.threads)
        if listed is None and not self.needs_counts:
            return WordTable(words), new_ids
        in_text = [ids[len(MARKERS) : size] for ids, size in zip(new_ids, sizes, strict=True)]
        kept = np.zeros(len(words), bool)
        if listed is not None:
            kept[new_ids[0][listed]] = True
        else:
            occurrences = np.zeros(len(words), np.int64)
            for ids, each in zip(in_text, sets, strict=True):
                occurrences[ids] += each.occurrences[len(MARKERS) :][: len(ids)]
            if self.min_count is not None:
                kept = occurrences >= self.min_count
            else:  # Ties go by spelling, not by the order of the lines.
                ranked = len(MARKERS) + np.argsort(-occurrences[len(MARKERS) :], kind="stable")
                kept[ranked[: self.vocab_size]] = True
        if any(map(len, in_text)) and not any(kept[ids].any() for ids in in_text):
            remedy = (
                "lower `min_count`" if self.listed is None else "check the list's spelling and letter case"
            )
            raise InputError(f"no word of the text is in the vocabulary, so all would be <unk>; {remedy}")
        kept[: len(MARKERS)] = True
        final_ids = (kept.cumsum(dtype=np.uint32) - np.uint32(1)) * kept  # <unk> is 0.
        vocabulary = WordTable(words.take(np.flatnonzero(kept).astype(np.uint32)))
        return vocabulary, [final_ids[ids] for ids in new_ids]


class WordOptions(NamedTuple):
    """The arguments that limit a vocabulary."""

    vocab: WordList | None = None
    min_count: int | None = None
    vocab_size: int | None = None
    lexicon: WordList | None = None

    def limits(self, tokenizer: Tokenizer, workspace: Workspace | None = None) -> WordLimits:
        if sum(option is not None for option in self) > 1:
            names = "`vocab`, `min_count` and `vocab_size`"
            raise OptionError(f"give only one of {names if self.lexicon is None else '`lexicon`, ' + names}")
        for name, value in (("min_count", self.min_count), ("vocab_size", self.vocab_size)):
            if value is not None:
                whole_number(name, value, 1)
        source = self.vocab if self.lexicon is None else self.lexicon
        listed = None
        if source is not None:
            words, workspace = WordSet(), workspace or Workspace()
            for batch in read_word_list(source, tokenizer, self.lexicon is not None):
                collect_words(workspace, words, batch)
            listed = words.release()
            workspace.release(_VOCABULARY)
            keep_beside("the list", listed)
        return WordLimits(listed, self.min_count, self.vocab_size)


def claim_vocabulary(workspace: Workspace, vocabulary: WordTable) -> None:
    """Claim what the later stages need for each word, in place of what collecting them took."""
    workspace.release(_VOCABULARY)
    size = model_bytes(len(vocabulary), len(vocabulary.words.text))
    workspace.claim(_VOCABULARY, size, f"a vocabulary of {len(vocabulary):,} words")
    release_freed_memory()


def collect_words(workspace: Workspace, words: WordSet, more: Words) -> np.ndarray:
    """Add `more` to `words` within the budget, and return their ids."""
    if len(more) > _STEP_WORDS and not workspace.is_roomy(_collecting_bytes(len(more), len(more.text))):
        # The claim assumes that all are new, which matters less for a few at a time.
        steps = (np.arange(start, stop, dtype=np.uint32) for start, stop in ranges(len(more), _STEP_WORDS))
        return np.concatenate([collect_words(workspace, words, more.take(step)) for step in steps])
    _claim_collecting(workspace, [words], more)
    return words.add(more)


def _claim_collecting(workspace: Workspace, sets: list[WordSet], more: Words = _NO_WORDS) -> None:
    counts = [*map(len, sets), len(more)]
    if sum(counts) > MAX_WORDS:
        raise InputError(
            f"the text has more than the limit of {MAX_WORDS:,} distinct words; use a subword `tokenizer`"
        )
    size = _collecting_bytes(sum(counts), sum(each.text_size for each in sets) + len(more.text))
    workspace.claim(_VOCABULARY, size, f"a vocabulary of {max(counts):,} words or more")


def keep_beside(name: str, words: Words) -> None:
    """Account for words that stay in memory while others are collected."""
    claim(name, _KEPT_WORD_BYTES * len(words) + len(words.text), f"the {len(words):,} words of {name}")


def expect_merging(workspace: Workspace, vocabularies: Iterable[WordTable]) -> None:
    """Keep columns from taking the room that merging these will need, as finished ones cannot make way."""
    size = sum(_collecting_bytes(len(each), len(each.words.text)) for each in vocabularies)
    workspace.expect(4 * size)  # Columns leave a quarter of the spare.


def model_bytes(word_count: int, text_size: int) -> int:
    return _MODEL_WORD_BYTES * word_count + _MODEL_TEXT_COPIES * text_size


def _collecting_bytes(word_count: int, text_size: int) -> int:
    return _COLLECTING_WORD_BYTES * word_count + _COLLECTING_TEXT_COPIES * text_size


def estimated_union(vocabularies: Iterable[Words]) -> tuple[int, int]:
    """About how many distinct words they have, and how many bytes those take, in little memory."""
    # A KMV sketch: the words with the lowest hashes are a uniform sample.
    hashes, lengths, ceiling = np.empty(0, np.uint64), np.empty(0, np.uint64), 2**64 - 1
    for words in vocabularies:
        more = words.hashes()
        if len(more) > _SAMPLE_WORDS:  # These are distinct, so the rest cannot be among the lowest.
            ceiling = min(ceiling, int(np.partition(more, _SAMPLE_WORDS)[_SAMPLE_WORDS]))
        was_low, is_low = hashes <= np.uint64(ceiling), more <= np.uint64(ceiling)
        hashes, first = np.unique(np.concatenate((hashes[was_low], more[is_low])), return_index=True)
        lengths = np.concatenate((lengths[was_low], np.diff(words.offsets)[is_low]))[first]
    scale = 2**64 / ceiling
    return round(scale * len(hashes)), round(scale * int(lengths.sum()))
