"""`statnlp count`."""

from typing import Any

import click

from statnlp.cli import _options
from statnlp.cli._info import counts_facts, print_facts
from statnlp.cli._printing import shows_progress
from statnlp.lm._counting import count
from statnlp.storage._container import is_container


@click.command("count")
@_options.texts
@click.option("--out", metavar="COUNTS", help="Save the counts, which train takes in place of text.")
@_options.order
@_options.vocabulary
@_options.tokenizing
@_options.reading
@_options.resources
@_options.threads
@_options.quiet
@_options.as_json
def command(
    texts: tuple[str, ...], out: str | None, scheduler: str | None, quiet: bool, as_json: bool, **options: Any
) -> None:
    """Count the n-grams of text. Counts files among TEXT are merged in.

    \b
    Example:
      statnlp count corpus.txt --order 4 --out corpus.counts
      statnlp train corpus.counts --out model.slm
    """
    if as_json and out == "-":
        raise click.UsageError("--json and --out - would both write to standard output; leave one out")
    # Counts may be merged into their own file, since nothing is lost by that.
    _options.refuse_overwriting(out, [*(text for text in texts if not is_container(text)), options["vocab"]])
    corpus = _options.take_corpus(texts, options)
    with _options.connected(scheduler) as executor:
        counts = count(corpus, out=out, executor=executor, progress=shows_progress(quiet), **options)
    if as_json or out is None or (out not in ("-", "/dev/stdout") and not quiet):
        print_facts(counts_facts(counts), as_json)
