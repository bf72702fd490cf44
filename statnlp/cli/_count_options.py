"""The input of the commands that take text, counts or both."""

from collections.abc import Sequence
from typing import Any

import click

from statnlp.cli import _options
from statnlp.text._corpus import Corpus

texts_or_counts = _options.together(
    click.argument("texts", type=_options.INPUT, metavar="[TEXT]...", nargs=-1),
    click.option(
        "--read-counts",
        type=_options.INPUT,
        multiple=True,
        metavar="FILE",
        help="Add text counts: an n-gram and its count on each line. Repeat it for more files.",
    ),
    _options.no_verify,
)


def take_input(texts: Sequence[str], options: dict[str, Any]) -> Corpus | None:
    """As `take_corpus`, but TEXT may be missing. Also opens --read-counts."""
    counts = options["read_counts"]
    if not texts and not counts:
        raise click.UsageError("Missing argument 'TEXT...'; give text, a counts file or --read-counts")
    how = {name: options[name] for name in ("encoding", "errors")}
    options["read_counts"] = Corpus(*counts, **how) if counts else None
    corpus = _options.take_corpus(texts or counts, options)
    return corpus if texts else None
