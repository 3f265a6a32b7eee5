// How a scatter begins and ends a segment.
//
// DIVIDES  whether sums become means: a constant, or the name of the kernels' argument
#include "include/reduce_op.cl"

INLINE wide_t open_sum(source_t base) { return EXTREME ? NEUTRAL : widen(base); }

INLINE result_t close_sum(wide_t sum, bool divides, index_t terms) {
    return narrow(divides ? mean_of(sum, terms) : sum);
}
