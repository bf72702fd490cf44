"""`RowTask`: what a job on files must say about itself. `files` and `shards` do the rest."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from statnlp._runtime.workspace import Workspace
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.tables.rows import Rows
from statnlp._text.tables.writer import RowWriter


class NewRows(NamedTuple):
    """The rows of one output."""

    chosen: np.ndarray  # for each, the input row that it comes from
    columns: dict[str, Any]


class Processed(NamedTuple):
    """What a task made of one split."""

    rows: Rows
    outputs: list[NewRows]  # those kept and, if there is an output for them, those rejected
    diagnostics: Diagnostics  # with the count of the split's records
    tally: Counter[str]  # whatever the task counts, such as the rows "kept"


class RowTask(ABC):
    """Computes the new columns of a run of rows, and says which rows are kept. It never changes."""

    stage: str  # names the progress bar, and the kind of job in a receipt

    @property
    @abstractmethod
    def files(self) -> list[str]:
        """Those of its models, which no output may replace."""

    @abstractmethod
    def identity(self) -> Any:
        """All that decides an output's bytes, apart from the input. A receipt holds a digest of its repr."""

    @abstractmethod
    def shared(self, workspace: Workspace) -> "RowTask":
        """The same task, in a form that is cheap to send to the workspace's workers."""

    @abstractmethod
    def output_format(self, input_format: str, out: str) -> str:
        """As `RowWriter` names it, for an output of this name."""

    @abstractmethod
    def shard_format(self, input_format: str) -> str:
        """That of a file's output in a folder."""

    @abstractmethod
    def splits(self, corpus: TextSource, diagnostics: Diagnostics, workspace: Workspace) -> Iterator[Any]:
        """The input, as `shared_splits` gives it."""

    @abstractmethod
    def layout(
        self, first: Rows, corpus: TextSource, out: str, diagnostics: Diagnostics
    ) -> tuple[RowWriter, bool]:
        """How to write an input that starts with these rows, and whether a table gets a header."""

    @abstractmethod
    def process(self, split: Any, writer: RowWriter) -> Processed:
        """The work itself, on a thread or a worker. The new columns are in the order of `writer.added`."""

    def prepared(self, splits: Iterator[Any], first: Rows | None, writer: RowWriter) -> Iterable[Any]:
        """The splits, with whatever each needs of those before it."""
        return splits

    def mixes_formats(self, output_format: str) -> bool:
        """Whether files of different kinds may share an output of this format."""
        return False

    def writes_array(self, out: str, corpus: TextSource) -> bool:
        """Whether the records in an output of this name make one JSON array."""
        return False

    def check(self, tally: Counter[str], corpus: TextSource) -> None:  # noqa: B027
        """A last chance to refuse the input, before the output appears."""

    # Only a task that needs a first pass over all the files overrides the rest.

    def survey(self, corpus: TextSource, workspace: Workspace) -> Any:
        """What the first pass finds, as JSON can hold it, or None if there is no such pass."""
        return None

    def knowing(self, findings: Any) -> "RowTask":
        return self

    def for_file(self, name: str) -> "RowTask":
        """With no more than the work on that file needs."""
        return self

    def rank_of(self, name: str) -> float:
        """A file's place among the inputs, if its output depends on that."""
        return 0.0

    def findings_text(self) -> str:
        """The option that would give what the first pass found, if there is one."""
        return ""
