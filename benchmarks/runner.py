"""One run of some suites, in a process of its own, so that runs share no state."""

import compileall
import hashlib
import importlib
import multiprocessing
import os
import platform
import re
import sys
import tempfile
import warnings
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from .bench import Bench
from .measure import CORES, BenchmarkError
from .results import Results
from .tables import format_seconds

_ROOT = Path(__file__).parent.parent


def run_apart(suites: Sequence[str], out: Path, options: dict[str, Any]) -> list[str]:
    """Add a run to each suite's saved results, and return the suites that failed."""
    # As pip does. Otherwise, under PYTHONDONTWRITEBYTECODE, every timed process would compile statnlp anew.
    compileall.compile_dir(_ROOT / "statnlp", quiet=2)
    for folder in (out, options["cache"]):
        folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_run_all, suites, out, options).result()


def _run_all(suites: Sequence[str], out: Path, options: dict[str, Any]) -> list[str]:
    warnings.filterwarnings("ignore", category=importlib.import_module("statnlp").StatNLPWarning)
    failed = []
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
    results = Results(suite, setting, _code_digest())
    if path.exists() and (earlier := Results.load(path)).is_like(results):
        results = earlier
    rows = []
    for row in module.run(bench):
        print(f"{row.work}: {row.tool}: {format_seconds(row.cost.seconds)}", file=sys.stderr)
        rows.append(row)
    if rows:
        results.runs.append(rows)
        results.save(path)


def _code_digest() -> str:
    sources = [
        *_ROOT.glob("statnlp/**/*.py"),
        *_ROOT.glob("statnlp/_core/*.p[xy][dxi]"),
        *_ROOT.glob("csrc/*/*"),
    ]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()[:12]


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return f"{name[1] if name else platform.machine()}, {CORES} cores, {memory / 2**30:.0f} GiB"
