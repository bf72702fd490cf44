"""Back-off models as the kernels see them, the plain trie, and scoring, predicting and sampling with them."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memchr, memcmp
from libcpp.string cimport string
from libcpp.vector cimport vector

from statnlp._core.ints cimport as_ints, Ints
from statnlp._core.words cimport (
    BOS, EOS, NO_WORD, UNK, frame_sentence, line_end_count, Scan, scan_known, WordIndex, WordList, Words,
    WordSlot,
)

import numpy as np


# What the kernels ask of a back-off model, whatever its layout.


cdef class ModelView:
    """A layout sets `order` and `word_count`, and overrides `score_into` and `step`.

    Every word that it is given is below `word_count`. Its arrays may come from a damaged file.
    """

    def score(self, const uint32_t[::1] tokens):
        """Each token's log probability after those before it, back to the last <s>, and the order matched."""
        if tokens.shape[0] and np.max(tokens) >= self.word_count:
            raise ValueError("a token is outside the vocabulary")
        cdef double[::1] logprobs
        cdef uint8_t[::1] orders
        logprobs, orders = result = np.empty(tokens.shape[0]), np.empty(tokens.shape[0], np.uint8)
        with nogil:
            self.score_into(&tokens[0], tokens.shape[0], &logprobs[0], &orders[0])
        return result

    cdef void score_into(
        self,
        const uint32_t* tokens,  # (count,) in
        size_t count,
        double* logprobs,        # (count,) out; what <s> gets means nothing
        uint8_t* orders,         # (count,) out
    ) noexcept nogil:
        pass

    cdef void start(self, Suffixes& state, bint bos) noexcept nogil:
        """Set the state to the start of a sentence, or to no context at all."""
        state.length = self.order > 1 and bos
        state.nodes[0] = BOS

    cdef Step step(self, const Suffixes& before, uint32_t word, Suffixes& after) noexcept nogil:
        """Score one word, summing in float as KenLM does. `after` may be `before`."""
        pass

    cdef float sum_steps(self, const uint32_t* words, size_t first, size_t count) noexcept nogil:
        """The sum of the steps over words[first:count]. `first` is 1 if they start with <s>, or else 0."""
        cdef Suffixes state
        cdef float total = 0
        cdef size_t at
        self.start(state, first)
        for at in range(first, count):
            total += self.step(state, words[at], state).logprob
        return total


# The trie's arrays as the kernels see them, and batched look-ups in them.


cdef extern from "trie/scoring.hpp" namespace "statnlp" nogil:
    void score_tokens(
        const Trie& trie, const Table* bigram_index, const uint32_t* tokens, size_t count, double* logprobs,
        uint8_t* orders,
    )


cdef extern from "hashed/building.hpp" namespace "statnlp::hashed" nogil:
    bint index_bigrams(const Level& bigrams, const Addressing& addressing, void* lines) except +


cdef extern from "text/word_table.hpp" namespace "statnlp" nogil:
    void fill_slots(const WordList& words, WordSlot* slots, size_t slot_count, const uint32_t* ids)


cdef extern from "trie/stepping.hpp" namespace "statnlp" nogil:
    Step step(const Trie& trie, const Suffixes& before, uint32_t word, Suffixes& after)
    float sum_steps(const Trie& trie, const uint32_t* words, size_t first, size_t count)


