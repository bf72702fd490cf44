"""`statnlp count`."""

import os
from contextlib import ExitStack
from typing import Any

import click

import statnlp
from statnlp.cli import _options
from statnlp.cli._count_options import take_input, texts_or_counts
from statnlp.cli._info import counts_facts, print_facts
from statnlp.cli._printing import print_json, shows_progress
from statnlp.counts._saving import FORMATS
from statnlp.lm._counting import count
from statnlp.storage._container import is_container
from statnlp.storage._output import Output, refuse_overwriting
from statnlp.storage._plots import plot_format


@click.command("count")
@texts_or_counts
@click.option("--out", metavar="COUNTS", help="Save the counts, which train takes in place of text.")
@click.option(
    "--format",
    type=click.Choice(FORMATS),
    help="text is a line for each n-gram, on standard output unless --out is given.  "
    "[default: text for .txt and .tsv, else binary]",
)
@click.option(
    "--least-count",
    type=click.IntRange(1),
    metavar="N",
    help="Write as text only the n-grams that occur at least N times.",
)
@_options.order
@click.option("--table", is_flag=True, help="Print r, N_r and each method's r* for the highest order.")
@click.option("--rows", type=click.IntRange(1), metavar="N", help="The rows of the table.  [default: 10]")
@_options.heldout
@click.option("--plot", metavar="FILE", help="Draw N_r and the Good-Turing fit, as .png, .svg or .pdf.")
@_options.vocabulary
@_options.tokenizing
@_options.reading
@_options.resources
@_options.threads
@_options.quiet
@_options.as_json
def command(
    texts: tuple[str, ...], table: bool, plot: str | None, quiet: bool, as_json: bool, **options: Any
) -> None:
    """Count the n-grams of text. Counts files among TEXT are merged in.

    \b
    Example:
      statnlp count corpus.txt --order 4 --out corpus.counts
      statnlp train corpus.counts --out model.slm
      statnlp count corpus.txt --order 1 --format text --out words.tsv
      statnlp count corpus.txt --order 2 --table --plot bigrams.png
    """
    if options["out"] is None and (options["format"] == "text" or options["least_count"]):
        options["out"], options["format"] = "-", options["format"] or "text"
    out = options["out"]
    _check_usage(texts, table, plot, as_json, options)
    format = "" if plot is None else plot_format(plot)
    corpus = take_input(texts, options)
    tabling = {name: value for name in ("rows", "heldout") if (value := options.pop(name)) is not None}
    with ExitStack() as stack:
        picture = None if plot is None else stack.enter_context(Output(plot))
        options["executor"] = stack.enter_context(_options.connected(options.pop("scheduler")))
        options["progress"] = shows_progress(quiet)
        found = statnlp.count_table(corpus, **tabling, **options) if table else None
        counts = found.counts if found else count(corpus, **options)
        if picture is not None:
            from statnlp.counts._plot import draw

            picture.write(draw(counts.count_of_counts(), counts.order).image(format))
    if found and as_json:
        print_json(counts_facts(counts) | {name: getattr(found, name) for name in ("r", "n_r", "r_star")})
    elif found:
        print(found)
    elif as_json or (out is None and plot is None) or (out not in _options.STANDARD_OUTPUT and not quiet):
        print_facts(counts_facts(counts), as_json)


def _check_usage(
    texts: tuple[str, ...], table: bool, plot: str | None, as_json: bool, options: dict[str, Any]
) -> None:
    out = options["out"]
    others = [
        *options["read_counts"],
        options["vocab"],
        options["lexicon"],
        options["heldout"],
        options["tokenizer"],
    ]
    _options.refuse_sharing_stdout(out, as_json)
    _options.refuse_sharing_stdout(out, table, "--table")
    if not table and (options["rows"] or options["heldout"]):
        raise click.UsageError("--rows and --heldout apply to the table; add --table")
    if out and plot and os.path.realpath(out) == os.path.realpath(plot):
        raise click.UsageError("--out and --plot need different files")
    # Counts may be merged into their own file; `count` sees that nothing is lost by that.
    refuse_overwriting(out, [*(text for text in texts if not is_container(text)), *others])
    refuse_overwriting(plot, [*texts, *others], "--plot")
