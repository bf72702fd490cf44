"""Blocks: runs of text that are checked and tokenised independently of each other."""

import codecs
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.text import Records, first_unreadable, has_leading_bom, read_records
from statnlp._core.words import (
    WordIndex,
    WordSet,
    WordTooLong,
    count_line_ends,
    frame_sentences,
    lines_before,
    pack_lines,
    sentence_a_line,
)
from statnlp._text.tokenizer import BUILT_IN, Tokenizer
from statnlp.errors import InputError

ABSENT = object()  # the value of a field that a record lacks
MAX_WORD_BYTES = 1 << 20
LONG_WORD = re.compile(rb"(?<!\S)\S{%d,}" % (MAX_WORD_BYTES + 1))
ENCODING_REMEDY = 'save it as UTF-8, or name its encoding with `encoding`, or go on with `errors="replace"`'
_FIELD_REMEDY = "remove such records, or choose another with `field`"
_BOM = codecs.BOM_UTF8
_UNSOUND = re.compile(r"[\0\ud800-\udfff]")
_SEPARATOR = re.compile(r"[ \t-\r]")
_OTHER_SEPARATOR = re.compile(r"[\t-\r]")


class Lines(NamedTuple):
    """Valid UTF-8 whose tokens are separated by white space."""

    text: bytes
    item_ends: np.ndarray | None  # the lines up to the end of each document; None if each line is one


class Scanned(NamedTuple):
    """Lines as the ids of a model's words."""

    ids: np.ndarray
    line_ends: np.ndarray  # the words up to the end of each line
    non_ascii: bytes  # the unknown words that are not ASCII
    item_ends: np.ndarray | None


class Encoded(NamedTuple):
    tokens: np.ndarray  # its sentences with their markers
    misplaced: int  # markers that stood inside a sentence


