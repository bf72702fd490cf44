"""The command: run suites, save each one's rows as they come, then print tables and draw the plot."""

import compileall
import importlib
import os
import platform
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from . import plot
from .bench import Bench
from .measure import BenchmarkError
from .results import Results, format_seconds, table

SUITES = (
    "training",
    "scoring",
    "filtering",
    "mixing",
    "stages",
    "shapes",
    "toolkits",
    "scaling",
    "workers",
)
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
@click.option("--repeats", default=3, type=click.IntRange(1), help="Runs to take the median of.")
@click.option("--peer-repeats", default=1, type=click.IntRange(1), help="The same, for a peer's long jobs.")
@click.option(
    "--pause", default=3.0, type=click.FloatRange(0), help="Idle seconds before each timed process."
)
@click.option(
    "--kenlm-memory", "kenlm_budgets", default="1G,4G", callback=_commas, help="Values of -S to try."
)
@click.option("--without", default="", callback=_commas, help="Peers to leave out, such as kenlm,tongrams.")
@click.option("--cache", default=_CACHE, type=_FOLDER, help="Holds the texts and, during a run, the models.")
@click.option("--out", default="benchmark-results", type=_FOLDER, help="Gets SUITE.json and plot.png.")
@click.option("--report", is_flag=True, help="Measure nothing: print and plot what --out holds.")
def main(suites: tuple[str, ...], out: Path, report: bool, **options: Any) -> None:
    """Run statnlp beside each peer that is installed: the suites named, or all of them.

    A new row replaces the saved one for the same work and tool. Other saved rows stay, if they come from the
    same machine and text.

    Example: python -m benchmarks training scoring --text corpus.txt
    """
    if options["given_heldout"] and not options["given_text"]:
        raise click.UsageError("--heldout needs --text.")
    failed = [] if report else _run_all(suites or SUITES, out, options)
    paths = [out / f"{suite}.json" for suite in suites or SUITES]
    saved = [Results.load(path) for path in paths if path.exists()]
    if report and not saved:
        raise click.ClickException(f"{out} holds no results; run without --report first.")
    for results in saved:
        print(f"## {results.suite}\n\n{_describe(results)}\n\n{table(results.rows)}\n")
    print("Ratio: the tool's time over statnlp's. Perplexity: of the held-out text, without unknown words.")
    _plot(saved, out, chosen=report and bool(suites))
    if failed:
        raise click.ClickException(f"these suites failed: {', '.join(failed)}")


def _run_all(suites: tuple[str, ...], out: Path, options: dict[str, Any]) -> list[str]:
    failed = []
    # As pip does. Otherwise, under PYTHONDONTWRITEBYTECODE, every timed process would compile statnlp anew.
    compileall.compile_dir(Path(__file__).parent.parent / "statnlp", quiet=2)
    for folder in (out, options["cache"]):
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=options["cache"]) as scratch:
        bench = Bench(Path(scratch), **options)
        for suite in suites:
            try:
                _run(suite, bench, out / f"{suite}.json")
            except (BenchmarkError, OSError, UnicodeError) as error:
                print(f"{suite}: {error}", file=sys.stderr)
                failed.append(suite)
    return failed


def _run(suite: str, bench: Bench, path: Path) -> None:
    module = importlib.import_module(f"{__package__}.{suite}")
    setting = {"machine": _machine()}
    if not getattr(module, "BRINGS_OWN_TEXT", False):
        setting["text"] = f"{bench.text.words:,} words of text ({bench.text.digest})"
    results = Results(suite, setting)
    if path.exists() and (earlier := Results.load(path)).setting == setting:
        results = earlier
    for row in module.run(bench):
        print(f"{row.work}: {row.tool}: {format_seconds(row.cost.seconds)}", file=sys.stderr)
        results.add(row)
        results.save(path)


def _plot(saved: list[Results], out: Path, *, chosen: bool) -> None:
    """Plot the main suites; or, when a report names suites, those."""
    if not chosen:
        paths = [out / f"{suite}.json" for suite in _PLOTTED]
        saved = [Results.load(path) for path in paths if path.exists()]
    if saved and Bench(out, out).has("the plot", module="matplotlib"):
        settings = dict.fromkeys(_describe(results) for results in saved)
        caption = "\n".join(["Elapsed time; shorter is better. Each group has its own scale.", *settings])
        if plot.draw([row for results in saved for row in results.rows], caption, out / "plot.png"):
            print(f"Plot: {out / 'plot.png'}")


def _describe(results: Results) -> str:
    return "; ".join(results.setting.values())


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return f"{name[1] if name else platform.machine()}, {cores} cores, {memory / 2**30:.0f} GiB"


if __name__ == "__main__":
    main()
