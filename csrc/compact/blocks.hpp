// Reading the blocks of a compact model, which docs/file-layouts.md defines. All of it is safe on a damaged file.
#pragma once
#include <type_traits>

#include "text/word_table.hpp"
#include "trie/trie.hpp"

namespace statnlp::compact {

constexpr uint32_t BLOCK = 64;  // n-grams

enum FieldName { RANK, VALUE, CHILDREN, HISTORY };

// A block starts with a byte of flags, a descriptor for each field, and the node of its first child.
constexpr int USUAL_CHILDREN_FLAG = 4, FIRST_CHILD_AT = 9, FIRST_CHILD_BYTES = 6;
constexpr int TOP_HEADER_BYTES = 5, HEADER_BYTES = FIRST_CHILD_AT + FIRST_CHILD_BYTES;

// No header can send a read further than this from its block's start: offset, mask, items, then literals.
constexpr size_t REACH = 1024 + 8 + 8 * BLOCK + 8 * BLOCK;

// A float with no table is stored as this minus its bits. From -16, most log probabilities then need 26 bits.
constexpr uint32_t float_origin(FieldName name) { return name == VALUE ? 0xC1800000 : 0; }

template <class T>
T load(const void* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

inline uint64_t low_bits(uint64_t bits, uint32_t count) { return bits & ((uint64_t(1) << count) - 1); }

// Numbers of `width` bits each.
struct Packed {
    const uint8_t* data;
    uint32_t width;

    uint64_t operator[](uint32_t at) const { return low_bits(load64(data + at * width / 8) >> at * width % 8, width); }
};

// One number for each n-gram of a block. Only those in `mask` have an item; the others are zero.
struct Field {
    uint64_t mask;
    Packed items;

    Field() = default;

    Field(const uint8_t* block, FieldName name) {
        const uint32_t descriptor = load<uint16_t>(block + 1 + 2 * name);
        const uint64_t is_sparse = block[0] >> name & 1;
        const uint8_t* start = block + (descriptor >> 6);
        mask = load64(start) | (is_sparse - 1);  // all ones unless it is sparse
        items = {start + 8 * is_sparse, descriptor & 63};
    }

    uint64_t has(uint32_t slot) const { return mask >> slot & 1; }
    uint32_t items_before(uint32_t slot) const { return __builtin_popcountll(low_bits(mask, slot)); }
    uint64_t operator[](uint32_t slot) const { return items[items_before(slot)] & -has(slot); }
    const uint8_t* literals() const { return items.data + (__builtin_popcountll(mask) * items.width + 7) / 8; }
};

// The values that recur in one field of one order, the commonest first.
struct Table {
    const void* entries;
    uint64_t size;

    template <class T>
    T read(const uint8_t* block, FieldName name, uint32_t slot) const {
        const Field field(block, name);
        const uint64_t code = field[slot];
        if (code < size) return load<T>(static_cast<const T*>(entries) + code);
        if constexpr (sizeof(T) == 4) {
            const uint32_t bits = float_origin(name) - uint32_t(code);
            if (!size) return load<T>(&bits);
        }
        return load<T>(field.literals() + (code - size) % BLOCK * sizeof(T));
    }
};

// The n-grams that extend one history.
struct Children {
    uint64_t first;
    uint32_t count;
};

// The n-grams of one order.
struct Order {
    uint64_t size;
    const uint8_t* data;
    uint64_t last_position;  // that leaves REACH bytes
    Ints positions;          // of each block in `data`
    Level first_ranks;       // of each block, with their search tiers
    Table values, histories;

    const uint8_t* block(uint64_t number) const { return data + std::min(positions[number], last_position); }
};

// The items are running totals, over those n-grams that do not have the block's usual number of children.
inline Children children_of(const uint8_t* block, uint32_t slot, uint64_t longer_size) {
    const Field field(block, CHILDREN);
    const uint32_t usual = block[0] >> USUAL_CHILDREN_FLAG & 1, before = field.items_before(slot);
    const uint64_t total = field.items[before - (before > 0)] & -uint64_t(before > 0);
    const uint64_t first = low_bits(load64(block + FIRST_CHILD_AT), 8 * FIRST_CHILD_BYTES) + total + usual * (slot - before);
    const uint64_t count = usual + ((field.items[before] - total - usual) & -field.has(slot));
    const uint64_t start = std::min(first, longer_size);
    return {start, uint32_t(std::min(count, longer_size - start))};
}

// The place of `wanted` among `length` rising items from `low` on; if it is absent, at least `length`.
inline uint32_t find_item(Packed items, uint32_t low, uint32_t length, uint32_t wanted) {
    uint32_t at = 0;
    for (uint32_t left = length; left > 1; left -= left / 2) at += left / 2 & -uint32_t(items[low + at + left / 2] <= wanted);
    return items[low + at] == wanted ? at : BLOCK;
}

constexpr uint32_t FEW = 8;  // items, which one vector holds

#if STATNLP_X86
template <bool ARE_FEW>
STATNLP_AVX2 uint32_t find_item_avx2(Packed items, uint32_t low, uint32_t length, uint32_t wanted) {
    // A lane has 32 bits, of which up to 7 come before its item.
    if (__builtin_expect(items.width > 25, 0)) return find_item(items, low, length, wanted);
    const __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), key = _mm256_set1_epi32(wanted);
    const __m256i width = _mm256_set1_epi32(items.width), mask = _mm256_set1_epi32((1u << items.width) - 1);
    uint32_t at = 0;
    if constexpr (!ARE_FEW) {  // Every eighth item says which eight to look at.
        const uint32_t bit = low * items.width;
        auto eighth = [&](size_t k) { return load<int>(items.data + bit / 8 + k * items.width); };
        const __m256i loaded = _mm256_setr_epi32(0, eighth(1), eighth(2), eighth(3), eighth(4), eighth(5), eighth(6), eighth(7));
        const __m256i eighths = _mm256_and_si256(_mm256_srl_epi32(loaded, _mm_cvtsi32_si128(bit % 8)), mask);
        const uint32_t above = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(eighths, key)));
        at = FEW * __builtin_ctz((above | 1 << (length + FEW - 1) / FEW) >> 1 | 128);
    }
    // Each lane joins the two 32-bit words that its item may lie in.
    const uint32_t bit = (low + at) * items.width;
    const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(items.data + bit / 8));
    const __m256i bits = _mm256_add_epi32(_mm256_mullo_epi16(lanes, width), _mm256_set1_epi32(bit % 8));
    const __m256i word = _mm256_srli_epi32(bits, 5), shift = _mm256_and_si256(bits, _mm256_set1_epi32(31));
    const __m256i lower = _mm256_srlv_epi32(_mm256_permutevar8x32_epi32(bytes, word), shift);
    const __m256i next = _mm256_permutevar8x32_epi32(bytes, _mm256_add_epi32(word, _mm256_set1_epi32(1)));
    const __m256i upper = _mm256_sllv_epi32(next, _mm256_sub_epi32(_mm256_set1_epi32(32), shift));
    const __m256i equal = _mm256_cmpeq_epi32(_mm256_and_si256(_mm256_or_si256(lower, upper), mask), key);
    return at + _tzcnt_u64(_mm256_movemask_ps(_mm256_castsi256_ps(equal)));
}
#endif

