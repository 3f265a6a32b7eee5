// Copies `size` items between any strides, in the order of the destination.
//
// PACK     items that a lane writes at once, as a pack_t; more than 1 needs a packed destination
// REPEATS  the source has one item for a whole row
// BATCH    packs that a lane reads before it writes any
#include "copy/copy_operands.cl"

typedef PACK_OF(item_t, pack_t) items_t;

KERNEL copy(SIDE_PARAMETERS, WALK(walk_t, walk), long size) {
    OPEN_SIDES;
    OPEN_WALK(walk_t, walk);
    const index_t first = (GROUP_ID * BATCH * GROUP + LANE) * PACK, end = size;
    const index_t row = walk.axis[0].length.value, step = REPEATS ? 0 : walk.axis[0].src;
    items_t batch[BATCH];
    place_t places[BATCH];
    uint whole = 0;  // bit b: pack b lies within one row

    UNROLLED for (int b = 0; b < BATCH; b++) {
        const index_t index = first + b * GROUP * PACK;
        places[b] = locate(&walk, index);
        const bool fits = index < end && (PACK == 1 || places[b].column + PACK <= row);
        whole |= fits << b;
        batch[b].bits = 0;
        UNROLLED for (int k = 0; k < PACK; k++)
            SET_ITEM(item_t, batch[b], k, fits ? SRC(places[b], k * step) : (item_t)0);
    }
    UNROLLED for (int b = 0; b < BATCH; b++)
        if (whole >> b & 1) *(global pack_t *)&DST(places[b], 0) = batch[b].bits;

#if PACK > 1
    if (whole == (1 << BATCH) - 1) return;
    ROLLED for (int b = 0; b < BATCH; b++) {
        const index_t start = first + b * GROUP * PACK;
        if ((whole >> b & 1) || start >= end) continue;
        // Rows are longer than packs, so this one ends in the next row, if there is one.
        const place_t place = locate(&walk, start);
        const int here = row - place.column;
        const place_t next = locate(&walk, start + here);
        item_t items[PACK];
        UNROLLED for (int k = 0; k < PACK; k++) {
            const place_t own = k < here ? place : next;
            items[k] = start + k < end ? SRC(own, (k < here ? k : k - here) * step) : 0;
        }
        UNROLLED for (int k = 0; k < PACK; k++)
            if (start + k < end) DST(place, k) = items[k];
    }
#endif
}
