"""Reading ARPA files."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from io import BufferedReader
from typing import Any, TypeVar

import numpy as np

from statnlp._core.arpa import BadEntry, index_favouring, parse_entries
from statnlp._core.words import WordIndex, Words, WordSet
from statnlp._models.arpa.source import (
    COPY_AGAIN,
    NAME_THE_ENCODING,
    ArpaSource,
    Run,
    entry_problem,
    other_file,
    quoted,
    unsound_text,
)
from statnlp._models.base import LoadOptions
from statnlp._models.metadata import PREFIX, Metadata, metadata_in
from statnlp._runtime.input import PathLike, display_name, need
from statnlp._runtime.workspace import Workspace
from statnlp._text.files import is_utf8
from statnlp._text.vocabulary import BOS, EOS, MARKERS, UNK, WordTable, sorted_vocabulary
from statnlp._trie.build import MAX_NGRAMS, Ngrams, Repeats, TrieBuilder, assembly_bytes
from statnlp._trie.build_external import ExternalTrieBuilder
from statnlp._trie.trie import MAX_ORDER, ModelLevel, Trie
from statnlp.errors import FormatError, _warn

T = TypeVar("T")

_COUNT = re.compile(rb"ngram[ \t]*(\d{1,30})[ \t]*=[ \t]*(\d{1,30})")
_CAPITAL_UNK = re.compile(rb"<UNK>(?<!\S<UNK>)(?!\S)")
_COMMENT = re.compile(rb"(?<![^\r\n])%b[^\r\n]*" % re.escape(PREFIX))
_END = b"\\end\\"
_SORTING_SHARE = 0.25  # of the progress bar
# For each word: while the 1-grams are sorted, while the other orders are read, and afterwards
_READING_WORD_BYTES, _INDEXED_WORD_BYTES, _KEPT_WORD_BYTES = 180, 72, 16
_READING_TEXT_COPIES = 7
_KEPT_NGRAM_BYTES = 17
OTHER_UNKS = (b"<UNK>", b"!!UNK")  # Kaldi's and HTK's
_SENTENCE_MARKERS = ((b"<s>", b"</s>"), (b"!ENTER", b"!EXIT"), (b"<S>", b"</S>"))
ABSENT_MARKERS = {
    UNK: (-100, "unknown words score -100"),
    BOS: (-99, "sentences start without a context"),
    EOS: (-100, "the end of each sentence scores -100"),
}


def read_arpa(
    stream: BufferedReader, path: PathLike, loading: LoadOptions, workspace: Workspace
) -> tuple[Trie[ModelLevel], str | None, Metadata]:
    """The model in an ARPA file, how it spells the unknown word if it has one, and what its comment says."""
    name = display_name(path)
    refuse_other_files(stream, name, loading.encoding)
    with closing(ArpaSource(stream, name, loading.encoding, workspace)) as source:
        reader = ArpaReader(source, workspace, loading)
        comment = reader.read_preamble()
        metadata = metadata_in(b"" if loading.tokens_as_given else comment, path, loading.tokenizer)
        trie = reader.read(metadata.tokenizer.unk)
    for warning in reader.warnings.values():
        _warn(warning)
    return trie, None if reader.unk is None else reader.unk.decode(), metadata


def refuse_other_files(stream: BufferedReader, name: str, encoding: str) -> None:
    if (kind := other_file(stream.peek(64)[:64])) and ("UTF-16" not in kind or is_utf8(encoding)):
        raise FormatError(f"{name} is {kind}")


class ArpaReader:
    def __init__(
        self, source: ArpaSource, workspace: Workspace, loading: LoadOptions, as_srilm: bool = False
    ) -> None:
        self._as_srilm = as_srilm
        self._merges_unks = False  # whether the file has both <unk> and <UNK>, and they are one word
        self.fillers: dict[int, np.ndarray] = {}  # by order, the nodes that the file lacks
        self._source, self._workspace, self._loading = source, workspace, loading
        self.warnings: dict[str, str] = {}  # the first of each kind; a file that is refused gives none
        self.unk: bytes | None = None
        self._counts: list[int] = []
        self._missing_unigram: FormatError | None = None  # raised unless it can be the unknown word
        self._is_short = False  # whether a section had too few entries
        self._heading: bytes | None = None  # the last one read

    def read(self, unk: str) -> Trie[ModelLevel]:
        """All that follows the preamble. Where there is no <unk>, `unk` is the next spelling to try."""
        with ExitStack() as held:
            self._read_counts()
            with self._workspace.progress.stage("Reading", sum(self._counts)) as self._advance:
                assembly, index, repeats = self._read_unigrams(unk, held)
                for order in range(2, len(self._counts) + 1):
                    self._read_level(order, assembly, index)
                self._read_end()
            del index
            try:
                trie = assembly.finish()
            except OverflowError as error:
                raise FormatError(
                    f"{self._source.name}: with the prefixes and suffixes that it lacks, it passes the limit "
                    f"of {MAX_NGRAMS:,} {error}-grams; prune the model"
                ) from None
        if (repeats := repeats.joined(assembly.repeats)).number and not self._merges_unks:
            others = f", as do {repeats.number - 1:,} more" if repeats.number > 1 else ""
            self._note(
                "repeat", repeats.first_line, f"this entry duplicates an earlier one{others}; the first wins"
            )
        kept = _KEPT_WORD_BYTES * len(trie.vocabulary) + len(trie.vocabulary.words.text)
        if isinstance(assembly, TrieBuilder):
            self.fillers, kept = assembly.fillers, kept + _KEPT_NGRAM_BYTES * sum(trie.sizes[1:])
        need(f"model {id(trie)}", kept, self._source.name)
        return trie

    def _note(self, kind: str, line: int, problem: str) -> None:
        self.warnings.setdefault(kind, self._source.at(line, problem))

    def _ends_early(self, where: str) -> FormatError:
        return self._source.fault(self._source.last_line, f"the file ends early, {where}; {COPY_AGAIN}")

    def read_preamble(self) -> bytes:
        """Returns its line of `Metadata`, if it has one."""
        is_blank, has_nul, comment = True, False, b""
        while self._heading != b"\\data\\":
            for run in self._source.runs():
                text = run.text.tobytes()
                is_blank, has_nul = is_blank and text.isspace(), has_nul or b"\0" in text
                comment = next((found[0] + b"\n" for found in _COMMENT.finditer(text)), comment)
            self._heading = self._source.heading()
            if self._heading is None:
                if is_blank:
                    raise FormatError(f"{self._source.name} is empty, where a model is needed; {COPY_AGAIN}")
                remedy = (
                    f"if it is UTF-16 text, {NAME_THE_ENCODING}" if has_nul else "`train` makes one from text"
                )
                raise FormatError(
                    f"{self._source.name} is not a model: it is no statnlp binary, and it lacks the "
                    f"\\data\\ line of an ARPA file; {remedy}"
                )
            is_blank = False
        return comment

    def _read_counts(self) -> None:
        source = self._source
        for run in source.runs():
            for line, text in enumerate(run.text.tobytes().splitlines(), run.first_line):
                if text.strip():
                    self._counts.append(self._count(text.strip(), line))
        self._heading = source.heading()
        if self._heading is None:
            raise self._ends_early("within its header")
        if not self._counts:
            raise source.fault(source.last_line, "no counts follow \\data\\; add lines like 'ngram 1=100'")

    def _count(self, text: bytes, line: int) -> int:
        order, match = len(self._counts) + 1, _COUNT.fullmatch(text)
        if not match or int(match[1]) != order:
            if self._is_cut(line):
                raise self._ends_early("within its header")
            expected = f"'ngram {order}=COUNT'" + (" or '\\1-grams:'" if order > 1 else "")
            raise self._source.fault(
                line, f"{quoted(text)} stands where {expected} belongs; correct the header"
            )
        if order > MAX_ORDER:
            raise self._source.fault(line, f"the order is above the limit of {MAX_ORDER}; use a lower one")
        if int(match[2]) > MAX_NGRAMS:
            raise self._source.fault(
                line,
                f"the header declares {int(match[2]):,} {order}-grams, and the limit is {MAX_NGRAMS:,}; "
                "correct the count, or prune the model",
            )
        return int(match[2])

    def _is_cut(self, line: int) -> bool:
        """Whether this is the file's last line and has no ending."""
        return self._source.ends_within_line and line == self._source.line

    def _section(self, order: int, index: WordIndex | None, then: Callable[..., T]) -> Iterator[T]:
        """For each block of an order's entries, `then(ngrams, lines, first_line)`, which runs on a thread."""
        source, declared, found = self._source, self._counts[order - 1], 0
        if self._heading != b"\\%d-grams:" % order:
            if declared:
                raise self._misplaced(f"\\{order}-grams:")
            return

        def parse(run: Run) -> tuple[T, int, int, int, int]:
            text = _CAPITAL_UNK.sub(b"<unk>", run.text) if self._merges_unks else run.text
            try:
                words, logprob, backoff, lines, above_zero, with_backoff = parse_entries(
                    text, order, index, self._loading.clips_logprobs
                )
            except BadEntry as error:
                line = run.first_line + error.args[1]
                if self._is_cut(line) and error.args[0] != "long word":
                    raise self._ends_early(f"within a {order}-gram") from None
                raise source.fault(line, entry_problem(run, order, *error.args)) from None
            result = then(Ngrams(words, logprob, backoff), lines, run.first_line)
            return result, len(lines), run.first_line, above_zero, with_backoff

        jobs = ((run,) for run in source.runs())
        for result, count, first_line, above_zero, with_backoff in self._workspace.map(parse, jobs):
            if above_zero >= 0:
                self._note("above 0", first_line + above_zero, "a log probability just above 0 is read as 0")
            if with_backoff >= 0 and order == len(self._counts):
                self._note("top", first_line + with_backoff, "a back-off weight on the top order is ignored")
            found += count
            self._advance(count * (1 - _SORTING_SHARE * (order > 1)))
            yield result
        self._heading = source.heading()
        if found < declared and self._heading is None:
            raise self._ends_early(f"after {found:,} of its {declared:,} {order}-grams")
        if found < declared and self._as_srilm:
            problem = f"the header declares {declared:,} {order}-grams, but only {found:,} are found"
            self._note(f"short {order}", source.last_line, problem)
            self._is_short = True
        elif found != declared:
            fault = source.fault(
                source.last_line,
                f"the header declares {declared:,} {order}-grams, but {found:,} are found before this line; "
                f"correct the count, or {COPY_AGAIN}",
            )
            if order > 1 or not 0 < found == declared - 1:
                raise fault
            self._missing_unigram = fault

    def _misplaced(self, expected: str) -> FormatError:
        if self._heading is None or (
            self._source.ends_within_line and expected.encode().startswith(self._heading)
        ):
            return self._ends_early(f"before {expected}")
        return self._source.fault(
            self._source.last_line,
            f"{quoted(self._heading)} stands where the counts call for '{expected}'; correct one",
        )

    def _checked_unigrams(self, ngrams: Ngrams, lines: np.ndarray, first_line: int) -> tuple[Any, ...]:
        text = bytes(ngrams.rows)
        if (not self._loading.any_bytes or b"\0" in text) and (unsound := unsound_text(text)):
            line = first_line + int(lines[text.count(b"\n", 0, unsound[0])])
            raise (
                self._ends_early("within a 1-gram")
                if self._is_cut(line)
                else self._source.fault(line, unsound[1])
            )
        return text, ngrams.logprob.copy(), ngrams.backoff.copy(), lines.astype(np.int64) + first_line

    def _read_unigrams(
        self, unk: str, held: ExitStack
    ) -> tuple[TrieBuilder | ExternalTrieBuilder, WordIndex, Repeats]:
        """Also returns the table for the words of the higher orders, whose memory is `held`."""
        workspace, blocks, count, text_size, size = self._workspace, [], 0, 0, 0
        for block in self._section(1, None, self._checked_unigrams):
            count, text_size = count + len(block[1]), text_size + len(block[0])
            size = _READING_WORD_BYTES * count + _READING_TEXT_COPIES * text_size
            if workspace.could_hold(size):  # The rest is read only to name the budget that they need.
                blocks.append(block)
        what = f"the {count:,} words of {self._source.name}"
        with workspace.borrowing(size + 1, what):
            vocabulary, logprob, backoff, index, repeats = self._unigrams(blocks, unk)
        held.enter_context(workspace.borrowing(_INDEXED_WORD_BYTES * count + 2 * text_size, what))
        size = assembly_bytes(self._counts, at_worst=workspace.is_strict)
        fits = self._loading.workspace is None or workspace.is_roomy(size)
        if not fits:
            workspace.expect(2 * size)
        kind = TrieBuilder if fits else ExternalTrieBuilder
        return kind(vocabulary, logprob, backoff, len(self._counts), workspace), index, repeats

    def _unigrams(
        self, blocks: list[Any], unk: str
    ) -> tuple[WordTable, np.ndarray, np.ndarray, WordIndex, Repeats]:
        """It empties `blocks`."""
        if not any(len(block[1]) for block in blocks):
            raise FormatError(
                f"{self._source.name} holds no 1-grams, so it is empty as a model; estimate it again"
            )
        text = b"\n" + b"".join(block[0] for block in blocks)
        logprob, backoff, lines = (np.concatenate([block[at] for block in blocks]) for at in (1, 2, 3))
        blocks.clear()
        as_kenlm = self._loading.as_kenlm
        if as_kenlm and b"\n<unk>\n" in text and b"\n<UNK>\n" in text:
            self._merges_unks, text = True, _CAPITAL_UNK.sub(b"<unk>", text)
        unks = [] if self._as_srilm else [b"<UNK>"] if as_kenlm else [unk.encode(), *OTHER_UNKS]
        self.unk, *ends = _marker_spellings(text, unks)
        if self._missing_unigram and (self.unk or not all(b"\n%b\n" % word in text for word in ends)):
            raise self._missing_unigram
        markers = [self.unk or b"<unk>", *ends]
        distinct = WordSet(len(lines))
        distinct.add(Words(b"\n".join(markers) + b"\n"))
        ids = distinct.add(Words(memoryview(text)[1:]))
        words = _respelled(distinct.release(), MARKERS.text.tobytes())
        vocabulary, new_ids = sorted_vocabulary(words, threads=self._workspace.threads)
        del words

        entries = np.full(len(vocabulary), len(ids))  # each word's first entry
        np.minimum.at(entries, new_ids[ids], np.arange(len(ids)))
        if self._merges_unks:  # In KenLM, the later entry wins.
            entries[UNK] = np.flatnonzero(ids == UNK)[-1]
        logprob, backoff = (np.append(column, np.float32(0))[entries] for column in (logprob, backoff))
        for marker, (value, effect) in ABSENT_MARKERS.items():
            if entries[marker] == len(ids):
                logprob[marker], kind = value, effect
                if as_kenlm and marker != UNK:
                    logprob[marker], backoff[marker], effect = (
                        logprob[UNK],
                        backoff[UNK],
                        "it scores as <unk>",
                    )
                self.warnings[kind] = f"{self._source.name} has no {vocabulary.word(marker)}, so {effect}"
                if self._missing_unigram:
                    self.warnings[kind] += "; its header counts one more 1-gram, as after `grep -v unk`"
                if marker != UNK:
                    markers[marker] += b" "  # No word matches this, so a longer n-gram with it is refused.
        first_words = b"\n".join(markers) + b"\n"
        index = index_favouring(_respelled(vocabulary.words, first_words), _by_use(logprob))
        repeats = Repeats.on(np.delete(lines, entries[entries < len(ids)]))
        return vocabulary, logprob, backoff, index, repeats

    def _read_level(self, order: int, assembly: Any, index: WordIndex) -> None:
        declared = self._counts[order - 1]
        level, room = assembly.next_level(declared), declared
        for block in self._section(order, index, level.partition):
            room -= block.size
            if room >= 0:  # If not, the section is only being counted, for the error.
                level.add(block)
        assembly.append(level, lambda share: self._advance(share * declared * _SORTING_SHARE))

    def _read_end(self) -> None:
        source = self._source
        if self._heading is None and self._is_short:
            raise self._ends_early("before \\end\\, and lacks n-grams")
        if self._heading is None:
            self._note("end", source.last_line, "\\end\\ is missing, but every declared n-gram is there")
        elif self._heading != _END:
            raise self._misplaced(_END.decode())
        # Reading on lets a decompressor check its checksum, and the writer of a pipe finish.
        end_line = source.last_line
        while self._heading is not None:
            has_text = sum(bool(run.text.tobytes().strip()) for run in source.runs())
            self._heading = source.heading()
            if has_text or self._heading:
                self._note("after", end_line, "the text after \\end\\ is ignored")


def _marker_spellings(words: bytes, unks: list[bytes]) -> tuple[Any, bytes, bytes]:
    """The unknown word or None, and the two sentence markers. Each of `words` is between line feeds.

    `unks` are the spellings to try after <unk>. Without any, no marker is respelled.
    """

    def has(word: bytes) -> bool:
        return b"\n%b\n" % word in words

    unknown = next(filter(has, (b"<unk>", *unks)), None)
    if not unks:
        return unknown, *_SENTENCE_MARKERS[0]
    usual, *others = _SENTENCE_MARKERS
    whole = (pair for pair in others if all(map(has, pair)) and unknown not in pair)
    return unknown, *(usual if any(map(has, usual)) else next(whole, usual))


def _respelled(words: Words, markers: bytes) -> Words:
    """`words`, with other spellings for its markers."""
    size = int(words.offsets[len(MARKERS)])
    return words if words.text[:size].tobytes() == markers else Words(markers + words.text[size:].tobytes())


def _by_use(logprob: np.ndarray) -> np.ndarray:
    """The words' ids, those that are likely to come up most first."""
    rarity = (np.maximum(logprob, -31) * -8).astype(np.uint8)
    rarity[BOS] = 0
    return rarity.argsort(kind="stable").astype(np.uint32)
