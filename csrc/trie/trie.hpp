// Finding n-grams in the trie. Every function here is safe on arrays from a damaged file.
#pragma once
#include <algorithm>

#include "base/ints.hpp"
#include "base/simd.hpp"
#include "trie/state.hpp"

namespace statnlp {

constexpr int MAX_TIERS = 8;
constexpr uint64_t NO_NODE = UINT64_MAX;
constexpr size_t FIND_BATCH = 256;

// The n-grams of one order. Those after history h are words[offsets[h] .. offsets[h + 1]), in rising order.
struct Level {
    Ints offsets;
    // tiers[0] is the words, and tiers[t] is every 16^t-th word: a search tree with no pointers.
    const uint32_t* tiers[MAX_TIERS];
    uint64_t tier_sizes[MAX_TIERS];
    int tier_count;
    uint64_t size;
    const float *logprob, *backoff;

    uint64_t histories() const { return offsets.size - 1; }

    void prefetch_history(uint64_t history) const { prefetch(offsets.address(std::min(history, histories()))); }

    // The n-grams after a history.
    void children(uint64_t history, uint64_t& first, uint64_t& last) const {
        last = std::min(offsets[history + 1], size);
        first = std::min(offsets[history], last);
    }
};

struct Trie {
    Level levels[MAX_ORDER];  // levels[0] holds the unigrams, whose node is their word
    int order;
};

// Each `greater` gives one bit for each of 16 values that is above `word`, and each `equal` one for each of
// COUNT values, 8 or 16, that is `word`.
struct PortableCompare {
    static uint32_t greater(const uint32_t* values, uint32_t word) {
        uint32_t bits = 0;
        for (int i = 0; i < 16; ++i) bits |= uint32_t(values[i] > word) << i;
        return bits;
    }

    template <int COUNT>
    static uint32_t equal(const uint32_t* values, uint32_t word) {
        uint32_t bits = 0;
        for (int i = 0; i < COUNT; ++i) bits |= uint32_t(values[i] == word) << i;
        return bits;
    }
};

#if STATNLP_X86
struct Sse2Compare {
    static uint32_t greater(const uint32_t* values, uint32_t word) {
        // SSE2 compares only signed numbers; flipping both top bits makes that the unsigned order.
        const __m128i sign = _mm_set1_epi32(INT32_MIN), limit = _mm_set1_epi32(word ^ 0x80000000);
        auto four = [&](int at) {
            __m128i loaded = _mm_loadu_si128(reinterpret_cast<const __m128i*>(values + at));
            return _mm_cmpgt_epi32(_mm_xor_si128(loaded, sign), limit);
        };
        return _mm_movemask_epi8(_mm_packs_epi16(_mm_packs_epi32(four(0), four(4)), _mm_packs_epi32(four(8), four(12))));
    }

    template <int COUNT>
    static uint32_t equal(const uint32_t* values, uint32_t word) {
        auto four = [&](int at) {
            return _mm_cmpeq_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(values + at)), _mm_set1_epi32(word));
        };
        auto eight = [&](int at) { return at < COUNT ? _mm_packs_epi32(four(at), four(at + 4)) : _mm_setzero_si128(); };
        return _mm_movemask_epi8(_mm_packs_epi16(eight(0), eight(8)));
    }
};

struct Avx2Compare {
    STATNLP_AVX2 static uint32_t greater(const uint32_t* values, uint32_t word) {
        const __m256i limit = _mm256_set1_epi32(word);
        uint32_t bits = 0;
        for (int at = 0; at < 16; at += 8) {
            __m256i loaded = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(values + at));
            __m256i at_most = _mm256_cmpeq_epi32(_mm256_min_epu32(loaded, limit), loaded);
            bits |= _mm256_movemask_ps(_mm256_castsi256_ps(at_most)) << at;
        }
        return bits ^ 0xFFFF;
    }

    template <int COUNT>
    STATNLP_AVX2 static uint32_t equal(const uint32_t* values, uint32_t word) {
        uint32_t bits = 0;
        for (int at = 0; at < COUNT; at += 8) {
            __m256i loaded = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(values + at));
            bits |= _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(loaded, _mm256_set1_epi32(word)))) << at;
        }
        return bits;
    }
};

