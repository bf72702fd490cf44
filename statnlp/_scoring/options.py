"""What `score_files` is asked to compute and keep."""

import math
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from statnlp._scoring.evaluate import DIFFERENCE, score_dtype
from statnlp._text.files import Projection, ReadOptions
from statnlp._text.tables.rows import Rows
from statnlp.errors import OptionError

BUCKETS = ("head", "middle", "tail")


@dataclass(frozen=True)
class Request:
    reading: ReadOptions
    has_minus: bool
    limits: tuple[tuple[str, float, float], ...]  # a figure's name, and its lowest and highest values to keep
    keeps_rejected: bool
    shares: tuple[float, ...]  # of the documents up to the end of the head and of the middle
    cutoffs: tuple[float, ...]  # the highest `ranking` of those two
    keep: float | None  # the best share
    tokens: bool
    words: bool
    groups: tuple[str, ...]
    prefix: str
    as_json: bool
    header: bool
    last_kept: tuple[float, ...] = ()  # the `ranking` and the tie-breaker at which the best share ends

    @property
    def filters(self) -> bool:
        return bool(self.limits or self.keep)

    @property
    def needs_ranking(self) -> bool:
        return bool(self.shares or self.keep)

    @property
    def new_columns(self) -> list[str]:
        """What a document or a word gains."""
        if self.words:
            return ["position", *["word"] * (not self.groups), "surprisal", "oov"]
        return [*(score_dtype(self.has_minus).names or ()), *["bucket"] * bool(self.cutoffs)]

    @property
    def wanted(self) -> Projection:
        return Projection(tuple(("--group", name) for name in self.groups), whole_rows=not self.tokens)

    def ranking(self, scores: np.ndarray) -> np.ndarray:
        """The figure by which buckets and the best share go. Lower is better."""
        figures = scores[DIFFERENCE if self.has_minus else "perplexity"]
        return np.where(np.isnan(figures), np.inf, figures)  # Both models find such a document impossible.

    def passing(self, scores: np.ndarray, rows: Rows) -> np.ndarray:
        kept = np.ones(len(scores), bool)
        for name, low, high in self.limits:
            kept &= (low <= scores[name]) & (scores[name] <= high)
        if self.last_kept:
            figures, (figure, tie) = self.ranking(scores), self.last_kept
            kept &= (figures < figure) | ((figures == figure) & (tie_breakers(rows) <= tie))
        return kept


def tie_breakers(rows: Rows) -> np.ndarray:
    """What orders documents of equal scores: the line's number, plus a fraction that tells files apart."""
    return rows.numbers + zlib.crc32(os.fsencode(os.path.normpath(rows.block.source))) / 2**32


class FilterOptions(NamedTuple):
    """The arguments of `score_files` that say what to keep and write."""

    min_perplexity: float | None = None
    max_perplexity: float | None = None
    max_difference: float | None = None
    keep: float | None = None
    buckets: Sequence[float] | None = None
    cutoffs: Sequence[float] | None = None
    tokens: bool = False
    words: bool = False
    group: Any = None
    json: bool = False
    header: bool = False
    prefix: str = ""

    def request(self, reading: ReadOptions, has_minus: bool, keeps_rejected: bool) -> Request:
        limits, groups = self._limits(has_minus), group_names(self.group)
        shares = _pair("buckets", self.buckets, 0, 1, "0.3,0.6")
        lowest, example = (-math.inf, "-0.5,0.5") if has_minus else (0, "250,600")
        cutoffs, keep = _pair("cutoffs", self.cutoffs, lowest, math.inf, example), self.keep
        if keep is not None and (isinstance(keep, bool) or not isinstance(keep, Real) or not 0 < keep <= 1):
            raise OptionError(f"--keep takes a share above 0 and up to 1, such as 0.05, not {keep!r:.60}")
        if self.tokens and self.words:
            raise OptionError("give --tokens or --words, not both")
        if (self.tokens or self.words) and (limits or keep or has_minus or shares or cutoffs):
            unit = "token" if self.tokens else "word"
            raise OptionError(
                f"--{unit}s shows every {unit} under one model; "
                "leave out --minus, --keep, thresholds and buckets"
            )
        if groups and not self.words:
            raise OptionError("--group says which rows make a sentence for --words; add that")
        if shares and cutoffs:
            raise OptionError("--buckets finds the cut-offs that --cutoffs gives; leave one out")
        if keeps_rejected and not (limits or keep):
            raise OptionError("--rejected keeps what a threshold drops; give --max-perplexity or --keep")
        if not isinstance(self.prefix, str) or not self.prefix.isprintable():
            raise OptionError(f"prefix must be printable text, not {self.prefix!r}")
        return Request(
            reading=reading,
            has_minus=has_minus,
            limits=limits,
            keeps_rejected=keeps_rejected,
            shares=shares,
            cutoffs=cutoffs,
            keep=None if keep is None else float(keep),
            tokens=self.tokens,
            words=self.words,
            groups=groups,
            prefix=self.prefix,
            as_json=self.json,
            header=self.header,
        )

    def _limits(self, has_minus: bool) -> tuple[tuple[str, float, float], ...]:
        for name in ("min_perplexity", "max_perplexity", "max_difference"):
            value = getattr(self, name)
            if value is not None and (not isinstance(value, Real) or math.isnan(value)):
                raise OptionError(f"{name} must be a number, not {value!r}")
        limits, lowest, highest = [], self.min_perplexity, self.max_perplexity
        if lowest is not None or highest is not None:
            low, high = -math.inf if lowest is None else lowest, math.inf if highest is None else highest
            if low > high:
                raise OptionError(
                    f"no perplexity is at least {low:g} and at most {high:g}; swap the two limits"
                )
            limits.append(("perplexity", float(low), float(high)))
        if self.max_difference is not None:
            if not has_minus:
                raise OptionError(
                    "--max-difference compares two models; name the second with --minus (minus=)"
                )
            limits.append((DIFFERENCE, -math.inf, float(self.max_difference)))
        return tuple(limits)


def group_names(group: Any) -> tuple[str, ...]:
    return () if group is None else tuple(map(str, group if isinstance(group, list | tuple) else [group]))


def _pair(name: str, values: Any, least: float, most: float, example: str) -> tuple[float, ...]:
    if values is None:
        return ()
    pair = tuple(values) if isinstance(values, list | tuple | np.ndarray) else ()
    if not (
        len(pair) == 2
        and all(isinstance(each, Real) for each in pair)
        and least <= pair[0] <= pair[1] <= most
    ):
        within = " from 0 to 1" * (most == 1)
        raise OptionError(f"--{name} takes two rising numbers{within}, such as {example}, not {values!r:.60}")
    return tuple(map(float, pair))
