"""`statnlp convert`."""

from typing import Any

import click

from statnlp.cli import _options
from statnlp.cli._model_options import model_out
from statnlp.cli._printing import report_model, shows_progress
from statnlp.lm._operands import ModelToLoad
from statnlp.lm._transforms import convert
from statnlp.storage._output import refuse_overwriting


@click.command("convert")
@_options.model
@model_out
@_options.order_limit
@_options.input_option(
    "--vocab", type=_options.INPUT, metavar="FILE", help="Keep only the words in this file, which is UTF-8."
)
@_options.lexicon
@click.option(
    "--vocab-size", type=click.IntRange(min=1), metavar="N", help="Keep only the N likeliest words."
)
@click.option("--normalise", is_flag=True, help="Make every history sum to 1, even if nothing is dropped.")
@_options.tokenizing
@_options.only_model_encoding
@_options.no_verify
@_options.budget
@_options.threads
@_options.quiet
def command(model_path: str, out: str, encoding: str, quiet: bool, **options: Any) -> None:
    """Save a model in the format that the name of --out implies.

    Tokenizer options given with an ARPA or KenLM model are kept in the new file. A model that loses
    orders or words is normalised again.

    \b
    Example:
      statnlp convert model.arpa.gz --out model.slm
      statnlp convert model.slm --order 2 --vocab words.txt --out small.arpa
    """
    progress = shows_progress(quiet)
    refuse_overwriting(out, [options["vocab"], options["lexicon"]])
    model = ModelToLoad(model_path, encoding, _options.take_tokenizing(options))
    report_model(convert(model, out=out, progress=progress, **options), out, False, progress)
