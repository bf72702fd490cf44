"""`statnlp convert`."""

from typing import Any

import click

from statnlp.cli import _options
from statnlp.cli._printing import describe_sizes, shows_progress, tell
from statnlp.formats._files import output_format, write_model_file
from statnlp.lm._converting import converted
from statnlp.lm._loading import load
from statnlp.storage._output import Output, refuse_overwriting
from statnlp.storage._workspace import Workspace


@click.command("convert")
@_options.model
@_options.model_out
@_options.order_limit
@click.option("--vocab", metavar="FILE", help="Keep only the words in this file, which is UTF-8.")
@click.option(
    "--vocab-size", type=click.IntRange(min=1), metavar="N", help="Keep only the N likeliest words."
)
@click.option("--normalise", is_flag=True, help="Make every history sum to 1, even if nothing is dropped.")
@_options.tokenizing
@_options.only_model_encoding
@_options.threads
@_options.quiet
def command(model_path: str, out: str, format: str | None, quiet: bool, **options: Any) -> None:
    """Save a model in the binary format, which loads at once, or as ARPA, which other toolkits read.

    Tokenizer options given with an ARPA model are stored in the binary one. A model that loses orders
    or words is normalised again.

    \b
    Example:
      statnlp convert model.arpa.gz --out model.slm
      statnlp convert model.slm --order 2 --vocab words.txt --out small.arpa
    """
    progress = shows_progress(quiet)
    changes = {name: options.pop(name) for name in ("order", "vocab", "vocab_size", "normalise")}
    refuse_overwriting(out, [changes["vocab"]])
    with Output(out) as output:  # Opened first, so that a bad path is refused before the work.
        model = load(model_path, verify=True, progress=progress, **options)
        with Workspace(options["threads"], progress) as workspace:
            data = converted(model, workspace, **changes)
            write_model_file(output, data, output_format(out, format), workspace)
    if progress:
        tell(f"Wrote {describe_sizes(data.trie.sizes)} to {out}")
