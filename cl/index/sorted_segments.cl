// Segments: the stretches of sorted `keys` that share a destination.
//
// They are listed in slots, one for each destination. A `sparse` list has a slot for each key
// instead, and all but the first of a segment are empty.

typedef struct __attribute__((aligned(2 * sizeof(position_t)))) {
    position_t begin, end;
} segment_t;

// The first entry in [low, high) whose key is at least `key`, or `high`.
INLINE long first_at_least(global const position_t *keys, long low, long high, long key) {
    while (low < high) {
        const long middle = (low + high) >> 1;
        if ((long)keys[middle] < key) low = middle + 1;
        else high = middle;
    }
    return low;
}

// The end of the segment that holds `entry`, in time that grows with the log of its length.
INLINE long segment_end(global const position_t *keys, long count, long entry) {
    long reach = 1;
    while (entry + reach < count && keys[entry + reach] == keys[entry]) reach *= 2;
    const long low = entry + reach / 2 + 1, high = min(count, entry + reach);
    return first_at_least(keys, low, high, (long)keys[entry] + 1);
}

// A lane looks at one key. Unless the list is sparse, it must hold zeros.
KERNEL list_segments(ARRAY(const position_t, keys), ARRAY(segment_t, segments),
                     long count, long sparse) {
    OPEN(const position_t, keys);
    OPEN(segment_t, segments);
    const long entry = get_global_id(0);
    if (entry >= count) return;
    const position_t key = keys[entry];
    const position_t before = keys[max(entry - 1, 0L)], after = keys[min(entry + 1, count - 1)];
    const bool begins = entry == 0 || before != key;
    if (sparse) {
        segments[entry] = NEW(segment_t){entry, begins ? segment_end(keys, count, entry) : entry};
    } else {
        if (begins) segments[key].begin = entry;
        if (entry == count - 1 || after != key) segments[key].end = entry + 1;
    }
}
