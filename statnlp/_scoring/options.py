"""What `score_files` is asked to compute, keep and write."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from statnlp._scoring.evaluate import DIFFERENCE, score_dtype
from statnlp._text.files import Projection, ReadOptions
from statnlp._text.tables.rows import Rows
from statnlp.errors import OptionError


@dataclass(frozen=True, kw_only=True)
class FilterOptions:
    """Which documents to keep, and how to put them into buckets."""

    min_perplexity: float | None = None
    max_perplexity: float | None = None
    max_difference: float | None = None
    keep: float | None = None
    buckets: tuple[float, ...] = ()  # the shares of the documents up to the end of the head and of the middle
    cutoffs: tuple[float, ...] = ()  # or the highest figures of those two

    def __post_init__(self) -> None:
        for name in ("min_perplexity", "max_perplexity", "max_difference", "keep"):
            if (value := getattr(self, name)) is not None:
                is_number = isinstance(value, Real) and not isinstance(value, bool)
                if name == "keep" and not (is_number and 0 < value <= 1):
                    raise OptionError(
                        f"`keep` takes a share above 0 and up to 1, such as 0.05, not {value!r:.60}"
                    )
                if not is_number or math.isnan(value):
                    raise OptionError(f"`{name}` must be a number, not {value!r:.60}")
                object.__setattr__(self, name, float(value))  # 500 and 500.0 give the same receipts.
        low, high = self.min_perplexity, self.max_perplexity
        if low is not None and high is not None and low > high:
            raise OptionError(f"no perplexity is at least {low:g} and at most {high:g}; swap the two limits")
        if self.buckets and self.cutoffs:
            raise OptionError("`buckets` finds the cut-offs that `cutoffs` gives; leave one out")

    @property
    def drops_documents(self) -> bool:
        limits = (self.min_perplexity, self.max_perplexity, self.max_difference, self.keep)
        return any(limit is not None for limit in limits)

    @property
    def needs_ranking(self) -> bool:
        return bool(self.buckets or self.keep)


@dataclass(frozen=True, kw_only=True)
class RowOptions:
    """What a row of the output stands for, and how it is written."""

    tokens: bool = False
    words: bool = False
    groups: tuple[str, ...] = ()
    json: bool = False
    header: bool = False
    prefix: str = ""

    def __post_init__(self) -> None:
        if self.tokens and self.words:
            raise OptionError("give `tokens` or `words`, not both")
        if self.groups and not self.words:
            raise OptionError("`group` says which rows make a sentence for `words`; add that")
        if not isinstance(self.prefix, str) or not self.prefix.isprintable():
            raise OptionError(f"`prefix` must be printable text, not {self.prefix!r}")

    @property
    def projection(self) -> Projection:
        return Projection(tuple(("group", name) for name in self.groups), whole_rows=not self.tokens)


@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    """All that decides an output's bytes, apart from the input and the models."""

    reading: ReadOptions
    filters: FilterOptions
    rows: RowOptions
    has_minus: bool
    has_rejected: bool
    # These come from the pass that ranks the documents.
    found_cutoffs: tuple[float, ...] = ()
    last_kept: tuple[float, ...] = ()  # the `ranking` and the tie-breaker at which the best share ends
    # For `keep`, each file's rank among them all, as a fraction below 1.
    file_ranks: Mapping[str, float] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        filters, rows = self.filters, self.rows
        if filters.max_difference is not None and not self.has_minus:
            raise OptionError("`max_difference` compares two models; name the second with `minus`")
        if (rows.tokens or rows.words) and (self.has_minus or filters != FilterOptions()):
            unit = "token" if rows.tokens else "word"
            raise OptionError(
                f"`{unit}s` shows every {unit} under one model; "
                "leave out `minus`, `keep`, thresholds and buckets"
            )
        if self.has_rejected and not filters.drops_documents:
            raise OptionError("`rejected` keeps what a threshold drops; give `max_perplexity` or `keep`")

    @property
    def cutoffs(self) -> tuple[float, ...]:
        return self.filters.cutoffs or self.found_cutoffs

    @property
    def new_columns(self) -> list[str]:
        """What a document, a word or a token gains."""
        if self.rows.tokens:
            return ["word", "surprisal", "order", "oov", "logprob"]
        if self.rows.words:
            return ["position", *["word"] * (not self.rows.groups), "surprisal", "oov"]
        return [*(score_dtype(self.has_minus).names or ()), *["bucket"] * bool(self.cutoffs)]

    def ranking(self, scores: np.ndarray) -> np.ndarray:
        """The figure by which buckets and the best share go. Lower is better."""
        figures = scores[DIFFERENCE if self.has_minus else "perplexity"]
        return np.where(np.isnan(figures), np.inf, figures)  # Both models find such a document impossible.

    def tie_breakers(self, rows: Rows) -> np.ndarray:
        """What orders documents of equal scores: their lines' numbers, and then their files' ranks."""
        return rows.numbers + self.file_ranks.get(rows.block.source, 0.0)

    def passing(self, scores: np.ndarray, rows: Rows) -> np.ndarray:
        kept, filters = np.ones(len(scores), bool), self.filters
        if filters.min_perplexity is not None:
            kept &= scores["perplexity"] >= filters.min_perplexity
        if filters.max_perplexity is not None:
            kept &= scores["perplexity"] <= filters.max_perplexity
        if filters.max_difference is not None:
            kept &= scores[DIFFERENCE] <= filters.max_difference
        if self.last_kept:
            figures, (figure, tie) = self.ranking(scores), self.last_kept
            kept &= (figures < figure) | ((figures == figure) & (self.tie_breakers(rows) <= tie))
        return kept


def group_names(group: Any) -> tuple[str, ...]:
    return () if group is None else tuple(map(str, group if isinstance(group, list | tuple) else [group]))


def rising_pair(name: str, values: Any, least: float, most: float, example: str) -> tuple[float, ...]:
    """The option `name` as two floats, or as none if it was not given."""
    if values is None:
        return ()
    pair = tuple(values) if isinstance(values, list | tuple | np.ndarray) else ()
    are_numbers = len(pair) == 2 and all(isinstance(each, Real) for each in pair)
    if not (are_numbers and least <= pair[0] <= pair[1] <= most):
        within = " from 0 to 1" * (most == 1)
        raise OptionError(f"`{name}` takes two rising numbers{within}, such as {example}, not {values!r:.60}")
    return tuple(map(float, pair))
