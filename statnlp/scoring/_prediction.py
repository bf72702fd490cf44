"""The distribution of the next word."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from statnlp._checks import whole_number
from statnlp._parallel import map_in_order, ranges
from statnlp.errors import OptionError
from statnlp.scoring._text import Sentence, TextScorer

_CELLS_PER_JOB = 1 << 21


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
            self._scorer.distribution(self._model.checked_context(self._model.context_ids(context)), row)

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
                    self._scorer.distribution(self._model.checked_context(tokens), row)
                else:
                    self._fill(ids.spelled(listed[at], None if vocabulary is None else order.words), row)
                row.take(order.columns, out=rows[at], mode="clip")  # "raise" would copy.

        list(map_in_order(fill_rows, ranges(len(rows), max(1, _CELLS_PER_JOB // self._size)), threads))
        return rows

    def predict(self, context: Sentence, top: int) -> list[Prediction]:
        top = min(whole_number("top", top, 1), self._size)
        row = self.distribution(context)
        # Any `top` words bound the answer from below, and the best of some pieces' maxima do so closely.
        pieces = min(self._size, 16 * top)
        floor = np.sort(np.maximum.reduceat(row, np.arange(pieces) * self._size // pieces))[-top]
        ids = np.flatnonzero(row >= floor if floor > 0 else row > 0)
        ids = ids[np.argsort(-row[ids], kind="stable")[:top]]
        return [
            Prediction(self._vocabulary.word(id), p)
            for id, p in zip(ids.tolist(), row[ids].tolist(), strict=True)
        ]
