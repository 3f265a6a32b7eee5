// Moving items between the true positions of a mask and a list of `limit` items.
//
// A work-group takes a tile. Each lane ranks one chunk, then the lanes turn to neighbouring
// positions, so that the list and the array are both accessed in the order of memory.
//
// PACK   the positions that `spread` writes at once, as a pack_t
// BATCH  the accesses that a lane has in flight

#define SPAN (GROUP * CHUNK)

typedef PACK_OF(item_t, pack_t) items_t;

// Leaves in `chunks` each chunk's flags, and above them the true positions in the chunks before.
// Returns the number in the whole span.
INLINE uint rank_chunks(uint flags, local uint *chunks, local uint *scratch) {
    uint total;
    chunks[LANE] = count_before(popcount(flags), scratch, &total) << CHUNK | flags;
    SYNC();
    return total;
}

// The rank of a position within its span, or SPAN if it is false.
INLINE int rank_in(uint chunk, int bit) {
    return chunk >> bit & 1 ? (chunk >> CHUNK) + true_before(chunk, bit) : SPAN;
}

KERNEL spread(ARRAY(const item_t, values), ARRAY(item_t, dst), ARRAY(const uchar, mask),
              ARRAY(const long, ends), walk_t walk, long size, long limit) {
    OPEN(const item_t, values);
    OPEN(item_t, dst);
    OPEN(const uchar, mask);
    OPEN(const long, ends);
    local uint chunks[GROUP], scratch[COUNT_SCRATCH];

    long start = tile_start(ends, GROUP_ID);
    for (int done = 0; done < TILE; done += SPAN) {
        const long origin = GROUP_ID * TILE + done;
        const uint flags = load_flags(mask, &walk, size, origin + LANE * CHUNK);
        const uint total = rank_chunks(flags, chunks, scratch);
        const int available = clamp(limit - start, 0L, (long)SPAN);
        const int covered = clamp(size - origin, 0L, (long)SPAN);

        ROLLED for (int first = 0; first < CHUNK / PACK; first += BATCH) {
            items_t batch[BATCH];
            UNROLLED for (int b = 0; b < BATCH; b++) {
                const uint i = ((first + b) * GROUP + LANE) * PACK, chunk = chunks[i / CHUNK];
                UNROLLED for (int k = 0; k < PACK; k++) {
                    const int rank = rank_in(chunk, i % CHUNK + k);
                    batch[b].item[k] = rank < available ? values[start + rank] : (item_t)0;
                }
            }
            UNROLLED for (int b = 0; b < BATCH; b++) {
                const int i = ((first + b) * GROUP + LANE) * PACK;
                if (i + PACK <= covered) {
                    *(global pack_t *)(dst + origin + i) = batch[b].bits;
                } else {
                    UNROLLED for (int k = 0; k < PACK - 1; k++)
                        if (i + k < covered) dst[origin + i + k] = batch[b].item[k];
                }
            }
        }
        start += total;
    }
}

// `src` is broadcast as `src_walk` says. What the selection leaves of `dst` gets `padding`, for
// which there may be more work-groups than tiles.
KERNEL compress(ARRAY(const item_t, src), ARRAY(item_t, dst), ARRAY(const uchar, mask),
                ARRAY(const long, ends), walk_t walk, long size, long limit,
                walk_t src_walk, item_t padding) {
    OPEN(const item_t, src);
    OPEN(item_t, dst);
    OPEN(const uchar, mask);
    OPEN(const long, ends);
    local uint chunks[GROUP], scratch[COUNT_SCRATCH];

    const long tiles = ceil_div(size, TILE), padded = ends[tiles - 1] + GROUP_ID * TILE;
    for (long i = padded + LANE; i < min(limit, padded + TILE); i += GROUP) dst[i] = padding;

    long start = tile_start(ends, min(GROUP_ID, tiles));
    for (int done = 0; done < TILE; done += SPAN) {
        const long origin = GROUP_ID * TILE + done;
        const uint flags = load_flags(mask, &walk, size, origin + LANE * CHUNK);
        const uint total = rank_chunks(flags, chunks, scratch);
        const int available = clamp(limit - start, 0L, (long)SPAN);

        ROLLED for (int first = 0; first < CHUNK; first += BATCH) {
            item_t batch[BATCH];
            int ranks[BATCH];
            UNROLLED for (int b = 0; b < BATCH; b++) {
                const uint i = (first + b) * GROUP + LANE;
                ranks[b] = rank_in(chunks[i / CHUNK], i % CHUNK);
                if (ranks[b] < available) batch[b] = src[locate(&src_walk, origin + i).src];
            }
            UNROLLED for (int b = 0; b < BATCH; b++)
                if (ranks[b] < available) dst[start + ranks[b]] = batch[b];
        }
        start += total;
    }
}
