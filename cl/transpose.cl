// A copy whose source is densest along one axis (`across`) and its destination along another
// (`down`). A work-group reads a tile in the source's order, and writes it in the destination's.
//
// The cells of a tile are `run` items long, and contiguous on both sides. `walk` covers the other
// axes.
//
// BATCH  the items of a tile that each lane moves

typedef struct { long length, tile, tiles, src_stride, dst_stride; } tiled_axis_t;

// Division of numbers below 2^15 by way of one multiplication.
INLINE uint small_reciprocal(uint d) { return 0x7FFFFFFF / d + 1; }
INLINE uint small_divide(uint n, uint reciprocal) { return mul_hi(2 * n, reciprocal); }

KERNEL transpose(SIDE_PARAMETERS, walk_t walk, tiled_axis_t across, tiled_axis_t down, int run) {
    local item_t tile[SPACED(GROUP * BATCH)];
    OPEN_SIDES;

    const uint strip = (uint)GROUP_ID / (uint)across.tiles;
    const long left = (uint)GROUP_ID % (uint)across.tiles * across.tile;
    const long top = strip % (uint)down.tiles * down.tile;
    const place_t place = locate(&walk, strip / (uint)down.tiles);
    const long src_origin = place.src + left * across.src_stride + top * down.src_stride;
    const long dst_origin = place.dst + left * across.dst_stride + top * down.dst_stride;
    const uint width = min(across.tile, across.length - left);
    const uint height = min(down.tile, down.length - top);
    const uint size = width * height * run;
    const uint per_run = small_reciprocal(run);
    const uint per_width = small_reciprocal(width), per_height = small_reciprocal(height);

    item_t batch[BATCH];
    UNROLLED for (int b = 0; b < BATCH; b++) {
        const uint i = b * GROUP + LANE, cell = small_divide(i, per_run);
        const uint y = small_divide(cell, per_width), x = cell - y * width;
        const long offset = src_origin + y * down.src_stride + x * across.src_stride;
        if (i < size) batch[b] = SRC(offset + (i - cell * run));
    }
    UNROLLED for (int b = 0; b < BATCH; b++)
        if (b * GROUP + LANE < size) tile[SPACED(b * GROUP + LANE)] = batch[b];
    SYNC();
    UNROLLED for (int b = 0; b < BATCH; b++) {
        const uint i = b * GROUP + LANE, cell = small_divide(i, per_run), k = i - cell * run;
        const uint x = small_divide(cell, per_height), y = cell - x * height;
        const long offset = dst_origin + y * down.dst_stride + x * across.dst_stride;
        if (i < size) DST(offset + k) = tile[SPACED((y * width + x) * run + k)];
    }
}
