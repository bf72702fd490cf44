"""The input of `train` and `count`: text, counts, or both, without any held-out files."""

import io
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from itertools import chain
from numbers import Integral
from typing import Any

from statnlp._core.words import Words
from statnlp._models.metadata import is_side_file, metadata_beside
from statnlp._models.trie import read_counts
from statnlp._runtime.container import Container, is_container, open_unpacked
from statnlp._runtime.input import OpenPipe, PathLike, is_stream, need, open_input, peekable
from statnlp._runtime.machine import MIB
from statnlp._runtime.output import refuse_overwriting
from statnlp._runtime.workspace import Workspace
from statnlp._text.corpus import Corpus, Text, TextSource, as_source, files_of
from statnlp._text.tokenizer import TokenizerOptions
from statnlp._training.counts import CountData, unmapped
from statnlp._training.text_counts import CUT_OFF_REMEDY, Orders, read_text_counts
from statnlp._trie.counting import count_tokens, merge_counts
from statnlp._trie.tokens import (
    Tokens,
    WordLimits,
    WordOptions,
    block_words,
    expect_merging,
    followed_by,
    keep_beside,
    read_tokens,
)
from statnlp._trie.trie import MAX_ORDER, CountLevel, Trie
from statnlp.errors import InputError, OptionError, _warn
from statnlp.smoothing._base import Estimator
from statnlp.smoothing._fitting import Fitter, check_input

_START_BYTES, _PIECE_BYTES = 1 << 12, 1 << 20


def without_files(corpus: TextSource, heldout: Any) -> TextSource | None:
    """The corpus without the files of `heldout`, under any name, and their copies. None if none remains."""
    held = _files(heldout)
    if not corpus.paths or not held:
        return corpus
    if len({(each.reading.field or "text").casefold() for each in (corpus, as_source(heldout))}) > 1:
        return corpus  # Another column is another text.
    identities = set(map(_identity, held)) - {None}
    starts: dict[bytes, list[PathLike]] = {}
    for path in held:
        if not is_stream(path):
            starts.setdefault(_start(path), []).append(path)

    def is_held(path: PathLike) -> bool:
        if _identity(path) in identities:
            return True
        return not is_stream(path) and any(_is_copy(path, other) for other in starts.get(_start(path), ()))

    paths = [path for path in corpus.paths if not is_held(path)]
    return corpus.with_paths(paths) if paths else None


def nothing_remains(name: str) -> OptionError:
    return OptionError(
        f"all of the training text ({name}) is also held out, so none remains to train on; "
        "hold out other text, or none"
    )


def _files(text: Any) -> Sequence[PathLike]:
    if isinstance(text, io.IOBase):
        name = getattr(text, "name", None)
        return [name] if isinstance(name, str) and os.path.isfile(name) else []
    source = as_source(text, training=True)
    if source.paths:
        source.size()  # Refuses a missing file.
    return source.paths


def _identity(path: PathLike) -> tuple[int, int] | None:
    with suppress(OSError, ValueError, AttributeError):
        status = os.stat(sys.stdin.fileno() if path == "-" else path)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _start(path: PathLike) -> bytes:
    with open_input(path) as stream:
        return stream.read(_START_BYTES)


def _is_copy(path: PathLike, other: PathLike) -> bool:
    with open_input(path) as first, open_input(other) as second:
        while (piece := first.read(_PIECE_BYTES)) == second.read(_PIECE_BYTES):
            if not piece:
                return True
    return False


DEFAULT_ORDER = 3

CountFiles = PathLike | Corpus | Sequence[PathLike]


def check_order(order: Any) -> int:
    if not isinstance(order, Integral) or isinstance(order, bool) or not 1 <= int(order) <= MAX_ORDER:
        raise OptionError(f"order must be a whole number from 1 to {MAX_ORDER}, not {order!r}")
    return int(order)


