"""What people read on a terminal or in a notebook: text that cannot steer it, tables and progress."""

import codecs
import html
import io
import logging
import re
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

# Control characters, line separators, and the marks that reorder the rest of a line.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_UNSAFE_IN_LINES = re.compile(r"(?![\t\n]|\r\n)" + _UNSAFE.pattern)
WIDTH = 80
_WIDEST_NAME = 40
_QUIET_SECONDS = 0.5
_log = logging.getLogger("statnlp")


def safe(text: str) -> str:
    """Text as one line in which control characters are shown as escapes."""
    return _UNSAFE.sub(_escape, text)


def _escape(match: re.Match[str]) -> str:
    return ascii(match.group())[1:-1]


class Terminal(io.BufferedIOBase):
    """Passes UTF-8 on at once, with escapes for all control characters but tabs and line ends."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    @classmethod
    def around(cls, stream: Any) -> Any:
        """A binary stream, guarded if it is a terminal."""
        return cls(stream) if stream.isatty() else stream

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def write(self, data: Any) -> int:
        data = bytes(data)
        self._stream.write(_UNSAFE_IN_LINES.sub(_escape, self._decoder.decode(data)).encode())
        self._stream.flush()
        return len(data)


def width_of(text: str) -> int:
    """In a terminal's columns: two for a Chinese character or an emoji, and none for a combining mark."""
    if text.isascii():
        return len(text)
    spacing = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(each) in ("W", "F")) for each in spacing)


def shortened(text: str, width: int) -> str:
    if width_of(text) <= width:
        return text
    text = text[: 4 * width]
    while width_of(text) >= width:
        text = text[:-1]
    return text + "…"


def wrapped(text: str, width: int = WIDTH) -> list[str]:
    """Lines broken at spaces. A longer word stays whole."""
    lines: list[str] = []
    for word in text.split(" "):
        if lines and width_of(lines[-1]) + 1 + width_of(word) <= width:
            lines[-1] += " " + word
        else:
            lines.append(word)
    return lines


@dataclass
class Table:
    rows: Iterable[Sequence[object]]
    header: Sequence[str] = ()  # "\n" breaks a heading
    align: str = "<"  # "<" or ">" for each column; the rest are ">"
    keys: int = 1  # the columns that name a row

    def __post_init__(self) -> None:
        self._cells = [[safe(str(cell)) for cell in row] for row in self.rows]
        self._sides = self.align.ljust(len(self.header or next(iter(self._cells), ())), ">")

    def __str__(self) -> str:
        """A last column of text is wrapped. Other columns that do not fit go below, with the keys again."""
        headings = zip_longest(*(name.split("\n")[::-1] for name in self.header), fillvalue="")
        cells = [*([*map(safe, line)] for line in reversed([*headings])), *self._cells]
        widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
        if sum(widths) + len(widths) - 1 > WIDTH:
            widths[: self.keys] = [min(width, _WIDEST_NAME) for width in widths[: self.keys]]
            cells = [[*map(shortened, row[: self.keys], widths), *row[self.keys :]] for row in cells]
        if self._sides.endswith("<") and len(widths) > self.keys:
            widths[-1] = min(widths[-1], max(20, WIDTH - sum(widths[:-1]) - 2 * len(widths[:-1])))
            cells = [
                [*(row[:-1] if not number else [""] * len(row[:-1])), line]
                for row in cells
                for number, line in enumerate(wrapped(row[-1], widths[-1]))
            ]
        return "\n\n".join(self._block(cells, widths, columns) for columns in self._blocks(widths))

    def _blocks(self, widths: list[int]) -> list[list[int]]:
        if sum(widths) + len(widths) - 1 <= WIDTH:
            return [[*range(len(widths))]]
        blocks = [[*range(self.keys)]]
        for column in range(self.keys, len(widths)):
            if (
                len(blocks[-1]) > self.keys
                and sum(widths[at] + 2 for at in blocks[-1]) + widths[column] > WIDTH
            ):
                blocks.append([*range(self.keys)])
            blocks[-1].append(column)
        return blocks

    def _block(self, cells: list[list[str]], widths: list[int], columns: list[int]) -> str:
        # Columns stand two spaces apart, or one, from the left, as far as that is needed.
        narrow = sum(widths[at] + 2 for at in columns) - 2 - WIDTH
        gaps = [" " * (1 if number < narrow else 2) for number in range(len(columns))]

        def padded(row: list[str], at: int) -> str:
            padding = " " * (widths[at] - width_of(row[at]))
            return row[at] + padding if self._sides[at] == "<" else padding + row[at]

        lines = (
            "".join(padded(row, at) + gap for at, gap in zip(columns, gaps, strict=True)) for row in cells
        )
        return "\n".join(line.rstrip() for line in lines)

    def html(self, caption: str, notes: Iterable[str] = ()) -> str:
        def row(tag: str, cells: Iterable[str]) -> str:
            sides = ("left" if side == "<" else "right" for side in self._sides)
            pairs = zip(sides, map(_escaped, cells), strict=True)
            inner = "".join(f'<{tag} style="text-align: {side}">{cell}</{tag}>' for side, cell in pairs)
            return f"<tr>{inner}</tr>"

        head = row("th", (name.replace("\n", " ") for name in self.header))
        body = "\n".join(row("td", cells) for cells in self._cells)
        table = f"<caption>{_escaped(caption)}</caption>\n<thead>{head}</thead>\n<tbody>\n{body}\n</tbody>"
        return "\n".join([f"<table>\n{table}\n</table>", *(f"<p>{_escaped(note)}</p>" for note in notes)])


