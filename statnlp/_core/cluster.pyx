"""Documents as sparse rows, and the steps of EM and k-means over them."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from statnlp._core.words cimport WordList, Words

import numpy as np


# Sparse rows as the clustering kernels read them.


cdef extern from "cluster/packed_rows.hpp" namespace "statnlp" nogil:
    void multiply_rows "statnlp::multiply"(
        CsrView rows, int64_t start, int64_t stop, const double* table, int64_t width, double* out, bint add
    )
    bint pack_rows(CsrView rows, int64_t row_count, int64_t* offsets, uint32_t* packed, int64_t room)
    void count_columns(CsrView rows, int64_t start, int64_t stop, int64_t* counts)
    void scatter_columns(
        CsrView rows, int64_t start, int64_t stop, int64_t origin, int64_t* places, uint32_t* out
    )


# The product is slow to compile, so other modules call this one copy.
cdef void multiply(
    CsrView rows, int64_t start, int64_t stop, const double* table, int64_t width, double* out, bint add
) noexcept nogil:
    multiply_rows(rows, start, stop, table, width, out, add)


cdef class ChunkedCsr:
    """CSR rows, cut at `bounds` into the chunks that threads claim. Packed entries come without values."""

    def __init__(
        self,
        const int64_t[::1] offsets,  # IN (n_rows + 1,)
        const uint32_t[::1] entries,  # IN (n_entries,): columns, or what `pack` wrote
        const double[::1] values,  # IN (n_entries,), or None
        const int64_t[::1] bounds,  # IN (n_chunks + 1,): rows
    ):
        self.arrays = (offsets, entries, values)
        self.view = CsrView(&offsets[0], &entries[0], NULL, offsets[offsets.shape[0] - 1])
        if values is not None:
            self.view.values = &values[0]
        self.bounds = bounds
        self.chunks = bounds.shape[0] - 1


def pack(
    ChunkedCsr rows,  # IN (n_rows, n_columns)
    int64_t[::1] offsets,  # OUT (n_rows + 1,)
    uint32_t[::1] packed,  # OUT (room,)
):
    """Write entries as (column << 8 | count), a count above 255 as several. Return whether all fitted."""
    cdef bint fitted
    with nogil:
        fitted = pack_rows(rows.view, offsets.shape[0] - 1, &offsets[0], &packed[0], packed.shape[0])
    return fitted


def column_counts(
    int64_t[::1] next_chunk,  # INOUT (1,): shared by the threads
    ChunkedCsr rows,  # IN (n_rows, n_columns), packed
    int64_t[:, ::1] counts,  # INOUT (n_chunks, n_columns)
):
    """Add the number of each chunk's entries in each column."""
    cdef int64_t chunk
    with nogil:
        while (chunk := claim_chunk(&next_chunk[0])) < rows.chunks:
            count_columns(rows.view, rows.bounds[chunk], rows.bounds[chunk + 1], &counts[chunk, 0])


def transpose(
    int64_t[::1] next_chunk,  # INOUT (1,): shared by the threads
    ChunkedCsr rows,  # IN (n_rows, n_columns), packed; the chunks cover at most 2^24 rows
    int64_t[:, ::1] places,  # INOUT (n_chunks, n_columns): where in `out` the chunk's part of a column goes
    uint32_t[::1] out,  # OUT (n_entries,)
):
    """Write the packed entries by column, with rows counted from the first chunk's."""
    cdef int64_t chunk, start, stop
    with nogil:
        while (chunk := claim_chunk(&next_chunk[0])) < rows.chunks:
            start, stop = rows.bounds[chunk], rows.bounds[chunk + 1]
            scatter_columns(rows.view, start, stop, rows.bounds[0], &places[chunk, 0], &out[0])


