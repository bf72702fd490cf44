"""`statnlp compare`."""

from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

import click

from statnlp._cli import flags
from statnlp._cli.printing import print_json, shows_progress
from statnlp._runtime.output import Output, refuse_overwriting
from statnlp._runtime.plots import plot_format
from statnlp.evaluation._compare import compare
from statnlp.evaluation._comparison import draw


@click.command("compare")
@flags.texts
@click.option(
    "-o",
    "--orders",
    "--order",
    type=flags.CommaList(int, "2,3"),
    default="2,3",
    show_default=True,
    metavar="N,...",
    help="The orders to try.",
)
@click.option(
    "--smoothing",
    multiple=True,
    metavar="NAME[:KEY=VALUE,...]",
    help="An estimator to try; repeat it for more.  [default: all]",
)
@flags.input_option("--test", type=flags.INPUT, metavar="TEXT", help="Train on all of TEXT, and score this.")
@click.option("--folds", type=int, metavar="K", help="Cross-validate.  [default: 10]")
@click.option("--bootstrap", type=int, metavar="B", help="Make B runs of the .632 bootstrap.")
@click.option("--plot", metavar="FILE", help="Draw the ranking: .png, .svg or .pdf.")
@click.option("--confidence", default=0.95, show_default=True, metavar="P", help="The intervals' level.")
@flags.input_option(
    "--heldout",
    type=flags.INPUT,
    metavar="TEXT",
    help="Fit parameters on this, not on a tenth of each split.",
)
@click.option(
    "--prune",
    type=flags.CommaList(int, "0,0,1"),
    metavar="N,...",
    help="For each order, drop n-grams seen at most this often.",
)
@flags.vocabulary
@flags.tokenizing
@flags.only_reading
@flags.seed
@flags.threads
@flags.quiet
@flags.as_json
def compare_command(
    texts: tuple[str, ...], plot: str | None, seed: int | None, quiet: bool, as_json: bool, **options: Any
) -> None:
    """Rank smoothing methods and orders by perplexity, with intervals and a paired test against the best.

    \b
    Example:
      statnlp compare corpus.txt --orders 2,3 --folds 5 --plot ranking.png
      statnlp compare corpus.txt --smoothing katz --smoothing kneser-ney --test test.txt
    """
    format = "" if plot is None else plot_format(plot)
    refuse_overwriting(plot, [*texts, *map(options.get, ("test", "heldout", "vocab", "lexicon"))], "--plot")
    options["smoothing"] = options["smoothing"] or None
    corpus = flags.take_corpus(texts, options)
    with nullcontext() if plot is None else Output(plot) as output:
        result = compare(corpus, seed=seed or 0, progress=shows_progress(quiet), **options)
        if output is not None:
            output.write(draw(result).image(format))
    if as_json:
        print_json(asdict(result))
    else:
        print(result)
