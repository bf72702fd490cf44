"""The distribution of the next word, and sentences drawn from it."""

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statnlp._models.base import Sampler
from statnlp._runtime.lazy import lazy
from statnlp._runtime.threads import map_in_order, ranges
from statnlp._scoring.scorer import Sentence, TextScorer
from statnlp._text.tokenizer import BUILT_IN, Tokenizer, composed
from statnlp._text.vocabulary import BOS, EOS, UNK
from statnlp.errors import OptionError, real_number, true_or_false, whole_number

DEFAULT_MAX_WORDS = 1000

_CELLS_PER_JOB = 1 << 21
_BATCH_BYTES = 1 << 13
_NO_LIMIT = 2**63
_LOWEST_TEMPERATURE = 1e-300  # Its inverse is finite, and any lower one draws the same words.


class Prediction(NamedTuple):
    """A word that may come next."""

    word: str
    probability: float


class NextWords:
    def __init__(self, model: TextScorer) -> None:
        self._model, self._scorer = model, model.scorer
        self._vocabulary, self._size = model.scorer.vocabulary, len(model.scorer.vocabulary)
        self._is_plain = not (model.tokenizer.changes_text or model.model.filler_order)

    def _fill(self, context: Sentence, row: np.ndarray) -> None:
        if not (self._is_plain and type(context) is str and self._scorer.distribution_of_line(context, row)):
            self._scorer.distribution(self._model.history(context), row)

    def distribution(self, context: Sentence) -> np.ndarray:
        row = np.empty(self._size)
        self._fill(context, row)
        return row

    def distribution_batch(
        self,
        contexts: Iterable[Sentence],
        threads: int | None,
        by_id: bool = False,
        vocabulary: Sequence[str | int] | None = None,
    ) -> np.ndarray:
        if isinstance(contexts, str | bytes) or not isinstance(contexts, Iterable):
            raise OptionError("distribution_batch takes a list of contexts; for one context use distribution")
        # Tokens are copied, since a generator may refill one list for every context.
        listed = [item.copy() if isinstance(item, list | np.ndarray) else item for item in contexts]
        ids = self._model.token_ids
        order = ids.order(vocabulary) if by_id or vocabulary is not None else None
        rows = np.empty((len(listed), self._size if order is None else len(order.columns)))

        def fill_rows(start: int, stop: int) -> None:
            row = np.empty(self._size)
            for at in range(start, stop):
                if order is None:
                    self._fill(listed[at], rows[at])
                    continue
                if (tokens := order.translated(listed[at])) is not None:
                    self._scorer.distribution(self._model.history_of_ids(tokens), row)
                else:
                    self._fill(ids.decoded(listed[at], None if vocabulary is None else order.words), row)
                row.take(order.columns, out=rows[at], mode="clip")  # "raise" would copy.

        list(map_in_order(fill_rows, ranges(len(rows), max(1, _CELLS_PER_JOB // self._size)), threads))
        return rows

    def predict(self, context: Sentence, top: int, prefix: str, markers: bool) -> list[Prediction]:
        top = min(whole_number("top", top, 1), self._size)
        if not isinstance(prefix, str) or any(map(str.isspace, prefix)):
            raise OptionError(
                f"`prefix` is the start of one word, not {prefix!r:.60}; put earlier words in the context"
            )
        row = self.distribution(context)
        if not true_or_false("markers", markers):
            row[UNK] = row[EOS] = 0
        if prefix:
            ids, whole, row = self._starting_with(prefix), row, np.zeros(self._size)
            row[ids] = whole[ids]
        # Any `top` words bound the answer from below, and the best of some pieces' maxima do so closely.
        pieces = min(self._size, 16 * top)
        floor = np.sort(np.maximum.reduceat(row, np.arange(pieces) * self._size // pieces))[-top]
        ids = np.flatnonzero(row >= floor if floor > 0 else row > 0)
        ids = ids[np.argsort(-row[ids], kind="stable")[:top]]
        return [
            Prediction(self._vocabulary.word(id), p)
            for id, p in zip(ids.tolist(), row[ids].tolist(), strict=True)
        ]

    def _starting_with(self, prefix: str) -> np.ndarray:
        """The ids of the words that start with the prefix, as the model would spell that."""
        tokenizer, starts = self._model.tokenizer, {prefix}
        if tokenizer.name in BUILT_IN and not re.search(r"[\ud800-\udfff]", prefix):
            spelling = Tokenizer(lowercase=tokenizer.lowercase, fold=tokenizer.fold)
            # A capital sigma has another small form at the end of a word, where the prefix may not be.
            starts = {
                spelling.rewrite((prefix + more).encode()).decode().removesuffix(more) for more in ("", "a")
            }
        word, found = self._vocabulary.words.word, []
        for start in map(composed, starts) if tokenizer.name == "words" else starts:
            low = start.encode(errors="surrogatepass")
            first, last = (bisect_left(self._sorted_ids, edge, key=word) for edge in (low, low + b"\xff"))
            found.append(self._sorted_ids[first:last])
        return np.concatenate(found)

    @lazy
    def _sorted_ids(self) -> np.ndarray:
        ids = np.arange(self._size, dtype=np.uint32)
        self._vocabulary.words.sort(ids)
        return ids


@dataclass(frozen=True)
class Sampling:
    """The options of `Model.generate`, checked."""

    temperature: float
    top_k: int | None
    top_p: float
    max_words: int
    allow_unk: bool
    seed: int | None

    def __post_init__(self) -> None:
        real_number("temperature", self.temperature, 0)
        true_or_false("allow_unk", self.allow_unk)
        if not 0 < real_number("top_p", self.top_p) <= 1:
            raise OptionError(f"`top_p` must be above 0 and at most 1, not {self.top_p!r}")
        whole_number("max_words", self.max_words, 1)
        if self.top_k is not None:
            whole_number("top_k", self.top_k, 1)
        if self.seed is not None:
            whole_number("seed", self.seed, 0)

    def apply_to(self, sampler: Sampler) -> None:
        top_k = min(int(self.top_k or _NO_LIMIT), _NO_LIMIT) if self.temperature else 1
        sampler.configure(
            max(float(self.temperature), _LOWEST_TEMPERATURE), self.allow_unk, top_k, self.top_p
        )


class SentenceGenerator:
    def __init__(self, model: TextScorer) -> None:
        self._model = model
        # A call borrows a sampler, so that threads share none and later calls find its tables ready.
        self._idle: deque[Sampler] = deque()

    def batches(self, count: int, prompt: Sentence, sampling: Sampling) -> Iterator[list[str]]:
        """The sentences, a few at a time. Each depends only on the options and its position."""
        count = min(whole_number("count", count, 0), _NO_LIMIT)
        if self._model.tokenizer.lacking:
            raise OptionError(
                "the model's subword tokenizer was not found, so its pieces cannot be joined into text; "
                "name its file as `tokenizer`"
            )
        text, ids = self._opening(prompt)
        key = int(np.random.SeedSequence(sampling.seed).generate_state(1, np.uint64)[0])
        max_words = min(int(sampling.max_words), _NO_LIMIT)
        try:
            sampler = self._idle.pop()
        except IndexError:
            sampler = self._model.scorer.sampler()
        sampling.apply_to(sampler)
        done = 0
        while done < count:
            lines, done = sampler.sentences(ids, text, key, done, count, max_words, _BATCH_BYTES)
            yield self._model.tokenizer.restore(lines.decode(errors="replace"))
        self._idle.append(sampler)

    def _opening(self, prompt: Sentence) -> tuple[bytes, np.ndarray]:
        """The prompt's tokens as they are shown, and their ids from <s> on."""
        words, ids = self._model.context_tokens(prompt)
        if len(ids) and ids[0] == BOS:
            words, ids = words[1:], ids[1:]
        if BOS in ids or EOS in ids:
            raise OptionError(
                "a `prompt` is the start of one sentence; leave out </s>, and any <s> but a first one"
            )
        return b" ".join(words), np.concatenate((np.array([BOS], np.uint32), ids))
