"""Models and counts in the binary container."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from statnlp._core.trie import is_well_formed
from statnlp._core.words import Words
from statnlp.errors import FormatError
from statnlp.ngram._trie import (
    MAX_ORDER,
    TIER_STEP,
    CountLevel,
    Level,
    ModelLevel,
    Trie,
    spans,
    tier_sizes,
    unigram_shape,
)
from statnlp.storage._columns import Column, chunks, concatenate, index_dtype
from statnlp.storage._container import Container, write_container
from statnlp.text._tokenizer import Tokenizer
from statnlp.text._vocabulary import EOS, MARKERS, Vocabulary

MODEL, COUNTS = "n-gram model", "n-gram counts"
_INDEXES = (np.uint32, np.uint64)


@dataclass
class ModelData:
    """All that a model file holds."""

    trie: Trie[ModelLevel]
    tokenizer: Tokenizer
    training: dict[str, Any]  # how it was made: "smoothing", "parameters", "normalised", "prune"


def write_model(output: Any, model: ModelData) -> None:
    write_container(output, MODEL, *model_contents(model))


def model_contents(model: ModelData, prefix: str = "") -> tuple[dict[str, Any], dict[str, Column]]:
    """The settings and the sections. `prefix` lets one container hold several models."""
    settings, arrays = _shared_contents(model.trie, model.tokenizer)
    arrays["vocabulary.slots"] = model.trie.vocabulary._index.slots
    for order, level in enumerate(model.trie.levels, 1):
        arrays |= {f"{order}.tier{tier}": words for tier, words in enumerate(level.tiers, 1)}
        arrays[f"{order}.logprob"] = level.logprob
        if order < model.trie.order:
            arrays[f"{order}.backoff"] = level.backoff
    return settings | {"training": model.training}, {prefix + name: array for name, array in arrays.items()}


def write_counts(output: Any, trie: Trie[CountLevel], tokenizer: Tokenizer) -> None:
    settings, arrays = _shared_contents(trie, tokenizer)
    arrays |= {f"{order}.counts": level.counts for order, level in enumerate(trie.levels, 1)}
    write_container(output, COUNTS, settings, arrays)


def _shared_contents(trie: Trie[Any], tokenizer: Tokenizer) -> tuple[dict[str, Any], dict[str, Column]]:
    words = trie.vocabulary._words
    arrays: dict[str, Column] = {"vocabulary.text": words.text, "vocabulary.offsets": words.offsets}
    for order, level in enumerate(trie.levels[1:], 2):
        dtype = index_dtype(len(level))
        arrays[f"{order}.offsets"] = concatenate([level.offsets], dtype)
        arrays[f"{order}.words"] = level.words
    return {"ngram_counts": trie.sizes, "text": tokenizer.settings}, arrays | tokenizer.sections


def read_model(container: Container, settings: Any = None, prefix: str = "") -> ModelData:
    """A model whose arrays are mapped. Nothing here takes longer for a larger model."""
    if settings is None:
        if container.kind == COUNTS:
            raise FormatError(
                f"{container.name} holds n-gram counts, not a model; train a model from it first"
            )
        container.expect(MODEL)
    reader = _Reader(container, container.settings if settings is None else settings, prefix)
    slots = reader.array("vocabulary.slots", np.uint64)
    training = reader.settings.get("training")
    if len(slots) % 2 or len(slots) <= 2 * reader.sizes[0] or not isinstance(training, dict):
        raise container.damaged("its header is malformed")
    levels = []
    for order, size in enumerate(reader.sizes, 1):
        tiers = enumerate(tier_sizes(size, reader.sizes[0]) if order > 1 else [], 1)
        is_top = order == len(reader.sizes)
        level = ModelLevel(
            *reader.shape(order, reader.array),
            reader.array(f"{order}.logprob", np.float32, length=size),
            np.empty(0, np.float32) if is_top else reader.array(f"{order}.backoff", np.float32, length=size),
            [reader.array(f"{order}.tier{tier}", np.uint32, length=length) for tier, length in tiers],
        )
        levels.append(level)
    return ModelData(Trie(Vocabulary(reader.words(), slots), levels), reader.tokenizer(), training)


def read_counts(container: Container) -> tuple[Trie[CountLevel], Tokenizer]:
    """Checked counts, whose columns stay in their file."""
    if container.kind == MODEL:
        raise FormatError(
            f"{container.name} is an n-gram model; give the text or the counts that it came from"
        )
    container.expect(COUNTS)
    container.verify(mapped=False)
    reader = _Reader(container, container.settings, "")
    levels = [
        CountLevel(
            *reader.shape(order, container.column),
            container.column(f"{order}.counts", *_INDEXES, length=size),
        )
        for order, size in enumerate(reader.sizes, 1)
    ]
    trie = Trie(Vocabulary(reader.words()), levels)
    check_structure(container, trie)
    if len({level.counts.dtype for level in levels}) > 1 or not all(
        chunk.all() for level in levels[1:] for chunk in chunks(level.counts)
    ):
        raise container.damaged("its counts are malformed")
    return trie, reader.tokenizer()


class _Reader:
    def __init__(self, container: Container, settings: Any, prefix: str) -> None:
        self._container, self._prefix = container, prefix
        self.settings = settings if isinstance(settings, dict) else {}
        self.sizes: Any = self.settings.get("ngram_counts")
        if (
            not isinstance(self.sizes, list)
            or not 1 <= len(self.sizes) <= MAX_ORDER
            or any(type(size) is not int or size < 0 for size in self.sizes)
            or self.sizes[0] <= EOS
        ):
            raise container.damaged("its header is malformed")

    def array(self, name: str, *dtypes: Any, length: int | None = None) -> np.ndarray:
        return self._container.array(self._prefix + name, *dtypes, length=length)

    def words(self) -> Words:
        offsets = self.array("vocabulary.offsets", np.uint64, length=self.sizes[0] + 1)
        return Words(self.array("vocabulary.text", np.uint8), offsets)

    def shape(self, order: int, read: Any) -> tuple[Column, Column]:
        size = self.sizes[order - 1]
        if order == 1:
            self.array("vocabulary.offsets", np.uint64, length=size + 1)
            return unigram_shape(size)
        offsets = read(f"{order}.offsets", *_INDEXES, length=self.sizes[order - 2] + 1)
        return offsets, read(f"{order}.words", np.uint32, length=size)

    def tokenizer(self) -> Tokenizer:
        return Tokenizer.stored(self._container, self.settings.get("text"), self._prefix)


def check_model(container: Container, trie: Trie[ModelLevel]) -> None:
    """Refuse a model unless it is sound, which every use but looking up and scoring n-grams relies on."""
    container.verify()
    check_structure(container, trie)
    for order, level in enumerate(trie.levels, 1):
        rows = [np.asarray(row) for row in (level.words, *level.tiers)]
        is_sound = all(np.array_equal(row[::TIER_STEP], above) for row, above in pairwise(rows))
        values = (np.asarray(level.logprob), np.asarray(level.backoff))
        if not is_sound or not all(array.max(initial=0) < np.inf for array in values):
            raise container.damaged(f"its {order}-grams are malformed")
    words = trie.vocabulary._words
    if not np.array_equal(trie.vocabulary._index.find_all(words), np.asarray(trie.levels[0].words)):
        raise container.damaged("its vocabulary is malformed")


def check_structure(container: Container, trie: Trie[Any]) -> None:
    if not _is_vocabulary(trie.vocabulary._words):
        raise container.damaged("its vocabulary is malformed")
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
