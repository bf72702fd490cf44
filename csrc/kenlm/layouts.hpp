// KenLM's two ways to store n-grams. Both find an n-gram from its suffix, by adding a word on the left.
// Only the sizes of their parts have been checked, so every function here is safe on any content.
#pragma once
#include "kenlm/hashing.hpp"
#include "trie/state.hpp"

namespace statnlp::kenlm {

// An n-gram that was found.
struct Match {
    uint64_t row;
    uint64_t first, stop;  // Its left extensions: in a trie their rows, and in a table its key and whether it has any.
    float logprob, backoff;
};

struct Probing {
    static constexpr size_t WINDOW = WINDOW_TOKENS;
    Table tables[MAX_ORDER];  // by order - 1; the unigrams' rows have no key
    int order;

    static bool extends_left(const Match& match) { return match.stop; }
    const uint8_t* values(int n, uint64_t row) const { return tables[n - 1].slot(row) + (n > 1 ? 8 : 0); }
    uint64_t rows(int n) const { return tables[n - 1].slots; }
    float backoff(int n, uint64_t row) const { return load<float>(values(n, row) + 4); }
    void prefetch_word(uint32_t word) const { prefetch(values(1, word)); }
    Match unigram(uint32_t word) const { return at(1, word, word); }

    // Keys need nothing from memory, so the slots of all orders can be on their way at once.
    void prefetch_path(uint32_t word, const uint32_t* history, int length) const {
        uint64_t key = word;
        for (int k = 0; k < length; ++k) tables[k + 1].prefetched_home(key = suffix_term(key) ^ word_term(history[k]));
    }

    // Turns a match into the n-gram with `word` on its left, if there is one.
    bool extend(int n, Match& match, uint32_t word) const {
        const uint64_t key = suffix_term(match.first) ^ word_term(word);
        const uint64_t row = tables[n - 1].find(key, tables[n - 1].home(key));
        if (row != NO_ROW) match = at(n, row, key);
        return row != NO_ROW;
    }

    // The sign of a stored probability is clear if the n-gram is the suffix of another.
    Match at(int n, uint64_t row, uint64_t key) const {
        const uint32_t stored = load<uint32_t>(values(n, row));
        return {row, key, !(stored & SIGN), float_of(stored | SIGN), n < order ? backoff(n, row) : -0.0f};
    }
};

// The rows of one order above the first: a word, values and a pointer, packed from the lowest bit up.
struct PackedRows {
    const uint8_t* start;
    uint64_t size;
    uint32_t word_bits, logprob_bits, backoff_bits, pointer_bits;  // The top order has no back-off and no pointer.
    const uint8_t *logprob_centres, *backoff_centres;              // if the values are quantised
    // If there are any, the first row with each value of the pointers' high bits, which the rows then omit.
    const uint8_t* pointer_array;
    uint64_t pointer_array_size;

    uint64_t width() const { return word_bits + logprob_bits + backoff_bits + pointer_bits; }
    uint32_t logprob_offset() const { return word_bits + (logprob_centres ? backoff_bits : 0); }
    uint32_t backoff_offset() const { return word_bits + (logprob_centres ? 0 : logprob_bits); }
    const uint8_t* address(uint64_t row) const { return start + row * width() / 8; }

    uint64_t field(uint64_t row, uint32_t offset, uint32_t bits) const {
        const uint64_t at = row * width() + offset;
        return load64(start + at / 8) >> at % 8 & ((uint64_t(1) << bits) - 1);
    }

    uint32_t word(uint64_t row) const { return field(row, 0, word_bits); }

    float logprob(uint64_t row) const {
        const uint64_t code = field(row, logprob_offset(), logprob_bits);
        return logprob_centres ? load<float>(logprob_centres + 4 * code) : float_of(code | SIGN);
    }

    float backoff(uint64_t row) const {
        const uint64_t code = field(row, backoff_offset(), backoff_bits);
        return backoff_centres ? load<float>(backoff_centres + 4 * code) : float_of(code);
    }

    // The last place in the pointer array, from `at` on, whose row is not above this one.
    uint64_t high_bits(uint64_t row, uint64_t at = 0) const {
        for (uint64_t left = pointer_array_size - at; left > 1; left -= left / 2)
            at += load64(pointer_array + 8 * (at + left / 2)) <= row ? left / 2 : 0;
        return at;
    }

