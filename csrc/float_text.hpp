// Writing floats as short decimals that read back to the same bits, in any locale.
#pragma once
#include <cmath>
#include <cstdint>
#include <cstring>

namespace statnlp {

constexpr size_t FLOAT_TEXT_ROOM = 64;  // how many bytes write_float may touch

// The eight decimal digits of a number below 10^8, one a byte, with the first in the lowest.
inline uint64_t eight_digits(uint64_t value) {
    uint64_t fours = value / 10000 | value % 10000 << 32;
    uint64_t hundreds = fours * 10486 >> 20 & 0x0000007F0000007F;
    uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = twos * 103 >> 10 & 0x000F000F000F000F;
    return tens | (twos - 10 * tens) << 8;
}

// Nine significant digits and an exponent: for the rare values that are far from 1.
__attribute__((noinline)) inline char* write_scientific(char* out, double magnitude) {
    int exponent = 0;
    for (; magnitude >= 10; ++exponent) magnitude /= 10;
    for (; magnitude < 1; --exponent) magnitude *= 10;
    uint64_t digits = uint64_t(magnitude * 1e8 + 0.5);
    if (digits == 1000000000) digits /= 10, ++exponent;
    uint64_t fraction = eight_digits(digits % 100000000) | 0x3030303030303030;
    *out++ = char('0' + digits / 100000000), *out++ = '.';
    std::memcpy(out, &fraction, 8);
    for (out += 8; out[-1] == '0';) --out;
    out -= out[-1] == '.';
    *out++ = 'e', *out++ = exponent < 0 ? '-' : '+';
    *out++ = char('0' + std::abs(exponent) / 10), *out++ = char('0' + std::abs(exponent) % 10);
    return out;
}

// Writes a finite value with 7, 8 or 9 significant digits, the fewest that identify it, less trailing zeros.
inline char* write_float(char* out, float value) {
    static constexpr double TENS[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12};
    static constexpr double TENTHS[] = {1, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-11, 1e-12};
    constexpr double ROUNDER = 6755399441055744.0;  // Adding it leaves no bits for a fraction.
    *out = '-';
    out += value < 0;
    const float magnitude = std::fabs(value);
    if (__builtin_expect(!(magnitude >= 1.0001e-4f && magnitude < 100) && magnitude != 0, 0))
        return write_scientific(out, magnitude);
    const double exact = magnitude;
    const int places = 5 + (exact < 10) + (exact < 1) + (exact < .1) + (exact < .01) + (exact < .001);
    auto rounded = [&](int extra) { return exact * TENS[places + extra] + ROUNDER - ROUNDER; };
    // The margin keeps clear of ties, so that a reader may round through a double or straight to a float.
    auto misses = [&](int extra) {
        double back = rounded(extra) * TENTHS[places + extra];
        return float(exact + (back - exact) * 1.0001) != magnitude;
    };
    const int misses_seven = misses(0), extra = misses_seven + (misses_seven & misses(1));
    const uint64_t scaled = int64_t(rounded(extra) * TENS[12 - places - extra]);  // 12 decimal places
    const uint64_t high = eight_digits(scaled / 100000000), low = eight_digits(scaled % 100000000);
    // high holds: 0, 0, tens, units and four decimals
    *out = char('0' + (high >> 16 & 15));
    out += (high >> 16 & 15) != 0;
    out[0] = char('0' + (high >> 24 & 15)), out[1] = '.';
    const uint64_t first = high >> 32 | low << 32, last = low >> 32;
    const uint64_t text[2] = {first | 0x3030303030303030, last | 0x3030303030303030};
    std::memcpy(out + 2, text, 16);
    const int in_last = (64 + 7 - __builtin_clzll(last << 1 | 1) - 1) / 8;
    const int in_first = (64 + 7 - __builtin_clzll(first << 1 | 1) - 1) / 8;
    const int decimals = in_last + (in_first ^ ((in_first ^ 8) & -(in_last != 0)));
    return out + 1 + (decimals != 0) + decimals;
}

}  // namespace statnlp
