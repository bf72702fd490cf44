"""Text in and out: the built-in tokenizers, JSON records, rows of scores, and text counts."""

from libc.math cimport pow
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.stdio cimport snprintf
from libc.string cimport memchr, memcmp, memcpy
from libcpp.string cimport string
from libcpp.vector cimport vector

from statnlp._core.ints cimport as_ints, Ints
from statnlp._core.trie cimport MAX_ORDER
from statnlp._core.words cimport BOS, WordList, Words

import numpy as np
import unicodedata
from collections import namedtuple


cdef extern from "text/utf8.hpp" nogil:
    size_t find_unreadable "statnlp::first_unreadable"(const uint8_t* text, size_t size)


def first_unreadable(const uint8_t[::1] text):
    """The position of the first NUL or of the first byte that is not UTF-8; otherwise the text's length."""
    cdef size_t position
    with nogil:
        position = find_unreadable(&text[0], text.shape[0])
    return position


def has_leading_bom(const uint8_t[::1] text):
    """Whether any line starts with a BOM."""
    cdef const uint8_t* start = &text[0]
    cdef const uint8_t* end = start + text.shape[0]
    cdef const uint8_t* at = start
    cdef bint found = False
    with nogil:
        while not found and end - at >= 3 and (at := <const uint8_t*>memchr(at, 0xEF, end - at - 2)) != NULL:
            found = at[1] == 0xBB and at[2] == 0xBF and (at == start or (at - 1)[0] in b"\r\n")
            at += 1
    return found


# The `words` and `chars` tokenizers. Each rewrites valid UTF-8 with spaces between its tokens.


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


# Finding the documents in JSON Lines.


cdef extern from "text/json_records.hpp" namespace "statnlp" nogil:
    cdef struct RecordPlace:
        int64_t line, start, end

    cdef cppclass RecordReader:
        string documents
        vector[RecordPlace] records
        int64_t malformed, reserved_line, reserved_key
        RecordPlace first_malformed
        void read(
            const uint8_t* text, size_t size, const string& field, const vector[string]& path,
            const vector[string]& reserved, bint replace, bint limited,
        ) except +


_DEEPEST_FIELD = 100  # The reader recurses once for each dot.
_PLACE = np.dtype([(name, np.int64) for name in ("line", "start", "brace", "end", "text_end")])

Records = namedtuple("Records", "documents places malformed first_malformed first_reserved")


def read_records(
    const uint8_t[::1] text, string field, vector[string] reserved, bint replace, bint limited=False
):
    """Check every line that is not blank, and decode the string `field` of those that are sound.

    With `limited`, an integer or a nesting that is too much for Python's parser makes a record malformed.
    """
    cdef RecordReader reader
    cdef vector[string] path = (<bytes>field).split(b".", _DEEPEST_FIELD)
    with nogil:
        reader.read(&text[0], text.shape[0], field, path, reserved, replace, limited)
    cdef size_t size = reader.records.size() * sizeof(RecordPlace)
    places = np.frombuffer((<const char*>reader.records.data())[:size] if size else b"", _PLACE)
    cdef RecordPlace fault = reader.first_malformed
    return Records(
        <bytes>reader.documents,
        places,
        reader.malformed,
        (fault.line, fault.start, fault.end),
        None if reader.reserved_line < 0 else (reader.reserved_line, reserved[reader.reserved_key]),
    )


cdef class ArrayLines:
    """Turns one JSON array, a read at a time, into a line for each item. `read_records` checks the items."""

    cdef int64_t depth
    cdef bint in_string, is_escaped
    cdef readonly bint is_closed, has_extra_data

    def feed(self, const uint8_t[::1] text):
        cdef string lines
        cdef uint8_t byte
        cdef Py_ssize_t i
        lines.reserve(text.shape[0])
        with nogil:
            for i in range(text.shape[0]):
                byte = text[i]
                if self.in_string:
                    self.in_string = self.is_escaped or byte != c'"'
                    self.is_escaped = not self.is_escaped and byte == c"\\"
                    if byte == c"\n" or byte == c"\r":
                        byte = c"\t"  # as wrong in a string, but no end of a line
                elif byte == c" " or byte == c"\t" or byte == c"\n" or byte == c"\r":
                    if self.depth < 2:
                        continue
                    byte = c" "
                elif self.is_closed:
                    self.has_extra_data = True
                    break
                elif byte == c'"':
                    self.in_string = True
                elif byte == c"[" or byte == c"{":
                    self.depth += 1
                    if self.depth == 1:
                        continue
                elif byte == c"]" or byte == c"}":
                    self.depth -= 1
                    if self.depth == 0:
                        self.is_closed, byte = True, c"\n"
                elif byte == c"," and self.depth == 1:
                    byte = c"\n"
                lines.push_back(byte)
        return <bytes>lines


