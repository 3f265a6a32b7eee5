// Sums over any set of axes. `kept` walks the outputs and `summed` the terms of each, both in
// packs of PACK neighbouring elements.
//
// A work-group is `rows` x `depth` x `width` lanes: `depth` lanes share the terms of one output.
// Where outputs are too few to fill the device, each work-group takes `share` of the terms and
// leaves partial sums, for a second launch to add up.
//
// FOLD    a pack holds terms of one output, not one term each of several
// BATCH   packs that a lane loads before it adds any
// ALONE   each lane has an output to itself
// SUMMED  the rank of `summed`
//
// The file that includes this one says what the terms are, with TERM_ARRAYS, TERM_SCALARS,
// OPEN_TERMS and LOAD_TERMS(offset), which gives a terms_t.

#define OUTPUTS (FOLD ? 1 : PACK)

KERNEL reduce(ARRAY(result_t, dst), TERM_ARRAYS, WALK(walk_t, kept), WALK(walk_t, summed),
              long outputs, long terms, long share, long divisor,
              int rows, int depth, int width, int tiles TERM_SCALARS) {
    OPEN(result_t, dst);
    OPEN_TERMS;
    OPEN_WALK(walk_t, kept);
    OPEN_WALK(walk_t, summed);
    local wide_t partial[OUTPUTS][GROUP];
    if (ALONE) rows = GROUP, depth = width = 1;

    const uint tile = (uint)GROUP_ID % tiles, part = (uint)GROUP_ID / tiles;
    const int level = (uint)LANE / width % depth, row = (uint)LANE / (width * depth);
    const index_t output = ((index_t)tile * rows + row) * width + (uint)LANE % width;
    const bool active = row < rows && output < outputs;
    const place_t origin = locate(&kept, output);
    const index_t end = active ? min(terms, (part + 1) * share) : 0;

    tally_t sums[OUTPUTS];
    UNROLLED for (int k = 0; k < OUTPUTS; k++) sums[k] = tally_of(0);
    for (index_t term = part * share + level; term < end; term += depth * BATCH) {
        terms_t batch[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++) {
            batch[b].bits = 0;
            if (term + b * depth < end)
                batch[b] = LOAD_TERMS(walk_from(origin, &summed, SUMMED, term + b * depth).src);
        }
        UNROLLED for (int b = 0; b < BATCH; b++)
            UNROLLED for (int k = 0; k < PACK; k++)
                sums[k % OUTPUTS] = tally_add(sums[k % OUTPUTS], widen(ITEM(batch[b], k)));
    }

    UNROLLED for (int k = 0; k < OUTPUTS; k++) partial[k][LANE] = tally_value(sums[k]);
    for (int left = depth; left > 1; left = (left + 1) / 2) {
        SYNC();
        if (active && level < left / 2) {
            const int other = LANE + (left + 1) / 2 * width;
            UNROLLED for (int k = 0; k < OUTPUTS; k++)
                partial[k][LANE] = add(partial[k][LANE], partial[k][other]);
        }
    }

    if (active && level == 0) {
        UNROLLED for (int k = 0; k < OUTPUTS; k++) {
            wide_t sum = partial[k][LANE];
            if (FLOATING && divisor != 1) sum /= (wide_t)divisor;
            dst[(part * outputs + output) * OUTPUTS + k] = narrow(sum);
        }
    }
}
