"""`statnlp prune`."""

from typing import Any

import click

from statnlp.cli import _options
from statnlp.cli._model_options import lacking_words, model_out
from statnlp.cli._printing import report_model, shows_progress, tell
from statnlp.lm._operands import ModelToLoad
from statnlp.lm._transforms import prune


@click.command("prune")
@_options.model
@model_out
@click.option(
    "--threshold",
    type=float,
    metavar="T",
    help="Drop an n-gram if that raises the perplexity by less than this share, such as 3e-8.",
)
@click.option("--size", type=int, metavar="N", help="Keep N n-grams, counting every order.")
@_options.input_option(
    "--history-model",
    type=_options.INPUT,
    metavar="MODEL",
    help="Takes each history's probability from this model instead.",
)
@lacking_words
@_options.tokenizing
@_options.model_encoding
@_options.no_verify
@_options.budget
@_options.threads
@_options.quiet
@_options.as_json
def command(
    model_path: str,
    out: str,
    history_model: str | None,
    model_encoding: str,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Shrink a model by dropping the n-grams whose loss changes its predictions least.

    \b
    Example:
      statnlp prune model.slm --threshold 3e-8 --out small.arpa
    """
    _options.refuse_sharing_stdout(out, as_json)
    progress = shows_progress(quiet)
    loading = model_encoding, _options.take_tokenizing(options)
    whole = ModelToLoad(model_path, *loading)
    histories = None if history_model is None else ModelToLoad(history_model, *loading)
    model = prune(whole, history_model=histories, out=out, progress=progress, **options)
    if not quiet and not as_json:
        kept, total = sum(model.ngram_counts), sum(whole.ngram_counts)
        tell(f"Kept {kept:,} of {total:,} n-grams ({kept / total:.1%}).")
    report_model(model, out, as_json, progress)
