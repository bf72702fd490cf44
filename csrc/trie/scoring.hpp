// Scoring tokens in the trie, a window and an order at a time. base/batches.hpp explains the shape of the loops.
#pragma once
#include "hashed/table.hpp"
#include "trie/stepping.hpp"

namespace statnlp {

constexpr size_t FEW_TOKENS = 128;  // For so few, the many short loops of a window cost more than they save.

// Sixteen entries of a tier at a time, for one comparison.
class Sixteens {
  public:
    Sixteens(const Level& level, int tier) : entries_(level.tiers[tier]), last_start_(level.tier_sizes[tier] - 16) {
        if (level.tier_sizes[tier] >= 16) return;
        std::fill_n(std::copy_n(entries_, level.tier_sizes[tier], padded_), 16 - level.tier_sizes[tier], 0);
        entries_ = padded_, last_start_ = 0;
    }

    const uint32_t* at(uint64_t entry) const { return entries_ + entry; }

    // The start of sixteen that include `low` to `high`, and lie in one cache line if those do.
    uint64_t covering(uint64_t low, uint64_t high) const { return std::min(std::min(low, high & -16), last_start_); }

  private:
    const uint32_t* entries_;
    uint64_t last_start_;
    uint32_t padded_[16];
};

// A Node is as wide as the trie's offsets, or wider. The trie must hold every suffix of its n-grams.
template <class Node, class Compare>
class WindowScorer {
  public:
    WindowScorer(const uint32_t* tokens, size_t count, double* sums, uint8_t* orders)
        : count_(count), sums_(sums), orders_(orders) {
        std::copy_n(tokens, count, tokens_);
    }

    void run(const Trie& trie, const hashed::Table* bigram_index) {
        uint8_t* __restrict const orders = orders_;
        const size_t count = count_;
        ByPosition<Node> both[2];
        std::copy_n(tokens_, count, both[1]), std::fill_n(sums_, count, 0), std::fill_n(orders, count, 1);
        for (int order = 1;; ++order) {
            // The n-grams of this order, and of the next, that end at each position
            Node *const nodes = both[order % 2], *const longer = both[(order + 1) % 2];
            const bool is_top = order == trie.order;
            std::fill_n(longer, count, NONE);
            // An n-gram can exist only if its history and its suffix do, and none reaches across sentences.
            chosen_.select(1, is_top ? 1 : count, [&](size_t at) {
                return (nodes[at - 1] != NONE) & (nodes[at] != NONE) & (tokens_[at] != BOS);
            });
            const bool is_last = !chosen_.size();
            if (order == 1 && bigram_index)
                look_up(*bigram_index, longer);
            else if (!is_last)
                search(trie.levels[order], nodes, longer);
            // A match gives its log probability to its last token and its back-off to the next, where no longer one does.
            add_terms<0>(trie.levels[order - 1].logprob, nodes, longer);
            if (!is_top) add_terms<1>(trie.levels[order - 1].backoff, nodes, longer);
            if (is_last) return;
            for (size_t at = 0; at < count; ++at) orders[at] += longer[at] != NONE;
        }
    }

  private:
    static constexpr Node NONE = ~Node(0);
    ByPosition<uint32_t> tokens_;
    const size_t count_;
    double* const sums_;
    uint8_t* const orders_;
    Positions chosen_;

    void look_up(const hashed::Table& index, Node* bigrams) {
        const auto take = [&](size_t at, const auto& line, uint32_t node, uint32_t missing) {
            bigrams[at] = line.values[node % hashed::NODES_PER_LINE] | Node(int32_t(missing));
        };
        index.find_all<hashed::TOP_SLOTS, Compare>(tokens_, tokens_, count_, chosen_, take);
    }

