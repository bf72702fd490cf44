"""From counts to probabilities and back-off weights, and the likelihood of held-out text."""

from cython cimport floating
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t

from statnlp._core.ints cimport as_ints, Ints

import numpy as np


# Interpolated discounting, and the logarithms that every estimator's results are stored as.


cdef extern from "math/log10.hpp" namespace "statnlp" nogil:
    void log10_all[Real](const Real* values, float* logs, size_t count)


cdef extern from "counting/interpolation.hpp" namespace "statnlp" nogil:
    cdef struct Histories:
        size_t size
        const uint32_t* offsets
        Ints counts
        const float* lower
        const uint8_t* kept

    cdef struct Interpolated:
        float* probability
        float* gamma
        float* masses
        float* scales

    void interpolate(Histories histories, const double* discounts, uint64_t last, Interpolated out)


def log10(const floating[::1] values):
    """float32 logarithms, the same on every machine."""
    logs = np.empty(values.shape[0], np.float32)
    cdef float[::1] out = logs
    with nogil:
        log10_all(&values[0], &out[0], values.shape[0])
    return logs


def discount_and_interpolate(
    counts,  # (ngrams,)
    const uint32_t[::1] offsets,  # (histories + 1,)
    const double[::1] discounts,  # by count; the last serves all larger ones
    const float[::1] lower,  # (ngrams,) P(w|h')
    const uint8_t[::1] kept=None,  # (ngrams,), or None if all stay
    tuple parts=None,  # out: each n-gram's a - D(a), and each history's 1 / T
):
    """P(w|h) = (a - D(a)) / T + gamma(h) P(w|h'), with T the sum of the counts a over h.

    D(a) is discounts[a], and the last discount serves all larger counts. gamma(h) T is the sum of D(a) over
    the n-grams that are kept and of a over the rest. Returns P for each n-gram and gamma for each history.
    """
    cdef float[::1] probability, gamma, masses, scales
    cdef Histories histories
    histories.counts, histories.size = as_ints(counts), offsets.shape[0] - 1
    probability, gamma = result = np.empty(len(counts), np.float32), np.empty(histories.size, np.float32)
    histories.offsets, histories.lower = &offsets[0], &lower[0]
    histories.kept = NULL
    if kept is not None:
        histories.kept = &kept[0]
    cdef Interpolated out = Interpolated(&probability[0], &gamma[0], NULL, NULL)
    if parts is not None:
        masses, scales = parts
        out.masses, out.scales = &masses[0], &scales[0]
    with nogil:
        interpolate(histories, &discounts[0], discounts.shape[0] - 1, out)
    return result


# From masses to probabilities: each n-gram has a mass, and each history reserves some for other words.
#
# The n-grams after history h are offsets[h] to offsets[h + 1]. The mass of one that is not `kept` joins the
# reserve. Both kernels return P(w|h) for each n-gram and the back-off weight of each history.


def count_sums(
    counts,  # (ngrams,)
    const uint32_t[::1] offsets,  # (histories + 1,)
):
    """The sum of the counts after each history, as floats."""
    cdef Ints values = as_ints(counts)
    cdef uint64_t[::1] below = np.empty(values.size + 1, np.uint64)
    cdef uint64_t total = 0
    cdef size_t i
    sums = np.empty(offsets.shape[0] - 1)
    cdef double[::1] out = sums
    with nogil:
        # Differences of a running sum are exact for integers, and no branch depends on a history's size.
        below[0] = 0
        for i in range(values.size):
            total += values[i]
            below[i + 1] = total
        for i in range(<size_t>out.shape[0]):
            out[i] = below[offsets[i + 1]] - below[offsets[i]]
    return sums