@dataclass
class Block:
    """Lines of a file, or items (sentences in memory, or the documents of rows) that are joined as lines."""

    data: bytes
    source: str  # a file's name, or "" for sentences in memory
    first_line: int = 1  # or the number of the first item
    errors: str = "strict"  # or "replace"; or "checked" where the data is known to be UTF-8 without NUL
    field: str | None = None  # set if the lines are JSON records
    item_bytes: np.ndarray | None = None  # where each item in memory, or each row of a table, ends
    tokenized: bool = False
    starts_line: bool = True
    ends_line: bool = True
    _: KW_ONLY
    item_lines: np.ndarray | None = None  # for each item, the lines between `first_line` and its own
    unit: str = "line"  # what messages call the things that `first_line` counts
    pauses: bool = False  # whether a pipe's writer paused after it, so that it is due before the next is read
    overlap: bytes = b""  # the end of the text before it, tokenised, for a model that looks back so far

    is_text = True  # False where `scan` and `encode` have no need of `lines`

    def load(self) -> "Block":
        """The block itself. Workers are sent references to blocks, which have this method too."""
        return self

    def lines(self, tokenizer: Tokenizer) -> Lines:
        if self.field is not None:
            return self.documents(self.records()[1]).lines(tokenizer)
        if tokenizer.joins_lines and self.item_bytes is not None:
            self = replace(self, data=_one_line_each(self.data, self.item_bytes))
        text, item_ends = self.checked(), _item_ends(self.data, self.item_bytes)
        if self.source and self.item_bytes is not None:
            text = without_boms(text)
        if not tokenizer.joins_lines and (sentences := sentence_a_line(text)) is not text:
            ends = np.cumsum([len(line) for line in text.splitlines(keepends=True)])
            is_unended = text[-1:] not in b"\r\n"
            before = lines_before(sentences, ends)
            before[-1] += is_unended
            text, item_ends = sentences, before if item_ends is None else before[item_ends - 1]
        if not self.tokenized:
            return Lines(tokenizer.rewrite(text, self.starts_line), item_ends)
        if tokenizer.name not in BUILT_IN:  # Pieces such as <0x0A> and Ġ have their own letter case.
            return Lines(tokenizer.respell_unk(text), item_ends)
        spelling = Tokenizer(lowercase=tokenizer.lowercase, unk=tokenizer.unk, fold=tokenizer.fold)
        return Lines(spelling.rewrite(text), item_ends)

    def items(self) -> list[str]:
        """The documents of a file's rows or records."""
        text, ends = self.data, [0, *self.item_bytes.tolist()]  # type: ignore[union-attr]
        items = [text[start : end - 1] for start, end in pairwise(ends)]
        if self.checked() != text:
            items = [replace(self, data=item).checked() for item in items]
        return list(map(bytes.decode, map(without_boms, items) if _BOM in text else items))

    def documents(self, records: Records) -> "Block":
        """The block of the documents that `records` found in this one."""
        ends, lines = (np.ascontiguousarray(records.places[name]) for name in ("text_end", "line"))
        return replace(
            self, data=records.documents, field=None, item_bytes=ends, item_lines=lines, errors="checked"
        )

    def records(self, skip_malformed: bool = False, reserved: Sequence[bytes] = ()) -> tuple[bytes, Records]:
        """The data as JSON Lines, and what it holds. `reserved` lists keys to look out for."""
        text = self.checked() if self.errors == "replace" else self.data
        field = (self.field or "").encode(errors="surrogatepass")
        # What Python could not parse later has to be left out now.
        records = read_records(text, field, reserved, self.errors == "replace", skip_malformed)
        if records.malformed and not skip_malformed:
            raise malformed(self.record_error(text, records))
        return text, records

    def record_error(self, text: bytes, records: Records) -> InputError:
        """What is wrong with the first malformed record."""
        lines_above, start, end = records.first_malformed
        if unreadable := _first_unreadable(text[start:end], is_file=True):
            return self.line_error(lines_above, unreadable[1])
        return self.line_error(lines_above, _record_problem(text[start:end], self.field or "", self.errors))

    def scan(self, tokenizer: Tokenizer, index: WordIndex, lines: Lines | None = None) -> Scanned:
        """The block as text to score. Give its `lines` if they are at hand."""
        lines = lines or self.lines(tokenizer)
        ids, line_ends, non_ascii = self.word_ids(index, lines.text)
        return Scanned(ids, line_ends, non_ascii, lines.item_ends)

    def encode(self, tokenizer: Tokenizer, words: WordSet) -> Encoded:
        """The block as training text, in the ids of `words`. Those start with the markers, and grow."""
        ids, line_ends = self.word_ids(words, self.lines(tokenizer).text)
        tokens, misplaced = frame_sentences(ids, line_ends, False, self.starts_line, self.ends_line)
        return Encoded(tokens, misplaced)

    def word_ids(self, table: WordSet | WordIndex, text: bytes) -> tuple[Any, ...]:
        """`table.scan` of text that came from this block, with an error that says where."""
        try:
            return table.scan(text)
        except WordTooLong:
            raise self.long_word_error() from None

    def checked(self) -> bytes:
        """The data as UTF-8 without NUL."""
        data = self.data
        if self.errors == "checked":
            return data
        if self.errors == "replace":
            return data.decode(errors="replace").encode().replace(b"\0", b" ")
        if unreadable := _first_unreadable(data, is_file=bool(self.source)):
            raise self.error_at(*unreadable)
        return data

    def error_at(self, position: int, problem: str) -> InputError:
        """An error about the byte at `position` of the data."""
        if self.item_bytes is not None:
            item = int(self.item_bytes.searchsorted(position, "right"))
            if not self.source:
                return InputError(f"sentence {self.first_line + item}: {problem}")
            return self.line_error(item if self.item_lines is None else int(self.item_lines[item]), problem)
        return self.line_error(count_line_ends(self.data[:position]), problem)

    def long_word_error(self) -> InputError:
        long_run = re.search(rb"(?<!\S)\S{%d}" % (MAX_WORD_BYTES // 3), self.data)
        problem = "a word is longer than the limit of 1 MiB; split it, or choose another `tokenizer`"
        return self.error_at(long_run.start() if long_run else 0, problem)

    def line_error(self, lines_above: int, problem: str) -> InputError:
        return InputError(f"{self.source}, {self.unit} {self.first_line + lines_above}: {problem}")


def _first_unreadable(data: bytes, is_file: bool) -> tuple[int, str] | None:
    """The position of the first NUL or undecodable byte, and what to say about it."""
    at = first_unreadable(data) if is_file else data.find(b"\0")
    if at in (-1, len(data)):
        return None
    if data[at]:
        return at, f"the byte 0x{data[at]:02X} is not valid UTF-8; {ENCODING_REMEDY}"
    remedy = ENCODING_REMEDY if is_file else "remove it"
    return at, f"the text holds a NUL character, as UTF-16 and binary data do; {remedy}"


def malformed(error: InputError) -> InputError:
    """The error for a malformed record that was not to be skipped."""
    return InputError(f"{error}; `skip_malformed=True` leaves such records out")


def without_boms(lines: bytes) -> bytes:
    """Files that were joined keep their BOMs, so any line may start with one. The lines stay as many."""
    if not has_leading_bom(lines):
        return lines
    lines = lines.removeprefix(_BOM).replace(b"\r" + _BOM + b"\n", b"\r\r\n")
    return lines.replace(b"\n" + _BOM, b"\n").replace(b"\r" + _BOM, b"\r")


def joined_items(texts: list[str]) -> tuple[bytes, np.ndarray]:
    """The texts as UTF-8, each followed by a line feed, and the position at which each ends."""
    ended = [text + "\n" for text in texts]
    data, ends = pack_lines(ended, 0, 2**62)
    if len(ends) < len(ended):  # Half of a surrogate pair, which JSON can hold.
        return joined_items([text.encode(errors="backslashreplace").decode() for text in texts])
    return data, ends


def _one_line_each(text: bytes, item_bytes: np.ndarray) -> bytes:
    """Line breaks within an item become the unit separator: white space to Python, but no end of a line."""
    joined = np.frombuffer(text.translate(bytes.maketrans(b"\r\n", b"\x1f\x1f")), np.uint8).copy()
    joined[item_bytes - 1] = ord("\n")
    return joined.tobytes()


def _item_ends(text: bytes, item_bytes: np.ndarray | None) -> np.ndarray | None:
    if item_bytes is None or count_line_ends(text) == len(item_bytes):
        return None
    return lines_before(text, item_bytes)


def parse_record(line: bytes) -> dict[str, Any]:
    try:
        record = json.loads(line.decode())
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", "it is too large or too deeply nested")
        raise InputError(f"this is not a JSON record ({reason}); JSON Lines has one object a line") from None
    if not isinstance(record, dict):
        raise InputError("this is not a JSON object; JSON Lines has one object a line")
    return record


def nested(record: dict[str, Any], name: str) -> Any:
    """The field of this name, or else the one that its dots lead to, or else ABSENT."""
    if name in record:
        return record[name]
    value: Any = record
    for key in name.split("."):
        if not isinstance(value, dict):
            return None if value is None else ABSENT
        value = value.get(key, ABSENT)
    return value


def _record_problem(line: bytes, field: str, errors: str) -> str:
    """Why `read_records` refused this line of UTF-8, which Python's parser is better at saying."""
    if line.lstrip().startswith(b"["):
        return "this is an array, not a JSON object; write one object a line, as jq -c '.[]' does"
    try:
        record = parse_record(line)
    except InputError as error:
        return str(error)
    if (text := nested(record, field)) is ABSENT:
        fields = ", ".join(repr(name[:40]) for name in list(record)[:10]) or "none"
        return f"the record has no field {field!r} (it has {fields}); {_FIELD_REMEDY}"
    if not isinstance(text, str | None):
        return f"the field {field!r} is {json.dumps(text)[:40]}, not text; {_FIELD_REMEDY}"
    if errors != "replace" and _UNSOUND.search(text or ""):
        return 'the text holds a NUL or half of a surrogate pair; go on with `errors="replace"`'
    return "the record is too deeply nested, or holds too long a number"


def sentence_blocks(sentences: Iterable[Any], size: int, training: bool) -> Iterator[Block]:
    """Blocks of items that are each a str or a sequence of tokens."""
    first = 1
    for batch in [sentences] if type(sentences) is list else _batches(sentences, size):
        at = 0
        while at < len(batch):
            if is_missing(batch[at]):
                batch = list(map(blank_if_missing, batch))
            tokenized = not isinstance(batch[at], str)
            if tokenized:
                joined = _joined_tokens(batch, at, size, first, training)
                data, ends = pack_lines(joined, 0, 2**62)
            else:
                data, ends = pack_lines(batch, at, size)
            if not len(ends):
                raise InputError(f"sentence {first}: it holds half of a surrogate pair, which is not text")
            yield Block(data, "", first, item_bytes=ends, tokenized=tokenized)
            at, first = at + len(ends), first + len(ends)


def is_missing(value: Any) -> bool:
    """Whether this is None, NaN or pandas' NA."""
    return value is None or (isinstance(value, float) and value != value) or is_na(value)


def is_na(value: Any) -> bool:
    """Whether this is pandas' NA, which cannot be unless pandas has been imported."""
    return "pandas" in sys.modules and value is sys.modules["pandas"].NA


def blank_if_missing(text: Any) -> Any:
    return "" if not isinstance(text, str) and is_missing(text) else text


def _batches(sentences: Iterable[Any], size: int) -> Iterator[list[Any]]:
    """Lists of about `size` characters, since one item may be a word or a book."""
    items, count = iter(sentences), 16
    while batch := [item if isinstance(item, str) else _listed(item) for item in islice(items, count)]:
        yield batch
        characters = sum(len(item) * (1 if isinstance(item, str) else 6) for item in batch if _is_sized(item))
        count = max(1, min(8 * count, size * len(batch) // (characters + len(batch))))


def _is_sized(item: Any) -> bool:
    return isinstance(item, str | list)


def _listed(item: Any) -> Any:
    # Copied, since a generator may refill one list for every sentence.
    return list(item) if isinstance(item, Iterable) and not isinstance(item, bytes | dict) else item


def _joined_tokens(batch: list[Any], start: int, size: int, first: int, training: bool) -> list[str]:
    lines: list[str] = []
    while size > 0 and start + len(lines) < len(batch):
        item = batch[start + len(lines)]
        if isinstance(item, str) or is_missing(item):
            break
        try:
            lines.append(join_tokens(item, training))
        except InputError as error:
            raise InputError(f"sentence {first + len(lines)}: {error}") from None
        size -= len(lines[-1]) + 1
    return lines


def join_tokens(tokens: Any, training: bool = False) -> str:
    """Tokens as one line. In scoring, a token that is empty or holds white space is unknown."""
    tokens = _listed(tokens)
    try:
        line = " ".join(tokens if isinstance(tokens, list) else None)  # type: ignore[arg-type]
    except TypeError:
        remedy = "; Corpus.from_ids takes token ids" if isinstance(tokens, list) else ""
        raise InputError(f"a sentence is a str or a sequence of str, not {tokens!r:.60}{remedy}") from None
    if not tokens or (
        line.count(" ") == len(tokens) - 1 and all(tokens) and not _OTHER_SEPARATOR.search(line)
    ):
        return line
    unsound = [token for token in tokens if not token or _SEPARATOR.search(token)]
    if training:
        raise InputError(
            f"the token {unsound[0]!r:.60} is empty or holds white space; split it or replace that"
        )
    if 2 * sum(len(token.split()) > 1 for token in unsound) >= len(tokens):
        raise InputError(
            "these are sentences, not the tokens of one; give score_batch a flat list of sentences"
        )
    # The tab tells scoring that this is an unknown token, and not <unk> as written.
    return " ".join("<unk>\t" if not token or _SEPARATOR.search(token) else token for token in tokens)
