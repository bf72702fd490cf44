"""A model's words."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np

from statnlp._core.words import WordIndex, Words
from statnlp.errors import InputError

UNK, BOS, EOS = 0, 1, 2
MARKERS = Words(b"<unk>\n<s>\n</s>\n")
NO_WORD = 2**32 - 1
MAX_WORDS = 2**32 - 2
MISPLACED_MARKERS = (
    "<s> or </s> stands inside a sentence, where it counts as <unk>; put one sentence on a line"
)


class Vocabulary(Sequence[str]):
    """A sequence of words: `<unk>`, `<s>`, `</s>`, then the rest in the order of their UTF-8 bytes."""

    def __init__(self, words: Words, slots: np.ndarray | None = None) -> None:
        self._words = words
        self._stored_slots = slots

    @cached_property
    def _index(self) -> WordIndex:
        return WordIndex(self._words, self._stored_slots)

    def __len__(self) -> int:
        return len(self._words)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"word id {index} is outside a vocabulary of {len(self)} words")
        return self._words.word(int(index) % len(self)).decode(errors="surrogateescape")

    def __iter__(self) -> Iterator[str]:
        return iter(str(self._words.text.data, errors="surrogateescape").split("\n")[:-1])

    def __contains__(self, word: object) -> bool:
        return self._find(word) >= 0

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        """The id of a word, found in constant time."""
        found = self._find(value)
        if found not in range(len(self))[start:stop]:
            raise InputError(f"{value!r} is not in the vocabulary")
        return found

    def _find(self, word: object) -> int:
        return self._index.find(word.encode(errors="surrogatepass")) if isinstance(word, str) else -1

    def _ids(self, words: Iterable[str]) -> np.ndarray:
        """The id of each word, or that of <unk>."""
        return np.array([max(self._find(word), UNK) for word in words], np.uint32)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Vocabulary):
            return np.array_equal(self._words.text, other._words.text)
        return list(self) == list(other) if isinstance(other, list | tuple) else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self._words,)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} words>"


def sorted_vocabulary(words: Words, kept: np.ndarray | None = None) -> tuple[Vocabulary, np.ndarray]:
    """Put distinct words that start with the markers in order. Also returns each word's new id.

    Words that are not `kept` get the id of <unk>.
    """
    ids = np.arange(len(words), dtype=np.uint32)
    if kept is not None:
        ids = ids[kept | (ids <= EOS)]
    words.sort(ids[EOS + 1 :])
    new_ids = np.zeros(len(words), np.uint32)
    new_ids[ids] = np.arange(len(ids), dtype=np.uint32)
    return Vocabulary(words.take(ids)), new_ids


def lookalike_warning(words: bytes) -> str | None:
    """What to say if a word holds a Unicode space or is not in NFC: it will not match what it looks like."""
    text = words.decode(errors="replace")
    causes = []
    if space := re.search(r"[^\S\0-\x7f]", text):
        word = text[text.rfind("\n", 0, space.start()) + 1 : text.find("\n", space.start())]
        name = unicodedata.name(space[0], "a line break")
        causes.append(
            f"the word {word[:40]!r} holds a Unicode space, U+{ord(space[0]):04X} {name}, which stays in it"
        )
    if marked := re.search("^\ufeff.+", text, re.MULTILINE):
        causes.append(f"the word {marked[0][:40]!r} starts with a BOM, which encoding='utf-8-sig' would drop")
    if not unicodedata.is_normalized("NFC", text):
        word = next(word for word in text.split("\n") if not unicodedata.is_normalized("NFC", word))
        causes.append(
            f"the word {word[:40]!a} is not in Unicode NFC form, so it differs from its NFC spelling"
        )
    return f"{', and '.join(causes)}; the words tokenizer normalises such text" if causes else None
