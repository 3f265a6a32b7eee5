// As segment_grad.cl, with no table of the gradient's size: a lane walks a sorted segment of one
// track twice, to count who shares and to hand out. A track is one column of one row.
//
// The entries are also cut into pieces of PIECE. One that lies within a segment has a lane of its
// own, which leaves and finds a lead in `leads`: they are (outer, pieces, inner).
//
// TIES     only the values that tie with the extreme share
// field_t  holds a key or a count: Rusticl loses a field of a lead_t that has padding
#include "include/dtypes.cl"
#include "include/ordered_key.cl"
#include "index/segments.cl"

// The most extreme key so far, and how many have it.
typedef struct { field_t key, count; } lead_t;

typedef struct {
    long outer, length, count, pieces, infinity, is_min, sparse;
    dtype_t type;
} sharing_t;

// `origin` is where its first entry lies in `values` and `dst`.
typedef struct {
    global const bits_t *values;
    global const position_t *order;
    global result_t *dst;
    index_t origin, inner;
    field_t infinity, is_min;
} track_t;

INLINE lead_t merge(lead_t a, lead_t b) {
    const field_t key = max(a.key, b.key);
    return NEW(lead_t){key, (a.key == key ? a.count : 0) + (b.key == key ? b.count : 0)};
}

// Past the `end` it takes the last entry again, so that loads need no condition.
INLINE void load_entries(track_t track, index_t first, index_t end, index_t *places, bits_t *keys) {
    UNROLLED for (int b = 0; b < BATCH; b++)
        places[b] = track.origin + ORIGIN(track.order, min(first + b, end - 1)) * track.inner;
    UNROLLED for (int b = 0; b < BATCH; b++) {
        const bits_t x = TIES ? track.values[places[b]] : 0;
        keys[b] = key_of(unsigned_bits(x) ? x : 0, track.infinity, track.is_min);  // zeros tie
    }
}

INLINE lead_t find_lead(track_t track, index_t first, index_t end, lead_t lead) {
    ROLLED for (; first < end; first += BATCH) {
        index_t places[BATCH];
        bits_t keys[BATCH];
        load_entries(track, first, end, places, keys);
        UNROLLED for (int b = 0; b < BATCH; b++)
            lead = merge(lead, NEW(lead_t){keys[b], first + b < end});
    }
    return lead;
}

INLINE void hand_out(track_t track, index_t first, index_t end, bits_t key, result_t share) {
    ROLLED for (; first < end; first += BATCH) {
        index_t places[BATCH];
        bits_t keys[BATCH];
        load_entries(track, first, end, places, keys);
        UNROLLED for (int b = 0; b < BATCH; b++)
            if (first + b < end) track.dst[places[b]] = keys[b] == key ? share : 0;
    }
}

// Without `segments`, a lane takes one of the `slots` that are pieces: first to find its lead, and
// after the launch for the segments to hand out, for which it gets `grad`.
KERNEL share_in_segments(ARRAY(const result_t, grad), ARRAY(const bits_t, values),
                         ARRAY(result_t, dst), ARRAY(const position_t, keys),
                         ARRAY(const position_t, order), ARRAY(const long, segments),
                         ARRAY(lead_t, leads), sharing_t how, divisor_t inner, divisor_t slots) {
    OPEN(const result_t, grad);
    OPEN(const bits_t, values);
    OPEN(result_t, dst);
    OPEN(const position_t, keys);
    OPEN_OR_NULL(const position_t, order);
    OPEN(const long, segments);
    OPEN(lead_t, leads);
    index_t column, slot;
    const index_t row = divide(divide(GROUP_ID * GROUP + LANE, inner, &column), slots, &slot);
    if (row >= how.outer) return;
    const index_t width = inner.value, origin = row * (index_t)how.count * width + column;
    const track_t track = {values, order, dst, origin, width, how.infinity, how.is_min};
    leads += row * (index_t)how.pieces * width + column;

    // The lane itself walks [begin, low) and [high, end).
    index_t begin = slot * PIECE, end = begin + PIECE, low = end, high = end;
    lead_t lead = {0, 0};
    if (segments_buffer) {
        const segment_t segment = segment_in(segments, slot, how.sparse);
        begin = segment.begin, end = segment.end;
        if (begin == end) return;
        low = min(end, (begin + PIECE - 1) & -PIECE), high = max(low, end & -PIECE);
        lead = find_lead(track, high, end, find_lead(track, begin, low, lead));
        for (index_t i = low / PIECE; i < high / PIECE; i++) lead = merge(lead, leads[i * width]);
        for (index_t i = low / PIECE; i < high / PIECE; i++) leads[i * width] = lead;
    } else if (keys[begin] != keys[end - 1]) {
        return;
    } else if (grad_buffer) {
        lead = leads[slot * width];
    } else {
        leads[slot * width] = find_lead(track, begin, end, lead);
        return;
    }
    const index_t slice = row * (index_t)how.length + (index_t)keys[begin];
    const result_t share = share_of(grad[slice * width + column], how.type, lead.count);
    hand_out(track, begin, low, lead.key, share);
    hand_out(track, high, end, lead.key, share);
}
