"""Relative-entropy pruning (Stolcke 1998, "Entropy-based pruning of backoff language models")."""

import math
from collections.abc import Iterator
from functools import partial
from numbers import Real

import numpy as np

from statnlp._core.counting import take
from statnlp._core.mixing import protected
from statnlp._models.base import ModelData
from statnlp._models.trie import TrieScorer
from statnlp._runtime.columns import Column
from statnlp._runtime.threads import ranges
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import BOS, EOS
from statnlp._training.convert import refuse_filler
from statnlp._trie.join import owners_of, raised
from statnlp._trie.trie import Level, ModelLevel, Span, Trie, local_offsets, spans
from statnlp._trie.walk import NOTHING, BackoffLookup, Step, Walk, subset
from statnlp.errors import OptionError, _warn, whole_number

_HALF = 16  # bits of a float32


def pruned(
    model: ModelData,
    threshold: float | None,
    size: int | None,
    history_model: ModelData | None,
    workspace: Workspace,
) -> ModelData:
    scorer = model.scorer.as_backoff("pruned")
    for each in filter(None, (model, history_model)):
        refuse_filler(
            each, "used in pruning", "train it again with pruning by counts, or with another smoothing"
        )
    if size is not None and size < scorer.ngram_counts[0]:
        raise OptionError(
            f"`size` is {size:,}, but pruning keeps all {scorer.ngram_counts[0]:,} unigrams; "
            "ask for more, or convert the model to a smaller vocabulary first"
        )
    trie, history_lookup = scorer.to_trie(workspace), None
    if history_model is not None:
        histories = history_model.scorer.as_backoff("a history model").to_trie(workspace)
        history_lookup = BackoffLookup(histories, trie.vocabulary, unknown_is_zero=False, workspace=workspace)
    least = np.float32(math.log1p(threshold or 0))
    losses = _losses(trie, history_lookup, float(least), workspace)
    if size is None:
        kept = [
            workspace.collect(
                lambda piece: np.asarray(piece) >= least, _pieces(loss, workspace), bool, len(loss)
            )
            for loss in losses
        ]
    else:
        kept, least = _costliest(losses, size - len(trie.vocabulary), workspace)
        threshold = math.expm1(min(float(least), 700))
    del losses
    training = model.training | {"normalised": True, "prune_threshold": float(threshold or 0)}
    training["pruned_from"] = sum(trie.sizes)
    trie = subset(trie, [np.ones(len(trie.vocabulary), bool), *kept], workspace)
    return ModelData(TrieScorer(trie), model.tokenizer, training)


def check_target(threshold: float | None, size: int | None) -> None:
    if (threshold is None) == (size is None):
        raise OptionError("give one of `threshold`, such as 3e-8, and `size`, the number of n-grams to keep")
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold < math.inf):
        raise OptionError(f"`threshold` must be a number of at least 0, such as 3e-8, not {threshold!r}")
    if size is not None:
        whole_number("size", size, 1)
    if threshold is not None and threshold >= 1:
        _warn(f"a threshold of {threshold:g} drops nearly everything; usual ones are from 1e-9 to 1e-6")


def _losses(
    trie: Trie[ModelLevel], history_lookup: BackoffLookup | None, floor: float, workspace: Workspace
) -> list[Column]:
    """From the bigrams up, each n-gram's loss, or the largest from `floor` up among n-grams that need it."""
    walk = Walk(trie.levels[0], workspace, [history_lookup] if history_lookup else [])
    unigrams = np.array(trie.levels[0].logprob if history_lookup is None else history_lookup.unigrams())
    unigrams[BOS] = unigrams[EOS]  # As many sentences start as end.
    likelihood: Column = unigrams
    losses, links = [], []
    with workspace.progress.stage("Weighing n-grams", sum(trie.sizes[1:])) as advance:
        for depth, level in enumerate(trie.levels[1:], 1):
            if is_top := depth + 1 == trie.order:
                walk.components = []
            task = partial(_weigh, level, trie.levels[depth - 1].backoff, likelihood, is_top)
            outputs = [workspace.builder(np.float32, len(level)) for _ in range(2)]
            loss, likelihood = walk.climb(level, task, outputs, is_top, keeps_links=True)
            walk.ascend(level)
            losses.append(loss)
            links.append(walk.links)
            advance(len(level))
        del walk
        for at in range(len(losses) - 1, 0, -1):
            losses[at - 1] = _raised_prefixes(
                losses[at - 1], trie.levels[at + 1], losses[at], floor, workspace
            )
            losses[at - 1] = raised(workspace, losses[at - 1], links.pop(), losses[at], floor)
    return losses


