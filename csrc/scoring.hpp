// Scoring tokens. Memory latency bounds it, so a window of tokens goes through the trie one order at a time.
#pragma once
#include "trie.hpp"
#include "word_table.hpp"

namespace statnlp {

// Scores at most FIND_BATCH tokens, the first without context. The trie must hold every suffix of its n-grams.
template <class Compare>
void score_window(const Trie& trie, const uint32_t* tokens, size_t count, double* logprobs, uint8_t* orders) {
    uint64_t node_rows[2][FIND_BATCH], histories[FIND_BATCH + 1];
    uint32_t words[FIND_BATCH + 1];
    uint16_t alive_rows[2][FIND_BATCH + 1], asked[FIND_BATCH + 1];
    uint8_t matched_row[FIND_BATCH + 2], *matched = matched_row + 1;
    // A token's score is a sum of terms, which are prefetched when they are known and read an order later.
    const float* terms[2 * FIND_BATCH + 1];
    uint16_t owners[2 * FIND_BATCH + 1];
    size_t term_count = 0, alive_count = count;

    uint64_t *nodes = node_rows[0], *longer_nodes = node_rows[1];
    uint16_t *alive = alive_rows[0], *longer_alive = alive_rows[1];
    for (size_t i = 0; i < count; ++i) nodes[i] = tokens[i], alive[i] = i, matched[i] = 1, logprobs[i] = 0;
    if (trie.order > 1)
        for (size_t i = 0; i < count; ++i) trie.levels[1].prefetch_history(tokens[i]);
    matched[-1] = 0, matched[count] = UINT8_MAX;

    for (int order = 1; alive_count; ++order) {
        const Level& level = trie.levels[order - 1];
        const bool is_top = order == trie.order;
        size_t longer_count = 0;
        if (!is_top) {
            size_t asked_count = 0;
            for (size_t at = 0; at < alive_count; ++at) {
                ptrdiff_t i = alive[at];
                asked[asked_count] = i;
                asked_count += (matched[i - 1] >= order) & (tokens[i] != BOS);
            }
            for (size_t at = 0; at < asked_count; ++at)
                histories[at] = nodes[asked[at] - 1], words[at] = tokens[asked[at]];
            const bool has_next = order + 1 < trie.order;
            const Level& next = trie.levels[order + has_next];
            find_prefetched<Compare>(trie.levels[order], histories, words, asked_count, [&](size_t at, uint64_t node) {
                size_t i = asked[at];
                longer_nodes[i] = node;
                longer_alive[longer_count] = i;
                longer_count += node != NO_NODE;
                matched[i] += node != NO_NODE;
                if (has_next) next.prefetch_history(node | -uint64_t(matched[i + 1] < order));
            });
        }
        for (size_t at = 0; at < term_count; ++at) logprobs[owners[at]] += *terms[at];
        term_count = 0;
        const float* backoff = is_top ? level.logprob : level.backoff;
        for (size_t at = 0; at < alive_count; ++at) {
            size_t i = alive[at];
            terms[term_count] = level.logprob + nodes[i], owners[term_count] = i;
            term_count += matched[i] == order;
            terms[term_count] = backoff + nodes[i], owners[term_count] = i + 1;
            term_count += (matched[i + 1] <= order) & !is_top;
        }
        for (size_t at = 0; at < term_count; ++at) prefetch(terms[at]);
        std::swap(nodes, longer_nodes), std::swap(alive, longer_alive);
        alive_count = longer_count;
    }
    for (size_t at = 0; at < term_count; ++at) logprobs[owners[at]] += *terms[at];
    std::copy_n(matched, count, orders);
}

// Gives each token its log probability after those before it, back to the last <s>, and the order that matched.
// Tokens must be below the vocabulary's size. What <s> itself gets means nothing.
inline void score_tokens(const Trie& trie, const uint32_t* tokens, size_t count, double* logprobs, uint8_t* orders) {
    with_best_compare([&](auto compare) {
        double window_logprobs[FIND_BATCH];
        uint8_t window_orders[FIND_BATCH];
        for (size_t done = 0; done < count;) {
            size_t context = std::min<size_t>(done, trie.order - 1), first = done - context;
            size_t size = std::min(FIND_BATCH, count - first);
            score_window<decltype(compare)>(trie, tokens + first, size, window_logprobs, window_orders);
            std::copy(window_logprobs + context, window_logprobs + size, logprobs + done);
            std::copy(window_orders + context, window_orders + size, orders + done);
            done = first + size;
        }
    });
}

}  // namespace statnlp
