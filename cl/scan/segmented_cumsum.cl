// Cumulative sums that restart with each segment, in the order of cumsum_order.cl. The axis of a
// tile counts the slots of segment_bounds.cl.
//
// A work-group moves both ends of its span back to where a level-2 block begins, so only segments
// of several such blocks need carries from a first pass (`totals`). A block that another follows
// has its total at element `position / its size` of its level: no two begin that close together.
//
// OPTIONS  `given`, or the same as constants
// LINES    `inner` is 1
// STAGED   a tile is contiguous: its results leave through local memory, in the order of memory
#include "scan/tile.cl"
#include "scan/thread_scan.cl"
#include "scan/cumsum_order.cl"
#include "scan/segment_bounds.cl"

#define BLOCK_2_RUNS (BLOCK_2 / RUN)

typedef struct { long exclusive, reverse, totals, has_long_segments; } options_t;

// The first slot of the level-2 block that holds `slot`, if there is one.
INLINE index_t block_start(bounds_t bounds, global const directory_t *directory, long slot,
                           index_t slots) {
    return slot >= slots ? slots : slot - find_slot(bounds, directory, slot).rank % BLOCK_2_RUNS;
}

// Adds to `sum` the `count` totals that end with `last`, `stride` apart.
INLINE wide_t add_earlier(wide_t sum, local const wide_t *last, int stride, int count) {
    for (int left = count; left > 0; left -= 4) {
        wide_t batch[4];
        UNROLLED for (int k = 0; k < 4; k++)
            batch[k] = k < left ? last[(k + 1 - left) * stride] : NEUTRAL;
        UNROLLED for (int k = 0; k < 4; k++) sum = add(sum, batch[k]);
    }
    return sum;
}

