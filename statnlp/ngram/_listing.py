"""Models that list only some n-grams of their trie, as SRILM's files do.

A trie needs every suffix, and an ARPA file does not. An unlisted n-gram holds its backed-off probability and
no back-off weight, so it changes no score.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from statnlp._core.backing_off import any_flagged
from statnlp._core.routing import take
from statnlp._core.words import Words
from statnlp.ngram._trie import (
    Level,
    ModelLevel,
    Trie,
    local_offsets,
    search_tiers,
    spans,
    unigram_shape,
)
from statnlp.storage._columns import Column, index_dtype
from statnlp.storage._workspace import Workspace
from statnlp.text._vocabulary import EOS, WordTable, translation, united_vocabulary

L = TypeVar("L", bound=Level)

NO_CONTEXT = b"\0none"  # No text or file can hold this word, so the word after it has an empty context.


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
