// The numbers of a scan: real or complex, and with an exponent of their own where they need one.
//
// Like scan_op.cl, one_run.cl, wild_products.cl and exponential.cl, this is also C, which the
// processor's kernels include. So there is one text for all the arithmetic whose bits must agree.

// A rule says what a step does to the state h with its factor a and its term b. It is a constant.
enum {
    AFFINE = 0,      // a h + b, or b if a is zero
    PRODUCT = 1,     // a h, with no bound on the exponent
    MAXIMUM = 2,     // of h and a, passing over NaN
    ADJOINT = 4,     // a (h + b), backwards along the axis; it puts out h + b
    RANGED = 8,      // an ADJOINT with no bound on the exponent
    DECAYING = 16,   // an AFFINE or ADJOINT whose factors lie in [0, 1]
    TWO_PARTS = 32,  // the numbers are complex. Without it, nothing reads `im`
};

// The file that includes this one says which flags SOME_RULES and ALL_RULES of its program have.
// Then a compiler drops the other branches at once, and not after it has inlined them all.
#define HAS(rule, flags) ((ALL_RULES) & (flags) || ((SOME_RULES) & (flags) && (rule) & (flags)))

typedef struct { real_t re, im; } number_t;

// `value` times two to the `exponent`. That is 0 unless the number lies beyond the tame ones, and
// then the value is near 1. Three values can be multiplied without leaving float64's range.
typedef struct { number_t value; long exponent; } scaled_t;

#define TAME_EXPONENT 300
#define MOST_TAME REAL(0x1p300)
#define LEAST_TAME REAL(0x1p-300)

INLINE number_t number_of(real_t x) { return NEW(number_t){x, REAL(0)}; }
INLINE scaled_t plain(number_t x) { return NEW(scaled_t){x, 0}; }
INLINE number_t conjugate(number_t x) { return NEW(number_t){x.re, negated(x.im)}; }
INLINE real_t larger(real_t kept, real_t other) { return less(kept, other) ? other : kept; }

INLINE number_t choose(bool condition, number_t x, number_t y) {
    return NEW(number_t){condition ? x.re : y.re, condition ? x.im : y.im};
}

// Of the larger part, or NaN.
INLINE real_t size_of_number(int rule, number_t x) {
    const real_t re = magnitude(x.re), im = magnitude(x.im);
    return HAS(rule, TWO_PARTS) && (less(re, im) | !equal(im, im)) ? im : re;
}

INLINE bool is_zero(int rule, number_t x) {
    return equal(x.re, REAL(0)) & (!HAS(rule, TWO_PARTS) | equal(x.im, REAL(0)));
}

INLINE bool is_finite(int rule, number_t x) {
    return less(size_of_number(rule, x), REAL(INFINITY));
}

INLINE bool is_nan(int rule, number_t x) {
    return !equal(x.re, x.re) | (HAS(rule, TWO_PARTS) & !equal(x.im, x.im));
}

// Of either sign. Integers tell that in fewer operations than comparisons would.
INLINE bool is_tame(real_t x) {
    const unsigned field = real_bits(x) << 1 >> 53;
    return field - (1023 - TAME_EXPONENT) < 2 * TAME_EXPONENT;
}

// What is known of some sizes, passing over NaN. A device gathers comparisons more cheaply than
// extremes, and a processor's vectors the other way round.
#ifdef KERNEL

typedef int spread_t;
enum { HAS_ZERO = 1, HAS_WILD = 2, HAS_GROWTH = 4 };
#define NO_SPREAD 0

INLINE bool has_zero(spread_t x) { return x & HAS_ZERO; }
INLINE bool is_wild(spread_t x) { return x & HAS_WILD; }
INLINE bool has_growth(spread_t x, real_t most) { return x & HAS_GROWTH; }

INLINE void note_size(spread_t *spread, real_t size, bool is_true_zero) {
    if ((less(size, LEAST_TAME) & !is_true_zero) | less(MOST_TAME, size)) *spread |= HAS_WILD;
}

INLINE void note_factor(spread_t *spread, real_t size, real_t growth, real_t most) {
    if (equal(size, REAL(0))) *spread |= HAS_ZERO;
    if (less(most, growth)) *spread |= HAS_GROWTH;
}

#else

typedef struct { real_t least, most; } spread_t;
#define NO_SPREAD {1, 1}

