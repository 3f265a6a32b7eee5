// Cumulative sums along a long middle axis of (outer, length, inner), which read each term once.
//
// A work-group keeps a tile in registers, posts its totals, and takes its carries from the tiles
// before it (look_back.cl). It chains what it finds in the order of cumsum_order.cl, never as a
// tree. `dst` must not be `src`, whose terms another work-group may need again.
//
// RUNS    of a lane: at most 8, so that a column has a lane for each note that it looks for
// BLOCKS  the level-2 blocks of a tile...
// WIDTH   ...and its columns. Both are powers of two
// REACH   a tile starts from the carry of the level-3 block this far back, and adds the totals
//         between. If each waited for the carry of the one before, memory would stand idle
#include "scan/look_back.cl"
#include "scan/thread_io.cl"

#define PACE (GROUP / WIDTH)            // from one of a lane's runs to the next
#define CHAINS (BLOCKS * WIDTH * MAPS)  // level-1 blocks
#define PITCH (CHAINS + WIDTH)          // which spreads them over banks
#define COUNT(r) clamp(left - (r) * PACE * RUN, 0, RUN)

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

// Compilers would keep a run's wide sums and its addresses in registers, rather than find them
// again. They cannot know that `never` is false.
INLINE source_t disguised(source_t term, bool never) {
    union { source_t term; source_bits_t bits; } both;
    both.term = term;
    both.bits ^= never;
    return both.term;
}

// `first` is the lane's first term, and `left` are the positions from there on.
INLINE void load_runs(global const source_t *first, index_t stride, int left, run_t *runs) {
    UNROLLED for (int r = 0; r < RUNS; r++)
        runs[r] = load_run(first + r * PACE * RUN * stride, stride, COUNT(r));
}

// A lane that has fallen back will load its runs again, so the fallback can have their registers.
INLINE bool drop(run_t *runs) {
    UNROLLED for (int r = 0; r < RUNS; r++) runs[r] = load_run(0, 0, 0);
    return true;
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
#elif HALVED
    SHARED uint4 halves[2][2 * HALVES_PITCH];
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
    const bool active = column < (index_t)inner;
    const index_t position = span * BLOCKS * BLOCK_2, top = position / BLOCK_3;
    const int before = span * BLOCKS % TOP_MAPS;  // level-2 blocks, within that of level 3
    const int size = min(length - position, (long)BLOCKS * BLOCK_2);
    int left = active ? size - own_run * RUN : 0;
    const bool never = looks < 0;
    index_t stride = reverse ? -inner : inner;
    const index_t origin = (row * length + (reverse ? length - 1 : 0)) * inner + column;
    const index_t at = origin + (position + own_run * RUN) * stride;
    board += (row * ceil_div(length, BLOCK_3) * NOTES * inner + column) * NOTE_WORDS;
    const track_t track = {src + origin, board, stride, (index_t)inner};
#define RUN_INDEX(r) ((r) * PACE + own_run)
#define CHAIN_OF(r) (RUN_INDEX(r) / MAPS * WIDTH + own_column)
#define MAP_OF(r) level_1[RUN_INDEX(r) % MAPS * PITCH + CHAIN_OF(r)]

    run_t runs[RUNS];
    load_runs(src + at, stride, left, runs);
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
    bool has_dropped = false;
    const int back = PACE - 1 - own_run;
    if (back < before) {
        wide_t total = NEUTRAL;
        if (active && !look(note_at(track, top, back), looks, &total)) {
            total = redo_total_2(track, top, back);
            has_dropped = drop(runs);
        }
        level_3[back * WIDTH + own_column] = total;
    }
    SYNC();
    if (own_run == 0) {
        const wide_t total = chain(level_3 + LANE, WIDTH, before + BLOCKS);
        if (active && before + BLOCKS == TOP_MAPS) post(note_at(track, top, TOTAL_3), total);
    }
    if (back <= REACH) {
        const index_t other = top - REACH + max(back - 1, 0);
        const int note = back ? TOTAL_3 : CARRY_4;
        wide_t sum = NEUTRAL;
        if (active && other >= !back && !look(note_at(track, other, note), looks, &sum)) {
            sum = redo_top_note(track, other, note);
            has_dropped = drop(runs);
        }
        level_4[back * WIDTH + own_column] = sum;
    }
    SYNC();
    if (own_run == 0) {
        wide_t carry = NEUTRAL;
        UNROLLED for (int k = 0; k <= REACH; k++) carry = add(carry, level_4[k * WIDTH + LANE]);
        level_4[LANE] = carry;
        if (active && before == 0) post(note_at(track, top, CARRY_4), carry);
    }
    SYNC();

    if (!LINES) stride += never;
    left += never;
    if (has_dropped) load_runs(src + at, stride + (LINES ? 0 : never), left + never, runs);
    UNROLLED for (int r = 0; r < RUNS; r++) {
        const carries_t own = {MAP_OF(r), level_2[CHAIN_OF(r)],
                               level_3[(before + r * PACE * RUN / BLOCK_2) * WIDTH + own_column],
                               level_4[own_column]};
        wide_t sums[RUN];
        result_t results[RUN];
        UNROLLED for (int k = 0; k < RUN; k++)
            sums[k] = widen(disguised(RUN_ITEM(runs[r], k), never));
        scan_run(sums);
        UNROLLED for (int k = 0; k < RUN; k++) results[k] = finish(own, sums[k], true);
        if (exclusive)
            shift_in(span == 0 && RUN_INDEX(r) == 0 ? 0 : finish(own, NEUTRAL, true), results);
        const index_t first = at + r * PACE * RUN * stride;
#if STAGED
        const int passed = r * PACE * RUN, covered = clamp(size - passed, 0, PACE * RUN);
        const index_t start =
            origin - column + (position + passed + (reverse ? covered - 1 : 0)) * stride;
        if (r) SYNC();
        store_staged(dst + start, covered * inner, first - start, stride, COUNT(r), results, stage);
#elif HALVED
        store_halves(dst + first, size >= (r + 1) * GROUP * RUN, COUNT(r), results, halves[r % 2]);
#else
        store_run(dst + first, stride, COUNT(r), results);
#endif
    }
}
