"""Scoring text with a model."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from statnlp._core.lines import frame_sentences
from statnlp._core.scoring import Scorer
from statnlp._parallel import map_in_order
from statnlp._progress import Progress
from statnlp.errors import InputError, _warn
from statnlp.formats._binary import ModelData
from statnlp.ngram._trie import model_view
from statnlp.text._blocks import Block, Lines, Scanned
from statnlp.text._corpus import Corpus
from statnlp.text._files import Cutting
from statnlp.text._sentences import sentence_blocks
from statnlp.text._tokenizer import SPACE
from statnlp.text._vocabulary import BOS, MISPLACED_MARKERS, UNK, lookalike_warning

Sentence = str | Sequence[str]

BITS_PER_DIGIT = math.log2(10)
_BLOCK_BYTES = 1 << 20  # The more tokens are scored at once, the fewer pages of the model each needs.


class TokenScore(NamedTuple):
    """One token's share of a sentence's score."""

    word: str
    logprob: float
    order: int  # of the longest n-gram that matched
    oov: bool

    @property
    def surprisal(self) -> float:
        """In bits."""
        return -self.logprob * BITS_PER_DIGIT


class ScoredBlock(NamedTuple):
    lines: np.ndarray  # LINE_TOTALS for each line
    item_ends: np.ndarray | None
    size: int  # in bytes
    misplaced: int
    unusual: bytes

    def items(self) -> np.ndarray:
        """LINE_TOTALS for each line or document. A document pools its lines, leaving out the blank ones."""
        if self.item_ends is None:
            return self.lines
        starts = np.concatenate(([0], self.item_ends[:-1]))
        counted = counted_lines(self.lines["tokens"], starts)
        items = np.empty(len(starts), self.lines.dtype)
        for name in self.lines.dtype.names or ():
            items[name] = np.add.reduceat(np.where(counted, self.lines[name], 0), starts)
        return items


def counted_lines(tokens: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Which lines count in the documents that begin at `starts`, given each line's number of tokens."""
    counted = tokens > 1
    counted[starts] |= ~np.logical_or.reduceat(counted, starts)  # A blank document is one empty sentence.
    return counted


class Notices:
    """Gives each warning about the text once."""

    def __init__(self, data: ModelData, source: str = "") -> None:
        self._prefix = f"{source}: " if source else ""
        self._checks_words = data.tokenizer.name == "whitespace"
        self._checks_markers = True

    def unknown_words(self, unusual: bytes) -> None:
        if self._checks_words and unusual and (warning := lookalike_warning(unusual)):
            self._checks_words = False
            _warn(self._prefix + warning)

    def markers(self, misplaced: int) -> None:
        if self._checks_markers and misplaced:
            self._checks_markers = False
            _warn(self._prefix + MISPLACED_MARKERS)


