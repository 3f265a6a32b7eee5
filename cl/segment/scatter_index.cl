// For kernels in which a lane takes BATCH values of (outer, count, inner), and looks at the
// elements of (outer, length, inner) at which they arrive.

typedef struct { long size, length; divisor_t count, inner; } scatter_shape_t;

// Past the end it stands for the last value, so that loads need no condition.
typedef struct { index_t value, entry, target, exists; } scatter_index_t;

INLINE void find_indices(scatter_shape_t shape, global const position_t *positions,
                          scatter_index_t *at) {
    UNROLLED for (int b = 0; b < BATCH; b++) {
        const index_t i = (GROUP_ID * BATCH + b) * GROUP + LANE, size = shape.size;
        index_t entry, column;
        const index_t value = min(i, size - 1), line = divide(value, shape.inner, &column);
        const index_t row = divide(line, shape.count, &entry);
        const index_t slice = row * (index_t)shape.length + (index_t)positions[entry];
        const index_t target = slice * (index_t)shape.inner.value + column;
        at[b] = NEW(scatter_index_t){value, entry, target, i < size};
    }
}
