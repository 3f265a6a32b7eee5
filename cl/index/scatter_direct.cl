// A scatter of so few entries that it needs no sort: a lane looks through all of them for those
// of its element, and adds these in order.
//
// The lanes are the elements of dst. If they go `by_entry`, they are those of the values instead,
// and of each destination's the first does the work; the rest of dst is left as it is.
//
// BATCH  entries that are loaded at once
#include "index/scatter_op.cl"

// From a row, an entry and a column to their position. The column is shifted right.
typedef struct { long row, entry, column; } steps_t;

KERNEL scatter_direct(ARRAY(const source_t, base), ARRAY(const source_t, values),
                      ARRAY(result_t, dst), ARRAY(const position_t, positions), long size,
                      long length, long count, divisor_t slots, divisor_t inner, steps_t steps,
                      int by_entry, int divides, long fill) {
    OPEN(const source_t, base);
    OPEN(const source_t, values);
    OPEN(result_t, dst);
    OPEN(const position_t, positions);
    const index_t task = GROUP_ID * GROUP + LANE, width = inner.value, step = steps.entry;
    if (task >= (index_t)size) return;
    index_t slot, column;
    const index_t row = divide(divide(task, inner, &column), slots, &slot);
    positions += row * (index_t)steps.row + ((long)column >> steps.column);
    values += row * (index_t)count * width + column;
    const position_t position = by_entry ? positions[slot * step] : slot;
    const index_t target = (row * (index_t)length + (index_t)position) * width + column;

    wide_t sum = open_sum(0);
    int terms = 0;
    ROLLED for (int first = 0; first < (int)count; first += BATCH) {
        uint arrivals = 0;
        UNROLLED for (int b = 0; b < BATCH; b++) {
            const bool exists = first + b < (int)count;
            arrivals |= (uint)(exists && positions[(first + b) * step] == position) << b;
        }
        if (!arrivals) continue;
        if (by_entry && !terms && first + (int)popcount(~arrivals & (arrivals - 1)) != slot) return;
        if (base_buffer && !terms) sum = open_sum(base[target]);
        source_t batch[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++)
            batch[b] = arrivals >> b & 1 ? values[(first + b) * width] : 0;
        UNROLLED for (int b = 0; b < BATCH; b++)
            if (arrivals >> b & 1) sum = add(sum, widen(batch[b]));
        terms += popcount(arrivals);
    }
    const union { long bits; result_t item; } constant_fill = {fill};
    if (terms) dst[target] = close_sum(sum, DIVIDES, terms);
    else dst[target] = base_buffer ? base[target] : constant_fill.item;
}
