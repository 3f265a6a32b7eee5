// In place of the first pass of cumsum.cl, where there are columns for lanes to read side by side.
// A lane adds up a whole level-1 block of one column, so that it waits for no other on the way.
//
// WIDTH  the elements of `level_3` that a work-group finds
#include "scan/thread_scan.cl"
#include "scan/cumsum_order.cl"

#define BATCH 2  // runs that a lane loads before it adds any

// It takes the arrays that cumsum.cl does.
KERNEL total_columns(ARRAY(const source_t, src), ARRAY(void, dst), ARRAY(wide_t, level_3),
                     ARRAY(void, level_4), long size, long length, divisor_t blocks,
                     divisor_t inner, int reverse) {
    OPEN(const source_t, src);
    OPEN(wide_t, level_3);
    SHARED wide_t totals[MAPS][WIDTH];
    // It goes backwards, so that the second pass begins with what is still cached.
    const index_t origin = (index_t)(get_num_groups(0) - 1 - GROUP_ID) * WIDTH;
    const index_t width = inner.value, stride = reverse ? -width : width;

    ROLLED for (int task = LANE; task < MAPS * WIDTH; task += GROUP) {
        index_t column, block;
        const index_t element = origin + task % WIDTH;
        const index_t row = divide(divide(element, inner, &column), blocks, &block);
        // No carry depends on the last block of an axis, and all others are whole.
        const int runs = element < size && block + 1 < blocks.value ? MAPS : 0;
        const long position = (long)block * BLOCK_2 + task / WIDTH * BLOCK_1;
        index_t at = (row * length + (reverse ? length - 1 - position : position)) * width + column;
        wide_t total = NEUTRAL;
        ROLLED for (int done = 0; done < runs; done += BATCH, at += BATCH * RUN * stride) {
            source_t items[BATCH][RUN];
            UNROLLED for (int b = 0; b < BATCH; b++)
                load_items(src + at + b * RUN * stride, stride, RUN, items[b]);
            UNROLLED for (int b = 0; b < BATCH; b++) {
                wide_t sums[RUN];
                UNROLLED for (int k = 0; k < RUN; k++) sums[k] = widen(items[b][k]);
                scan_run(sums);
                total = add(total, sums[RUN - 1]);
            }
        }
        totals[task / WIDTH][task % WIDTH] = total;
    }
    SYNC();
    for (int i = LANE; i < WIDTH && origin + i < size; i += GROUP) {
        wide_t total = NEUTRAL;
        UNROLLED for (int b = 0; b < MAPS; b++) total = add(total, totals[b][i]);
        level_3[origin + i] = total;
    }
}
