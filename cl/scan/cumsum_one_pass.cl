// Cumulative sums along a long middle axis of (outer, length, inner), which read each term once.
//
// A work-group keeps a tile in registers, posts its totals, and takes its carries from the tiles
// before it (look_back.cl). It chains what it finds in the order of cumsum_order.cl, never as a
// tree. `dst` must not be `src`, whose terms another work-group may need again.
//
// GROUP   is the runs of a level-2 block
// BLOCKS  the level-2 blocks of a tile...
// WIDTH   ...and its columns. Both are powers of two
// REACH   a tile starts from the carry of the level-3 block this far back, and adds the totals
//         between. If each waited for the carry of the one before, memory would stand idle
#include "scan/look_back.cl"
#include "scan/thread_io.cl"

#define RUNS (BLOCKS * WIDTH)  // of a lane...
#define PACE (GROUP / WIDTH)   // ...which lie this many apart
#define CHAINS (RUNS * MAPS)   // level-1 blocks
#define PITCH (CHAINS + WIDTH)  // which spreads them over banks

// Replaces each of some totals by the sum of those before it, and returns that of all.
INLINE wide_t chain(local wide_t *totals, int stride, int count) {
    wide_t sum = NEUTRAL;
    ROLLED for (int first = 0; first < count; first += 4) {
        wide_t batch[4];
        UNROLLED for (int k = 0; k < 4; k++)
            batch[k] = first + k < count ? totals[(first + k) * stride] : NEUTRAL;
        UNROLLED for (int k = 0; k < 4; k++) {
            if (first + k < count) totals[(first + k) * stride] = sum;
            sum = add(sum, batch[k]);
        }
    }
    return sum;
}

KERNEL scan_in_one_pass(ARRAY(const source_t, src), ARRAY(result_t, dst), ARRAY(uint, board),
                        long length, long inner, divisor_t column_tiles, divisor_t spans,
                        int exclusive, int reverse, int looks) {
    OPEN(const source_t, src);
    OPEN(result_t, dst);
    OPEN(uint, board);
    SHARED wide_t level_1[MAPS * PITCH], level_2[CHAINS], level_3[TOP_MAPS * WIDTH];
    SHARED wide_t level_4[(REACH + 1) * WIDTH];
#if STAGED
    SHARED result_t stage[SPACED(GROUP * RUN)];
#endif
#if LINES
    inner = 1;
    reverse = FLIPPED;
#endif
    const index_t tile = GROUP_ID;
    index_t column, span;
    const index_t row = divide(divide(tile, column_tiles, &column), spans, &span);
    const int own_column = LANE % WIDTH, own_run = LANE / WIDTH;
    column = column * WIDTH + own_column;
    const bool active = column < inner;
    const index_t position = span * BLOCKS * BLOCK_2, top = position / BLOCK_3;
    const int before = span * BLOCKS % TOP_MAPS;  // level-2 blocks, within that of level 3
    const int left = min(length - position, (long)BLOCKS * BLOCK_2);
    const index_t stride = reverse ? -inner : inner;
    const index_t origin = (row * length + (reverse ? length - 1 : 0)) * inner + column;
    const index_t at = origin + (position + own_run * RUN) * stride;
    board += (row * ceil_div(length, BLOCK_3) * NOTES * inner + column) * NOTE_WORDS;
    const track_t track = {src + origin, board, stride, (index_t)inner};
#define RUN_INDEX(r) ((r) * PACE + own_run)
#define COUNT(r) clamp(left - RUN_INDEX(r) * RUN, 0, active ? RUN : 0)
#define CHAIN_OF(r) (RUN_INDEX(r) / MAPS * WIDTH + own_column)
#define MAP_OF(r) level_1[RUN_INDEX(r) % MAPS * PITCH + CHAIN_OF(r)]

    run_t runs[RUNS];
    UNROLLED for (int r = 0; r < RUNS; r++)
        runs[r] = load_run(src + at + r * PACE * RUN * stride, stride, COUNT(r));
    UNROLLED for (int r = 0; r < RUNS; r++) {
        wide_t sums[RUN];
        UNROLLED for (int k = 0; k < RUN; k++) sums[k] = widen(RUN_ITEM(runs[r], k));
        scan_run(sums);
        MAP_OF(r) = sums[RUN - 1];
    }
    SYNC();
    if (LANE < CHAINS) level_2[LANE] = chain(level_1 + LANE, PITCH, MAPS);
    SYNC();

    // Every post comes before the waits of its level, so that no wait adds to another's.
    if (own_run < BLOCKS) {
        const wide_t total = chain(level_2 + own_run * MAPS * WIDTH + own_column, WIDTH, MAPS);
        level_3[before * WIDTH + LANE] = total;
        if (active) post(note_at(track, top, before + own_run), total);
    }
    // The last lanes look, so that they need not wait for those chains.
    ROLLED for (int block = PACE - 1 - own_run; block < before; block += PACE)
        level_3[block * WIDTH + own_column] =
            active ? find_total_2(track, top, block, looks) : NEUTRAL;
    SYNC();
    if (own_run == 0) {
        const wide_t total = chain(level_3 + LANE, WIDTH, before + BLOCKS);
        if (active && before + BLOCKS == TOP_MAPS) post(note_at(track, top, TOTAL_3), total);
    }
    ROLLED for (int back = PACE - 1 - own_run; back <= REACH; back += PACE) {
        const index_t other = top - REACH + max(back - 1, 0);
        level_4[back * WIDTH + own_column] =
            active && other >= !back ? find_top_note(track, other, back ? TOTAL_3 : CARRY_4, looks)
                                     : NEUTRAL;
    }
    SYNC();
    if (own_run == 0) {
        wide_t carry = NEUTRAL;
        UNROLLED for (int back = 0; back <= REACH; back++)
            carry = add(carry, level_4[back * WIDTH + LANE]);
        level_4[LANE] = carry;
        if (active && before == 0) post(note_at(track, top, CARRY_4), carry);
    }
    SYNC();

    UNROLLED for (int r = 0; r < RUNS; r++) {
        const carries_t own = {MAP_OF(r), level_2[CHAIN_OF(r)],
                               level_3[(before + r / WIDTH) * WIDTH + own_column],
                               level_4[own_column]};
        wide_t sums[RUN];
        result_t results[RUN];
        // `looks` is never 0. Unless they doubt it, compilers keep the wide sums from above.
        UNROLLED for (int k = 0; k < RUN; k++) sums[k] = widen(looks ? RUN_ITEM(runs[r], k) : 0);
        scan_run(sums);
        UNROLLED for (int k = 0; k < RUN; k++) results[k] = finish(own, sums[k], true);
        if (exclusive)
            shift_in(span == 0 && RUN_INDEX(r) == 0 ? 0 : finish(own, NEUTRAL, true), results);
        const index_t first = at + r * PACE * RUN * stride;
#if STAGED
        const int passed = r * PACE * RUN, covered = clamp(left - passed, 0, PACE * RUN);
        const index_t start =
            origin - column + (position + passed + (reverse ? covered - 1 : 0)) * stride;
        if (r) SYNC();
        store_staged(dst + start, covered * inner, first - start, stride, COUNT(r), results, stage);
#else
        store_run(dst + first, stride, COUNT(r), results);
#endif
    }
}
