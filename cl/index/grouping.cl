// Between the forms of segments.cl. A lane finds one element.
#include "index/segments.cl"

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
    const long entry = get_global_id(0);
    if (entry < count) keys[entry] = segment_holding(bounds, length, entry);
}
