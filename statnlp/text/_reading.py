"""How files are to be read, and what reading them brought to light."""

from dataclasses import dataclass, field
from typing import NamedTuple

from statnlp.errors import InputError, OptionError, _warn
from statnlp.storage._streams import PathLike
from statnlp.text._files import content_suffix

FORMATS = ("lines", "jsonl", "csv", "tsv", "fasttext")
SUFFIX_FORMATS = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".parq": "parquet",
    ".pq": "parquet",
}


def named_format(path: PathLike) -> str | None:
    """The format that a file's name promises."""
    return SUFFIX_FORMATS.get(content_suffix(path))


@dataclass(frozen=True)
class Reading:
    """The options of `Corpus`."""

    encoding: str = "utf-8"
    errors: str = "strict"
    field: str | None = None
    format: str | None = None
    header: bool = True
    skip_malformed: bool = False

    def __post_init__(self) -> None:
        if self.errors not in ("strict", "replace"):
            raise OptionError(f"errors must be 'strict' or 'replace', not {self.errors!r}")
        if self.format is not None and self.format not in FORMATS:
            raise OptionError(f"unknown format {self.format!r}; choose from {', '.join(FORMATS)}")

    @property
    def goes_by_name(self) -> bool:
        """Whether nothing was said of the files' layout."""
        return self.field is None and self.format is None and self.header

    @property
    def text_field(self) -> str:
        return "text" if self.field is None else str(self.field)


class Wanted(NamedTuple):
    """What is needed of each row besides its text."""

    columns: tuple[tuple[str, str], ...] = ()  # an option, such as "--label-field", and the column it names
    whole_rows: bool = False


class Tally(NamedTuple):
    """How many records were sound, and how many were left out."""

    sound: int = 0
    skipped: int = 0
    first_fault: InputError | None = None

    def plus(self, later: "Tally") -> "Tally":
        fault = self.first_fault or later.first_fault
        return Tally(self.sound + later.sound, self.skipped + later.skipped, fault)


@dataclass
class Notes:
    """What the user should hear of. A worker's notes are `deferred`, and the client takes them over."""

    deferred: bool = False
    warnings: dict[str, str] = field(default_factory=dict)  # the first message of each kind
    tally: Tally = field(default_factory=Tally)

    def warn(self, kind: str, message: str) -> None:
        """Warn once of each kind, however many shards there are."""
        if kind not in self.warnings:
            self.warnings[kind] = message
            if not self.deferred:
                _warn(message)

    def count(self, tally: Tally) -> None:
        self.tally = self.tally.plus(tally)

    def take_over(self, other: "Notes") -> None:
        for kind, message in other.warnings.items():
            self.warn(kind, message)
        self.count(other.tally)

    def refuse_if_none_sound(self) -> None:
        if self.tally.skipped and not self.tally.sound:
            raise InputError(f"no record can be read: {self.tally.first_fault}")

    def finish(self) -> None:
        """Say what was skipped."""
        self.refuse_if_none_sound()
        if skipped := self.tally.skipped:
            records = f"{skipped:,} malformed record{'s' * (skipped > 1)}"
            self.warn("skipped", f"skipped {records}, the first at {self.tally.first_fault}")
