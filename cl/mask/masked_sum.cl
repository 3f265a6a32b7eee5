// The gradient of a broadcast selection: sum_kernel.cl, whose terms are `values` spread over the
// true positions of a mask, and zeros elsewhere. A pack never leaves its chunk.
//
// PARTS  the reals in one value: 2 for complex numbers
#include "reduce/terms.cl"
#include "mask/mask_bits.cl"

INLINE terms_t load_terms(global const source_t *values, global const uchar *mask,
                          global const long *ends, global const ushort *ranks,
                          const walk_t *walk, index_t size, index_t limit, index_t offset) {
    const index_t position = offset >> (PARTS - 1), ranked = position & -RANK_SPACING(PACKED);
    const uint bit = position & (CHUNK - 1), flags = load_flags(mask, walk, size, position - bit);
    index_t rank = tile_start(ends, position / TILE) + ranks[ranked / RANK_SPACING(PACKED)];
    UNROLLED for (int done = 0; done < RANK_SPACING(PACKED) - CHUNK; done += CHUNK)
        rank += popcount(load_flags(mask, walk, position - bit, ranked + done));
    rank += true_before(flags, bit);

    terms_t terms;
    terms.bits = (pack_t)0;
    index_t next = rank * PARTS + (offset & (PARTS - 1));
    UNROLLED for (int k = 0; k < PACK; k++) {
        const bool selected = flags >> bit >> k / PARTS & 1;
        SET_ITEM(source_t, terms, k, selected && next < limit * PARTS ? values[next] : 0);
        next += selected;
    }
    return terms;
}

#define TERM_ARRAYS                                                                   \
    ARRAY(const source_t, values), ARRAY(const uchar, mask), ARRAY(const long, ends), \
    ARRAY(const ushort, ranks)
#define TERM_SCALARS , WALK(walk_t, walk), long size, long limit
#define OPEN_TERMS \
    OPEN(const source_t, values); OPEN(const uchar, mask); OPEN(const long, ends); \
    OPEN(const ushort, ranks); OPEN_WALK(walk_t, walk)
#define LOAD_TERMS(offset) load_terms(values, mask, ends, ranks, &walk, size, limit, offset)

#include "reduce/sum_kernel.cl"
