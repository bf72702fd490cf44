"""Which tokens are features, and their n-grams."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from statnlp._core.bags import spell_ngrams, split_unspaced
from statnlp._core.words import WordIndex, Words
from statnlp._lazy import lazy
from statnlp.text._tokenizer import Tokenizer
from statnlp.text._vocabulary import NO_WORD

# The blocks of pictographs, the few emoji outside them, and the selector that makes an emoji of a symbol.
EMOJI = (
    "[\U0001f000-\U0001faff\u2600-\u27bf\u231a\u231b\u23e9-\u23fa\u2b05-\u2b07\u2b1b\u2b1c\u2b50\u2b55\ufe0f]"
)
# Stored n-gram models rely on this to skip the tokens that their training skipped, so it must not change.
_WORD = re.compile(rf"[^\W_]|{EMOJI}")
_STARTS_WORD = np.array([bytes([byte]).isalnum() for byte in range(256)])

# The blocks of the scripts that put no spaces between words. Stored models rely on these too.
_UNSPACED_BLOCKS = (
    (0x0E00, 0x0EFF), (0x1780, 0x17FF),  # Thai and Lao; Khmer
    (0x1000, 0x109F), (0xA9E0, 0xA9FF), (0xAA60, 0xAA7F),  # Myanmar
    (0x1950, 0x19DF), (0x1A20, 0x1AAF), (0xAA80, 0xAADF),  # the Tai scripts
    (0x1B00, 0x1B7F), (0xA980, 0xA9DF), (0xA000, 0xA48F),  # Balinese; Javanese; Yi
    (0x3040, 0x30FF), (0x31F0, 0x31FF), (0xFF66, 0xFF9F), (0x1B000, 0x1B16F),  # kana
    (0x3100, 0x312F), (0x31A0, 0x31BF),  # Bopomofo
    (0x3005, 0x3007), (0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF),  # Han
)  # fmt: skip
_JOINERS_AND_SELECTORS = ((0x200C, 0x200D), (0xFE00, 0xFE0F), (0xE0100, 0xE01EF))
_SPACED, _UNSPACED, _MARK = range(3)


@cache
def _character_kinds() -> np.ndarray:
    kinds = np.full(0x110000, _SPACED, np.uint8)
    for first, last in _UNSPACED_BLOCKS:
        kinds[first : last + 1] = _UNSPACED
        if last - first < 256:  # The large blocks hold no marks.
            kinds[[code for code in range(first, last + 1) if unicodedata.category(chr(code))[0] == "M"]] = (
                _MARK
            )
    for first, last in _JOINERS_AND_SELECTORS:
        kinds[first : last + 1] = _MARK
    return kinds


@dataclass(frozen=True)
class Features:
    """Runs of `shortest` to `longest` tokens, without stop words or the words tokenizer's punctuation."""

    tokenizer: Tokenizer
    stop_words: frozenset[str] = frozenset()
    shortest: int = 1
    longest: int = 1
    splits_unspaced: bool = False  # False in the models of format versions 1 and 2

    def split(self, text: Any) -> Any:
        """Tokenised text, with unspaced runs as characters, and as pairs unless n-grams will form them."""
        return split_unspaced(text, _character_kinds(), self.longest == 1) if self.splits_unspaced else text

    def without(self, words: Iterable[str]) -> "Features":
        """With these stop words, tokenised as documents are, so that "The" and "don't" match."""
        text = self.tokenizer.rewrite("\n".join(words).encode())
        tokens = set(text.decode().split())
        if self.splits_unspaced:  # An unspaced word takes its pairs with it, but not its characters.
            characters, with_pairs = (
                set(str(split_unspaced(text, _character_kinds(), pairs).data, "utf-8").split())
                for pairs in (False, True)
            )
            tokens |= with_pairs - characters
        return replace(self, stop_words=frozenset(tokens))

    def counted(self, tokens: Words) -> np.ndarray:
        """Whether each token counts."""
        counted = np.ones(len(tokens), bool)
        if self.tokenizer.name == "words":
            counted = _STARTS_WORD[tokens.text[tokens.offsets[:-1]]]
            others = np.flatnonzero(~counted).astype(np.uint32)
            counted[others] = [bool(_WORD.search(token)) for token in spellings(tokens.take(others))]
        return counted & (self._stop_index.find_all(tokens) == NO_WORD)

    @lazy
    def _stop_index(self) -> WordIndex:
        return WordIndex(as_words(self.stop_words))

    def __reduce__(self) -> tuple[Any, ...]:
        return Features, (self.tokenizer, self.stop_words, self.shortest, self.longest, self.splits_unspaced)

    def ngrams(self, tokens: Words, ids: np.ndarray, ends: np.ndarray) -> tuple[Words, np.ndarray]:
        """The n-grams of documents that are ids of `tokens`, and their number up to each document's end."""
        counted = self.counted(tokens).view(np.uint8)
        is_spaced = self.tokenizer.name != "chars"
        return spell_ngrams(tokens, counted, ids, ends, self.shortest, self.longest, is_spaced)


def as_words(words: Iterable[str]) -> Words:
    return Words("\n".join([*words, ""]).encode())


def spellings(words: Words) -> list[str]:
    found = str(words.text.data, "utf-8").split("\n")
    found.pop()
    return found
