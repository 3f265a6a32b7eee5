// Copies `size` items between any strides, in the order of the destination.
//
// PACK   items that a lane writes at once, as a pack_t; more than 1 needs a packed destination
// BATCH  packs that a lane reads before it writes any

typedef PACK_OF(item_t, pack_t) items_t;

KERNEL copy(SIDE_PARAMETERS, walk_t walk, long size) {
    OPEN_SIDES;
    const long first = (GROUP_ID * BATCH * GROUP + LANE) * PACK;
    items_t batch[BATCH];
    long targets[BATCH];
    uint whole = 0;  // bit b: pack b lies within one row

    UNROLLED for (int b = 0; b < BATCH; b++) {
        const long index = first + b * GROUP * PACK;
        const place_t place = locate(&walk, index);
        targets[b] = place.dst;
        if (index < size && (PACK == 1 || place.column + PACK <= walk.axis[0].length.value)) {
            whole |= 1 << b;
            UNROLLED for (int k = 0; k < PACK; k++)
                batch[b].item[k] = SRC(place.src + k * walk.axis[0].src_stride);
        }
    }
    UNROLLED for (int b = 0; b < BATCH; b++)
        if (whole >> b & 1) *(global pack_t *)&DST(targets[b]) = batch[b].bits;

#if PACK > 1
    ROLLED for (int b = 0; b < BATCH; b++) {
        const long start = first + b * GROUP * PACK;
        const long end = whole >> b & 1 ? start : min(size, start + PACK);
        ROLLED for (long index = start; index < end; index++) {
            const place_t place = locate(&walk, index);
            DST(place.dst) = SRC(place.src);
        }
    }
#endif
}
