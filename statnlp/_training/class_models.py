"""Training a model with classes, caches or both."""

import math
import os
import pickle
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.classes import feature_products, softmax_weights
from statnlp._core.mixing import exp10
from statnlp._core.smoothing import log10
from statnlp._models.base import BackoffScorer, ModelData, Passage, Scorer
from statnlp._models.classes import CacheScorer, ClassMixture, Decay, Evidence, gate_shape
from statnlp._models.files import Destination
from statnlp._models.mixture import fit_weights
from statnlp._runtime.columns import Column, chunks
from statnlp._runtime.input import PathLike, display_name
from statnlp._runtime.threads import map_in_order, ranges
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.scorer import text_cutting
from statnlp._text.blocks import Block
from statnlp._text.corpus import Text, TextSource, as_source
from statnlp._text.files import Splitting
from statnlp._text.vocabulary import BOS, UNK, translation
from statnlp._training.convert import trained_for
from statnlp._training.mix import heldout_passages, predicted
from statnlp._training.sources import TrainingText
from statnlp._training.word_classes import (
    Bigrams,
    Clustering,
    by_frequency,
    check_class_count,
    class_model,
    labels_of_words,
    read_classes,
)
from statnlp._trie.tokens import Tokens, WordLimits, keep_beside, read_tokens
from statnlp._trie.trie import CountLevel, Trie
from statnlp.errors import OptionError, _warn
from statnlp.smoothing._base import Estimator
from statnlp.smoothing._fitting import Fitter, check_input
from statnlp.smoothing._lbfgs import minimise
from statnlp.smoothing._pipeline import Pruning

OneClassing = int | PathLike | Mapping[str, Any]
Classes = OneClassing | Sequence[OneClassing]

MOST_CLASS_MODELS = 16


class GivenClasses(NamedTuple):
    classes: Mapping[str, Any]
    name: str


class Additions:
    """What `classes` and `cache` ask `train` for, checked. False if it is nothing."""

    def __init__(self, classes: Classes | None, cache: bool) -> None:
        is_list = isinstance(classes, list | tuple | range | np.ndarray)
        listed: list[Any] = [] if classes is None else list(classes) if is_list else [classes]  # type: ignore[arg-type]
        if len(listed) > MOST_CLASS_MODELS:
            raise OptionError(f"a model takes at most {MOST_CLASS_MODELS} sets of classes, not {len(listed)}")
        if not isinstance(cache, bool | np.bool_):
            raise OptionError(f"cache must be True or False, not {cache!r}")
        self.files = [each for each in listed if isinstance(each, str | os.PathLike)]
        self.classings, self.cache = list(map(_checked, listed)), bool(cache)

    def __bool__(self) -> bool:
        return self.cache or bool(self.classings)

    @property
    def later_stage(self) -> str:
        return "finding classes" * any(isinstance(each, int) for each in self.classings)

    @property
    def kind(self) -> type[Scorer]:
        return CacheScorer if self.cache else ClassMixture if self.classings else BackoffScorer


def _checked(classing: Any) -> int | GivenClasses:
    if isinstance(classing, str) and not os.path.exists(classing) and classing.replace(",", "").isdecimal():
        raise OptionError(f"classes takes numbers, as in classes=(100, 400), not the string {classing!r}")
    if isinstance(classing, str | os.PathLike):
        return GivenClasses(read_classes(classing), display_name(classing))
    if isinstance(classing, Mapping):
        if not all(isinstance(word, str) and isinstance(name, Hashable) for word, name in classing.items()):
            raise OptionError("a mapping in classes goes from each word to its class, as in {'Monday': 3}")
        return GivenClasses(classing, "the mapping")
    if not isinstance(classing, Integral):
        shown = repr(classing) if isinstance(classing, float) else f"a {type(classing).__name__}"
        raise OptionError(f"classes takes numbers of classes, files of them or dicts, not {shown}")
    return check_class_count(classing)


_CACHE_WEIGHTS = [0.02, 0.11, 0.11]
_PENALTY = 4.0  # in nats, for the square of each standardised parameter's distance from its default
_STEPS, _TOLERANCE = 50, 2e-4
_PIECE_TOKENS = 1 << 12
_MOST_TOKENS = 1 << 18


def default_weights(models: int, cache: bool) -> np.ndarray:
    """The word model has as much as any class models together."""
    weights = np.array([0.5, *[0.5 / (models - 1)] * (models - 1)] if models > 1 else [1.0])
    return np.append(weights * (1 - sum(_CACHE_WEIGHTS)), _CACHE_WEIGHTS) if cache else weights


