/* vec8.h with AVX2: two registers. */

#include "vec8_x86.h"

typedef struct {
    __m256i low, high;
} vec8;

LEAF vec8 from_floats(__m256 floats) {
    return (vec8){_mm256_castpd_si256(_mm256_cvtps_pd(_mm256_castps256_ps128(floats))),
                   _mm256_castpd_si256(_mm256_cvtps_pd(_mm256_extractf128_ps(floats, 1)))};
}

LEAF vec8 from_bfloats(__m128i halves) {
    __m128i low = _mm_unpacklo_epi16(_mm_setzero_si128(), halves), high = _mm_unpackhi_epi16(_mm_setzero_si128(), halves);
    return (vec8){_mm256_castpd_si256(_mm256_cvtps_pd(_mm_castsi128_ps(low))),
                   _mm256_castpd_si256(_mm256_cvtps_pd(_mm_castsi128_ps(high)))};
}

LEAF __m256 to_floats(vec8 v) {
    return _mm256_set_m128(_mm256_cvtpd_ps(_mm256_castsi256_pd(v.high)),
                           _mm256_cvtpd_ps(_mm256_castsi256_pd(v.low)));
}

LEAF __m256i to_dwords(vec8 v) {
    __m256 mixed = _mm256_shuffle_ps(_mm256_castsi256_ps(v.low), _mm256_castsi256_ps(v.high), 0x88);
    return _mm256_permute4x64_epi64(_mm256_castps_si256(mixed), 0xD8);
}

#define IS_CONSTANT(n, value) (__builtin_constant_p(n) && (n) == (value))

/* Two overlapping loads of `size` bytes, for the `bytes` from that to twice that. */
LEAF uint64_t load_ends(const char *p, ptrdiff_t bytes, int size) {
    uint64_t first = 0, last = 0;
    memcpy(&first, p, size), memcpy(&last, p + (bytes - size), size);
    return first | last << 8 * (bytes - size);
}

LEAF uint64_t load_bytes(const char *p, ptrdiff_t bytes) {
    return bytes >= 4 ? load_ends(p, bytes, 4) : bytes >= 2 ? load_ends(p, bytes, 2) : bytes ? (uint8_t)*p : 0;
}

/* AVX2 masks only 4-byte units, so narrower items are put together in integer registers. */
LEAF __m128i load_narrow(const void *p, ptrdiff_t n, int size) {
    if (n == 8) return size == 2 ? _mm_loadu_si128(p) : _mm_loadl_epi64(p);
    if (IS_CONSTANT(n, 4)) return size == 2 ? _mm_loadl_epi64(p) : _mm_loadu_si32(p);
    if (n * size < 8) return _mm_cvtsi64_si128((int64_t)load_bytes(p, n * size));
    return _mm_insert_epi64(_mm_loadl_epi64(p), (int64_t)load_bytes((const char *)p + 8, n * size - 8), 1);
}

LEAF __m256i load_dwords(const void *p, ptrdiff_t n) {
    if (IS_CONSTANT(n, 0)) return _mm256_setzero_si256();
    if (IS_CONSTANT(n, 4)) return _mm256_zextsi128_si256(_mm_loadu_si128(p));
    return n >= 8 ? _mm256_loadu_si256(p) : _mm256_maskload_epi32(p, first_dwords(n));
}

/* Not the masked store: AMD's processors run that in microcode. */
LEAF void store_dwords(void *p, __m256i v, ptrdiff_t n) {
    if (n >= 8) {
        _mm256_storeu_si256(p, v);
        return;
    }
    char *next = p;
    __m128i rest = _mm256_castsi256_si128(v);
    if (n <= 0) return;
    if (n & 4) _mm_storeu_si128(p, rest), rest = _mm256_extracti128_si256(v, 1), next += 16;
    if (n & 2) _mm_storel_epi64((__m128i *)next, rest), rest = _mm_srli_si128(rest, 8), next += 8;
    if (n & 1) _mm_storeu_si32(next, rest);
}

