// Prints the vector path, then a digest of each kernel's results on fixed inputs. test_neon.py compares the digests.
#include <cinttypes>
#include <cstdio>
#include <random>

#include "cluster/multinomial_steps.hpp"
#include "cluster/sparse_rows.hpp"
#include "hashed/building.hpp"
#include "hashed/scoring.hpp"
#include "kenlm/scoring.hpp"
#include "text/text_scan.hpp"
#include "trie/scoring.hpp"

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

// A bigram model as a trie, as that with its index, hashed, and as KenLM's table.
void score_batches() {
    constexpr uint32_t word_count = 600;
    std::vector<uint32_t> offsets{0}, tiers[3], tokens(10000);
    for (uint32_t history = 0; history < word_count; offsets.push_back(tiers[0].size()), ++history)
        for (uint32_t word = draw() % 9; word < word_count; word += 1 + draw() % (1 + history / 8)) tiers[0].push_back(word);
    for (uint32_t& token : tokens) token = draw() % word_count;
    const size_t size = tiers[0].size();
    std::vector<float> values(size);
    for (float& value : values) value = draw() * -0x1p-30f;
    Trie trie{};
    Level &unigrams = trie.levels[0], &bigrams = trie.levels[1];
    trie.order = 2, unigrams.size = word_count, unigrams.logprob = &values[1], unigrams.backoff = &values[2];
    bigrams.offsets = {offsets.data(), offsets.size(), false}, bigrams.size = size, bigrams.logprob = values.data();
    for (int& tier = bigrams.tier_count; tier < 3; ++tier) {
        for (size_t at = 0; tier && at < tiers[tier - 1].size(); at += 16) tiers[tier].push_back(tiers[tier - 1][at]);
        bigrams.tiers[tier] = tiers[tier].data(), bigrams.tier_sizes[tier] = tiers[tier].size();
    }
    std::vector<double> logprobs(tokens.size());
    std::vector<uint8_t> orders(tokens.size());
    const auto score = [&](const auto&... model) {
        score_tokens(model..., tokens.data(), tokens.size(), logprobs.data(), orders.data());
        note(logprobs), note(orders);
    };
    const hashed::Addressing addressing(size / 6, word_count);
    std::vector<uint32_t> lines(16 * addressing.line_count(addressing.homes));
    const hashed::Table index(addressing, lines.data());
    if (!hashed::index_bigrams(bigrams, addressing, lines.data())) std::abort();
    score(trie, nullptr), score(trie, &index);

    // The index's values are nodes, which pass for tiny floats.
    std::vector<hashed::Unigram> pairs(word_count);
    std::memcpy(pairs.data(), values.data(), sizeof pairs[0] * word_count);
    score(hashed::Model{pairs.data(), nullptr, {{}, index}, word_count, 2});

    std::vector<uint8_t> slots(12 * (size * 3 / 2));
    const kenlm::Table table(slots.data(), slots.size() / 12, 12);
    for (uint32_t history = 0, node = 0; history < word_count; ++history)
        for (pairs[history].logprob &= ~kenlm::SIGN; node < offsets[history + 1]; ++node) {
            const uint64_t key = kenlm::suffix_term(tiers[0][node]) ^ kenlm::word_term(history);
            uint64_t at = table.home(key);
            while (load64(table.slot(at))) at = (at + 1) % table.slots;
            kenlm::store(&slots[12 * at], key), kenlm::store(&slots[12 * at + 8], values[node]);
        }
    const kenlm::Table words(reinterpret_cast<const uint8_t*>(pairs.data()), word_count, 8);
    score(kenlm::Scorer<kenlm::Probing>{{{words, table}, 2}, {}, 10});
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
        std::string non_ascii;
        scan_known(words.table, text.data(), text.size(), ids.data(), line_ends.data(), non_ascii);
        note(ids);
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
        std::vector<double> table(rows * width), posteriors(table), likelihoods(rows);
        std::vector<double> zeros(width), sizes(width), words(width);
        for (double& value : table) value = draw() * -0x1p-32;
        for (const CsrView& matrix : {plain_rows, packed_rows}) {
            multiply(matrix, 0, rows, table.data(), width, posteriors.data(), false);
            expect({zeros.data(), zeros.data(), width},
                   {lengths.data(), false, posteriors.data(), likelihoods.data()}, 0,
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
    for (auto [name, kernel] : {std::pair{"trie", search_trie}, {"batches", score_batches}, {"scan", scan_bytes}, {"em", run_em}}) {
        digest = 0;
        kernel();
        std::printf("%s %016" PRIx64 "\n", name, digest);
    }
}
