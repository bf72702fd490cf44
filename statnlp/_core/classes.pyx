"""Word classes, the bigrams that they predict, and the caches of a document's words."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from statnlp._core.words cimport EOS

import numpy as np


# The exchange algorithm for word classes.


cdef extern from "classes/exchange.hpp" namespace "statnlp" nogil:
    cdef struct Neighbours:
        const int64_t* offsets
        const uint32_t* words
        const int64_t* counts

    cdef cppclass NativeExchange "statnlp::Exchange":
        NativeExchange(Neighbours, Neighbours, const int64_t*, uint32_t*, size_t, size_t) except +
        size_t visit(const uint32_t* words, size_t count) except +
        double objective()


def transposed(
    const int64_t[::1] offsets,  # (words + 1,)
    const uint32_t[::1] words,   # (bigrams,) each below the number of words
    const int64_t[::1] counts,   # (bigrams,)
):
    """The same three columns, by each bigram's second word."""
    ends = np.bincount(words, minlength=offsets.shape[0] - 1).cumsum()
    result = np.concatenate(([0], ends)), np.empty_like(words), np.empty_like(counts)
    cdef int64_t[::1] places = result[0].copy(), new_counts = result[2]
    cdef uint32_t[::1] new_words = result[1]
    cdef int64_t first, at, place
    with nogil:
        for first in range(offsets.shape[0] - 1):
            for at in range(offsets[first], offsets[first + 1]):
                place = places[words[at]]
                places[words[at]] += 1
                new_words[place], new_counts[place] = first, counts[at]
    return result


cdef Neighbours as_neighbours(
    const int64_t[::1] offsets, const uint32_t[::1] words, const int64_t[::1] counts
):
    return Neighbours(&offsets[0], &words[0], &counts[0])


cdef class Exchange:
    cdef NativeExchange* native
    cdef object arrays

    def __cinit__(
        self,
        after,                      # the bigrams, as `transposed` takes them
        before,                     # and as it gives them
        const int64_t[::1] counts,  # (words,) in; each is at least the sum on either side of its word
        uint32_t[::1] classes,      # (words,) in and out; k for the sentence boundary
        size_t k,
    ):
        self.arrays = after, before, counts, classes
        self.native = new NativeExchange(
            as_neighbours(after[0], after[1], after[2]),
            as_neighbours(before[0], before[1], before[2]),
            &counts[0],
            &classes[0],
            counts.shape[0],
            k,
        )

    def __dealloc__(self):
        del self.native

    def visit(self, const uint32_t[::1] words):
        """Move each word in turn to its best class. Returns how many changed class."""
        cdef size_t moved
        with nogil:
            moved = self.native.visit(&words[0], words.shape[0])
        return moved

    def objective(self):
        return self.native.objective()


# Caches, and the gate that weighs them. Each result has a column for each token, then for each candidate.


cdef extern from "classes/caches.hpp" namespace "statnlp" nogil:
    cdef struct Decay:
        const double* weights
        uint32_t horizon

    cdef struct Documents:
        const uint32_t* tokens
        size_t size
        const int64_t* starts
        size_t start_count
        size_t id_limit

    cdef struct WordsInClasses:
        const uint32_t* classes
        const double* emissions
        size_t class_count

    void count_ngrams(Decay, Documents, size_t candidates, float* rows) except +
    void adapt_emissions(Decay, Documents, size_t candidates, WordsInClasses, double* out) except +


cdef extern from "classes/gate.hpp" namespace "statnlp" nogil:
    cdef struct GateShape:
        size_t outputs
        size_t features
        size_t tokens

    void gate_weights(GateShape, const double* gate, const float* x, double* weights) except +
    void gate_products(GateShape, const double* rows, const float* x, double* out)


cdef Documents as_documents(
    const uint32_t[::1] tokens, const int64_t[::1] starts, size_t candidates
) except *:
    if tokens.shape[0] >> 31:
        raise MemoryError
    limit = max(int(np.max(tokens, initial=EOS)) + 1, candidates)
    return Documents(&tokens[0], tokens.shape[0], &starts[0], starts.shape[0], limit)


