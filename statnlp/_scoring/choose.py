"""The best paths through lattices of candidate words."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.stepping import Chooser
from statnlp._core.trie import ModelView
from statnlp._models.base import BackoffScorer, Scorer
from statnlp._models.classes import ClassScorer
from statnlp._models.mixture import MixtureScorer
from statnlp._runtime.threads import map_in_order
from statnlp._scoring.scorer import TextScorer
from statnlp._text.vocabulary import translation
from statnlp.errors import OptionError, real_number, whole_number

Candidate = str | int | tuple[str | int, float] | tuple[str | int, float, int]
Lattice = Iterable[Iterable[Candidate]]

_JOB_POSITIONS = 1 << 11
_MOST_PATHS = 2**62


class Choice(NamedTuple):
    """A path through a lattice."""

    words: list[Any]
    spans: list[int]  # how many positions each word covers
    score: float  # the model's score of the words, plus their weights


class Search:
    def __init__(self, model: TextScorer) -> None:
        scorer = model.scorer
        terms = [(scorer.view, None, None)] if isinstance(scorer, BackoffScorer) else _terms(scorer)
        self._chooser = Chooser(terms, model.token_reader(), model.unk_penalty, Choice)

    def choose(self, lattices: list[Any], top: int, beam: float) -> list[list[Choice]]:
        if type(top) is not int or type(beam) is not float or not (0 < top < _MOST_PATHS and beam >= 0):
            top, beam = checked_limits(top, beam)
        return self._chooser.choose(lattices, top, beam)

    def choose_batch(
        self, lattices: Iterable[Lattice], top: int, beam: float, threads: int | None
    ) -> list[list[Choice]]:
        if isinstance(lattices, str | bytes) or not isinstance(lattices, Iterable):
            raise OptionError("choose_batch takes a list of lattices; for one lattice use choose")
        top, beam = checked_limits(top, beam)
        jobs = ((batch, top, beam, first) for first, batch in _batches(lattices))
        return list(chain.from_iterable(map_in_order(self._chooser.choose, jobs, threads)))


def checked_limits(top: Any, beam: Any) -> tuple[int, float]:
    top = min(whole_number("top", top, 1), _MOST_PATHS)
    return top, math.inf if beam == math.inf else real_number("beam", beam, 0)


def _batches(lattices: Iterable[Any]) -> Iterator[tuple[int, list[Any]]]:
    """Lists of lattices that are worth a thread's while, each with the number of its first."""
    batch, first, positions = [], 1, 0
    for lattice in lattices:
        is_list = isinstance(lattice, list)
        batch.append(lattice.copy() if is_list else lattice)  # A generator may refill one list.
        positions += 1 + (len(lattice) if is_list else 16)
        if positions >= _JOB_POSITIONS:
            yield first, batch
            batch, first, positions = [], first + len(batch), 0
    yield first, batch


def _terms(scorer: Scorer) -> list[tuple[ModelView, Any, Any]]:
    """The model as a sum of back-off models: each one's view, and its id and share for every word."""
    if isinstance(scorer, BackoffScorer):
        size = len(scorer.vocabulary)
        return [(scorer.view, np.arange(size, dtype=np.uint32), np.ones(size))]
    if scorer.reads_documents or not isinstance(scorer, ClassScorer | MixtureScorer):
        raise OptionError(
            f"this {scorer.kind} cannot choose, since its scores depend on the whole document; "
            "choose the `top` paths with a model that has no cache or topics, and rescore those"
        )
    if isinstance(scorer, ClassScorer):
        parts = [(scorer.classes, scorer.emissions)]
    else:
        aligned = (translation(scorer.vocabulary, each.scorer.vocabulary) for each in scorer.components)
        parts = [(ids, weight * ~lacks) for (ids, lacks), weight in zip(aligned, scorer.weights, strict=True)]
    return [
        (view, ids.take(own_ids), shares.take(own_ids) * own_shares)
        for component, (own_ids, own_shares) in zip(scorer.components, parts, strict=True)
        for view, ids, shares in _terms(component.scorer)
    ]
