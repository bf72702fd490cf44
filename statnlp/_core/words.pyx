"""Words and their ids: vocabularies, scanning text, and framing sentences."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memchr, memcmp, memcpy
from libcpp.string cimport string

from statnlp._core.ints cimport prefetch

import numpy as np


# Lists of words, and the tables that turn text into their ids.


cdef enum:
    AHEAD = 24  # words between a prefetch and its use


cdef extern from "text/word_table.hpp" namespace "statnlp" nogil:
    cdef cppclass GrowingWordTable:
        GrowingWordTable() except +
        WordTable table
        void reserve(size_t count) except +
        void add_all(const WordList& words, uint32_t* ids) except +

    uint64_t load64(const void* bytes)
    void fill_slots(const WordList& words, WordSlot* slots, size_t slot_count)
    void find_words(const WordTable& table, const WordList& words, uint32_t* ids)


cdef extern from "text/word_sort.hpp" namespace "statnlp" nogil:
    void sort_words(const WordList& words, uint32_t* ids, size_t count) except +


cdef extern from "text/text_scan.hpp" namespace "statnlp" nogil:
    Scan scan_adding(
        GrowingWordTable& words, const uint8_t* text, size_t size, bint keep_vt_ff, uint32_t* ids,
        int64_t* line_ends,
    ) except +


class WordTooLong(ValueError):
    """Its argument is the position of the word in the text."""


cdef class Words:
    """Words as UTF-8, each followed by a line feed, and the offset of each."""

    def __init__(self, text, offsets=None):
        self.text = np.frombuffer(text, np.uint8)
        if offsets is None:
            offsets = np.concatenate(([0], np.flatnonzero(self.text == 10) + 1)).astype(np.uint64)
        self.offsets = offsets
        cdef const uint8_t[::1] text_view = self.text
        cdef const uint64_t[::1] offsets_view = offsets
        self.list.text, self.list.text_size = &text_view[0], text_view.shape[0]
        self.list.offsets, self.list.size = &offsets_view[0], offsets_view.shape[0] - 1

    def __len__(self):
        return self.list.size

    def __reduce__(self):
        return Words, (self.text, self.offsets)

    def word(self, size_t id):
        return self.text[self.offsets[id]:self.offsets[id + 1]].tobytes().removesuffix(b"\n")

    def hashes(self):
        hashes = np.empty(self.list.size, np.uint64)
        cdef uint64_t[::1] out = hashes
        cdef size_t i
        with nogil:
            for i in range(self.list.size):
                out[i] = self.list.key(i).hash()
        return hashes

    def take(self, const uint32_t[::1] ids):
        cdef Py_ssize_t i, count = ids.shape[0]
        offsets = np.zeros(count + 1, np.uint64)
        cdef uint64_t[::1] at = offsets
        with nogil:
            for i in range(count):
                prefetch(self.list.offsets + ids[min(i + AHEAD, count - 1)])
                at[i + 1] = at[i] + self.list.length(ids[i]) + 1
        text = np.empty(at[count], np.uint8)
        cdef uint8_t[::1] out = text
        with nogil:
            for i in range(count):
                prefetch(self.list.offsets + ids[min(i + 2 * AHEAD, count - 1)])
                prefetch(self.list.word(ids[min(i + AHEAD, count - 1)]))
                memcpy(&out[at[i]], self.list.word(ids[i]), at[i + 1] - at[i])
        return Words(text, offsets)

    def beyond_ascii(self):
        """The words that are not ASCII, one a line."""
        cdef string found
        cdef const uint8_t* text = self.list.text
        cdef size_t at = 0, start, size = self.list.text_size
        with nogil:
            while at < size:
                if size - at >= 8 and not load64(text + at) & 0x8080808080808080ULL:
                    at += 8
                elif text[at] < 0x80:
                    at += 1
                else:
                    start = at
                    while start and text[start - 1] != c"\n":
                        start -= 1
                    while at < size and text[at] != c"\n":
                        at += 1
                    found.append(<const char*>text + start, at - start).push_back(c"\n")
        return <bytes>found

    def is_sorted_from(self, size_t first):
        """Whether the words from `first` on are in strict byte order, and none of them is empty."""
        cdef size_t i, length
        cdef int order
        for i in range(first, self.list.size):
            length = self.list.length(i)
            if not length:
                return False
            if i > first:
                order = memcmp(self.list.word(i - 1), self.list.word(i), min(self.list.length(i - 1), length))
                if order > 0 or order == 0 and self.list.length(i - 1) >= length:
                    return False
        return True

    def sort(self, uint32_t[::1] ids):
        """Put `ids` in the byte order of their words."""
        with nogil:
            sort_words(self.list, &ids[0], ids.shape[0])


cdef class WordIndex:
    """A table from distinct words to their positions. `slots` is the stored form of one built before.

    An index that finds words in another way overrides the three C methods, and has no `words` or `slots`.
    """

    def __init__(self, Words words not None, slots=None):
        cdef uint64_t[::1] empty
        if slots is None:
            empty = slots = np.zeros(2 * (len(words) * 3 // 2 + 1), np.uint64)
            with nogil:
                fill_slots(words.list, <WordSlot*>&empty[0], empty.shape[0] // 2)
        cdef const uint64_t[::1] filled = slots
        self.words, self.slots = words, slots
        self.table.words = words.list
        self.table.slots, self.table.slot_count = <const WordSlot*>&filled[0], filled.shape[0] // 2

    def find(self, bytes word not None):
        """The word's id, or -1."""
        cdef uint32_t found = self.id_of(word, len(word))
        return -1 if found == NO_WORD else <int64_t>found

    def find_all(self, Words words not None):
        """Each word's id, or 2^32 - 1."""
        ids = np.empty(len(words), np.uint32)
        cdef uint32_t[::1] out = ids
        with nogil:
            self.ids_of(words.list, &out[0])
        return ids

    def scan(self, const uint8_t[::1] text):
        """The text's ids (0 where unknown), the words up to each line's end, and unknown non-ASCII words."""
        cdef uint32_t[::1] ids
        cdef int64_t[::1] line_ends
        cdef string non_ascii
        cdef Scan scan
        ids, line_ends = buffers = _scan_buffers(text)
        with nogil:
            self.scan_into(&text[0], text.shape[0], &ids[0], &line_ends[0], non_ascii, &scan)
        return *_trimmed(buffers, scan), <bytes>non_ascii

    cdef uint32_t id_of(self, const uint8_t* word, size_t length) noexcept nogil:
        return self.table.find(word, length)

    cdef void ids_of(self, const WordList& words, uint32_t* ids) noexcept nogil:
        find_words(self.table, words, ids)

    cdef int scan_into(
        self, const uint8_t* text, size_t size, uint32_t* ids, int64_t* line_ends, string& non_ascii,
        Scan* scan,
    ) except -1 nogil:
        scan[0] = scan_known(self.table, text, size, ids, line_ends, non_ascii)
        return 0


