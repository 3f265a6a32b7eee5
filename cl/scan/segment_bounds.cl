// The segments of a scan, in its own direction.
//
// A scan starts a new run with each segment, so it lays its runs out in slots. Segment s begins at
// the slot bound(s) / RUN + s, which leaves room for all its runs without adding up those before.

typedef struct { global const long *offsets; index_t segments, length; long reverse; } bounds_t;

// Of 32 slots: which begin a segment, and how many segments began before them.
typedef struct __attribute__((aligned(16))) { ulong begins; long earlier; } directory_t;

INLINE index_t bound(bounds_t bounds, index_t segment) {
    const index_t offset = bounds.offsets[bounds.reverse ? bounds.segments - segment : segment];
    return bounds.reverse ? bounds.length - offset : offset;
}

INLINE index_t first_slot(bounds_t bounds, index_t segment) {
    return (ulong)bound(bounds, segment) / RUN + segment;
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

// A slot has run number `rank` of its segment, which goes on for `left` positions from `position`.
typedef struct { index_t rank, position, left, segment; } slot_t;

INLINE slot_t find_slot(bounds_t bounds, global const directory_t *directory, index_t slot) {
    const directory_t entry = directory[slot >> 5];
    const index_t begun = popcount((uint)entry.begins << (31 - (slot & 31)));
    const index_t segment = (index_t)entry.earlier + begun - 1;
    const index_t rank = slot - first_slot(bounds, segment), end = bound(bounds, segment + 1);
    const index_t position = min(bound(bounds, segment) + rank * RUN, end);
    return NEW(slot_t){rank, position, end - position, segment};
}
