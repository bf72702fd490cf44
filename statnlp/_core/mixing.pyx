"""Where each history's probability goes, for pruning and normalising, and mixing models."""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint32_t, uint64_t, uint8_t

from statnlp._core.ints cimport as_ints, Ints, prefetch
from statnlp._core.words cimport BOS

import numpy as np


# Where each history's probability goes: to its n-grams, or through its back-off weight to other words.


cdef extern from "math/exp10.hpp" namespace "statnlp" nogil:
    double exp10_of(float power)
    void exp10_all(const float* powers, double* values, size_t count)

cdef extern from "math/log10.hpp" namespace "statnlp" nogil:
    float log10_of(double value)
    void log10_all(const double* values, float* logs, size_t count)

cdef enum:
    AHEAD = 24  # how far to prefetch

# A smaller difference from 1 may be mere rounding in float32 logarithms.
cdef double TINY = 1e-6
cdef double LN_10 = 2.302585092994046

# Two floats a history, which Python carries as one uint64.
cdef struct Mass:
    float excess  # the sum over all words, minus 1
    float rest  # the part of that sum that goes through the back-off weight


def exp10(const float[::1] powers):
    values = np.empty(powers.shape[0])
    cdef double[::1] out = values
    with nogil:
        exp10_all(&powers[0], &out[0], powers.shape[0])
    return values


def shorter_histories(
    lower,
    history_links,  # (histories,)
    const uint32_t[::1] offsets,  # (histories + 1,)
    const uint32_t[::1] owners,  # (ngrams,)
    const uint32_t[::1] words,  # (ngrams,)
    links,  # (ngrams,)
):
    """For some histories h, where h' is h without its first word: P(w|h') over the words that are not among
    the n-grams after h, and log P(w|h') of each of those n-grams.

    `lower` is the order below: (offsets, words, logprob, each history's mass). `history_links` holds each h'
    as a history of it, `links` each n-gram's suffix in it, and `owners` each n-gram's history, from 0.
    """
    cdef Ints lower_offsets = as_ints(lower[0])
    cdef Ints shorter = as_ints(history_links), suffixes = as_ints(links)
    cdef const uint32_t[::1] lower_words = lower[1]
    cdef const float[::1] lower_logprob = lower[2]
    cdef const uint64_t[::1] packed = lower[3]
    cdef const Mass* masses = <const Mass*>&packed[0]
    cdef size_t size = words.shape[0], histories = shorter.size, i, at, stop
    cdef uint64_t node
    result = np.empty(histories), np.empty(size, np.float32)
    cdef double[::1] unseen = result[0], q = np.empty(size)
    cdef float[::1] gathered = result[1]
    with nogil:
        for i in range(size):
            prefetch(&lower_logprob[suffixes[min(i + AHEAD, size - 1)]])
            gathered[i] = lower_logprob[suffixes[i]]
        for i in range(histories):
            prefetch(&masses[shorter[min(i + AHEAD, histories - 1)]])
            unseen[i] = 1 + <double>masses[shorter[i]].excess
        exp10_all(&gathered[0], &q[0], size)
        for i in range(size):
            if words[i] != BOS:
                unseen[owners[i]] -= q[i]
        for i in range(histories):
            if unseen[i] < TINY:  # The subtraction has lost its digits, so add up the other words.
                unseen[i], at, stop = masses[shorter[i]].rest, offsets[i], offsets[i + 1]
                for node in range(lower_offsets[shorter[i]], lower_offsets[shorter[i] + 1]):
                    if at < stop and words[at] == lower_words[node]:
                        at += 1
                    elif lower_words[node] != BOS:
                        unseen[i] += exp10_of(lower_logprob[node])
    return result


