// Scanning the maps of a tile, Hillis and Steele's way: combining is slow, and this has the fewest
// one after another.
#include "scan/tile.cl"
#include "recurrence/scan_op.cl"

// Each field has two rows, so that a round can write one while the other is still being read.
typedef struct {
    real_t gain[2 * GROUP], offset[2 * GROUP];
    int exponent[2 * GROUP], restarts[2 * GROUP];
} map_scratch_t;

typedef struct { thread_coord_t coord; int depth, width; local map_scratch_t *scratch; } tile_t;

INLINE bool has_offset(int rule) { return !(rule & (PRODUCT | MAXIMUM)); }
INLINE bool has_exponent(int rule) { return !(rule & (MAXIMUM | LOGSUMEXP | DECAYING)); }

INLINE void put_map(int rule, local map_scratch_t *scratch, int at, map_t map) {
    scratch->gain[at] = map.gain;
    if (has_offset(rule)) scratch->offset[at] = map.offset;
    if (has_exponent(rule)) scratch->exponent[at] = map.exponent;
    if (rule & SEGMENTED) scratch->restarts[at] = map.restarts;
}

INLINE map_t get_map(int rule, local const map_scratch_t *scratch, int at) {
    return (map_t){
        scratch->gain[at],
        has_offset(rule) ? scratch->offset[at] : 0,
        has_exponent(rule) ? scratch->exponent[at] : 0,
        rule & SEGMENTED ? scratch->restarts[at] : 0,
    };
}

// Returns `carry` combined with the maps of the track's earlier runs, and combines all of them to
// `carry`, which is the same for the whole track. Every lane must call it.
INLINE map_t block_scan(int rule, tile_t tile, bool backward, map_t own, map_t *carry) {
    const int last = tile.coord.active ? tile.depth - 1 : 0, run = min(tile.coord.run, last);
    const int rank = backward ? last - run : run, stride = backward ? -tile.width : tile.width;
    if (rank == 0) own = combine(rule, *carry, own);
    // Some drivers for processors cannot cope with a barrier in a loop that may not be entered.
    int at = LANE, reach = 0;
    do {
        if (reach && rank >= reach)
            own = combine(rule, get_map(rule, tile.scratch, at - reach * stride), own);
        put_map(rule, tile.scratch, at ^= GROUP, own);
        SYNC();
        reach = max(1, 2 * reach);
    } while (reach < tile.depth);
    const map_t before = rank ? get_map(rule, tile.scratch, at - stride) : *carry;
    *carry = get_map(rule, tile.scratch, at + (last - rank) * stride);
    SYNC();
    return before;
}
