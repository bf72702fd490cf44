"""The arguments that say what a job may use."""

from typing import Any, NamedTuple

from statnlp._runtime.input import PathLike
from statnlp._runtime.machine import parse_budget
from statnlp._runtime.workspace import Workspace


class Resources(NamedTuple):
    threads: int | None = None
    progress: bool = False
    memory: int | str | None = None
    temp_dir: PathLike | None = None
    executor: Any = None

    def workspace(self, later_stage: str = "") -> Workspace:
        """One that keeps to `memory`, or else to the default budget."""
        if self.executor is None:
            workspace = Workspace(self.threads, self.progress, parse_budget(self.memory), self.temp_dir)
            workspace.is_strict = self.memory is not None
        else:
            from statnlp._runtime.distributed import ClusterWorkspace

            workspace = ClusterWorkspace(
                self.executor, self.progress, parse_budget(self.memory), self.temp_dir
            )
        workspace.later_stage, workspace.has_default_budget = later_stage, self.memory is None
        return workspace
