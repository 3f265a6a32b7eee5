// dst[:, j, :] = src[:, positions[j], :], for the `size` items of dst.
//
// BATCH  items that a lane reads before it writes any

KERNEL gather(ARRAY(const item_t, src), ARRAY(const position_t, positions), ARRAY(item_t, dst),
              ARRAY(item_t, duplicate), long outer, long length, divisor_t count, divisor_t inner,
              long share, long slabs, local uint4 *stage) {
    OPEN(const item_t, src);
    OPEN(const position_t, positions);
    OPEN(item_t, dst);
    OPEN(item_t, duplicate);
    const long slab = length * inner.value, first_slab = GROUP_ID * slabs;
#if STAGED
    stage_slabs(src + first_slab * slab, min(slabs, outer - first_slab) * slab * sizeof(item_t),
                stage, duplicate_buffer ? duplicate + first_slab * slab : 0);
    local const item_t *items = (local const item_t *)stage;
#else
    global const item_t *items = src;
#endif

    const long end = min(outer * count.value * inner.value, (GROUP_ID + 1) * share);
    for (long first = GROUP_ID * share + LANE; first < end; first += GROUP * BATCH) {
        long offsets[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++) {
            long entry, column;
            const long line = divide(min(first + b * GROUP, end - 1), inner, &column);
            const long row = divide(line, count, &entry) - first_slab;
            offsets[b] = row * slab + positions[entry] * inner.value + column;
        }
        item_t batch[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++) batch[b] = items[offsets[b]];
        UNROLLED for (int b = 0; b < BATCH; b++)
            if (first + b * GROUP < end) dst[first + b * GROUP] = batch[b];
    }
}
