// EM by folds, in float32. Tables have a column per cluster, and `width` columns with their padding, a multiple of 4.
// No sum runs across lanes, so every vector width gives the same bits.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstring>

#include "math/lanes.hpp"

namespace statnlp {

struct FloatRows {
    const int64_t* offsets;
    const int32_t* columns;
    const float* values;
    int64_t size;  // of entries
};

namespace folds {

template <int Width>
struct Floats {
    typedef float Vector __attribute__((vector_size(4 * Width), aligned(4), may_alias));
};
using Four = Floats<4>::Vector;

constexpr int64_t block_rows = 16;  // that pass through every stage together, within the first-level cache

template <class To, class From>
To same_bits(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}
inline uint32_t bits_of(float value) { return same_bits<uint32_t>(value); }
inline float float_of(uint32_t bits) { return same_bits<float>(bits); }

// Of a positive, normal number. As in math/exp_log.hpp, x = m 2^n, and log m = 2 atanh(s).
inline float log(float x) {
    constexpr uint32_t one = 0x3f800000, root_half = 0x3f3504f3;
    const uint32_t moved = bits_of(x) + (one - root_half);
    const float m = float_of((moved & 0x7fffff) + root_half), s = (m - 1) / (m + 1), z = s * s;
    return float(int32_t(moved >> 23) - 127) * 0.69314718f + s * ((2 + 2.f / 3 * z) + (2.f / 5 + 2.f / 7 * z) * (z * z));
}

// Of at most 0. Below exp(-40) the result is 0, so that no product is denormal, which is slow.
inline float exp(float x) {
    const float rounded = x * 1.44269504f + 0x1.8p23f, n = rounded - 0x1.8p23f;
    const float r = x - n * 0.693359375f + n * 2.12194440e-4f, r2 = r * r;
    const float even = r2 * 12 + 120, odd = (r2 + 60) * r;  // the Pade approximant of order 3
    return float_of((bits_of((even + odd) / (even - odd)) + (bits_of(rounded) << 23)) & -uint32_t(x > -40));
}

// As many columns of the product as stay in registers. Two entries a step halve the chain of additions.
template <int Width, int Columns>
void multiply_strip(FloatRows rows, int64_t start, int64_t stop, const float* table, int64_t width, float* out) {
    using Vector = typename Floats<Width>::Vector;
    constexpr int vectors = Columns / Width, whole = vectors * Width;
    for (int64_t row = start; row < stop; ++row, out += width) {
        Vector sums[vectors + 1] = {};
        Four rest{};
        const auto add = [&](int64_t i, float u, int64_t j, float v) {
            const float *a = table + rows.columns[i] * width, *b = table + rows.columns[j] * width;
            for (int k = 0; k < vectors; ++k) sums[k] += u * ((const Vector*)a)[k] + v * ((const Vector*)b)[k];
            if constexpr (whole < Columns) rest += u * *(const Four*)(a + whole) + v * *(const Four*)(b + whole);
        };
        const int64_t end = rows.offsets[row + 1];
        const int32_t* ahead = rows.columns + std::min<int64_t>(24, rows.size - end);
        const auto fetch = [&](int64_t i) {
            for (int column = 0; column < Columns; column += 16) prefetch(table + ahead[i] * width + column);
        };
        int64_t i = rows.offsets[row];
        for (; i + 1 < end; i += 2) fetch(i), fetch(i + 1), add(i, rows.values[i], i + 1, rows.values[i + 1]);
        if (i < end) fetch(i), add(i, rows.values[i], i, 0);
        for (int k = 0; k < vectors; ++k) ((Vector*)out)[k] = sums[k];
        if constexpr (whole < Columns) *(Four*)(out + whole) = rest;
    }
}

template <int Width, int Strip = 8 * Width>
void multiply_strips(FloatRows rows, int64_t start, int64_t stop, const float* table, int64_t width, float* out,
                     int64_t columns) {
    for (; columns >= Strip; columns -= Strip, table += Strip, out += Strip)
        multiply_strip<Width, Strip>(rows, start, stop, table, width, out);
    if constexpr (Strip > 4)
        if (columns) multiply_strips<Width, (Strip > 32 ? 32 : Strip - 4)>(rows, start, stop, table, width, out, columns);
}

// out = rows[start:stop] @ table. Never inlined, so that it is compiled once.
__attribute__((noinline)) inline void multiply(FloatRows rows, int64_t start, int64_t stop, const float* table,
                                               int64_t width, float* out) {
    on_lanes([=](auto lanes) { multiply_strips<2 * lanes.width>(rows, start, stop, table, width, out, width); });
}

// out = log(counts + alpha). Rounding may have left a count below 0.
template <class Count>
void log_counts(const Count* counts, int64_t size, float alpha, float* out) {
    on_lanes([=](auto) {
        for (int64_t i = 0; i < size; ++i) {
            const uint32_t bits = bits_of(float(counts[i]));
            out[i] = log(float_of(bits & ~uint32_t(int32_t(bits) >> 31)) + alpha);
        }
    });
}

// A fold's table has a row for each of its own words, and `words` says which row of `sums` that is.
struct FoldTable {
    const int32_t* words;
    float *own, *sums;
    int64_t width;
};

// Takes the fold's counts out of the sums, and replaces them with the logs of what is left.
inline void leave_out(FoldTable t, int64_t start, int64_t stop, float alpha) {
    for (int64_t first = start; first < stop; first += block_rows) {
        const int64_t last = std::min(stop, first + block_rows);
        for (int64_t row = first; row < last; ++row) {
            Four *own = (Four*)(t.own + row * t.width), *sums = (Four*)(t.sums + t.words[row] * t.width);
            prefetch(t.sums + t.words[std::min(row + block_rows, stop - 1)] * t.width);
            for (int64_t v = 0; v < t.width / 4; ++v) own[v] = sums[v] -= own[v];
        }
        log_counts(t.own + first * t.width, (last - first) * t.width, alpha, t.own + first * t.width);
    }
}

// Counts the fold's words under its posteriors, and adds them to the sums.
inline void put_in(FoldTable t, FloatRows by_word, int64_t start, int64_t stop, const float* posteriors) {
    for (int64_t first = start; first < stop; first += block_rows) {
        const int64_t last = std::min(stop, first + block_rows);
        for (int64_t row = first; row < last; ++row) prefetch(t.sums + t.words[row] * t.width);
        multiply(by_word, first, last, posteriors, t.width, t.own + first * t.width);
        for (int64_t row = first; row < last; ++row) {
            Four *own = (Four*)(t.own + row * t.width), *sums = (Four*)(t.sums + t.words[row] * t.width);
            for (int64_t v = 0; v < t.width / 4; ++v) sums[v] += own[v];
        }
    }
}

struct Scoring {
    const float *log_counts, *log_totals, *log_priors;  // log beta = log_counts - log_totals
    int64_t width;
    float length_cap;  // the scores of a longer document are multiplied by length_cap / length
};

inline float total(const float* values, int64_t size) {
    Four sums{};
    for (int64_t i = 0; i < size; i += 4) sums += *(const Four*)(values + i);
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

// The posteriors and the log-likelihoods of some documents. `scratch` has room for a block of rows.
inline void score(Scoring s, FloatRows rows, const float* lengths, int64_t start, int64_t stop, float* posteriors,
                  double* likelihoods, float* scratch) {
    const int64_t width = s.width;
    for (int64_t first = start; first < stop; first += block_rows) {
        const int64_t count = std::min(stop - first, block_rows);
        float* block = posteriors + first * width;
        multiply(rows, first, first + count, s.log_counts, width, block);
        on_lanes([=](auto) {
            for (int64_t i = 0; i < count; ++i) {
                Four *row = (Four*)(block + i * width), highest = Four{} - INFINITY;
                const float length = lengths[first + i], factor = length > s.length_cap ? s.length_cap / length : 1;
                for (int64_t v = 0; v < width / 4; ++v) {
                    row[v] += ((const Four*)s.log_priors)[v] - length * ((const Four*)s.log_totals)[v];
                    highest = highest > row[v] ? highest : row[v];
                }
                const float best = std::max({highest[0], highest[1], highest[2], highest[3]});
                Four* untempered = (Four*)(scratch + i * width);
                for (int64_t v = 0; v < width / 4; ++v) row[v] = (untempered[v] = row[v] - best) * factor;
                likelihoods[first + i] = best;
            }
            for (float* values : {block, scratch})
                for (int64_t i = 0; i < count * width; ++i) values[i] = exp(values[i]);
            for (int64_t i = 0; i < count; ++i) {
                const float factor = 1 / total(block + i * width, width);
                for (int64_t v = 0; v < width / 4; ++v) ((Four*)(block + i * width))[v] *= factor;
                likelihoods[first + i] += log(total(scratch + i * width, width));
            }
        });
    }
}

// The `kept` largest of a document's posteriors, the largest first, scaled to the sum 1. Negligible ones become 0.
inline void keep_largest(const float* posteriors, int64_t width, int64_t kept, int32_t* groups, float* shares) {
    std::fill_n(groups, kept, 0), std::fill_n(shares, kept, 0.f);
    const float negligible = 1e-3f / width;
    for (int64_t group = 0; group < width; ++group) {
        const float share = posteriors[group];
        if (share < negligible || share <= shares[kept - 1]) continue;
        int64_t at = kept - 1;
        for (; at && shares[at - 1] < share; --at) shares[at] = shares[at - 1], groups[at] = groups[at - 1];
        shares[at] = share, groups[at] = int32_t(group);
    }
    float sum = 0;
    for (int64_t at = 0; at < kept; ++at) sum += shares[at];
    for (int64_t at = 0; at < kept; ++at) shares[at] /= sum;
}

// sums[word, group] += sign * count * share, in the order of the documents, wherever they were cut into blocks.
inline void add_shares(FloatRows rows, int64_t row_count, const int32_t* groups, const float* shares, int64_t kept,
                       double sign, double* sums, int64_t width) {
    for (int64_t row = 0; row < row_count; ++row, groups += kept, shares += kept)
        for (int64_t i = rows.offsets[row]; i < rows.offsets[row + 1]; ++i)
            for (int64_t at = 0; at < kept && shares[at] > 0; ++at)
                sums[rows.columns[i] * width + groups[at]] += sign * rows.values[i] * shares[at];
}

}  // namespace folds
}  // namespace statnlp
