"""The first stage of training: text becomes a vocabulary and one column of word ids."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.counting import take
from statnlp._core.words import Words, WordSet
from statnlp._runtime.columns import Column
from statnlp._runtime.machine import claim, release_freed_memory
from statnlp._runtime.threads import ranges
from statnlp._runtime.workspace import Workspace
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import Splitting
from statnlp._text.splits import shared_blocks
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import EOS, MARKERS, MAX_WORDS, WordTable, sorted_vocabulary
from statnlp._text.word_lists import WordList as WordList
from statnlp._text.word_lists import read_word_list
from statnlp._trie.join import gather
from statnlp.errors import InputError, OptionError, whole_number

# Collecting holds a hash table while it doubles, then the sort's keys. Later stages hold the unigrams.
_COLLECTING_WORD_BYTES, _COLLECTING_TEXT_COPIES = 124, 4
_MODEL_WORD_BYTES, _MODEL_TEXT_COPIES = 72, 2
_KEPT_WORD_BYTES = 8
_BYTES_PER_TEXT_BYTE = 7  # what reading ahead and tokenising hold, for ordinary text
_VOCABULARY = "vocabulary"  # the name of its claim
_SAMPLE_WORDS = 1 << 14
_STEP_WORDS = 1 << 12


@dataclass
class Tokens:
    vocabulary: WordTable
    ids: Column  # sentence after sentence, each from <s> to </s>


def read_tokens(
    workspace: Workspace, corpus: TextSource, tokenizer: Tokenizer, limits: "WordLimits"
) -> Tokens:
    """Each block is encoded with a vocabulary of its own, and renumbered once all the words are known."""
    words, occurrences, diagnostics = WordSet(), np.zeros(0, np.int64), Diagnostics()
    words.add(MARKERS)
    size = corpus.size()
    local_ids = workspace.builder(np.uint32, (size or 0) // 2)
    shared_ids = workspace.builder(np.uint32, (size or 0) // 16)  # in `words`, of each block's own words
    ends = [(0, 0)]
    with workspace.progress.stage("Reading text", size) as advance:
        for block in _encoded_blocks(workspace, corpus, tokenizer, limits.needs_counts):
            diagnostics.merge(block.diagnostics)
            ids = collect_words(workspace, words, Words(np.asarray(block.words)))
            if limits.needs_counts:
                if len(occurrences) < len(words):
                    occurrences = np.pad(occurrences, (0, len(words) * 5 // 4 - len(occurrences)))
                occurrences[ids] += np.asarray(block.occurrences)
            local_ids.append(block.tokens)
            shared_ids.append(ids)
            ends.append((len(local_ids), len(shared_ids)))
            advance(block.text_bytes)
    if not len(local_ids):
        raise InputError(f"{corpus.name} holds no words; give text with one sentence a line")
    with workspace.progress.stage("Sorting words"):
        vocabulary, new_ids = limits.apply(words, occurrences[: len(words)], workspace)
        del words
        claim_vocabulary(workspace, vocabulary)
        if corpus.warns_of_mistakes:
            diagnostics.check_words(
                vocabulary.words.beyond_ascii(), tokenizer, vocabulary, source=corpus.name
            )
        tokens = local_ids.finish()
        block_ids = gather(workspace, workspace.share(new_ids), shared_ids.finish())
        jobs = (
            (tokens[start:stop], block_ids[first:last]) for (start, first), (stop, last) in pairwise(ends)
        )
        renumbered = workspace.replacing(tokens)
        for piece in workspace.map(_renumber, jobs):
            renumbered.append(piece)
        return Tokens(vocabulary, renumbered.finish())


class _EncodedBlock(NamedTuple):
    words: Column  # the text of its distinct words
    tokens: Column  # as positions among those
    occurrences: Column | None  # of each of its words
    text_bytes: int
    diagnostics: Diagnostics


def _encoded_blocks(
    workspace: Workspace, corpus: TextSource, tokenizer: Tokenizer, with_counts: bool
) -> Iterator[_EncodedBlock]:
    is_plain = tokenizer.name == "whitespace"
    size = 32 * workspace.rows(32 * _BYTES_PER_TEXT_BYTE * (1 if is_plain else 3))
    splitting = Splitting(size, tokenizer.cuts_within_lines, is_plain)
    if workspace.is_local:
        splitting = replace(splitting, run_ahead=workspace.map)
    blocks = shared_blocks(corpus, splitting, workspace, training=True)
    jobs = ((block, tokenizer, with_counts, corpus.warns_of_mistakes) for block in blocks)
    # A block with a long line runs alone, since the budget has room for only one.
    for is_long, run in groupby(jobs, lambda job: workspace.is_local and len(job[0].data) > 3 * size):
        yield from (starmap if is_long else workspace.map)(_encode, run)


def _encode(split: Any, tokenizer: Tokenizer, with_counts: bool, checks_start: bool) -> _EncodedBlock:
    block, diagnostics = split.load(), Diagnostics(deferred=True)
    words, tokens, misplaced = block.encode(tokenizer)
    if checks_start:
        diagnostics.check_start(block, tokenizer)
    diagnostics.check_markers(misplaced, block.source)
    occurrences = np.bincount(tokens, minlength=np.count_nonzero(words == ord("\n"))) if with_counts else None
    return _EncodedBlock(words, tokens, occurrences, len(block.data), diagnostics)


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

    def apply(
        self, words: WordSet, occurrences: np.ndarray, workspace: Workspace | None = None
    ) -> tuple[WordTable, np.ndarray]:
        """The vocabulary, and the id in it of each of `words`, which start with the markers."""
        kept, in_text = None, len(words)
        if self.listed is not None:
            listed_ids = collect_words(workspace or Workspace(), words, self.listed)
            kept = np.zeros(len(words), bool)
            kept[listed_ids] = True
        collected = words.release()
        if self.min_count is not None:
            kept = occurrences >= self.min_count
        if self.vocab_size is not None:
            ids = np.arange(EOS + 1, len(collected), dtype=np.uint32)
            collected.sort(ids)  # Ties go by spelling, not by the order of the lines.
            kept = np.zeros(len(collected), bool)
            kept[ids[np.argsort(-occurrences[ids], kind="stable")[: self.vocab_size]]] = True
        if kept is not None and in_text > len(MARKERS) and not kept[len(MARKERS) : in_text].any():
            remedy = (
                "lower `min_count`" if self.listed is None else "check the list's spelling and letter case"
            )
            raise InputError(f"no word of the text is in the vocabulary, so all would be <unk>; {remedy}")
        return sorted_vocabulary(collected, kept, workspace.threads if workspace else 1)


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
    count = len(words) + len(more)
    if count > MAX_WORDS:
        raise InputError(
            f"the text has more than the limit of {MAX_WORDS:,} distinct words; use a subword `tokenizer`"
        )
    size = _collecting_bytes(count, words.text_size + len(more.text))
    workspace.claim(_VOCABULARY, size, f"a vocabulary of {max(len(words), len(more)):,} words or more")
    return words.add(more)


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
