# A part of stepping.pyx: sentences and lattices that are given as Python's tokens.


cdef enum:
    REMEMBERED_TOKENS = 1 << 17
    PREFETCHED_POSITIONS = 32


cdef class TokenReader:
    """Turns a token into its id, or NO_WORD if the model lacks it.

    `look_up` does that for all but the plainest tokens, and gives None for what is not one token.
    """

    cdef WordIndex index
    cdef object look_up
    cdef dict found  # what it gave lately
    cdef bint lowercases, folds
    cdef str unk

    def __init__(self, WordIndex index not None, look_up, bint lowercases, bint folds, str unk):
        self.index, self.look_up, self.lowercases, self.folds = index, look_up, lowercases, folds
        self.unk = None if unk == "<unk>" else unk
        self.found = {}

    cdef int64_t id_of(self, token) except -2:
        """-1 for what is not one token."""
        cdef const uint8_t* text
        cdef Py_ssize_t size = 0, at
        cdef bint is_odd = False, has_capital = False, is_wide = False
        cdef uint32_t id
        if isinstance(token, str):
            try:
                text = <const uint8_t*>PyUnicode_AsUTF8AndSize(token, &size)
            except UnicodeEncodeError:
                return -1
            for at in range(size):
                is_odd |= text[at] <= c" "
                has_capital |= c"A" <= text[at] <= c"Z"
                is_wide |= text[at] > 127
            is_odd |= self.lowercases and (has_capital or is_wide) or self.folds and is_wide
            if size and not is_odd and (self.unk is None or token != self.unk):
                id = self.index.id_of(text, size)
                if id != NO_WORD or not is_wide:
                    return id
        elif type(token) is not int:
            if type(token) is bool or not isinstance(token, Integral):
                return -1
            token = int(token)
        if (found := self.found.get(token)) is None:
            if (found := self.look_up(token)) is None:
                return -1
            if len(self.found) >= REMEMBERED_TOKENS:
                self.found.clear()
            self.found[token] = found
        return found

    cdef bint read(self, tokens, vector[uint32_t]& ids) except -1:
        """Append the ids of a list, tuple or array. False if it is none of those, or holds an odd token."""
        cdef int64_t id
        if not isinstance(tokens, (list, tuple)):
            if getattr(tokens, "ndim", 0) != 1 or not hasattr(tokens, "tolist"):
                return False
            tokens = tokens.tolist()
        ids.reserve(len(tokens) + 1)
        for token in tokens:
            id = self.id_of(token)
            if id < 0:
                return False
            ids.push_back(id)
        return True


