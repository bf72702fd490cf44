"""Counting n-grams by sorting, and the partitioned joins between orders."""

from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from statnlp._core.ints cimport as_ints, Ints, prefetch

import numpy as np


# Counting n-grams by sorting packed records, and counting their counts.


cdef extern from "counting/counting.hpp" namespace "statnlp" nogil:
    cdef struct Packing:
        unsigned order, bits, limbs
        bint weighted

    void pack_text(Packing packing, const uint32_t* tokens, size_t token_count, uint64_t* out, size_t count)
    void pack_rows(
        Packing packing, const uint32_t* rows, size_t width, const uint64_t* weights, uint64_t* out,
        size_t count,
    )
    void partition(
        unsigned limbs, const uint64_t* records, size_t count, const uint64_t* splitters,
        size_t splitter_count, uint64_t* out, int64_t* bounds,
    ) except +
    void sort(unsigned limbs, uint64_t* records, uint64_t* scratch, size_t count)
    void find_shared(Packing packing, uint64_t* records, size_t count, uint8_t* shared)
    size_t emit(
        Packing packing, uint64_t* records, size_t count, uint8_t* shared, unsigned depth, uint32_t* words,
        const Ints& counts, uint32_t* first_children,
    )
    void subtract_from_suffixes(Ints totals, Ints links, Ints counts)


RECORD_WIDTHS = (1, 2, 3, 4, 8, 17)

cdef enum:
    SMALL_COUNTS = 1024


