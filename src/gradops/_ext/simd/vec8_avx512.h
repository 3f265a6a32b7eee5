/* vec8.h with AVX-512: one register. */

#include "vec8_x86.h"

typedef __m512i vec8;

#define AS_REAL _mm512_castsi512_pd
#define AS_LANES _mm512_castpd_si512
/* A mask costs little, so the unmasked forms are chosen at compile time or not at all. */
#define IS_WHOLE(n) (__builtin_constant_p(n) && (n) == 8)

LEAF vec8 vec8_load(const void *p, ptrdiff_t n, int kind) {
    __mmask8 k = (__mmask8)low_bits(n);
    if (item_size(kind) == 8) return IS_WHOLE(n) ? _mm512_loadu_si512(p) : _mm512_maskz_loadu_epi64(k, p);
    if (item_size(kind) == 4) {
        __m256i raw = IS_WHOLE(n) ? _mm256_loadu_si256(p) : _mm256_maskz_loadu_epi32(k, p);
        if (kind == FLOAT32) return AS_LANES(_mm512_cvtps_pd(_mm256_castsi256_ps(raw)));
        return kind == INT32 ? _mm512_cvtepi32_epi64(raw) : _mm512_cvtepu32_epi64(raw);
    }
    if (item_size(kind) == 2) {
        __m128i raw = IS_WHOLE(n) ? _mm_loadu_si128(p) : _mm_maskz_loadu_epi16(k, p);
        if (is_float(kind)) return AS_LANES(_mm512_cvtps_pd(halves_to_floats(raw, kind)));
        return kind == INT16 ? _mm512_cvtepi16_epi64(raw) : _mm512_cvtepu16_epi64(raw);
    }
    __m128i raw = IS_WHOLE(n) ? _mm_loadl_epi64(p) : _mm_maskz_loadu_epi8(k, p);
    if (kind == BOOL) raw = _mm_min_epu8(raw, _mm_set1_epi8(1));
    return kind == INT8 ? _mm512_cvtepi8_epi64(raw) : _mm512_cvtepu8_epi64(raw);
}

LEAF void vec8_store(void *p, vec8 v, ptrdiff_t n, int kind) {
    __mmask8 k = (__mmask8)low_bits(n);
    if (item_size(kind) == 8) {
        if (IS_WHOLE(n)) _mm512_storeu_si512(p, v);
        else _mm512_mask_storeu_epi64(p, k, v);
    } else if (item_size(kind) == 4) {
        __m256i raw = kind == FLOAT32 ? _mm256_castps_si256(_mm512_cvtpd_ps(AS_REAL(v)))
                                      : _mm512_cvtepi64_epi32(v);
        if (IS_WHOLE(n)) _mm256_storeu_si256(p, raw);
        else _mm256_mask_storeu_epi32(p, k, raw);
    } else if (item_size(kind) == 2) {
        __m128i raw = is_float(kind) ? floats_to_halves(_mm512_cvtpd_ps(AS_REAL(v)), kind)
                                     : _mm512_cvtepi64_epi16(v);
        if (IS_WHOLE(n)) _mm_storeu_si128(p, raw);
        else _mm_mask_storeu_epi16(p, k, raw);
    } else {
        __m128i raw = kind == BOOL ? _mm_maskz_set1_epi8(_mm512_test_epi64_mask(v, v), 1)
                                   : _mm512_cvtepi64_epi8(v);
        if (IS_WHOLE(n)) _mm_storel_epi64(p, raw);
        else _mm_mask_storeu_epi8(p, k, raw);
    }
}

LEAF vec8 vec8_splat(wide w) { return _mm512_set1_epi64((int64_t)w.integer); }

LEAF vec8 vec8_add(vec8 a, vec8 b, int kind) {
    return is_float(kind) ? AS_LANES(_mm512_add_pd(AS_REAL(a), AS_REAL(b))) : _mm512_add_epi64(a, b);
}

LEAF vec8 vec8_accumulate(vec8 a, vec8 b, int kind) {
    if (!is_float(kind)) return vec8_add(a, b, kind);
    return AS_LANES(_mm512_fmadd_pd(AS_REAL(b), _mm512_set1_pd(1), AS_REAL(a)));
}

LEAF vec8 vec8_multiply(vec8 a, vec8 b) { return AS_LANES(_mm512_mul_pd(AS_REAL(a), AS_REAL(b))); }

LEAF vec8 vec8_higher(vec8 a, vec8 b) { return AS_LANES(_mm512_max_pd(AS_REAL(b), AS_REAL(a))); }

