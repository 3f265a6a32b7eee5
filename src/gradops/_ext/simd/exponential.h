/* exp and log1p where log-sum-exp needs them, to a few units in the last place of a float64.
 *
 * They have no branch and no table, so a compiler vectorises the loops that call them, and they
 * give the same bits at every level and with every C library.
 */
#pragma once

#include "compiler.h"

/* log 2 in two parts. The first ends in zero bits, so an exponent multiplies it exactly. */
#define LOG_2_HIGH 0x1.62e42fee00000p-1
#define LOG_2_LOW 0x1.a39ef35793c76p-33
/* Beside this number, the last bit of a float64 is worth 1. */
#define ROUNDER 0x1.8p52

/* For x <= 0 or NaN. Results below the normal range become 0. */
LEAF double exp_of_negative(double x) {
    double rounded = x * 1.4426950408889634 + ROUNDER, k = rounded - ROUNDER;
    double r = x - k * LOG_2_HIGH - k * LOG_2_LOW, r2 = r * r, r4 = r2 * r2;
    /* Taylor's series from its third term, in pairs, to keep the chains of operations short. */
    double low = (1. / 2 + r * (1. / 6)) + r2 * (1. / 24 + r * (1. / 120));
    double middle = (1. / 720 + r * (1. / 5040)) + r2 * (1. / 40320 + r * (1. / 362880));
    double high = (1. / 3628800 + r * (1. / 39916800)) + r2 * (1. / 479001600);
    double series = 1 + (r + r2 * (low + r4 * (middle + r4 * high)));
    double result = series * bits_double((double_bits(rounded) + 1023) << 52);
    return x < -708 ? 0 : result;
}

/* For finite x >= 0 or NaN: k log 2 + 2 atanh s, with 2^k the power of two nearest to 1 + x. */
LEAF double log1p_of_positive(double x) {
    uint64_t exponent = double_bits((1 + x) * 1.4142135623730951) >> 52;
    double power = bits_double(exponent << 52);
    double k = bits_double(double_bits(ROUNDER) + exponent) - (ROUNDER + 1023);
    double s = (x + (1 - power)) / (x + (1 + power)), z = s * s, z2 = z * z, z4 = z2 * z2;
    double low = (2. / 3 + z * (2. / 5)) + z2 * (2. / 7 + z * (2. / 9));
    double high = (2. / 11 + z * (2. / 13)) + z2 * (2. / 15 + z * (2. / 17));
    return k * 0x1.62e42fefa39efp-1 + s * (2 + z * (low + z4 * (high + z4 * (2. / 19))));
}