cdef class TokenScorer:
    """Fast paths for one back-off model. Each gives None for what needs the general path and its messages.

    `rewrite` is the tokenizer's, if that changes text, and `notice` is as in `SentenceScorer`.
    `splits` says that the tokenizer splits at more than white space.
    """

    cdef ModelView model
    cdef TokenReader reader
    cdef object rewrite, notice
    cdef double unk_penalty
    cdef bint splits
    cdef size_t least_context

    def __init__(
        self, ModelView model not None, TokenReader reader not None, *, rewrite, notice, double unk_penalty,
        bint splits, size_t least_context,
    ):
        self.model, self.reader, self.rewrite, self.notice = model, reader, rewrite, notice
        self.unk_penalty, self.splits, self.least_context = unk_penalty, splits, least_context

    def score(self, sentence, bint bos, bint eos):
        cdef vector[uint32_t] words, tokens
        cdef size_t misplaced = 0, unknown = 0
        cdef uint32_t word
        if self.least_context and not bos or not self.reader.read(sentence, words):
            return None
        for word in words:
            unknown += word == NO_WORD or word == UNK
        if self.splits and 2 * unknown > words.size():  # They may be sentences.
            return None
        tokens.resize(words.size() + 2)
        tokens.resize(frame_sentence(words.data(), words.size(), bos, eos, tokens.data(), misplaced))
        return None if misplaced else _total(self.model, tokens, self.unk_penalty)

    def logprob(self, word, context):
        cdef vector[uint32_t] ids
        cdef double logprobs[MAX_ORDER]
        cdef uint8_t orders[MAX_ORDER]
        cdef size_t count, at
        cdef int64_t id = NO_WORD
        cdef Py_ssize_t size
        cdef const char* text
        if not self._read_context(context, ids):
            return None
        if isinstance(word, str):
            if not word.isprintable():
                return None
            text = PyUnicode_AsUTF8AndSize(word, &size)
            id = self.reader.index.id_of(<const uint8_t*>text, size)
        count = ids.size()
        if id == NO_WORD and isinstance(word, str) and isinstance(context, str):
            self._read_text(word, ids)
        else:
            id = self.reader.id_of(word) if id == NO_WORD else id
            if id < 0:
                return None
            ids.push_back(UNK if id == NO_WORD else id)
        if ids.size() != count + 1 or ids.back() == BOS:
            return None
        count = min(ids.size(), <size_t>self.model.order)
        self.model.score_into(ids.data() + ids.size() - count, count, logprobs, orders)
        return logprobs[count - 1]

    def backoff(self, context):
        cdef vector[uint32_t] ids
        return _backoff(self.model, ids) if self._read_context(context, ids) else None

    def backoff_of_ids(self, vector[uint32_t] ids):
        return _backoff(self.model, ids)

    cdef bint _read_context(self, context, vector[uint32_t]& ids) except -1:
        cdef size_t at, unknown = 0
        cdef bint has_start = False, is_text = isinstance(context, str)
        if is_text and self.splits and context.endswith(" "):  # The space may be a token.
            return False
        if not (self._read_text(context, ids) if is_text else self.reader.read(context, ids)):
            return False
        for at in range(ids.size()):
            ids[at] = UNK if ids[at] == NO_WORD else ids[at]
            unknown += ids[at] == UNK
            has_start |= ids[at] == BOS
        if self.splits and not is_text and ids.size() > 1 and 2 * unknown > ids.size():
            return False
        return has_start or ids.size() >= self.least_context

    cdef bint _read_text(self, line, vector[uint32_t]& ids) except -1:
        cdef Py_ssize_t size, start, stop = 0
        cdef uint32_t id
        if not line.isprintable():
            return False
        if self.rewrite is not None:
            line = self.rewrite(line.encode())
        cdef const char* text = _utf8(line, &size)
        ids.reserve(16)
        while _next_word(text, size, &start, &stop):
            id = self.reader.index.id_of(<const uint8_t*>text + start, stop - start)
            if id == NO_WORD and not line.isascii() and not text[start:stop].isascii():
                self.notice(text[start:stop] + b"\n")
            ids.push_back(UNK if id == NO_WORD else id)
        return True


cdef double _total(ModelView model, vector[uint32_t]& tokens, double unk_penalty) except? 1:
    """A sentence's score, summed as that of its text is. NO_WORD is an unknown word."""
    cdef vector[uint32_t] ids = tokens
    cdef vector[double] logprobs = vector[double](tokens.size())
    cdef vector[uint8_t] orders = vector[uint8_t](tokens.size())
    cdef double total = 0
    cdef size_t at
    for at in range(ids.size()):
        ids[at] = UNK if ids[at] == NO_WORD else ids[at]
    model.score_into(ids.data(), ids.size(), logprobs.data(), orders.data())
    for at in range(ids.size() and ids[0] == BOS, ids.size()):
        total += logprobs[at] + unk_penalty * (tokens[at] == NO_WORD)
    return total


cdef double _backoff(ModelView model, vector[uint32_t]& context) noexcept:
    """In every layout, a weight shows as what it costs a word that never followed the context."""
    cdef Suffixes whole, shorter, after
    cdef Step taken
    cdef double weight = 0, lower, highest = -INFINITY
    cdef size_t at
    cdef uint64_t word
    if not 0 < context.size() < <size_t>model.order:
        return 0
    model.start(whole, context[0] == BOS)
    model.start(shorter, False)
    for at in range(context[0] == BOS, context.size()):
        if context[at] == BOS:
            return 0
        model.step(whole, context[at], whole)
        if at:
            model.step(shorter, context[at], shorter)
    if <size_t>whole.length < context.size():
        return 0
    for word in range(model.word_count):
        taken = model.step(whole, word, after)
        if <size_t>taken.order <= context.size():
            lower = model.step(shorter, word, after).logprob
            if lower > highest:
                weight, highest = taken.logprob - lower, lower
            if highest > -16:  # A less likely word would round the weight's last digits away.
                break
    return weight


# The best paths through lattices.


cdef extern from "trie/lattice.hpp" namespace "statnlp" nogil:
    cdef struct Term:
        void* view
        Step (*step)(void*, const Suffixes&, uint32_t, Suffixes&) noexcept nogil
        Suffixes start
        int order
        const uint32_t* ids
        const double* shares

    cdef struct Candidate:
        size_t first, last, span
        double weight

    cdef cppclass Lattice:
        vector[uint32_t] tokens
        vector[Candidate] candidates
        vector[size_t] starts

    cdef cppclass Path:
        double score
        vector[size_t] candidates

    cdef cppclass LatticeSearch:
        bint begin(const vector[Term]& terms, const Lattice& lattice, size_t top, double beam) except +
        bint advance() except +
        vector[Path] paths() except +


