"""Saving counts, as binary or as text."""

import os

from statnlp._checks import whole_number
from statnlp.counts._data import CountData
from statnlp.counts._text_writer import write_text_counts
from statnlp.errors import OptionError
from statnlp.formats._metadata import Metadata, OutputWithSideFile
from statnlp.formats._registry import refuse_foreign_name
from statnlp.formats.binary._tries import write_counts
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace
from statnlp.text._files import content_suffix

FORMATS = ("binary", "text")


class CountsOutput(OutputWithSideFile):
    """A file of counts. Without a `format`, its name chooses one."""

    def __init__(self, path: PathLike, format: str | None = None, least_count: int | None = None) -> None:
        if format not in (None, *FORMATS):
            raise OptionError(f"the format of counts must be binary or text, not {format!r}")
        self._is_text = format == "text" or (format is None and content_suffix(path) in (".txt", ".tsv"))
        if format is None and not self._is_text:
            refuse_foreign_name(path, "counts", "end the name in .counts, or in .txt or .tsv for text")
        if least_count is not None and not self._is_text:
            raise OptionError(
                f"--least-count (least_count=) applies to text, but {os.fspath(path)} would be binary; "
                "end its name in .txt, or give --format text"
            )
        self._least_count = 1 if least_count is None else whole_number("least_count", least_count, 1)
        super().__init__(path)

    @classmethod
    def if_named(
        cls, out: PathLike | None, format: str | None, least_count: int | None
    ) -> "CountsOutput | None":
        if out is None and (format, least_count) != (None, None):
            option = "least_count" if format is None else "format"
            raise OptionError(f"{option} applies to a saved file; give out too")
        return None if out is None else cls(out, format, least_count)

    def save(self, counts: CountData, workspace: Workspace) -> None:
        if self._is_text:
            self.metadata = Metadata(counts.tokenizer)
            write_text_counts(self, counts.trie, workspace, least_count=min(self._least_count, 2**63))
        else:
            with workspace.progress.stage("Writing"):
                write_counts(self, counts.trie, counts.tokenizer)
