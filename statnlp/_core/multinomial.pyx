"""The two steps of EM for a mixture of multinomials.

Tables have a column per cluster, padded to whole vectors. Threads that share `tickets` claim chunks of rows,
and each chunk has its own row of partial sums, so that no result depends on which thread took it.
"""

from libc.math cimport log
from libc.stdint cimport int64_t

from statnlp._core.sparse cimport Rows, multiply, next_ticket


cdef extern from "exp_log.hpp" namespace "statnlp" nogil:
    void exp_in_place(double* values, int64_t size)
    void log_in_place(double* values, int64_t size, double shift)


cdef enum:
    BLOCK = 32  # rows that pass through every stage together, within the first-level cache


cdef inline double total(const double* values, int64_t size) noexcept nogil:
    cdef double a = 0, b = 0, c = 0, d = 0
    cdef int64_t i
    for i in range(0, size, 4):
        a, b, c, d = a + values[i], b + values[i + 1], c + values[i + 2], d + values[i + 3]
    return (a + b) + (c + d)


cdef inline double largest(const double* values, int64_t size) noexcept nogil:
    cdef double a = values[0], b = values[1], c = values[2], d = values[3]
    cdef int64_t i
    for i in range(4, size, 4):
        a, b, c, d = max(a, values[i]), max(b, values[i + 1]), max(c, values[i + 2]), max(d, values[i + 3])
    return max(max(a, b), max(c, d))


def e_step(
    int64_t[::1] tickets, Rows documents, const double[::1] lengths, const int64_t[::1] labels,
    const double[:, ::1] log_counts, const double[::1] log_totals, const double[::1] log_priors,
    double budget, bint hard,
    double[:, ::1] posteriors, double[::1] likelihoods, double[:, :, ::1] partial_sums,
):
    """Find each document's posteriors and log-likelihood, and each chunk's documents and words per cluster.

    log beta is `log_counts - log_totals`. A document longer than `budget` has its scores multiplied by
    budget / length. One with a label of 0 or more, or any if `hard`, goes wholly to one cluster, and its
    log-likelihood is that of the document together with the cluster.
    """
    cdef int64_t width = log_counts.shape[1], chunk, start, stop, i, c, label
    cdef double best, length, factor
    cdef double* row
    cdef double* sizes
    cdef double* words
    cdef double* untempered
    cdef double[:, ::1] scratch = posteriors[:BLOCK].copy()
    cdef int64_t chosen[BLOCK]
    cdef bint tempered
    with nogil:
        while (chunk := next_ticket(&tickets[0])) < documents.chunks:
            sizes, words = &partial_sums[chunk, 0, 0], &partial_sums[chunk, 1, 0]
            for c in range(width):
                sizes[c] = words[c] = 0
            stop = documents.bounds[chunk]
            while stop < documents.bounds[chunk + 1]:
                start, stop = stop, min(stop + BLOCK, documents.bounds[chunk + 1])
                multiply(documents.view, start, stop, &log_counts[0, 0], width, &posteriors[start, 0], False)

                tempered = False
                for i in range(start, stop):
                    row, untempered, length = &posteriors[i, 0], &scratch[i - start, 0], lengths[i]
                    for c in range(width):
                        row[c] += log_priors[c] - length * log_totals[c]
                    best, label = largest(row, width), labels[i]
                    if hard and label < 0:
                        label = 0
                        while label < width - 1 and row[label] != best:
                            label += 1
                    chosen[i - start] = label
                    likelihoods[i] = best if label < 0 else row[label]
                    factor = budget / length if length > budget else 1
                    tempered |= length > budget
                    for c in range(width):
                        untempered[c] = row[c] - best
                        row[c] = untempered[c] * factor

                exp_in_place(&posteriors[start, 0], (stop - start) * width)
                if tempered:
                    exp_in_place(&scratch[0, 0], (stop - start) * width)

                for i in range(start, stop):
                    row, length, label = &posteriors[i, 0], lengths[i], chosen[i - start]
                    if label < 0:
                        likelihoods[i] += log(total(&scratch[i - start, 0] if tempered else row, width))
                    else:
                        for c in range(width):
                            row[c] = c == label
                    factor = 1 / total(row, width)
                    for c in range(width):
                        row[c] *= factor
                        sizes[c] += row[c]
                        words[c] += row[c] * length


def m_step(
    int64_t[::1] tickets, Rows words, const double[:, ::1] posteriors, double alpha, bint add,
    double[:, ::1] log_counts, double[:, ::1] partial_sums,
):
    """log_counts = log(words @ posteriors + alpha), with each chunk's column sums.

    With `add`, `log_counts` comes in holding the plain counts of earlier documents.
    """
    cdef int64_t width = log_counts.shape[1], chunk, start, stop, j, c
    cdef double* sums
    with nogil:
        while (chunk := next_ticket(&tickets[0])) < words.chunks:
            sums = &partial_sums[chunk, 0]
            for c in range(width):
                sums[c] = 0
            stop = words.bounds[chunk]
            while stop < words.bounds[chunk + 1]:
                start, stop = stop, min(stop + BLOCK, words.bounds[chunk + 1])
                multiply(words.view, start, stop, &posteriors[0, 0], width, &log_counts[start, 0], add)
                log_in_place(&log_counts[start, 0], (stop - start) * width, alpha)
                for j in range(start, stop):
                    for c in range(width):
                        sums[c] += log_counts[j, c]
