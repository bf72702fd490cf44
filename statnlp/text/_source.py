"""Where text comes from, and its blocks: what lies behind every text argument."""

import copy
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from statnlp._core.lines import spaced_returns
from statnlp.errors import InputError, _file_error
from statnlp.storage._compression import COMPRESSED_SUFFIXES
from statnlp.storage._streams import PathLike, display_name
from statnlp.text._blocks import Block, without_boms
from statnlp.text._files import Cutting
from statnlp.text._folders import shards_in
from statnlp.text._ids import IdArrays
from statnlp.text._pieces import file_format, file_pieces, prose_blocks, sound_blocks
from statnlp.text._reading import Notes, Reading, Wanted, named_format
from statnlp.text._records import Piece
from statnlp.text._sentences import sentence_blocks

_SENTENCE = re.compile(r"[^/. ]+ [^/.]+\.?")  # several words, with no folder or suffix
_SENTENCE_REMEDY = "a path is needed here, and in Python sentences go in a list"


class TextSource:
    """Files and how to read them. A folder stands for its files. Sources in memory have no `paths`."""

    warns_of_mistakes = True  # as `_mistakes` finds them

    def __init__(
        self, paths: Sequence[PathLike] = (), reading: Reading | None = None, alias: str | None = None
    ) -> None:
        self.reading = reading or Reading()
        self._alias = alias  # what messages call the one file, where a worker knows it by another path
        self.folders: dict[PathLike, str] = {}  # for each file that was found in a folder, that folder
        files: list[PathLike] = []
        for path in paths:
            if path == "-" or not os.path.isdir(path):
                files.append(path)
            elif shards := shards_in(os.fspath(path), self.reading.format):
                files += shards
                self.folders |= dict.fromkeys(shards, os.fspath(path))
            else:
                raise InputError(f"the folder {os.fspath(path)} holds no files")
        self.paths = tuple(files)

    @property
    def name(self) -> str:
        if not self.paths:
            return "the text"
        given = list(dict.fromkeys(self.folders.get(path, path) for path in self.paths))
        return ", ".join(map(display_name, given[:3])) + (", ..." if len(given) > 3 else "")

    def size(self) -> int | None:
        """The bytes of text, where that is known without reading. Refuses a missing file before any work."""
        sizes: list[int | None] = []
        for path in self.paths:
            try:
                status = None if path == "-" else os.stat(path)
            except OSError as error:
                remedy = _SENTENCE_REMEDY if type(path) is str and _SENTENCE.fullmatch(path) else ""
                raise _file_error(error, f"cannot read {os.fspath(path)[:200]}", remedy) from None
            is_plain = status and stat.S_ISREG(status.st_mode) and not str(path).endswith(COMPRESSED_SUFFIXES)
            is_text = is_plain and file_format(path, self.reading) in ("lines", "jsonl")
            sizes.append(status.st_size if status and is_text else None)
        return None if None in sizes else sum(filter(None, sizes))

    def with_paths(self, paths: Sequence[PathLike]) -> "TextSource":
        other = copy.copy(self)
        other.paths = tuple(paths)
        other.folders = {path: self.folders[path] for path in paths if path in self.folders}
        return other

    def with_reading(self, **options: Any) -> "TextSource":
        other = copy.copy(self)
        other.reading = replace(self.reading, **options)
        return other

    def as_word_list(self) -> "TextSource":
        """A list of words has no header, even if it is named like a table, and may look like counts."""
        is_list = self.paths and named_format(self.paths[0]) in (None, "csv", "tsv")
        return self.with_reading(format="lines") if is_list and self.reading.goes_by_name else self

    def blocks(self, cutting: Cutting, training: bool = False) -> Iterator[Block]:
        """The text alone."""
        notes = Notes()
        yield from sound_blocks(self.pieces(cutting, Wanted(), notes), self.reading, cutting, notes)
        notes.finish()

    def pieces(self, cutting: Cutting, wanted: Wanted, notes: Notes) -> Iterator[Piece]:
        """The text with what is `wanted` of its rows. Open each with `as_rows`, and count its tally."""
        for path in self.paths:
            yield from file_pieces(
                path, self._alias or display_name(path), self.reading, cutting, wanted, notes
            )


class SentenceSource(TextSource):
    def __init__(self, sentences: Iterable[Any]) -> None:
        super().__init__()
        self._sentences = sentences

    def size(self) -> int | None:
        return None

    def blocks(self, cutting: Cutting, training: bool = False) -> Iterator[Block]:
        return sentence_blocks(self._sentences, cutting.size, training)


class OpenFileSource(SentenceSource):
    """The lines of an open file are running text, as those of a named one are."""

    def blocks(self, cutting: Cutting, training: bool = False) -> Iterator[Block]:
        items = super().blocks(cutting, training)
        blocks = (
            Block(without_boms(spaced_returns(each.data)), self.name, each.first_line) for each in items
        )
        return prose_blocks(blocks, self.name)


class IdSource(TextSource):
    def __init__(self, arrays: IdArrays) -> None:
        super().__init__()
        self._arrays = arrays

    def size(self) -> int:
        return self._arrays.ids.nbytes

    def blocks(self, cutting: Cutting, training: bool = False) -> Iterator[Block]:
        return self._arrays.blocks(cutting)
