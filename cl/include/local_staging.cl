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

#define STAGE_BATCH 4

INLINE void stage_words(global const stage_t *slabs, local stage_t *stage,
                        global stage_t *duplicate, int first, int count) {
    stage_t batch[STAGE_BATCH];
    UNROLLED for (int b = 0; b < count; b++) batch[b] = slabs[first + b * GROUP];
    UNROLLED for (int b = 0; b < count; b++) {
        stage[first + b * GROUP] = batch[b];
        if (duplicate) duplicate[first + b * GROUP] = batch[b];
    }
}

// Copies `size` bytes to `stage`, and to `duplicate` unless that is null.
INLINE void stage_slabs(global const stage_t *slabs, int size, local stage_t *stage,
                        global stage_t *duplicate) {
    const int words = size / sizeof(stage_t);
    int first = LANE;
    // Whole batches first: compilers put off a load whose only use is under a condition.
    for (; first + (STAGE_BATCH - 1) * GROUP < words; first += STAGE_BATCH * GROUP)
        stage_words(slabs, stage, duplicate, first, STAGE_BATCH);
    for (; first < words; first += GROUP) stage_words(slabs, stage, duplicate, first, 1);
    SYNC();
}

// Makes `name` point at the work-group's first slab of `array`, given the kernel's `outer`,
// `slabs`, `slab` (its size) and `first_slab`. Without a stage, `slabs` is 0.
#if STAGE
#define SLAB_SPACE local
#define OPEN_SLABS(type, name, array, duplicate)                                              \
    SHARED uint4 stage[STAGE / sizeof(uint4)];                                                \
    stage_slabs((global const stage_t *)(array + first_slab * slab),                          \
                min(slabs, outer - first_slab) * slab * sizeof(type), (local stage_t *)stage, \
                (global stage_t *)(duplicate));                                               \
    local const type *name = (local const type *)stage
#else
#define SLAB_SPACE global
#define OPEN_SLABS(type, name, array, duplicate) global const type *name = array
#endif
