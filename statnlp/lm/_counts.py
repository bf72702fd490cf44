"""`Counts`: the n-grams of a text, with how often each occurs."""

import io
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from statnlp._checks import whole_number
from statnlp.errors import InputError, OptionError
from statnlp.formats._binary import read_counts, write_counts
from statnlp.ngram._merging import token_total
from statnlp.ngram._statistics import count_of_counts
from statnlp.ngram._trie import CountLevel, Trie, branches
from statnlp.storage._container import Container
from statnlp.storage._output import Output
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace
from statnlp.text._sentences import sentence_blocks
from statnlp.text._tokenizer import Tokenizer
from statnlp.text._vocabulary import BOS, Vocabulary

if TYPE_CHECKING:
    from statnlp.lm._joint import JointEstimate
    from statnlp.smoothing import Estimator
    from statnlp.text._corpus import Text

NGram = str | Sequence[str]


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

    def __getitem__(self, ngram: NGram) -> int:
        """How often an n-gram occurs. It is text, such as "<s> the", or a sequence of tokens."""
        return self._count(self._ids(ngram))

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
        levels = self._trie.levels[: self._checked_order(order)]
        size = whole_number("size", size, 1)
        counts = levels[-1].counts
        return (
            (branch.rows(), np.array(counts[branch.ngrams], np.int64)) for branch in branches(levels, size)
        )

    def count_of_counts(self, order: int | None = None) -> dict[int, int]:
        """N_r by rising r: how many n-grams occur r times. The unigram `<s>` is left out."""
        depth = self._checked_order(order) - 1
        with Workspace() as workspace:
            n = count_of_counts(workspace, self._trie.levels[depth].counts)
        if not depth:
            n[self.sentences] -= 1
        return dict(sorted((+n).items()))

    def joint(
        self, smoothing: "str | Estimator", *, order: int | None = None, heldout: "Text | None" = None
    ) -> "JointEstimate":
        """The probabilities of whole n-grams under mle, laplace, lidstone, held-out or good-turing."""
        from statnlp.lm._count_table import estimate_jointly

        return estimate_jointly(self, smoothing, self._checked_order(order), heldout)

    def _checked_order(self, order: int | None) -> int:
        if order is None:
            return self.order
        if not isinstance(order, Integral) or not 1 <= order <= self.order:
            raise OptionError(f"order must be from 1 to {self.order}, that of the counts, not {order!r}")
        return int(order)

    def _ids(self, ngram: NGram) -> list[int]:
        """The n-gram's word ids, with -1 for a word that is not in the vocabulary."""
        words = next(sentence_blocks([ngram], 1, training=False)).lines(self._tokenizer).text.split()
        if not 1 <= len(words) <= self.order:
            raise InputError(f"{ngram!r:.60} has {len(words)} tokens; these counts are of 1 to {self.order}")
        return [self.vocabulary._index.find(word) for word in words]

    def _count(self, ids: Sequence[int]) -> int:
        if min(ids) < 0:
            return 0
        node = ids[0]
        for level, word in zip(self._trie.levels[1:], ids[1:], strict=False):
            start, stop = np.asarray(level.offsets[node : node + 2]).tolist()
            words = np.asarray(level.words[start:stop])
            at = int(words.searchsorted(np.uint32(word)))
            if at == len(words) or words[at] != word:
                return 0
            node = start + at
        return int(self._trie.levels[len(ids) - 1].counts[node])

    def __repr__(self) -> str:
        return f"<Counts of order {self.order}, {sum(self.ngram_counts):,} n-grams>"

    def __reduce__(self) -> tuple[Any, ...]:
        stream = io.BytesIO()
        write_counts(stream, self._trie, self._tokenizer)
        return _from_bytes, (stream.getvalue(),)


def _from_bytes(content: bytes) -> Counts:
    return Counts._of(*read_counts(Container(content, "the pickled counts")))
