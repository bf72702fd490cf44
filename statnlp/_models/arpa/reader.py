"""Reading ARPA files."""

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from io import BufferedReader
from typing import Any, NamedTuple, TypeVar

import numpy as np

from statnlp._core.arpa import BadEntry, index_favouring, parse_entries
from statnlp._core.words import WordIndex, Words, WordSet
from statnlp._models.arpa.source import (
    COPY_AGAIN,
    ArpaSource,
    Run,
    entry_problem,
    quoted,
    unsound_text,
)
from statnlp._models.base import LoadOptions
from statnlp._models.metadata import Metadata, metadata_in
from statnlp._runtime.input import PathLike, display_name
from statnlp._runtime.workspace import Workspace
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.vocabulary import BOS, EOS, MARKERS, UNK, WordTable, merged_words
from statnlp._trie.build import MAX_NGRAMS, Ngrams, Repeats, TrieBuilder, builder_bytes
from statnlp._trie.build_external import ExternalTrieBuilder
from statnlp._trie.trie import MAX_ORDER, ModelLevel, Trie
from statnlp.errors import FormatError, MemoryLimitError

T = TypeVar("T")

_COUNT = re.compile(rb"ngram[ \t]*(\d{1,30})[ \t]*=[ \t]*(\d{1,30})")
_CAPITAL_UNK = re.compile(rb"<UNK>(?<!\S<UNK>)(?!\S)")
_END = b"\\end\\"
_SORTING_SHARE = 0.25  # of the progress bar
# For each word: while the 1-grams are sorted, while the other orders are read, and afterwards
_READING_WORD_BYTES, _INDEXED_WORD_BYTES, _KEPT_WORD_BYTES = 180, 72, 16
_READING_TEXT_COPIES = 7
_LOADS = itertools.count()  # A file that is given twice takes its memory twice.
_KEPT_NGRAM_BYTES = 17
OTHER_UNKS = (b"<UNK>", b"!!UNK")  # Kaldi's and HTK's
_SENTENCE_MARKERS = ((b"<s>", b"</s>"), (b"!ENTER", b"!EXIT"), (b"<S>", b"</S>"))
_MISSING_MARKERS = {
    UNK: (-100, "unknown words score -100"),
    BOS: (-99, "sentences start without a context"),
    EOS: (-100, "the end of each sentence scores -100"),
}


class ArpaContents(NamedTuple):
    trie: Trie[ModelLevel]
    unk: str | None  # how the file spells the unknown word, if it has one
    metadata: Metadata
    fillers: dict[int, np.ndarray]  # by order, the nodes that the file lacks; unless they spilled


def read_arpa(
    stream: BufferedReader, path: PathLike, loading: LoadOptions, workspace: Workspace
) -> ArpaContents:
    with closing(ArpaSource(stream, display_name(path), loading.encoding, workspace)) as source:
        line = source.metadata_line()
        metadata = metadata_in(b"" if loading.tokens_as_given else line, path, loading.tokenizer)
        return ArpaReader(source, workspace, loading).read(metadata)


