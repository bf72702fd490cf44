"""Sentences given as tokens or as integer ids, and distributions in the order of those ids."""

import re
from array import array
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from statnlp._models.base import Scorer
from statnlp._runtime.lazy import lazy
from statnlp._text.ids import id_words, is_id, plain_items
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import BOS, MARKERS, word_ids
from statnlp.errors import InputError, OptionError

_MOST_COLUMNS = 1 << 24
_MOST_QUICK_IDS = 1 << 18
_NO_IDS = "this model was trained neither on token ids nor with a subword tokenizer"


class IdOrder(NamedTuple):
    words: list[str]  # for each id
    columns: np.ndarray  # for each id, its word's position in the model's vocabulary, or that of <unk>
    tokens: np.ndarray  # for each id, the one that the scorer takes

    def translated(self, sentence: Any) -> np.ndarray | None:
        """A fast path: the scorer's ids for valid ones, perhaps after "<s>". None for anything else."""
        items = sentence.tolist() if isinstance(sentence, np.ndarray) else sentence
        if not isinstance(items, list | tuple):
            return None
        starts = bool(items) and type(items[0]) is str and items[0] == "<s>"
        try:
            tokens = self.tokens.take(array("I", [0, *items[1:]] if starts else items))
        except (TypeError, OverflowError, IndexError):
            return None
        tokens[:starts] = BOS
        return tokens


class TokenIds:
    """What ids mean to one model: its tokenizer's pieces, or the numbers that are its words."""

    def __init__(self, tokenizer: Tokenizer, scorer: Scorer) -> None:
        self._tokenizer, self._scorer = tokenizer, scorer
        self._last_given: tuple[Any, IdOrder] | None = None

    def decoded(self, sentence: Any, words: Sequence[str] | None = None) -> Any:
        """The sentence with a word for each id. What is no sequence is left for the reader to refuse."""
        if isinstance(sentence, str | bytes | dict) or not isinstance(sentence, Iterable):
            return sentence
        items = plain_items(sentence)
        if not isinstance(items, list) or set(map(type, items)) <= {str} or not any(map(is_id, items)):
            return items
        words = self._pieces if words is None else words
        if words is None and not self._is_of_numbers:
            raise InputError(f"{_NO_IDS}; give it words, or name each id's word in Corpus.from_ids")
        return id_words(items, words)

    def translated(self, sentence: Any) -> np.ndarray | None:
        """`IdOrder.translated`, by the model's own meaning of ids."""
        is_sequence = isinstance(sentence, list | tuple) or (
            isinstance(sentence, np.ndarray) and sentence.ndim
        )
        has_ids = is_sequence and any(map(is_id, sentence[-1:]))
        return self._own_order.translated(sentence) if has_ids and self._has_table else None

    def order(self, vocabulary: Sequence[Any] | None) -> IdOrder:
        """Every id's column, by the model's own meaning of ids or by the words of `vocabulary`."""
        if vocabulary is None:
            return self._own_order
        if isinstance(vocabulary, str) or not isinstance(vocabulary, Sequence | np.ndarray):
            raise OptionError(
                f"`vocabulary` must be a list of each id's word, not {type(vocabulary).__name__}"
            )
        given = vocabulary if isinstance(vocabulary, range) else plain_items(vocabulary)
        last = self._last_given  # A decoder gives the same one at every step.
        if last is None or last[0] != given:
            words = self.decoded(given)
            if not all(isinstance(word, str) for word in words):
                raise OptionError("`vocabulary` must hold a word for each id")
            last = self._last_given = given, self._order_of(words)
        return last[1]

    def _order_of(self, words: list[str]) -> IdOrder:
        by_column, by_token = self._scorer.vocabulary.index, self._scorer.index
        columns = word_ids(by_column, words)
        tokens = columns if by_token is by_column else word_ids(by_token, words)
        return IdOrder(words, columns.astype(np.intp), tokens)

    @lazy
    def _pieces(self) -> list[str] | None:
        """The unknown piece is an empty token, which is unknown too, but is no written <unk>."""
        names = self._tokenizer.piece_names
        return None if names is None else ["" if name == "<unk>" else name for name in names]

    @lazy
    def _own_order(self) -> IdOrder:
        if self._tokenizer.piece_names is not None:
            return self._order_of(self._tokenizer.piece_names)
        if not self._is_of_numbers:
            raise OptionError(f"{_NO_IDS}; give each id's word as `vocabulary`")
        if (size := self._number_count) > _MOST_COLUMNS:
            raise OptionError(f"the ids go up to {size - 1:,}, past the limit of {_MOST_COLUMNS:,} columns")
        return self._order_of(list(map(str, range(size))))

    @lazy
    def _number_count(self) -> int:
        return (
            max(map(int, [*self._words.split(), *re.findall(rb"^\d{1,19}$", self._tokenizer.unk.encode())]))
            + 1
        )

    @lazy
    def _has_table(self) -> bool:
        return self._scorer.has_words and (
            bool(self._tokenizer.content) or (self._is_of_numbers and self._number_count <= _MOST_QUICK_IDS)
        )

    @property
    def _words(self) -> bytes:
        return self._scorer.vocabulary.words.text[len(MARKERS.text) :].tobytes()

    @lazy
    def _is_of_numbers(self) -> bool:
        return bool(words := self._words) and not re.search(rb"[^\d\n]|\d{20}", words)
