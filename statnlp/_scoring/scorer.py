"""Scoring text with a model: one sentence, or blocks of many."""

import copy
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.stepping import TokenReader, TokenScorer
from statnlp._core.trie import SentenceScorer, Utf8, line_totals, mark_written_unks
from statnlp._core.words import WordIndex, frame_sentences, sentence_a_line
from statnlp._models.base import BackoffScorer, ModelData
from statnlp._runtime.lazy import lazy
from statnlp._scoring.ids import TokenIds
from statnlp._text.blocks import Block, Lines, Scanned, is_missing, sentence_blocks
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import Splitting
from statnlp._text.ids import is_id
from statnlp._text.lint import unspaced_warning
from statnlp._text.tokenizer import BUILT_IN, SPACE, Tokenizer
from statnlp._text.vocabulary import BOS, EOS, NO_WORD, UNK, word_ids
from statnlp.errors import InputError

Sentence = str | Sequence[str | int] | np.ndarray

BITS_PER_DIGIT = math.log2(10)
_BLANK = ([BOS], [EOS], [BOS, EOS])
_STEP_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 20  # The more tokens are scored at once, the fewer pages of the model each needs.


class TokenScore(NamedTuple):
    """One token's share of a sentence's score."""

    word: str
    logprob: float
    order: int  # of the longest n-gram that matched
    oov: bool
    surprisal: float  # in bits


class ScoredBlock(NamedTuple):
    lines: np.ndarray  # LINE_TOTALS for each line
    item_ends: np.ndarray | None
    diagnostics: Diagnostics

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
    item_ends: np.ndarray | None
    tokens: np.ndarray
    logprobs: np.ndarray
    orders: np.ndarray
    unknown: np.ndarray  # the positions of the tokens that the model lacks; a written <unk> is not one
    diagnostics: Diagnostics

    def totals(self) -> ScoredBlock:
        lines = line_totals(self.tokens, self.logprobs, len(self.line_ends))
        return ScoredBlock(lines, self.item_ends, self.diagnostics)