cdef class LevelView:
    """One order's n-grams. `tiers` is their words, then every 16th word, every 256th, and so on."""

    def __init__(self, offsets, tiers):
        cdef const uint32_t[::1] words
        self.arrays = offsets, tuple(tiers)
        self.level.offsets = as_ints(offsets)
        self.level.size, self.level.tier_count = len(tiers[0]), min(len(tiers), MAX_TIERS)
        for tier in range(self.level.tier_count):
            words = tiers[tier]
            if <uint64_t>words.shape[0] != (self.level.size + (1ULL << 4 * tier) - 1) >> 4 * tier:
                raise ValueError("a tier has the wrong size")
            self.level.tiers[tier], self.level.tier_sizes[tier] = &words[0], words.shape[0]

    def find(
        self,
        histories,  # (look-ups,)
        const uint32_t[::1] words,  # (look-ups,)
        dtype,
    ):
        """The node of each word after its history, or the largest value of `dtype`."""
        nodes = np.empty(min(len(histories), words.shape[0]), dtype)
        cdef Ints asked = as_ints(histories), found = as_ints(nodes)
        with nogil:
            find_children(self.level, asked, &words[0], found)
        return nodes


cdef class TrieView(ModelView):
    """A back-off model: for each order, (LevelView, logprob, backoff). The top order's backoff is unused."""

    def __init__(self, levels):
        cdef LevelView view
        cdef const float[::1] logprob, backoff
        cdef int depth
        self.arrays = tuple(levels)
        self.trie.order = min(len(levels), MAX_ORDER)
        for depth in range(self.trie.order):
            view, logprob, backoff = levels[depth]
            self.trie.levels[depth] = view.level
            self.trie.levels[depth].size = logprob.shape[0]
            self.trie.levels[depth].logprob, self.trie.levels[depth].backoff = &logprob[0], &backoff[0]
        self.order, self.word_count = self.trie.order, self.trie.levels[0].size

    def with_bigram_index(self):
        """A view that finds the bigrams of a batch in a hash table, at 12 bytes each; or else this one."""
        cdef uint64_t size = self.trie.levels[1].size, homes = size * 4 // 21 + 1  # seven to a line, 3/4 full
        if self.order < 2 or size >> 31 or homes < Addressing.least_homes(self.word_count, self.word_count):
            return self
        cdef _IndexedTrieView indexed = _IndexedTrieView(self.arrays)
        cdef Addressing addressing = Addressing(homes, self.word_count)
        cdef bint fits
        indexed.lines = empty_lines(Addressing.line_count(homes))
        indexed.bigrams = Table(addressing, &indexed.lines[0])
        with nogil:
            fits = index_bigrams(self.trie.levels[1], addressing, &indexed.lines[0])
        return indexed if fits else self

    cdef void score_into(
        self, const uint32_t* tokens, size_t count, double* logprobs, uint8_t* orders
    ) noexcept nogil:
        score_tokens(self.trie, NULL, tokens, count, logprobs, orders)

    cdef Step step(self, const Suffixes& before, uint32_t word, Suffixes& after) noexcept nogil:
        return step(self.trie, before, word, after)

    cdef float sum_steps(self, const uint32_t* words, size_t first, size_t count) noexcept nogil:
        return sum_steps(self.trie, words, first, count)


cdef class _IndexedTrieView(TrieView):
    cdef uint8_t[::1] lines
    cdef Table bigrams

    cdef void score_into(
        self, const uint32_t* tokens, size_t count, double* logprobs, uint8_t* orders
    ) noexcept nogil:
        score_tokens(self.trie, &self.bigrams, tokens, count, logprobs, orders)


cdef object empty_lines(size_t count):
    """The bytes of `count` whole cache lines."""
    room = np.empty(64 * count + 63, np.uint8)
    return room[-room.ctypes.data % 64:][:64 * count]


