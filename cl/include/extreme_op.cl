// In place of sum_op.cl: the arithmetic of a maximum or minimum, on keys.
//
// INFINITY_BITS, IS_MIN  the arguments of ordered_key.cl
#include "include/ordered_key.cl"

typedef bits_t source_t, result_t, wide_t;

#define NEUTRAL ((wide_t)0)

INLINE wide_t widen(source_t x) { return key_of(x, INFINITY_BITS, IS_MIN); }
INLINE result_t narrow(wide_t key) { return value_of(key, IS_MIN); }
INLINE wide_t add(wide_t a, wide_t b) { return max(a, b); }
INLINE wide_t mean_of(wide_t key, long count) { return key; }