class TextScorer:
    """A scorer with its tokenizer: what gives text its scores."""

    def __init__(self, model: ModelData) -> None:
        self.model, self.scorer = model, model.scorer
        self._diagnostics = Diagnostics()  # of single sentences, so that each warning comes once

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

    def quick_scorer(self) -> Callable[[Any, bool, bool], float | None]:
        """A function of (sentence, bos, eos) that scores one short line, or returns None."""
        if not isinstance(self.scorer, BackoffScorer):
            return lambda sentence, bos, eos: None
        scorer, tokenizer, check = self.scorer, self.tokenizer, partial(self._check_words, self._diagnostics)
        score: Callable[[Any, bool, bool], float | None] = SentenceScorer(
            scorer.view, scorer.index, check, self.unk_penalty, tokenizer.is_subword
        ).score_sentence
        if tokenizer.changes_text:
            score = partial(_score_rewritten, score, tokenizer)
        return partial(_score_from_start, score) if self.model.filler_order else score

    def token_scorer(self) -> TokenScorer | None:
        """The fast paths for calls that take tokens. Only a back-off model has them."""
        if not isinstance(self.scorer, BackoffScorer):
            return None
        tokenizer = self.tokenizer
        return TokenScorer(
            self.scorer.view,
            self.token_reader(),
            rewrite=(lambda line: tokenizer.rewrite(sentence_a_line(line)))
            if tokenizer.changes_text
            else None,
            notice=partial(self._check_words, self._diagnostics),
            unk_penalty=self.unk_penalty,
            splits=tokenizer.name != "whitespace",
            least_context=max(0, self.model.filler_order - 1),
        )

    def token_reader(self) -> TokenReader:
        tokenizer, spelling = self.model.tokenizer, Tokenizer(unk=self.model.tokenizer.unk)
        if tokenizer.name in BUILT_IN:  # as in `Block.lines`
            spelling = replace(spelling, lowercase=tokenizer.lowercase, fold=tokenizer.fold)
        look_up = partial(self._token_id, spelling)
        return TokenReader(self.scorer.index, look_up, spelling.lowercase, spelling.fold, spelling.unk)

    def _token_id(self, spelling: Tokenizer, token: Any) -> int | None:
        """NO_WORD for an unknown word, and None for what is not one token."""
        word = token if isinstance(token, str) else self.token_ids.decoded([token])[0]
        if word == "" and is_id(token):  # the unknown piece
            return NO_WORD
        if not isinstance(word, str) or "\0" in word:
            return None
        spelled = spelling.rewrite(word.encode())
        if spelled.split() != [spelled]:
            return None
        if (found := self.scorer.index.find(spelled)) < 0 and not spelled.isascii():
            self._check_words(self._diagnostics, spelled + b"\n")
        return NO_WORD if found < 0 else found

    def scan(self, block: Block, lines: Lines | None = None) -> Scanned:
        return block.scan(self.tokenizer, self.scorer.index, lines)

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
        diagnostics = Diagnostics(deferred=True)
        diagnostics.check_markers(misplaced, block.source)
        self._check_words(diagnostics, scanned.non_ascii, block.source)
        return ScoredText(
            ids=scanned.ids,
            line_ends=scanned.line_ends,
            item_ends=scanned.item_ends,
            tokens=tokens,
            logprobs=logprobs,
            orders=orders,
            unknown=unknown,
            diagnostics=diagnostics,
        )

    def _score_framed(
        self, tokens: np.ndarray, item_ends: np.ndarray | None, block: Block
    ) -> tuple[np.ndarray, np.ndarray]:
        """`Scorer.score` for a block's lines. `item_ends` has the lines up to the end of each document."""
        if not self.scorer.reads_documents or not len(tokens):
            return self.scorer.score(tokens)
        if self.scorer.context_length and _is_running_text(block):
            item_ends = None
        is_counted, starts = document_layout(tokens, item_ends)
        overlap = overlap_tokens(block, self.scorer.index) if self.scorer.context_length else None
        if item_ends is None:  # Every line counts.
            return self.scorer.score(tokens, starts, overlap)
        logprobs, orders = np.zeros(len(tokens)), np.ones(len(tokens), np.uint8)
        logprobs[is_counted], orders[is_counted] = self.scorer.score(tokens[is_counted], starts)
        return logprobs, orders

    def _marked(self, ids: np.ndarray, block: Block, lines: Lines | None) -> np.ndarray:
        """The ids, with NO_WORD for each <unk> that is written in the text."""
        has_pieces = self.tokenizer.is_subword
        if ids.all() or (has_pieces and not block.is_text):  # A piece's id is never a written <unk>.
            return ids
        marked = ids.copy()
        mark_written_unks((lines or block.lines(self.tokenizer)).text, marked, has_pieces or block.tokenized)
        return marked

    def splitting(self, size: int = _BLOCK_BYTES) -> Splitting:
        return text_splitting(self.tokenizer, size)

    def score_whole(self, sentence: Sentence) -> float:
        """The score of one item of any length, with both markers."""
        ids = self._quick_ids(sentence)
        if ids is not None and (not self.unk_penalty or ids.min(initial=EOS + 1) > EOS):
            tokens, misplaced = frame_sentences(ids, np.array([len(ids)]), True)
            self._diagnostics.check_markers(misplaced)
            return float(self.scorer.score(tokens)[0][1:].cumsum()[-1])  # in the order of `line_totals`
        block = self.block_of(sentence)
        text = self.score_text(block)
        self._check_one_sentence(block, text.ids)
        self._diagnostics.merge(text.diagnostics)
        return float(text.totals().items()["logprob"][0])

    def _quick_ids(self, sentence: Sentence) -> np.ndarray | None:
        return None if isinstance(sentence, str) else self.token_ids.translated(sentence)

    def block_of(self, sentence: Sentence) -> Block:
        if is_missing(sentence):  # Only within a batch does it stand for a blank, to keep the rows aligned.
            raise InputError(f"a sentence is a str or a sequence of str, not {sentence!r}")
        decoded = sentence if isinstance(sentence, str) else self.token_ids.decoded(sentence)
        return next(sentence_blocks([decoded], _BLOCK_BYTES, training=False))

    def _check_words(self, diagnostics: Diagnostics, non_ascii: bytes, source: str = "") -> None:
        if non_ascii:
            scorer = self.scorer
            vocabulary, index = (scorer.vocabulary, scorer.index) if scorer.has_words else (None, None)
            diagnostics.check_words(non_ascii, self.model.tokenizer, vocabulary, index, source)

    def _check_one_sentence(self, block: Block, ids: np.ndarray) -> None:
        """Refuse a list of sentences that have no spaces to show it. `join_tokens` refuses the others."""
        name = self.tokenizer.name
        if block.tokenized and name != "whitespace" and len(ids) > max(1, 2 * int(np.count_nonzero(ids))):
            items = block.data.decode().split()
            longer = sum(len(item) > 1 and item != "<unk>" for item in items)
            if 2 * longer > len(items) and (name == "chars" or unspaced_warning(" ".join(items), name)):
                raise InputError(
                    "these are sentences, not the tokens of one; score_batch gives each its score"
                )

    def _words_and_ids(self, sentence: Sentence) -> tuple[list[bytes], np.ndarray, np.ndarray]:
        """A sentence's tokens, their `_marked` ids, and the number of them up to the end of each line."""
        block = self.block_of(sentence)
        lines = block.lines(self.tokenizer)
        ids, line_ends, non_ascii, _ = self.scan(block, lines)
        self._check_one_sentence(block, ids)
        self._check_words(self._diagnostics, non_ascii)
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

    def history(self, context: Sentence) -> np.ndarray:
        """The ids after which the next word is predicted."""
        return self.history_of_ids(self.context_ids(context))

    def history_of_ids(self, ids: np.ndarray) -> np.ndarray:
        return self.checked_context(ids)

    def checked_context(self, ids: np.ndarray) -> np.ndarray:
        """The ids, unless the model would answer them with its placeholders."""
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
        framed, shown = [], []
        for number, line in enumerate(lines or [slice(0, 0)], 1):
            line_words, is_first, is_last = words[line], number == 1, number >= len(lines)
            ends = np.array([len(line_words)], np.int64)
            tokens, misplaced = frame_sentences(
                ids[line], ends, True, bos or not is_first, eos or not is_last
            )
            self._diagnostics.check_markers(misplaced)
            framed.append(tokens)
            written = [word.decode() for word in line_words[int(line_words[:1] == [b"<s>"]) :]]
            shown += [*written, "</s>"][: np.count_nonzero(tokens != BOS)]
        tokens = np.concatenate(framed)
        if len(tokens) and tokens[0] != BOS:
            self.checked_context(tokens[:0])
        unknown = _unmark(tokens)
        logprobs, orders = self.scorer.score(tokens)
        logprobs[unknown] += self.unk_penalty
        bits = logprobs * -BITS_PER_DIGIT
        columns = (column[tokens != BOS].tolist() for column in (logprobs, orders, tokens == UNK, bits))
        return list(map(TokenScore, shown, *columns))

    def logprob(self, word: str | int, context: Sentence) -> float:
        token = self.token_ids.decoded([word])[0] if is_id(word) else word
        ids = word_ids(self.scorer.index, [token]) if isinstance(token, str) else np.empty(0, np.uint32)
        if isinstance(word, str) and not ids[0]:  # It is read as the context is: as text, or as a token.
            ids = self.context_ids(word if isinstance(context, str) else [word])
        if len(ids) != 1:
            raise InputError(f"logprob takes one token, not {word!r:.60}; use score for several")
        if ids[0] == BOS:
            return -math.inf
        tokens = np.concatenate((self.history(context), ids))
        tokens = tokens if self.scorer.reads_documents else tokens[-self.scorer.order :]
        return float(self.scorer.score(tokens)[0][-1])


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


