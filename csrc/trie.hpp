// Finding n-grams in the trie. Every function here is safe on arrays from a damaged file.
#pragma once
#include <algorithm>

#include "ints.hpp"
#include "simd.hpp"

namespace statnlp {

constexpr int MAX_ORDER = 32;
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

// Each `greater` gives one bit for each of 16 values that is above `word`.
struct PortableCompare {
    static uint32_t greater(const uint32_t* values, uint32_t word) {
        uint32_t bits = 0;
        for (int i = 0; i < 16; ++i) bits |= uint32_t(values[i] > word) << i;
        return bits;
    }
};

#if STATNLP_X86
struct Sse2Compare {
    static uint32_t greater(const uint32_t* values, uint32_t word) {
        const __m128i sign = _mm_set1_epi32(INT32_MIN), limit = _mm_set1_epi32(word ^ 0x80000000);
        auto four = [&](int at) {
            __m128i loaded = _mm_loadu_si128(reinterpret_cast<const __m128i*>(values + at));
            return _mm_cmpgt_epi32(_mm_xor_si128(loaded, sign), limit);
        };
        return _mm_movemask_epi8(_mm_packs_epi16(_mm_packs_epi32(four(0), four(4)), _mm_packs_epi32(four(8), four(12))));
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
};

template <class Work>
STATNLP_AVX2 auto with_avx2(Work& work) {
    return work(Avx2Compare{});
}
#endif

// Calls work(compare) with the best comparison that this processor has.
template <class Work>
auto with_best_compare(Work work) {
#if STATNLP_X86
    if (simd_level == Simd::avx2) return with_avx2(work);
    if (simd_level == Simd::sse2) return work(Sse2Compare{});
#endif
    return work(PortableCompare{});
}

// The search for one word among one history's n-grams, which narrows [first, last) a tier at a time.
struct Search {
    uint64_t first, last;

    // The lowest tier in which the range has at most 16 entries.
    int tier() const { return (63 - __builtin_clzll((last - first - (last > first)) | 1)) / 4; }

    static uint64_t entry(uint64_t node, int tier) { return (node + (uint64_t(1) << 4 * tier) - 1) >> 4 * tier; }

    void prefetch_tier(const Level& level, int tier) const {
        prefetch(level.tiers[tier] + entry(first, tier));
        prefetch(level.tiers[tier] + entry(last, tier) - (last > first));
    }

    // How many of the tier's entries in [start, stop) are at most `word`.
    template <class Compare>
    static uint64_t rank(const Level& level, int tier, uint64_t start, uint64_t stop, uint32_t word) {
        // Where the entries share a cache line, read that line and no other.
        uint64_t skip = start % 16 & -uint64_t(start % 16 + (stop - start) <= 16);
        if (__builtin_expect(start - skip + 16 > level.tier_sizes[tier], 0)) {
            uint64_t at = start;
            while (at < stop && level.tiers[tier][at] <= word) ++at;
            return at - start;
        }
        return __builtin_ctz(Compare::greater(level.tiers[tier] + start - skip, word) >> skip | 1u << (stop - start));
    }

    template <class Compare>
    void narrow(const Level& level, int tier, uint32_t word) {
        uint64_t start = entry(first, tier), at = start + rank<Compare>(level, tier, start, entry(last, tier), word);
        last = std::min(last, at << 4 * tier);
        first = std::max(first, (at - (at > 0)) << 4 * tier);
    }

    // The level must not be empty.
    template <class Compare>
    uint64_t finish(const Level& level, uint32_t word) const {
        uint64_t below = rank<Compare>(level, 0, first, last, word);
        uint64_t node = std::min(first + below - (below > 0), level.size - 1);
        return node | -uint64_t((below == 0) | (level.tiers[0][node] != word));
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
    uint8_t tiers[FIND_BATCH], wide[FIND_BATCH + 1];
    size_t wide_count = 0;
    for (size_t i = 0; i < count; ++i) {
        Search& search = searches[i];
        level.children(std::min(histories[i], history_count - 1), search.first, search.last);
        int tier = search.tier();
        if (__builtin_expect((histories[i] >= history_count) | (tier >= level.tier_count), 0)) search = {}, tier = 0;
        search.prefetch_tier(level, tier);
        tiers[i] = tier;
        wide[wide_count] = uint8_t(i);
        wide_count += tier > 0;
    }
    while (wide_count) {
        size_t still_wide = 0;
        for (size_t at = 0; at < wide_count; ++at) {
            size_t i = wide[at];
            int tier = tiers[i]--;
            searches[i].narrow<Compare>(level, tier, words[i]);
            prefetch(level.tiers[tier - 1] + Search::entry(searches[i].first, tier - 1));
            wide[still_wide] = uint8_t(i);
            still_wide += tier > 1;
        }
        wide_count = still_wide;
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
                level.prefetch_history(histories[std::min(first + i + FIND_BATCH, nodes.size - 1)]);
            });
        }
    });
}

}  // namespace statnlp
