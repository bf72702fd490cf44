"""Fixed and limited vocabularies."""

from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np

from statnlp._core.words import Words, WordSet
from statnlp.errors import InputError, OptionError
from statnlp.ngram._word_budget import collect_words, keep_beside
from statnlp.storage._memory import release_freed_memory
from statnlp.storage._workspace import Workspace
from statnlp.text._tokenizer import Tokenizer
from statnlp.text._vocabulary import EOS, MARKERS, WordTable, sorted_vocabulary
from statnlp.text._word_lists import WordList as WordList
from statnlp.text._word_lists import read_word_list


@dataclass(frozen=True)
class WordLimits:
    """Which words stay. The others become <unk> before counting."""

    listed: Words | None = None
    min_count: int | None = None
    vocab_size: int | None = None  # the most frequent words, not counting the three markers

    @property
    def needs_counts(self) -> bool:
        return self.min_count is not None or self.vocab_size is not None

    @property
    def batches(self) -> list[Words]:
        """The listed words, as further ones to collect."""
        return [] if self.listed is None else [self.listed]

    def apply(
        self, words: WordSet, occurrences: np.ndarray, workspace: Workspace | None = None
    ) -> tuple[WordTable, np.ndarray]:
        """The vocabulary, and the id in it of each of `words`, which start with the markers."""
        kept, in_text = None, len(words)
        if self.listed is not None:
            listed_ids = collect_words(workspace or Workspace(), words, self.listed, [])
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
            remedy = "lower min_count" if self.listed is None else "check the list's spelling and letter case"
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
            names = "vocab, min_count and vocab_size"
            raise OptionError(f"give only one of {names if self.lexicon is None else 'lexicon, ' + names}")
        for name, value in (("min_count", self.min_count), ("vocab_size", self.vocab_size)):
            if value is not None and (not isinstance(value, Integral) or value < 1):
                raise OptionError(f"{name} must be a whole number of at least 1, not {value!r}")
        source = self.vocab if self.lexicon is None else self.lexicon
        listed = None
        if source is not None:
            words, workspace = WordSet(), workspace or Workspace()
            for batch in (batches := read_word_list(source, tokenizer, self.lexicon is not None)):
                collect_words(workspace, words, batch, batches)
            listed = words.release()
            workspace.reserve(0)
            keep_beside("the list", listed)
            release_freed_memory()
        return WordLimits(listed, self.min_count, self.vocab_size)