def _escaped(text: str) -> str:
    """A notebook would set what stands between two dollar signs in one element as mathematics."""
    return html.escape(text).replace("$", "<span>$</span>")


class Progress:
    """Shows one bar for the stage under way. Short work shows nothing, and never imports rich."""

    def __init__(self, enabled: bool = False) -> None:
        self.is_shown = enabled
        self._created = time.perf_counter()

    @contextmanager
    def stage(self, name: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
        """Yield a function that advances the bar. The stage's time goes to the `statnlp` logger, at DEBUG."""
        started = time.perf_counter()
        bar: Any = None
        done = 0.0

        def advance(amount: float) -> None:
            nonlocal bar, done
            done += amount
            if self.is_shown and bar is None and time.perf_counter() - self._created > _QUIET_SECONDS:
                bar = _start_bar(name, total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

        try:
            yield advance
        finally:
            if bar is not None:
                bar.stop()
        _log.debug("%s: %.3f s", name, time.perf_counter() - started)


def _start_bar(name: str, total: float | None) -> Any:
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task(name, total=total)
    bar.start()
    return bar


# `order`, `order=3` or `load(encoding=...)`
_ARGUMENT = re.compile(r"`((\w+\()?\w+)(?:=([^`]+?))?(?(2)\))`")


def with_flags(message: str, flag_for: Callable[[str, str | None], str | None]) -> str:
    """A message for a command line, in which each of Python's arguments is the flag that `flag_for` gives.

    That is called with the argument's name and any value. Advice is dropped if it finds no flag for it.
    """

    def flag(argument: re.Match[str]) -> str | None:
        return flag_for(argument[1], None if argument[3] in (None, "...") else argument[3].strip("\"'"))

    def can_be_followed(advice: str) -> bool:
        flags = list(map(flag, _ARGUMENT.finditer(advice)))
        return not flags or any(flags)

    cause, *advice = re.split(r"(?=; |, or (?=[a-z]))", message)
    kept = cause + "".join(filter(can_be_followed, advice))
    return _ARGUMENT.sub(lambda argument: flag(argument) or argument[1].replace("(", " "), kept)
