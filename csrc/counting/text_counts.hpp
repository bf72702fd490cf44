// Text counts, "w1 w2<TAB>count": reading lines that are already split into words, and writing a trie.
#pragma once
#include <charconv>
#include <string>
#include <vector>

#include "base/ints.hpp"
#include "text/word_table.hpp"

namespace statnlp {

enum class CountFault { none, count, no_words, too_long, marker };

// Exact sums over the n-grams of one length. All but the first weight each count by a random hash of some words.
struct CountSums {
    __uint128_t total;
    __uint128_t continued, preceded;  // of the n-gram, if a word must come after it, or before it
    __uint128_t prefixes, suffixes;   // of the n-gram without its last word, or its first
};

// A whole number below 2^63, which may end as in "3.0".
inline bool parse_count(const uint8_t* text, size_t length, uint64_t& count) {
    const char *start = reinterpret_cast<const char*>(text), *end = start + length;
    auto [rest, error] = std::from_chars(start, end, count);
    if (error != std::errc() || count >> 63) return false;
    return rest == end || (*rest == '.' && std::all_of(rest + 1, end, [](char digit) { return digit == '0'; }));
}

// A block's lines. Each line's last token is its count.
struct CountLines {
    WordList tokens;
    const uint32_t* ids;
    const int64_t* ends;  // the tokens up to the end of each line
    size_t size;

    const uint32_t* words(size_t line) const { return ids + (line ? ends[line - 1] : 0); }
    size_t fields(size_t line) const { return ids + ends[line] - words(line); }
};

// Checks each line, and sets its count: 0 if it is blank or longer than `order`. Adds to sums[length - 1], except
// for the unigram <s>, whose count follows from the others if they are complete. After a fault, `line` is the line at fault.
inline CountFault check_count_lines(const CountLines lines, size_t order, size_t max_order, uint64_t key,
                                    uint64_t* counts, CountSums* sums, size_t& line) {
    std::vector<uint64_t> hashes(lines.tokens.size), values(lines.tokens.size, UINT64_MAX);
    for (size_t id = 0; id < hashes.size(); ++id) hashes[id] = mix(lines.tokens.key(id).hash(), key);
    const uint64_t base = key | 1;  // An n-gram's hash is a polynomial in this, mixed once more.
    for (size_t at = 0; at < lines.size; ++at) {
        line = at, counts[at] = 0;
        if (!lines.fields(at)) continue;
        const uint32_t* words = lines.words(at);
        const size_t length = lines.fields(at) - 1;
        uint64_t& count = values[words[length]];
        if (count == UINT64_MAX &&
            !parse_count(lines.tokens.word(words[length]), lines.tokens.length(words[length]), count))
            return CountFault::count;
        if (!length) return CountFault::no_words;
        if (length > max_order) return CountFault::too_long;
        uint64_t whole = hashes[words[0]], prefix = 0, suffix = 0;
        bool misplaced = false;
        for (size_t i = 1; i < length; ++i) {
            misplaced |= (words[i] == BOS) | (words[i - 1] == EOS);
            prefix = whole, whole = whole * base + hashes[words[i]], suffix = suffix * base + hashes[words[i]];
        }
        if (misplaced) return CountFault::marker;
        const bool opens = words[0] == BOS, closes = words[length - 1] == EOS;
        if (length > order) continue;
        const __uint128_t weight = counts[at] = count;
        if (opens && length == 1) continue;
        CountSums& sum = sums[length - 1];
        sum.total += weight;
        sum.continued += weight * (closes ? 0 : mix(whole, key));
        sum.preceded += weight * (opens ? 0 : mix(whole, key));
        sum.prefixes += weight * (opens && length == 2 ? 0 : mix(prefix, key));
        sum.suffixes += weight * mix(suffix, key);
    }
    return CountFault::none;
}

// Copies the n-grams that are no prefix of another here: those of `width` words, and those that end in </s>, which
// pads them. `keeps_all` copies the others too, padded with <s>. Moves their `counts` to the front, and returns their
// number. Ids become positions in `used`, which lists the markers, the rows' words and all unigrams.
inline size_t gather_leaves(const CountLines lines, size_t width, bool keeps_all, uint64_t* counts, uint32_t* rows,
                            std::vector<uint32_t>& used) {
    std::vector<uint32_t> positions(lines.tokens.size, NO_WORD);
    auto position = [&](uint32_t id) {
        if (positions[id] == NO_WORD) positions[id] = uint32_t(used.size()), used.push_back(id);
        return positions[id];
    };
    for (uint32_t marker : {UNK, BOS, EOS}) position(marker);
    size_t size = 0;
    for (size_t at = 0; at < lines.size; ++at) {
        const uint32_t* words = lines.words(at);
        const size_t length = lines.fields(at) - 1;
        if (length == 1) position(words[0]);
        if (!counts[at]) continue;
        const bool closes = words[length - 1] == EOS;
        if (length < width && !closes && !keeps_all) continue;
        for (size_t i = 0; i < width; ++i) *rows++ = i < length ? position(words[i]) : closes ? EOS : BOS;
        counts[size++] = counts[at];
    }
    return size;
}

// Some consecutive nodes of one level.
struct CountSlice {
    const uint32_t* words;
    Ints counts;
    const uint32_t* children;  // each node's first in the next slice, then their end
    bool is_written;
};

// Writes each n-gram before its extensions, and siblings in the byte order of their words.
struct CountWriter {
    WordList words;
    const uint32_t* marker_places;  // for each marker, the id of the first other word that sorts after it
    bool with_unseen;
    uint64_t least_count;
    std::vector<CountSlice> slices;
    std::string history, text;

    void write_siblings(size_t depth, size_t first, size_t last) {
        const uint32_t* ids = slices[depth].words;
        // The markers have the lowest ids, in the reverse of their byte order.
        size_t markers_end = first;
        while (markers_end < last && ids[markers_end] <= EOS) ++markers_end;
        for (size_t node = markers_end; node < last; ++node) {
            while (markers_end > first && marker_places[ids[markers_end - 1]] <= ids[node]) write(depth, --markers_end);
            write(depth, node);
        }
        while (markers_end > first) write(depth, --markers_end);
    }

    void write(size_t depth, size_t node) {
        const CountSlice& slice = slices[depth];
        const uint32_t id = slice.words[node];
        const size_t history_size = history.size();
        history.append(reinterpret_cast<const char*>(words.word(id)), words.length(id));
        if (slice.is_written && (slice.counts[node] >= least_count || (with_unseen && id > EOS))) {
            char field[24] = "\t";
            char* end = std::to_chars(field + 1, field + 22, slice.counts[node]).ptr;
            *end++ = '\n';
            text.append(history).append(field, end - field);
        }
        if (depth + 1 < slices.size()) {
            history.push_back(' ');
            write_siblings(depth + 1, slice.children[node], slice.children[node + 1]);
        }
        history.resize(history_size);
    }
};

}  // namespace statnlp
