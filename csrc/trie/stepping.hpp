// Scoring one word at a time from a state, as a decoder does. Safe on a damaged file and on another model's state.
#pragma once
#include "trie/trie.hpp"
#include "text/word_table.hpp"

namespace statnlp {

// `after` may be `before`. Sums are in float and from the shortest context up, which gives KenLM's bits.
template <class Compare>
Step step_with(const Trie& trie, const Suffixes& before, uint32_t word, Suffixes& after) {
    const Level* const levels = trie.levels;
    Search searches[MAX_ORDER];
    int tiers[MAX_ORDER], length = 0, top_tier = 0;
    float backoffs[MAX_ORDER];
    for (; length < before.length && length + 1 < trie.order; ++length) {
        const Level& level = levels[length + 1];
        if (before.nodes[length] >= level.histories()) break;
        backoffs[length] = levels[length].backoff[before.nodes[length]];
        level.children(before.nodes[length], searches[length].first, searches[length].last);
        tiers[length] = searches[length].begin(level, word);
        top_tier = std::max(top_tier, tiers[length]);
    }
    // The orders' searches are independent: taken abreast, they wait for memory together.
    for (int tier = top_tier; tier; --tier)
        for (int k = 0; k < length; ++k) {
            if (tiers[k] < tier) continue;
            searches[k].narrow<Compare>(levels[k + 1], tier, word);
            searches[k].prefetch_tier(levels[k + 1], tier - 1);
        }
    for (int k = 0; k < length; ++k) {
        prefetch(levels[k + 1].logprob + searches[k].first);
        if (k + 2 == trie.order) break;
        prefetch(levels[k + 1].backoff + searches[k].first);
        prefetch(levels[k + 2].offsets.address(searches[k].first));
    }

    uint64_t node = word;
    int order = 1, needed = 0;
    for (; order < trie.order; ++order) {
        const Level& longer = levels[order];
        Search next;
        longer.children(node, next.first, next.last);
        next.prefetch_tier(longer, std::min(next.tier(), longer.tier_count - 1));
        after.nodes[order - 1] = node;
        if ((next.first < next.last) | (levels[order - 1].backoff[node] != 0)) needed = order;
        if (order > length || !longer.size) break;
        const uint64_t found = searches[order - 1].finish<Compare>(longer, word);
        if (found == NO_NODE) break;
        node = found;
    }
    after.length = needed;
    float logprob = levels[order - 1].logprob[node];
    for (int k = order - 1; k < length; ++k) logprob += backoffs[k];
    return {logprob, order};
}

// The word must be below the vocabulary's size.
inline Step step(const Trie& trie, const Suffixes& before, uint32_t word, Suffixes& after) {
    return with_best_compare([&](auto compare) { return step_with<decltype(compare)>(trie, before, word, after); });
}

// What `step` would give for each of at most FIND_BATCH words in turn, starting from no context, but summed in Real.
// If it RESTARTS, each <s> starts a sentence. The words go through the trie together, an order at a time, and their
// terms are read last of all, which hides most of the wait for memory.
template <class Compare, bool RESTARTS, class Real>
void score_few(const Trie& trie, const uint32_t* words, size_t count, Real* logprobs, uint8_t* orders) {
    uint64_t nodes[MAX_ORDER][FIND_BATCH + 8], histories[FIND_BATCH];  // padded, so rows share no cache set
    uint32_t asked_words[FIND_BATCH];
    uint16_t asked[FIND_BATCH + 1];
    size_t asked_count = 0;
    for (size_t i = 0; i < count; ++i) {
        nodes[0][i] = words[i], orders[i] = 1;
        asked[asked_count] = i, asked_count += i && !(RESTARTS && words[i] == BOS);
    }
    for (int order = 1; order < trie.order && asked_count; ++order) {
        const Level& level = trie.levels[order];
        for (size_t k = 0; k < asked_count; ++k) {
            histories[k] = nodes[order - 1][asked[k] - 1], asked_words[k] = words[asked[k]];
            level.prefetch_history(histories[k]);
        }
        find_prefetched<Compare>(level, histories, asked_words, asked_count, [&](size_t k, uint64_t node) {
            nodes[order][asked[k]] = node, orders[asked[k]] = order + (node != NO_NODE);
        });
        // An n-gram can exist only if its history and its suffix do.
        size_t kept = 0;
        for (size_t k = 0; k < asked_count; ++k) {
            const size_t i = asked[kept] = asked[k];
            kept += (orders[i] > order) & (orders[i - 1] > order);
        }
        asked_count = kept;
    }
    // Each word's log probability, then its back-offs. As its match is at most one longer than that of the word
    // before, there are no more back-offs than words.
    const float* terms[2 * FIND_BATCH];
    uint16_t owners[2 * FIND_BATCH];
    size_t size = 0;
    for (size_t i = 0; i < count; ++i) {
        const int order = orders[i], longest_history = i ? std::min<int>(orders[i - 1], trie.order - 1) : 0;
        prefetch(terms[size] = trie.levels[order - 1].logprob + nodes[order - 1][i]), owners[size++] = i;
        for (int k = order - 1; k < longest_history; ++k)
            prefetch(terms[size] = trie.levels[k].backoff + nodes[k][i - 1]), owners[size++] = i;
    }
    std::fill_n(logprobs, count, 0);
    for (size_t k = 0; k < size; ++k) logprobs[owners[k]] += *terms[k];
}

// The sum of the steps over words[first .. count), with the words before them as context.
inline float sum_steps(const Trie& trie, const uint32_t* words, size_t first, size_t count) {
    return with_best_compare([&](auto compare) {
        float total = 0, logprobs[FIND_BATCH];
        uint8_t orders[FIND_BATCH];
        while (first < count) {
            const size_t start = first - std::min<size_t>(first, trie.order - 1);
            const size_t size = std::min(FIND_BATCH, count - start);
            score_few<decltype(compare), false>(trie, words + start, size, logprobs, orders);
            for (; first < start + size; ++first) total += logprobs[first - start];
        }
        return total;
    });
}

}  // namespace statnlp