LEAF vec8 vec8_load(const void *p, ptrdiff_t n, int kind) {
    __m256i dwords;
    switch (kind) {
    case INT64: case FLOAT64:
        return (vec8){load_dwords(p, 2 * n), load_dwords((const char *)p + 32, 2 * n - 8)};
    case FLOAT32:
        if (!IS_CONSTANT(n, 8)) return from_floats(_mm256_castsi256_ps(load_dwords(p, n)));
        return (vec8){_mm256_castpd_si256(_mm256_cvtps_pd(_mm_loadu_ps(p))),
                       _mm256_castpd_si256(_mm256_cvtps_pd(_mm_loadu_ps((const float *)p + 4)))};
    case FLOAT16: return from_floats(halves_to_floats(load_narrow(p, n, 2), kind));
    case BFLOAT16: return from_bfloats(load_narrow(p, n, 2));
    case INT32: case UINT32: dwords = load_dwords(p, n); break;
    case INT16: dwords = _mm256_cvtepi16_epi32(load_narrow(p, n, 2)); break;
    case UINT16: dwords = _mm256_cvtepu16_epi32(load_narrow(p, n, 2)); break;
    case INT8: dwords = _mm256_cvtepi8_epi32(load_narrow(p, n, 1)); break;
    case UINT8: dwords = _mm256_cvtepu8_epi32(load_narrow(p, n, 1)); break;
    default: dwords = _mm256_cvtepu8_epi32(_mm_min_epu8(load_narrow(p, n, 1), _mm_set1_epi8(1)));
    }
    __m128i low = _mm256_castsi256_si128(dwords), high = _mm256_extracti128_si256(dwords, 1);
    if (kind == UINT32) return (vec8){_mm256_cvtepu32_epi64(low), _mm256_cvtepu32_epi64(high)};
    return (vec8){_mm256_cvtepi32_epi64(low), _mm256_cvtepi32_epi64(high)};
}

LEAF void vec8_store(void *p, vec8 v, ptrdiff_t n, int kind) {
    int size = item_size(kind);
    if (IS_CONSTANT(n, 4)) v.high = v.low; /* so that nothing need compute the upper half */
    if (kind == FLOAT32 && (IS_CONSTANT(n, 4) || IS_CONSTANT(n, 8))) {
        _mm_storeu_ps(p, _mm256_cvtpd_ps(_mm256_castsi256_pd(v.low)));
        if (n == 8) _mm_storeu_ps((float *)p + 4, _mm256_cvtpd_ps(_mm256_castsi256_pd(v.high)));
        return;
    }
    if (size == 8) {
        store_dwords(p, v.low, 2 * n);
        store_dwords((char *)p + 32, v.high, 2 * n - 8);
        return;
    }
    if (size == 4) {
        store_dwords(p, kind == FLOAT32 ? _mm256_castps_si256(to_floats(v)) : to_dwords(v), n);
        return;
    }
    if (kind == BOOL) {
        __m256i zero = _mm256_setzero_si256(), one = _mm256_set1_epi64x(1);
        v = (vec8){_mm256_andnot_si256(_mm256_cmpeq_epi64(v.low, zero), one),
                    _mm256_andnot_si256(_mm256_cmpeq_epi64(v.high, zero), one)};
    }
    __m256i item_bits = _mm256_set1_epi32((1 << 8 * size) - 1);
    __m128i raw = is_float(kind) ? floats_to_halves(to_floats(v), kind)
                                 : low_words(_mm256_and_si256(to_dwords(v), item_bits));
    if (size == 1) raw = _mm_packus_epi16(raw, raw);
    if (n == 8 || IS_CONSTANT(n, 4)) memcpy(p, &raw, n * size);
    else move_short(p, &raw, n * size & 15);
}

LEAF vec8 vec8_splat(wide w) {
    __m256i quad = _mm256_set1_epi64x((int64_t)w.integer);
    return (vec8){quad, quad};
}

LEAF vec8 vec8_add(vec8 a, vec8 b, int kind) {
    return (vec8){quad_add(a.low, b.low, kind), quad_add(a.high, b.high, kind)};
}

LEAF __m256i quad_accumulate(__m256i a, __m256i b) {
    __m256d sum = _mm256_fmadd_pd(_mm256_castsi256_pd(b), _mm256_set1_pd(1), _mm256_castsi256_pd(a));
    return as_integers(sum);
}

LEAF vec8 vec8_accumulate(vec8 a, vec8 b, int kind) {
    if (!is_float(kind)) return vec8_add(a, b, kind);
    return (vec8){quad_accumulate(a.low, b.low), quad_accumulate(a.high, b.high)};
}

#define ON_QUADS(f, a, b) _mm256_castpd_si256(f(_mm256_castsi256_pd(a), _mm256_castsi256_pd(b)))
#define ON_REALS(f, a, b) (vec8){ON_QUADS(f, a.low, b.low), ON_QUADS(f, a.high, b.high)}

LEAF vec8 vec8_multiply(vec8 a, vec8 b) { return ON_REALS(_mm256_mul_pd, a, b); }
LEAF vec8 vec8_higher(vec8 a, vec8 b) { return ON_REALS(_mm256_max_pd, b, a); }

LEAF __m256i quad_where_zero(__m256i test, __m256i a, __m256i b) {
    const __m256d is_zero = _mm256_cmp_pd(_mm256_castsi256_pd(test), _mm256_setzero_pd(), _CMP_EQ_OQ);
    return as_integers(_mm256_blendv_pd(_mm256_castsi256_pd(b), _mm256_castsi256_pd(a), is_zero));
}