cdef extern from "base/simd.hpp" namespace "statnlp" nogil:
    void prefetch(const void* address)


# On bare pointers, since counting a reference would wait for the object.
cdef extern from "Python.h":
    bint PyList_CheckExact(PyObject* items)
    bint PyTuple_CheckExact(PyObject* items)
    Py_ssize_t Py_SIZE(PyObject* items)
    PyObject** PySequence_Fast_ITEMS(PyObject* items)


cdef object _ONE = 1


cdef class Phrase:
    """A candidate of any number of tokens, which have been looked up. NO_WORD is an unknown word."""

    cdef readonly str text
    cdef vector[uint32_t] ids

    def __init__(self, str text, vector[uint32_t] ids):
        self.text, self.ids = text, ids


cdef class Chooser:
    """`terms` has (view, ids, shares) for each `Term` of lattice.hpp. `choice` is the type of a path."""

    cdef vector[Term] terms
    cdef TokenReader reader
    cdef double unk_penalty
    cdef object arrays, choice

    def __init__(self, terms, TokenReader reader not None, double unk_penalty, choice):
        cdef Term term
        cdef ModelView view
        cdef const uint32_t[::1] ids
        cdef const double[::1] shares
        self.arrays, self.reader, self.unk_penalty, self.choice = terms, reader, unk_penalty, choice
        for view, ids, shares in terms:
            term.view, term.step, term.order = <void*>view, _step_view, view.order
            term.ids = NULL
            if ids is not None:
                term.ids, term.shares = &ids[0], &shares[0]
            view.start(term.start, True)
            self.terms.push_back(term)

    def choose(self, list lattices not None, size_t top, double beam, Py_ssize_t first=0):
        """Each lattice's paths. Messages number the lattices from `first`, unless that is 0."""
        cdef vector[Lattice] read = vector[Lattice](len(lattices))
        cdef vector[vector[Path]] found = vector[vector[Path]](len(lattices))
        cdef LatticeSearch search
        cdef size_t at = 0
        cdef list words = []
        try:
            for at in range(read.size()):
                words.append(self._read(lattices[at], read[at]))
            with nogil:
                for at in range(read.size()):
                    if not search.begin(self.terms, read[at], top, beam):
                        with gil:
                            raise InputError(_dead_end(read[at]))
                    while search.advance():
                        with gil:
                            PyErr_CheckSignals()
                    found[at] = search.paths()
        except InputError as error:
            raise InputError(f"lattice {first + at}: {error}" if first else str(error)) from None
        return [self._choices(read[at], found[at], words[at]) for at in range(read.size())]

    cdef list _read(self, positions, Lattice& lattice):
        """Fill the lattice, and return each candidate's word. Its tokens have UNK for unknown words."""
        cdef list words = []
        cdef Py_ssize_t at = 0, size
        if type(positions) is not list:
            positions = _listed(positions, "a lattice is a list of positions")
        size = len(positions)
        lattice.starts.reserve(size + 1)
        lattice.tokens.reserve(4 * size)
        lattice.candidates.reserve(4 * size)
        for position in positions:
            if at % PREFETCHED_POSITIONS == 0:
                _prefetch_candidates(positions, at)
            at += 1
            try:
                if type(position) is not list:
                    position = _listed(position, "a position is a list of candidates")
                for candidate in <list>position:
                    words.append(self._add(candidate, size - at + 1, lattice))
            except InputError as error:
                raise InputError(f"position {at}: {error}") from None
            lattice.starts.push_back(lattice.candidates.size())
        if at != size:
            raise InputError("the lattice changed while it was read")
        return words

    cdef object _add(self, given, Py_ssize_t room, Lattice& lattice):
        cdef Candidate candidate = Candidate(lattice.tokens.size(), 0, 1, 0)
        cdef int64_t id
        cdef uint32_t token
        cdef tuple parts
        word = given
        if isinstance(given, (tuple, list)):
            parts = <tuple>given if type(given) is tuple else tuple(given)
            if not 2 <= len(parts) <= 3:
                raise InputError(
                    f"a candidate is a word, (word, weight) or (word, weight, span), not {given!r:.60}"
                )
            word, weight = parts[0], parts[1]
            try:
                candidate.weight = weight
            except (TypeError, ValueError, OverflowError):
                candidate.weight = INFINITY
            if not candidate.weight < INFINITY:
                raise InputError(f"a weight is a log10 such as -0.5, not {weight!r:.60}")
            if len(parts) == 3 and parts[2] is not _ONE:
                span = parts[2]
                if not (type(span) is int or isinstance(span, Integral) and type(span) is not bool) or not (
                    1 <= span <= room
                ):
                    raise InputError(f"a span here is a whole number from 1 to {room:,}, not {span!r:.60}")
                candidate.span = span
        if type(word) is Phrase:
            for token in (<Phrase>word).ids:
                self._add_token(token, candidate, lattice)
        else:
            id = self.reader.id_of(word)
            if id < 0 or id == BOS or id == EOS:
                raise InputError(f"a candidate's word is one token other than <s> and </s>, not {word!r:.60}")
            self._add_token(id, candidate, lattice)
        candidate.last = lattice.tokens.size()
        lattice.candidates.push_back(candidate)
        return word

    cdef inline int _add_token(self, uint32_t id, Candidate& candidate, Lattice& lattice) except -1:
        candidate.weight += self.unk_penalty * (id == NO_WORD)
        lattice.tokens.push_back(UNK if id == NO_WORD else id)
        return 0

    cdef list _choices(self, Lattice& lattice, vector[Path]& paths, list words):
        cdef list choices = [], chosen, spans
        cdef vector[uint32_t] tokens
        cdef Candidate* candidate
        cdef size_t number, at, token
        cdef double score
        for number in range(paths.size()):
            chosen, spans, score = [], [], 0
            tokens.reserve(lattice.starts.size() + 1)
            tokens.assign(1, BOS)
            for at in paths[number].candidates:
                candidate = &lattice.candidates[at]
                chosen.append(words[at])
                spans.append(candidate.span)
                score += candidate.weight
                for token in range(candidate.first, candidate.last):
                    tokens.push_back(lattice.tokens[token])
            tokens.push_back(EOS)
            if self.terms[0].ids:
                score = paths[number].score
            else:  # A step rounds to a float, and a sentence's score does not.
                score += _total(<ModelView>self.terms[0].view, tokens, 0)
            choices.append(tuple.__new__(self.choice, (chosen, spans, score)))
        if len(choices) > 1:
            choices.sort(key=_score_of, reverse=True)
        return choices