template <class Work>
STATNLP_AVX2 auto with_avx2(Work& work) {
    return work(Avx2Compare{});
}
#endif

#if STATNLP_NEON
struct NeonCompare {
    static uint32_t greater(const uint32_t* values, uint32_t word) {
        return bits<16>([&](int at) { return vcgtq_u32(vld1q_u32(values + at), vdupq_n_u32(word)); });
    }

    template <int COUNT>
    static uint32_t equal(const uint32_t* values, uint32_t word) {
        return bits<COUNT>([&](int at) { return vceqq_u32(vld1q_u32(values + at), vdupq_n_u32(word)); });
    }

    // Each lane is narrowed to 16 bits, keeps the bit of its place, and is added to the others.
    template <int COUNT, class Test>
    static uint32_t bits(Test test) {
        static constexpr uint16_t places[16] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
        auto four = [&](int at) { return vreinterpretq_u16_u32(test(at)); };
        auto eight = [&](int at) { return vandq_u16(vuzp1q_u16(four(at), four(at + 4)), vld1q_u16(places + at)); };
        return vaddvq_u16(COUNT > 8 ? vorrq_u16(eight(0), eight(8)) : eight(0));
    }
};
#endif

// Calls work(compare) with the best comparison that this processor has.
template <class Work>
auto with_best_compare(Work work) {
#if STATNLP_X86
    if (simd_level == Simd::avx2) return with_avx2(work);
    if (simd_level == Simd::sse2) return work(Sse2Compare{});
#elif STATNLP_NEON
    if (simd_level == Simd::neon) return work(NeonCompare{});
#endif
    return work(PortableCompare{});
}

// The search for one word among one history's n-grams, which narrows [first, last) a tier at a time. At each tier
// the range lies within one aligned block of 16 entries: one cache line, and one comparison.
struct Search {
    uint64_t first, last;

    // The lowest tier at which the range lies within one block: that of the highest hex digit in which its ends differ.
    int tier() const { return (63 - __builtin_clzll((first ^ (last - (last > first))) | 1)) / 4; }

    // The tier to start from. The rare range that crosses a block of the top tier is first cut there.
    int begin(const Level& level, uint32_t word) {
        int start = tier();
        for (; __builtin_expect(start >= level.tier_count, 0); start = tier()) {
            const uint64_t middle = (last - 1) >> 4 * start << 4 * start;
            (level.tiers[0][middle] <= word ? first : last) = middle;
        }
        return start;
    }

    void prefetch_tier(const Level& level, int tier) const { prefetch(level.tiers[tier] + (first >> 4 * tier)); }

    // The last entry of the tier that is in range and at most `word`, or else the one that covers `first`.
    template <class Compare>
    uint64_t entry(const Level& level, int tier, uint32_t word) const {
        const uint64_t low = first >> 4 * tier, high = (last - 1) >> 4 * tier, block = low & -16;
        const uint32_t* values = level.tiers[tier];
        if (__builtin_expect(block + 16 > level.tier_sizes[tier], 0)) {
            uint64_t at = low;
            while (first < last && at < high && values[at + 1] <= word) ++at;
            return at;
        }
        // Bit i is set if the block's entry i is above the word or past `high`. The zeros after bit low % 16 then
        // count the entries after `low` that are neither. Those before `low` belong to another history.
        const uint32_t beyond = Compare::greater(values + block, word) | ~1u << high % 16;
        return low + __builtin_ctz(beyond >> 1 >> low % 16);
    }

