"""`Corpus`, and the meaning of every text argument."""

import copy
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from statnlp.errors import OptionError, _file_error, _warn
from statnlp.storage._streams import COMPRESSED_SUFFIXES, PathLike, display_name
from statnlp.text._blocks import Block
from statnlp.text._files import Cutting, content_suffix, file_blocks
from statnlp.text._ids import IdArrays
from statnlp.text._parquet import Rows, is_parquet, parquet_rows
from statnlp.text._sentences import sentence_blocks
from statnlp.text._tokenizer import Tokenizer

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
RECORD_START = re.compile(rb'\s*\{\s*"[^"\n]*"\s*:')
_ARPA_START = re.compile(rb"\s*\\data\\\s+ngram ")
_SENTENCE = re.compile(r"[^/. ]+ [^/.]+\.?")  # several words, with no folder or suffix
_SENTENCE_REMEDY = "a path is needed here, and in Python sentences go in a list"


class Corpus:
    """Text files and how to read them. "-" is standard input.

    `encoding` is any Python codec. `errors="replace"` goes on past bytes that it cannot decode, and past NUL.
    Files are JSON Lines if they are named .jsonl, .ndjson or .json or if `field` is given; `field`, by
    default "text", holds each record's document. In a Parquet file it names the column.
    """

    def __init__(
        self, *paths: PathLike, encoding: str = "utf-8", errors: str = "strict", field: str | None = None
    ) -> None:
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise OptionError(
                "Corpus takes one or more paths, as in Corpus('a.txt', 'b.txt') or Corpus(*paths)"
            )
        if errors not in ("strict", "replace"):
            raise OptionError(f"errors must be 'strict' or 'replace', not {errors!r}")
        check_encoding(encoding)
        self._paths, self._encoding, self._errors, self._field = paths, encoding, errors, field

    @staticmethod
    def from_ids(ids: Any, offsets: Any, *, vocabulary: Sequence[str] | None = None) -> "Corpus":
        """Sentences of integer token ids: sentence i is `ids[offsets[i]:offsets[i + 1]]`. Nothing is copied.

        An id's word is `vocabulary[id]` if that is given, or else the piece of the model's subword tokenizer
        if it has one, or else the number itself, such as "17".
        """
        return _Ids(IdArrays.checked(ids, offsets, vocabulary))

    def __repr__(self) -> str:
        return f"Corpus({', '.join(repr(os.fspath(path)) for path in self._paths)})"

    @property
    def _name(self) -> str:
        return ", ".join(map(display_name, self._paths[:3])) + (", ..." if len(self._paths) > 3 else "")

    def _size(self) -> int | None:
        """The bytes of text, where that is known without reading. Refuses a missing file before any work."""
        sizes: list[int | None] = []
        for path in self._paths:
            try:
                status = None if path == "-" else os.stat(path)
            except OSError as error:
                remedy = _SENTENCE_REMEDY if type(path) is str and _SENTENCE.fullmatch(path) else ""
                raise _file_error(error, f"cannot read {os.fspath(path)[:200]}", remedy) from None
            is_plain = status and stat.S_ISREG(status.st_mode) and not str(path).endswith(COMPRESSED_SUFFIXES)
            sizes.append(status.st_size if status and is_plain and not is_parquet(path) else None)
        return None if None in sizes else sum(filter(None, sizes))

    def _warns_of_lookalikes(self, tokenizer: Tokenizer) -> bool:
        return tokenizer.name == "whitespace"

    def _with_paths(self, paths: Sequence[PathLike]) -> "Corpus":
        other = copy.copy(self)
        other._paths = tuple(paths)
        return other

    def _field_of(self, path: PathLike) -> str | None:
        return "text" if self._field is None and content_suffix(path) in JSON_SUFFIXES else self._field

    def _blocks(self, cutting: Cutting, training: bool = False) -> Iterator[Block]:
        for path in self._paths:
            if is_parquet(path):
                yield from (rows.block()[0] for rows in self._rows(path, cutting.size, all_columns=False))
                continue
            blocks = file_blocks(path, cutting, self._encoding, self._errors, self._field_of(path))
            for number, block in enumerate(blocks):
                if number == 0 and block.field is None:
                    _warn_unless_plain(block)
                yield block

    def _rows(self, path: PathLike, size: int, all_columns: bool) -> Iterator[Rows]:
        return parquet_rows(
            path, "text" if self._field is None else self._field, self._errors, size, all_columns
        )


