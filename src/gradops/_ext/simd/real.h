/* What cl/include/real.cl gives a device, so that the processor can run the same files of cl/. */
#pragma once

#include <math.h>
#include <stdbool.h>

#include "simd/compiler.h"

#define INLINE LEAF
#define RARE static __attribute__((noinline, unused))
#define SOME_RULES -1
#define ALL_RULES 0
#define MAY_RECUR true
#define NEW(type) (type)
#define ROLLED
#define THRIFTY _Pragma("GCC unroll 4")
#define RARELY(condition) __builtin_expect(condition, 0)
#define REAL(constant) ((double)(constant))
#define real_from_bits bits_double
#define real_bits double_bits

typedef double real_t;

LEAF real_t plus(real_t a, real_t b) { return a + b; }
LEAF real_t minus(real_t a, real_t b) { return a - b; }
LEAF real_t times(real_t a, real_t b) { return a * b; }
LEAF real_t over(real_t a, real_t b) { return a / b; }
LEAF real_t negated(real_t x) { return -x; }
LEAF real_t magnitude(real_t x) { return fabs(x); }
LEAF bool less(real_t a, real_t b) { return a < b; }
LEAF bool equal(real_t a, real_t b) { return a == b; }

#ifdef FP_FAST_FMA
#define fused fma
#else
/* A sum or a product, exactly. */
typedef struct { double rounded, error; } exact_t;

LEAF exact_t exact_sum(double a, double b) {
    const double sum = a + b, of_b = sum - a;
    return (exact_t){sum, (a - (sum - of_b)) + (b - of_b)};
}

LEAF double upper_half(double x) { return x * (0x1p27 + 1) - (x * (0x1p27 + 1) - x); }

/* The C library's takes a hundred times as long as an addition where the processor has none. This
 * is Boldo and Melquiond's way, which holds while no product that matters leaves the range. */
LEAF double fused(double a, double b, double c) {
    const double a1 = upper_half(a), a2 = a - a1, b1 = upper_half(b), b2 = b - b1;
    const exact_t high = exact_sum(c, a * b);
    const exact_t low = exact_sum(high.error, a1 * b1 - a * b + a1 * b2 + a2 * b1 + a2 * b2);
    const uint64_t bits = double_bits(low.rounded), is_inexact = low.error != 0;
    const uint64_t overshoots = is_inexact & (bits ^ double_bits(low.error)) >> 63;
    return high.rounded + bits_double((bits - overshoots) | is_inexact); /* rounded to odd */
}
#endif
