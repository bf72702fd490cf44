"""Training a model with classes, caches or both."""

import math
import os
import pickle
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.classes import feature_products, softmax_weights
from statnlp._core.smoothing import log10
from statnlp._core.words import Words
from statnlp._models.base import BackoffScorer, DocumentTokens, ModelData, Scorer
from statnlp._models.classes import CacheScorer, ClassMixture, ClassScorer, Decay, Evidence, gate_shape
from statnlp._models.files import Destination
from statnlp._runtime.columns import chunks
from statnlp._runtime.input import PathLike, display_name
from statnlp._runtime.threads import map_in_order, ranges
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.scorer import text_splitting
from statnlp._text.blocks import Block
from statnlp._text.corpus import TextSource, as_source
from statnlp._text.files import Splitting
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import BOS, EOS, MARKERS, UNK, WordTable, translation
from statnlp._training.mix import HeldOutText, fitted_weights, heldout_documents
from statnlp._training.pipeline import Fitter, pipeline, stores_parts
from statnlp._training.sources import TrainingData, TrainingText, check_input
from statnlp._training.word_classes import (
    MAX_CLASSES,
    Bigrams,
    Clustering,
    by_frequency,
    labels_of_words,
    read_classes,
)
from statnlp._trie.counting import recount
from statnlp._trie.tokens import Tokens
from statnlp._trie.trie import CountLevel, Trie
from statnlp.errors import OptionError, _warn, whole_number
from statnlp.smoothing._base import Estimator
from statnlp.smoothing._lbfgs import minimise
from statnlp.smoothing._modified_kneser_ney import ModifiedKneserNey
from statnlp.smoothing._pipeline import Pruning
from statnlp.smoothing._registry import as_estimator

_OneClassing = int | PathLike | Mapping[str, Any]
Classes = _OneClassing | Sequence[_OneClassing]

_MOST_CLASS_MODELS = 16
_CLASS_ORDER = 4
_DECAY, _CLASS_DECAY = Decay(1000), Decay(300)
_TRIAL_PASSES = 2
_BLOCK_BYTES = 1 << 18  # Caches hold some 50 bytes for each while they score it.
_RUNS, _RUN_TOKENS, _SHORTEST_RUN = 4, 1 << 14, 1 << 12
_CACHE_WEIGHTS = [0.02, 0.11, 0.11]
_PENALTY = 4.0  # in nats, for the square of each standardised parameter's distance from its default
_STEPS, _TOLERANCE = 50, 2e-4
_PIECE_TOKENS = 1 << 12
_MOST_TOKENS = (
    1 << 18
)  # Of a longer held-out text, every second token is fitted on, or every fourth, and so on.


class _GivenClasses(NamedTuple):
    classes: Mapping[str, Any]
    name: str


class ModelSpec(NamedTuple):
    """Which model `train` makes: a word model, and any class models and caches to mix it with."""

    estimator: Estimator
    classings: list[int | _GivenClasses]
    class_files: list[PathLike]
    cache: bool

    @classmethod
    def of(cls, smoothing: str | Estimator, classes: Any, cache: bool) -> "ModelSpec":
        estimator, is_list = as_estimator(smoothing), isinstance(classes, list | tuple | range | np.ndarray)
        listed = [] if classes is None else list(classes) if is_list else [classes]
        if len(listed) > _MOST_CLASS_MODELS:
            raise OptionError(
                f"a model takes at most {_MOST_CLASS_MODELS} sets of classes, not {len(listed)}"
            )
        if not isinstance(cache, bool | np.bool_):
            raise OptionError(f"`cache` must be True or False, not {cache!r}")
        files: list[PathLike] = [each for each in listed if isinstance(each, str | os.PathLike)]
        return cls(estimator, list(map(_checked, listed)), files, bool(cache))

    @property
    def kind(self) -> type[Scorer]:
        return CacheScorer if self.cache else ClassMixture if self.classings else BackoffScorer

    @property
    def takes_cut_offs(self) -> bool:
        return self.estimator._takes_cut_offs and not self.classings


