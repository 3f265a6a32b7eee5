// dst = base, then dst[:, keys[e], :] += values[:, order[e], :] for e in order. No two lanes share
// an element of dst, so there are no atomics. A null `base` stands for +0.
//
// A segment is long if it holds two multiples of `spacing`, a power of two. scatter_long.cl takes
// those; here a lane adds up a short one, for one pack of columns. `inner` counts packs.
//
// All arithmetic goes through reduce_op.cl and scatter_op.cl.
//
// SPARSE  as in segments.cl: a constant, or the name of the kernel's argument
// ORDERED whether `order` is null: a constant, or that test
// PACK    the neighbouring columns in a pack_t
// JOBS    the segments that a lane works on side by side...
// BATCH   ...and the terms of each that it loads before it adds any
#include "index/scatter_op.cl"
#include "include/local_staging.cl"
#include "index/segments.cl"

typedef PACK_OF(source_t, pack_t) items_t;

typedef struct {
    index_t target, terms;  // where the result goes, and where the first of all terms lies
    index_t entry, end;     // what is left of the segment
    items_t batch[BATCH];
    wide_t sums[PACK];
} job_t;

INLINE items_t repeated(long bits) {
    const union { long bits; result_t item; } one = {bits};
    items_t items;
    items.bits = (pack_t)0;
    UNROLLED for (int k = 0; k < PACK; k++) SET_ITEM(result_t, items, k, one.item);
    return items;
}

INLINE void load_batches(job_t *jobs, global const position_t *order,
                         SLAB_SPACE const pack_t *values, index_t width) {
    index_t origins[JOBS][BATCH];
    UNROLLED for (int j = 0; j < JOBS; j++)
        UNROLLED for (int b = 0; b < BATCH; b++) {
            const index_t entry = jobs[j].entry + b;
            origins[j][b] = entry >= jobs[j].end ? 0 : ORDERED ? entry : (index_t)order[entry];
        }
    UNROLLED for (int j = 0; j < JOBS; j++)
        UNROLLED for (int b = 0; b < BATCH; b++)
            if (STAGE || jobs[j].entry + b < jobs[j].end)  // a spare local load is cheaper
                jobs[j].batch[b].bits = values[jobs[j].terms + origins[j][b] * width];
}

// Returns whether any job has terms left.
INLINE bool add_batches(job_t *jobs) {
    bool unfinished = false;
    UNROLLED for (int j = 0; j < JOBS; j++) {
        job_t *job = jobs + j;
        UNROLLED for (int b = 0; b < BATCH; b++) {
            if (job->entry + b >= job->end) continue;
            UNROLLED for (int k = 0; k < PACK; k++)
                job->sums[k] = add(job->sums[k], widen(ITEM(job->batch[b], k)));
        }
        job->entry = min(job->entry + BATCH, job->end);
        unfinished |= job->entry < job->end;
    }
    return unfinished;
}

KERNEL scatter_short(ARRAY(const pack_t, base), ARRAY(const pack_t, values), ARRAY(pack_t, dst),
                     ARRAY(const position_t, keys), ARRAY(const position_t, order),
                     ARRAY(const long, segments), long outer, long length,
                     long count, divisor_t slots, divisor_t inner, long spacing,
                     int sparse, long share, long slabs, int divides, long fill) {
    OPEN(const pack_t, base);
    OPEN(const pack_t, values);
    OPEN(pack_t, dst);
    OPEN(const position_t, keys);
    OPEN_OR_NULL(const position_t, order);
    OPEN(const long, segments);
    const index_t width = COLUMNS ? inner.value : 1, slab = count * width;
    const index_t first_slab = GROUP_ID * slabs;
    OPEN_SLABS(pack_t, packs, values, 0);

    const index_t within = spacing - 1;
    const index_t start = GROUP_ID * share, stop = min(outer * slots.value * width, start + share);
    for (index_t first = start + LANE; first < stop; first += GROUP * JOBS) {
        job_t jobs[JOBS];
        UNROLLED for (int j = 0; j < JOBS; j++) {
            index_t slot, column, i = min(first + j * GROUP, stop - 1);
            const index_t row = divide(split_column(i, inner, &column), slots, &slot);
            const segment_t segment = segment_in(segments, slot, SPARSE);
            if (SPARSE) i = (row * (index_t)length + (index_t)keys[slot]) * width + column;
            jobs[j].target = i;
            jobs[j].terms = (row - first_slab) * slab + column;
            jobs[j].entry = segment.begin;
            jobs[j].end = segment.end;
        }

        flag_t adds[JOBS], copies[JOBS];
        items_t starts[JOBS];
        index_t sizes[JOBS];
        UNROLLED for (int j = 0; j < JOBS; j++) {
            const index_t to_multiple = -jobs[j].entry & within;
            const index_t size = sizes[j] = jobs[j].end - jobs[j].entry;
            const bool own = first + j * GROUP < stop && size - to_multiple - 1 <= within;
            adds[j] = own && size > 0;
            copies[j] = own && size == 0 && !SPARSE;
            if (!own) jobs[j].end = 0;
            // Unless it has to, this load does not wait for the segment.
            const bool reads = base_buffer && (SPARSE ? adds[j] : first + j * GROUP < stop);
            starts[j].bits = reads ? base[jobs[j].target] : (pack_t)0;
            if ((EXTREME || DIVIDES) && copies[j]) starts[j] = repeated(fill);
        }
        load_batches(jobs, order, packs, width);
        // Only now, so that the terms do not wait for `base` to arrive.
        UNROLLED for (int j = 0; j < JOBS; j++) {
            if (copies[j]) dst[jobs[j].target] = starts[j].bits;
            UNROLLED for (int k = 0; k < PACK; k++)
                jobs[j].sums[k] = open_sum(ITEM(starts[j], k));
        }
        while (add_batches(jobs)) load_batches(jobs, order, packs, width);

        UNROLLED for (int j = 0; j < JOBS; j++) {
            items_t results;
            results.bits = (pack_t)0;
            UNROLLED for (int k = 0; k < PACK; k++)
                SET_ITEM(result_t, results, k, close_sum(jobs[j].sums[k], DIVIDES, sizes[j]));
            if (adds[j]) dst[jobs[j].target] = results.bits;
        }
    }
}
