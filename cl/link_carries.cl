// Between the two passes of sweep.cl: replaces the link of each span by that of all before it.
// `links` are (outer, spans, inner), and a work-group takes one of the `parts` of a track.
//
// Several parts take two passes again. The first only leaves their links in `part_links`, which are
// (outer, parts, inner), and the second starts from what they have been replaced by.

#define BATCH 4  // neighbouring links of a lane

KERNEL chain_links(ARRAY(link_t, links), ARRAY(link_t, part_links), long spans, long inner,
                   long parts, int rule, int totals) {
    OPEN(link_t, links);
    OPEN(link_t, part_links);
    local link_scratch_t scratch;
    const long strip = GROUP_ID / inner, origin = strip % parts * GROUP * BATCH;
    links += strip / parts * spans * inner + GROUP_ID % inner;
    const int depth = min((long)GROUP, ceil_div(spans - origin, BATCH));
    const tile_t tile = {{.run = LANE, .active = LANE < depth}, depth, 1, &scratch};

    const long first = origin + LANE * BATCH;
    link_t carry = parts > 1 && !totals ? part_links[GROUP_ID] : no_link(rule), batch[BATCH];
    UNROLLED for (int b = 0; b < BATCH; b++)
        batch[b] = first + b < spans ? links[(first + b) * inner] : no_link(rule);
    UNROLLED for (int b = 1; b < BATCH; b++) batch[b] = join(rule, batch[b - 1], batch[b]);
    const link_t before = scan_links(rule, tile, false, batch[BATCH - 1], &carry);
    if (totals && LANE == 0) part_links[GROUP_ID] = carry;
    UNROLLED for (int b = 0; b < BATCH; b++)
        if (!totals && first + b < spans)
            links[(first + b) * inner] = b ? join(rule, before, batch[b - 1]) : before;
}
