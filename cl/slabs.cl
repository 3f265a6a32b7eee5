// For kernels that read (outer, length, inner) at random positions along `length`. A slab is one
// (length, inner), and a work-group computes `share` consecutive results.
//
// STAGED  those are the results of whole slabs, which are first read into local memory in order.
//         With a narrow `inner`, global memory would deliver a whole sector for every item.

#if STAGED
#define SLAB_SPACE local
#else
#define SLAB_SPACE global
#endif

// Copies `size` bytes in words of stage_t to `stage`, and to `duplicate` unless that is null.
INLINE void stage_slabs(global const void *slabs, int size, local void *stage,
                        global void *duplicate) {
    const int words = size / sizeof(stage_t);
    for (int first = LANE; first < words; first += 4 * GROUP) {
        stage_t batch[4];
        UNROLLED for (int b = 0; b < 4; b++)
            batch[b] = ((global const stage_t *)slabs)[min(first + b * GROUP, words - 1)];
        UNROLLED for (int b = 0; b < 4; b++) {
            const int i = first + b * GROUP;
            if (i >= words) break;
            ((local stage_t *)stage)[i] = batch[b];
            if (duplicate) ((global stage_t *)duplicate)[i] = batch[b];
        }
    }
    SYNC();
}