def product(
    int64_t[::1] next_chunk,  # INOUT (1,): shared by the threads
    ChunkedCsr rows,  # IN (n_rows, n_columns)
    const double[:, ::1] table,  # IN (n_columns, width)
    double[:, ::1] out,  # INOUT (n_rows, width)
    bint add,
):
    """out = rows @ table, or out += that."""
    cdef int64_t chunk, start, stop
    with nogil:
        while (chunk := claim_chunk(&next_chunk[0])) < rows.chunks:
            start, stop = rows.bounds[chunk], rows.bounds[chunk + 1]
            multiply(rows.view, start, stop, &table[0, 0], table.shape[1], &out[start, 0], add)


def move_rows(
    ChunkedCsr rows,  # IN (n_rows, n_columns)
    const int64_t[::1] old,  # IN (n_rows,)
    const int64_t[::1] new,  # IN (n_rows,)
    double[:, ::1] sums,  # INOUT (n_columns, n_labels padded)
):
    """Keep sums[column, label] up to date as rows change their labels. The label -1 is none."""
    cdef int64_t row, i, column, source, target
    cdef double value
    with nogil:
        for row in range(new.shape[0]):
            source, target = old[row], new[row]
            if source == target:
                continue
            for i in range(rows.view.offsets[row], rows.view.offsets[row + 1]):
                column = rows.view.entries[i]
                if rows.view.values:
                    value = rows.view.values[i]
                else:
                    column, value = column >> 8, column & 255
                if source >= 0:
                    sums[column, source] -= value
                if target >= 0:
                    sums[column, target] += value


# Documents as bags of words.


cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t bits)


cdef extern from "cluster/ngram_features.hpp" namespace "statnlp" nogil:
    const size_t SLACK "statnlp::JoinedTokens::SLACK"

    cdef cppclass JoinedTokens:
        void join(
            const WordList& tokens, const uint8_t* counted, const uint32_t* ids, size_t count, size_t gap
        ) except +
        size_t append_ngrams(size_t n, uint8_t* text, uint64_t* offsets, size_t size)


cdef inline uint8_t _plain(uint8_t byte, uint8_t to_lower) noexcept nogil:
    """Lower the case of an ASCII letter, and blank ASCII that the words tokenizer keeps out of words."""
    cdef uint8_t is_letter = <uint8_t>((byte | 32) - c"a") < 26
    cdef uint8_t is_kept = is_letter | (<uint8_t>(byte - c"0") < 10) | (byte == c"_") | (byte >= 128)
    byte |= to_lower if is_letter else <uint8_t>0
    return byte if is_kept else <uint8_t>32


def one_line_each(list documents not None, bint words_only, bint lowercase):
    """Join documents, each str or UTF-8, as lines. `words_only` blanks punctuation and can fold case."""
    cdef vector[const char*] starts
    cdef vector[Py_ssize_t] sizes
    cdef Py_ssize_t size, total = 0, i, index
    cdef const uint8_t* source
    cdef uint8_t byte, to_lower = 32 * lowercase
    for document in documents:
        if isinstance(document, bytes):
            starts.push_back(PyBytes_AS_STRING(document))
            size = PyBytes_GET_SIZE(document)
        else:
            starts.push_back(PyUnicode_AsUTF8AndSize(document, &size))
        sizes.push_back(size)
        total += size + 1
    text = np.empty(total, np.uint8)
    cdef uint8_t[::1] view = text
    cdef uint8_t* out = &view[0]
    with nogil:
        for index in range(<Py_ssize_t>starts.size()):
            source, size = <const uint8_t*>starts[index], sizes[index]
            if words_only:
                for i in range(size):
                    out[i] = _plain(source[i], to_lower)
            else:
                for i in range(size):
                    byte = source[i]
                    out[i] = <uint8_t>32 if (byte == c"\n") | (byte == c"\r") | (byte == 0) else byte
            out[size] = c"\n"
            out += size + 1
    return text


cdef enum:
    SPACED, UNSPACED, MARK  # as in cluster/_bags.py


