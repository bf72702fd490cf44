"""The models that `mix`, `prune` and `convert` are given."""

import os
from collections.abc import Sequence

from statnlp.errors import InputError, OptionError
from statnlp.lm._loading import load
from statnlp.lm._model import Model
from statnlp.storage._streams import PathLike
from statnlp.text._tokenizer import Tokenizer

ModelOrPath = Model | PathLike


def as_model(model: ModelOrPath, threads: int | None, progress: bool) -> Model:
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | os.PathLike):
        raise OptionError(f"a model is a statnlp.Model or a path, not {type(model).__name__}")
    return load(model, threads=threads, progress=progress)


def shared_tokenizer(models: Sequence[Model]) -> Tokenizer:
    first = models[0]._data.tokenizer
    for number, model in enumerate(models, 1):
        if model._data.tokenizer != first:
            raise InputError(
                f"the models' tokenizers differ: model 1 has {first.describe(in_full=True)} and "
                f"model {number} has {model._data.tokenizer.describe(in_full=True)}; "
                "train them alike, or give an ARPA file those options"
            )
    return first
