"""`statnlp train`."""

import os
import re
from typing import Any

import click

from statnlp.cli import _options
from statnlp.cli._count_options import take_input, texts_or_counts
from statnlp.cli._model_options import model_out
from statnlp.cli._printing import report_model, shows_progress
from statnlp.lm._training import train
from statnlp.smoothing._registry import ESTIMATORS
from statnlp.storage._output import refuse_overwriting

smoothing_option = click.option(
    "--smoothing",
    default="modified-kneser-ney",
    show_default=True,
    metavar="NAME[:KEY=VALUE,...]",
    help=f"The estimator, and any of its parameters: {', '.join(ESTIMATORS)}.",
)
prune_option = click.option(
    "--prune",
    type=_options.CommaList(int, "0,0,1"),
    metavar="0,0,1",
    help="For each order, drop n-grams seen at most this often. The last value repeats.",
)


def _classes(given: str) -> list[int | str]:
    """Numbers and paths. A file whose name is a number is written ./100."""
    items = [given] if os.path.exists(given) else given.split(",")
    if not all(map(str.strip, items)) or given.startswith("--"):
        raise click.UsageError("--classes takes numbers or files with commas between them, such as 100,400")
    return [int(item) if re.fullmatch(r" *-?\d{1,18} *", item) else item for item in items]


@click.command("train")
@texts_or_counts
@model_out
@_options.order
@smoothing_option
@_options.heldout
@prune_option
@click.option(
    "--classes",
    type=_options.INPUT,
    metavar="100,400",
    multiple=True,
    help="Add a class n-gram model for each of these numbers of classes, or files from 'statnlp classes' or "
    "Brown clustering.",
)
@click.option("--cache", is_flag=True, help="Add caches of what a document has said so far.")
@_options.vocabulary
@_options.tokenizing
@_options.reading
@_options.resources
@_options.threads
@_options.quiet
@_options.as_json
def command(
    texts: tuple[str, ...], out: str, scheduler: str | None, quiet: bool, as_json: bool, **options: Any
) -> None:
    """Train an n-gram model on text with one sentence a line, or on counts files.

    TEXT may be compressed, a table or a folder, and - is standard input.

    \b
    Example:
      statnlp train corpus.txt --order 5 --prune 0,0,1 --out model.slm
    """
    strays = [text for text in texts if text.isdecimal() and not os.path.exists(text)]
    options["classes"] = [item for given in options["classes"] for item in _classes(given)]
    for name in ("prune", "classes"):
        if options[name] and strays:
            joined = ",".join([*map(str, options[name]), *strays])
            raise click.UsageError(f"--{name} takes commas between its values: write --{name} {joined}")
    _options.refuse_sharing_stdout(out, as_json)
    refuse_overwriting(
        out, [*texts, *options["read_counts"], options["vocab"], options["lexicon"], options["heldout"]]
    )
    corpus = take_input(texts, options)
    with _options.connected(scheduler) as executor:
        model = train(corpus, out=out, executor=executor, progress=shows_progress(quiet), **options)
    report_model(model, out, as_json, shows_progress(quiet))
