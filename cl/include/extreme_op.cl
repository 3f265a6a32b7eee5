// In place of sum_op.cl: the arithmetic of a maximum or minimum, on keys.
//
// INFINITY_BITS, IS_MIN    the arguments of ordered_key.cl. Integers have 0 for the first...
// FLIPPED_BITS             ...and these bits set them apart from their keys
// READS_WIDE, WRITES_WIDE  the sources, or the results, are keys
#include "include/ordered_key.cl"

typedef integer_t wide_t;

#define NEUTRAL ((wide_t)0)
#define ZERO NEUTRAL

INLINE wide_t widen(source_t x) {
    if (READS_WIDE) return x;
    return INFINITY_BITS ? key_of(x, INFINITY_BITS, IS_MIN) : (bits_t)(x ^ (bits_t)FLIPPED_BITS);
}

INLINE result_t narrow(wide_t key) {
    if (WRITES_WIDE) return key;
    return INFINITY_BITS ? value_of(key, IS_MIN) : (bits_t)(key ^ (bits_t)FLIPPED_BITS);
}

INLINE wide_t add(wide_t a, wide_t b) { return max(a, b); }
INLINE wide_t mean_of(wide_t key, long count) { return key; }
