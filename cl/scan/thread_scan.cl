// The part of a scan that one lane does alone: a run of RUN positions, a power of two up to 8.
#include "include/reduce_op.cl"

// Items beyond `count` are zeros that reach no result.
INLINE void load_items(global const source_t *first, index_t stride, int count, source_t *items) {
    UNROLLED for (int k = 0; k < RUN; k++, first += stride) items[k] = k < count ? *first : 0;
}

INLINE void store_items(global result_t *first, index_t stride, int count, const result_t *items) {
    UNROLLED for (int k = 0; k < RUN; k++, first += stride)
        if (k < count) *first = items[k];
}

// For a tile that is `size` contiguous items, of which the lane's begin at `first`. They leave in
// the order of memory, through a `stage` of SPACED(GROUP * RUN). Every lane must call it.
INLINE void store_staged(global result_t *tile, int size, int first, int stride, int count,
                         const result_t *items, local result_t *stage) {
    UNROLLED for (int k = 0; k < RUN; k++)
        if (k < count) stage[SPACED(first + k * stride)] = items[k];
    SYNC();
    UNROLLED for (int k = 0; k < RUN; k++) {
        const int i = k * GROUP + LANE;
        if (i < size) tile[i] = stage[SPACED(i)];
    }
}

// Sklansky's scan, in place: each step adds the last value of a left half to the whole right half.
INLINE void scan_run(wide_t *sums) {
    UNROLLED for (int side = 1; side < RUN; side *= 2)
        UNROLLED for (int k = 0; k < RUN; k++)
            if (k & side) sums[k] = add(sums[(k & -side) - 1], sums[k]);
}

// Turns inclusive results into exclusive ones.
INLINE void shift_in(result_t first, result_t *results) {
    UNROLLED for (int k = RUN - 1; k > 0; k--) results[k] = results[k - 1];
    results[0] = first;
}
