"""The arguments that say what a job may use."""

from typing import Any, NamedTuple

from statnlp._runtime.input import PathLike
from statnlp._runtime.workspace import Workspace


class Resources(NamedTuple):
    threads: int | None = None
    progress: bool = False
    memory: int | str | None = None
    temp_dir: PathLike | None = None
    executor: Any = None

    def workspace(self, *, spills: bool = True) -> Workspace:
        """One that keeps to `memory`. Without that, one that `spills` keeps to the default budget."""
        if self.executor is None:
            return Workspace(self.threads, self.progress, self.memory, self.temp_dir, spills=spills)
        from statnlp._runtime.distributed import ClusterWorkspace

        return ClusterWorkspace(self.executor, self.progress, self.memory, self.temp_dir, spills=spills)
