// Elements whose dtype is a value, so that one program serves them all.
//
// real_t  the device's widest floating type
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

typedef union { real_t value; ulong bits; } real_bits_t;

INLINE real_t decode_real(ulong bits, dtype_t type) {
    if (type.kind == BFLOAT) return from_bfloat16(bits);
    if (type.size == 2) return from_float16(bits);
    return type.size == 4 ? as_float((uint)bits) : ((real_bits_t){.bits = bits}).value;
}

INLINE ulong encode_real(real_t x, dtype_t type) {
    if (type.kind == BFLOAT) return to_bfloat16(x);
    if (type.size == 2) return to_float16(x);
    return type.size == 4 ? as_uint((float)x) : ((real_bits_t){.value = x}).bits;
}

// One of `count` equal parts of a real.
INLINE ulong share_of(ulong bits, dtype_t type, ulong count) {
    return count > 1 ? encode_real(decode_real(bits, type) / (real_t)count, type) : bits;
}
