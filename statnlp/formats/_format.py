"""`Format`: one kind of model file."""

from abc import ABC, abstractmethod
from io import BufferedReader
from typing import ClassVar, NamedTuple

from statnlp.scorers._scorer import ModelData
from statnlp.storage._output import Output
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace
from statnlp.text._tokenizer import TokenizerOptions

START_BYTES = 128


class Loading(NamedTuple):
    """The arguments of `load`."""

    tokenizer: TokenizerOptions = TokenizerOptions()
    encoding: str = "utf-8"
    threads: int | None = None
    progress: bool = False
    verify: bool = True
    tokens_as_given: bool = False  # An ARPA file's comment and a KenLM file's side file are passed over.
    as_kenlm: bool = False  # An ARPA file's markers and unknown word follow KenLM's rules.
    any_bytes: bool = False  # Words need not be UTF-8, as in KenLM.
    clips_logprobs: bool = False  # A log probability above 0 is read as 0, however large it is.
    # An open workspace to read into, in place of `threads` and `progress`. Its budget bounds the reading, so
    # the model's columns may lie in its temporary folder: use `Scorer.outliving` to keep the model longer.
    workspace: Workspace | None = None


class Saving(NamedTuple):
    """The arguments of `Model.save` that choose a file's form. Each is None where it was not given."""

    format: str | None = None
    bits: int | None = None
    write_unk: str | None = None


class Format(ABC):
    name: ClassVar[str]  # as --format takes it
    title: ClassVar[str]  # as in "saved as ARPA"
    family: ClassVar[str]  # The same programs read all the formats of one.
    is_mapped: ClassVar[bool] = True  # so that opening takes no time, and workers can share the file
    holds_any_model: ClassVar[bool] = False  # and not only back-off models
    has_side_file: ClassVar[bool] = False  # for its `Metadata`, which the file itself cannot hold
    writes_in_pieces: ClassVar[bool] = True  # and so within any budget
    options: ClassVar[tuple[str, ...]] = ()  # the fields of `Saving` that apply

    def check(self, saving: Saving) -> None:  # noqa: B027
        """Refuse bad values of its `options`, before the work."""

    def expect(self, sizes: tuple[int, ...], workspace: Workspace) -> None:  # noqa: B027
        """Refuse a model with this many n-grams of each order, before it is estimated."""

    def prepared(self, model: ModelData, saving: Saving, workspace: Workspace) -> ModelData:
        """The model to `write` and to hand back, where an option changes its probabilities."""
        return model

    @abstractmethod
    def sniff(self, start: bytes) -> bool:
        """Whether `read` is the one for a file whose first START_BYTES, or fewer, are these."""

    @abstractmethod
    def read(self, stream: BufferedReader, path: PathLike, loading: Loading) -> ModelData:
        """The model in `stream`, which is `open_input(path)` with nothing consumed."""

    @abstractmethod
    def write(self, output: Output, model: ModelData, saving: Saving, workspace: Workspace) -> None: ...
