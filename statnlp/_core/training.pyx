"""The stages of training in memory, each of which takes a few long calls on every thread."""

from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from statnlp._core.ints cimport prefetch
from statnlp._core.words cimport EOS, WordList, Words

import numpy as np


cdef enum:
    AHEAD = 48  # items between a prefetch and its use


cdef void* address(array, dtype, size_t size) except? NULL:
    """Where an array lies, once its type and size are checked. None gives null."""
    if array is None:
        return NULL
    if array.dtype != dtype or len(array) < size or not array.flags.c_contiguous:
        raise ValueError(f"expected {size} contiguous items of {np.dtype(dtype)}")
    return <void*><size_t>array.__array_interface__["data"][0]


# Uniting vocabularies.


cdef extern from "text/word_merge.hpp" namespace "statnlp" nogil:
    cdef cppclass Merger "statnlp::WordMerger":
        void add(const WordList& words, size_t first, uint32_t* ids, size_t run_words) except +
        size_t runs()
        void plan(size_t buckets) except +
        void split(size_t run) except +
        void sort(size_t bucket) except +
        void place(uint64_t& words, uint64_t& size)
        void write(size_t bucket, uint8_t* text, uint64_t* offsets)


cdef class WordMerger:
    """Unites `lists` of words that each start with the markers, in tasks of about `task_words`.

    Call `split` for all the `runs`, `sort` for all the `buckets`, `place`, and `write` for all the buckets.
    Threads may share each step. `new_ids` then holds each list's ids in the words that `place` returned.
    """

    cdef Merger merger
    cdef list lists
    cdef uint8_t[::1] text
    cdef uint64_t[::1] offsets
    cdef readonly list new_ids
    cdef readonly size_t runs, buckets

    def __init__(self, lists, size_t task_words):
        self.lists, self.new_ids = list(lists), []
        cdef Words words
        for words in self.lists:
            ids = np.empty(len(words), np.uint32)
            ids[:EOS + 1] = range(EOS + 1)
            self.merger.add(words.list, EOS + 1, <uint32_t*>address(ids, np.uint32, 0), task_words)
            self.new_ids.append(ids)
        # Each run has a list for each bucket, so their number must not grow with the words for long.
        self.runs, self.buckets = self.merger.runs(), min(sum(map(len, self.lists)) // task_words + 1, 512)
        self.merger.plan(self.buckets)

    def split(self, runs):
        cdef size_t run
        for run in runs:
            with nogil:
                self.merger.split(run)

    def sort(self, buckets):
        cdef size_t bucket
        for bucket in buckets:
            with nogil:
                self.merger.sort(bucket)

    def place(self):
        cdef Words first = self.lists[0]
        cdef uint64_t words = EOS + 1, markers = first.list.offsets[words], size = markers
        self.merger.place(words, size)
        self.text, self.offsets = text, offsets = np.empty(size, np.uint8), np.empty(words + 1, np.uint64)
        text[:markers], offsets[:EOS + 2] = first.text[:markers], first.offsets[:EOS + 2]
        return Words(text, offsets)

    def write(self, buckets):
        cdef size_t bucket
        for bucket in buckets:
            with nogil:
                self.merger.write(bucket, &self.text[0], &self.offsets[0])


def renumber(uint32_t[::1] ids, const uint32_t[::1] new_ids):
    cdef Py_ssize_t i
    with nogil:
        for i in range(ids.shape[0]):
            ids[i] = new_ids[ids[i]]


def add_occurrences(const uint32_t[::1] ids, int64_t[::1] occurrences):
    cdef Py_ssize_t i
    with nogil:
        for i in range(ids.shape[0]):
            occurrences[ids[i]] += 1


# Counting by distribution.


cdef extern from "counting/distribution.hpp" namespace "statnlp" nogil:
    cdef struct OrderColumns:
        uint32_t *counts
        uint32_t *more_counts
        uint32_t *adjusted
        uint32_t *words
        uint32_t *links
        uint32_t *offsets
        const uint32_t* history_words

    cdef cppclass Distributor "statnlp::Distribution":
        Distributor(size_t, size_t, size_t, vector[uint32_t], vector[uint32_t]) except +
        atomic[bint] is_cancelled
        atomic[uint64_t] records_read
        size_t most_bytes(size_t order)
        void start() except +
        void add_tokens(size_t thread, const uint32_t* tokens, size_t first, size_t size) except +
        size_t next_order() except +
        void count(size_t thread, const OrderColumns& columns) except +


cdef class Distribution:
    """See csrc/counting/distribution.hpp.

    After `start`, each thread adds a stretch of the tokens, in the order of the threads' numbers. Then for
    each order come `next_order`, `write_to`, and `count` on every thread.
    """

    cdef Distributor* native
    cdef OrderColumns columns
    cdef size_t size, histories

    def __cinit__(self, size_t order, size_t tokens, size_t threads, list firsts, list groups):
        self.native = new Distributor(order, tokens, threads, firsts, groups)

    def __dealloc__(self):
        del self.native

    @property
    def records_read(self):
        return self.native.records_read.load()

    @property
    def is_cancelled(self):
        return self.native.is_cancelled.load()

    def cancel(self):
        """Make the threads return soon, with their work undone."""
        self.native.is_cancelled.store(True)

    def most_bytes(self, size_t order):
        return self.native.most_bytes(order)

    def start(self):
        with nogil:
            self.native.start()

    def add_tokens(self, size_t thread, const uint32_t[::1] tokens, size_t first):
        with nogil:
            self.native.add_tokens(thread, &tokens[0], first, tokens.shape[0])

    def next_order(self):
        self.histories = self.size
        with nogil:
            self.size = self.native.next_order()
        return self.size

    def write_to(self, *, counts, more_counts, adjusted, words, links, offsets, history_words):
        """The caller keeps these arrays alive while the order is counted."""
        self.columns = OrderColumns(
            counts=<uint32_t*>address(counts, np.uint32, self.size),
            more_counts=<uint32_t*>address(more_counts, np.uint32, self.size),
            adjusted=<uint32_t*>address(adjusted, np.uint32, self.size),
            words=<uint32_t*>address(words, np.uint32, self.size),
            links=<uint32_t*>address(links, np.uint32, self.size),
            offsets=<uint32_t*>address(offsets, np.uint32, self.histories),
            history_words=<uint32_t*>address(history_words, np.uint32, self.histories),
        )

    def count(self, size_t thread):
        with nogil:
            self.native.count(thread, self.columns)


# Interpolating a whole order.


cdef extern from "counting/interpolation.hpp" namespace "statnlp" nogil:
    cdef struct WholeOrder:
        const uint32_t *offsets
        const uint32_t *counts
        const uint32_t *links
        const float* lower
        float *probability
        float *logprob
        float *masses
        float *backoff
        float *weights

    void interpolate_in_place(
        WholeOrder order, size_t first, size_t end, const double* discounts, uint64_t last
    ) except +


cdef class Interpolation:
    """`discount_and_interpolate` for all of an unpruned order, into arrays that the caller keeps alive.

    It writes either `logprob` and `backoff`, with `probability` if that is given, or `masses` and `weights`.
    Those of n-grams may lie over `counts` or `links`.
    """

    cdef WholeOrder order
    cdef const double[::1] discounts

    def __init__(
        self, offsets, counts, discounts, *, links=None, lower=None, probability=None, logprob=None,
        backoff=None, masses=None, weights=None,
    ):
        cdef size_t histories = len(offsets) - 1, size = offsets[histories]
        self.discounts = discounts
        self.order = WholeOrder(
            offsets=<uint32_t*>address(offsets, np.uint32, histories),
            counts=<uint32_t*>address(counts, np.uint32, size),
            links=<uint32_t*>address(links, np.uint32, size),
            lower=<float*>address(lower, np.float32, 0),
            probability=<float*>address(probability, np.float32, size),
            logprob=<float*>address(logprob, np.float32, size),
            masses=<float*>address(masses, np.float32, size),
            backoff=<float*>address(backoff, np.float32, histories),
            weights=<float*>address(weights, np.uint64, histories),
        )

    def run(self, size_t first, size_t end):
        """Take these histories, and return their number of n-grams."""
        with nogil:
            interpolate_in_place(self.order, first, end, &self.discounts[0], self.discounts.shape[0] - 1)
        return self.order.offsets[end] - self.order.offsets[first]


def suffix_ranks(
    const uint32_t[::1] links,  # of the n-grams from `first` on
    size_t first,
    const uint32_t[::1] offsets,  # of their histories; the first starts at `first` or before
    const uint32_t[::1] history_links,
    const uint32_t[::1] shorter_offsets,  # all those of the order below
):
    """The place of each n-gram's suffix among the children of its history's suffix."""
    ranks = np.zeros(links.shape[0], np.uint32)
    cdef uint32_t[::1] out = ranks
    cdef size_t i, histories = history_links.shape[0]
    cdef uint32_t eldest = 0
    with nogil:
        # Each history marks its first n-gram. If it has none, the next writes over the mark.
        for i in range(histories):
            prefetch(&shorter_offsets[history_links[min(i + AHEAD, histories - 1)]])
            out[max(<size_t>offsets[i], first) - first] = shorter_offsets[history_links[i]] + 1
        for i in range(<size_t>links.shape[0]):
            eldest = eldest & -<uint32_t>(out[i] == 0) | out[i]
            out[i] = links[i] - (eldest - 1)
    return ranks