def mass_sums(
    const double[::1] masses,  # (ngrams,)
    const uint32_t[::1] offsets,  # (histories + 1,)
):
    """The sum of the masses after each history."""
    sums = np.empty(offsets.shape[0] - 1)
    cdef double[::1] out = sums
    cdef double total
    cdef size_t history, i
    with nogil:
        for history in range(<size_t>out.shape[0]):
            total = 0
            for i in range(offsets[history], offsets[history + 1]):
                total += masses[i]
            out[history] = total
    return sums


def look_up(const double[::1] table, counts):
    """table[count] for each count. The last entry serves all larger counts."""
    cdef Ints at = as_ints(counts)
    cdef uint64_t last = table.shape[0] - 1
    cdef size_t i
    found = np.empty(at.size)
    cdef double[::1] out = found
    with nogil:
        for i in range(at.size):
            out[i] = table[min(at[i], last)]
    return found


def interpolate_reserves(
    const double[::1] masses,  # (ngrams,)
    const double[::1] reserves,  # (histories,)
    const uint32_t[::1] offsets,  # (histories + 1,)
    const float[::1] lower,  # (ngrams,) P(w|h')
    const uint8_t[::1] kept,  # (ngrams,), or None if all stay
    tuple parts=None,  # out: each n-gram's mass, and each history's 1 / total
):
    """P(w|h) = (mass + reserve P(w|h')) / total: all words share the reserve."""
    cdef size_t histories = offsets.shape[0] - 1, history, i
    cdef float[::1] probability, gamma
    probability, gamma = result = np.empty(masses.shape[0], np.float32), np.empty(histories, np.float32)
    cdef double total, reserve, scale
    cdef bint pruning = kept is not None, gives_parts = parts is not None
    cdef float[::1] stored_masses, scales
    stored_masses, scales = parts or result
    with nogil:
        for history in range(histories):
            total = reserve = reserves[history]
            for i in range(offsets[history], offsets[history + 1]):
                total += masses[i]
                if pruning:
                    reserve += masses[i] * (not kept[i])
            scale = 1 / total if total else 0
            gamma[history] = reserve * scale if total else 1
            for i in range(offsets[history], offsets[history + 1]):
                probability[i] = min(1.0, (masses[i] + reserve * lower[i]) * scale)
            if gives_parts:
                scales[history] = scale
        for i in range(<size_t>masses.shape[0] if gives_parts else 0):
            stored_masses[i] = masses[i]
    return result


def back_off(
    const double[::1] masses,  # (ngrams,)
    const double[::1] reserves,  # (histories,)
    const uint32_t[::1] offsets,  # (histories + 1,)
    const double[::1] lower,  # (ngrams,) P(w|h')
    const uint8_t[::1] kept,  # (ngrams,), or None if all stay
    uint64_t word_count,
):
    """P(w|h) = mass / total: only the other words share the reserve, in proportion to P(w|h').

    A `lower` of None is uniform. Where there is no other word, the masses share the reserve.
    """
    cdef size_t histories = offsets.shape[0] - 1, history, i
    cdef double[::1] probability, weight
    probability, weight = result = np.empty(masses.shape[0]), np.empty(histories)
    cdef double total, reserve, covered, rest
    cdef uint64_t others
    cdef bint pruning = kept is not None, is_uniform = lower is None
    with nogil:
        for history in range(histories):
            total, reserve, covered, others = 0, reserves[history], 0, word_count
            for i in range(offsets[history], offsets[history + 1]):
                if pruning and not kept[i]:
                    reserve += masses[i]
                else:
                    total += masses[i]
                    covered += 0 if is_uniform else lower[i]
                    others -= 1
            if others == 0 or others == word_count:
                weight[history] = 1
            else:
                total += reserve
                rest = <double>others / word_count if is_uniform else max(1 - covered, 1e-16)
                weight[history] = reserve / (total * rest)
            for i in range(offsets[history], offsets[history + 1]):
                probability[i] = masses[i] / total if total else 0
    return result


# Models that list only some of their n-grams, and give the others what those leave.
#
# The n-grams after history h are offsets[h] to offsets[h + 1].


