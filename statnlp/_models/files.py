"""Opening and saving models: a file is read by its content, and written by its name or a chosen format."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from io import BufferedReader

from statnlp._models.arpa.format import Arpa
from statnlp._models.arpa.source import comments_in
from statnlp._models.base import (
    START_BYTES,
    BackoffScorer,
    Format,
    LoadOptions,
    ModelData,
    ModelFile,
    SaveOptions,
    Scorer,
)
from statnlp._models.binary import Binary, Compact, Hashed
from statnlp._models.kenlm.format import Kenlm, KenlmTrie
from statnlp._models.kenlm.model import KenlmScorer
from statnlp._models.metadata import SIDE_SUFFIX, Metadata, OutputWithSideFile
from statnlp._runtime.container import promised_kind, refuse_foreign_name
from statnlp._runtime.input import (
    COMPRESSED_SUFFIXES,
    PathLike,
    display_name,
    is_compressed,
    is_stream,
    open_input,
)
from statnlp._runtime.output import Meter, is_an_input, refuse_overwriting
from statnlp._runtime.workspace import Workspace
from statnlp._text.files import check_encoding
from statnlp.errors import (
    FormatError,
    MemoryLimitError,
    OptionError,
    StatNLPError,
    _silence,
    _warn,
)

# ARPA comes last: it may start with anything, and its reader says what is wrong with any other file.
FORMATS: dict[str, Format] = {
    format.name: format for format in (Binary(), Compact(), Hashed(), Kenlm(), KenlmTrie(), Arpa())
}

# For a file that was checked or written a moment ago, and whose tokenizer the caller has
KNOWN_FILE = LoadOptions(verify=False, tokens_as_given=True)


def format_of(stream: BufferedReader) -> Format:
    start = stream.peek(START_BYTES)[:START_BYTES]
    return next(format for format in FORMATS.values() if format.sniff(start))


def read_model_file(path: PathLike, loading: LoadOptions) -> ModelData:
    check_encoding(loading.encoding)
    with open_input(path) as stream:
        format = format_of(stream)
        if (
            format.is_mapped
            and loading.workspace
            and loading.workspace.has_chosen_budget
            and not _can_map(path)
        ):
            raise MemoryLimitError(
                f"{display_name(path)} is {format.title} that is compressed or piped, so it would be read "
                "into memory whole; unpack it into a file first, or leave out `memory`"
            )
        model = format.read(stream, path, loading)
    return replace(model, file=model.file and model.file._replace(sources=sources_of(path)))


def sources_of(path: PathLike) -> tuple[str, ...]:
    """The files that hold the model at `path`, which no output may replace."""
    return () if is_stream(path) else (os.path.abspath(path), os.path.realpath(path) + SIDE_SUFFIX)


def _can_map(path: PathLike) -> bool:
    if is_stream(path):
        return False
    with open(path, "rb") as file:
        return not is_compressed(file.read(START_BYTES))


def reopen(path: str, fingerprint: int, since: str) -> ModelData:
    """Map exactly the model that had this path and fingerprint. `since` says when that was."""
    with open_input(path) as stream:
        format = format_of(stream)
        model = format.read(stream, path, KNOWN_FILE) if format.is_mapped else None
    if model is None or model.file is None or model.file.fingerprint != fingerprint:
        raise FormatError(f"{path} has changed since {since}; load it again")
    return model


def is_in_place(file: ModelFile | None) -> bool:
    """Whether `reopen` would work, in this process."""
    try:
        return bool(file and file.path and reopen(file.path, file.fingerprint, "it was loaded"))
    except StatNLPError:
        return False


def output_format(path: str, saving: SaveOptions) -> Format:
    """The format that was asked for, or else the one that the file's name promises."""
    name = _format_by_name(path, saving) if saving.format is None else saving.format
    if not isinstance(name, str) or name not in FORMATS:
        raise OptionError(f"`format` must be {' or '.join(map(repr, sorted(FORMATS)))}, not {name!r}")
    if isinstance(FORMATS[name], Kenlm) and path.lower().endswith(COMPRESSED_SUFFIXES):
        raise OptionError(
            f"KenLM cannot read a compressed binary file; leave out {os.path.splitext(path)[1]} from {path}"
        )
    return FORMATS[name]


def _format_by_name(path: str, saving: SaveOptions) -> str:
    kind, _ = promised_kind(path)
    if path in ("-", "/dev/stdout") or kind in ("arpa", "text"):
        return "arpa"
    if kind == "kenlm":
        return "kenlm" if saving.bits is None else "kenlm-trie"
    refuse_foreign_name(path, "a model", "end the name in .slm, .arpa or .klm, or give `format`")
    return "binary"


