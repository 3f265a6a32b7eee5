// The arithmetic of sums: read a source_t, add as wide_t, round once to a result_t.
//
// DECODE, ENCODE  the conversions of convert.cl for source_t and result_t
// FLOATING        whether wide_t is a floating type
// LOGICAL         whether the result is bool, which adds as `or`
#include "include/convert.cl"

INLINE wide_t widen(source_t x) { return (wide_t)DECODE(x); }
INLINE result_t narrow(wide_t x) { return (result_t)ENCODE(x); }

#if LOGICAL
INLINE wide_t add(wide_t a, wide_t b) { return a | b; }
#else
INLINE wide_t add(wide_t a, wide_t b) { return a + b; }
#endif

// Changes nothing that it is added to, not even the sign of a zero.
#if FLOATING
#define NEUTRAL ((wide_t)-0.0f)
#else
#define NEUTRAL ((wide_t)0)
#endif

// A tally is a running sum of any number of terms.
#if FLOATING && !FLOAT64

// In float32 its error would grow with that number, so .y keeps what rounding took from .x.
// Adding zero changes neither, and a larger term never gives a smaller .x: scans stay monotone.
typedef float2 tally_t;
INLINE tally_t tally_of(wide_t x) { return (tally_t)(x, NEUTRAL); }
INLINE wide_t tally_value(tally_t tally) { return tally.x; }

INLINE tally_t tally_add(tally_t tally, wide_t x) {
    const float term = tally.y + x, sum = tally.x + term;
    const float lost = fabs(tally.x) >= fabs(term) ? term - (sum - tally.x)
                                                   : tally.x - (sum - term);
    return (tally_t)(sum, isfinite(sum) && lost != 0 ? lost : NEUTRAL);
}

#else

typedef wide_t tally_t;
INLINE tally_t tally_of(wide_t x) { return x; }
INLINE wide_t tally_value(tally_t tally) { return tally; }
INLINE tally_t tally_add(tally_t tally, wide_t x) { return add(tally, x); }

#endif
