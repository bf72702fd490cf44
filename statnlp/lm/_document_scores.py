"""The figures by which documents are ranked and filtered."""

from typing import TYPE_CHECKING

import numpy as np

from statnlp._parallel import map_in_order
from statnlp._progress import Progress
from statnlp.errors import OptionError
from statnlp.lm._scoring import BITS_PER_DIGIT, Notices, ScoredBlock
from statnlp.text._blocks import Block, Lines
from statnlp.text._corpus import Text, as_corpus

if TYPE_CHECKING:
    from statnlp.lm._model import Model

DIFFERENCE = "cross_entropy_difference"


def score_dtype(minus: "Model | None") -> np.dtype:
    fields = [("logprob", "f8"), ("tokens", "i8"), ("perplexity", "f8")]
    return np.dtype(fields if minus is None else [*fields, (DIFFERENCE, "f8")])


def check_comparable(model: "Model", minus: "Model | None") -> None:
    if minus is None:
        return
    if not isinstance(minus, type(model)):
        raise OptionError(f"minus must be a Model, as statnlp.load gives, not {type(minus).__name__}")
    ours, theirs = model._data.tokenizer, minus._data.tokenizer
    if ours != theirs:
        raise OptionError(
            f"the model reads text with {ours.describe(in_full=True)} and the --minus model with "
            f"{theirs.describe(in_full=True)}, so their tokens differ; train both with the same options"
        )


def block_scores(
    block: Block, model: "Model", minus: "Model | None", lines: Lines | None = None
) -> tuple[np.ndarray, ScoredBlock]:
    """The figures of each line or document."""
    if minus is not None and lines is None and block.is_text:
        lines = block.lines(model._data.tokenizer)  # Once for both models.
    scored = model._scorer.score_block(block, lines)
    items = scored.items()
    scores = np.empty(len(items), score_dtype(minus))
    scores["logprob"], scores["tokens"] = items["logprob"], items["tokens"]
    with np.errstate(over="ignore", invalid="ignore"):
        scores["perplexity"] = 10 ** (-items["logprob"] / items["tokens"])
        if minus is not None:
            other = minus._scorer.score_block(block, lines).items()["logprob"]
            scores[DIFFERENCE] = (other - items["logprob"]) * BITS_PER_DIGIT / items["tokens"]
    return scores, scored


def score_documents(
    model: "Model", documents: Text, minus: "Model | None", threads: int | None, progress: bool
) -> np.ndarray:
    if isinstance(documents, str):
        raise OptionError("score_documents takes a list of documents or a pathlib.Path, not one str")
    check_comparable(model, minus)
    corpus = as_corpus(documents)
    notices, parts = Notices(model._data, corpus._name), [np.empty(0, score_dtype(minus))]
    jobs = ((block, model, minus) for block in corpus._blocks(model._scorer.cutting()))
    with Progress(progress).stage("Scoring", corpus._size()) as advance:
        for scores, scored in map_in_order(block_scores, jobs, threads):
            notices.markers(scored.misplaced)
            notices.unknown_words(scored.unusual)
            advance(scored.size)
            parts.append(scores)
    return np.concatenate(parts)
