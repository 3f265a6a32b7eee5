// Segments: the stretches of sorted `keys` that share a destination.
//
// They are listed in slots. With a slot for each destination, segment s is [bounds[s],
// bounds[s + 1]). A `sparse` list has a slot for each key instead: the first of a segment holds its
// end, and the others hold 0.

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

KERNEL find_bounds(ARRAY(const position_t, keys), ARRAY(position_t, bounds),
                   long count, long size, long sparse) {
    OPEN(const position_t, keys);
    OPEN(position_t, bounds);
    const long slot = GROUP_ID * GROUP + LANE;
    if (slot >= size) return;
    if (!sparse) bounds[slot] = first_at_least(keys, 0, count, slot);
    else bounds[slot] = slot && keys[slot - 1] == keys[slot] ? 0 : segment_end(keys, count, slot);
}
