// Interpolated discounting: P(w|h) = (a - D(a)) / T + gamma(h) P(w|h'). See smoothing.pyx for the terms.
#pragma once
#include <algorithm>
#include <vector>

#include "base/ints.hpp"
#include "math/log10.hpp"

namespace statnlp {

struct Histories {
    size_t size;
    const uint32_t* offsets;  // size + 1 of them
    Ints counts;              // This and the rest have an item for each n-gram.
    const float* lower;
    const uint8_t* kept;  // null if all stay
};

struct Interpolated {
    float *probability, *gamma;  // The first may be null if the parts are wanted.
    float *masses, *scales;  // null unless the parts are wanted
};

template <class Count>
void interpolate_counts(const Histories in, const Count* counts, const double* discounts, uint64_t last,
                        const Interpolated out) {
    auto discount = [&](uint64_t count) { return discounts[std::min(count, last)]; };
    struct Weights {
        double scale, gamma;
    };
    auto weights = [](uint64_t total, double freed) { return total ? Weights{1.0 / total, freed / total} : Weights{0, 1}; };
    auto smooth = [&](size_t history) {
        const size_t first = in.offsets[history], end = in.offsets[history + 1];
        uint64_t total = 0;
        double freed = 0;
        for (size_t i = first; i < end; ++i) {
            total += counts[i];
            freed += in.kept && !in.kept[i] ? double(counts[i]) : discount(counts[i]);
        }
        const auto [scale, gamma] = weights(total, freed);
        for (size_t i = first; out.probability && i < end; ++i)
            out.probability[i] = float(std::min(1.0, (counts[i] - discount(counts[i])) * scale + gamma * in.lower[i]));
        out.gamma[history] = float(gamma);
        if (out.scales) out.scales[history] = float(scale);
    };

    // Most histories have one n-gram, with a small count, or none. Their results come from a table, in a loop with no
    // branch to mispredict. It lists the other histories, for which `smooth` then overwrites what it wrote.
    constexpr size_t SMALL = 64, BATCH = 1024;
    struct {
        double own;
        Weights weights;
    } lone[2][SMALL];  // by whether the n-gram is pruned, and its count
    for (uint64_t count = 0; count < SMALL; ++count)
        for (int pruned : {0, 1}) {
            const Weights found = weights(count, pruned ? double(count) : discount(count));
            lone[pruned][count] = {(count - discount(count)) * found.scale, found};
        }
    size_t history = 0, filled = in.size;
    while (filled && in.offsets[filled - 1] == in.offsets[in.size]) --filled;  // After these there is no n-gram to read.
    while (history < filled) {
        size_t others[BATCH], other_count = 0;
        for (const size_t stop = std::min(history + BATCH, filled); history < stop; ++history) {
            const size_t at = in.offsets[history], size = in.offsets[history + 1] - at;
            const uint64_t count = counts[at] & -uint64_t(size != 0);
            const auto& entry = lone[in.kept && !in.kept[at]][count % SMALL];
            if (out.probability) out.probability[at] = float(std::min(1.0, entry.own + entry.weights.gamma * in.lower[at]));
            out.gamma[history] = float(entry.weights.gamma);
            if (out.scales) out.scales[history] = float(entry.weights.scale);
            others[other_count] = history;
            other_count += (size > 1) | (count >= SMALL);
        }
        std::for_each(others, others + other_count, smooth);
    }
    for (; history < in.size; ++history) smooth(history);
    if (!out.masses) return;
    float small_masses[SMALL];
    for (uint64_t count = 0; count < SMALL; ++count) small_masses[count] = float(count - discount(count));
    for (size_t i = 0; i < in.counts.size; ++i)
        out.masses[i] = counts[i] < SMALL ? small_masses[counts[i]] : float(counts[i] - discount(counts[i]));
}

inline void interpolate(const Histories in, const double* discounts, uint64_t last, const Interpolated out) {
    if (in.counts.wide)
        interpolate_counts(in, static_cast<const uint64_t*>(in.counts.data), discounts, last, out);
    else
        interpolate_counts(in, static_cast<const uint32_t*>(in.counts.data), discounts, last, out);
}

// One order of an unpruned model, whose results take the place of what they are made from.
struct WholeOrder {
    const uint32_t *offsets, *counts, *links;
    const float* lower;  // the probabilities of the order below
    // Out, and each may be null. Those of n-grams may lie over `counts` or `links`.
    float *probability, *logprob, *masses;
    float *backoff, *weights;  // of histories; the weights are pairs of a scale and a gamma
};

// Takes these histories a batch at a time, so that the steps from look-up to logarithm pass over it in cache.
inline void interpolate_in_place(const WholeOrder order, size_t history, size_t end, const double* discounts, uint64_t last) {
    constexpr size_t BATCH = 4096, AHEAD = 32;
    std::vector<uint32_t> offsets(BATCH + 1);
    std::vector<float> gamma(BATCH), scales(BATCH), lower, probability, masses;
    for (size_t histories; history < end; history += histories) {
        const uint32_t* const bounds = order.offsets + history;
        const size_t first = bounds[0];
        histories = std::upper_bound(bounds + 2, bounds + std::min(BATCH, end - history) + 1, first + BATCH) - bounds - 1;
        for (size_t i = 0; i <= histories; ++i) offsets[i] = bounds[i] - first;
        const size_t size = offsets[histories];
        if (size >= lower.size()) lower.resize(size + 1), probability.resize(size + 1), masses.resize(size + 1);
        if (order.logprob) {
            const uint32_t* const links = order.links + first;
            const size_t readable = order.offsets[end] - first;
            for (size_t i = 0; i < size; ++i) {
                prefetch(order.lower + links[std::min(i + AHEAD, readable - 1)]);
                lower[i] = order.lower[links[i]];
            }
        }
        const Histories in{histories, offsets.data(), {nullptr, size, false}, lower.data(), nullptr};
        const Interpolated out{order.logprob ? probability.data() : nullptr, gamma.data(), order.masses ? masses.data() : nullptr, order.weights ? scales.data() : nullptr};
        interpolate_counts(in, order.counts + first, discounts, last, out);
        if (order.probability) std::memcpy(order.probability + first, probability.data(), 4 * size);
        if (order.masses) std::memcpy(order.masses + first, masses.data(), 4 * size);
        if (order.logprob) log10_all(probability.data(), order.logprob + first, size);
        if (order.backoff) log10_all(gamma.data(), order.backoff + history, histories);
        for (size_t i = 0; order.weights && i < histories; ++i)
            order.weights[2 * (history + i)] = scales[i], order.weights[2 * (history + i) + 1] = gamma[i];
    }
}

}  // namespace statnlp
