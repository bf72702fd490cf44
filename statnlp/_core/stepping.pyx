# cython: binding=False
"""Scoring one word at a time: as KenLM's Python module and `query` do, from tokens, and through lattices."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport strlen
from libcpp.string cimport string
from libcpp.vector cimport vector

from statnlp._core.trie cimport MAX_ORDER, ModelView, Step, Suffixes
from statnlp._core.words cimport BOS, EOS, NO_WORD, UNK, frame_sentence, WordIndex

from collections.abc import Iterable, Mapping
from numbers import Integral

from statnlp.errors import InputError


# Scoring one word at a time, under the names and rules of KenLM's Python module.


cdef extern from "<string.h>" nogil:
    size_t strnlen(const char* text, size_t most)


cdef class State:
    """The words that a model needs to score the next one. Equal states give equal scores from there on."""

    cdef Suffixes context

    def __richcmp__(self, other, int operator):
        if not isinstance(other, State):
            return NotImplemented
        cdef Suffixes* a = &self.context
        cdef Suffixes* b = &(<State>other).context
        cdef int sign = a.length - b.length or (a.longest() > b.longest()) - (a.longest() < b.longest())
        return (sign < 0, sign <= 0, sign == 0, sign != 0, sign > 0, sign >= 0)[operator]

    def __hash__(self):
        return <Py_ssize_t>((self.context.longest() + 1) * 0x9E3779B97F4A7C15ULL >> 8) + self.context.length

    def __copy__(self):
        cdef State copy = State.__new__(State)
        copy.context = self.context
        return copy

    def __deepcopy__(self, memo=None):
        return self.__copy__()

    def __reduce__(self):
        return State, (), [self.context.nodes[k] for k in range(self.context.length)]

    def __setstate__(self, list nodes not None):
        for k, node in enumerate(nodes[:MAX_ORDER - 1]):
            self.context.nodes[k] = node
        self.context.length = min(len(nodes), MAX_ORDER - 1)


cdef class FullScoreReturn:
    """A word's log probability, the order of the n-gram that matched, and whether the word is unknown."""

    cdef readonly float log_prob
    cdef readonly int ngram_length
    cdef readonly bint oov

    def __init__(self, log_prob, ngram_length, oov):
        self.log_prob, self.ngram_length, self.oov = log_prob, ngram_length, oov

    def __repr__(self):
        return f"FullScoreReturn({self.log_prob!r}, {self.ngram_length!r}, {self.oov!r})"