INLINE bool has_zero(spread_t x) { return x.least == 0; }
INLINE bool is_wild(spread_t x) { return (x.least < LEAST_TAME) | (x.most > MOST_TAME); }
INLINE bool has_growth(spread_t x, real_t most) { return x.most > most; }

INLINE void note_size(spread_t *spread, real_t size, bool is_true_zero) {
    spread->least = (size < spread->least) & !is_true_zero ? size : spread->least;
    spread->most = larger(spread->most, size);
}

INLINE void note_factor(spread_t *spread, real_t size, real_t growth, real_t most) {
    spread->least = size < spread->least ? size : spread->least;
    spread->most = larger(spread->most, growth);
}

#endif

// A true zero is not wild, but an underflow is.
INLINE void spread_over(int rule, spread_t *spread, number_t x, bool is_true_zero) {
    note_size(spread, size_of_number(rule, x), is_true_zero);
}

INLINE number_t sum_of(int rule, number_t x, number_t y) {
    return NEW(number_t){plus(x.re, y.re), HAS(rule, TWO_PARTS) ? plus(x.im, y.im) : REAL(0)};
}

INLINE number_t product_of(int rule, number_t x, number_t y) {
    if (!HAS(rule, TWO_PARTS)) return number_of(times(x.re, y.re));
    return NEW(number_t){
        minus(times(x.re, y.re), times(x.im, y.im)),
        plus(times(x.re, y.im), times(x.im, y.re)),
    };
}

// The `product` of x and y, with zero times infinity as zero.
INLINE number_t absorbed(int rule, number_t x, number_t y, number_t product) {
    const bool absorbs = HAS(rule, TWO_PARTS) ? is_zero(rule, x) | is_zero(rule, y) : true;
    return choose(absorbs & is_nan(rule, product) & !is_nan(rule, x) & !is_nan(rule, y),
                  number_of(REAL(0)), product);
}

INLINE number_t absorbing_product(int rule, number_t x, number_t y) {
    return absorbed(rule, x, y, product_of(rule, x, y));
}

// A power of two as three factors, which between them can cross all of float64's range.
typedef struct { real_t third, rest; } power_t;

INLINE power_t power_of_two(long exponent) {
    const long most = 3000;
    const int total = exponent < -most ? -most : exponent > most ? most : exponent;
    return NEW(power_t){
        real_from_bits((long)(total / 3 + 1023) << 52),
        real_from_bits((long)(total - total / 3 * 2 + 1023) << 52),
    };
}

INLINE number_t magnified(int rule, number_t x, power_t by) {
    THRIFTY for (int turn = 0; turn < 3; turn++) {
        const real_t factor = turn < 2 ? by.third : by.rest;
        x.re = times(x.re, factor), x.im = HAS(rule, TWO_PARTS) ? times(x.im, factor) : REAL(0);
    }
    return x;
}

INLINE number_t unscaled(int rule, scaled_t x) {
    return x.exponent ? magnified(rule, x.value, power_of_two(x.exponent)) : x.value;
}

INLINE scaled_t scaled(int rule, number_t x, long exponent) {
    if (!exponent & is_tame(size_of_number(rule, x))) return plain(x);
    if (is_zero(rule, x) | !is_finite(rule, x)) return plain(x);
    const long own = (long)(real_bits(size_of_number(rule, x)) >> 52) - 1023;
    const long total = own + exponent, bound = TAME_EXPONENT;
    const long kept = total > -bound && total < bound ? 0 : total;
    return NEW(scaled_t){magnified(rule, x, power_of_two(exponent - kept)), kept};
}

INLINE scaled_t scaled_product(int rule, scaled_t x, scaled_t y) {
    number_t product = product_of(rule, x.value, y.value);
    if (HAS(rule, RANGED)) product = absorbed(rule, x.value, y.value, product);
    return scaled(rule, product, x.exponent + y.exponent);
}

// The one with the lower exponent is brought to the other's.
INLINE scaled_t scaled_sum(int rule, scaled_t x, scaled_t y) {
    const bool swaps =
        is_zero(rule, x.value) | (!is_zero(rule, y.value) & (y.exponent > x.exponent));
    const scaled_t high = swaps ? y : x;
    scaled_t low = swaps ? x : y;
    low.exponent -= high.exponent;
    return scaled(rule, sum_of(rule, high.value, unscaled(rule, low)), high.exponent);
}
