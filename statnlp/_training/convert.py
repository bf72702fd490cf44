"""A model with a lower order, other words or another layout, within a memory budget."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from statnlp._core.words import Words
from statnlp._models.base import UNK_SHARE, BackoffScorer, ModelData, Scorer
from statnlp._models.binary import Compact
from statnlp._models.classes import CacheScorer, ClassMixture
from statnlp._models.compact import CompactScorer
from statnlp._models.files import Destination
from statnlp._models.kenlm.model import KenlmScorer
from statnlp._models.trie import PackedScorer, TrieScorer
from statnlp._runtime.machine import HUGE_PAGE, release_freed_memory
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import EOS, MARKERS, NO_WORD, WordTable
from statnlp._training.add_words import AddedWords, read_added_words, with_words
from statnlp._trie.tokens import WordLimits, WordOptions, estimated_union, model_bytes
from statnlp._trie.trie import ModelLevel, Trie, has_unknown_ngrams, widest_history
from statnlp._trie.walk import MASS, Step, Walk, row_bytes, subset, unigram_sum, without_words
from statnlp.errors import InputError, OptionError, _warn, whole_number
from statnlp.smoothing._registry import ESTIMATORS

_KEPT_WORD_BYTES = 16  # an offset, a new id, and its share of a unigram column
_INDEX_WORD_BYTES = 24
_UNITING_WORD_BYTES, _UNITING_TEXT_COPIES = 100, 3
# What unpacking takes for each n-gram, beside the file
_PACKED_BYTES, _KENLM_TRIE_BYTES, _KENLM_PROBING_BYTES = 32, 64, 160
_MOST_WINDOWS = 256  # An exchange keeps a count for each pair of a window and a batch.
_WINDOW_NGRAM_BYTES = 24
_ROUNDING = 1e-5


def converted(
    model: ModelData,
    order: int | None,
    words: WordOptions,
    normalise: bool,
    workspace: Workspace,
    add_words: AddedWords | None = None,
) -> ModelData:
    if not normalise and all(option is None for option in (order, *words, add_words)):
        model.scorer.check()
        return model
    scorer = model.scorer.as_backoff("cut down or normalised" if add_words is None else "given words")
    order = None if order is None else whole_number("order", order, 1, scorer.order)
    if order not in (None, scorer.order):
        refuse_filler(model, "cut to a lower order", f"train it again with `order={order}`")
    if words.vocab_size is not None and (words.vocab is not None or words.lexicon is not None):
        raise OptionError(
            f"give only one of `{'lexicon' if words.vocab is None else 'vocab'}` and `vocab_size`"
        )
    if add_words is not None:
        refuse_filler(model, "given words", "train it again with them in `vocab`")
    added = {} if add_words is None else read_added_words(add_words, model.tokenizer, workspace)
    limits = words.limits(model.tokenizer, workspace)
    trie = (
        scorer.to_trie(workspace) if limits.listed is None else scorer.trie_of_words(limits.listed, workspace)
    )
    allowed, training = _allowed_words(trie, limits), model.training
    if added and abs(unigram_sum(np.asarray(trie.levels[0].logprob)) - 1) > _ROUNDING:
        normalise = True  # or the added words would miss their probabilities
    if normalise or order not in (None, trie.order) or allowed.sum() < scorer.ngram_counts[0]:
        kept = without_words(trie, allowed, order, workspace)
        trie, training = subset(trie, kept, workspace), training | {"normalised": True}
    if added:
        trie, training = with_words(trie, added, workspace), training | {"normalised": True}
    if limits.listed is not None and scorer.has_words:
        _report_lacking(limits.listed, trie.vocabulary)
    if not allowed.all():  # A share that was derived from the words does not outlive them.
        training = {key: value for key, value in training.items() if key != UNK_SHARE}
    return ModelData(TrieScorer(trie), model.tokenizer, training)


def refuse_filler(model: ModelData, action: str, remedy: str) -> None:
    if model.filler_order:
        raise OptionError(
            f"a model whose lower orders are placeholders, as with mle or laplace, cannot be {action}; "
            f"{remedy}"
        )


def _allowed_words(trie: Trie[ModelLevel], limits: WordLimits) -> np.ndarray:
    allowed = np.full(len(trie.vocabulary), limits.listed is None and limits.vocab_size is None)
    allowed[: EOS + 1] = True
    if limits.listed is not None:
        ids = trie.vocabulary.index.find_all(limits.listed)
        allowed[ids[ids != NO_WORD]] = True
        if not allowed[EOS + 1 :].any():
            raise InputError("the model has none of the listed words; check their spelling and letter case")
    if limits.vocab_size is not None:
        ranked = np.argsort(-np.asarray(trie.levels[0].logprob)[EOS + 1 :], kind="stable")
        allowed[EOS + 1 + ranked[: limits.vocab_size]] = True
    return allowed


def _report_lacking(listed: Words, vocabulary: WordTable) -> None:
    if len(lacking := np.flatnonzero(vocabulary.index.find_all(listed) == NO_WORD)):
        _warn(
            f"the model lacks {len(lacking):,} of the {len(listed) - len(MARKERS):,} listed words, such as "
            f"{WordTable(listed).word(int(lacking[0]))!r}; `add_words` adds words"
        )


def advise_training(destination: Destination, model: ModelData) -> None:
    """Say so if a model that is being converted would be smaller if it were trained again."""
    scorer, name = model.scorer, model.training.get("smoothing")
    if isinstance(scorer, ClassMixture | CacheScorer):
        scorer = scorer.components[0].scorer  # the word model
    if not (isinstance(destination.format, Compact) and isinstance(scorer, BackoffScorer)):
        return
    if isinstance(scorer, CompactScorer) and scorer.model.has_parts:
        if destination.saving.bits is not None:
            _warn("this model is in the smallest form, which is exact; `bits` usually enlarges it")
        return
    if "prune_threshold" in model.training:
        return
    advice = 'training it with `format="compact"` and no `bits` would give the smallest form, which is exact'
    if name is None:
        _warn(f"if this is a Kneser-Ney or other interpolated model and you have its text, {advice}")
    elif _is_interpolated(model.training):
        _warn(f"this {name} model does not hold its counts; {advice}")


def _is_interpolated(training: dict[str, Any]) -> bool:
    parameters = training.get("parameters")
    if isinstance(parameters, dict) and parameters.get("backoff"):
        return False
    return any(kind.name == training["smoothing"] and kind()._gives_parts for kind in ESTIMATORS.values())


@dataclass(frozen=True)
class SumErrors:
    """How far the probabilities after each history are from summing to 1."""

    histories: int
    largest_sum_error: float
    mean_sum_error: float
    worst_history: tuple[str, ...]
    worst_sum: float


def sum_errors(trie: Trie[ModelLevel], workspace: Workspace) -> SumErrors:
    """Over the empty history and each n-gram below the top order that does not end a sentence.

    Any other history has the sum of its longest suffix among those.
    """
    worst = unigram_sum(np.asarray(trie.levels[0].logprob)) - 1
    count, total, worst_depth, worst_node = 1, abs(worst), -1, 0
    trie = trie.with_columns(np.asarray)  # Histories without n-grams count too, which takes whole levels.
    walk = Walk(trie.levels[0], workspace)
    with workspace.progress.stage("Checking sums", sum(trie.sizes[1:])) as advance:
        for depth, (lower, level) in enumerate(pairwise(trie.levels)):
            walk.climb(level, partial(_masses, lower, level), [], is_last=depth + 2 == trie.order)
            walk.masses = masses = np.asarray(walk.masses)
            usable = np.asarray(lower.words) != EOS
            errors = np.abs(masses.view(MASS)["excess"])
            errors[~usable] = 0
            count, total = count + int(np.count_nonzero(usable)), total + float(errors.sum(dtype=np.float64))
            if errors.max(initial=0) > abs(worst):
                worst_depth, worst_node = depth, int(errors.argmax())
                worst = float(masses.view(MASS)["excess"][worst_node])
            walk.ascend(level)
            advance(len(level))
    return SumErrors(count, abs(worst), total / count, _decoded(trie, worst_depth, worst_node), 1 + worst)


def _masses(lower: ModelLevel, level: ModelLevel, step: Step) -> list[np.ndarray]:
    sums = step.sums(np.asarray(level.logprob[step.span.ngrams]))
    return [sums.masses(np.asarray(lower.backoff[step.span.histories]))]


def _decoded(trie: Trie[ModelLevel], depth: int, node: int) -> tuple[str, ...]:
    words = []
    for level in reversed(trie.levels[: depth + 1]):
        words.append(trie.vocabulary.word(int(np.asarray(level.words)[node])))
        node = int(np.asarray(level.offsets).searchsorted(node, "right")) - 1
    return tuple(reversed(words))


class Use(Flag):
    """What is done with the models."""

    BUNDLED = auto()  # into an exact mixture
    UNPACKED = auto()  # to plain tries
    WALKED = auto()  # and normalised again


def within_budget(models: list[ModelData], use: Use, workspace: Workspace) -> list[ModelData]:
    """The models, in a form that keeps to the budget. A chosen one refuses what cannot spill or fit.

    A plain trie is read from its file a piece at a time, if it must be. All words stay in memory, as does any
    other kind of model.
    """
    tries = [model.scorer for model in models if isinstance(model.scorer, TrieScorer)]
    others = [model for model in models if not isinstance(model.scorer, TrieScorer)]
    whole = sum(_whole_bytes(model, use) for model in models) if workspace.has_chosen_budget else 0
    word_count = sum(model.scorer.ngram_counts[0] for model in models)
    text_size = sum(len(scorer.vocabulary.words.text) for scorer in tries)
    kept = _KEPT_WORD_BYTES * word_count + text_size
    if Use.BUNDLED in use:  # Each is written with its index, and then mapped again.
        kept += (_INDEX_WORD_BYTES + 8) * word_count + text_size
        kept += sum(min(scorer.mapped_bytes or HUGE_PAGE, 2 * HUGE_PAGE) for scorer in tries)
    mixed = len(models) if len(models) > 1 else 0
    most = kept + _working_bytes(word_count, text_size, word_count, mixed)
    size = whole + most + sum(scorer.mapped_bytes for scorer in tries)
    if workspace.is_roomy(size):
        workspace.claim("the models", size)
        return models

    widest = []  # of each model, the most n-grams after one history

    def vocabularies() -> Iterator[Words]:
        for scorer in map(TrieScorer.unmapped, tries):
            widest.append(widest_history(scorer.trie))
            yield scorer.vocabulary.words

    united, text_size = estimated_union(vocabularies())
    united += sum(model.scorer.ngram_counts[0] for model in others)
    widths = min(united, sum(widest) + united * bool(others)) if Use.WALKED in use else 0
    if Use.WALKED in use:  # Each model that must be searched keeps an index and every word's id in it.
        searched = [scorer for scorer in tries if mixed and has_unknown_ngrams(scorer.unmapped().trie)]
        kept += sum(5 * united + _INDEX_WORD_BYTES * scorer.ngram_counts[0] for scorer in searched)
    size = whole + kept + _working_bytes(united, text_size, widths, mixed)
    longest = sum(max(scorer.ngram_counts) for scorer in tries)
    window = longest * (_WINDOW_NGRAM_BYTES + 4 * mixed) // _MOST_WINDOWS
    what = f"a vocabulary of about {united:,} words"
    if whole > size // 2:
        what = "a model that must be in memory whole, as it is not a plain binary or ARPA file"
    with workspace.claim("the models", size + window, what):
        pass  # The windows of a join must fit too, but columns may use their room between joins.
    workspace.claim("the models", size, what)
    release_freed_memory()
    return [
        replace(model, scorer=model.scorer.unmapped()) if isinstance(model.scorer, TrieScorer) else model
        for model in models
    ]


def _working_bytes(word_count: int, text_size: int, widest: int, mixed: int) -> int:
    """The more of uniting the words and of walking. A task is never given less than one history."""
    uniting = _UNITING_WORD_BYTES * word_count + _UNITING_TEXT_COPIES * text_size if mixed else 0
    walking = model_bytes(word_count, text_size) + 4 * mixed * word_count + row_bytes(mixed) * widest
    return max(uniting, walking)


def _whole_bytes(model: ModelData, use: Use) -> int:
    """What a model will take that cannot be read a piece at a time."""
    scorer, size = model.scorer, 0
    if isinstance(scorer, TrieScorer):
        if scorer.mapped_bytes:
            return 0
        # One that spilled in an earlier job is mapped, read-only, from files that have no name any more.
        columns = (column for level in scorer.trie.levels for column in vars(level).values())
        return sum(
            each.nbytes for each in columns if isinstance(each, np.ndarray) and not each.flags.writeable
        )
    if isinstance(scorer, KenlmScorer):
        size = len(scorer.file.data)
    elif model.file and model.file.path:
        with suppress(OSError):
            size = os.path.getsize(model.file.path)
    unpacked = [] if use == Use.BUNDLED else scorer.backoff_models
    return size + sum(_unpacking_bytes(each) * sum(each.ngram_counts) for each in unpacked)


def _unpacking_bytes(scorer: Scorer) -> int:
    if isinstance(scorer, KenlmScorer):
        return _KENLM_TRIE_BYTES if scorer.file.plan.variant.is_trie else _KENLM_PROBING_BYTES
    return _PACKED_BYTES if isinstance(scorer, PackedScorer) else 0
