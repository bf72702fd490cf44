"""An ARPA file's text, cut at its headings, and what may be wrong with it."""

import codecs
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from functools import reduce
from io import BufferedReader
from typing import NamedTuple

from statnlp._core.arpa import find_heading
from statnlp._core.words import count_line_ends
from statnlp._models.metadata import line_in
from statnlp._runtime.input import open_input, random_access
from statnlp._runtime.machine import claim
from statnlp._runtime.threads import tuning
from statnlp._runtime.workspace import Workspace
from statnlp._text.blocks import MAX_WORD_BYTES
from statnlp._text.files import InputSplits, is_utf8, utf8_reads, whole_lines
from statnlp._trie.trie import MAX_ORDER
from statnlp.errors import FormatError, InputError, StatNLPError

NAME_THE_ENCODING = "save it as UTF-8, or name its encoding with `load(encoding=...)`"
COPY_AGAIN = "copy or write it again"
_MAX_LINE_BYTES = (MAX_ORDER + 2) * MAX_WORD_BYTES
_LINE_COPIES = 8
_BOM = codecs.BOM_UTF8
_LINE = re.compile(rb"([^\r\n]*)(\r\n?|\n)?")

LONG_WORD = "a word is longer than the limit of 1 MiB; remove or split it"
_NUMBER = re.compile(rb"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
_OTHER_FILES = {
    rb"version https://git-lfs": "a Git LFS pointer, not the model itself; fetch it with `git lfs pull`",
    rb"\s*[iq]ARPA\s": "one of IRSTLM's own formats; turn it into ARPA with `compile-lm --text=yes`",
    rb"Trie Language Model|(\x11\0\0\0|\0\0\0\x11)Darpa Trigram LM": (
        "a CMU Sphinx binary; turn it into ARPA with `sphinx_lm_convert -i FILE -o model.arpa -ofmt arpa`"
    ),
    rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff": f"UTF-16 or UTF-32 text; {NAME_THE_ENCODING}",
}


class Run(NamedTuple):
    """Whole lines between two headings."""

    text: memoryview
    first_line: int


class _Lines(NamedTuple):
    text: memoryview
    run_size: int  # the bytes before the first heading
    run_lines: int

    @classmethod
    def of(cls, text: bytes | memoryview) -> "_Lines":
        text, size = memoryview(text), find_heading(text)
        return cls(text, size, count_line_ends(text[:size]))


_NO_LINES = _Lines(memoryview(b""), 0, 0)


class ArpaSource:
    """With a `workspace`, its threads read an uncompressed file ahead."""

    def __init__(
        self, stream: BufferedReader, name: str, encoding: str, workspace: Workspace | None = None
    ) -> None:
        if (kind := _other_file(stream.peek(64)[:64])) and ("UTF-16" not in kind or is_utf8(encoding)):
            raise FormatError(f"{name} is {kind}")
        self.name = name
        self.line = 1  # the number of the next line
        self.ends_within_line = False  # whether what was last read stops short of a line end
        size = tuning().arpa_block_bytes
        if workspace and is_utf8(encoding) and (read := random_access(stream, name)):
            self._blocks = self._read_ahead(read, size, workspace)
        else:
            self._blocks = self._whole_lines(
                utf8_reads(stream, name, size, encoding, "strict", NAME_THE_ENCODING), _BOM
            )
        self._rest = _NO_LINES
        self._failure: StatNLPError | None = None

    def preamble(self) -> Iterator[bytes]:
        """The text above the \\data\\ line, which is read too. A file without that line is refused."""
        is_blank, has_nul = True, False
        while True:
            for run in self.runs():
                yield (text := run.text.tobytes())
                is_blank, has_nul = is_blank and text.isspace(), has_nul or b"\0" in text
            if (heading := self.heading()) == b"\\data\\":
                return
            if heading is None:
                break
            yield heading + b"\n"
            is_blank = False
        if is_blank:
            raise FormatError(f"{self.name} is empty, where a model is needed; {COPY_AGAIN}")
        remedy = f"if it is UTF-16 text, {NAME_THE_ENCODING}" if has_nul else "train one from text"
        raise FormatError(
            f"{self.name} is not a model: it is no statnlp binary, and it lacks the \\data\\ line of an "
            f"ARPA file; {remedy}"
        )

    def metadata_line(self) -> bytes:
        """Read the preamble, and return its last line of `Metadata`, if it has one."""
        return reduce(lambda line, text: line_in(text) or line, self.preamble(), b"")

    def runs(self) -> Iterator[Run]:
        """The text up to the next heading, or to the end."""
        while (self._rest.text or self._refill()) and self._rest.run_size:
            line = self.line
            yield Run(self._take(self._rest.run_size, self._rest.run_lines), line)

    def heading(self) -> bytes | None:
        """The line at which `runs` stopped, or None at the end of the file."""
        if not self._rest.text:
            if self._failure:
                raise self._failure
            return None
        match = _LINE.match(self._rest.text)
        assert match
        self._take(match.end(), bool(match[2]))
        return match[1].strip(b" \t")

    def close(self) -> None:
        """Stop reading ahead, which must happen before the file is closed."""
        self._blocks.close()

    @property
    def last_line(self) -> int:
        return self.line - (not self.ends_within_line)

    def at(self, line: int, problem: str) -> str:
        return f"{self.name}, line {line}: {problem}"

    def error_at(self, line: int, problem: str) -> FormatError:
        return FormatError(self.at(line, problem))

    def _take(self, size: int, line_ends: int) -> memoryview:
        text, rest = self._rest.text[:size], self._rest.text[size:]
        self._rest = _Lines.of(rest) if rest else _NO_LINES
        self.line += line_ends
        self.ends_within_line = text[-1] not in b"\r\n"
        return text

    def _refill(self) -> bool:
        try:
            self._rest = next(self._blocks, _NO_LINES)
        except InputError as error:
            self._failure = FormatError(
                *error.args
            )  # It waits, so that an error in the earlier lines is told first.
        return bool(self._rest.text)

    def _read_ahead(
        self, read: Callable[[int, int], bytes], size: int, workspace: Workspace
    ) -> Generator[_Lines, None, None]:
        file = InputSplits(read, size, len(_BOM) * (read(0, len(_BOM)) == _BOM))
        yield from workspace.map(lambda *place: _Lines.of(read(*place)), file.places())
        yield from self._whole_lines(file.rest(), b"")

    def _whole_lines(self, reads: Iterator[bytes], bom: bytes) -> Generator[_Lines, None, None]:
        for text, _ in whole_lines(reads, self._check_long_line):
            yield _Lines.of(text.removeprefix(bom))
            bom = b""

    def _check_long_line(self, held: list[bytes]) -> None:
        if (size := sum(map(len, held))) > _MAX_LINE_BYTES:
            raise self.error_at(
                self.line, "this line is too long for an ARPA file, where a word has at most 1 MiB"
            )
        if size > MAX_WORD_BYTES:
            claim("ARPA line", _LINE_COPIES * size, f"line {self.line} of {self.name}")


def comments_in(path: str) -> bytes:
    """What an ARPA file has above its \\data\\ line, such as a licence, apart from its `Metadata`."""
    text = b""
    with (
        suppress(FormatError),
        open_input(path) as stream,
        closing(ArpaSource(stream, path, "utf-8")) as source,
    ):
        text = b"".join(source.preamble())
    kept = b"\n".join(line for line in text.splitlines() if not line_in(line)).strip()
    return kept and kept + b"\n"


def _other_file(start: bytes) -> str | None:
    """What a file is, if its first bytes show that it is not ARPA."""
    return next((kind for pattern, kind in _OTHER_FILES.items() if re.match(pattern, start)), None)


def quoted(text: bytes) -> str:
    shown = text[:200].decode(errors="replace")
    return repr(shown if len(shown) <= 50 else shown[:50] + "...").replace("\\\\", "\\")


def unsound_text(text: bytes) -> tuple[int, str] | None:
    """The position of the first byte that no word may hold, and why."""
    before, nul, _ = text.partition(b"\0")
    try:
        before.decode()
    except UnicodeDecodeError as error:
        return error.start, f"the byte 0x{text[error.start]:02X} is not valid UTF-8; {NAME_THE_ENCODING}"
    return (len(before), f"a NUL character shows that the file is damaged; {COPY_AGAIN}") if nul else None


def entry_problem(run: Run, order: int, kind: str, line: int, field: int) -> str:
    """The cause and the remedy, for the arguments of a BadEntry."""
    text = run.text.tobytes().splitlines()[line]
    fields = re.split(rb"[ \t]+", text.strip(b" \t"), maxsplit=order + 2)
    if kind == "long word":
        return LONG_WORD
    if unsound := unsound_text(text):
        return unsound[1]
    layout = f"a log probability, {order} word{'s' * (order > 1)} and perhaps a back-off weight"
    misshapen = f"{quoted(text)} is not a {order}-gram entry, which is {layout}; correct or remove the line"
    if kind == "fields":
        return misshapen
    value = fields[field]
    if kind == "unknown word":
        return f"the word {quoted(value)} is not among the 1-grams; add it there, or remove this entry"
    what = f"the {'back-off weight' if field else 'log probability'} {quoted(value)}"
    if b"nan" in value[:4].lower() and re.fullmatch(rb"[-+]?nan(\(\w*\))?", value, re.IGNORECASE):
        return f"{what} is not a number (NaN); estimate the model again"
    if _NUMBER.fullmatch(value):
        limit = "too large" if field else "above 0, which is a probability above 1"
        return f"{what} is {limit}; correct it, or estimate the model again"
    if _NUMBER.fullmatch(value.replace(b",", b".")):
        return f"{what} has a decimal comma; use a point, as a program does under LC_ALL=C"
    return misshapen
