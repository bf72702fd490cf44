"""ARPA files: parsing and writing entries, and building a trie from them."""

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from statnlp._core.trie cimport MAX_ORDER, Trie, TrieView
from statnlp._core.words cimport WordIndex, WordList, Words, WordSlot, WordTable

import numpy as np
from statnlp._core.counting import Records


# Reading the entries of an ARPA section.


cdef extern from "arpa/arpa_entries.hpp" namespace "statnlp" nogil:
    cdef cppclass Entries:
        uint32_t* words
        float* logprob
        float* backoff
        uint32_t* lines
        float logprob_limit
        size_t count, fault_line, fault_field
        int64_t first_above_zero, first_with_backoff
        int fault

    void fill_slots_in_order(const WordList& words, const uint32_t* ids, WordSlot* slots, size_t slot_count)
    size_t c_find_heading "statnlp::find_heading"(const uint8_t* text, size_t size)
    void c_parse_entries "statnlp::parse_entries"(
        const uint8_t* text, size_t size, size_t order, const WordTable* table, Entries& entries
    )

_FAULTS = (None, "fields", "logprob", "backoff", "long word", "unknown word")


class BadEntry(ValueError):
    """Its arguments are what is wrong, the line and the field, both counted from 0."""


def find_heading(const uint8_t[::1] text):
    """The start of the first line that begins with a backslash, blanks aside, or else the text's length."""
    cdef size_t start
    with nogil:
        start = c_find_heading(&text[0], text.shape[0])
    return start


