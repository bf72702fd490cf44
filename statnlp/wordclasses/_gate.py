"""Fitting the weights of classes, or a cache model's gate, to held-out text."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from statnlp._core.caches import feature_products, softmax_weights
from statnlp._core.discounting import log10
from statnlp._core.masses import exp10
from statnlp._parallel import map_in_order, ranges
from statnlp.scorers._cache import CacheScorer, Evidence, gate_shape
from statnlp.scorers._scorer import Passage, Scorer
from statnlp.scorers._weights import fit_weights
from statnlp.smoothing._lbfgs import minimise
from statnlp.storage._columns import Column
from statnlp.storage._workspace import Workspace
from statnlp.transforms._heldout_weights import predicted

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
