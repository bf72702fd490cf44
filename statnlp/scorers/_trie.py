"""The plain layout: a trie of float32 values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from statnlp._core import next_words
from statnlp._core.trie import TrieView
from statnlp._lazy import lazy
from statnlp.ngram._trie import ModelLevel, Trie, model_view
from statnlp.scorers._sampling import Sampler
from statnlp.scorers._scorer import BackoffScorer
from statnlp.storage._workspace import Workspace
from statnlp.text._vocabulary import WordTable


class Mapping(NamedTuple):
    """The file whose pages a trie's arrays are."""

    size: int
    unmapped: Callable[[], "TrieScorer"]


class TrieScorer(BackoffScorer):
    """`checker` refuses the trie if the file that it is mapped from is damaged."""

    def __init__(
        self,
        trie: Trie[ModelLevel],
        checker: Callable[[], None] | None = None,
        mapping: Mapping | None = None,
    ) -> None:
        self.trie, self._checker, self._mapping = trie, checker, mapping

    @property
    def mapped_bytes(self) -> int:
        return self._mapping.size if self._mapping else 0

    def unmapped(self) -> "TrieScorer":
        """The same model, for work that walks it without making its file's pages resident."""
        return self._mapping.unmapped() if self._mapping else self

    @property
    def vocabulary(self) -> WordTable:
        return self.trie.vocabulary

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        return self.trie.sizes

    @lazy
    def view(self) -> TrieView:
        return model_view(self.trie)

    def check(self) -> None:
        if checker := self._checker:
            checker()
            self._checker = None

    def to_trie(self, workspace: Workspace) -> Trie[ModelLevel]:
        self.check()
        return self.trie

    def distribution(self, context: np.ndarray, out: np.ndarray) -> None:
        self._predictor.fill(context, out)

    def _unigram_logprobs(self) -> np.ndarray:
        return np.array(self.trie.levels[0].logprob)  # A view would need the longer n-grams in memory.

    def distribution_of_line(self, context: str, out: np.ndarray) -> bool:
        return self._predictor.fill_from_line(context, out)

    def sampler(self) -> Sampler:
        return next_words.Sampler(self.view, self.index)

    def outliving(self, workspace: Workspace) -> "TrieScorer":
        return TrieScorer(self.trie.with_columns(workspace.outliving), self._checker, self._mapping)

    @lazy
    def _predictor(self) -> next_words.Predictor:
        return next_words.Predictor(self.view, self.index)
