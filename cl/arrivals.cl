// For kernels in which a lane takes BATCH values of (outer, count, inner), and looks at the
// elements of (outer, length, inner) at which they arrive.

typedef struct { long size, length; divisor_t count, inner; } traffic_t;

// Past the end it stands for the last value, so that loads need no condition.
typedef struct { index_t value, entry, target, exists; } arrival_t;

INLINE void find_arrivals(traffic_t traffic, global const position_t *positions,
                          arrival_t *arrivals) {
    UNROLLED for (int b = 0; b < BATCH; b++) {
        const index_t i = (GROUP_ID * BATCH + b) * GROUP + LANE, size = traffic.size;
        index_t entry, column;
        const index_t value = min(i, size - 1), line = divide(value, traffic.inner, &column);
        const index_t row = divide(line, traffic.count, &entry);
        const index_t slice = row * (index_t)traffic.length + (index_t)positions[entry];
        const index_t target = slice * (index_t)traffic.inner.value + column;
        arrivals[b] = (arrival_t){value, entry, target, i < size};
    }
}