def slot_bytes(size_t word_count):
    """The size of the slots that `index_by_frequency` makes."""
    return sizeof(WordSlot) * (word_count * 3 // 2 + 1)


def index_by_frequency(Words words not None, logprobs):
    """An index that is filled from the likeliest word down, so that most tokens lie in their home slots."""
    offsets = words.offsets
    is_sound = offsets.max() <= len(words.text) and (offsets[1:] > offsets[:len(words)]).all()
    if not is_sound or len(logprobs) != len(words):
        raise ValueError("the words are malformed")
    # The bits of a negative float rise as it falls. Below them goes the id, which settles ties.
    keys = np.arange(len(words), dtype=np.uint64)
    np.minimum(np.asarray(logprobs), np.float32(-1e-30), out=keys.view(np.float32)[1::2])
    keys.sort()
    cdef const uint32_t[::1] ids = keys.astype(np.uint32)
    del keys
    slots = np.zeros(slot_bytes(len(words)) // 8, np.uint64)
    cdef uint64_t[::1] empty = slots
    with nogil:
        fill_slots(words.list, <WordSlot*>&empty[0], empty.shape[0] // 2, &ids[0])
    return WordIndex(words, slots)


def spread(values, offsets):
    """Each history's value, repeated for each of its n-grams. The values are of 4 or 8 bytes."""
    cdef Ints bounds = as_ints(offsets)
    cdef uint64_t base = bounds[0], size = bounds[bounds.size - 1] - base, history, i
    unsigned = values.view(f"u{values.itemsize}")
    repeated = np.zeros(size + 1, unsigned.dtype)
    cdef Ints source = as_ints(unsigned), out = as_ints(repeated)
    with nogil:
        # Mark where each history starts and carry the marks forward: no branch depends on a history's size.
        for history in range(min(source.size, bounds.size - 1)):
            out.set(min(bounds[history] - base, size), history)
        history = 0
        for i in range(size):
            history = max(history, out[i])
            out.set(i, source[history])
    return repeated[:size].view(values.dtype)


def spell(
    const uint32_t[::1] words,  # (nodes,)
    const uint32_t[::1] history_of,  # (nodes,)
    uint32_t[::1] nodes,  # (ngrams,) in and out
    uint32_t[:] column,  # (ngrams,) out
):
    """Put each node's word in `column`, and replace the node by its history."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(nodes.shape[0]):
            column[i] = words[nodes[i]]
            nodes[i] = history_of[nodes[i]]


def is_well_formed(
    offsets,  # (histories + 1,)
    const uint32_t[::1] words,  # (ngrams,)
    uint64_t word_count,
):
    """Whether the offsets rise and span the words, and each history's words rise and are in range."""
    cdef Ints bounds = as_ints(offsets)
    cdef uint64_t base = bounds[0], size = words.shape[0], history, i, falls = 0, at
    cdef bint faulty = bounds[bounds.size - 1] - base != size
    with nogil:
        for i in range(size):
            faulty |= words[i] >= word_count
        for i in range(1, size):
            falls += words[i] <= words[i - 1]
        for history in range(1, bounds.size):
            faulty |= bounds[history] < bounds[history - 1]
            at = bounds[history] - base
            if 0 < at < size:
                falls -= (bounds[history] != bounds[history - 1]) & (words[at] <= words[at - 1])
    return not faulty and not falls


# Scoring text: one sentence with little overhead, and the totals of a block of lines.


cdef enum:
    QUICK_BYTES = 4096  # the longest sentence or context that is read on the stack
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


# The distribution of the next word, and sentences drawn from it.


cdef extern from "trie/sampling.hpp" namespace "statnlp" nogil:
    const int64_t widest_lanes

    cdef cppclass Context:
        void reset(const Trie& trie, size_t word_count)
        void push(uint32_t word)
        void extend(const uint32_t* words, size_t size)
        void probabilities(const double* unigrams, double* values)

    cdef cppclass Random:
        void start(uint64_t key, uint64_t stream)

    cdef cppclass WordSampler "statnlp::Sampler":
        void configure(double temperature, bint allow_unk, uint64_t top_k, double top_p)
        uint32_t draw(const Context& context, Random& random) except +

    void unigram_probabilities(const Trie& trie, size_t word_count, double* values)


cdef enum:
    DRAWS_PER_SIGNAL_CHECK = 1024


cdef class Predictor:
    cdef TrieView model
    cdef WordIndex index
    cdef size_t word_count
    cdef vector[double] unigrams

    def __init__(self, TrieView model not None, WordIndex index not None):
        self.model, self.index, self.word_count = model, index, len(index.words)
        self.unigrams.resize(self.word_count + widest_lanes)
        unigram_probabilities(model.trie, self.word_count, self.unigrams.data())

    def fill(self, const uint32_t[::1] context, double[::1] row):
        """Write the probability of every word after some ids from this model's index."""
        self._fill(&context[0], context.shape[0], row)

    def fill_from_line(self, str context, double[::1] row):
        """The same after one plain, short line, without its cost in Python; False for anything else."""
        cdef const char* text
        cdef Py_ssize_t size
        try:
            text = PyUnicode_AsUTF8AndSize(context, &size)
        except UnicodeEncodeError:
            return False
        if size > QUICK_BYTES or memchr(text, 0, size) or line_end_count(<const uint8_t*>text, size) > 1:
            return False
        cdef uint32_t words[QUICK_TOKENS]
        cdef int64_t line_ends[2]
        cdef string non_ascii
        cdef Scan scan = scan_known(self.index.table, <const uint8_t*>text, size, words, line_ends, non_ascii)
        if scan.lines > 1 or not non_ascii.empty():
            return False
        self._fill(words, scan.words, row)
        return True

    cdef int _fill(self, const uint32_t* words, size_t size, double[::1] row) except -1:
        if <size_t>row.shape[0] != self.word_count:
            raise ValueError("the row must be as long as the vocabulary")
        cdef Context context
        with nogil:
            context.reset(self.model.trie, self.word_count)
            context.extend(words, size)
            context.probabilities(self.unigrams.data(), &row[0])
        return 0


cdef class Sampler:
    """It keeps tables for the wide histories that it meets, so only one thread may use it at a time."""

    cdef TrieView model
    cdef WordIndex index
    cdef WordSampler sampler

    def __init__(self, TrieView model not None, WordIndex index not None):
        self.model, self.index = model, index

    def configure(self, double temperature, bint allow_unk, uint64_t top_k, double top_p):
        self.sampler.configure(temperature, allow_unk, top_k, top_p)

    def sentences(
        self, const uint32_t[::1] start, bytes prompt, uint64_t key, uint64_t first, uint64_t stop,
        uint64_t max_words, size_t enough_bytes,
    ):
        """The sentences numbered from `first`, up to `stop` or until there are enough bytes; one a line.

        Each is `prompt`, then words drawn after the ids `start`, with spaces between them.
        """
        cdef Context opening, context
        cdef Random random
        cdef string text, opening_text = prompt
        cdef uint64_t at, draws = 0
        cdef uint32_t word
        cdef vector[uint32_t] words
        opening.reset(self.model.trie, len(self.index.words))
        opening.extend(&start[0], start.shape[0])
        with nogil:
            while first < stop and text.size() < enough_bytes:
                random.start(key, first)
                context = opening
                text.append(opening_text)
                while words.size() < max_words:
                    draws += 1
                    if draws % DRAWS_PER_SIGNAL_CHECK == 0:
                        with gil:
                            PyErr_CheckSignals()
                    word = self.sampler.draw(context, random)
                    if word == EOS or word == NO_WORD:
                        break
                    words.push_back(word)
                    context.push(word)
                # Spelling them afterwards lets the cache misses overlap.
                for at in range(words.size()):
                    if at or not opening_text.empty():
                        text.push_back(b" ")
                    _append_word(text, self.index.table.words, words[at])
                words.clear()
                text.push_back(b"\n")
                first += 1
        return <bytes>text, first


cdef int _append_word(string& text, const WordList& words, uint32_t word) except -1 nogil:
    cdef uint64_t start = words.offsets[word], stop = words.offsets[<size_t>word + 1]
    if start < stop <= words.text_size:  # A mapped file may be damaged.
        text.append(<const char*>words.text + start, stop - start - 1)
    return 0
