"""A compact model as the kernels see it: scoring it in place, unpacking it, and packing its blocks."""

from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libcpp.string cimport string

from statnlp._core.ints cimport as_ints, Ints
from statnlp._core.trie cimport MAX_ORDER, Level, LevelView, ModelView, Step, Suffixes
from statnlp._core.words cimport Scan, WordIndex, WordList, Words, WordTable

import numpy as np


cdef extern from "compact/blocks.hpp" namespace "statnlp::compact" nogil:
    const size_t BLOCK, REACH

    cdef cppclass Table:
        const void* entries
        uint64_t size

    cdef cppclass Order:
        uint64_t size, last_position
        const uint8_t* data
        Ints positions
        Level first_ranks
        Table values, histories

    cdef cppclass Model:
        Order orders[MAX_ORDER]
        int order
        bint has_parts


cdef extern from "compact/scoring.hpp" namespace "statnlp::compact" nogil:
    void score_tokens(
        const Model& model, const uint32_t* tokens, size_t count, double* logprobs, uint8_t* orders
    )


cdef extern from "compact/stepping.hpp" namespace "statnlp::compact" nogil:
    Step step(const Model& model, const Suffixes& before, uint32_t word, Suffixes& after)


cdef extern from "compact/unpacking.hpp" namespace "statnlp::compact" nogil:
    cdef cppclass Unpacked:
        Ints offsets, links
        uint32_t* words
        float* values

    void unpack_unigrams(const Model& model, float* values)
    bint unpack_order(
        const Model& model, int depth, const Unpacked& lower, const Unpacked& out, float* backoffs
    )


cdef extern from "compact/packing.hpp" namespace "statnlp::compact" nogil:
    const size_t MAX_TABLE

    cdef cppclass Coder:
        Coder(Ints table) except +

    cdef cppclass Run:
        Ints ranks, values, offsets, histories

    size_t pack(const Run& run, const Coder& values, const Coder& histories, uint8_t* out, uint64_t* starts)
    void quantise_all "statnlp::compact::quantise"(
        float* values, size_t count, const float* centres, size_t centre_count, float low, float high
    )


cdef extern from "compact/vocabulary.hpp" namespace "statnlp::compact" nogil:
    const uint32_t GROUP, EMPTY_SLOT

    cdef cppclass Vocabulary:
        uint64_t size, text_size, slot_count
        const uint8_t* text
        Ints groups
        const uint32_t* slots
        void spell(uint32_t id, string& out) except +

    cdef cppclass Dictionary:
        Vocabulary all
        WordTable common
        const uint32_t* common_ids
        uint32_t find(const uint8_t* word, size_t length)

    Scan scan_words "statnlp::compact::scan"(
        const Dictionary& words, const uint8_t* text, size_t size, uint32_t* ids, int64_t* line_ends,
        string& non_ascii,
    ) except +
    size_t write_words "statnlp::compact::pack_words"(
        const WordList& words, uint8_t* text, uint64_t* groups, uint32_t* slots, size_t slot_count
    )


BLOCK_NGRAMS, PADDING_BYTES, MOST_TABLE_ENTRIES, GROUP_WORDS = BLOCK, REACH, MAX_TABLE, GROUP


cdef class CompactView(ModelView):
    """For each order: its size, its blocks' positions, their first ranks, and its two tables.

    The caller has checked the arrays' types and lengths, and that `blocks` has at least PADDING_BYTES.
    """

    cdef Model model
    cdef object arrays

    def __init__(self, const uint8_t[::1] blocks, orders, bint has_parts):
        cdef LevelView first_ranks
        cdef Order* order
        self.arrays = blocks, tuple(orders)
        self.order = self.model.order = min(len(orders), MAX_ORDER)
        self.model.has_parts = has_parts
        for depth in range(self.order):
            order = &self.model.orders[depth]
            order.size, positions, first_ranks, values, histories = orders[depth]
            order.data, order.last_position = &blocks[0], blocks.shape[0] - REACH
            order.positions, order.first_ranks = as_ints(positions), first_ranks.level
            order.values.entries, order.values.size = as_ints(values).data, len(values)
            order.histories.entries, order.histories.size = as_ints(histories).data, len(histories)
        self.word_count = self.model.orders[0].size

    cdef void score_into(
        self, const uint32_t* tokens, size_t count, double* logprobs, uint8_t* orders
    ) noexcept nogil:
        score_tokens(self.model, tokens, count, logprobs, orders)

    cdef Step step(self, const Suffixes& before, uint32_t word, Suffixes& after) noexcept nogil:
        return step(self.model, before, word, after)

    def unigram_values(self):
        values = np.empty(self.word_count, np.float32)
        cdef float[::1] out = values
        unpack_unigrams(self.model, &out[0])
        return values

    def unpack(
        self,
        int depth,
        tuple lower,          # in: offsets, links, words and values of the order below
        tuple out,            # out: the same of this order
        float[::1] backoffs,  # out: of the order below
    ):
        """False if the order is malformed."""
        cdef Unpacked source = _unpacked(lower), target = _unpacked(out)
        cdef bint is_sound
        with nogil:
            is_sound = unpack_order(self.model, depth, source, target, &backoffs[0])
        return is_sound


