// dst[o, positions[o, j, i], i] = values[o, j, i], where the last j wins. The positions are (outer
// or 1, count, inner or 1), and `winners` is like them but with `length` for `count`.
//
// A lane takes an element of the positions, or to MOVE one of the values. Atomics have 32 bits, so
// only the j in a window take part. Null values are a constant, which needs no winners.
// Lanes go through one tile of columns after another, so that its targets stay in the cache.

enum { CLEAR, COMPETE, MOVE, TAKE };

KERNEL put(ARRAY(const position_t, positions), ARRAY(item_t, values), ARRAY(item_t, dst),
           ARRAY(uint, winners), long rows, long columns, long length, long constant_bits,
           long size, divisor_t count, long inner, divisor_t tiles, divisor_t tile_width,
           long first, long stop, int phase) {
    OPEN(const position_t, positions);
    OPEN(item_t, values);
    OPEN(item_t, dst);
    OPEN(uint, winners);
    const index_t task = GROUP_ID * GROUP + LANE;
    if (task >= (index_t)size) return;
    index_t entry, tile, column;
    const index_t strip = divide(divide(task, tile_width, &column), count, &entry);
    const index_t row = divide(strip, tiles, &tile);
    column += tile * (index_t)tile_width.value;
    if (entry < (index_t)first || entry >= (index_t)stop || column >= (index_t)inner) return;
    const index_t i = (row * (index_t)count.value + entry) * (index_t)inner + column;
    const index_t own_row = rows > 1 ? row : 0, own_column = columns > 1 ? column : 0;
    const index_t width = columns, slab = length;
    const index_t position =
        positions[(own_row * (index_t)count.value + entry) * width + own_column];
    global uint *winner = winners + (own_row * slab + position) * width + own_column;
    global item_t *target = dst + (row * slab + position) * (index_t)inner + column;
    const uint rank = entry - first;
    if (phase == CLEAR) {
        *winner = 0;
    } else if (phase == COMPETE) {
        atomic_max(winner, rank);
    } else if (!values_buffer) {
        *target = (item_t)constant_bits;
    } else if (*winner != rank) {
        if (phase == TAKE) values[i] = (item_t)0;
    } else if (phase == TAKE) {
        values[i] = *target, *target = (item_t)0;
    } else {
        *target = values[i];
    }
}