# Writing columns as rows of text.


cdef extern from "text/row_text.hpp" namespace "statnlp" nogil:
    cdef enum class CellKind:
        integer, real, truth, text, json_string, csv_cell, tsv_cell

    cdef cppclass RowColumn:
        string before
        CellKind kind
        const void* values
        const char* text

    void append_rows(
        string& out, const vector[RowColumn]& columns, size_t rows, const string& row_end, bint as_json
    ) except +


class Texts:
    """A column whose cells are slices of `text`. Unless `quoted`, they are written as they are."""

    def __init__(self, text, starts, ends, quoted=False):
        self.text, self.quoted = bytes(text), quoted
        self.spans = np.stack((starts, ends), axis=1).astype(np.int64, copy=False)
        if len(starts) and (starts.min() < 0 or ends.max() > len(self.text) or (starts > ends).any()):
            raise ValueError("a cell lies outside its text")

    def __len__(self):
        return len(self.spans)


def format_rows(list columns not None, string row_end, bint as_json, bint as_csv=False):
    """`columns` pairs the bytes that stand before each cell with an array of numbers, or with `Texts`.

    Quoted text becomes a JSON string, or else a cell of CSV or of TSV.
    """
    cdef CellKind in_table = CellKind.csv_cell if as_csv else CellKind.tsv_cell
    cdef CellKind quoted = CellKind.json_string if as_json else in_table
    cdef vector[RowColumn] described = vector[RowColumn](len(columns))
    cdef const uint8_t[::1] raw
    cdef Py_ssize_t at, rows = min([len(cells) for _, cells in columns])
    cdef string out
    arrays = []
    for at in range(len(columns)):
        described[at].before, cells = columns[at]
        if isinstance(cells, Texts):
            described[at].kind = quoted if cells.quoted else CellKind.text
            described[at].text = <bytes>cells.text
            cells, dtype = cells.spans.ravel(), np.int64
        elif cells.dtype.kind == "f":
            described[at].kind, dtype = CellKind.real, np.float64
        elif cells.dtype.kind == "b":
            described[at].kind, dtype = CellKind.truth, np.uint8
        else:
            described[at].kind, dtype = CellKind.integer, np.int64
        raw = held = np.ascontiguousarray(cells, dtype).view(np.uint8)
        arrays.append(held)
        described[at].values = &raw[0]
    with nogil:
        append_rows(out, described, rows, row_end, as_json)
    return <bytes>out


# A line of text for each scored token, laid out as by SRILM's `ngram -debug 2`.


def token_lines(
    Words words not None,
    const uint32_t[::1] tokens,  # (tokens,)
    const int64_t[::1] bounds,  # (sentences + 1,): each starts with <s>, or a token for no context
    const float[::1] logprobs,  # (tokens,)
    const uint8_t[::1] orders,  # (tokens,): 0 for a word that is out of the vocabulary
    const double[::1] sums,  # (tokens,): of all words' probabilities in that place; or empty
):
    """The lines of each sentence, as a list of bytes."""
    cdef vector[string] sentences
    cdef string text
    cdef char numbers[96]
    cdef Py_ssize_t sentence, i
    cdef bint is_first
    with nogil:
        for sentence in range(bounds.shape[0] - 1):
            for i in range(bounds[sentence] + 1, bounds[sentence + 1]):
                is_first = i - 1 == bounds[sentence]
                text.append(b"\tp( ")
                text.append(<const char*>words.list.word(tokens[i]), words.list.length(tokens[i]))
                text.append(b" | ")
                if not is_first or tokens[i - 1] == BOS:
                    text.append(<const char*>words.list.word(tokens[i - 1]), words.list.length(tokens[i - 1]))
                text.append(b" ...", 1 if is_first else 4)
                if orders[i]:
                    snprintf(numbers, sizeof(numbers), ") \t= [%dgram]", orders[i])
                    text.append(<const char*>numbers)
                else:
                    text.append(b") \t= [OOV]")
                snprintf(numbers, sizeof(numbers), " %.7g [ %.7g ]", pow(10, logprobs[i]), logprobs[i])
                text.append(<const char*>numbers)
                if sums.shape[0]:
                    snprintf(numbers, sizeof(numbers), " / %.7g", sums[i])
                    text.append(<const char*>numbers)
                text.append(b"\n")
            sentences.push_back(text)
            text.clear()
    return sentences


