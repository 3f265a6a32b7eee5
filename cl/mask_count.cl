// Counting the true positions of a mask.

// A work-group counts a tile. It also leaves each chunk's flags in `packed`, and in `ranks` the
// true positions in the tile before every few chunks, unless those are null.
KERNEL count_tiles(ARRAY(const uchar, mask), ARRAY(long, counts), ARRAY(uint, packed),
                   ARRAY(ushort, ranks), walk_t walk, long size) {
    OPEN(const uchar, mask);
    OPEN(long, counts);
    OPEN(uint, packed);
    OPEN(ushort, ranks);
    local uint scratch[COUNT_SCRATCH];
    uint count = 0;
    for (int done = 0; done < TILE; done += SPAN) {
        const index_t position = GROUP_ID * TILE + done + LANE * CHUNK;
        const uint flags = load_flags(mask, &walk, size, position);
        if (packed_buffer && position < size) packed[position / CHUNK] = flags;
        uint total;
        const uint rank = count + count_before(popcount(flags), scratch, &total);
        const uint spacing = RANK_SPACING(PACKED || packed_buffer);
        if (ranks_buffer && position < size && !(position & (spacing - 1)))
            ranks[position >> (31 - clz(spacing))] = rank;
        count += total;
        if (SPAN < TILE) SYNC();
    }
    if (LANE == 0) counts[GROUP_ID] = count;
}

#define BATCH 8

// The running sum of the tiles' counts, in one launch: there are few work-groups, and each adds up
// all that lies before its own `share`, a multiple of GROUP * BATCH.
KERNEL find_ends(ARRAY(const long, counts), ARRAY(long, ends), long tiles, long share) {
    OPEN(const long, counts);
    OPEN(long, ends);
    local long sums[GROUP];
    local uint scratch[COUNT_SCRATCH];
    const index_t start = GROUP_ID * share, stop = min(tiles, start + share);

    long sum = 0;
    for (index_t first = LANE; first < start; first += GROUP * BATCH)
        UNROLLED for (int b = 0; b < BATCH; b++) sum += counts[first + b * GROUP];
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
