// Scoring in either of KenLM's layouts, to the same bits as KenLM.
#pragma once
#include "kenlm/layouts.hpp"
#include "kenlm/vocabulary.hpp"

namespace statnlp::kenlm {

// Memory latency bounds scoring, so the tokens of a window go through the model together, an order at a time.
struct Window {
    const uint32_t* words;  // the file's ids
    const uint8_t* starts;  // 1 where a word has no context, as the first has not
    size_t size;
    float* logprobs;
    uint8_t* orders;
};

// base/batches.hpp explains the shape of these loops.
inline void probe_window(const Probing& layout, const Window window) {
    // Of the n-gram that ends at each position, as the file holds them. Where there is none, both have the SIGN: a
    // probability that marks no suffix, and a back-off of -0, which marks no history and adds nothing.
    ByPosition<uint32_t> stored, both_backoffs[2];
    ByPosition<uint64_t> keys;
    ByPosition<uint8_t> found;
    Positions asked;
    const uint32_t* __restrict const words = window.words;
    const uint8_t* __restrict const starts = window.starts;
    float* __restrict const logprobs = window.logprobs;
    uint8_t* __restrict const orders = window.orders;
    const size_t size = window.size;
    for_each_prefetched(size, [&](size_t at) { prefetch_far(layout.values(1, words[at])); }, [&](size_t at) {
        const uint8_t* const values = layout.values(1, words[at]);
        stored[at] = load<uint32_t>(values), both_backoffs[1][at] = load<uint32_t>(values + 4);
    });
    for (size_t at = 0; at < size; ++at) keys[at] = words[at], logprobs[at] = float_of(stored[at] | SIGN), orders[at] = 1;
    for (int n = 2; n <= layout.order; ++n) {
        uint32_t *const backoffs = both_backoffs[(n - 1) % 2], *const longer_backoffs = both_backoffs[n % 2];
        for (size_t at = 1; at < size; ++at) backoffs[at - 1] = starts[at] ? SIGN : backoffs[at - 1];
        asked.select(1, size, [&](size_t at) { return (backoffs[at - 1] != SIGN) & (stored[at] < SIGN); });
        const bool is_last = !asked.size();
        for (size_t i = 0; i < asked.size(); ++i) keys[asked[i]] = suffix_term(keys[asked[i]]) ^ word_term(words[asked[i] - n + 1]);
        std::fill_n(stored, size, SIGN), std::fill_n(longer_backoffs, size, SIGN), std::fill_n(found, size, 0);
        const size_t backoff_offset = n < layout.order ? 12 : 8;  // The top order has none, and what it gets goes unread.
        layout.tables[n - 1].find_all(keys, asked, [&](size_t at, const uint8_t* slot, uint32_t missing) {
            stored[at] = load<uint32_t>(slot + 8) | missing, found[at] = missing + 1;
            longer_backoffs[at] = (load<uint32_t>(slot + backoff_offset) & ~missing) | (SIGN & missing);
        });
        for (size_t at = 1; at < size; ++at) {
            const uint32_t backed_off = bits_of(logprobs[at] + float_of(backoffs[at - 1])), is_found = -uint32_t(found[at]);
            logprobs[at] = float_of(((stored[at] | SIGN) & is_found) | (backed_off & ~is_found)), orders[at] += found[at];
        }
        if (is_last) break;
    }
}

STATNLP_AVX2 inline void probe_window_avx2(const Probing& layout, const Window window) { probe_window(layout, window); }

inline void step_window(const Probing& layout, const Window window) {
    (simd_level == Simd::avx2 ? probe_window_avx2 : probe_window)(layout, window);
}

// build_binary leaves the mark of a history off some n-grams that it made up, though a longer state leads through
// them. So here the matches are found first, and then cut to the states that stepping would have.
__attribute__((noinline)) inline void step_window(const ReversedTrie& layout, const Window window) {
    constexpr size_t WINDOW = ReversedTrie::WINDOW;
    Match matches[WINDOW];
    float logprobs[MAX_ORDER][WINDOW + 16], backoffs[MAX_ORDER][WINDOW + 16];  // padded, so rows share no cache set
    uint8_t lengths[WINDOW];
    ReversedTrie::Questions asked;
    for (size_t i = 0; i < window.size; ++i) layout.prefetch_word(window.words[i]);
    for (size_t i = 0; i < window.size; ++i) matches[i] = layout.unigram(window.words[i]), asked.positions[i] = i;
    asked.size = window.size;
    for (int n = 1; asked.size; ++n) {
        for (size_t q = 0; q < asked.size; ++q) {
            const size_t i = asked.positions[q];
            logprobs[n - 1][i] = matches[i].logprob, backoffs[n - 1][i] = matches[i].backoff, lengths[i] = n;
        }
        if (n == layout.order) break;
        // An n-gram can exist only if both its suffix and its history do.
        size_t kept = 0;
        for (size_t q = 0; q < asked.size; ++q) {
            const size_t i = asked.positions[q];
            asked.positions[kept] = i;
            kept += !window.starts[i] & (lengths[i - (i > 0)] == n) & layout.extends_left(matches[i]);
        }
        asked.size = kept;
        layout.extend_all(n + 1, matches, window.words, asked);
    }
    for (size_t i = 0, state = 0; i < window.size; ++i) {
        if (window.starts[i]) state = 0;
        const size_t n = std::min<size_t>(lengths[i], state + 1);
        float logprob = logprobs[n - 1][i];
        for (size_t k = n; k <= state; ++k) logprob += backoffs[k - 1][i - 1];
        window.logprobs[i] = logprob, window.orders[i] = n;
        for (state = n; state && !extends_right(backoffs[state - 1][i]);) --state;
    }
}

template <class Layout>
struct Scorer {
    Layout layout;
    Renumbering to_file;
    int word_bits;  // A state's node is an n-gram's row, above this many bits of its first word.

