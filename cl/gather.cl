// dst[:, j, :] = src[:, positions[j], :]. `duplicate`, unless it is null, gets a copy of `src`.
//
// APART  rows or columns have positions of their own, which are (outer or 1, count, inner or 1)
// BATCH  items that a lane reads before it writes any

KERNEL gather(ARRAY(const item_t, src), ARRAY(const position_t, positions), ARRAY(item_t, dst),
              ARRAY(item_t, duplicate), long outer, long length, divisor_t count, divisor_t inner,
              long share, long slabs, long row_step, long entry_step) {
    OPEN(const item_t, src);
    OPEN(const position_t, positions);
    OPEN(item_t, dst);
    OPEN(item_t, duplicate);
    const index_t width = inner.value, slab = length * width, first_slab = GROUP_ID * slabs;
    OPEN_SLABS(item_t, items, src, duplicate_buffer ? duplicate + first_slab * slab : 0);
    if (!STAGE && duplicate_buffer) {
        ROLLED for (index_t i = get_global_id(0); i < outer * slab; i += get_global_size(0))
            duplicate[i] = src[i];
    }

    const index_t start = GROUP_ID * share, end = min(outer * count.value * width, start + share);
    for (index_t first = start + LANE; first < end; first += GROUP * BATCH) {
        index_t offsets[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++) {
            index_t entry, column;
            const index_t line = split_column(min(first + b * GROUP, end - 1), inner, &column);
            const index_t row = divide(line, count, &entry);
            if (APART)
                entry = row * (index_t)row_step + entry * (index_t)entry_step +
                        (entry_step > 1 ? column : 0);
            offsets[b] = (row - first_slab) * slab + (index_t)positions[entry] * width + column;
        }
        item_t batch[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++) batch[b] = items[offsets[b]];
        UNROLLED for (int b = 0; b < BATCH; b++)
            if (first + b * GROUP < end) dst[first + b * GROUP] = batch[b];
    }
}
