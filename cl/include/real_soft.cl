// real.cl on a device without float64.

#define THRIFTY ROLLED  // for a loop of arithmetic, each operation of which is much code

typedef ulong real_t;
#define real_from_bits
#define real_bits

#define plus soft_sum
#define times soft_product
#define fused soft_fused
#define over soft_quotient
INLINE real_t negated(real_t x) { return x ^ SIGN_BIT; }
INLINE real_t magnitude(real_t x) { return x & ~SIGN_BIT; }

#define RANK(x) ((x) & SIGN_BIT ? -(long)ABSOLUTE(x) : (long)(x))  // the same for both zeros

INLINE bool less(real_t a, real_t b) {
    return (max(ABSOLUTE(a), ABSOLUTE(b)) <= INFINITE_BITS) & (RANK(a) < RANK(b));
}

INLINE bool equal(real_t a, real_t b) {
    return (ABSOLUTE(a) <= INFINITE_BITS) & ((a == b) | !ABSOLUTE(a | b));
}

INLINE real_t real_from_ulong(ulong n) { return soft_from_integer(0, n); }
INLINE real_t real_from_long(long n) { return soft_from_integer(n & SIGN_BIT, abs(n)); }
