"""A method and a cut-off for each order, over an open or a closed vocabulary, by SRILM's rules.

Unlike count pruning, a cut-off goes by the count that is smoothed, and leaves gamma as it was.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from statnlp._runtime.columns import Column
from statnlp._runtime.threads import ranges
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import BOS
from statnlp._trie.statistics import Statistics, count_of_counts
from statnlp.compat._srilm.listed import ListedTrie, listing, made_of
from statnlp.errors import InputError
from statnlp.smoothing._base import Discounting, Estimator, Histories, Parameters
from statnlp.smoothing._katz import discount_ratios
from statnlp.smoothing._modified_kneser_ney import estimate_discounts
from statnlp.smoothing._pipeline import Pruning, above, smooth

Kind = Literal["katz", "witten-bell", "absolute", "kneser-ney", "modified-kneser-ney", "additive"]


class Method(NamedTuple):
    """How one order is smoothed."""

    kind: Kind
    amount: float = 0  # Katz's threshold, the absolute discount, or what is added to each count
    least_count: int = 1
    interpolate: bool = False  # Katz and additive smoothing never do.
    discounts_from_raw_counts: bool = False  # for Kneser-Ney
    constants: Sequence[float] | None = None  # Katz's ratios or Kneser-Ney's discounts, if they are given

    @property
    def uses_adjusted(self) -> bool:
        return self.kind.endswith("kneser-ney")

    @property
    def most_dropped(self) -> int:
        """The largest count that is cut off, or that the discount leaves nothing of."""
        return max(self.least_count - 1, math.floor(self.amount) if self.kind == "absolute" else 0)


def smoothed_counts(statistics: Statistics, methods: Sequence[Method]) -> list[Column]:
    """For each order, the counts that its method works on."""
    return [
        statistics.adjusted()[depth] if method.uses_adjusted else statistics.counts[depth]
        for depth, method in enumerate(methods)
    ]


def estimated_constants(
    statistics: Statistics, methods: Sequence[Method], is_word: np.ndarray, order: int
) -> Sequence[float]:
    """The `constants` that an order's method takes from these counts."""
    method = methods[order - 1]
    counts = statistics.counts if method.discounts_from_raw_counts else smoothed_counts(statistics, methods)
    workspace, words = statistics.workspace, statistics.levels[order - 1].words
    n = count_of_counts(workspace, _only_of_words(workspace, counts[order - 1], words, is_word))
    return _constants(method, n, order)


def smooth_per_order(statistics: Statistics, methods: Sequence[Method], is_word: np.ndarray) -> ListedTrie:
    """The model, which uses `statistics` up. Only n-grams that pass their cut-off are listed.

    Nor are those with a token that fails `is_word`, as the unknown word does in a closed vocabulary.
    """
    workspace = statistics.workspace
    is_seen = not is_word[np.asarray(statistics.counts[0]) > 0].all()
    if all(method.uses_adjusted and not method.discounts_from_raw_counts for method in methods):
        statistics.adjusted(consume=True)
    counts, discountings = smoothed_counts(statistics, methods), []
    word_count = int(is_word.sum()) - 1
    for depth, (method, level) in enumerate(zip(methods, statistics.levels, strict=True)):
        raw = statistics.counts[depth] if method.discounts_from_raw_counts and method.uses_adjusted else None
        if is_seen:
            counts[depth] = _only_of_words(workspace, counts[depth], level.words, is_word)
            raw = raw if raw is None else _only_of_words(workspace, raw, level.words, is_word)
        n = count_of_counts(workspace, counts[depth] if raw is None else raw)
        discountings.append(_discounting(method, n, depth + 1, word_count))
    of_words = made_of(workspace, statistics.levels, is_word) if is_seen else [None] * len(methods)
    listed: list[Column] = [is_word]
    for method, column, flags in list(zip(methods, counts, of_words, strict=True))[1:]:
        listed.append(_passing(workspace, column, method.most_dropped, flags))
    statistics.use_counts(counts)
    del counts, of_words
    estimator = _PerOrder(tuple(discountings), tuple(method.most_dropped for method in methods), word_count)
    trie = smooth(statistics, estimator, {}, Pruning.from_option(None, len(methods)), consume=True)
    unigrams = np.asarray(trie.levels[0].logprob)
    unigrams[~is_word] = unigrams[BOS] = -np.inf
    return listing(trie, listed)


