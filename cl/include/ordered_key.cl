// A key is an unsigned integer that is larger the more extreme its float is. -0 counts as less than
// +0, NaN has the largest key, and nothing has the key 0. So keys can be reduced in any order.
//
// bits_t  holds a float of any dtype, or its key

#define SIGN ((bits_t)((bits_t)1 << (8 * sizeof(bits_t) - 1)))

INLINE bits_t unsigned_bits(bits_t x) { return x & (bits_t)(SIGN - 1); }

INLINE bits_t key_of(bits_t x, bits_t infinity, bool is_min) {
    const bits_t ascending = x & SIGN ? ~x : x | SIGN;
    return unsigned_bits(x) > infinity ? (bits_t)-1 : is_min ? ~ascending : ascending;
}

INLINE bits_t value_of(bits_t key, bool is_min) {
    const bits_t ascending = is_min ? ~key : key;
    return ascending & SIGN ? ascending ^ SIGN : ~ascending;
}

// An `x` can only be NaN if the extreme that it is part of is.
INLINE bool ties(bits_t x, bits_t extreme, bits_t infinity) {
    return x == extreme || unsigned_bits(x | extreme) == 0 || unsigned_bits(x) > infinity;
}
