// From a trie's n-grams to hash tables, and back.
#pragma once
#include <vector>

#include "hashed/table.hpp"
#include "trie/trie.hpp"

namespace statnlp::hashed {

// An n-gram on its way to its line.
struct Entry {
    uint32_t home_line, tag, value, backoff;
};

constexpr uint32_t HAS_CHILDREN = 1u << 31;  // in an Entry's tag
constexpr size_t ENTRIES_AHEAD = 24;         // how far loops prefetch

// Fills whole segments with entries, in the order of their homes and then of their coming. That keeps all of them
// near home. `count` them all, then `plan`, and then `put` them in the same order.
template <int SLOT_COUNT>
class Filler {
  public:
    Filler(void* lines, uint32_t first_line, size_t line_count)
        : lines_(static_cast<Line<SLOT_COUNT>*>(lines)), first_line_(first_line), next_(line_count) {
        std::memset(lines, 0, line_count * sizeof *lines_);
    }

    void count(const Entry* entries, size_t size) {
        for (size_t i = 0; i < size; ++i) {
            prefetch(&next_[home_of(entries, i + ENTRIES_AHEAD, size)]);
            ++next_[home_of(entries, i, size)];
        }
    }

    // False if some entry would lie too far from its home.
    bool plan() {
        uint64_t place = 0;
        for (size_t home = 0; home < next_.size(); ++home) {
            const uint64_t first = std::max<uint64_t>(place, home * SLOT_COUNT);
            place = first + next_[home], next_[home] = first;
            if (place > (home + MOST_DISTANCE + 1) * SLOT_COUNT) return false;
        }
        return true;
    }

    // Gives each entry's node, if there are `nodes`.
    void put(const Entry* entries, size_t size, uint32_t* nodes) {
        for (size_t i = 0; i < size; ++i) {
            const size_t soon = home_of(entries, i + ENTRIES_AHEAD, size), home = home_of(entries, i, size);
            prefetch(&next_[home_of(entries, i + 2 * ENTRIES_AHEAD, size)]);
            prefetch(lines_ + soon), prefetch(lines_ + next_[soon] / SLOT_COUNT);
            const uint32_t place = next_[home]++, line = place / SLOT_COUNT, slot = place % SLOT_COUNT;
            const Entry entry = entries[i];
            const uint32_t flag = uint32_t(line > home) << passing_flag(entry.tag);
            lines_[home].flags |= flag;
            for (size_t passed = home + 1; passed < line; ++passed) lines_[passed].flags |= flag;
            lines_[line].tags[slot] = (entry.tag & ~HAS_CHILDREN) + (line - home) * ONE_LINE;
            lines_[line].values[slot] = entry.value;
            if constexpr (SLOT_COUNT == SLOTS) {
                lines_[line].values[SLOTS + slot] = entry.backoff;
                lines_[line].flags |= uint32_t(entry.tag >= HAS_CHILDREN) << (PASSING_FLAGS + slot);
            }
            if (nodes) nodes[i] = (first_line_ + line) * NODES_PER_LINE + slot;
        }
    }

  private:
    Line<SLOT_COUNT>* const lines_;
    const uint32_t first_line_;
    std::vector<uint32_t> next_;  // for each home, the number of its entries, and then the place of its next one

    size_t home_of(const Entry* entries, size_t i, size_t size) const {
        return entries[std::min(i, size - 1)].home_line - first_line_;
    }
};

template <int SLOT_COUNT>
bool fill_with(const Entry* entries, size_t size, void* lines, uint32_t first_line, size_t line_count, uint32_t* nodes) {
    Filler<SLOT_COUNT> filler(lines, first_line, line_count);
    filler.count(entries, size);
    return filler.plan() && (filler.put(entries, size, nodes), true);
}

// Fills the lines from `first_line` on, among which are all the entries' homes. The top order has no `nodes`.
inline bool fill(const Entry* entries, size_t size, void* lines, uint32_t first_line, size_t line_count, uint32_t* nodes) {
    return (nodes ? fill_with<SLOTS> : fill_with<TOP_SLOTS>)(entries, size, lines, first_line, line_count, nodes);
}

// Fills a table whose values are the nodes of a trie's bigrams. Those may come from a damaged file.
inline bool index_bigrams(const Level& bigrams, const Addressing addressing, void* lines) {
    const auto in_batches = [&](auto take) {
        Entry entries[WINDOW_TOKENS];
        for (uint64_t node = 0, history = 0, stop = 0; node < bigrams.size;) {
            size_t size = 0;
            for (; size < WINDOW_TOKENS && node < bigrams.size; ++size, ++node) {
                while (stop <= node) stop = ++history < bigrams.histories() ? bigrams.offsets[history] : bigrams.size;
                const uint32_t tag = ONE_LINE | addressing.tag(history - 1, bigrams.tiers[0][node]) % ONE_LINE;
                entries[size] = {addressing.home_line(history - 1, tag), tag, uint32_t(node), 0};
            }
            take(entries, size);
        }
    };
    Filler<TOP_SLOTS> filler(lines, 0, Addressing::line_count(addressing.homes));
    in_batches([&](const Entry* entries, size_t size) { filler.count(entries, size); });
    if (!filler.plan()) return false;
    in_batches([&](const Entry* entries, size_t size) { filler.put(entries, size, nullptr); });
    return true;
}

// Works an entry's key out from its line and tag.
class KeyFinder {
  public:
    explicit KeyFinder(const Addressing& addressing) : to_(addressing), shift_(32 - to_.history_bits) {
        const uint32_t odd = inverse_ = to_.factor >> shift_;
        for (int step = 0; step < 4; ++step) inverse_ *= 2 - odd * inverse_;  // Each doubles the bits that are right.
    }