cdef class Sums:
    """The sums over the n-grams after some histories. The arguments are as in `shorter_histories`."""

    cdef const uint32_t[::1] offsets, owners, words
    cdef double[::1] probability  # P(w|h) of each n-gram
    cdef double[::1] seen  # of each history: P(w|h) over its n-grams
    cdef const double[::1] unseen  # and P(w|h') over the other words

    def __init__(
        self,
        const uint32_t[::1] offsets,  # (histories + 1,)
        const uint32_t[::1] owners,  # (ngrams,)
        const uint32_t[::1] words,  # (ngrams,)
        const double[::1] unseen,  # (histories,)
        const float[::1] logprob,  # (ngrams,)
    ):
        cdef size_t size = words.shape[0], i
        cdef double[::1] p = np.empty(size), seen = np.zeros(unseen.shape[0])
        with nogil:
            exp10_all(&logprob[0], &p[0], size)
            for i in range(size):
                if words[i] == BOS:
                    p[i] = 0
                seen[owners[i]] += p[i]
        self.offsets, self.owners, self.words = offsets, owners, words
        self.probability, self.seen, self.unseen = p, seen, unseen

    def masses(self, const float[::1] backoff):
        """Each history's mass under these back-off weights."""
        result = np.empty(backoff.shape[0], np.uint64)
        cdef uint64_t[::1] packed = result
        cdef Mass* masses = <Mass*>&packed[0]
        cdef double[::1] weight = exp10(backoff)
        cdef const double* seen = &self.seen[0]
        cdef const double* unseen = &self.unseen[0]
        cdef double rest
        cdef Py_ssize_t i
        with nogil:
            for i in range(backoff.shape[0]):
                rest = min(weight[i] * unseen[i], 1e30)  # Some files have absurd weights, such as 1e99.
                masses[i].rest, masses[i].excess = rest, seen[i] + rest - 1
        return result

    def normalise(
        self,
        float[::1] logprob,  # (ngrams,) in and out
        const float[::1] former,  # (histories,)
    ):
        """The back-off weights that make each history sum to 1.

        A history whose n-grams leave next to nothing keeps its `former` weight. If it then misses 1, its part
        of `logprob` is scaled in place.
        """
        cdef size_t histories = former.shape[0], i, at
        result = np.empty(histories, np.float32)
        cdef float[::1] backoff = result
        cdef double[::1] weight = np.empty(histories)
        cdef double* seen = &self.seen[0]
        cdef const double* unseen = &self.unseen[0]
        cdef double total, rest
        cdef float shift
        with nogil:
            for i in range(histories):
                if seen[i] < 1 - TINY and unseen[i] > 0:
                    weight[i] = (1 - seen[i]) / unseen[i]
                    continue
                weight[i] = exp10_of(former[i]) if unseen[i] > 0 else 1
                rest = weight[i] * unseen[i]
                total = seen[i] + rest
                if total > 0 and fabs(total - 1) > TINY:
                    weight[i] /= total
                    shift, seen[i] = log10_of(total), 0
                    for at in range(self.offsets[i], self.offsets[i + 1]):
                        if self.probability[at] > 0:
                            logprob[at] = min(logprob[at] - shift, 0)
                            seen[i] += exp10_of(logprob[at])
            log10_all(&weight[0], &backoff[0], histories)
            for i in range(histories):  # exactly 1, which a file may leave out
                backoff[i] = backoff[i] if self.offsets[i] < self.offsets[i + 1] else 0
        return result

    def losses(
        self,
        const uint64_t[::1] packed,  # (histories,) from `masses`
        const float[::1] history_logprob,  # (histories,)
        const float[::1] lower_logprob,  # (ngrams,)
    ):
        """The relative entropy in nats that dropping each n-gram alone would cost (Stolcke 1998)."""
        cdef size_t size = self.owners.shape[0], i
        result = np.empty(size, np.float32)
        cdef float[::1] loss = result, logs = np.empty(2 * size, np.float32)
        cdef double[::1] ratios = np.empty(2 * size), likelihood = exp10(history_logprob)
        cdef const Mass* masses = <const Mass*>&packed[0]
        cdef const uint32_t* owners = &self.owners[0]
        cdef const double* p = &self.probability[0]
        cdef const uint32_t* words = &self.words[0]
        cdef double[::1] q = exp10(lower_logprob)
        cdef const double* unseen = &self.unseen[0]
        cdef double rest, others, shared
        with nogil:
            for i in range(size):
                if words[i] == BOS:
                    q[i] = 0
                # The word and those that back off already would share (rest + p) in proportion to P(w|h').
                rest, others = masses[owners[i]].rest, unseen[owners[i]]
                shared = (others + q[i]) / (rest + p[i])
                ratios[2 * i] = p[i] * shared / q[i] if p[i] > 0 and q[i] > 0 else 1
                ratios[2 * i + 1] = rest * shared / others if rest > 0 else 1
            log10_all(&ratios[0], &logs[0], 2 * size)
            for i in range(size):
                shared = p[i] * logs[2 * i] + <double>masses[owners[i]].rest * logs[2 * i + 1]
                loss[i] = max(0.0, LN_10 * likelihood[owners[i]] * shared)
                if q[i] == 0 and p[i] > 0:
                    loss[i] = INFINITY
        return result


