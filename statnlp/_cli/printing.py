"""What commands print: results on standard output, and all else on standard error."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from statnlp._runtime.terminal import Table
from statnlp._runtime.terminal import safe as safe


def safe_on_terminal(text: str) -> str:
    """For results that are data: `safe` if standard output is a terminal, and otherwise unchanged."""
    return safe(text) if sys.stdout.isatty() else text


def tell(message: str) -> None:
    """One line on standard error."""
    with suppress(OSError):
        print(safe(message), file=sys.stderr, flush=True)


def shows_progress(quiet: bool) -> bool:
    return not quiet and sys.stderr.isatty()


def print_json(value: Any) -> None:
    """One line of JSON, in which infinity and NaN are null."""
    print(json.dumps(_plain(value), allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_fields(fields: Mapping[str, Any]) -> None:
    """Names and values, a pair to a line."""
    print_table(fields.items(), align="<<")


def print_table(rows: Iterable[Sequence[Any]], header: Sequence[str] = (), *, align: str = "<") -> None:
    """Aligned columns, as a `Table` lays them out."""
    if text := str(Table(rows, header, align)):
        print(text)


def describe_sizes(ngram_counts: Sequence[int]) -> str:
    return f"{sum(ngram_counts):,} n-grams ({' / '.join(f'{size:,}' for size in ngram_counts)})"


def report_model(model: Any, out: str, as_json: bool, progress: bool) -> None:
    """Say what a command that makes a model has written."""
    if as_json:
        print_json({"order": model.order, "ngram_counts": model.ngram_counts, "settings": model.settings})
    elif progress:
        tell(f"Wrote {describe_sizes(model.ngram_counts)} to {out}")


def tell_summary(summary: Any, is_filtering: bool) -> None:
    """Say what a command that streams files has skipped and kept."""
    if summary.reused:
        tell(f"Skipped {summary.reused:,} shard{'s' * (summary.reused > 1)} that an earlier run finished.")
    if is_filtering:
        share = summary.kept / max(1, summary.documents)
        tell(f"Kept {summary.kept:,} of {summary.documents:,} documents ({share:.1%}).")
