"""Models that list only some n-grams of their trie, and SRILM's rules for mixing and pruning them.

A trie needs every suffix, and an ARPA file does not. An unlisted n-gram holds its backed-off probability and
no back-off weight, so it changes no score. SRILM's rules count only the listed n-grams: a suffix may be
pruned while its n-gram stays, and back-off weights take each lower order to sum to 1.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from statnlp._core.counting import take
from statnlp._core.mixing import exp10
from statnlp._core.smoothing import any_flagged, log10, mass_sums
from statnlp._core.trie import spread
from statnlp._core.words import Words
from statnlp._runtime.columns import Column, index_dtype
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import BOS, EOS, WordTable, translation, united_vocabulary
from statnlp._training.mix import mixed_trie
from statnlp._trie.join import find_nodes
from statnlp._trie.statistics import suffix_links
from statnlp._trie.trie import (
    Branch,
    Level,
    ModelLevel,
    Span,
    Trie,
    branches,
    local_offsets,
    model_view,
    search_tiers,
    spans,
    unigram_shape,
)
from statnlp._trie.walk import batch_rows

L = TypeVar("L", bound=Level)

NO_CONTEXT = b"\0none"  # No text or file can hold this word, so the word after it has an empty context.

_ROUNDING = 3e-6  # Seven-digit logarithms can make a sum miss 1 by this much.
_NOTHING = 1e-90


@dataclass(kw_only=True)
class ListedLevel(ModelLevel):
    listed: Column  # bool


ListedTrie = Trie[ListedLevel]


def listing(trie: Trie[ModelLevel], listed: Sequence[Column]) -> ListedTrie:
    levels = [
        ListedLevel(level.offsets, level.words, level.logprob, level.backoff, level.tiers, listed=flags)
        for level, flags in zip(trie.levels, listed, strict=True)
    ]
    return Trie(trie.vocabulary, levels)


def all_but(size: int, nodes: np.ndarray | None = None) -> np.ndarray:
    """Flags that are set except at `nodes`. Without those they take no memory."""
    if nodes is None or not len(nodes):
        return np.broadcast_to(True, size)
    flags = np.ones(size, bool)
    flags[nodes] = False
    return flags


def with_prefixes(
    workspace: Workspace, levels: Sequence[Level], flags: Sequence[Column]
) -> tuple[list[Column], list[Column]]:
    """The flags, also set for every prefix of a flagged n-gram, and which n-grams are such prefixes."""
    closed, prefixes = [flags[-1]], [np.empty(0, bool)]
    for level, own in zip(levels[:0:-1], flags[-2::-1], strict=True):
        either, extended = workspace.builder(bool, len(own)), workspace.builder(bool, len(own))
        jobs = (
            (level.offsets[span.offsets], closed[0][span.ngrams], own[span.histories])
            for span in spans(level, workspace.rows(16))
        )
        for first, second in workspace.map(_flag_histories, jobs):
            either.append(first)
            extended.append(second)
        closed, prefixes = [either.finish(), *closed], [extended.finish(), *prefixes]  # type: ignore[list-item]
    return closed, prefixes  # type: ignore[return-value]


def _flag_histories(offsets: Column, flags: Column, own: Column) -> tuple[np.ndarray, np.ndarray]:
    extended = any_flagged(np.ascontiguousarray(flags), local_offsets(offsets))
    return extended | np.asarray(own), extended


def made_of(workspace: Workspace, levels: Sequence[Level], allowed: np.ndarray) -> list[Column]:
    """For each order, which n-grams have only `allowed` words."""
    flags: list[Column] = [allowed]
    for level in levels[1:]:
        jobs = (
            (level.offsets[span.offsets], level.words[span.ngrams], flags[-1][span.histories], allowed)
            for span in spans(level, workspace.rows(16))
        )
        flags.append(workspace.collect(_is_made_of, jobs, bool, len(level)))
    return flags


def _is_made_of(offsets: Column, words: Column, histories: Column, allowed: np.ndarray) -> np.ndarray:
    return np.asarray(histories).repeat(np.diff(local_offsets(offsets))) & allowed.take(np.asarray(words))


def with_only(workspace: Workspace, trie: Trie[L], allowed: np.ndarray) -> Trie[L]:
    """The trie without the other words and their n-grams. Such a marker stays, but only as a unigram."""
    if allowed.all():
        return trie
    flags = made_of(workspace, trie.levels, allowed)
    flags[0] = stays = allowed | (np.arange(len(allowed)) <= EOS)
    vocabulary = WordTable(trie.vocabulary.words.take(np.flatnonzero(stays).astype(np.uint32)))
    new_ids = np.cumsum(stays, dtype=np.uint32) - np.uint32(1)
    levels = []
    for depth, level in enumerate(trie.levels):
        columns: dict[str, Any] = {
            name: _selected(workspace, column, flags[depth], new_ids if name == "words" else None)
            for name, column in vars(level).items()
            if name not in ("offsets", "tiers") and len(column)
        }
        if depth:
            columns["offsets"] = _selected_offsets(workspace, level, flags[depth - 1], flags[depth])
        else:
            columns["offsets"], columns["words"] = unigram_shape(len(vocabulary))
        levels.append(replace(level, **columns))
    return _searchable(workspace, Trie(vocabulary, levels))


def _selected(workspace: Workspace, column: Column, flags: Column, new_ids: np.ndarray | None) -> Column:
    step = workspace.rows(16)
    jobs = ((column[at : at + step], flags[at : at + step], new_ids) for at in range(0, len(column), step))
    return workspace.collect(_select, jobs, column.dtype, len(column))


def _select(column: Column, flags: Column, new_ids: np.ndarray | None) -> np.ndarray:
    chosen = np.asarray(column).compress(np.asarray(flags))
    return chosen if new_ids is None else take(new_ids, chosen)


def _selected_offsets(workspace: Workspace, level: Level, histories: Column, flags: Column) -> Column:
    offsets, size = workspace.builder(index_dtype(len(level)), level.histories + 1), 0
    offsets.append(np.zeros(1, np.uint32))
    for span in spans(level, workspace.rows(16)):
        below = np.append(np.uint32(0), np.cumsum(np.asarray(flags[span.ngrams]), dtype=np.uint32))
        ends = local_offsets(level.offsets[span.offsets])[1:]
        offsets.append(below[ends[np.asarray(histories[span.histories])]], size)
        size += int(below[-1])
    return offsets.finish()


def with_words(workspace: Workspace, trie: ListedTrie, words: Words) -> ListedTrie:
    """The model with more words, which are unlisted and have probability zero."""
    vocabulary = united_vocabulary([trie.vocabulary, WordTable(words)])
    if len(vocabulary) == len(trie.vocabulary):
        return trie
    new_ids, unigrams = translation(trie.vocabulary, vocabulary)[0], trie.levels[0]

    def placed(column: Column, others: Any) -> np.ndarray:
        values = np.full(len(vocabulary), others, column.dtype)
        values[new_ids] = column
        return values

    backoff = placed(unigrams.backoff, 0) if trie.order > 1 else unigrams.backoff
    logprob, listed = placed(unigrams.logprob, -np.inf), placed(unigrams.listed, False)
    levels = [ListedLevel(*unigram_shape(len(vocabulary)), logprob, backoff, listed=listed)]
    levels += [replace(level, words=take(new_ids, np.asarray(level.words))) for level in trie.levels[1:]]
    if trie.order > 1:
        offsets = np.asarray(levels[1].offsets)
        levels[1].offsets = offsets[new_ids.searchsorted(np.arange(len(vocabulary) + 1))]
    return _searchable(workspace, Trie(vocabulary, levels))


def with_swapped(workspace: Workspace, trie: ListedTrie, first: int, second: int) -> ListedTrie:
    """The model in which two words have changed places, in memory."""
    new_ids = np.arange(len(trie.vocabulary), dtype=np.uint32)
    new_ids[[first, second]] = second, first
    levels, new_nodes = [], np.zeros(1, np.intp)  # of the order below
    for level in trie.levels:
        histories = new_nodes.repeat(np.diff(np.asarray(level.offsets)).astype(np.intp))
        words = new_ids[np.asarray(level.words)]
        old = np.lexsort((words, histories))
        offsets = histories[old].searchsorted(np.arange(len(new_nodes) + 1)).astype(index_dtype(len(old)))
        logprob, listed = np.asarray(level.logprob)[old], np.asarray(level.listed)[old]
        backoff = np.asarray(level.backoff)[old] if len(level.backoff) else level.backoff
        levels.append(ListedLevel(offsets, words[old], logprob, backoff, listed=listed))
        new_nodes = old.argsort(kind="stable")
    return _searchable(workspace, Trie(trie.vocabulary, levels))


def _searchable(workspace: Workspace, trie: Trie[L]) -> Trie[L]:
    for level in trie.levels[1:]:
        if isinstance(level, ModelLevel):
            level.tiers = search_tiers(level.words, len(trie.vocabulary), workspace)
    return trie


class _LossTerms(NamedTuple):
    """Some histories of one order, and the n-grams after them."""

    span: Span
    offsets: np.ndarray
    listed: np.ndarray
    p: np.ndarray  # P(w|h)
    q: np.ndarray  # P(w|h')

    def left(self) -> tuple[np.ndarray, np.ndarray]:
        """For each history, what its listed n-grams leave of P(w|h) and of P(w|h')."""
        x, y = (1 - mass_sums(values * self.listed, self.offsets) for values in (self.p, self.q))
        return x, y

    def each(self, values: np.ndarray) -> np.ndarray:
        """Each history's value, for each of its n-grams."""
        return spread(values, self.offsets)


class Editor:
    """Changes a copy of a model, in memory. Its trie keeps its shape: a dropped n-gram is only unlisted."""

    def __init__(self, trie: ListedTrie, workspace: Workspace) -> None:
        self._workspace = workspace
        self._levels = [
            replace(
                level,
                logprob=np.array(level.logprob),
                backoff=np.array(level.backoff),
                listed=np.array(level.listed),
            )
            for level in trie.levels
        ]
        self._links = suffix_links(workspace, list(self._levels), lambda _: None)
        self.trie = Trie(trie.vocabulary, self._levels)

    def renormalise(self) -> None:
        self._share_leftover()
        for depth in range(1, len(self._levels)):
            self._each_batch(depth, self._reweigh)

    def prune(self, threshold: float, least_order: int = 2, history_model: ListedTrie | None = None) -> None:
        """Drop the n-grams whose loss alone would raise perplexity by less than this share (Stolcke 1998).

        A `history_model` says how likely each history is, in place of the model itself (Chelba et al. 2010).
        """
        least_gain = math.log10(1 + threshold)
        self._list([level.listed for level in self._levels])
        logprobs: Iterator[np.ndarray] = (np.asarray(level.logprob) for level in self._levels)
        if history_model is not None:
            logprobs = _logprobs_under(history_model, self.trie, self._workspace)
        likelihood = next(logprobs).copy()  # of each history as a whole
        likelihood[BOS] = likelihood[EOS]
        kept = [self._levels[0].listed]
        for depth, level in enumerate(self._levels[1:], 1):
            is_pruned = depth + 1 >= least_order
            kept.append(self._worth_keeping(depth, likelihood, least_gain) if is_pruned else level.listed)
            if level is not self._levels[-1]:
                likelihood = spread(likelihood, np.asarray(level.offsets)) + next(logprobs)
        self._list(kept)
        self.renormalise()

    def prune_low_probabilities(self, least_order: int = 2) -> None:
        """Drop, from the bigrams up, the n-grams that are less probable than backing off would make them."""
        self._share_leftover()
        for depth in range(1, len(self._levels)):
            self._each_batch(depth, self._drop_low if depth + 1 >= least_order else self._reweigh)

    def _list(self, flags: Sequence[Column]) -> None:
        """List these n-grams and their prefixes."""
        closed = with_prefixes(self._workspace, self._levels, flags)[0]
        for level, listed in zip(self._levels, closed, strict=True):
            level.listed = np.asarray(listed)

    def _each_batch(self, depth: int, task: Callable[[int, _LossTerms], None]) -> None:
        level, lower = self._levels[depth], np.asarray(self._levels[depth - 1].logprob)

        def run(span: Span) -> None:
            p = exp10(np.asarray(level.logprob[span.ngrams]))
            q = exp10(take(lower, np.asarray(self._links[depth][span.ngrams])))
            offsets = local_offsets(level.offsets[span.offsets])
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                task(depth, _LossTerms(span, offsets, np.asarray(level.listed[span.ngrams]), p, q))

        list(self._workspace.map(run, ((span,) for span in spans(level, batch_rows(self._workspace)))))

    def _share_leftover(self) -> None:
        """What the unigrams leave goes equally to the words without probability, or else to all."""
        unigrams = self._levels[0]
        words = np.array(unigrams.listed)
        words[BOS] = False
        probability = exp10(np.asarray(unigrams.logprob)) * words
        if (left := 1 - probability.sum()) > _ROUNDING and words.any():
            heirs = zero if (zero := words & (probability < _NOTHING)).any() else words
            unigrams.logprob = log10(probability + heirs * (left / heirs.sum()))

    def _reweigh(self, depth: int, terms: _LossTerms) -> None:
        """Give histories the weights that make them sum to 1, and unlisted n-grams what those imply."""
        logprob = np.asarray(self._levels[depth].logprob)[terms.span.ngrams]
        backoff = np.asarray(self._levels[depth - 1].backoff)[terms.span.histories]
        x, y = terms.left()
        has_others = y > np.where(x > _ROUNDING, _ROUNDING / 10, _ROUNDING)
        weights = np.where(has_others, np.maximum(x, 0) / y, 1)
        backoff[:] = log10(weights)
        if (to_scale := (~has_others | (x < 0)) & (abs(x) > _ROUNDING) & (x < 1)).any():
            logprob -= terms.each(log10(np.where(to_scale, 1 - x, 1)))
        if not terms.listed.all():
            np.copyto(logprob, log10(terms.each(weights) * terms.q), where=~terms.listed)

    def _drop_low(self, depth: int, terms: _LossTerms) -> None:
        x, y = terms.left()
        is_low = terms.p < terms.each(np.where(y > _ROUNDING, x / y, 0)) * terms.q * (1 - _ROUNDING)
        terms.listed[is_low] = False
        self._reweigh(depth, terms)

    def _worth_keeping(self, depth: int, before: np.ndarray, least: float) -> np.ndarray:
        """Flags for one order. `before` has the log probability of each history as a whole."""
        level, backoff = self._levels[depth], np.asarray(self._levels[depth - 1].backoff)
        kept = np.empty(len(level), bool)

        def weigh(_: int, terms: _LossTerms) -> None:
            (histories, ngrams), p, q = terms.span, terms.p, terms.q
            x, y = (terms.each(np.maximum(left, 0)) for left in terms.left())
            log_weight, history = np.log10((x + p) / (y + q)), terms.each(before[histories])
            own = np.where(p > 0, p * (np.log10(q / p) + log_weight), 0)
            others = np.where(x > _ROUNDING / 10, x * (log_weight - terms.each(backoff[histories])), 0)
            kept[ngrams] = terms.listed & (-exp10(history) * (own + others) >= least)

        self._each_batch(depth, weigh)
        return kept


def _logprobs_under(model: ListedTrie, trie: ListedTrie, workspace: Workspace) -> Iterator[np.ndarray]:
    """For each order of `trie`, what `model` gives the last word of each n-gram after the others."""
    model = with_words(
        workspace, with_words(workspace, model, trie.vocabulary.words), Words(NO_CONTEXT + b"\n")
    )
    view, index = model_view(model), model.vocabulary.index  # type: ignore[arg-type]
    new_ids, no_context = index.find_all(trie.vocabulary.words), index.find(NO_CONTEXT)

    def score(branch: Branch) -> np.ndarray:
        rows = np.insert(new_ids[branch.rows()], 0, no_context, axis=1)
        return view.score(rows.ravel())[0].reshape(rows.shape)[:, -1].astype(np.float32)

    for order in range(1, trie.order + 1):
        jobs = ((branch,) for branch in branches(trie.levels[:order], batch_rows(workspace)))
        yield np.concatenate([np.empty(0, np.float32), *workspace.map(score, jobs)])


def with_shared_words(tries: Sequence[ListedTrie], workspace: Workspace) -> list[ListedTrie]:
    """The models over one vocabulary. Each gives zero to a word that it lacked, and backs off after it."""
    words = united_vocabulary([trie.vocabulary for trie in tries]).words
    return [with_words(workspace, trie, words) for trie in tries]


def mixed(tries: Sequence[ListedTrie], weights: np.ndarray, workspace: Workspace) -> ListedTrie:
    """All that the models list, at the weighted sum of their probabilities. They share a vocabulary."""
    union = mixed_trie(tries, weights, workspace)  # type: ignore[arg-type]
    listed = [np.zeros(size, bool) for size in union.sizes]
    for trie in tries:
        listed[0] |= trie.levels[0].listed
        nodes = np.arange(len(trie.vocabulary), dtype=np.uint32)
        for flags, level, asked in zip(listed[1:], trie.levels[1:], union.levels[1:], strict=False):
            nodes = np.asarray(find_nodes(workspace, level, asked, nodes))
            flags |= np.append(level.listed, False).take(nodes, mode="clip")
    shares = (w * exp10(np.asarray(t.levels[0].logprob)) for w, t in zip(weights, tries, strict=True))
    union.levels[0].logprob = log10(sum(shares))  # type: ignore[arg-type]  # The mixer scales them to sum to 1.
    editor = Editor(listing(union, listed), workspace)
    editor.renormalise()
    return editor.trie
