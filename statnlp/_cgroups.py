"""The limits that Linux's control groups, of either version, set on this process."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_ROOT, _OWN = Path("/sys/fs/cgroup"), "/proc/self/cgroup"


def memory_limits(root: Path = _ROOT, own: str = _OWN) -> list[tuple[int, int]]:
    """The limit of each enclosing group, and what it holds that cannot be dropped.

    That is its processes' own memory and its shared memory, which includes the files of a tmpfs.
    """
    limits = []
    for folder in _enclosing("memory", root, own):
        for name, uses in (
            ("memory.limit_in_bytes", ("total_rss ", "total_shmem ")),
            ("memory.max", ("anon ", "shmem ")),
            ("memory.high", ("anon ", "shmem ")),
        ):
            if limit := figure(folder / name):
                limits.append((limit, sum(figure(folder / "memory.stat", use) for use in uses)))
    return limits


@cache
def cpu_quota(root: Path = _ROOT, own: str = _OWN) -> int | None:
    """How many CPUs' time the strictest enclosing group allows, rounded up."""
    quotas = []
    for folder in _enclosing("cpu", root, own):
        quota = figure(folder / "cpu.max") or figure(folder / "cpu.cfs_quota_us")
        period = figure(folder / "cpu.max", r"\d+ ") or figure(folder / "cpu.cfs_period_us")
        if quota and period:
            quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


def _enclosing(controller: str, root: Path, own: str) -> Iterator[Path]:
    for controllers, group in re.findall(r"^\d+:([^:]*):/(.*)$", _read(own), re.MULTILINE):
        if not controllers or controller in controllers.split(","):  # Version 2 names none.
            yield from (root / controllers / part for part in (Path(group), *Path(group).parents))


def figure(path: str | Path, label: str = "") -> int:
    """The number after a label that starts a line of a kernel's file; 0 if there is none."""
    match = re.search(rf"^{label}\s*(\d+)", _read(path), re.MULTILINE)
    return int(match[1]) if match else 0


def _read(path: str | Path) -> str:
    with suppress(OSError):
        return Path(path).read_text(errors="replace")
    return ""
