"""`CountData`: a trie of counts, with the tokenizer that read its text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from statnlp.errors import InputError
from statnlp.ngram._statistics import count_of_counts
from statnlp.ngram._trie import CountLevel, Trie
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace
from statnlp.text._sentences import sentence_blocks
from statnlp.text._tokenizer import Tokenizer
from statnlp.text._vocabulary import BOS

NGram = str | Sequence[str]


@dataclass(frozen=True, eq=False)
class CountData:
    """`Counts` is its public face."""

    trie: Trie[CountLevel]
    tokenizer: Tokenizer
    path: PathLike | None = None  # the file that they were read from

    def __reduce__(self) -> tuple[Any, ...]:
        """Its columns may lie in files."""
        return CountData, (self.trie.with_columns(np.asarray), self.tokenizer)

    @property
    def sentences(self) -> int:
        return int(self.trie.levels[0].counts[BOS])

    def count_of_counts(self, order: int) -> dict[int, int]:
        depth = order - 1
        with Workspace() as workspace:
            n = count_of_counts(workspace, self.trie.levels[depth].counts)
        if not depth:
            n[self.sentences] -= 1
        return dict(sorted((+n).items()))

    def ids(self, ngram: NGram) -> list[int]:
        """The n-gram's word ids, with -1 for a word that is not in the vocabulary."""
        words = next(sentence_blocks([ngram], 1, training=False)).lines(self.tokenizer).text.split()
        if not 1 <= len(words) <= self.trie.order:
            raise InputError(
                f"{ngram!r:.60} has {len(words)} tokens; these counts are of 1 to {self.trie.order}"
            )
        return [self.trie.vocabulary.index.find(word) for word in words]

    def count(self, ids: Sequence[int]) -> int:
        if min(ids) < 0:
            return 0
        node = ids[0]
        for level, word in zip(self.trie.levels[1:], ids[1:], strict=False):
            start, stop = np.asarray(level.offsets[node : node + 2]).tolist()
            words = np.asarray(level.words[start:stop])
            at = int(words.searchsorted(np.uint32(word)))
            if at == len(words) or words[at] != word:
                return 0
            node = start + at
        return int(self.trie.levels[len(ids) - 1].counts[node])
