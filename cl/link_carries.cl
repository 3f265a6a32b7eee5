// Between the two passes of sweep.cl: replaces the link of each span by that of all before it.
// `links` are (outer, spans, inner), and a work-group takes one track.

#define BATCH 4  // neighbouring links of a lane, in a tile

KERNEL chain_links(ARRAY(link_t, links), long spans, long inner, int rule) {
    OPEN(link_t, links);
    local link_scratch_t scratch;
    links += GROUP_ID / inner * spans * inner + GROUP_ID % inner;
    const int depth = min((long)GROUP, ceil_div(spans, BATCH));
    const tile_t tile = {{.run = LANE, .active = LANE < depth}, depth, 1, &scratch};

    link_t carry = no_link(rule);
    for (long origin = 0; origin < spans; origin += GROUP * BATCH) {
        const long first = origin + LANE * BATCH;
        link_t batch[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++)
            batch[b] = first + b < spans ? links[(first + b) * inner] : no_link(rule);
        UNROLLED for (int b = 1; b < BATCH; b++) batch[b] = join(rule, batch[b - 1], batch[b]);
        const link_t before = scan_links(rule, tile, false, batch[BATCH - 1], &carry);
        UNROLLED for (int b = 0; b < BATCH; b++)
            if (first + b < spans)
                links[(first + b) * inner] = b ? join(rule, before, batch[b - 1]) : before;
    }
}