cdef double NOTHING = 1e-12  # A smaller probability is what rounding leaves of zero.


def discount_and_back_off(
    counts,  # (n-grams,)
    const uint32_t[::1] offsets,  # (histories + 1,)
    const double[::1] lower,  # (n-grams,): P(w|h')
    const uint8_t[::1] kept,  # (n-grams,)
    const double[::1] discounts,  # by count, from 0; the last serves all larger counts
    double added_per_word,
    double added,
    bint interpolate,
    bint leaves_mass,
    bint is_unigram,
    uint64_t word_count,
):
    """P(w|h) for each n-gram, kept or not, and the back-off weight of each history.

    u(w|h) = (c - discount) / (T + added_per_word K + added), with T the sum and K the number of the counts
    above 0. A kept n-gram gets u, plus gamma P(w|h') if `interpolate`, where gamma is what the u of all
    n-grams leave. With `leaves_mass`, T grows by 1 where other words would get nothing.
    """
    cdef Ints c = as_ints(counts)
    cdef size_t histories = offsets.shape[0] - 1, history, i
    cdef double[::1] probability, weights
    probability, weights = result = np.empty(c.size), np.empty(histories)
    cdef uint64_t last = discounts.shape[0] - 1, seen, listed, count
    cdef double mass, reserve, dropped, kept_mass, rest, scale, gamma, weight, is_kept
    with nogil:
        for history in range(histories):
            reserve, dropped, kept_mass, rest, seen, listed = added, 0, 0, 1, 0, 0
            for i in range(offsets[history], offsets[history + 1]):
                count, is_kept = c[i], kept[i]  # Multiplying by the flag spares a branch that often misses.
                reserve += discounts[min(count, last)]
                probability[i] = mass = count - discounts[min(count, last)]
                kept_mass += is_kept * mass
                dropped += (1 - is_kept) * mass
                rest -= is_kept * lower[i]
                seen += count > 0
                listed += kept[i]
            reserve += added_per_word * seen
            scale, gamma, weight = 0, 0, 1
            if listed:
                if leaves_mass and not interpolate and listed < word_count and reserve + dropped < NOTHING:
                    reserve = 1
                scale = 1 / (kept_mass + dropped + reserve)
                gamma = reserve * scale if interpolate else 0
                if listed < word_count and rest > NOTHING:
                    # (1 - sum of P(w|h)) / (1 - sum of P(w|h')), in a form that loses no digits
                    weight = gamma + (dropped if interpolate else dropped + reserve) * scale / rest
                elif is_unigram:  # No word is left to back off to, so all share the rest equally.
                    gamma = (dropped + reserve) * scale
                else:
                    mass = kept_mass * scale + gamma
                    scale, gamma = scale / mass, gamma / mass
            weights[history] = weight
            for i in range(offsets[history], offsets[history + 1]):
                is_kept = kept[i]
                mass = probability[i] * scale + gamma * lower[i]
                probability[i] = min(1.0, is_kept * mass + (1 - is_kept) * weight * lower[i])
    return result


def any_flagged(const uint8_t[::1] flags, const uint32_t[::1] offsets):
    """For each history, whether one of its n-grams has its flag set."""
    result = np.empty(offsets.shape[0] - 1, bool)
    cdef uint8_t[::1] out = result
    cdef uint32_t[::1] below = np.empty(flags.shape[0] + 1, np.uint32)
    cdef uint32_t total = 0
    cdef Py_ssize_t i
    with nogil:
        below[0] = 0
        for i in range(flags.shape[0]):
            total += flags[i]
            below[i + 1] = total
        for i in range(out.shape[0]):
            out[i] = below[offsets[i + 1]] > below[offsets[i]]
    return result


# Fitting on held-out text: hashing sentences, and the likelihood of an interpolated model.


cdef extern from "math/array_math.hpp" namespace "statnlp" nogil:
    const int64_t widest_lanes
    void exp_all(double* values, int64_t size)
    void log_all(double* values, int64_t size)


