// Scoring in the hashed layout, to the same bits as in the trie. base/batches.hpp explains the shape of the loops.
#pragma once
#include <type_traits>

#include "hashed/table.hpp"
#include "text/word_table.hpp"
#include "trie/trie.hpp"

namespace statnlp::hashed {

struct Unigram {
    uint32_t logprob, backoff;  // the bits of floats
};

struct Model {
    const Unigram* unigrams;       // by word, which is a unigram's node
    const uint8_t* have_children;  // likewise
    Table tables[MAX_ORDER];       // by order - 1, from the bigrams on
    uint64_t word_count;
    int order;
};

// The n-grams of one order that end at each position of a window.
struct Matches {
    ByPosition<uint32_t> nodes, backoffs;  // NONE and 0 where there is none
};

// Sums in Real. If it RESTARTS, each <s> starts a sentence.
template <class Compare, bool RESTARTS, class Real>
void score_window(const Model& model, const uint32_t* window, size_t count, Real* __restrict sums,
                  uint8_t* __restrict orders) {
    Matches both[2];
    ByPosition<uint32_t> tokens, logprobs;
    Positions asked;
    std::copy_n(window, count, tokens);
    const Unigram* const unigrams = model.unigrams;
    for_each_prefetched(count, [&](size_t at) { prefetch_far(unigrams + tokens[at]); }, [&](size_t at) {
        logprobs[at] = unigrams[tokens[at]].logprob, both[1].backoffs[at] = unigrams[tokens[at]].backoff;
    });
    for (size_t at = 0; at < count; ++at) sums[at] = Real(0) + as_float(logprobs[at]), both[1].nodes[at] = tokens[at];
    std::fill_n(orders, count, 1);
    for (int order = 2; order <= model.order; ++order) {
        const uint32_t *__restrict nodes = both[(order - 1) % 2].nodes, *__restrict backoffs = both[(order - 1) % 2].backoffs;
        Matches& longer = both[order % 2];
        // An n-gram can exist only if its history and its suffix do, and none reaches across sentences.
        asked.select(1, count, [&](size_t at) {
            return (nodes[at - 1] != NONE) & (nodes[at] != NONE) & !(RESTARTS && tokens[at] == BOS);
        });
        const bool is_last = !asked.size();
        std::fill_n(longer.nodes, count, NONE), std::fill_n(longer.backoffs, count, 0);
        const auto take = [&](size_t at, const auto& line, uint32_t node, uint32_t missing) {
            longer.nodes[at] = node | missing, logprobs[at] = line.values[node % NODES_PER_LINE];
        };
        const auto take_both = [&](size_t at, const Line<SLOTS>& line, uint32_t node, uint32_t missing) {
            take(at, line, node, missing), longer.backoffs[at] = line.backoff(node % NODES_PER_LINE) & ~missing;
        };
        const Table& table = model.tables[order - 1];
        if (order == model.order)
            table.find_all<TOP_SLOTS, Compare>(nodes, tokens, count, asked, take);
        else
            table.find_all<SLOTS, Compare>(nodes, tokens, count, asked, take_both);
        // A token with a match starts again from its log probability, and any other backs off.
        for (size_t at = 1; at < count; ++at) {
            const uint32_t found = -uint32_t(longer.nodes[at] != NONE);
            // Masks vectorise where a choice between two sums does not.
            std::conditional_t<sizeof(Real) == 8, int64_t, int32_t> kept;
            Real sum;
            std::memcpy(&kept, sums + at, sizeof sum);
            kept &= ~int32_t(found);
            std::memcpy(&sum, &kept, sizeof sum);
            sums[at] = sum + as_float((logprobs[at] & found) | (backoffs[at - 1] & ~found));
        }
        for (size_t at = 1; at < count; ++at) orders[at] += longer.nodes[at] != NONE;
        if (is_last) break;
    }
}

// As statnlp::score_tokens.
inline void score_tokens(const Model& model, const uint32_t* tokens, size_t count, double* logprobs, uint8_t* orders) {
    with_best_compare([&](auto compare) {
        in_windows(tokens, count, logprobs, orders, model.order - 1,
                   [&](auto... window) { score_window<decltype(compare), true>(model, window...); });
    });
}

// As statnlp::sum_steps.
inline float sum_steps(const Model& model, const uint32_t* words, size_t first, size_t count) {
    return with_best_compare([&](auto compare) {
        float total = 0;
        ByPosition<float> logprobs;
        ByPosition<uint8_t> orders;
        while (first < count) {
            const size_t start = first - std::min<size_t>(first, model.order - 1);
            const size_t size = std::min(WINDOW_TOKENS, count - start);
            score_window<decltype(compare), false>(model, words + start, size, logprobs, orders);
            for (; first < start + size; ++first) total += logprobs[first - start];
        }
        return total;
    });
}

// As statnlp::step_with.
template <class Compare>
Step step_with(const Model& model, const Suffixes& before, uint32_t word, Suffixes& after) {
    // The keys need nothing from memory, so the lines of all orders can be on their way at once.
    uint32_t tags[MAX_ORDER], home_lines[MAX_ORDER], backoffs[MAX_ORDER];
    int length = 0;
    for (; length < before.length && length + 1 < model.order; ++length) {
        const uint64_t history = before.nodes[length], line = history / NODES_PER_LINE, slot = history % NODES_PER_LINE;
        const Table &own = model.tables[length], &longer = model.tables[length + 1];
        if (length ? line >= Addressing::line_count(own.homes) || slot >= SLOTS : history >= model.word_count) break;
        backoffs[length] = length ? own.lines<SLOTS>()[line].backoff(slot) : model.unigrams[history].backoff;
        tags[length] = longer.tag(history, word), home_lines[length] = longer.home_line(history, tags[length]);
        prefetch(longer.lines<SLOTS>() + home_lines[length]);
    }
    uint32_t node = word, logprob = model.unigrams[word].logprob, backoff = model.unigrams[word].backoff;
    bool has_children = model.have_children[word];
    int order = 1, needed = 0;
    for (; order < model.order; ++order) {
        after.nodes[order - 1] = node;
        if (has_children | (as_float(backoff) != 0)) needed = order;
        if (order > length) break;
        const Table& table = model.tables[order];
        const bool is_top = order + 1 == model.order;
        node = is_top ? table.find<TOP_SLOTS, Compare>(home_lines[order - 1], tags[order - 1])
                      : table.find<SLOTS, Compare>(home_lines[order - 1], tags[order - 1]);
        if (node == NONE) break;
        const uint32_t line = node / NODES_PER_LINE, slot = node % NODES_PER_LINE;
        if (is_top) {
            logprob = table.lines<TOP_SLOTS>()[line].values[slot];
        } else {
            const Line<SLOTS>& held = table.lines<SLOTS>()[line];
            logprob = held.values[slot], backoff = held.backoff(slot), has_children = held.flags >> (PASSING_FLAGS + slot) & 1;
        }
    }
    after.length = needed;
    float total = as_float(logprob);
    for (int k = order - 1; k < length; ++k) total += as_float(backoffs[k]);
    return {total, order};
}

inline Step step(const Model& model, const Suffixes& before, uint32_t word, Suffixes& after) {
    return with_best_compare([&](auto compare) { return step_with<decltype(compare)>(model, before, word, after); });
}

}  // namespace statnlp::hashed