class ArpaReader:
    """Reads all that follows the preamble. A file that is refused gives no warnings."""

    def __init__(self, source: ArpaSource, workspace: Workspace, loading: LoadOptions) -> None:
        self._source, self._workspace, self._dialect = source, workspace, loading.dialect
        self._may_spill = loading.workspace is not None
        self._diagnostics = Diagnostics(deferred=True)
        self._unk: bytes | None = None
        self._merges_unks = False  # whether the file has both <unk> and <UNK>, and they are one word
        self._missing_markers: list[int] = []
        self._counts: list[int] = []
        self._missing_unigram: FormatError | None = None  # raised unless it can be the unknown word
        self._is_short = False  # whether a section had too few entries
        self._heading: bytes | None = None  # the last one read

    def read(self, metadata: Metadata) -> ArpaContents:
        try:
            return self._read(metadata)
        except MemoryError as error:
            if self._may_spill or isinstance(error, MemoryLimitError):  # The workspace says what would help.
                raise
            raise MemoryLimitError(
                f"{self._source.name} does not fit in memory; 'statnlp convert -S SIZE' makes a binary model "
                "of it within any budget, and that is mapped and needs little"
            ) from None

    def _read(self, metadata: Metadata) -> ArpaContents:
        with ExitStack() as held:
            self._read_counts()
            with self._workspace.progress.stage("Reading", sum(self._counts)) as self._advance:
                builder, index, repeats = self._read_unigrams(metadata.tokenizer.unk, held)
                for order in range(2, len(self._counts) + 1):
                    self._read_level(order, builder, index)
                self._read_end()
            del index
            try:
                trie = builder.finish()
            except OverflowError as error:
                raise FormatError(
                    f"{self._source.name}: with the prefixes and suffixes that it lacks, it passes the limit "
                    f"of {MAX_NGRAMS:,} {error}-grams; prune the model"
                ) from None
        if (repeats := repeats.joined(builder.repeats)).number and not self._merges_unks:
            others = f", as do {repeats.number - 1:,} more" if repeats.number > 1 else ""
            self._note(
                "repeat", repeats.first_line, f"this entry duplicates an earlier one{others}; the first wins"
            )
        kept = _KEPT_WORD_BYTES * len(trie.vocabulary) + len(trie.vocabulary.words.text)
        fillers = {1: np.array(self._missing_markers, int)}
        if isinstance(builder, TrieBuilder):
            fillers |= builder.fillers
            kept += _KEPT_NGRAM_BYTES * sum(trie.sizes[1:])
        self._workspace.claim(f"ARPA model {next(_LOADS)}", kept, self._source.name)
        self._diagnostics.finish()
        return ArpaContents(trie, self._unk.decode() if self._unk else None, metadata, fillers)

    def _note(self, kind: str, line: int, problem: str) -> None:
        self._diagnostics.warn(kind, self._source.at(line, problem))

    def _ends_early(self, where: str) -> FormatError:
        return self._source.error_at(self._source.last_line, f"the file ends early, {where}; {COPY_AGAIN}")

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
            raise source.error_at(source.last_line, "no counts follow \\data\\; add lines like 'ngram 1=100'")

    def _count(self, text: bytes, line: int) -> int:
        order, match = len(self._counts) + 1, _COUNT.fullmatch(text)
        if not match or int(match[1]) != order:
            if self._is_cut(line):
                raise self._ends_early("within its header")
            expected = f"'ngram {order}=COUNT'" + (" or '\\1-grams:'" if order > 1 else "")
            raise self._source.error_at(
                line, f"{quoted(text)} stands where {expected} belongs; correct the header"
            )
        if order > MAX_ORDER:
            raise self._source.error_at(line, f"the order is above the limit of {MAX_ORDER}; use a lower one")
        if int(match[2]) > MAX_NGRAMS:
            raise self._source.error_at(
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
                    text, order, index, self._dialect.clips_logprobs
                )
            except BadEntry as error:
                line = run.first_line + error.args[1]
                if self._is_cut(line) and error.args[0] != "long word":
                    raise self._ends_early(f"within a {order}-gram") from None
                raise source.error_at(line, entry_problem(run, order, *error.args)) from None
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
        if found < declared and self._dialect.allows_short_sections:
            problem = f"the header declares {declared:,} {order}-grams, but only {found:,} are found"
            self._note(f"short {order}", source.last_line, problem)
            self._is_short = True
        elif found != declared:
            error = source.error_at(
                source.last_line,
                f"the header declares {declared:,} {order}-grams, but {found:,} are found before this line; "
                f"correct the count, or {COPY_AGAIN}",
            )
            if order > 1 or not 0 < found == declared - 1:
                raise error
            self._missing_unigram = error

    def _misplaced(self, expected: str) -> FormatError:
        if self._heading is None or (
            self._source.ends_within_line and expected.encode().startswith(self._heading)
        ):
            return self._ends_early(f"before {expected}")
        return self._source.error_at(
            self._source.last_line,
            f"{quoted(self._heading)} stands where the counts call for '{expected}'; correct one",
        )

    def _checked_unigrams(self, ngrams: Ngrams, lines: np.ndarray, first_line: int) -> tuple[Any, ...]:
        text = bytes(ngrams.rows)
        if (not self._dialect.any_bytes or b"\0" in text) and (unsound := unsound_text(text)):
            line = first_line + int(lines[text.count(b"\n", 0, unsound[0])])
            raise (
                self._ends_early("within a 1-gram")
                if self._is_cut(line)
                else self._source.error_at(line, unsound[1])
            )
        return text, ngrams.logprob.copy(), ngrams.backoff.copy(), lines.astype(np.int64) + first_line

    def _read_unigrams(
        self, unk: str, held: ExitStack
    ) -> tuple[TrieBuilder | ExternalTrieBuilder, WordIndex, Repeats]:
        """Also returns the table for the words of the higher orders, whose memory is `held`."""
        workspace, blocks, count, text_size = self._workspace, [], 0, 0
        what = f"the {self._counts[0]:,} words of {self._source.name}"
        with workspace.claim("1-grams", 0, what):
            for block in self._section(1, None, self._checked_unigrams):
                count, text_size = count + len(block[1]), text_size + len(block[0])
                workspace.claim(
                    "1-grams", _READING_WORD_BYTES * count + _READING_TEXT_COPIES * text_size, what
                )
                blocks.append(block)
            vocabulary, logprob, backoff, index, repeats = self._unigrams(blocks, unk)
        held.enter_context(workspace.claim("word index", _INDEXED_WORD_BYTES * count + 2 * text_size, what))
        size = builder_bytes(self._counts, at_worst=workspace.has_chosen_budget)
        fits = not self._may_spill or workspace.is_roomy(size)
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
        if self._dialect.merges_unks and b"\n<unk>\n" in text and b"\n<UNK>\n" in text:
            self._merges_unks, text = True, _CAPITAL_UNK.sub(b"<unk>", text)
        unks = self._dialect.other_unks
        self._unk, *ends = _marker_spellings(text, (unk.encode(), *OTHER_UNKS) if unks is None else unks)
        if self._missing_unigram and (self._unk or not all(b"\n%b\n" % word in text for word in ends)):
            raise self._missing_unigram
        markers = [self._unk or b"<unk>", *ends]
        distinct = WordSet(len(lines))
        distinct.add(Words(b"\n".join(markers) + b"\n"))
        ids = distinct.add(Words(memoryview(text)[1:]))
        words = _respelled(distinct.release(), MARKERS.text.tobytes())
        words, (new_ids,) = merged_words([words], self._workspace.threads)
        vocabulary = WordTable(words)
        del words

        entries = np.full(len(vocabulary), len(ids))  # each word's first entry
        np.minimum.at(entries, new_ids[ids], np.arange(len(ids)))
        unused = []
        if self._merges_unks:  # In KenLM, the later entry wins.
            entries[UNK] = np.flatnonzero(ids == UNK)[-1]
        is_copy = entries[EOS] == entries[BOS] + 1 < len(ids) and len(set(logprob[entries[[BOS, EOS]]])) == 1
        if is_copy and not self._dialect.takes_copied_eos and len(later := np.flatnonzero(ids == EOS)[1:]):
            # Hugging Face's wav2vec2 recipe adds such a copy, which would make the end of a sentence free.
            self._note("copy", lines[entries[EOS]], "this copy of <s> duplicates </s>; the real entry wins")
            unused, entries[EOS] = [entries[EOS]], later[0]
        logprob, backoff = (np.append(column, np.float32(0))[entries] for column in (logprob, backoff))
        self._missing_markers = [marker for marker in (UNK, BOS, EOS) if entries[marker] == len(ids)]
        for marker in self._missing_markers:
            self._supply(marker, logprob, backoff)
            if marker != UNK:
                markers[marker] += b" "  # No word matches this, so a longer n-gram with it is refused.
        first_words = b"\n".join(markers) + b"\n"
        index = index_favouring(_respelled(vocabulary.words, first_words), _by_use(logprob))
        repeats = Repeats.on(np.delete(lines, np.append(entries[entries < len(ids)], np.array(unused, int))))
        return vocabulary, logprob, backoff, index, repeats

    def _supply(self, marker: int, logprob: np.ndarray, backoff: np.ndarray) -> None:
        """Give values to a marker that the file lacks."""
        if marker == UNK and self._dialect.missing_unk is not None:
            logprob[UNK] = self._dialect.missing_unk
            return
        logprob[marker], effect = _MISSING_MARKERS[marker]
        if marker != UNK and self._dialect.missing_markers_are_unk:
            logprob[marker], backoff[marker], effect = logprob[UNK], backoff[UNK], "it scores as <unk>"
        word = MARKERS.word(marker).decode()
        cause = "; its header counts one more 1-gram, as after `grep -v unk`" if self._missing_unigram else ""
        self._diagnostics.warn(word, f"{self._source.name} has no {word}, so {effect}{cause}")

    def _read_level(self, order: int, builder: Any, index: WordIndex) -> None:
        declared = self._counts[order - 1]
        level, room = builder.next_level(declared), declared
        for block in self._section(order, index, level.partition):
            room -= block.size
            if room >= 0:  # If not, the section is only being counted, for the error.
                level.add(block)
        builder.append(level, lambda share: self._advance(share * declared * _SORTING_SHARE))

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


def _marker_spellings(words: bytes, unks: tuple[bytes, ...]) -> tuple[Any, bytes, bytes]:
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
