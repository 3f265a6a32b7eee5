// Between the two passes of generic_scan.cl: replaces the map of each span by that of all before
// it. `maps` are (outer, spans, inner), and a work-group takes one of the `parts` of a track.
//
// Several parts take two passes again. The first only leaves their maps in `part_maps`, which are
// (outer, parts, inner), and the second starts from what they have been replaced by.
#include "recurrence/block_scan.cl"

#define BATCH 4  // neighbouring maps of a lane

KERNEL chain_maps(ARRAY(map_t, maps), ARRAY(map_t, part_maps), long spans, long inner,
                   long parts, int rule, int totals) {
    OPEN(map_t, maps);
    OPEN(map_t, part_maps);
    local map_scratch_t scratch;
    const long strip = GROUP_ID / inner, origin = strip % parts * GROUP * BATCH;
    maps += strip / parts * spans * inner + GROUP_ID % inner;
    const int depth = min((long)GROUP, ceil_div(spans - origin, BATCH));
    const tile_t tile = {{.run = LANE, .active = LANE < depth}, depth, 1, &scratch};

    const long first = origin + LANE * BATCH;
    map_t carry = parts > 1 && !totals ? part_maps[GROUP_ID] : identity(rule), batch[BATCH];
    UNROLLED for (int b = 0; b < BATCH; b++)
        batch[b] = first + b < spans ? maps[(first + b) * inner] : identity(rule);
    UNROLLED for (int b = 1; b < BATCH; b++) batch[b] = combine(rule, batch[b - 1], batch[b]);
    const map_t before = block_scan(rule, tile, false, batch[BATCH - 1], &carry);
    if (totals && LANE == 0) part_maps[GROUP_ID] = carry;
    UNROLLED for (int b = 0; b < BATCH; b++)
        if (!totals && first + b < spans)
            maps[(first + b) * inner] = b ? combine(rule, before, batch[b - 1]) : before;
}
