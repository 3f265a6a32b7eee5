// The segments of a scan, in its own direction.
//
// A sum starts a new run with each segment, so it lays its runs out in slots. Segment s begins at
// the slot bound(s) / 8 + s, which leaves room for all its runs without adding up those before.

typedef struct { global const long *offsets; index_t segments, length; long reverse; } bounds_t;

// Of 32 slots: which begin a segment, and how many segments began before them.
typedef struct __attribute__((aligned(16))) { ulong begins; long earlier; } directory_t;

INLINE index_t bound(bounds_t bounds, index_t segment) {
    const index_t offset = bounds.offsets[bounds.reverse ? bounds.segments - segment : segment];
    return bounds.reverse ? bounds.length - offset : offset;
}

INLINE index_t first_slot(bounds_t bounds, index_t segment) {
    return (bound(bounds, segment) >> 3) + segment;
}

// The number of segments that begin before a position, or a slot.
INLINE index_t segments_before(bounds_t bounds, index_t limit, bool is_slot) {
    index_t low = 0, high = bounds.segments;
    while (low < high) {
        const index_t middle = low + (high - low) / 2;
        const index_t begin = is_slot ? first_slot(bounds, middle) : bound(bounds, middle);
        if (begin < limit) low = middle + 1;
        else high = middle;
    }
    return low;
}
