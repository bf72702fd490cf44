"""`mix`, `prune` and `convert`: new models from finished ones."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from statnlp._model import Model
from statnlp._models.base import BackoffScorer, LoadOptions, ModelData, SaveOptions
from statnlp._models.files import Destination, ModelOutput, read_model_file
from statnlp._models.mixture import MixtureScorer, checked_weights
from statnlp._runtime.input import PathLike
from statnlp._runtime.output import refuse_overwriting
from statnlp._runtime.resources import Resources
from statnlp._runtime.workspace import Workspace
from statnlp._text.corpus import Text, as_source, files_of
from statnlp._text.tokenizer import TokenizerOptions
from statnlp._training.add_words import AddedWords
from statnlp._training.convert import Use, advise_training, converted, within_budget
from statnlp._training.mix import exact_mixture, heldout_weights, merged
from statnlp._training.prune import Target, checked_method, pruned
from statnlp._trie.tokens import WordList, WordOptions
from statnlp.errors import InputError, OptionError


class ModelToLoad(NamedTuple):
    """A path and how to read it, so that a command's output is checked before its input is read."""

    path: PathLike
    encoding: str = "utf-8"
    tokenizer: TokenizerOptions = TokenizerOptions()


ModelOrPath = Model | PathLike | ModelToLoad


