// The arithmetic of sums: read a source_t, add as wide_t, round once to a result_t.
//
// DECODE, ENCODE  the conversions of convert.cl from source_t and to result_t
// FLOATING        whether the sum is
// LOGICAL         whether the result is bool, which adds as `or`
// PAIRED          the terms are float64, whose sums can overflow on the way to a finite result. So
//                 each is also taken 2^64 times smaller, to serve where the plain one is not finite
// READS_WIDE      the sources are such sums already
// WRITES_WIDE     the results stay so
#include "include/convert.cl"

#if PAIRED

typedef struct __attribute__((aligned(16))) { real_t plain, small; } wide_t;

#define NEUTRAL (NEW(wide_t){REAL(-0.0), REAL(-0.0)})
#define ZERO (NEW(wide_t){REAL(0), REAL(0)})
INLINE wide_t wide_of(real_t x) { return NEW(wide_t){x, times(x, REAL(0x1p-64))}; }
INLINE wide_t add(wide_t a, wide_t b) {
    return NEW(wide_t){plus(a.plain, b.plain), plus(a.small, b.small)};
}
INLINE wide_t divided(wide_t x, real_t by) {
    return NEW(wide_t){over(x.plain, by), over(x.small, by)};
}

INLINE real_t value_of_sum(wide_t x) {
    return less(magnitude(x.plain), REAL(INFINITY)) ? x.plain : times(x.small, REAL(0x1p64));
}

#else

#define wide_of
#define value_of_sum

#if FLOATING
typedef real_t wide_t;
#define NEUTRAL REAL(-0.0)  // changes nothing that it is added to, not even the sign of a zero
#define ZERO REAL(0)
#define add plus
#define divided over
#else
typedef integer_t wide_t;
#define NEUTRAL ((wide_t)0)
#define ZERO NEUTRAL
INLINE wide_t add(wide_t a, wide_t b) { return LOGICAL ? a | b : a + b; }
#endif

#endif

#if READS_WIDE
#define widen
#else
INLINE wide_t widen(source_t x) { return wide_of(DECODE(x)); }
#endif

#if WRITES_WIDE
#define narrow
#else
INLINE result_t narrow(wide_t x) { return ENCODE(value_of_sum(x)); }
#endif

INLINE wide_t mean_of(wide_t sum, long count) {
#if FLOATING
    if (count != 1) sum = divided(sum, real_from_long(count));
#endif
    return sum;
}
