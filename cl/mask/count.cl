// Counts the true positions of a mask: those of each tile, and then their running sum.
#include "mask/block_rank.cl"

// A work-group counts a tile, into `counts` or for the only one into `end`. It also leaves each
// chunk's flags in `packed`, and in `ranks` the true positions in the tile before every few chunks.
// Any of these may be null.
KERNEL count_tiles(ARRAY(const uchar, mask), ARRAY(ushort, counts), ARRAY(long, end),
                   ARRAY(uint, packed), ARRAY(ushort, ranks), WALK(walk_t, walk), long size) {
    OPEN_WALK(walk_t, walk);
    OPEN(const uchar, mask);
    OPEN(ushort, counts);
    OPEN(long, end);
    OPEN(uint, packed);
    OPEN(ushort, ranks);
    SHARED chunk_t chunks[CHUNKS];
    SHARED uint scratch[COUNT_SCRATCH];
    const uint count = rank_tile(mask, &walk, size, TILE, chunks, scratch);
    if (LANE == 0 && counts_buffer) counts[GROUP_ID] = count;
    if (LANE == 0 && end_buffer) *end = count;

    const uint spacing = RANK_SPACING(PACKED || packed_buffer);
    OWN_UNROLLED for (int b = 0; b < OWN_CHUNKS; b++) {
        const index_t position = GROUP_ID * TILE + (b * GROUP + LANE) * CHUNK;
        if (position >= size) break;
        const chunk_t chunk = chunks[b * GROUP + LANE];
        if (packed_buffer) packed[position / CHUNK] = chunk.flags;
        if (ranks_buffer && !(position & (spacing - 1)))
            ranks[position >> (31 - clz(spacing))] = chunk.before;
    }
}

// For a mask that is broadcast along long rows: a lane counts a tile, a row at a time.
KERNEL count_rows(ARRAY(const uchar, mask), ARRAY(ushort, counts), WALK(walk_t, walk), long size) {
    OPEN_WALK(walk_t, walk);
    OPEN(const uchar, mask);
    OPEN(ushort, counts);
    const index_t tile = GROUP_ID * GROUP + LANE, end = min((index_t)size, (tile + 1) * TILE);
    uint count = 0;
    for (index_t position = tile * TILE, taken; position < end; position += taken) {
        const place_t place = locate(&walk, position);
        taken = min(end - position, (index_t)walk.axis[0].length.value - place.column);
        count += mask[place.src] ? taken : 0;
    }
    if (tile * TILE < end) counts[tile] = count;
}

#define BATCH 8  // counts in a vector

// The running sum of the tiles' counts, in one launch: there are few work-groups, and each adds up
// all that lies before its own `share`, a multiple of GROUP * BATCH.
KERNEL find_ends(ARRAY(const ushort, counts), ARRAY(long, ends), long tiles, long share) {
    OPEN(const ushort, counts);
    OPEN(long, ends);
    SHARED long sums[GROUP];
    SHARED uint scratch[COUNT_SCRATCH];
    const index_t start = GROUP_ID * share, stop = min(tiles, start + share);

    long sum = 0;
    _Pragma("unroll 8") for (index_t i = LANE; i < start / BATCH; i += GROUP) {
        const uint4 pairs = ((global const uint4 *)counts)[i];
        const uint halves = pairs.x + pairs.y + pairs.z + pairs.w;  // neither overflows
        sum += (halves & 0xFFFF) + (halves >> 16);
    }
    sums[LANE] = sum;
    for (int left = GROUP / 2; left > 0; left /= 2) {
        SYNC();
        if (LANE < left) sums[LANE] += sums[LANE + left];
    }
    SYNC();

    long before = sums[0];
    for (index_t origin = start; origin < stop; origin += GROUP * BATCH) {
        const index_t first = origin + LANE * BATCH;
        uint running[BATCH], own = 0, total;
        UNROLLED for (int b = 0; b < BATCH; b++)
            running[b] = own += first + b < stop ? counts[first + b] : 0;
        const long base = before + count_before(own, scratch, &total);
        UNROLLED for (int b = 0; b < BATCH; b++)
            if (first + b < stop) ends[first + b] = base + running[b];
        before += total;
        SYNC();
    }
}
