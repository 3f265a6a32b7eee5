// The sums of segments of integers without a sort: they wrap, so any order gives the same bits.
#include "segment/claims.cl"
#include "segment/scatter_index.cl"

#define WORDS ((int)sizeof(bits_t) / 4)

// Atomics have 32 bits, so whoever makes the low word wrap adds the carry to the high one.
#define ADD_ATOMICALLY(words, term)                                        \
    do {                                                                   \
        const uint low = term, before = atomic_add(words, low);            \
        const uint high = (uint)((ulong)(term) >> 32) + (before > ~low);   \
        if (WORDS == 2 && high) atomic_add((words) + 1, high);             \
    } while (0)

KERNEL add_atomically(ARRAY(const bits_t, values), ARRAY(const position_t, positions),
                      ARRAY(uint, dst), scatter_shape_t shape) {
    OPEN(const bits_t, values);
    OPEN(const position_t, positions);
    OPEN(uint, dst);
    SHARED uint owners[GROUP], sums[2 * GROUP];
    owners[LANE] = UNCLAIMED, sums[2 * LANE] = sums[2 * LANE + 1] = 0;
    scatter_index_t at[BATCH];
    find_indices(shape, positions, at);
    bits_t batch[BATCH];
    UNROLLED for (int b = 0; b < BATCH; b++) batch[b] = at[b].exists ? values[at[b].value] : 0;
    SYNC();
    UNROLLED for (int b = 0; b < BATCH; b++) {
        if (!batch[b]) continue;
        const index_t target = at[b].target;
        if (claims(owners, target)) ADD_ATOMICALLY(sums + 2 * ((uint)target % GROUP), batch[b]);
        else ADD_ATOMICALLY(dst + (long)target * WORDS, batch[b]);
    }
    SYNC();
    const bits_t sum = upsample(sums[2 * LANE + 1], sums[2 * LANE]);
    if (sum) ADD_ATOMICALLY(dst + (long)owners[LANE] * WORDS, sum);
}
