/* Eight wide values, float64 or wrapping 64-bit integers, at the level this file is compiled for.
 *
 * Every level does the same additions in the same order, so all give the same bits. `kind` is the
 * type in memory; kernels pass constants, and the switches fold away. Each level defines:
 *
 *   vec8_load(p, n, kind)      n <= 8 items, widened, then zeros; reads nothing beyond them
 *   vec8_store(p, v, n, kind)  the first n lanes, narrowed (to half types by way of float32)
 *   vec8_splat(w)              one value in every lane
 *   vec8_add(a, b, kind), vec8_multiply(a, b), vec8_divide(v, divisor)
 *   vec8_higher(a, b)          b where that is greater, and else a
 *   vec8_where_zero(test, a, b)  a where `test` is a zero of either sign, and else b
 *   vec8_accumulate(a, b, kind)  the bits of vec8_add, as a + 1 * b: where adders also do the
 *                               conversions, that gives the idle multipliers a share of the work
 *   vec8_prefix(v, kind, reverse)  running sums in Sklansky's three steps, from lane 0 or lane 7
 *   vec8_last(v, reverse)      the lane where those end, in every lane
 *   vec8_uniform(v)            v, whose lanes are equal, in as few registers as the level allows
 *   vec8_group_totals(p, step, kind)  those last sums for 8 groups of 8 items, `step` bytes apart
 *   vec8_transpose(v)          of the square of reals v[0] to v[7]
 *   vec8_total(v, kind)        ((0 + 4) + (2 + 6)) + ((1 + 5) + (3 + 7))
 */
#pragma once

#include "bytes.h"

enum { BOOL, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64 };

typedef union {
    double real;
    uint64_t integer;
} wide;

LEAF int is_float(int kind) { return kind >= FLOAT16; }
LEAF int wide_kind(int kind) { return is_float(kind) ? FLOAT64 : INT64; }

LEAF int item_size(int kind) {
    switch (kind) {
    case BOOL: case INT8: case UINT8: return 1;
    case INT16: case UINT16: case FLOAT16: case BFLOAT16: return 2;
    case INT32: case UINT32: case FLOAT32: return 4;
    default: return 8;
    }
}

LEAF void wide_add(wide *sum, wide term, int kind) {
    if (is_float(kind)) sum->real += term.real;
    else sum->integer += term.integer;
}

/* Whether a part of a vector is stored as fast as all of it. */
#ifdef __AVX512F__
enum { MASKS_WELL = 1 };
#else
enum { MASKS_WELL = 0 };
#endif

#if defined(__AVX512F__)
#include "vec8_avx512.h"
#elif defined(__AVX2__)
#include "vec8_avx2.h"
#else
#include "vec8_portable.h"
#endif

LEAF vec8 vec8_zero(void) { return vec8_splat((wide){.integer = 0}); }

/* Adding this changes no bit: for floats it is -0.0, since +0.0 would turn -0.0 into +0.0. */
LEAF vec8 vec8_identity(int kind) {
    return vec8_splat((wide){.integer = is_float(kind) ? (uint64_t)1 << 63 : 0});
}

/* Zeros, then the n reals before `end`. */
LEAF vec8 vec8_load_last(const void *end, ptrdiff_t n, int kind) {
    double lanes[16];
    vec8_store(lanes, vec8_zero(), 8, FLOAT64);
    vec8_store(lanes + 8, vec8_load((const char *)end - n * item_size(kind), n, kind), 8, FLOAT64);
    return vec8_load(lanes + n, 8, FLOAT64);
}

LEAF void vec8_store_last(void *end, vec8 v, ptrdiff_t n, int kind) {
    double lanes[8];
    vec8_store(lanes, v, 8, FLOAT64);
    vec8_store((char *)end - n * item_size(kind), vec8_load(lanes + 8 - n, n, FLOAT64), n, kind);
}
