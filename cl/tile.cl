// How the scans share (outer, length, inner) among work-groups and lanes. A lane has a run of RUN
// positions of one track, which is one column of one row.
//
// A work-group is a tile of `rows` x `depth` runs x `width` columns, which it moves `steps` times:
// along its span of the axis, or to the next rows if the tile covers the whole axis.

typedef struct { int rows, depth, width, steps, column_tiles, spans; } tiling_t;

// A lane's place in its tile, and the tile's first `row` and its `span`.
typedef struct {
    index_t row, column;
    int span, tile_row, run, track, tracks;
    flag_t active;
} seat_t;

INLINE seat_t find_seat(tiling_t tiling, uint tile, bool whole, index_t inner) {
    const uint strip = tile / tiling.column_tiles;
    const int tile_column = (uint)LANE % tiling.width;
    seat_t seat;
    seat.row = (index_t)(strip / tiling.spans) * (whole ? tiling.rows * tiling.steps : 1);
    seat.column = (index_t)(tile % tiling.column_tiles) * tiling.width + tile_column;
    seat.span = strip % tiling.spans;
    seat.tile_row = (uint)LANE / (tiling.width * tiling.depth);
    seat.run = (uint)LANE / tiling.width % tiling.depth;
    seat.active = seat.tile_row < tiling.rows && seat.column < inner;
    seat.track = seat.active ? seat.tile_row * tiling.width + tile_column : 0;
    seat.tracks = tiling.rows * tiling.width;
    return seat;
}