cdef class WordSet:
    """A table that gives each new word the next id. Use it from one thread at a time."""

    cdef GrowingWordTable* growing

    def __cinit__(self, size_t expected=0):
        self.growing = new GrowingWordTable()
        self.growing.reserve(expected)

    def __dealloc__(self):
        del self.growing

    def __len__(self):
        return self.growing.table.words.size

    @property
    def text_size(self):
        return self.growing.table.words.text_size

    def add(self, Words words not None):
        ids = np.empty(len(words), np.uint32)
        cdef uint32_t[::1] out = ids
        with nogil:
            self.growing.add_all(words.list, &out[0])
        return ids

    def scan(self, const uint8_t[::1] text, bint keep_vt_ff=False):
        """The text's ids, and the number of words up to each line's end."""
        cdef uint32_t[::1] ids
        cdef int64_t[::1] line_ends
        cdef Scan scan
        ids, line_ends = buffers = _scan_buffers(text)
        with nogil:
            scan = scan_adding(self.growing[0], &text[0], text.shape[0], keep_vt_ff, &ids[0], &line_ends[0])
        return _trimmed(buffers, scan)

    def words(self):
        cdef const WordList* held = &self.growing.table.words
        cdef uint8_t[::1] text
        cdef uint64_t[::1] offsets
        text, offsets = copies = np.empty(held.text_size, np.uint8), np.empty(held.size + 1, np.uint64)
        with nogil:
            if held.size:
                memcpy(&text[0], held.text, held.text_size)
            memcpy(&offsets[0], held.offsets, 8 * (held.size + 1))
        return Words(*copies)

    def release(self):
        """The words, leaving the set empty."""
        words = self.words()
        cdef GrowingWordTable* full = self.growing
        self.growing = new GrowingWordTable()
        with nogil:
            del full
        return words


cdef tuple _scan_buffers(const uint8_t[::1] text):
    cdef size_t lines
    with nogil:
        lines = line_end_count(&text[0], text.shape[0]) + 1
    return np.empty(text.shape[0] // 2 + 1, np.uint32), np.empty(lines, np.int64)


cdef tuple _trimmed(tuple buffers, const Scan& scan):
    if scan.word_too_long:
        raise WordTooLong(scan.fault)
    return buffers[0][:scan.words], buffers[1][:scan.lines]


# Lines: counting them, packing strings into them, and framing their words as sentences.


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
