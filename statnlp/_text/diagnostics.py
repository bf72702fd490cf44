"""`Diagnostics`: the one channel by which a task tells the user what was odd in the input."""

from dataclasses import dataclass, field
from typing import NamedTuple

from statnlp._core.words import WordIndex
from statnlp._text.blocks import Block
from statnlp._text.lint import lookalike_warning, sample_warnings
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import MISPLACED_MARKERS, WordTable
from statnlp.errors import InputError, _warn


class RecordCounts(NamedTuple):
    """How many records were sound, and how many were left out."""

    sound: int = 0
    skipped: int = 0
    first_error: InputError | None = None

    def plus(self, later: "RecordCounts") -> "RecordCounts":
        error = self.first_error or later.first_error
        return RecordCounts(self.sound + later.sound, self.skipped + later.skipped, error)


@dataclass
class Diagnostics:
    """Warnings, one of each kind, and a count of the records that were read.

    A task fills a `deferred` one and returns it. The caller merges that into its own, which warns at once.
    """

    deferred: bool = False
    warnings: dict[str, str] = field(default_factory=dict)  # the first message of each kind
    records: RecordCounts = field(default_factory=RecordCounts)

    def warn(self, kind: str, message: str, source: str = "") -> None:
        if kind not in self.warnings:
            self.warnings[kind] = f"{source}: {message}" if source else message
            if not self.deferred:
                _warn(self.warnings[kind])

    def count(self, records: RecordCounts) -> None:
        self.records = self.records.plus(records)

    def merge(self, other: "Diagnostics") -> None:
        for kind, message in other.warnings.items():
            self.warn(kind, message)
        self.count(other.records)

    def check_markers(self, misplaced: int, source: str = "") -> None:
        """Warn if any <s> or </s> stood inside a sentence."""
        if misplaced:
            self.warn("markers", MISPLACED_MARKERS, source)

    def check_words(
        self,
        non_ascii: bytes,
        tokenizer: Tokenizer,
        vocabulary: WordTable | None = None,
        index: WordIndex | None = None,
        source: str = "",
    ) -> None:
        """Warn if one of these words, one a line, will not match the word that it looks like."""
        is_due = non_ascii and "lookalike" not in self.warnings
        if is_due and (warning := lookalike_warning(non_ascii, tokenizer, vocabulary, index)):
            self.warn("lookalike", warning, source)

    def check_start(self, block: Block, tokenizer: Tokenizer) -> None:
        """If this block starts a training text, look for signs that the tokenizer will not find its words."""
        if block.first_line == 1 and block.is_text and block.starts_line and not block.tokenized:
            for kind, warning in sample_warnings(block.lines(Tokenizer()).text, tokenizer).items():
                self.warn(kind, warning, block.source)

    def refuse_if_none_sound(self) -> None:
        if self.records.skipped and not self.records.sound:
            raise InputError(f"no record can be read: {self.records.first_error}")

    def finish(self) -> None:
        """At the end of the input, say what was skipped, and give the warnings that were deferred."""
        self.refuse_if_none_sound()
        if skipped := self.records.skipped:
            records = f"{skipped:,} malformed record{'s' * (skipped > 1)}"
            self.warn("skipped", f"skipped {records}, the first at {self.records.first_error}")
        for message in self.warnings.values() if self.deferred else ():
            _warn(message)
