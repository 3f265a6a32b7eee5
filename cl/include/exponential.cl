// exp and log1p in float64, on the ranges that a log-sum-exp needs. A driver's own take branches
// for the rest, which keep a lane from working on several at once.

#define LN_2_HIGH 0x1.62e42fefa39efp-1
#define LN_2_LOW 0x1.abc9e3b39803fp-56

// 2^k exp(r) with |r| <= ln(2) / 2, by Taylor's series. Scaling in two steps reaches subnormals.
INLINE double exp_of_negative(double x) {
    x = x < -746 ? -746 : x;
    const double shifted = fma(x, M_LOG2E, 0x1.8p52), k = shifted - 0x1.8p52;
    const double r = fma(k, -LN_2_LOW, fma(k, -LN_2_HIGH, x));
    double sum = 0x1p-64 / 6227020800;
    sum = fma(fma(fma(sum, r, 0x1p-64 / 479001600), r, 0x1p-64 / 39916800), r, 0x1p-64 / 3628800);
    sum = fma(fma(fma(sum, r, 0x1p-64 / 362880), r, 0x1p-64 / 40320), r, 0x1p-64 / 5040);
    sum = fma(fma(fma(sum, r, 0x1p-64 / 720), r, 0x1p-64 / 120), r, 0x1p-64 / 24);
    sum = fma(fma(fma(fma(sum, r, 0x1p-64 / 6), r, 0x1p-65), r, 0x1p-64), r, 0x1p-64);
    return sum * as_double((as_ulong(shifted) + 1023 + 64) << 52);
}

// With 1 + x = 2^k (1 + f) and 1 + f within sqrt(2) of 1, it is k ln(2) + 2 atanh(f / (2 + f)).
INLINE double log1p_of_positive(double x) {
    const int k = (int)((as_ulong(1 + x) - as_ulong(M_SQRT1_2)) >> 32) >> 20;
    const double scale = as_double((ulong)(1023 - k) << 52), f = fma(x, scale, scale - 1);
    // The reciprocal starts from a line, and each round cubes its error.
    const double divisor = 2 + f;
    double reciprocal = fma(divisor, -0.239, 0.985);
    UNROLLED for (int turn = 0; turn < 2; turn++) {
        const double error = fma(-divisor, reciprocal, 1.0);
        reciprocal = fma(reciprocal, fma(error, error, error), reciprocal);
    }
    const double z = f * reciprocal, square = z * z;
    double sum = fma(fma(fma(2.0 / 21, square, 2.0 / 19), square, 2.0 / 17), square, 2.0 / 15);
    sum = fma(fma(fma(sum, square, 2.0 / 13), square, 2.0 / 11), square, 2.0 / 9);
    sum = fma(fma(fma(sum, square, 2.0 / 7), square, 2.0 / 5), square, 2.0 / 3);
    // 2 z = f - f z, in which the rounding of z weighs less.
    return fma((double)k, LN_2_HIGH, fma(z, fma(square, sum, -f), f));
}
