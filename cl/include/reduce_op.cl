// The arithmetic of a kernel that adds: widen, add, NEUTRAL and narrow.
//
// EXTREME  it finds maxima or minima instead
#if EXTREME
#include "include/extreme_op.cl"
#else
#include "include/sum_op.cl"
#endif
