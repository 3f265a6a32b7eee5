// A copy whose source is densest along some axes (`across`) and its destination along others
// (`down`). A work-group reads a tile in the source's order, and writes it in the destination's.
//
// The cells of a tile are `run` items long, and contiguous on both sides. `walk` covers the other
// axes.
//
// BATCH         the items of a tile that each lane moves
// RUNS          `run` may be more than 1
// ACROSS, DOWN  how many axes each is
#include "copy/copy_operands.cl"

typedef struct { divisor_t tiles, side; long length; walk_t walk; } tiled_t;

// Division of numbers below 2^15, in one multiplication.
INLINE uint small_divide(uint n, divisor_t d, uint *remainder) {
    const uint quotient = mul_hi(2 * n, (uint)(d.reciprocal >> 33) + 1);
    *remainder = n - quotient * (uint)d.value;
    return quotient;
}

// The `i`th item of a tile whose rows are `side` cells long: its row, cell and place in the cell.
INLINE uint split_index(uint i, divisor_t side, divisor_t run, uint *cell, uint *k) {
    *k = 0;
    return small_divide(RUNS ? small_divide(i, run, k) : i, side, cell);
}

KERNEL transpose(SIDE_PARAMETERS, WALK(walk_t, walk), WALK(tiled_t, across), WALK(tiled_t, down),
                 divisor_t run) {
    SHARED item_t tile[SPACED(GROUP * BATCH)];
    OPEN_SIDES;
    OPEN_WALK(walk_t, walk);
    OPEN_WALK(tiled_t, across);
    OPEN_WALK(tiled_t, down);

    index_t left, top;
    const index_t plane = divide(divide(GROUP_ID, across.tiles, &left), down.tiles, &top);
    const place_t origin = locate(&walk, plane);
    left *= (index_t)across.side.value;
    top *= (index_t)down.side.value;
    const uint width = min(across.side.value, across.length - left);
    const uint height = min(down.side.value, down.length - top);
#define CELL(x, y) \
    walk_from(walk_from(origin, &across.walk, ACROSS, left + x), &down.walk, DOWN, top + y)

    item_t batch[BATCH];
    UNROLLED for (int b = 0; b < BATCH; b++) {
        uint x, k, y = split_index(b * GROUP + LANE, across.side, run, &x, &k);
        const place_t cell = CELL(x, y);
        batch[b] = x < width && y < height ? SRC(cell, (index_t)k) : (item_t)0;
    }
    UNROLLED for (int b = 0; b < BATCH; b++) tile[SPACED(b * GROUP + LANE)] = batch[b];
    SYNC();
    UNROLLED for (int b = 0; b < BATCH; b++) {
        uint y, k, x = split_index(b * GROUP + LANE, down.side, run, &y, &k);
        const place_t cell = CELL(x, y);
        const uint i = (y * (uint)across.side.value + x) * (RUNS ? (uint)run.value : 1) + k;
        if (x < width && y < height) DST(cell, (index_t)k) = tile[SPACED(i)];
    }
}
