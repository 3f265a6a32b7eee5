// Cumulative sums along an axis that fits in one run, and so has no carries. A track is one column
// of one row.
//
// BATCH  the tracks that a lane loads before it scans any
#include "scan/thread_scan.cl"

// It takes the arrays that cumsum.cl does.
KERNEL scan_short(ARRAY(const source_t, src), ARRAY(result_t, dst), ARRAY(void, level_3),
                  ARRAY(void, level_4), long tracks, divisor_t inner, int length, int exclusive,
                  int reverse) {
    OPEN(const source_t, src);
    OPEN(result_t, dst);
    const index_t width = inner.value, stride = reverse ? -width : width;
    const index_t first = GROUP_ID * BATCH * GROUP + LANE;

    index_t starts[BATCH];
    source_t items[BATCH][RUN];
    UNROLLED for (int b = 0; b < BATCH; b++) {
        index_t column;
        const index_t track = first + b * GROUP, row = divide(track, inner, &column);
        starts[b] = (row * length + (reverse ? length - 1 : 0)) * width + column;
        load_items(src + starts[b], stride, track < (index_t)tracks ? length : 0, items[b]);
    }
    UNROLLED for (int b = 0; b < BATCH; b++) {
        wide_t sums[RUN];
        result_t results[RUN];
        UNROLLED for (int k = 0; k < RUN; k++) sums[k] = widen(items[b][k]);
        scan_run(sums);
        UNROLLED for (int k = 0; k < RUN; k++) results[k] = narrow(sums[k]);
        if (exclusive) shift_in(0, results);
        const int count = first + b * GROUP < (index_t)tracks ? length : 0;
        store_items(dst + starts[b], stride, count, results);
    }
}
