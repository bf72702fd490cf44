"""A model with a lower order or fewer words."""

from numbers import Integral

import numpy as np

from statnlp.errors import InputError, OptionError
from statnlp.ngram._limits import WordLimits, WordOptions
from statnlp.ngram._normalising import subset, without_words
from statnlp.ngram._trie import ModelLevel, Trie
from statnlp.scorers._scorer import ModelData
from statnlp.scorers._trie import TrieScorer
from statnlp.storage._workspace import Workspace
from statnlp.text._vocabulary import EOS, NO_WORD


def converted(
    model: ModelData, order: int | None, words: WordOptions, normalise: bool, workspace: Workspace
) -> ModelData:
    if order is None and not normalise and all(option is None for option in words):
        model.scorer.check()
        return model
    scorer = model.scorer.as_backoff("cut down or normalised")
    if order is not None and not (isinstance(order, Integral) and 1 <= order <= scorer.order):
        raise OptionError(f"order must be from 1 to the model's own, {scorer.order}, not {order!r}")
    if order not in (None, scorer.order):
        refuse_filler(model, "cut to a lower order", f"train it again with --order {order}")
    if words.vocab_size is not None and (words.vocab is not None or words.lexicon is not None):
        raise OptionError(f"give only one of {'lexicon' if words.vocab is None else 'vocab'} and vocab_size")
    with workspace.borrowing(0, "this model and the list of words"):  # Reading a list changes the reserve.
        limits = words.limits(model.tokenizer, workspace)
    trie = (
        scorer.to_trie(workspace) if limits.listed is None else scorer.trie_of_words(limits.listed, workspace)
    )
    allowed, training = _allowed_words(trie, limits), model.training
    if normalise or order not in (None, trie.order) or allowed.sum() < scorer.ngram_counts[0]:
        kept = without_words(trie, allowed, order, workspace)
        trie, training = subset(trie, kept, workspace), training | {"normalised": True}
    return ModelData(TrieScorer(trie), model.tokenizer, training)


def refuse_filler(model: ModelData, action: str, remedy: str) -> None:
    if model.filler_order:
        raise OptionError(
            f"a model whose lower orders are uniform filler, as with mle or laplace, cannot be {action}; "
            f"{remedy}"
        )


def _allowed_words(trie: Trie[ModelLevel], limits: WordLimits) -> np.ndarray:
    allowed = np.full(len(trie.vocabulary), limits.listed is None and limits.vocab_size is None)
    allowed[: EOS + 1] = True
    if limits.listed is not None:
        ids = trie.vocabulary.index.find_all(limits.listed)
        allowed[ids[ids != NO_WORD]] = True
        if not allowed[EOS + 1 :].any():
            raise InputError("the model has none of the listed words; check their spelling and letter case")
    if limits.vocab_size is not None:
        ranked = np.argsort(-np.asarray(trie.levels[0].logprob)[EOS + 1 :], kind="stable")
        allowed[EOS + 1 + ranked[: limits.vocab_size]] = True
    return allowed
