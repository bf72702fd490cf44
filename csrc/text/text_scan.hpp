// Splitting text into words and lines, 64 bytes at a time, and turning the words into ids.
#pragma once
#include <string>

#include "text/word_table.hpp"

namespace statnlp {

constexpr size_t MAX_WORD_BYTES = 1 << 20;

// One bit a byte.
struct ByteClasses {
    uint64_t separators, feeds, returns;
};

// Space, tab, LF and CR always separate words; VT and FF do unless `keep_vt_ff`.
inline ByteClasses classify(const uint8_t* bytes, bool keep_vt_ff) {
    ByteClasses found{};
#if STATNLP_X86
    if (simd_level != Simd::portable) {
        for (int at = 0; at < 64; at += 16) {
            __m128i chunk = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + at));
            auto equal = [&](char byte) { return _mm_cmpeq_epi8(chunk, _mm_set1_epi8(byte)); };
            auto bits = [&](__m128i matches) { return uint64_t(_mm_movemask_epi8(matches)) << at; };
            __m128i above_tab = _mm_sub_epi8(chunk, _mm_set1_epi8('\t'));
            __m128i tab_to_cr = _mm_cmpeq_epi8(_mm_min_epu8(above_tab, _mm_set1_epi8('\r' - '\t')), above_tab);
            found.separators |= bits(_mm_or_si128(keep_vt_ff ? equal('\t') : tab_to_cr, equal(' ')));
            found.feeds |= bits(equal('\n'));
            found.returns |= bits(equal('\r'));
        }
        found.separators |= found.feeds | found.returns;
        return found;
    }
#elif STATNLP_NEON
    if (simd_level != Simd::portable) {
        auto bits = [&](auto test) {
            return byte_mask(test(vld1q_u8(bytes)), test(vld1q_u8(bytes + 16)), test(vld1q_u8(bytes + 32)),
                             test(vld1q_u8(bytes + 48)));
        };
        const uint8x16_t span = vdupq_n_u8(keep_vt_ff ? 0 : '\r' - '\t');  // of the separators from tab on
        found.feeds = bits([](uint8x16_t chunk) { return vceqq_u8(chunk, vdupq_n_u8('\n')); });
        found.returns = bits([](uint8x16_t chunk) { return vceqq_u8(chunk, vdupq_n_u8('\r')); });
        found.separators = found.feeds | found.returns | bits([&](uint8x16_t chunk) {
            return vorrq_u8(vceqq_u8(chunk, vdupq_n_u8(' ')), vcleq_u8(vsubq_u8(chunk, vdupq_n_u8('\t')), span));
        });
        return found;
    }
#endif
    for (int at = 0; at < 64; ++at) {
        uint8_t byte = bytes[at];
        bool kept = keep_vt_ff && (byte == '\v' || byte == '\f');
        found.separators |= uint64_t((byte == ' ' || uint8_t(byte - '\t') <= '\r' - '\t') && !kept) << at;
        found.feeds |= uint64_t(byte == '\n') << at;
        found.returns |= uint64_t(byte == '\r') << at;
    }
    return found;
}

// The number of LF, CRLF and CR.
inline size_t count_line_ends(const uint8_t* text, size_t size) {
    if (!size) return 0;
    size_t ends = text[size - 1] == '\n' || text[size - 1] == '\r';
    for (size_t first = 0; first < size - 1; first += 240) {
        uint8_t here = 0;  // A narrow counter lets the compiler use every vector lane.
        for (size_t i = first, last = std::min(first + 240, size - 1); i < last; ++i)
            here += (text[i] == '\n') | ((text[i] == '\r') & (text[i + 1] != '\n'));
        ends += here;
    }
    return ends;
}

struct Scan {
    size_t words = 0, lines = 0;
    bool word_too_long = false;  // If so, the scan stopped at byte `fault`.
    size_t fault = 0;
};