class ModelOutput(ExitStack):
    """The open file for a model, if there is an `out`. Make it first, to refuse a bad path before the work.

    It also refuses a format that cannot hold the `kind` of scorer that is coming. If `out` is one of the
    paths in `inputs`, its name does not choose the format, so those checks wait for `Destination`.
    """

    def __init__(
        self,
        out: PathLike | None,
        saving: SaveOptions,
        kind: type[Scorer] = BackoffScorer,
        inputs: Sequence[PathLike] = (),
    ) -> None:
        super().__init__()
        for option, value in saving._asdict().items():
            if out is None and value is not None:
                raise OptionError(f"`{option}` applies to the file named by `out`; give that too")
        self._path, self._kind, self.saving = os.fspath(out or ""), kind, saving
        if saving.format is not None or not is_an_input(out, inputs):
            self.checked_format()
        self.file = None if out is None else OutputWithSideFile(out)
        if self.file is not None:
            self.enter_context(self.file)

    def checked_format(self, kept: str | None = None) -> Format:
        """The format to write. A `kept` one, that of the file being replaced, goes before the name's."""
        saving = self.saving
        if saving.format is None:
            saving = saving._replace(format="kenlm-trie" if kept == "kenlm" and saving.bits else kept)
        chosen = output_format(self._path, saving)
        for option in saving._fields[1:]:
            if getattr(saving, option) is not None and option not in chosen.options:
                takers = (
                    f'`format="{name}"`' for name, format in FORMATS.items() if option in format.options
                )
                raise OptionError(f"`{option}` needs {' or '.join(takers)}, and this is {chosen.title}")
        chosen.check(saving)
        _check_kind(chosen, self._kind)
        return chosen


class Destination:
    """Writes a model that was made of `inputs` to an output.

    It refuses to write over an input, unless that is `replaceable` and loses nothing unasked.
    Such a file keeps its format and its comments.
    """

    def __init__(
        self, output: ModelOutput, *, inputs: Sequence[ModelData] = (), replaceable: Sequence[ModelData] = ()
    ) -> None:
        self._file, self._publish = output.file, output.close
        self.saving, self._comments = output.saving, b""
        kept = None
        if self._file is not None and os.path.isfile(path := self._file.path):
            refuse_overwriting(path, [model.tokenizer.path for model in inputs])
            for model in replaceable:
                if model.file and is_an_input(path, model.file.sources[:1]):
                    _refuse_loss(path, model.scorer, self.saving)
                    kept = model.file.format
                    break
            else:
                refuse_overwriting(path, [each for one in inputs if one.file for each in one.file.sources])
        self.format = output.checked_format(kept)
        if kept == self.format.name == "arpa":
            self._comments = comments_in(path)

    def write(self, model: ModelData, workspace: Workspace) -> ModelData:
        """Returns the model that was written."""
        if self._file is None:
            return model
        _check_kind(self.format, type(model.scorer))
        refuse_overwriting(self._file.path, [model.tokenizer.path])
        model = self.format.prepared(model, self.saving, workspace)
        self._file.write(self._comments)
        self.format.write(self._file, model, self.saving, workspace)
        if self.format.has_side_file:
            self._file.metadata = Metadata.of(model)
        lacks_place = self.format.has_side_file and not self._file.has_folder
        if model.tokenizer.changes_text and (lacks_place or not model.tokenizer.is_storable):
            _warn(f"{self._file.name} cannot keep its tokenizer; load it with {model.tokenizer.describe()}")
        self._publish()
        return model

    def measure(self, model: ModelData, workspace: Workspace) -> int:
        """How many bytes `write` would write."""
        meter = Meter(self._file.path if self._file else "")
        with meter, _silence():  # `write` warns once.
            meter.write(self._comments)
            model = self.format.prepared(model, self.saving, workspace)
            self.format.write(meter, model, self.saving, workspace)
        return meter.size

    def deliver(self, model: ModelData, workspace: Workspace) -> ModelData:
        """Write the model, and return it. Columns in the temporary folder are not needed afterwards."""
        model = self.write(model, workspace)
        output = self._file
        is_file = output and output.has_folder and not output.path.lower().endswith(COMPRESSED_SUFFIXES)
        if output and is_file and self.format.is_mapped:
            # The file is whole, though its mount may not map it, or show it only later.
            with suppress(StatNLPError, OSError, MemoryError):
                saved = read_model_file(output.path, KNOWN_FILE)
                return replace(saved, tokenizer=model.tokenizer, training=model.training | saved.training)
        file = ModelFile(self.format.name, sources=sources_of(output.path)) if output else None
        return ModelData(model.scorer.detached(workspace), model.tokenizer, model.training, file)


def _refuse_loss(path: str, scorer: Scorer, saving: SaveOptions) -> None:
    """Refuse to write over the scorer's own file if it has something that the new one would lack."""
    if isinstance(scorer, KenlmScorer) and scorer.file.has_extras:
        raise OptionError(
            f"{path} has rest costs or other data beside its model, which would be overwritten; "
            "choose another `out`"
        )
    if (
        saving.format is None
        and saving.bits is None
        and any(each.is_quantised for each in scorer.backoff_models)
    ):
        raise OptionError(
            f"{path} is quantised, and would be overwritten by a larger file; choose another `out`, "
            "or say what you want with `format` and `bits`"
        )


def _check_kind(format: Format, kind: type[Scorer]) -> None:
    if not (format.holds_any_model or issubclass(kind, BackoffScorer)):
        raise kind.refusal(f"saved as {format.title}")