cdef void _prefetch_candidates(list positions, Py_ssize_t first) noexcept:
    """A word lies four pointers from its lattice. Following a few positions' abreast overlaps the waits."""
    cdef PyObject* objects[16 * PREFETCHED_POSITIONS]
    cdef PyObject** items = PySequence_Fast_ITEMS(<PyObject*>positions) + first
    cdef Py_ssize_t count = min(len(positions) - first, PREFETCHED_POSITIONS), start = 0, stop, at, item
    for at in range(count):
        objects[at] = items[at]
        prefetch(items[at])
    for _ in range(2):  # from positions to candidates, and from those to words and weights
        stop = count
        for at in range(start, stop):
            if PyList_CheckExact(objects[at]):
                prefetch(PySequence_Fast_ITEMS(objects[at]))
        for at in range(start, stop):
            if PyList_CheckExact(objects[at]) or PyTuple_CheckExact(objects[at]):
                items = PySequence_Fast_ITEMS(objects[at])
                for item in range(min(Py_SIZE(objects[at]), 16 * PREFETCHED_POSITIONS - count)):
                    objects[count] = items[item]
                    prefetch(items[item])
                    prefetch(<char*>items[item] + 48)
                    count += 1
        start = stop


def _score_of(choice):
    return choice[2]


cdef Step _step_view(void* view, const Suffixes& before, uint32_t word, Suffixes& after) noexcept nogil:
    return (<ModelView>view).step(before, word, after)


cdef list _listed(items, str rule):
    if isinstance(items, (str, bytes, Mapping)) or not isinstance(items, Iterable):
        raise InputError(f"{rule}, not {items!r:.60}")
    return list(items)


cdef str _dead_end(Lattice& lattice):
    """Why there is no path, said of the furthest position that one reaches."""
    cdef vector[bint] is_reached = vector[bint](lattice.starts.size())
    cdef size_t at, furthest = 0, number
    is_reached[0] = True
    for at in range(lattice.starts.size() - 1):
        if is_reached[at]:
            furthest = at
            for number in range(lattice.starts[at], lattice.starts[at + 1]):
                if lattice.candidates[number].weight > -INFINITY:
                    is_reached[at + lattice.candidates[number].span] = True
    is_empty = lattice.starts[furthest] == lattice.starts[furthest + 1]
    cause = "is empty" if is_empty else "has only weights of -inf"
    return f"there is no path to the end: position {furthest + 1} {cause}; give it a candidate"
