"""`CountData`: a trie of counts, with the tokenizer that read its text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from statnlp._core.words import Words
from statnlp._runtime.columns import Column
from statnlp._runtime.container import Container
from statnlp._runtime.input import PathLike
from statnlp._runtime.workspace import Workspace
from statnlp._text.blocks import sentence_blocks
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import BOS, WordTable
from statnlp._trie.statistics import count_of_counts
from statnlp._trie.trie import CountLevel, Trie
from statnlp.errors import InputError
from statnlp.smoothing._good_turing import averaged, fit_line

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


def draw(count_of_counts: dict[int, int], order: int) -> Any:
    from statnlp._runtime.figure import Figure

    n, figure = Counter(count_of_counts), Figure(figsize=(7, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot(list(n), list(n.values()), "o", markersize=4, label="$N_r$")
    if (line := fit_line(n)) is not None:
        r, z = averaged(n)
        axes.plot(r, z, "x", markersize=3, label="$Z_r$: $N_r$ averaged over the gaps around $r$")
        label = f"Good-Turing fit: slope {line.slope:.2f}"
        axes.plot(r, np.exp(line.intercept) * r**line.slope, color="black", linewidth=1, label=label)
    if n:
        axes.set(xscale="log", yscale="log")
    axes.set(xlabel="Count $r$", ylabel=f"{order}-grams seen $r$ times")
    axes.set_title(f"Count-of-counts of {n.total():,} distinct {order}-grams")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    return figure
