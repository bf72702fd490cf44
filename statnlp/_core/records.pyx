"""Finding the documents in JSON Lines."""

from libc.stdint cimport int64_t, uint8_t
from libcpp.string cimport string
from libcpp.vector cimport vector

from collections import namedtuple

import numpy as np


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
