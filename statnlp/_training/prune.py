"""Dropping the n-grams that a model will miss least, down to a threshold, a number or a file's size."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from statnlp._core.counting import take
from statnlp._core.mixing import protected
from statnlp._models.base import ModelData
from statnlp._models.files import Destination
from statnlp._models.trie import TrieScorer
from statnlp._runtime.columns import Column, chunks
from statnlp._runtime.lazy import lazy
from statnlp._runtime.machine import parse_budget
from statnlp._runtime.threads import ranges
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import BOS, EOS
from statnlp._training.convert import refuse_filler
from statnlp._training.expected_counts import CountedLevel, as_trie, counted, losses_of, normalised, refitted
from statnlp._trie.join import owners_of, raised
from statnlp._trie.trie import Level, ModelLevel, Span, Trie, local_offsets, spans
from statnlp._trie.walk import NOTHING, BackoffLookup, Step, Walk, subset
from statnlp.errors import OptionError, _warn, real_number, whole_number

METHODS = ("expected-counts", "stolcke")
# To keep the share f of the n-grams, earlier rounds keep these powers of f.
_EARLIER_ROUNDS = (0.5, 0.8)
_MOST_EARLIER_SHARE = 0.4  # A round that would keep more is slow, and gains next to nothing.
_FULL = 0.98  # A file that fills this much of `file_size` is not worth another guess.
_USUAL_NGRAM_BYTES, _SECANT_GUESSES = 16.0, 6
_HALF = 16  # bits of a float32


class Target(NamedTuple):
    """How far to prune. One of the three is given."""

    threshold: float | None
    size: int | None
    file_size: int | None

    @classmethod
    def checked(cls, threshold: float | None, size: int | None, file_size: int | str | None) -> "Target":
        if sum(each is not None for each in (threshold, size, file_size)) != 1:
            raise OptionError(
                "give one of `threshold`, such as 3e-8; `size`, the number of n-grams to keep; "
                "and `file_size`, such as 5M"
            )
        threshold = None if threshold is None else real_number("threshold", threshold, 0)
        if threshold is not None and threshold >= 1:
            _warn(f"a threshold of {threshold:g} drops nearly everything; usual ones are from 1e-9 to 1e-6")
        size = None if size is None else whole_number("size", size, 1)
        return cls(threshold, size, None if file_size is None else _bytes(file_size))


def _bytes(file_size: int | str) -> int:
    with suppress(OptionError):
        if "%" not in str(file_size) and not isinstance(file_size, bool):
            return parse_budget(file_size)
    raise OptionError(f"`file_size` must be a size with a unit, such as 500K, 5M or 2G, not {file_size!r}")


def checked_method(method: str | None, has_history_model: bool) -> str:
    if method is None:
        return "stolcke" if has_history_model else METHODS[0]
    if method not in METHODS:
        raise OptionError(f"`method` must be {' or '.join(map(repr, METHODS))}, not {method!r}")
    if has_history_model and method != "stolcke":
        raise OptionError('`history_model` is only for `method="stolcke"`; leave one of them out')
    return method


def pruned(
    model: ModelData,
    target: Target,
    method: str,
    history_model: ModelData | None,
    destination: Destination,
    workspace: Workspace,
) -> ModelData:
    scorer = model.scorer.as_backoff("pruned")
    for each in filter(None, (model, history_model)):
        refuse_filler(
            each, "used in pruning", "train it again with pruning by counts, or with another smoothing"
        )
    words, longer = scorer.ngram_counts[0], sum(scorer.ngram_counts[1:])
    if target.size is not None and target.size < words:
        raise OptionError(
            f"`size` is {target.size:,}, but pruning keeps all {words:,} unigrams; "
            "ask for more, or convert the model to a smaller vocabulary first"
        )
    trie = scorer.to_trie(workspace)
    floor = np.float32(math.log1p(target.threshold or 0))
    pruner: _Stolcke | _ExpectedCounts
    if method == "stolcke":
        pruner = _Stolcke(trie, history_model, float(floor), workspace)
    else:
        pruner = _ExpectedCounts(trie, workspace)

    def keeping(count: int) -> ModelData:
        """The model with this many n-grams besides its words."""
        threshold = target.threshold
        if threshold is None and count < longer:
            threshold = math.expm1(min(float(_ranked(pruner.losses, max(count, 1), workspace)[0]), 700))
        smaller = pruner.keeping(count) if count < longer else normalised(trie, workspace)
        notes = {"normalised": True, "prune_threshold": float(threshold or 0), "pruned_from": words + longer}
        return ModelData(TrieScorer(smaller), model.tokenizer, model.training | notes)

    if target.file_size is not None:
        return _filling(target.file_size, keeping, longer, partial(destination.measure, workspace=workspace))
    if target.size is not None:
        return keeping(target.size - words)
    if not floor:
        return keeping(longer)
    pieces = (piece for loss in pruner.losses for piece in chunks(loss))
    return keeping(sum(int(np.count_nonzero(piece >= floor)) for piece in pieces))


def _filling(
    limit: int, keeping: Callable[[int], ModelData], most: int, measure: Callable[[ModelData], int]
) -> ModelData:
    """The model that nearly fills `limit` bytes. Only writing tells a size, so each guess is written."""
    if (size := measure(keeping(0))) > limit:
        raise OptionError(
            f"`file_size` is {limit:,} bytes, but the words alone take {size:,} in this format; "
            "ask for more, choose a smaller format, or convert the model to a smaller vocabulary first"
        )
    low, high = 0, most + 1  # The first fits, and the second does not.
    count, slope, guesses = 0, _USUAL_NGRAM_BYTES, 0
    while high - low > 1:
        # The secant finds it in a few guesses, unless the size rises in steps. Halving always does.
        guess = count + round(((1 + _FULL) / 2 * limit - size) / slope) if slope > 0 else high
        if guesses >= _SECANT_GUESSES or guess <= low or (guess >= high and high <= most):
            guess = (low + high) // 2
        guess, guesses = min(guess, most), guesses + 1
        guess_bytes = measure(model := keeping(guess))
        count, size, slope = guess, guess_bytes, (guess_bytes - size) / (guess - count)
        if size > limit:
            high = count
        elif size < _FULL * limit and count < most:
            low = count
        else:
            return model
        del model  # The next one needs its memory.
    return keeping(low)


class _ExpectedCounts:
    """Cuts in a few rounds, and after each fits what is left to the whole model's expected counts."""

    def __init__(self, trie: Trie[ModelLevel], workspace: Workspace) -> None:
        self._trie, self._workspace = trie, workspace

    @lazy
    def _levels(self) -> list[CountedLevel]:
        return counted(self._trie, self._workspace)

    @lazy
    def losses(self) -> list[Column]:
        return self._protected_losses(self._levels)

    def keeping(self, count: int) -> Trie[ModelLevel]:
        levels, workspace, longer = self._levels, self._workspace, sum(self._trie.sizes[1:])
        shares = ((count / longer) ** power for power in _EARLIER_ROUNDS)
        rounds = [*(round(share * longer) for share in shares if 0 < share <= _MOST_EARLIER_SHARE), count]
        with workspace.progress.stage("Cutting and refitting", len(rounds)) as advance:
            for left in rounds:
                losses = self.losses if levels is self._levels else self._protected_losses(levels)
                kept = _costliest(losses, left, workspace)
                del losses
                levels = refitted(levels, kept, workspace)
                advance(1)
        return as_trie(levels, self._trie.vocabulary, workspace)

    def _protected_losses(self, levels: list[CountedLevel]) -> list[Column]:
        losses = losses_of(levels, self._workspace)
        _protect(losses, levels, [level.links for level in levels[1:]], 0, self._workspace)
        return losses


