"""What a suite is given. One `Bench` serves all the suites of a run."""

import importlib.util
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from . import texts
from .measure import Command, Measurement, output_of, settle, time_in_turns, time_process

STATNLP = (sys.executable, "-m", "statnlp")
K, T = TypeVar("K"), TypeVar("T")


@dataclass
class Bench:
    scratch: Path
    cache: Path
    given_text: Path | None = None
    given_heldout: Path | None = None
    data: Path | None = None
    release: Path | None = None
    documents: int = 1_000_000
    rounds: int = 3
    pause: float = 1.0
    kenlm_budgets: tuple[str, ...] = ("1G",)
    without: tuple[str, ...] = ()
    absent: set[str] = field(default_factory=set)
    made: dict[Hashable, Any] = field(default_factory=dict)

    @cached_property
    def text(self) -> texts.Split:
        """The training and held-out text. Nothing is downloaded for a suite that never asks."""
        return texts.prepare(self.cache, self.given_text, self.given_heldout)

    def has(self, peer: str, *programs: str, module: str | None = None) -> bool:
        """Whether to run a peer. The first time that it is missed, say so."""
        if peer.lower() in self.without:
            return False
        missing = [program for program in programs if not shutil.which(program)]
        if module and not importlib.util.find_spec(module):
            missing.append(f"Python module {module}")
        if missing and not self.absent.issuperset(missing):
            print(f"Skipping {peer}: not installed ({', '.join(missing)}).", file=sys.stderr)
        self.absent.update(missing)
        return not missing

    def public(self, name: str) -> Path | None:
        """A file or folder of --data, such as "wikitext-2". If it is not there, say so."""
        if self.data is not None and (self.data / name).exists():
            return self.data / name
        print(f"Skipping the work on {name}: --data (STATNLP_TEST_DATA) does not hold it.", file=sys.stderr)
        return None

    def once(self, name: Hashable, make: Callable[[], T]) -> T:
        """What several suites of this run need, such as a file and the time that making it took."""
        if name not in self.made:
            self.made[name] = make()
        return self.made[name]

    def time(self, command: Command, *, out: Path | None = None, temp: str | None = None) -> Measurement:
        """Time a process, from a settled machine on which its output `out` does not exist yet.

        `temp` is the option for a temporary folder, such as "-T {}". It gets an empty one, which is watched.
        """
        if out:
            out.unlink(missing_ok=True)
        settle(self.pause, command)
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            extra = [part.format(folder) for part in (temp or "").split()]
            return time_process([*command, *extra], temp_dir=Path(folder) if temp else None)

    def in_turns(self, jobs: Mapping[K, Callable[[], T]]) -> tuple[dict[K, Measurement], dict[K, T]]:
        """Time functions in this process. Their results come from a first, untimed call, which maps pages."""
        settle(self.pause)
        results = {name: job() for name, job in jobs.items()}
        return time_in_turns(jobs, self.rounds), results

    def probe(self, name: str, *arguments: object) -> Any:
        """Call a function of `probes` in a new process, and return its result."""
        settle(self.pause, arguments)
        return json.loads(output_of(probe_command(name, *arguments)))


def probe_command(name: str, *arguments: object) -> Command:
    return [sys.executable, "-m", f"{__package__}.probes", name, *arguments]
