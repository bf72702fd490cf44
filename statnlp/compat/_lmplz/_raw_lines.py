"""Text as lmplz reads it: LF ends a sentence; NUL, tab, CR and space end a word; nothing is decoded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from statnlp._core.lines import count_line_ends, frame_sentences
from statnlp._core.words import Words, WordSet, WordTooLong
from statnlp.errors import InputError
from statnlp.storage._streams import PathLike, display_name, open_input
from statnlp.text._blocks import MAX_WORD_BYTES, Block, Encoded
from statnlp.text._files import Cutting
from statnlp.text._source import TextSource
from statnlp.text._tokenizer import Tokenizer
from statnlp.text._vocabulary import EOS, MARKERS

_LONG_WORD = "a word is longer than the limit of 1 MiB; split or remove it"


@dataclass
class _RawBlock(Block):
    skip_markers: bool = False

    def add_words(self, words: WordSet) -> tuple[np.ndarray, np.ndarray]:
        try:
            return words.scan(self.data, keep_vt_ff=True)
        except WordTooLong as error:
            raise self.fault(error.args[0], _LONG_WORD) from None

    def encode(self, tokenizer: Tokenizer) -> Encoded:
        words = WordSet(len(self.data) // 128)
        words.add(MARKERS)
        ids, line_ends = self.add_words(words)
        if len(markers := np.flatnonzero(ids <= EOS)):
            if not self.skip_markers:
                raise self.line_fault(
                    int(line_ends.searchsorted(markers[0], "right")),
                    f"the special word {MARKERS.word(ids[markers[0]]).decode()} is not allowed in the text; "
                    "pass --skip_symbols to drop such words, or use 'statnlp train', which counts <unk>",
                )
            ids, line_ends = np.delete(ids, markers), line_ends - markers.searchsorted(line_ends)
        tokens, _ = frame_sentences(ids, line_ends, True, self.starts_line, self.ends_line)
        return Encoded(words.words().text, tokens, 0)


class RawLines(TextSource):
    """Files or folders. `skip_markers` takes <s>, </s> and <unk> for white space, not for errors."""

    warns_of_mistakes = False

    def __init__(self, paths: Sequence[PathLike], skip_markers: bool = False) -> None:
        super().__init__(list(paths))
        self._skip_markers = skip_markers

    def words(self) -> Iterator[Words]:
        """The distinct words of each block in turn."""
        for block in self.blocks(Cutting(1 << 18)):
            block.add_words(words := WordSet())
            yield words.release()

    def blocks(self, cutting: Cutting, training: bool = False) -> Iterator[_RawBlock]:
        for path in self.paths:
            yield from self._file_blocks(path, cutting.size)

    def _file_blocks(self, path: PathLike, size: int) -> Iterator[_RawBlock]:
        name, line, starts_line, rest = display_name(path), 1, True, b""

        def block(data: bytes) -> _RawBlock:
            ends_line = data.endswith(b"\n")
            return _RawBlock(
                data,
                name,
                line,
                starts_line=starts_line,
                ends_line=ends_line,
                skip_markers=self._skip_markers,
            )

        with open_input(path) as stream:
            while read := stream.read(size):
                data = rest + read.replace(b"\0", b" ").replace(b"\r", b" ")
                cut = data.rfind(b"\n") + 1 or max(data.rfind(b" "), data.rfind(b"\t")) + 1
                rest = data[cut:]
                if cut:
                    yield (ready := block(data[:cut]))
                    line, starts_line = line + count_line_ends(ready.data), ready.ends_line
                elif len(rest) > MAX_WORD_BYTES:
                    raise InputError(f"{name}, line {line}: {_LONG_WORD}")
        # lmplz leaves a last line without LF unfinished, and its model unsound. Here that line is a sentence.
        if rest.strip(b" \t") or not starts_line:
            yield block(rest + b"\n")
