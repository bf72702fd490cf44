"""Flags, text and word lists, as SRILM's programs read them."""

import argparse
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from os.path import exists, isfile, realpath
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.words import Words, WordSet, frame_sentences
from statnlp._runtime.input import PathLike
from statnlp._runtime.machine import format_size, resident_bytes
from statnlp._runtime.resources import Resources
from statnlp._text.blocks import Block, Encoded
from statnlp._text.corpus import TextSource
from statnlp._text.files import ReadOptions, Splitting, file_blocks
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import BOS, EOS
from statnlp._version import __version__
from statnlp.compat._stand_in import Parser, natural
from statnlp.errors import InputError, OptionError, _warn

# Counting needs both markers around a sentence. These words, which no text can hold, part a sentence from a
# marker that it should not have, and their n-grams are dropped afterwards.
EDGES = Words(b"\0start\n\0end\n")

DIGITS = range(1, 10)
DEFAULT_ORDER = 3


class SrilmParser(Parser):
    """It refuses by name a flag that it lacks, and passes over a word that belongs to no flag."""

    takes_operands = False

    def __init__(self, name: str, usage: str, description: str) -> None:
        super().__init__(name, usage, description, add_help=False)
        self.add_argument("-help", "-h", "--help", action="help", help="Show this message and exit.")
        version = f"{name} of statnlp {__version__}"
        self.add_argument("-version", action="version", version=version, help="Show the version and exit.")
        self._takes_value = dict.fromkeys(("-help", "-h", "--help", "-version"), False)
        self._is_joined: dict[str, bool] = {}  # for each flag that names input

    def flag(
        self, names: str, help: str, metavar: str = "", kind: Callable[[str], Any] = str, **more: Any
    ) -> None:
        """A switch, or with a `metavar` a flag that takes a value."""
        self._takes_value |= dict.fromkeys(names.split(), bool(metavar))
        form: dict[str, Any] = {"metavar": metavar, "type": kind} if metavar else {"action": "store_true"}
        self.add_argument(*names.split(), help=help, **form, **more)

    def input(self, name: str, help: str = argparse.SUPPRESS, is_joined: bool = False, **more: Any) -> None:
        """A file to read. If the flag is repeated, its files are joined into a list, or refused."""
        self._is_joined[name] = is_joined
        self.flag(name, help, "FILE", action="append" if is_joined else "store", **more)

    def numbered(
        self,
        pattern: str,
        metavar: str = "",
        kind: Callable[[str], Any] = str,
        digits: Iterable[int] = DIGITS,
    ) -> None:
        """A flag for each digit, which the help of a related one explains."""
        for digit in digits:
            self.flag(pattern.format(digit), argparse.SUPPRESS, metavar, kind)

    def ignored(self, switches: str, with_values: str) -> None:
        """Flags that cannot change any result that the stand-in gives."""
        self.flag(switches, argparse.SUPPRESS, dest="ignored")
        self.flag(with_values, argparse.SUPPRESS, "VALUE", dest="ignored")

    def word_flags(self) -> None:
        self.flag("-unk", "Keep the unknown word as a word of the model.")
        self.flag("-map-unk", "The unknown word's spelling. Default: <unk>.", "WORD", _word, default=b"<unk>")
        self.flag("-tolower", "Turn the letters A to Z into lower case.")
        self.flag("-no-sos", "Add no <s> to the lines of the text.")
        self.flag("-no-eos", "Add no </s> to the lines of the text.")

    def pruning_flags(self) -> None:
        self.flag("-prune", "Drop n-grams that change perplexity by less than this.", "SHARE", amount)
        self.flag("-minprune", "Prune no shorter n-grams. Default: 2.", "N", natural, default=2)

    def resource_flags(self, has_budget: bool = False) -> None:
        self.flag("-memuse", "Say how much memory is in use.")
        self.flag("--threads", "statnlp's own: the number of threads. Default: all.", "N", natural)
        if has_budget:
            self.flag("-S --memory", "statnlp's own: the most memory to use, such as 4G.", "SIZE")
            self.flag("-T --temp-dir", "statnlp's own: where the rest spills.", "FOLDER")

    def parse_args(self, args: Sequence[str] = ()) -> argparse.Namespace:  # type: ignore[override]
        joined, rest, last = [], iter(args), ""
        files: dict[str, list[str]] = {}
        for argument in rest:
            if argument == "-" or not argument.startswith("-"):
                if self.takes_operands:
                    joined.append(argument)
                else:
                    self._pass_over(argument, last, files.get(last, []))
                continue
            last, equals, given = argument.partition("=") if argument[1] == "-" else (argument, "", "")
            if last not in self._takes_value:
                self.error(f"the flag {last} is not supported")
            # A value may start with a dash, as -pau- does.
            value = given if equals else next(rest, None) if self._takes_value[last] else None
            if value is not None and last in self._is_joined:
                if value in (earlier := files.setdefault(last, [])):
                    continue
                if earlier and not self._is_joined[last]:
                    self.error(f"{last} takes one file, and is given both {earlier[0]} and {value}")
                earlier.append(value)
            joined.append(last if value is None else f"{last}={value}")
        return super().parse_args(joined)

    def _pass_over(self, word: str, flag: str, files: list[str]) -> None:
        """`flag` is the last one before the word, and reads `files`."""
        if files and word not in files and isfile(word):  # as after `-text *.txt`
            remedy = f"put {flag} before each" if self._is_joined[flag] else "give one"
            self.error(f"{flag} takes one file, so {word} would not be read; {remedy}")
        _warn(f"the word {word!r} belongs to no flag, and is ignored")


