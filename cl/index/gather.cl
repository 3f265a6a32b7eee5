// dst[:, j, :] = src[:, positions[j], :]. `duplicate`, unless it is null, gets a copy of `src`,
// which is then packed.
//
// OWN     rows or columns have positions of their own, which are (outer or 1, count, inner or 1)
// CHECKS  they are still an index: one outside [lowest, length) counts as 0, and is reported...
// SMALL   ...and it has any dtype
// BATCH   items that a lane reads before it writes any
#include "include/fault.cl"
#include "include/read_integer.cl"
#include "include/local_staging.cl"

typedef struct { long row, line, column; } strides_t;

INLINE index_t offset_of(strides_t strides, index_t row, index_t line, index_t column) {
    return row * (index_t)strides.row + line * (index_t)strides.line +
           column * (index_t)strides.column;
}

KERNEL gather(ARRAY(const item_t, src), ARRAY(const position_t, positions), ARRAY(item_t, dst),
              ARRAY(item_t, duplicate), ARRAY(fault_t, fault), long outer, long length,
              divisor_t count, divisor_t inner, long share, long slabs, strides_t strides,
              strides_t position_strides, long lowest, int size, int is_signed, int ticket) {
    OPEN(const item_t, src);
    OPEN(const position_t, positions);
    OPEN(item_t, dst);
    OPEN(item_t, duplicate);
    OPEN(fault_t, fault);
    const index_t width = inner.value, slab = length * width, first_slab = GROUP_ID * slabs;
    OPEN_SLABS(item_t, items, src, duplicate_buffer ? duplicate + first_slab * slab : 0);
    if (!STAGE && duplicate_buffer) {
        ROLLED for (index_t i = get_global_id(0); i < outer * slab; i += get_global_size(0))
            duplicate[i] = src[i];
    }

    long bad = lowest;
    const index_t start = GROUP_ID * share, end = min(outer * count.value * width, start + share);
    for (index_t first = start + LANE; first < end; first += GROUP * BATCH) {
        index_t offsets[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++) {
            index_t entry, column;
            const index_t line = split_column(min(first + b * GROUP, end - 1), inner, &column);
            const index_t row = divide(line, count, &entry);
            if (OWN) entry = offset_of(position_strides, row, entry, column);
            global const uchar *index = (global const uchar *)positions;
            long position = SMALL ? load_index(index, entry, size, is_signed) : positions[entry];
            if (CHECKS) {
                if (!is_within(position, lowest, length)) bad = position;
                position = position_of(position, lowest, length);
            }
            offsets[b] = offset_of(strides, row - first_slab, position, column);
        }
        item_t batch[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++) batch[b] = items[offsets[b]];
        UNROLLED for (int b = 0; b < BATCH; b++)
            if (first + b * GROUP < end) dst[first + b * GROUP] = batch[b];
    }
    if (CHECKS && bad != lowest) report(fault, ticket, 0, 0, bad);
}
