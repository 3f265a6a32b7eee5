// Scanning the links of a tile, Hillis and Steele's way: a join takes long, and this has the fewest
// one after another.

// Each field has two rows, so that a round can write one while the other is still being read.
typedef struct {
    real_t gain[2 * GROUP], offset[2 * GROUP];
    int exponent[2 * GROUP], restarts[2 * GROUP];
} link_scratch_t;

typedef struct { seat_t seat; int depth, width; local link_scratch_t *scratch; } tile_t;

INLINE bool has_offset(int rule) { return !(rule & (PRODUCT | MAXIMUM)); }
INLINE bool has_exponent(int rule) { return !(rule & (MAXIMUM | LOGSUMEXP | DECAYING)); }

INLINE void put_link(int rule, local link_scratch_t *scratch, int at, link_t link) {
    scratch->gain[at] = link.gain;
    if (has_offset(rule)) scratch->offset[at] = link.offset;
    if (has_exponent(rule)) scratch->exponent[at] = link.exponent;
    if (rule & SEGMENTED) scratch->restarts[at] = link.restarts;
}

INLINE link_t get_link(int rule, local const link_scratch_t *scratch, int at) {
    return (link_t){
        scratch->gain[at],
        has_offset(rule) ? scratch->offset[at] : 0,
        has_exponent(rule) ? scratch->exponent[at] : 0,
        rule & SEGMENTED ? scratch->restarts[at] : 0,
    };
}

// Returns `carry` joined with the links of the track's earlier runs, and joins all of them to
// `carry`, which is the same for the whole track. Every lane must call it.
INLINE link_t scan_links(int rule, tile_t tile, bool backward, link_t own, link_t *carry) {
    const int last = tile.seat.active ? tile.depth - 1 : 0, run = min(tile.seat.run, last);
    const int rank = backward ? last - run : run, stride = backward ? -tile.width : tile.width;
    if (rank == 0) own = join(rule, *carry, own);
    // Some drivers for processors cannot cope with a barrier in a loop that may not be entered.
    int at = LANE, reach = 0;
    do {
        if (reach && rank >= reach)
            own = join(rule, get_link(rule, tile.scratch, at - reach * stride), own);
        put_link(rule, tile.scratch, at ^= GROUP, own);
        SYNC();
        reach = max(1, 2 * reach);
    } while (reach < tile.depth);
    const link_t before = rank ? get_link(rule, tile.scratch, at - stride) : *carry;
    *carry = get_link(rule, tile.scratch, at + (last - rank) * stride);
    SYNC();
    return before;
}
