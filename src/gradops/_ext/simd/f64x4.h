/* Four float64 values, for chains that stay in registers. Every level gives the same bits.
 *
 *   f64x4_load(p, kind), f64x4_store(p, v, kind)  of floating items, as in vec8.h
 *   f64x4_transpose(v)              of the square v[0] to v[3]
 *   f64x4_larger(kept, other)       passes over an `other` that is NaN
 *   f64x4_absorbing_product(a, b)   takes zero times infinity as zero
 *   f64x4_replace(v, bits, value)   in the lanes that the lowest four bits name
 */
#pragma once

#include <math.h>

#include "vec8.h"

LEAF double larger(double kept, double other) { return other > kept ? other : kept; }

LEAF double absorbing_product(double a, double b) {
    double product = a * b;
    return (product != product) & !isunordered(a, b) ? 0 : product;
}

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

LEAF f64x4 f64x4_splat(double value) { return _mm256_set1_pd(value); }
LEAF f64x4 f64x4_add(f64x4 a, f64x4 b) { return _mm256_add_pd(a, b); }
LEAF f64x4 f64x4_product(f64x4 a, f64x4 b) { return _mm256_mul_pd(a, b); }
LEAF f64x4 f64x4_larger(f64x4 kept, f64x4 other) { return _mm256_max_pd(other, kept); }
LEAF f64x4 f64x4_magnitude(f64x4 v) { return _mm256_andnot_pd(f64x4_splat(-0.0), v); }

LEAF f64x4 f64x4_absorbing_product(f64x4 a, f64x4 b) {
    f64x4 product = f64x4_product(a, b), was_nan = _mm256_cmp_pd(a, b, _CMP_UNORD_Q);
    return _mm256_and_pd(product, _mm256_or_pd(was_nan, _mm256_cmp_pd(product, product, _CMP_ORD_Q)));
}

LEAF f64x4 f64x4_replace(f64x4 v, int bits, double value) {
    __m256i signs = _mm256_sllv_epi64(_mm256_set1_epi64x(bits), _mm256_setr_epi64x(63, 62, 61, 60));
    return _mm256_blendv_pd(v, f64x4_splat(value), _mm256_castsi256_pd(signs));
}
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

LEAF f64x4 f64x4_splat(double value) { EACH(value) }
LEAF f64x4 f64x4_add(f64x4 a, f64x4 b) { EACH(a.at[i] + b.at[i]) }
LEAF f64x4 f64x4_product(f64x4 a, f64x4 b) { EACH(a.at[i] * b.at[i]) }
LEAF f64x4 f64x4_larger(f64x4 kept, f64x4 other) { EACH(larger(kept.at[i], other.at[i])) }
LEAF f64x4 f64x4_magnitude(f64x4 v) { EACH(fabs(v.at[i])) }
LEAF f64x4 f64x4_absorbing_product(f64x4 a, f64x4 b) { EACH(absorbing_product(a.at[i], b.at[i])) }
LEAF f64x4 f64x4_replace(f64x4 v, int bits, double value) { EACH(bits >> i & 1 ? value : v.at[i]) }
#endif
