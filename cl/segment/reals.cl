// Neighbouring reals of any floating dtype, as float64.
//
// PACK  how many: 1, or 4 of an aligned array
#include "include/dtypes.cl"

typedef struct { real_t item[PACK]; } reals_t;

INLINE real_t load_real(global const uchar *array, index_t element, dtype_t type) {
    return decode_real(load_bits(array + (long)element * type.size, type.size), type);
}

INLINE void store_real(global uchar *array, index_t element, dtype_t type, real_t x) {
    store_bits(array + (long)element * type.size, type.size, encode_real(x, type));
}

INLINE reals_t load_reals(global const uchar *array, index_t element, dtype_t type) {
    reals_t reals;
    if (PACK == 4 && type.size == 4) {
        const PACK_OF(uint, uint4) pack = {*(global const uint4 *)(array + (long)element * 4)};
        UNROLLED for (int k = 0; k < PACK; k++) reals.item[k] = decode_real(pack.item[k], type);
    } else if (PACK == 4 && type.size == 2) {
        const ulong pack = *(global const ulong *)(array + (long)element * 2);
        UNROLLED for (int k = 0; k < PACK; k++)
            reals.item[k] = decode_real(pack >> 16 * k & 0xFFFF, type);
    } else {
        UNROLLED for (int k = 0; k < PACK; k++) reals.item[k] = load_real(array, element + k, type);
    }
    return reals;
}

INLINE void store_reals(global uchar *array, index_t element, dtype_t type, reals_t reals) {
    if (PACK == 4 && type.size == 4) {
        PACK_OF(uint, uint4) pack;
        UNROLLED for (int k = 0; k < PACK; k++) pack.item[k] = encode_real(reals.item[k], type);
        *(global uint4 *)(array + (long)element * 4) = pack.bits;
    } else if (PACK == 4 && type.size == 2) {
        ulong pack = 0;
        UNROLLED for (int k = 0; k < PACK; k++) pack |= encode_real(reals.item[k], type) << 16 * k;
        *(global ulong *)(array + (long)element * 2) = pack;
    } else {
        UNROLLED for (int k = 0; k < PACK; k++) store_real(array, element + k, type, reals.item[k]);
    }
}
