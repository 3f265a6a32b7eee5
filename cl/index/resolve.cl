// Checks an index against [lowest, length), and wraps it into positions.
//
// BATCH  entries that a lane reads before it writes any
#include "include/read_integer.cl"

// A work-group takes `share` entries. Its error flag tells whether any is bad.
KERNEL resolve(ARRAY(const uchar, index), ARRAY(position_t, positions), ARRAY(uint, error_flags),
               long count, long share, long lowest, long length, int size, int is_signed) {
    OPEN(const uchar, index);
    OPEN(position_t, positions);
    OPEN(uint, error_flags);
    local uint is_bad;
    if (LANE == 0) is_bad = 0;
    SYNC();

    const long start = GROUP_ID * share, end = min(count, start + share);
    for (long first = start + LANE; first < end; first += GROUP * BATCH) {
        long values[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++)
            values[b] = load_index(index, min(first + b * GROUP, end - 1), size, is_signed);
        UNROLLED for (int b = 0; b < BATCH; b++) {
            const long i = first + b * GROUP, value = values[b];
            if (i >= end) break;
            if (!is_within(value, lowest, length)) atomic_or(&is_bad, 1u);
            positions[i] = position_of(value, lowest, length);
        }
    }
    SYNC();
    if (LANE == 0) error_flags[GROUP_ID] = is_bad;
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
