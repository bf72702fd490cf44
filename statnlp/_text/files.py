"""Text files as blocks of whole lines, and the options that say how to read and cut them."""

import codecs
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count, pairwise, takewhile
from math import inf
from typing import Any, BinaryIO, NamedTuple, TypeVar

from statnlp._core.words import count_line_ends, spaced_returns
from statnlp._runtime.container import MAGIC
from statnlp._runtime.input import (
    COMPRESSED_SUFFIXES,
    PathLike,
    Paused,
    arrivals,
    display_name,
    open_input,
    random_access,
    starts_with,
)
from statnlp._runtime.machine import claim
from statnlp._text.blocks import ENCODING_REMEDY, MAX_WORD_BYTES, Block, without_boms
from statnlp.errors import InputError, OptionError

TEXT_FORMATS = ("lines", "jsonl", "csv", "tsv", "fasttext")
_SUFFIX_FORMATS = {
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
# How the characters start that the words tokenizer also takes for spaces.
_OTHER_SPACE = rb"[\x1c-\x1f]|\xc2[\x85\xa0]|\xe1\x9a\x80|\xe2[\x80\x81]|\xe3\x80\x80|\xef\xbb\xbf"
# A gap between two words of a line, neither of them a sentence marker, even one that began before the data.
_INNER_GAP = re.compile(
    rb"(?s)(?<=.[^\s\0])(?<![sS]>)[ \t]+(?=[^\s\0<]|<[^\s/sS])(?=...)(?!%b)" % _OTHER_SPACE
)
_PARQUET_START = b"PAR1\x15"  # The magic number, and the first byte of a page or of the footer.
_WORKBOOK = "a workbook, as Excel and LibreOffice write; save the sheet as CSV"
_BINARY_STARTS = {
    re.escape(MAGIC): "a statnlp binary file, where text is needed",
    _PARQUET_START: "Parquet, which is read only from an uncompressed file, not a stream",
    rb"(?=PK\x03\x04).*?PK\x03\x04.{26}(xl/|mimetype.{0,99}opendocument\.spreadsheet)": _WORKBOOK,
    rb"PK\x03\x04": "a zip archive; unpack it, or compress the text as gz, bz2, xz or zst",
    rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "an Excel workbook or another Office file; save it as CSV or text",
}
_MOST_STRAY_RETURNS = 20  # in a first line; with more, they are taken to end lines
_LINE_FACTOR, _REWRITTEN_LINE_FACTOR = 10, 24  # bytes that tokenising holds for each one of a line
_LARGEST_READ = 1 << 22
_GLANCE_BYTES = 1 << 14

T = TypeVar("T")
Runner = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterator[Any]]  # as `Workspace.map`
FindCut = Callable[[bytes], tuple[int, bool]]  # as `cut_point`


@dataclass(frozen=True)
class ReadOptions:
    """The options of `Corpus`."""

    encoding: str = "utf-8"
    errors: str = "strict"
    field: str | None = None
    format: str | None = None
    header: bool = True
    skip_malformed: bool = False

    def __post_init__(self) -> None:
        check_encoding(self.encoding)
        if self.errors not in ("strict", "replace"):
            raise OptionError(f"`errors` must be 'strict' or 'replace', not {self.errors!r}")
        if self.format is not None and self.format not in TEXT_FORMATS:
            raise OptionError(f"unknown format {self.format!r}; choose from {', '.join(TEXT_FORMATS)}")

    @property
    def goes_by_name(self) -> bool:
        """Whether nothing was said of the files' layout."""
        return self.field is None and self.format is None and self.header

    @property
    def text_field(self) -> str:
        return "text" if self.field is None else str(self.field)


class Projection(NamedTuple):
    """What is needed of each row besides its text."""

    columns: tuple[tuple[str, str], ...] = ()  # an argument, such as "label_field", and the column it names
    whole_rows: bool = False