def split_unspaced(
    const uint8_t[::1] text,  # IN: valid UTF-8
    const uint8_t[::1] kinds,  # IN (0x110000,): of each code point; an unspaced one has at least 3 bytes
    bint adds_pairs,
):
    """Make a token of each character of an unspaced script, with its marks, and of each pair of them."""
    cdef size_t size = text.shape[0], at = 0, written = 0, start, last = 0, length
    cdef bint in_run = False
    rewritten = np.empty(4 * size + 1, np.uint8)
    cdef uint8_t[::1] out = rewritten
    with nogil:
        while at < size:
            if _kind(&text[at], size - at, &kinds[0], &length) != UNSPACED:
                out[written] = text[at]
                at, written, in_run = at + 1, written + 1, False
                continue
            start, at = at, at + length
            while at < size and _kind(&text[at], size - at, &kinds[0], &length) == MARK:
                at += length
            if in_run and adds_pairs:
                memcpy(&out[written], &text[last], at - last)
                written += at - last
            out[written] = c" "
            memcpy(&out[written + 1], &text[start], at - start)
            written += at - start + 2
            out[written - 1] = c" "
            last, in_run = start, True
    return rewritten[:written]


cdef inline uint8_t _kind(
    const uint8_t* at, size_t left, const uint8_t* kinds, size_t* length
) noexcept nogil:
    """The kind of the character that starts here. Only if that is not SPACED is `length` set to its size."""
    cdef size_t i, size = 3 + (at[0] >= 0xF0)
    if at[0] < 0xE0 or size > left:
        return SPACED
    cdef uint32_t code = at[0] & (0x7F >> size)
    for i in range(1, size):
        code = code << 6 | at[i] & 0x3F
    length[0] = size
    return kinds[min(code, <uint32_t>0x10FFFF)]


