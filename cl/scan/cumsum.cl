// Cumulative sums along the middle axis of (outer, length, inner), in the order of cumsum_order.cl.
//
// An axis that is shared among several work-groups takes two passes. The first leaves the total of
// every level-2 block, cumsum_carries.cl turns those into carries, and the second starts from them.
//
// All arithmetic goes through reduce_op.cl: widen, add (earlier operand first), NEUTRAL, narrow.
//
// TOTALS  this is the first of two passes
// DEPTH   if not 0, the tile fills the work-group, and is known: this deep, WIDTH wide, and WHOLE
//         if it covers the axis
#include "scan/tile.cl"
#include "scan/thread_io.cl"
#include "scan/cumsum_order.cl"

// With columns, chains are short, and unrolling them costs more in registers than it gains.
#if LINES
#define CHAIN_UNROLLED UNROLLED
#define BLOCKS_UNROLLED
#else
#define CHAIN_UNROLLED ROLLED
#define BLOCKS_UNROLLED ROLLED
#endif

// Adds `count` totals to `sum` one after another, and replaces each by what came before it.
INLINE wide_t chain(wide_t sum, local wide_t *totals, int stride, int count) {
    CHAIN_UNROLLED for (int first = 0; first < MAPS; first += 4) {
        if (first >= count) break;
        wide_t batch[4];
        UNROLLED for (int k = 0; k < 4; k++)
            batch[k] = first + k < count ? totals[(first + k) * stride] : NEUTRAL;
        UNROLLED for (int k = 0; k < 4; k++) {
            if (!TOTALS && first + k < count) totals[(first + k) * stride] = sum;
            sum = add(sum, batch[k]);
        }
    }
    return sum;
}

