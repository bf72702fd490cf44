"""The command: run suites several times, save every run, then make the tables and plots of them all."""

import importlib
import os
from pathlib import Path
from typing import Any

import click

from . import plot, tables
from .bench import Bench
from .results import Results
from .runner import run_apart

SUITES = (
    "training",
    "scoring",
    "compat",
    "compact",
    "srilm",
    "kenlm_files",
    "text_counts",
    "filtering",
    "mixing",
    "small_models",
    "speech",
    "choosing",
    "estimators",
    "generation",
    "clustering",
    "documents",
    "topics",
    "classes",
    "quality",
    "stages",
    "shapes",
    "toolkits",
    "cores",
    "budgets",
    "scaling",
    "workers",
    "release",
)
_MANUAL = Path(__file__).parents[1] / "docs"
_PLOTTED = ("training", "scoring")
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)
_CACHE = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "statnlp-benchmarks"


def _commas(_context: click.Context, _option: click.Parameter, value: str) -> tuple[str, ...]:
    return tuple(value.replace(",", " ").split())


@click.command(context_settings={"show_default": True})
@click.argument("suites", nargs=-1, type=click.Choice(SUITES))
@click.option("--text", "given_text", type=_FILE, help="Tokenised UTF-8 text, in place of the Debian text.")
@click.option("--heldout", "given_heldout", type=_FILE, help="Without it, an eighth of --text is held out.")
@click.option("--data", type=_FOLDER, envvar="STATNLP_TEST_DATA", help="Holds WikiText-2 and 20 Newsgroups.")
@click.option("--documents", default=1_000_000, type=click.IntRange(10_000), help="How many to cluster.")
@click.option("--release", type=_FILE, help="The Python of an environment that has an earlier release.")
@click.option("--runs", default=3, type=click.IntRange(0), help="Separate runs to add; 0 only reports.")
@click.option("--rounds", default=3, type=click.IntRange(1), help="Turns in a run, for jobs of seconds.")
@click.option("--pause", default=1.0, type=click.FloatRange(0), help="Idle seconds before a timed process.")
@click.option("--kenlm-memory", "kenlm_budgets", default="1G", callback=_commas, help="Values of -S to try.")
@click.option("--without", default="", callback=_commas, help="Peers to leave out, such as kenlm,tongrams.")
@click.option("--cache", default=_CACHE, type=_FOLDER, help="Holds the texts and, during a run, the models.")
@click.option("--out", default="benchmark-results", type=_FOLDER, help="Gets SUITE.json and the plots.")
@click.option("--publish", "page", type=_FILE, help="Rewrite this page's tables, and the manual's plots.")
def main(suites: tuple[str, ...], runs: int, out: Path, page: Path | None, **options: Any) -> None:
    """Run statnlp beside each peer that is installed: the suites named, or all of them.

    Runs add to those saved of the same code, machine and text. Every table is of all those runs.

    Example: python -m benchmarks training scoring --text corpus.txt
    """
    if options["given_heldout"] and not options["given_text"]:
        raise click.UsageError("--heldout needs --text.")
    failed = {suite for _ in range(runs) for suite in run_apart(suites or SUITES, out, options)}
    saved = {suite: Results.load(path) for suite in SUITES if (path := out / f"{suite}.json").exists()}
    if not (saved or runs):
        raise click.ClickException(f"{out} holds no results; run with --runs 1 or more first.")
    for suite, results in saved.items():
        if suite in (suites or SUITES):
            print(f"## {suite}\n\n{results.described()}\n\n{tables.table(results.summaries())}\n")
    print(tables.LEGEND)
    if page is not None:
        tables.publish(page, saved)
    if Bench(out, out).has("the plots", module="matplotlib"):
        _draw(saved, out if page is None else _MANUAL)
    if failed:
        raise click.ClickException(f"these suites failed: {', '.join(sorted(failed))}")


def _draw(saved: dict[str, Results], folder: Path) -> None:
    if plotted := [saved[suite] for suite in _PLOTTED if suite in saved]:
        plot.draw(plotted, folder / "benchmark.png")
    for suite, results in saved.items():
        if draw := getattr(importlib.import_module(f"{__package__}.{suite}"), "draw", None):
            draw(results, folder)


if __name__ == "__main__":
    main()
