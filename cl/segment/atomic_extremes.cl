// The extremes of segments without a sort: integer atomics keep the largest key that arrives.
#include "include/ordered_key.cl"
#include "segment/claims.cl"
#include "segment/scatter_index.cl"

#define WORDS ((int)(sizeof(bits_t) + 3) / 4)  // of a key, the most significant first

INLINE uint word_of(ulong key, int word) { return key >> 32 * (WORDS - 1 - word); }

// `keys` start as zeros. Atomics have 32 bits, so each `word` takes a launch, in which only the
// keys that won the one before take part.
KERNEL raise_keys(ARRAY(const bits_t, values), ARRAY(const position_t, positions),
                  ARRAY(uint, keys), scatter_shape_t shape, long infinity, int is_min, int word) {
    OPEN(const bits_t, values);
    OPEN(const position_t, positions);
    OPEN(uint, keys);
    SHARED uint owners[GROUP], largest[GROUP];
    owners[LANE] = UNCLAIMED, largest[LANE] = 0;
    SYNC();
    scatter_index_t at[BATCH];
    find_indices(shape, positions, at);
    bits_t batch[BATCH];
    uint seen[BATCH];
    UNROLLED for (int b = 0; b < BATCH; b++) batch[b] = values[at[b].value];
    // What is seen may be out of date, but is never too large. Most keys then need no atomic.
    UNROLLED for (int b = 0; b < BATCH; b++)
        seen[b] = keys[(long)at[b].target * WORDS + word];
    bits_t carried = 0;
    UNROLLED for (int b = 0; b < BATCH; b++) {
        global uint *best = keys + (long)at[b].target * WORDS;
        const bits_t key = max(key_of(batch[b], infinity, is_min), carried);
        // Or the lanes of a long, sorted segment would all queue for it.
        carried = b + 1 < BATCH && at[(b + 1) % BATCH].target == at[b].target ? key : 0;
        if (carried) continue;
        const bool competes = WORDS == 1 || word == 0 || best[0] == word_of(key, 0);
        const uint own = word_of(key, word);
        if (!competes || own <= seen[b]) continue;
        if (claims(owners, at[b].target)) atomic_max(largest + (uint)at[b].target % GROUP, own);
        else atomic_max(best + word, own);
    }
    SYNC();
    if (largest[LANE]) atomic_max(keys + (long)owners[LANE] * WORDS + word, largest[LANE]);
}

KERNEL read_keys(ARRAY(const uint, keys), ARRAY(bits_t, dst), long size, int is_min, long fill) {
    OPEN(const uint, keys);
    OPEN(bits_t, dst);
    const long first = (long)GROUP_ID * BATCH * GROUP + LANE;
    bits_t batch[BATCH];
    UNROLLED for (int b = 0; b < BATCH; b++) {
        global const uint *words = keys + min(first + b * GROUP, size - 1) * WORDS;
        batch[b] = WORDS == 1 ? words[0] : upsample(words[0], words[1]);
    }
    UNROLLED for (int b = 0; b < BATCH; b++)
        if (first + b * GROUP < size)
            dst[first + b * GROUP] = batch[b] ? value_of(batch[b], is_min) : (bits_t)fill;
}
