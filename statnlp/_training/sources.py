"""The input of `train` and `count`: text, counts or both, without the text that is held out."""

import io
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.smoothing import hash_sentences
from statnlp._models.metadata import is_side_file, metadata_beside
from statnlp._models.trie import read_counts
from statnlp._runtime.columns import chunks
from statnlp._runtime.container import Container, is_container, open_unpacked
from statnlp._runtime.input import OpenPipe, PathLike, is_stream, open_input, peekable
from statnlp._runtime.machine import MIB, resident_bytes
from statnlp._runtime.output import is_an_input, refuse_overwriting
from statnlp._runtime.workspace import Workspace
from statnlp._text.corpus import Corpus, Text, TextSource, as_source, files_of
from statnlp._text.tokenizer import TextOptions, Tokenizer, TokenizerOptions, split_text_options
from statnlp._training.counts import CountData, unmapped
from statnlp._training.text_counts import CUT_OFF_REMEDY, Orders, read_text_counts
from statnlp._trie.counting import count_tokens, merge_counts
from statnlp._trie.tokens import Tokens, WordLimits, WordOptions, expect_merging, keep_beside, read_tokens
from statnlp._trie.trie import MAX_ORDER, CountLevel, Trie
from statnlp.errors import InputError, OptionError, _warn, whole_number
from statnlp.smoothing._base import Estimator
from statnlp.smoothing._heldout import HASH_BASES, in_vocabulary

_START_BYTES, _PIECE_BYTES = 1 << 12, 1 << 20
_SHINGLE = 16  # So many sentences in a row do not repeat by chance, even in a text of stock phrases.
_LEAST_SENTENCES = 4
_SAMPLED_SHINGLES = 1 << 14
_CHUNK_BYTES = 1 << 19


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


def refuse_overlap(workspace: Workspace, training: Tokens, heldout: Tokens) -> None:
    """Refuse held-out text whose sentences mostly stand in the training text too, in the same order."""
    heldout = in_vocabulary(workspace, heldout, training.vocabulary)
    width = min(_SHINGLE, sum(map(len, _sentence_hashes(heldout))))
    if width < _LEAST_SENTENCES:
        return
    sample = np.empty(0, np.uint64)  # the lowest hashes
    times: np.ndarray = np.empty(0)  # how often each occurs
    for shingles in _shingles(heldout, width):
        sample, places = np.unique(np.append(sample, shingles), return_inverse=True)
        times = np.bincount(places, np.append(times, np.ones(len(shingles))))
        sample, times = sample[:_SAMPLED_SHINGLES], times[:_SAMPLED_SHINGLES]
    is_shared = np.zeros(len(sample), bool)
    for shingles in _shingles(training, width):
        shingles = shingles[shingles <= sample[-1]]
        places = sample.searchsorted(shingles)
        is_shared[places[sample[places] == shingles]] = True
    # Runs of boilerplate or of unknown words repeat, so it must be most both with and without the repeats.
    if (share := min(is_shared.mean(), times[is_shared].sum() / times.sum())) > 0.5:
        raise InputError(
            f"{share:.0%} of the held-out text is also in the training text, sentence after "
            "sentence; take it out of the training text, or hold out other text"
        )


def _shingles(tokens: Tokens, width: int) -> Iterator[np.ndarray]:
    """A hash of each run of `width` sentences."""
    hashes = np.empty(0, np.uint64)
    for more in _sentence_hashes(tokens):
        hashes = np.concatenate([hashes, more])
        shingles = np.zeros(max(0, len(hashes) - width + 1), np.uint64)
        for at in range(width):
            shingles *= np.uint64(HASH_BASES[1])
            shingles += hashes[at : at + len(shingles)]
        hashes = hashes[len(shingles) :]
        yield shingles


def _sentence_hashes(tokens: Tokens) -> Iterator[np.ndarray]:
    word_hashes, base, unfinished = tokens.vocabulary.words.hashes(), HASH_BASES[0], 0
    for ids in chunks(tokens.ids, _CHUNK_BYTES):
        hashes, lengths = hash_sentences(ids, word_hashes, base)
        hashes[0] = (unfinished * pow(base, int(lengths[0]), 2**64) + int(hashes[0])) % 2**64
        unfinished = int(hashes[-1])
        yield hashes[:-1]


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


class TrainingData(NamedTuple):
    """The input once it is read: text as word ids, or else counts. `heldout` has a vocabulary of its own."""

    source: Tokens | Trie[CountLevel]
    heldout: Tokens | None = None
    tokenizer: Tokenizer = Tokenizer()


