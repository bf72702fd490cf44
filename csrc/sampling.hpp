// Drawing the next word exactly, from a back-off model that need not be normalised.
#pragma once
#include <unordered_map>
#include <vector>

#include "next_words.hpp"

namespace statnlp {

// SplitMix64. Each sentence has a stream of its own.
struct Random {
    uint64_t state;

    uint64_t next() {
        uint64_t z = state += 0x9e3779b97f4a7c15;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
        z = (z ^ z >> 27) * 0x94d049bb133111eb;
        return z ^ z >> 31;
    }
    void start(uint64_t key, uint64_t stream) { state = stream, state = next() ^ key, state = next(); }
    double uniform() { return (next() >> 11) * 0x1p-53; }
};

// The weight in which `target` falls when they are laid end to end, or `count` if none is above zero.
inline size_t pick(const double* weights, size_t count, double target) {
    size_t chosen = count;
    for (size_t i = 0; i < count && target >= 0; target -= weights[i++])
        if (weights[i] > 0) chosen = i;
    return chosen;
}

// `count` is a multiple of 4.
inline double sum_of(const double* values, size_t count) {
    double sums[4] = {};
    for (size_t i = 0; i < count; i += 4)
        for (int lane = 0; lane < 4; ++lane) sums[lane] += values[i + lane];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// A word's weight is its probability to the power 1 / temperature. Draws do not depend on what is cached.
class Sampler {
  public:
    void configure(double temperature, bool allow_unk, uint64_t top_k, double top_p) {
        if (LN10 / temperature != rate || allow_unk != allows_unk) tables.clear(), running_totals.clear();
        rate = LN10 / temperature, allows_unk = allow_unk, most_words = top_k, most_mass = top_p;
    }

    // The next word, or NO_WORD if none is possible.
    uint32_t draw(const Context& context, Random& random) {
        uint32_t word = NO_WORD;
        on_lanes([&](auto lanes) {
            using L = decltype(lanes);
            if (most_words >= context.after[0].size && most_mass >= 1) word = draw_by_rejection<L>(context, random);
            if (word == NO_WORD) word = draw_from_all<L>(context, random);
        });
        return word;
    }

  private:
    static constexpr size_t BLOCK = 16;

    // One history's weights, relative to the largest so that a low temperature cannot underflow them all.
    struct Table {
        double peak, total;
        size_t start;  // in running_totals, which has one for each block if there are several
    };
    struct Candidate {
        double log;
        uint32_t word;
        bool operator<(const Candidate& other) const { return log > other.log || (log == other.log && word < other.word); }
    };

    double rate = 0, most_mass = 1;
    uint64_t most_words = 0;
    bool allows_unk = false;
    std::unordered_map<uint64_t, Table> tables;
    std::vector<double> running_totals, logs, weights;
    std::vector<Candidate> best;

    bool is_banned(uint32_t word) const { return word == BOS || (word == UNK && !allows_unk); }

    // Fills in the weights of a block of successors, and returns their sum.
    template <class L>
    double weigh_block(const Successors& next, size_t first, double peak, double* block) const {
        std::fill_n(block, BLOCK, 0.);
        const size_t size = std::min<size_t>(BLOCK, next.size - first);
        stored_powers<L>(next.logprob + first, size, peak, rate, block);
        for (size_t at = first; at <= BOS && at < size; ++at)
            if (is_banned(next.word(at))) block[at] = 0;
        return sum_of(block, BLOCK);
    }

    // For a history with a single block, this also fills in `block`.
    template <class L>
    Table table_of(const Successors& next, int depth, double* block) {
        const uint64_t key = next.first * MAX_ORDER + depth;
        const bool is_wide = next.size > BLOCK;
        if (is_wide)
            if (auto found = tables.find(key); found != tables.end() && covers(found->second, next)) return found->second;
        float peak = -99;
        for (size_t at = 0; at < next.size; ++at)
            if (at > BOS || !is_banned(next.word(at))) peak = std::max(peak, next.logprob[at]);
        Table table{peak, 0, running_totals.size()};
        for (size_t first = 0; first < next.size; first += BLOCK) {
            table.total += weigh_block<L>(next, first, peak, block);
            if (is_wide) running_totals.push_back(table.total);
        }
        return is_wide ? tables[key] = table : table;
    }

    static size_t blocks_of(const Successors& next) { return (next.size + BLOCK - 1) / BLOCK; }

    // In a damaged file, two histories of different sizes may start at the same n-gram.
    bool covers(const Table& table, const Successors& next) const { return table.start + blocks_of(next) <= running_totals.size(); }

    // Proposes an n-gram of any order by its weight, and rejects it if a longer one overrides it. What remains is
    // the model's distribution. It gives up at about the cost of weighing every word, which is just as exact.
    template <class L>
    uint32_t draw_by_rejection(const Context& context, Random& random) {
        Table table[MAX_ORDER];
        double blocks[MAX_ORDER][BLOCK], masses[MAX_ORDER + widest_lanes], highest = -INFINITY, total = 0;
        const int count = context.count;
        for (int depth = 0; depth < count; ++depth) {
            table[depth] = table_of<L>(context.after[depth], depth, blocks[depth]);
            masses[depth] = table[depth].total > 0 ? table[depth].peak + context.after[depth].backoff : -INFINITY;
            highest = std::max(highest, masses[depth]);
        }
        for (int depth = 0; depth < count; ++depth) masses[depth] = (masses[depth] - highest) * rate;
        std::fill_n(masses + count, widest_lanes, 0.);
        exp_in_place<L>(masses, count);
        for (int depth = 0; depth < count; ++depth) total += masses[depth] *= table[depth].total;

        for (size_t tries = 8 + context.after[0].size / 64; tries; --tries) {
            const int depth = pick(masses, count, random.uniform() * total);
            if (depth == count) break;
            const Successors& next = context.after[depth];
            double target = random.uniform() * table[depth].total;
            size_t first = 0;
            if (next.size > BLOCK) {
                const double* totals = &running_totals[table[depth].start];
                const size_t block = std::upper_bound(totals, totals + blocks_of(next) - 1, target) - totals;
                first = block * BLOCK, target -= block ? totals[block - 1] : 0;
                weigh_block<L>(next, first, table[depth].peak, blocks[depth]);
            }
            const size_t at = pick(blocks[depth], BLOCK, target);
            if (at == BLOCK) continue;
            const uint32_t word = next.word(first + at);
            // The trie holds every suffix, so a word that any longer history has is in the next one.
            const Successors* longer = &next + 1;
            if (word < context.after[0].size && (depth + 1 == count || longer->find(word) == longer->size)) return word;
        }
        return NO_WORD;
    }

    // Leaves the `most_words` likeliest words in `best`, the likeliest first.
    void keep_best(size_t word_count) {
        best.clear();
        double floor = -INFINITY;
        auto trim = [&] {
            std::nth_element(best.begin(), best.begin() + (most_words - 1), best.end());
            best.resize(most_words), floor = best.back().log;
        };
        const double* values = logs.data();
        for (size_t word = 0; word < word_count; ++word) {
            if (__builtin_expect(!(values[word] > floor), 1)) continue;
            best.push_back({values[word], uint32_t(word)});
            if (best.size() > 2 * most_words + 16) trim();
        }
        if (best.size() > most_words) trim();
        std::sort(best.begin(), best.end());
    }

    template <class L>
    uint32_t draw_from_all(const Context& context, Random& random) {
        size_t count = context.after[0].size;
        const bool is_cut = most_words < count;
        logs.resize(count + 4), weights.resize(count + 4);
        context.logprobs(logs.data());
        if (!allows_unk) logs[UNK] = -INFINITY;
        if (is_cut) {
            keep_best(count);
            count = best.size();
            for (size_t i = 0; i < count; ++i) logs[i] = best[i].log;
        }
        const size_t padded = (count + 3) / 4 * 4;
        double *log = logs.data(), *weight = weights.data(), peaks[4] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
        std::fill(log + count, log + padded, -INFINITY);
        for (size_t i = 0; i < padded; i += 4)
            for (int lane = 0; lane < 4; ++lane) peaks[lane] = std::max(peaks[lane], log[i + lane]);
        const double peak = *std::max_element(peaks, peaks + 4), scale = rate;
        for (size_t i = 0; i < padded; ++i) weight[i] = (log[i] - peak) * scale;
        exp_in_place<L>(weight, padded);

        // A word is in the nucleus if those ranked above it weigh less than top_p. Where a draw is not, neither is any
        // word below it, so those go and the draw is repeated: no sorting, and fewer words every time.
        double total = sum_of(weight, padded);
        for (const double nucleus = most_mass * total;;) {
            const size_t at = pick(weight, count, random.uniform() * total);
            if (at == count) return NO_WORD;
            if (most_mass < 1) {
                const double drawn = log[at];
                for (size_t i = 0; i < at; ++i) weight[i] *= log[i] >= drawn ? 1. : 0.;
                for (size_t i = at; i < count; ++i) weight[i] *= log[i] > drawn ? 1. : 0.;
                total = sum_of(weight, padded);
            }
            if (most_mass >= 1 || total < nucleus) return is_cut ? best[at].word : at;
        }
    }
};

}  // namespace statnlp
