"""Training a model with classes, caches or both."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from statnlp._parallel import map_in_order
from statnlp.counts._sources import TrainingText
from statnlp.errors import OptionError, _warn
from statnlp.formats._destination import Destination
from statnlp.ngram._limits import WordLimits
from statnlp.ngram._tokens import Tokens, read_tokens
from statnlp.ngram._trie import CountLevel, Trie
from statnlp.ngram._word_budget import keep_beside
from statnlp.scorers._cache import CacheScorer
from statnlp.scorers._classes import ClassMixture
from statnlp.scorers._recency import Recency
from statnlp.scorers._scorer import ModelData, Passage
from statnlp.scoring._text import text_cutting
from statnlp.smoothing._estimator import Estimator
from statnlp.smoothing._fitting import Fitter, check_input
from statnlp.smoothing._pruning import Pruning
from statnlp.storage._columns import chunks
from statnlp.storage._workspace import Workspace
from statnlp.text._corpus import Text, as_source
from statnlp.text._vocabulary import BOS, UNK, translation
from statnlp.transforms._compacting import trained_for
from statnlp.transforms._heldout_weights import heldout_passages
from statnlp.wordclasses._additions import Additions, GivenClasses
from statnlp.wordclasses._class_models import by_frequency, class_model, labels_of_words
from statnlp.wordclasses._exchange import Bigrams, Clustering
from statnlp.wordclasses._gate import HeldOut, default_gate, default_weights, fit_constant_weights, fit_gate
from statnlp.wordclasses._set_aside import KeptText, set_aside

_RECENCY = Recency(1000)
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
