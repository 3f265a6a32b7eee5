// Moving items between the true positions of a mask and a list of `limit` items.
//
// A work-group takes a tile. Each lane ranks one chunk, then the lanes turn to neighbouring
// positions, so that the list and the array are both accessed in the order of memory.
//
// PACK   the positions that `spread` writes at once, as a pack_t
// BATCH  the accesses that a lane has in flight

typedef PACK_OF(item_t, pack_t) items_t;

// Keeps the first `wanted` flags. There are more only where a selection is cut short.
INLINE uint first_flags(uint flags, index_t wanted) {
    if (wanted <= 0) return 0;
    ROLLED while (popcount(flags) > wanted) flags ^= 0x80000000u >> clz(flags);
    return flags;
}

// Leaves in `chunks` the flags of each chunk that fit in the `room` that the list has left, and the
// true positions in the chunks before. Returns the number in the whole span.
INLINE uint rank_chunks(uint flags, index_t room, local uint2 *chunks, local uint *scratch) {
    uint total;
    const int before = count_before(popcount(flags), scratch, &total);
    chunks[LANE] = (uint2)(first_flags(flags, room - before), before);
    SYNC();
    return total;
}

KERNEL spread(ARRAY(const item_t, values), ARRAY(item_t, dst), ARRAY(const uchar, mask),
              ARRAY(const long, ends), walk_t walk, long size, long limit) {
    OPEN(const item_t, values);
    OPEN(item_t, dst);
    OPEN(const uchar, mask);
    OPEN(const long, ends);
    local uint2 chunks[GROUP];
    local uint scratch[COUNT_SCRATCH];

    index_t start = tile_start(ends, GROUP_ID);
    for (int done = 0; done < TILE; done += SPAN) {
        const index_t origin = GROUP_ID * TILE + done;
        const uint flags = load_flags(mask, &walk, size, origin + LANE * CHUNK);
        const uint total = rank_chunks(flags, limit - start, chunks, scratch);
        const uint covered = clamp(size - origin, 0L, (long)SPAN);

        ROLLED for (int first = 0; first < CHUNK / PACK; first += BATCH) {
            items_t batch[BATCH];
            UNROLLED for (int b = 0; b < BATCH; b++) {
                const uint i = ((first + b) * GROUP + LANE) * PACK, bit = i % CHUNK;
                const uint2 chunk = chunks[i / CHUNK];
                global const item_t *next = values + start + chunk.y + true_before(chunk.x, bit);
                batch[b].bits = 0;
                UNROLLED for (int k = 0; k < PACK; k++) {
                    const bool selected = chunk.x >> bit >> k & 1;
                    SET_ITEM(item_t, batch[b], k, selected ? *next : (item_t)0);
                    next += selected;
                }
            }
            UNROLLED for (int b = 0; b < BATCH; b++) {
                const uint i = ((first + b) * GROUP + LANE) * PACK;
                if (i + PACK <= covered) {
                    *(global pack_t *)(dst + origin + i) = batch[b].bits;
                } else if (i < covered) {
                    UNROLLED for (int k = 0; k < PACK - 1; k++)
                        if (i + k < covered) dst[origin + i + k] = ITEM(batch[b], k);
                }
            }
        }
        start += total;
    }
}

// `src` is broadcast as `src_walk` says. What the selection leaves of `dst` gets `padding`, for
// which there may be more work-groups than tiles.
KERNEL compress(ARRAY(const item_t, src), ARRAY(item_t, dst), ARRAY(const uchar, mask),
                ARRAY(const long, ends), walk_t walk, long size, walk_t src_walk,
                long limit, item_t padding) {
    OPEN(const item_t, src);
    OPEN(item_t, dst);
    OPEN(const uchar, mask);
    OPEN(const long, ends);
    local uint2 chunks[GROUP];
    local uint scratch[COUNT_SCRATCH];

    const index_t tiles = ceil_div(size, TILE);
    index_t start = tile_start(ends, min(GROUP_ID, tiles));
    for (int done = 0; done < TILE; done += SPAN) {
        const index_t origin = GROUP_ID * TILE + done;
        const uint flags = load_flags(mask, &walk, size, origin + LANE * CHUNK);
        const uint total = rank_chunks(flags, limit - start, chunks, scratch);

        ROLLED for (int first = 0; first < CHUNK; first += BATCH) {
            item_t batch[BATCH];
            int ranks[BATCH];
            UNROLLED for (int b = 0; b < BATCH; b++) {
                const uint i = (first + b) * GROUP + LANE, bit = i % CHUNK;
                const uint2 chunk = chunks[i / CHUNK];
                ranks[b] = chunk.x >> bit & 1 ? chunk.y + true_before(chunk.x, bit) : -1;
                batch[b] = ranks[b] < 0 ? padding : src[locate(&src_walk, origin + i).src];
            }
            UNROLLED for (int b = 0; b < BATCH; b++)
                if (ranks[b] >= 0) dst[start + ranks[b]] = batch[b];
        }
        start += total;
    }

    const long padded = ends[tiles - 1] + GROUP_ID * TILE;
    for (long i = padded + LANE; i < min(limit, padded + TILE); i += GROUP) dst[i] = padding;
}
