// Checks an index against [lowest, length), and wraps it into positions.
//
// BATCH  entries that a lane reads before it writes any
#include "include/fault.cl"
#include "include/read_integer.cl"

// A work-group takes `share` entries. `fault` is null if they are known to be good.
KERNEL resolve(ARRAY(const uchar, index), ARRAY(position_t, positions), ARRAY(fault_t, fault),
               long count, long share, long lowest, long length, int size, int is_signed,
               int ticket) {
    OPEN(const uchar, index);
    OPEN(position_t, positions);
    OPEN(fault_t, fault);
    long bad = lowest;
    const long start = GROUP_ID * share, end = min(count, start + share);
    for (long first = start + LANE; first < end; first += GROUP * BATCH) {
        long values[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++)
            values[b] = load_index(index, min(first + b * GROUP, end - 1), size, is_signed);
        UNROLLED for (int b = 0; b < BATCH; b++) {
            const long i = first + b * GROUP, value = values[b];
            if (i >= end) break;
            if (!is_within(value, lowest, length)) bad = value;
            positions[i] = position_of(value, lowest, length);
        }
    }
    if (bad != lowest && fault_buffer) report(fault, ticket, 0, 0, bad);
}

// Where each element of some slices lies among all that an array spans. The walk is over those
// elements: its source is the array, less the sliced axis, and its destination counts the slices.
KERNEL place_slices(ARRAY(const uchar, index), ARRAY(position_t, positions), WALK(walk_t, walk),
                    long total, long origin, long stride, int size) {
    OPEN(const uchar, index);
    OPEN(position_t, positions);
    OPEN_WALK(walk_t, walk);
    const long i = get_global_id(0);
    if (i >= total) return;
    const place_t place = locate(&walk, i);
    positions[i] = origin + place.src + load_index(index, place.dst, size, false) * stride;
}

// Turns positions of shape (outer, count, inner) along `length` into positions in the flattened
// (outer, length, inner).
KERNEL flatten(ARRAY(const uchar, index), ARRAY(position_t, positions), long total,
               divisor_t count, divisor_t inner, long length, int size) {
    OPEN(const uchar, index);
    OPEN(position_t, positions);
    const long first = GROUP_ID * GROUP * BATCH + LANE;
    long values[BATCH];
    UNROLLED for (int b = 0; b < BATCH; b++)
        values[b] = load_index(index, min(first + b * GROUP, total - 1), size, false);
    UNROLLED for (int b = 0; b < BATCH; b++) {
        long entry, column;
        const long i = first + b * GROUP, row = divide(divide(i, inner, &column), count, &entry);
        if (i < total) positions[i] = (row * length + values[b]) * inner.value + column;
    }
}