def mix(
    models: Iterable[ModelOrPath],
    *,
    weights: Iterable[float] | None = None,
    heldout: Text | None = None,
    exact: bool = False,
    vocab: WordList | None = None,
    out: PathLike | None = None,
    format: str | None = None,
    bits: int | None = None,
    write_unk: str | None = None,
    verify: bool = True,
    memory: int | str | None = None,
    temp_dir: PathLike | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Model:
    """One model with the n-grams of all `models`, each at the weighted sum of their probabilities.

    Orders and vocabularies may differ. A model gives zero to a word that only the others know.

    weights: one for each model, summing to 1. A model of weight 0 is left out.
    heldout: in place of weights, text to fit them on. The result has them in its `settings`.
    exact: keep the models apart, and sum them at every token. Any model can be mixed so, but the result
        has no ARPA form. Models whose lower orders are placeholders, such as mle, are always mixed so.
    vocab: the words of a KenLM file that was built without them.
    out, format, bits, write_unk: also save the result, as `Model.save` does.
    verify: check binary files for damage, as `load` does.
    memory: the most that the process may hold, such as "4G" or "50%". The rest spills into `temp_dir`.
    """
    if isinstance(models, str) or not isinstance(models, Iterable) or not (given := list(models)):
        raise OptionError("mix takes a list of models or of their paths, as in mix([general, domain], ...)")
    if (weights is None) == (heldout is None):
        raise OptionError("give one of `weights`, such as 0.95,0.05, and `heldout`, a text to fit them on")
    shares = np.empty(0) if weights is None else checked_weights(weights, len(given))
    source = None if heldout is None else as_source(heldout, training=True)
    if source is not None:
        source.size()  # Refuses a missing text before any model is read.
    refuse_overwriting(out, files_of(source, vocab))
    kind = MixtureScorer if exact else BackoffScorer
    resources = Resources(threads=threads, progress=progress, memory=memory, temp_dir=temp_dir)
    saving = SaveOptions(format=format, bits=bits, write_unk=write_unk)
    with ModelOutput(out, saving, kind, _paths(given)) as output, resources.workspace() as workspace:
        loaded = _loaded(given, workspace, verify)
        used = loaded if source is not None else list(compress(loaded, shares))
        destination = Destination(output, inputs=loaded, replaceable=used)
        if len(used) > 1 and any(model.filler_order for model in used):
            exact = True  # Backing off to the placeholders would be far from the weighted sum.
            if not destination.format.holds_any_model:
                raise OptionError(
                    "a model's lower orders are placeholders, as with mle or laplace, so the mixture must "
                    f"be exact, which {destination.format.title} cannot hold; save it as a binary model"
                )
        del used
        use = Use.BUNDLED if exact else Use.WALKED
        if format is not None or vocab is not None:
            use |= Use.UNPACKED if vocab is None else Use.WALKED
        loaded = _with_words(within_budget(loaded, use, workspace), vocab, workspace)
        if source is not None:
            with workspace.progress.stage("Fitting weights"):
                shares = heldout_weights(loaded, source, workspace)
        mixed = exact_mixture(loaded, shares) if exact else merged(loaded, shares, workspace)
        return Model._of(destination.deliver(mixed, workspace))


def prune(
    model: ModelOrPath,
    *,
    threshold: float | None = None,
    size: int | None = None,
    file_size: int | str | None = None,
    method: str | None = None,
    history_model: ModelOrPath | None = None,
    vocab: WordList | None = None,
    out: PathLike | None = None,
    format: str | None = None,
    bits: int | None = None,
    write_unk: str | None = None,
    verify: bool = True,
    memory: int | str | None = None,
    temp_dir: PathLike | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Model:
    """A smaller model, without the n-grams that it will miss least. Every word stays.

    threshold: keep as many as would each, if dropped, raise the perplexity by this share, such as 3e-8.
    size: keep this many n-grams, counting every order.
    file_size: keep as many as fit in `out`, in its format, if it may take this many bytes, such as "5M".
    method: "expected-counts", the default, also refits the n-grams that stay. "stolcke" leaves them alone.
    history_model: implies "stolcke", and tells it how likely each history is.
    vocab: the words of a KenLM file that was built without them.
    out, format, bits, write_unk: also save the result, as `Model.save` does.
    verify: check binary files for damage, as `load` does.
    memory: the most that the process may hold, such as "4G" or "50%". The rest spills into `temp_dir`.
    """
    target = Target.checked(threshold, size, file_size)
    method = checked_method(method, history_model is not None)
    if file_size is not None and out is None:
        raise OptionError("`file_size` applies to the file named by `out`; give that too")
    refuse_overwriting(out, files_of(vocab))
    resources = Resources(threads=threads, progress=progress, memory=memory, temp_dir=temp_dir)
    saving = SaveOptions(format=format, bits=bits, write_unk=write_unk)
    given = [model] if history_model is None else [model, history_model]
    with ModelOutput(out, saving, inputs=_paths(given)) as output, resources.workspace() as workspace:
        loaded = _loaded(given, workspace, verify)
        destination = Destination(output, inputs=loaded, replaceable=loaded[:1])
        loaded = within_budget(loaded, Use.WALKED, workspace)
        whole, *others = _with_words(loaded, vocab, workspace)
        smaller = pruned(whole, target, method, others[0] if others else None, destination, workspace)
        return Model._of(destination.deliver(smaller, workspace))


def convert(
    model: ModelOrPath,
    *,
    order: int | None = None,
    vocab: WordList | None = None,
    lexicon: WordList | None = None,
    vocab_size: int | None = None,
    add_words: AddedWords | None = None,
    normalise: bool = False,
    out: PathLike | None = None,
    format: str | None = None,
    bits: int | None = None,
    write_unk: str | None = None,
    verify: bool = True,
    memory: int | str | None = None,
    temp_dir: PathLike | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Model:
    """A model with a lower order or other words, normalised again. With no option it stays as it is.

    order: drop the longer n-grams.
    vocab, vocab_size: keep only the listed or the likeliest words, and the n-grams made of them.
    lexicon: as `vocab`, but from the first column of a pronunciation dictionary or a symbol table.
    add_words: words to add, or to make likelier: a file with a word and an optional probability on each
        line, a list of words, or a mapping from words to probabilities.
    normalise: make every history sum to 1, even if nothing is dropped.
    out, format, bits, write_unk: also save the result, as `Model.save` does.
    verify: check binary files for damage, as `load` does.
    memory: the most that the process may hold, such as "4G" or "50%". The rest spills into `temp_dir`.
    """
    refuse_overwriting(out, files_of(vocab, lexicon, add_words))
    resources = Resources(threads=threads, progress=progress, memory=memory, temp_dir=temp_dir)
    saving = SaveOptions(format=format, bits=bits, write_unk=write_unk)
    with ModelOutput(out, saving, inputs=_paths([model])) as output, resources.workspace() as workspace:
        words = WordOptions(vocab=vocab, vocab_size=vocab_size, lexicon=lexicon)
        is_walked = normalise or any(each is not None for each in (order, *words, add_words, write_unk))
        use = Use.WALKED if is_walked else Use.UNPACKED
        loaded = _loaded([model], workspace, verify)
        destination = Destination(output, inputs=loaded, replaceable=loaded)
        (whole,) = within_budget(loaded, use, workspace)
        del loaded
        changed = converted(whole, order, words, normalise, workspace, add_words)
        advise_training(destination, changed)
        return Model._of(destination.deliver(changed, workspace))


def _paths(models: Iterable[ModelOrPath]) -> list[PathLike]:
    """The files that the models come from."""
    paths: list[PathLike] = []
    for model in models:
        if isinstance(model, Model):
            paths += model._data.file.sources[:1] if model._data.file else ()
        else:
            paths.append(model.path if isinstance(model, ModelToLoad) else model)
    return paths


def _loaded(models: Iterable[ModelOrPath], workspace: Workspace, verify: bool) -> list[ModelData]:
    """The models, which must all read text alike."""
    loaded = [_read(model, workspace, verify) for model in models]
    for number, model in enumerate(loaded, 1):
        if model.tokenizer != loaded[0].tokenizer:
            raise InputError(
                f"the models' tokenizers differ: model 1 has {loaded[0].tokenizer.describe(in_full=True)} "
                f"and model {number} has {model.tokenizer.describe(in_full=True)}; "
                "train them alike, or give an ARPA file those options"
            )
    whole = next((model.tokenizer for model in loaded if model.tokenizer.content), None)
    return [replace(each, tokenizer=whole) if whole and each.tokenizer.lacking else each for each in loaded]


def _with_words(models: list[ModelData], vocab: WordList | None, workspace: Workspace) -> list[ModelData]:
    """The models, where each that lacks its words has taken them from `vocab`."""
    if vocab is None:
        return models
    if all(model.scorer.has_words for model in models):
        raise OptionError(
            "`vocab` is for a KenLM file that lacks its words; to drop words, convert the model"
        )
    words = WordOptions(vocab=list(vocab) if isinstance(vocab, Iterator) else vocab)
    return [
        each if each.scorer.has_words else converted(each, None, words, False, workspace) for each in models
    ]


def _read(model: ModelOrPath, workspace: Workspace, verify: bool) -> ModelData:
    if isinstance(model, str | os.PathLike):
        model = ModelToLoad(model)
    if not isinstance(model, Model | ModelToLoad):
        raise OptionError(f"a model is a statnlp.Model or a path, not {type(model).__name__}")
    if isinstance(model, Model):
        return model._data
    loading = LoadOptions(
        tokenizer=model.tokenizer, encoding=model.encoding, workspace=workspace, verify=verify
    )
    return read_model_file(model.path, loading)
