// What a stretch of an axis does to the state h that enters it. Maps can be combined in any
// grouping, so scans whose order is free are scans of maps.
#include "include/convert.cl"
#if FLOAT64
#include "include/exponential.cl"
#endif

// A rule says what a step does with the coefficients a and b: one of the first four, and flags.
enum {
    AFFINE = 0,      // a h + b
    PRODUCT = 1,     // a h
    MAXIMUM = 2,     // of h and a, passing over NaN
    LOGSUMEXP = 4,   // only for combining: a map stands for gain + log(1 + offset)
    ADJOINT = 8,     // a (h + b) instead
    ABSORBING = 16,  // zero times infinity is zero
    SEGMENTED = 32,  // maps may restart
    DECAYING = 64,   // no a exceeds 1, so gains need no exponent
    NARROW = 128     // a is so much narrower than real_t that a run's product cannot return from
                     // among the subnormals
};

// It takes h to gain 2^exponent h + offset, or if it `restarts`, to what it would take the rule's
// first state to. With that exponent, a product of factors stays in range wherever the state does.
typedef struct __attribute__((aligned(8))) { real_t gain, offset; int exponent, restarts; } map_t;

// Two gains within a factor TAME of 1 can be multiplied.
#if FLOAT64
#define TAME 0x1p400
#else
#define TAME 0x1p60f
#define exp_of_negative exp
#define log1p_of_positive log1p
#endif
#define LARGEST_EXPONENT (1 << 28)

// An infinite factor cannot be multiplied out: inf (h + b) is not inf h + inf b. Its map has this
// added to the exponent, and stands for infinity times what it would otherwise.
#define SATURATED (1 << 30)

INLINE bool can_saturate(int rule) { return !(rule & ~(ADJOINT | SEGMENTED | NARROW)); }

INLINE bool is_saturated(int rule, map_t map) {
    return can_saturate(rule) && map.exponent > SATURATED / 2;
}

INLINE real_t first_state(int rule) {
    return rule & (MAXIMUM | LOGSUMEXP) ? -INFINITY : rule & PRODUCT ? 1 : 0;
}

INLINE map_t identity(int rule) {
    return (map_t){rule & (MAXIMUM | LOGSUMEXP) ? -INFINITY : 1, -0.0f, 0, false};
}

// Sets the state of an affine rule, if it comes first.
INLINE map_t map_to(real_t state) { return (map_t){1, state, 0, false}; }

INLINE real_t times(int rule, real_t a, real_t b) {
    const real_t product = a * b;
    // Without && or isnan, which a compiler turns into branches.
    const bool absorbs = (product != product) & (a == a) & (b == b);
    return rule & ABSORBING && absorbs ? 0 : product;
}

// The smaller of exp(a) and exp(b) over the larger. Infinities tie.
INLINE real_t ratio_of(real_t a, real_t b) { return exp_of_negative(a == b ? 0 : -fabs(a - b)); }

INLINE bool is_tame(real_t gain) { return fabs(gain) >= 1 / TAME && fabs(gain) <= TAME; }

INLINE real_t amplify(int rule, map_t map, real_t h) {
    if (map.exponent == 0) return times(rule, map.gain, h);
    int exponent;
    const real_t fraction = frexp(map.gain, &exponent);
    return ldexp(times(rule, fraction, h), map.exponent + exponent);
}

// The state after a map that begins with the axis.
INLINE real_t state_after(int rule, map_t map) {
    if (is_saturated(rule, map)) return map.offset * INFINITY;
    return rule & MAXIMUM ? map.gain : rule & PRODUCT ? amplify(rule, map, 1) : map.offset;
}

// What a term adds to an infinite state.
INLINE real_t unless_finite(real_t term) { return isfinite(term) ? 0 : term; }

// The affine part of `combine`, where plain arithmetic will not do.
INLINE void combine_with_care(int rule, map_t earlier, map_t later, map_t *both) {
    if (is_saturated(rule, earlier)) {
        both->gain = earlier.gain * sign(later.gain);
        both->offset = earlier.offset * sign(later.gain) + unless_finite(later.offset);
        return;
    }
    const int saturation = is_saturated(rule, later) ? SATURATED : 0;
    later.exponent -= saturation;
    int exponent;
    both->gain = frexp(times(rule, earlier.gain, later.gain), &exponent);
    exponent += earlier.exponent + later.exponent;
    both->exponent = clamp(exponent, -LARGEST_EXPONENT, LARGEST_EXPONENT) + saturation;
    if (!(rule & PRODUCT)) both->offset = amplify(rule, later, earlier.offset) + later.offset;
}

INLINE map_t combine(int rule, map_t earlier, map_t later) {
    map_t both = {0, 0, 0, rule & SEGMENTED && earlier.restarts};
    if (rule & (MAXIMUM | LOGSUMEXP)) {
        const bool rises = later.gain > earlier.gain;
        both.gain = rises ? later.gain : earlier.gain;
        if (rule & LOGSUMEXP) {
            const real_t high = rises ? later.offset : earlier.offset;
            const real_t low = rises ? earlier.offset : later.offset;
            both.offset = high + ratio_of(earlier.gain, later.gain) * (1 + low);
        }
    } else {
        both.gain = earlier.gain * later.gain;
        if (!(rule & PRODUCT)) both.offset = times(rule, later.gain, earlier.offset) + later.offset;
        if (!(rule & DECAYING)) {
            both.exponent = earlier.exponent;
            if (later.exponent || !is_tame(both.gain) || is_saturated(rule, earlier))
                combine_with_care(rule, earlier, later, &both);
        }
    }
    return rule & SEGMENTED && later.restarts ? later : both;
}