def default_gate(models: int) -> np.ndarray:
    gate = np.zeros(gate_shape(models))
    gate[:, 0] = log10(default_weights(models, cache=True)).astype(np.float64) * math.log(10)
    return gate


class HeldOut(NamedTuple):
    passages: Iterable[Passage]
    tokens: int  # that are predicted

    def sampled(self) -> Iterator[tuple[Passage, np.ndarray]]:
        """Each passage, with every token that counts; or of a long text every second, fourth and so on."""
        seen, step = 0, 1 << (max(0, self.tokens - 1) // _MOST_TOKENS).bit_length()
        for passage in self.passages:
            places = predicted(passage.tokens)
            yield passage, places[-seen % step :: step]
            seen += len(places)


def fit_constant_weights(scorers: Sequence[Scorer], heldout: HeldOut, workspace: Workspace) -> np.ndarray:
    """The weights of models of the same words."""
    size = min(heldout.tokens, _MOST_TOKENS) * len(scorers) * 20
    with workspace.borrowing(size, "fitting the weights"):
        table = np.concatenate(
            [
                np.stack([passage.scores(each)[0].take(at) for each in scorers], axis=1, dtype=np.float32)
                for passage, at in heldout.sampled()
            ]
        )
        return fit_weights(exp10(table.ravel()).reshape(table.shape), workspace.threads)


def fit_gate(scorer: CacheScorer, heldout: HeldOut, workspace: Workspace) -> tuple[np.ndarray, np.ndarray]:
    """The gate under which the text is likeliest, and the mean of the weights that it gives there."""
    start = default_gate(len(scorer.parts))
    sample = _Sample(scorer, heldout, workspace)
    size = sample.size

    def objective(gate: np.ndarray) -> tuple[float, np.ndarray]:
        jobs = ((gate, *piece) for piece in sample)
        losses, gradients = zip(*map_in_order(_loss, jobs, workspace.threads), strict=True)
        distance = gate - start
        loss = sum(losses) + _PENALTY * float((distance * distance).sum())
        return loss / size, (sum(gradients) + 2 * _PENALTY * distance) / size

    moments = sum(feature_products(piece.features.astype(np.float64), piece.features) for piece in sample)
    curvature = (0.05 * moments + 2 * _PENALTY * np.eye(start.shape[1])) / size
    gate = minimise(objective, start, np.stack([curvature] * len(start)), _STEPS, _TOLERANCE)
    weights = sum(softmax_weights(gate, piece.features).sum(axis=1) for piece in sample) / size
    gate = gate / sample.deviations
    gate[:, 0] -= (gate * sample.means).sum(axis=1)
    return gate, weights


class _Sample:
    """The evidence of the sampled tokens, with standardised features. It lies in columns, which may spill."""

    def __init__(self, scorer: CacheScorer, heldout: HeldOut, workspace: Workspace) -> None:
        weights, width = scorer.gate.shape
        most = min(heldout.tokens, _MOST_TOKENS)
        by_token = workspace.builder(np.float64, most * weights), workspace.builder(np.float32, most * width)
        for passage, places in heldout.sampled():
            for piece in scorer.evidence(passage):
                here, places = np.split(places, [places.searchsorted(piece.features.shape[1])])
                places = places - piece.features.shape[1]
                for builder, rows in zip(by_token, piece, strict=True):
                    builder.append(rows.T[here].ravel())
        probabilities, features = (builder.finish() for builder in by_token)
        self.size, self._rows = len(features) // width, (weights, width)
        self._spans = ranges(self.size, _PIECE_TOKENS)

        def transposed(column: Column, rows: int) -> Iterator[np.ndarray]:
            return (np.asarray(column[a * rows : b * rows]).reshape(-1, rows).T for a, b in self._spans)

        self.means = (
            sum(each.sum(axis=1, dtype=np.float64) for each in transposed(features, width)) / self.size
        )
        squares = sum(((each - self.means[:, None]) ** 2).sum(axis=1) for each in transposed(features, width))
        self.deviations = np.sqrt(squares / self.size) + 0.1
        self.means[0], self.deviations[0] = 0, 1
        by_piece = workspace.replacing(probabilities), workspace.replacing(features)
        for first, second in zip(
            transposed(probabilities, weights), transposed(features, width), strict=True
        ):
            by_piece[0].append(first.flatten())
            by_piece[1].append(
                ((second - self.means[:, None]) / self.deviations[:, None]).astype(np.float32).ravel()
            )
        self._columns = [builder.finish() for builder in by_piece]

    def __iter__(self) -> Iterator[Evidence]:
        for start, stop in self._spans:
            pairs = zip(self._columns, self._rows, strict=True)
            yield Evidence(
                *(np.asarray(each[start * rows : stop * rows]).reshape(rows, -1) for each, rows in pairs)
            )


def _loss(gate: np.ndarray, probabilities: np.ndarray, features: np.ndarray) -> tuple[float, np.ndarray]:
    """Minus the log likelihood, and its gradient: the weights less the posteriors, times the features."""
    weights = softmax_weights(gate, features)
    joint = weights * probabilities
    joint += weights * 1e-300  # A token that no model allows then has no gradient.
    totals = joint.sum(axis=0)
    joint /= totals
    weights -= joint
    return -math.log(10) * float(log10(totals).sum(dtype=np.float64)), feature_products(weights, features)


_RUNS, _RUN_TOKENS = 4, 1 << 14
_SHORTEST_RUN = 1 << 12


def set_aside(workspace: Workspace, tokens: Tokens) -> tuple[Tokens, list[np.ndarray]] | None:
    """The text without a few long runs of sentences, at most a tenth of it, and those. None if none fits."""
    size = len(tokens.ids)
    count = min(_RUNS, max(1, size // 10 // _SHORTEST_RUN))
    length = min(_RUN_TOKENS, size // 10 // count)
    cuts, runs = [0], []
    for number in range(count):
        start = (2 * number + 1) * size // (2 * count)
        window = np.asarray(tokens.ids[start : start + length])
        if len(sentences := np.flatnonzero(window == BOS)) > 1:
            runs.append(window[sentences[0] : sentences[-1]].copy())
            cuts += [start + int(sentences[0]), start + int(sentences[-1])]
    if not runs:
        return None
    rest = workspace.builder(np.uint32, size)
    for first, last in list(pairwise([*cuts, size]))[::2]:
        for start, stop in ranges(last - first, workspace.rows()):
            rest.append(np.asarray(tokens.ids[first + start : first + stop]))
    return Tokens(tokens.vocabulary, rest.finish()), runs


class KeptText(TextSource):
    """A text whose blocks lie in a column, so that a pipe or a generator can be read twice."""

    def __init__(self, source: TextSource, cutting: Splitting, workspace: Workspace) -> None:
        super().__init__()
        kept, self._ends = workspace.builder(np.uint8, source.size() or 0), [0]
        for block in source.blocks(cutting):
            kept.append(np.frombuffer(pickle.dumps(block), np.uint8))
            self._ends.append(len(kept))
        self._name, self._blocks = source.name, kept.finish()

    @property
    def name(self) -> str:
        return self._name

    def blocks(self, cutting: Splitting, training: bool = False) -> Iterator[Block]:
        return (pickle.loads(np.asarray(self._blocks[a:b]).data) for a, b in pairwise(self._ends))


_RECENCY = Decay(1000)
_TRIAL_PASSES = 2
_BLOCK_BYTES = 1 << 18  # Caches hold some 50 bytes for each while they score it.


@dataclass
class Recipe:
    """All that says which model to make."""

    source: TrainingText
    estimator: Estimator
    pruning: Pruning
    additions: Additions
    workspace: Workspace
    destination: Destination

    def train(self, heldout: Text | None) -> ModelData:
        source, workspace, tokenizer = self.source, self.workspace, self.source.tokenizer
        self._check(heldout is not None)
        kept, held, size = None, None, 0
        if heldout is not None:
            kept = KeptText(
                as_source(heldout, training=True), text_cutting(tokenizer, _BLOCK_BYTES), workspace
            )
            held = read_tokens(workspace, kept, tokenizer, WordLimits())  # A fault in it shows at once.
            size = sum(int(np.count_nonzero(chunk != BOS)) for chunk in chunks(held.ids))
            if self.estimator._uses_heldout:
                keep_beside("the held-out text", held.vocabulary.words)
            else:
                held = None
        tokens = source.tokens(workspace)
        fitter = Fitter(workspace, tokens or source.count(workspace), source.order, held)
        classings = self._classings(fitter.counts())
        labellings = [each.classes if isinstance(each, Clustering) else each for each in classings]
        occurrences = np.asarray(fitter.counts().levels[0].counts)
        sizes = [int(by_frequency(labels, occurrences)[1].max()) + 1 for labels in labellings]
        parts = self._parts(fitter, labellings)
        del fitter, held
        if kept is not None:
            vocabulary, reach = parts[0].scorer.vocabulary, _RECENCY.reach * self.additions.cache
            fitted = self._fit(parts, HeldOut(heldout_passages(kept, tokenizer, vocabulary, reach), size))
        elif tokens and (split := set_aside(workspace, tokens)):
            fitted = self._fit(*self._trial(*split, classings))
        else:
            lack = "is too short to set a part aside" if tokens else "cannot be set aside from counts"
            _warn(f"the text {lack}, so the weights are defaults; give --heldout (heldout=) to fit them")
            fitted = self._fit(parts, None)
        gate, weights = fitted
        training = parts[0].training | {
            "classes": sizes,
            "cache": self.additions.cache,
            "weights": weights.tolist(),
        }
        return ModelData(
            ClassMixture(parts, weights) if gate is None else CacheScorer(parts, gate, _RECENCY),
            tokenizer,
            training,
        )

    def _check(self, has_heldout: bool) -> None:
        check_input(self.estimator, not self.source.counts, has_heldout)
        if self.additions.classings and self.source.order < 2:
            raise OptionError("classes come from bigrams; give an order of at least 2")
        if self.additions.classings and self.pruning.affects(0):
            raise OptionError("with classes, prune cannot drop words; start it with 0, and use --min-count")

    def _classings(self, counts: Trie[CountLevel]) -> list[Clustering | np.ndarray]:
        """For each class model, a clustering or the given class of each word."""
        asked, workspace = self.additions.classings, self.workspace
        given = {
            at: labels_of_words(*each, counts, self.source.tokenizer)
            for at, each in enumerate(asked)
            if isinstance(each, GivenClasses)
        }
        found: dict[int, Clustering] = {}
        if sizes := sorted({k for k in asked if isinstance(k, int)}, reverse=True):
            found = dict(zip(sizes, Bigrams(counts, sizes, workspace).cluster(), strict=True))
        return [found[each] if isinstance(each, int) else given[at] for at, each in enumerate(asked)]

    def _parts(self, fitter: Fitter, labellings: Sequence[np.ndarray]) -> list[ModelData]:
        workspace, cache = self.workspace, self.additions.cache
        others = [
            class_model(workspace, fitter.counts(), labels, self.pruning, cache) for labels in labellings
        ]
        scorer, training = trained_for(self.destination, fitter, self.estimator, self.pruning, workspace)
        words = ModelData(scorer.outliving(workspace), self.source.tokenizer, training)
        return [words, *(scorer.as_model() for scorer in others)]

    def _trial(
        self, rest: Tokens, runs: list[np.ndarray], classings: Sequence[Clustering | np.ndarray]
    ) -> tuple[list[ModelData], HeldOut]:
        """The models of the text without the runs, and the runs as those read them."""
        fitter = Fitter(self.workspace, rest, self.source.order)
        labellings = self._without_runs(classings, fitter.counts())
        is_seen = np.asarray(fitter.counts().levels[0].counts) > 0
        parts = self._parts(fitter, labellings)
        new_ids = np.where(
            is_seen, translation(rest.vocabulary, parts[0].scorer.vocabulary)[0], np.uint32(UNK)
        )
        return parts, HeldOut([Passage(new_ids.take(run)) for run in runs], sum(map(len, runs)))

    def _without_runs(
        self, classings: Sequence[Clustering | np.ndarray], counts: Trie[CountLevel]
    ) -> list[np.ndarray]:
        """Classes that have seen the runs would get too much weight, so they settle again on the rest."""
        sizes = [each.k for each in classings if isinstance(each, Clustering)]
        bigrams = Bigrams(counts, sizes, self.workspace) if sizes else None

        def labels(classing: Any) -> np.ndarray:
            if bigrams is None or not isinstance(classing, Clustering):
                return classing
            return bigrams.improve(classing.classes.copy(), classing.k, _TRIAL_PASSES, lambda _: None).classes

        return list(map_in_order(labels, ((each,) for each in classings), self.workspace.threads))

    def _fit(self, parts: list[ModelData], heldout: HeldOut | None) -> tuple[np.ndarray | None, np.ndarray]:
        """The gate if there are caches, and the weights."""
        workspace, cache = self.workspace, self.additions.cache
        gate = default_gate(len(parts)) if cache else None
        if heldout is None:
            return gate, default_weights(len(parts), cache)
        with workspace.progress.stage("Fitting weights"):
            if gate is not None:
                return fit_gate(CacheScorer(parts, gate, _RECENCY), heldout, workspace)
            return None, fit_constant_weights([part.scorer for part in parts], heldout, workspace)
