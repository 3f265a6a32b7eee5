/* Up to 64 items at a time, chosen by the bits of a word. No byte beyond them is touched. */
#pragma once

#include "bytes.h"

/* Bit i tells whether mask[i] is non-zero, for i < n <= 64. */
LEAF uint64_t mask_bits(const uint8_t *mask, ptrdiff_t n) {
#ifdef __AVX512F__
    __m512i bytes = _mm512_maskz_loadu_epi8(low_bits(n), mask);
    return _mm512_test_epi8_mask(bytes, bytes);
#else
    uint64_t bits = 0;
    ptrdiff_t i = 0;
#if defined(__AVX2__)
    for (; i + 32 <= n; i += 32) {
        __m256i zeros = _mm256_cmpeq_epi8(_mm256_loadu_si256((const __m256i *)(mask + i)), _mm256_setzero_si256());
        bits |= (uint64_t)(uint32_t)~_mm256_movemask_epi8(zeros) << i;
    }
#elif defined(HAS_SSE2)
    for (; i + 16 <= n; i += 16) {
        __m128i zeros = _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)(mask + i)), _mm_setzero_si128());
        bits |= (uint64_t)(uint16_t)~_mm_movemask_epi8(zeros) << i;
    }
#endif
    for (; i + 8 <= n; i += 8) {
        const uint64_t low_7 = 0x7f7f7f7f7f7f7f7fu;
        uint64_t word;
        memcpy(&word, mask + i, 8);
        word = (((word & low_7) + low_7) | word) & ~low_7; /* the top bit of each non-zero byte */
        bits |= word * 0x0002040810204081u >> 56 << i;
    }
    for (; i < n; i++) bits |= (uint64_t)(mask[i] != 0) << i;
    return bits;
#endif
}

#if defined(__AVX512F__)
/* Items narrower than 4 bytes are widened to that, and wider ones count as several units. */
#define HAS_VECTOR_MASKING(size) 1
#define UNITS 16

LEAF __m512i load_units(const char *p, __mmask16 k, int size) {
    if (size == 1) return _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(k, p));
    if (size == 2) return _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(k, p));
    return _mm512_maskz_loadu_epi32(k, p);
}

LEAF void store_units(char *p, __m512i v, __mmask16 k, int size) {
    if (size == 1) _mm_mask_storeu_epi8(p, k, _mm512_cvtepi32_epi8(v));
    else if (size == 2) _mm256_mask_storeu_epi16(p, k, _mm512_cvtepi32_epi16(v));
    else _mm512_mask_storeu_epi32(p, k, v);
}

LEAF void spread_units(char *dst, const char *src, unsigned k, ptrdiff_t n, int size) {
    __m512i v = load_units(src, (__mmask16)low_bits(count_bits(k)), size);
    store_units(dst, _mm512_maskz_expand_epi32((__mmask16)k, v), (__mmask16)low_bits(n), size);
}

/* Not the compressing store: some processors run that in microcode. */
LEAF void compress_units(char *dst, const char *src, unsigned k, ptrdiff_t n, int size) {
    __m512i v = _mm512_maskz_compress_epi32((__mmask16)k, load_units(src, (__mmask16)low_bits(n), size));
    store_units(dst, v, (__mmask16)low_bits(count_bits(k)), size);
}
#elif defined(__AVX2__)
#define HAS_VECTOR_MASKING(size) ((size) >= 4)
#define UNITS 8
#define ONES 0x0101010101010101u

LEAF __m256i widen_bytes(uint64_t bytes) { return _mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes)); }

LEAF void spread_units(char *dst, const char *src, unsigned k, ptrdiff_t n, int size) {
    /* The product holds, in each byte, the number of set bits below it. An unselected unit takes
     * lane 7, which the masked load has then left zero. */
    uint64_t flags = _pdep_u64(k, ONES), sources = flags * (ONES << 8) | (flags ^ ONES) * 7;
    __m256i v = _mm256_maskload_epi32((const int *)src, first_dwords(count_bits(k)));
    v = _mm256_permutevar8x32_epi32(v, widen_bytes(sources));
    if (n == UNITS) _mm256_storeu_si256((__m256i *)dst, v);
    else _mm256_maskstore_epi32((int *)dst, first_dwords(n), v);
}

LEAF void compress_units(char *dst, const char *src, unsigned k, ptrdiff_t n, int size) {
    uint64_t sources = _pext_u64(0x0706050403020100u, _pdep_u64(k, ONES) * 0xff);
    __m256i v = n == UNITS ? _mm256_loadu_si256((const __m256i *)src)
                           : _mm256_maskload_epi32((const int *)src, first_dwords(n));
    v = _mm256_permutevar8x32_epi32(v, widen_bytes(sources));
    _mm256_maskstore_epi32((int *)dst, first_dwords(count_bits(k)), v);
}
#endif

/* At this many set bits or fewer, visiting them one by one beats moving whole vectors. */
enum { FEW_BITS = 4 };

/* Move the chosen ones among n items of `sparse` to consecutive items of `dense`, or with `spread`
 * the other way, zeroing the rest. `size` and `spread` are constants. */
LEAF void move_selected(char *sparse, char *dense, uint64_t bits, ptrdiff_t n, int size, int spread) {
#ifdef UNITS
    if (HAS_VECTOR_MASKING(size) && (count_bits(bits) > FEW_BITS || n < 64 || (spread && UNITS == 16))) {
        const int units = size > 4 ? size / 4 : 1, items = UNITS / units;
        for (ptrdiff_t i = 0; i < n; i += items, bits >>= items) {
            unsigned chosen = (unsigned)(bits & low_bits(items));
            unsigned k = units == 1 ? chosen
                       : units == 2 ? _pdep_u32(chosen, 0x5555) * 3 : _pdep_u32(chosen, 0x1111) * 15;
            ptrdiff_t present = (n - i < items ? n - i : items) * units;
            if (spread) spread_units(sparse + i * size, dense, k, present, size);
            else compress_units(dense, sparse + i * size, k, present, size);
            dense += count_bits(chosen) * size;
        }
        return;
    }
#endif
    if (spread) zero_bytes(sparse, n * size, 0);
    for (; bits; bits &= bits - 1, dense += size) {
        char *item = sparse + lowest_bit(bits) * size;
        memcpy(spread ? item : dense, spread ? dense : item, size);
    }
}
