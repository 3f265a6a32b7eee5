// Cumulative sums along the middle axis of (outer, length, inner), in the fixed order.
//
// A lane scans a run of 8 positions. Runs are chained in 16s (level 1), those blocks in 16s
// (level 2), those in 32s (level 3), and those without limit (level 4).
//
// A work-group is a tile of `rows` x `depth` runs x `width` columns, which it moves `steps` times:
// along the axis, or to the next rows if the tile covers the whole axis. An axis that is shared
// among several work-groups takes two passes. The first leaves the total of every level-2 block,
// scan_carries.cl turns those into carries, and the second starts from them.
//
// TOTALS  this is the first of two passes
// VECTOR  a run is contiguous and aligned: it moves as one source_run_t or result_run_t
// STAGED  a tile is contiguous: its results leave through local memory, in the order of memory

#define RUN 8
#define LINKS 16
#define BLOCK_1 (RUN * LINKS)
#define BLOCK_2 (BLOCK_1 * LINKS)
#define BLOCK_3 (BLOCK_2 * 32)

typedef PACK_OF(source_t, source_run_t) source_pack;
typedef PACK_OF(result_t, result_run_t) result_pack;

// The first `count` items of a run, the rest being zeros that reach no result.
INLINE source_pack load_run(global const source_t *first, long stride, int count) {
    source_pack run;
    run.bits = 0;
#if VECTOR
    if (count) run.bits = *(global const source_run_t *)(stride < 0 ? first - (RUN - 1) : first);
#else
    UNROLLED for (int k = 0; k < RUN; k++)
        if (k < count) run.item[k] = first[k * stride];
#endif
    return run;
}

INLINE void store_run(global result_t *first, long stride, int count, const result_t *results) {
#if VECTOR
    result_pack run;
    UNROLLED for (int k = 0; k < RUN; k++)
        run.item[k] = stride < 0 ? results[RUN - 1 - k] : results[k];
    if (count) *(global result_run_t *)(stride < 0 ? first - (RUN - 1) : first) = run.bits;
#else
    UNROLLED for (int k = 0; k < RUN; k++)
        if (k < count) first[k * stride] = results[k];
#endif
}

// Sklansky's scan: each step adds the last value of a left half to the whole right half.
INLINE void scan_run(source_pack run, bool backwards, wide_t *sums) {
    UNROLLED for (int k = 0; k < RUN; k++)
        sums[k] = widen(VECTOR && backwards ? run.item[RUN - 1 - k] : run.item[k]);
    UNROLLED for (int side = 1; side < RUN; side *= 2)
        UNROLLED for (int k = 0; k < RUN; k++)
            if (k & side) sums[k] = add(sums[(k & -side) - 1], sums[k]);
}

// Adds up to 16 totals to `sum` one after another, and leaves in `carries` what came before each.
INLINE wide_t chain(local const wide_t *restrict totals, local wide_t *restrict carries,
                    int stride, int count, wide_t sum) {
    UNROLLED for (int first = 0; first < LINKS; first += 4) {
        if (first >= count) break;
        wide_t batch[4];
        UNROLLED for (int k = 0; k < 4; k++)
            batch[k] = first + k < count ? totals[(first + k) * stride] : NEUTRAL;
        UNROLLED for (int k = 0; k < 4; k++) {
            if (!TOTALS && first + k < count) carries[(first + k) * stride] = sum;
            sum = add(sum, batch[k]);
        }
    }
    return sum;
}

