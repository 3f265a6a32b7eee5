// Elements whose dtype is a value, so that one program serves them all.
#include "include/convert.cl"

enum { BOOL, UNSIGNED, SIGNED, FLOAT, COMPLEX, BFLOAT };

// `size` is that of one real, so half of a complex number.
typedef struct { long kind, size; } dtype_t;

// Complex numbers have no narrow parts, whose branches would only lengthen the build.
#if PARTS == 2
#define IS_NARROW(condition) false
#else
#define IS_NARROW(condition) (condition)
#endif

INLINE ulong load_bits(global const uchar *at, int size) {
    return size == 4              ? *(global const uint *)at
           : IS_NARROW(size == 2) ? *(global const ushort *)at
           : IS_NARROW(size == 1) ? *at
                                  : *(global const ulong *)at;
}

INLINE void store_bits(global uchar *at, int size, ulong bits) {
    if (size == 4) *(global uint *)at = bits;
    else if (IS_NARROW(size == 2)) *(global ushort *)at = bits;
    else if (IS_NARROW(size == 1)) *at = bits;
    else *(global ulong *)at = bits;
}

// For the types up to float32.
INLINE float decode_float(ulong bits, dtype_t type) {
    if (!IS_NARROW(type.size == 2)) return as_float((uint)bits);
    return type.kind == BFLOAT ? from_bfloat16(bits) : from_float16(bits);
}

INLINE ulong encode_float(float x, dtype_t type) {
    if (!IS_NARROW(type.size == 2)) return as_uint(x);
    return type.kind == BFLOAT ? to_bfloat16(x) : to_float16(x);
}

INLINE real_t decode_real(ulong bits, dtype_t type) {
    return type.size == 8 ? real_from_bits(bits) : real_from_float(decode_float(bits, type));
}

INLINE ulong encode_real(real_t x, dtype_t type) {
    return type.size == 8 ? real_bits(x) : encode_float(real_to_float(x), type);
}

// One of `count` equal parts of a real. Inlined, its branches take seconds to compile.
OUTLINE ulong share_of(ulong bits, dtype_t type, ulong count) {
    return count > 1 ? encode_real(over(decode_real(bits, type), real_from_ulong(count)), type)
        : bits;
}