class CountOptions(NamedTuple):
    """Which counts are among the input, and what may be done with them."""

    text_files: CountFiles | None = None
    verify: bool = True  # the checksums of binary counts
    takes_cut_offs: bool = False
    repairs: bool = True  # whether text counts that contradict each other are raised, or else refused
    merges: bool = False  # The output holds all of the input, so it may replace a file of binary counts.


_ONLY_COMPLETE = CountOptions()


@dataclass(frozen=True)
class TrainingText:
    """What `train` or `count` was given, checked. The counts have been read, and the text has not."""

    corpus: TextSource | None
    counts: list[CountData]
    heldout: Text | TextSource | None
    order: int
    tokenizer: Tokenizer
    limits: WordLimits
    lost_text: bool  # whether held-out files were taken out of `corpus`

    @classmethod
    def open(
        cls,
        text: Any,
        order: int | None,
        options: TextOptions,
        workspace: Workspace,
        *,
        counting: CountOptions = _ONLY_COMPLETE,
        heldout: Text | None = None,
        test: Text | None = None,
        out: PathLike | None = None,
    ) -> "TrainingText":
        """The files of `heldout` and `test` are left out, and an `out` that is an input is refused."""
        held_before = resident_bytes()
        # The options come first, since a pipe may keep us waiting.
        tokenizing, words = split_text_options(options)
        order = None if order is None else check_order(order)
        tokenizer, count_files = tokenizing.for_text(), _count_files(counting.text_files)
        if text is None and count_files is None:
            raise OptionError("give text, counts or `read_counts`")
        others = files_of(count_files, heldout, tokenizing.tokenizer, *words.values())
        refuse_overwriting(out, [*others, *files_of(None if counting.merges else text)])

        given, counts = (None, []) if text is None else _text_and_counts(text, workspace, counting.verify)
        kept_whole = [] if counting.merges else [each.path for each in counts]
        refuse_overwriting(out, files_of(given, *kept_whole))
        if order and counts and order > (highest := min(each.trie.order for each in counts)):
            raise OptionError(f"the counts go up to order {highest}, not {order}; count the text again")
        corpus = _without_heldout(given, text, [heldout, test])
        if given is not None and corpus is None and not (counts or count_files):
            raise nothing_remains(given.name)

        tokenizer = _tokenizer_of_counts(counts, count_files, tokenizing, tokenizer)
        workspace.claim("the tokenizer and the counts", max(0, resident_bytes() - held_before))
        limits = WordOptions(**words).limits(tokenizer, workspace)
        if count_files is not None:
            orders = Orders(order, takes_cut_offs=counting.takes_cut_offs, repairs=counting.repairs)
            counts.append(CountData(read_text_counts(workspace, count_files, tokenizer, orders), tokenizer))
            keep_beside("the text counts", counts[-1].trie.vocabulary.words)
        settled = order or min((each.trie.order for each in counts), default=DEFAULT_ORDER)
        if settled > 1 and not counting.takes_cut_offs and any(each.trie.has_cut_offs for each in counts):
            raise InputError(f"the counts have cut-offs, so their orders do not add up; {CUT_OFF_REMEDY}")
        if counting.merges:
            _refuse_losing_counts(out, counts, order, settled)
        lost_text = given is not None and (corpus is None or len(corpus.paths) < len(given.paths))
        return cls(corpus, counts, heldout, settled, tokenizer, limits, lost_text)

    def read(self, workspace: Workspace, estimator: Estimator | None = None) -> TrainingData:
        """Tokenize, and merge any counts. Held-out text is read too, if `estimator` has a use for it."""
        # Held-out text comes first: a fault in it shows at once, and the training words set the budget last.
        heldout = self._read_heldout(workspace, estimator)
        tries = [each.trie for each in self.counts]
        if self.corpus is not None:
            tokens = read_tokens(
                workspace, self.corpus, self.tokenizer, WordLimits() if tries else self.limits
            )
            if heldout is not None:
                refuse_overlap(workspace, tokens, heldout)
            if not tries:
                return TrainingData(tokens, heldout, self.tokenizer)
            keep_beside("the text", tokens.vocabulary.words)
            expect_merging(workspace, [tokens.vocabulary, *(trie.vocabulary for trie in tries)])
            tries.append(count_tokens(workspace, tokens, self.order, consume=True))
        return TrainingData(merge_counts(workspace, tries, self.order, self.limits), heldout, self.tokenizer)

    def count(self, workspace: Workspace) -> Trie[CountLevel]:
        source = self.read(workspace).source
        return (
            count_tokens(workspace, source, self.order, consume=True)
            if isinstance(source, Tokens)
            else source
        )

    def _read_heldout(self, workspace: Workspace, estimator: Estimator | None) -> Tokens | None:
        if estimator is not None:
            check_input(estimator, has_text=not self.counts, has_heldout=self.heldout is not None)
        if self.heldout is None:
            return None
        if estimator is not None and not estimator._uses_heldout:
            effect = "only leaves its files out of training" if self.lost_text else "is not used"
            _warn(f"{estimator} fits nothing on held-out text, so `heldout` {effect}")
            return None
        heldout = read_tokens(workspace, as_source(self.heldout, training=True), self.tokenizer, WordLimits())
        keep_beside("the held-out text", heldout.vocabulary.words)
        return heldout