def protected(
    const float[::1] history_losses,  # (histories,)
    const uint32_t[::1] owners,  # (ngrams,)
    const float[::1] losses,  # (ngrams,)
    float floor,
):
    """Each history's loss, raised to that of each n-gram after it whose own is at least `floor`."""
    result = np.array(history_losses)
    cdef float[::1] raised = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(losses.shape[0]):
            if losses[i] >= floor:
                raised[owners[i]] = max(raised[owners[i]], losses[i])
    return result


# Pruning by expected counts. statnlp/_training/expected_counts.py explains the method and its letters.


cdef extern from "trie/pruning.hpp" namespace "statnlp" nogil:
    cdef cppclass KeptNgrams:
        size_t histories, size
        const uint32_t* owners
        const double* occurrences
        const double* expected
        const double* lower
        void losses(const double*, float*) except +
        void refit(const double*, const double*, const double*, double*, double*, double*, double*) except +

    void add_each(double* totals, Ints indexes, uint64_t first, const double* values)
    void find_owners(const uint32_t* offsets, size_t histories, uint32_t* owners)


def add_at(double[::1] totals, indexes, uint64_t first, const double[::1] values):
    """Add each value, in turn, at its index, counted from `first`."""
    cdef Ints at = as_ints(indexes)
    with nogil:
        add_each(&totals[0], at, first, &values[0])


def count_step(
    const uint32_t[::1] offsets,  # (histories + 1,)
    const double[::1] occurrences,  # (histories,) N
    const double[::1] weight,  # (histories,)
    const double[::1] probability,  # (ngrams,) or None, to leave E out
    const double[::1] gain,  # (ngrams,) the probability, less what backing off would give
    const double[::1] history_sums,  # (histories,)
    const double[::1] ngram_sums,  # (ngrams,)
):
    """The terms of the histories and of the n-grams, whose sums by suffix the order below needs, and E."""
    cdef Py_ssize_t histories = weight.shape[0], size = gain.shape[0], i
    result = np.empty(histories), np.empty(size), np.empty(0 if probability is None else size)
    cdef double[::1] history_terms = result[0], ngram_terms = result[1], expected = result[2]
    cdef double[::1] flow = np.empty(histories)  # F
    cdef uint32_t[::1] owners = _owners(offsets)
    with nogil:
        for i in range(histories):
            flow[i] = occurrences[i] + history_sums[i]
            history_terms[i] = flow[i] * weight[i] - occurrences[i]
        for i in range(size):
            ngram_terms[i] = flow[owners[i]] * gain[i] + ngram_sums[i]
        for i in range(expected.shape[0]):
            expected[i] = max(0.0, flow[owners[i]] * probability[i] + ngram_sums[i])
    return result


cdef uint32_t[::1] _owners(const uint32_t[::1] offsets):
    cdef uint32_t[::1] owners = np.zeros(offsets[offsets.shape[0] - 1] + 1, np.uint32)
    with nogil:
        find_owners(&offsets[0], offsets.shape[0] - 1, &owners[0])
    return owners


