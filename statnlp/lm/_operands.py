"""The models that `mix`, `prune` and `convert` are given."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

from statnlp.errors import InputError, OptionError
from statnlp.formats._format import Loading
from statnlp.formats._registry import read_model_file
from statnlp.lm._model import Model
from statnlp.ngram._limits import WordList, WordOptions
from statnlp.scorers._scorer import ModelData
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace
from statnlp.text._tokenizer import TokenizerOptions
from statnlp.transforms._converting import converted


class ModelToLoad:
    """A path and how to read it, so that a command's output is checked before its input is read."""

    ngram_counts: tuple[int, ...]  # once it has been read

    def __init__(
        self, path: PathLike, encoding: str = "utf-8", tokenizer: TokenizerOptions = TokenizerOptions()
    ) -> None:
        self._path, self._loading = path, Loading(tokenizer, encoding)

    def read(self, workspace: Workspace, verify: bool) -> ModelData:
        model = read_model_file(self._path, self._loading._replace(workspace=workspace, verify=verify))
        self.ngram_counts = model.scorer.ngram_counts
        return model


ModelOrPath = Model | PathLike | ModelToLoad


def operands(models: Iterable[ModelOrPath], workspace: Workspace, verify: bool) -> list[ModelData]:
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


def spelled(models: list[ModelData], vocab: WordList | None, workspace: Workspace) -> list[ModelData]:
    """The models, where each that lacks its words has taken them from `vocab`."""
    if vocab is None:
        return models
    if all(model.scorer.has_words for model in models):
        raise OptionError(
            "--vocab (vocab=) is for a KenLM file that lacks its words; to drop words, `convert` the model"
        )
    words = WordOptions(list(vocab) if isinstance(vocab, Iterator) else vocab, None, None)
    return [
        each if each.scorer.has_words else converted(each, None, words, False, workspace) for each in models
    ]


def _read(model: ModelOrPath, workspace: Workspace, verify: bool) -> ModelData:
    if isinstance(model, str | os.PathLike):
        model = ModelToLoad(model)
    if not isinstance(model, Model | ModelToLoad):
        raise OptionError(f"a model is a statnlp.Model or a path, not {type(model).__name__}")
    return model._data if isinstance(model, Model) else model.read(workspace, verify)