class _Stolcke:
    """Relative entropy (Stolcke 1998, "Entropy-based pruning of backoff language models")."""

    def __init__(
        self, trie: Trie[ModelLevel], history_model: ModelData | None, floor: float, workspace: Workspace
    ) -> None:
        self._trie, self._workspace, lookup = trie, workspace, None
        if history_model is not None:
            histories = history_model.scorer.as_backoff("a history model").to_trie(workspace)
            lookup = BackoffLookup(histories, trie.vocabulary, unknown_is_zero=False, workspace=workspace)
        self.losses = _stolcke_losses(trie, lookup, floor, workspace)

    def keeping(self, count: int) -> Trie[ModelLevel]:
        kept = _costliest(self.losses, count, self._workspace)
        return subset(self._trie, [np.ones(len(self._trie.vocabulary), bool), *kept], self._workspace)


def _stolcke_losses(
    trie: Trie[ModelLevel], history_lookup: BackoffLookup | None, floor: float, workspace: Workspace
) -> list[Column]:
    """From the bigrams up."""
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
        _protect(losses, trie.levels, links, floor, workspace)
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


def _protect(
    losses: list[Column], levels: Sequence[Level], links: list[Column], floor: float, workspace: Workspace
) -> None:
    """Raise each loss to the largest, from `floor` up, among the n-grams that need it."""
    for at in range(len(losses) - 1, 0, -1):
        losses[at - 1] = _raised_prefixes(losses[at - 1], levels[at + 1], losses[at], floor, workspace)
        losses[at - 1] = raised(workspace, losses[at - 1], links.pop(), losses[at], floor)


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


def _costliest(losses: list[Column], count: int, workspace: Workspace) -> list[Column]:
    """Flags for the `count` largest losses."""
    if not count:
        return [np.broadcast_to(False, len(loss)) for loss in losses]
    least, larger = _ranked(losses, count, workspace)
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
    return kept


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
