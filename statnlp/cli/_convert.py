"""`statnlp convert`."""

from typing import Any

import click

from statnlp.cli import _options
from statnlp.cli._printing import describe_sizes, shows_progress, tell
from statnlp.formats._files import output_format, write_model_file
from statnlp.lm._loading import load
from statnlp.storage._output import Output
from statnlp.storage._workspace import Workspace


@click.command("convert")
@_options.model
@_options.model_out
@_options.tokenizing
@click.option(
    "--encoding",
    "--model-encoding",
    default="utf-8",
    show_default=True,
    metavar="CODEC",
    help="The encoding of an ARPA MODEL.",
)
@_options.threads
@_options.quiet
def command(model_path: str, out: str, format: str | None, quiet: bool, **options: Any) -> None:
    """Save a model in the binary format, which loads at once, or as ARPA, which other toolkits read.

    Tokenizer options given with an ARPA model are stored in the binary one.

    \b
    Example:
      statnlp convert model.arpa.gz --out model.slm
    """
    progress = shows_progress(quiet)
    with Output(out) as output:  # Opened first, so that a bad path is refused before the work.
        model = load(model_path, verify=True, progress=progress, **options)
        with Workspace(options["threads"], progress) as workspace:
            write_model_file(output, model._data, output_format(out, format), workspace)
    if progress:
        tell(f"Wrote {describe_sizes(model.ngram_counts)} to {out}")
