"""`statnlp mix`."""

import os
import re
from typing import Any

import click

from statnlp.cli import _options
from statnlp.cli._model_options import lacking_words, model_out
from statnlp.cli._printing import report_model, shows_progress, tell
from statnlp.lm._operands import ModelToLoad
from statnlp.lm._transforms import mix
from statnlp.storage._output import refuse_overwriting


@click.command("mix")
@click.argument("model_paths", type=_options.INPUT, metavar="MODEL...", nargs=-1, required=True)
@model_out
@click.option(
    "--weights",
    type=_options.CommaList(float, "0.95,0.05"),
    metavar="0.95,0.05",
    help="One for each MODEL, summing to 1.",
)
@_options.input_option("--heldout", type=_options.INPUT, metavar="TEXT", help="Fit the weights on this text.")
@click.option(
    "--exact", is_flag=True, help="Keep the models apart and sum them at every token. It has no ARPA form."
)
@lacking_words
@_options.tokenizing
@_options.reading
@_options.model_encoding
@_options.no_verify
@_options.budget
@_options.threads
@_options.quiet
@_options.as_json
def command(
    model_paths: tuple[str, ...],
    out: str,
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
    loading = model_encoding, _options.take_tokenizing(options)
    models, text = [ModelToLoad(path, *loading) for path in model_paths], None if heldout is None else corpus
    model = mix(models, weights=weights, heldout=text, out=out, progress=progress, **options)
    if heldout is not None and not quiet and not as_json:
        fitted = model.settings["parameters"]["weights"]
        tell(f"Fitted weights: {','.join(f'{weight:.4g}' for weight in fitted)}")
    report_model(model, out, as_json, progress)