constexpr size_t SCAN_BATCH = 128, SCAN_ROOM = SCAN_BATCH + 64;

// Most words are short and in their home slot, and get their ids with no branch. The rest are listed as hard.
struct HomeSearch {
    WordKey keys[SCAN_ROOM];
    size_t homes[SCAN_ROOM], hard_count;
    uint8_t hard[SCAN_ROOM + 1];

    HomeSearch(const WordTable table, const uint8_t* text, size_t size, const size_t* edges, size_t count, uint32_t* ids) {
        uint8_t is_hard[SCAN_ROOM];
        for (size_t i = 0; i < count; ++i) {
            keys[i] = WordKey(text + edges[2 * i], edges[2 * i + 1] - edges[2 * i], size - edges[2 * i]);
            prefetch(table.slots + (homes[i] = table.home(keys[i])));
        }
        for (size_t i = 0; i < count; ++i) {
            const WordSlot slot = table.slots[homes[i]];
            const uint64_t differences = (slot.head ^ keys[i].head) | (slot.tail ^ keys[i].tail), is_long = slot.tail >> 31;
            ids[i] = slot.id, is_hard[i] = (differences | is_long | (slot.id >= table.words.size)) != 0;
        }
        size_t listed = 0;
        for (size_t i = 0; i < count; ++i) hard[listed] = i, listed += is_hard[i];
        hard_count = listed;
    }
};

// The ids of at most SCAN_ROOM words, given each one's start and end. Dictionaries that never grow overload this.
template <class Dictionary>
void identify(Dictionary& dictionary, const uint8_t* text, size_t size, const size_t* edges, size_t count, uint32_t* ids) {
    dictionary.reserve(count);
    const HomeSearch search(dictionary.table, text, size, edges, count, ids);
    for (size_t at = 0; at < search.hard_count; ++at) prefetch(dictionary.table.slots + search.homes[search.hard[at]] + 3);
    for (size_t at = 0; at < search.hard_count; ++at) {
        const size_t i = search.hard[at];
        ids[i] = dictionary.add(search.keys[i], search.homes[i], text + edges[2 * i], edges[2 * i + 1] - edges[2 * i]);
    }
}

// Writes each word's id, and for each line the number of words up to its end. The last line needs no ending.
// `ids` needs room for (size + 1) / 2 items, and `line_ends` for count_line_ends + 1.
template <class Dictionary>
Scan scan_text(Dictionary& dictionary, const uint8_t* text, size_t size, bool keep_vt_ff, uint32_t* ids,
               int64_t* line_ends) {
    size_t edges[2 * SCAN_ROOM], edge_count = 0;  // edges: each word's start, then its end
    uint64_t in_word = 0;
    Scan scan;
    for (size_t base = 0; base <= size; base += 64) {
        const bool is_last = size - base < 64;
        uint8_t padded[64];
        if (is_last) {
            std::memset(padded, ' ', 64);
            if (size) std::memcpy(padded, text + base, size - base);
        }
        ByteClasses found = classify(is_last ? padded : text + base, keep_vt_ff);
        uint64_t feed_follows = found.feeds >> 1 | uint64_t(base + 64 < size && text[base + 64] == '\n') << 63;
        uint64_t letters = ~found.separators, changes = letters ^ (letters << 1 | in_word);
        in_word = letters >> 63;
        for (uint64_t ends = found.feeds | (found.returns & ~feed_follows); ends; ends &= ends - 1)
            line_ends[scan.lines++] =
                scan.words + (edge_count + __builtin_popcountll(changes & (ends ^ (ends - 1)))) / 2;
        // Eight at a time, past the last real edge, so that the loop's end is predictable.
        size_t* edge = edges + edge_count;
        edge_count += __builtin_popcountll(changes);
        for (; changes; edge += 8)
            for (int i = 0; i < 8; ++i, changes &= changes - 1) edge[i] = base + __builtin_ctzll(changes | 1ull << 63);
        if (edge_count < 2 * SCAN_BATCH && !is_last) continue;

        const size_t count = edge_count / 2;
        if (count && edges[2 * count - 1] - edges[0] > MAX_WORD_BYTES)
            for (size_t i = 0; i < count; ++i)
                if (edges[2 * i + 1] - edges[2 * i] > MAX_WORD_BYTES) return {0, 0, true, edges[2 * i]};
        identify(dictionary, text, size, edges, count, ids + scan.words);
        scan.words += count;
        if (edge_count %= 2) edges[0] = edges[2 * count];
    }
    if (size && text[size - 1] != '\n' && text[size - 1] != '\r') line_ends[scan.lines++] = scan.words;
    return scan;
}

