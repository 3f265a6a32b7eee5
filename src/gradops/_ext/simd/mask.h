/* Up to 64 items at a time, chosen by the bits of a word. */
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

/* move_vector(to, from, chosen, size, spread) reads and writes VECTOR_ITEMS(size) items. It packs
 * the chosen ones together, or with `spread` does the inverse and zeroes the others. */
#if defined(__AVX512F__)
#define VECTOR_ITEMS(size) ((size) <= 4 ? 16 : 64 / (size))

/* Not the compressing store: some processors run that in microcode. */
LEAF void move_vector(char *to, const char *from, unsigned chosen, int size, int spread) {
    __m512i v = size == 1 ? _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from))
              : size == 2 ? _mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)from))
                          : _mm512_loadu_si512(from);
    if (size == 16) chosen = _pdep_u32(chosen, 0x55) * 3;
    if (size >= 8)
        v = spread ? _mm512_maskz_expand_epi64((__mmask8)chosen, v) : _mm512_maskz_compress_epi64((__mmask8)chosen, v);
    else
        v = spread ? _mm512_maskz_expand_epi32((__mmask16)chosen, v) : _mm512_maskz_compress_epi32((__mmask16)chosen, v);
    if (size == 1) _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8(v));
    else if (size == 2) _mm256_storeu_si256((__m256i *)to, _mm512_cvtepi32_epi16(v));
    else _mm512_storeu_si512(to, v);
}
#elif defined(__AVX2__)
#define VECTOR_ITEMS(size) ((size) <= 4 ? 8 : 32 / (size))

/* For each choice among 8 units, a byte for each: the unit it comes from, negative for none. */
static int8_t SOURCES[2][256][8];

__attribute__((constructor)) static void tabulate_sources(void) {
    memset(SOURCES, -64, sizeof SOURCES);
    for (int chosen = 0; chosen < 256; chosen++)
        for (int8_t unit = 0, rank = 0; unit < 8; unit++)
            if (chosen >> unit & 1) SOURCES[0][chosen][rank] = unit, SOURCES[1][chosen][unit] = rank++;
}

LEAF void move_vector(char *to, const char *from, unsigned chosen, int size, int spread) {
    static const uint8_t doubled[16] = {0, 3, 12, 15, 48, 51, 60, 63, 192, 195, 204, 207, 240, 243, 252, 255};
    if (size >= 8) chosen = doubled[size == 8 ? chosen : doubled[chosen]];
    __m128i sources = _mm_loadl_epi64((const __m128i *)SOURCES[spread][chosen]);
    if (size == 1) {
        _mm_storel_epi64((__m128i *)to, _mm_shuffle_epi8(_mm_loadl_epi64((const __m128i *)from), sources));
    } else if (size == 2) {
        sources = _mm_add_epi8(sources, sources);
        sources = _mm_unpacklo_epi8(sources, _mm_add_epi8(sources, _mm_set1_epi8(1)));
        _mm_storeu_si128((__m128i *)to, _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)from), sources));
    } else {
        __m256i wide = _mm256_cvtepi8_epi32(sources);
        __m256i v = _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const __m256i *)from), wide);
        _mm256_storeu_si256((__m256i *)to, spread ? _mm256_andnot_si256(_mm256_srai_epi32(wide, 31), v) : v);
    }
}
#endif

enum {
    /* At this many set bits or fewer, visiting them one by one beats moving whole vectors. */
    FEW_BITS = 3,
    OVERRUN = 16, /* items */
};

/* Move the chosen ones among n items of `sparse` to consecutive items of `dense`, or with `spread`
 * the other way, zeroing the rest. With `roomy`, OVERRUN more items of both may be touched.
 * `size` and `spread` are constants. */
LEAF void move_selected(char *sparse, char *dense, uint64_t bits, ptrdiff_t n, int size, int spread,
                        int roomy) {
#ifdef VECTOR_ITEMS
    if (roomy && (n < 64 || count_bits(bits) > FEW_BITS * (size > 4 ? size / 4 : 1))) {
        for (ptrdiff_t i = 0; i < n; i += VECTOR_ITEMS(size), bits >>= VECTOR_ITEMS(size)) {
            unsigned chosen = (unsigned)bits & ((1u << VECTOR_ITEMS(size)) - 1);
            move_vector(spread ? sparse + i * size : dense, spread ? dense : sparse + i * size, chosen, size, spread);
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
