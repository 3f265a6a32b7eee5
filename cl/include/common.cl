// What every program has, after opencl.cl or cuda.cl. All other files name what they include.
//
// GROUP    work-items in a work-group: any power of two up to 256
// index_t  counts elements: int where that is enough, since GPUs compute in 32 bits, else long
// AXES     the rank of a walk_t
// APART    whether walks come in buffers, since they would not fit among the arguments
// UNROLL   whether to unroll: on a GPU that keeps arrays in registers, elsewhere it slows the build

#define ROLLED _Pragma("unroll 1")
#define OUTLINE static __attribute__((noinline))  // for rare work
#if UNROLL
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("unroll")
#else
#define INLINE static
#define UNROLLED ROLLED
#endif

#define LANE ((int)get_local_id(0))
#define ANY_LANE (UNROLL || LANE < GROUP)
#define GROUP_ID ((index_t)get_group_id(0))

typedef int flag_t;  // a bool that needs no padding

// An array argument is a buffer and an offset in bytes. OPEN joins the two.
#define ARRAY(type, name) global uchar *name##_buffer, long name##_offset
#define OPEN(type, name) global type *name = (global type *)(name##_buffer + name##_offset)
#define OPEN_OR_NULL(type, name) \
    global type *name = name##_buffer ? (global type *)(name##_buffer + name##_offset) : 0

// Neighbouring items that move in one memory access, as a value of `bits_type`. Narrow ones are
// reached by shifting words, or compilers split the access up and keep the pack in memory.
#define PACK_OF(type, bits_type)                         \
    union {                                              \
        bits_type bits;                                  \
        type item[sizeof(bits_type) / sizeof(type)];     \
        uint word[(sizeof(bits_type) + 3) / 4];          \
    }
#define IN_WORDS(pack) (sizeof((pack).item[0]) < 4 && sizeof((pack).bits) >= 4)
#define WORD_OF(pack, k) (pack).word[(k) * sizeof((pack).item[0]) / 4]
#define SHIFT_OF(pack, k) ((uint)((k) * sizeof((pack).item[0]) % 4 * 8))
#define ITEM(pack, k) (IN_WORDS(pack) ? WORD_OF(pack, k) >> SHIFT_OF(pack, k) : (pack).item[k])
// The pack must have been set to zeros.
#define SET_ITEM(type, pack, k, value)                                           \
    do {                                                                         \
        union { uint word; type item; } single;                                  \
        single.word = 0;                                                         \
        single.item = value;                                                     \
        if (IN_WORDS(pack)) WORD_OF(pack, k) |= single.word << SHIFT_OF(pack, k); \
        else (pack).item[k] = single.item;                                       \
    } while (0)

// An index into local memory with a gap after every 32 items, so that accesses at a stride of a
// power of two fall into different banks.
#define SPACED(index) ((index) + ((index) >> 5))

INLINE long ceil_div(long n, long d) { return (n + d - 1) / d; }

// A divisor with floor((2^64 - 1) / value), since GPUs do not divide integers in hardware.
typedef struct { long value; ulong reciprocal; } divisor_t;

INLINE index_t divide(index_t n, divisor_t d, index_t *remainder) {
    // Exact, or short by one.
    const index_t estimate = sizeof(index_t) == 4 ? mul_hi((uint)n, (uint)(d.reciprocal >> 32))
                                                  : mul_hi((ulong)n, d.reciprocal);
    const index_t value = d.value, rest = n - estimate * value;
    *remainder = rest >= value ? rest - value : rest;
    return estimate + (rest >= value);
}

// A shape, innermost axis first, with its strides: in the source, in the destination, and among
// the pieces of copy_operands.cl.
typedef struct { struct { divisor_t length; long src, dst, piece; } axis[AXES]; } walk_t;

// An argument that is or holds a walk. OPEN_WALK gives it its name.
#if APART
#define WALK(type, name) global const type *name##_buffer
#define OPEN_WALK(type, name) const type name = *name##_buffer
#else
#define WALK(type, name) type name
#define OPEN_WALK(type, name)
#endif

// Where an element lies, and its coordinate on the innermost axis.
typedef struct { index_t src, dst, column, piece; } place_t;

// From `place` to the element that comes `index`th in C order on a walk of `rank` axes.
INLINE place_t walk_from(place_t place, const walk_t *walk, int rank, index_t index) {
    UNROLLED for (int a = 0; a < AXES; a++) {
        if (a == rank) break;
        index_t coordinate = index;
        if (a + 1 < rank) index = divide(index, walk->axis[a].length, &coordinate);
        if (a == 0) place.column = coordinate;
        place.src += coordinate * (index_t)walk->axis[a].src;
        place.dst += coordinate * (index_t)walk->axis[a].dst;
        place.piece += (int)coordinate * (int)walk->axis[a].piece;
    }
    return place;
}

INLINE place_t locate(const walk_t *walk, index_t index) {
    return walk_from(NEW(place_t){0, 0, 0, 0}, walk, AXES, index);
}

#define RAKE (GROUP < 16 ? GROUP : 16)
#define COUNT_SCRATCH (SPACED(GROUP) + GROUP / RAKE)

// The sum of `count` over the lanes before this one, and in `total` over all. Every lane must call
// it, and pass a barrier before `scratch` (COUNT_SCRATCH long) is used again.
INLINE uint count_before(uint count, local uint *scratch, uint *total) {
    local uint *row_totals = scratch + SPACED(GROUP);
    scratch[SPACED(LANE)] = count;
    SYNC();
    if (LANE < GROUP / RAKE) {
        local uint *row = scratch + SPACED(LANE * RAKE);
        uint sum = 0;
        UNROLLED for (int k = 0; k < RAKE; k++) {
            const uint next = sum + row[k];
            row[k] = sum;
            sum = next;
        }
        row_totals[LANE] = sum;
    }
    SYNC();
    uint before = scratch[SPACED(LANE)];
    *total = 0;
    UNROLLED for (int row = 0; row < GROUP / RAKE; row++) {
        before += row < LANE / RAKE ? row_totals[row] : 0;
        *total += row_totals[row];
    }
    return before;
}
