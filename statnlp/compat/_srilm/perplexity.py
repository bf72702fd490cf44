"""What `ngram` prints: the report of -ppl, and the sentences of -gen."""

import argparse
import math
import os
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from statnlp._core.mixing import exp10
from statnlp._core.text import token_lines
from statnlp._core.trie import Predictor, TrieView
from statnlp._core.words import WordIndex, Words
from statnlp._models.base import DistributionSampler, Sampler
from statnlp._models.trie import TrieScorer
from statnlp._runtime.lazy import lazy
from statnlp._runtime.output import Output
from statnlp._runtime.workspace import Workspace
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import Splitting
from statnlp._text.vocabulary import BOS, EOS, UNK
from statnlp._trie.trie import level_view, model_view
from statnlp.compat._srilm.arpa import NEAR_ZERO
from statnlp.compat._srilm.inputs import ByteBlock, ByteText, Spelling, framed
from statnlp.compat._srilm.listed import NO_CONTEXT, ListedTrie, with_words

_SUMMARY = b"%d sentences, %d words, %d OOVs\n%d zeroprobs, logprob= %.7g ppl= %b ppl1= %b\n"
_SUM_TOLERANCE = 1e-3  # Logarithms with four decimals miss 1 by less.
_MOST_GENERATED_WORDS = 50_000  # in a sentence, for a model that never ends one


class Mixture:
    """Models that share a vocabulary, mixed at each token."""

    def __init__(self, models: Sequence[ListedTrie], weights: np.ndarray) -> None:
        self.models, self.weights = models, weights if len(models) > 1 else np.ones(1)
        self.vocabulary = models[0].vocabulary

    @lazy
    def _views(self) -> list[TrieView]:
        return [model_view(model) for model in self.models]  # type: ignore[arg-type]

    @lazy
    def _predictors(self) -> list[Predictor]:
        return [Predictor(view, self.vocabulary.index) for view in self._views]

    def logprobs(self, tokens: np.ndarray) -> np.ndarray:
        scores = [view.score(tokens)[0] for view in self._views]
        if len(scores) == 1:
            return scores[0]
        shares = (w * exp10(each.astype(np.float32)) for w, each in zip(self.weights, scores, strict=True))
        with np.errstate(divide="ignore"):
            return np.log10(sum(shares))

    def distribution(self, context: np.ndarray, out: np.ndarray) -> None:
        row = np.empty_like(out)
        out[:] = 0
        for weight, predictor in zip(self.weights, self._predictors, strict=True):
            predictor.fill(context, row)
            out += weight * row
        out[BOS] = 0

    def sampler(self) -> Sampler:
        if len(self.models) > 1:
            return DistributionSampler(self.vocabulary, self.distribution)
        return TrieScorer(self.models[0]).sampler()  # type: ignore[arg-type]


def write_sentences(output: Output, mixture: Mixture, count: int, seed: int | None, is_open: bool) -> None:
    key = int(np.random.SeedSequence(None if seed is None else seed % 2**64).generate_state(1, np.uint64)[0])
    sampler, start, done = mixture.sampler(), np.array([BOS], np.uint32), 0
    sampler.configure(1, is_open, len(mixture.vocabulary), 1)
    while done < count:
        lines, done = sampler.sentences(start, b"", key, done, count, _MOST_GENERATED_WORDS, 1 << 16)
        output.write(lines)


class _Report(NamedTuple):
    """That of one block."""

    text: bytes
    totals: np.ndarray  # (lines, 5): sentence ends, words, OOVs, zeroprobs, logprob
    diagnostics: Diagnostics


def write_perplexity(
    output: Output, path: str, mixture: Mixture, flags: argparse.Namespace, workspace: Workspace
) -> None:
    """Each line of a pipe is answered as it comes, since wrappers keep `ngram` running."""
    spelling = Spelling.of(flags)
    text = ByteText([path], spelling.lowercase, (not flags.no_sos, not flags.no_eos))
    more_words = Words(spelling.unknown + b"\n" + (NO_CONTEXT + b"\n") * flags.no_sos)
    mixture = Mixture([with_words(workspace, model, more_words) for model in mixture.models], mixture.weights)
    scorer, totals, diagnostics = _Scorer(mixture, spelling, flags.debug), np.zeros(5), Diagnostics()
    jobs = ((block,) for block in text.blocks(Splitting(prompt=True)))
    for report in workspace.map(scorer.report, jobs, flush_after=lambda block: block.pauses):
        diagnostics.merge(report.diagnostics)
        output.write(report.text)
        sys.stdout.flush()
        totals = np.vstack([totals, report.totals]).cumsum(axis=0)[-1]  # the same wherever blocks are cut
    output.write(b"file %b: %b" % (os.fsencode(path), _summary(*totals.tolist())))


def _summary(sentences: float, words: float, oovs: float, zeros: float, logprob: float) -> bytes:
    def perplexity(tokens: float) -> bytes:
        if tokens <= 0:
            return b"undefined"
        return b"%.7g" % (10 ** (-logprob / tokens) if -logprob < 308 * tokens else math.inf)

    scored = words - oovs - zeros
    return _SUMMARY % (
        sentences,
        words,
        oovs,
        zeros,
        logprob,
        perplexity(scored + sentences),
        perplexity(scored),
    )


