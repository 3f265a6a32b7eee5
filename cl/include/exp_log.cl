// exp and log1p, good to a few units in the last place. This is also C, for the processor.
//
// Nothing here branches, divides or looks up a table. Each function comes in two halves, since a
// processor overlaps more steps of a short loop. The polynomials interpolate at Chebyshev's nodes,
// and are summed in pairs to keep their chains short.

// Beside this number, the last bit of a float64 is worth 1.
#define ROUNDER REAL(0x1.8p52)
#define LOG_2 REAL(0x1.62e42fefa39efp-1)

INLINE real_t line(real_t at_zero, real_t x, real_t slope) { return fused(x, slope, at_zero); }

// For x <= 0 or NaN, exp x is `scale` times the small_exp of the result.
INLINE real_t reduce_exp(real_t x, real_t *scale) {
    const bool vanishes = less(x, REAL(-746));
    x = vanishes ? REAL(0) : x;
    const real_t rounded = line(ROUNDER, x, REAL(1.4426950408889634)), k = minus(ROUNDER, rounded);
    *scale = vanishes ? REAL(0) : real_from_bits((real_bits(rounded) + 1023 + 64) << 52);
    return line(line(x, k, LOG_2), k, REAL(0x1.abc9e3b39803fp-56));
}

// For |r| up to half of log 2. It is 2^64 times too small, so that `scale` need not be subnormal.
INLINE real_t small_exp(real_t r) {
    const real_t r2 = times(r, r), r4 = times(r2, r2);
    const real_t low = line(line(REAL(0.5000000000000001), r, REAL(0.16666666666666669)), r2,
                            line(REAL(0.04166666666662413), r, REAL(0.008333333333330062)));
    const real_t middle = line(line(REAL(0.0013888888917213717), r, REAL(0.00019841269863053618)),
                               r2,
                               line(REAL(2.4801521295954376e-05), r, REAL(2.7557268459997064e-06)));
    const real_t high = line(REAL(2.7620088445409746e-07), r, REAL(2.510038549551032e-08));
    return line(REAL(0x1p-64), line(r, r2, line(low, r4, line(middle, r4, high))), REAL(0x1p-64));
}

// For finite x >= 0 or NaN, 1 + x is 2^k (1 + f), with 1 + f within a factor sqrt 2 of 1.
// It returns f / (2 + f), by a reciprocal that starts from a line. Each round cubes its error.
INLINE real_t reduce_log1p(real_t x, real_t *k, real_t *f) {
    const unsigned long whole =
        (real_bits(plus(REAL(1), x)) - real_bits(REAL(0.7071067811865476))) >> 52;
    const real_t scale = real_from_bits((1023 - whole) << 52);
    *k = minus(real_from_bits(real_bits(ROUNDER) + whole), ROUNDER);
    *f = line(minus(scale, REAL(1)), x, scale);
    const real_t negative_divisor = minus(REAL(-2), *f);
    real_t reciprocal = line(REAL(0.985), negative_divisor, REAL(0.239));
    real_t error = line(REAL(1), negative_divisor, reciprocal);
    reciprocal = line(reciprocal, reciprocal, line(error, error, error));
    error = line(REAL(1), negative_divisor, reciprocal);
    return times(*f, line(reciprocal, reciprocal, line(error, error, error)));
}

// k log 2 + 2 atanh s. Twice s is f - f s, in which the rounding of s weighs less.
INLINE real_t finish_log1p(real_t s, real_t k, real_t f) {
    const real_t z = times(s, s), z2 = times(z, z);
    const real_t low = line(line(REAL(0.666666666666667), z, REAL(0.39999999999899444)), z2,
                            line(REAL(0.2857142862600327), z, REAL(0.22222211130259878)));
    const real_t high = line(line(REAL(0.18182889455674947), z, REAL(0.15331710618210773)), z2,
                             REAL(0.14616585424888623));
    return line(line(f, s, line(negated(f), z, line(low, times(z2, z2), high))), k, LOG_2);
}