def text_splitting(tokenizer: Tokenizer, size: int = _BLOCK_BYTES) -> Splitting:
    return Splitting(size, plain_words=tokenizer.name == "whitespace")


def _is_running_text(block: Block) -> bool:
    """Whether its lines are those of a plain file, and not records, rows or the items of a batch."""
    return block.field is None and block.item_bytes is None


def overlap_tokens(block: Block, index: WordIndex) -> np.ndarray | None:
    """The ids of its `overlap`, for `Scorer.score`. None unless it is running text."""
    return frame_sentences(*index.scan(block.overlap)[:2], False)[0] if _is_running_text(block) else None


class _Overlapping(NamedTuple):
    """A block, or a reference to one, with the text before it."""

    split: Any
    overlap: bytes

    @property
    def pauses(self) -> bool:
        return self.split.pauses

    def load(self) -> Block:
        return replace(self.split.load(), overlap=self.overlap)


def with_overlaps(splits: Iterable[Any], tokenizer: Tokenizer, length: int) -> Iterator[Any]:
    """The same blocks, or references to numbered ones, with an `overlap` of `length` tokens or more."""
    previous, lines = None, deque[tuple[bytes, int]]()
    for split in splits:
        block = copy.copy(split).load() if length and hasattr(split, "load") else None
        if not isinstance(block, Block) or not _is_running_text(block):
            yield split
            continue
        if previous is None or block.first_line == 1:
            lines.clear()
        else:
            lines = _last_lines(previous.data, lines, tokenizer, length)
        previous, overlapping = block, _Overlapping(split, b"\n".join(line for line, _ in lines))
        yield overlapping.load() if type(split) is Block else overlapping


def _last_lines(
    data: bytes, before: deque[tuple[bytes, int]], tokenizer: Tokenizer, length: int
) -> deque[tuple[bytes, int]]:
    """The tokenised lines, with their sizes, that hold the last `length` tokens of `before` and `data`."""
    lines = deque[tuple[bytes, int]]()
    for line, size in _backwards(data, before, tokenizer):
        if size > length + 2:
            line, size = b" ".join(line.rsplit(None, length + 1)[1:]), length + 2
        lines.appendleft((line, size))
        if (length := length - size) <= 0:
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
