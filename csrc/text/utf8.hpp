// Checking UTF-8, which Python can do only while it holds the GIL.
#pragma once
#include <cstdint>
#include <cstring>

namespace statnlp {

// The length of the valid UTF-8 character beyond ASCII that starts at `at`, or 0.
inline int wide_character_size(const uint8_t* at, const uint8_t* end) {
    const uint8_t lead = *at;
    const int size = 2 + (lead >= 0xE0) + (lead >= 0xF0);
    if (lead < 0xC2 || lead > 0xF4 || end - at < size) return 0;
    const uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    const uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (at[1] < low || at[1] > high) return 0;
    for (int i = 2; i < size; ++i)
        if ((at[i] & 0xC0) != 0x80) return 0;
    return size;
}

// The position of the first NUL, or of the first byte that starts no valid character; otherwise `size`.
inline size_t first_unreadable(const uint8_t* text, size_t size) {
    const void* const nul = size ? std::memchr(text, 0, size) : nullptr;
    const uint8_t *at = text, *const end = nul ? static_cast<const uint8_t*>(nul) : text + size;
    while (at < end) {
        for (uint64_t words[4]; end - at >= 32; at += 32) {
            std::memcpy(words, at, 32);
            if ((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080) break;
        }
        while (at < end && *at < 0x80) ++at;
        for (int step; at < end && *at >= 0x80; at += step)
            if (!(step = wide_character_size(at, end))) return at - text;
    }
    return end - text;
}

}  // namespace statnlp
