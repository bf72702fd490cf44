// Writing the entries of an ARPA file.
#pragma once
#include "float_text.hpp"
#include "word_table.hpp"

namespace statnlp {

// A word of up to 14 bytes and a space, ready to be copied whole. `size` is 0 for a longer word.
struct WordCell {
    char text[15];
    uint8_t size;
};

inline void fill_cells(const WordList& words, WordCell* cells) {
    for (size_t id = 0; id < words.size; ++id) {
        cells[id] = {};
        if (size_t length = words.length(id); length < sizeof cells->text) {
            std::memcpy(cells[id].text, words.word(id), length);
            cells[id].text[length] = ' ';
            cells[id].size = uint8_t(length + 1);
        }
    }
}

// ARPA has no infinity: -99 stands for zero.
inline char* write_log(char* out, float value) { return write_float(out, std::isfinite(value) ? value : -99); }

// Writes rows from `done` on, until they end or the next might not fit. Returns the bytes written.
inline size_t write_entries(const WordList& words, const WordCell* cells, const uint32_t* rows, size_t order,
                            size_t count, const float* logprobs, const float* backoffs, size_t& done, char* text,
                            size_t capacity) {
    const size_t short_entry = 2 * FLOAT_TEXT_ROOM + order * sizeof(WordCell);
    char *out = text, *const end = text + capacity;
    size_t i = done;
    for (; i < count && size_t(end - out) >= short_entry; ++i) {
        const uint32_t* row = rows + i * order;
        const uint32_t* ahead = rows + std::min(i + 12, count - 1) * order;
        for (size_t at = order > 3 ? order - 3 : 0; at < order; ++at) prefetch(cells + ahead[at]);
        char* const start = out;
        out = write_log(out, std::min(logprobs[i], 0.0f));
        *out++ = '\t';
        for (size_t at = 0; at < order; ++at) {
            const WordCell& cell = cells[row[at]];
            std::memcpy(out, &cell, sizeof cell);
            out += cell.size;
            if (__builtin_expect(!cell.size, 0)) {
                size_t length = words.length(row[at]);
                if (size_t(end - out) <= length + short_entry) return done = i, start - text;
                std::memcpy(out, words.word(row[at]), length);
                out += length;
                *out++ = ' ';
            }
        }
        if (backoffs) {
            out[-1] = '\t';
            out = write_log(out, backoffs[i]) + 1;
        }
        out[-1] = '\n';
    }
    return done = i, out - text;
}

}  // namespace statnlp
