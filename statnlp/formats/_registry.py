"""Every model format: a file is read by its content, and written by --format or its name."""

import os
from dataclasses import replace
from io import BufferedReader

from statnlp.errors import FormatError, MemoryLimitError, OptionError, StatNLPError
from statnlp.formats._format import START_BYTES, Format, Loading, Saving
from statnlp.formats._metadata import SIDE_SUFFIX
from statnlp.formats.arpa._format import Arpa
from statnlp.formats.binary._compact_format import Compact
from statnlp.formats.binary._format import Binary
from statnlp.formats.kenlm._format import Kenlm, KenlmTrie
from statnlp.scorers._scorer import ModelData, ModelFile
from statnlp.storage._compression import COMPRESSED_SUFFIXES, is_compressed
from statnlp.storage._streams import PathLike, display_name, is_stream, open_input
from statnlp.text._corpus import check_encoding
from statnlp.text._table_output import FOREIGN_SUFFIXES

# ARPA comes last: it may start with anything, and its reader says what is wrong with any other file.
FORMATS: dict[str, Format] = {
    format.name: format for format in (Binary(), Compact(), Kenlm(), KenlmTrie(), Arpa())
}

# How names end, before any suffix of compression. Any other name gets statnlp's binary format.
_ARPA_NAMES = (".arpa", ".lm", ".kn", ".txt")
_KENLM_NAMES = (".klm", ".kenlm", ".binary", ".arpa.bin")
_FOREIGN_NAMES = (
    *FOREIGN_SUFFIXES,
    *(".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".onnx", ".gguf"),
    *(".fst", ".far", ".carpa", ".dmp", ".lm.bin", ".blm", ".scorer", ".nemo"),  # of speech recognisers
)

# For a file that was checked or written a moment ago, and whose tokenizer the caller has
KNOWN_FILE = Loading(verify=False, tokens_as_given=True)


def format_of(stream: BufferedReader) -> Format:
    start = stream.peek(START_BYTES)[:START_BYTES]
    return next(format for format in FORMATS.values() if format.sniff(start))


def read_model_file(path: PathLike, loading: Loading) -> ModelData:
    check_encoding(loading.encoding)
    with open_input(path) as stream:
        format = format_of(stream)
        if format.is_mapped and loading.workspace and loading.workspace.is_strict and not _can_map(path):
            raise MemoryLimitError(
                f"{display_name(path)} is {format.title} that is compressed or piped, so it would be read "
                "into memory whole; unpack it into a file first, or leave out -S/--memory (memory=)"
            )
        model = format.read(stream, path, loading)
    return replace(model, file=model.file and model.file._replace(sources=sources_of(path)))


def sources_of(path: PathLike) -> tuple[str, ...]:
    """The files that hold the model at `path`, which no output may replace."""
    return () if is_stream(path) else (os.path.abspath(path), os.path.realpath(path) + SIDE_SUFFIX)


def _can_map(path: PathLike) -> bool:
    if is_stream(path):
        return False
    with open(path, "rb") as file:
        return not is_compressed(file.read(START_BYTES))


def reopen(path: str, fingerprint: int, since: str) -> ModelData:
    """Map exactly the model that had this path and fingerprint. `since` says when that was."""
    with open_input(path) as stream:
        format = format_of(stream)
        model = format.read(stream, path, KNOWN_FILE) if format.is_mapped else None
    if model is None or model.file is None or model.file.fingerprint != fingerprint:
        raise FormatError(f"{path} has changed since {since}; load it again")
    return model


def is_in_place(file: ModelFile | None) -> bool:
    """Whether `reopen` would work, in this process."""
    try:
        return bool(file and file.path and reopen(file.path, file.fingerprint, "it was loaded"))
    except StatNLPError:
        return False


def output_format(path: str, saving: Saving) -> Format:
    """The format that was asked for, or else the one that the file's name promises."""
    name = _format_by_name(path, saving) if saving.format is None else saving.format
    if not isinstance(name, str) or name not in FORMATS:
        raise OptionError(f"format must be {' or '.join(map(repr, sorted(FORMATS)))}, not {name!r}")
    if isinstance(FORMATS[name], Kenlm) and path.lower().endswith(COMPRESSED_SUFFIXES):
        raise OptionError(
            f"KenLM cannot read a compressed binary file; leave out {os.path.splitext(path)[1]} from {path}"
        )
    return FORMATS[name]


def _format_by_name(path: str, saving: Saving) -> str:
    if path in ("-", "/dev/stdout") or _ending(path, _ARPA_NAMES):
        return "arpa"
    if _ending(path, _KENLM_NAMES):
        return "kenlm" if saving.bits is None else "kenlm-trie"
    refuse_foreign_name(path, "a model", "end the name in .slm, .arpa or .klm, or give --format (format=)")
    return "binary"


def refuse_foreign_name(path: PathLike, what: str, remedy: str) -> None:
    """Refuse to write a statnlp binary file under a name that promises another format."""
    if ending := _ending(path, (*_FOREIGN_NAMES, *_ARPA_NAMES, *_KENLM_NAMES)):
        raise OptionError(f"{os.fspath(path)}: statnlp cannot write {what} as {ending}; {remedy}")


def _ending(path: PathLike, endings: tuple[str, ...]) -> str | None:
    name = os.fspath(path).lower()
    name = os.path.splitext(name)[0] if name.endswith(COMPRESSED_SUFFIXES) else name
    return next((ending for ending in endings if name.endswith(ending)), None)
