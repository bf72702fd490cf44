"""The figures by which documents are ranked and filtered."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from statnlp._parallel import map_in_order
from statnlp.errors import OptionError
from statnlp.scoring._text import BITS_PER_DIGIT, ScoredBlock, TextScorer
from statnlp.storage._resources import Resources
from statnlp.text._blocks import Block, Lines
from statnlp.text._source import TextSource
from statnlp.text._tokenizer import Tokenizer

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
