// Between the way a dtype is stored and a value to compute with. The half types are stored as
// ushort, and every conversion to them starts from float.
#include "include/real.cl"

#define as_is(x) (x)
#define from_bool(x) ((x) != 0)

INLINE float from_float16(ushort bits) { return load_half(&bits); }

INLINE ushort to_float16(float x) {
    ushort bits;
    store_half(x, &bits);
    return bits;
}

INLINE float from_bfloat16(ushort bits) { return as_float((uint)bits << 16); }

INLINE ushort to_bfloat16(float x) {
    const uint bits = as_uint(x);
    const uint nearest_even = bits + 0x7FFF + (bits >> 16 & 1);
    return ((bits & 0x7FFFFFFF) > 0x7F800000 ? bits | 0x400000 : nearest_even) >> 16;
}

#define real_from_bool(x) ((x) ? REAL(1) : REAL(0))
#define real_from_float16(x) real_from_float(from_float16(x))
#define real_from_bfloat16(x) real_from_float(from_bfloat16(x))
#define real_to_float16(x) to_float16(real_to_float(x))
#define real_to_bfloat16(x) to_bfloat16(real_to_float(x))
