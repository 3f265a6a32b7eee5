// The arithmetic of a cumulative log-sum-exp.
//
// A prefix is peak + log1p(rest): its largest term, and the others relative to that. Once the peaks
// are known, the rests are a DECAYING scan, and each element needs one exponential.
#include "include/exp_log.cl"

// The logarithm of an element's ratio: the smaller of it and the peak before it, over the larger.
INLINE real_t gap_of(real_t x, real_t peak) {
    return equal(x, peak) ? REAL(0) : negated(magnitude(minus(x, peak)));  // infinities tie
}

// The factor of a step of the rests, whose term is the ratio.
INLINE real_t decay_of(bool rises, real_t ratio) { return rises ? ratio : REAL(1); }

// An element's gradient, from what has flowed back to it, and its weight in its own prefix.
INLINE real_t weighed(bool is_absent, real_t weight, real_t total) {
    return is_absent ? REAL(0) : absorbing_product(AFFINE, number_of(weight), number_of(total)).re;
}
