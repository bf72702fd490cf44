"""The plain layout, a trie of float32 values, and how the container holds it or a trie of counts."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, count, pairwise
from typing import Any, NamedTuple

import numpy as np

from statnlp._core import trie as kernels
from statnlp._core.trie import TrieView, index_by_frequency, is_well_formed, slot_bytes
from statnlp._core.words import WordIndex, Words
from statnlp._models.base import BackoffScorer, Contents, ModelData, Sampler, Stored
from statnlp._runtime.columns import Column, chunks, concatenate, index_dtype
from statnlp._runtime.container import Container, Deferred, SectionData, write_container
from statnlp._runtime.lazy import lazy
from statnlp._runtime.machine import enclosing_claim
from statnlp._runtime.workspace import Workspace
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import BOS, EOS, MARKERS, WordTable
from statnlp._trie.trie import (
    MAX_ORDER,
    TIER_STEP,
    CountLevel,
    Level,
    ModelLevel,
    Trie,
    model_view,
    spans,
    tier_sizes,
    unigram_shape,
)
from statnlp.errors import FormatError

MODEL, COUNTS = BackoffScorer.kind, "n-gram counts"
_INDEXES = (np.uint32, np.uint64)
_LARGE_BATCH = 1 << 12  # tokens


class _MappedFile(NamedTuple):
    """The file whose pages a trie's arrays are."""

    size: int
    unmapped: Callable[[], "TrieScorer"]


class _Lookups(NamedTuple):
    """What makes large batches faster, for about 12 bytes a bigram and 24 a word."""

    view: TrieView
    words: WordIndex


