// How a lane of a cumulative sum reads and writes its run.
//
// LINES    `inner` is 1, so a run is contiguous...
// FLIPPED  ...and is scanned from its end...
// VECTOR   ...and is aligned: it moves as one source_run_t or result_run_t...
// RAGGED   ...except the last one, which is short
// STAGED   a tile is contiguous: its results leave through local memory, in the order of memory
#include "scan/thread_scan.cl"

#if VECTOR

#define IN_MEMORY(k) (FLIPPED ? RUN - 1 - (k) : (k))
typedef PACK_OF(source_t, source_run_t) run_t;
#define RUN_ITEM(run, k) ITEM(run, IN_MEMORY(k))

INLINE run_t load_run(global const source_t *first, index_t stride, int count) {
    if (RAGGED && count && count < RUN) {
        run_t run;
        run.bits = (source_run_t)0;
        UNROLLED for (int k = 0; k < RUN - 1; k++)
            SET_ITEM(source_t, run, k, k < count ? first[k] : 0);
        return run;
    }
    global const source_run_t *whole = (global const source_run_t *)(first - IN_MEMORY(0));
    return NEW(run_t){count ? *whole : (source_run_t)0};
}

INLINE void store_run(global result_t *first, index_t stride, int count, const result_t *results) {
    PACK_OF(result_t, result_run_t) run;
    run.bits = (result_run_t)0;
    UNROLLED for (int k = 0; k < RUN; k++) SET_ITEM(result_t, run, IN_MEMORY(k), results[k]);
    if (RAGGED && count < RUN) store_items(first, 1, count, results);
    else if (count) *(global result_run_t *)(first - IN_MEMORY(0)) = run.bits;
}

#else

typedef struct { source_t item[RUN]; } run_t;
#define RUN_ITEM(run, k) (run).item[k]
#define store_run store_items

INLINE run_t load_run(global const source_t *first, index_t stride, int count) {
    run_t run;
    load_items(first, stride, count, run.item);
    return run;
}

#endif
