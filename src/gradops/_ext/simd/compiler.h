/* Inlining, prefetching and the bits of words, as GCC and Clang spell them. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#define HAS_SSE2 1
#include <immintrin.h>
#endif

#define LEAF static inline __attribute__((always_inline))
/* Before a loop in which no turn reads what another writes. */
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif
#define PREFETCH(address, locality) __builtin_prefetch((const void *)(address), 0, locality)

/* Addresses are formed as integers because they may lie outside the array. */
LEAF void prefetch(const void *base, ptrdiff_t bytes) {
    PREFETCH((uintptr_t)base + (uintptr_t)bytes, 3);
}

/* Into the second-level cache only: for many rows that would evict one another from the first. */
LEAF void prefetch_far(const void *base, ptrdiff_t bytes) {
    PREFETCH((uintptr_t)base + (uintptr_t)bytes, 2);
}

LEAF uint64_t double_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, 8);
    return bits;
}

LEAF double bits_double(uint64_t bits) {
    double value;
    memcpy(&value, &bits, 8);
    return value;
}

LEAF int count_bits(uint64_t bits) {
#if defined(__POPCNT__) || defined(__aarch64__)
    return __builtin_popcountll(bits);
#else
    bits -= bits >> 1 & 0x5555555555555555u;
    bits = (bits & 0x3333333333333333u) + (bits >> 2 & 0x3333333333333333u);
    return (int)(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0fu) * 0x0101010101010101u >> 56);
#endif
}

LEAF int lowest_bit(uint64_t bits) { return __builtin_ctzll(bits); }

/* A word with its lowest `count` bits set, for 0 <= count <= 64. */
LEAF uint64_t low_bits(ptrdiff_t count) {
#ifdef __BMI2__
    return _bzhi_u64(~(uint64_t)0, (unsigned)count);
#else
    return count >= 64 ? ~(uint64_t)0 : ((uint64_t)1 << count) - 1;
#endif
}