KERNEL scan(ARRAY(const source_t, src), ARRAY(result_t, dst),
            ARRAY(wide_t, level_3), ARRAY(const tally_t, level_4),
            long outer, long length, long inner, int rows, int depth, int width, int steps,
            int column_tiles, int spans, int exclusive, int reverse) {
    OPEN(const source_t, src);
    OPEN(result_t, dst);
    OPEN(wide_t, level_3);
    OPEN(const tally_t, level_4);
    local wide_t run_totals[2 * GROUP + LINKS], carries_1[2 * GROUP + LINKS];
    local wide_t block_totals[GROUP], carries_2[GROUP], carries_3[GROUP];
    local tally_t carries_4[GROUP];
#if STAGED
    local result_t stage[SPACED(GROUP * RUN)];
#endif

    // The tile: its first row and position, and how far each step moves them.
    const uint tile = GROUP_ID, strip = tile / column_tiles;
    const bool whole = depth * RUN >= length;
    const int row_step = whole ? rows : 0, position_step = whole ? 0 : depth * RUN;
    long row = (long)(strip / spans) * (whole ? rows * steps : 1);
    long position = (long)(strip % spans) * steps * position_step;

    // The lane's run within the tile.
    const int run_index = (uint)LANE / width % depth, tile_row = (uint)LANE / (width * depth);
    const int tile_column = (uint)LANE % width;
    const long column = (long)(tile % column_tiles) * width + tile_column;
    const bool active = tile_row < rows && column < inner;
    const long stride = reverse ? -inner : inner;
    const long advance = row_step * length * inner + position_step * stride;
    long at = ((row + tile_row) * length + (reverse ? length - 1 : 0)) * inner + column +
              (position + run_index * RUN) * stride;
#define RUN_LENGTH(row, position)                                                 \
    (active && (row) + tile_row < outer                                           \
         ? (int)clamp(length - (position) - run_index * RUN, 0L, (long)RUN) : 0)

    // A track is one column of one row. The first lanes each chain one level-1 block of one
    // track, and the very first go on to chain a track's blocks.
    const int tracks = rows * width, blocks = (depth + LINKS - 1) / LINKS;
    const int pitch = blocks * tracks | 1;
    const int track = tile_row * width + tile_column, block = run_index / LINKS * tracks + track;
    const int link = run_index % LINKS * pitch + block;
    const int own_links = LANE < (blocks - 1) * tracks ? LINKS : depth - (blocks - 1) * LINKS;
    wide_t sum_1 = NEUTRAL, sum_2 = NEUTRAL, sum_3 = NEUTRAL;
    tally_t sum_4 = tally_of(NEUTRAL);
#define BLOCK_INDEX(size) ((row * ceil_div(length, size) + position / (size)) * inner + column)
    if (!TOTALS && position > 0 && LANE < tracks && active) {
        sum_3 = level_3[BLOCK_INDEX(BLOCK_2)];
        if (position >= BLOCK_3) sum_4 = level_4[BLOCK_INDEX(BLOCK_3)];
    }

    int count = RUN_LENGTH(row, position);
    source_pack run = load_run(src + at, stride, count);
    for (int step = 1; step <= steps && row < outer && position < length; step++) {
        wide_t sums[RUN];
        scan_run(run, reverse, sums);
        if (tile_row < rows) run_totals[link] = sums[RUN - 1];

        // The next run travels while this one waits for its carries.
        const long end = position + position_step;
        const int next_count = step < steps ? RUN_LENGTH(row + row_step, end) : 0;
        run = load_run(src + at + advance, stride, next_count);
        SYNC();

        if (LANE < blocks * tracks) {
            sum_1 = chain(run_totals + LANE, carries_1 + LANE, pitch, own_links, sum_1);
            const bool complete = end % BLOCK_1 == 0;
            block_totals[LANE] = complete ? sum_1 : NEUTRAL;
            if (complete) sum_1 = NEUTRAL;
        }
        SYNC();

        if (LANE < tracks) {
            sum_2 = chain(block_totals + LANE, carries_2 + LANE, tracks, blocks, sum_2);
#if TOTALS
            if (active && (end % BLOCK_2 == 0 || end >= length))
                level_3[BLOCK_INDEX(BLOCK_2)] = sum_2;
#else
            carries_3[LANE] = sum_3;
            carries_4[LANE] = sum_4;
#endif
            if (end % BLOCK_2 == 0) {
                if (!whole) sum_3 = add(sum_3, sum_2);
                sum_2 = NEUTRAL;
            }
            if (end % BLOCK_3 == 0) {
                sum_4 = tally_add(sum_4, sum_3);
                sum_3 = NEUTRAL;
            }
        }

#if !TOTALS
        SYNC();
        result_t results[RUN];
        if (count) {
            const wide_t c1 = carries_1[link], c2 = carries_2[block], c3 = carries_3[track];
            const tally_t c4 = carries_4[track];
            // The carries alone add up to the result just before the run.
            UNROLLED for (int k = 0; k < RUN; k++) {
                const wide_t own = !exclusive ? sums[k] : k ? sums[max(k - 1, 0)] : NEUTRAL;
                results[k] = narrow(tally_value(tally_add(c4, add(c3, add(c2, add(c1, own))))));
            }
            if (exclusive && position + run_index == 0) results[0] = 0;
        }
#if STAGED
        const int covered = min((long)depth * RUN, length - position);
        const long first = (row * length + (reverse ? length - position - covered : position)) * inner;
        const int size = (int)min((long)rows, outer - row) * covered * width;
        UNROLLED for (int k = 0; k < RUN; k++)
            if (k < count) stage[SPACED((int)(at - first) + k * (int)stride)] = results[k];
        SYNC();
        UNROLLED for (int k = 0; k < RUN; k++) {
            const int i = k * GROUP + LANE;
            if (i < size) dst[first + i] = stage[SPACED(i)];
        }
#else
        store_run(dst + at, stride, count, results);
#endif
#endif

        row += row_step;
        position = end;
        at += advance;
        count = next_count;
    }
}
