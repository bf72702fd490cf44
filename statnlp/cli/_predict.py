"""`statnlp predict`."""

from typing import Any

import click

from statnlp.cli import _options
from statnlp.cli._printing import print_json, print_table, shows_progress
from statnlp.errors import _warn
from statnlp.lm._loading import load
from statnlp.text._vocabulary import UNK


@click.command("predict")
@_options.model
@click.argument("context", nargs=-1, required=True, metavar="CONTEXT")
@click.option(
    "--top", type=click.IntRange(min=1), default=10, show_default=True, metavar="N", help="Words to list."
)
@_options.tokenizing
@_options.model_encoding
@_options.no_verify
@_options.threads
@_options.quiet
@_options.as_json
def command(
    model_path: str,
    context: tuple[str, ...],
    top: int,
    model_encoding: str,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """List the likeliest words after CONTEXT. Start it with <s> for the start of a sentence.

    \b
    Example:
      statnlp predict model.slm "<s> the" --top 5
    """
    model = load(model_path, encoding=model_encoding, progress=shows_progress(quiet), **options)
    predictions = model.predict(" ".join(context), top=top)
    words, ids = model._text.context_tokens(" ".join(context))
    if model.order > 1 and len(ids) and ids[-1] == UNK and words[-1] != b"<unk>":
        _warn(f"the model does not know {words[-1].decode(errors='replace')!r:.60}, so it counts as <unk>")
    if as_json:
        print_json([prediction._asdict() for prediction in predictions])
    else:
        print_table(((word, f"{probability:#.4g}") for word, probability in predictions), align="<<")
