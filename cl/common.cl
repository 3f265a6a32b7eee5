// What every program starts with.
//
// GROUP    work-items in a work-group: any power of two up to 256
// AXES     the capacity of a walk_t
// UNROLL   whether to unroll: on a GPU that keeps arrays in registers, elsewhere it slows the build

#pragma OPENCL FP_CONTRACT OFF

#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define INLINE static inline __attribute__((always_inline))
#define ROLLED _Pragma("unroll 1")
#if UNROLL
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED ROLLED
#endif

#define LANE ((int)get_local_id(0))
#define GROUP_ID ((long)get_group_id(0))
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)

// An array argument is a buffer and an offset in bytes. OPEN joins the two.
#define ARRAY(type, name) global uchar *name##_buffer, long name##_offset
#define OPEN(type, name) global type *name = (global type *)(name##_buffer + name##_offset)

// Neighbouring items that move in one memory access, as a value of `bits_type`.
#define PACK_OF(type, bits_type) \
    union { bits_type bits; type item[sizeof(bits_type) / sizeof(type)]; }

// An index into local memory with a gap after every 32 items, so that accesses at a stride of a
// power of two fall into different banks.
#define SPACED(index) ((index) + ((index) >> 5))

INLINE long ceil_div(long n, long d) { return (n + d - 1) / d; }

// A divisor with floor((2^64 - 1) / value), since GPUs have no 64-bit division in hardware.
typedef struct { long value; ulong reciprocal; } divisor_t;

INLINE long divide(long n, divisor_t d, long *remainder) {
    const long estimate = mul_hi((ulong)n, d.reciprocal);  // exact, or short by one
    const long rest = n - estimate * d.value;
    const bool is_short = rest >= d.value;
    *remainder = is_short ? rest - d.value : rest;
    return estimate + is_short;
}

// A shape with the strides of two arrays, innermost axis first.
typedef struct {
    long rank;
    struct { divisor_t length; long src_stride, dst_stride; } axis[AXES];
} walk_t;

// The offsets of an element in both arrays, and its coordinate on the innermost axis.
typedef struct { long src, dst, column; } place_t;

// Where the element that comes `index`th in C order lies.
INLINE place_t locate(const walk_t *walk, long index) {
    place_t place = {0, 0, 0};
    UNROLLED for (int a = 0; a < AXES; a++) {
        if (a >= walk->rank) break;
        long coordinate = index;
        if (a + 1 < walk->rank) index = divide(index, walk->axis[a].length, &coordinate);
        if (a == 0) place.column = coordinate;
        place.src += coordinate * walk->axis[a].src_stride;
        place.dst += coordinate * walk->axis[a].dst_stride;
    }
    return place;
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