cdef enum:
    EOS = 2


def hash_sentences(
    const uint32_t[::1] ids,  # (tokens,)
    const uint64_t[::1] word_hashes,  # (words,)
    uint64_t base,
):
    """The polynomial hash and the length of each run of ids up to </s>, and of what is left after them."""
    cdef size_t i, start = 0, piece = 0, pieces = 1
    cdef uint64_t value = 0
    cdef uint64_t[::1] hashes
    cdef int64_t[::1] lengths
    with nogil:
        for i in range(<size_t>ids.shape[0]):
            pieces += ids[i] == EOS
    hashes, lengths = result = np.empty(pieces, np.uint64), np.empty(pieces, np.int64)
    with nogil:
        for i in range(<size_t>ids.shape[0]):
            value = value * base + word_hashes[ids[i]]
            if ids[i] == EOS:
                hashes[piece], lengths[piece] = value, i + 1 - start
                value, start, piece = 0, i + 1, piece + 1
        hashes[piece], lengths[piece] = value, ids.shape[0] - start
    return result


def likelihood(
    const uint32_t[:, ::1] nodes,  # (nodes, 3)
    const double[::1] weights,  # (nodes,)
    const double[::1] masses,  # (kinds,)
    const double[::1] scales,  # (histories,)
    const double[::1] gammas,  # (histories,)
    double uniform,
    double[:, ::1] work,  # (2, nodes) scratch
):
    """The sum of weight * log P over the nodes, and its gradients by `masses`, `scales` and `gammas`.

    A node is (kind, history, lower), and P = masses[kind] scales[history] + gammas[history] P[lower]. `lower`
    is an earlier node, and node 0 has P = `uniform`. `work` has two rows, each with an item for every node.
    """
    cdef size_t size = nodes.shape[0], i, kind, history, lower
    cdef double[::1] by_mass, by_scale, by_gamma
    gradients = np.zeros(masses.shape[0]), np.zeros(scales.shape[0]), np.zeros(gammas.shape[0])
    by_mass, by_scale, by_gamma = gradients
    cdef double* p = &work[0, 0]
    cdef double* by_p = &work[1, 0]
    cdef double total = 0, slope
    cdef double logs[256]
    cdef size_t start = 0, count
    with nogil:
        p[0] = uniform
        for i in range(1, size):
            kind, history, lower = nodes[i, 0], nodes[i, 1], nodes[i, 2]
            p[i] = max(masses[kind] * scales[history] + gammas[history] * p[lower], 1e-290)
        for i in range(size):
            by_p[i] = weights[i] / p[i]
        for i in range(size - 1, 0, -1):
            kind, history, lower, slope = nodes[i, 0], nodes[i, 1], nodes[i, 2], by_p[i]
            by_mass[kind] += slope * scales[history]
            by_scale[history] += slope * masses[kind]
            by_gamma[history] += slope * p[lower]
            by_p[lower] += slope * gammas[history]
        while start < size:
            count = min(size - start, <size_t>256)
            for i in range(256):
                logs[i] = p[start + i] if i < count else 1
            log_all(logs, 256)
            for i in range(count):
                total += weights[start + i] * logs[i]
            start += count
    return total, *gradients


def exp(values):
    """exp of values of at most 0. Unlike NumPy's, it gives the same bits on every processor."""
    cdef double[::1] padded = _padded(values)
    with nogil:
        exp_all(&padded[0], padded.shape[0])
    return padded.base[:len(values)]


def log(values):
    """The natural logarithm of positive values, with the same bits on every processor."""
    cdef double[::1] padded = _padded(values)
    with nogil:
        log_all(&padded[0], padded.shape[0])
    return padded.base[:len(values)]


cdef object _padded(values):
    padded = np.empty((len(values) // widest_lanes + 1) * widest_lanes)
    padded[:len(values)], padded[len(values):] = values, 1
    return padded
