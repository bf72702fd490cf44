// JSON Lines: checking each record as Python's json module does, and decoding one of its strings.
#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "base/simd.hpp"
#include "text/utf8.hpp"

namespace statnlp {

// The first quote, backslash, control character or byte beyond ASCII; or `end`.
inline const uint8_t* skip_plain(const uint8_t* at, const uint8_t* end) {
#if STATNLP_X86
    for (; simd_level != Simd::portable && end - at >= 16; at += 16) {
        const __m128i chunk = _mm_loadu_si128(reinterpret_cast<const __m128i*>(at));
        auto equal = [&](char byte) { return _mm_cmpeq_epi8(chunk, _mm_set1_epi8(byte)); };
        const __m128i special = _mm_cmplt_epi8(chunk, _mm_set1_epi8(' '));  // signed, so also from 0x80 up
        if (int found = _mm_movemask_epi8(_mm_or_si128(special, _mm_or_si128(equal('"'), equal('\\')))))
            return at + __builtin_ctz(found);
    }
#endif
    while (at < end && int8_t(*at) >= ' ' && *at != '"' && *at != '\\') ++at;
    return at;
}

inline void append_utf8(std::string& out, uint32_t code) {
    static constexpr uint8_t LEADS[] = {0, 0xC0, 0xE0, 0xF0};
    int rest = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    out.push_back(char(LEADS[rest] | code >> 6 * rest));
    while (rest--) out.push_back(char(0x80 | (code >> 6 * rest & 0x3F)));
}

struct RecordPlace {
    int64_t line, start, brace, end;  // the lines above it; its first byte; its closing brace; its line's end
    int64_t text_end;                 // where its document ends in `documents`
};

class RecordReader {
public:
    using Keys = std::vector<std::string>;

    std::string documents;  // each followed by a line feed
    std::vector<RecordPlace> records;
    int64_t malformed = 0;
    RecordPlace first_malformed{};
    int64_t reserved_line = -1, reserved_key = 0;  // the first sound record that has one of the reserved keys

    // With `replace`, an escaped NUL becomes a space and half a surrogate pair U+FFFD. Otherwise both are faults.
    // `path` is `field` cut at its dots. Null is an empty document. `limited` makes a fault of too much for Python.
    void read(const uint8_t* text, size_t size, const std::string& field, const Keys& path, const Keys& reserved,
              bool replace, bool limited) {
        this->field = {field}, this->path = path, this->reserved = reserved, this->limited = limited;
        documents.reserve(size + 1);
        at = text, end = text + size;
        for (int64_t line = 0; at < end; ++line) {
            RecordPlace place{line, at - text, 0, 0, 0};
            while (peek() == ' ' || peek() == '\t' || peek() == '\v' || peek() == '\f') ++at;
            if (!at_line_end()) {
                at = text + place.start;
                const size_t before = documents.size();
                bool is_sound = record() && (replace || !has_unsound_text);
                place.brace = at - 1 - text;
                skip_space();
                is_sound &= at_line_end();
                while (!at_line_end()) ++at;
                place.end = at - text;
                if (is_sound) {
                    documents.push_back('\n');
                    place.text_end = documents.size();
                    records.push_back(place);
                    if (found_reserved >= 0 && reserved_line < 0) reserved_line = line, reserved_key = found_reserved;
                } else {
                    documents.resize(before);
                    if (!malformed++) first_malformed = place;
                }
            }
            take('\r'), take('\n');
        }
    }

private:
    static constexpr size_t DEEPEST = 400;      // well within Python's recursion limit
    static constexpr int MOST_DIGITS = 4300;  // that Python's int takes

    const uint8_t *at, *end;
    std::string key, closers;
    Keys field, path, reserved;
    size_t text_start;  // in `documents`
    bool limited, has_text, has_dotted_key, has_unsound_escape, has_unsound_text;
    int found_reserved;

    uint8_t peek() const { return at < end ? *at : '\n'; }
    bool at_line_end() const { return peek() == '\n' || peek() == '\r'; }
    bool take(char byte) { return at < end && *at == byte && ++at; }
    bool take_after_space(char byte) { return skip_space(), take(byte); }

    void skip_space() {
        while (peek() == ' ' || peek() == '\t') ++at;
    }

    // An object whose field is a string. A key that is spelled with the field's dots goes before nested ones.
    bool record() {
        text_start = documents.size();
        found_reserved = -1, has_text = has_dotted_key = false;
        if (!take_after_space('{')) return false;
        const uint8_t* start = at;
        return members(path, 0) && (!has_dotted_key || (at = start, members(field, 0))) && has_text;
    }