# Reading and writing counts as text.


cdef extern from "counting/text_counts.hpp" namespace "statnlp" nogil:
    cdef struct CountSums:
        pass

    cdef struct CountLines:
        WordList tokens
        const uint32_t* ids
        const int64_t* ends
        size_t size

    cdef struct CountSlice:
        const uint32_t* words
        Ints counts
        const uint32_t* children
        bint is_written

    cdef cppclass CountWriter:
        WordList words
        const uint32_t* marker_places
        bint with_unseen
        uint64_t least_count
        vector[CountSlice] slices
        string history, text
        void write_siblings(size_t depth, size_t first, size_t last) except +

    int check_count_lines "(int)statnlp::check_count_lines"(
        CountLines lines, size_t order, size_t max_order, uint64_t key, uint64_t* counts, CountSums* sums,
        size_t& line,
    ) except +
    size_t gather_leaves(
        CountLines lines, size_t width, bint keeps_all, uint64_t* counts, uint32_t* rows,
        vector[uint32_t]& used,
    ) except +

_FAULTS = (None, "count", "no words", "too long", "marker")


class BadLine(ValueError):
    """Its arguments are what is wrong, and the line, counted from 0."""


def parse_counts(
    Words tokens not None,  # IN: the block's distinct tokens, the markers first
    const uint32_t[::1] ids,  # IN (n_tokens,)
    const int64_t[::1] line_ends,  # IN (n_lines,)
    size_t order,  # longer n-grams are checked, and left out
    uint64_t key,  # of the hashes
    bint keeps_all,  # whether every n-gram gets a row
):
    """The words in use; rows of their positions, with counts (see `gather_leaves`); and the five `CountSums`
    of each length up to the longest.
    """
    cdef CountLines lines
    lines.tokens, lines.ids, lines.ends, lines.size = tokens.list, &ids[0], &line_ends[0], line_ends.shape[0]
    counts = np.empty(lines.size, np.uint64)
    cdef uint64_t[::1] count_of = counts
    cdef vector[CountSums] sums = vector[CountSums](MAX_ORDER)
    cdef size_t line = 0, width, size
    cdef int fault
    with nogil:
        fault = check_count_lines(lines, order, MAX_ORDER, key, &count_of[0], sums.data(), line)
    if fault:
        raise BadLine(_FAULTS[fault], line)
    packed = (<const char*>sums.data())[:MAX_ORDER * sizeof(CountSums)]
    numbers = [int.from_bytes(packed[at:at + 16], "little") for at in range(0, len(packed), 16)]
    values = np.array(numbers, object).reshape(MAX_ORDER, -1)
    width = np.flatnonzero(values[:, 0]).max(initial=0) + 1
    rows = np.empty(np.count_nonzero(counts) * width, np.uint32)
    cdef uint32_t[::1] out = rows
    cdef vector[uint32_t] used
    with nogil:
        size = gather_leaves(lines, width, keeps_all, &count_of[0], &out[0], used)
    words = tokens.take(np.frombuffer((<const char*>used.data())[:4 * used.size()], np.uint32))
    return words, rows[:size * width], counts[:size], values[:width].tolist()


def count_text(
    Words words not None,  # IN: the vocabulary
    const uint32_t[::1] marker_places,  # IN (3,): the id of the first other word that sorts after each marker
    bytes history,  # the words before those of the first slice, each followed by a space
    list slices,  # IN: for each level down, (words (n,), counts (n,), children (n + 1,), whether to write it)
    bint with_unseen,  # whether words with a count of 0 get a line
    uint64_t least_count,  # of any other n-gram that gets one
):
    """The lines of some siblings and their extensions."""
    cdef CountWriter writer
    cdef CountSlice level
    cdef const uint32_t[::1] ids, children
    writer.words, writer.marker_places = words.list, &marker_places[0]
    writer.history, writer.with_unseen, writer.least_count = history, with_unseen, least_count
    for ids, counts, children, is_written in slices:
        level.words, level.counts, level.children = &ids[0], as_ints(counts), &children[0]
        level.is_written = is_written
        writer.slices.push_back(level)
    with nogil:
        writer.write_siblings(0, 0, writer.slices[0].counts.size)
    return np.frombuffer(<bytes>writer.text, np.uint8)