    // A row's pointer and the next row's.
    void pointers(uint64_t row, uint64_t& first, uint64_t& stop) const {
        first = field(row, width() - pointer_bits, pointer_bits);
        stop = field(row + 1, width() - pointer_bits, pointer_bits);
        if (pointer_array_size < 2) return;
        const uint64_t high = high_bits(row);
        const bool is_shared = high + 1 == pointer_array_size || load64(pointer_array + 8 * (high + 1)) > row + 1;
        first |= high << pointer_bits, stop |= (is_shared ? high : high_bits(row + 1, high)) << pointer_bits;
    }
};

struct ReversedTrie {
    static constexpr size_t WINDOW = 512;        // look-ups that wait for memory together
    static constexpr size_t UNIGRAM_BYTES = 16;  // probability, back-off, pointer
    PackedRows levels[MAX_ORDER];                // by order - 1; of the first, only `start` and `size` apply
    int order;

    // For `extend_all`: may the match at each position take one more word on its left?
    struct Questions {
        uint16_t positions[WINDOW + 1];
        size_t size;
    };

    static bool extends_left(const Match& match) { return match.first < match.stop; }
    const uint8_t* unigram_row(uint64_t word) const { return levels[0].start + word * UNIGRAM_BYTES; }
    uint64_t rows(int n) const { return levels[n - 1].size; }
    float backoff(int n, uint64_t row) const { return n > 1 ? levels[n - 1].backoff(row) : load<float>(unigram_row(row) + 4); }
    void prefetch_word(uint32_t word) const { prefetch(unigram_row(word)), prefetch(unigram_row(word + 1) + 8); }
    void prefetch_path(uint32_t, const uint32_t*, int) const {}

    Match unigram(uint32_t word) const {
        const uint8_t* row = unigram_row(word);
        const uint64_t stop = std::min(load64(row + UNIGRAM_BYTES + 8), levels[1].size);
        return {word, load64(row + 8), stop, load<float>(row), load<float>(row + 4)};
    }

    bool extend(int n, Match& match, uint32_t word) const {
        const PackedRows& level = levels[n - 1];
        for (Interpolation search = begin(match, word); !search.is_empty();) {
            search.choose_pivot();
            prefetch(level.address(search.pivot) - 64), prefetch(level.address(search.pivot) + 64);
            if (search.narrow(level.word(search.pivot))) return match = at(n, search.pivot), true;
        }
        return false;
    }

    // `extend` for many, where words[i] goes with matches[i]. Only the questions that are answered yes remain.
    // The searches take their steps abreast, so that they wait for memory together.
    void extend_all(int n, Match* matches, const uint32_t* words, Questions& asked) const {
        const PackedRows level = levels[n - 1];
        Interpolation searches[WINDOW];
        Questions pending = asked;
        for (size_t q = 0; q < pending.size; ++q) {
            const size_t i = pending.positions[q];
            searches[i] = begin(matches[i], words[i - n + 1]);
        }
        asked.size = 0;
        for (size_t kept; pending.size; pending.size = kept) {
            for (size_t q = 0; q < pending.size; ++q) {
                Interpolation& search = searches[pending.positions[q]];
                search.choose_pivot();
                prefetch(level.address(search.pivot)), prefetch(level.address(search.pivot + 2));
            }
            kept = 0;
            for (size_t q = 0; q < pending.size; ++q) {
                const size_t i = pending.positions[q];
                const bool is_found = searches[i].narrow(level.word(searches[i].pivot));
                asked.positions[asked.size] = pending.positions[kept] = i;
                asked.size += is_found, kept += !is_found & !searches[i].is_empty();
            }
        }
        for (size_t q = 0; q < asked.size; ++q) matches[asked.positions[q]] = at(n, searches[asked.positions[q]].pivot);
    }

    Match at(int n, uint64_t row) const {
        const PackedRows& level = levels[n - 1];
        Match match{row, 0, 0, level.logprob(row), -0.0f};
        if (n == order) return match;
        match.backoff = level.backoff(row);
        level.pointers(row, match.first, match.stop);
        match.stop = std::min(match.stop, levels[n].size);
        return match;
    }

  private:
    Interpolation begin(const Match& match, uint32_t word) const {
        return {match.first, match.stop, 0, std::max<uint64_t>(levels[0].size - 1, word), word, 0};
    }
};

}  // namespace statnlp::kenlm