def _weigh(
    level: ModelLevel, backoff: Column, history_likelihood: Column, is_top: bool, step: Step
) -> list[np.ndarray]:
    """The histories' masses, the n-grams' losses, and the log probability of each n-gram as a whole."""
    histories, ngrams = step.span
    logprob, before = np.asarray(level.logprob[ngrams]), np.asarray(history_likelihood[histories])
    sums = step.sums(logprob)
    masses = sums.masses(np.asarray(backoff[histories]))
    losses = sums.losses(masses, before, step.lower_logprob)
    if is_top:
        return [NOTHING, losses, NOTHING]
    last_word = step.looked_up[0].logprob if step.looked_up else logprob
    return [masses, losses, take(before, step.batch.owners) + last_word]


def _raised_prefixes(
    lower: Column, level: Level, losses: Column, floor: float, workspace: Workspace
) -> Column:
    def raise_span(span: Span) -> np.ndarray:
        owners = owners_of(local_offsets(level.offsets[span.offsets]))
        return protected(np.asarray(lower[span.histories]), owners, np.asarray(losses[span.ngrams]), floor)

    result = workspace.replacing(lower)
    for piece in workspace.map(raise_span, ((span,) for span in spans(level, workspace.rows()))):
        result.append(piece)
    return result.finish()


def _pieces(column: Column, workspace: Workspace) -> Iterator[tuple[Column]]:
    return ((column[start:stop],) for start, stop in ranges(len(column), workspace.rows(24)))


def _costliest(losses: list[Column], count: int, workspace: Workspace) -> tuple[list[Column], np.float32]:
    """Flags for the `count` largest losses, and the least of those."""
    if count >= sum(map(len, losses)):
        least, room = np.float32(0), count
    else:
        least, larger = _ranked(losses, max(count, 1), workspace)
        room = count - larger

    def compare(piece: Column) -> tuple[np.ndarray, np.ndarray]:
        return (values := np.asarray(piece)) > least, np.flatnonzero(values == least)

    kept = []
    for loss in losses:  # Lower orders win ties, since higher ones need them.
        column = workspace.builder(bool, len(loss))
        for flags, tied in workspace.map(compare, _pieces(loss, workspace)):
            flags[tied[:room]], room = True, max(0, room - len(tied))
            column.append(flags)
        kept.append(column.finish())
    return kept, least


def _ranked(losses: list[Column], rank: int, workspace: Workspace) -> tuple[np.float32, int]:
    """The `rank`-th largest loss, and how many are larger.

    Losses are never negative, so they sort as their bits do. One pass finds its high half, and one its low.
    """

    def high_halves(piece: Column) -> np.ndarray:
        return np.bincount(np.asarray(piece).view(np.uint32) >> _HALF)

    def low_halves(piece: Column) -> np.ndarray:
        values = np.asarray(piece).view(np.uint32)
        return np.bincount(values[values >> _HALF == bits].astype(np.uint16))

    bits = larger = 0
    for task in (high_halves, low_halves):
        counts = np.zeros(1 << _HALF, np.int64)
        for own in workspace.map(task, (job for loss in losses for job in _pieces(loss, workspace))):
            counts[: len(own)] += own
        half = len(counts) - 1 - int(counts[::-1].cumsum().searchsorted(rank - larger))
        bits, larger = bits << _HALF | half, larger + int(counts[half + 1 :].sum())
    return np.uint32(bits).view(np.float32), larger
