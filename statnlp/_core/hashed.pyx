"""The hashed layout: filling its tables, scoring in them, and reading a trie back out."""

from libc.stdint cimport uint32_t, uint64_t, uint8_t

from statnlp._core.ints cimport as_ints, Ints
from statnlp._core.trie cimport Addressing, MAX_ORDER, ModelView, Step, Suffixes, Table, empty_lines

import numpy as np


cdef extern from "hashed/building.hpp" namespace "statnlp::hashed" nogil:
    const uint32_t HAS_CHILDREN
    const uint32_t segment_lines "statnlp::hashed::SEGMENT_LINES"

    cdef struct Entry:
        uint32_t home_line, tag, value, backoff

    cdef cppclass Unpacked:
        Ints offsets
        uint32_t* words
        uint32_t* logprob
        uint32_t* backoff
        uint64_t size
        uint32_t* places

    bint fill(
        const Entry* entries, size_t size, void* lines, uint32_t first_line, size_t line_count,
        uint32_t* nodes,
    ) except +
    bint unpack(
        const Table& table, const uint32_t* history_places, uint64_t history_nodes, uint64_t word_count,
        const Unpacked& out,
    ) except +


cdef extern from "hashed/scoring.hpp" namespace "statnlp::hashed" nogil:
    cdef struct Unigram:
        pass

    cdef cppclass Model:
        const Unigram* unigrams
        const uint8_t* have_children
        Table tables[MAX_ORDER]
        uint64_t word_count
        int order

    void score_tokens(
        const Model& model, const uint32_t* tokens, size_t count, double* logprobs, uint8_t* orders
    )
    Step step(const Model& model, const Suffixes& before, uint32_t word, Suffixes& after)
    float sum_steps(const Model& model, const uint32_t* words, size_t first, size_t count)


SEGMENT_LINES = segment_lines


def line_count(uint64_t homes):
    return Addressing.line_count(homes)


def least_homes(uint64_t history_nodes, uint64_t word_count):
    return Addressing.least_homes(history_nodes, word_count)


def keys(
    uint32_t homes,
    uint64_t history_nodes,
    const uint32_t[::1] histories,  # (ngrams,) nodes in the order below
    const uint32_t[::1] words,  # (ngrams,)
):
    """Each n-gram's home line, and its tag."""
    cdef Addressing addressing = Addressing(homes, history_nodes)
    cdef size_t i, size = words.shape[0]
    cdef uint32_t[::1] home_lines, tags
    home_lines, tags = result = np.empty(size, np.uint32), np.empty(size, np.uint32)
    with nogil:
        for i in range(size):
            tags[i] = addressing.tag(histories[i], words[i])
            home_lines[i] = addressing.home_line(histories[i], tags[i])
    return result


def entries(
    const uint32_t[::1] places,  # (ngrams,) a permutation
    const uint32_t[::1] home_lines,  # (ngrams,)
    const uint32_t[::1] tags,  # (ngrams,)
    const uint32_t[::1] logprob,  # (ngrams,) the bits of floats
    const uint32_t[::1] backoff,  # (ngrams,) likewise; empty at the top order
    children,  # (ngrams + 1,) the offsets of the next order; empty at the top order
):
    """Four numbers for each n-gram, at its place: what `fill_lines` takes."""
    packed = np.empty(4 * places.shape[0], np.uint32)
    cdef uint32_t[::1] cells = packed
    cdef Ints offsets = as_ints(children)
    cdef Entry entry
    cdef Py_ssize_t i
    with nogil:
        for i in range(places.shape[0]):
            entry = Entry(home_lines[i], tags[i], logprob[i], 0)
            if offsets.size:
                entry.backoff = backoff[i]
                entry.tag |= HAS_CHILDREN * (offsets[i + 1] > offsets[i])
            (<Entry*>&cells[0])[places[i]] = entry
    return packed


def fill_lines(const uint32_t[::1] entries, uint32_t first, uint32_t stop, bint is_top):
    """These lines, which are whole segments, and below the top order each entry's node. None if too full."""
    cdef size_t size = entries.shape[0] // 4
    cdef uint8_t[::1] lines
    cdef uint32_t[::1] nodes
    cdef bint fits
    lines, nodes = result = empty_lines(stop - first), np.empty(1 if is_top else size + 1, np.uint32)
    cdef uint32_t* nodes_out = <uint32_t*>NULL if is_top else &nodes[0]
    with nogil:
        fits = fill(<const Entry*>&entries[0], size, &lines[0], first, stop - first, nodes_out)
    return (result[0], result[1][:nodes.shape[0] - 1]) if fits else None


cdef class HashedView(ModelView):
    """`unigrams` has each word's log probability and back-off. A table is (homes, history nodes, lines)."""

    cdef Model model
    cdef object arrays

    def __init__(self, const float[::1] unigrams, const uint8_t[::1] have_children, tables):
        cdef const uint8_t[::1] lines
        cdef int depth
        self.arrays = unigrams, have_children, tuple(tables)
        self.order = self.model.order = min(len(tables) + 1, MAX_ORDER)
        self.word_count = self.model.word_count = min(unigrams.shape[0] // 2, have_children.shape[0])
        self.model.unigrams, self.model.have_children = <const Unigram*>&unigrams[0], &have_children[0]
        for depth in range(1, self.order):
            homes, history_nodes, lines = tables[depth - 1]
            if not homes or <uint64_t>lines.shape[0] != 64 * Addressing.line_count(homes):
                raise ValueError("a table has the wrong size")
            self.model.tables[depth] = Table(Addressing(homes, history_nodes), &lines[0])

    cdef void score_into(
        self, const uint32_t* tokens, size_t count, double* logprobs, uint8_t* orders
    ) noexcept nogil:
        score_tokens(self.model, tokens, count, logprobs, orders)

    cdef Step step(self, const Suffixes& before, uint32_t word, Suffixes& after) noexcept nogil:
        return step(self.model, before, word, after)

    cdef float sum_steps(self, const uint32_t* words, size_t first, size_t count) noexcept nogil:
        return sum_steps(self.model, words, first, count)

    def unpack(
        self,
        int depth,
        const uint32_t[::1] history_places,  # (nodes of the order below,) each one's place in the trie
        offsets,  # (histories + 1,) zeros; out
        uint32_t[::1] words,  # (ngrams,) out
        float[::1] logprob,  # (ngrams,) out
        float[::1] backoff,  # (ngrams,) out; empty at the top order
        uint32_t[::1] places,  # (nodes,) all ones; out; empty at the top order
    ):
        """Read one order into a trie's arrays. False if it is damaged."""
        cdef Unpacked out
        cdef bint is_sound
        out.offsets, out.size, out.words = as_ints(offsets), words.shape[0], &words[0]
        out.logprob, out.backoff = <uint32_t*>&logprob[0], <uint32_t*>&backoff[0]
        out.places = &places[0] if depth + 1 < self.order else <uint32_t*>NULL
        with nogil:
            is_sound = unpack(
                self.model.tables[depth], &history_places[0], history_places.shape[0], self.word_count, out
            )
        return is_sound
