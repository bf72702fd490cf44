"""A line of text for each scored token, laid out as by SRILM's `ngram -debug 2`."""

from libc.math cimport pow
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdio cimport snprintf
from libcpp.string cimport string
from libcpp.vector cimport vector

from statnlp._core.words cimport BOS, Words


def token_lines(
    Words words not None,
    const uint32_t[::1] tokens,  # (tokens,)
    const int64_t[::1] bounds,  # (sentences + 1,): each starts with <s>, or with a token that stands for no context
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
