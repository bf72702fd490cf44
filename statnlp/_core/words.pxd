from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libcpp.string cimport string


cdef extern from "text/word_table.hpp" namespace "statnlp" nogil:
    const uint32_t UNK, BOS, EOS, NO_WORD

    cdef cppclass WordSlot:
        pass

    cdef cppclass WordKey:
        uint64_t hash()

    cdef cppclass WordList:
        const uint8_t* text
        const uint64_t* offsets
        uint64_t text_size, size
        const uint8_t* word(size_t id)
        size_t length(size_t id)
        WordKey key(size_t id)

    cdef cppclass WordTable:
        WordList words
        const WordSlot* slots
        uint64_t slot_count
        uint32_t find(const uint8_t* word, size_t length)


cdef extern from "text/text_scan.hpp" namespace "statnlp" nogil:
    cdef cppclass Scan:
        size_t words, lines, fault
        bint word_too_long

    size_t line_end_count "statnlp::count_line_ends"(const uint8_t* text, size_t size)
    Scan scan_known(
        const WordTable& table, const uint8_t* text, size_t size, uint32_t* ids, int64_t* line_ends,
        string& non_ascii,
    ) except +
    size_t frame_sentence(
        const uint32_t* words, size_t count, bint bos, bint eos, uint32_t* tokens, size_t& misplaced
    )


cdef class Words:
    cdef WordList list
    cdef readonly object text, offsets


cdef class WordIndex:
    cdef WordTable table
    cdef readonly Words words
    cdef readonly object slots

    cdef uint32_t id_of(self, const uint8_t* word, size_t length) noexcept nogil
    cdef void ids_of(self, const WordList& words, uint32_t* ids) noexcept nogil
    cdef int scan_into(
        self, const uint8_t* text, size_t size, uint32_t* ids, int64_t* line_ends, string& non_ascii,
        Scan* scan,
    ) except -1 nogil