// Lists an unknown word if it goes beyond ASCII, since it may deserve a warning.
inline void note_unknown(const uint8_t* word, size_t length, std::string& non_ascii) {
    if (std::any_of(word, word + length, [](uint8_t byte) { return byte >= 0x80; }))
        non_ascii.append(reinterpret_cast<const char*>(word), length).push_back('\n');
}

// A dictionary that never grows: unknown words are <unk>.
struct FixedDictionary {
    const WordTable table;
    std::string& non_ascii;
};

inline void identify(FixedDictionary& dictionary, const uint8_t* text, size_t size, const size_t* edges, size_t count,
                     uint32_t* ids) {
    const WordTable table = dictionary.table;
    const HomeSearch search(table, text, size, edges, count, ids);
    for (size_t at = 0; at < search.hard_count; ++at) prefetch(table.slots + search.homes[search.hard[at]] + 3);
    for (size_t at = 0; at < search.hard_count; ++at) {
        const size_t i = search.hard[at], length = edges[2 * i + 1] - edges[2 * i];
        ids[i] = table.find(search.keys[i], search.homes[i], text + edges[2 * i], length);
        if (ids[i] == NO_WORD) ids[i] = UNK, note_unknown(text + edges[2 * i], length, dictionary.non_ascii);
    }
}

template <class... Arguments>
STATNLP_AVX2 Scan scan_text_avx2(Arguments&... arguments) {
    return scan_text(arguments...);
}

inline Scan scan_adding(GrowingWordTable& words, const uint8_t* text, size_t size, bool keep_vt_ff, uint32_t* ids,
                        int64_t* line_ends) {
    return simd_level == Simd::avx2 ? scan_text_avx2(words, text, size, keep_vt_ff, ids, line_ends)
                                    : scan_text(words, text, size, keep_vt_ff, ids, line_ends);
}

inline Scan scan_known(const WordTable& table, const uint8_t* text, size_t size, uint32_t* ids, int64_t* line_ends,
                       std::string& non_ascii) {
    FixedDictionary words{table, non_ascii};
    bool keep_vt_ff = false;
    return simd_level == Simd::avx2 ? scan_text_avx2(words, text, size, keep_vt_ff, ids, line_ends)
                                    : scan_text(words, text, size, keep_vt_ff, ids, line_ends);
}

// Writes a line's words between its markers, and returns how many tokens that is. A <s> that comes first or a </s>
// that comes last is the line's own marker; any other becomes <unk> and is counted in `misplaced`.
inline size_t frame_sentence(const uint32_t* words, size_t count, bool bos, bool eos, uint32_t* tokens,
                             size_t& misplaced) {
    if (count && words[0] == BOS) ++words, --count, bos = true;
    if (count && words[count - 1] == EOS) --count, eos = true;
    size_t size = 0, strays = 0;
    if (bos) tokens[size++] = BOS;
    for (size_t i = 0; i < count; ++i) {
        bool is_marker = words[i] - BOS <= EOS - BOS;
        strays += is_marker;
        tokens[size++] = is_marker ? UNK : words[i];
    }
    if (eos) tokens[size++] = EOS;
    misplaced += strays;
    return size;
}

}  // namespace statnlp
