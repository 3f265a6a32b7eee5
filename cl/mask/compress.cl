// Moving items between the true positions of a mask and a list of `limit` items.
//
// A work-group takes a tile. Once that is ranked, the lanes turn to neighbouring positions, so
// that the list and the array are both accessed in the order of memory.
//
// PACK   the positions that `spread` writes at once, as a pack_t
// BATCH  the accesses that a lane has in flight
#include "mask/block_rank.cl"

typedef PACK_OF(item_t, pack_t) items_t;

KERNEL spread(ARRAY(const item_t, values), ARRAY(item_t, dst), ARRAY(const uchar, mask),
              ARRAY(const long, ends), WALK(walk_t, walk), long size, long limit) {
    OPEN_WALK(walk_t, walk);
    OPEN(const item_t, values);
    OPEN(item_t, dst);
    OPEN(const uchar, mask);
    OPEN(const long, ends);
    SHARED chunk_t chunks[CHUNKS];
    SHARED uint scratch[COUNT_SCRATCH];

    const index_t origin = GROUP_ID * TILE, start = tile_start(ends, GROUP_ID);
    rank_tile(mask, &walk, size, limit - start, chunks, scratch);
    const uint covered = min(size - origin, (long)TILE);
    values += start;
    dst += origin;

    ROLLED for (int first = 0; first < TILE / PACK / GROUP; first += BATCH) {
        items_t batch[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++) {
            const uint i = ((first + b) * GROUP + LANE) * PACK, bit = i % CHUNK;
            const chunk_t chunk = chunks[i / CHUNK];
            global const item_t *next = values + chunk.before + true_before(chunk.flags, bit);
            batch[b].bits = 0;
            UNROLLED for (int k = 0; k < PACK; k++) {
                const bool selected = chunk.flags >> bit >> k & 1;
                SET_ITEM(item_t, batch[b], k, selected ? *next : (item_t)0);
                next += selected;
            }
        }
        UNROLLED for (int b = 0; b < BATCH; b++) {
            const uint i = ((first + b) * GROUP + LANE) * PACK;
            if (i + PACK <= covered) {
                *(global pack_t *)(dst + i) = batch[b].bits;
            } else if (i < covered) {
                UNROLLED for (int k = 0; k < PACK - 1; k++)
                    if (i + k < covered) dst[i + k] = ITEM(batch[b], k);
            }
        }
    }
}

// `src` is broadcast as `src_walk` says. What the selection leaves of `dst` gets `padding`, for
// which there may be more work-groups than tiles.
KERNEL compress(ARRAY(const item_t, src), ARRAY(item_t, dst), ARRAY(const uchar, mask),
                ARRAY(const long, ends), WALK(walk_t, walk), long size, WALK(walk_t, src_walk),
                long limit, item_t padding) {
    OPEN_WALK(walk_t, walk);
    OPEN_WALK(walk_t, src_walk);
    OPEN(const item_t, src);
    OPEN(item_t, dst);
    OPEN(const uchar, mask);
    OPEN(const long, ends);
    SHARED chunk_t chunks[CHUNKS];
    SHARED uint scratch[COUNT_SCRATCH];

    const index_t tiles = ceil_div(size, TILE), start = tile_start(ends, min(GROUP_ID, tiles));
    rank_tile(mask, &walk, size, limit - start, chunks, scratch);

    ROLLED for (int first = 0; first < TILE / GROUP; first += BATCH) {
        item_t batch[BATCH];
        int ranks[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++) {
            const uint i = (first + b) * GROUP + LANE, bit = i % CHUNK;
            const chunk_t chunk = chunks[i / CHUNK];
            ranks[b] = chunk.flags >> bit & 1 ? chunk.before + true_before(chunk.flags, bit) : -1;
            batch[b] = ranks[b] < 0 ? padding : src[locate(&src_walk, GROUP_ID * TILE + i).src];
        }
        UNROLLED for (int b = 0; b < BATCH; b++)
            if (ranks[b] >= 0) dst[start + ranks[b]] = batch[b];
    }

    const long padded = ends[tiles - 1] + GROUP_ID * TILE;
    for (long i = padded + LANE; i < min(limit, padded + TILE); i += GROUP) dst[i] = padding;
}
