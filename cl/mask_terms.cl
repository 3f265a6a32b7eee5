// For reduce.cl: the terms are `values` spread over the true positions of a mask, and zeros
// elsewhere. A pack never leaves its chunk.
//
// PARTS  the reals in one value: 2 for complex numbers

typedef PACK_OF(source_t, pack_t) terms_t;

INLINE terms_t load_terms(global const source_t *values, global const uchar *mask,
                          global const long *ends, global const ushort *ranks,
                          const walk_t *walk, long size, long limit, ulong offset) {
    const ulong position = offset / PARTS;
    const int bit = position % CHUNK;
    const uint flags = load_flags(mask, walk, size, position - bit);
    long rank = tile_start(ends, position / TILE) + ranks[position / (2 * CHUNK)];
    if (position & CHUNK) rank += popcount(load_flags(mask, walk, size, position - bit - CHUNK));
    rank += true_before(flags, bit);

    terms_t terms;
    global const source_t *first = values + rank * PARTS + offset % PARTS;
    const int available = clamp(limit - rank, 0L, (long)PACK);
    UNROLLED for (int k = 0; k < PACK; k++) {
        const int taken = true_before(flags >> bit, k / PARTS);
        const bool selected = (flags >> bit >> k / PARTS & 1) && taken < available;
        terms.item[k] = selected ? first[taken * PARTS + k % PARTS] : 0;
    }
    return terms;
}

#define TERM_ARRAYS                                                                   \
    ARRAY(const source_t, values), ARRAY(const uchar, mask), ARRAY(const long, ends), \
    ARRAY(const ushort, ranks)
#define TERM_SCALARS , walk_t walk, long size, long limit
#define OPEN_TERMS \
    OPEN(const source_t, values); OPEN(const uchar, mask); OPEN(const long, ends); \
    OPEN(const ushort, ranks)
#define LOAD_TERMS(offset) load_terms(values, mask, ends, ranks, &walk, size, limit, offset)
