from libc.stdint cimport int64_t, uint32_t


cdef extern from "cluster/sparse_rows.hpp" namespace "statnlp" nogil:
    cdef struct CsrView:
        const int64_t* offsets
        const uint32_t* entries
        const double* values
        int64_t size

    int64_t claim_chunk(int64_t* counter)


cdef void multiply(
    CsrView rows, int64_t start, int64_t stop, const double* table, int64_t width, double* out, bint add
) noexcept nogil


cdef class ChunkedCsr:
    cdef CsrView view
    cdef readonly int64_t chunks
    cdef const int64_t[::1] bounds
    cdef readonly tuple arrays