class TrieScorer(BackoffScorer):
    """`checker` refuses the trie if the file that it is mapped from is damaged."""

    def __init__(
        self,
        trie: Trie[ModelLevel],
        checker: Callable[[], None] | None = None,
        mapping: _MappedFile | None = None,
    ) -> None:
        self.trie, self._checker, self._mapping = trie, checker, mapping
        self._lookups: _Lookups | None = None
        self._batch_tokens, self._builders = 0, count()

    @property
    def mapped_bytes(self) -> int:
        return self._mapping.size if self._mapping else 0

    def unmapped(self) -> "TrieScorer":
        """The same model, for work that walks it without making its file's pages resident."""
        return self._mapping.unmapped() if self._mapping else self

    @property
    def vocabulary(self) -> WordTable:
        return self.trie.vocabulary

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        return self.trie.sizes

    @lazy
    def view(self) -> TrieView:
        return model_view(self.trie)

    @property
    def index(self) -> WordIndex:
        return self._lookups.words if self._lookups else self.vocabulary.index

    def score(
        self, tokens: np.ndarray, document_starts: np.ndarray | None = None, overlap: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        if self._lookups is None and len(tokens) >= _LARGE_BATCH:
            self._count_batch(len(tokens))
        return (self._lookups.view if self._lookups else self.view).score(tokens)

    def forgo_lookups(self) -> None:
        """Never build them, so that this process takes no memory beside the mapping that it shares."""
        next(self._builders)

    def _count_batch(self, tokens: int) -> None:
        """Build the look-ups once enough has been scored for them to pay, unless under a budget.

        One thread builds them, and no other waits for it, so a fork at any moment is safe.
        """
        self._batch_tokens += tokens
        is_due = self._batch_tokens >= sum(self.ngram_counts[:2]) and not enclosing_claim.get()
        if not is_due or next(self._builders):
            return
        with suppress(MemoryError, ValueError):  # Scoring can do without them, and the words may be damaged.
            index = index_by_frequency(self.vocabulary.words, np.asarray(self.trie.levels[0].logprob))
            self._lookups = _Lookups(self.view.with_bigram_index(), index)

    def check(self) -> None:
        if checker := self._checker:
            checker()
            self._checker = None

    def to_trie(self, workspace: Workspace) -> Trie[ModelLevel]:
        self.check()
        return self.trie

    def distribution(self, context: np.ndarray, out: np.ndarray) -> None:
        self._predictor.fill(context, out)

    def _unigram_logprobs(self) -> np.ndarray:
        return np.array(self.trie.levels[0].logprob)  # A view would need the longer n-grams in memory.

    def distribution_of_line(self, context: str, out: np.ndarray) -> bool:
        return self._predictor.fill_from_line(context, out)

    def sampler(self) -> Sampler:
        return kernels.Sampler(self.view, self.index)

    def detached(self, workspace: Workspace) -> "TrieScorer":
        return TrieScorer(self.trie.with_columns(workspace.detach), self._checker, self._mapping)

    @lazy
    def _predictor(self) -> kernels.Predictor:
        return kernels.Predictor(self.view, self.index)


class PackedScorer(BackoffScorer):
    """A layout that cannot list the words after a history. To predict or generate, it unpacks itself once."""

    def distribution(self, context: np.ndarray, out: np.ndarray) -> None:
        if len(context):
            self._unpacked.distribution(context, out)
        else:  # A mixture asks this for its unigrams, which is no reason to unpack.
            out[:] = self.unigrams()

    def distribution_of_line(self, context: str, out: np.ndarray) -> bool:
        return self._unpacked.distribution_of_line(context, out)

    def sampler(self) -> Sampler:
        return self._unpacked.sampler()

    @lazy
    def _unpacked(self) -> TrieScorer:
        with Workspace() as workspace:
            return TrieScorer(self.to_trie(workspace))


def trie_contents(scorer: TrieScorer, model: ModelData) -> Contents:
    trie = scorer.trie
    settings, arrays = _shared_contents(trie, model.tokenizer)
    arrays["vocabulary.slots"] = Deferred(
        partial(_slots, trie), np.dtype(np.uint64), slot_bytes(trie.sizes[0])
    )
    for order, level in enumerate(trie.levels, 1):
        arrays |= {f"{order}.tier{tier}": words for tier, words in enumerate(level.tiers, 1)}
        arrays[f"{order}.logprob"] = level.logprob
        if order < trie.order:
            arrays[f"{order}.backoff"] = level.backoff
    return settings | {"training": model.training}, arrays


def _slots(trie: Trie[ModelLevel]) -> np.ndarray:
    return index_by_frequency(trie.vocabulary.words, np.asarray(trie.levels[0].logprob)).slots


def write_counts(output: Any, trie: Trie[CountLevel], tokenizer: Tokenizer) -> None:
    settings, arrays = _shared_contents(trie, tokenizer)
    arrays |= {f"{order}.counts": level.counts for order, level in enumerate(trie.levels, 1)}
    write_container(output, COUNTS, settings | ({"cut_offs": True} if trie.has_cut_offs else {}), arrays)


def _shared_contents(trie: Trie[Any], tokenizer: Tokenizer) -> Contents:
    words = trie.vocabulary.words
    arrays: dict[str, SectionData] = {"vocabulary.text": words.text, "vocabulary.offsets": words.offsets}
    for order, level in enumerate(trie.levels[1:], 2):
        dtype = index_dtype(len(level))
        arrays[f"{order}.offsets"] = concatenate([level.offsets], dtype)
        arrays[f"{order}.words"] = level.words
    return {"ngram_counts": trie.sizes, "text": tokenizer.settings}, arrays | tokenizer.sections


def read_vocabulary(stored: Stored) -> WordTable:
    """A model's words with their index, both mapped."""
    reader = _Sections(stored)
    slots = stored.array("vocabulary.slots", np.uint64)
    if len(slots) % 2 or len(slots) <= 2 * reader.sizes[0]:
        raise stored.malformed()
    vocabulary = WordTable(reader.words(stored.array), slots)
    if stored.prefix:  # A mixture goes through all its models' words.
        check_vocabulary(stored.container, vocabulary)
    return vocabulary


def read_trie(stored: Stored, components: Sequence[ModelData]) -> ModelData:
    trie = Trie(read_vocabulary(stored), _Sections(stored).model_levels(stored.array))
    container = stored.container
    mapping = None if container.path is None else _MappedFile(container.size, partial(_unmapped, stored))
    scorer = TrieScorer(trie, partial(check_model, container, trie), mapping)
    return ModelData(scorer, stored.tokenizer(), stored.training())


def _unmapped(stored: Stored) -> TrieScorer:
    """Its words are read into memory, and its other columns stay in the file."""
    reader = _Sections(stored)
    words = reader.words(lambda *section, **length: np.asarray(stored.column(*section, **length)))
    trie = Trie(WordTable(words), reader.model_levels(stored.column))
    check_vocabulary(stored.container, trie.vocabulary)
    return TrieScorer(trie, partial(check_model, stored.container, trie, mapped=False))


def read_counts(container: Container) -> tuple[Trie[CountLevel], Tokenizer]:
    """Well-formed counts, whose columns stay in their file."""
    if container.kind == MODEL:
        raise FormatError(
            f"{container.name} is an n-gram model; give the text or the counts that it came from"
        )
    container.expect(COUNTS)
    stored = Stored(container, container.settings)
    reader = _Sections(stored)
    levels = [
        CountLevel(
            *reader.shape(order, container.column),
            container.column(f"{order}.counts", *_INDEXES, length=size),
        )
        for order, size in enumerate(reader.sizes, 1)
    ]
    trie = Trie(WordTable(reader.words(stored.array)), levels, has_cut_offs="cut_offs" in stored.settings)
    _check_structure(container, trie)
    if len({level.counts.dtype for level in levels}) > 1 or not all(
        chunk.all() for level in levels[1:] for chunk in chunks(level.counts)
    ):
        raise container.damaged("its counts are malformed")
    return trie, stored.tokenizer()


def describe_counts(container: Container) -> dict[str, Any]:
    """What `info` shows, from the header and the unigrams alone."""
    stored = Stored(container, container.settings)
    sizes = ngram_counts(stored)
    counts = stored.array("1.counts", np.uint32, np.uint64, length=sizes[0])
    sentences = int(counts[BOS])
    totals = {"sentences": sentences, "tokens": int(counts.sum(dtype=np.uint64)) - sentences}
    described = {"ngram_counts": sizes, "settings": stored.tokenizer().settings}
    return {"kind": COUNTS, "order": len(sizes)} | totals | described


def ngram_counts(stored: Stored) -> list[int]:
    sizes = stored.settings.get("ngram_counts")
    if (
        not isinstance(sizes, list)
        or not 1 <= len(sizes) <= MAX_ORDER
        or any(type(size) is not int or size < 0 for size in sizes)
        or sizes[0] <= EOS
    ):
        raise stored.malformed()
    return sizes


class _Sections:
    """What models and counts store alike."""

    def __init__(self, stored: Stored) -> None:
        self.array = stored.array
        self.sizes = ngram_counts(stored)

    def words(self, read: Any) -> Words:
        offsets = read("vocabulary.offsets", np.uint64, length=self.sizes[0] + 1)
        return Words(read("vocabulary.text", np.uint8), offsets)

    def model_levels(self, read: Any) -> list[ModelLevel]:
        levels = []
        for order, size in enumerate(self.sizes, 1):
            tiers = enumerate(tier_sizes(size, self.sizes[0]) if order > 1 else [], 1)
            is_top = order == len(self.sizes)
            level = ModelLevel(
                *self.shape(order, read),
                read(f"{order}.logprob", np.float32, length=size),
                np.empty(0, np.float32) if is_top else read(f"{order}.backoff", np.float32, length=size),
                [read(f"{order}.tier{tier}", np.uint32, length=length) for tier, length in tiers],
            )
            levels.append(level)
        return levels

    def shape(self, order: int, read: Any) -> tuple[Column, Column]:
        size = self.sizes[order - 1]
        if order == 1:
            self.array("vocabulary.offsets", np.uint64, length=size + 1)
            return unigram_shape(size)
        offsets = read(f"{order}.offsets", *_INDEXES, length=self.sizes[order - 2] + 1)
        return offsets, read(f"{order}.words", np.uint32, length=size)


def check_model(container: Container, trie: Trie[ModelLevel], mapped: bool = True) -> None:
    """Refuse a model unless it is sound, which every use but looking up and scoring n-grams relies on."""
    _check_structure(container, trie)
    for order, level in enumerate(trie.levels, 1):
        is_sound = all(_is_tier(above, row) for row, above in pairwise([level.words, *level.tiers]))
        values = chain(chunks(level.logprob), chunks(level.backoff))
        if not is_sound or not all(chunk.max() < np.inf for chunk in values):
            raise container.damaged(f"its {order}-grams are malformed")
    # Only a mapped model uses the index that the file holds.
    vocabulary = trie.vocabulary
    if mapped and not np.array_equal(vocabulary.index.find_all(vocabulary.words), np.arange(len(vocabulary))):
        raise container.damaged("its vocabulary is malformed")


def _is_tier(above: Column, row: Column) -> bool:
    pairs = zip(chunks(above, 1 << 17), chunks(row, TIER_STEP << 17), strict=True)
    return all(np.array_equal(upper, lower[::TIER_STEP]) for upper, lower in pairs)


def check_vocabulary(container: Container, vocabulary: WordTable) -> None:
    if not _is_vocabulary(vocabulary.words):
        raise container.damaged("its vocabulary is malformed")


def _check_structure(container: Container, trie: Trie[Any]) -> None:
    check_vocabulary(container, trie.vocabulary)
    for order, level in enumerate(trie.levels[1:], 2):
        if not _is_level(level, len(trie.vocabulary)):
            raise container.damaged(f"its {order}-grams are malformed")


def _is_vocabulary(words: Words) -> bool:
    ends = np.flatnonzero(words.text == ord("\n")).view(np.uint64) + np.uint64(1)
    if words.offsets[0] or not np.array_equal(ends, words.offsets[1:]) or ends[-1] != len(words.text):
        return False
    return np.array_equal(words.text[: len(MARKERS.text)], MARKERS.text) and words.is_sorted_from(
        len(MARKERS)
    )


def _is_level(level: Level, word_count: int) -> bool:
    if level.offsets[0] != 0 or level.offsets[-1] != len(level):
        return False
    return all(
        span.ngrams.start <= span.ngrams.stop <= len(level)
        and is_well_formed(
            np.asarray(level.offsets[span.offsets]), np.asarray(level.words[span.ngrams]), word_count
        )
        for span in spans(level, 1 << 18)
    )