def amount(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of at least 0")


def _word(text: str) -> bytes:
    word = os.fsencode(text)
    if word.split() != [word] or word.lower() in (b"<s>", b"</s>"):
        raise argparse.ArgumentTypeError(f"{text!r} is not one word other than <s> and </s>")
    return word


def resources(flags: argparse.Namespace) -> Resources:
    given = vars(flags)
    return Resources(flags.threads, sys.stderr.isatty(), given.get("memory"), given.get("temp_dir"))


def report_memory(flags: argparse.Namespace) -> None:
    if flags.memuse:
        print(f"total memory {format_size(resident_bytes())}", file=sys.stderr, flush=True)


def refuse_sharing(parser: Parser, inputs: Iterable[str | None], outputs: Iterable[str | None]) -> None:
    """A second reader of standard input would find it empty, and a second output would replace the first."""
    if sum(path in ("-", "/dev/stdin") for path in inputs) > 1:
        parser.error("standard input can be read only once; give the other input as a file")
    files = [path for path in outputs if path and path != "-" and (isfile(path) or not exists(path))]
    targets = [realpath(path) for path in files]
    for path, target in zip(files, targets, strict=True):
        if targets.count(target) > 1:
            parser.error(f"{path} is named for two outputs; give each its own file")


def refuse_dropping_orders(path: str, held: int) -> None:
    """For a file that is rewritten in place, where no flag named an order."""
    if held > DEFAULT_ORDER:
        raise OptionError(
            f"{path} holds {held}-grams, which rewriting it at the default order would destroy; "
            f"give -order {held} to keep them, or -order {DEFAULT_ORDER} to drop them"
        )


class Spelling(NamedTuple):
    """What -map-unk, -unk and -tolower say."""

    unknown: bytes
    is_open: bool
    lowercase: bool

    @classmethod
    def of(cls, flags: argparse.Namespace) -> "Spelling":
        return cls(flags.map_unk.lower() if flags.tolower else flags.map_unk, flags.unk, flags.tolower)


@dataclass
class ByteBlock(Block):
    lowercase: bool = False
    adds_markers: tuple[bool, bool] = (True, True)

    def checked(self) -> bytes:
        if (position := self.data.find(b"\0")) >= 0:
            problem = "the text holds a NUL character, as UTF-16 and binary data do; save it as UTF-8"
            raise self.error_at(position, problem)
        return self.data.lower() if self.lowercase else self.data

    def encode(self, tokenizer: Tokenizer, words: WordSet) -> Encoded:
        ids, line_ends = self.word_ids(words, self.checked())
        if not all(self.adds_markers):
            ids, line_ends = self._with_edges(ids, line_ends, words.add(EDGES))
        tokens, misplaced = framed(ids, line_ends, self.starts_line, self.ends_line)
        return Encoded(tokens, misplaced)

    def left_open(self, ids: np.ndarray, line_ends: np.ndarray) -> tuple[np.ndarray, ...]:
        """For the lines with words: starts, ends, which stay without <s>, and which without </s>."""
        ends = np.unique(line_ends[line_ends > 0])
        starts = np.append(0, ends)[:-1]
        at_start = (ids[starts] != BOS) & (not self.adds_markers[0])
        return starts, ends, at_start, (ids[ends - 1] != EOS) & (not self.adds_markers[1])

    def _with_edges(
        self, ids: np.ndarray, line_ends: np.ndarray, edges: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        starts, ends, at_start, at_end = self.left_open(ids, line_ends)
        # Where one line ends and the next starts, what is listed first goes first.
        places = np.concatenate([ends[at_end], starts[at_start]])
        inserted = edges[::-1].repeat([at_end.sum(), at_start.sum()])
        return np.insert(ids, places, inserted), ends + at_start.cumsum() + at_end.cumsum()


def framed(
    ids: np.ndarray, line_ends: np.ndarray, starts_line: bool = True, ends_line: bool = True
) -> tuple[np.ndarray, int]:
    """As `frame_sentences`. A blank line is skipped, but one that has only markers is a sentence."""
    stays = np.diff(line_ends, prepend=0) > 0
    stays[:1] |= not starts_line
    return frame_sentences(ids, line_ends[stays], True, starts_line, ends_line)


class ByteText(TextSource):
    """Plain lines, whatever the files' names and contents suggest."""

    warns_of_mistakes = False

    def __init__(
        self,
        paths: Sequence[PathLike],
        lowercase: bool = False,
        adds_markers: tuple[bool, bool] = (True, True),
    ) -> None:
        super().__init__(paths, ReadOptions(format="lines"))
        self._lowercase, self._adds_markers = lowercase, adds_markers

    def blocks(self, splitting: Splitting, training: bool = False) -> Iterator[ByteBlock]:
        within_lines = splitting.within_lines and all(self._adds_markers)
        splitting = Splitting(splitting.size, within_lines, plain_words=True, prompt=splitting.prompt)
        for block in chain.from_iterable(file_blocks(path, splitting) for path in self.paths):
            yield ByteBlock(**vars(block), lowercase=self._lowercase, adds_markers=self._adds_markers)

    def fields(self) -> Iterator[tuple[int, list[str]]]:
        """For a small file of settings: the number and words of each line that is no blank and no comment."""
        lines = b"".join(block.checked() for block in self.blocks(Splitting())).splitlines()
        for number, line in enumerate(lines, 1):
            if (fields := os.fsdecode(line).split()) and not fields[0].startswith("#"):
                yield number, fields

    def most_fields(self) -> int:
        """The number of words in the longest line."""
        ends = (block.word_ids(WordSet(), block.checked())[1] for block in self.blocks(Splitting()))
        return max((int(np.diff(each, prepend=0).max(initial=0)) for each in ends), default=0)


def read_vocabulary(path: PathLike, lowercase: bool, may_be_empty: bool = False) -> Words:
    """The first word of each line, so that a lexicon or a symbol table serves too."""
    words, text = WordSet(), ByteText([path], lowercase)
    firsts = [np.empty(0, np.uint32)]
    for block in text.blocks(Splitting()):
        ids, line_ends = block.word_ids(words, block.checked())
        starts = np.append(0, line_ends)[:-1]
        firsts.append(ids[starts[starts < line_ends]])
    if not (len(words) or may_be_empty):
        raise InputError(f"the vocabulary in {text.name} holds no words; list one word a line")
    return words.release().take(np.unique(np.concatenate(firsts)))


def vocabulary_text(words: Words, listed: np.ndarray, unknown: bytes) -> bytes:
    """For -write-vocab: the listed words and SRILM's four special ones, in the order of their bytes."""
    distinct = WordSet()
    distinct.add(Words(b"-pau-\n</s>\n<s>\n%b\n" % unknown))
    distinct.add(words.take(np.flatnonzero(listed).astype(np.uint32)))
    ids, united = np.arange(len(distinct), dtype=np.uint32), distinct.release()
    united.sort(ids)
    return united.take(ids).text.tobytes()
