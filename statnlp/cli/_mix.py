"""`statnlp mix`."""

import os
import re
from typing import Any

import click

from statnlp.cli import _options
from statnlp.cli._printing import report_model, shows_progress, tell
from statnlp.lm._destination import Destination
from statnlp.lm._loading import load
from statnlp.lm._mixing import mixed, weights_or_text
from statnlp.storage._output import refuse_overwriting
from statnlp.storage._workspace import Workspace


@click.command("mix")
@click.argument("model_paths", metavar="MODEL...", nargs=-1, required=True)
@_options.model_out
@click.option(
    "--weights",
    type=_options.CommaList(float, "0.95,0.05"),
    metavar="0.95,0.05",
    help="One for each MODEL, summing to 1.",
)
@click.option("--heldout", metavar="TEXT", help="Fit the weights on this text.")
@_options.tokenizing
@_options.reading
@_options.model_encoding
@_options.threads
@_options.quiet
@_options.as_json
def command(
    model_paths: tuple[str, ...],
    out: str,
    format: str | None,
    weights: tuple[float, ...] | None,
    heldout: str | None,
    model_encoding: str,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Interpolate models into one. Their orders, words and formats may differ.

    \b
    Example:
      statnlp mix general.arpa.gz domain.slm --heldout dev.txt --out mixed.slm
    """
    if weights and any(re.fullmatch(r"[\d.]+,?", path) and not os.path.exists(path) for path in model_paths):
        raise click.UsageError("--weights takes commas and no spaces between its values, as in 0.95,0.05")
    _options.refuse_sharing_stdout(out, as_json)
    refuse_overwriting(out, [heldout])
    corpus, progress = _options.take_corpus([heldout or "-"], options), shows_progress(quiet)
    weighing = weights_or_text(len(model_paths), weights, None if heldout is None else corpus)
    with Destination(out, format) as destination, Workspace(options["threads"], progress) as workspace:
        models = [load(path, encoding=model_encoding, progress=progress, **options) for path in model_paths]
        model = destination.deliver(mixed(models, *weighing, workspace), workspace)
    if heldout is not None and not quiet and not as_json:
        fitted = model.settings["parameters"]["weights"]
        tell(f"Fitted weights: {','.join(f'{weight:.4g}' for weight in fitted)}")
    report_model(model, out, as_json, progress)