@dataclass(frozen=True)
class _PerOrder(Estimator):
    discountings: tuple[Discounting, ...]
    most_dropped: tuple[int, ...]
    word_count: int

    name = "per-order"
    _precision = np.float64

    def _smooth(self, histories: Histories, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        depth, counts = histories.order - 1, histories.counts
        lower = histories.lower if depth else np.full(len(counts), 1 / self.word_count)
        kept = above(counts, self.most_dropped[depth]) if self.most_dropped[depth] else None
        return self.discountings[depth].smooth(
            replace(histories, lower=lower, kept=kept, word_count=self.word_count), counts
        )


def _discounting(method: Method, n: Counter[int], order: int, word_count: int) -> Discounting:
    """`n` has the number of n-grams with each count."""
    amount, interpolate = method.amount, method.interpolate
    # To ask for no discount and no cut-off is to ask for maximum likelihood.
    cuts_off = method.least_count > 1
    if method.kind == "katz":
        ratios = _constants(method, n, order)
        discounts = [(1 - ratio) * r for r, ratio in enumerate(ratios, 1)]
        leaves_mass = (n[1] or method.constants) and (ratios or cuts_off)
        return Discounting([*discounts, 0], leaves_mass=bool(leaves_mass))
    if method.kind == "witten-bell":
        return Discounting(added_per_word=1, interpolate=interpolate)
    if method.kind == "additive":
        words = word_count + (order == 1)
        return Discounting([-amount], added=amount * words, leaves_mass=bool(amount or cuts_off))
    if method.kind == "absolute":
        discounts = [*range(1, math.ceil(amount)), amount]
        return Discounting(discounts, interpolate=interpolate, leaves_mass=bool(amount or cuts_off))
    return Discounting(_constants(method, n, order), interpolate=interpolate)


def _constants(method: Method, n: Counter[int], order: int) -> Sequence[float]:
    if method.constants is not None:
        return method.constants
    if method.kind == "katz":
        return discount_ratios(n, max((r - 1 for r in n if r - 1 <= method.amount), default=0) if n[1] else 0)
    return _kneser_ney_discounts(method.kind, n, order)


def _kneser_ney_discounts(kind: Kind, n: Counter[int], order: int) -> list[float]:
    is_modified = kind == "modified-kneser-ney"
    if lacking := [r for r in range(1, 5 if is_modified else 3) if not n[r]]:
        cause = f"no {order}-gram has a count of {lacking[0]}"
    elif not is_modified:
        return [n[1] / (n[1] + 2 * n[2])]
    elif discounts := estimate_discounts(n, allow_zero=True):
        return discounts
    else:
        cause = "one of them is negative"
    raise InputError(
        f"Kneser-Ney's discounts for order {order} cannot be estimated, as {cause}; "
        "give more text, or use Witten-Bell for that order"
    )


def _only_of_words(workspace: Workspace, counts: Column, words: Column, is_word: np.ndarray) -> Column:
    """The counts, with 0 for n-grams that do not end in a word."""
    jobs = ((counts[a:b], words[a:b], is_word) for a, b in ranges(len(counts), workspace.rows(16)))
    return workspace.collect(_zero_others, jobs, counts.dtype, len(counts))


def _zero_others(counts: Column, words: Column, is_word: np.ndarray) -> np.ndarray:
    return np.asarray(counts) * is_word.take(np.asarray(words))


def _passing(workspace: Workspace, counts: Column, most_dropped: int, flags: Column | None) -> Column:
    jobs = (
        (counts[a:b], most_dropped, None if flags is None else flags[a:b])
        for a, b in ranges(len(counts), workspace.rows(16))
    )
    return workspace.collect(_passes, jobs, bool, len(counts))


def _passes(counts: Column, most_dropped: int, flags: Column | None) -> np.ndarray:
    passes = above(np.asarray(counts), most_dropped)
    return passes if flags is None else passes & np.asarray(flags)
