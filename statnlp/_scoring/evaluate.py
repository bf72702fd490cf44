"""Scoring a whole text on threads or workers: its perplexity, and the figures that rank its documents."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from statnlp._models.base import ModelData
from statnlp._models.binary import write_model
from statnlp._models.files import is_in_place, reopen
from statnlp._models.trie import TrieScorer
from statnlp._runtime.container import Container
from statnlp._runtime.resources import Resources
from statnlp._runtime.spilling import new_path, scratch_errors
from statnlp._runtime.threads import tuning
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.scorer import BITS_PER_DIGIT, ScoredBlock, TextScorer, with_overlaps
from statnlp._text.blocks import Block, Lines
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import Splitting
from statnlp._text.splits import shared_blocks
from statnlp._text.tokenizer import Tokenizer
from statnlp.errors import InputError, OptionError, _warn

DIFFERENCE = "cross_entropy_difference"
_UNKNOWN_BITS = 1  # the least that a word which the first model lacks adds to the difference
_FEW_WORDS = 5


@dataclass(frozen=True)
class Evaluation:
    """How well a model predicts a text. `tokens` counts the words and one `</s>` a sentence."""

    sentences: int
    tokens: int
    oovs: int
    zeros: int
    logprob: float
    cross_entropy: float
    perplexity: float
    perplexity_excluding_oovs: float


@dataclass(frozen=True)
class Models:
    """A model and, for the cross-entropy difference, a second that reads text in the same way."""

    first: TextScorer
    minus: TextScorer | None = None

    def __post_init__(self) -> None:
        if self.minus and (ours := self.first.tokenizer) != (theirs := self.minus.tokenizer):
            raise OptionError(
                f"the model reads text with {ours.describe(in_full=True)} and the `minus` model with "
                f"{theirs.describe(in_full=True)}, so their tokens differ; train both with the same options"
            )

    @property
    def scorers(self) -> list[TextScorer]:
        return [self.first, self.minus] if self.minus else [self.first]

    @property
    def tokenizer(self) -> Tokenizer:
        """To read the text once for both. A piece that a model lacks is unknown however it is spelled."""
        return (self.minus if self.minus and self.minus.tokenizer.spells_unknown else self.first).tokenizer

    @property
    def context_length(self) -> int:
        return max(each.scorer.context_length for each in self.scorers)

    @property
    def files(self) -> list[str]:
        """Those that the models and their tokenizers were read from."""
        paths: list[str | None] = []
        for model in (each.model for each in self.scorers):
            paths += [model.tokenizer.path, *((model.file.path, *model.file.sources) if model.file else ())]
        return list(filter(None, paths))

    def shared(self, workspace: Workspace) -> Any:
        """What to put in a job, so that its task gets these models."""
        return self if workspace.is_local else _SharedModels(self, workspace)

    def splitting(self, workspace: Workspace, growth: int = 1) -> Splitting:
        """A worker's block is worth a round trip, if its result is `growth` times as large."""
        if workspace.is_local:
            return self.first.splitting()
        return self.first.splitting(tuning().worker_block_bytes // growth)

    def with_overlaps(self, splits: Iterable[Any]) -> Iterator[Any]:
        """Blocks, or references to numbered ones, with as much of the text before them as the models need."""
        return with_overlaps(splits, self.first.tokenizer, self.context_length)

    def scores(self, block: Block, lines: Lines | None = None) -> tuple[np.ndarray, ScoredBlock]:
        """The figures of each line or document."""
        model, minus = self.first, self.minus
        if minus is not None and lines is None and block.is_text:
            lines = block.lines(self.tokenizer)
        ours = model.score_text(block, lines, finds_unknown=minus is not None)
        scored = ours.totals()
        items = scored.items()
        scores = np.empty(len(items), score_dtype(minus is not None))
        scores["logprob"], scores["tokens"] = items["logprob"], items["tokens"]
        with np.errstate(over="ignore", invalid="ignore"):
            scores["perplexity"] = 10 ** (-items["logprob"] / items["tokens"])
            if minus is not None:
                theirs = minus.score_text(block, lines)
                # A small model lacks most words, so its <unk> would make foreign text look its own.
                floor = ours.logprobs[ours.unknown] + _UNKNOWN_BITS / BITS_PER_DIGIT
                theirs.logprobs[ours.unknown] = np.maximum(theirs.logprobs[ours.unknown], floor)
                other = theirs.totals().items()["logprob"]
                scores[DIFFERENCE] = (other - items["logprob"]) * BITS_PER_DIGIT / items["tokens"]
        return scores, scored


def evaluate(model: TextScorer, text: TextSource, resources: Resources) -> Evaluation:
    totals = dict.fromkeys(("tokens", "oovs", "zeros"), 0)
    sums = dict.fromkeys(("logprob", "known_logprob"), 0.0)
    sentences, source = 0, text.name
    for lines in _over_blocks(_line_totals, Models(model), text, resources):
        lines = lines[lines["tokens"] > 1]
        sentences += len(lines)
        for name in totals:
            totals[name] += int(lines[name].sum())
        for name in sums:  # Line by line, so that the sum does not depend on where the blocks were cut
            sums[name] = float(np.concatenate(([sums[name]], lines[name])).cumsum()[-1])
    if not sentences:
        raise InputError(f"{source} holds no words; give text with one sentence a line")
    tokens, logprob = totals["tokens"], sums["logprob"]
    if totals["oovs"] > max(_FEW_WORDS, (tokens - sentences) / 2):
        _warn(
            f"{source}: most tokens ({totals['oovs'] / (tokens - sentences):.0%}) are unknown to the model; "
            "check that the letter case (`lowercase`) and the `tokenizer` are those that it was trained with"
        )
    return Evaluation(
        sentences=sentences,
        logprob=logprob,
        cross_entropy=-logprob * BITS_PER_DIGIT / tokens,
        perplexity=_perplexity(logprob, tokens),
        perplexity_excluding_oovs=_perplexity(sums["known_logprob"], tokens - totals["oovs"]),
        **totals,
    )


def _perplexity(logprob: float, tokens: int) -> float:
    exponent = -logprob / tokens
    return math.inf if exponent > 308 else 10**exponent


def score_batch(model: TextScorer, text: TextSource, resources: Resources) -> np.ndarray:
    return np.concatenate([np.empty(0), *_over_blocks(_logprobs, Models(model), text, resources)])


def score_documents(models: Models, text: TextSource, resources: Resources) -> np.ndarray:
    empty = np.empty(0, _document_dtype(models))
    return np.concatenate([empty, *_over_blocks(_document_scores, models, text, resources)])


def score_dtype(has_minus: bool) -> np.dtype:
    fields = [("logprob", "f8"), ("tokens", "i8"), ("perplexity", "f8")]
    return np.dtype([*fields, (DIFFERENCE, "f8")] if has_minus else fields)


_Measure = Callable[[Models, Block], tuple[np.ndarray, Diagnostics]]


def _over_blocks(
    measure: _Measure, models: Models, text: TextSource, resources: Resources
) -> Iterator[np.ndarray]:
    """What `measure` makes of each block, in order. Memory does not grow with the text."""
    diagnostics = Diagnostics()
    with (
        resources.workspace(spills=False) as workspace,
        workspace.progress.stage("Scoring", text.size()) as advance,
    ):
        shared = models.shared(workspace)
        blocks = shared_blocks(
            text, models.splitting(workspace), workspace, numbered=models.context_length > 0
        )
        jobs = ((block, shared, measure) for block in models.with_overlaps(blocks))
        for values, found, size in workspace.map(_measure_block, jobs, fetch=True):
            diagnostics.merge(found)
            advance(size)
            yield values


def _measure_block(split: Any, models: Models, measure: _Measure) -> tuple[np.ndarray, Diagnostics, int]:
    block = split.load()
    return *measure(models, block), len(block.data)


def _line_totals(models: Models, block: Block) -> tuple[np.ndarray, Diagnostics]:
    scored = models.first.score_text(block).totals()
    return scored.lines, scored.diagnostics


def _logprobs(models: Models, block: Block) -> tuple[np.ndarray, Diagnostics]:
    scored = models.first.score_text(block).totals()
    return scored.items()["logprob"].copy(), scored.diagnostics


def _document_scores(models: Models, block: Block) -> tuple[np.ndarray, Diagnostics]:
    scores, scored = models.scores(block)
    documents = np.empty(len(scores), _document_dtype(models))
    documents[list(scores.dtype.names or ())], documents["oovs"] = scores, scored.items()["oovs"]
    return documents, scored.diagnostics


def _document_dtype(models: Models) -> np.dtype:
    return np.dtype([*score_dtype(models.minus is not None).descr, ("oovs", "i8")])


class _SharedModels:
    """Models in files that workers can map. Unpickling this gives the `Models` themselves."""

    def __init__(self, models: Models, workspace: Workspace) -> None:
        self._handles = [_handle(each.model, workspace) for each in models.scorers]

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self._handles,)


_Handle = tuple[str, int, Tokenizer, float]  # a file, its fingerprint, and the tokenizer and `unk_penalty`


def _handle(model: ModelData, workspace: Workspace) -> _Handle:
    """To the model's own file if the workers see that, or else to a copy."""
    file = model.file
    if file and file.path and next(workspace.map(is_in_place, [(file,)])):
        return file.path, file.fingerprint, model.tokenizer, model.unk_penalty
    path = new_path(workspace.scratch.folder)
    with scratch_errors(workspace.scratch.folder), open(path, "wb") as copy:
        write_model(copy, model)
    return path, Container.open(path, verify=False).checksum, model.tokenizer, model.unk_penalty


def _reopened(handles: list[_Handle]) -> Models:
    models = [
        replace(reopen(path, fingerprint, "this run began"), tokenizer=tokenizer).with_unk_penalty(penalty)
        for path, fingerprint, tokenizer, penalty in handles
    ]
    for scorer in (each for model in models for each in model.scorer.backoff_models):
        if isinstance(scorer, TrieScorer):  # Each worker has a limit on its own memory.
            scorer.forgo_lookups()
    return Models(*map(TextScorer, models))
