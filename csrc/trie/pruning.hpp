// The loops of pruning by expected counts, over the n-grams after some histories.
// statnlp/_training/expected_counts.py explains the method and its letters.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "base/ints.hpp"
#include "math/array_math.hpp"

namespace statnlp {

constexpr double least_count = 1e-30, least_share = 1e-9;

// Each n-gram's history, in zeros that have one item to spare. No branch depends on a history's length.
inline void find_owners(const uint32_t* offsets, size_t histories, uint32_t* owners) {
    for (size_t g = 0; g < histories; ++g) owners[offsets[g]] = uint32_t(g);
    uint32_t owner = 0;
    for (size_t i = 0, size = offsets[histories]; i < size; ++i) owners[i] = owner = std::max(owner, owners[i]);
}

inline void add_each(double* totals, Ints indexes, uint64_t first, const double* values) {
    const auto add = [=](const auto* at) {
        constexpr size_t ahead = 64;
        size_t i = 0;
        for (; i + ahead < indexes.size; ++i) {
            prefetch(&totals[at[i + ahead] - first]);
            totals[at[i] - first] += values[i];
        }
        for (; i < indexes.size; ++i) totals[at[i] - first] += values[i];
    };
    indexes.wide ? add(static_cast<const uint64_t*>(indexes.data)) : add(static_cast<const uint32_t*>(indexes.data));
}

// The formulas of a model that has lost n-grams. Each array has an item for each history or for each n-gram.
struct KeptNgrams {
    size_t histories, size;
    const uint32_t* owners;     // each n-gram's history
    const double* occurrences;  // N, of the histories
    const double* expected;     // E
    const double* lower;        // q(w|g'), or null for unigrams

    // B and S of each history.
    void leftovers(std::vector<double>& backed_off, std::vector<double>& unseen) const {
        backed_off.assign(histories, 0), unseen.assign(histories, 1);
        if (!lower) return;
        for (size_t i = 0; i < size; ++i) backed_off[owners[i]] += expected[i], unseen[owners[i]] -= lower[i];
        for (size_t g = 0; g < histories; ++g) {
            backed_off[g] = std::max(occurrences[g] - backed_off[g], least_share * occurrences[g] + least_count);
            unseen[g] = std::max(unseen[g], least_share);
        }
    }

    // What dropping each n-gram costs, if its suffix, whose C is `lower_own`, is then fitted again.
    void losses(const double* lower_own, float* loss) const {
        std::vector<double> backed_off, unseen;
        leftovers(backed_off, unseen);
        constexpr size_t stretch = 256;
        double as[stretch], bs[stretch], cs[stretch], ds[stretch], rs[stretch], logs[3 * stretch];
        for (size_t start = 0; start < size; start += stretch) {
            const size_t count = std::min(stretch, size - start);
            for (size_t j = 0; j < stretch; ++j) {
                const size_t i = start + std::min(j, count - 1);
                as[j] = std::max(expected[i], least_count), bs[j] = backed_off[owners[i]];
                cs[j] = std::max(lower_own[i], least_count), ds[j] = std::max(lower[i], 1e-100) / unseen[owners[i]];
            }
            for (size_t j = 0; j < stretch; ++j) {
                const double a = as[j], b = bs[j], c = cs[j], d = ds[j], linear = c + (b - c) * d;
                // The positive root of c d r^2 + linear r - (a + c), in the form that does not cancel
                const double sum = std::fabs(linear) + std::sqrt(linear * linear + 4 * c * d * (a + c));
                const double r = (linear > 0 ? 2 * (a + c) : sum) / (linear > 0 ? sum : 2 * c * d);
                const double per_t = (1 + d * r) / (a + b);
                logs[j] = a * per_t / (d * r), logs[stretch + j] = b * per_t, logs[2 * stretch + j] = rs[j] = r;
            }
            log_all(logs, 3 * stretch);
            for (size_t j = 0; j < count; ++j) {
                const double absorbing = cs[j] * (rs[j] - 1 - logs[2 * stretch + j]);
                loss[start + j] = float(std::max(0., as[j] * logs[j] + bs[j] * logs[stretch + j] + absorbing));
            }
        }
    }

    // One step of refitting. It is given, and gives for the order below, the terms that are summed by suffix:
    // R(g) - N(g) of each history, and R(g) of each n-gram gw.
    void refit(const double* own, const double* history_sums, const double* ngram_sums, double* probability,
               double* weight, double* history_terms, double* ngram_terms) const {
        std::vector<double> rest, unseen, ratio(histories), total(histories);
        leftovers(rest, unseen);
        for (size_t g = 0; g < histories; ++g) {
            ratio[g] = rest[g] / unseen[g], history_terms[g] = ratio[g] - occurrences[g];
            rest[g] /= std::max(occurrences[g] + history_sums[g], std::max(rest[g], least_count));
        }
        for (size_t i = 0; i < size; ++i) {
            const size_t g = owners[i];
            const double exposure = std::max(occurrences[g] + history_sums[g] - ngram_sums[i], 0.);
            const double prior = 1e-6 * occurrences[g];
            if (prior > least_count) probability[i] = (own[i] + prior * probability[i]) / (exposure + prior);
            total[g] += probability[i], ngram_terms[i] = ratio[g];
        }
        for (size_t g = 0; g < histories; ++g) {
            // A history that never occurs keeps its probabilities.
            if (!(1e-6 * occurrences[g] > least_count)) rest[g] = std::max(1 - total[g], least_share);
            total[g] = 1 / (total[g] + rest[g]), weight[g] = rest[g] * total[g] / unseen[g];
        }
        for (size_t i = 0; i < size; ++i) probability[i] *= total[owners[i]];
    }
};

}  // namespace statnlp