cdef class Stepper:
    """`keeps_unk`: an unknown word stays in the state, as it does in KenLM where a file has no <unk>."""

    cdef ModelView model
    cdef WordIndex index
    cdef bint keeps_unk

    def __init__(self, ModelView model not None, WordIndex index not None, bint keeps_unk):
        self.model, self.index, self.keeps_unk = model, index, keeps_unk and model.order > 1

    @property
    def order(self):
        self._check_loaded()
        return self.model.order

    def __contains__(self, word):
        return self._id(_utf8(word)) != UNK

    def BeginSentenceWrite(self, State state not None):
        """Set the state to the start of a sentence."""
        self._start(state.context, True)

    def NullContextWrite(self, State state not None):
        """Set the state to no context at all."""
        self._start(state.context, False)

    def BaseScore(self, State in_state not None, word, State out_state not None):
        """log10 P(word | in_state). `out_state` becomes the state after the word."""
        cdef uint32_t id = self._id(_utf8(word))
        return self._step(in_state.context, id, out_state.context).logprob

    def BaseFullScore(self, State in_state not None, word, State out_state not None):
        """`BaseScore`, as a FullScoreReturn."""
        cdef uint32_t id = self._id(_utf8(word))
        cdef Step taken = self._step(in_state.context, id, out_state.context)
        cdef FullScoreReturn result = FullScoreReturn.__new__(FullScoreReturn)
        result.log_prob, result.ngram_length, result.oov = taken.logprob, taken.order, id == UNK
        return result

    def score(self, sentence, bint bos=True, bint eos=True):
        """The log10 probability of a sentence: after <s> if `bos`, and followed by </s> if `eos`."""
        cdef Py_ssize_t size, start, stop = 0
        cdef const char* text = _utf8(sentence, &size)
        cdef vector[uint32_t] ids
        if bos and eos:
            size = strlen(text)  # KenLM takes this sentence as a C string.
        ids.reserve(size // 4 + 2)
        if bos:
            ids.push_back(BOS)
        while _next_word(text, size, &start, &stop):
            ids.push_back(self._id(text + start, stop - start))
        if eos:
            ids.push_back(EOS)
        self._check_loaded()
        return self.model.sum_steps(ids.data(), bos, ids.size())

    def full_scores(self, sentence, bint bos=True, bint eos=True):
        """For each word, and </s> if `eos`: (log10 probability, order matched, whether it is unknown)."""
        cdef Py_ssize_t size, start, stop = 0
        cdef const char* text = _utf8(sentence, &size)
        cdef Suffixes context
        cdef Step taken
        cdef uint32_t id
        self._start(context, bos)
        while _next_word(text, size, &start, &stop):
            id = self._id(text + start, stop - start)
            taken = self._step(context, id, context)
            yield taken.logprob, taken.order, id == UNK
        if eos:
            taken = self._step(context, EOS, context)
            yield taken.logprob, taken.order, False

    def perplexity(self, sentence):
        """The perplexity of one sentence, over its words and </s>."""
        cdef Py_ssize_t size, start, stop = 0, tokens = 1
        cdef const char* text = _utf8(sentence, &size)
        while _next_word(text, size, &start, &stop):
            tokens += 1
        return 10.0 ** (-self.score(sentence) / tokens)

    cdef inline Step _step(self, const Suffixes& before, uint32_t id, Suffixes& after) noexcept:
        cdef Step taken = self.model.step(before, id, after)
        if self.keeps_unk and id == UNK:
            after.length = max(after.length, 1)
        return taken

    cdef inline int _check_loaded(self) except -1:
        if self.model is None:
            raise TypeError("this model was never loaded; a subclass must call Model.__init__")
        return 0

    cdef inline int _start(self, Suffixes& context, bint bos) except -1:
        self._check_loaded()
        self.model.start(context, bos)
        return 0

    cdef inline uint32_t _id(self, const char* word, Py_ssize_t most=PY_SSIZE_T_MAX) except? 0xFFFFFFFF:
        """As in KenLM, a word ends at a NUL."""
        self._check_loaded()
        cdef uint32_t id = self.index.id_of(<const uint8_t*>word, strnlen(word, most))
        return UNK if id == NO_WORD else id


cdef inline const char* _utf8(text, Py_ssize_t* size=NULL) except NULL:
    """The bytes of a str or bytes, which live as long as it does."""
    if isinstance(text, str):
        return PyUnicode_AsUTF8AndSize(text, size)
    if not isinstance(text, bytes):
        raise TypeError(f"text must be str or bytes, not {type(text).__name__}")
    if size:
        size[0] = len(<bytes>text)
    return <bytes>text


cdef inline bint _is_space(char byte) noexcept:
    return byte == b" " or b"\t" <= byte <= b"\r"


cdef inline bint _next_word(const char* text, Py_ssize_t size, Py_ssize_t* start, Py_ssize_t* stop) noexcept:
    """Move [start, stop) on to the next word, if there is one."""
    cdef Py_ssize_t at = stop[0]
    while at < size and _is_space(text[at]):
        at += 1
    start[0] = at
    while at < size and not _is_space(text[at]):
        at += 1
    stop[0] = at
    return at > start[0]


# The work of KenLM's query program, for any back-off model.


cdef extern from "kenlm/query_text.hpp" namespace "statnlp::kenlm" nogil:
    cdef cppclass QueryText:
        void add(const char* text, size_t size) except +
        void add_integer(int64_t value) except +
        void add_float(float value) except +
        string finish() except +


cdef class Query:
    """Scores text in pieces that are cut at white space. `shown_ids` has the id to print for each word."""

    cdef ModelView model
    cdef WordIndex index
    cdef const uint32_t[::1] shown_ids
    cdef bint has_markers, shows_words, shows_sentences
    cdef Suffixes state
    cdef float line_total
    cdef int64_t line_oovs
    cdef readonly double total, oov_total
    cdef readonly int64_t tokens, oovs, line_tokens

    def __init__(
        self, ModelView model not None, WordIndex index not None, const uint32_t[::1] shown_ids,
        bint has_markers, bint shows_words, bint shows_sentences,
    ):
        self.model, self.index, self.shown_ids = model, index, shown_ids
        self.has_markers, self.shows_words, self.shows_sentences = has_markers, shows_words, shows_sentences
        model.start(self.state, has_markers)

    def feed(self, bytes piece not None):
        """What to print for the next piece."""
        cdef const char* text = piece
        cdef size_t at, start = 0, size = len(piece)
        cdef uint32_t id
        cdef QueryText out
        for at in range(size + 1):
            if at < size and not (text[at] == b" " or b"\t" <= text[at] <= b"\r"):
                continue
            if at > start:
                id = self.index.id_of(<const uint8_t*>text + start, at - start)
                self._word(out, UNK if id == NO_WORD else id, text + start, at - start)
            if at < size and text[at] == b"\n":
                self._end_line(out)
            start = at + 1
        return out.finish()

    cdef int _word(self, QueryText& out, uint32_t id, const char* word, size_t length) except -1:
        cdef Step taken = self.model.step(self.state, id, self.state)
        self.line_total += taken.logprob
        self.tokens += 1
        self.line_tokens += 1
        if id == UNK:
            self.line_oovs += 1
            self.oov_total += taken.logprob
        if self.shows_words:
            out.add(word, length)
            out.add("=", 1)
            out.add_integer(self.shown_ids[id])
            out.add(" ", 1)
            out.add_integer(taken.order)
            out.add(" ", 1)
            out.add_float(taken.logprob)
            out.add("\t", 1)
        return 0

    cdef int _end_line(self, QueryText& out) except -1:
        if self.has_markers:
            self._word(out, EOS, "</s>", 4)
        if self.shows_sentences:
            out.add("Total: ", 7)
            out.add_float(self.line_total)
            out.add(" OOV: ", 6)
            out.add_integer(self.line_oovs)
            out.add("\n", 1)
        self.total += self.line_total
        self.oovs += self.line_oovs
        self.line_total = self.line_oovs = self.line_tokens = 0
        self.model.start(self.state, self.has_markers)
        return 0


include "tokens.pxi"
