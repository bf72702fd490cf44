// Prints the vector path, then a digest of each kernel's results on fixed inputs. test_neon.py compares the digests.
#include <cinttypes>
#include <cstdio>
#include <random>

#include "cluster/multinomial_steps.hpp"
#include "cluster/sparse_rows.hpp"
#include "text/text_scan.hpp"
#include "trie/trie.hpp"

using namespace statnlp;

namespace {

std::mt19937 draw;
uint64_t digest;

template <class T>
void note(const std::vector<T>& values) {
    for (const T& value : values) {
        uint64_t bits = 0;
        std::memcpy(&bits, &value, sizeof value);
        digest = mix(digest, bits);
    }
}

// Histories of 0 to 299 children, with words on both sides of the sign bit. Each word is asked for, and its neighbours.
void search_trie() {
    std::vector<uint32_t> offsets{0}, tiers[3], histories, asked;
    for (uint32_t history = 0; history < 300; ++history) {
        for (uint32_t child = 0, word = 0; child < history; ++child) {
            tiers[0].push_back(word += 1 + draw() % (UINT32_MAX / history));
            for (uint32_t near : {word - 1, word, word + 1}) histories.push_back(history), asked.push_back(near);
        }
        offsets.push_back(tiers[0].size());
    }
    Level level{};
    level.offsets = {offsets.data(), offsets.size(), false}, level.size = tiers[0].size(), level.tier_count = 3;
    for (int tier = 0; tier < 3; ++tier) {
        for (size_t at = 0; tier && at < tiers[tier - 1].size(); at += 16) tiers[tier].push_back(tiers[tier - 1][at]);
        level.tiers[tier] = tiers[tier].data(), level.tier_sizes[tier] = tiers[tier].size();
    }
    std::vector<uint32_t> nodes(asked.size());
    find_children(level, {histories.data(), asked.size(), false}, asked.data(), {nodes.data(), nodes.size(), false});
    note(nodes);
}

// Any byte in any place, and half of them control characters or spaces.
void scan_bytes() {
    std::vector<uint8_t> text(100001);
    for (uint8_t& byte : text) byte = draw() % 2 ? draw() : draw() % (' ' + 1);
    for (bool keep_vt_ff : {false, true}) {
        GrowingWordTable words;
        std::vector<uint32_t> ids(text.size());
        std::vector<int64_t> line_ends(text.size());
        scan_adding(words, text.data(), text.size(), keep_vt_ff, ids.data(), line_ends.data());
        note(ids), note(line_ends);
    }
}

// Both steps on a square matrix, plain and packed, at every width of strip.
void run_em() {
    constexpr int64_t rows = block_rows, row_size = 5;
    std::vector<int64_t> offsets{0};
    std::vector<uint32_t> columns, packed;
    std::vector<double> counts, lengths(rows);
    for (int64_t row = 0; row < rows; ++row) {
        for (int i = 0; i < row_size; ++i) {
            const uint32_t column = draw() % rows, count = 1 + draw() % 9;
            columns.push_back(column), counts.push_back(count), packed.push_back(column << 8 | count);
            lengths[row] += count;
        }
        offsets.push_back(columns.size());
    }
    const CsrView plain_rows{offsets.data(), columns.data(), counts.data(), offsets.back()};
    const CsrView packed_rows{offsets.data(), packed.data(), nullptr, offsets.back()};
    for (int64_t width = 4; width <= 48; width += 4) {
        std::vector<double> table(rows * width), posteriors(table), scratch(table), likelihoods(rows);
        std::vector<double> zeros(width), sizes(width), words(width);
        for (double& value : table) value = draw() * -0x1p-32;
        for (const CsrView& matrix : {plain_rows, packed_rows}) {
            multiply(matrix, 0, rows, table.data(), width, posteriors.data(), false);
            expect({zeros.data(), zeros.data(), width},
                   {lengths.data(), 25, false, posteriors.data(), likelihoods.data(), scratch.data()}, 0,
                   rows, sizes.data(), words.data());
            for (bool add : {false, true}) multiply(matrix, 0, rows, posteriors.data(), width, table.data(), add);
            note(std::vector{maximise(table.data(), table.size(), 0.1)});
            note(table), note(posteriors), note(likelihoods), note(sizes), note(words);
        }
    }
}

}  // namespace

int main() {
    std::puts(simd_level == Simd::neon ? "neon" : simd_level == Simd::portable ? "portable" : "x86");
    for (auto [name, kernel] : {std::pair{"trie", search_trie}, {"scan", scan_bytes}, {"em", run_em}}) {
        digest = 0;
        kernel();
        std::printf("%s %016" PRIx64 "\n", name, digest);
    }
}