cdef Unpacked _unpacked(tuple arrays) except *:
    cdef Unpacked order
    cdef uint32_t[::1] words = arrays[2]
    cdef float[::1] values = arrays[3]
    order.offsets, order.links = as_ints(arrays[0]), as_ints(arrays[1])
    order.words, order.values = &words[0], &values[0]
    return order


cdef class CompactIndex(WordIndex):
    """The caller has checked the arrays' lengths, and that the ids in `common` are below `size`."""

    cdef Dictionary dictionary
    cdef object arrays

    def __init__(
        self,
        uint64_t size,
        const uint8_t[::1] text,
        groups,
        const uint32_t[::1] slots,
        const uint32_t[::1] common,
    ):
        cdef Vocabulary* stored = &self.dictionary.all
        stored.size, stored.text, stored.text_size = size, &text[0], text.shape[0]
        stored.groups, stored.slots, stored.slot_count = as_ints(groups), &slots[0], slots.shape[0]
        cdef WordIndex index = WordIndex(self.spell(common))
        self.dictionary.common, self.dictionary.common_ids = index.table, &common[0]
        self.arrays = text, groups, slots, common, index

    def spell(self, const uint32_t[::1] ids):
        offsets = np.zeros(ids.shape[0] + 1, np.uint64)
        cdef uint64_t[::1] ends = offsets
        cdef string text
        cdef Py_ssize_t i
        with nogil:
            for i in range(ids.shape[0]):
                self.dictionary.all.spell(ids[i], text)
                ends[i + 1] = text.size()
        return Words(<bytes>text, offsets)

    cdef uint32_t id_of(self, const uint8_t* word, size_t length) noexcept nogil:
        return self.dictionary.find(word, length)

    cdef void ids_of(self, const WordList& words, uint32_t* ids) noexcept nogil:
        cdef size_t i
        for i in range(words.size):
            ids[i] = self.dictionary.find(words.word(i), words.length(i))

    cdef int scan_into(
        self, const uint8_t* text, size_t size, uint32_t* ids, int64_t* line_ends, string& non_ascii,
        Scan* scan,
    ) except -1 nogil:
        scan[0] = scan_words(self.dictionary, text, size, ids, line_ends, non_ascii)
        return 0


def pack_words(Words words not None):
    """The text, the position of each group of words in it, and the slots."""
    cdef uint8_t[::1] text
    cdef uint64_t[::1] groups
    cdef uint32_t[::1] slots
    text, groups, slots = packed = (
        np.empty(len(words.text) + 5 * len(words), np.uint8),
        np.empty((len(words) + GROUP - 1) // GROUP, np.uint64),
        np.full(len(words) * 4 // 3 + 1, EMPTY_SLOT, np.uint32),
    )
    cdef size_t size
    with nogil:
        size = write_words(words.list, &text[0], &groups[0], &slots[0], slots.shape[0])
    return packed[0][:size], packed[1], packed[2]


cdef class ValueCoder:
    """`table` holds the bits of distinct values, at most MOST_TABLE_ENTRIES."""

    cdef Coder* coder
    cdef readonly object table

    def __cinit__(self, table):
        self.table = table
        self.coder = new Coder(as_ints(table))

    def __dealloc__(self):
        del self.coder

    def __reduce__(self):
        return ValueCoder, (self.table,)


def pack_blocks(
    ranks,      # (n-grams,) or, for unigrams, empty
    values,     # (n-grams,) their bits
    offsets,    # (n-grams + 1,) of their children; empty at the top order
    histories,  # (n-grams,) their bits; empty at the top order
    ValueCoder value_coder not None,
    ValueCoder history_coder not None,
):
    """The blocks of a run of n-grams, and the position of each."""
    cdef Run run
    run.ranks, run.values = as_ints(ranks), as_ints(values)
    run.offsets, run.histories = as_ints(offsets), as_ints(histories)
    cdef size_t count = (run.values.size + BLOCK - 1) // BLOCK, size
    cdef uint8_t[::1] blocks
    cdef uint64_t[::1] positions
    blocks, positions = packed = np.empty(count * REACH, np.uint8), np.empty(count, np.uint64)
    with nogil:
        size = pack(run, value_coder.coder[0], history_coder.coder[0], &blocks[0], &positions[0])
    return packed[0][:size].copy(), packed[1]


def sibling_ranks(const uint32_t[::1] offsets):
    """Each n-gram's place among those after its history. The offsets start at zero."""
    cdef uint32_t size = offsets[offsets.shape[0] - 1], first = 0, i
    ranks = np.zeros(<size_t>size + 1, np.uint32)
    cdef uint32_t[::1] out = ranks
    cdef Py_ssize_t history
    with nogil:
        # Mark where each history starts and carry the marks forward: no branch depends on a history's size.
        for history in range(offsets.shape[0]):
            out[offsets[history]] = offsets[history]
        for i in range(size):
            first = max(first, out[i])
            out[i] = i - first
    return ranks[:size]


def quantise(values, const float[::1] centres, float low, float high):
    """The values, with each from `low` to `high`, other than zero, moved to the nearest centre."""
    moved = np.array(values, np.float32)
    cdef float[::1] out = moved
    with nogil:
        quantise_all(&out[0], out.shape[0], &centres[0], centres.shape[0], low, high)
    return moved
