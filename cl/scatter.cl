// dst = base, then dst[:, keys[e], :] += values[:, order[e], :] for e in order. No two lanes share
// an element of dst, so there are no atomics. A null `base` stands for +0.
//
// A segment is long if it holds two multiples of `spacing`, a power of two.
//
// PACK  neighbouring columns that a lane of scatter_short takes, as a pack_t

#define BATCH 4

typedef PACK_OF(source_t, pack_t) items_t;

// A lane adds up one segment for one pack of columns. `inner` counts packs.
KERNEL scatter_short(ARRAY(const pack_t, base), ARRAY(const pack_t, values), ARRAY(pack_t, dst),
                     ARRAY(const position_t, keys), ARRAY(const position_t, order),
                     ARRAY(const position_t, bounds), long outer, long length, long count,
                     divisor_t slots, divisor_t inner, long spacing, long sparse,
                     long share, long slabs, local uint4 *stage) {
    OPEN(const pack_t, base);
    OPEN(const pack_t, values);
    OPEN(pack_t, dst);
    OPEN(const position_t, keys);
    OPEN(const position_t, order);
    OPEN(const position_t, bounds);
    const long slab = count * inner.value, first_slab = GROUP_ID * slabs;
#if STAGED
    stage_slabs(values + first_slab * slab, min(slabs, outer - first_slab) * slab * sizeof(pack_t),
                stage, 0);
    local const pack_t *packs = (local const pack_t *)stage;
#else
    global const pack_t *packs = values;
#endif

    const long last = min(outer * slots.value * inner.value, (GROUP_ID + 1) * share);
    for (long i = GROUP_ID * share + LANE; i < last; i += GROUP) {
        long slot, column;
        const long row = divide(divide(i, inner, &column), slots, &slot);
        const long begin = sparse ? slot : bounds[slot], end = bounds[slot + !sparse];
        if ((sparse && end == 0) || ((begin + spacing - 1) & -spacing) + spacing < end) continue;
        const long target = sparse ? (row * length + keys[slot]) * inner.value + column : i;
        SLAB_SPACE const pack_t *terms = packs + (row - first_slab) * slab + column;

        items_t items;
        items.bits = base_buffer ? base[target] : (pack_t)0;
        tally_t sums[PACK];
        for (long entry = begin; entry < end; entry += BATCH) {
            const int size = min((long)BATCH, end - entry);
            position_t origins[BATCH];
            items_t batch[BATCH];
            UNROLLED for (int b = 0; b < BATCH; b++)
                if (b < size) origins[b] = order[entry + b];
            UNROLLED for (int b = 0; b < BATCH; b++)
                if (b < size) batch[b].bits = terms[origins[b] * inner.value];
            // Only now, so that the terms do not wait for `base` to arrive.
            if (entry == begin) {
                UNROLLED for (int k = 0; k < PACK; k++) sums[k] = tally_of(widen(items.item[k]));
            }
            UNROLLED for (int b = 0; b < BATCH; b++) {
                if (b >= size) break;
                UNROLLED for (int k = 0; k < PACK; k++)
                    sums[k] = tally_add(sums[k], widen(batch[b].item[k]));
            }
        }
        if (begin < end) {
            UNROLLED for (int k = 0; k < PACK; k++) items.item[k] = narrow(tally_value(sums[k]));
        }
        dst[target] = items.bits;
    }
}

#define FETCH 8

// A work-group adds up one long segment for `width` of the outer * inner columns. The additions of
// a column are serial, so one lane makes them, from local memory that all the lanes fill.
// There is a work-group for each multiple of `spacing`; that of a long segment's first one works.
KERNEL scatter_long(ARRAY(const source_t, base), ARRAY(const source_t, values),
                    ARRAY(result_t, dst), ARRAY(const position_t, keys),
                    ARRAY(const position_t, order), long outer, long length, long count,
                    long inner, long spacing, int width, int tiles) {
    OPEN(const source_t, base);
    OPEN(const source_t, values);
    OPEN(result_t, dst);
    OPEN(const position_t, keys);
    OPEN(const position_t, order);
    local wide_t stage[GROUP * FETCH];

    const long sample = (uint)GROUP_ID / tiles * spacing, key = keys[sample];
    if (keys[sample + spacing] != key || (sample && keys[sample - spacing] == key)) return;
    const long begin = first_at_least(keys, max(sample - spacing, 0L), sample, key);
    const long end = segment_end(keys, count, sample + spacing);

    const int depth = GROUP / width, level = LANE / width;
    const long track = (long)((uint)GROUP_ID % tiles) * width + LANE % width;
    const bool active = track < outer * inner, adds = active && level == 0;
    const long row = track / inner, column = track - row * inner;
    const long target = (row * length + key) * inner + column;
    global const source_t *terms = values + row * count * inner + column;
    tally_t sum = tally_of(adds && base_buffer ? widen(base[target]) : 0);

    // Three rounds are under way at once: one's order, another's values, and a third's additions.
    const int round = depth * FETCH;
    position_t origins[FETCH] = {0};
    source_t batch[FETCH] = {0};
    for (long entry = begin - 2 * round; entry < end; entry += round) {
        UNROLLED for (int k = 0; k < FETCH; k++) {
            const long own = entry + k * depth + level;
            stage[k * GROUP + LANE] = own < end ? widen(batch[k]) : NEUTRAL;
        }
        UNROLLED for (int k = 0; k < FETCH; k++) {
            const long own = entry + k * depth + level;
            if (active) batch[k] = terms[origins[k] * inner];
            origins[k] = order[min(own + 2 * round, end - 1)];
        }
        SYNC();
        for (int first = 0; first < (adds && entry >= begin ? round : 0); first += FETCH) {
            UNROLLED for (int k = 0; k < FETCH; k++)
                sum = tally_add(sum, stage[(first + k) * width + LANE]);
        }
        SYNC();
    }
    if (adds) dst[target] = narrow(tally_value(sum));
}
