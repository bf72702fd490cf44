// The two steps of EM for a mixture of multinomials: what each does to a block of rows after its sparse product.
// Tables have a column per cluster, and `width` columns with their padding.
#pragma once
#include <algorithm>
#include <cmath>

#include "math/array_math.hpp"

namespace statnlp {

// Rows that pass through every stage together, within the first-level cache.
constexpr int64_t block_rows = 16;

struct Mixture {
    const double *log_totals, *log_priors;  // log beta = log_counts - log_totals
    int64_t width;
};

struct Expectation {
    const double* lengths;
    bool hard;
    double *posteriors, *likelihoods;
};

// Always in four running sums, whatever the vector width.
inline double total(const double* values, int64_t size) {
    Lanes<4>::Real sums{};
    for (int64_t i = 0; i < size; i += 4) sums += *(const Lanes<4>::Real*)(values + i);
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

template <class L>
void expect_block(const Mixture mixture, const Expectation e, int64_t start, int64_t stop, double* sizes,
                  double* words) {
    using Real = typename L::Real;
    const int64_t width = mixture.width, vectors = width / L::width;
    const Real *log_priors = (const Real*)mixture.log_priors, *log_totals = (const Real*)mixture.log_totals;
    int64_t chosen[block_rows];
    for (int64_t i = start; i < stop; ++i) {
        double* scores = e.posteriors + i * width;
        Real *row = (Real*)scores, highest = Real{} - INFINITY;
        const double length = e.lengths[i];
        for (int64_t v = 0; v < vectors; ++v) {
            const Real score = row[v] += log_priors[v] - length * log_totals[v];
            highest = highest > score ? highest : score;
        }
        double best = highest[0];
        for (int lane = 1; lane < L::width; ++lane) best = std::max(best, double(highest[lane]));
        chosen[i - start] = e.hard ? std::find(scores, scores + width - 1, best) - scores : -1;
        e.likelihoods[i] = best;
        for (int64_t v = 0; v < vectors; ++v) row[v] -= best;
    }

    exp_all(e.posteriors + start * width, (stop - start) * width);

    double sums[block_rows] = {};
    for (int64_t i = start; i < stop; ++i) {
        double* weights = e.posteriors + i * width;
        const int64_t label = chosen[i - start];
        if (label >= 0) std::fill_n(weights, width, 0.), weights[label] = 1;
        const double sum = total(weights, width), factor = 1 / sum, length = e.lengths[i];
        sums[i - start] = sum;
        for (int64_t v = 0; v < vectors; ++v) {
            const Real posterior = ((Real*)weights)[v] *= factor;
            ((Real*)sizes)[v] += posterior;
            ((Real*)words)[v] += posterior * length;
        }
    }
    log_in_place<L>(sums, block_rows, 0);
    for (int64_t i = start; i < stop; ++i) e.likelihoods[i] += sums[i - start];
}

// Turns a block of `documents @ log_counts` into posteriors, finds its log-likelihoods, and adds to the expected
// documents and words of each cluster. For a document that goes wholly to one cluster, the likelihood is that of
// the two together.
inline void expect(const Mixture& mixture, Expectation e, int64_t start, int64_t stop, double* sizes, double* words) {
    on_lanes([&](auto lanes) { expect_block<decltype(lanes)>(mixture, e, start, stop, sizes, words); });
}

// Turns a block of `words @ posteriors` into log(that + alpha), and returns its sum, padding included.
inline double maximise(double* counts, int64_t size, double alpha) {
    log_all(counts, size, alpha);
    return total(counts, size);
}

}  // namespace statnlp
