// The gradient of a segment, shared equally among its values, or those that tie with its extreme.
// Integer atomics count who shares, the gradient is divided by the counts, and each value looks up.
#include "include/dtypes.cl"
#include "include/ordered_key.cl"
#include "segment/scatter_index.cl"

#define TURN 256  // entries that count in the same copy

INLINE void find_ties(global const bits_t *values, global const bits_t *extremes, bits_t infinity,
                      const scatter_index_t *at, flag_t *tied) {
    UNROLLED for (int b = 0; b < BATCH; b++)
        tied[b] = ties(values[at[b].value], extremes[at[b].target], infinity);
}

// Without `values`, every entry counts. `counts` are a power of two of `copies` of `size` zeros,
// so that lanes do not queue for a few counters, and none overflows.
KERNEL count_ties(ARRAY(const bits_t, values), ARRAY(const position_t, positions),
                  ARRAY(const bits_t, extremes), ARRAY(uint, counts), scatter_shape_t shape,
                  long infinity, long copies, long size) {
    OPEN(const bits_t, values);
    OPEN(const position_t, positions);
    OPEN(const bits_t, extremes);
    OPEN(uint, counts);
    scatter_index_t at[BATCH];
    flag_t tied[BATCH];
    find_indices(shape, positions, at);
    if (values_buffer) find_ties(values, extremes, infinity, at, tied);
    UNROLLED for (int b = 0; b < BATCH; b++) {
        global uint *copy = counts + (at[b].entry / TURN & (copies - 1)) * size;
        if (at[b].exists && (!values_buffer || tied[b]))
            atomic_inc(copy + at[b].target);
    }
}

KERNEL share_among_ties(ARRAY(const bits_t, values), ARRAY(const position_t, positions),
                        ARRAY(const bits_t, extremes), ARRAY(const uchar, shares),
                        ARRAY(uchar, dst), scatter_shape_t shape, long infinity, int size) {
    OPEN(const bits_t, values);
    OPEN(const position_t, positions);
    OPEN(const bits_t, extremes);
    OPEN(const uchar, shares);
    OPEN(uchar, dst);
    scatter_index_t at[BATCH];
    flag_t tied[BATCH];
    ulong batch[BATCH];
    find_indices(shape, positions, at);
    find_ties(values, extremes, infinity, at, tied);
    UNROLLED for (int b = 0; b < BATCH; b++)
        batch[b] = tied[b] ? load_bits(shares + (long)at[b].target * size, size) : 0;
    UNROLLED for (int b = 0; b < BATCH; b++)
        if (at[b].exists) store_bits(dst + (long)at[b].value * size, size, batch[b]);
}

// Element i has the counter i / `stretch` % `counters`.
KERNEL divide_by_counts(ARRAY(const uchar, grad), ARRAY(const uchar, counts), ARRAY(uchar, shares),
                        long size, divisor_t stretch, divisor_t counters, dtype_t type,
                        int count_size) {
    OPEN(const uchar, grad);
    OPEN(const uchar, counts);
    OPEN(uchar, shares);
    const index_t first = GROUP_ID * BATCH * GROUP + LANE;
    ulong batch[BATCH];
    UNROLLED for (int b = 0; b < BATCH; b++) {
        index_t counter, i = min(first + b * GROUP, (index_t)size - 1);
        divide(divide(i, stretch, &counter), counters, &counter);
        const ulong count = load_bits(counts + (long)counter * count_size, count_size);
        batch[b] = share_of(load_bits(grad + (long)i * type.size, type.size), type, count);
    }
    UNROLLED for (int b = 0; b < BATCH; b++)
        if (first + b * GROUP < size)
            store_bits(shares + (first + b * GROUP) * type.size, type.size, batch[b]);
}
