"""Scoring text: one sentence with little overhead, or a block of lines without the GIL."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memchr
from libcpp.string cimport string
from libcpp.vector cimport vector

from statnlp._core.trie cimport TrieView, score_tokens
from statnlp._core.words cimport BOS, UNK, Scan, WordIndex, frame_sentence, line_end_count, scan_known

import numpy as np


cdef enum:
    QUICK_BYTES = 4096  # the longest sentence that is scored on the stack
    QUICK_TOKENS = QUICK_BYTES // 2 + 3
    RUN_TOKENS = 250_000  # lines are scored in runs of about this many tokens: one large window

# ARPA files write zero as -99.
cdef double ZERO = -99

LINE_TOTALS = np.dtype(
    [("logprob", "f8"), ("known_logprob", "f8"), ("tokens", "i8"), ("oovs", "i8"), ("zeros", "i8")]
)

cdef struct LineTotals:
    double logprob, known_logprob
    int64_t tokens, oovs, zeros


cdef class Scorer:
    """`notice` is called with the unknown non-ASCII words that `score_sentence` meets."""

    cdef TrieView model
    cdef WordIndex index
    cdef object notice

    def __init__(self, TrieView model not None, WordIndex index not None, notice):
        self.model, self.index, self.notice = model, index, notice

    def score_sentence(self, sentence, bint bos, bint eos):
        """The log probability of one plain, short line (str or UTF-8); None for anything else."""
        cdef const char* text
        cdef Py_ssize_t size
        if isinstance(sentence, str):
            try:
                text = PyUnicode_AsUTF8AndSize(sentence, &size)
            except UnicodeEncodeError:
                return None
        elif type(sentence) is Utf8:
            text, size = <bytes>sentence, len(<bytes>sentence)
        else:
            return None
        if size > QUICK_BYTES or memchr(text, 0, size) or line_end_count(<const uint8_t*>text, size) > 1:
            return None
        cdef uint32_t words[QUICK_TOKENS]
        cdef uint32_t tokens[QUICK_TOKENS]
        cdef double logprobs[QUICK_TOKENS]
        cdef uint8_t orders[QUICK_TOKENS]
        cdef int64_t line_ends[2]
        cdef string unusual
        cdef size_t misplaced = 0, i
        cdef Scan scan = scan_known(self.index.table, <const uint8_t*>text, size, words, line_ends, unusual)
        cdef size_t count = frame_sentence(words, scan.words, bos, eos, tokens, misplaced)
        if scan.lines > 1 or misplaced:
            return None
        if not unusual.empty():
            self.notice(<bytes>unusual)
        score_tokens(self.model.trie, tokens, count, logprobs, orders)
        cdef double total = 0
        for i in range(count and tokens[0] == BOS, count):
            total += logprobs[i]
        return total

    def score_lines(self, const uint32_t[::1] words, const int64_t[::1] line_ends):
        """LINE_TOTALS for each line of ids from this model's index, and the number of misplaced markers."""
        result = np.empty(line_ends.shape[0], LINE_TOTALS)
        cdef uint8_t[::1] raw = result.view(np.uint8)
        cdef LineTotals* totals = <LineTotals*>&raw[0]
        cdef vector[uint32_t] tokens
        cdef vector[double] logprobs
        cdef vector[uint8_t] orders
        cdef size_t misplaced = 0, size, room
        cdef size_t spare = min(words.shape[0] + 2 * line_ends.shape[0], <Py_ssize_t>RUN_TOKENS + 1024)
        cdef Py_ssize_t line = 0, first, at
        cdef int64_t start = 0
        with nogil:
            while line < line_ends.shape[0]:
                first, size = line, 0
                while line < line_ends.shape[0] and size < RUN_TOKENS:
                    room = size + line_ends[line] - start + 2
                    if room > tokens.size():
                        tokens.resize(room + spare)
                        logprobs.resize(room + spare)
                        orders.resize(room + spare)
                    totals[line].tokens = frame_sentence(
                        &words[start], line_ends[line] - start, True, True, &tokens[size], misplaced
                    ) - 1
                    size += totals[line].tokens + 1
                    start = line_ends[line]
                    line += 1
                score_tokens(self.model.trie, tokens.data(), size, logprobs.data(), orders.data())
                size = 0
                for at in range(first, line):
                    _add_up(&tokens[size + 1], &logprobs[size + 1], &totals[at])
                    size += totals[at].tokens + 1
        return result, misplaced


class Utf8(bytes):
    """Text that a tokenizer has already rewritten."""


cdef inline void _add_up(const uint32_t* tokens, const double* logprobs, LineTotals* line) noexcept nogil:
    cdef double total = 0, known = 0
    cdef int64_t i, oovs = 0, zeros = 0
    for i in range(line.tokens):
        total += logprobs[i]
        zeros += logprobs[i] <= ZERO
        if tokens[i] == UNK:
            oovs += 1
        else:
            known += logprobs[i]
    line.logprob, line.known_logprob, line.oovs, line.zeros = total, known, oovs, zeros
