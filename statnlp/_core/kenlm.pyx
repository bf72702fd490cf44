"""KenLM's binary files: scoring them in place, unpacking them, and writing them."""

from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libcpp.string cimport string
from libcpp.vector cimport vector

from statnlp._core.ints cimport as_ints, Ints, prefetch
from statnlp._core.trie cimport MAX_ORDER, ModelView, Step, Suffixes
from statnlp._core.words cimport BOS, Scan, WordIndex, WordList, Words

import numpy as np


# KenLM's binary files, used where they lie. The positions and sizes come from `formats.kenlm._plan`.


cdef extern from "kenlm/scoring.hpp" namespace "statnlp::kenlm" nogil:
    uint64_t word_hash(const uint8_t* word, size_t length, size_t readable)

    cdef cppclass Table:
        Table()
        Table(const uint8_t* start, uint64_t slots, uint64_t stride)

    cdef struct Renumbering:
        uint32_t before[16]
        uint32_t after[16]
        int size

    cdef cppclass Vocabulary:
        Table table
        bint is_sorted
        uint32_t size
        Renumbering from_file
        uint64_t marker_hashes[3]
        uint32_t find(const uint8_t* word, size_t length)
        void find_words(const WordList& words, uint32_t* ids)

    Scan scan_hashed(
        const Vocabulary& vocabulary, const uint8_t* text, size_t size, uint32_t* ids, int64_t* line_ends,
        string& non_ascii,
    ) except +

    cdef cppclass Probing:
        Table tables[MAX_ORDER]
        int order

    cdef cppclass PackedRows:
        const uint8_t* start
        uint64_t size, pointer_array_size
        uint32_t word_bits, logprob_bits, backoff_bits, pointer_bits
        const uint8_t* logprob_centres
        const uint8_t* backoff_centres
        const uint8_t* pointer_array
        uint32_t word(uint64_t row)

    cdef struct Match:
        uint64_t first, stop
        float logprob, backoff

    cdef cppclass ReversedTrie:
        PackedRows levels[MAX_ORDER]
        int order
        Match unigram(uint32_t word)
        Match at(int n, uint64_t row)

    cdef cppclass Scorer[Layout]:
        Layout layout
        Renumbering to_file
        int word_bits
        void start(Suffixes& state, bint bos)
        Step step(const Suffixes& before, uint32_t word, Suffixes& after)

    void score_tokens(...)
    float sum_steps(...)


cdef extern from "kenlm/search.hpp" namespace "statnlp::kenlm" nogil:
    uint64_t suffix_term(uint64_t key)
    uint64_t word_term(uint32_t word)

    cdef cppclass KeyFilter:
        uint64_t* blocks
        int shift
        void add_all(const Table& table)

    void search_pairs(
        Table table, KeyFilter filter, const uint64_t* word_terms, const uint32_t* middles, size_t count,
        const uint64_t* suffix_terms, const int64_t* bounds, vector[uint64_t]& found,
    ) except +


# An n-gram's key is SUFFIX_FACTOR * its suffix's key ^ WORD_FACTOR * (its first word + 1).
SUFFIX_FACTOR, WORD_FACTOR = np.uint64(suffix_term(1)), np.uint64(word_term(0))


def word_hashes(Words words not None):
    hashes = np.empty(words.list.size, np.uint64)
    cdef uint64_t[::1] out = hashes
    cdef size_t i
    with nogil:
        for i in range(words.list.size):
            out[i] = word_hash(words.list.word(i), words.list.length(i), words.list.length(i))
    return hashes


cdef Renumbering _renumbering(dict changes):
    cdef Renumbering result
    if len(changes) > 16:
        raise ValueError("too many ids change")
    result.size = 0
    for before, after in changes.items():
        if before != after:
            result.before[result.size], result.after[result.size] = before, after
            result.size += 1
    return result


