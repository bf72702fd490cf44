// Which vector instructions to use. STATNLP_SIMD=portable, sse2 or avx2 caps the choice, so tests reach every path.
#pragma once
#include <cstdint>
#include <cstdlib>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#define STATNLP_X86 1
// Compiles one function, and all that it calls, for AVX2. Call it only where simd_level is Simd::avx2.
#define STATNLP_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt"), flatten))
// The same for AVX-512, where adds_avx512 is true.
#define STATNLP_AVX512 __attribute__((target("avx512f,avx512vl,avx512dq,avx512bw,avx2,bmi,bmi2,popcnt"), flatten))
#else
#define STATNLP_X86 0
#define STATNLP_AVX2
#define STATNLP_AVX512
#endif

#if defined(__aarch64__)
#include <arm_neon.h>
#define STATNLP_NEON 1
#else
#define STATNLP_NEON 0
#endif

namespace statnlp {

enum class Simd { portable, neon, sse2, avx2 };

inline bool simd_is_capped_at(const char* name) {
    const char* cap = std::getenv("STATNLP_SIMD");
    return cap && !std::strcmp(cap, name);
}

inline Simd detect_simd() {
    if (simd_is_capped_at("portable")) return Simd::portable;
#if STATNLP_X86
    if (simd_is_capped_at("sse2")) return Simd::sse2;
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") ? Simd::avx2 : Simd::sse2;
#else
    return STATNLP_NEON ? Simd::neon : Simd::portable;
#endif
}

inline bool detect_avx512() {
#if STATNLP_X86
    // VBMI2 is not used. It leaves out the first processors with AVX-512, on which that slows the clock.
    return detect_simd() == Simd::avx2 && !simd_is_capped_at("avx2") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vbmi2");
#else
    return false;
#endif
}

inline const Simd simd_level = detect_simd();
// AVX-512 pays in few kernels. All others go on with AVX2, so it is not a level.
inline const bool adds_avx512 = detect_avx512();

inline void prefetch(const void* address) {
    __builtin_prefetch(address);
    asm volatile("");  // GCC deletes calls to a function that does nothing but prefetch.
}

// Only as far as the second cache, which can wait for many more lines at once. For many reads of a large array.
inline void prefetch_far(const void* address) {
    __builtin_prefetch(address, 0, 2);
    asm volatile("");
}

#if STATNLP_NEON
// One bit for each of 64 bytes that are 0 or 255. NEON has no such instruction, so each byte keeps the bit of its
// place among eight, and three rounds add up neighbours.
inline uint64_t byte_mask(uint8x16_t first, uint8x16_t second, uint8x16_t third, uint8x16_t fourth) {
    const uint8x16_t places = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
    const uint8x16_t fours = vpaddq_u8(vpaddq_u8(vandq_u8(first, places), vandq_u8(second, places)),
                                       vpaddq_u8(vandq_u8(third, places), vandq_u8(fourth, places)));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(fours, fours)), 0);
}
#endif

}  // namespace statnlp
