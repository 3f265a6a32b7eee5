// What the kernels of products, log-sum-exps and recurrences share: the scans that make up each
// operation, and where their operands lie in (outer, length, inner).
//
// OPERATOR  PRODUCT, MAXIMUM for a log-sum-exp, or AFFINE
// EARLIEST_SCAN, LAST_SCAN  those that the program takes
// PARTS     2 for complex numbers
// OPTIONS   `given`, or the same as constants, as they are if CONSTANT
#include "include/dtypes.cl"

// On a GPU, a call would keep the structs that it takes in memory, even on the way past it.
#if UNROLL && FLOAT64
#define RARE INLINE
#else
#define RARE OUTLINE
#endif
#define RARELY(condition) (condition)

// An operation takes up to three scans of each tile. A gradient's own is the last.
enum { FIRST_SCAN, RESTS, BACKWARD };

#define BACKWARD_RULE (OPERATOR == PRODUCT ? RANGED : OPERATOR == MAXIMUM ? DECAYING : AFFINE)
#define rule_of(scan)                                                                         \
    (((scan) == FIRST_SCAN ? OPERATOR : (scan) == RESTS ? DECAYING : ADJOINT | BACKWARD_RULE) | \
     (PARTS == 2 ? TWO_PARTS : 0))
#define SOME_RULES (rule_of(EARLIEST_SCAN) | rule_of(LAST_SCAN))
#define ALL_RULES (rule_of(EARLIEST_SCAN) & rule_of(LAST_SCAN))
#define MAY_RECUR (OPERATOR == AFFINE)

#include "recurrence/numbers.cl"
#include "recurrence/scan_op.cl"
#include "scan/segment_bounds.cl"

#define BLOCK_RUNS 64
#define BLOCK (BLOCK_RUNS * STEPS_OF_A_RUN)

typedef struct {
    long exclusive, reverse;
    long conjugates;  // the factors, for a gradient
    long broadcasts;  // the factors lie as `layouts` say
    long steady;      // ...and are the same at every step
    long sums;        // the products are added up in each run
    dtype_t factor, term, state, product;
} options_t;

// `slots` count the runs of a row, and the gaps between its segments.
typedef struct { long outer, length, inner, segments, slots; } extent_t;

// The walk is over the tracks. Its source is the factors, and its destination the initial states.
typedef struct {
    walk_t tracks; long factor_stride, initial_stride; dtype_t initial, leaving;
} layouts_t;

// Positions count in the direction of the operation. The segment has `left` from this one on.
typedef struct { index_t row, column, position, left, segment; } site_t;

// The map of the node that a scan leaves at a boundary, and on the lowest level the state there.
typedef struct { map_t map; scaled_t state; } node_t;

typedef struct {
    options_t options;
    extent_t extent;
    layouts_t layouts;
    global const uchar *factors, *terms, *initial;
} inputs_t;

#define INPUT_ARRAYS                                                                      \
    ARRAY(const uchar, factors), ARRAY(const uchar, terms), ARRAY(const uchar, initial), \
    ARRAY(const long, offsets)
#define INPUT_SCALARS options_t given, extent_t extent, WALK(layouts_t, layouts)
#define OPEN_INPUTS                                                           \
    OPEN(const uchar, factors);                                               \
    OPEN(const uchar, terms);                                                 \
    OPEN(const uchar, initial);                                               \
    OPEN(const long, offsets);                                                \
    OPEN_WALK(layouts_t, layouts);                                            \
    const options_t options = OPTIONS;                                        \
    const inputs_t inputs = {options, extent, layouts, factors, terms, initial}; \
    const bounds_t bounds = {offsets, extent.segments, extent.length, options.reverse}

INLINE number_t load_number(global const uchar *array, dtype_t type, long at) {
    global const uchar *first = array + at * PARTS * type.size;
    return NEW(number_t){
        decode_real(load_bits(first, type.size), type),
        PARTS == 2 ? decode_real(load_bits(first + type.size, type.size), type) : REAL(0),
    };
}

INLINE void store_number(global uchar *array, dtype_t type, long at, number_t x) {
    global uchar *first = array + at * PARTS * type.size;
    store_bits(first, type.size, encode_real(x.re, type));
    if (PARTS == 2) store_bits(first + type.size, type.size, encode_real(x.im, type));
}

INLINE index_t in_memory(const inputs_t *in, index_t position, index_t length) {
    return in->options.reverse ? length - 1 - position : position;
}

// In an array of (outer, count, inner).
INLINE long element_of(const inputs_t *in, site_t site, long count, long index) {
    return (site.row * count + index) * in->extent.inner + site.column;
}

INLINE index_t offset_of(const inputs_t *in, site_t site) {
    const index_t length = in->extent.length, inner = in->extent.inner;
    return (site.row * length + in_memory(in, site.position, length)) * inner + site.column;
}

INLINE index_t stride_of(const inputs_t *in) {
    return in->options.reverse ? -in->extent.inner : in->extent.inner;
}

INLINE place_t track_start(const inputs_t *in, site_t site) {
    return locate(&in->layouts.tracks, site.row * (index_t)in->extent.inner + site.column);
}

INLINE index_t factor_offset(const inputs_t *in, site_t site) {
    if (!in->options.broadcasts) return offset_of(in, site);
    const index_t position = in_memory(in, site.position, in->extent.length);
    return track_start(in, site).src + position * (index_t)in->layouts.factor_stride;
}

INLINE index_t factor_stride(const inputs_t *in) {
    if (!in->options.broadcasts) return stride_of(in);
    return in->options.reverse ? -in->layouts.factor_stride : in->layouts.factor_stride;
}

INLINE number_t conjugate_if(bool condition, number_t a) {
    return choose(condition, conjugate(a), a);
}

INLINE number_t load_factor(const inputs_t *in, index_t at) {
    return conjugate_if(in->options.conjugates, load_number(in->factors, in->options.factor, at));
}

// A null array stands for +0.
INLINE number_t load_initial(const inputs_t *in, site_t site) {
    if (!in->initial) return number_of(REAL(0));
    const long segment = in_memory(in, site.segment, in->extent.segments);
    const long at = track_start(in, site).dst + segment * in->layouts.initial_stride;
    return load_number(in->initial, in->layouts.initial, at);
}

// An exclusive scan has no step for a segment's last element.
INLINE int steps_from(const inputs_t *in, index_t left) {
    return clamp(left - (index_t)in->options.exclusive, (index_t)0, (index_t)STEPS_OF_A_RUN);
}

INLINE int shift_of_level(int level) { return 11 + 5 * level; }

// A boundary has a node on each level of which it is a multiple, counted from its segment's start.
// No two such boundaries lie closer together than the level's size.
INLINE long node_index(const inputs_t *in, site_t site, int level, long boundary) {
    const long last = in->extent.length - 1;
    long before = 0;
    for (int below = 0; below < level; below++) before += last >> shift_of_level(below);
    const int shift = shift_of_level(level);
    return before * in->extent.outer * in->extent.inner +
           element_of(in, site, last >> shift, (boundary >> shift) - 1);
}