class _Sentences(Corpus):
    """Sentences in memory."""

    def __init__(self, sentences: Iterable[Any]) -> None:
        self._sentences = sentences
        self._paths = ()

    def __repr__(self) -> str:
        return "<Corpus of sentences>"

    @property
    def _name(self) -> str:
        return "the text"

    def _size(self) -> int | None:
        return None

    def _blocks(self, cutting: Cutting, training: bool = False) -> Iterator[Block]:
        return sentence_blocks(self._sentences, cutting.size, training)


class _Ids(_Sentences):
    """Sentences of token ids."""

    def __init__(self, arrays: IdArrays) -> None:
        self._arrays = arrays
        self._paths = ()

    def __repr__(self) -> str:
        return f"<Corpus of {len(self._arrays.ids):,} token ids>"

    def _size(self) -> int:
        return self._arrays.ids.nbytes

    def _blocks(self, cutting: Cutting, training: bool = False) -> Iterator[Block]:
        return self._arrays.blocks(cutting)


Text = PathLike | Corpus | Iterable[str | Sequence[str]] | Sequence[os.PathLike[str]]


def as_corpus(text: Text, training: bool = False) -> Corpus:
    """A path is a file, a list of `Path`s is files, and any other iterable holds sentences."""
    if isinstance(text, Corpus):
        return text
    if isinstance(text, str | os.PathLike):
        return Corpus(text)
    if isinstance(text, Mapping) or hasattr(text, "columns"):  # These iterate over their columns' names.
        raise OptionError(f"text is a {type(text).__name__}; give one of its columns, as in table['text']")
    if isinstance(text, bytes) or not isinstance(text, Iterable):
        raise OptionError(
            f"text must be a path, a Corpus or an iterable of sentences, not {type(text).__name__}"
        )
    if isinstance(text, np.ndarray):
        text = text.tolist()
    if isinstance(text, list | tuple) and text:
        if isinstance(text[0], os.PathLike):
            return Corpus(*text)
        if training and all(isinstance(item, str) and os.path.isfile(item) for item in text):
            raise OptionError(
                "these strings all name files, but a list of str holds sentences; "
                "pass statnlp.Corpus(*paths) or a list of pathlib.Path"
            )
        if training and isinstance(text[0], str) and "." in text[0] and os.path.isfile(text[0]):
            _warn(f"{text[0]!r} names a file, but a list of str holds sentences; pass statnlp.Corpus(*paths)")
    return _Sentences(text)


def files_of(*texts: object) -> Iterator[PathLike]:
    """The files behind some arguments, each a path, a `Corpus`, a list of those, or anything else."""
    for text in texts:
        if isinstance(text, Corpus):
            yield from text._paths
        elif isinstance(text, str | os.PathLike):
            yield text
        elif isinstance(text, list | tuple) and text and not isinstance(text[0], str | list | tuple):
            yield from files_of(*text)


def _warn_unless_plain(first: Block) -> None:
    if RECORD_START.match(first.data):
        _warn(f"{first.source} starts like JSON Lines but is read as plain text; give --field text")
    elif _ARPA_START.match(first.data):
        _warn(f"{first.source} is an ARPA model but is read as text; 'statnlp convert' changes its format")


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise OptionError(
            f"unknown encoding {encoding!r}; use a name such as utf-8, utf-16 or latin-1"
        ) from None