cdef class Kept:
    """The n-grams that are left after some histories."""

    cdef KeptNgrams ngrams
    cdef object arrays

    def __init__(
        self,
        const uint32_t[::1] offsets,  # (histories + 1,)
        const double[::1] occurrences,  # (histories,) N
        const double[::1] expected,  # (ngrams,) E
        const double[::1] lower,  # (ngrams,) the probability of each one's suffix; None for unigrams
    ):
        cdef uint32_t[::1] owners = _owners(offsets)
        self.arrays = owners, occurrences, expected, lower
        self.ngrams.histories, self.ngrams.size = occurrences.shape[0], expected.shape[0]
        self.ngrams.owners, self.ngrams.occurrences = &owners[0], &occurrences[0]
        self.ngrams.expected = &expected[0]
        self.ngrams.lower = NULL
        if lower is not None:
            self.ngrams.lower = &lower[0]

    def losses(self, const double[::1] lower_own):
        """In nats a token. `lower_own` has C of each n-gram's suffix."""
        result = np.empty(self.ngrams.size, np.float32)
        cdef float[::1] loss = result
        with nogil:
            self.ngrams.losses(&lower_own[0], &loss[0])
        return result

    def refit(
        self,
        const double[::1] own,  # (ngrams,) C
        const double[::1] probability,  # (ngrams,)
        const double[::1] history_sums,  # (histories,)
        const double[::1] ngram_sums,  # (ngrams,)
    ):
        """The terms, as in `count_step`, and then new probabilities and back-off weights."""
        histories = self.ngrams.histories
        result = np.empty(histories), np.empty(self.ngrams.size), np.array(probability), np.empty(histories)
        cdef double[::1] history_terms = result[0], terms = result[1], q = result[2], weight = result[3]
        with nogil:
            self.ngrams.refit(
                &own[0], &history_sums[0], &ngram_sums[0], &q[0], &weight[0], &history_terms[0], &terms[0]
            )
        return result


# Mixing models: the union of their n-grams, what each gives to those, and EM for their weights.


cdef extern from "math/exp10.hpp" namespace "statnlp" nogil:
    void exp10_all(const float* powers, double* values, size_t count)

cdef enum:
    STRETCH = 512  # values that stay in the nearest cache

# No topic is ever ruled out for good.
cdef double LEAST_POSTERIOR = 1e-100


def keys_of(
    owners,  # (ngrams,)
    uint64_t first,
    const uint32_t[::1] words,  # (ngrams,)
    const uint32_t[::1] new_ids,  # (words,)
):
    """One number for each n-gram that sorts as it does: its history, counted from `first`, then its word."""
    result = np.empty(words.shape[0], np.uint64)
    cdef uint64_t[::1] keys = result
    cdef Ints histories = as_ints(owners)
    cdef Py_ssize_t i
    with nogil:
        for i in range(words.shape[0]):
            keys[i] = (histories[i] - first) << 32 | new_ids[words[i]]
    return result


def unite(const uint64_t[::1] left, const uint64_t[::1] right):
    """The union of two rising arrays, and the place in it of each one's items."""
    cdef Py_ssize_t i = 0, j = 0, size = 0, left_size = left.shape[0], right_size = right.shape[0]
    united = np.empty(left_size + right_size, np.uint64)
    places = np.empty(left_size, np.uint32), np.empty(right_size, np.uint32)
    cdef uint64_t[::1] keys = united
    cdef uint32_t[::1] left_places = places[0], right_places = places[1]
    cdef uint64_t a, b
    with nogil:
        while i < left_size and j < right_size:
            a, b = left[i], right[j]
            keys[size] = min(a, b)
            left_places[i] = right_places[j] = size
            i += a <= b
            j += b <= a
            size += 1
        for i in range(i, left_size):
            keys[size], left_places[i] = left[i], size
            size += 1
        for j in range(j, right_size):
            keys[size], right_places[j] = right[j], size
            size += 1
    return united[:size], *places


