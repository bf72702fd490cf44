"""The commands that make a model from others: `mix`, `prune` and `convert`."""

import os
import re
from typing import Any

import click

from statnlp._cli import flags
from statnlp._cli.flags import lacking_words, model_out
from statnlp._cli.printing import report_model, shows_progress, tell
from statnlp._edit import ModelToLoad, convert, mix, prune
from statnlp._runtime.output import refuse_overwriting
from statnlp._training.prune import METHODS


@click.command("mix")
@click.argument("model_paths", type=flags.INPUT, metavar="MODEL...", nargs=-1, required=True)
@model_out
@click.option(
    "--weights",
    type=flags.CommaList(float, "0.95,0.05"),
    metavar="0.95,0.05",
    help="One for each MODEL, summing to 1.",
)
@flags.input_option("--heldout", type=flags.INPUT, metavar="TEXT", help="Fit the weights on this text.")
@click.option(
    "--exact", is_flag=True, help="Keep the models apart and sum them at every token. It has no ARPA form."
)
@lacking_words
@flags.tokenizing
@flags.reading
@flags.model_encoding
@flags.no_verify
@flags.budget
@flags.threads
@flags.quiet
@flags.as_json
def mix_command(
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
    flags.refuse_sharing_stdout(out, as_json)
    refuse_overwriting(out, [heldout])
    corpus, progress = flags.take_corpus([heldout or "-"], options), shows_progress(quiet)
    loading = model_encoding, flags.take_tokenizing(options)
    models, text = [ModelToLoad(path, *loading) for path in model_paths], None if heldout is None else corpus
    model = mix(models, weights=weights, heldout=text, out=out, progress=progress, **options)
    if heldout is not None and not quiet and not as_json:
        fitted = model.settings["parameters"]["weights"]
        tell(f"Fitted weights: {','.join(f'{weight:.4g}' for weight in fitted)}")
    report_model(model, out, as_json, progress)


@click.command("prune")
@flags.model
@model_out
@click.option(
    "--threshold",
    type=float,
    metavar="T",
    help="Keep as many n-grams as would each, if dropped, raise the perplexity by this share, such as 3e-8.",
)
@click.option("--size", type=int, metavar="N", help="Keep N n-grams, counting every order.")
@click.option("--file-size", metavar="SIZE", help="Keep as many as fit in a file of this size, such as 5M.")
@click.option(
    "--method",
    type=click.Choice(METHODS),
    help="expected-counts also refits the n-grams that stay.  [default: expected-counts]",
)
@flags.input_option(
    "--history-model",
    type=flags.INPUT,
    metavar="MODEL",
    help="Use Stolcke's method, with each history's probability from this model.",
)
@lacking_words
@flags.tokenizing
@flags.model_encoding
@flags.no_verify
@flags.budget
@flags.threads
@flags.quiet
@flags.as_json
def prune_command(
    model_path: str,
    out: str,
    history_model: str | None,
    model_encoding: str,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Shrink a model by dropping the n-grams that it will miss least, and refitting the rest.

    \b
    Example:
      statnlp prune model.slm --size 200000 --out small.arpa
      statnlp prune model.slm --file-size 5M --out small.klm --bits 8
    """
    flags.refuse_sharing_stdout(out, as_json)
    progress = shows_progress(quiet)
    loading = model_encoding, flags.take_tokenizing(options)
    whole = ModelToLoad(model_path, *loading)
    histories = None if history_model is None else ModelToLoad(history_model, *loading)
    model = prune(whole, history_model=histories, out=out, progress=progress, **options)
    if not quiet and not as_json:
        kept, total = sum(model.ngram_counts), model.settings["pruned_from"]
        tell(f"Kept {kept:,} of {total:,} n-grams ({kept / total:.1%}).")
    report_model(model, out, as_json, progress)


@click.command("convert")
@flags.model
@model_out
@flags.order_limit
@flags.input_option(
    "--vocab", type=flags.INPUT, metavar="FILE", help="Keep only the words in this file, which is UTF-8."
)
@flags.lexicon
@click.option(
    "--vocab-size", type=click.IntRange(min=1), metavar="N", help="Keep only the N likeliest words."
)
@flags.input_option(
    "--add-words",
    type=flags.INPUT,
    metavar="FILE",
    help="Add or raise these words: one a line, each with an optional probability.",
)
@click.option("--normalise", is_flag=True, help="Make every history sum to 1, even if nothing is dropped.")
@flags.tokenizing
@flags.only_model_encoding
@flags.no_verify
@flags.budget
@flags.threads
@flags.quiet
def convert_command(model_path: str, out: str, encoding: str, quiet: bool, **options: Any) -> None:
    """Save a model in the format that the name of --out implies, or change its order or words.

    Tokenizer options given with an ARPA or KenLM model are kept in the new file. A model whose
    order or words change is normalised again.

    \b
    Example:
      statnlp convert model.arpa.gz --out model.slm
      statnlp convert model.slm --order 2 --vocab words.txt --out small.arpa
    """
    progress = shows_progress(quiet)
    refuse_overwriting(out, [options["vocab"], options["lexicon"], options["add_words"]])
    model = ModelToLoad(model_path, encoding, flags.take_tokenizing(options))
    report_model(convert(model, out=out, progress=progress, **options), out, False, progress)
