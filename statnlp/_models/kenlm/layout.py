"""Where everything lies in a KenLM binary file of format version 5, and opening one.

It all follows from a few numbers. The parts adjoin, with no alignment: a header, the words' hashes, the
n-grams, and perhaps the words.
"""

import struct
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from statnlp._core.kenlm import HashedIndex, ProbingView, ReversedTrieView, word_hashes
from statnlp._core.words import Words
from statnlp._runtime.lazy import lazy
from statnlp._text.vocabulary import BOS, EOS, MARKERS, MAX_WORDS, NO_WORD, UNK, WordTable
from statnlp._trie.trie import MAX_ORDER
from statnlp.errors import FormatError, OptionError

SIGNATURE = b"mmap lm http://kheafield.com/code "
MOST_BITS = 25
QUANTISER_VERSION = 2
TYPE_POSITION = 96
TYPE_NAMES = (
    "probing",
    "probing with rest costs",
    "trie",
    "quantised trie",
    "trie with pointer arrays",
    "quantised trie with pointer arrays",
)

_VERSION = SIGNATURE + b"format version 5\n"
# The numbers show the byte order and the sizes of the types on the machine that wrote the file.
_START = struct.pack("<56s3f3IQ", _VERSION, 0, 1, -0.5, 1, 0xFFFFFFFF, 0, 1)
_FIELDS = struct.Struct("<B3xfIB3xI")  # order, multiplier, type, whether words follow, the type's version
_COUNTS_POSITION = len(_START) + _FIELDS.size

_STEP_BYTES = 1 << 20
_MOST_SPARES = 6
_LONGEST_PROBE = 1 << 12


class KenlmFile:
    """Opening takes no longer for a larger file.

    Words keep the file's ids, except that <s> and </s> trade places with words 1 and 2. A marker that the
    file lacks is first added at its end; it scores as <unk> does, as in KenLM. Where it lists a marker
    twice, as Hugging Face's wav2vec2 recipe makes it do, the last word takes the id of the unused copy.
    """

    def __init__(self, data: np.ndarray, name: str) -> None:
        self.data, self.name = data, name
        self.plan, self.id_count = _read_plan(data, name)
        self.word_count = self.id_count
        self._places: dict[int, int] = {}  # for each id that has moved, where it was
        markers = self._index(None).find_all(MARKERS).tolist()
        self.lacking = [marker for marker in (BOS, EOS) if markers[marker] == NO_WORD]
        self._spares: dict[int, int] = {}  # the marker in each unused place
        for marker in {BOS, EOS}.difference(self.lacking):
            markers[marker], *spares = self._copies(marker, markers[marker])
            self._spares |= dict.fromkeys(spares, marker)
        places = [UNK, *(place for place in markers[BOS:] if place != NO_WORD), *self._spares]
        if len(set(places)) < len(places) or max(places) >= self.id_count or len(self._spares) > _MOST_SPARES:
            raise damaged(name, "its vocabulary is malformed")
        for marker in (BOS, EOS):
            place = self.word_count if marker in self.lacking else markers[marker]
            self.word_count += marker in self.lacking
            self._places |= {self._id(place): self._places.get(marker, marker), marker: place}
        for place in self._spares:
            self.word_count -= 1
            self._places[self._id(place)] = self._places.get(self.word_count, self.word_count)
            self._places.pop(self.word_count, None)

    @lazy
    def index(self) -> HashedIndex:
        return self._index({place: id for id, place in self._places.items()} | self._spares)

    @lazy
    def view(self) -> ProbingView | ReversedTrieView:
        to_file = {id: place if place < self.id_count else UNK for id, place in self._places.items()}
        if self.plan.variant.is_trie:
            return ReversedTrieView(self.data, self.plan.levels, self.word_count, to_file)
        return ProbingView(self.data, self.plan.tables, self.word_count, to_file)

    def file_ids(self) -> np.ndarray:
        """Each word's id in the file. That of a marker that it lacks is `id_count` or more."""
        ids = np.arange(self.word_count, dtype=np.uint32)
        ids[list(self._places)] = list(self._places.values())
        return ids

    @lazy
    def vocabulary(self) -> WordTable:
        if not self.plan.variant.has_words:
            raise OptionError(
                f"{self.name} was built without its words (build_binary -v), so it can only score text; "
                "to convert, mix or prune it, list them in `vocab`"
            )
        text = self.data[self.plan.end : self.words_end()].tobytes()
        words = Words(text.replace(b"\0", b"\n") + b"".join(MARKERS.word(id) + b"\n" for id in self.lacking))
        if len(words) == self.word_count + len(self._spares):
            words = words.take(self.file_ids())
            if np.array_equal(self.index.find_all(words), np.arange(self.word_count)):
                return WordTable(words)
        raise damaged(self.name, "its words do not match their hashes")

    @property
    def has_extras(self) -> bool:
        """Whether it holds more than a model that is read from it does."""
        variant = self.plan.variant
        return variant.has_rest or len(self.data) > (self.words_end() if variant.has_words else self.plan.end)

    def words_end(self) -> int:
        """Refuses a file that is cut within its words. Other data may follow, as in DeepSpeech's scorers."""
        wanted = self.id_count
        for start in range(self.plan.end, len(self.data), _STEP_BYTES):
            ends = np.flatnonzero(self.data[start : start + _STEP_BYTES] == 0)
            if len(ends) >= wanted:
                return start + int(ends[wanted - 1]) + 1
            wanted -= len(ends)
        raise damaged(self.name, "it ends early, within its words")

    def _id(self, place: int) -> int:
        return next((id for id, was in self._places.items() if was == place), place)

    def _copies(self, marker: int, found: int) -> list[int]:
        """The places of a marker that is at `found`. The first is the one that KenLM uses."""
        table, key = self.plan.hashes, word_hashes(MARKERS)[marker]
        keys = np.ndarray(table.slots, np.uint64, self.data, table.position, (table.stride,))
        if self.plan.variant.is_trie:
            near = range(max(1, found - _MOST_SPARES - 1), min(self.id_count, found + _MOST_SPARES + 2))
            copies = [place for place in near if keys[place - 1] == key]
            if len(copies) > 1:
                found = _interpolation_search(keys[: self.id_count - 1], int(key)) + 1
        else:
            slots = (int(key) % table.slots + np.arange(min(table.slots, _LONGEST_PROBE))) % table.slots
            ids = np.ndarray(table.slots, np.uint32, self.data, table.position + 8, (table.stride,))
            copies = ids[slots[keys[slots] == key]].tolist()
        return [found, *(place for place in copies if place != found)]

    def _index(self, from_file: dict[int, int] | None) -> HashedIndex:
        return HashedIndex(self.data, self.plan.hashes, self.plan.variant.is_trie, self.id_count, from_file)


