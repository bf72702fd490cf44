"""Attributes that are computed, and modules that are imported, on first use. Both are safe across a fork."""

import os
import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any, Generic, TypeVar, overload

T = TypeVar("T")

_importing = threading.RLock()
os.register_at_fork(
    before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
)


def imported(name: str) -> Any:
    """The module. A fork waits for it, or the child would inherit it half made, with its lock held."""
    with _importing:
        return import_module(name)


class lazy(Generic[T]):
    """`functools.cached_property` without its lock, which before Python 3.12 a fork can inherit held."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> "lazy[T]": ...
    @overload
    def __get__(self, instance: object, owner: type) -> T: ...
    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return self
        # Of two threads that race, both get the first one's result.
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