def train_with_classes(
    text: TrainingText, spec: ModelSpec, pruning: Pruning, workspace: Workspace, destination: Destination
) -> ModelData:
    """Count once, train the word model and a model for each set of classes, and fit their weights."""
    check_input(spec.estimator, has_text=not text.counts, has_heldout=text.heldout is not None)
    if spec.classings and text.order < 2:
        raise OptionError("classes come from bigrams; give an `order` of at least 2")
    if spec.classings and pruning.affects(0):
        raise OptionError("with `classes`, `prune` cannot drop words; start it with 0, and use `min_count`")
    kept, size = None, 0
    if text.heldout is not None:
        kept = _KeptText(
            as_source(text.heldout, training=True), text_splitting(text.tokenizer, _BLOCK_BYTES), workspace
        )
    data = replace(text, heldout=kept).read(workspace)
    if data.heldout is not None:
        size = sum(int(np.count_nonzero(chunk != BOS)) for chunk in chunks(data.heldout.ids))
        data = data if spec.estimator._uses_heldout else data._replace(heldout=None)
    tokens = data.source if isinstance(data.source, Tokens) else None
    fitter = Fitter(workspace, data, text.order)
    del data

    trainer = _ComponentTrainer(
        spec, pruning, text.tokenizer, workspace, stores_parts(destination, spec.estimator)
    )
    classings = trainer.classings(fitter.counts)
    labellings = [each.classes if isinstance(each, Clustering) else each for each in classings]
    occurrences = np.asarray(fitter.counts.levels[0].counts)
    sizes = [int(by_frequency(labels, occurrences)[1].max()) + 1 for labels in labellings]
    components = trainer.components(fitter, labellings)
    del fitter

    if kept is not None:
        vocabulary, context = components[0].scorer.vocabulary, _DECAY.context_length * spec.cache
        read = partial(heldout_documents, kept, text.tokenizer, vocabulary, context)
        gate, weights = trainer.weights(components, _sampled(read, size))
    elif tokens and (split := _set_aside(workspace, tokens)):
        gate, weights = trainer.weights(*trainer.trial(*split, classings))
    else:
        lack = "is too short to set a part aside" if tokens else "cannot be set aside from counts"
        _warn(f"the text {lack}, so the weights are defaults; give `heldout` to fit them")
        gate, weights = trainer.weights(components, None)
    del tokens
    scorer = ClassMixture(components, weights) if gate is None else CacheScorer(components, gate, _DECAY)
    training = components[0].training | {"classes": sizes, "cache": spec.cache, "weights": weights.tolist()}
    return destination.deliver(ModelData(scorer, text.tokenizer, training), workspace)