KERNEL scan_segments(ARRAY(const source_t, src), ARRAY(result_t, dst), ARRAY(wide_t, level_3),
                     ARRAY(const wide_t, level_4), ARRAY(const long, offsets),
                     ARRAY(const directory_t, directory), long outer, long length, long inner,
                     long segments, tiling_t tiling, options_t given) {
    OPEN(const source_t, src);
    OPEN(result_t, dst);
    OPEN(wide_t, level_3);
    OPEN(const wide_t, level_4);
    OPEN(const long, offsets);
    OPEN(const directory_t, directory);
    SHARED wide_t run_totals[GROUP], block_totals[GROUP];
    SHARED wide_t carried_1[GROUP], carried_2[GROUP];  // for each track, from the tile before
#if STAGED
    SHARED result_t stage[SPACED(GROUP * RUN)];
    SHARED index_t reach[2];
#endif
#if LINES
    inner = tiling.width = tiling.column_tiles = 1;
#endif
    const options_t options = OPTIONS;
    const bool reverse = options.reverse, totals = options.totals;
    const bounds_t bounds = {offsets, segments, length, reverse};
    const index_t slots = length / RUN + segments, stride = reverse ? -inner : inner;
    const int depth = tiling.depth, width = tiling.width;
    const bool whole = depth >= slots;
    const thread_coord_t coord = find_coord(tiling, GROUP_ID, whole, inner);
    const long span = (long)tiling.steps * depth;
    const index_t begin = block_start(bounds, directory, coord.span * span, slots);
    const index_t end = block_start(bounds, directory, (coord.span + 1) * span, slots);
    const int steps = whole ? min((long)tiling.steps, ceil_div(outer - coord.row, tiling.rows))
                            : ceil_div(end - begin, depth);

    // A run is loaded one step before it is scanned, and travels while the one before waits.
    slot_t next;
    index_t next_at;
    int next_count;
    source_t items[RUN];
#define FETCH(step)                                                                                \
    do {                                                                                           \
        const index_t row = coord.row + coord.tile_row + (whole ? (step) * tiling.rows : 0);       \
        const index_t slot = begin + coord.run + (whole ? 0 : (index_t)(step) * depth);            \
        next = find_slot(bounds, directory, min(slot, end - 1));                                   \
        const bool followed = next.left > (BLOCK_2_RUNS - next.rank % BLOCK_2_RUNS) * RUN;         \
        const bool exists = coord.active && (step) < steps && slot < end && row < (index_t)outer;  \
        next_count = exists && (followed || !totals) ? min(next.left, (index_t)RUN) : 0;           \
        next_at = (row * (index_t)length + (reverse ? (index_t)length - 1 : 0)) * (index_t)inner + \
                  coord.column + next.position * stride;                                           \
        load_items(src + next_at, stride, next_count, items);                                      \
    } while (0)

    FETCH(0);
    for (int step = 0; step < steps; step++) {
        const slot_t slot = next;
        const index_t at = next_at, first_row = coord.row + (whole ? step * tiling.rows : 0);
        const int count = next_count;
        const bool is_last = coord.active && coord.run == depth - 1;
        wide_t sums[RUN];
        UNROLLED for (int k = 0; k < RUN; k++) sums[k] = widen(items[k]);
        scan_run(sums);
        run_totals[LANE] = sums[RUN - 1];
        FETCH(step + 1);
        SYNC();

        // Each lane chains what came before its own run. Some of that may be in earlier tiles.
        const int runs = count ? slot.rank & (MAPS - 1) : 0;
        const int blocks = count ? slot.rank >> 4 & (MAPS - 1) : 0;
        const int near_blocks = min(blocks, (coord.run - runs + MAPS - 1) >> 4);
        carries_t own = {runs > coord.run ? carried_1[coord.track] : NEUTRAL,
                         blocks > near_blocks ? carried_2[coord.track] : NEUTRAL, NEUTRAL,
                         NEUTRAL};
        own.c1 = add_earlier(own.c1, run_totals + LANE - width, width, min(runs, coord.run));
        const wide_t block_total = block_totals[LANE] = add(own.c1, sums[RUN - 1]);
#if STAGED
        if (LANE == 0) reach[0] = slot.position;
        if (is_last && coord.track == 0) reach[1] = slot.position + min(slot.left, (index_t)RUN);
#endif
        SYNC();

        local const wide_t *block_before = block_totals + LANE - (runs + 1) * width;
        own.c2 = add_earlier(own.c2, block_before, MAPS * width, near_blocks);
        const wide_t through = runs == MAPS - 1 ? add(own.c2, block_total) : own.c2;
        if (is_last) {
            carried_1[coord.track] = block_total;
            carried_2[coord.track] = through;
        }

        if (options.has_long_segments && count) {
            const index_t row = first_row + coord.tile_row, done = slot.rank * RUN;
#define OWN_BLOCK(size) \
    ((row * (index_t)(length / size) + (slot.position - done % size) / size) * inner + coord.column)
            if (totals && (done + RUN) % BLOCK_2 == 0) level_3[OWN_BLOCK(BLOCK_2)] = through;
            if (!totals && done % BLOCK_3 >= BLOCK_2) own.c3 = level_3[OWN_BLOCK(BLOCK_2) - inner];
            if (!totals && done >= BLOCK_3) own.c4 = level_4[OWN_BLOCK(BLOCK_3) - inner];
        }

        result_t results[RUN];
        UNROLLED for (int k = 0; k < RUN; k++) results[k] = finish(own, sums[k], true);
        if (options.exclusive) shift_in(slot.rank == 0 ? 0 : finish(own, NEUTRAL, true), results);
#if STAGED
        const index_t rows = min((index_t)tiling.rows, (index_t)outer - first_row);
        const index_t start = first_row * length + (reverse ? length - reach[1] : reach[0]);
        const int size = ((rows - 1) * length + reach[1] - reach[0]) * inner;
        store_staged(dst + start * inner, size, at - start * inner, stride, count, results, stage);
#else
        store_items(dst + at, stride, totals ? 0 : count, results);
#endif
    }
}
