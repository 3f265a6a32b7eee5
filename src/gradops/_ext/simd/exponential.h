/* exp and log1p where log-sum-exp needs them, to a few units in the last place of a float64.
 *
 * They have no branch and no table, so a compiler vectorises the loops that call them, and they
 * give the same bits at every level and with every C library. Each comes in two halves, for two
 * loops: a processor overlaps more steps of a short loop. The polynomials interpolate at Chebyshev's
 * nodes, and are summed in pairs to keep the chains of operations short.
 */
#pragma once

#include "compiler.h"

/* log 2 in two parts. The first ends in zero bits, so an exponent multiplies it exactly. */
#define LOG_2_HIGH 0x1.62e42fee00000p-1
#define LOG_2_LOW 0x1.a39ef35793c76p-33
/* Beside this number, the last bit of a float64 is worth 1. */
#define ROUNDER 0x1.8p52

/* For x <= 0 or NaN, exp x is `scale` times the small_exp of the result. Below 1e-308 it is 0. */
LEAF double reduce_exp(double x, double *scale) {
    x = x < -709 ? -709 : x;
    double rounded = x * 1.4426950408889634 + ROUNDER, k = rounded - ROUNDER;
    *scale = bits_double((double_bits(rounded) + 1023) << 52);
    return x - k * LOG_2_HIGH - k * LOG_2_LOW;
}

/* For |r| up to half of log 2. */
LEAF double small_exp(double r) {
    double r2 = r * r, r4 = r2 * r2;
    double low = (0.5000000000000001 + r * 0.16666666666666669) +
                 r2 * (0.04166666666662413 + r * 0.008333333333330062);
    double middle = (0.0013888888917213717 + r * 0.00019841269863053618) +
                    r2 * (2.4801521295954376e-05 + r * 2.7557268459997064e-06);
    double high = 2.7620088445409746e-07 + r * 2.510038549551032e-08;
    return 1 + (r + r2 * (low + r4 * (middle + r4 * high)));
}

/* For finite x >= 0 or NaN, log1p x is `whole` plus the twice_atanh of the result. `whole` is the
 * logarithm of the power of two nearest to 1 + x. */
LEAF double reduce_log1p(double x, double *whole) {
    uint64_t exponent = double_bits((1 + x) * 1.4142135623730951) >> 52;
    double power = bits_double(exponent << 52);
    *whole = (bits_double(double_bits(ROUNDER) + exponent) - (ROUNDER + 1023)) * 0x1.62e42fefa39efp-1;
    return (x + (1 - power)) / (x + (1 + power));
}

/* For |s| up to 3 - sqrt 8. */
LEAF double twice_atanh(double s) {
    double z = s * s, z2 = z * z;
    double low = (0.666666666666667 + z * 0.39999999999899444) +
                 z2 * (0.2857142862600327 + z * 0.22222211130259878);
    double high = (0.18182889455674947 + z * 0.15331710618210773) + z2 * 0.14616585424888623;
    return s * (2 + z * (low + z2 * z2 * high));
}
