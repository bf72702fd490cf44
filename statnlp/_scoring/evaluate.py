"""From scored blocks to figures: a text's perplexity, and those by which documents are ranked."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from statnlp._models.base import ModelData
from statnlp._models.binary import write_model
from statnlp._models.files import is_in_place, reopen
from statnlp._runtime.container import Container
from statnlp._runtime.distributed import ClusterWorkspace
from statnlp._runtime.resources import Resources
from statnlp._runtime.spilling import new_path, scratch_errors
from statnlp._runtime.threads import map_in_order, tuning
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.scorer import BITS_PER_DIGIT, ScoredBlock, TextScorer
from statnlp._text.blocks import Block, Lines
from statnlp._text.corpus import TextSource
from statnlp._text.splits import shared_blocks
from statnlp._text.tokenizer import Tokenizer
from statnlp.errors import InputError, OptionError, _warn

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


def _perplexity(logprob: float, tokens: int) -> float:
    exponent = -logprob / tokens
    return math.inf if exponent > 308 else 10**exponent


def evaluate(blocks: Iterator[ScoredBlock], source: str) -> Evaluation:
    totals = dict.fromkeys(("tokens", "oovs", "zeros"), 0)
    sums = dict.fromkeys(("logprob", "known_logprob"), 0.0)
    sentences = 0
    for block in blocks:
        lines = block.lines[block.lines["tokens"] > 1]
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
            "check that the letter case (--lowercase) and the --tokenizer are those that it was trained with"
        )
    return Evaluation(
        sentences=sentences,
        logprob=logprob,
        cross_entropy=-logprob * BITS_PER_DIGIT / tokens,
        perplexity=_perplexity(logprob, tokens),
        perplexity_excluding_oovs=_perplexity(sums["known_logprob"], tokens - totals["oovs"]),
        **totals,
    )


DIFFERENCE = "cross_entropy_difference"
_UNKNOWN_BITS = 1  # the least that a word which the first model lacks adds to the difference


def score_dtype(has_minus: bool) -> np.dtype:
    fields = [("logprob", "f8"), ("tokens", "i8"), ("perplexity", "f8")]
    return np.dtype([*fields, (DIFFERENCE, "f8")] if has_minus else fields)


def check_comparable(model: TextScorer, minus: TextScorer | None) -> None:
    if minus is None:
        return
    ours, theirs = model.tokenizer, minus.tokenizer
    if ours != theirs:
        raise OptionError(
            f"the model reads text with {ours.describe(in_full=True)} and the --minus model with "
            f"{theirs.describe(in_full=True)}, so their tokens differ; train both with the same options"
        )


def shared_tokenizer(model: TextScorer, minus: TextScorer | None) -> Tokenizer:
    """To read the text once for both. A piece that a model lacks is unknown however it is spelled."""
    return minus.tokenizer if minus and minus.tokenizer.spells_unknown else model.tokenizer


def block_scores(
    block: Block, model: TextScorer, minus: TextScorer | None, lines: Lines | None = None
) -> tuple[np.ndarray, ScoredBlock]:
    """The figures of each line or document."""
    if minus is not None and lines is None and block.is_text:
        lines = block.lines(shared_tokenizer(model, minus))
    ours = model.score_text(block, lines, finds_unknown=minus is not None)
    scored = ours.totals(block)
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
            other = theirs.totals(block).items()["logprob"]
            scores[DIFFERENCE] = (other - items["logprob"]) * BITS_PER_DIGIT / items["tokens"]
    return scores, scored


def score_documents(
    model: TextScorer, source: TextSource, minus: TextScorer | None, resources: Resources
) -> np.ndarray:
    check_comparable(model, minus)
    dtype = np.dtype([*score_dtype(minus is not None).descr, ("oovs", "i8")])
    parts = [np.empty(0, dtype)]

    def scored_blocks() -> Iterator[ScoredBlock]:
        jobs = ((block, model, minus) for block in model.running(source.blocks(model.cutting()), minus))
        for scores, scored in map_in_order(block_scores, jobs, resources.threads):
            parts.append(part := np.empty(len(scores), dtype))
            part[list(scores.dtype.names or ())], part["oovs"] = scores, scored.items()["oovs"]
            yield scored

    deque(model.reporting(source, scored_blocks(), resources), maxlen=0)
    return np.concatenate(parts)


class SharedModel(NamedTuple):
    """A file that the workers can map, and what tells them that it still holds the same model."""

    path: str
    fingerprint: int
    tokenizer: Tokenizer
    unk_penalty: float

    def open(self) -> TextScorer:
        model = reopen(self.path, self.fingerprint, "this run began")
        return TextScorer(replace(model, tokenizer=self.tokenizer).with_unk_penalty(self.unk_penalty))


def shared_model(model: ModelData, workspace: Workspace) -> SharedModel:
    """The model's own file if the workers see that, or else a copy."""
    file = model.file
    if file and file.path and next(workspace.map(is_in_place, [(file,)])):
        return SharedModel(file.path, file.fingerprint, model.tokenizer, model.unk_penalty)
    path = new_path(workspace.scratch.folder)
    with scratch_errors(workspace.scratch.folder), open(path, "wb") as copy:
        write_model(copy, model)
    return SharedModel(path, Container.open(path, verify=False).checksum, model.tokenizer, model.unk_penalty)


def score_remotely(model: TextScorer, source: TextSource, resources: Resources) -> Iterator[ScoredBlock]:
    with ClusterWorkspace(resources.executor, False, None, resources.temp_dir) as workspace:
        shared = shared_model(model.model, workspace)
        cutting = model.cutting(tuning().worker_block_bytes)
        blocks = shared_blocks(source, cutting, workspace, numbered=model.reach() > 0)
        jobs = ((shared, block) for block in model.running(blocks))
        for scored in model.reporting(source, workspace.map(_score, jobs), resources):
            item_ends = None if scored.item_ends is None else np.asarray(scored.item_ends)
            yield scored._replace(lines=np.asarray(scored.lines), item_ends=item_ends)


def _score(model: SharedModel, block: Any) -> ScoredBlock:
    return model.open().score_block(block.load())
