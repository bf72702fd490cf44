# A part of cluster.pyx: EM by folds, in float32.


cdef extern from "cluster/folds.hpp" namespace "statnlp" nogil:
    cdef struct FloatRows:
        const int64_t* offsets
        const int32_t* columns
        const float* values
        int64_t size


cdef extern from "cluster/folds.hpp" namespace "statnlp::folds" nogil:
    const int64_t fold_block_rows "statnlp::folds::block_rows"

    cdef struct FoldTable:
        const int32_t* words
        float* own
        float* sums
        int64_t width

    cdef struct Scoring:
        const float* log_counts
        const float* log_totals
        const float* log_priors
        int64_t width
        float length_cap

    void log_counts(const double* counts, int64_t size, float alpha, float* out)
    void leave_out(FoldTable table, int64_t start, int64_t stop, float alpha)
    void put_in(FoldTable table, FloatRows by_word, int64_t start, int64_t stop, const float* posteriors)
    void score(Scoring, FloatRows, const float*, int64_t, int64_t, float*, double*, float*)
    void keep_largest(const float* posteriors, int64_t width, int64_t kept, int32_t* groups, float* shares)
    void add_shares(FloatRows, int64_t, const int32_t*, const float*, int64_t, double, double*, int64_t)


cdef class FloatCsr:
    """As `ChunkedCsr`, with values in float32."""

    cdef FloatRows view
    cdef readonly int64_t chunks
    cdef const int64_t[::1] bounds
    cdef tuple arrays

    def __init__(
        self, const int64_t[::1] offsets, const int32_t[::1] columns, const float[::1] values, bounds
    ):
        self.arrays, self.bounds, self.chunks = (offsets, columns, values), bounds, len(bounds) - 1
        self.view = FloatRows(&offsets[0], &columns[0], &values[0], offsets[offsets.shape[0] - 1])


def leave_fold_out(
    int64_t[::1] next_chunk,  # INOUT (1,): shared by the threads
    FloatCsr by_word,  # IN (n_own_words, n_documents)
    const int32_t[::1] words,  # IN (n_own_words,): their rows in `sums`
    float[:, ::1] own,  # INOUT (n_own_words, width): the fold's counts; then log(the others' counts + alpha)
    float[:, ::1] sums,  # INOUT (n_words, width)
    float alpha,
):
    cdef FoldTable table = FoldTable(&words[0], &own[0, 0], &sums[0, 0], own.shape[1])
    cdef int64_t chunk
    with nogil:
        while (chunk := claim_chunk(&next_chunk[0])) < by_word.chunks:
            leave_out(table, by_word.bounds[chunk], by_word.bounds[chunk + 1], alpha)


def put_fold_in(
    int64_t[::1] next_chunk,  # INOUT (1,): shared by the threads
    FloatCsr by_word,  # IN (n_own_words, n_documents)
    const int32_t[::1] words,  # IN (n_own_words,): their rows in `sums`
    float[:, ::1] own,  # OUT (n_own_words, width): by_word @ posteriors
    float[:, ::1] sums,  # INOUT (n_words, width)
    const float[:, ::1] posteriors,  # IN (n_documents, width)
):
    cdef FoldTable table = FoldTable(&words[0], &own[0, 0], &sums[0, 0], own.shape[1])
    cdef int64_t chunk
    with nogil:
        while (chunk := claim_chunk(&next_chunk[0])) < by_word.chunks:
            put_in(table, by_word.view, by_word.bounds[chunk], by_word.bounds[chunk + 1], &posteriors[0, 0])


def score_fold(
    int64_t[::1] next_chunk,  # INOUT (1,): shared by the threads
    FloatCsr documents,  # IN (n_documents, n_words)
    const float[::1] lengths,  # IN (n_documents,): the sum of each row
    const float[:, ::1] logs,  # IN (n_words, width): of the smoothed counts
    const float[::1] log_totals,  # IN (width,)
    const float[::1] log_priors,  # IN (width,)
    float length_cap,  # a longer document's scores are scaled down to this many words
    float[:, ::1] posteriors,  # OUT (n_documents, width)
    double[::1] likelihoods,  # OUT (n_documents,)
):
    cdef Scoring how = Scoring(&logs[0, 0], &log_totals[0], &log_priors[0], logs.shape[1], length_cap)
    cdef float[::1] spare = np.empty(fold_block_rows * how.width, np.float32)
    cdef int64_t chunk, a, b
    with nogil:
        while (chunk := claim_chunk(&next_chunk[0])) < documents.chunks:
            a, b = documents.bounds[chunk], documents.bounds[chunk + 1]
            score(how, documents.view, &lengths[0], a, b, &posteriors[0, 0], &likelihoods[0], &spare[0])


def smoothed_logs(const double[:, ::1] counts, float alpha, float[:, ::1] out):
    """out = log(counts + alpha)."""
    with nogil:
        log_counts(&counts[0, 0], counts.shape[0] * counts.shape[1], alpha, &out[0, 0])


def largest_posteriors(const float[:, ::1] posteriors, int32_t[:, ::1] groups, float[:, ::1] shares):
    """Write each row's largest posteriors, scaled to the sum 1, and their columns."""
    cdef int64_t i, width = posteriors.shape[1]
    with nogil:
        for i in range(posteriors.shape[0]):
            keep_largest(&posteriors[i, 0], width, groups.shape[1], &groups[i, 0], &shares[i, 0])


def add_rows(
    FloatCsr rows,  # IN (n_documents, n_words)
    const int32_t[:, ::1] groups,  # IN (n_documents, kept)
    const float[:, ::1] shares,  # IN (n_documents, kept): the largest first
    double sign,
    double[:, ::1] sums,  # INOUT (n_words, width)
):
    """Add each row to the columns of its groups, in its shares."""
    cdef int64_t count = groups.shape[0], kept = groups.shape[1]
    with nogil:
        add_shares(rows.view, count, &groups[0, 0], &shares[0, 0], kept, sign, &sums[0, 0], sums.shape[1])
