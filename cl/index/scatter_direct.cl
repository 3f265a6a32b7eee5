// A scatter of so few entries that it needs no sort: a lane looks through all of them for those
// of its element, and adds these in order.
//
// The lanes are the elements of dst. If they go `by_entry`, they are those of the values instead,
// and of each destination's the first does the work; the rest of dst is left as it is.
//
// LINES  a lane's positions lie side by side
// BATCH  positions that are loaded at once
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
    const index_t task = GROUP_ID * GROUP + LANE, width = inner.value;
    const index_t step = LINES ? 1 : steps.entry;
    if (task >= (index_t)size) return;
    index_t slot, column;
    const index_t row = divide(divide(task, inner, &column), slots, &slot);
    positions += row * (index_t)steps.row + ((long)column >> steps.column);
    values += row * (index_t)count * width + column;
    const position_t position = by_entry ? positions[slot * step] : slot;
    const index_t target = (row * (index_t)length + (index_t)position) * width + column;

    wide_t sum = open_sum(0);
    int terms = 0;
    ROLLED for (int first = 0; first < (int)count; first += 32) {
        // Neighbouring lanes have different entries, so they all list theirs before any adds.
        uint arrivals = 0;
        const int left = min((int)count - first, 32);
        ROLLED for (int done = 0; done < left; done += BATCH) {
            global const position_t *own = positions + (first + done) * step;
            uint batch = 0;
            if (done + BATCH <= left)
                UNROLLED for (int b = 0; b < BATCH; b++)
                    batch |= own[b * step] == position ? 1u << b : 0;
            else
                UNROLLED for (int b = 0; b < BATCH - 1; b++)
                    if (done + b < left) batch |= own[b * step] == position ? 1u << b : 0;
            arrivals |= batch << done;
        }
        ROLLED for (; arrivals; arrivals &= arrivals - 1, terms++) {
            const int entry = first + popcount(~arrivals & (arrivals - 1));
            if (!terms && by_entry && entry != (int)slot) return;
            if (!terms && base_buffer) sum = open_sum(base[target]);
            sum = add(sum, widen(values[entry * width]));
        }
    }
    const union { long bits; result_t item; } constant_fill = {fill};
    if (terms) dst[target] = close_sum(sum, DIVIDES, terms);
    else dst[target] = base_buffer ? base[target] : constant_fill.item;
}
