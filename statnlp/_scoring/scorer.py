"""Scoring text with a model: one sentence, or blocks of many."""

import copy
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.trie import SentenceScorer, Utf8, line_totals, mark_written_unks
from statnlp._core.words import WordIndex, frame_sentences
from statnlp._models.base import BackoffScorer, ModelData, Passage, Scorer
from statnlp._runtime.lazy import lazy
from statnlp._runtime.resources import Resources
from statnlp._runtime.terminal import Progress
from statnlp._runtime.threads import map_in_order
from statnlp._scoring.ids import TokenIds
from statnlp._text.blocks import Block, Lines, Scanned, sentence_blocks
from statnlp._text.corpus import TextSource
from statnlp._text.files import Splitting
from statnlp._text.ids import is_id
from statnlp._text.lint import lookalike_warning
from statnlp._text.tokenizer import SPACE, Tokenizer
from statnlp._text.vocabulary import BOS, EOS, MISPLACED_MARKERS, NO_WORD, UNK, word_ids
from statnlp.errors import InputError, _warn

_STEP_BYTES = 1 << 16


def is_running_text(block: Block) -> bool:
    """Whether its lines are those of a plain file, and not records, rows or the items of a batch."""
    return block.field is None and block.item_bytes is None


def earlier_tokens(block: Block, index: WordIndex) -> np.ndarray | None:
    """What `Scorer.score_running` takes as `earlier`, or None if the block is not running text."""
    return frame_sentences(*index.scan(block.lead_in)[:2], False)[0] if is_running_text(block) else None


class _Continued(NamedTuple):
    """A block, or a reference to one, with its lead-in."""

    piece: Any
    lead_in: bytes

    def load(self) -> Block:
        block = self.piece.load()
        block.lead_in = self.lead_in
        return block


def with_lead_ins(pieces: Iterable[Any], tokenizer: Tokenizer, reach: int) -> Iterator[Any]:
    """The same blocks, or references to numbered blocks, each with a `lead_in` of `reach` tokens or more."""
    previous, lines = None, deque[tuple[bytes, int]]()
    for piece in pieces:
        block = copy.copy(piece).load() if reach and hasattr(piece, "load") else None
        if not isinstance(block, Block) or not is_running_text(block):
            yield piece
            continue
        if previous is None or block.first_line == 1:
            lines.clear()
        else:
            lines = _last_lines(previous.data, lines, tokenizer, reach)
        previous, continued = block, _Continued(piece, b"\n".join(line for line, _ in lines))
        yield continued.load() if type(piece) is Block else continued


def _last_lines(
    data: bytes, before: deque[tuple[bytes, int]], tokenizer: Tokenizer, reach: int
) -> deque[tuple[bytes, int]]:
    """The tokenised lines, with their sizes, that hold the last `reach` tokens of `before` and `data`."""
    lines = deque[tuple[bytes, int]]()
    for line, size in _backwards(data, before, tokenizer):
        if size > reach + 2:
            line, size = b" ".join(line.rsplit(None, reach + 1)[1:]), reach + 2
        lines.appendleft((line, size))
        if (reach := reach - size) <= 0:
            break
    return lines


def _backwards(
    data: bytes, before: deque[tuple[bytes, int]], tokenizer: Tokenizer
) -> Iterator[tuple[bytes, int]]:
    stop = len(data)
    while stop:
        limit = max(0, stop - _STEP_BYTES)
        start = data.rfind(b"\n", 0, limit) + 1 or data.rfind(b"\r", 0, limit) + 1
        # A fault in the text is reported, with its line, where its own block is scored.
        text = Block(data[start:stop], "", errors="replace").lines(tokenizer).text
        for line in reversed(text.splitlines()):
            words = line.split()
            if size := len(words) - (words[:1] == [b"<s>"]) - (words[-1:] == [b"</s>"]):
                yield line, size + 1
        stop = start
    yield from reversed(before)


Sentence = str | Sequence[str | int] | np.ndarray

BITS_PER_DIGIT = math.log2(10)
_BLANK = ([BOS], [EOS], [BOS, EOS])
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
    non_ascii: bytes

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


class ScoredText(NamedTuple):
    """A block's `Scanned` words, then its sentences with their markers, and what each token of those got."""

    ids: np.ndarray
    line_ends: np.ndarray
    non_ascii: bytes
    item_ends: np.ndarray | None
    tokens: np.ndarray
    misplaced: int
    logprobs: np.ndarray
    orders: np.ndarray
    unknown: np.ndarray  # the positions of the tokens that the model lacks; a written <unk> is not one

    def totals(self, block: Block) -> ScoredBlock:
        lines = line_totals(self.tokens, self.logprobs, len(self.line_ends))
        return ScoredBlock(lines, self.item_ends, len(block.data), self.misplaced, self.non_ascii)


