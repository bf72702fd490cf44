// The shape that the batch scorers share. Memory latency bounds scoring, so a window of tokens goes through a model
// one order at a time, in short loops over arrays by position. A loop that touches the model only prefetches, loads
// and stores. It never branches on what it loads, and never appends to a list: where a processor lets no load pass a
// store of unknown address, as on many virtual machines, that would have it wait for one item at a time.
#pragma once
#include <algorithm>

#include "base/simd.hpp"
#include "trie/state.hpp"

namespace statnlp {

constexpr size_t WINDOW_TOKENS = 4096;

// An array by position in a window. The spare items let loops overshoot, and keep arrays out of each other's cache sets.
template <class T>
using ByPosition = T[WINDOW_TOKENS + 80];

// Calls visit(i) for each i below `count`, well after fetch(i), which should prefetch what that will read.
template <class Fetch, class Visit>
void for_each_prefetched(size_t count, Fetch fetch, Visit visit) {
    constexpr size_t AHEAD = 96;
    size_t i = 0;
    for (size_t early = 0; early < std::min(AHEAD, count); ++early) fetch(early);
    for (; i + AHEAD < count; ++i) fetch(i + AHEAD), visit(i);
    for (; i < count; ++i) visit(i);
}

// For each byte, the places of its set bits and their number.
struct SetBits {
    uint16_t places[256][8];
    uint8_t counts[256];

    constexpr SetBits() : places(), counts() {
        for (int byte = 0; byte < 256; ++byte)
            for (int bit = 0; bit < 8; ++bit)
                if (byte >> bit & 1) places[byte][counts[byte]++] = bit;
    }
};

inline constexpr SetBits SET_BITS;

// Some positions of a window, in rising order.
class Positions {
  public:
    size_t size() const { return size_; }
    size_t operator[](size_t i) const { return positions_[i]; }

    // Takes those from `first` up to `stop` that pass the test, which the compiler should be able to vectorise. It is
    // also tried on up to 31 more, as a scalar loop for the last few would slow short calls.
    template <class Test>
    void select(size_t first, size_t stop, Test test) {
        ByPosition<uint8_t> flags;
        for (size_t block = first; block < stop; block += 32)
            for (size_t i = 0; i < 32; ++i) flags[block + i] = test(block + i);
        select_flagged(first, stop, flags);
    }

    // Keeps the i-th where flags[i] is 1, and drops it where that is 0.
    void keep(ByPosition<uint8_t>& flags) {
        Positions kept;
        kept.select_flagged(0, size_, flags);
        size_ = kept.size_;
        for (size_t i = 0; i < kept.size_; ++i) positions_[i] = positions_[kept[i]];
    }

    // Calls visit(i, position) for the i-th, well after fetch(position).
    template <class Fetch, class Visit>
    void for_each(Fetch fetch, Visit visit) const {
        for_each_prefetched(size_, [&](size_t i) { fetch(positions_[i]); }, [&](size_t i) { visit(i, positions_[i]); });
    }

  private:
    ByPosition<uint16_t> positions_;
    size_t size_;

    // Eight at a time, in the compiler's vectors, which become SSE2, NEON or scalar code.
    void select_flagged(size_t first, size_t stop, ByPosition<uint8_t>& flags) {
        typedef uint16_t Eight __attribute__((vector_size(16)));
        std::memset(flags + stop, 0, 8);
        size_t size = 0;
        Eight base = Eight{} + uint16_t(first), places;
        for (size_t at = first; at < stop; at += 8, base += 8) {
            uint64_t bytes;
            std::memcpy(&bytes, flags + at, 8);
            const size_t bits = bytes * 0x0102040810204080 >> 56;  // The product gathers each byte's low bit.
            std::memcpy(&places, SET_BITS.places[bits], 16);
            places += base;
            std::memcpy(positions_ + size, &places, 16);
            size += SET_BITS.counts[bits];
        }
        size_ = size;
    }
};

// Calls score(tokens, count, logprobs, orders) for each window, whose first token has no context. So a window starts
// `context` tokens early, and what those got from the window before is put back.
template <class Score>
void in_windows(const uint32_t* tokens, size_t count, double* logprobs, uint8_t* orders, size_t context, Score score) {
    double kept_logprobs[MAX_ORDER];
    uint8_t kept_orders[MAX_ORDER];
    for (size_t done = 0; done < count;) {
        const size_t overlap = std::min(done, context), first = done - overlap;
        done = std::min(first + WINDOW_TOKENS, count);
        std::copy_n(logprobs + first, overlap, kept_logprobs), std::copy_n(orders + first, overlap, kept_orders);
        score(tokens + first, done - first, logprobs + first, orders + first);
        std::copy_n(kept_logprobs, overlap, logprobs + first), std::copy_n(kept_orders, overlap, orders + first);
    }
}

}  // namespace statnlp
