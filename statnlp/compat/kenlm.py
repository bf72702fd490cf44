"""A stand-in for KenLM's Python module, for its binary files, ARPA files and statnlp's own models.

Write `from statnlp.compat import kenlm`, or call `install()` for a library that imports `kenlm` itself.
"""

import os
import sys
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from statnlp._core.stepping import FullScoreReturn, State, Stepper
from statnlp._models.base import LoadOptions
from statnlp._models.files import read_model_file
from statnlp.compat._kenlm import KENLM_DIALECT
from statnlp.errors import FileError, InputError, OptionError, _warn

__all__ = [
    "ARPALoadComplain",
    "Config",
    "FullScoreReturn",
    "LanguageModel",
    "LoadMethod",
    "Model",
    "State",
    "install",
]


class LoadMethod(IntEnum):
    LAZY = 0
    POPULATE_OR_LAZY = 1
    POPULATE_OR_READ = 2
    READ = 3
    PARALLEL_READ = 4


class ARPALoadComplain(IntEnum):
    ALL = 0
    EXPENSIVE = 1
    NONE = 2


@dataclass
class Config:
    """KenLM's loading options. They change nothing: a binary model is always mapped, and no bar is drawn."""

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


class Model(Stepper):
    """An n-gram model with the methods of `kenlm.Model`. Text is split at white space, with no tokenizer.

    `path` is the file's absolute path, as bytes. A file that cannot be loaded raises OSError.
    """

    __slots__ = ("path",)

    def __init__(self, path: str | bytes | os.PathLike[Any], config: Config | None = None) -> None:
        self.path = os.path.abspath(os.fsencode(path))
        try:
            loading = LoadOptions(tokens_as_given=True, dialect=KENLM_DIALECT)
            model = read_model_file(os.fsdecode(self.path), loading)
            scorer = model.scorer.as_backoff("scored from KenLM's states")
        except (InputError, OptionError) as error:
            raise FileError(f"Cannot read model: {error}") from error
        super().__init__(scorer.view, scorer.index, scorer.lacks_unk)

    def __repr__(self) -> str:
        return f"<Model from {os.path.basename(self.path)!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.path,)


class LanguageModel(Model):
    """KenLM's older name for `Model`."""


def install() -> None:
    """Make `import kenlm` give this module, in this process. Call it before importing what uses `kenlm`."""
    module = sys.modules[__name__]
    if "pyctcdecode" in sys.modules and sys.modules.get("kenlm") is not module:
        _warn(
            "pyctcdecode is already imported, so it will not use statnlp; call install() before importing it"
        )
    sys.modules["kenlm"] = module
