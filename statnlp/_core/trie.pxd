from libc.stdint cimport uint32_t, uint64_t, uint8_t

from statnlp._core.ints cimport Ints


cdef extern from "trie/state.hpp" namespace "statnlp" nogil:
    enum:
        MAX_ORDER

    cdef cppclass Suffixes:
        int length
        uint64_t nodes[MAX_ORDER - 1]
        uint64_t longest()

    cdef struct Step:
        float logprob
        int order


cdef class ModelView:
    cdef readonly int order
    cdef readonly uint64_t word_count

    cdef void score_into(
        self, const uint32_t* tokens, size_t count, double* logprobs, uint8_t* orders
    ) noexcept nogil
    cdef void start(self, Suffixes& state, bint bos) noexcept nogil
    cdef Step step(self, const Suffixes& before, uint32_t word, Suffixes& after) noexcept nogil
    cdef float sum_steps(self, const uint32_t* words, size_t first, size_t count) noexcept nogil


cdef extern from "trie/trie.hpp" namespace "statnlp" nogil:
    enum:
        MAX_TIERS
    const uint64_t NO_NODE

    cdef cppclass Level:
        Ints offsets
        const uint32_t* tiers[MAX_TIERS]
        uint64_t tier_sizes[MAX_TIERS]
        int tier_count
        uint64_t size
        const float* logprob
        const float* backoff
        uint64_t histories()
        void children(uint64_t history, uint64_t& first, uint64_t& last)

    cdef cppclass Trie:
        Level levels[MAX_ORDER]
        int order

    void find_children(const Level& level, const Ints& histories, const uint32_t* words, const Ints& nodes)


cdef extern from "hashed/table.hpp" namespace "statnlp::hashed" nogil:
    cdef cppclass Addressing:
        Addressing()
        Addressing(uint32_t homes, uint64_t histories)
        uint32_t tag(uint32_t history, uint32_t word)
        uint32_t home_line(uint32_t history, uint32_t tag)

        @staticmethod
        uint64_t least_homes(uint64_t histories, uint64_t word_count)

        @staticmethod
        uint64_t line_count(uint64_t homes)

    cdef cppclass Table:
        Table()
        Table(const Addressing& addressing, const void* data)


cdef object empty_lines(size_t count)


cdef class LevelView:
    cdef Level level
    cdef object arrays


cdef class TrieView(ModelView):
    cdef Trie trie
    cdef object arrays
