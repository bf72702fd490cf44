"""Storing results from the worker threads, between their tasks."""

import threading
from collections import deque
from collections.abc import Callable


class Backlog:
    """Copies and writes that are still to be made.

    Most of their cost is the first touch of fresh memory, which would hold up the one collecting thread.
    """

    def __init__(self, limit: int = 0) -> None:
        self._limit = limit  # in bytes; past it, the caller does the work
        self._waiting: deque[tuple[Callable[[], object], int]] = deque()
        self._waiting_bytes = self._unfinished = 0
        self._failure: BaseException | None = None
        self._changed = threading.Condition()

    def add(self, store: Callable[[], object], size: int) -> None:
        with self._changed:
            self._waiting.append((store, size))
            self._waiting_bytes += size
            self._unfinished += 1
        if self._waiting_bytes > self._limit:
            self.work()

    def work(self) -> None:
        while True:
            with self._changed:
                if not self._waiting:
                    return
                store, size = self._waiting.popleft()
                self._waiting_bytes -= size
            try:
                store()
            except BaseException as error:
                self._failure = error
                raise
            finally:
                with self._changed:
                    self._unfinished -= 1
                    self._changed.notify_all()

    def finish(self) -> None:
        """Return once everything has been stored."""
        self.work()
        with self._changed:
            self._changed.wait_for(lambda: not self._unfinished)
        if self._failure is not None:
            raise self._failure
