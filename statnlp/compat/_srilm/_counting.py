"""The counts that ngram-count works on: those of -text and -read together, over the words of -vocab."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statnlp._core.routing import take
from statnlp._core.words import Words, WordSet
from statnlp.compat._srilm._text import EDGES, ByteText, Spelling
from statnlp.counts._text_reader import Orders, read_text_counts
from statnlp.ngram._counting import count_tokens
from statnlp.ngram._limits import WordLimits
from statnlp.ngram._listing import with_only
from statnlp.ngram._merging import merge_counts
from statnlp.ngram._tokens import read_tokens
from statnlp.ngram._trie import CountLevel, Trie
from statnlp.ngram._word_budget import collect_words
from statnlp.storage._workspace import Workspace
from statnlp.text._tokenizer import Tokenizer
from statnlp.text._vocabulary import BOS, EOS, MARKERS, UNK, WordTable, sorted_vocabulary

_DROPPED = b"\0dropped"  # what -limit-vocab makes of an unlisted word, until its n-grams are dropped


@dataclass(frozen=True)
class _Replacing(WordLimits):
    """Unlisted words become `replacement`. If that is not <unk>, then <unk> is a word like any other."""

    replacement: bytes = b"<unk>"
    unknown: bytes = b"<unk>"

    def apply(
        self, words: WordSet, occurrences: np.ndarray, workspace: Workspace | None = None
    ) -> tuple[WordTable, np.ndarray]:
        special = words.add(Words(b"%b\n%b\n<s>\n</s>\n" % (self.replacement, self.unknown)))
        if self.listed is None:
            return sorted_vocabulary(words.release())
        listed, collected = collect_words(workspace or Workspace(), words, self.listed, []), words.release()
        kept = collected.text[collected.offsets[:-1]] == 0  # EDGES and _DROPPED
        kept[listed] = kept[special] = True
        vocabulary, new_ids = sorted_vocabulary(collected, kept)
        new_ids[~kept] = new_ids[special[0]]
        return vocabulary, new_ids


class Counting(NamedTuple):
    text: ByteText | None
    counts: ByteText | None
    vocabulary: Words | None
    limits_counts: bool  # whether the n-grams of `counts` that have an unlisted word are dropped
    spelling: Spelling
    order: int
    needs_every_order: bool  # Otherwise `counts` may stop short of `order`.
    takes_cut_offs: bool  # Reading such counts fills their gaps, so they are not fit to be written.

    def trie(self, workspace: Workspace) -> Trie[CountLevel]:
        unknown, tries = self.spelling.unknown, []
        if self.counts is not None:
            orders = Orders(self.order, self.needs_every_order, "-order", self.takes_cut_offs)
            trie = read_text_counts(workspace, self.counts, Tokenizer(), orders, self.counts.blocks)
            if self.vocabulary is not None or unknown != MARKERS.word(UNK):
                limits = self._limits(_DROPPED if self.limits_counts else unknown)
                trie = merge_counts(workspace, [trie], trie.order, limits)
            tries.append(trie)
        if self.text is not None:
            tokens = read_tokens(workspace, self.text, Tokenizer(), self._limits(unknown))
            tries.append(count_tokens(workspace, tokens, self.order, consume=True))
        trie = merge_counts(workspace, tries, self.order, WordLimits()) if tries[1:] else tries[0]
        return _without_placeholders(workspace, trie)

    def words(self, trie: Trie[CountLevel]) -> np.ndarray:
        """Which of the trie's tokens are words of the model."""
        is_word = np.ones(len(trie.vocabulary), bool)
        is_listed = self.vocabulary is not None and WordTable(self.vocabulary).index.find(b"<unk>") >= 0
        is_word[UNK] = is_listed or trie.levels[0].counts[UNK] > 0
        is_word[trie.vocabulary.index.find(self.spelling.unknown)] = self.spelling.is_open
        return is_word

    def _limits(self, replacement: bytes) -> WordLimits:
        return _Replacing(self.vocabulary, replacement=replacement, unknown=self.spelling.unknown)


def _without_placeholders(workspace: Workspace, trie: Trie[CountLevel]) -> Trie[CountLevel]:
    words = trie.vocabulary.words
    allowed = words.text[words.offsets[:-1]] != 0
    if allowed.all():
        return trie
    trie.levels[0].counts = counts = np.array(trie.levels[0].counts)
    counts[[BOS, EOS]] -= take(counts, trie.vocabulary.index.find_all(EDGES))
    return with_only(workspace, trie, allowed)
