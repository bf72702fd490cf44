// Filling the tables and packing the rows of a KenLM file, to the same bytes as build_binary.
#pragma once
#include <cmath>

#include "base/ints.hpp"
#include "kenlm/hashing.hpp"

namespace statnlp::kenlm {

constexpr size_t AHEAD = 32;  // how far a loop prefetches

// Values are those that our ARPA file would have, where -99 stands for zero.
inline float stored_logprob(float value) { return std::min(std::isfinite(value) ? value : -99, 0.0f); }

inline float stored_backoff(float value, bool is_history) {
    const uint32_t bits = bits_of(std::isfinite(value) ? value : -99);
    return float_of(bits << 1 ? bits : uint32_t(!is_history) << 31);
}

// Some consecutive n-grams of one order. At the top order they have neither back-offs nor bounds.
struct Values {
    size_t size;
    const float *logprobs, *backoffs;
    Ints bounds;  // of the n-grams after each

    float logprob(size_t i) const { return stored_logprob(logprobs[i]); }
    float backoff(size_t i) const { return backoffs ? stored_backoff(backoffs[i], bounds[i] != bounds[i + 1]) : 0; }
};

// An n-gram on its way into a table.
struct Entry {
    uint64_t key;
    float logprob, backoff;
};

inline void fill_entries(const Values values, const uint32_t* rows, size_t order, const uint8_t* is_suffix, Entry* entries) {
    for (size_t i = 0; i < values.size; ++i, rows += order) {
        uint64_t key = rows[order - 1];
        for (size_t at = order - 1; at--;) key = suffix_term(key) ^ word_term(rows[at]);
        const uint32_t sign = is_suffix && is_suffix[i] ? 0 : SIGN;
        entries[i] = {key, float_of((bits_of(values.logprob(i)) & ~SIGN) | sign), values.backoff(i)};
    }
}

// Copies entries, which start with their keys and lie `step` bytes apart, into a table that has room for them.
template <size_t STRIDE>
void insert_all(uint8_t* slots, uint64_t slot_count, const uint8_t* entries, size_t step, size_t count) {
    const Table table(slots, slot_count, STRIDE);
    uint64_t homes[AHEAD];
    for (size_t i = 0; i < count + AHEAD; ++i) {
        if (i >= AHEAD) {
            uint64_t at = homes[i % AHEAD];
            while (load64(slots + at * STRIDE)) at = at + 1 == slot_count ? 0 : at + 1;
            std::memcpy(slots + at * STRIDE, entries + (i - AHEAD) * step, STRIDE);
        }
        if (i < count) homes[i % AHEAD] = table.prefetched_home(load64(entries + i * step));
    }
}

inline void insert_entries(uint8_t* slots, uint64_t slot_count, size_t stride, const uint8_t* entries, size_t step,
                           size_t count) {
    (stride == 12 ? insert_all<12> : stride == 16 ? insert_all<16> : insert_all<20>)(slots, slot_count, entries, step, count);
}

// An n-gram at its place in a reversed trie.
struct Record {
    uint32_t word;
    float logprob, backoff;
    uint32_t pointer;  // at first, its number of children
};

// A counting sort by suffix that gives each n-gram its row. `cursors` has the next row for each suffix. The n-grams
// that start with a word are firsts[word] .. firsts[word + 1], and `words` has the words in the order of their new ids.
// `rows` may be `suffixes`.
inline void assign_rows(const uint32_t* words, size_t word_count, const uint32_t* firsts, const uint32_t* suffixes,
                        uint32_t* cursors, uint32_t* rows) {
    constexpr size_t BATCH = 2048;
    uint32_t nodes[BATCH], places[BATCH + AHEAD] = {};
    size_t size = 0;
    const auto flush = [&] {
        for (size_t i = 0; i < size; ++i) places[i] = suffixes[nodes[i]], prefetch(rows + nodes[i]);
        for (size_t i = 0; i < size; ++i) prefetch(cursors + places[i + AHEAD]), rows[nodes[i]] = cursors[places[i]]++;
        size = 0;
    };
    for (size_t at = 0; at < word_count; ++at) {
        prefetch(firsts + words[std::min(at + AHEAD, word_count - 1)]);
        for (uint32_t node = firsts[words[at]], stop = firsts[words[at] + 1]; node < stop; ++node) {
            nodes[size++] = node;
            if (size == BATCH) flush();
        }
    }
    flush();
}

inline void place_records(const Values values, const uint32_t* words, const uint32_t* children, const uint32_t* rows,
                          Record* records) {
    for (size_t i = 0; i < values.size; ++i) {
        prefetch(records + rows[std::min(i + AHEAD, values.size - 1)]);
        records[rows[i]] = {words[i], values.logprob(i), values.backoff(i), children ? children[i] : 0};
    }
}

// Turns numbers of children into pointers. array[j] becomes the first row whose pointer >> low_bits is at least j.
inline void sum_pointers(Record* records, size_t count, uint64_t* array, size_t array_size, int low_bits) {
    uint64_t pointer = 0;
    for (size_t row = 0, filled = 0; row < count; ++row) {
        while (filled < array_size && filled <= pointer >> low_bits) array[filled++] = row;
        const uint32_t children = records[row].pointer;
        records[row].pointer = pointer, pointer += children;
    }
}

// Each centre is the mean of an equal share of the sorted values.
inline void train_centres(const float* sorted, uint64_t count, float* centres, uint64_t centre_count) {
    for (uint64_t bin = 0, first = 0; bin < centre_count; ++bin) {
        const uint64_t stop = count * (bin + 1) / centre_count;
        double sum = 0;
        for (uint64_t i = first; i < stop; ++i) sum += sorted[i];
        centres[bin] = stop > first ? float(sum / float(stop - first)) : bin ? centres[bin - 1] : -INFINITY;
        first = stop;
    }
}

// The first centre that is not below the value, or the one before it if that is nearer.
inline uint32_t nearest_centre(const float* centres, uint32_t count, float value) {
    uint32_t at = 0;
    for (uint32_t left = count; left > 1; left -= left / 2) at += centres[at + left / 2 - 1] < value ? left / 2 : 0;
    const uint32_t before = at - (at > 0);
    return ((centres[at] >= value) & (value - centres[before] < centres[at] - value)) ? before : at;
}

struct Packing {
    uint32_t word_bits, logprob_bits, backoff_bits, pointer_bits;
    const float *logprob_centres, *backoff_centres;  // if the values are quantised
};

// Packs `count` records, and then, if `closes`, the pointer of one more. `out` needs 8 bytes to spare.
inline void pack_records(const Packing packing, const Record* records, size_t count, bool closes, uint8_t* out) {
    uint64_t held = 0, held_bits = 0;
    const auto put = [&](uint64_t value, uint32_t bits) {
        held |= (value & ((uint64_t(1) << bits) - 1)) << held_bits, held_bits += bits;
        store(out, held);
        out += held_bits / 8, held >>= held_bits & -8, held_bits %= 8;
    };
    for (const Record* record = records; record < records + count; ++record) {
        put(record->word, packing.word_bits);
        if (packing.logprob_centres) {
            uint64_t code = 0;
            if (packing.backoff_bits) {  // Its codes 0 and 1 mean -0 and +0.
                const uint32_t centres = (1 << packing.backoff_bits) - 2;
                code = 2 + (centres ? nearest_centre(packing.backoff_centres + 2, centres, record->backoff) : 0);
                code = record->backoff ? code : extends_right(record->backoff);
            }
            // As in KenLM, a code too large for one bit runs over into the probability's.
            const uint64_t level = nearest_centre(packing.logprob_centres, 1 << packing.logprob_bits, record->logprob);
            put(level << packing.backoff_bits | code, packing.logprob_bits + packing.backoff_bits);
        } else {
            put(bits_of(record->logprob), packing.logprob_bits);
            put(bits_of(record->backoff), packing.backoff_bits);
        }
        put(record->pointer, packing.pointer_bits);
    }
    if (!closes) return;
    put(0, packing.word_bits), put(0, packing.logprob_bits), put(0, packing.backoff_bits);
    put(records[count].pointer, packing.pointer_bits);
}

}  // namespace statnlp::kenlm