@dataclass(frozen=True)
class _ComponentTrainer:
    """Makes the components of the mixture, from the whole text or from a part, and weighs them."""

    spec: ModelSpec
    pruning: Pruning
    tokenizer: Tokenizer
    workspace: Workspace
    as_parts: bool

    def classings(self, counts: Trie[CountLevel]) -> list[Clustering | np.ndarray]:
        """For each class model, a clustering or the given class of each word."""
        asked = self.spec.classings
        given = {
            at: labels_of_words(*each, counts, self.tokenizer)
            for at, each in enumerate(asked)
            if isinstance(each, _GivenClasses)
        }
        found: dict[int, Clustering] = {}
        if sizes := sorted({k for k in asked if isinstance(k, int)}, reverse=True):
            found = dict(zip(sizes, Bigrams(counts, sizes, self.workspace).cluster(), strict=True))
        return [found[each] if isinstance(each, int) else given[at] for at, each in enumerate(asked)]

    def components(self, fitter: Fitter, labellings: Sequence[np.ndarray]) -> list[ModelData]:
        others = [
            class_model(self.workspace, fitter.counts, labels, self.pruning, self.spec.cache).as_model()
            for labels in labellings
        ]
        words = fitter.model(self.spec.estimator, self.pruning, self.as_parts)
        return [replace(words, scorer=words.scorer.detached(self.workspace)), *others]

    def trial(
        self, rest: Tokens, runs: list[np.ndarray], classings: Sequence[Clustering | np.ndarray]
    ) -> tuple[list[ModelData], HeldOutText]:
        """The models of the text without the runs, and the runs as those read them."""
        fitter = Fitter(self.workspace, TrainingData(rest, tokenizer=self.tokenizer), self.pruning.order)
        is_seen = np.asarray(fitter.counts.levels[0].counts) > 0
        components = self.components(fitter, self._settled_again(classings, fitter.counts))
        new_ids = np.where(
            is_seen, translation(rest.vocabulary, components[0].scorer.vocabulary)[0], np.uint32(UNK)
        )
        return components, _sampled(
            lambda: (DocumentTokens(new_ids.take(run)) for run in runs), sum(map(len, runs))
        )

    def _settled_again(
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

    def weights(
        self, components: list[ModelData], heldout: HeldOutText | None
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """The gate if there are caches, and the weights."""
        workspace, cache, count = self.workspace, self.spec.cache, len(components)
        gate = _default_gate(count) if cache else None
        if heldout is None:
            return gate, _default_weights(count, cache)
        with workspace.progress.stage("Fitting weights"):
            if gate is not None:
                return _fit_gate(CacheScorer(components, gate, _DECAY), heldout, workspace)
            with workspace.claim("fitting the weights", heldout.size * count * 20):
                scorers = [each.scorer for each in components]
                return None, fitted_weights(scorers, scorers[0].vocabulary, heldout, workspace.threads)


@dataclass(frozen=True)
class _OfClasses(ModifiedKneserNey):
    def _warn_of_fallback(self, failed: list[bool], what: str, fallback: str) -> None:
        """No class is rare, so the lowest order nearly always takes the fallback discounts."""


def class_model(
    workspace: Workspace, trie: Trie[CountLevel], labels: np.ndarray, pruning: Pruning, cache: bool
) -> ClassScorer:
    """Its order is that of `pruning`, or else _CLASS_ORDER. The class of <unk> is the class model's <unk>."""
    counts = np.asarray(trie.levels[0].counts).astype(np.int64)
    ranked, numbers = by_frequency(labels, counts)
    classes = np.full(len(counts), UNK, np.uint32)
    classes[[BOS, EOS]], classes[ranked] = (BOS, EOS), numbers + len(MARKERS)
    if counts[UNK]:
        own = classes[UNK]
        classes = np.where(classes == own, np.uint32(UNK), classes - (classes > own))
    counts[: len(MARKERS)] = np.maximum(counts[: len(MARKERS)], 1)
    emissions = counts / np.bincount(classes, counts)[classes]
    names = b"".join(b"%010d\n" % number for number in range(len(MARKERS), classes.max() + 1))
    thresholds = pruning.thresholds[:_CLASS_ORDER]
    counted = recount(
        workspace, [trie], [classes], WordTable(Words(MARKERS.text.tobytes() + names)), len(thresholds)
    )
    model = pipeline(TrainingData(counted), _OfClasses(), Pruning(thresholds), workspace)
    model = replace(model, scorer=model.scorer.detached(workspace))
    return ClassScorer(model, trie.vocabulary, classes, emissions, _CLASS_DECAY if cache else None)


def _checked(classing: Any) -> int | _GivenClasses:
    if isinstance(classing, str) and not os.path.exists(classing) and classing.replace(",", "").isdecimal():
        raise OptionError(f"`classes` takes numbers, as in `classes=(100, 400)`, not the string {classing!r}")
    if isinstance(classing, str | os.PathLike):
        return _GivenClasses(read_classes(classing), display_name(classing))
    if isinstance(classing, Mapping):
        if not all(isinstance(word, str) and isinstance(name, Hashable) for word, name in classing.items()):
            raise OptionError("a mapping in `classes` goes from each word to its class, as in {'Monday': 3}")
        return _GivenClasses(classing, "the mapping")
    if not isinstance(classing, Integral):
        shown = repr(classing) if isinstance(classing, float) else f"a {type(classing).__name__}"
        raise OptionError(f"`classes` takes numbers of classes, files of them or dicts, not {shown}")
    return whole_number("classes", classing, 1, MAX_CLASSES)


def _sampled(documents: Callable[[], Iterable[DocumentTokens]], size: int) -> HeldOutText:
    step = 1 << (max(0, size - 1) // _MOST_TOKENS).bit_length()
    return HeldOutText(documents, min(size, _MOST_TOKENS), step)


def _set_aside(workspace: Workspace, tokens: Tokens) -> tuple[Tokens, list[np.ndarray]] | None:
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


class _KeptText(TextSource):
    """A text whose blocks lie in a column, so that a pipe or a generator can be read twice."""

    def __init__(self, source: TextSource, splitting: Splitting, workspace: Workspace) -> None:
        super().__init__()
        kept, self._ends = workspace.builder(np.uint8, source.size() or 0), [0]
        for block in source.blocks(splitting):
            kept.append(np.frombuffer(pickle.dumps(block), np.uint8))
            self._ends.append(len(kept))
        self._name, self._blocks = source.name, kept.finish()

    @property
    def name(self) -> str:
        return self._name

    def blocks(self, splitting: Splitting, training: bool = False) -> Iterator[Block]:
        return (pickle.loads(np.asarray(self._blocks[a:b]).data) for a, b in pairwise(self._ends))


def _default_weights(models: int, cache: bool) -> np.ndarray:
    """The word model has as much as any class models together."""
    weights = np.array([0.5, *[0.5 / (models - 1)] * (models - 1)] if models > 1 else [1.0])
    return np.append(weights * (1 - sum(_CACHE_WEIGHTS)), _CACHE_WEIGHTS) if cache else weights


def _default_gate(models: int) -> np.ndarray:
    gate = np.zeros(gate_shape(models))
    gate[:, 0] = log10(_default_weights(models, cache=True)).astype(np.float64) * math.log(10)
    return gate


def _fit_gate(
    scorer: CacheScorer, heldout: HeldOutText, workspace: Workspace
) -> tuple[np.ndarray, np.ndarray]:
    """The gate under which the text is likeliest, and the mean of the weights that it gives there."""
    start = _default_gate(len(scorer.components))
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

    def __init__(self, scorer: CacheScorer, heldout: HeldOutText, workspace: Workspace) -> None:
        self._rows = weights, width = scorer.gate.shape
        probabilities = workspace.builder(np.float64, heldout.size * weights)
        features = workspace.builder(np.float32, heldout.size * width)
        sums = np.zeros(width)
        for piece in _even_pieces(scorer, heldout):
            probabilities.append(piece.probabilities.flatten())
            features.append(piece.features.flatten())
            sums += piece.features.sum(axis=1, dtype=np.float64)
        self._columns, self.size = [probabilities.finish(), features.finish()], len(features) // width
        self.means = sums / self.size
        squares = sum(
            (np.subtract(piece.features, self.means[:, None], order="F") ** 2).sum(axis=1) for piece in self
        )
        self.deviations = np.sqrt(squares / self.size) + 0.1
        self.means[0], self.deviations[0] = 0, 1
        standardised = workspace.replacing(self._columns[1])
        for piece in self:
            values = (piece.features - self.means[:, None]) / self.deviations[:, None]
            standardised.append(values.astype(np.float32).ravel())
        self._columns[1] = standardised.finish()

    def __iter__(self) -> Iterator[Evidence]:
        for start, stop in ranges(self.size, _PIECE_TOKENS):
            pairs = zip(self._columns, self._rows, strict=True)
            yield Evidence(
                *(np.asarray(each[start * rows : stop * rows]).reshape(rows, -1) for each, rows in pairs)
            )


def _even_pieces(scorer: CacheScorer, heldout: HeldOutText) -> Iterator[Evidence]:
    """The evidence in pieces of one size, so that no sum depends on how the text was cut into blocks."""
    held: list[np.ndarray] = []  # a row for each token
    for documents, places in heldout.sampled():
        for piece in scorer.evidence(documents):
            here, places = np.split(places, [places.searchsorted(piece.features.shape[1])])
            places = places - piece.features.shape[1]
            new = [rows.T[here] for rows in piece]
            held = [np.concatenate(pair) for pair in zip(held, new, strict=True)] if held else new
            while len(held[0]) >= _PIECE_TOKENS:
                yield Evidence(*(rows[:_PIECE_TOKENS].T for rows in held))
                held = [rows[_PIECE_TOKENS:] for rows in held]
    if len(held[0]):
        yield Evidence(*(rows.T for rows in held))


def _loss(gate: np.ndarray, probabilities: np.ndarray, features: np.ndarray) -> tuple[float, np.ndarray]:
    """Minus the log likelihood, and its gradient: the weights less the posteriors, times the features."""
    weights = softmax_weights(gate, features)
    joint = weights * probabilities
    joint += weights * 1e-300  # A token that no model allows then has no gradient.
    totals = joint.sum(axis=0)
    joint /= totals
    weights -= joint
    return -math.log(10) * float(log10(totals).sum(dtype=np.float64)), feature_products(weights, features)
