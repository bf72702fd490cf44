"""The commands that learn from text: `train`, `count` and `classes`."""

import os
import re
from contextlib import ExitStack
from typing import Any

import click

import statnlp
from statnlp._cli import flags
from statnlp._cli.flags import model_out, take_input, texts_or_counts
from statnlp._cli.info import counts_facts, print_facts
from statnlp._cli.printing import print_json, print_table, report_model, shows_progress
from statnlp._counts import count, word_classes
from statnlp._runtime.container import is_container
from statnlp._runtime.output import Output, refuse_overwriting
from statnlp._runtime.plots import plot_format
from statnlp._train import train
from statnlp._training.text_counts import FORMATS
from statnlp._training.word_classes import MAX_CLASSES
from statnlp.smoothing._registry import ESTIMATORS

smoothing_option = click.option(
    "--smoothing",
    default="modified-kneser-ney",
    show_default=True,
    metavar="NAME[:KEY=VALUE,...]",
    help=f"The estimator, and any of its parameters: {', '.join(ESTIMATORS)}.",
)
prune_option = click.option(
    "--prune",
    type=flags.CommaList(int, "0,0,1"),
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
@flags.order
@smoothing_option
@flags.heldout
@prune_option
@click.option(
    "--classes",
    type=flags.INPUT,
    metavar="100,400",
    multiple=True,
    help="Add a class n-gram model for each of these numbers of classes, or files from 'statnlp classes' or "
    "Brown clustering.",
)
@click.option("--cache", is_flag=True, help="Add caches of what a document has said so far.")
@flags.vocabulary
@flags.tokenizing
@flags.reading
@flags.resources
@flags.threads
@flags.quiet
@flags.as_json
def train_command(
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
    flags.refuse_sharing_stdout(out, as_json)
    refuse_overwriting(
        out, [*texts, *options["read_counts"], options["vocab"], options["lexicon"], options["heldout"]]
    )
    corpus = take_input(texts, options)
    with flags.connected(scheduler) as executor:
        model = train(corpus, out=out, executor=executor, progress=shows_progress(quiet), **options)
    report_model(model, out, as_json, shows_progress(quiet))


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
@flags.order
@click.option("--table", is_flag=True, help="Print r, N_r and each method's r* for the highest order.")
@click.option("--rows", type=click.IntRange(1), metavar="N", help="The rows of the table.  [default: 10]")
@flags.heldout
@click.option("--plot", metavar="FILE", help="Draw N_r and the Good-Turing fit, as .png, .svg or .pdf.")
@flags.vocabulary
@flags.tokenizing
@flags.reading
@flags.resources
@flags.threads
@flags.quiet
@flags.as_json
def count_command(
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
        options["executor"] = stack.enter_context(flags.connected(options.pop("scheduler")))
        options["progress"] = shows_progress(quiet)
        found = statnlp.count_table(corpus, **tabling, **options) if table else None
        counts = found.counts if found else count(corpus, **options)
        if picture is not None:
            from statnlp._training.counts import draw

            picture.write(draw(counts.count_of_counts(), counts.order).image(format))
    if found and as_json:
        print_json(counts_facts(counts) | {name: getattr(found, name) for name in ("r", "n_r", "r_star")})
    elif found:
        print(found)
    elif as_json or (out is None and plot is None) or (out not in flags.STANDARD_OUTPUT and not quiet):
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
    flags.refuse_sharing_stdout(out, as_json)
    flags.refuse_sharing_stdout(out, table, "--table")
    if not table and (options["rows"] or options["heldout"]):
        raise click.UsageError("--rows and --heldout apply to the table; add --table")
    if out and plot and os.path.realpath(out) == os.path.realpath(plot):
        raise click.UsageError("--out and --plot need different files")
    # Counts may be merged into their own file; `count` sees that nothing is lost by that.
    refuse_overwriting(out, [*(text for text in texts if not is_container(text)), *others])
    refuse_overwriting(plot, [*texts, *others], "--plot")


@click.command("classes")
@texts_or_counts
@click.option(
    "-k", type=int, default=100, show_default=True, help=f"The number of classes, up to {MAX_CLASSES:,}."
)
@click.option("--out", metavar="FILE", help="Write a word, a tab and its class on each line.")
@click.option(
    "--top",
    type=click.IntRange(min=1),
    default=10,
    show_default=True,
    metavar="N",
    help="How many words to show of each class.",
)
@flags.vocabulary
@flags.tokenizing
@flags.reading
@flags.resources
@flags.threads
@flags.quiet
@flags.as_json
def classes_command(
    texts: tuple[str, ...],
    out: str | None,
    top: int,
    scheduler: str | None,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Group the words of a text, or of counts files, by the words around them.

    Prints each class's commonest words. 'statnlp train --classes' reads the file that --out names.

    \b
    Example:
      statnlp classes corpus.txt -k 200 --out classes.tsv
    """
    flags.refuse_sharing_stdout(out, as_json)
    refuse_overwriting(out, [*texts, *options["read_counts"], options["vocab"], options["lexicon"]])
    corpus = take_input(texts, options)
    with flags.connected(scheduler) as executor:
        classes = word_classes(corpus, out=out, executor=executor, progress=shows_progress(quiet), **options)
    members = list(map(classes.words, range(classes.k)))
    if as_json:
        listed = [{"size": len(words), "top_words": words[:top]} for words in members]
        print_json({"words": len(classes), "perplexities": classes.perplexities, "classes": listed})
    elif out not in flags.STANDARD_OUTPUT and not (quiet and out):
        rows = [(number, f"{len(words):,}", " ".join(words[:top])) for number, words in enumerate(members)]
        print_table(rows, ("Class", "Words", "Commonest"), align=">><")
