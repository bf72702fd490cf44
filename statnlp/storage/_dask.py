"""A Dask client as an executor that notices when its scheduler has gone."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from typing import Any

from statnlp.errors import StatNLPError, _warn

_POLL_SECONDS = 0.2
_PARTING_SECONDS = 2.0  # A cluster that is shutting down fails its tasks before it closes its connections.
_IDLE_SECONDS = 5.0
MEMORY_LIMIT_REMEDY = (
    "Dask counts a mapped model against every worker, and pauses or kills them, "
    "so start them with --memory-limit 0 (memory_limit=0)"
)


class DaskExecutor(Executor):
    """The futures of Dask's own executor never resolve if fetching their result fails."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._has_warned = self._has_warned_of_pause = False

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        self.check()
        # A pure task that is repeated would be answered from Dask's cache, with files that are gone.
        task = self._client.submit(function, *arguments, pure=False, **keywords)
        return self._in_its_loop(lambda: task)

    def width(self) -> int:
        """The workers' threads."""
        threads = sum(self._answer(self._client.nthreads).values())
        if not threads and not self._has_warned:
            self.check(_PARTING_SECONDS)
            self._has_warned = True
            address = self._client.scheduler.address
            _warn(f"the scheduler at {address} has no workers; waiting for 'dask worker {address}'")
        return threads

    def wait_for(self, future: Future[Any]) -> None:
        asked = time.monotonic()
        while not future.done() and not wait([future], _POLL_SECONDS).done:
            self.check()
            if time.monotonic() - asked > _IDLE_SECONDS:
                self.width()  # Warns if the workers have left.
                self._warn_if_paused()
                asked = time.monotonic()

    def _warn_if_paused(self) -> None:
        """Workers that are paused for a model's sake never go on."""
        if not self._has_warned_of_pause and self.width() and not self._answer(self._running_threads):
            self._has_warned_of_pause = True
            _warn(f"waiting for workers that are all paused. {MEMORY_LIMIT_REMEDY}")

    def _running_threads(self) -> Any:
        return self._client.scheduler.ncores_running()

    def _answer(self, question: Callable[[], Any]) -> Any:
        self.check()
        answer = self._in_its_loop(question)
        while not wait([answer], _POLL_SECONDS).done:
            self.check()
        if answer.exception():
            self.check(_PARTING_SECONDS)
        return answer.result()

    def check(self, patience: float = 0) -> None:
        """Raise if the scheduler has gone, or goes within `patience` seconds."""
        deadline = time.monotonic() + patience
        while self._client.status == "running":
            if time.monotonic() >= deadline:
                return
            time.sleep(_POLL_SECONDS / 4)
        raise StatNLPError("the Dask scheduler has gone away; start the cluster again, and repeat the run")

    def explain_failure(self) -> None:
        self.check(_PARTING_SECONDS)

    def _in_its_loop(self, awaitable: Callable[[], Any]) -> Future[Any]:
        async def outcome() -> Any:
            return await awaitable()

        return asyncio.run_coroutine_threadsafe(outcome(), self._client.loop.asyncio_loop)
