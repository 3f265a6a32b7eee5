// Elements whose dtype is a value, so that one program serves them all.
#include "include/convert.cl"

enum { BOOL, UNSIGNED, SIGNED, FLOAT, COMPLEX, BFLOAT };

// `size` is that of one real, so half of a complex number.
typedef struct { long kind, size; } dtype_t;

INLINE ulong load_bits(global const uchar *at, int size) {
    return size == 4   ? *(global const uint *)at
           : size == 2 ? *(global const ushort *)at
           : size == 8 ? *(global const ulong *)at
                       : *at;
}

INLINE void store_bits(global uchar *at, int size, ulong bits) {
    if (size == 4) *(global uint *)at = bits;
    else if (size == 2) *(global ushort *)at = bits;
    else if (size == 8) *(global ulong *)at = bits;
    else *at = bits;
}

// For the types up to float32.
INLINE float decode_float(ulong bits, dtype_t type) {
    return type.kind == BFLOAT ? from_bfloat16(bits) : type.size == 2
        ? from_float16(bits) : as_float((uint)bits);
}

INLINE ulong encode_float(float x, dtype_t type) {
    return type.kind == BFLOAT ? to_bfloat16(x) : type.size == 2 ? to_float16(x) : as_uint(x);
}

INLINE real_t decode_real(ulong bits, dtype_t type) {
    return type.size == 8 ? real_from_bits(bits) : real_from_float(decode_float(bits, type));
}

INLINE ulong encode_real(real_t x, dtype_t type) {
    return type.size == 8 ? real_bits(x) : encode_float(real_to_float(x), type);
}

// One of `count` equal parts of a real.
INLINE ulong share_of(ulong bits, dtype_t type, ulong count) {
    return count > 1 ? encode_real(over(decode_real(bits, type), real_from_ulong(count)), type)
        : bits;
}
