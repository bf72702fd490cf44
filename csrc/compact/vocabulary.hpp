// A compact model's words: sorted, each stored as what it adds to the one before, and found through a hash table of
// ids. Reading is safe on a damaged file.
#pragma once
#include <string>

#include "base/ints.hpp"
#include "text/text_scan.hpp"

namespace statnlp::compact {

constexpr uint32_t GROUP = 8;  // words; the first of each group is stored whole
constexpr uint32_t EMPTY_SLOT = UINT32_MAX;

// A word: the first `shared` bytes of the one before, then `length` bytes from `rest`.
struct Spelling {
    size_t shared, length;
    const uint8_t* rest;

    Spelling(const uint8_t*& at, const uint8_t* end) : shared(at < end ? *at++ : 0), length(0) {
        for (int shift = 0; at < end && shift < 35; shift += 7) {
            length |= size_t(*at & 127) << shift;
            if (*at++ < 128) break;
        }
        rest = at, length = std::min<size_t>(length, end - at), at += length;
    }
};

// A slot holds an id in its low bits, as many as the number of words has, and the hash's bits above them.
inline uint32_t id_mask(uint64_t word_count) { return uint32_t(~uint64_t(0) >> __builtin_clzll(word_count | 1)); }

struct Vocabulary {
    uint64_t size;
    const uint8_t* text;
    uint64_t text_size;
    Ints groups;  // the position of each in `text`
    const uint32_t* slots;
    uint64_t slot_count;

    const uint8_t* group_of(uint32_t id) const { return text + std::min(groups[id / GROUP], text_size); }

    // Appends the word and a line feed.
    void spell(uint32_t id, std::string& out) const {
        const size_t start = out.size();
        const uint8_t* at = group_of(id);
        for (uint32_t left = id % GROUP + 1; left; --left) {
            const Spelling word(at, text + text_size);
            out.resize(std::min(out.size(), start + word.shared));
            out.append(reinterpret_cast<const char*>(word.rest), word.length);
        }
        out.push_back('\n');
    }

    bool holds(uint32_t id, const uint8_t* wanted, size_t length) const {
        const uint8_t* at = group_of(id);
        size_t agreed = 0;  // the first bytes that the last word read has in common with `wanted`
        for (uint32_t left = id % GROUP;; --left) {
            const Spelling word(at, text + text_size);
            if (word.shared <= agreed) {
                const size_t most = std::min(length, word.shared + word.length);
                for (agreed = word.shared; agreed < most && word.rest[agreed - word.shared] == wanted[agreed];) ++agreed;
            }
            if (!left) return agreed == length && word.shared + word.length == length;
        }
    }

    // The first slot from `at` on that has the hash's bits, or else EMPTY_SLOT. `probes` bounds a damaged table's.
    uint32_t candidate(uint64_t hash, size_t& at, size_t& probes) const {
        const uint32_t mask = id_mask(size);
        while (probes++ < slot_count && slots[at] != EMPTY_SLOT) {
            const uint32_t slot = slots[at];
            at = at + 1 == slot_count ? 0 : at + 1;
            if (!((slot ^ uint32_t(hash)) & ~mask) && (slot & mask) < size) return slot & mask;
        }
        return EMPTY_SLOT;
    }

    uint32_t find(uint64_t hash, const uint8_t* word, size_t length) const {
        size_t at = home_slot(hash, slot_count), probes = 0;
        for (uint32_t id; (id = candidate(hash, at, probes)) != EMPTY_SLOT;)
            if (holds(id, word, length)) return id;
        return NO_WORD;
    }
};

// Most tokens are of a few common words, which a small table of the usual kind finds several times faster.
struct Dictionary {
    Vocabulary all;
    WordTable common;
    const uint32_t* common_ids;

    uint32_t find(const uint8_t* word, size_t length) const {
        const WordKey key(word, length, length);
        const uint32_t found = common.find(key, common.home(key), word, length);
        return found != NO_WORD ? common_ids[found] : all.find(key.hash(), word, length);
    }
};

struct Scanner {
    const Dictionary words;
    std::string& non_ascii;
};

// As statnlp::identify, which `scan_text` calls.
inline void identify(Scanner& scanner, const uint8_t* text, size_t size, const size_t* edges, size_t count, uint32_t* ids) {
    const auto& [all, common, common_ids] = scanner.words;
    HomeSearch search(common, text, size, edges, count, ids);
    auto& [keys, homes, hard_count, hard] = search;
    size_t rare[SCAN_ROOM], rare_count = 0;
    auto word = [&](size_t i) { return text + edges[2 * i]; };
    auto length = [&](size_t i) { return edges[2 * i + 1] - edges[2 * i]; };
    for (size_t i = 0; common.words.size && i < count; ++i) ids[i] = common_ids[ids[i]];
    for (size_t at = 0; at < hard_count; ++at) {
        const size_t i = hard[at];
        const uint32_t found = common.find(keys[i], homes[i], word(i), length(i));
        if (found != NO_WORD) {
            ids[i] = common_ids[found];
        } else {
            rare[rare_count++] = i;
            prefetch(all.slots + (homes[i] = home_slot(keys[i].hash(), all.slot_count)));
        }
    }
    for (size_t at = 0; at < rare_count; ++at) {
        size_t i = rare[at], probes = 0;
        ids[i] = all.candidate(keys[i].hash(), homes[i], probes);
        if (ids[i] != EMPTY_SLOT) prefetch(all.group_of(ids[i]));
    }
    for (size_t at = 0; at < rare_count; ++at) {
        const size_t i = rare[at];
        if (ids[i] != EMPTY_SLOT && !all.holds(ids[i], word(i), length(i))) ids[i] = all.find(keys[i].hash(), word(i), length(i));
        if (ids[i] == NO_WORD) ids[i] = UNK, note_unknown(word(i), length(i), scanner.non_ascii);
    }
}

inline Scan scan(const Dictionary& words, const uint8_t* text, size_t size, uint32_t* ids, int64_t* line_ends,
                 std::string& non_ascii) {
    Scanner scanner{words, non_ascii};
    bool keep_vt_ff = false;
    return simd_level == Simd::avx2 ? scan_text_avx2(scanner, text, size, keep_vt_ff, ids, line_ends)
                                    : scan_text(scanner, text, size, keep_vt_ff, ids, line_ends);
}

// Writes `text`, which needs 5 bytes more a word than the list has, and returns its size. The slots must be empty,
// and outnumber the words.
inline size_t pack_words(const WordList& words, uint8_t* text, uint64_t* groups, uint32_t* slots, size_t slot_count) {
    uint8_t* end = text;
    const uint32_t mask = id_mask(words.size);
    for (size_t id = 0; id < words.size; ++id) {
        const uint8_t* word = words.word(id);
        size_t shared = 0;
        if (id % GROUP == 0) groups[id / GROUP] = end - text;
        const size_t most = id % GROUP ? std::min({words.length(id - 1), words.length(id), size_t(255)}) : 0;
        while (shared < most && word[shared] == words.word(id - 1)[shared]) ++shared;
        *end++ = shared;
        size_t length = words.length(id) - shared;
        for (; length >= 128; length >>= 7) *end++ = length | 128;
        *end++ = length;
        end = std::copy(word + shared, word + words.length(id), end);

        const uint64_t hash = words.key(id).hash();
        size_t at = home_slot(hash, slot_count);
        while (slots[at] != EMPTY_SLOT) at = at + 1 == slot_count ? 0 : at + 1;
        slots[at] = (uint32_t(hash) & ~mask) | id;
    }
    return end - text;
}

}  // namespace statnlp::compact