@dataclass(frozen=True)
class Splitting:
    """How to cut text into blocks."""

    size: int = 1 << 20  # about this many bytes a block
    within_lines: bool = False  # whether a longer line may be cut between words
    plain_words: bool = False  # whether a run without white space is one word, and so limited in length
    keeps_boms: bool = False  # whether a BOM at the start of any line but the first belongs to a word
    run_ahead: Runner | None = None  # reads an uncompressed file on threads; not with `keeps_boms`
    prompt: bool = False  # whether a block also ends where a pipe's writer pauses


def file_blocks(
    path: PathLike, splitting: Splitting, encoding: str = "utf-8", errors: str = "strict"
) -> Iterator[Block]:
    """A file's lines, whatever its name and its content suggest."""
    name = display_name(path)
    with open_text(path, name, splitting) as stream:
        reads = utf8_reads(stream, name, splitting.size, encoding, errors)
        read = random_access(stream, name) if is_utf8(encoding) else None
        yield from line_blocks(reads, read, Block(b"", name, errors=errors), splitting)


@contextmanager
def open_text(path: PathLike, name: str, splitting: Splitting) -> Iterator[BinaryIO]:
    """As `open_input`, but refuses the binary files that are given as text by mistake."""
    with open_input(path, by_line=splitting.prompt) as stream:
        start = stream.peek(_GLANCE_BYTES)
        for pattern, kind in _BINARY_STARTS.items():
            if re.match(pattern, start, re.DOTALL):
                raise InputError(f"{name} is {kind}")
        yield stream


