// How a scatter begins and ends a segment.
//
// EXTREME  the arithmetic is extreme_op.cl's, and not sum_op.cl's
// DIVIDES  whether sums become means: a constant, or the name of the kernels' argument
#if EXTREME
#include "include/extreme_op.cl"
#else
#include "include/sum_op.cl"
#endif

INLINE wide_t open_sum(source_t base) { return EXTREME ? NEUTRAL : widen(base); }

INLINE result_t close_sum(wide_t sum, bool divides, index_t terms) {
    return narrow(divides ? mean_of(sum, terms) : sum);
}