def split_keys(const uint64_t[::1] keys, Py_ssize_t histories):
    """The offsets and words of n-grams with these keys."""
    cdef Py_ssize_t size = keys.shape[0], i
    arrays = np.zeros(histories + 1, np.uint32), np.empty(size, np.uint32)
    cdef uint32_t[::1] offsets = arrays[0], words = arrays[1]
    cdef uint32_t end = 0
    with nogil:
        for i in range(size):
            words[i] = <uint32_t>keys[i]
            offsets[(keys[i] >> 32) + 1] = i + 1
        for i in range(histories + 1):
            offsets[i] = end = max(end, offsets[i])
    return arrays


def scatter(
    float[::1] out,  # (rows,) in and out
    places,  # (values,)
    uint64_t first,
    const float[::1] values,  # (values,)
):
    """Put each value at its place, counted from `first`."""
    cdef Ints at = as_ints(places)
    cdef size_t i
    with nogil:
        for i in range(at.size):
            out[at[i] - first] = values[i]


def backed_off(
    const float[::1] backoff,  # (histories,)
    const uint32_t[::1] owners,  # (ngrams,)
    const float[:] lower_logprob,  # (ngrams,)
):
    """What backing off gives to each n-gram."""
    result = np.empty(owners.shape[0], np.float32)
    cdef float[::1] out = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(owners.shape[0]):
            out[i] = backoff[owners[i]] + lower_logprob[i]
    return result


def add_share(
    double[::1] total,  # (rows,) in and out
    const float[::1] logs,  # (rows,)
    double weight,
):
    """Add `weight` times each probability."""
    cdef double[STRETCH] values
    cdef Py_ssize_t start = 0, size, i
    with nogil:
        while start < logs.shape[0]:
            size = min(<Py_ssize_t>STRETCH, logs.shape[0] - start)
            exp10_all(&logs[start], values, size)
            for i in range(size):
                total[start + i] += values[i] * weight
            start += size


def expected_counts(
    const double[:, ::1] probabilities,  # (tokens, models)
    const double[::1] weights,  # (models,)
):
    """The E-step: the sum, over the rows, of each column's posterior. Every row needs a positive entry."""
    result = np.zeros(weights.shape[0])
    cdef double[::1] counts = result
    cdef Py_ssize_t row, column
    cdef double total
    with nogil:
        for row in range(probabilities.shape[0]):
            total = 0
            for column in range(weights.shape[0]):
                total += weights[column] * probabilities[row, column]
            total = 1 / total
            for column in range(weights.shape[0]):
                counts[column] += weights[column] * probabilities[row, column] * total
    return result


def follow_topics(
    const double[:, ::1] probabilities,  # (tokens, 1 + topics)
    const uint8_t[::1] starts_document,  # (tokens,)
    const double[::1] weights,  # (topics,)
    const double[::1] priors,  # (topics,)
    double[::1] posterior,  # (topics,) in and out
):
    """Each token's probability under the posterior so far, which it then updates in place.

    A row holds the general model's probability, then each topic's. `weights` are the topics' shares.
    """
    result = np.empty(probabilities.shape[0])
    cdef double[::1] out = result, joint = np.empty(priors.shape[0])
    cdef Py_ssize_t row, topic, topics = priors.shape[0]
    cdef double total, general
    with nogil:
        for row in range(probabilities.shape[0]):
            if starts_document[row]:
                for topic in range(topics):
                    posterior[topic] = priors[topic]
            total, general = 0, probabilities[row, 0]
            for topic in range(topics):
                joint[topic] = posterior[topic] * (
                    weights[topic] * probabilities[row, topic + 1] + (1 - weights[topic]) * general
                )
                total += joint[topic]
            out[row] = total
            if total > 0:
                total = 1 / total
                for topic in range(topics):
                    posterior[topic] = max(joint[topic] * total, LEAST_POSTERIOR)
    return result
