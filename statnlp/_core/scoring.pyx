"""Scoring text: one sentence with little overhead, and the totals of a block of lines."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcmp
from libcpp.string cimport string

from statnlp._core.view cimport ModelView, Suffixes
from statnlp._core.words cimport BOS, NO_WORD, UNK, Scan, WordIndex, frame_sentence, line_end_count

import numpy as np


cdef enum:
    QUICK_BYTES = 4096  # the longest sentence that is scored on the stack
    QUICK_TOKENS = QUICK_BYTES // 2 + 3

# ARPA files write zero as -99.
cdef double ZERO = -99

LINE_TOTALS = np.dtype(
    [("logprob", "f8"), ("known_logprob", "f8"), ("tokens", "i8"), ("oovs", "i8"), ("zeros", "i8")]
)

cdef struct LineTotals:
    double logprob, known_logprob
    int64_t tokens, oovs, zeros


cdef class SentenceScorer:
    """`notice` is called with the unknown non-ASCII words that `score_sentence` meets.

    `unk_penalty` is added for each unknown word. `is_of_pieces` is as in `mark_written_unks`.
    """

    cdef ModelView model
    cdef WordIndex index
    cdef object notice
    cdef double unk_penalty
    cdef bint is_of_pieces

    def __init__(
        self, ModelView model not None, WordIndex index not None, notice, double unk_penalty,
        bint is_of_pieces,
    ):
        self.model, self.index, self.notice = model, index, notice
        self.unk_penalty, self.is_of_pieces = unk_penalty, is_of_pieces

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
        cdef string non_ascii
        cdef size_t misplaced = 0, i, shift
        cdef Scan scan
        self.index.scan_into(<const uint8_t*>text, size, words, line_ends, non_ascii, &scan)
        cdef size_t count = frame_sentence(words, scan.words, bos, eos, tokens, misplaced)
        if scan.lines > 1 or misplaced:
            return None
        if not non_ascii.empty():
            self.notice(<bytes>non_ascii)
        self.model.score_into(tokens, count, logprobs, orders)
        if self.unk_penalty:
            _mark_written_unks(<const uint8_t*>text, size, words, scan.words, self.is_of_pieces)
            # Where <s> was put before the words, each lies one place later among the tokens.
            shift = bos and not (scan.words and words[0] == BOS)
            for i in range(scan.words):
                if words[i] == UNK:
                    logprobs[i + shift] += self.unk_penalty
        cdef double total = 0
        for i in range(count and tokens[0] == BOS, count):
            total += logprobs[i]
        return total


class Utf8(bytes):
    """Text that a tokenizer has already rewritten."""


def mark_written_unks(
    const uint8_t[::1] text,  # tokens with white space between them
    uint32_t[::1] ids,        # (tokens,) in and out
    bint is_of_pieces,
):
    """Set the id of each <unk> that is written in the text to NO_WORD.

    Among a tokenizer's pieces or a list's tokens, an <unk> before a tab stands for an unknown one instead.
    """
    with nogil:
        _mark_written_unks(&text[0], text.shape[0], &ids[0], ids.shape[0], is_of_pieces)


cdef void _mark_written_unks(
    const uint8_t* text, size_t size, uint32_t* ids, size_t count, bint is_of_pieces
) noexcept nogil:
    cdef const uint8_t* found
    cdef size_t at = 0, start, i, counted = 1, ended = 0  # the tokens that end before byte `counted`
    while size - at >= 5:
        found = <const uint8_t*>memchr(text + at, c"<", size - at - 4)
        if not found:
            return
        start = found - text
        at = start + 1
        if memcmp(found, b"<unk>", 5) or start and not _is_space(text[start - 1]):
            continue
        if start + 5 < size and (not _is_space(found[5]) or is_of_pieces and found[5] == c"\t"):
            continue
        for i in range(counted, at):
            ended += _is_space(text[i]) > _is_space(text[i - 1])
        counted = at
        if ended < count:
            ids[ended] = NO_WORD


cdef inline uint8_t _is_space(uint8_t byte) noexcept nogil:
    return (byte == c" ") | (<uint8_t>(byte - c"\t") <= c"\r" - c"\t")


def unigram_logprobs(ModelView model not None):
    """Every word's log probability without a context."""
    logprobs = np.empty(model.word_count, np.float32)
    cdef float[::1] out = logprobs
    cdef Suffixes no_context, after
    cdef Py_ssize_t word
    with nogil:
        model.start(no_context, False)
        for word in range(out.shape[0]):
            out[word] = model.step(no_context, word, after).logprob
    return logprobs


def line_totals(
    const uint32_t[::1] tokens,   # (tokens,) `lines` sentences, each from <s> to </s>
    const double[::1] logprobs,   # (tokens,)
    Py_ssize_t lines,
):
    """LINE_TOTALS for each sentence, over all its tokens but <s>."""
    result = np.zeros(lines, LINE_TOTALS)
    cdef uint8_t[::1] raw = result.view(np.uint8)
    cdef LineTotals* totals = <LineTotals*>&raw[0]
    cdef LineTotals line
    cdef Py_ssize_t number, at = 0, first, size = min(tokens.shape[0], logprobs.shape[0])
    with nogil:
        for number in range(lines):
            line.logprob = line.known_logprob = line.oovs = line.zeros = 0
            first = at = at + 1
            while at < size and tokens[at] != BOS:
                line.logprob += logprobs[at]
                line.zeros += logprobs[at] <= ZERO
                if tokens[at] == UNK:
                    line.oovs += 1
                else:
                    line.known_logprob += logprobs[at]
                at += 1
            line.tokens = at - first
            totals[number] = line
    return result
