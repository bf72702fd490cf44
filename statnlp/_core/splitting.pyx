"""The `words` and `chars` tokenizers. Each rewrites valid UTF-8 with spaces between its tokens."""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcmp, memcpy

import unicodedata

import numpy as np


cdef enum:
    UNSEEN, LETTER, MARK, SPACE, PUNCTUATION

# Filled as characters turn up: classifying all of Unicode would take longer than most jobs.
cdef uint8_t kinds[0x110000]


cdef uint8_t _classify(uint32_t code) noexcept with gil:
    character = chr(code)
    category = unicodedata.category(character)
    if character.isspace() or character in "\u200b\ufeff":
        kinds[code] = SPACE
    elif category[0] == "M" or category == "Cf":
        kinds[code] = MARK
    elif category[0] in "PS" and character != "_" or category == "Cc":
        kinds[code] = PUNCTUATION
    else:
        kinds[code] = LETTER
    return kinds[code]


cdef inline bint _is_separator(uint8_t byte) noexcept nogil:
    return byte == c" " or c"\t" <= byte <= c"\r"


cdef inline size_t _character_size(uint8_t lead, size_t left) noexcept nogil:
    return min(left, <size_t>(1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)))


cdef inline uint8_t _kind(const uint8_t* character, size_t size) noexcept nogil:
    cdef uint32_t code = character[0] if size == 1 else character[0] & (0x7F >> size)
    cdef size_t i
    for i in range(1, size):
        code = code << 6 | character[i] & 0x3F
    code = min(code, <uint32_t>0x10FFFF)
    return kinds[code] or _classify(code)


cdef inline size_t _marker_size(const uint8_t* text, size_t at, size_t size) noexcept nogil:
    """The length of the <s>, </s> or <unk> that stands alone at `at`, or 0."""
    if text[at] != c"<" or (at and not _is_separator(text[at - 1])):
        return 0
    cdef size_t length = 1
    while length < 6 and at + length < size and not _is_separator(text[at + length]):
        length += 1
    cdef const char* marker = "<s>"
    if length == 4:
        marker = "</s>"
    elif length == 5:
        marker = "<unk>"
    return length if 3 <= length <= 5 and not memcmp(text + at, marker, length) else 0


def split_words(const uint8_t[::1] text):
    cdef size_t at = 0, written = 0, size = text.shape[0], length
    rewritten = np.empty(2 * size + 1, np.uint8)
    cdef uint8_t[::1] out = rewritten
    cdef uint8_t kind, previous = SPACE
    with nogil:
        while at < size:
            length, kind = 1, kinds[text[at]]
            if text[at] >= 0x80 or text[at] == c"<" or kind == UNSEEN:
                length = _marker_size(&text[0], at, size)
                if length:
                    kind = LETTER
                else:
                    length = _character_size(text[at], size - at)
                    kind = _kind(&text[at], length)
                if kind == MARK:
                    memcpy(&out[written], &text[at], length)
                    written, at = written + length, at + length
                    previous = LETTER if previous == SPACE else previous
                    continue
            out[written] = c" "
            written += (kind == PUNCTUATION) | (previous == PUNCTUATION)
            if kind == SPACE and not _is_separator(text[at]):
                out[written] = c" "
                written += 1
            elif length == 1:
                out[written] = text[at]
                written += 1
            else:
                memcpy(&out[written], &text[at], length)
                written += length
            at, previous = at + length, kind
    return rewritten[:written].tobytes()


def split_characters(const uint8_t[::1] text, bint starts_line=True):
    """Each run of spaces between two words of a line becomes one U+2581."""
    cdef size_t at = 0, written = 0, size = text.shape[0], length
    rewritten = np.empty(4 * size + 8, np.uint8)
    cdef uint8_t[::1] out = rewritten
    cdef bint after_word = not starts_line, after_space = False, is_boundary
    with nogil:
        while at < size:
            if text[at] == c"\n" or text[at] == c"\r":
                out[written] = text[at]
                written, at = written + 1, at + 1
                after_word = after_space = False
            elif _is_separator(text[at]):
                if not after_space:  # Kept, so that "\r \n" stays two lines.
                    out[written] = c" "
                    written += 1
                at, after_space = at + 1, True
            else:
                length = _marker_size(&text[0], at, size)
                is_boundary = length == 3 and not after_word or length == 4 and _ends_line(text, at + length)
                length = length or _character_size(text[at], size - at)
                if after_word and after_space and not is_boundary:
                    memcpy(&out[written - 1], b"\xe2\x96\x81 ", 4)
                    written += 3
                memcpy(&out[written], &text[at], length)
                out[written + length] = c" "
                written, at = written + length + 1, at + length
                after_word, after_space = not is_boundary, False
    return rewritten[:written].tobytes()


cdef bint _ends_line(const uint8_t[::1] text, Py_ssize_t at) noexcept nogil:
    while at < text.shape[0] and _is_separator(text[at]):
        if text[at] == c"\n" or text[at] == c"\r":
            return True
        at += 1
    return at == text.shape[0]
