// A stage of a sum, in the order of docs/numerics.md. `kept` walks the outputs and `summed` the
// terms of each, both in packs of PACK neighbouring elements.
//
// The packs are dealt out in turn to `interleaved` chains, until those have `links` each. A
// work-group is `rows` x `depth` x `width` lanes, of which `depth` add neighbouring chains of one
// output, pairwise. If there are more, it leaves partial sums: chains of one link, for a later
// launch.
//
// FOLD    a pack holds a term each of several chains, and not of several outputs
// CHAINS  the neighbouring chains of packs that a lane has: a power of two
// BATCH   the links of those that it loads before it adds any
// ALONE   each lane has an output to itself
// SUMMED  the rank of `summed`
//
// The file that includes this one says what the terms are, with TERM_ARRAYS, TERM_SCALARS,
// OPEN_TERMS and LOAD_TERMS(offset), which gives a terms_t, whose TERM(terms, k) is a source_t.

#define OUTPUTS (FOLD ? 1 : PACK)

KERNEL reduce(ARRAY(result_t, dst), TERM_ARRAYS, WALK(walk_t, kept), WALK(walk_t, summed),
              long outputs, long terms, long divisor, long dst_step, int interleaved, int links,
              int rows, int depth, int width, int tiles TERM_SCALARS) {
    OPEN(result_t, dst);
    OPEN_TERMS;
    OPEN_WALK(walk_t, kept);
    OPEN_WALK(walk_t, summed);
    SHARED wide_t partial[OUTPUTS][ALONE ? 1 : GROUP];
    if (ALONE) rows = GROUP, depth = width = 1;

    const uint tile = (uint)GROUP_ID % tiles, part = (uint)GROUP_ID / tiles;
    const int level = (uint)LANE / width & (depth - 1), row = (uint)LANE / (width * depth);
    const index_t output = ((index_t)tile * rows + row) * width + (uint)LANE % width;
    const bool active = row < rows && output < outputs;
    const place_t origin = locate(&kept, output);
    const long chain = ((long)part * depth + level) * CHAINS, dealt = chain & (interleaved - 1);
    const long first = (chain - dealt) * links + dealt;
    const int left = active ? clamp(terms - first, 0L, (long)max(interleaved * links, CHAINS)) : 0;

    wide_t sums[CHAINS * PACK];
    UNROLLED for (int k = 0; k < CHAINS * PACK; k++) sums[k] = ZERO;
    ROLLED for (int done = 0; done < min(left, interleaved * links); done += interleaved * BATCH) {
        terms_t batch[BATCH * CHAINS];
        UNROLLED for (int i = 0; i < BATCH * CHAINS; i++) {
            const int term = done + i / CHAINS * interleaved + i % CHAINS;
            batch[i] = no_terms();
            if (term < left)
                batch[i] = LOAD_TERMS(walk_from(origin, &summed, SUMMED, first + term).src);
        }
        UNROLLED for (int i = 0; i < BATCH * CHAINS * PACK; i++) {
            const int k = i % (CHAINS * PACK);
            const int term = done + i / PACK / CHAINS * interleaved + i / PACK % CHAINS;
            if (!EXTREME || term < left)  // only a sum can take zeros for missing terms
                sums[k] = add(sums[k], widen(TERM(batch[i / PACK], i % PACK)));
        }
    }
    UNROLLED for (int span = OUTPUTS; span < CHAINS * PACK; span *= 2)
        UNROLLED for (int k = 0; k < CHAINS * PACK; k++)
            if (k % (2 * span) < OUTPUTS) sums[k] = add(sums[k], sums[k + span]);

    for (int span = 1; span < depth; span *= 2) {
        if ((level & (2 * span - 1)) == span)
            UNROLLED for (int k = 0; k < OUTPUTS; k++) partial[k][LANE] = sums[k];
        SYNC();
        if (active && (level & (2 * span - 1)) == 0)
            UNROLLED for (int k = 0; k < OUTPUTS; k++)
                sums[k] = add(sums[k], partial[k][LANE + span * width]);
    }

    if (active && level == 0) {
        dst += part * outputs * OUTPUTS + origin.dst;
        UNROLLED for (int k = 0; k < OUTPUTS; k++)
            dst[k * dst_step] = narrow(mean_of(sums[k], divisor));
    }
}