// The ranks of those children of a history that lie in one block.
struct Siblings {
    Packed items;
    uint8_t low, count;  // the first item; the number of children
    bool starts_at_zero;  // Ranks rise, so only the first can be a zero that has no item.
    uint64_t first;

    Siblings() = default;

    Siblings(const uint8_t* block, uint64_t number, Children children) : first(std::max(children.first, number * BLOCK)) {
        const Field field(block, RANK);
        items = field.items, low = field.items_before(first % BLOCK), starts_at_zero = !field.has(first % BLOCK);
        count = std::min(children.first + children.count, (number + 1) * BLOCK) - first;
    }

    // The node that has `rank`, or NO_NODE. ARE_FEW promises at most FEW children.
    template <class Compare, bool ARE_FEW = false>
    uint64_t find(uint32_t rank) const {
        uint32_t at;
#if STATNLP_X86
        if constexpr (std::is_same_v<Compare, Avx2Compare>)
            at = find_item_avx2<ARE_FEW>(items, low, count - starts_at_zero, rank);
        else
#endif
            at = find_item(items, low, count - starts_at_zero, rank);
        at = (at + starts_at_zero) & -uint32_t((rank != 0) | !starts_at_zero);
        return (first + at) | -uint64_t(at >= count);  // Negating true gives NO_NODE.
    }
};

// The blocks that a history's children lie in. It must have some.
inline Search blocks_of(Children children) {
    return {children.first / BLOCK, (children.first + children.count - 1) / BLOCK + 1};
}

struct Model {
    Order orders[MAX_ORDER];
    int order;
    bool has_parts;
};

}  // namespace statnlp::compact
