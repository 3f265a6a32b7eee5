// Finding segments, the stretches of sorted entries that share a destination: from their sorted
// `keys`, or from the `bounds` at which they begin.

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

INLINE index_t segment_holding(global const long *bounds, index_t length, long entry) {
    index_t low = 0, high = length;
    while (high - low > 1) {
        const index_t middle = low + (high - low) / 2;
        if (bounds[middle] <= entry) low = middle;
        else high = middle;
    }
    return low;
}

typedef struct { index_t begin, end; } segment_t;

// Bounds have a slot for each destination. A `sparse` list has one for each entry instead, with
// only its end, and all but the first of a segment are empty.
INLINE segment_t segment_in(global const long *list, index_t slot, bool sparse) {
    return NEW(segment_t){sparse ? slot : (index_t)list[slot], (index_t)list[slot + 1]};
}

// A null `order` stands for entries that were in order.
#define ORIGIN(order, entry) ((order) ? (index_t)(order)[entry] : (index_t)(entry))
