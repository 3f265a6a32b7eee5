// Between the two passes of cumsum.cl: turns the totals of blocks into their carries, in place.
// `level_3` is (outer, blocks, inner), and `level_4` is (outer, tops, inner).
#include "scan/cumsum_order.cl"

#define BATCH 16
#define SUPPLY (GROUP < 128 ? BATCH : 8)  // totals that each lane brings at a time

// A lane chains the level-2 blocks of one level-3 block, and leaves their total in `level_4`.
KERNEL chain_level_3(ARRAY(wide_t, level_3), ARRAY(wide_t, level_4),
                     long outer, long blocks, long tops, long inner) {
    OPEN(wide_t, level_3);
    OPEN(wide_t, level_4);
    const long index = GROUP_ID * GROUP + LANE;
    if (index >= outer * tops * inner) return;
    const long row = index / inner / tops, first = index / inner % tops * TOP_MAPS;
    const int count = min((long)TOP_MAPS, blocks - first);
    global wide_t *maps = level_3 + (row * blocks + first) * inner + index % inner;

    wide_t sum = NEUTRAL;
    for (int done = 0; done < count; done += BATCH) {
        wide_t totals[BATCH];
        UNROLLED for (int k = 0; k < BATCH; k++)
            totals[k] = done + k < count ? maps[(done + k) * inner] : NEUTRAL;
        UNROLLED for (int k = 0; k < BATCH; k++) {
            if (done + k < count) maps[(done + k) * inner] = sum;
            sum = add(sum, totals[k]);
        }
    }
    level_4[index] = sum;
}

// A work-group chains all the level-3 blocks of one column. The order leaves the additions to one
// lane, so the others keep it supplied through local memory.
KERNEL chain_level_4(ARRAY(wide_t, level_4), long tops, long inner) {
    OPEN(wide_t, level_4);
    SHARED wide_t totals[GROUP * SUPPLY];
    global wide_t *maps = level_4 + GROUP_ID / inner * tops * inner + GROUP_ID % inner;

    wide_t sum = NEUTRAL;
    for (long done = 0; done < tops; done += GROUP * SUPPLY) {
        const int count = min((long)GROUP * SUPPLY, tops - done);
        UNROLLED for (int k = 0; k < SUPPLY; k++) {
            const int i = k * GROUP + LANE;
            totals[i] = i < count ? maps[(done + i) * inner] : NEUTRAL;
        }
        SYNC();
        for (int first = 0; first < (LANE == 0 ? count : 0); first += BATCH) {
            wide_t batch[BATCH];
            UNROLLED for (int k = 0; k < BATCH; k++) batch[k] = totals[first + k];
            UNROLLED for (int k = 0; k < BATCH; k++) {
                totals[first + k] = sum;
                sum = add(sum, batch[k]);
            }
        }
        SYNC();
        for (int i = LANE; i < count; i += GROUP) maps[(done + i) * inner] = totals[i];
    }
}