LEAF vec8 vec8_where_zero(vec8 test, vec8 a, vec8 b) {
    return (vec8){quad_where_zero(test.low, a.low, b.low), quad_where_zero(test.high, a.high, b.high)};
}

LEAF vec8 vec8_divide(vec8 v, double divisor) {
    __m256d by = _mm256_set1_pd(divisor);
    return (vec8){_mm256_castpd_si256(_mm256_div_pd(_mm256_castsi256_pd(v.low), by)),
                   _mm256_castpd_si256(_mm256_div_pd(_mm256_castsi256_pd(v.high), by))};
}

/* Lanes with nothing to add get the identity, which is cheaper than blending the sum. */
LEAF __m256i quad_prefix(__m256i v, int kind, int reverse) {
    __m256i none = _mm256_set1_epi64x(is_float(kind) ? INT64_MIN : 0);
    if (reverse) {
        v = quad_add(v, _mm256_unpackhi_epi64(v, none), kind);
        return quad_add(v, _mm256_permute2x128_si256(_mm256_unpacklo_epi64(v, v), none, 0x21), kind);
    }
    v = quad_add(v, _mm256_unpacklo_epi64(none, v), kind);
    __m128i pair = _mm256_castsi256_si128(v);
    return quad_add(v, _mm256_inserti128_si256(none, _mm_unpackhi_epi64(pair, pair), 1), kind);
}

LEAF __m256i quad_last(__m256i v, int reverse) {
    return reverse ? _mm256_broadcastq_epi64(_mm256_castsi256_si128(v)) : _mm256_permute4x64_epi64(v, 0xFF);
}

LEAF vec8 vec8_prefix(vec8 v, int kind, int reverse) {
    __m256i low = quad_prefix(v.low, kind, reverse), high = quad_prefix(v.high, kind, reverse);
    if (reverse) return (vec8){quad_add(low, quad_last(high, 1), kind), high};
    return (vec8){low, quad_add(high, quad_last(low, 0), kind)};
}

LEAF vec8 vec8_last(vec8 v, int reverse) {
    __m256i quad = quad_last(reverse ? v.low : v.high, reverse);
    return (vec8){quad, quad};
}

LEAF vec8 vec8_uniform(vec8 v) { return (vec8){v.low, v.low}; }

LEAF wide vec8_total(vec8 v, int kind) { return quad_total(quad_add(v.low, v.high, kind), kind); }

LEAF __m256i add_neighbours(__m256i a, __m256i b, int kind) {
    return quad_add(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b), kind);
}

/* The sums of the two halves of one group, then of another. */
LEAF __m256i half_sums(const char *p, const char *q, int kind) {
    vec8 a = vec8_load(p, 8, kind), b = vec8_load(q, 8, kind);
    __m256i x = add_neighbours(a.low, a.high, kind), y = add_neighbours(b.low, b.high, kind);
    return quad_add(_mm256_permute2x128_si256(x, y, 0x20), _mm256_permute2x128_si256(x, y, 0x31), kind);
}

LEAF __m256i four_group_totals(const char *p, ptrdiff_t step, int kind) {
    return add_neighbours(half_sums(p, p + 2 * step, kind), half_sums(p + step, p + 3 * step, kind), kind);
}

LEAF vec8 vec8_group_totals(const char *p, ptrdiff_t step, int kind) {
    return (vec8){four_group_totals(p, step, kind), four_group_totals(p + 4 * step, step, kind)};
}

/* Column `k` of four quads. */
LEAF __m256i quad_column(__m256i a, __m256i b, __m256i c, __m256i d, int k) {
    __m256i first = k & 1 ? _mm256_unpackhi_epi64(a, b) : _mm256_unpacklo_epi64(a, b);
    __m256i second = k & 1 ? _mm256_unpackhi_epi64(c, d) : _mm256_unpacklo_epi64(c, d);
    return k & 2 ? _mm256_permute2x128_si256(first, second, 0x31)
                 : _mm256_inserti128_si256(first, _mm256_castsi256_si128(second), 1);
}

LEAF void vec8_transpose(vec8 *v) {
    const vec8 a = v[0], b = v[1], c = v[2], d = v[3], e = v[4], f = v[5], g = v[6], h = v[7];
#pragma GCC unroll 4
    for (int k = 0; k < 4; k++) {
        v[k] = (vec8){quad_column(a.low, b.low, c.low, d.low, k), quad_column(e.low, f.low, g.low, h.low, k)};
        v[k + 4] = (vec8){quad_column(a.high, b.high, c.high, d.high, k),
                          quad_column(e.high, f.high, g.high, h.high, k)};
    }
}
