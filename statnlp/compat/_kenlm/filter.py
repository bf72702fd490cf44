"""The stand-in for KenLM's filter. It copies lines as they are, and holds only the lists of words."""

import argparse
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, nullcontext, suppress
from io import BufferedReader
from typing import IO, Any

import numpy as np

from statnlp._core.words import WordIndex, Words, WordSet, WordTooLong
from statnlp._models.arpa.source import COPY_AGAIN, LONG_WORD, ArpaSource, Run, quoted
from statnlp._models.files import format_of
from statnlp._models.metadata import metadata_in
from statnlp._runtime.input import display_name, open_input
from statnlp._runtime.output import Output, refuse_overwriting
from statnlp._runtime.spilling import default_temp_dir
from statnlp._trie.trie import MAX_ORDER
from statnlp.compat._kenlm.arguments import unsigned
from statnlp.compat._stand_in import Parser, StandIn
from statnlp.errors import FormatError, InputError

_USAGE = "MODE [context] [arpa|raw] [threads:N] [batch_size:N] ([model:]ARPA | vocab:WORDS) OUT"
_DESCRIPTION = """\
Stand in for KenLM's filter: keep the n-grams whose words are all listed, or shaped like <s>.
One input is a file, and the other is standard input. Nothing is normalised again.

  single    All the words are one list.
  union     Each line is a list. Keep what any one of them allows.
  multiple  Each line is a list, and has an output of its own: OUT0, OUT1 and so on.
  copy      Keep everything.
  context   The last word of an n-gram need not be listed.
  raw       The model is lines of words, each with anything after a tab, such as counts.

Example:
  statnlp filter single model:model.arpa small.arpa < words.txt"""
_MODES = ("single", "union", "multiple", "copy")
_TAG = re.compile(rb"<(?<!\S<)\S*>(?!\S)")
_ANY = 1  # the id of a word that every list allows. 0 is that of a word that none has.
_STEP = 1 << 20  # bytes to read, or pairs of an n-gram and a list to try, at once


class _FilterParser(Parser):
    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        if args in (["-h"], ["--help"]):
            return super().parse_args(args)
        flags = argparse.Namespace(mode=None, format="arpa", context="context" in args[:-2])
        for word in args[:-2]:
            if word in _MODES:
                flags.mode = word
            elif word in ("arpa", "raw"):
                flags.format = word
            elif word != "context" and not _is_tuning(word):
                self.error(f"{word!r} is not supported")
        if flags.mode is None:
            self.error(f"write a mode ({', '.join(_MODES)}), then the input file, then the output")
        kind, colon, path = args[-2].partition(":")
        if colon and kind not in ("model", "vocab"):
            self.error(f"write model: or vocab: before {args[-2]}")
        flags.model, flags.words = (
            ("-", path) if colon and kind == "vocab" else (path if colon else kind, "-")
        )
        flags.out = args[-1]
        if flags.model == flags.words and flags.mode != "copy":
            self.error("only one of the inputs can be standard input")
        return flags


def _is_tuning(word: str) -> bool:
    name, _, number = word.partition(":")
    try:
        return name in ("threads", "batch_size") and unsigned(number) > 0
    except ValueError:
        return False


