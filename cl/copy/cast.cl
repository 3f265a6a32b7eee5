// A copy that casts under same_kind and may divide. Strides are in bytes.
//
// FROM, TO  constants, or the names of the arguments, which spares over a hundred programs. Every
//           lane then takes the same branches.
#include "include/dtypes.cl"

INLINE ulong convert(ulong bits, dtype_t from, dtype_t to, long divisor) {
    real_t x;
    if (from.kind >= FLOAT) {
        x = decode_real(bits, from);
    } else {
        const int spare = 64 - 8 * from.size;
        if (from.kind == BOOL) bits = from_bool(bits);
        if (from.kind == SIGNED) bits = (long)(bits << spare) >> spare;
        if (to.kind < FLOAT) return bits;
        // By way of float64, a 64-bit integer would be rounded to float32 twice.
        if (to.size == 8) x = from.kind == SIGNED ? real_from_long(bits) : real_from_ulong(bits);
        else x = real_from_float(from.kind == SIGNED ? (float)(long)bits : (float)bits);
    }
    return encode_real(divisor == 1 ? x : over(x, real_from_long(divisor)), to);
}

KERNEL cast(ARRAY(const uchar, src), ARRAY(uchar, dst), WALK(walk_t, walk), long size,
            dtype_t from, dtype_t to, long divisor) {
    OPEN(const uchar, src);
    OPEN(uchar, dst);
    OPEN_WALK(walk_t, walk);
    from = FROM;
    to = TO;
    const index_t first = GROUP_ID * BATCH * GROUP + LANE;
    place_t places[BATCH];
    UNROLLED for (int b = 0; b < BATCH; b++) places[b] = locate(&walk, first + b * GROUP);

    ROLLED for (int part = 0; part < (to.kind == COMPLEX ? 2 : 1); part++) {
        ulong batch[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++) {
            const bool exists = first + b * GROUP < size && (part == 0 || from.kind == COMPLEX);
            batch[b] = exists ? load_bits(src + places[b].src + part * from.size, from.size) : 0;
        }
        UNROLLED for (int b = 0; b < BATCH; b++) {
            if (first + b * GROUP >= size) break;
            const ulong bits = convert(batch[b], from, to, divisor);
            store_bits(dst + places[b].dst + part * to.size, to.size, bits);
        }
    }
}

// Fills `size` bytes with the one element of `src`, divided. A work-group takes `share` of them.
KERNEL fill_with_quotient(ARRAY(const uchar, src), ARRAY(uchar, dst), long size, long share,
                          dtype_t from, long divisor) {
    OPEN(const uchar, src);
    OPEN(uchar, dst);
    const dtype_t type = FROM;
    ulong real = convert(load_bits(src, type.size), type, type, divisor), imaginary = real;
    if (type.kind == COMPLEX)
        imaginary = convert(load_bits(src + type.size, type.size), type, type, divisor);
    if (type.size == 2) imaginary = real |= real << 16;
    const ulong pair = (uint)real | imaginary << 32;
    const ulong2 pattern = type.size == 8 ? make_ulong2(real, imaginary) : (ulong2)pair;

    const long start = get_group_id(0) * share;
    const int count = min(share, size - start), vectors = count / sizeof(pattern);
    for (int i = LANE; i < vectors; i += GROUP) ((global ulong2 *)(dst + start))[i] = pattern;
    for (int i = vectors * sizeof(pattern) + LANE; i < count; i += GROUP)
        dst[start + i] = (i & 8 ? pattern.y : pattern.x) >> i % 8 * 8;
}