def counted_lines(tokens: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Which lines count in the documents that begin at `starts`, given each line's number of tokens."""
    counted = tokens > 1
    counted[starts] |= ~np.logical_or.reduceat(counted, starts)  # A blank document is one empty sentence.
    return counted


def document_layout(tokens: np.ndarray, item_ends: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Which tokens of these sentences are in lines that count, and where among those each document starts."""
    lengths = np.diff(np.flatnonzero(tokens == EOS), prepend=-1)
    firsts = np.arange(len(lengths)) if item_ends is None else np.concatenate(([0], item_ends[:-1]))
    counted = counted_lines(lengths - 1, firsts)
    return counted.repeat(lengths), np.concatenate(([0], np.cumsum(lengths * counted)))[firsts]


class Notices:
    """Gives each warning about the text once."""

    def __init__(self, tokenizer: Tokenizer, source: str = "", scorer: Scorer | None = None) -> None:
        self._prefix = f"{source}: " if source else ""
        self._tokenizer, self._scorer = tokenizer, scorer
        self._checks_words = self._checks_markers = True

    def unknown_words(self, non_ascii: bytes) -> None:
        if not (self._checks_words and non_ascii):
            return
        scorer = self._scorer
        known = (scorer.vocabulary, scorer.index) if scorer and scorer.has_words else (None, None)
        if warning := lookalike_warning(non_ascii, self._tokenizer, *known):
            self._checks_words = False
            _warn(self._prefix + warning)

    def markers(self, misplaced: int) -> None:
        if self._checks_markers and misplaced:
            self._checks_markers = False
            _warn(self._prefix + MISPLACED_MARKERS)


def text_cutting(tokenizer: Tokenizer, size: int = _BLOCK_BYTES) -> Splitting:
    return Splitting(size, plain_words=tokenizer.name == "whitespace")


class TextScorer:
    """A scorer with its tokenizer: what gives text its scores."""

    def __init__(self, model: ModelData) -> None:
        self.model, self.scorer = model, model.scorer
        self._notices = self.notices()

    @lazy
    def tokenizer(self) -> Tokenizer:
        tokenizer, scorer = self.model.tokenizer, self.scorer
        if not tokenizer.content:
            return tokenizer
        return tokenizer.for_model(
            scorer.index, len(scorer.vocabulary) if scorer.has_words else scorer.ngram_counts[0]
        )

    @lazy
    def token_ids(self) -> TokenIds:
        return TokenIds(self.model.tokenizer, self.scorer)

    @property
    def unk_penalty(self) -> float:
        return self.model.unk_penalty

    def notices(self, source: str = "") -> Notices:
        return Notices(self.model.tokenizer, source, self.scorer)

    def quick_scorer(self) -> Callable[[Any, bool, bool], float | None]:
        """A function of (sentence, bos, eos) that scores one short line, or returns None."""
        if not isinstance(self.scorer, BackoffScorer):
            return lambda sentence, bos, eos: None
        scorer, tokenizer = self.scorer, self.tokenizer
        score: Callable[[Any, bool, bool], float | None] = SentenceScorer(
            scorer.view, scorer.index, self._notices.unknown_words, self.unk_penalty, tokenizer.is_subword
        ).score_sentence
        if tokenizer.changes_text:
            score = partial(_score_rewritten, score, tokenizer)
        return partial(_score_from_start, score) if self.model.filler_order else score

    def scan(self, block: Block, lines: Lines | None = None) -> Scanned:
        return block.scan(self.tokenizer, self.scorer.index, lines)

    def _score_framed(
        self, tokens: np.ndarray, item_ends: np.ndarray | None, block: Block
    ) -> tuple[np.ndarray, np.ndarray]:
        """`Scorer.score` for a block's lines. `item_ends` has the lines up to the end of each document."""
        if not self.scorer.reads_documents or not len(tokens):
            return self.scorer.score(tokens)
        if self.scorer.reach and is_running_text(block):
            item_ends = None
        is_counted, starts = document_layout(tokens, item_ends)
        earlier = earlier_tokens(block, self.scorer.index) if self.scorer.reach else None
        if item_ends is None:  # Every line counts.
            return Passage(tokens, starts, earlier).scores(self.scorer)
        logprobs, orders = np.zeros(len(tokens)), np.ones(len(tokens), np.uint8)
        logprobs[is_counted], orders[is_counted] = self.scorer.score(tokens[is_counted], starts)
        return logprobs, orders

    def score_text(self, block: Block, lines: Lines | None = None, finds_unknown: bool = False) -> ScoredText:
        """Each token's score. Its `unknown` is left empty, unless they pay or `finds_unknown` asks for it."""
        if lines is None and block.is_text:
            lines = block.lines(self.tokenizer)
        scanned = self.scan(block, lines)
        finds_unknown = finds_unknown or self.unk_penalty < 0
        ids = self._marked(scanned.ids, block, lines) if finds_unknown else scanned.ids
        tokens, misplaced = frame_sentences(ids, scanned.line_ends, True)
        unknown = _unmark(tokens) if finds_unknown else np.empty(0, np.intp)
        logprobs, orders = self._score_framed(tokens, scanned.item_ends, block)
        logprobs[unknown] += self.unk_penalty
        return ScoredText(*scanned, tokens, misplaced, logprobs, orders, unknown)

    def _marked(self, ids: np.ndarray, block: Block, lines: Lines | None) -> np.ndarray:
        """The ids, with NO_WORD for each <unk> that is written in the text."""
        has_pieces = self.tokenizer.is_subword
        if ids.all() or (has_pieces and not block.is_text):  # A piece's id is never a written <unk>.
            return ids
        marked = ids.copy()
        mark_written_unks((lines or block.lines(self.tokenizer)).text, marked, has_pieces or block.tokenized)
        return marked

    def score_block(self, block: Block, lines: Lines | None = None) -> ScoredBlock:
        return self.score_text(block, lines).totals(block)

    def cutting(self, size: int = _BLOCK_BYTES) -> Splitting:
        return text_cutting(self.tokenizer, size)

    def running(self, pieces: Iterable[Any], minus: "TextScorer | None" = None) -> Iterator[Any]:
        """Blocks, or references to numbered ones, with as much of the text before them as the models need."""
        return with_lead_ins(pieces, self.tokenizer, self.reach(minus))

    def reach(self, minus: "TextScorer | None" = None) -> int:
        return max(self.scorer.reach, minus.scorer.reach if minus else 0)

    def score_source(self, source: TextSource, resources: Resources) -> Iterator[ScoredBlock]:
        """Score a block at a time, so that memory does not grow with the text."""
        jobs = ((block,) for block in self.running(source.blocks(self.cutting())))
        return self.reporting(source, map_in_order(self.score_block, jobs, resources.threads), resources)

    def reporting(
        self, source: TextSource, blocks: Iterator[ScoredBlock], resources: Resources
    ) -> Iterator[ScoredBlock]:
        """The blocks, with a progress bar and the warnings about their text."""
        notices = self.notices(source.name)
        with Progress(resources.progress).stage("Scoring", source.size()) as advance:
            for scored in blocks:
                notices.markers(scored.misplaced)
                notices.unknown_words(scored.non_ascii)
                advance(scored.size)
                yield scored

    def score_whole(self, sentence: Sentence) -> float:
        """The score of one item of any length, with both markers."""
        ids = self._quick_ids(sentence)
        if ids is not None and (not self.unk_penalty or ids.min(initial=EOS + 1) > EOS):
            tokens, misplaced = frame_sentences(ids, np.array([len(ids)]), True)
            self._notices.markers(misplaced)
            return float(self.scorer.score(tokens)[0][1:].cumsum()[-1])  # in the order of `line_totals`
        scored = self.score_block(self.block_of(sentence))
        self._notices.markers(scored.misplaced)
        self._notices.unknown_words(scored.non_ascii)
        return float(scored.items()["logprob"][0])

    def _quick_ids(self, sentence: Sentence) -> np.ndarray | None:
        return None if isinstance(sentence, str) else self.token_ids.translated(sentence)

    def block_of(self, sentence: Sentence) -> Block:
        spelled = sentence if isinstance(sentence, str) else self.token_ids.spelled(sentence)
        self.token_ids.check_one_sentence(spelled)
        return next(sentence_blocks([spelled], _BLOCK_BYTES, training=False))

    def _words_and_ids(self, sentence: Sentence) -> tuple[list[bytes], np.ndarray, np.ndarray]:
        """A sentence's tokens, their `_marked` ids, and the number of them up to the end of each line."""
        block = self.block_of(sentence)
        lines = block.lines(self.tokenizer)
        ids, line_ends, non_ascii, _ = self.scan(block, lines)
        self._notices.unknown_words(non_ascii)
        return lines.text.split(), self._marked(ids, block, lines), line_ends

    def context_ids(self, context: Sentence) -> np.ndarray:
        """The ids of a context, taken literally."""
        ids = self._quick_ids(context)
        return self.context_tokens(context)[1] if ids is None else ids

    def context_tokens(self, context: Sentence) -> tuple[list[bytes], np.ndarray]:
        """A context's tokens and their ids. Unlike a sentence it goes on, so a final space may be a token."""
        words, ids, _ = self._words_and_ids(context)
        _unmark(ids)
        ends_in_space = isinstance(context, str) and context.endswith(" ")
        if ends_in_space and self.tokenizer.name == "chars" and words and ids[-1] != BOS:
            return [*words, SPACE.encode()], np.append(ids, word_ids(self.scorer.index, [SPACE]))
        return words, ids

    def checked_context(self, ids: np.ndarray) -> np.ndarray:
        """The ids, unless the model would answer them with its uniform filler."""
        order = self.model.filler_order
        if len(ids) < order - 1 and BOS not in ids:
            raise InputError(
                f"this model has estimates only at order {order} and after <s>, as with mle or laplace; "
                f"start the context with <s>, give {order - 1} or more tokens, "
                f"or train a model of order {len(ids) + 1}"
            )
        return ids

    def score_tokens(self, sentence: Sentence, bos: bool, eos: bool) -> list[TokenScore]:
        words, ids, line_ends = self._words_and_ids(sentence)
        lines = [slice(*pair) for pair in zip([0, *line_ends], line_ends, strict=False) if pair[0] < pair[1]]
        # A line of markers alone is blank, and counts only if all are.
        lines = [line for line in lines if ids[line][:3].tolist() not in _BLANK] or lines[:1]
        framed, spelled = [], []
        for number, line in enumerate(lines or [slice(0, 0)], 1):
            line_words, is_first, is_last = words[line], number == 1, number >= len(lines)
            ends = np.array([len(line_words)], np.int64)
            tokens, misplaced = frame_sentences(
                ids[line], ends, True, bos or not is_first, eos or not is_last
            )
            self._notices.markers(misplaced)
            framed.append(tokens)
            written = [word.decode() for word in line_words[int(line_words[:1] == [b"<s>"]) :]]
            spelled += [*written, "</s>"][: np.count_nonzero(tokens != BOS)]
        tokens = np.concatenate(framed)
        if len(tokens) and tokens[0] != BOS:
            self.checked_context(tokens[:0])
        unknown = _unmark(tokens)
        logprobs, orders = self.scorer.score(tokens)
        logprobs[unknown] += self.unk_penalty
        columns = (column[tokens != BOS].tolist() for column in (logprobs, orders, tokens == UNK))
        return list(map(TokenScore, spelled, *columns))

    def logprob(self, word: str | int, context: Sentence) -> float:
        token = self.token_ids.spelled([word])[0] if is_id(word) else word
        ids = word_ids(self.scorer.index, [token]) if isinstance(token, str) else np.empty(0, np.uint32)
        if isinstance(word, str) and not ids[0]:  # It is read as the context is: as text, or as a token.
            ids = self.context_ids(word if isinstance(context, str) else [word])
        if len(ids) != 1:
            raise InputError(f"logprob takes one token, not {word!r:.60}; use score for several")
        if ids[0] == BOS:
            return -math.inf
        tokens = np.concatenate((self.checked_context(self.context_ids(context)), ids))
        tokens = tokens if self.scorer.reads_documents else tokens[-self.scorer.order :]
        return float(self.scorer.score(tokens)[0][-1])


def _unmark(tokens: np.ndarray) -> np.ndarray:
    """Give each written <unk> its own id again. Returns the positions of the other unknown tokens."""
    unknown = np.flatnonzero(tokens == UNK)
    tokens[tokens == NO_WORD] = UNK
    return unknown


def _score_from_start(score: Any, sentence: Any, bos: bool, eos: bool) -> float | None:
    return score(sentence, bos, eos) if bos else None


def _score_rewritten(score: Any, tokenizer: Tokenizer, sentence: Any, bos: bool, eos: bool) -> float | None:
    if not isinstance(sentence, str) or not sentence.isprintable():
        return None
    return score(Utf8(tokenizer.rewrite(sentence.encode())), bos, eos)
