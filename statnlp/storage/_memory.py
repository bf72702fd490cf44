"""How much memory the process has, and may have."""

import mmap
import os
import re
import resource
import sys
from contextlib import suppress
from numbers import Real
from pathlib import Path

from statnlp.errors import OptionError

MIB = 1 << 20
_DEFAULT_SHARE = 0.8


def parse_budget(memory: float | str | None) -> int:
    """Bytes for the whole process: a number of bytes, a size such as "500M", or a share such as "50%"."""
    if memory is None:
        return resident_bytes() + int(_DEFAULT_SHARE * available_bytes())
    if isinstance(memory, Real) and 1 <= float(memory) < 2**63 and float(memory).is_integer():
        return int(memory)
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:(%)|([kmgt])(?:i?b)?|b)\s*", str(memory).lower())
    if not match or not float(match[1]) or (match[2] and float(match[1]) > 100):
        raise OptionError(f"memory must be a size with a unit, such as 500M, 4G or 50%, not {memory!r}")
    if match[2]:
        return int(
            float(match[1]) / 100 * min([_physical_bytes(), *(limit for limit, _ in _cgroup_limits())])
        )
    return int(float(match[1]) * 1024 ** " kmgt".index(match[3] or " "))


def format_size(size: float) -> str:
    """A size that `parse_budget` reads, rounded up."""
    return f"{-(-size // MIB):.0f}M" if size < 10_000 * MIB else f"{-(-size // (1024 * MIB)):.0f}G"


def resident_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return _figure("/proc/self/status", "VmRSS:", 1024) or peak


def available_bytes() -> int:
    """What the process could still take, given the machine, its control groups and `ulimit -v`."""
    amounts = [_figure("/proc/meminfo", "MemAvailable:", 1024) or _physical_bytes()]
    amounts += [limit - used for limit, used in _cgroup_limits()]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        # Threads and growing arrays reserve far more addresses than they use.
        amounts.append((address_space - _figure("/proc/self/status", "VmSize:", 1024)) // 4)
    return max(0, min(amounts))


def _physical_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE


def _cgroup_limits(
    root: Path = Path("/sys/fs/cgroup"), own: str = "/proc/self/cgroup"
) -> list[tuple[int, int]]:
    """The limit of each enclosing control group, and its use apart from the page cache."""
    limits = []
    for controllers, group in re.findall(r"^\d+:([^:]*):/(.*)$", _read(own), re.MULTILINE):
        if controllers and "memory" not in controllers.split(","):
            continue
        names, usage = (
            (["memory.limit_in_bytes"], "total_rss ")
            if controllers
            else (["memory.max", "memory.high"], "anon ")
        )
        for folder in (root / controllers / part for part in (Path(group), *Path(group).parents)):
            found = filter(None, (_figure(folder / name, "") for name in names))
            limits += [(limit, _figure(folder / "memory.stat", usage)) for limit in found]
    return limits


def _figure(path: str | Path, label: str, unit: int = 1) -> int:
    match = re.search(rf"^{label}\s*(\d+)", _read(path), re.MULTILINE)
    return int(match[1]) * unit if match else 0


def _read(path: str | Path) -> str:
    with suppress(OSError):
        return Path(path).read_text(errors="replace")
    return ""


def release_freed_memory() -> None:
    """Hand back what glibc keeps of freed buffers, which would count against the budget."""
    import ctypes

    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).malloc_trim(0)
