"""From one training text to any number of models, counting, linking and splitting it only once."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from statnlp._runtime.workspace import Workspace
from statnlp._trie.counting import count_tokens
from statnlp._trie.statistics import Statistics
from statnlp._trie.tokens import Tokens
from statnlp._trie.trie import CountLevel, ModelLevel, PartsLevel, Trie
from statnlp.errors import OptionError
from statnlp.smoothing._base import Estimator, Parameters
from statnlp.smoothing._heldout import Splits
from statnlp.smoothing._pipeline import Pruning, smooth, smooth_into_parts

T = TypeVar("T")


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
        self._trie = None if isinstance(source, Tokens) else source
        self._whole: Statistics | None = None
        self._splits: Splits | None = None
        self.on_counted: Callable[[tuple[int, ...]], None] = lambda sizes: None

    def can_fit(self, estimator: Estimator) -> bool:
        return not _lack(estimator, self._tokens is not None, self._heldout is not None)

    def parameters(self, estimator: Estimator, order: int) -> Parameters:
        check_input(estimator, self._tokens is not None, self._heldout is not None)
        if not (estimator._uses_heldout or estimator._uses_halves):
            return estimator._fit(self.statistics(order))
        splits = self._splits or Splits(
            self._workspace,
            self._order,
            text=self._tokens,
            heldout=self._heldout,
            whole=self._heldout and self.statistics(self._order),
        )
        self._splits = None if self._once else splits
        return estimator._tune(splits, order)

    def counts(self) -> Trie[CountLevel]:
        if self._trie is None:
            assert self._tokens is not None
            self._trie = count_tokens(self._workspace, self._tokens, self._order, consume=self._once)
        return self._trie

    def statistics(self, order: int) -> Statistics:
        if self._whole is None:
            self._whole = Statistics(self._workspace, self.counts(), self._once and self._tokens is not None)
            self.on_counted(self.counts().sizes[:order])
            self._trie = None if self._once else self._trie
        return self._whole.up_to(order)

    def model(self, estimator: Estimator, order: int | None = None, pruning: Pruning | None = None) -> Fitted:
        order = order or self._order
        return Fitted(*self._run(smooth, estimator, order, pruning or Pruning.from_option(None, order)))

    def parts(self, estimator: Estimator, pruning: Pruning) -> tuple[Trie[PartsLevel], dict[str, Any]]:
        """As `model`, for an estimator that `_gives_parts`."""
        return self._run(smooth_into_parts, estimator, self._order, pruning)

    def _run(
        self, smoother: Callable[..., T], estimator: Estimator, order: int, pruning: Pruning
    ) -> tuple[T, dict[str, Any]]:
        if self._once and not estimator._uses_counts and not pruning.affects(order - 1):
            self.statistics(order).adjusted(True)
        # Fitting comes first, so that the counts of a split are gone before those of the whole text come.
        parameters = self.parameters(estimator, order)
        statistics = self.statistics(order)
        training = {
            "smoothing": estimator.name,
            "parameters": parameters,
            "normalised": estimator._is_normalised,
            "prune": list(pruning.thresholds),
        }
        return smoother(statistics, estimator, parameters, pruning, consume=self._once), training


def check_input(estimator: Estimator, has_text: bool, has_heldout: bool) -> None:
    """Refuse an estimator that would have to split the text, where there are only counts."""
    if lack := _lack(estimator, has_text, has_heldout):
        raise OptionError(f"{estimator.name} {lack}")


def _lack(estimator: Estimator, has_text: bool, has_heldout: bool) -> str | None:
    if estimator._uses_halves and not has_text:
        return "must split the text in halves; give the text, or use held-out on counts"
    if estimator._uses_heldout and not (has_text or has_heldout):
        return "is fitted on held-out text, which cannot be set aside from counts; give --heldout (heldout=)"
    return None
