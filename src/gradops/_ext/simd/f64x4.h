/* Four float64 values, for rows that are too narrow for vec8.h.
 *
 *   f64x4_load(p, kind), f64x4_store(p, v, kind)  of floating items, as in vec8.h
 *   f64x4_transpose(v)              of the square v[0] to v[3]
 */
#pragma once

#include "vec8.h"

#ifdef __AVX2__
typedef __m256d f64x4;

LEAF f64x4 f64x4_load(const void *p, int kind) {
    if (kind == FLOAT64) return _mm256_loadu_pd(p);
    if (kind == FLOAT32) return _mm256_cvtps_pd(_mm_loadu_ps(p));
    __m128i halves = _mm_loadl_epi64(p);
    if (kind == FLOAT16) return _mm256_cvtps_pd(_mm_cvtph_ps(halves));
    return _mm256_cvtps_pd(_mm_castsi128_ps(_mm_unpacklo_epi16(_mm_setzero_si128(), halves)));
}

LEAF void f64x4_store(void *p, f64x4 v, int kind) {
    if (kind == FLOAT64) _mm256_storeu_pd(p, v);
    else if (kind == FLOAT32) _mm_storeu_ps(p, _mm256_cvtpd_ps(v));
    else _mm_storel_epi64(p, floats_to_halves(_mm256_zextps128_ps256(_mm256_cvtpd_ps(v)), kind));
}

LEAF void f64x4_transpose(f64x4 *v) {
    f64x4 even = _mm256_unpacklo_pd(v[0], v[1]), later_even = _mm256_unpacklo_pd(v[2], v[3]);
    f64x4 odd = _mm256_unpackhi_pd(v[0], v[1]), later_odd = _mm256_unpackhi_pd(v[2], v[3]);
    v[0] = _mm256_insertf128_pd(even, _mm256_castpd256_pd128(later_even), 1);
    v[1] = _mm256_insertf128_pd(odd, _mm256_castpd256_pd128(later_odd), 1);
    v[2] = _mm256_permute2f128_pd(even, later_even, 0x31);
    v[3] = _mm256_permute2f128_pd(odd, later_odd, 0x31);
}

LEAF f64x4 f64x4_add(f64x4 a, f64x4 b) { return _mm256_add_pd(a, b); }
#else
typedef struct {
    double at[4];
} f64x4;

#define EACH(...) \
    f64x4 result; \
    LANE(0, result.at[i] = __VA_ARGS__) LANE(1, result.at[i] = __VA_ARGS__) \
    LANE(2, result.at[i] = __VA_ARGS__) LANE(3, result.at[i] = __VA_ARGS__) \
    return result;

LEAF f64x4 f64x4_load(const void *p, int kind) { EACH(load_real(p, i, kind)) }

LEAF void f64x4_store(void *p, f64x4 v, int kind) {
    store_item(p, 0, v.at[0], 0, kind), store_item(p, 1, v.at[1], 0, kind);
    store_item(p, 2, v.at[2], 0, kind), store_item(p, 3, v.at[3], 0, kind);
}

LEAF f64x4 column_of(const f64x4 *v, int column) { EACH(v[i].at[column]) }

LEAF void f64x4_transpose(f64x4 *v) {
    const f64x4 rows[4] = {v[0], v[1], v[2], v[3]};
    v[0] = column_of(rows, 0), v[1] = column_of(rows, 1);
    v[2] = column_of(rows, 2), v[3] = column_of(rows, 3);
}

LEAF f64x4 f64x4_add(f64x4 a, f64x4 b) { EACH(a.at[i] + b.at[i]) }
#endif