cdef class Records:
    """Operations on flat uint64 arrays of records: `limbs` items each, which sort as their n-grams do."""

    cdef Packing packing
    cdef object arguments
    cdef readonly size_t limbs

    def __init__(self, unsigned order, word_count, bint weighted):
        self.arguments = order, word_count, weighted
        bits = (word_count - 1).bit_length()
        self.limbs = min([width for width in RECORD_WIDTHS if 64 * (width - weighted) >= order * bits])
        self.packing = Packing(order, bits, self.limbs, weighted)

    def __reduce__(self):
        return Records, self.arguments

    def from_text(self, const uint32_t[::1] tokens, size_t count):
        """A record for each of the first `count` tokens, with the words that follow it in its sentence."""
        records = np.empty(count * self.limbs, np.uint64)
        cdef uint64_t[::1] out = records
        with nogil:
            pack_text(self.packing, &tokens[0], tokens.shape[0], &out[0], count)
        return records

    def from_rows(
        self,
        const uint32_t[:, ::1] rows,  # (records, order)
        const uint64_t[::1] weights=None,  # (records,)
    ):
        records = np.empty(rows.shape[0] * self.limbs, np.uint64)
        cdef uint64_t[::1] out = records
        with nogil:
            pack_rows(self.packing, &rows[0, 0], rows.shape[1], &weights[0], &out[0], rows.shape[0])
        return records

    def partition(
        self,
        const uint64_t[::1] records,  # (records * limbs,)
        const uint64_t[::1] splitters,  # ((shards - 1) * limbs,) rising
    ):
        """The records grouped by shard, and the record at which each shard starts."""
        cdef size_t count = records.shape[0] // self.limbs, splitter_count = splitters.shape[0] // self.limbs
        cdef uint64_t[::1] out
        cdef int64_t[::1] bounds
        out, bounds = result = np.empty(records.shape[0], np.uint64), np.empty(splitter_count + 2, np.int64)
        with nogil:
            partition(self.limbs, &records[0], count, &splitters[0], splitter_count, &out[0], &bounds[0])
        return result

    def sort(
        self,
        uint64_t[::1] records,  # (records * limbs,) in and out
    ):
        cdef uint64_t[::1] scratch = np.empty(records.shape[0], np.uint64)
        with nogil:
            sort(self.limbs, &records[0], &scratch[0], records.shape[0] // self.limbs)

    def levels(self, uint64_t[::1] records, count_dtype):
        """The trie of one or more sorted records: for each order, (words, counts, first children)."""
        cdef size_t count = records.shape[0] // self.limbs, size
        cdef uint8_t[::1] shared = np.empty(count, np.uint8)
        cdef uint32_t[::1] words, first_children
        cdef Ints counts
        cdef unsigned depth
        with nogil:
            find_shared(self.packing, &records[0], count, &shared[0])
        levels = []
        for depth in range(self.packing.order):
            arrays = [np.empty(count + 1, dtype) for dtype in (np.uint32, count_dtype, np.uint32)]
            words, counts, first_children = arrays[0], as_ints(arrays[1]), arrays[2]
            with nogil:
                size = emit(
                    self.packing, &records[0], count, &shared[0], depth, &words[0], counts, &first_children[0]
                )
            levels.append(tuple([array[:size] for array in arrays]))
        return levels


def subtract_repeats(
    totals,  # (shorter n-grams,) in and out
    links,  # (ngrams,)
    counts,  # (ngrams,)
):
    """Take each n-gram's count, less 1, from its suffix's total. Threads may share the totals."""
    cdef Ints table = as_ints(totals), suffixes = as_ints(links), times = as_ints(counts)
    with nogil:
        subtract_from_suffixes(table, suffixes, times)


def count_counts(counts):
    """For each small value a row whose sum is how often it occurs, and a list of the large values."""
    cdef Ints values = as_ints(counts)
    # Four tables, so that a run of equal counts does not wait on one counter.
    tables = np.zeros((SMALL_COUNTS, 4), np.uint64)
    cdef uint64_t[:, ::1] small = tables
    cdef vector[uint64_t] large
    cdef size_t i
    with nogil:
        for i in range(values.size):
            if values[i] < SMALL_COUNTS:
                small[values[i], i & 3] += 1
            else:
                large.push_back(values[i])
    return tables, <list>large


# Random access to a table, with prefetching, and routing requests to the window of it that they concern.


cdef enum:
    AHEAD = 48  # items between a prefetch and its use

# A question is a uint64: a word, the low 31 bits of its history, and whether it is that history's first.
cdef uint64_t HISTORY_MASK = 0x7FFFFFFF


cdef object _unsigned(array):
    return array.view(f"u{array.itemsize}")


def take(table, indexes):
    """table[indexes] for items of 4 or 8 bytes, with zero where an index is out of range."""
    taken = np.empty(len(indexes), table.dtype)
    cdef Ints source = as_ints(_unsigned(table)), at = as_ints(indexes), out = as_ints(_unsigned(taken))
    cdef size_t i
    with nogil:
        for i in range(at.size):
            prefetch(source.address(min(at[min(i + AHEAD, at.size - 1)], source.size)))
            out.set(i, source[at[i]] if at[i] < source.size else 0)
    return taken


def take_rows(
    const uint32_t[:, :] table,  # (entries, width), each row contiguous
    indexes,  # (look-ups,) all in range
):
    """table[indexes]"""
    cdef Ints at = as_ints(indexes)
    cdef size_t width = table.shape[1], i, column
    taken = np.empty((at.size, width), np.uint32)
    cdef uint32_t[:, ::1] out = taken
    cdef const uint32_t* row
    with nogil:
        if width == 1:
            for i in range(at.size):
                prefetch(&table[at[min(i + AHEAD, at.size - 1)], 0])
                (&out[0, 0])[i] = table[at[i], 0]
        elif width == 2:
            for i in range(at.size):
                prefetch(&table[at[min(i + AHEAD, at.size - 1)], 0])
                memcpy(&out[0, 0] + 2 * i, &table[at[i], 0], 8)
        elif width:
            for i in range(at.size):
                row = &table[at[min(i + AHEAD, at.size - 1)], 0]
                for column in range(0, width + 15, 16):  # each of the row's cache lines
                    prefetch(row + min(column, width - 1))
                memcpy(&out[i, 0], &table[at[i], 0], 4 * width)
    return taken


def side_by_side(blocks):
    """The rows of these two-dimensional uint32 arrays, joined."""
    cdef const uint32_t[:, ::1] block
    cdef size_t size = len(blocks[0]), width = sum([each.shape[1] for each in blocks]), first = 0, i, column
    joined = np.empty((size, width), np.uint32)
    cdef uint32_t[:, ::1] out = joined
    cdef size_t own
    for block in blocks:
        own = block.shape[1]
        with nogil:
            if own <= 2:
                for column in range(own):
                    for i in range(size):
                        (&out[0, 0])[i * width + first + column] = (&block[0, 0])[i * own + column]
            else:
                for i in range(size):
                    memcpy(&out[i, first], &block[i, 0], 4 * own)
        first += own
    return joined


def raise_into(
    float[::1] table,  # (entries,) in and out
    indexes,  # (look-ups,) all in range, counted from `first`
    uint64_t first,
    const float[::1] values,  # (look-ups,)
    float floor,
):
    """Raise the table at each index to its value, where that is at least `floor`."""
    cdef Ints at = as_ints(indexes)
    cdef size_t i
    with nogil:
        for i in range(at.size):
            if values[i] >= floor:
                prefetch(&table[at[min(i + AHEAD, at.size - 1)] - first])
                table[at[i] - first] = max(table[at[i] - first], values[i])


def tally_into(
    table,  # (entries,) in and out
    indexes,  # (look-ups,)
):
    """Add 1 to the table at each index that is in range. Threads may share the table."""
    cdef Ints totals = as_ints(table), at = as_ints(indexes)
    cdef size_t i
    with nogil:
        for i in range(at.size):
            prefetch(totals.address(min(at[min(i + AHEAD, at.size - 1)], totals.size)))
            if at[i] < totals.size:
                totals.increment_atomically(at[i])


def route(
    indexes,  # (look-ups,)
    const uint64_t[::1] cuts,  # (windows + 1,)
):
    """Plan a stable grouping of indexes by the window between `cuts` that holds them.

    Returns each index's place in the grouping and the place at which each window starts. Indexes past the
    last cut go to the last window.
    """
    cdef Ints at = as_ints(indexes)
    cdef size_t windows = cuts.shape[0] - 1, i, window, shift = 0
    cdef uint64_t index, last = max(cuts[windows], <uint64_t>1) - 1
    cdef uint32_t[::1] places
    cdef int64_t[::1] bounds
    places, bounds = result = np.empty(at.size, np.uint32), np.zeros(windows + 1, np.int64)
    while last >> shift > 64 * windows:
        shift += 1
    # The window of every 2^shift-th index leaves little to search.
    coarse = np.arange((last >> shift) + 1, dtype=np.uint64) << np.uint64(shift)
    cdef int64_t[::1] nearest = np.searchsorted(cuts[1:windows], coarse, "right")
    cdef vector[int64_t] next_place = vector[int64_t](windows)
    with nogil:
        for i in range(at.size):
            index = min(at[i], last)
            window = nearest[index >> shift]
            while cuts[window + 1] <= index and window + 1 < windows:
                window += 1
            places[i] = window
            bounds[window + 1] += 1
        for window in range(windows):
            next_place[window] = bounds[window]
            bounds[window + 1] += bounds[window]
        for i in range(at.size):
            window = places[i]
            places[i] = next_place[window]
            next_place[window] += 1
    return result


def put(values, const uint32_t[::1] places):
    """The array in which values[i] stands at places[i], a permutation: the inverse of `take`."""
    placed = np.empty(places.shape[0], values.dtype)
    cdef Ints source = as_ints(_unsigned(values)), out = as_ints(_unsigned(placed))
    cdef size_t i
    with nogil:
        for i in range(out.size):
            out.set(places[i], source[i])
    return placed


def pack_questions(
    histories,  # (ngrams,)
    uint64_t most,
    const uint32_t[::1] owners,  # (ngrams,)
    const uint32_t[::1] words,  # (ngrams,)
    const uint32_t[::1] places,  # (ngrams,) from `route`
):
    """Each n-gram as a question, at its place. A history past `most` counts as that."""
    packed = np.empty(words.shape[0], np.uint64)
    cdef uint64_t[::1] out = packed
    cdef Ints nodes = as_ints(histories)
    cdef uint64_t is_first, previous = -1
    cdef size_t i
    with nogil:
        for i in range(nodes.size):
            is_first, previous = owners[i] != previous, owners[i]
            out[places[i]] = is_first << 63 | (min(nodes[i], most) & HISTORY_MASK) << 32 | words[i]
    return packed


def unpack_questions(const uint64_t[::1] packed, uint64_t first):
    """The histories, counted from `first`, and the offsets, owners and words of the n-grams after them."""
    cdef size_t size = packed.shape[0], count = 0, i
    arrays = [np.empty(size + 1, np.uint32) for _ in range(4)]
    cdef uint32_t[::1] histories = arrays[0], offsets = arrays[1], owners = arrays[2], words = arrays[3]
    with nogil:
        for i in range(size):  # Each n-gram is written as the next history's first, and only that one stays.
            histories[count], offsets[count] = ((packed[i] >> 32) - first) & HISTORY_MASK, i
            count += packed[i] >> 63
            owners[i], words[i] = count - 1, <uint32_t>packed[i]
        offsets[count] = size
    return arrays[0][:count], arrays[1][: count + 1], arrays[2][:size], arrays[3][:size]
