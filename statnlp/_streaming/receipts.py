"""A folder of outputs: which run holds each, and the receipts that say where each came from.

    FOLDER/.statnlp/shards/NAME.json    the receipt of FOLDER/NAME
    FOLDER/.statnlp/run-ID/             a run's lease: its lock, the names that it holds, and its drafts

Tasks write only drafts. The process that holds the lease publishes them, so nothing appears once it has gone.
"""

import fcntl
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from shutil import rmtree
from typing import Any

from statnlp._runtime.output import check_replaceable, inherit_permissions
from statnlp._runtime.spilling import new_path
from statnlp._version import __version__
from statnlp.errors import OptionError, _file_error

_GLANCE_BYTES = 1 << 16
_locks: set[int] = set()  # the descriptors of this process's leases


def _close_locks() -> None:
    """A forked worker would keep them locked after its parent is killed."""
    while _locks:
        os.close(_locks.pop())


os.register_at_fork(after_in_child=_close_locks)


class OutputFolder:
    """Within its `with` block, this run alone holds the outputs of these `names`.

    It replaces only what the same kind of `job` made from the same input.
    """

    def __init__(self, path: str, names: list[str], job: str) -> None:
        self.path, self._names, self._job = os.path.abspath(path), names, job
        self._records = os.path.join(self.path, ".statnlp")
        self._lease = os.path.join(self._records, f"run-{os.urandom(8).hex()}")
        self.drafts = os.path.join(self._lease, "drafts")

    def __enter__(self) -> "OutputFolder":
        with self._naming_errors(self.path), ExitStack() as stack:
            os.makedirs(self._records, exist_ok=True)
            with _taking_turns(self._records):
                stack.callback(_remove, self._lease)
                os.makedirs(self.drafts, 0o700)
                stack.enter_context(_holding(os.path.join(self._lease, "held")))
                self._save({"host": os.uname().nodename, "names": self._names}, self._lease + "/names.json")
                for name in os.listdir(self._records):
                    if name.startswith("run-") and name != os.path.basename(self._lease):
                        self._settle_with(os.path.join(self._records, name))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _settle_with(self, lease: str) -> None:
        """Give way to a live run that holds one of our names, and clear away a dead one.

        Where locks are missing or do not reach other machines, a live run may pass for dead. So its lease
        goes only if it is in our way; it has no drafts then, and stops without publishing.
        """
        other, is_live = _loaded(lease + "/names.json"), _is_held(os.path.join(lease, "held"))
        shared = set(other.get("names", ())).intersection(self._names)
        if shared and is_live:
            raise OptionError(
                f"another run, on {other['host']}, is writing {self.target(min(shared))}; "
                "wait for it to end, or choose another folder"
            )
        if (
            shared
            or (is_live is False and other.get("host") == os.uname().nodename)
            or lease.endswith(".done")
        ):
            _remove(lease)

    def target(self, name: str) -> str:
        return os.path.join(self.path, name)

    def receipt(self, name: str) -> dict[str, Any]:
        """Empty if there is none."""
        return _loaded(self._receipt_path(name))

    def vouches_for(self, name: str, expected: dict[str, Any]) -> dict[str, Any]:
        """The receipt, if it has these entries and the output is as it was written; otherwise empty."""
        receipt, state = self.receipt(name), _state(self.target(name))
        return receipt if state and receipt == receipt | expected | {"output": state} else {}

    def is_in_the_way(self, name: str, source: str) -> bool:
        """Whether there is a file of this name that is not known to be the output of `source`."""
        target = self.target(name)
        return os.path.lexists(target) and not self._is_output(target, name, source)

    def prepare(self, name: str) -> None:
        """Refuse, before the work, an output that cannot be written."""
        target = self.target(name)
        with self._naming_errors(target):
            for path in (target, self._receipt_path(name)):
                os.makedirs(os.path.dirname(path), exist_ok=True)
            if os.path.exists(target):
                check_replaceable(target, os.stat(target))

    def publish(self, name: str, draft: str, receipt: dict[str, Any]) -> None:
        target, hidden, source = self.target(name), self._hidden(name), receipt["input"]
        if self.is_in_the_way(name, source):
            raise OptionError(
                f"{target} was written by something else during the run; move it, and run again"
            )
        with self._naming_errors(target):
            was_hidden = self._is_output(hidden, name, source)
            inherit_permissions(
                draft, hidden if was_hidden and not os.path.exists(target) else target, target
            )
            # The receipt goes first and covers both files, so a run that is killed here can be taken up.
            state, receipt = _state(draft), receipt | {"job": self._job}
            self._save(receipt | {"output": state, "replaces": _state(target)}, self._receipt_path(name))
            os.replace(draft, target)
            if _state(target) != state:  # A mount of an object store renames by copying.
                self._save(receipt | {"output": _state(target)}, self._receipt_path(name))
            if was_hidden:
                os.unlink(hidden)

    def withdraw(self, name: str, source: str) -> None:
        """Hide the earlier output of a shard that has failed, or it would pass for this run's."""
        target = self.target(name)
        with self._naming_errors(target):
            os.stat(self.drafts)  # The lease must still stand.
            if self._is_output(target, name, source):
                os.replace(target, self._hidden(name))

    def _is_output(self, path: str, name: str, source: str) -> bool:
        receipt, state = self.receipt(name), _state(path)
        if state is None or (receipt.get("input"), receipt.get("job")) != (source, self._job):
            return False
        return state in (receipt.get("output"), receipt.get("replaces")) or state[0] == 0

    def _receipt_path(self, name: str) -> str:
        return os.path.join(self._records, "shards", name + ".json")

    def _hidden(self, name: str) -> str:
        return os.path.join(self.path, os.path.dirname(name), f".{os.path.basename(name)}.old")

    def _save(self, content: dict[str, Any], path: str) -> None:
        draft = new_path(self.drafts)
        with open(draft, "x", encoding="ascii") as file:
            file.write(json.dumps(content))
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)

    @contextmanager
    def _naming_errors(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, FileNotFoundError):
                check_lease(self.drafts)
            raise _file_error(error, f"cannot write {path}") from None


