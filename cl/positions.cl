// Checks an index against [-length, length), and wraps it into positions. A bad entry becomes 0,
// so that kernels can run before the host has seen the verdict.
//
// BATCH  entries that a lane reads before it writes any

INLINE long load_index(global const uchar *index, long i, int size, bool is_signed) {
    if (size == 8) {
        const long value = ((global const long *)index)[i];
        return is_signed || value >= 0 ? value : LONG_MAX;
    }
    const uint bits = size == 4   ? ((global const uint *)index)[i]
                      : size == 2 ? ((global const ushort *)index)[i]
                                  : index[i];
    const int spare = 32 - 8 * size;
    return is_signed ? (long)((int)(bits << spare) >> spare) : (long)bits;
}

// A work-group takes `share` entries. Its verdict is the number of the first bad one, or `count`.
KERNEL resolve(ARRAY(const uchar, index), ARRAY(position_t, positions), ARRAY(long, verdicts),
               long count, long share, long length, int size, int is_signed) {
    OPEN(const uchar, index);
    OPEN(position_t, positions);
    OPEN(long, verdicts);
    local uint first_bad;
    if (LANE == 0) first_bad = UINT_MAX;
    SYNC();

    const long start = GROUP_ID * share, end = min(count, start + share);
    for (long first = start + LANE; first < end; first += GROUP * BATCH) {
        long values[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++)
            values[b] = load_index(index, min(first + b * GROUP, end - 1), size, is_signed);
        UNROLLED for (int b = 0; b < BATCH; b++) {
            const long i = first + b * GROUP, value = values[b];
            if (i >= end) break;
            const bool is_bad = value < -length || value >= length;
            if (is_bad) atomic_min(&first_bad, (uint)(i - start));
            positions[i] = is_bad ? 0 : value < 0 ? value + length : value;
        }
    }
    SYNC();
    if (LANE == 0) verdicts[GROUP_ID] = first_bad == UINT_MAX ? count : start + first_bad;
}