def recent_ngrams(
    tokens,                   # (tokens,) uint32
    starts,                   # (documents,) int64, the position of each one's first token
    const double[::1] decay,  # (horizon,) the weight of a use by its age
    size_t candidates,        # how many words to try after the last token
):
    """Six rows: the recent counts of the word, its bigram and its trigram, then those of their histories."""
    cdef Documents text = as_documents(tokens, starts, candidates)
    result = np.zeros((6, text.size + candidates), np.float32)
    cdef float[:, ::1] rows = result
    with nogil:
        count_ngrams(Decay(&decay[0], decay.shape[0]), text, candidates, &rows[0, 0])
    return result


def recent_emissions(
    tokens,                       # these four as in `recent_ngrams`
    starts,
    const double[::1] decay,
    size_t candidates,
    const uint32_t[::1] classes,  # (words,) each below `class_count`
    const double[::1] emissions,  # (words,) each word's share of its class in training
    size_t class_count,
):
    """Each word's share of its class, given the document so far."""
    cdef Documents text = as_documents(tokens, starts, candidates)
    if text.id_limit > <size_t>classes.shape[0]:
        raise ValueError("a token is outside the vocabulary")
    cdef WordsInClasses table = WordsInClasses(&classes[0], &emissions[0], class_count)
    result = np.ones(text.size + candidates)
    cdef double[::1] out = result
    with nogil:
        adapt_emissions(Decay(&decay[0], decay.shape[0]), text, candidates, table, &out[0])
    return result


def softmax_weights(
    const double[:, ::1] gate,     # (outputs, features)
    const float[:, ::1] features,  # (features, tokens)
):
    """softmax(gate @ features), down each column."""
    result = np.empty((gate.shape[0], features.shape[1]))
    cdef double[:, ::1] out = result
    cdef GateShape shape = GateShape(gate.shape[0], features.shape[0], features.shape[1])
    with nogil:
        gate_weights(shape, &gate[0, 0], &features[0, 0], &out[0, 0])
    return result


def feature_products(
    const double[:, ::1] rows,     # (outputs, tokens)
    const float[:, ::1] features,  # (features, tokens)
):
    """rows @ features.T, with the same bits on every machine."""
    result = np.empty((rows.shape[0], features.shape[0]))
    cdef double[:, ::1] out = result
    cdef GateShape shape = GateShape(rows.shape[0], features.shape[0], features.shape[1])
    with nogil:
        gate_products(shape, &rows[0, 0], &features[0, 0], &out[0, 0])
    return result


# The bigrams that are worth listing in a model whose bigrams back off to classes.


cdef extern from "math/log10.hpp" namespace "statnlp" nogil:
    float log10_of(double value)

cdef double LN_10 = 2.302585092994046


def useful_bigrams(
    const int64_t[::1] tried,  # (histories,) how many of the ranked words to try after each
    const double[::1] reserves,  # (histories,) how often each backs off
    const double[::1] weights,  # (histories,) the factor that a bigram gets if it is not listed
    rows,  # for each of two sets of classes: (histories,) each one's class
    tables,  # and (classes, classes): a bigram's factor is the sum of its two cells
    ranked,  # the words to try, their probabilities, and their classes in each set
    double least_gain,
):
    """history << 32 | word for each bigram that gains at least so many nats if it is listed."""
    cdef const uint32_t[::1] many_rows = rows[0], few_rows = rows[1]
    cdef const double[:, ::1] many = tables[0], few = tables[1]
    cdef const uint32_t[::1] words = ranked[0], many_columns = ranked[2], few_columns = ranked[3]
    cdef const double[::1] unigrams = ranked[1]
    result = np.empty(np.sum(tried), np.uint64)
    cdef uint64_t[::1] keys = result
    cdef Py_ssize_t history, i, size = 0
    cdef const double* many_row
    cdef const double* few_row
    cdef double factor, weight, expected, excess
    with nogil:
        for history in range(tried.shape[0]):
            many_row, few_row = &many[many_rows[history], 0], &few[few_rows[history], 0]
            weight = weights[history]
            for i in range(tried[history]):
                factor, expected = many_row[many_columns[i]] + few_row[few_columns[i]], unigrams[i]
                expected *= reserves[history]
                excess = factor - weight
                if expected * excess * excess < least_gain * weight:  # a bound, which spares most logarithms
                    continue
                if expected * (factor * LN_10 * log10_of(factor / weight) - excess) >= least_gain:
                    keys[size] = <uint64_t>history << 32 | words[i]
                    size += 1
    return result[:size]
