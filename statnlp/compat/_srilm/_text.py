"""Text and word lists as SRILM reads them: bytes in any encoding, split at ASCII white space."""

import argparse
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from statnlp._core.lines import frame_sentences
from statnlp._core.words import Words, WordSet
from statnlp.errors import InputError
from statnlp.storage._streams import PathLike
from statnlp.text._blocks import Block, Encoded
from statnlp.text._files import Cutting, file_blocks
from statnlp.text._reading import Reading
from statnlp.text._source import TextSource
from statnlp.text._tokenizer import Tokenizer
from statnlp.text._vocabulary import BOS, EOS, MARKERS

# Counting needs both markers around a sentence. These words, which no text can hold, part a sentence from a
# marker that it should not have, and their n-grams are dropped afterwards.
EDGES = Words(b"\0start\n\0end\n")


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
            raise self.fault(position, problem)
        return self.data.lower() if self.lowercase else self.data

    def encode(self, tokenizer: Tokenizer) -> Encoded:
        words = WordSet(len(self.data) // 128)
        words.add(MARKERS)
        ids, line_ends = self.word_ids(words, self.checked())
        if not all(self.adds_markers):
            ids, line_ends = self._with_edges(ids, line_ends, words.add(EDGES))
        tokens, misplaced = framed(ids, line_ends, self.starts_line, self.ends_line)
        return Encoded(words.words().text, tokens, misplaced)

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
        super().__init__(paths, Reading(format="lines"))
        self._lowercase, self._adds_markers = lowercase, adds_markers

    def blocks(self, cutting: Cutting, training: bool = False) -> Iterator[ByteBlock]:
        within_lines = cutting.within_lines and all(self._adds_markers)
        cutting = Cutting(cutting.size, within_lines, plain_words=True, prompt=cutting.prompt)
        for block in chain.from_iterable(file_blocks(path, cutting) for path in self.paths):
            yield ByteBlock(**vars(block), lowercase=self._lowercase, adds_markers=self._adds_markers)

    def fields(self) -> Iterator[tuple[int, list[str]]]:
        """For a small file of settings: the number and words of each line that is no blank and no comment."""
        lines = b"".join(block.checked() for block in self.blocks(Cutting())).splitlines()
        for number, line in enumerate(lines, 1):
            if (fields := os.fsdecode(line).split()) and not fields[0].startswith("#"):
                yield number, fields

    def most_fields(self) -> int:
        """The number of words in the longest line."""
        ends = (block.word_ids(WordSet(), block.checked())[1] for block in self.blocks(Cutting()))
        return max((int(np.diff(each, prepend=0).max(initial=0)) for each in ends), default=0)


def read_vocabulary(path: PathLike, lowercase: bool, may_be_empty: bool = False) -> Words:
    """The first word of each line, so that a lexicon or a symbol table serves too."""
    words, text = WordSet(), ByteText([path], lowercase)
    firsts = [np.empty(0, np.uint32)]
    for block in text.blocks(Cutting()):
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