def utf8_reads(
    stream: BinaryIO, name: str, size: int, encoding: str, errors: str, remedy: str = ENCODING_REMEDY
) -> Iterator[bytes]:
    if is_utf8(encoding):
        yield from arrivals(stream, size)
        return
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    line = 1
    for raw in chain(arrivals(stream, max(1, size // 2)), [b""]):
        state = decoder.getstate()
        try:
            data = decoder.decode(raw, final=not raw).encode(errors="surrogatepass")
        except UnicodeError as error:
            decoder.setstate(state)
            decoder.errors = "replace"
            if isinstance(error, UnicodeDecodeError) and error.start:
                sound = raw[: max(0, len(raw) - len(error.object) + error.start)]
                line += count_line_ends(decoder.decode(sound).encode(errors="replace"))
            reason = getattr(error, "reason", error)
            raise InputError(f"{name}, line {line}: not valid {encoding} ({reason}); {remedy}") from None
        line += count_line_ends(data)
        yield type(raw)(data)


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise OptionError(
            f"unknown encoding {encoding!r}; use a name such as utf-8, utf-16 or latin-1"
        ) from None


def line_blocks(
    reads: Iterator[bytes], read: Callable[[int, int], bytes] | None, like: Block, splitting: Splitting
) -> Iterator[Block]:
    """Blocks `like` this empty one. If the bytes of `reads` can be `read` by position, threads may do so."""
    line = 1
    if splitting.run_ahead and read and not has_cr_line_ends(InputSplits(read, _GLANCE_BYTES).rest()):
        splits = InputSplits(read, splitting.size)
        for data, line_ends in splitting.run_ahead(lambda *place: _counted(read(*place)), splits.places()):
            yield replace(like, data=data, first_line=line)
            line += line_ends
        reads = _spaced(splits.rest())
    else:
        reads = _with_one_line_end(reads, like.source)
    yield from cut_blocks(reads, replace(like, first_line=line), splitting)


def _counted(lines: bytes) -> tuple[bytes, int]:
    lines = without_boms(spaced_returns(lines))
    return lines, count_line_ends(lines)


def cut_blocks(
    reads: Iterator[bytes], like: Block, splitting: Splitting, find_cut: FindCut | None = None
) -> Iterator[Block]:
    """A stream as blocks `like` this empty one."""
    line, starts_line = like.first_line, True
    within_lines = splitting.within_lines and like.field is None
    find_cut = find_cut or partial(cut_point, within_lines=within_lines)

    def block(data: bytes, ends_line: bool = True) -> Block:
        pauses, data = isinstance(data, Paused), bytes(data)
        if splitting.keeps_boms:
            data = data.removeprefix(codecs.BOM_UTF8) if line == 1 else data
        elif starts_line:
            data = without_boms(data)
        return replace(
            like, data=data, first_line=line, starts_line=starts_line, ends_line=ends_line, pauses=pauses
        )

    def check(held: list[bytes]) -> None:
        claim_line(f"line {line} of {like.source}", sum(map(len, held)), splitting)
        # Neither error needs the rest of the line, which may never come.
        if b"\0" in held[-1]:
            if like.errors == "strict":
                block(b"".join(held)).checked()
        elif splitting.plain_words and like.field is None and _ends_in_long_word(held):
            raise block(b"".join(held)).long_word_error()

    for data, ends_line in whole_lines(_short_gaps(reads) if within_lines else reads, check, find_cut):
        ready = block(data, ends_line)
        line, starts_line = line + count_line_ends(ready.data), ends_line
        yield ready


def _ends_in_long_word(held: list[bytes]) -> bool:
    if sum(map(len, held)) <= MAX_WORD_BYTES:
        return False
    unspaced = takewhile(lambda data: not re.search(rb"[\s\0]", data), reversed(held))
    return sum(map(len, unspaced)) > MAX_WORD_BYTES


def _short_gaps(reads: Iterator[bytes]) -> Iterator[bytes]:
    """A gap between words means the same at any length, so reads that are all gap need not be held."""
    in_gap = False
    for data in reads:
        if not re.fullmatch(rb"[ \t]+", data):
            yield data
        elif not in_gap:
            yield data[:1]
        in_gap = data.endswith((b" ", b"\t"))


def claim_line(place: str, size: int, splitting: Splitting) -> None:
    """Claim the memory to tokenise `size` bytes that cannot be cut, and one more read."""
    if size > 2 * splitting.size:
        factor = _LINE_FACTOR if splitting.plain_words else _REWRITTEN_LINE_FACTOR
        claim("a long line", factor * (size + splitting.size), place)


def cut_point(data: bytes, within_lines: bool = False) -> tuple[int, bool]:
    """A late position at which to cut `data` (0 if there is none), and whether a line ends there."""
    # A CR at the very end may be half of a CRLF.
    cut = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
    if cut or not within_lines:
        return cut, True
    gap = _INNER_GAP.search(data, max(0, len(data) - 4096)) or _INNER_GAP.search(data)
    return gap.start() if gap else 0, False


def whole_lines(
    reads: Iterable[bytes],
    check: Callable[[list[bytes]], None],
    find_cut: FindCut = cut_point,
) -> Iterator[tuple[bytes, bool]]:
    """A stream cut anew where `find_cut` says: each run of bytes, and whether a line ends with it.

    While no cut comes, `check` sees the reads that are held, and may refuse so long a line.
    """
    held: list[bytes] = []
    for data in reads:
        cut, ends_line = find_cut(data)
        if cut:
            run, held = type(data)(b"".join([*held, memoryview(data)[:cut]])), [data[cut:]]
            yield run, ends_line
        else:
            held.append(data)
            check(held)
    if run := b"".join(held):
        held.clear()
        yield run, True


class InputSplits:
    """Divides a file of line feeds by position without reading it, by a glance at the end of each split."""

    def __init__(self, read: Callable[[int, int], bytes], size: int, position: int = 0) -> None:
        self._read, self._size, self._position = read, size, position

    def cuts(self, within_lines: bool = False, longest: float = inf) -> Iterator[tuple[int, bool]]:
        """Where each split but the last ends, and whether a line ends there. Stops at one above `longest`."""
        glance, length = min(self._size, _GLANCE_BYTES), self._size
        while length <= longest:
            start = self._position + length - glance
            if len(window := self._read(start, glance + 1)) <= glance:
                return
            cut, ends_line = cut_point(window[:-1].replace(b"\r", b" "), within_lines)
            # A gap at the window's very start may follow a marker that the window does not show whole.
            if cut > (0 if ends_line else len(b"</s>")):
                self._position, length = start + cut, self._size
                yield self._position, ends_line
            else:
                length += glance

    def places(self) -> Iterator[tuple[int, int]]:
        """The position and size of each split of whole lines, up to the last one, or to a very long line."""
        ends = chain([self._position], (end for end, _ in self.cuts(longest=2 * self._size)))
        return ((start, end - start) for start, end in pairwise(ends))

    def rest(self) -> Iterator[bytes]:
        """What follows the `places`, a read at a time."""
        return takewhile(bool, (self._read(at, self._size) for at in count(self._position, self._size)))


def has_cr_line_ends(reads: Iterable[bytes], is_table: bool = False) -> bool:
    """Whether CR alone ends this text's lines. In a file of line feeds, it is a space."""
    returns = held = 0
    start = b""
    for data in reads:
        line, feed, _ = data.partition(b"\n")
        start += line if is_table else b""
        returns += line.count(b"\r") if b"\r" in line else 0  # The search is much the faster.
        held += len(line) if returns or is_table else 0
        if feed:
            # In a table, this line feed may lie in a quoted cell, below a row that CR ended.
            is_in_cell = start.count(b'"') % 2 == 1 and b"\r" in b"".join(start.split(b'"')[::2])
            return returns > _MOST_STRAY_RETURNS or is_in_cell
        if returns > _MOST_STRAY_RETURNS or held > _LARGEST_READ:
            break
    return returns > 0


def _with_one_line_end(reads: Iterator[bytes], name: str) -> Iterator[bytes]:
    for data in reads:
        if b"\n" in data or b"\r" in data:
            has_returns, reads = looking_ahead(chain([data], reads), has_cr_line_ends)
            yield from cr_lines(reads, name) if has_returns else _spaced(reads)
            return
        yield data


def cr_lines(reads: Iterator[bytes], name: str, is_table: bool = False) -> Iterator[bytes]:
    """The reads of a file whose lines end in CR. A line feed may only end it, or lie in a quoted cell."""
    quotes, has_ended = 0, False
    for data in reads:
        for at, part in enumerate(data.split(b"\n")):
            has_ended |= at > 0 and quotes % 2 == 0
            if has_ended and part.strip():
                raise InputError(f"{name} mixes two line ends, CR alone and LF; save it with one of them")
            quotes += part.count(b'"') if is_table else 0
        yield data


def _spaced(reads: Iterator[bytes]) -> Iterator[bytes]:
    held = b""  # A CR at the very end may be half of a CRLF.
    for data in reads:
        text = held + data
        held = b"\r" * text.endswith(b"\r")
        yield type(data)(spaced_returns(text.removesuffix(held)))


def looking_ahead(reads: Iterator[bytes], look: Callable[[Iterator[bytes]], T]) -> tuple[T, Iterator[bytes]]:
    """What `look` makes of the first reads, and all of the reads again."""
    seen: list[bytes] = []

    def noted(data: bytes) -> bytes:
        seen.append(data)
        return data

    found = look(map(noted, reads))
    return found, chain((seen.pop(0) for _ in range(len(seen))), reads)


def content_suffix(path: PathLike) -> str:
    """The suffix that tells what a file holds: ".jsonl" for "a.JSONL.gz"."""
    stem, suffix = os.path.splitext(os.fspath(path).lower())
    return os.path.splitext(stem)[1] if suffix in COMPRESSED_SUFFIXES else suffix


def named_format(path: PathLike) -> str | None:
    """The format that a file's name promises."""
    return _SUFFIX_FORMATS.get(content_suffix(path))


def is_parquet(path: PathLike) -> bool:
    """By its name, or else by its first bytes. A pipe is left unread."""
    suffix = os.path.splitext(path)[1].lower()
    return _SUFFIX_FORMATS.get(suffix) == "parquet" or starts_with(path, _PARQUET_START)