class _Scorer:
    """`detail` 1 shows sentences, 2 words, and 3 what all words' probabilities sum to."""

    def __init__(self, mixture: Mixture, spelling: Spelling, detail: int) -> None:
        self._mixture, self._is_open, self._detail = mixture, spelling.is_open, detail
        vocabulary = mixture.vocabulary
        self._words, self._index = vocabulary.words, vocabulary.index
        self._unknown, self._no_context = map(vocabulary.index.find, (spelling.unknown, NO_CONTEXT))
        # Scanning gives all other words the id of <unk>. Where that is a plain word, it needs another.
        if self._unknown != UNK and any(model.levels[0].listed[UNK] for model in mixture.models):
            self._index = WordIndex(Words(b" " + self._words.text.tobytes() + b"<unk>\n"))

    def report(self, block: ByteBlock) -> _Report:
        tokens, bounds, misplaced = self._tokens(block)
        diagnostics = Diagnostics(deferred=True)
        if not len(tokens):
            return _Report(b"", np.zeros((0, 5)), diagnostics)
        diagnostics.check_markers(misplaced, block.source)
        starts, logprobs = bounds[:-1], self._mixture.logprobs(tokens)
        logprobs[starts] = 0
        is_zero, is_oov = logprobs < NEAR_ZERO, tokens == self._unknown
        is_oov &= is_zero | (not self._is_open)
        is_zero &= ~is_oov
        left_out = np.flatnonzero(is_zero | is_oov)
        logprobs[left_out] = 0
        ends, owners = tokens[bounds[1:] - 1] == EOS, starts.searchsorted(left_out) - 1
        oovs, zeros = (np.bincount(owners, flags[left_out], len(starts)) for flags in (is_oov, is_zero))
        scores = np.add.reduceat(logprobs, starts, dtype=float)
        totals = np.column_stack([ends, np.diff(bounds) - 1 - ends, oovs, zeros, scores])
        if not self._detail:
            return _Report(b"", totals, diagnostics)
        details = [b""] * len(starts)
        if self._detail > 1:
            logprobs[left_out] = -np.inf
            orders = np.maximum.reduce([_matched_orders(m, tokens) for m in self._mixture.models]) * ~is_oov
            sums = self._sums(tokens, bounds) if self._detail > 2 else np.empty(0)
            if len(wrong := sums[abs(sums - 1) > _SUM_TOLERANCE]):
                problem = f"in one of its contexts, the model's probabilities sum to {wrong[0]:g}"
                diagnostics.warn("sums", problem, block.source)
            details = token_lines(self._words, tokens, bounds, logprobs.astype(np.float32), orders, sums)
        lines = (b" ".join(words) for line in block.data.splitlines() if (words := line.split()))
        parts = zip(lines, details, totals.tolist(), strict=True)
        text = b"".join(b"%b\n%b%b\n" % (line, detail, _summary(*row)) for line, detail, row in parts)
        return _Report(text, totals, diagnostics)

    def _tokens(self, block: ByteBlock) -> tuple[np.ndarray, np.ndarray, int]:
        """The tokens, the bounds of the lines, and the number of misplaced markers.

        A line's first token is not scored: it is <s> or NO_CONTEXT.
        """
        ids, line_ends, _ = block.word_ids(self._index, block.checked())
        tokens, misplaced = framed(ids, line_ends)
        if self._unknown != UNK:
            tokens[tokens == UNK] = self._unknown
            tokens[tokens == len(self._words)] = UNK
        bounds = np.append(np.flatnonzero(tokens == BOS), len(tokens))
        if len(tokens) and not all(block.adds_markers):
            *_, at_start, at_end = block.left_open(ids, line_ends)
            if at_start.any():
                tokens[bounds[:-1][at_start]] = self._no_context
            tokens = np.delete(tokens, bounds[1:][at_end] - 1)
            bounds[1:] -= at_end.cumsum()
        return tokens, bounds, misplaced

    def _sums(self, tokens: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """Each costs a pass over the vocabulary."""
        sums, row = np.ones(len(tokens)), np.empty(len(self._words))
        order = max(model.order for model in self._mixture.models)
        for start, stop in pairwise(bounds.tolist()):
            for at in range(start + 1, stop):
                self._mixture.distribution(tokens[max(start, at - order) : at], row)
                sums[at] = row.sum()
        return sums


def _matched_orders(model: ListedTrie, tokens: np.ndarray) -> np.ndarray:
    """For each token, the length of the longest listed n-gram that it ends."""
    orders, nodes = np.ones(len(tokens), np.uint8), tokens
    for order, level in enumerate(model.levels[1:], 2):
        histories = np.roll(nodes, 1)
        histories[tokens == BOS] = np.iinfo(np.uint32).max
        nodes = level_view(level.offsets, level.words, level.tiers).find(histories, tokens, np.uint32)
        found = np.flatnonzero(nodes < len(level))
        orders[found[np.asarray(level.listed)[nodes[found]]]] = order
    return orders