cdef class HashedIndex(WordIndex):
    """The file's own table of hashes, for `size` ids. `from_file` has the ids that are to change.

    Without that, the ids are the file's own, and markers are words like any other.
    """

    cdef Vocabulary vocabulary
    cdef const uint8_t[::1] file

    def __init__(self, const uint8_t[::1] file, table, bint is_sorted, uint32_t size, dict from_file):
        cdef size_t position = table.position
        cdef bytes word
        self.file = file
        self.vocabulary.table = Table(&file[position], size if is_sorted else table.slots, table.stride)
        self.vocabulary.is_sorted, self.vocabulary.size = is_sorted, size
        self.vocabulary.from_file = _renumbering(from_file or {})
        for marker, word in enumerate((b"<unk>", b"<s>", b"</s>") if from_file else ()):
            self.vocabulary.marker_hashes[marker] = word_hash(word, len(word), len(word))

    cdef uint32_t id_of(self, const uint8_t* word, size_t length) noexcept nogil:
        return self.vocabulary.find(word, length)

    cdef void ids_of(self, const WordList& words, uint32_t* ids) noexcept nogil:
        self.vocabulary.find_words(words, ids)

    cdef int scan_into(
        self, const uint8_t* text, size_t size, uint32_t* ids, int64_t* line_ends, string& non_ascii,
        Scan* scan,
    ) except -1 nogil:
        scan[0] = scan_hashed(self.vocabulary, text, size, ids, line_ends, non_ascii)
        return 0


cdef class KenlmView(ModelView):
    cdef const uint8_t[::1] file

    def next_logprobs(self, const uint32_t[::1] context):
        """The log probability of every word after some tokens."""
        if context.shape[0] and np.max(context) >= self.word_count:
            raise ValueError("a token is outside the vocabulary")
        logprobs = np.empty(self.word_count, np.float32)
        cdef float[::1] out = logprobs
        cdef Suffixes state, after
        cdef Py_ssize_t at
        with nogil:
            self.start(state, False)
            for at in range(context.shape[0]):
                if context[at] == BOS:
                    self.start(state, True)
                else:
                    self.step(state, context[at], state)
            for at in range(out.shape[0]):
                out[at] = self.step(state, at, after).logprob
        return logprobs


cdef class ProbingView(KenlmView):
    """`tables` has one for each order. `to_file` has the ids that differ in the file."""

    cdef Scorer[Probing] scorer

    def __init__(self, const uint8_t[::1] file, tables, word_count, dict to_file):
        cdef size_t position
        self.file, self.word_count = file, word_count
        self.order = self.scorer.layout.order = len(tables)
        self.scorer.to_file = _renumbering(to_file)
        self.scorer.word_bits = max(word_count, max(to_file.values(), default=0)).bit_length()
        for depth, table in enumerate(tables):
            position = table.position
            self.scorer.layout.tables[depth] = Table(&file[position], table.slots, table.stride)

    cdef void score_into(
        self, const uint32_t* tokens, size_t count, double* logprobs, uint8_t* orders
    ) noexcept nogil:
        score_tokens(self.scorer, tokens, count, logprobs, orders)

    cdef void start(self, Suffixes& state, bint bos) noexcept nogil:
        self.scorer.start(state, bos)

    cdef Step step(self, const Suffixes& before, uint32_t word, Suffixes& after) noexcept nogil:
        return self.scorer.step(before, word, after)

    cdef float sum_steps(self, const uint32_t* words, size_t first, size_t count) noexcept nogil:
        return sum_steps(self.scorer, words, first, count)


cdef class ReversedTrieView(KenlmView):
    """`levels` has the rows of each order. `to_file` has the ids that differ in the file."""

    cdef Scorer[ReversedTrie] scorer

    def __init__(self, const uint8_t[::1] file, levels, word_count, dict to_file):
        cdef PackedRows* level
        self.file, self.word_count = file, word_count
        self.order = self.scorer.layout.order = len(levels)
        self.scorer.to_file = _renumbering(to_file)
        self.scorer.word_bits = max(word_count, max(to_file.values(), default=0)).bit_length()
        for depth, rows in enumerate(levels):
            level = &self.scorer.layout.levels[depth]
            level.start, level.size = self._address(rows.position), rows.size
            level.word_bits, level.logprob_bits, level.backoff_bits, level.pointer_bits = rows.bits
            level.logprob_centres = self._address(rows.logprob_centres)
            level.backoff_centres = self._address(rows.backoff_centres)
            level.pointer_array = self._address(rows.pointer_array)
            level.pointer_array_size = rows.pointer_array_size

    def columns(self, int order):
        """One order's first words, log probabilities and back-offs, and the bounds of each row's children."""
        cdef ReversedTrie* trie = &self.scorer.layout
        cdef uint64_t row, size = trie.levels[order - 1].size
        cdef uint32_t[::1] words
        cdef float[::1] logprob, backoff
        cdef uint64_t[::1] bounds
        cdef Match match
        words, logprob, backoff, bounds = result = (
            np.empty(size, np.uint32), np.empty(size, np.float32), np.empty(size, np.float32),
            np.zeros(size + 1, np.uint64),
        )
        with nogil:
            for row in range(size):
                match = trie.at(order, row) if order > 1 else trie.unigram(row)
                words[row] = trie.levels[order - 1].word(row) if order > 1 else row
                logprob[row], backoff[row] = match.logprob, match.backoff
                bounds[row], bounds[row + 1] = match.first, match.stop
        return result

    cdef const uint8_t* _address(self, size_t position) noexcept:
        return &self.file[position] if position else NULL

    cdef void score_into(
        self, const uint32_t* tokens, size_t count, double* logprobs, uint8_t* orders
    ) noexcept nogil:
        score_tokens(self.scorer, tokens, count, logprobs, orders)

    cdef void start(self, Suffixes& state, bint bos) noexcept nogil:
        self.scorer.start(state, bos)

    cdef Step step(self, const Suffixes& before, uint32_t word, Suffixes& after) noexcept nogil:
        return self.scorer.step(before, word, after)

    cdef float sum_steps(self, const uint32_t* words, size_t first, size_t count) noexcept nogil:
        return sum_steps(self.scorer, words, first, count)