def index_favouring(Words words not None, const uint32_t[::1] ids):
    """A roomy table, in which the words that come first among `ids` are found at the first try."""
    slots = np.zeros(4 * len(words) + 2**15, np.uint64)
    cdef uint64_t[::1] empty = slots
    with nogil:
        fill_slots_in_order(words.list, &ids[0], <WordSlot*>&empty[0], empty.shape[0] // 2)
    return WordIndex(words, slots)


def parse_entries(const uint8_t[::1] text, size_t order, WordIndex index, bint clips=False):
    """The entries' words, log probabilities, back-offs and lines; then the first line with a log probability
    above 0, and the first with a back-off, or -1. Unless it `clips`, only rounding may go above 0.

    The words are rows of ids. Unigrams have no `index`, and their words come as text, one a line.
    """
    if not 1 <= order <= MAX_ORDER or (order == 1) != (index is None) or text.shape[0] >= 2**31:
        raise ValueError("these entries cannot be parsed")
    cdef size_t room = text.shape[0] // (2 * order + 2) + 1
    cdef uint32_t[:, ::1] words
    cdef float[::1] logprob, backoff
    cdef uint32_t[::1] lines
    words, logprob, backoff, lines = arrays = (
        np.empty((room, order + (order == 1)), np.uint32),
        np.empty(room, np.float32),
        np.empty(room, np.float32),
        np.empty(room, np.uint32),
    )
    cdef const WordTable* table = NULL
    if index is not None:
        table = &index.table
    cdef Entries entries
    entries.logprob_limit = np.inf if clips else 1e-4
    entries.words, entries.lines = &words[0, 0], &lines[0]
    entries.logprob, entries.backoff = &logprob[0], &backoff[0]
    with nogil:
        c_parse_entries(&text[0], text.shape[0], order, table, entries)
    if <int>entries.fault:
        raise BadEntry(_FAULTS[<int>entries.fault], entries.fault_line, entries.fault_field)
    columns = [array[:entries.count] for array in arrays]
    if index is None:
        columns[0] = _one_a_line(text, columns[0])
    return *columns, entries.first_above_zero, entries.first_with_backoff


cdef _one_a_line(const uint8_t[::1] text, const uint32_t[:, ::1] spans):
    joined = np.empty(text.shape[0], np.uint8)
    cdef uint8_t[::1] out = joined
    cdef size_t size = 0, length
    cdef Py_ssize_t i
    with nogil:
        for i in range(spans.shape[0]):
            length = spans[i, 1] - spans[i, 0]
            memcpy(&out[size], &text[spans[i, 0]], length)
            out[size + length] = 10
            size += length + 1
    return joined[:size].tobytes()


# Writing the entries of an ARPA file.


cdef extern from "arpa/arpa_text.hpp" namespace "statnlp" nogil:
    cdef cppclass WordCell:
        pass

    void fill_cells(const WordList& words, WordCell* cells)
    size_t write_entries(
        const WordList& words, const WordCell* cells, const uint32_t* rows, size_t order, size_t count,
        const float* logprobs, const float* backoffs, bint brief, size_t& done, char* text, size_t capacity,
    )


def word_cells(Words words not None):
    """The words laid out for `entry_text`."""
    cells = np.empty(words.list.size * sizeof(WordCell), np.uint8)
    cdef uint8_t[::1] out = cells
    with nogil:
        fill_cells(words.list, <WordCell*>&out[0])
    return cells


def entry_text(
    Words words not None,
    const uint8_t[::1] cells,  # from `word_cells`
    const uint32_t[:, ::1] rows,  # (ngrams, order)
    const float[::1] logprobs,  # (ngrams,)
    const float[::1] backoffs,  # (ngrams,)
    bint brief=False,
):
    """A line for each row of word ids, in one or more pieces. `backoffs` is empty at the top order.

    `brief` lines have seven digits, and leave out a back-off weight that is NaN.
    """
    cdef size_t count = rows.shape[0], order = rows.shape[1], done = 0, size
    cdef size_t capacity = count * (24 + 8 * order) + 1024
    cdef const float* weights = &backoffs[0] if backoffs.shape[0] else NULL
    cdef uint8_t[::1] out
    pieces = []
    while done < count:
        out = text = np.empty(capacity, np.uint8)
        with nogil:
            size = write_entries(
                words.list, <const WordCell*>&cells[0], &rows[0, 0], order, count, &logprobs[0], weights,
                brief, done, <char*>&out[0], capacity,
            )
        if size:
            pieces.append(text[:size])
        else:
            capacity *= 2
    return pieces


# Building one level of the trie from n-grams in any order.


cdef extern from "arpa/assembly.hpp" namespace "statnlp" nogil:
    enum:
        ANCHOR
        LOGPROB
        WORDS
    const uint32_t LOST

    cdef struct Fingerprints:
        uint64_t inner, suffixes, first_suffix, last_suffix

    Fingerprints fingerprints(const uint32_t* rows, size_t order, size_t count, const uint64_t* factors)

    cdef cppclass PartitionedBlock:
        uint32_t* entries
        uint32_t* starts
        uint64_t first_line

    cdef cppclass SortedBucket:
        uint32_t first_history, history_count, first_node, count
        uint32_t* offsets
        uint32_t* histories
        uint32_t* words
        float* logprob
        float* backoff
        vector[uint32_t] repeats, orphans
        uint64_t first_repeat_line
        vector[uint64_t] orphan_lines

    cdef cppclass Partitioner:
        const Trie* lower
        size_t depth, bucket_count
        bint has_backoff
        const uint16_t* bucket_of
        const uint64_t* factors
        vector[PartitionedBlock] blocks
        size_t word_count()
        size_t width()
        void partition(
            const uint32_t* rows, const float* logprob, const float* backoff, const uint32_t* lines,
            size_t count, uint32_t* anchors, const PartitionedBlock& block,
        ) except +
        void sort(size_t bucket, SortedBucket& out) except +


cdef class LevelBuckets:
    """The n-grams of the order above `lower`. `bucket_of` has the bucket of each n-gram of `depth` words.

    `factors` are random numbers for hashing.
    """

    cdef Partitioner partitioner
    cdef readonly size_t width  # of an entry
    cdef list kept_alive

    def __init__(
        self,
        TrieView lower not None,
        size_t depth,
        const uint16_t[::1] bucket_of,  # (anchors,)
        size_t count,
        bint has_backoff,
        const uint64_t[::1] factors,  # (MAX_ORDER,) of the fingerprints
    ):
        if factors.shape[0] < MAX_ORDER:
            raise ValueError("there are too few factors")
        self.kept_alive = [lower, bucket_of, factors]
        self.partitioner.factors = &factors[0]
        self.partitioner.lower, self.partitioner.depth = &lower.trie, depth
        self.partitioner.has_backoff = has_backoff
        self.partitioner.bucket_of, self.partitioner.bucket_count = &bucket_of[0], count
        self.width = self.partitioner.width()

    def partition(
        self,
        const uint32_t[:, ::1] rows,  # (ngrams, order)
        const float[::1] logprob,  # (ngrams,)
        const float[::1] backoff,  # (ngrams,)
        const uint32_t[::1] lines,  # (ngrams,)
        uint32_t[::1] entries,  # (ngrams * width,) out
    ):
        """The starts that `add` takes with the entries, the rows with no anchor, and the rows' fingerprints.

        Any thread may partition.
        """
        cdef size_t count = rows.shape[0], buckets = self.partitioner.bucket_count
        cdef uint32_t[::1] anchors, starts
        anchors, starts = arrays = np.empty(count, np.uint32), np.zeros(buckets + 2, np.uint32)
        cdef PartitionedBlock block
        cdef Fingerprints sums
        block.entries, block.starts = &entries[0], &starts[0]
        with nogil:
            self.partitioner.partition(
                &rows[0, 0], &logprob[0], &backoff[0], &lines[0], count, &anchors[0], block
            )
            sums = fingerprints(&rows[0, 0], rows.shape[1], count, self.partitioner.factors)
        lost = np.flatnonzero(arrays[0] == LOST) if starts[buckets] < count else np.empty(0, np.intp)
        return arrays[1], lost, (sums.inner, sums.suffixes, sums.first_suffix, sums.last_suffix)

    def add(
        self,
        uint32_t[::1] entries,  # (ngrams * width,)
        uint32_t[::1] starts,  # (buckets + 2,)
        uint64_t first_line,
    ):
        """Take the next block of the file."""
        cdef PartitionedBlock block
        block.entries, block.starts, block.first_line = &entries[0], &starts[0], first_line
        self.kept_alive.append((entries, starts))
        self.partitioner.blocks.push_back(block)

    def sizes(self):
        """How many entries each bucket has."""
        sizes = np.zeros(self.partitioner.bucket_count, np.int64)
        cdef int64_t[::1] out = sizes
        cdef size_t bucket
        cdef PartitionedBlock block
        for block in self.partitioner.blocks:
            for bucket in range(self.partitioner.bucket_count):
                out[bucket] += block.starts[bucket + 1] - block.starts[bucket]
        return sizes

    def sort(
        self,
        size_t bucket,
        uint32_t first_history,
        uint32_t first_node,
        uint32_t[::1] offsets,  # (the bucket's histories,) out
        uint32_t[::1] words,  # (the bucket's ngrams,) out
        float[::1] logprob,  # the same
        float[::1] backoff,  # the same
    ):
        """Fill in one bucket's slices of a level's columns. Any thread may sort.

        Returns its n-grams' histories; the nodes that repeat the one before, and the first line that does;
        and the orphans' anchors, further words, log probabilities, back-offs and lines.
        """
        cdef SortedBucket out
        out.first_history, out.history_count = first_history, offsets.shape[0]
        out.first_node, out.count = first_node, words.shape[0]
        found = np.empty(out.count, np.uint32)
        cdef uint32_t[::1] histories = found
        out.offsets, out.histories, out.words = &offsets[0], &histories[0], &words[0]
        out.logprob, out.backoff = &logprob[0], &backoff[0]
        with nogil:
            self.partitioner.sort(bucket, out)
        entries = _copied(out.orphans.data(), 4 * out.orphans.size(), np.uint32)
        entries = entries.reshape(-1, self.partitioner.width())
        values = entries.view(np.float32)
        orphans = (
            entries[:, ANCHOR],
            entries[:, WORDS:WORDS + self.partitioner.word_count()],
            values[:, LOGPROB],
            values[:, -1] if self.partitioner.has_backoff else np.zeros(len(entries), np.float32),
            _copied(out.orphan_lines.data(), 8 * out.orphan_lines.size(), np.int64),
        )
        repeats = _copied(out.repeats.data(), 4 * out.repeats.size(), np.uint32)
        return found[:out.count - len(entries)], repeats, out.first_repeat_line, orphans


cdef _copied(const void* data, size_t size, dtype):
    return np.frombuffer((<const char*>data)[:size] if size else b"", dtype)


# N-grams and their values as records, which sort by their words and then by their rank in the file.


cdef enum:
    RANK_BITS = 32
    MOST_LIMBS = 17

# The rank of a record that only says that its n-gram must exist. Its value counts n-grams after that one.
cdef uint64_t WANTED = 0xFFFFFFFF
cdef float NAN = np.nan


cdef class EntryRecords:
    """A record is `limbs` uint64. The words start at the top, the rank ends the last limb but one, and the
    last holds the log probability and the back-off weight. `sorting` partitions and sorts them.
    """

    cdef size_t order, bits
    cdef readonly size_t limbs
    cdef readonly object sorting
    cdef uint64_t[MOST_LIMBS] word_mask

    def __init__(self, size_t order, word_count):
        self.order, self.bits = order, (word_count - 1).bit_length()
        self.sorting = Records(order * self.bits + RANK_BITS, 2, True)  # so many words of one bit
        self.limbs = self.sorting.limbs
        cdef size_t limb, used
        for limb in range(self.limbs):
            used = min(<size_t>64, order * self.bits - min(order * self.bits, 64 * limb))
            self.word_mask[limb] = ~<uint64_t>0 << (64 - used) if used else 0

    def pack(
        self,
        const uint32_t[:, ::1] rows,  # (ngrams, order)
        const float[::1] logprob,  # (ngrams,)
        const float[::1] backoff,  # (ngrams,)
    ):
        """A row for each n-gram, of rank 0."""
        records = np.zeros((rows.shape[0], self.limbs), np.uint64)
        cdef uint64_t[:, ::1] out = records
        cdef size_t count = rows.shape[0], bits = self.bits, i, at, start
        cdef uint64_t word
        cdef uint64_t* record
        with nogil:
            for i in range(count):
                record = &out[i, 0]
                for at in range(self.order):
                    start, word = at * bits, <uint64_t>rows[i, at] << (64 - bits)
                    record[start >> 6] |= word >> (start & 63)
                    record[(start >> 6) + 1] |= word << 1 << (63 - (start & 63))
                memcpy(record + self.limbs - 1, &logprob[i], 4)
                memcpy(<char*>(record + self.limbs - 1) + 4, &backoff[i], 4)
        return records

    def scan(
        self,
        const uint64_t[::1] records,  # (records * limbs,) sorted
        const uint64_t[::1] previous,  # (limbs,) the record before them, or empty
        EntryRecords lower not None,  # of the order below
    ):
        """Read off the n-grams that start here. Each takes the values of its first record.

        Returns their last words, log probabilities (NaN if only wanted), back-off weights and first children;
        the number of children counted; the ranks of the repeats; and the records that they want in `lower`.
        """
        cdef size_t limbs = self.limbs, narrow = lower.limbs, bits = self.bits, i
        cdef size_t count = records.shape[0] // limbs, last = (self.order - 1) * bits
        cdef size_t size = 0, repeat_count = 0, prefix_count = 0, suffix_count = 0
        cdef uint32_t[::1] words, repeats
        cdef float[::1] logprob, backoff
        cdef uint64_t[::1] firsts, prefixes, suffixes
        arrays = [np.empty(count, kind) for kind in (np.uint32, np.float32, np.float32, np.uint64, np.uint32)]
        wanted = [np.empty(count * narrow, np.uint64) for _ in range(2)]
        words, logprob, backoff, firsts, repeats = arrays
        prefixes, suffixes = wanted
        cdef const uint64_t* before = &previous[0] if previous.shape[0] else NULL
        cdef const uint64_t* record
        cdef uint64_t rank, children = 0, word
        cdef bint is_new
        with nogil:
            for i in range(count):
                record = &records[i * limbs]
                rank, is_new = record[limbs - 2] & WANTED, before == NULL or self.differ(record, before)
                if is_new:
                    word = record[last >> 6] << (last & 63)
                    word |= record[(last >> 6) + 1] >> 1 >> (63 - (last & 63))  # Two shifts: 64 is undefined.
                    words[size], firsts[size] = word >> (64 - bits), children
                    logprob[size], backoff[size] = NAN, 0
                    if rank != WANTED:
                        memcpy(&logprob[size], record + limbs - 1, 4)
                        memcpy(&backoff[size], <const char*>(record + limbs - 1) + 4, 4)
                    if not size or lower.differ(record, before):
                        lower.want(record, 0, &prefixes[prefix_count * narrow])
                        prefix_count += 1
                    prefixes[prefix_count * narrow - 1] += 1
                    if self.order > 2:  # Every word is a unigram already.
                        lower.want(record, bits, &suffixes[suffix_count * narrow])
                        suffix_count += 1
                    size += 1
                elif rank != WANTED:
                    repeats[repeat_count] = rank
                    repeat_count += 1
                children += record[limbs - 1] if rank == WANTED else 0
                before = record
        return (
            [array[:size] for array in arrays[:4]],
            children,
            arrays[4][:repeat_count],
            (wanted[0][:prefix_count * narrow], wanted[1][:suffix_count * narrow]),
        )

    cdef inline bint differ(self, const uint64_t* a, const uint64_t* b) noexcept nogil:
        """Whether the first `order` words of two records do."""
        cdef uint64_t bits = 0
        cdef size_t limb
        for limb in range(self.limbs - 1):
            bits |= (a[limb] ^ b[limb]) & self.word_mask[limb]
        return bits != 0

    cdef inline void want(self, const uint64_t* longer, size_t skip, uint64_t* out) noexcept nogil:
        """Write the record that wants the words of a longer one from bit `skip` on."""
        cdef size_t limb
        for limb in range(self.limbs - 1):
            out[limb] = (longer[limb] << skip | longer[limb + 1] >> 1 >> (63 - skip)) & self.word_mask[limb]
        out[self.limbs - 2] |= WANTED
        out[self.limbs - 1] = 0
