// What pool.cl and dot_rows.cl share. `Pooling` in _core/backend.py describes their arguments.
//
// MODE     SUM, which serves a mean too, MAX, LEAD or TIED
// OPTIONS  `given`, or the same as constants
#include "segment/reals.cl"
#include "include/ordered_key.cl"

enum { SUM, MAX, LEAD, TIED };

// A size of 0 is that of an array that is null.
typedef struct { long averages, divides, ordered; dtype_t src, dst, weights, operand; } options_t;

INLINE real_t weight_of(global const uchar *weights, index_t entry, options_t options) {
    return options.weights.size ? load_real(weights, entry, options.weights) : REAL(1);
}

INLINE bool is_finite(real_t x) { return real_bits(x) << 1 < 0xFFE0000000000000UL; }

// Only for a gradient do the zeros tie.
INLINE ulong key_of_real(real_t x) {
    return key_of(real_bits(MODE == MAX ? x : plus(x, REAL(0))), 0x7FF0000000000000UL, false);
}

// Of the leads of one bag: whether a value in this column ties, and its share if so.
INLINE bool ties_for(global const uchar *leads, index_t bag, index_t inner, index_t column,
                     real_t value, real_t *share) {
    global const ulong *key = (global const ulong *)leads + 2 * bag * inner + column;
    const bool ties = *key == key_of_real(value);
    if (ties) *share = real_from_bits(key[inner]);
    return ties;
}