cdef class KeySearch:
    """Finds which pairs of a history and a suffix make an n-gram of one probing table."""

    cdef const uint8_t[::1] file
    cdef uint64_t[::1] blocks
    cdef Table table
    cdef KeyFilter filter

    def __init__(self, const uint8_t[::1] file, table):
        cdef size_t position = table.position
        bits = (table.slots // 4 + 1).bit_length()
        self.file, self.blocks = file, np.zeros(1 << bits, np.uint64)
        self.table = Table(&file[position], table.slots, table.stride)
        self.filter.blocks, self.filter.shift = &self.blocks[0], 64 - bits
        with nogil:
            self.filter.add_all(self.table)

    def find(
        self,
        const uint64_t[::1] word_terms,    # (histories,)
        const uint32_t[::1] middles,       # (histories,) rising
        const uint64_t[::1] suffix_terms,  # (suffixes,)
        const int64_t[::1] bounds,         # (all middles + 1,) of each one's suffixes
    ):
        """A row of (history, suffix, slot) for each n-gram."""
        cdef vector[uint64_t] found
        with nogil:
            search_pairs(
                self.table, self.filter, &word_terms[0], &middles[0], middles.shape[0], &suffix_terms[0],
                &bounds[0], found,
            )
        content = (<const char*>found.data())[:8 * found.size()] if found.size() else b""
        return np.frombuffer(content, np.int64).reshape(-1, 3)


# The parts of a KenLM file, made from a trie's columns.


cdef extern from "kenlm/writing.hpp" namespace "statnlp::kenlm" nogil:
    const size_t AHEAD

    cdef cppclass Values:
        size_t size
        const float* logprobs
        const float* backoffs
        Ints bounds
        float logprob(size_t i)
        float backoff(size_t i)

    cdef struct Entry:
        pass

    cdef struct Record:
        pass

    cdef struct Packing:
        uint32_t word_bits, logprob_bits, backoff_bits, pointer_bits
        const float* logprob_centres
        const float* backoff_centres

    void fill_entries(Values, const uint32_t* rows, size_t order, const uint8_t* is_suffix, Entry* entries)
    void insert_entries(uint8_t*, uint64_t, size_t stride, const uint8_t* entries, size_t step, size_t count)
    void assign_rows(const uint32_t*, size_t, const uint32_t*, const uint32_t*, uint32_t*, uint32_t*)
    void place_records(Values, const uint32_t* words, const uint32_t* children, const uint32_t* rows, Record*)
    void sum_pointers(Record* records, size_t count, uint64_t* array, size_t array_size, int low_bits)
    void train_centres(const float* sorted, uint64_t count, float* centres, uint64_t centre_count)
    void pack_records(Packing packing, const Record* records, size_t count, bint closes, uint8_t* out)


cdef class Stretch:
    """Consecutive n-grams. `bounds` are their offsets in the next order; at the top order it is None."""

    cdef Values values
    cdef object arrays

    def __init__(self, const float[::1] logprob, const float[::1] backoff, bounds):
        self.arrays = logprob, backoff, bounds
        self.values.size, self.values.logprobs = logprob.shape[0], &logprob[0]
        if bounds is not None:
            self.values.backoffs, self.values.bounds = &backoff[0], as_ints(bounds)

    def stored(self):
        """Their log probabilities and their back-offs, as KenLM holds them."""
        result = np.empty((2, self.values.size), np.float32)
        cdef float[:, ::1] out = result
        cdef size_t i
        with nogil:
            for i in range(self.values.size):
                out[0, i], out[1, i] = self.values.logprob(i), self.values.backoff(i)
        return result

    def entries(
        self,
        const uint32_t[:, ::1] rows,   # (n-grams, order) their words
        const uint8_t[::1] is_suffix,  # (n-grams,) or None
    ):
        """A row for each: the two halves of its key, its probability and its back-off."""
        entries = np.empty((self.values.size, 4), np.uint32)
        cdef uint32_t[:, ::1] out = entries
        cdef const uint8_t* marks = <const uint8_t*>NULL if is_suffix is None else &is_suffix[0]
        with nogil:
            fill_entries(self.values, &rows[0, 0], rows.shape[1], marks, <Entry*>&out[0, 0])
        return entries

    def place(
        self,
        const uint32_t[::1] words,     # (n-grams,) the first of each
        const uint32_t[::1] children,  # (n-grams,) how many it is the suffix of; or None
        const uint32_t[::1] rows,      # (n-grams,) where it goes
        uint32_t[:, ::1] records,      # (all rows + 1, 4) out
    ):
        cdef const uint32_t* counts = <const uint32_t*>NULL if children is None else &children[0]
        with nogil:
            place_records(self.values, &words[0], counts, &rows[0], <Record*>&records[0, 0])


def insert(uint8_t[::1] table, size_t stride, const uint32_t[:, ::1] entries):
    """Copy the first `stride` bytes of each entry into the slot for the key that it starts with."""
    with nogil:
        insert_entries(
            &table[0], table.shape[0] // stride, stride, <const uint8_t*>&entries[0, 0], 4 * entries.shape[1],
            entries.shape[0],
        )


def mark(uint8_t[::1] marks, nodes):
    cdef Ints asked = as_ints(nodes)
    cdef size_t i
    with nogil:
        for i in range(asked.size):
            marks[asked[i]] = 1


def count_into(uint32_t[::1] counts, const uint32_t[::1] nodes):
    cdef size_t i, size = nodes.shape[0]
    with nogil:
        for i in range(size):
            prefetch(&counts[nodes[min(i + AHEAD, size - 1)]])
            counts[nodes[i]] += 1


def reversed_rows(
    const uint32_t[::1] words,     # (words,) in the order of their new ids
    const uint32_t[::1] firsts,    # (words + 1,) the first n-gram that starts with each
    const uint32_t[::1] suffixes,  # (n-grams,)
    uint32_t[::1] cursors,         # (shorter n-grams,) in: each one's pointer; out: spent
    uint32_t[::1] rows,            # (n-grams,) out; may be `suffixes`
):
    with nogil:
        assign_rows(&words[0], words.shape[0], &firsts[0], &suffixes[0], &cursors[0], &rows[0])


def accumulate(uint32_t[:, ::1] records, size_t array_size, int low_bits):
    """Turn the records' numbers of children into pointers, and return the pointer array."""
    array = np.zeros(array_size, np.uint64)
    cdef uint64_t[::1] out = array
    with nogil:
        sum_pointers(<Record*>&records[0, 0], records.shape[0], &out[0], array_size, low_bits)
    return array


def fetch_pointers(const uint32_t[:, ::1] records, const uint32_t[::1] rows, uint32_t[::1] pointers):
    cdef size_t i, size = rows.shape[0]
    with nogil:
        for i in range(size):
            prefetch(&records[rows[min(i + AHEAD, size - 1)], 3])
            pointers[i] = records[rows[i], 3]


def centres(const float[::1] rising, size_t count):
    result = np.empty(count, np.float32)
    cdef float[::1] out = result
    with nogil:
        train_centres(&rising[0], rising.shape[0], &out[0], count)
    return result


def packed(
    const uint32_t[:, ::1] records, bint closes, tuple bits, const float[::1] logprob_centres,
    const float[::1] backoff_centres,
):
    """The records' bytes. If `closes`, the last record is the one that holds only a pointer."""
    cdef Packing packing
    packing.word_bits, packing.logprob_bits, packing.backoff_bits, packing.pointer_bits = bits
    packing.logprob_centres = &logprob_centres[0] if logprob_centres.shape[0] else <const float*>NULL
    packing.backoff_centres = &backoff_centres[0]
    result = np.empty((records.shape[0] * sum(bits) + 7) // 8 + 8, np.uint8)
    cdef uint8_t[::1] out = result
    with nogil:
        pack_records(packing, <const Record*>&records[0, 0], records.shape[0] - closes, closes, &out[0])
    return result[:len(result) - 8]
