"""`Corpus`, and the meaning of every text argument."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from statnlp.errors import OptionError
from statnlp.storage._streams import PathLike
from statnlp.text._ids import IdArrays
from statnlp.text._reading import Reading
from statnlp.text._source import IdSource, OpenFileSource, SentenceSource, TextSource

_SUFFIX = re.compile(r"\.\w+")


class Corpus:
    """Text files, or folders of them, and how to read them. "-" is standard input.

    encoding: any Python codec. `errors="replace"` goes on past bytes that it cannot decode, and past NUL.
    field: the column or JSON field that holds each document, by default "text". "a.b" is b within a.
    format: "lines", "jsonl", "csv", "tsv" or "fasttext". By default a file's name tells. One whose name does
        not is JSON Lines if it starts so or `field` is given, and else lines. Parquet is always recognised.
    header: False for CSV or TSV without one. `field` is then a column's number, from 1.
    skip_malformed: leave out records that cannot be read, with one warning that counts them.
    """

    def __init__(
        self,
        *paths: PathLike,
        encoding: str = "utf-8",
        errors: str = "strict",
        field: str | int | None = None,
        format: str | None = None,
        header: bool = True,
        skip_malformed: bool = False,
    ) -> None:
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise OptionError(
                "Corpus takes one or more paths, as in Corpus('a.txt', 'b.txt') or Corpus(*paths)"
            )
        check_encoding(encoding)
        name = None if field is None else str(field)
        self._paths, self._reading = paths, Reading(encoding, errors, name, format, header, skip_malformed)

    @staticmethod
    def from_ids(ids: Any, offsets: Any, *, vocabulary: Sequence[str] | None = None) -> "Corpus":
        """Sentences of integer token ids: sentence i is `ids[offsets[i]:offsets[i + 1]]`. Nothing is copied.

        An id's word is `vocabulary[id]` if that is given, or else the piece of the model's subword tokenizer
        if it has one, or else the number itself, such as "17".
        """
        return _Ids(IdArrays.checked(ids, offsets, vocabulary))

    def __repr__(self) -> str:
        return f"Corpus({', '.join(repr(os.fspath(path)) for path in self._paths)})"

    def _source(self) -> TextSource:
        return TextSource(self._paths, self._reading)


class _Ids(Corpus):
    def __init__(self, arrays: IdArrays) -> None:
        self._arrays = arrays

    def __repr__(self) -> str:
        return f"<Corpus of {len(self._arrays.ids):,} token ids>"

    def _source(self) -> TextSource:
        return IdSource(self._arrays)


Text = PathLike | Corpus | Iterable[str | Sequence[str]] | Sequence[os.PathLike[str]]


def as_source(text: Text | TextSource, training: bool = False) -> TextSource:
    """A path is a file, a list of `Path`s is files, and any other iterable holds sentences."""
    if isinstance(text, TextSource):
        return text
    if isinstance(text, Corpus):
        return text._source()
    if isinstance(text, str | os.PathLike):
        return Corpus(text)._source()
    if isinstance(text, Mapping) or hasattr(text, "columns"):  # These iterate over their columns' names.
        raise OptionError(f"text is a {type(text).__name__}; give one of its columns, as in table['text']")
    if isinstance(text, bytes) or not isinstance(text, Iterable):
        raise OptionError(
            f"text must be a path, a Corpus or an iterable of sentences, not {type(text).__name__}"
        )
    if isinstance(text, np.ndarray):
        text = text.tolist()
    if isinstance(text, list | tuple) and text and isinstance(text[0], os.PathLike):
        return Corpus(*text)._source()
    refuse_file_names(text, training)
    return OpenFileSource(text) if hasattr(text, "readline") else SentenceSource(text)


def refuse_file_names(texts: object, training: bool = False) -> None:
    """Refuse a list of str that all name files with a suffix. For `training`, only the first need exist."""
    if not isinstance(texts, list | tuple) or not texts:
        return
    if all(
        isinstance(text, str)
        and _SUFFIX.fullmatch(os.path.splitext(text)[1])
        and (os.path.isfile(text) or (training and at and " " not in text))
        for at, text in enumerate(texts)
    ):
        raise OptionError(
            f"{texts[0]!r} names a file, but a str here is text; "
            "for files, pass statnlp.Corpus(*paths) or a list of pathlib.Path"
        )


def files_of(*texts: object) -> Iterator[PathLike]:
    """The files behind some arguments, each a path, a `Corpus`, a list of those, or anything else."""
    for text in texts:
        if isinstance(text, Corpus | TextSource):
            yield from as_source(text).paths
        elif isinstance(text, str | os.PathLike):
            yield text
        elif isinstance(text, list | tuple) and text and not isinstance(text[0], str | list | tuple):
            yield from files_of(*text)


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise OptionError(
            f"unknown encoding {encoding!r}; use a name such as utf-8, utf-16 or latin-1"
        ) from None
