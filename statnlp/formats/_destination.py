"""Delivering a model: to its file, if it has one, and to the caller."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from statnlp.errors import OptionError, StatNLPError, _warn
from statnlp.formats._format import Saving
from statnlp.formats._metadata import Metadata, OutputWithSideFile
from statnlp.formats._registry import FORMATS, KNOWN_FILE, output_format, read_model_file, sources_of
from statnlp.formats.arpa._unknown import CLOSED
from statnlp.formats.kenlm._scorer import KenlmScorer
from statnlp.scorers._scorer import BackoffScorer, ModelData, ModelFile, Scorer
from statnlp.storage._compression import COMPRESSED_SUFFIXES
from statnlp.storage._output import refuse_overwriting
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace


class Destination(ExitStack):
    """Where a model goes. It opens the file at once, so that a bad path is refused before the work.

    So is a format that cannot hold the `kind` of scorer that is coming.
    """

    def __init__(self, out: PathLike | None, saving: Saving, kind: type[Scorer] = BackoffScorer) -> None:
        super().__init__()
        for option, value in saving._asdict().items():
            if out is None and value is not None:
                raise OptionError(f"{option} applies to the file named by out; give that too")
        self.format, self.saving = output_format(os.fspath(out or ""), saving), saving
        for option in saving._fields[1:]:
            if getattr(saving, option) is not None and option not in self.format.options:
                takers = " or ".join(name for name, format in FORMATS.items() if option in format.options)
                flag = "--" + option.replace("_", "-")
                raise OptionError(
                    f"{flag} ({option}=) needs --format {takers}, and this is {self.format.title}"
                )
        self.format.check(saving)
        self._check(kind)
        self._output = None if out is None else OutputWithSideFile(out)
        if self._output is not None:
            self.enter_context(self._output)

    @property
    def later_stage(self) -> str:
        """The part of writing, if any, whose need for memory depends on the model."""
        if self.saving.write_unk == CLOSED:
            return f"--write-unk {CLOSED}"
        return "" if self.format.writes_in_pieces else f"writing {self.format.title}"

    def spare(self, inputs: Sequence[ModelData], replaceable: Sequence[ModelData]) -> None:
        """Refuse to write over an input, unless it is `replaceable` and loses nothing unasked."""
        if self._output is None or not os.path.isfile(path := self._output.path):
            return
        refuse_overwriting(path, [model.tokenizer.path for model in inputs], "out")
        for model in replaceable:
            own = model.file.sources[0] if model.file and model.file.sources else ""
            if model.file and os.path.exists(own) and os.path.samefile(own, path):
                old = FORMATS[model.file.format]
                if self.saving.format is None and old.family != self.format.family:
                    raise OptionError(
                        f"{path} is {old.title}, and would be overwritten by {self.format.title}; "
                        "choose another --out, or say which you want with --format (format=)"
                    )
                if isinstance(model.scorer, KenlmScorer) and model.scorer.file.has_extras:
                    raise OptionError(
                        f"{path} has rest costs or other data beside its model, which would be overwritten; "
                        "choose another --out"
                    )
                return
        refuse_overwriting(
            path, [each for model in inputs if model.file for each in model.file.sources], "out"
        )

    def write(self, model: ModelData, workspace: Workspace) -> ModelData:
        """Returns the model that was written."""
        if self._output is None:
            return model
        self._check(type(model.scorer))
        refuse_overwriting(self._output.path, [model.tokenizer.path], "out")
        model = self.format.prepared(model, self.saving, workspace)
        self.format.write(self._output, model, self.saving, workspace)
        if self.format.has_side_file:
            self._output.metadata = Metadata.of(model)
        lacks_place = self.format.has_side_file and not self._output.has_folder
        if model.tokenizer.changes_text and (lacks_place or not model.tokenizer.is_storable):
            _warn(f"{self._output.name} cannot keep its tokenizer; load it with {model.tokenizer.describe()}")
        self.close()
        return model

    def deliver(self, model: ModelData, workspace: Workspace) -> ModelData:
        """Write the model, and return it. Columns in the temporary folder are not needed afterwards."""
        model = self.write(model, workspace)
        output = self._output
        is_file = output and output.has_folder and not output.path.lower().endswith(COMPRESSED_SUFFIXES)
        if output and is_file and self.format.is_mapped:
            # The file is whole, though its mount may not map it, or show it only later.
            with suppress(StatNLPError, OSError, MemoryError):
                saved = read_model_file(output.path, KNOWN_FILE)
                return replace(saved, tokenizer=model.tokenizer, training=saved.training or model.training)
        file = ModelFile(self.format.name, sources=sources_of(output.path)) if output else None
        return ModelData(model.scorer.outliving(workspace), model.tokenizer, model.training, file)

    def _check(self, kind: type[Scorer]) -> None:
        if not (self.format.holds_any_model or issubclass(kind, BackoffScorer)):
            raise kind.refusal(f"saved as {self.format.title}")
