"""`count`, and the input that it shares with `train`: text, counts, or both."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from numbers import Integral
from typing import Any

from statnlp.errors import OptionError
from statnlp.formats._binary import read_counts, write_counts
from statnlp.lm._counts import Counts
from statnlp.ngram._counting import count_tokens
from statnlp.ngram._limits import WordLimits, WordList
from statnlp.ngram._merging import merge_counts
from statnlp.ngram._tokens import Tokens, read_tokens
from statnlp.ngram._trie import MAX_ORDER, CountLevel, Trie
from statnlp.storage._container import Container, is_container, open_unpacked
from statnlp.storage._memory import parse_budget
from statnlp.storage._output import Output, refuse_overwriting
from statnlp.storage._scratch import Scratch
from statnlp.storage._streams import OpenPipe, PathLike, peekable
from statnlp.storage._workspace import Workspace
from statnlp.text._corpus import Corpus, Text, as_corpus, files_of
from statnlp.text._tokenizer import Tokenizer

DEFAULT_ORDER = 3

TextOrCounts = Text | Counts | Sequence[Counts | Corpus | os.PathLike[str]]


def count(
    text: TextOrCounts,
    order: int | None = None,
    *,
    vocab: WordList | None = None,
    min_count: int | None = None,
    vocab_size: int | None = None,
    tokenizer: PathLike | None = None,
    lowercase: bool | None = None,
    unk: str | None = None,
    out: PathLike | None = None,
    memory: int | str | None = None,
    temp_dir: PathLike | None = None,
    threads: int | None = None,
    executor: Any = None,
    progress: bool = False,
) -> Counts:
    """Count n-grams once, to train many models on them. The arguments are those of `train`.

    Counts and counts files among the input are merged with each other and with any text.
    """
    with ExitStack() as stack:
        output = None if out is None else stack.enter_context(Output(out))
        scratch = stack.enter_context(Scratch(temp_dir))
        source = TrainingText(text, order, tokenizer, lowercase, unk, vocab, min_count, vocab_size, scratch)
        # Counts may be merged into their own file, since nothing is lost by that.
        refuse_overwriting(out, files_of(source.corpus, vocab, tokenizer), "out")
        workspace = stack.enter_context(open_workspace(threads, progress, memory, temp_dir, executor))
        trie = source.count(workspace)
        if output is not None:
            with workspace.progress.stage("Writing"):
                write_counts(output, trie, source.tokenizer)
        return Counts._of(trie.with_columns(workspace.outliving), source.tokenizer)


def open_workspace(
    threads: int | None, progress: bool, memory: int | str | None, temp_dir: PathLike | None, executor: Any
) -> Workspace:
    if executor is None:
        return Workspace(threads, progress, parse_budget(memory), temp_dir)
    from statnlp.storage._cluster import ClusterWorkspace

    return ClusterWorkspace(executor, progress, parse_budget(memory), temp_dir)


def check_order(order: Any) -> int:
    if not isinstance(order, Integral) or isinstance(order, bool) or not 1 <= int(order) <= MAX_ORDER:
        raise OptionError(f"order must be a whole number from 1 to {MAX_ORDER}, not {order!r}")
    return int(order)


class TrainingText:
    """What `train` or `count` was given, with its options checked.

    Piped or compressed counts are unpacked into `scratch`, or else into memory.
    """

    def __init__(
        self,
        text: TextOrCounts,
        order: int | None,
        tokenizer: PathLike | None = None,
        lowercase: bool | None = None,
        unk: str | None = None,
        vocab: WordList | None = None,
        min_count: int | None = None,
        vocab_size: int | None = None,
        scratch: Scratch | None = None,
    ) -> None:
        # The options come first, since a pipe may keep us waiting.
        order = None if order is None else check_order(order)
        self.tokenizer = Tokenizer.from_options(tokenizer, bool(lowercase), unk)
        self.corpus, self.counts = _text_and_counts(text, scratch)
        counted_order = min((counts.order for counts in self.counts), default=None)
        self.order = order or counted_order or DEFAULT_ORDER
        if counted_order and self.order > counted_order:
            raise OptionError(
                f"the counts go up to order {counted_order}, not {self.order}; count the text again"
            )
        if self.counts:
            self.tokenizer = self.counts[0]._tokenizer.confirmed("the counts", tokenizer, lowercase, unk)
        for counts in self.counts:
            if counts._tokenizer != self.tokenizer:
                raise OptionError(
                    f"counts made with {self.tokenizer.describe()} and with {counts._tokenizer.describe()} "
                    "cannot be merged; count both texts with the same options"
                )
        self.limits = WordLimits.from_options(vocab, min_count, vocab_size, self.tokenizer)

    def tokens(self, workspace: Workspace) -> Tokens | None:
        """The text as word ids, or None if some of the input is counts."""
        if self.counts or self.corpus is None:
            return None
        return read_tokens(workspace, self.corpus, self.tokenizer, self.limits)

    def count(self, workspace: Workspace) -> Trie[CountLevel]:
        if (tokens := self.tokens(workspace)) is not None:
            return count_tokens(workspace, tokens, self.order, consume=True)
        tries = [counts._trie for counts in self.counts]
        if self.corpus is not None:
            tokens = read_tokens(workspace, self.corpus, self.tokenizer, WordLimits())
            tries.append(count_tokens(workspace, tokens, self.order, consume=True))
        return merge_counts(workspace, tries, self.order, self.limits)


def _text_and_counts(text: TextOrCounts, scratch: Scratch | None) -> tuple[Corpus | None, list[Counts]]:
    items: Any = [text] if isinstance(text, Counts) else text
    counts = []
    if isinstance(items, list | tuple) and items and isinstance(items[0], Counts | os.PathLike):
        counts = [item for item in items if isinstance(item, Counts)]
        items = [item for item in items if not isinstance(item, Counts)]
        if not items:
            return None, counts
        items = items[0] if len(items) == 1 and isinstance(items[0], Corpus) else Corpus(*items)
    corpus = as_corpus(items, training=True)
    if not corpus._paths:
        return corpus, counts
    corpus._size()  # Refuses a missing file before any wait on a pipe.
    texts: list[PathLike] = []
    holds_pipe = False
    for path in corpus._paths:
        # One program may fill several pipes in turn, so none is opened while another is unread.
        path = path if holds_pipe else peekable(path)
        if is_container(path):
            container = Container.open(path) if scratch is None else open_unpacked(path, scratch)
            counts.append(Counts._of(*read_counts(container)))
        else:
            texts.append(path)
            holds_pipe |= isinstance(path, OpenPipe)
    return corpus._with_paths(texts) if texts else None, counts
