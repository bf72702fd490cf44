"""`Counts`: the n-grams of a text, with how often each occurs."""

import io
import os
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from statnlp._checks import whole_number
from statnlp.counts._data import CountData, NGram
from statnlp.counts._joint import JointEstimate, estimate_jointly
from statnlp.counts._saving import CountsOutput
from statnlp.errors import OptionError
from statnlp.formats.binary._tries import read_counts, write_counts
from statnlp.ngram._merging import token_total
from statnlp.ngram._trie import branches
from statnlp.smoothing._estimator import Estimator
from statnlp.storage._container import Container
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace
from statnlp.text._corpus import Text
from statnlp.text._vocabulary import Vocabulary


class Counts:
    """N-gram counts, from `statnlp.count` or `Counts.load`. `train` takes them in place of text."""

    _data: CountData

    def __init__(self) -> None:
        raise TypeError("Counts come from statnlp.count or Counts.load")

    @classmethod
    def _of(cls, data: CountData) -> "Counts":
        counts = object.__new__(cls)
        counts._data = data
        return counts

    @classmethod
    def load(cls, path: PathLike, *, verify: bool = True) -> "Counts":
        """Open a counts file. `verify=False` skips its checksums."""
        return cls._of(CountData(*read_counts(Container.open(path, verify=verify)), os.path.abspath(path)))

    def save(self, path: PathLike, *, format: str | None = None, least_count: int | None = None) -> None:
        """Write "binary" counts, or "text": a line "w1 w2<TAB>count" for each n-gram.

        The default is text for a name in .txt or .tsv. Text leaves out n-grams rarer than `least_count`.
        """
        output = CountsOutput(path, format, least_count)
        with output, Workspace() as workspace:
            output.save(self._data, workspace)

    @property
    def order(self) -> int:
        return self._data.trie.order

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        """The number of distinct n-grams of each order, from 1 up."""
        return self._data.trie.sizes

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self._data.trie.vocabulary)

    @property
    def sentences(self) -> int:
        return self._data.sentences

    @property
    def tokens(self) -> int:
        """The number of words, plus one `</s>` a sentence."""
        return token_total(self._data.trie) - self.sentences

    @property
    def settings(self) -> dict[str, Any]:
        """How the text was read."""
        return self._data.tokenizer.settings

    def __getitem__(self, ngram: NGram) -> int:
        """How often an n-gram occurs. It is text, such as "<s> the", or a sequence of tokens."""
        return self._data.count(self._data.ids(ngram))

    def __contains__(self, ngram: NGram) -> bool:
        return self[ngram] > 0

    __iter__ = None  # Otherwise Python would iterate by indexing with 0, 1, 2, ...

    def ngrams(self, order: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The n-grams of one order, by default the highest: a sorted row of word ids for each, and its count.

        The unigrams are the whole vocabulary, even words with a count of zero.
        """
        order = self._checked_order(order)
        size = self.ngram_counts[order - 1]
        ids, counts, start = np.empty((size, order), np.uint32), np.empty(size, np.int64), 0
        for batch in self.ngram_batches(order):
            stop = start + len(batch[1])
            ids[start:stop], counts[start:stop] = batch
            start = stop
        return ids, counts

    def ngram_batches(
        self, order: int | None = None, *, size: int = 1 << 16
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`ngrams`, at most `size` at a time."""
        levels = self._data.trie.levels[: self._checked_order(order)]
        size = whole_number("size", size, 1)
        counts = levels[-1].counts
        return (
            (branch.rows(), np.array(counts[branch.ngrams], np.int64)) for branch in branches(levels, size)
        )

    def count_of_counts(self, order: int | None = None) -> dict[int, int]:
        """N_r by rising r: how many n-grams occur r times. The unigram `<s>` is left out."""
        return self._data.count_of_counts(self._checked_order(order))

    def joint(
        self, smoothing: str | Estimator, *, order: int | None = None, heldout: Text | None = None
    ) -> JointEstimate:
        """The probabilities of whole n-grams under mle, laplace, lidstone, held-out or good-turing."""
        return estimate_jointly(self._data, smoothing, self._checked_order(order), heldout)

    def _checked_order(self, order: int | None) -> int:
        if order is None:
            return self.order
        if not isinstance(order, Integral) or not 1 <= order <= self.order:
            raise OptionError(f"order must be from 1 to {self.order}, that of the counts, not {order!r}")
        return int(order)

    def __repr__(self) -> str:
        return f"<Counts of order {self.order}, {sum(self.ngram_counts):,} n-grams>"

    def __reduce__(self) -> tuple[Any, ...]:
        stream = io.BytesIO()
        write_counts(stream, self._data.trie, self._data.tokenizer)
        return _from_bytes, (stream.getvalue(),)


def _from_bytes(content: bytes) -> Counts:
    return Counts._of(CountData(*read_counts(Container(content, "the pickled counts"))))
