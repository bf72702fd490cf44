"""Reading and writing counts as text."""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libcpp.string cimport string
from libcpp.vector cimport vector

from statnlp._core.ints cimport Ints, as_ints
from statnlp._core.trie cimport MAX_ORDER
from statnlp._core.words cimport WordList, Words

import numpy as np


cdef extern from "counting/text_counts.hpp" namespace "statnlp" nogil:
    cdef struct CountSums:
        pass

    cdef struct CountLines:
        WordList tokens
        const uint32_t* ids
        const int64_t* ends
        size_t size

    cdef struct CountSlice:
        const uint32_t* words
        Ints counts
        const uint32_t* children
        bint is_written

    cdef cppclass CountWriter:
        WordList words
        const uint32_t* marker_places
        bint with_unseen
        uint64_t least_count
        vector[CountSlice] slices
        string history, text
        void write_siblings(size_t depth, size_t first, size_t last) except +

    int check_count_lines "(int)statnlp::check_count_lines"(
        CountLines lines, size_t order, size_t max_order, uint64_t key, uint64_t* counts, CountSums* sums,
        size_t& line,
    ) except +
    size_t gather_leaves(
        CountLines lines, size_t width, bint keeps_all, uint64_t* counts, uint32_t* rows,
        vector[uint32_t]& used,
    ) except +

_FAULTS = (None, "count", "no words", "too long", "marker")


class BadLine(ValueError):
    """Its arguments are what is wrong, and the line, counted from 0."""


def parse_counts(
    Words tokens not None,  # IN: the block's distinct tokens, the markers first
    const uint32_t[::1] ids,  # IN (n_tokens,)
    const int64_t[::1] line_ends,  # IN (n_lines,)
    size_t order,  # longer n-grams are checked, and left out
    uint64_t key,  # of the hashes
    bint keeps_all,  # whether every n-gram gets a row
):
    """The words in use; rows of their positions, with counts (see `gather_leaves`); and the five `CountSums`
    of each length up to the longest.
    """
    cdef CountLines lines
    lines.tokens, lines.ids, lines.ends, lines.size = tokens.list, &ids[0], &line_ends[0], line_ends.shape[0]
    counts = np.empty(lines.size, np.uint64)
    cdef uint64_t[::1] count_of = counts
    cdef vector[CountSums] sums = vector[CountSums](MAX_ORDER)
    cdef size_t line = 0, width, size
    cdef int fault
    with nogil:
        fault = check_count_lines(lines, order, MAX_ORDER, key, &count_of[0], sums.data(), line)
    if fault:
        raise BadLine(_FAULTS[fault], line)
    packed = (<const char*>sums.data())[:MAX_ORDER * sizeof(CountSums)]
    numbers = [int.from_bytes(packed[at:at + 16], "little") for at in range(0, len(packed), 16)]
    values = np.array(numbers, object).reshape(MAX_ORDER, -1)
    width = np.flatnonzero(values[:, 0]).max(initial=0) + 1
    rows = np.empty(np.count_nonzero(counts) * width, np.uint32)
    cdef uint32_t[::1] out = rows
    cdef vector[uint32_t] used
    with nogil:
        size = gather_leaves(lines, width, keeps_all, &count_of[0], &out[0], used)
    words = tokens.take(np.frombuffer((<const char*>used.data())[:4 * used.size()], np.uint32))
    return words, rows[:size * width], counts[:size], values[:width].tolist()


def count_text(
    Words words not None,  # IN: the vocabulary
    const uint32_t[::1] marker_places,  # IN (3,): the id of the first other word that sorts after each marker
    bytes history,  # the words before those of the first slice, each followed by a space
    list slices,  # IN: for each level down, (words (n,), counts (n,), children (n + 1,), whether to write it)
    bint with_unseen,  # whether words with a count of 0 get a line
    uint64_t least_count,  # of any other n-gram that gets one
):
    """The lines of some siblings and their extensions."""
    cdef CountWriter writer
    cdef CountSlice level
    cdef const uint32_t[::1] ids, children
    writer.words, writer.marker_places = words.list, &marker_places[0]
    writer.history, writer.with_unseen, writer.least_count = history, with_unseen, least_count
    for ids, counts, children, is_written in slices:
        level.words, level.counts, level.children = &ids[0], as_ints(counts), &children[0]
        level.is_written = is_written
        writer.slices.push_back(level)
    with nogil:
        writer.write_siblings(0, 0, writer.slices[0].counts.size)
    return np.frombuffer(<bytes>writer.text, np.uint8)
