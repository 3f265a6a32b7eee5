// The arithmetic of a softmax and a log-sum-exp. This is also C, for the processor.
//
// The sum of exponentials is kept as its largest term, the peak, and the rest relative to that.
#include "include/exp_log.cl"

enum { SOFTMAX, LOGSUMEXP, SOFTMAX_GRAD, LOGSUMEXP_GRAD };

// It passes over a NaN, which reaches the results through its depth.
INLINE real_t higher(real_t peak, real_t x) { return less(peak, x) ? x : peak; }

// Infinite peaks tie, but -inf lies below any.
INLINE real_t depth_of(real_t x, real_t peak) {
    return equal(x, REAL(-INFINITY)) ? x : equal(x, peak) ? REAL(0) : minus(x, peak);
}

INLINE real_t ratio_at(real_t depth) {
    real_t scale;
    const real_t reduced = reduce_exp(depth, &scale);
    return times(small_exp(reduced), scale);
}

// The peaks are counted apart from the others, so that a small rest is not lost beside 1.
INLINE real_t tie_of(real_t depth) { return equal(depth, REAL(0)) ? REAL(1) : REAL(0); }
INLINE real_t term_of(real_t depth, real_t ratio) { return equal(depth, REAL(0)) ? REAL(0) : ratio; }

// What a piece adds, whose peak lies at this depth.
INLINE real_t term_of_piece(real_t depth, real_t rest) {
    return equal(depth, REAL(0)) ? rest : times(plus(REAL(1), rest), ratio_at(depth));
}

INLINE real_t rest_of(real_t ties, real_t terms) {
    return plus(higher(REAL(0), minus(ties, REAL(1))), terms);
}

INLINE real_t log_sum_of(real_t peak, real_t rest) {
    real_t k, f;
    const real_t s = reduce_log1p(rest, &k, &f);
    return plus(peak, finish_log1p(s, k, f));
}

// `whole` is what the entries share: 1, or the gradient of their log-sum-exp.
INLINE real_t scale_of(real_t whole, real_t rest) { return over(whole, plus(REAL(1), rest)); }

INLINE real_t share_at(real_t depth, real_t ratio, real_t scale) {
    return equal(depth, REAL(-INFINITY)) ? REAL(0) : times(ratio, scale);
}

// An entry that had no share takes no part in the gradient, whatever that holds.
INLINE real_t weighed_by(real_t y, real_t x) { return equal(y, REAL(0)) ? REAL(0) : times(y, x); }