KERNEL scan(ARRAY(const source_t, src), ARRAY(result_t, dst),
            ARRAY(wide_t, level_3), ARRAY(const wide_t, level_4),
            long outer, long length, long inner, tiling_t tiling, int exclusive, int reverse) {
    OPEN(const source_t, src);
    OPEN(result_t, dst);
    OPEN(wide_t, level_3);
    OPEN(const wide_t, level_4);
    SHARED wide_t run_totals[2 * GROUP + MAPS], block_totals[GROUP];
#if STAGED
    SHARED result_t stage[SPACED(GROUP * RUN)];
#endif
#if DEPTH
    tiling.rows = GROUP / (DEPTH * WIDTH), tiling.depth = DEPTH, tiling.width = WIDTH;
#endif
#if LINES
    inner = tiling.width = tiling.column_tiles = 1;
    reverse = FLIPPED;
#endif

    // A first pass goes backwards, so that the second begins with what is still cached.
    const uint tile = TOTALS ? get_num_groups(0) - 1 - GROUP_ID : GROUP_ID;
    const int rows = tiling.rows, depth = tiling.depth, steps = tiling.steps;
    const bool whole = DEPTH ? WHOLE : depth * RUN >= length;
    const thread_coord_t coord = find_coord(tiling, tile, whole, inner);
    const index_t row = coord.row, column = coord.column;
    const index_t position = (index_t)coord.span * steps * depth * RUN;
    const int run_index = coord.run, tile_row = coord.tile_row;
    const bool active = coord.active;

    // The first lanes each chain one level-1 block of one track. The pitch spreads them over banks.
    const int track = coord.track, tracks = coord.tracks;
    const int block = run_index / MAPS, blocks = (depth + MAPS - 1) / MAPS;
    const int pitch = blocks * tracks | 1;
    const int maps = LANE < (blocks - 1) * tracks ? MAPS : depth - (blocks - 1) * MAPS;
    local wide_t *own_map = run_totals + run_index % MAPS * pitch + block * tracks + track;

    // Progress is counted in positions; a row counts as RUN of them if tiles cover whole rows.
    const int pace = (whole ? rows : depth) * RUN, lead = (whole ? tile_row : run_index) * RUN;
    const int longest = !active ? 0 : whole ? min((int)length - run_index * RUN, RUN) : RUN;
    int left = min(whole ? (outer - row) * RUN : length - position, (long)steps * pace);
    uint end = position;

    const index_t stride = reverse ? -inner : inner;
    const index_t advance = whole ? rows * length * inner : pace * stride;
    index_t at = ((row + tile_row) * length + (reverse ? length - 1 : 0)) * inner + column +
              (position + run_index * RUN) * stride;
#if STAGED
    index_t origin = (row * length + (reverse && !whole ? length - position : position)) * inner;
#endif

    // What came before the tile: level 1 for the block that a lane chains, the rest for its track.
    carries_t base = {NEUTRAL, NEUTRAL, NEUTRAL, NEUTRAL};
#define BLOCK_INDEX(size) ((row * ceil_div(length, size) + position / (size)) * inner + column)
    level_3 += BLOCK_INDEX(BLOCK_2);
    if (!TOTALS && position > 0 && active) {
        base.c3 = *level_3;
        if (position >= BLOCK_3) base.c4 = level_4[BLOCK_INDEX(BLOCK_3)];
    }

    run_t run = load_run(src + at, stride, clamp(left - lead, 0, longest));
    for (bool first = position == 0; left > 0; left -= pace, at += advance, first = whole) {
        wide_t sums[RUN];
        UNROLLED for (int k = 0; k < RUN; k++) sums[k] = widen(RUN_ITEM(run, k));
        scan_run(sums);
        if (active) *own_map = sums[RUN - 1];
        // The next run travels while this one waits for its carries.
        run = load_run(src + at + advance, stride, clamp(left - pace - lead, 0, longest));
        SYNC();

        end += pace;
        const bool ends_block = whole || end % BLOCK_1 == 0;
        if (LANE < blocks * tracks) {
            block_totals[LANE] = base.c1 = chain(base.c1, run_totals + LANE, pitch, maps);
            if (ends_block) base.c1 = NEUTRAL;
        }
        SYNC();

        carries_t own = {active ? *own_map : NEUTRAL, base.c2, base.c3, base.c4};
        wide_t through = base.c2;
        BLOCKS_UNROLLED for (int b = 0; b < (TOTALS && LANE >= tracks ? 0 : blocks); b++) {
            if (b == block) own.c2 = through;
            through = add(through, block_totals[b * tracks + track]);
        }

        if (!TOTALS) {
            result_t results[RUN];
            if (VECTOR && length <= BLOCK_3) {  // where additions, not memory, can set the pace
                UNROLLED for (int k = 0; k < RUN; k++) results[k] = finish(own, sums[k], false);
            } else {
                UNROLLED for (int k = 0; k < RUN; k++) results[k] = finish(own, sums[k], true);
            }
            // The carries alone add up to the result just before the run.
            if (exclusive)
                shift_in(first && run_index == 0 ? 0 : finish(own, NEUTRAL, true), results);
            const int count = clamp(left - lead, 0, longest);
#if STAGED
            const int covered = min(left, pace);
            const int size = (whole ? covered / RUN * (int)length : covered) * tiling.width;
            const index_t start = reverse && !whole ? origin - size : origin;
            store_staged(dst + start, size, at - start, stride, count, results, stage);
            origin += advance;
#else
            store_run(dst + at, stride, count, results);
#endif
        }

        if (whole || !ends_block) continue;
        base.c2 = through;
        if (end % BLOCK_2 == 0) {
            if (TOTALS && active && run_index == 0) *level_3 = base.c2;
            level_3 += inner;
            base.c3 = add(base.c3, base.c2);
            base.c2 = NEUTRAL;
        }
        if (end % BLOCK_3 == 0) {
            base.c4 = add(base.c4, base.c3);
            base.c3 = NEUTRAL;
        }
    }
    // No carry depends on the last block of an axis, but cumsum_carries.cl reads it.
    if (TOTALS && end % BLOCK_2 && active && run_index == 0) *level_3 = base.c2;
}
