"""Counts that hold no descriptor and no resident pages, so that thousands of files can be merged."""

from dataclasses import replace

import numpy as np

from statnlp._core.words import Words
from statnlp.counts._data import CountData
from statnlp.storage._columns import Column
from statnlp.storage._container import Container
from statnlp.text._vocabulary import WordTable


def unmapped(counts: CountData, container: Container) -> CountData:
    """The counts that were read from `container`. They need its file to stay in place."""
    words = _WordsInFile(container.column("vocabulary.text", np.uint8), len(counts.trie.vocabulary))
    container.unpin_mapping()
    return CountData(replace(counts.trie, vocabulary=words), counts.tokenizer, counts.path)


class _WordsInFile(WordTable):
    """Its words are read again each time that they are asked for."""

    def __init__(self, text: Column, size: int) -> None:
        self._text, self._size, self._stored_slots = text, size, None

    @property
    def words(self) -> Words:  # type: ignore[override]
        return Words(np.asarray(self._text))

    def __len__(self) -> int:
        return self._size
