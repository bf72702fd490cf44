"""`statnlp prune`."""

from typing import Any

import click

from statnlp.cli import _options
from statnlp.cli._printing import report_model, shows_progress, tell
from statnlp.lm._destination import Destination
from statnlp.lm._loading import load
from statnlp.lm._pruning import check_target, pruned
from statnlp.storage._workspace import Workspace


@click.command("prune")
@_options.model
@_options.model_out
@click.option(
    "--threshold",
    type=float,
    metavar="T",
    help="Drop an n-gram if that raises the perplexity by less than this share, such as 3e-8.",
)
@click.option("--size", type=int, metavar="N", help="Keep N n-grams, counting every order.")
@click.option(
    "--history-model", metavar="MODEL", help="Takes each history's probability from this model instead."
)
@_options.tokenizing
@_options.model_encoding
@_options.threads
@_options.quiet
@_options.as_json
def command(
    model_path: str,
    out: str,
    format: str | None,
    threshold: float | None,
    size: int | None,
    history_model: str | None,
    model_encoding: str,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Shrink a model by dropping the n-grams whose loss changes its predictions least.

    \b
    Example:
      statnlp prune model.slm --threshold 3e-8 --out small.arpa
    """
    _options.refuse_sharing_stdout(out, as_json)
    check_target(threshold, size)
    progress = shows_progress(quiet)
    options |= {"encoding": model_encoding, "progress": progress}
    with Destination(out, format) as destination, Workspace(options["threads"], progress) as workspace:
        judge = None if history_model is None else load(history_model, **options)
        whole = load(model_path, **options)
        data = pruned(whole, threshold, size, judge, workspace)
        model = destination.deliver(data, workspace)
    if not quiet and not as_json:
        kept, total = sum(model.ngram_counts), sum(whole.ngram_counts)
        tell(f"Kept {kept:,} of {total:,} n-grams ({kept / total:.1%}).")
    report_model(model, out, as_json, progress)
