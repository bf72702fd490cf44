"""The linear interpolation of several models, and the weights that best predict a held-out text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.mixing import add_share, exp10, split_keys
from statnlp._core.smoothing import log10
from statnlp._core.words import frame_sentences
from statnlp._models.arpa.format import SPELLING
from statnlp._models.base import UNK_PENALTY, BackoffScorer, DocumentTokens, ModelData, Scorer
from statnlp._models.mixture import AlignedScorer, MixtureScorer, fit_weights
from statnlp._models.trie import TrieScorer
from statnlp._runtime.columns import Column
from statnlp._runtime.threads import map_in_order
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.scorer import document_layout, overlap_tokens, text_splitting, with_overlaps
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import BOS, EOS, WordTable, translation, united_vocabulary
from statnlp._trie.join import find_nodes, gather
from statnlp._trie.trie import Level, ModelLevel, Trie, has_unknown_ngrams, search_tiers, unigram_shape
from statnlp._trie.union import UnionComponent, united_level
from statnlp._trie.walk import (
    NO_BACKOFF,
    NOTHING,
    BackoffLookup,
    ComponentLookup,
    Step,
    Walk,
    normalised_unigrams,
)
from statnlp.errors import InputError, OptionError


def merged(models: Sequence[ModelData], weights: np.ndarray, workspace: Workspace) -> ModelData:
    """One back-off model with the n-grams of all, each at the weighted sum of their probabilities."""
    used = [model.scorer for model, weight in zip(models, weights, strict=True) if weight]
    for scorer in used:
        if not isinstance(scorer, BackoffScorer):
            raise OptionError(
                f"this {scorer.kind} cannot be merged with others, as it is not one back-off model; "
                "add `exact=True`, which mixes any models"
            )
    tries = list(workspace.map(lambda scorer: scorer.to_trie(workspace), ((scorer,) for scorer in used)))
    trie = mixed_trie(tries, weights[weights > 0], workspace)
    return ModelData(TrieScorer(trie), models[0].tokenizer, _training(models, weights, normalised=True))


def exact_mixture(models: Sequence[ModelData], weights: np.ndarray) -> ModelData:
    """The weighted sum at every token. A mixture among the models gives up its own, to keep the file flat."""
    shares: list[tuple[ModelData, float]] = []
    for model, weight in zip(models, weights, strict=True):
        scorer = model.scorer
        own = (
            zip(scorer.components, scorer.weights, strict=True)
            if isinstance(scorer, MixtureScorer)
            else [(model, 1)]
        )
        shares += [(part, weight * share) for part, share in own if weight * share]
    components, flat = zip(*shares, strict=True)
    training = _training(
        models, weights, all(part.training.get("normalised") is not False for part in components)
    )
    return ModelData(MixtureScorer(components, np.array(flat)), models[0].tokenizer, training)


def _training(models: Sequence[ModelData], weights: np.ndarray, normalised: bool) -> dict[str, Any]:
    training = {"smoothing": "mixture", "parameters": {"weights": weights.tolist()}, "normalised": normalised}
    penalties = {
        model.training.get(UNK_PENALTY) for model, weight in zip(models, weights, strict=True) if weight
    }
    if len(penalties) == 1 and None not in penalties:
        training[UNK_PENALTY] = penalties.pop()
    spellings = [model.training[SPELLING] for model in models if SPELLING in model.training]
    return training | {SPELLING: spellings[0]} if spellings else training


def mixed_trie(
    tries: Sequence[Trie[ModelLevel]], weights: np.ndarray, workspace: Workspace
) -> Trie[ModelLevel]:
    vocabulary = united_vocabulary([trie.vocabulary for trie in tries])
    components = [UnionComponent(trie, vocabulary) for trie in tries]
    # Only where the others' words can match a model's n-grams as <unk> must those be searched for.
    lookups: list[ComponentLookup] = [
        BackoffLookup(trie, vocabulary, unknown_is_zero=True, workspace=workspace)
        if len(trie.vocabulary) < len(vocabulary) and has_unknown_ngrams(trie)
        else component
        for trie, component in zip(tries, components, strict=True)
    ]
    logprob = _blend((each.unigrams() for each in lookups), weights, len(vocabulary))
    levels = [ModelLevel(*unigram_shape(len(vocabulary)), normalised_unigrams(logprob), NO_BACKOFF)]
    walk, order = Walk(levels[0], workspace, lookups), max(trie.order for trie in tries)
    with workspace.progress.stage("Mixing", sum(sum(trie.sizes[1:]) for trie in tries)) as advance:
        for depth in range(1, order):
            shape, is_top = united_level(components, len(levels[-1]), workspace), depth + 1 == order
            outputs = [workspace.builder(np.float32, size) for size in (len(shape), shape.histories)]
            logprobs, levels[-1].backoff = walk.climb(shape, partial(_mix, weights, is_top), outputs, is_top)
            tiers = search_tiers(shape.words, len(vocabulary), workspace)
            levels.append(ModelLevel(shape.offsets, shape.words, logprobs, NO_BACKOFF, tiers))
            walk.ascend(levels[-1])
            advance(sum(sum(trie.sizes[depth : depth + 1]) for trie in tries))
    return Trie(vocabulary, levels)


def _mix(weights: np.ndarray, is_top: bool, step: Step) -> list[np.ndarray]:
    logprob = np.minimum(_blend((each.logprob for each in step.looked_up), weights, len(step.batch.words)), 0)
    sums = step.sums(logprob)
    former = _blend((each.backoff for each in step.looked_up), weights, len(step.unseen))
    backoff = sums.normalise(logprob, former)
    return [NOTHING if is_top else sums.masses(backoff), logprob, backoff]


def _blend(logs: Iterable[np.ndarray], weights: np.ndarray, size: int) -> np.ndarray:
    total = np.zeros(size)
    for values, weight in zip(logs, weights, strict=True):
        add_share(total, values, weight)
    return log10(total)


def _excerpt(trie: Trie[ModelLevel], tokens: np.ndarray, workspace: Workspace) -> Trie[ModelLevel]:
    """Every word, and the n-grams that occur in `tokens`. It gives those the scores that `trie` does."""

    def picked(column: Column, nodes: np.ndarray) -> np.ndarray:
        return np.asarray(gather(workspace, column, nodes)) if len(column) else np.empty(0, np.float32)

    levels = [trie.levels[0]]
    nodes = np.arange(len(trie.vocabulary), dtype=np.uint32)  # in `trie`, of the last level's n-grams
    # Where each of those ends in the text, and which it is
    ends, histories = np.arange(len(tokens)), tokens
    for level in trie.levels[1:]:
        goes_on = ends + 1 < len(tokens)
        ends = ends[goes_on] + 1
        keys, which = np.unique(
            histories[goes_on].astype(np.uint64) << 32 | tokens[ends], return_inverse=True
        )
        found = np.asarray(find_nodes(workspace, level, Level(*split_keys(keys, len(nodes))), nodes))
        is_found = found < len(level)
        offsets, words = split_keys(keys[is_found], len(nodes))
        nodes, is_matched = found[is_found], is_found[which]
        ends, histories = ends[is_matched], (is_found.cumsum() - 1)[which[is_matched]]
        values = picked(level.logprob, nodes), picked(level.backoff, nodes)
        levels.append(
            ModelLevel(offsets, words, *values, search_tiers(words, len(trie.vocabulary), workspace))
        )
    return Trie(trie.vocabulary, levels).with_columns(np.asarray)


_TOKEN_BYTES, _MODEL_TOKEN_BYTES = 24, 20  # for the text, and for each model's probabilities of it
_EXCERPT_TOKEN_BYTES, _EXCERPT_NGRAM_BYTES = 64, 16


def heldout_weights(models: Sequence[ModelData], heldout: TextSource, workspace: Workspace) -> np.ndarray:
    for model in models:
        model.scorer.check()
    vocabulary = united_vocabulary([model.scorer.vocabulary for model in models])
    context_length = max(model.scorer.context_length for model in models)
    token_bytes = _TOKEN_BYTES + _MODEL_TOKEN_BYTES * len(models)
    if orders := [model.scorer.order for model in models if _has_spilled(model.scorer)]:
        token_bytes = max(
            token_bytes, _EXCERPT_TOKEN_BYTES + _EXCERPT_NGRAM_BYTES * max(orders) + 4 * len(models)
        )
    blocks, size = [], 0
    for documents in heldout_documents(heldout, models[0].tokenizer, vocabulary, context_length):
        size += len(documents.tokens)
        workspace.claim("the held-out text", size * token_bytes, f"{size:,} tokens of held-out text")
        blocks.append(documents)
    scorers = (_in_memory(model.scorer, vocabulary, blocks, workspace) for model in models)
    weights = fitted_weights(scorers, vocabulary, HeldOutText(lambda: blocks, size), workspace.threads)
    blocks.clear()
    workspace.release("the held-out text")
    return weights


def _has_spilled(scorer: Scorer) -> bool:
    return isinstance(scorer, TrieScorer) and not all(
        isinstance(column, np.ndarray)
        for level in scorer.trie.levels[1:]
        for column in (level.offsets, level.words, level.logprob, level.backoff)
    )


def _in_memory(
    scorer: Scorer, vocabulary: WordTable, blocks: list[DocumentTokens], workspace: Workspace
) -> Scorer:
    """A scorer that is the same on these blocks, and takes no more memory than they do."""
    if not isinstance(scorer, TrieScorer):
        return scorer
    trie = Trie(WordTable(scorer.vocabulary.words), scorer.trie.levels)  # Its index goes when it does.
    if not _has_spilled(scorer):
        return scorer if scorer.mapped_bytes else TrieScorer(trie)
    tokens = translation(vocabulary, trie.vocabulary)[0].take(
        np.concatenate([each.tokens for each in blocks])
    )
    return TrieScorer(_excerpt(trie, tokens, workspace))


class HeldOutText(NamedTuple):
    """Text to fit weights on. `documents` reads it anew at each call."""

    documents: Callable[[], Iterable[DocumentTokens]]
    size: int  # the most tokens that are sampled
    step: int = 1  # Of the tokens that are predicted, one in so many is sampled.

    def sampled(self) -> Iterator[tuple[DocumentTokens, np.ndarray]]:
        """Each block of documents, with the positions of its sampled tokens."""
        seen = 0
        for documents in self.documents():
            places = _predicted(documents.tokens)
            yield documents, places[-seen % self.step :: self.step]
            seen += len(places)


def fitted_weights(
    scorers: Iterable[Scorer], vocabulary: WordTable, heldout: HeldOutText, threads: int
) -> np.ndarray:
    """The constant weights under which the text is likeliest. One scorer is held at a time."""

    def logprobs(scorer: Scorer) -> np.ndarray:
        aligned = AlignedScorer(scorer, vocabulary)
        pieces = map_in_order(
            lambda documents, at: aligned.score(documents)[0].take(at), heldout.sampled(), threads
        )
        return np.concatenate(list(pieces))

    table = np.stack(list(map(logprobs, scorers)), axis=1)
    return fit_weights(exp10(table.ravel()).reshape(table.shape), threads)


def heldout_documents(
    heldout: TextSource, tokenizer: Tokenizer, vocabulary: WordTable, context_length: int
) -> Iterator[DocumentTokens]:
    """The text as it would be scored by a model with this vocabulary and `Scorer.context_length`."""
    diagnostics, has_words = Diagnostics(), False
    for block in with_overlaps(heldout.blocks(text_splitting(tokenizer)), tokenizer, context_length):
        ids, line_ends, non_ascii, item_ends = block.scan(tokenizer, vocabulary.index)
        tokens, misplaced = frame_sentences(ids, line_ends, True)
        diagnostics.check_markers(misplaced, heldout.name)
        diagnostics.check_words(non_ascii, tokenizer, source=heldout.name)
        if len(tokens) > 2 * len(line_ends):
            has_words = True
            is_counted, starts = document_layout(tokens, item_ends)
            yield DocumentTokens(tokens[is_counted], starts, overlap_tokens(block, vocabulary.index))
    if not has_words:
        raise InputError(f"{heldout.name} holds no words; give held-out text with one sentence a line")


def _predicted(tokens: np.ndarray) -> np.ndarray:
    """The positions that count towards a perplexity: neither <s> nor the end of a blank line."""
    is_blank = (tokens == EOS) & (np.roll(tokens, 1) == BOS)
    return np.flatnonzero((tokens != BOS) & ~is_blank)
