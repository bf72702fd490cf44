"""Rows of results: their JSON files, one a suite, and their tables."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from pathlib import Path

from .measure import BenchmarkError, Measurement

OURS = "statnlp"
_PERPLEXITY_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Row:
    """One tool doing one piece of work. A peer's ratio is against the `statnlp` row of the same work."""

    work: str
    tool: str
    cost: Measurement
    file_size: int | None = None
    perplexity: float | None = None
    note: str = ""
    date: str = field(default_factory=lambda: datetime.now(timezone.utc).isoformat(timespec="minutes"))


@dataclass
class Results:
    """A suite's rows, and the machine and text that they hold for."""

    suite: str
    setting: dict[str, str]
    rows: list[Row] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> "Results":
        saved = json.loads(path.read_text(encoding="utf-8"))
        rows = [Row(**{**row, "cost": Measurement(**row["cost"])}) for row in saved["rows"]]
        return cls(saved["suite"], saved["setting"], rows)

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".part")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")
        draft.replace(path)

    def add(self, new: Row) -> None:
        """Add a row, in place of an earlier one for the same work and tool."""
        self.rows = list({(row.work, row.tool): row for row in [*self.rows, new]}.values())


def by_work(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """Group the rows, with statnlp first in each group."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.work, []).append(row)
    return {work: sorted(group, key=lambda row: row.tool != OURS) for work, group in groups.items()}


def speedup(row: Row, group: Sequence[Row]) -> float | None:
    """How many times as fast as this row's tool statnlp is."""
    ours = group[0]
    return row.cost.seconds / ours.cost.seconds if ours.tool == OURS and row is not ours else None


def check_agreement(work: str, perplexities: Sequence[float]) -> None:
    """Fail unless models that should be the same have the same perplexity."""
    if not all(math.isclose(value, perplexities[0], rel_tol=_PERPLEXITY_TOLERANCE) for value in perplexities):
        raise BenchmarkError(f"{work}: the perplexities differ: {list(perplexities)}")


def format_seconds(seconds: float) -> str:
    value, unit = (seconds * 1000, "ms") if seconds < 0.1 else (seconds, "s")
    return f"{value:.{2 if value < 10 else 1}f} {unit}"


def format_size(size: int | None) -> str:
    return "" if size is None else f"{size / 2**20:,.{1 if size < 10 * 2**20 else 0}f} MiB"


def table(rows: Iterable[Row]) -> str:
    """A Markdown table, aligned so that it reads in a terminal too. Empty columns are left out."""
    lines = [_cells(row, group) for group in by_work(rows).values() for row in group]
    widths = {
        name: max(len(name), *(len(line[name]) for line in lines))
        for name in (lines[0] if lines else ())
        if any(line[name] for line in lines)
    }
    heading = [{name: name for name in widths}, {name: "-" * width for name, width in widths.items()}]
    return "\n".join(
        "| " + " | ".join(line[name].ljust(width) for name, width in widths.items()) + " |"
        for line in heading + lines
    )


def _cells(row: Row, group: Sequence[Row]) -> dict[str, str]:
    ratio = speedup(row, group)
    return {
        "Work": row.work if row is group[0] else "",
        "Tool": row.tool,
        "Time": format_seconds(row.cost.seconds),
        "Ratio": f"{ratio:.2f}×" if ratio else "",
        "Runs": str(row.cost.runs),
        "Peak memory": format_size(row.cost.peak_memory),
        "Temporary disk": format_size(row.cost.peak_temp),
        "File": format_size(row.file_size),
        "Perplexity": "" if row.perplexity is None else f"{row.perplexity:.3f}",
        "Note": row.note,
    }