class TrainingText:
    """What `train` or `count` was given, with its options checked.

    Counts come as a list of `CountData`. Piped or compressed ones are unpacked into the folder of
    `workspace`, whose budget covers all that is read, or else into memory.
    `text_counts` are files that `add_text_counts` reads.
    """

    def __init__(
        self,
        text: Any,
        order: int | None,
        reading: TokenizerOptions = TokenizerOptions(),
        words: WordOptions = WordOptions(),
        workspace: Workspace | None = None,
        text_counts: CountFiles | None = None,
        verify: bool = True,
    ) -> None:
        # The options come first, since a pipe may keep us waiting.
        order = None if order is None else check_order(order)
        self.tokenizer = reading.for_text()
        self.text_counts = _count_files(text_counts)
        if text is None and self.text_counts is None:
            raise OptionError("give text, counts or read_counts")
        self.corpus, self.counts = (None, []) if text is None else _text_and_counts(text, workspace, verify)
        self._given, self._asked_order = text, order
        self._lists = [words.vocab, words.lexicon, reading.tokenizer]
        counted_order = min((counts.trie.order for counts in self.counts), default=None)
        self.order = order or counted_order or DEFAULT_ORDER
        if counted_order and self.order > counted_order:
            raise OptionError(
                f"the counts go up to order {counted_order}, not {self.order}; count the text again"
            )
        self._settle_tokenizer(reading)
        workspace = workspace or Workspace()
        workspace.plan()  # The tokenizer and the counts have taken memory.
        with followed_by(workspace, self._words_to_come(workspace, self.text_counts, self.corpus)):
            self.limits = words.limits(self.tokenizer, workspace)

    def _settle_tokenizer(self, reading: TokenizerOptions) -> None:
        """Counts keep their tokenizer, and any text is read as theirs was."""
        noted = [metadata_beside(path, reading) for path in files_of(self.text_counts)]
        known = [counts.tokenizer for counts in self.counts] + [each.tokenizer for each in noted if each]
        for other in known[1:]:
            if other != known[0]:
                raise OptionError(
                    f"counts made with {known[0].describe()} and with {other.describe()} "
                    "cannot be merged; count both texts with the same options"
                )
        if known:
            self.tokenizer = reading.confirm(known[0], "the counts") if self.counts else known[0]
        elif self.text_counts is not None:
            self.tokenizer = replace(self.tokenizer, fold=bool(reading.fold))

    def leave_out(self, *held: Text | None) -> None:
        """Take the files of these held-out texts out of the training text."""
        for text in held:
            if text is None or self.corpus is None:
                continue
            is_same = text is self._given or (
                type(text) is type(self._given) is list
                and all(type(item) is str for item in text)
                and text == self._given
            )
            name, self.corpus = self.corpus.name, None if is_same else without_files(self.corpus, text)
            if self.corpus is None and not (self.counts or self.text_counts):
                raise nothing_remains(name)

    def refuse_replacing(self, out: PathLike | None, *others: object, merges: bool = False) -> None:
        """Refuse an `out` that is an input. If it `merges` them all, it may be one of the binary counts."""
        counted = [] if merges else [counts.path for counts in self.counts]
        refuse_overwriting(
            out, files_of(self.corpus, self.text_counts, *counted, *self._lists, *others), "out"
        )

    def refuse_losing_counts(self, out: PathLike | None) -> None:
        """Refuse to merge into a file of counts that would lose what no option asked it to."""
        has_cut_offs = any(counts.trie.has_cut_offs for counts in self.counts)
        for counts in self.counts:
            if self._asked_order is None and counts.trie.order > self.order:
                loss = f"the orders that other counts lack; give --order {self.order}"
            elif has_cut_offs and self.order > 1 and not counts.trie.has_cut_offs:
                loss = "its completeness, since other counts have cut-offs; leave those out"
            else:
                continue
            try:
                refuse_overwriting(out, [counts.path])
            except OptionError:
                raise OptionError(
                    f"{out} is also an input, and would lose {loss}, or choose another --out"
                ) from None

    def _followed_by(self, workspace: Workspace, *texts: TextSource | None) -> AbstractContextManager[None]:
        return followed_by(workspace, chain(self.limits.batches, self._words_to_come(workspace, *texts)))

    def _words_to_come(self, workspace: Workspace, *texts: TextSource | None) -> Iterator[Words]:
        for text in filter(None, texts):
            yield from block_words(workspace, text, self.tokenizer)
        yield from (counts.trie.vocabulary.words for counts in self.counts)

    def add_text_counts(self, workspace: Workspace, takes_cut_offs: bool = False) -> None:
        """Read the text counts, if there are any. Only then is `order` settled, so this comes first."""
        if self.text_counts is not None:
            with self._followed_by(workspace, self.corpus):
                orders = Orders(self._asked_order, takes_cut_offs=takes_cut_offs)
                trie = read_text_counts(workspace, self.text_counts, self.tokenizer, orders)
            keep_beside("the text counts", trie.vocabulary.words)
            self.counts.append(CountData(trie, self.tokenizer))
            self.order = self._asked_order or min(counts.trie.order for counts in self.counts)
        if self.order > 1 and not takes_cut_offs and any(counts.trie.has_cut_offs for counts in self.counts):
            raise InputError(f"the counts have cut-offs, so their orders do not add up; {CUT_OFF_REMEDY}")

    def tokens(self, workspace: Workspace) -> Tokens | None:
        """The text as word ids, or None if some of the input is counts."""
        if self.counts or self.corpus is None:
            return None
        return read_tokens(workspace, self.corpus, self.tokenizer, self.limits)

    def count(self, workspace: Workspace) -> Trie[CountLevel]:
        if (tokens := self.tokens(workspace)) is not None:
            return count_tokens(workspace, tokens, self.order, consume=True)
        tries = [counts.trie for counts in self.counts]
        if self.corpus is not None:
            with self._followed_by(workspace):
                tokens = read_tokens(workspace, self.corpus, self.tokenizer, WordLimits())
            keep_beside("the text", tokens.vocabulary.words)
            expect_merging(workspace, [tokens.vocabulary, *(trie.vocabulary for trie in tries)])
            tries.append(count_tokens(workspace, tokens, self.order, consume=True))
        return merge_counts(workspace, tries, self.order, self.limits)

    def used_heldout(self, estimator: Estimator, heldout: Text | None) -> Text | None:
        """Refuse the lack of held-out text where it is needed, and warn of it where it is not."""
        check_input(estimator, not (self.counts or self.text_counts), heldout is not None)
        if heldout is None or estimator._uses_heldout:
            return heldout
        _warn(f"{estimator} fits nothing on held-out text, so heldout is not used")
        return None

    def fitter(self, workspace: Workspace, heldout: Text | None, once: bool) -> Fitter:
        # Held-out text comes first: a fault in it shows at once, and the training words set the budget last.
        held = None
        if heldout is not None:
            with self._followed_by(workspace, self.corpus):
                held = read_tokens(workspace, as_source(heldout, training=True), self.tokenizer, WordLimits())
            keep_beside("the held-out text", held.vocabulary.words)
        return Fitter(workspace, self.tokens(workspace) or self.count(workspace), self.order, held, once)