    void start(Suffixes& state, bool bos) const {
        const uint64_t word = to_file.apply(BOS);
        state.length = bos, state.nodes[0] = word << word_bits | word;
    }

    // `after` may be `before`, and `before` may come from another model.
    Step step(const Suffixes& before, uint32_t token, Suffixes& after) const {
        uint32_t words[MAX_ORDER];  // from the last leftwards
        uint64_t rows[MAX_ORDER];
        int length = 0;
        words[0] = to_file.apply(token);
        layout.prefetch_word(words[0]);
        for (; length < before.length && length + 1 < layout.order; ++length) {
            rows[length] = before.nodes[length] >> word_bits;
            words[length + 1] = before.nodes[length] & ((uint64_t(1) << word_bits) - 1);
            if (rows[length] >= layout.rows(length + 1)) break;
        }
        layout.prefetch_path(words[0], words + 1, length);
        Match match = layout.unigram(words[0]);
        int n = 1, needed = 0;
        for (; n < layout.order; ++n) {
            after.nodes[n - 1] = match.row << word_bits | words[n - 1];
            if (extends_right(match.backoff)) needed = n;
            if (n > length || !layout.extends_left(match) || !layout.extend(n + 1, match, words[n])) break;
        }
        after.length = needed;
        for (int k = n; k <= length; ++k) match.logprob += layout.backoff(k, rows[k - 1]);
        return {match.logprob, n};
    }

    // Calls take(i, step) for each token from `first` on, with the result of stepping through them all.
    // If `restarts`, each <s> starts a sentence.
    template <class Take>
    void step_all(const uint32_t* tokens, size_t first, size_t count, bool restarts, Take take) const {
        uint32_t words[Layout::WINDOW];
        uint8_t starts[Layout::WINDOW], orders[Layout::WINDOW];
        float logprobs[Layout::WINDOW];
        while (first < count) {
            const size_t start = first - std::min<size_t>(first, layout.order), size = std::min(Layout::WINDOW, count - start);
            to_file.apply_all(tokens + start, size, words);
            for (size_t i = 0; i < size; ++i) starts[i] = restarts & (tokens[start + i] == BOS);
            starts[0] = true;
            step_window(layout, {words, starts, size, logprobs, orders});
            for (size_t i = first - start; i < size; ++i) take(start + i, Step{logprobs[i], orders[i]});
            first = start + size;
        }
    }
};

template <class Layout>
void score_tokens(const Scorer<Layout>& scorer, const uint32_t* tokens, size_t count, double* logprobs, uint8_t* orders) {
    scorer.step_all(tokens, 0, count, true, [&](size_t i, Step step) { logprobs[i] = step.logprob, orders[i] = step.order; });
}

template <class Layout>
float sum_steps(const Scorer<Layout>& scorer, const uint32_t* tokens, size_t first, size_t count) {
    float total = 0;
    scorer.step_all(tokens, first, count, false, [&](size_t, Step step) { total += step.logprob; });
    return total;
}

}  // namespace statnlp::kenlm