class _Lists:
    """Which lists hold each word: `pairs` has word * `count` + list, sorted."""

    def __init__(self, path: str, by_line: bool) -> None:
        self._words = WordSet()
        self._words.scan(b"<> <s>")
        found, self.filled = [np.empty((2, 0), np.int64)], 0
        with open_input(path) as stream:
            while lines := stream.readlines(_STEP):
                text = b"".join(lines).removeprefix(b"\xef\xbb\xbf").replace(b"\r", b" ") + b"\n"
                try:
                    ids, ends = self._words.scan(text)
                except WordTooLong:
                    raise InputError(f"{display_name(path)}: {LONG_WORD}") from None
                if by_line:
                    lengths = np.diff(np.unique(np.append(0, ends)))  # A blank line is no list.
                    found.append(np.stack([ids, self.filled + np.arange(len(lengths)).repeat(lengths)]))
                    self.filled += len(lengths)
        self.count = max(1, self.filled)
        words, lists = np.concatenate(found, axis=1)
        self._pairs = np.union1d(words * self.count + lists, _ANY * self.count + np.arange(self.count))
        self._starts = self._pairs.searchsorted(np.arange(len(self._words) + 1) * self.count)
        self._ids = np.arange(len(self._words))
        self.index = WordIndex(self._words.words())

    def allow_tags(self, text: bytes) -> None:
        tags = self._words.scan(b" ".join(set(_TAG.findall(text))))[0]
        if new := len(self._words) - len(self._ids):
            self._ids, self.index = np.append(self._ids, np.full(new, _ANY)), WordIndex(self._words.words())
        self._ids[tags[tags > 0]] = _ANY

    def allowed(self, ngrams: np.ndarray, by_each: bool) -> Iterator[tuple[int, np.ndarray]]:
        """Each list and the rows of `ngrams` that it allows; or else 0 and the rows that any list allows."""
        rows = np.flatnonzero(ngrams.all(axis=1))
        if self.count > 1:
            found = np.unique(np.concatenate([rows[:0], *self._matches(self._ids[ngrams], rows, by_each)]))
            lists, rows = np.divmod(found, len(ngrams))
            if by_each:
                numbers, starts = np.unique(lists, return_index=True)
                yield from zip(numbers.tolist(), np.split(rows, starts[1:]), strict=False)
                return
        yield 0, np.unique(rows) if self.count > 1 else rows

    def _matches(self, ngrams: np.ndarray, rows: np.ndarray, by_each: bool) -> Iterator[np.ndarray]:
        """list * len(ngrams) + row. It tries the lists of each row's rarest word, ever more at a time."""
        sizes = self._starts[ngrams + 1] - self._starts[ngrams]
        rarest = np.take_along_axis(ngrams, sizes.argmin(axis=1)[:, None], 1)
        first, stop, tried = self._starts[rarest], self._starts[rarest + 1], 0
        while len(rows):
            width = max(1, min(tried, _STEP // len(rows)))
            lists = (
                self._pairs[np.minimum(first[rows] + tried + np.arange(width), stop[rows] - 1)] % self.count
            )
            holds = np.ones(lists.shape, bool)
            for words in ngrams[rows].T:
                wanted = words[:, None] * self.count + lists
                holds &= self._pairs.take(self._pairs.searchsorted(wanted), mode="clip") == wanted
            yield (lists * len(ngrams) + rows[:, None])[holds]
            tried += width
            rows = rows[(tried < (stop - first)[rows, 0]) & (by_each | ~holds.any(axis=1))]


class _Filter:
    """The lines that pass wait in `spool`, since each output's header must count them."""

    def __init__(self, flags: argparse.Namespace, spool: IO[bytes]) -> None:
        self._flags, self._spool, self._name = flags, spool, display_name(flags.model)
        self._lists = None if flags.mode == "copy" else _Lists(flags.words, flags.mode != "single")
        self._comment = b""  # the line that names the tokenizer
        self._promised: list[int] = []
        # For each output and order: the position, the size and the number of lines of each piece of the spool
        self._kept: dict[tuple[int, int], list[tuple[int, int, int]]] = defaultdict(list)
        self.paths = [flags.out]
        if self._lists and flags.mode == "multiple":
            self.paths = [f"{flags.out}{number}" for number in range(self._lists.filled)]

    def read_raw(self, stream: IO[bytes]) -> None:
        while lines := stream.readlines(_STEP):
            text = _with_line_feeds(b"".join(lines))
            words = re.sub(rb"\t.*", b"", text)
            if self._lists:
                self._lists.allow_tags(words)
            ids, ends = self._scan(words)
            lengths = np.diff(ends, prepend=0)
            if lengths.max() > MAX_ORDER:
                raise FormatError(f"{self._name} has a line of more than {MAX_ORDER} words before any tab")
            places = np.arange(max(1, lengths.max()))
            ngrams = np.append(ids, _ANY).take((ends - lengths)[:, None] + places, mode="clip")
            ngrams[places >= lengths[:, None] - self._flags.context] = _ANY
            self._keep(text, np.arange(len(ends)), ngrams, 0)

    def read_arpa(self, stream: BufferedReader) -> None:
        if format_of(stream).name != "arpa":
            raise FormatError(f"{self._name} is not an ARPA file; 'statnlp convert' makes one of a model")
        source = ArpaSource(stream, self._name, "utf-8")
        self._comment = source.metadata_line()
        header = b"".join(run.text for run in source.runs())
        self._promised = list(map(int, re.findall(rb"=\s*(\d{1,30})", header)))
        for order, expected in enumerate(self._promised, 1):
            _expect(source, b"\\%d-grams:" % order)
            runs = list(source.runs()) if order == 1 else source.runs()
            if order == 1 and self._lists:
                self._lists.allow_tags(b"".join(run.text for run in runs))
            if (count := sum(self._read_entries(source, run, order) for run in runs)) != expected:
                problem = f"there are {count:,} {order}-grams, and the header promises {expected:,}"
                raise source.error_at(source.last_line, f"{problem}; {COPY_AGAIN}")
        _expect(source, b"\\end\\")

    def write(self, number: int, output: Output) -> None:
        if self._flags.format == "raw":
            return self._copy(number, 0, output)
        orders = range(1, len(self._promised) + 1)
        counts = [sum(lines for *_, lines in self._kept[number, order]) for order in orders]
        comment = self._comment
        with suppress(FormatError):  # One that cannot be read is copied as it is.
            comment = metadata_in(comment, self._flags.model).line(output.path)
        output.write(comment + _header(counts).ljust(len(_header(self._promised)), b"\n"))  # KenLM's padding
        for order in orders:
            output.write(b"\\%d-grams:\n" % order)
            self._copy(number, order, output)
            output.write(b"\n")
        output.write(b"\\end\\\n")

    def _read_entries(self, source: ArpaSource, run: Run, order: int) -> int:
        text = _with_line_feeds(bytes(run.text))
        ids, ends = self._scan(text)
        fields = np.diff(ends, prepend=0)
        if len(short := np.flatnonzero((fields > 0) & (fields <= order))):
            line = run.first_line + int(short[0])
            raise source.error_at(line, f"this is not a {order}-gram entry; {COPY_AGAIN}")
        lines = np.flatnonzero(fields)
        ngrams = ids[(ends - fields)[lines, None] + np.arange(1, order + 1)]
        if self._flags.context:
            ngrams[:, -1] = _ANY
        self._keep(text, lines, ngrams, order)
        return len(lines)

    def _scan(self, text: bytes) -> tuple[np.ndarray, np.ndarray]:
        """The ids of the fields, and where each line's end. VT and FF do not end a word of a model."""
        text = text.replace(b"\v", b"\1").replace(b"\f", b"\1")
        try:
            return self._lists.index.scan(text)[:2] if self._lists else WordSet().scan(text)
        except WordTooLong:
            raise FormatError(f"{self._name}: {LONG_WORD}") from None

    def _keep(self, text: bytes, lines: np.ndarray, ngrams: np.ndarray, order: int) -> None:
        """`ngrams` has the word ids of each of these `lines` of the text."""
        entries = Words(text)
        allowed: Iterable[tuple[int, np.ndarray]] = [(0, np.arange(len(lines)))]
        if self._lists:
            allowed = self._lists.allowed(ngrams, by_each=self._flags.mode == "multiple")
        for number, rows in allowed:
            piece = entries.take(lines[rows].astype(np.uint32)).text
            self._kept[number, order].append((self._spool.tell(), len(piece), len(rows)))
            self._spool.write(piece.data)

    def _copy(self, number: int, order: int, output: Output) -> None:
        for position, size, _ in self._kept[number, order]:
            self._spool.seek(position)
            output.write(self._spool.read(size))


def _with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n").removesuffix(b"\n") + b"\n"


def _header(counts: list[int]) -> bytes:
    return b"\n\\data\\\n" + b"".join(b"ngram %d=%d\n" % pair for pair in enumerate(counts, 1)) + b"\n"


def _expect(source: ArpaSource, heading: bytes) -> None:
    if source.heading() != heading:
        raise source.error_at(source.last_line, f"{quoted(heading)} should come here; {COPY_AGAIN}")


def _run(parser: Parser, flags: argparse.Namespace) -> None:
    with tempfile.TemporaryFile(dir=default_temp_dir()) as spool, ExitStack() as first:
        kept = _Filter(flags, spool)
        for path in kept.paths:
            refuse_overwriting(path, [flags.model, flags.words], "output")
        # One output is opened at once, so that a bad path is refused before the work.
        opened = [first.enter_context(Output(path)) for path in kept.paths[:1]]
        with open_input(flags.model) as stream:
            (kept.read_raw if flags.format == "raw" else kept.read_arpa)(stream)
        for number, path in enumerate(kept.paths):
            with Output(path) if number else nullcontext(opened[0]) as output:
                kept.write(number, output)


command = StandIn("filter", lambda: _FilterParser("filter", _USAGE, _DESCRIPTION), _run)