@dataclass(frozen=True)
class Variant:
    """What build_binary's flags choose."""

    is_trie: bool = False
    has_words: bool = True
    multiplier: float = 1.5  # slots for each entry of a probing table
    has_rest: bool = False  # Probing rows also hold a lower-order model's probability.
    bits: tuple[int, int] | None = None  # of a trie's quantised probabilities and back-offs
    array_bits: int | None = None  # the most high bits of a trie's pointers that move into an array

    @property
    def type(self) -> int:
        if not self.is_trie:
            return int(self.has_rest)
        return 2 + (self.bits is not None) + 2 * (self.array_bits is not None)


class HashTable(NamedTuple):
    position: int
    slots: int
    stride: int  # bytes in a slot

    @property
    def end(self) -> int:
        return self.position + self.slots * self.stride


class TrieOrder(NamedTuple):
    """One order of a trie. The position of a part that it lacks is 0."""

    position: int
    size: int
    end: int
    bits: tuple[int, int, int, int] = (0, 0, 0, 0)  # word, probability, back-off, pointer
    logprob_centres: int = 0
    backoff_centres: int = 0
    pointer_array: int = 0
    pointer_array_size: int = 0


@dataclass(frozen=True)
class Plan:
    variant: Variant
    counts: tuple[int, ...]

    @property
    def header(self) -> bytes:
        variant = self.variant
        fields = len(self.counts), variant.multiplier, variant.type, variant.has_words, variant.is_trie
        return _START + _FIELDS.pack(*fields) + struct.pack(f"<{len(self.counts)}Q4x", *self.counts)

    @lazy
    def hashes(self) -> HashTable:
        """The vocabulary, after 8 bytes that count its words."""
        position = len(self.header) + 8
        if self.variant.is_trie:
            return HashTable(position, self.counts[0], 8)
        return HashTable(position, self._slots(self.counts[0]), 12)

    @lazy
    def tables(self) -> list[HashTable]:
        """Each order of a probing file. The unigrams are plain rows."""
        values = 12 if self.variant.has_rest else 8
        tables = [HashTable(self.hashes.end, self.counts[0] + 1, values)]
        for order, count in enumerate(self.counts[1:], 2):
            stride = 8 + (values if order < len(self.counts) else 4)
            tables.append(HashTable(tables[-1].end, self._slots(count), stride))
        return tables

    @lazy
    def levels(self) -> list[TrieOrder]:
        """Each order of a trie. Any quantiser comes before the unigrams."""
        counts, bits = self.counts, self.variant.bits
        logprob_bits, backoff_bits = bits or (31, 32)
        centres, centres_bytes = self.hashes.end + 8, (4 << logprob_bits) + (4 << backoff_bits)
        start = centres + (len(counts) - 2) * centres_bytes + (4 << logprob_bits) if bits else self.hashes.end
        levels = [TrieOrder(start, counts[0], start + 16 * (counts[0] + 2))]
        for size, children in zip(counts[1:], [*counts[2:], None], strict=True):
            position, pointer_bits, array = levels[-1].end, (children or 0).bit_length(), (0, 0)
            if children is not None and self.variant.array_bits is not None:
                pointer_bits -= _high_bits(size, children, self.variant.array_bits)
                array = position + -position % 8 + 8, (children >> pointer_bits) + 1
                position += 8 * array[1] + 15
            widths = counts[0].bit_length(), logprob_bits, backoff_bits * (children is not None), pointer_bits
            end = position + -(-(size + 1) * sum(widths) // 8) + 8
            own_centres = (centres, centres + (4 << logprob_bits)) if bits else (0, 0)
            levels.append(TrieOrder(position, size, end, widths, *own_centres, *array))
            centres += centres_bytes
        return levels

    @property
    def end(self) -> int:
        """Of the n-grams. Any words follow, each ended by a NUL."""
        return self.levels[-1].end if self.variant.is_trie else self.tables[-1].end

    def _slots(self, count: int) -> int:
        product = float(np.float32(self.variant.multiplier)) * float(np.float32(count))
        return max(count + 1, int(np.float32(min(product, 2**64))))  # KenLM multiplies in float32.


def _high_bits(size: int, children: int, most: int) -> int:
    """How many bits of each pointer it pays to move into an array."""
    bits = children.bit_length()
    return min(
        range(min(bits, most) + 1), key=lambda high: 64 * (children >> bits - high) - (size + 1) * high
    )


def damaged(name: str, problem: str) -> FormatError:
    return FormatError(f"{name} is a damaged KenLM file: {problem}; copy or build it again")


def _read_plan(file: np.ndarray, name: str) -> tuple[Plan, int]:
    """The plan of a file, which is long enough for it, and the number of its word ids."""

    def numbers(layout: str, position: int) -> tuple[int, ...]:
        if position + struct.calcsize(layout) > len(file):
            raise damaged(name, "it ends early")
        return struct.unpack_from(layout, file.data, position)

    def require(condition: object, part: str) -> None:
        if not condition:
            raise damaged(name, f"its {part} is malformed")

    _check_start(file[: len(_START)].tobytes(), name)
    order, multiplier, type, has_words, version = numbers(_FIELDS.format, len(_START))
    is_trie = type >= 2
    require(2 <= order <= MAX_ORDER and 1 <= multiplier < np.inf, "header")
    require(type < len(TYPE_NAMES) and version == is_trie, "header")
    variant = Variant(is_trie, bool(has_words), multiplier, type == 1)
    plan = Plan(variant, numbers(f"<{order}Q", _COUNTS_POSITION))
    if type in (3, 5):
        version, logprob_bits, backoff_bits = numbers("3B", plan.hashes.end)
        require(version == QUANTISER_VERSION, "quantiser")
        require(0 < logprob_bits <= MOST_BITS and 0 < backoff_bits <= MOST_BITS, "quantiser")
        plan = replace(plan, variant=replace(plan.variant, bits=(logprob_bits, backoff_bits)))
    if type in (4, 5):
        version, array_bits = numbers("2B", plan.levels[0].end) if order > 2 else (0, 0)
        require(version == 0, "pointer array")
        plan = replace(plan, variant=replace(plan.variant, array_bits=array_bits))
    if plan.end > len(file):
        raise damaged(name, f"it ends early, with {len(file):,} bytes where its header promises {plan.end:,}")
    if is_trie:
        version, size = 0, numbers("<Q", len(plan.header))[0] + 1
    else:
        version, size = numbers("<2I", len(plan.header))
    # A probing file's count leaves out an <unk> that its ARPA file lacked.
    require(version == 0 and 0 < size <= plan.counts[0] + (not is_trie) < MAX_WORDS - 2, "vocabulary")
    if has_words and numbers("6s", plan.end) != (b"<unk>\0",):
        raise damaged(name, "its words are not where its header puts them")
    return plan, size


def _check_start(start: bytes, name: str) -> None:
    if _START.startswith(start):
        return
    if start.startswith(SIGNATURE + b"incomplete"):
        raise damaged(name, "build_binary did not finish it")
    if start.startswith(_VERSION[:-2]) and start[len(_VERSION) - 2] in b"12346789":
        raise FormatError(
            f"{name} has version {chr(start[len(_VERSION) - 2])} of KenLM's format, and statnlp reads "
            "version 5; use the ARPA file behind it"
        )
    raise damaged(name, "its header is malformed, or comes from a 32-bit or big-endian machine")


def _interpolation_search(keys: np.ndarray, key: int) -> int:
    """With KenLM's float32 arithmetic, which decides which of two equal keys is met. -1 if there is none."""
    first, stop, low, high = 0, len(keys), 0, 2**64 - 1
    while first < stop:
        offset, span, width = np.array([key - low, high - low, stop - first], np.uint64).astype(np.float32)
        pivot = first + min(int(offset / span * width), stop - first - 1)
        if (met := int(keys[pivot])) == key:
            return pivot
        first, low, stop, high = (pivot + 1, met, stop, high) if met < key else (first, low, pivot, met)
    return -1