    // From after an object's opening brace. As in Python, the last of several equal keys counts.
    bool members(const Keys& keys, size_t depth) {
        if (take_after_space('}')) return true;
        do {
            key.clear();
            if (!member_name(&key)) return false;
            for (size_t i = 0; !depth && i < reserved.size(); ++i)
                if (key == reserved[i]) found_reserved = i;
            has_dotted_key |= !depth && keys.size() > 1 && key == field[0] && !has_unsound_escape;
            if (!(key == keys[depth] && !has_unsound_escape ? wanted_value(keys, depth + 1) : value())) return false;
        } while (take_after_space(','));
        return take('}');
    }

    // The value under the first `depth` of the keys.
    bool wanted_value(const Keys& keys, size_t depth) {
        documents.resize(text_start), has_text = has_unsound_text = false;
        skip_space();
        if (word("null")) return has_text = true;
        if (depth < keys.size()) return take('{') ? members(keys, depth) : value();
        if (!take('"')) return value();
        has_text = string(&documents), has_unsound_text = has_unsound_escape;
        return has_text;
    }

    bool member_name(std::string* out) { return take_after_space('"') && string(out) && take_after_space(':'); }

    // Not recursive, so that no nesting can exhaust the stack.
    bool value() {
        closers.clear();
        while (true) {
            skip_space();
            if (peek() == '{' || peek() == '[') {
                const char closer = *at++ == '{' ? '}' : ']';
                if (!take_after_space(closer)) {
                    closers.push_back(closer);
                    if (limited && closers.size() > DEEPEST) return false;
                    if (closer == '}' && !member_name(nullptr)) return false;
                    continue;
                }
            } else if (!scalar()) {
                return false;
            }
            while (!closers.empty() && take_after_space(closers.back())) closers.pop_back();
            if (closers.empty()) return true;
            if (!take(',') || (closers.back() == '}' && !member_name(nullptr))) return false;
        }
    }

    bool scalar() {
        if (take('"')) return string(nullptr);
        if (word("true") || word("false") || word("null") || word("NaN")) return true;
        take('-');
        if (word("Infinity")) return true;
        const uint8_t* start = at;
        if (!take('0') && !digits()) return false;
        if (limited && at - start > MOST_DIGITS) return false;
        if (take('.') && !digits()) return false;
        if (!take('e') && !take('E')) return true;
        if (!take('+')) take('-');
        return digits();
    }

    template <size_t Size>
    bool word(const char (&letters)[Size]) {
        return size_t(end - at) >= Size - 1 && !std::memcmp(at, letters, Size - 1) && (at += Size - 1);
    }

    bool digits() {
        const uint8_t* start = at;
        while (uint8_t(peek() - '0') < 10) ++at;
        return at > start;
    }

    // From after the opening quote. The decoded text goes to `out`, unless that is null.
    bool string(std::string* out) {
        has_unsound_escape = false;
        for (const uint8_t* run = at;;) {
            at = skip_plain(at, end);
            if (peek() >= 0x80) {
                for (int size; peek() >= 0x80; at += size)
                    if (!(size = wide_character_size(at, end))) return false;
                continue;
            }
            if (out) out->append(reinterpret_cast<const char*>(run), at - run);
            if (take('"')) return true;
            const int32_t code = take('\\') ? escape() : -1;
            if (code < 0) return false;
            if (out) append_utf8(*out, code);
            run = at;
        }
    }

    // The character that an escape stands for, or -1.
    int32_t escape() {
        if (!take('u')) {
            static constexpr char LETTERS[] = "n\"t\\/rbf", MEANINGS[] = "\n\"\t\\/\r\b\f";
            for (int i = 0; LETTERS[i]; ++i)
                if (take(LETTERS[i])) return MEANINGS[i];
            return -1;
        }
        const int32_t code = four_hex_digits();
        if (code >> 10 == 0xD800 >> 10) {
            const uint8_t* after = at;
            const int32_t low = word("\\u") ? four_hex_digits() : -1;
            if (low >> 10 == 0xDC00 >> 10) return 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
            at = after;
        }
        if (code && code >> 11 != 0xD800 >> 11) return code;
        has_unsound_escape = true;
        return code ? 0xFFFD : ' ';
    }

    int32_t four_hex_digits() {
        int32_t code = 0;
        for (int i = 0; i < 4; ++i, ++at) {
            const uint8_t digit = peek() - '0', letter = (peek() | 0x20) - 'a';
            if (digit > 9 && letter > 5) return -1;
            code = code << 4 | (digit <= 9 ? digit : letter + 10);
        }
        return code;
    }
};

}  // namespace statnlp