def _allow_for_checking(container: Container) -> None:
    """Checking a file of counts holds its words a few times over. Every budget has room for a few."""
    size = 3 * sum(
        section.size for name, section in container.sections.items() if name.startswith("vocabulary.")
    )
    if size > 16 * MIB:
        need("checking", size, f"the vocabulary of {container.name}")


def _count_files(files: Any) -> TextSource | None:
    if isinstance(files, list | tuple):
        files = Corpus(*files) if files else None
    if files is None:
        return None
    source = as_source(files)
    if not source.paths:
        raise OptionError("read_counts takes a path, a list of paths or a Corpus of files")
    source.size()  # Refuses a missing file.
    return source.with_paths([path for path in source.paths if not is_side_file(path)] or source.paths)


def _text_and_counts(
    items: Any, workspace: Workspace | None, verify: bool
) -> tuple[TextSource | None, list[CountData]]:
    counts = []
    if isinstance(items, list | tuple) and items and isinstance(items[0], CountData | os.PathLike):
        counts = [item for item in items if isinstance(item, CountData)]
        items = [item for item in items if not isinstance(item, CountData)]
        if not items:
            return None, counts
        items = items[0] if len(items) == 1 and isinstance(items[0], Corpus) else Corpus(*items)
    corpus = as_source(items, training=True)
    if not corpus.paths:
        return corpus, counts
    corpus.size()  # Refuses a missing file before any wait on a pipe.
    texts: list[PathLike] = []
    holds_pipe = False
    for path in corpus.paths:
        # One program may fill several pipes in turn, so none is opened while another is unread.
        path = path if holds_pipe else peekable(path)
        if is_container(path):
            if workspace is None:
                container = Container.open(path, verify=verify)
            else:
                container = open_unpacked(path, workspace.scratch, verify=verify, threads=workspace.threads)
            _allow_for_checking(container)
            trie, tokenizer = read_counts(container)
            if counts and tokenizer == counts[0].tokenizer:
                tokenizer = counts[0].tokenizer  # A subword tokenizer is large.
            read = CountData(trie, tokenizer, path)
            counts.append(unmapped(read, container) if len(corpus.paths) > 1 else read)
        else:
            texts.append(path)
            holds_pipe |= isinstance(path, OpenPipe)
    return corpus.with_paths(texts) if texts else None, counts