def check_order(order: Any) -> int:
    return whole_number("order", order, 1, MAX_ORDER)


def check_input(estimator: Estimator, has_text: bool, has_heldout: bool) -> None:
    """Refuse an estimator that would have to split the text, where there are only counts."""
    if has_text or not estimator._splits_text(has_heldout):
        return
    if estimator._uses_halves:
        raise OptionError(
            f"{estimator.name} must split the text in halves; give the text, or use held-out on counts"
        )
    raise OptionError(
        f"{estimator.name} is fitted on held-out text, which cannot be set aside from counts; give `heldout`"
    )


def _without_heldout(
    corpus: TextSource | None, text: Any, held_texts: list[Text | None]
) -> TextSource | None:
    """`corpus`, which was given as `text`, without the files of the held-out texts. None if none remains."""
    for held in held_texts:
        if held is not None and corpus is not None:
            are_lists = type(held) is type(text) is list and all(type(item) is str for item in held)
            corpus = None if held is text or (are_lists and held == text) else without_files(corpus, held)
    return corpus


def _tokenizer_of_counts(
    counts: list[CountData], count_files: TextSource | None, options: TokenizerOptions, for_text: Tokenizer
) -> Tokenizer:
    """Counts keep their tokenizer, and any text is read as theirs was. Without counts it is `for_text`."""
    noted = [metadata_beside(path, options) for path in files_of(count_files)]
    known = [each.tokenizer for each in counts] + [each.tokenizer for each in noted if each]
    for other in known[1:]:
        if other != known[0]:
            raise OptionError(
                f"counts made with {known[0].describe()} and with {other.describe()} "
                "cannot be merged; count both texts with the same options"
            )
    if known:
        return options.confirm(known[0], "the counts") if counts else known[0]
    return for_text if count_files is None else replace(for_text, fold=bool(options.fold))


def _refuse_losing_counts(
    out: PathLike | None, counts: list[CountData], asked: int | None, order: int
) -> None:
    """Refuse to merge into a file of counts that would lose what no option asked it to."""
    has_cut_offs = order > 1 and any(each.trie.has_cut_offs for each in counts)
    for each in counts:
        if asked is None and each.trie.order > order:
            loss = f"the orders that other counts lack; give `order={order}`"
        elif has_cut_offs and not each.trie.has_cut_offs:
            loss = "its completeness, since other counts have cut-offs; leave those out"
        else:
            continue
        if is_an_input(out, [each.path]):
            raise OptionError(f"{out} is also an input, and would lose {loss}, or choose another `out`")


def _text_and_counts(
    items: Any, workspace: Workspace, verify: bool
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
            container = open_unpacked(path, workspace.scratch, verify=verify, threads=workspace.threads)
            with workspace.claim(
                "checking", _checking_bytes(container), f"the vocabulary of {container.name}"
            ):
                trie, tokenizer = read_counts(container)
            if counts and tokenizer == counts[0].tokenizer:
                tokenizer = counts[0].tokenizer  # A subword tokenizer is large.
            read = CountData(trie, tokenizer, path)
            counts.append(unmapped(read, container) if len(corpus.paths) > 1 else read)
        else:
            texts.append(path)
            holds_pipe |= isinstance(path, OpenPipe)
    return corpus.with_paths(texts) if texts else None, counts


def _checking_bytes(container: Container) -> int:
    """Checking a file of counts holds its words a few times over. Every budget has room for a few."""
    size = 3 * sum(
        section.size for name, section in container.sections.items() if name.startswith("vocabulary.")
    )
    return size if size > 16 * MIB else 0


def _count_files(files: Any) -> TextSource | None:
    if isinstance(files, list | tuple):
        files = Corpus(*files) if files else None
    if files is None:
        return None
    source = as_source(files)
    if not source.paths:
        raise OptionError("`read_counts` takes a path, a list of paths or a Corpus of files")
    source.size()  # Refuses a missing file.
    return source.with_paths([path for path in source.paths if not is_side_file(path)] or source.paths)
