/* lanes.h with AVX2: two registers. */

#include "lanes_x86.h"

typedef struct {
    __m256i low, high;
} lanes;

LEAF lanes from_floats(__m256 floats) {
    return (lanes){_mm256_castpd_si256(_mm256_cvtps_pd(_mm256_castps256_ps128(floats))),
                   _mm256_castpd_si256(_mm256_cvtps_pd(_mm256_extractf128_ps(floats, 1)))};
}

LEAF __m256 to_floats(lanes v) {
    return _mm256_set_m128(_mm256_cvtpd_ps(_mm256_castsi256_pd(v.high)),
                           _mm256_cvtpd_ps(_mm256_castsi256_pd(v.low)));
}

LEAF __m256i to_dwords(lanes v) {
    __m256 mixed = _mm256_shuffle_ps(_mm256_castsi256_ps(v.low), _mm256_castsi256_ps(v.high), 0x88);
    return _mm256_permute4x64_epi64(_mm256_castps_si256(mixed), 0xD8);
}

/* AVX2 masks only 4-byte units, so narrower items take a trip through the stack. */
LEAF __m128i load_narrow(const void *p, ptrdiff_t n, int size) {
    if (n == 8) return size == 2 ? _mm_loadu_si128(p) : _mm_loadl_epi64(p);
    __m128i raw = _mm_setzero_si128();
    move_short(&raw, p, n * size);
    return raw;
}

LEAF __m256i load_dwords(const void *p, ptrdiff_t n, int whole) {
    return whole ? _mm256_loadu_si256(p) : _mm256_maskload_epi32(p, first_dwords(n));
}

LEAF void store_dwords(void *p, __m256i v, ptrdiff_t n, int whole) {
    if (whole) _mm256_storeu_si256(p, v);
    else _mm256_maskstore_epi32(p, first_dwords(n), v);
}

LEAF lanes lanes_load(const void *p, ptrdiff_t n, int kind) {
    __m256i dwords;
    switch (kind) {
    case INT64: case FLOAT64:
        return (lanes){load_dwords(p, 2 * n, n == 8),
                       load_dwords((const char *)p + 32, 2 * n - 8, n == 8)};
    case FLOAT32: return from_floats(_mm256_castsi256_ps(load_dwords(p, n, n == 8)));
    case FLOAT16: case BFLOAT16: return from_floats(halves_to_floats(load_narrow(p, n, 2), kind));
    case INT32: case UINT32: dwords = load_dwords(p, n, n == 8); break;
    case INT16: dwords = _mm256_cvtepi16_epi32(load_narrow(p, n, 2)); break;
    case UINT16: dwords = _mm256_cvtepu16_epi32(load_narrow(p, n, 2)); break;
    case INT8: dwords = _mm256_cvtepi8_epi32(load_narrow(p, n, 1)); break;
    case UINT8: dwords = _mm256_cvtepu8_epi32(load_narrow(p, n, 1)); break;
    default: dwords = _mm256_cvtepu8_epi32(_mm_min_epu8(load_narrow(p, n, 1), _mm_set1_epi8(1)));
    }
    __m128i low = _mm256_castsi256_si128(dwords), high = _mm256_extracti128_si256(dwords, 1);
    if (kind == UINT32) return (lanes){_mm256_cvtepu32_epi64(low), _mm256_cvtepu32_epi64(high)};
    return (lanes){_mm256_cvtepi32_epi64(low), _mm256_cvtepi32_epi64(high)};
}

LEAF void lanes_store(void *p, lanes v, ptrdiff_t n, int kind) {
    int size = item_size(kind);
    if (size == 8) {
        store_dwords(p, v.low, 2 * n, n == 8);
        store_dwords((char *)p + 32, v.high, 2 * n - 8, n == 8);
        return;
    }
    if (size == 4) {
        store_dwords(p, kind == FLOAT32 ? _mm256_castps_si256(to_floats(v)) : to_dwords(v), n, n == 8);
        return;
    }
    if (kind == BOOL) {
        __m256i zero = _mm256_setzero_si256(), one = _mm256_set1_epi64x(1);
        v = (lanes){_mm256_andnot_si256(_mm256_cmpeq_epi64(v.low, zero), one),
                    _mm256_andnot_si256(_mm256_cmpeq_epi64(v.high, zero), one)};
    }
    __m256i item_bits = _mm256_set1_epi32((1 << 8 * size) - 1);
    __m128i raw = is_float(kind) ? floats_to_halves(to_floats(v), kind)
                                 : low_words(_mm256_and_si256(to_dwords(v), item_bits));
    if (size == 1) raw = _mm_packus_epi16(raw, raw);
    if (n == 8) memcpy(p, &raw, 8 * size);
    else move_short(p, &raw, n * size);
}

LEAF lanes lanes_splat(wide w) {
    __m256i quad = _mm256_set1_epi64x((int64_t)w.integer);
    return (lanes){quad, quad};
}

LEAF lanes lanes_add(lanes a, lanes b, int kind) {
    return (lanes){quad_add(a.low, b.low, kind), quad_add(a.high, b.high, kind)};
}

LEAF lanes lanes_divide(lanes v, double divisor) {
    __m256d by = _mm256_set1_pd(divisor);
    return (lanes){_mm256_castpd_si256(_mm256_div_pd(_mm256_castsi256_pd(v.low), by)),
                   _mm256_castpd_si256(_mm256_div_pd(_mm256_castsi256_pd(v.high), by))};
}

LEAF __m256i quad_prefix(__m256i v, int kind) {
    v = _mm256_blend_epi32(v, quad_add(v, _mm256_unpacklo_epi64(v, v), kind), 0xCC);
    return _mm256_blend_epi32(v, quad_add(v, _mm256_permute4x64_epi64(v, 0x55), kind), 0xF0);
}

LEAF lanes lanes_prefix(lanes v, int kind) {
    __m256i low = quad_prefix(v.low, kind);
    return (lanes){low, quad_add(quad_prefix(v.high, kind), _mm256_permute4x64_epi64(low, 0xFF), kind)};
}

LEAF wide lanes_total(lanes v, int kind) { return quad_total(quad_add(v.low, v.high, kind), kind); }

LEAF lanes lanes_last(lanes v) {
    __m256i quad = _mm256_permute4x64_epi64(v.high, 0xFF);
    return (lanes){quad, quad};
}

/* Lanes top, top - 1, top - 2 and top - 3. */
LEAF __m256i descending_from(lanes v, ptrdiff_t top) {
    __m256i index = _mm256_add_epi32(_mm256_set1_epi32((int)(2 * top)),
                                     _mm256_setr_epi32(0, 1, -2, -1, -4, -3, -6, -5));
    return _mm256_blendv_epi8(_mm256_permutevar8x32_epi32(v.low, index),
                              _mm256_permutevar8x32_epi32(v.high, index),
                              _mm256_cmpgt_epi32(index, _mm256_set1_epi32(7)));
}

LEAF lanes lanes_flip(lanes v, ptrdiff_t n) {
    if (n < 8) return (lanes){descending_from(v, n - 1), descending_from(v, n - 5)};
    return (lanes){_mm256_permute4x64_epi64(v.high, 0x1B), _mm256_permute4x64_epi64(v.low, 0x1B)};
}

LEAF lanes lanes_shift(lanes v, lanes first) {
    __m256i low = _mm256_permute4x64_epi64(v.low, 0x93), high = _mm256_permute4x64_epi64(v.high, 0x93);
    return (lanes){_mm256_blend_epi32(low, first.low, 0x03), _mm256_blend_epi32(high, low, 0x03)};
}
