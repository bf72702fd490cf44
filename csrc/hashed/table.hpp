// A hash table of one order's n-grams, in which a look-up reads one cache line. A key is a history's node and a word.
// An entry's tag and position together determine its key, so there are no false matches. Model files store these
// tables: docs/file-layouts.md specifies them. Look-ups are safe whatever the lines hold.
#pragma once
#include "base/batches.hpp"

namespace statnlp::hashed {

constexpr uint32_t NONE = UINT32_MAX;  // no node

// A line holds five n-grams that have back-offs, or seven that have none. A node is line * 8 + slot.
constexpr int SLOTS = 5, TOP_SLOTS = 7, NODES_PER_LINE = 8;

// A tag's low bits are of the key. Those above hold 1 + the entry's distance from its home line; 0 is an empty slot.
constexpr int KEY_BITS = 28;
constexpr uint32_t ONE_LINE = 1 << KEY_BITS, MOST_DISTANCE = 14;

// After each segment of home lines come MOST_DISTANCE spare ones, so that threads can fill segments independently.
constexpr uint32_t SEGMENT_HOMES = 1 << 14, SEGMENT_LINES = SEGMENT_HOMES + MOST_DISTANCE;

// The low flags of a line tell which keys may lie beyond it. Each of the rest, whether a slot's n-gram has children.
constexpr int PASSING_FLAGS = 32 - SLOTS;

template <int SLOT_COUNT>
struct Line {
    uint32_t tags[SLOT_COUNT], flags;
    uint32_t values[15 - SLOT_COUNT];  // the bits of each slot's log probability, then of each one's back-off

    uint32_t backoff(uint32_t slot) const { return values[SLOT_COUNT + slot]; }

    // One bit for each slot that has this tag.
    template <class Compare>
    uint32_t matches(uint32_t tag) const {
        return Compare::template equal<8>(reinterpret_cast<const uint32_t*>(this), tag) & ((1 << SLOT_COUNT) - 1);
    }
};

inline float as_float(uint32_t bits) {
    float value;
    std::memcpy(&value, &bits, 4);
    return value;
}

// The flag that an entry sets in each line that it passes. The factor's low zeros shift its distance out.
inline uint32_t passing_flag(uint32_t tag) { return uint64_t(tag * 0x2545F4C0) * PASSING_FLAGS >> 32; }

// The bits that numbers below `count` need; at least 1.
inline int bits_for(uint64_t count) { return 64 - __builtin_clzll((std::max<uint64_t>(count, 2) - 1)); }

// Where keys belong. Multiplying by an odd number spreads the histories evenly round a circle of 2^32 points, the
// tag's hash turns that circle, and each home is an equal arc of it. Histories that share their `low_bits`, which
// go into the tag, are then at least an arc apart.
struct Addressing {
    uint32_t homes, factor;
    int history_bits, low_bits;

    Addressing() = default;

    // `homes` must not be 0, and `histories` is at most 2^32.
    Addressing(uint32_t homes, uint64_t histories) : homes(homes), history_bits(bits_for(histories)) {
        factor = (0x9E3779B9 >> (32 - history_bits) | 1) << (32 - history_bits);
        low_bits = std::clamp(history_bits - (31 - __builtin_clz(homes)), 0, KEY_BITS);
    }

    // With fewer homes, a word and the low bits would not fit in a tag.
    static uint64_t least_homes(uint64_t histories, uint64_t word_count) {
        return uint64_t(1) << std::max(0, bits_for(histories) + bits_for(word_count) - KEY_BITS);
    }

    static uint64_t line_count(uint64_t homes) { return homes + (homes + SEGMENT_HOMES - 1) / SEGMENT_HOMES * MOST_DISTANCE; }

    // As it is in its home line.
    uint32_t tag(uint32_t history, uint32_t word) const { return ONE_LINE | word << low_bits | low_part(history); }

    uint32_t home_line(uint32_t history, uint32_t tag) const {
        const uint32_t home = uint64_t(history * factor + turn(tag)) * homes >> 32;
        return home + home / SEGMENT_HOMES * MOST_DISTANCE;
    }

    uint32_t low_part(uint32_t number) const { return number & ((uint32_t(1) << low_bits) - 1); }

    static uint32_t turn(uint32_t tag) {
        const uint32_t product = tag * 0x9E3779B1;
        return (product ^ product >> 15) * 0x85EBCA6B;
    }
};

struct Table : Addressing {
    const void* data;  // line_count(homes) lines

    Table() = default;
    Table(const Addressing& addressing, const void* data) : Addressing(addressing), data(data) {}

    template <int SLOT_COUNT>
    const Line<SLOT_COUNT>* lines() const {
        return static_cast<const Line<SLOT_COUNT>*>(data);
    }

    // For each position that is `asked`, looks up words[position] after histories[position - 1]. That may take several
    // calls of take(position, line, node, missing), of which the last counts. `missing` is all ones or 0; where it is
    // all ones, `node` is just some node of `line`. This uses `asked` up.
    template <int SLOT_COUNT, class Compare, class Take>
    void find_all(const uint32_t* histories, const uint32_t* words, size_t count, Positions& asked, Take take) const {
        const Table table = *this;
        ByPosition<uint32_t> tags, home_lines;
        ByPosition<uint8_t> goes_on;
        for (size_t at = 1; at < count; ++at) {
            tags[at] = table.tag(histories[at - 1], words[at]);
            home_lines[at] = table.home_line(histories[at - 1], tags[at]);
        }
        for (uint32_t distance = 0; distance <= MOST_DISTANCE && asked.size(); ++distance) {
            const Line<SLOT_COUNT>* const lines = table.lines<SLOT_COUNT>() + distance;
            const auto fetch = [&](size_t at) { prefetch_far(lines + home_lines[at]); };
            asked.for_each(fetch, [&](size_t i, size_t at) {
                const uint32_t home = home_lines[at], tag = tags[at] + distance * ONE_LINE;
                const uint32_t matches = lines[home].template matches<Compare>(tag), missing = -uint32_t(!matches);
                const uint32_t slot = __builtin_ctz(matches | 1 << NODES_PER_LINE) % NODES_PER_LINE;
                const uint32_t flags = lines[home].flags;
                take(at, lines[home], (home + distance) * NODES_PER_LINE + slot, missing);
                goes_on[i] = (flags & missing) >> passing_flag(tag) & 1;
            });
            asked.keep(goes_on);
        }
    }

    // One key's node, or NONE.
    template <int SLOT_COUNT, class Compare>
    uint32_t find(uint32_t line, uint32_t tag) const {
        for (uint32_t distance = 0; distance <= MOST_DISTANCE; ++distance, ++line, tag += ONE_LINE) {
            const Line<SLOT_COUNT>& held = lines<SLOT_COUNT>()[line];
            if (const uint32_t matches = held.template matches<Compare>(tag))
                return line * NODES_PER_LINE + __builtin_ctz(matches);
            if (!(held.flags >> passing_flag(tag) & 1)) break;
        }
        return NONE;
    }
};

}  // namespace statnlp::hashed
