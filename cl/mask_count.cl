// Counting the true positions of a mask.

// Each of a work-group's BATCH tiles gets its number of true positions.
KERNEL count_tiles(ARRAY(const uchar, mask), ARRAY(long, counts), walk_t walk, long size) {
    OPEN(const uchar, mask);
    OPEN(long, counts);
    local uint totals[BATCH];
    for (int b = LANE; b < BATCH; b += GROUP) totals[b] = 0;

    const long first = GROUP_ID * BATCH;
    uint own[BATCH];
    UNROLLED for (int b = 0; b < BATCH; b++) {
        own[b] = 0;
        for (int done = 0; done < TILE; done += GROUP * CHUNK) {
            const long position = (first + b) * TILE + done + LANE * CHUNK;
            own[b] += popcount(load_flags(mask, &walk, size, position));
        }
    }
    SYNC();
    UNROLLED for (int b = 0; b < BATCH; b++)
        if (own[b]) atomic_add(totals + b, own[b]);
    SYNC();
    for (int b = LANE; b < BATCH && (first + b) * TILE < size; b += GROUP)
        counts[first + b] = totals[b];
}

// For mask_terms.cl: the true positions in its tile before each pair of chunks.
KERNEL rank_pairs(ARRAY(const uchar, mask), ARRAY(ushort, ranks), walk_t walk, long size) {
    OPEN(const uchar, mask);
    OPEN(ushort, ranks);
    local uint scratch[COUNT_SCRATCH];
    uint before = 0;
    for (int done = 0; done < TILE; done += GROUP * CHUNK) {
        const long position = GROUP_ID * TILE + done + LANE * CHUNK;
        uint total;
        const uint flags = load_flags(mask, &walk, size, position);
        const uint rank = before + count_before(popcount(flags), scratch, &total);
        if (position < size && position % (2 * CHUNK) == 0) ranks[position / (2 * CHUNK)] = rank;
        before += total;
        SYNC();
    }
}
