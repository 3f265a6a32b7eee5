// Ranks the true positions of a work-group's tile, by a scan of its chunks' population counts.
#include "mask/mask_bits.cl"

// A chunk's flags, and the true positions in the tile before it.
typedef struct __attribute__((aligned(8))) { uint flags, before; } chunk_t;

// Keeps the first `wanted` flags. There are more only where a selection is cut short.
INLINE uint first_flags(uint flags, index_t wanted) {
    if (wanted <= 0) return 0;
    ROLLED while (popcount(flags) > wanted) flags ^= 0x80000000u >> clz(flags);
    return flags;
}

// Fills `chunks` with no more flags than there is `room` for, and returns how many the tile has.
// Every lane must call it.
INLINE uint rank_tile(global const uchar *mask, const walk_t *walk, index_t size, index_t room,
                      local chunk_t *chunks, local uint *scratch) {
    const index_t first = GROUP_ID * TILE + LANE * CHUNK;
    uint flags[OWN_CHUNKS];
    if ((DENSE || PACKED) && (GROUP_ID + 1) * TILE <= size) {  // so no load waits for a branch
        OWN_UNROLLED for (int b = 0; b < OWN_CHUNKS; b++) {
            const index_t position = first + b * GROUP * CHUNK;
            flags[b] = load_flags(mask, walk, position + CHUNK, position);
        }
    } else {
        OWN_UNROLLED for (int b = 0; b < OWN_CHUNKS; b++)
            flags[b] = load_flags(mask, walk, size, first + b * GROUP * CHUNK);
    }
    // Lanes load side by side, but count neighbouring chunks.
    local chunk_t *own = chunks + LANE * OWN_CHUNKS;
#if OWN_CHUNKS > 1
    OWN_UNROLLED for (int b = 0; b < OWN_CHUNKS; b++) chunks[b * GROUP + LANE].flags = flags[b];
    SYNC();
    OWN_UNROLLED for (int b = 0; b < OWN_CHUNKS; b++) flags[b] = own[b].flags;
#endif
    uint count = 0, total;
    OWN_UNROLLED for (int b = 0; b < OWN_CHUNKS; b++) count += popcount(flags[b]);
    int before = count_before(count, scratch, &total);
    OWN_UNROLLED for (int b = 0; b < OWN_CHUNKS; b++) {
        const uint kept = room < TILE ? first_flags(flags[b], room - before) : flags[b];
        own[b] = NEW(chunk_t){kept, before};
        before += popcount(flags[b]);
    }
    SYNC();
    return total;
}