def check_lease(drafts: str) -> None:
    if not os.path.isdir(drafts):
        folder = os.path.normpath(os.path.join(drafts, "../../.."))
        raise OptionError(
            f"this run has lost its hold on {folder}: another run has taken over its outputs, "
            "or a worker cannot see the folder"
        )


@contextmanager
def _taking_turns(folder: str) -> Iterator[None]:
    """Runs that start together make their leases one by one. Failing that, each would give way."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        with suppress(OSError):  # Closing is not enough if another thread has forked.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


@contextmanager
def _holding(path: str) -> Iterator[None]:
    """The system releases this lock however the process ends."""
    _locks.add(descriptor := os.open(path, os.O_WRONLY | os.O_CREAT, 0o666))
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        _locks.remove(descriptor)
        os.close(descriptor)


def _is_held(path: str) -> bool | None:
    """None if the file system cannot tell."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError) or None
    return False


def _remove(lease: str) -> None:
    rmtree(lease, ignore_errors=True)
    # A late task may have added a draft. Once the folder is renamed, it finds none to write into.
    # Renaming is the last resort, as a mount of an object store may then lose track of the files.
    ended = lease.removesuffix(".done") + ".done"
    with suppress(OSError):
        os.rename(lease, ended)
        lease = ended
    rmtree(lease, ignore_errors=True)


def _loaded(path: str) -> dict[str, Any]:
    with suppress(OSError, ValueError), open(path, "rb") as file:
        if isinstance(content := json.load(file), dict):
            return content
    return {}


def _state(path: str) -> list[int] | None:
    with suppress(OSError):
        status = os.lstat(path)
        return [status.st_size, status.st_mtime_ns]
    return None


def input_version(path: str) -> list[int] | None:
    """Its size, its time, and a checksum of both ends, since archives give many files one time."""
    with suppress(OSError), open(path, "rb") as file:
        status, start = os.fstat(file.fileno()), file.read(_GLANCE_BYTES)
        file.seek(max(0, status.st_size - _GLANCE_BYTES))
        return [status.st_size, status.st_mtime_ns, zlib.crc32(start + file.read(_GLANCE_BYTES))]
    return None


def digest(*described: Any) -> str:
    """It differs between releases, whose outputs may."""
    return sha256(repr((__version__, described)).encode()).hexdigest()