    // False if no key would lie there.
    bool find(uint32_t line, uint32_t tag, uint32_t& history, uint32_t& word) const {
        const uint32_t home_line = line - (tag / ONE_LINE - 1), home_tag = ONE_LINE | tag % ONE_LINE;
        const uint64_t home = home_line - home_line / SEGMENT_LINES * MOST_DISTANCE;
        // Its point is the first one from the start of its home's arc that goes with its low bits.
        const uint32_t arc = ((home << 32) + to_.homes - 1) / to_.homes - to_.turn(home_tag);
        const uint64_t period = uint64_t(1) << (shift_ + to_.low_bits);
        const uint32_t point = arc + ((to_.low_part(tag) * to_.factor - arc) & (period - 1));
        history = (point >> shift_) * inverse_ << shift_ >> shift_, word = tag % ONE_LINE >> to_.low_bits;
        return tag >= ONE_LINE && to_.home_line(history, home_tag) == home_line;
    }

  private:
    const Addressing to_;
    const int shift_;
    uint32_t inverse_;
};

// One order of a trie, to be filled. `offsets` start as zeros. The top order has no `backoff` and no `places`.
struct Unpacked {
    Ints offsets;
    uint32_t *words, *logprob, *backoff;
    uint64_t size;
    uint32_t* places;  // for each node of the table, its place in the trie; they start as NONE
};

template <int SLOT_COUNT>
bool unpack_with(const Table table, const uint32_t* history_places, uint64_t history_nodes, uint64_t word_count,
                 const Unpacked out) {
    const Line<SLOT_COUNT>* const lines = table.lines<SLOT_COUNT>();
    const KeyFinder keys(table);
    // Calls take(its history's place, word, node) for each n-gram, and says whether all are sound.
    const auto for_each_ngram = [&](auto take) {
        struct { uint32_t history, word, node; } batch[1024];
        for (uint64_t line = 0, stop = Addressing::line_count(table.homes); line < stop;) {
            size_t size = 0;
            for (; line < stop && size + SLOT_COUNT <= std::size(batch); ++line)
                for (int slot = 0; slot < SLOT_COUNT && lines[line].tags[slot]; ++slot) {
                    auto& [history, word, node] = batch[size++];
                    if (!keys.find(line, lines[line].tags[slot], history, word)) return false;
                    if (history >= history_nodes || word >= word_count) return false;
                    node = line * NODES_PER_LINE + slot;
                    prefetch(history_places + history);
                }
            for (size_t i = 0; i < size; ++i) {
                if ((batch[i].history = history_places[batch[i].history]) >= out.offsets.size - 1) return false;
                prefetch(out.offsets.address(batch[i].history + 1));
            }
            for (size_t i = 0; i < size; ++i) take(batch[i].history, batch[i].word, batch[i].node);
        }
        return true;
    };
    // A counting sort by history, in which offsets[h + 1] moves from the start of h's n-grams to their end.
    const Ints offsets = out.offsets;
    if (!for_each_ngram([&](uint32_t history, uint32_t, uint32_t) { offsets.set(history + 1, offsets[history + 1] + 1); }))
        return false;
    uint64_t total = 0;
    for (uint64_t at = 1; at < offsets.size; ++at) {
        const uint64_t count = offsets[at];
        offsets.set(at, total), total += count;
    }
    if (total != out.size) return false;
    std::vector<uint64_t> sorted(total);  // a word, then its node
    for_each_ngram([&](uint32_t history, uint32_t word, uint32_t node) {
        const uint64_t place = offsets[history + 1];
        sorted[place] = uint64_t(word) << 32 | node, offsets.set(history + 1, place + 1);
    });
    for (uint64_t at = 1; at < offsets.size; ++at)
        if (offsets[at] > offsets[at - 1] + 1) std::sort(sorted.begin() + offsets[at - 1], sorted.begin() + offsets[at]);
    for (uint64_t place = 0; place < total; ++place) {
        const uint32_t node = sorted[place], soon = sorted[std::min<uint64_t>(place + ENTRIES_AHEAD, total - 1)];
        const Line<SLOT_COUNT>& line = lines[node / NODES_PER_LINE];
        prefetch(lines + soon / NODES_PER_LINE);
        out.words[place] = sorted[place] >> 32, out.logprob[place] = line.values[node % NODES_PER_LINE];
        if constexpr (SLOT_COUNT == SLOTS) {
            prefetch(out.places + soon);
            out.backoff[place] = line.backoff(node % NODES_PER_LINE), out.places[node] = place;
        }
    }
    return true;
}

// False if the table is damaged, though a word that occurs twice after one history is left for the caller to find.
inline bool unpack(const Table& table, const uint32_t* history_places, uint64_t history_nodes, uint64_t word_count,
                   const Unpacked& out) {
    return (out.places ? unpack_with<SLOTS> : unpack_with<TOP_SLOTS>)(table, history_places, history_nodes, word_count, out);
}

}  // namespace statnlp::hashed
