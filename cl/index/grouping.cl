// Between the forms of segments.cl.
#include "index/segments.cl"

#define LABELS (32 / (int)sizeof(position_t))  // that a lane finds, and writes at once

enum { DENSE_LIST, SPARSE_LIST, OCCUPIED };

KERNEL list_segments(ARRAY(const position_t, keys), ARRAY(long, list), long count, long slots,
                     int form) {
    OPEN(const position_t, keys);
    OPEN(long, list);
    const long slot = get_global_id(0);
    if (slot > slots) return;
    if (form == DENSE_LIST) list[slot] = first_at_least(keys, 0, count, slot);
    else if (form == OCCUPIED) list[slot] = slot ? segment_end(keys, count, slot - 1) : 0;
    else if (slot < count)
        list[slot + 1] =
            slot && keys[slot - 1] == keys[slot] ? slot : segment_end(keys, count, slot);
}

KERNEL label_entries(ARRAY(const long, bounds), ARRAY(position_t, keys), long count, long length) {
    OPEN(const long, bounds);
    OPEN(position_t, keys);
    const long first = get_global_id(0) * LABELS;
    if (first >= count) return;
    index_t key = segment_holding(bounds, length, first);
    PACK_OF(position_t, uint8) pack;
    UNROLLED for (int k = 0; k < LABELS; k++) {
        const long entry = min(first + k, count - 1);
        // The segment is seldom far, but any number of empty ones may lie between.
        index_t reach = 1;
        while (reach < length - key && bounds[key + reach] <= entry)
            key += reach, reach *= 2;
        key += segment_holding(bounds + key, min(reach, (index_t)length - key), entry);
        pack.item[k] = key;
        if (first + LABELS > count && first + k < count) keys[entry] = key;
    }
    if (first + LABELS <= count) *(global uint8 *)(keys + first) = pack.bits;
}
