"""A KenLM binary file, opened: its n-grams, and its words under statnlp's ids."""

import numpy as np

from statnlp._core.kenlm import HashedIndex, ProbingView, ReversedTrieView, word_hashes
from statnlp._core.words import Words
from statnlp._lazy import lazy
from statnlp.errors import OptionError
from statnlp.formats.kenlm._plan import damaged, read_plan
from statnlp.text._vocabulary import BOS, EOS, MARKERS, NO_WORD, UNK, WordTable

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
        self.plan, self.id_count = read_plan(data, name)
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
                "give `convert`, `mix` or `prune` a list of them with --vocab (vocab=)"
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
