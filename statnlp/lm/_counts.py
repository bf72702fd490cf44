"""`Counts`: the n-grams of a text, with how often each occurs."""

import io
from typing import Any

from statnlp.formats._binary import read_counts, write_counts
from statnlp.ngram._merging import token_total
from statnlp.ngram._trie import CountLevel, Trie
from statnlp.storage._container import Container
from statnlp.storage._output import Output
from statnlp.storage._streams import PathLike
from statnlp.text._tokenizer import Tokenizer
from statnlp.text._vocabulary import BOS, Vocabulary


class Counts:
    """N-gram counts, from `statnlp.count` or `Counts.load`. `train` takes them in place of text."""

    _trie: Trie[CountLevel]
    _tokenizer: Tokenizer

    def __init__(self) -> None:
        raise TypeError("Counts come from statnlp.count or Counts.load")

    @classmethod
    def _of(cls, trie: Trie[CountLevel], tokenizer: Tokenizer) -> "Counts":
        counts = object.__new__(cls)
        counts._trie, counts._tokenizer = trie, tokenizer
        return counts

    @classmethod
    def load(cls, path: PathLike) -> "Counts":
        """Open and check a counts file."""
        return cls._of(*read_counts(Container.open(path)))

    def save(self, path: PathLike) -> None:
        with Output(path) as output:
            write_counts(output, self._trie, self._tokenizer)

    @property
    def order(self) -> int:
        return self._trie.order

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        """The number of distinct n-grams of each order, from 1 up."""
        return self._trie.sizes

    @property
    def vocabulary(self) -> Vocabulary:
        return self._trie.vocabulary

    @property
    def sentences(self) -> int:
        return int(self._trie.levels[0].counts[BOS])

    @property
    def tokens(self) -> int:
        """The number of words, plus one `</s>` a sentence."""
        return token_total(self._trie) - self.sentences

    @property
    def settings(self) -> dict[str, Any]:
        """How the text was read."""
        return self._tokenizer.settings

    def __repr__(self) -> str:
        return f"<Counts of order {self.order}, {sum(self.ngram_counts):,} n-grams>"

    def __reduce__(self) -> tuple[Any, ...]:
        stream = io.BytesIO()
        write_counts(stream, self._trie, self._tokenizer)
        return _from_bytes, (stream.getvalue(),)


def _from_bytes(content: bytes) -> Counts:
    return Counts._of(*read_counts(Container(content, "the pickled counts")))
