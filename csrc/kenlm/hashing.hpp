// The hashes and tables of KenLM's binary files. Nothing in such a file is aligned.
#pragma once
#include "base/batches.hpp"
#include "text/word_table.hpp"

namespace statnlp::kenlm {

constexpr uint32_t SIGN = 0x80000000;  // of a float
constexpr uint64_t NO_ROW = UINT64_MAX;

template <class T>
T load(const void* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

template <class T>
void store(void* bytes, T value) {
    std::memcpy(bytes, &value, sizeof value);
}

inline uint32_t bits_of(float value) { return load<uint32_t>(&value); }
inline float float_of(uint32_t bits) { return load<float>(&bits); }

// A back-off of -0 marks an n-gram that no later word needs as its history.
inline bool extends_right(float backoff) { return bits_of(backoff) != SIGN; }

// MurmurHash64A with the seed 0. `readable` is how many bytes may be read from `word` on.
inline uint64_t word_hash(const uint8_t* word, size_t length, size_t readable) {
    constexpr uint64_t FACTOR = 0xC6A4A7935BD1E995;
    const size_t rest = length % 8, whole = length - rest;
    uint64_t hash = length * FACTOR, tail = 0;
    for (size_t at = 0; at < whole; at += 8) {
        const uint64_t block = load64(word + at) * FACTOR;
        hash = (hash ^ (block ^ block >> 47) * FACTOR) * FACTOR;
    }
    if (readable >= whole + 8)
        tail = load64(word + whole) & ((uint64_t(1) << 8 * rest) - 1);
    else
        for (size_t at = 0; at < rest; ++at) tail |= uint64_t(word[whole + at]) << 8 * at;
    hash = (hash ^ tail) * (rest ? FACTOR : 1);
    hash = (hash ^ hash >> 47) * FACTOR;
    return hash ^ hash >> 47;
}

// An n-gram's key is suffix_term(the key of its suffix) ^ word_term(its first word). A unigram's is its id.
inline uint64_t suffix_term(uint64_t key) { return key * 8978948897894561157u; }
inline uint64_t word_term(uint32_t word) { return (uint64_t(word) + 1) * 17894857484156487943u; }

// A table with linear probing. Each slot starts with a key, which is 0 if the slot is empty.
struct Table {
    const uint8_t* start;
    uint64_t slots, stride, reciprocal;

    Table() = default;
    Table(const uint8_t* start, uint64_t slots, uint64_t stride)
        : start(start), slots(slots), stride(stride), reciprocal(UINT64_MAX / slots) {}

    const uint8_t* slot(uint64_t at) const { return start + at * stride; }

    // key % slots, with no division: the quotient that the reciprocal gives is at most 1 too low.
    uint64_t home(uint64_t key) const {
        const uint64_t rest = key - uint64_t(__uint128_t(key) * reciprocal >> 64) * slots;
        return rest >= slots ? rest - slots : rest;
    }

    // Most searches end within four slots.
    template <auto FETCH = prefetch>
    void prefetch_slots(uint64_t at) const { FETCH(slot(at)), FETCH(slot(at + 3) + stride - 1); }

    uint64_t prefetched_home(uint64_t key) const {
        const uint64_t at = home(key);
        prefetch_slots(at);
        return at;
    }

    // The key's slot, or NO_ROW. It ends even if damage has left no slot empty.
    uint64_t find(uint64_t key, uint64_t at) const {
        for (uint64_t probes = slots; probes; --probes) {
            const uint64_t held = load64(slot(at));
            if ((held == key) | !held) return held ? at : NO_ROW;
            at = at + 1 == slots ? 0 : at + 1;
        }
        return NO_ROW;
    }

    // `find` for the key at each position that is `asked`, which this uses up. Each round looks at four slots, with no
    // branch to mispredict, and calls take(position, slot, missing); the last call counts. `missing` is all ones or 0.
    template <class Take>
    void find_all(const uint64_t* keys, Positions& asked, Take take) const {
        constexpr int ROUNDS = 8;
        const Table table = *this;
        ByPosition<uint64_t> starts;
        ByPosition<uint8_t> goes_on;
        const auto find_slowly = [&](size_t at) {
            const uint64_t row = table.find(keys[at], starts[at]);
            take(at, table.slot(row == NO_ROW ? 0 : row), -uint32_t(row == NO_ROW));
        };
        for (size_t i = 0; i < asked.size(); ++i) starts[asked[i]] = table.home(keys[asked[i]]);
        for (int round = 0; round < ROUNDS && asked.size(); ++round) {
            asked.for_each([&](size_t at) { table.prefetch_slots<prefetch_far>(starts[at]); }, [&](size_t i, size_t at) {
                const uint64_t key = keys[at], start = starts[at];
                if (__builtin_expect(start + 4 >= table.slots, 0)) return find_slowly(at), void(goes_on[i] = 0);
                const uint8_t *const first = table.slot(start), *hit = first;
                bool is_missing = true, is_full = true;
                for (int k = 0; k < 4; ++k) {
                    const uint64_t held = load64(first + k * table.stride);
                    hit += k * table.stride & -uint64_t((held == key) & is_missing);
                    is_missing &= held != key, is_full &= held != 0;
                }
                take(at, hit, -uint32_t(is_missing));
                starts[at] = start + 4, goes_on[i] = is_missing & is_full;
            });
            asked.keep(goes_on);
        }
        for (size_t i = 0; i < asked.size(); ++i) find_slowly(asked[i]);
    }
};

// An interpolation search among rows whose values rise evenly, as hashes do. Every step drops a row at least.
struct Interpolation {
    uint64_t first, stop;  // the rows that are left
    uint64_t low, high;    // bounds on their values and the target, both inclusive
    uint64_t target, pivot;

    bool is_empty() const { return first >= stop; }

    void choose_pivot() {
        const double share = double(target - low) / (double(high - low) + 1);
        pivot = first + std::min<uint64_t>(int64_t(share * double(int64_t(stop - first))), stop - first - 1);
    }

    // Takes the pivot's value, and says whether it is the target.
    bool narrow(uint64_t value) {
        const uint64_t below = -uint64_t(value < target), above = -uint64_t(value > target);  // masks
        first += (pivot + 1 - first) & below, low += (value + 1 - low) & below;
        stop += (pivot - stop) & ~below, high += (value - 1 - high) & above;
        return value == target;
    }
};

}  // namespace statnlp::kenlm
