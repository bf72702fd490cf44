"""The training method: from text or counts to a smoothed model."""

from typing import Any

import numpy as np

from statnlp._models.base import UNK_SHARE, ModelData, rarest_share
from statnlp._models.binary import Compact
from statnlp._models.compact import pack_parts
from statnlp._models.files import Destination
from statnlp._models.trie import TrieScorer
from statnlp._runtime.workspace import Workspace
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import UNK
from statnlp._training.class_bigrams import smooth_with_classes
from statnlp._training.sources import TrainingData, TrainingText, check_input
from statnlp._trie.counting import count_text, count_tokens
from statnlp._trie.distribution import Counted, Wanted
from statnlp._trie.statistics import Statistics
from statnlp._trie.tokens import Tokens
from statnlp.errors import _warn
from statnlp.smoothing._base import Estimator, Parameters
from statnlp.smoothing._heldout import Splits
from statnlp.smoothing._pipeline import Pruning, above, smooth, smooth_into_parts
from statnlp.smoothing._reestimating import Reestimating
from statnlp.smoothing._tuned_kneser_ney import ClassKneserNey


def pipeline(
    text: TrainingText | TrainingData,
    estimator: Estimator,
    pruning: Pruning,
    workspace: Workspace,
    destination: Destination | None = None,
) -> ModelData:
    """Train one model, of the order of `pruning`. Each stage consumes what the later ones do not need."""
    order, parameters = pruning.order, None

    # 1. Read: the text becomes word ids. Counts that were given are merged, and take its place.
    source, heldout, tokenizer = text.read(workspace, estimator) if isinstance(text, TrainingText) else text
    is_text = isinstance(source, Tokens)

    # An estimator that sets a part of the text aside is fitted now, so that the parts' counts go first.
    if isinstance(source, Tokens) and estimator._splits_text(heldout is not None):
        parameters = estimator._tune(Splits(workspace, order, text=source), order)

    # 2. Count: put the n-grams into a trie. In memory, the same pass does the work of the next two stages.
    wanted = Wanted(
        counts=estimator._uses_counts or pruning.affects(order - 1),
        links=estimator._uses_lower,
        adjusted=estimator._uses_adjusted,
    )
    counts, links, adjusted = (
        count_text(workspace, source, order, wanted, consume=True)
        if isinstance(source, Tokens)
        else Counted(source)
    )
    if destination is not None and not pruning.affects(order - 1):
        destination.format.expect(counts.sizes, workspace)
    statistics = Statistics(workspace, counts, is_of_sentences=is_text, links=links, adjusted=adjusted)
    del source, counts, links, adjusted

    # 3. Link each n-gram to its suffix, which is the n-gram that it backs off to.
    if wanted.links:
        statistics.links()

    # 4. Adjust: below the top order, Kneser-Ney counts the distinct words before an n-gram.
    if wanted.adjusted:
        statistics.adjusted(consume=not wanted.counts)

    # 5. Fit the discounts or weights, on the counts alone or on held-out text.
    if parameters is None:
        parameters = _fit(estimator, Splits(workspace, order, heldout=heldout, whole=statistics), order)

    # 6. Smooth and prune, from the unigrams up.
    as_parts = stores_parts(destination, estimator)
    model = _smoothed(statistics, estimator, parameters, pruning, tokenizer, as_parts=as_parts, consume=True)
    del statistics, heldout

    # 7. Write.
    return model if destination is None else destination.deliver(model, workspace)


class Fitter:
    """The stages of `pipeline` for many models of one text, which is counted, linked and split only once."""

    def __init__(self, workspace: Workspace, data: TrainingData, order: int) -> None:
        source, heldout, self._tokenizer = data
        text = source if isinstance(source, Tokens) else None
        self.counts = count_tokens(workspace, source, order) if isinstance(source, Tokens) else source
        self._has_text, self._has_heldout = text is not None, heldout is not None
        whole = Statistics(workspace, self.counts)
        self._splits = Splits(workspace, order, text=text, heldout=heldout, whole=whole)

    def can_fit(self, estimator: Estimator) -> bool:
        return self._has_text or not estimator._splits_text(self._has_heldout)

    def parameters(self, estimator: Estimator, order: int) -> Parameters:
        check_input(estimator, self._has_text, self._has_heldout)
        return _fit(estimator, self._splits, order)

    def model(self, estimator: Estimator, pruning: Pruning, as_parts: bool = False) -> ModelData:
        """The model of the order of `pruning`, which may be below that of the counts."""
        parameters, statistics = self.parameters(estimator, pruning.order), self._splits.whole(pruning.order)
        return _smoothed(
            statistics, estimator, parameters, pruning, self._tokenizer, as_parts=as_parts, consume=False
        )


def stores_parts(destination: Destination | None, estimator: Estimator) -> bool:
    """Whether the model keeps what its probabilities are made from, which is the smallest compact form."""
    if destination is None or not (isinstance(destination.format, Compact) and estimator._gives_parts):
        return False
    if destination.saving.bits is not None:
        _warn(f"without `bits`, this {estimator.name} model would be exact, and usually smaller")
    return destination.saving.bits is None


def _fit(estimator: Estimator, splits: Splits, order: int) -> Parameters:
    is_tuned = estimator._uses_heldout or estimator._uses_halves
    return estimator._tune(splits, order) if is_tuned else estimator._fit(splits.whole(order))


def _smoothed(
    statistics: Statistics,
    estimator: Estimator,
    parameters: Parameters,
    pruning: Pruning,
    tokenizer: Tokenizer,
    *,
    as_parts: bool,
    consume: bool,
) -> ModelData:
    training: dict[str, Any] = {
        "smoothing": estimator.name,
        "parameters": parameters,
        "normalised": estimator._is_normalised,
        "prune": list(pruning.thresholds),
    }
    if isinstance(estimator, Reestimating) and statistics.order > 1:
        # Its unigrams will be filler, so only the counts can tell an unknown word's share of <unk>.
        counts = np.asarray(statistics.counts[0])
        kept = np.where(above(counts, pruning.thresholds[0]), counts, 0)
        kept[UNK] = counts[UNK]
        training |= {UNK_SHARE: rarest_share(kept)} if counts[UNK] else {}
    if isinstance(estimator, ClassKneserNey) and statistics.order > 1:
        trie = smooth_with_classes(statistics, estimator, parameters, pruning, consume)
        return ModelData(TrieScorer(trie), tokenizer, training)
    if as_parts:
        parts = smooth_into_parts(statistics, estimator, parameters, pruning, consume)
        return ModelData(pack_parts(parts, statistics.workspace), tokenizer, training)
    return ModelData(
        TrieScorer(smooth(statistics, estimator, parameters, pruning, consume)), tokenizer, training
    )
