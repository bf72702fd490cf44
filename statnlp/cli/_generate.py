"""`statnlp generate`."""

from dataclasses import fields
from itertools import chain
from typing import Any

import click

from statnlp.cli import _options
from statnlp.cli._printing import print_json, safe_on_terminal, shows_progress
from statnlp.lm._loading import load
from statnlp.scoring._generation import DEFAULT_MAX_WORDS, Sampling


@click.command("generate", context_settings={"show_default": True})
@_options.model
@click.option("-n", "--count", type=click.IntRange(min=0), default=5, metavar="N", help="Sentences to draw.")
@click.option("--prompt", default="", metavar="WORDS", help="The start of every sentence.")
@click.option(
    "--temperature",
    default=1.0,
    metavar="T",
    help="Below 1 favours likely words, and above 1 unlikely ones; 0 always takes the likeliest.",
)
@click.option("--top-k", type=click.IntRange(min=1), metavar="K", help="Draw from the K likeliest words.")
@click.option(
    "--top-p", default=1.0, metavar="P", help="Draw from the fewest words that hold this share of the mass."
)
@click.option(
    "--max-words",
    type=click.IntRange(min=1),
    default=DEFAULT_MAX_WORDS,
    metavar="N",
    help="The most tokens to add to the prompt.",
)
@click.option("--allow-unk", is_flag=True, help="Let <unk> be drawn.")
@_options.seed
@_options.tokenizing
@_options.model_encoding
@_options.no_verify
@_options.threads
@_options.quiet
@_options.as_json
def command(
    model_path: str, count: int, prompt: str, model_encoding: str, quiet: bool, as_json: bool, **options: Any
) -> None:
    """Sample sentences from a model, one a line.

    \b
    Example:
      statnlp generate model.slm --count 3 --prompt "the" --top-p 0.9 --seed 0
    """
    sampling = Sampling(**{field.name: options.pop(field.name) for field in fields(Sampling)})
    model = load(model_path, encoding=model_encoding, progress=shows_progress(quiet), **options)
    batches = model._generator.batches(count, prompt, sampling)
    if as_json:
        print_json(list(chain.from_iterable(batches)))
        return
    for batch in batches:
        print("\n".join(map(safe_on_terminal, batch)))
