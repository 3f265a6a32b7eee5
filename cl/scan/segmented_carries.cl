// Between the two passes of segmented_cumsum.cl: replaces the total of each block by the carry of
// the one after it. The levels are (outer, length / their blocks' size, inner).
#include "scan/cumsum_order.cl"
#include "scan/segment_bounds.cl"

#define BATCH 16

// A lane looks at the block of one element, at level 4 if `is_top`. If that begins a chain, it
// follows the chain.
KERNEL chain_segments(ARRAY(wide_t, level_3), ARRAY(wide_t, level_4), ARRAY(const long, offsets),
                      long outer, long length, long inner, long segments, int reverse, int is_top) {
    OPEN(wide_t, level_3);
    OPEN(wide_t, level_4);
    OPEN(const long, offsets);
    const bounds_t bounds = {offsets, segments, length, reverse};
    const long index = get_global_id(0), size = is_top ? BLOCK_3 : BLOCK_2, blocks = length / size;
    if (index >= outer * blocks * inner) return;
    const long row = index / inner / blocks, element = index / inner % blocks;
    const long segment = segments_before(bounds, (element + 1) * size, false) - 1;
    const long start = bound(bounds, segment), block = element - start / size;
    const long followed = (bound(bounds, segment + 1) - start - 1) / size - block;
    if (is_top ? block : block % TOP_MAPS) return;

    const long count = is_top ? followed : min(followed, (long)TOP_MAPS);
    global wide_t *own = is_top ? level_4 : level_3;
    wide_t sum = NEUTRAL;
    for (long done = 0; done < count; done += BATCH) {
        wide_t totals[BATCH];
        UNROLLED for (int k = 0; k < BATCH; k++)
            totals[k] = own[index + min(done + k, count - 1) * inner];
        UNROLLED for (int k = 0; k < BATCH; k++) {
            if (done + k >= count) break;
            own[index + (done + k) * inner] = sum = add(sum, totals[k]);
        }
    }
    const long top = row * (length / BLOCK_3) + start / BLOCK_3 + block / TOP_MAPS;
    if (!is_top && count == TOP_MAPS) level_4[top * inner + index % inner] = sum;
}