    // Finds each chosen token among the n-grams after the history that ends just before it.
    void search(const Level& level, const Node* histories, Node* found) const {
        // For the i-th chosen token, the nodes that it may yet be: firsts[i] up to stops[i]
        ByPosition<Node> firsts, stops;
        ByPosition<uint32_t> words;
        const size_t count = chosen_.size();
        const auto read = [&](const auto* offsets) {
            chosen_.for_each([&](size_t at) { prefetch_far(offsets + histories[at - 1]); }, [&](size_t i, size_t at) {
                firsts[i] = offsets[histories[at - 1]], stops[i] = offsets[histories[at - 1] + 1], words[i] = tokens_[at];
            });
        };
        if (sizeof(Node) == 8 && level.offsets.wide)
            read(static_cast<const uint64_t*>(level.offsets.data));
        else
            read(static_cast<const uint32_t*>(level.offsets.data));
        const Node size = level.size;
        Node widest = 0;
        for (size_t i = 0; i < count; ++i) {
            stops[i] = std::min(stops[i], size), firsts[i] = std::min(firsts[i], stops[i]);
            widest = std::max<Node>(widest, stops[i] - firsts[i]);
        }
        for (int tier = level.tier_count - 1; tier > 0; --tier)
            if (widest > Node(15) << 4 * (tier - 1)) narrow(level, tier, words, count, firsts, stops);

        const Sixteens row(level, 0);
        const auto fetch = [&](size_t i) { prefetch_far(row.at(firsts[i])), prefetch_far(row.at(stops[i] - (stops[i] > 0))); };
        for_each_prefetched(count, fetch, [&](size_t i) {
            const uint64_t first = firsts[i], length = std::min<Node>(stops[i] - firsts[i], 16);
            const uint64_t start = row.covering(first, first + length - 1);
            const uint32_t equal = Compare::template equal<16>(row.at(start), words[i]) >> (first - start) & ~(~0u << length);
            found[chosen_[i]] = Node(first + __builtin_ctz(equal | 1 << 16)) | -Node(!equal);
        });
    }

    // Cuts each range that spans over 16 entries of the tier below down to one entry of this tier.
    static void narrow(const Level& level, int tier, const uint32_t* words, size_t count, Node* firsts, Node* stops) {
        const int shift = 4 * tier;
        Positions wide;
        wide.select(0, count, [&](size_t i) { return stops[i] - (firsts[i] >> (shift - 4) << (shift - 4)) > Node(1) << shift; });
        if (!wide.size()) return;
        const Sixteens row(level, tier);
        const auto fetch = [&](size_t i) { prefetch_far(row.at((firsts[i] >> shift) + 1)), prefetch_far(row.at((stops[i] - 1) >> shift)); };
        wide.for_each(fetch, [&](size_t, size_t i) {
            // Entry `low` covers the first node. Each later one that is at most the word moves the answer on.
            const uint64_t first = firsts[i], stop = stops[i], low = first >> shift;
            const uint64_t high = std::min((stop - 1) >> shift, low + 16), start = row.covering(low + 1, high);
            const uint32_t beyond = Compare::greater(row.at(start), words[i]) | 2 << (high - start);
            const uint64_t entry = low + __builtin_ctz(beyond >> (low + 1 - start));
            firsts[i] = std::max(first, entry << shift), stops[i] = std::min(stop, (entry + 1) << shift);
        });
    }

    // Gives each token that has no longer match the term of the n-gram that ends BACK positions before it.
    template <size_t BACK>
    void add_terms(const float* terms, const Node* nodes, const Node* longer) {
        double* const sums = sums_;
        chosen_.select(BACK, count_, [&](size_t at) { return (nodes[at - BACK] != NONE) & (longer[at] == NONE); });
        chosen_.for_each([&](size_t at) { prefetch_far(terms + nodes[at - BACK]); },
                         [&](size_t, size_t at) { sums[at] += terms[nodes[at - BACK]]; });
    }
};

template <class Node>
void score_tokens_as(const Trie& trie, const hashed::Table* bigram_index, const uint32_t* tokens, size_t count,
                     double* logprobs, uint8_t* orders) {
    with_best_compare([&](auto compare) {
        in_windows(tokens, count, logprobs, orders, trie.order - 1,
                   [&](auto... window) { WindowScorer<Node, decltype(compare)>(window...).run(trie, bigram_index); });
    });
}

// Gives each token its log probability after those before it, back to the last <s>, and the order that matched.
// Tokens must be below the vocabulary's size. What <s> itself gets means nothing. `bigram_index` may be null.
inline void score_tokens(const Trie& trie, const hashed::Table* bigram_index, const uint32_t* tokens, size_t count,
                         double* logprobs, uint8_t* orders) {
    if (count <= FEW_TOKENS)
        return with_best_compare([&](auto compare) { score_few<decltype(compare), true>(trie, tokens, count, logprobs, orders); });
    const bool is_wide = std::any_of(trie.levels + 1, trie.levels + trie.order, [](const Level& level) {
        return level.offsets.wide || level.size >= UINT32_MAX;
    });
    (is_wide ? score_tokens_as<uint64_t> : score_tokens_as<uint32_t>)(trie, bigram_index, tokens, count, logprobs, orders);
}

}  // namespace statnlp
