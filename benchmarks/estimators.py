"""Every estimator's training time and perplexity on WikiText-2: `python -m benchmarks.estimators`."""

import os
import tempfile
import warnings
from functools import partial
from pathlib import Path

import click
from xopen import xopen

import statnlp
from statnlp.smoothing._registry import ESTIMATORS, as_estimator

from .measure import time_in_turns

BASELINE = "modified-kneser-ney"
_DATA = os.environ.get("STATNLP_TEST_DATA") or None


@click.command(context_settings={"show_default": True})
@click.option(
    "--wikitext",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=_DATA and Path(_DATA, "wikitext-2"),
    show_default="wikitext-2 under STATNLP_TEST_DATA",
    help="A folder with train.txt.gz, valid.txt.gz and test.txt.gz.",
)
@click.option("--order", default=5, type=click.IntRange(1, 32))
@click.option("--repeats", default=5, type=click.IntRange(1), help="Runs to take the median of.")
def main(wikitext: Path | None, order: int, repeats: int) -> None:
    """Print a Markdown table. A time is from plain text to a model in memory, with any fitting."""
    if wikitext is None:
        raise click.UsageError("give --wikitext, or set STATNLP_TEST_DATA")
    warnings.simplefilter("ignore", statnlp.StatNLPWarning)
    with tempfile.TemporaryDirectory() as folder:
        text, valid = (_unpacked(wikitext / f"{name}.txt.gz", Path(folder)) for name in ("train", "valid"))
        jobs = {}
        for name in ESTIMATORS:
            estimator, train = as_estimator(name), partial(statnlp.train, text, order, smoothing=name)
            if estimator._uses_heldout:
                jobs[name, "a tenth"], jobs[name, "valid"] = train, partial(train, heldout=valid)
            else:
                jobs[name, "halves" if estimator._uses_halves else ""] = train
        scores = {job: train().evaluate(wikitext / "test.txt.gz") for job, train in jobs.items()}
        seconds = {job: cost.seconds for job, cost in time_in_turns(jobs, repeats).items()}
    print(f"| Estimator | Fitted on | Time | Over {BASELINE} | Test perplexity |\n|---|---|---|---|---|")
    for (name, fitted_on), time in seconds.items():
        is_normalised = ESTIMATORS[name]._is_normalised
        perplexity = f"{scores[name, fitted_on].perplexity:,.1f}" if is_normalised else "not normalised"
        print(f"| {name} | {fitted_on} | {time:.2f} s | {time / seconds[BASELINE, '']:.2f}× | {perplexity} |")


def _unpacked(path: Path, folder: Path) -> Path:
    with xopen(path, "rb", threads=0) as packed:
        (folder / path.stem).write_bytes(packed.read())
    return folder / path.stem


if __name__ == "__main__":
    main()
