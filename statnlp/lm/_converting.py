"""`convert`: another format, a lower order or fewer words."""

from numbers import Integral

import numpy as np

from statnlp.errors import InputError, OptionError
from statnlp.formats._binary import ModelData
from statnlp.lm._destination import Destination
from statnlp.lm._model import Model
from statnlp.lm._normalising import subset
from statnlp.lm._operands import ModelOrPath, as_model
from statnlp.ngram._limits import WordLimits, WordList
from statnlp.ngram._trie import ModelLevel, Trie
from statnlp.storage._output import refuse_overwriting
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace
from statnlp.text._vocabulary import EOS, NO_WORD


def convert(
    model: ModelOrPath,
    *,
    order: int | None = None,
    vocab: WordList | None = None,
    vocab_size: int | None = None,
    normalise: bool = False,
    out: PathLike | None = None,
    format: str | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Model:
    """A model with a lower order or fewer words, normalised again. With no option it stays as it is.

    order: drop the longer n-grams.
    vocab, vocab_size: keep only the listed or the likeliest words, and the n-grams made of them.
    normalise: make every history sum to 1, even if nothing is dropped.
    out, format: also save the result, as `Model.save` does.
    """
    refuse_overwriting(out, [vocab], "out")
    with Destination(out, format) as destination, Workspace(threads, progress) as workspace:
        data = converted(as_model(model, threads, progress), workspace, order, vocab, vocab_size, normalise)
        return destination.deliver(data, workspace)


def converted(
    model: Model,
    workspace: Workspace,
    order: int | None,
    vocab: WordList | None,
    vocab_size: int | None,
    normalise: bool,
) -> ModelData:
    if order is not None and not (isinstance(order, Integral) and 1 <= order <= model.order):
        raise OptionError(f"order must be from 1 to the model's own, {model.order}, not {order!r}")
    if vocab is not None and vocab_size is not None:
        raise OptionError("give only one of vocab and vocab_size")
    limits = WordLimits.from_options(vocab, None, vocab_size, model._data.tokenizer)
    trie, training = model._checked_trie(), model._data.training
    allowed = _allowed_words(trie, limits)
    if normalise or order not in (None, trie.order) or not allowed.all():
        kept = [allowed]
        for level in trie.levels[1:order]:
            children = np.diff(np.asarray(level.offsets)).astype(np.intp)
            kept.append(kept[-1].repeat(children) & allowed[np.asarray(level.words)])
        trie, training = subset(trie, kept, workspace), training | {"normalised": True}
    return ModelData(trie, model._data.tokenizer, training)


def _allowed_words(trie: Trie[ModelLevel], limits: WordLimits) -> np.ndarray:
    allowed = np.full(len(trie.vocabulary), limits.listed is None and limits.vocab_size is None)
    allowed[: EOS + 1] = True
    if limits.listed is not None:
        ids = trie.vocabulary._index.find_all(limits.listed)
        allowed[ids[ids != NO_WORD]] = True
        if not allowed[EOS + 1 :].any():
            raise InputError("the model has none of the listed words; check their spelling and letter case")
    if limits.vocab_size is not None:
        ranked = np.argsort(-np.asarray(trie.levels[0].logprob)[EOS + 1 :], kind="stable")
        allowed[EOS + 1 + ranked[: limits.vocab_size]] = True
    return allowed
