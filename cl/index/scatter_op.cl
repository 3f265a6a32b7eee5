// How a scatter begins and ends a segment.
//
// EXTREME  the arithmetic is extreme_op.cl's, and not sum_op.cl's
// DIVIDES  whether sums become means: a constant, or the name of the kernels' argument
#if EXTREME
#include "include/extreme_op.cl"
#else
#include "include/sum_op.cl"
#endif

INLINE tally_t open_tally(source_t base) { return tally_of(EXTREME ? NEUTRAL : widen(base)); }

INLINE result_t close_tally(tally_t tally, bool divides, index_t terms) {
    return narrow(divides ? tally_value(tally) / (wide_t)terms : tally_value(tally));
}