def spell_ngrams(
    Words tokens not None,
    const uint8_t[::1] counted,  # IN (len(tokens),): the others are skipped
    const uint32_t[::1] ids,  # IN (n_tokens,)
    const int64_t[::1] ends,  # IN (n_documents,): the tokens up to the end of each
    size_t shortest,
    size_t longest,
    bint is_spaced,  # whether a space stands between an n-gram's tokens
):
    """Every n-gram of every document, and their number up to the end of each."""
    cdef size_t n, size = 0, token_bytes = 0, kept = 0, lengths = longest - shortest + 1
    cdef int64_t i, start = 0
    with nogil:
        for i in range(ids.shape[0]):
            kept += counted[ids[i]]
            token_bytes += counted[ids[i]] * (tokens.list.length(ids[i]) + 1)
    # A token stands in at most n of the n-grams of length n.
    text = np.empty(token_bytes * lengths * (shortest + longest) // 2 + SLACK, np.uint8)
    offsets, ngram_ends = np.empty(kept * lengths + 1, np.uint64), np.empty(ends.shape[0], np.int64)
    cdef uint8_t[::1] out = text
    cdef uint64_t[::1] at = offsets
    cdef int64_t[::1] ngram_end = ngram_ends
    cdef JoinedTokens joined
    with nogil:
        at[0] = 0
        for i in range(ends.shape[0]):
            joined.join(tokens.list, &counted[0], &ids[0] + start, ends[i] - start, is_spaced)
            for n in range(shortest, longest + 1):
                size = joined.append_ngrams(n, &out[0], &at[0], size)
            start, ngram_end[i] = ends[i], size
    return Words(text[:at[size]], offsets[:size + 1]), ngram_ends


def tally_documents(
    const uint32_t[::1] ids,  # IN (n_tokens,)
    const int64_t[::1] ends,  # IN (n_documents,): the tokens up to the end of each
    int64_t first,
    int64_t[:, ::1] seen,  # INOUT (n_words, 2)
):
    """Keep, for each word, the last document that held it (counted from `first`) and how many have."""
    cdef int64_t document, i, start = 0
    cdef int64_t* entry
    with nogil:
        for document in range(ends.shape[0]):
            for i in range(start, ends[document]):
                entry = &seen[ids[i], 0]
                entry[1] += entry[0] != first + document
                entry[0] = first + document
            start = ends[document]


cdef inline int64_t _pop_bit(uint64_t* bits, int64_t word) noexcept nogil:
    """Clear the lowest bit of one word of a bit set, and return its position in the set."""
    cdef int64_t position = 64 * word + lowest_bit(bits[word])
    bits[word] &= bits[word] - 1
    return position


def count_rows(
    const uint32_t[::1] ids,  # IN (n_tokens,)
    const int64_t[::1] ends,  # IN (n_documents,)
    const uint32_t[::1] columns,  # IN (n_words,)
    uint32_t[::1] tally,  # INOUT (width + 1,): zeros, which are left as zeros
):
    """CSR rows (ends, sorted columns, counts) of documents. A word whose column is `width` is dropped."""
    cdef int64_t width = tally.shape[0] - 1
    row_ends = np.empty(ends.shape[0], np.int64)
    indices, counts = np.empty(ids.shape[0] + 1, np.int32), np.empty(ids.shape[0] + 1, np.uint32)
    cdef int64_t[::1] row_end = row_ends
    cdef int32_t[::1] index = indices
    cdef uint32_t[::1] count = counts
    # A bit for each column in use, and twice over a bit for each 64 bits: reading them in order sorts a row.
    cdef uint64_t[::1] used = np.zeros(width // 64 + 1, np.uint64)
    cdef uint64_t[::1] groups = np.zeros(width // 4096 + 1, np.uint64)
    cdef uint64_t[::1] regions = np.zeros(width // 262144 + 1, np.uint64)
    cdef int64_t document, i, region, group, column, start = 0, size = 0
    cdef uint64_t one = 1
    with nogil:
        for document in range(ends.shape[0]):
            for i in range(start, ends[document]):
                column = columns[ids[i]]
                tally[column] += 1
                used[column >> 6] |= one << (column & 63)
                groups[column >> 12] |= one << (column >> 6 & 63)
                regions[column >> 18] |= one << (column >> 12 & 63)
            for i in range(regions.shape[0]):
                while regions[i]:
                    region = _pop_bit(&regions[0], i)
                    while groups[region]:
                        group = _pop_bit(&groups[0], region)
                        while used[group]:
                            column = _pop_bit(&used[0], group)
                            index[size], count[size], tally[column] = column, tally[column], 0
                            size += column < width
            start, row_end[document] = ends[document], size
    return row_ends, indices[:size].copy(), counts[:size].copy()


# The two steps of EM for a mixture of multinomials.
#
# Threads that share `next_chunk` claim chunks of rows. Each chunk has its own partial sums, so that no result
# depends on which thread took it. `width` is the number of clusters, padded to whole vectors.


cdef extern from "cluster/multinomial_steps.hpp" namespace "statnlp" nogil:
    const int64_t block_rows

    cdef struct Mixture:
        const double* log_totals
        const double* log_priors
        int64_t width

    cdef struct Expectation:
        const double* lengths
        bint hard
        double* posteriors
        double* likelihoods

    void expect(
        const Mixture& mixture, Expectation e, int64_t start, int64_t stop, double* sizes, double* words
    )
    double maximise(double* counts, int64_t size, double alpha)


def e_step(
    int64_t[::1] next_chunk,  # INOUT (1,): shared by the threads
    ChunkedCsr documents,  # IN (n_documents, n_words)
    const double[::1] lengths,  # IN (n_documents,): the sum of each row
    const double[:, ::1] log_counts,  # IN (n_words, width)
    const double[::1] log_totals,  # IN (width,)
    const double[::1] log_priors,  # IN (width,)
    bint hard,
    double[:, ::1] posteriors,  # OUT (n_documents, width)
    double[::1] likelihoods,  # OUT (n_documents,)
    double[:, :, ::1] partial_sums,  # OUT (n_chunks, 2, width): expected documents, and words
):
    """Find each document's posteriors and log-likelihood, and each chunk's documents and words by cluster."""
    cdef Mixture mixture = Mixture(&log_totals[0], &log_priors[0], log_counts.shape[1])
    cdef Expectation expectation = Expectation(&lengths[0], hard, &posteriors[0, 0], &likelihoods[0])
    # Summed here first, since neighbouring chunks' sums share cache lines.
    cdef double[::1] scratch = np.empty(2 * mixture.width)
    cdef double* sizes = &scratch[0]
    cdef double* words = sizes + mixture.width
    cdef int64_t chunk, start, stop, c, width = mixture.width
    with nogil:
        while (chunk := claim_chunk(&next_chunk[0])) < documents.chunks:
            for c in range(width):
                sizes[c] = words[c] = 0
            stop = documents.bounds[chunk]
            while stop < documents.bounds[chunk + 1]:
                start, stop = stop, min(stop + block_rows, documents.bounds[chunk + 1])
                multiply(documents.view, start, stop, &log_counts[0, 0], width, &posteriors[start, 0], False)
                expect(mixture, expectation, start, stop, sizes, words)
            for c in range(width):
                partial_sums[chunk, 0, c], partial_sums[chunk, 1, c] = sizes[c], words[c]


def m_step(
    int64_t[::1] next_chunk,  # INOUT (1,): shared by the threads
    ChunkedCsr words,  # IN (n_words, n_documents)
    const double[:, ::1] posteriors,  # IN (n_documents, width)
    double alpha,
    bint add,  # whether `log_counts` comes in holding the plain counts of earlier documents
    double[:, ::1] log_counts,  # INOUT (n_words, width)
    double[::1] partial_sums,  # OUT (n_chunks,)
):
    """log_counts = log(words @ posteriors + alpha), with the sum of each chunk of it."""
    cdef int64_t chunk, start, stop, width = log_counts.shape[1]
    cdef double total
    with nogil:
        while (chunk := claim_chunk(&next_chunk[0])) < words.chunks:
            total, stop = 0, words.bounds[chunk]
            while stop < words.bounds[chunk + 1]:
                start, stop = stop, min(stop + block_rows, words.bounds[chunk + 1])
                multiply(words.view, start, stop, &posteriors[0, 0], width, &log_counts[start, 0], add)
                total += maximise(&log_counts[start, 0], (stop - start) * width, alpha)
            partial_sums[chunk] = total


include "folds.pxi"


# The assignment step of Lloyd's algorithm.


cdef enum:
    BLOCK = 32


def assign(
    int64_t[::1] next_chunk,  # INOUT (1,): shared by the threads
    ChunkedCsr documents,  # IN (n_documents, n_words)
    const double[:, ::1] sums,  # IN (n_words, n_clusters padded)
    const double[::1] scales,  # IN (n_clusters,)
    const double[::1] offsets,  # IN (n_clusters,)
    int64_t[::1] labels,  # OUT (n_documents,)
    double[::1] costs,  # OUT (n_documents,)
):
    """Give each document x the cluster c with the least offsets[c] - scales[c] * (x @ sums[:, c]).

    A centre is a multiple of its documents' sum, so it never has to be written out.
    """
    cdef int64_t width = sums.shape[1], chunk, start, stop, i, c, label
    cdef double cost, least
    cdef double[::1] products = np.empty(BLOCK * width)
    with nogil:
        while (chunk := claim_chunk(&next_chunk[0])) < documents.chunks:
            stop = documents.bounds[chunk]
            while stop < documents.bounds[chunk + 1]:
                start, stop = stop, min(stop + BLOCK, documents.bounds[chunk + 1])
                multiply(documents.view, start, stop, &sums[0, 0], width, &products[0], False)
                for i in range(stop - start):
                    label, least = 0, offsets[0] - scales[0] * products[i * width]
                    for c in range(1, scales.shape[0]):
                        cost = offsets[c] - scales[c] * products[i * width + c]
                        label = c if cost < least else label
                        least = min(least, cost)
                    labels[start + i], costs[start + i] = label, least


def column_squares(
    const double[:, ::1] table,  # IN (n_words, width)
):
    """The sum of squares of each column."""
    cdef int64_t j, c, width = table.shape[1]
    cdef const double* row
    squares = np.zeros(width)
    cdef double[::1] out = squares
    with nogil:
        for j in range(table.shape[0]):
            row = &table[j, 0]
            for c in range(width):
                out[c] += row[c] * row[c]
    return squares
