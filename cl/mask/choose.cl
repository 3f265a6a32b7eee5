// dst = x ties with y ? if_tied : otherwise. A null operand is its constant. The one that has the
// number `walked` is broadcast along the walk.
//
// BATCH  elements that a lane reads before it writes any
#include "include/ordered_key.cl"

KERNEL choose(ARRAY(const bits_t, x), ARRAY(const bits_t, y), ARRAY(const item_t, if_tied),
              ARRAY(const item_t, otherwise), ARRAY(item_t, dst), WALK(walk_t, walk), long size,
              long infinity, long y_constant, long if_tied_constant, long otherwise_constant,
              int walked) {
    OPEN(const bits_t, x);
    OPEN(const bits_t, y);
    OPEN(const item_t, if_tied);
    OPEN(const item_t, otherwise);
    OPEN(item_t, dst);
    OPEN_WALK(walk_t, walk);
#define OPERAND(type, name, number) \
    (name##_buffer ? name[walked == number ? far : i] : (type)name##_constant)
    const index_t first = GROUP_ID * BATCH * GROUP + LANE;
    if (first >= (index_t)size) return;
    item_t batch[BATCH];
    UNROLLED for (int b = 0; b < BATCH; b++) {
        const index_t i = first + b * GROUP < (index_t)size ? first + b * GROUP : first;
        const index_t far = locate(&walk, i).src;
        const bits_t own = x[walked == 0 ? far : i], other = OPERAND(bits_t, y, 1);
        const item_t yes = OPERAND(item_t, if_tied, 2), no = OPERAND(item_t, otherwise, 3);
        batch[b] = no;
        if (infinity ? ties(own, other, infinity) : own == other) batch[b] = yes;
    }
    UNROLLED for (int b = 0; b < BATCH; b++)
        if (first + b * GROUP < (index_t)size) dst[first + b * GROUP] = batch[b];
}
