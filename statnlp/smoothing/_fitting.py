"""From one training text to any number of models, counting, linking and splitting it only once."""

from typing import Any, NamedTuple

from statnlp.ngram._counting import count_tokens
from statnlp.ngram._statistics import Statistics
from statnlp.ngram._tokens import Tokens
from statnlp.ngram._trie import CountLevel, ModelLevel, Trie
from statnlp.smoothing._estimator import Estimator
from statnlp.smoothing._pipeline import smooth
from statnlp.smoothing._pruning import Pruning
from statnlp.storage._workspace import Workspace


class Fitted(NamedTuple):
    trie: Trie[ModelLevel]
    training: dict[str, Any]  # what a model file records of how it was made


class Fitter:
    """Makes models of up to `order` from text or counts. `heldout` may have a vocabulary of its own.

    With `once`, it makes a single model, and lets go of the text and the counts along the way.
    """

    def __init__(
        self,
        workspace: Workspace,
        source: Tokens | Trie[CountLevel],
        order: int,
        heldout: Tokens | None = None,
        once: bool = False,
    ) -> None:
        self._workspace, self._order, self._once, self._heldout = workspace, order, once, heldout
        self._tokens = source if isinstance(source, Tokens) else None
        self._whole = None if isinstance(source, Tokens) else Statistics(workspace, source)

    def statistics(self, order: int) -> Statistics:
        if self._whole is None:
            assert self._tokens is not None
            trie = count_tokens(self._workspace, self._tokens, self._order, consume=self._once)
            self._whole = Statistics(self._workspace, trie)
        return self._whole.up_to(order)

    def model(self, estimator: Estimator, order: int | None = None, pruning: Pruning | None = None) -> Fitted:
        order = order or self._order
        pruning = pruning or Pruning.from_option(None, order)
        statistics = self.statistics(order)
        if self._once and estimator._uses_adjusted:
            statistics.adjusted(drop_counts=not estimator._uses_counts and not pruning.affects(order - 1))
        parameters = estimator._fit(statistics)
        training = {
            "smoothing": estimator.name,
            "parameters": parameters,
            "normalised": estimator._is_normalised,
            "prune": list(pruning.thresholds),
        }
        return Fitted(smooth(statistics, estimator, parameters, pruning, consume=self._once), training)
