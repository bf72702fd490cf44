"""What a suite is given.

A suite is a module with `run(bench) -> Iterator[Row]`, listed in `__main__.SUITES`. One that does not use
`bench.text` sets `BRINGS_OWN_TEXT = True`.
"""

import importlib.util
import json
import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from . import texts
from .measure import Command, Measurement, median, output_of, settle, time_process

STATNLP = (sys.executable, "-m", "statnlp")


@dataclass
class Bench:
    scratch: Path
    cache: Path
    given_text: Path | None = None
    given_heldout: Path | None = None
    repeats: int = 3
    peer_repeats: int = 1
    pause: float = 3.0
    kenlm_budgets: tuple[str, ...] = ("1G", "4G")
    without: tuple[str, ...] = ()
    absent: set[str] = field(default_factory=set)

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

    def time(
        self,
        command: Command,
        *,
        out: Path | None = None,
        repeats: int | None = None,
        temp: str | None = None,
    ) -> Measurement:
        """Time a process, from a settled machine on which its output `out` does not exist yet.

        `temp` is the option for a temporary folder, such as "-T {}". It gets an empty one, which is watched.
        """
        runs = []
        for _ in range(repeats or self.repeats):
            if out:
                out.unlink(missing_ok=True)
            settle(self.pause, command)
            with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
                extra = [part.format(folder) for part in (temp or "").split()]
                runs.append(time_process([*command, *extra], temp_dir=Path(folder) if temp else None))
        return median(runs)

    def probe(self, name: str, *arguments: object) -> Any:
        """Call a function of `probes` in a new process, and return its result."""
        settle(self.pause, arguments)
        return json.loads(output_of(probe_command(name, *arguments)))


def probe_command(name: str, *arguments: object) -> Command:
    return [sys.executable, "-m", f"{__package__}.probes", name, *arguments]
