"""Progress on standard error, and the time that each stage takes."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_QUIET_SECONDS = 0.5
_log = logging.getLogger("statnlp")


class Progress:
    """Shows one bar for the stage under way. Short work shows nothing, and never imports rich."""

    def __init__(self, enabled: bool = False) -> None:
        self._enabled = enabled
        self._created = time.perf_counter()

    @contextmanager
    def stage(self, name: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
        """Yield a function that advances the bar. The stage's time goes to the `statnlp` logger, at DEBUG."""
        started = time.perf_counter()
        bar: Any = None
        done = 0.0

        def advance(amount: float) -> None:
            nonlocal bar, done
            done += amount
            if self._enabled and bar is None and time.perf_counter() - self._created > _QUIET_SECONDS:
                bar = _start_bar(name, total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

        try:
            yield advance
        finally:
            if bar is not None:
                bar.stop()
        _log.debug("%s: %.3f s", name, time.perf_counter() - started)


def _start_bar(name: str, total: float | None) -> Any:
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task(name, total=total)
    bar.start()
    return bar