LEAF vec8 vec8_where_zero(vec8 test, vec8 a, vec8 b) {
    const __mmask8 is_zero = _mm512_cmp_pd_mask(AS_REAL(test), _mm512_setzero_pd(), _CMP_EQ_OQ);
    return AS_LANES(_mm512_mask_blend_pd(is_zero, AS_REAL(b), AS_REAL(a)));
}

LEAF vec8 vec8_divide(vec8 v, double divisor) {
    return AS_LANES(_mm512_div_pd(AS_REAL(v), _mm512_set1_pd(divisor)));
}

LEAF vec8 add_where(vec8 v, __mmask8 k, vec8 term, int kind) {
    return is_float(kind) ? AS_LANES(_mm512_mask_add_pd(AS_REAL(v), k, AS_REAL(v), AS_REAL(term)))
                          : _mm512_mask_add_epi64(v, k, v, term);
}

LEAF vec8 vec8_prefix(vec8 v, int kind, int reverse) {
    if (reverse) {
        v = add_where(v, 0x55, _mm512_unpackhi_epi64(v, v), kind);
        v = add_where(v, 0x33, _mm512_permutex_epi64(v, 0xAA), kind);
        return add_where(v, 0x0F, _mm512_permutexvar_epi64(_mm512_set1_epi64(4), v), kind);
    }
    v = add_where(v, 0xAA, _mm512_unpacklo_epi64(v, v), kind);
    v = add_where(v, 0xCC, _mm512_permutex_epi64(v, 0x55), kind);
    return add_where(v, 0xF0, _mm512_permutexvar_epi64(_mm512_set1_epi64(3), v), kind);
}

LEAF vec8 vec8_uniform(vec8 v) { return v; }

LEAF wide vec8_total(vec8 v, int kind) {
    return quad_total(quad_add(_mm512_castsi512_si256(v), _mm512_extracti64x4_epi64(v, 1), kind), kind);
}

LEAF vec8 vec8_last(vec8 v, int reverse) {
    return _mm512_permutexvar_epi64(_mm512_set1_epi64(reverse ? 0 : 7), v);
}

LEAF vec8 add_neighbours(const char *p, ptrdiff_t step, int kind) {
    vec8 a = vec8_load(p, 8, kind), b = vec8_load(p + step, 8, kind);
    return vec8_add(_mm512_unpacklo_epi64(a, b), _mm512_unpackhi_epi64(a, b), kind);
}

LEAF vec8 add_neighbouring_pairs(vec8 a, vec8 b, int kind) {
    return vec8_add(_mm512_shuffle_i64x2(a, b, 0x88), _mm512_shuffle_i64x2(a, b, 0xDD), kind);
}

LEAF vec8 half_sums(const char *p, ptrdiff_t step, int kind) {
    return add_neighbouring_pairs(add_neighbours(p, step, kind), add_neighbours(p + 2 * step, step, kind), kind);
}

LEAF vec8 vec8_group_totals(const char *p, ptrdiff_t step, int kind) {
    return add_neighbouring_pairs(half_sums(p, step, kind), half_sums(p + 4 * step, step, kind), kind);
}

/* Of the pairs of lanes in four vectors, `v[0]` and then every other. */
LEAF void transpose_pairs(vec8 *v, vec8 a, vec8 b, vec8 c, vec8 d) {
    vec8 even = _mm512_shuffle_i64x2(a, b, 0x88), later_even = _mm512_shuffle_i64x2(c, d, 0x88);
    vec8 odd = _mm512_shuffle_i64x2(a, b, 0xDD), later_odd = _mm512_shuffle_i64x2(c, d, 0xDD);
    v[0] = _mm512_shuffle_i64x2(even, later_even, 0x88), v[2] = _mm512_shuffle_i64x2(odd, later_odd, 0x88);
    v[4] = _mm512_shuffle_i64x2(even, later_even, 0xDD), v[6] = _mm512_shuffle_i64x2(odd, later_odd, 0xDD);
}

LEAF void vec8_transpose(vec8 *v) {
    const vec8 a = v[0], b = v[1], c = v[2], d = v[3], e = v[4], f = v[5], g = v[6], h = v[7];
    transpose_pairs(v, _mm512_unpacklo_epi64(a, b), _mm512_unpacklo_epi64(c, d),
                    _mm512_unpacklo_epi64(e, f), _mm512_unpacklo_epi64(g, h));
    transpose_pairs(v + 1, _mm512_unpackhi_epi64(a, b), _mm512_unpackhi_epi64(c, d),
                    _mm512_unpackhi_epi64(e, f), _mm512_unpackhi_epi64(g, h));
}
