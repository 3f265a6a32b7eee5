// The runs of a sweep in memory. They lie on one grid whatever the direction, so that a gradient
// can scan a tile both ways.
#include "include/dtypes.cl"
#include "include/sum_op.cl"
#include "scan/tile.cl"

// Constants if CONSTANT, in the programs for large arrays, and otherwise an argument.
typedef struct {
    long totals;     // this is the first of two passes
    long backward;   // the direction in which states pass from tile to tile
    long exclusive;
    long segmented;  // `bounds` matter
    long lines;      // `inner` is 1, so a run is contiguous
    long steady;     // a recurrence has one factor for the whole axis
    long sums;       // ...and the terms of its gradient are added up
    dtype_t factor, term, state, product;
} options_t;

// For work with barriers that only some options need. Drivers for processors take long to build
// a barrier that depends on an argument.
#define MAYBE(condition) (!CONSTANT || (condition))

// `pitch` is the distance between rows. With `skewed` lines, each row's grid begins early by as
// much as aligns its runs.
typedef struct { long outer, length, inner, pitch, tiles, skewed; } extent_t;

// Bit k of `present` is set if the array has an element at `position` + k.
typedef struct { index_t row, column, tile, position; int present; flag_t has_track; } run_t;

#define FULL ((1 << RUN) - 1)

// The bits of a run's items as they were loaded: unpacking them would wait for their arrival.
typedef struct { uint word[2 * RUN]; } items_t;

INLINE int shift_of(const options_t *options, dtype_t type, int k) {
    return options->lines && type.size == 2 ? k % 2 * 16 : 0;
}

INLINE bool moves_as_vectors(const options_t *options, global const uchar *first, index_t stride,
                             int present) {
    return options->lines && stride == 1 && present == FULL && (size_t)first % sizeof(uint4) == 0;
}

INLINE items_t load_items(const options_t *options, global const uchar *array, dtype_t type,
                          index_t at, index_t stride, int present) {
    items_t items;
    if (moves_as_vectors(options, array + at * type.size, stride, present)) {
        UNROLLED for (int v = 0; v < RUN / 2; v++) {
            if (v >= (int)type.size / 2) break;
            const PACK_OF(uint, uint4) pack = {((global const uint4 *)(array + at * type.size))[v]};
            UNROLLED for (int w = 0; w < 4; w++) {
                if (type.size == 2) items.word[2 * w] = items.word[2 * w + 1] = pack.item[w];
                else items.word[4 * v + w] = pack.item[w];
            }
        }
        return items;
    }
    UNROLLED for (int k = 0; k < RUN; k++) {
        global const uchar *item = array + (at + k * stride) * type.size;
        const ulong bits = present >> k & 1 ? load_bits(item, type.size) : 0;
        if (type.size == 8) items.word[2 * k] = bits, items.word[2 * k + 1] = bits >> 32;
        else items.word[k] = bits << shift_of(options, type, k);
    }
    return items;
}

INLINE real_t decode_item(const options_t *options, const items_t *items, dtype_t type, int k) {
    return decode_real(type.size == 8 ? upsample(items->word[2 * k + 1], items->word[2 * k])
                                      : items->word[k] >> shift_of(options, type, k), type);
}

INLINE void pad(real_t *values, int present, real_t padding) {
    if (present == FULL) return;
    UNROLLED for (int k = 0; k < RUN; k++) values[k] = present >> k & 1 ? values[k] : padding;
}

INLINE void decode_items(const options_t *options, const items_t *items, dtype_t type, int present,
                         real_t padding, real_t *values) {
    UNROLLED for (int k = 0; k < RUN; k++) values[k] = decode_item(options, items, type, k);
    pad(values, present, padding);
}

INLINE void store_items(const options_t *options, global uchar *array, dtype_t type, index_t at,
                        index_t stride, int present, const real_t *values) {
    ulong bits[RUN];
    UNROLLED for (int k = 0; k < RUN; k++) bits[k] = encode_real(values[k], type);
    if (!moves_as_vectors(options, array + at * type.size, stride, present)) {
        UNROLLED for (int k = 0; k < RUN; k++)
            if (present >> k & 1)
                store_bits(array + (at + k * stride) * type.size, type.size, bits[k]);
        return;
    }
    UNROLLED for (int v = 0; v < RUN / 2; v++) {
        if (v >= (int)type.size / 2) break;
        PACK_OF(uint, uint4) pack;
        UNROLLED for (int w = 0; w < 4; w++)
            pack.item[w] = type.size == 2   ? bits[2 * w] | bits[2 * w + 1] << 16
                           : type.size == 4 ? bits[(4 * v + w) % RUN]
                                            : bits[2 * v + w / 2] >> w % 2 * 32;
        ((global uint4 *)(array + at * type.size))[v] = pack.bits;
    }
}

// What all the steps of a sweep share.
typedef struct {
    options_t options;
    extent_t extent;
    tile_t tile;
    int spans;
    global const uchar *factors, *terms;
    global uchar *dst;
} sweep_t;

INLINE index_t offset_of(const sweep_t *sweep, run_t run, long pitch) {
    return run.row * (index_t)pitch + run.position * (index_t)sweep->extent.inner + run.column;
}

INLINE items_t load_run(const sweep_t *sweep, global const uchar *array, dtype_t type, run_t run) {
    const index_t at = offset_of(sweep, run, sweep->extent.pitch);
    return load_items(&sweep->options, array, type, at, sweep->extent.inner, run.present);
}

INLINE void store_run(const sweep_t *sweep, run_t run, const real_t *values) {
    const index_t at = offset_of(sweep, run, sweep->extent.pitch);
    store_items(&sweep->options, sweep->dst, sweep->options.term, at, sweep->extent.inner,
                run.present, values);
}

// In an array of (outer, count, inner).
INLINE long element_of(const sweep_t *sweep, run_t run, long count, long index) {
    return (run.row * count + index) * sweep->extent.inner + run.column;
}

// The number of the work-group's span, in the order of a sweep.
INLINE int span_number(const sweep_t *sweep, bool backward) {
    return backward ? sweep->spans - 1 - sweep->tile.coord.span : sweep->tile.coord.span;
}

// Whether this is the lane that writes what its track has one of.
INLINE bool speaks_for_track(const sweep_t *sweep, run_t run) {
    return run.has_track && sweep->tile.coord.run == 0;
}

// The flags that the options add to a rule.
INLINE int flags_of(const options_t *options) {
    const bool narrow = FLOAT64 && options->factor.size < 8;
    return (options->segmented ? SEGMENTED : 0) | (narrow ? NARROW : 0);
}
