"""How much memory and CPU time the process has and may have, and how readers claim memory."""

import ctypes
import math
import mmap
import os
import re
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from numbers import Real
from pathlib import Path

import numpy as np

from statnlp.errors import OptionError

_ROOT, _OWN = Path("/sys/fs/cgroup"), "/proc/self/cgroup"
MIB = 1 << 20
HUGE_PAGE = 2 * MIB
_MADV_POPULATE_READ = 22
_DEFAULT_SHARE = 0.8
_PROC_PIDTASKINFO = 4


# `Workspace.claim` stands here while the `with` block of a workspace that has a budget runs.
enclosing_claim: ContextVar[Callable[[str, int, str], AbstractContextManager[None]] | None] = ContextVar(
    "enclosing_claim", default=None
)


def claim(name: str, size: int, what: str = "") -> AbstractContextManager[None]:
    """`Workspace.claim` on the enclosing workspace, if there is one, for readers that are not handed it."""
    enclosing = enclosing_claim.get()
    return enclosing(name, size, what) if enclosing else nullcontext()


def parse_budget(memory: float | str | None) -> int:
    """Bytes for the whole process: a number of bytes, a size such as "500M", or a share such as "50%"."""
    if memory is None:
        return resident_bytes() + int(_DEFAULT_SHARE * available_bytes())
    if isinstance(memory, int | float | Real) and memory is not True and memory >= 1 and memory % 1 == 0:
        return min(int(memory), 2**62)
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:(%)|([kmgt])(?:i?b)?|b)\s*", str(memory).lower())
    if not match or not float(match[1]) or (match[2] and float(match[1]) > 100):
        raise OptionError(f"`memory` must be a size with a unit, such as 500M, 4G or 50%, not {memory!r}")
    if match[2]:
        return int(float(match[1]) / 100 * min([_physical_bytes(), *(limit for limit, _ in memory_limits())]))
    return max(1, int(min(float(match[1]) * 1024 ** " kmgt".index(match[3] or " "), 2**62)))


def format_size(size: float) -> str:
    """A size that `parse_budget` reads, rounded up."""
    return f"{-(-size // MIB):.0f}M" if size < 10_000 * MIB else f"{-(-size // (1024 * MIB)):.0f}G"


def resident_bytes() -> int:
    """What the process holds now, or at its peak where the system does not say."""
    if sys.platform == "darwin":
        info = (ctypes.c_uint64 * 12)()  # struct proc_taskinfo, whose second field is the resident size
        ctypes.CDLL(None).proc_pidinfo(os.getpid(), _PROC_PIDTASKINFO, ctypes.c_uint64(0), info, 8 * 12)
        return info[1] or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 1024 * (
        figure("/proc/self/status", "VmRSS:") or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    )


def available_bytes() -> int:
    """What the process could still take, given the machine, its control groups and `ulimit -v`."""
    amounts = [1024 * figure("/proc/meminfo", "MemAvailable:") or _physical_bytes()]
    amounts += [limit - used for limit, used in memory_limits()]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        # Threads and growing arrays reserve far more addresses than they use.
        amounts.append((address_space - 1024 * figure("/proc/self/status", "VmSize:")) // 4)
    return max(0, min(amounts))


def _physical_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE


def fresh_pages(size: int, huge: bool) -> mmap.mmap:
    """Zeros that take no memory until they are written, and go back to the system when they are dropped."""
    try:
        mapping = mmap.mmap(-1, size + -size % HUGE_PAGE, mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError from None
    if huge:
        with suppress(AttributeError, OSError):
            mapping.madvise(mmap.MADV_HUGEPAGE)
    return mapping


def cache_in_huge_pages(mapping: mmap.mmap) -> None:
    """Cache a file through its mapping, which has asked for huge pages. None of it stays mapped.

    Reading the file first would cache it in small pages, and scoring would then take a third longer.
    """
    if sys.platform == "linux" and 4 * HUGE_PAGE < len(mapping) < available_bytes():
        with suppress(OSError):  # Linux before 5.14, or a fault that reading will report
            for start in range(0, len(mapping), HUGE_PAGE):
                mapping.madvise(_MADV_POPULATE_READ, start, 1)
                mapping.madvise(mmap.MADV_DONTNEED, start, HUGE_PAGE)


def keep_freed_memory() -> None:
    """Have glibc reuse a batch's buffers, and not hand them back and fault them in again for the next.

    It keeps up to twice the largest block that has been freed. This one is never touched.
    """
    np.empty(16 * MIB, np.uint8)


def release_freed_memory() -> None:
    """Hand back what glibc keeps of freed buffers, which would count against the budget."""
    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).malloc_trim(0)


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
