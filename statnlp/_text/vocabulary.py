"""A model's words."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, overload

import numpy as np

from statnlp._core.training import WordMerger
from statnlp._core.words import WordIndex, Words, WordSet
from statnlp._runtime.lazy import lazy
from statnlp._runtime.threads import map_in_order, tuning
from statnlp.errors import InputError

UNK, BOS, EOS = 0, 1, 2
MARKERS = Words(b"<unk>\n<s>\n</s>\n")
NO_WORD = 2**32 - 1
MAX_WORDS = 2**32 - 2
MISPLACED_MARKERS = (
    "<s> or </s> stands inside a sentence, where it counts as <unk>; put one sentence on a line"
)


class WordTable:
    """Words by id and ids by word: `<unk>`, `<s>`, `</s>`, then the rest in the order of their bytes.

    Only a KenLM file that is scored in place has the rest in another order.
    """

    def __init__(self, words: Words, slots: np.ndarray | None = None) -> None:
        self.words = words
        self._stored_slots = slots

    @lazy
    def index(self) -> WordIndex:
        return WordIndex(self.words, self._stored_slots)

    def __len__(self) -> int:
        return len(self.words)

    def word(self, id: int) -> str:
        return self.words.word(id).decode(errors="surrogateescape")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WordTable) and np.array_equal(self.words.text, other.words.text)

    def __reduce__(self) -> tuple[Any, ...]:
        return WordTable, (self.words,)


class Vocabulary(Sequence[str]):
    """A sequence of words: `<unk>`, `<s>`, `</s>`, then the rest in the order of their UTF-8 bytes.

    A model that is a KenLM file has the rest in that file's order.
    """

    def __init__(self, table: WordTable) -> None:
        self._table = table

    def __len__(self) -> int:
        return len(self._table)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"word id {index} is outside a vocabulary of {len(self)} words")
        return self._table.word(int(index) % len(self))

    def __iter__(self) -> Iterator[str]:
        return iter(str(self._table.words.text.data, errors="surrogateescape").split("\n")[:-1])

    def __contains__(self, word: object) -> bool:
        return find_word(self._table.index, word) >= 0

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        """The id of a word, found in constant time."""
        found = find_word(self._table.index, value)
        if found not in range(len(self))[start:stop]:
            raise InputError(f"{value!r} is not in the vocabulary")
        return found

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Vocabulary):
            return self._table == other._table
        return list(self) == list(other) if isinstance(other, list | tuple) else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self._table,)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} words>"


def find_word(index: WordIndex, word: object) -> int:
    """The id of a word, or -1."""
    return index.find(word.encode(errors="surrogatepass")) if isinstance(word, str) else -1


def word_ids(index: WordIndex, words: Iterable[str]) -> np.ndarray:
    """The id of each word, or that of <unk>."""
    return np.array([max(find_word(index, word), UNK) for word in words], np.uint32)


def marked_word_set(expected: int = 0) -> WordSet:
    """A set that holds just the markers, with room for about `expected` words."""
    words = WordSet(expected)
    words.add(MARKERS)
    return words


def sorted_vocabulary(words: Words, kept: np.ndarray | None = None) -> tuple[WordTable, np.ndarray]:
    """Put distinct words that start with the markers in order. Also returns each word's new id.

    Words that are not `kept` get the id of <unk>.
    """
    ids = np.arange(len(words), dtype=np.uint32)
    if kept is not None:
        ids = ids[kept | (ids <= EOS)]
    words.sort(ids[EOS + 1 :])
    new_ids = np.zeros(len(words), np.uint32)
    new_ids[ids] = np.arange(len(ids), dtype=np.uint32)
    return WordTable(words.take(ids)), new_ids


def merged_words(lists: Sequence[Words], threads: int) -> tuple[Words, list[np.ndarray]]:
    """The words of lists that each start with the markers, once and in order; and each list's new ids."""
    merger = WordMerger(lists, tuning().merged_words)

    def share(step: Callable[[range], None], count: int) -> None:
        tasks = min(count, 4 * threads)
        for _ in map_in_order(step, ((range(task, count, tasks),) for task in range(tasks)), threads):
            pass

    share(merger.split, merger.runs)
    share(merger.sort, merger.buckets)
    words = merger.place()
    share(merger.write, merger.buckets)
    return words, merger.new_ids


def united_vocabulary(vocabularies: Sequence[WordTable]) -> WordTable:
    if all(vocabulary == vocabularies[0] for vocabulary in vocabularies):
        return vocabularies[0]
    words = WordSet(max(map(len, vocabularies)))
    for vocabulary in vocabularies:
        words.add(vocabulary.words)
    return sorted_vocabulary(words.release())[0]


def translation(source: WordTable, target: WordTable) -> tuple[np.ndarray, np.ndarray]:
    """The id in `target` of each word of `source`, and which words it lacks. Those get the id of <unk>."""
    ids = target.index.find_all(source.words)
    unknown = ids == NO_WORD
    ids[unknown] = UNK
    return ids, unknown
