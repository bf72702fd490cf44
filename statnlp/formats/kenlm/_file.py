"""A KenLM binary file, opened: its n-grams, and its words under statnlp's ids."""

import numpy as np

from statnlp._core.kenlm import HashedIndex, ProbingView, ReversedTrieView
from statnlp._core.words import Words
from statnlp._lazy import lazy
from statnlp.errors import OptionError
from statnlp.formats.kenlm._plan import damaged, read_plan
from statnlp.text._vocabulary import BOS, EOS, MARKERS, NO_WORD, UNK, WordTable

_STEP_BYTES = 1 << 20


class KenlmFile:
    """Opening takes no longer for a larger file.

    Words keep the file's ids, except that <s> and </s> trade places with words 1 and 2. A marker that the
    file lacks is first added at its end; it scores as <unk> does, as in KenLM.
    """

    def __init__(self, data: np.ndarray, name: str) -> None:
        self.data, self.name = data, name
        self.plan, self.id_count = read_plan(data, name)
        self.word_count = self.id_count
        self._places: dict[int, int] = {}  # for each id that has moved, where it was
        markers = self._index(None).find_all(MARKERS).tolist()
        self.lacking = [marker for marker in (BOS, EOS) if markers[marker] == NO_WORD]
        if markers[BOS] == markers[EOS] != NO_WORD or UNK in markers[BOS:]:
            raise damaged(name, "its vocabulary is malformed")
        for marker in (BOS, EOS):
            place = self.word_count if marker in self.lacking else markers[marker]
            self.word_count += marker in self.lacking
            now = next((id for id, was in self._places.items() if was == place), place)
            self._places |= {now: self._places.get(marker, marker), marker: place}

    @lazy
    def index(self) -> HashedIndex:
        return self._index({place: id for id, place in self._places.items()})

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
        if len(words) == self.word_count:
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

    def _index(self, from_file: dict[int, int] | None) -> HashedIndex:
        return HashedIndex(self.data, self.plan.hashes, self.plan.variant.is_trie, self.id_count, from_file)
