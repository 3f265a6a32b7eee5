// How a lane of a cumulative sum reads and writes its run.
//
// LINES    `inner` is 1, so a run is contiguous...
// FLIPPED  ...and is scanned from its end...
// VECTOR   ...and is aligned: it moves as one source_run_t or result_run_t...
// RAGGED   ...except the last one, which is short
// HALVED   a VECTOR of results is two uint4, and leaves through `store_halves`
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

#if HALVED

#define HALVES_PITCH (GROUP + 4)  // which spreads them over banks

// For the neighbouring runs of all lanes, which must call it. Each would write two halves of a
// sector, one after the other. If all runs are whole, lanes swap halves and write whole sectors.
INLINE void store_halves(global result_t *first, bool are_whole, int count, const result_t *results,
                         local uint4 *halves) {
    const int place = FLIPPED ? GROUP - 1 - LANE : LANE;
    UNROLLED for (int h = 0; h < 2; h++) {
        PACK_OF(result_t, uint4) pack;
        UNROLLED for (int k = 0; k < 4; k++) pack.item[k] = results[IN_MEMORY(4 * h + k)];
        halves[h * HALVES_PITCH + place] = pack.bits;
    }
    SYNC();
    if (!are_whole) {
        store_run(first, 1, count, results);
        return;
    }
    global uint4 *all = (global uint4 *)(first - IN_MEMORY(0) - place * RUN);
    UNROLLED for (int i = LANE, k = 0; k < 2; k++, i += GROUP)
        all[i] = halves[i % 2 * HALVES_PITCH + i / 2];
}

#endif