class TextScorer:
    """A model's arrays, ready for the kernels."""

    def __init__(self, data: ModelData) -> None:
        self.data = data
        self.view = model_view(data.trie)
        self._index = data.trie.vocabulary._index
        self._notices = Notices(data)
        self.kernel = Scorer(self.view, self._index, self._notices.unknown_words)

    def scan(self, block: Block, lines: Lines | None = None) -> Scanned:
        return block.scan(self.data.tokenizer, self._index, lines)

    def score_block(self, block: Block, lines: Lines | None = None) -> ScoredBlock:
        ids, line_ends, unusual, item_ends = self.scan(block, lines)
        totals, misplaced = self.kernel.score_lines(ids, line_ends)
        return ScoredBlock(totals, item_ends, len(block.data), misplaced, unusual)

    def cutting(self, size: int = _BLOCK_BYTES) -> Cutting:
        return Cutting(size, plain_words=self.data.tokenizer.name == "whitespace")

    def score_corpus(
        self, corpus: Corpus, threads: int | None, progress: bool = False
    ) -> Iterator[ScoredBlock]:
        """Score a block at a time, so that memory does not grow with the text."""
        with Progress(progress).stage("Scoring", corpus._size()) as advance:
            jobs = ((block,) for block in corpus._blocks(self.cutting()))
            for scored in self.noticing(corpus, map_in_order(self.score_block, jobs, threads)):
                advance(scored.size)
                yield scored

    def noticing(self, corpus: Corpus, blocks: Iterator[ScoredBlock]) -> Iterator[ScoredBlock]:
        notices = Notices(self.data, corpus._name)
        for scored in blocks:
            notices.markers(scored.misplaced)
            notices.unknown_words(scored.unusual)
            yield scored

    def score_whole(self, sentence: Sentence) -> float:
        """The score of one item of any length, with both markers."""
        scored = self.score_block(next(sentence_blocks([sentence], _BLOCK_BYTES, training=False)))
        self._notices.markers(scored.misplaced)
        self._notices.unknown_words(scored.unusual)
        return float(scored.items()["logprob"][0])

    def words_and_ids(self, sentence: Sentence) -> tuple[list[bytes], np.ndarray, np.ndarray]:
        """A sentence's tokens, their ids, and the number of them up to the end of each of its lines."""
        block = next(sentence_blocks([sentence], _BLOCK_BYTES, training=False))
        lines = block.lines(self.data.tokenizer)
        ids, line_ends, unusual, _ = self.scan(block, lines)
        self._notices.unknown_words(unusual)
        return lines.text.split(), ids, line_ends

    def context_ids(self, context: Sentence) -> np.ndarray:
        """The ids of a context, taken literally."""
        return self.context_tokens(context)[1]

    def context_tokens(self, context: Sentence) -> tuple[list[bytes], np.ndarray]:
        """A context's tokens and their ids. Unlike a sentence it goes on, so a final space may be a token."""
        words, ids, _ = self.words_and_ids(context)
        ends_in_space = isinstance(context, str) and context.endswith(" ")
        if ends_in_space and self.data.tokenizer.name == "chars" and words and ids[-1] != BOS:
            return [*words, SPACE.encode()], np.append(ids, self.data.trie.vocabulary._ids([SPACE]))
        return words, ids

    def score_tokens(self, sentence: Sentence, bos: bool, eos: bool) -> list[TokenScore]:
        words, ids, line_ends = self.words_and_ids(sentence)
        lines = [slice(*pair) for pair in zip([0, *line_ends], line_ends, strict=False) if pair[0] < pair[1]]
        scores: list[TokenScore] = []
        for number, line in enumerate(lines or [slice(0, 0)], 1):
            line_words, is_first, is_last = words[line], number == 1, number >= len(lines)
            ends = np.array([len(line_words)], np.int64)
            tokens, misplaced = frame_sentences(
                ids[line], ends, True, bos or not is_first, eos or not is_last
            )
            self._notices.markers(misplaced)
            skip = int(len(tokens) > 0 and tokens[0] == BOS)
            spelled = [word.decode() for word in line_words[int(line_words[:1] == [b"<s>"]) :]] + ["</s>"]
            logprobs, orders = self.view.score(tokens)
            columns = (column[skip:].tolist() for column in (logprobs, orders, tokens == UNK))
            scores += map(TokenScore, spelled, *columns)
        return scores

    def logprob(self, word: str, context: Sentence) -> float:
        ids = self.data.trie.vocabulary._ids([word]) if isinstance(word, str) else ()
        if isinstance(context, str) and isinstance(word, str) and not ids[0]:
            ids = self.context_ids(word)
        if len(ids) != 1:
            raise InputError(f"logprob takes one token, not {word!r:.60}; use score for several")
        if ids[0] == BOS:
            return -math.inf
        tokens = np.concatenate((self.context_ids(context), ids))[-self.data.trie.order :]
        return float(self.view.score(tokens)[0][-1])
