// The arithmetic of a softmax and a log-sum-exp. This is also C, for the processor.
//
// A tally is the largest value, the peak, and the total of the exponentials relative to that. A
// log-sum-exp counts the terms of 1 apart and leaves one out, so that small ones are not lost. For
// the gradient of a softmax, the total is that of the gradients, weighed by the results.
#include "include/exp_log.cl"

enum { SOFTMAX, LOGSUMEXP, SOFTMAX_GRAD, LOGSUMEXP_GRAD };

#define ABSENT REAL(-0.0)  // the ratio of -inf, which gets no share even of NaN

// It passes over a NaN, which reaches the results through its ratio.
INLINE real_t higher(real_t peak, real_t x) { return less(peak, x) ? x : peak; }

// Infinite peaks tie.
INLINE real_t ratio_of(real_t x, real_t peak) {
    real_t scale;
    const real_t reduced = reduce_exp(equal(x, peak) ? REAL(0) : minus(x, peak), &scale);
    return equal(x, REAL(-INFINITY)) ? ABSENT : times(small_exp(reduced), scale);
}

INLINE real_t tie_of(real_t ratio) { return equal(ratio, REAL(1)) ? REAL(1) : REAL(0); }
INLINE real_t term_of(real_t ratio) { return equal(ratio, REAL(1)) ? REAL(0) : ratio; }

// What a piece adds, whose peak has this ratio.
INLINE real_t term_of_piece(int kind, real_t ratio, real_t total) {
    if (kind == SOFTMAX_GRAD || equal(ratio, REAL(1))) return total;
    return times(kind == LOGSUMEXP ? plus(REAL(1), total) : total, ratio);
}

INLINE real_t total_of(int kind, real_t ties, real_t terms) {
    return kind == LOGSUMEXP ? plus(higher(REAL(0), minus(ties, REAL(1))), terms) : terms;
}

INLINE real_t log_sum_of(real_t peak, real_t total) {
    real_t k, f;
    const real_t s = reduce_log1p(total, &k, &f);
    return plus(peak, finish_log1p(s, k, f));
}

// `scale` is what the entries share, over their total: 1, or the gradient of their log-sum-exp.
INLINE real_t share_at(real_t ratio, real_t scale) {
    return real_bits(ratio) == real_bits(ABSENT) ? REAL(0) : times(ratio, scale);
}

// An entry that had no share takes no part in the gradient, whatever that holds.
INLINE real_t weighed_by(real_t y, real_t x) { return equal(y, REAL(0)) ? REAL(0) : times(y, x); }