    template <class Compare>
    void narrow(const Level& level, int tier, uint32_t word) {
        const uint64_t start = entry<Compare>(level, tier, word) << 4 * tier;
        first = std::max(first, start), last = std::min(last, start + (uint64_t(1) << 4 * tier));
    }

    // The level must not be empty.
    template <class Compare>
    uint64_t finish(const Level& level, uint32_t word) const {
        const uint64_t node = entry<Compare>(level, 0, word);
        // Negating true gives all ones, which is NO_NODE, with no branch to mispredict.
        return node | -uint64_t((node >= last) | (level.tiers[0][std::min(node, level.size - 1)] != word));
    }
};

// Looks up at most FIND_BATCH n-grams whose histories are prefetched. Each step is prefetched for all of them before
// it is taken for any. The last step calls found(i, node), in which the caller can prefetch what comes next.
template <class Compare, class Found>
void find_prefetched(const Level& level, const uint64_t* histories, const uint32_t* words, size_t count, Found found) {
    const uint64_t history_count = level.histories();
    if (!level.size || !history_count) {
        for (size_t i = 0; i < count; ++i) found(i, NO_NODE);
        return;
    }
    Search searches[FIND_BATCH];
    uint16_t starting[MAX_TIERS][FIND_BATCH], active[FIND_BATCH];  // the searches that start at each tier
    uint32_t starting_count[MAX_TIERS] = {};
    auto start_all = [&](const auto* offsets) {
        for (size_t i = 0; i < count; ++i) {
            const uint64_t history = std::min(histories[i], history_count);
            Search search;
            search.last = std::min<uint64_t>(offsets[history + (history < history_count)], level.size);
            search.first = std::min<uint64_t>(offsets[history], search.last);
            const int tier = search.begin(level, words[i]);
            search.prefetch_tier(level, tier);
            searches[i] = search;
            starting[tier][starting_count[tier]++] = uint16_t(i);
        }
    };
    if (level.offsets.wide)
        start_all(static_cast<const uint64_t*>(level.offsets.data));
    else
        start_all(static_cast<const uint32_t*>(level.offsets.data));
    size_t active_count = 0;
    for (int tier = level.tier_count - 1; tier > 0; --tier) {
        for (size_t at = 0; at < starting_count[tier]; ++at) active[active_count++] = starting[tier][at];
        for (size_t at = 0; at < active_count; ++at) {
            Search search = searches[active[at]];
            search.narrow<Compare>(level, tier, words[active[at]]);
            search.prefetch_tier(level, tier - 1);
            searches[active[at]] = search;
        }
    }
    for (size_t i = 0; i < count; ++i) found(i, searches[i].finish<Compare>(level, words[i]));
}

template <class Compare>
void find_batch(const Level& level, const uint64_t* histories, const uint32_t* words, size_t count, uint64_t* nodes) {
    for (size_t i = 0; i < count; ++i) level.prefetch_history(histories[i]);
    find_prefetched<Compare>(level, histories, words, count, [&](size_t i, uint64_t node) { nodes[i] = node; });
}

// nodes[i] becomes the n-gram of words[i] after histories[i], or all ones. A history out of range has no n-grams.
inline void find_children(const Level level, const Ints histories, const uint32_t* words, const Ints nodes) {
    with_best_compare([&](auto compare) {
        uint64_t from[FIND_BATCH];
        for (size_t first = 0; first < nodes.size; first += FIND_BATCH) {
            size_t count = std::min<size_t>(FIND_BATCH, nodes.size - first);
            for (size_t i = 0; i < count; ++i) from[i] = histories[first + i];
            find_prefetched<decltype(compare)>(level, from, words + first, count, [&](size_t i, uint64_t node) {
                nodes.set(first + i, node);
                level.prefetch_history(histories[std::min<uint64_t>(first + i + FIND_BATCH, nodes.size - 1)]);
            });
        }
    });
}

}  // namespace statnlp
