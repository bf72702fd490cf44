"""Writing a model in the format that its file's name implies."""

from statnlp.errors import OptionError, _warn
from statnlp.formats._arpa_writer import write_arpa
from statnlp.formats._binary import ModelData, write_model
from statnlp.storage._output import Output
from statnlp.storage._workspace import Workspace
from statnlp.text._files import content_suffix

FORMATS = ("arpa", "binary")


def output_format(path: str, format: str | None) -> str:
    if format is None:
        is_arpa = path in ("-", "/dev/stdout") or content_suffix(path) == ".arpa"
        return "arpa" if is_arpa else "binary"
    if format not in FORMATS:
        raise OptionError(f"format must be 'arpa' or 'binary', not {format!r}")
    return format


def write_model_file(output: Output, model: ModelData, format: str, workspace: Workspace) -> None:
    if format == "binary":
        with workspace.progress.stage("Writing"):
            write_model(output, model)
        return
    write_arpa(output, model.trie, workspace)
    if model.tokenizer.changes_text:
        _warn(
            f"an ARPA file cannot store its tokenizer; repeat {model.tokenizer.describe()} whenever "
            f"{output.name} is loaded, or save a binary model"
        )
