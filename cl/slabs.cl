// For kernels that read (outer, length, inner) at random positions along `length`. A slab is one
// (length, inner), and a work-group computes `share` consecutive results.
//
// STAGE    if not 0, those are the results of whole slabs, which are first read into this many
//          bytes of local memory, in words of stage_t. With a narrow `inner`, global memory
//          would deliver a whole sector for every item.
// COLUMNS  `inner` may be more than 1

INLINE index_t split_column(index_t index, divisor_t inner, index_t *column) {
    *column = 0;
    return COLUMNS ? divide(index, inner, column) : index;
}

// Copies `size` bytes to `stage`, and to `duplicate` unless that is null.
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

// Makes `name` point at the work-group's first slab of `array`, given the kernel's `outer`,
// `slabs`, `slab` (its size) and `first_slab`. Without a stage, `slabs` is 0.
#if STAGE
#define SLAB_SPACE local
#define OPEN_SLABS(type, name, array, duplicate)                                                 \
    local uint4 stage[STAGE / sizeof(uint4)];                                                    \
    stage_slabs(array + first_slab * slab, min(slabs, outer - first_slab) * slab * sizeof(type), \
                stage, duplicate);                                                               \
    local const type *name = (local const type *)stage
#else
#define SLAB_SPACE global
#define OPEN_SLABS(type, name, array, duplicate) global const type *name = array
#endif
