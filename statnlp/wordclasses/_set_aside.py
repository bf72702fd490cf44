"""Held-out text for a cache, which needs it in running order."""

import pickle
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from statnlp._parallel import ranges
from statnlp.ngram._tokens import Tokens
from statnlp.storage._workspace import Workspace
from statnlp.text._blocks import Block
from statnlp.text._files import Cutting
from statnlp.text._source import TextSource
from statnlp.text._vocabulary import BOS

_RUNS, _RUN_TOKENS = 4, 1 << 14
_SHORTEST_RUN = 1 << 12


def set_aside(workspace: Workspace, tokens: Tokens) -> tuple[Tokens, list[np.ndarray]] | None:
    """The text without a few long runs of sentences, at most a tenth of it, and those. None if none fits."""
    size = len(tokens.ids)
    count = min(_RUNS, max(1, size // 10 // _SHORTEST_RUN))
    length = min(_RUN_TOKENS, size // 10 // count)
    cuts, runs = [0], []
    for number in range(count):
        start = (2 * number + 1) * size // (2 * count)
        window = np.asarray(tokens.ids[start : start + length])
        if len(sentences := np.flatnonzero(window == BOS)) > 1:
            runs.append(window[sentences[0] : sentences[-1]].copy())
            cuts += [start + int(sentences[0]), start + int(sentences[-1])]
    if not runs:
        return None
    rest = workspace.builder(np.uint32, size)
    for first, last in list(pairwise([*cuts, size]))[::2]:
        for start, stop in ranges(last - first, workspace.rows()):
            rest.append(np.asarray(tokens.ids[first + start : first + stop]))
    return Tokens(tokens.vocabulary, rest.finish()), runs


class KeptText(TextSource):
    """A text whose blocks lie in a column, so that a pipe or a generator can be read twice."""

    def __init__(self, source: TextSource, cutting: Cutting, workspace: Workspace) -> None:
        super().__init__()
        kept, self._ends = workspace.builder(np.uint8, source.size() or 0), [0]
        for block in source.blocks(cutting):
            kept.append(np.frombuffer(pickle.dumps(block), np.uint8))
            self._ends.append(len(kept))
        self._name, self._blocks = source.name, kept.finish()

    @property
    def name(self) -> str:
        return self._name

    def blocks(self, cutting: Cutting, training: bool = False) -> Iterator[Block]:
        return (pickle.loads(np.asarray(self._blocks[a:b]).data) for a, b in pairwise(self._ends))
