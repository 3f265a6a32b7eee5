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
} thread_coord_t;

INLINE thread_coord_t find_coord(tiling_t tiling, uint tile, bool whole, index_t inner) {
    const uint strip = tile / tiling.column_tiles;
    const int tile_column = (uint)LANE % tiling.width;
    thread_coord_t coord;
    coord.row = (index_t)(strip / tiling.spans) * (whole ? tiling.rows * tiling.steps : 1);
    coord.column = (index_t)(tile % tiling.column_tiles) * tiling.width + tile_column;
    coord.span = strip % tiling.spans;
    coord.tile_row = (uint)LANE / (tiling.width * tiling.depth);
    coord.run = (uint)LANE / tiling.width % tiling.depth;
    coord.active = coord.tile_row < tiling.rows && coord.column < inner;
    coord.track = coord.active ? coord.tile_row * tiling.width + tile_column : 0;
    coord.tracks = tiling.rows * tiling.width;
    return coord;
}
