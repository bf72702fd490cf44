"""Lines: counting them, packing strings into them, and framing their words as sentences."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcmp
from libcpp.string cimport string

from statnlp._core.words cimport BOS, frame_sentence, line_end_count

import numpy as np


def count_line_ends(const uint8_t[::1] text):
    cdef size_t count
    with nogil:
        count = line_end_count(&text[0], text.shape[0])
    return count


def spaced_returns(bytes text not None):
    """The text with a space for each CR that no LF follows."""
    cdef const char* start = text
    cdef const char* end = start + len(text)
    cdef const char* at = start
    cdef string changed
    with nogil:
        while (at := <const char*>memchr(at, c"\r", end - at)) != NULL:
            at += 1
            if at == end or at[0] != c"\n":
                if changed.empty():
                    changed.assign(start, end - start)
                changed[at - 1 - start] = c" "
    return text if changed.empty() else <bytes>changed


cdef inline bint is_gap(char byte) noexcept nogil:
    return byte == c" " or byte == c"\t"


cdef inline bint is_space(char byte) noexcept nogil:
    return byte == c" " or c"\t" <= byte <= c"\r"


def sentence_a_line(bytes text not None):
    """The text with a line feed for the last space of each `</s> <s>`; the same object if it has none."""
    cdef const char* start = text
    cdef const char* end = start + len(text)
    cdef const char* at = start
    cdef string changed
    with nogil:
        while (at := <const char*>memchr(at, c"<", end - at)) != NULL:
            if end - at < 8 or memcmp(at, b"</s>", 4) or (at > start and not is_space((at - 1)[0])):
                at += 1
                continue
            at += 4
            while at < end and is_gap(at[0]):
                at += 1
            if not is_gap((at - 1)[0]) or end - at < 3 or memcmp(at, b"<s>", 3):
                continue
            if at + 3 == end or is_space(at[3]):
                if changed.empty():
                    changed.assign(start, end - start)
                changed[at - 1 - start] = c"\n"
    return text if changed.empty() else <bytes>changed


def pack_lines(list items not None, Py_ssize_t start, size_t size_limit):
    """Join items from `start` on as UTF-8 lines, up to the limit or the first item that is no sound str.

    Returns the text and the position in it at which each item ends.
    """
    cdef string text
    cdef const char* encoded
    cdef Py_ssize_t size, count = 0
    ends = np.empty(min(len(items) - start, <Py_ssize_t>size_limit), np.int64)
    cdef int64_t[::1] end = ends
    while count < end.shape[0] and text.size() < size_limit:
        item = items[start + count]
        if not isinstance(item, str):
            break
        try:
            encoded = PyUnicode_AsUTF8AndSize(item, &size)
        except UnicodeEncodeError:
            break
        text.append(encoded, size)
        if not size or encoded[size - 1] != c"\n":
            text.push_back(c"\n")
        end[count] = text.size()
        count += 1
    return <bytes>text, ends[:count]


def lines_before(const uint8_t[::1] text, const int64_t[::1] ends):
    """The number of lines up to each of the rising positions `ends`."""
    lines = np.empty(ends.shape[0], np.int64)
    cdef int64_t[::1] out = lines
    cdef int64_t total = 0, start = 0
    cdef Py_ssize_t i
    with nogil:
        for i in range(ends.shape[0]):
            total += line_end_count(&text[start], ends[i] - start)
            out[i] = total
            start = ends[i]
    return lines


def frame_sentences(
    const uint32_t[::1] ids,  # (words,)
    const int64_t[::1] line_ends,  # (lines,) the words up to the end of each
    bint keep_blank,
    bint starts_line=True,
    bint ends_line=True,
):
    """Put each line's words between <s> and </s>. Returns the tokens and the number of misplaced markers.

    `starts_line` and `ends_line` are false where the text was cut from the middle of a line.
    """
    cdef Py_ssize_t line, lines = line_ends.shape[0]
    tokens = np.empty(ids.shape[0] + 2 * lines, np.uint32)
    cdef uint32_t[::1] out = tokens
    cdef size_t size = 0, misplaced = 0, framed
    cdef int64_t start = 0
    cdef bint bos, eos
    with nogil:
        for line in range(lines):
            bos, eos = line > 0 or starts_line, line < lines - 1 or ends_line
            framed = frame_sentence(&ids[start], line_ends[line] - start, bos, eos, &out[size], misplaced)
            if keep_blank or framed != 2 or not eos or out[size] != BOS:
                size += framed
            start = line_ends[line]
    return tokens[:size], misplaced
