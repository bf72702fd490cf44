// Building one level of the trie from n-grams in any order. Blocks of them are dealt into buckets by history,
// and each bucket is then sorted in cache.
#pragma once
#include <memory>
#include <utility>
#include <vector>

#include "record_sort.hpp"
#include "trie.hpp"

namespace statnlp {

constexpr uint32_t NO_HISTORY = UINT32_MAX;

// The node of all but the last word of each row, or NO_HISTORY. What a row shares with the one before is reused.
inline void find_histories(const Trie& trie, const uint32_t* rows, size_t order, size_t count, uint32_t* histories) {
    with_best_compare([&](auto compare) {
        uint64_t asked[FIND_BATCH + 1], found[FIND_BATCH];
        uint32_t words[FIND_BATCH + 1];
        uint8_t answers[FIND_BATCH];
        for (size_t i = 0; i < count; ++i) histories[i] = rows[i * order];
        for (size_t depth = 1; depth + 1 < order; ++depth) {
            for (size_t first = 0; first < count; first += FIND_BATCH) {
                const size_t size = std::min(FIND_BATCH, count - first);
                size_t asked_count = 0;
                uint64_t previous = UINT64_MAX;
                for (size_t i = 0; i < size; ++i) {
                    const uint64_t history = histories[first + i], word = rows[(first + i) * order + depth];
                    asked[asked_count] = history, words[asked_count] = word;
                    asked_count += (history << 32 | word) != previous;
                    answers[i] = asked_count - 1, previous = history << 32 | word;
                }
                find_batch<decltype(compare)>(trie.levels[depth], asked, words, asked_count, found);
                for (size_t i = 0; i < size; ++i) histories[first + i] = uint32_t(found[answers[i]]);
            }
        }
    });
}

struct DealtEntry {
    uint32_t history, word, line;
    float logprob, backoff;
};

// One block. Bucket b, of the histories whose number >> shift is b, is entries[starts[b] .. starts[b + 1]).
struct Hand {
    DealtEntry* entries;
    uint32_t* starts;
    uint64_t first_line;
};

// `starts` holds bucket_count + 2 zeros. Entries without a history come after the last bucket.
inline void deal(const uint32_t* histories, const uint32_t* rows, size_t order, const float* logprob,
                 const float* backoff, const uint32_t* lines, size_t count, unsigned shift, size_t bucket_count,
                 const Hand& hand) {
    auto bucket = [&](size_t i) { return histories[i] == NO_HISTORY ? bucket_count : uint64_t(histories[i]) >> shift; };
    for (size_t i = 0; i < count; ++i) ++hand.starts[bucket(i) + 1];
    for (uint32_t b = 1, total = 0; b <= bucket_count + 1; ++b) total += std::exchange(hand.starts[b], total);
    for (size_t i = 0; i < count; ++i)
        hand.entries[hand.starts[bucket(i) + 1]++] = {histories[i], rows[i * order + order - 1], lines[i], logprob[i],
                                                      backoff[i]};
}

// Where a bucket's entries go. `backoff` is null at the top order.
struct SortedBucket {
    uint32_t first_history, history_count, first_node, count;
    uint32_t *offsets, *histories, *words;  // offsets: one for each history; the others: one for each entry
    float *logprob, *backoff;
    std::vector<uint32_t> repeats;  // the nodes that repeat the node before, which came earlier in the file
    uint64_t first_repeat_line = UINT64_MAX;
};

inline void sort_bucket(const std::vector<Hand>& hands, size_t bucket, SortedBucket& out) {
    const size_t count = out.count;
    std::unique_ptr<DealtEntry[]> entries(new DealtEntry[count]);
    std::unique_ptr<Record<1>[]> keys(new Record<1>[2 * count]);  // a word, then its entry's position
    std::vector<uint32_t> hand_ends;
    size_t size = 0;
    for (const Hand& hand : hands) {
        const size_t here = hand.starts[bucket + 1] - hand.starts[bucket];
        std::copy_n(hand.entries + hand.starts[bucket], here, entries.get() + size);
        hand_ends.push_back(size += here);
    }
    std::vector<uint32_t> ends(out.history_count), crowded(out.history_count + 1);
    for (size_t i = 0; i < count; ++i) ++ends[entries[i].history - out.first_history];
    size_t crowded_count = 0;
    for (uint32_t history = 0, total = 0; history < out.history_count; ++history) {
        crowded[crowded_count] = history;
        crowded_count += ends[history] > 1;
        out.offsets[history] = out.first_node + total;
        total += std::exchange(ends[history], total);
    }
    for (size_t i = 0; i < count; ++i)
        keys[ends[entries[i].history - out.first_history]++] = {uint64_t(entries[i].word) << 32 | i};
    for (size_t i = 0; i < crowded_count; ++i) {
        const size_t first = out.offsets[crowded[i]] - out.first_node, children = ends[crowded[i]] - first;
        Record<1> *group = keys.get() + first, *scratch = keys.get() + count;
        if (children == 2) {
            const uint64_t a = group[0].limb[0], b = group[1].limb[0], low = a < b ? a : b;
            group[0] = {low}, group[1] = {a ^ b ^ low};
        } else if (children <= sorting::SMALL) {
            sorting::rank_sort(group, scratch, children);
            std::copy_n(scratch, children, group);
        } else if (!std::is_sorted(group, group + children)) {
            sort_records(group, scratch, children);
        }
    }
    uint64_t previous = UINT64_MAX;
    for (size_t i = 0; i < count; ++i) {
        const uint32_t position = uint32_t(keys[i].limb[0]);
        const DealtEntry entry = entries[position];
        out.histories[i] = entry.history, out.words[i] = entry.word, out.logprob[i] = entry.logprob;
        if (out.backoff) out.backoff[i] = entry.backoff;
        const uint64_t ngram = uint64_t(entry.history) << 32 | entry.word;
        if (std::exchange(previous, ngram) != ngram) continue;
        const Hand& hand = hands[std::upper_bound(hand_ends.begin(), hand_ends.end(), position) - hand_ends.begin()];
        out.repeats.push_back(out.first_node + i);
        out.first_repeat_line = std::min(out.first_repeat_line, hand.first_line + entry.line);
    }
}

}  // namespace statnlp
