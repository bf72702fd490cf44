"""Building one level of the trie from n-grams in any order."""

from libc.stdint cimport uint32_t, uint64_t
from libcpp.vector cimport vector

from statnlp._core.trie cimport Trie, TrieView

import numpy as np


cdef extern from "assembly.hpp" namespace "statnlp" nogil:
    cdef cppclass DealtEntry:
        pass

    cdef cppclass Hand:
        DealtEntry* entries
        uint32_t* starts
        uint64_t first_line

    cdef cppclass SortedBucket:
        uint32_t first_history, history_count, first_node, count
        uint32_t* offsets
        uint32_t* histories
        uint32_t* words
        float* logprob
        float* backoff
        vector[uint32_t] repeats
        uint64_t first_repeat_line

    void find_histories(
        const Trie& trie, const uint32_t* rows, size_t order, size_t count, uint32_t* histories
    )
    void deal(
        const uint32_t* histories, const uint32_t* rows, size_t order, const float* logprob,
        const float* backoff, const uint32_t* lines, size_t count, unsigned shift, size_t bucket_count,
        const Hand& hand,
    )
    void sort_bucket(const vector[Hand]& hands, size_t bucket, SortedBucket& out) except +


cdef class Buckets:
    """The n-grams of the order above `lower`, in buckets of 2^shift histories."""

    cdef TrieView lower
    cdef unsigned shift
    cdef readonly size_t count
    cdef readonly object sizes
    cdef vector[Hand] hands
    cdef list arrays

    def __init__(self, TrieView lower not None, unsigned shift):
        self.lower, self.shift, self.arrays = lower, shift, []
        self.count = (lower.trie.levels[lower.trie.order - 1].size + (1ULL << shift) - 1) >> shift
        self.sizes = np.zeros(self.count, np.int64)

    def deal(
        self, const uint32_t[:, ::1] rows, const float[::1] logprob, const float[::1] backoff,
        const uint32_t[::1] lines,
    ):
        """The entries and starts that `add` takes, and the rows that have no history. Any thread may deal."""
        cdef size_t count = rows.shape[0], order = self.lower.trie.order + 1
        cdef uint32_t[::1] histories, entries, starts
        histories, entries, starts = arrays = (
            np.empty(count, np.uint32),
            np.empty(count * sizeof(DealtEntry) // 4, np.uint32),
            np.zeros(self.count + 2, np.uint32),
        )
        cdef Hand hand
        hand.entries, hand.starts = <DealtEntry*>&entries[0], &starts[0]
        with nogil:
            find_histories(self.lower.trie, &rows[0, 0], order, count, &histories[0])
            deal(
                &histories[0], &rows[0, 0], order, &logprob[0], &backoff[0], &lines[0], count, self.shift,
                self.count, hand,
            )
        lost = np.flatnonzero(arrays[0] == 0xFFFFFFFF) if starts[self.count] < count else np.empty(0, np.intp)
        return arrays[1], arrays[2], lost

    def add(self, uint32_t[::1] entries, uint32_t[::1] starts, uint64_t first_line):
        """Take the next block of the file."""
        cdef Hand hand
        hand.entries, hand.starts, hand.first_line = <DealtEntry*>&entries[0], &starts[0], first_line
        self.arrays.append((entries, starts))
        self.hands.push_back(hand)
        self.sizes += np.diff(starts[:self.count + 1])

    def sort(
        self, size_t bucket, uint32_t first_node, uint32_t[::1] offsets, uint32_t[::1] words,
        float[::1] logprob, float[::1] backoff,
    ):
        """Fill in one bucket's part of a level's columns. Any thread may sort.

        Returns its n-grams' histories, the nodes that repeat the one before, and the first line that does.
        """
        cdef SortedBucket out
        out.first_node, out.count, out.first_history = first_node, self.sizes[bucket], bucket << self.shift
        out.history_count = min(1ULL << self.shift, <uint64_t>offsets.shape[0] - 1 - out.first_history)
        found = np.empty(out.count, np.uint32)
        cdef uint32_t[::1] histories = found
        out.offsets, out.histories, out.words = &offsets[out.first_history], &histories[0], &words[first_node]
        out.logprob, out.backoff = &logprob[first_node], &backoff[first_node] if backoff.shape[0] else NULL
        with nogil:
            sort_bucket(self.hands, bucket, out)
        repeats = (<const char*>out.repeats.data())[:4 * out.repeats.size()] if out.repeats.size() else b""
        return found, np.frombuffer(repeats, np.uint32), out.first_repeat_line
