// Finding words by their hashes in a KenLM file, which need not hold the words themselves.
#pragma once
#include "kenlm/hashing.hpp"
#include "text/text_scan.hpp"

namespace statnlp::kenlm {

// statnlp needs <s> and </s> to be 1 and 2. So a few ids differ from the file's, and all others are the same.
struct Renumbering {
    uint32_t before[16], after[16];
    int size;

    uint32_t apply(uint32_t id) const {
        uint32_t result = id;
        for (int at = 0; at < size; ++at) result = id == before[at] ? after[at] : result;
        return result;
    }

    void apply_all(const uint32_t* __restrict ids, size_t count, uint32_t* __restrict results) const {
        std::copy_n(ids, count, results);
        for (int at = 0; at < size; ++at) {
            const uint32_t old_id = before[at], new_id = after[at];
            for (size_t i = 0; i < count; ++i) results[i] = ids[i] == old_id ? new_id : results[i];
        }
    }
};

struct Vocabulary {
    Table table;  // of hashes and ids; or, if `is_sorted`, the hashes of ids 1, 2, ... and one slot to spare
    bool is_sorted;
    uint32_t size;  // the file's ids are below this
    Renumbering from_file;
    uint64_t marker_hashes[3];  // Markers have their ids even where the file lacks them.

    // Turns at most SCAN_ROOM hashes into ids, or NO_WORD.
    void find_all(const uint64_t* hashes, size_t count, uint32_t* ids) const {
        if (is_sorted) {
            search_all(hashes, count, ids);
        } else {
            Positions all;
            all.select(0, count, [](size_t) { return true; });
            table.find_all(hashes, all, [&](size_t i, const uint8_t* slot, uint32_t missing) {
                ids[i] = load<uint32_t>(slot + 8) | missing;
            });
        }
        for (size_t i = 0; i < count; ++i) ids[i] = renumbered(ids[i], hashes[i]);
    }

    uint32_t find(const uint8_t* word, size_t length) const {
        const uint64_t hash = word_hash(word, length, length);
        if (!is_sorted) return renumbered(id_at(table.find(hash, table.home(hash))), hash);
        for (Interpolation search = begin(hash); !search.is_empty();) {
            search.choose_pivot();
            if (search.narrow(load64(table.slot(search.pivot)))) return renumbered(search.pivot + 1, hash);
        }
        return renumbered(NO_WORD, hash);
    }

    void find_words(const WordList& words, uint32_t* ids) const {
        uint64_t hashes[SCAN_ROOM];
        for (size_t first = 0; first < words.size; first += SCAN_ROOM) {
            const size_t count = std::min<size_t>(SCAN_ROOM, words.size - first);
            for (size_t i = 0; i < count; ++i)
                hashes[i] = word_hash(words.word(first + i), words.length(first + i), words.length(first + i));
            find_all(hashes, count, ids + first);
        }
    }

  private:
    Interpolation begin(uint64_t hash) const { return {0, table.slots - 1, 0, UINT64_MAX, hash, 0}; }

    uint32_t id_at(uint64_t row) const { return row == NO_ROW ? NO_WORD : load<uint32_t>(table.slot(row) + 8); }

    // The searches take their steps abreast, so that they wait for memory together.
    void search_all(const uint64_t* hashes, size_t count, uint32_t* ids) const {
        Interpolation searches[SCAN_ROOM];
        uint16_t pending[SCAN_ROOM];
        for (size_t i = 0; i < count; ++i) searches[i] = begin(hashes[i]), pending[i] = i, ids[i] = NO_WORD;
        for (size_t left = table.slots > 1 ? count : 0, kept; left; left = kept) {
            for (size_t at = 0; at < left; ++at) {
                searches[pending[at]].choose_pivot();
                prefetch(table.slot(searches[pending[at]].pivot));
            }
            kept = 0;
            for (size_t at = 0; at < left; ++at) {
                Interpolation& search = searches[pending[at]];
                const bool is_found = search.narrow(load64(table.slot(search.pivot)));
                ids[pending[at]] = uint32_t(search.pivot + 1) | -uint32_t(!is_found);
                pending[kept] = pending[at];
                kept += !is_found & !search.is_empty();
            }
        }
    }

    uint32_t renumbered(uint32_t id, uint64_t hash) const {
        if (id < size) return from_file.apply(id);
        for (uint32_t marker = UNK; marker <= EOS; ++marker)
            if (hash == marker_hashes[marker]) return marker;
        return NO_WORD;
    }
};

struct HashedDictionary {
    const Vocabulary& vocabulary;
    std::string& non_ascii;
};

inline void identify(HashedDictionary& dictionary, const uint8_t* text, size_t size, const size_t* edges, size_t count,
                     uint32_t* ids) {
    uint64_t hashes[SCAN_ROOM];
    for (size_t i = 0; i < count; ++i)
        hashes[i] = word_hash(text + edges[2 * i], edges[2 * i + 1] - edges[2 * i], size - edges[2 * i]);
    dictionary.vocabulary.find_all(hashes, count, ids);
    for (size_t i = 0; i < count; ++i) {
        if (ids[i] != NO_WORD) continue;
        ids[i] = UNK;
        note_unknown(text + edges[2 * i], edges[2 * i + 1] - edges[2 * i], dictionary.non_ascii);
    }
}

inline Scan scan_hashed(const Vocabulary& vocabulary, const uint8_t* text, size_t size, uint32_t* ids,
                        int64_t* line_ends, std::string& non_ascii) {
    HashedDictionary dictionary{vocabulary, non_ascii};
    bool keep_vt_ff = false;
    return simd_level == Simd::avx2 ? scan_text_avx2(dictionary, text, size, keep_vt_ff, ids, line_ends)
                                    : scan_text(dictionary, text, size, keep_vt_ff, ids, line_ends);
}

}  // namespace statnlp::kenlm
