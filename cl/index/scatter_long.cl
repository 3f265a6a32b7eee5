// The long segments of scatter.cl. The additions of a column are serial, so one lane makes them,
// from local memory that all the lanes of its work-group fill.
#include "index/scatter_op.cl"
#include "index/segments.cl"

#define FETCH 8

// Adds the entries [begin, end) to `sum`, in the first `width` lanes. A lane's terms lie `inner`
// apart from `terms`, which is null if it has no column.
INLINE wide_t add_segment(wide_t sum, global const source_t *terms, long inner,
                           global const position_t *order, long begin, long end, int width,
                           local wide_t *stage) {
    const int depth = GROUP / width, level = LANE / width, round = depth * FETCH;
    position_t origins[FETCH] = {0};
    source_t batch[FETCH] = {0};
    // Three rounds are under way at once: one's order, another's values, and a third's additions.
    for (long entry = begin - 2 * round; entry < end; entry += round) {
        UNROLLED for (int k = 0; k < FETCH; k++) {
            const long own = entry + k * depth + level;
            stage[k * GROUP + LANE] = own < end ? widen(batch[k]) : NEUTRAL;
        }
        UNROLLED for (int k = 0; k < FETCH; k++) {
            const long own = entry + k * depth + level;
            if (terms) batch[k] = terms[origins[k] * inner];
            origins[k] = ORIGIN(order, min(own + 2 * round, end - 1));
        }
        SYNC();
        const int ready = level == 0 && entry >= begin ? min((long)round, end - entry) : 0;
        for (int first = 0; first < ready; first += FETCH) {
            UNROLLED for (int k = 0; k < FETCH; k++)
                sum = add(sum, stage[(first + k) * width + LANE]);
        }
        SYNC();
    }
    return sum;
}

// A task is one multiple of `spacing` and one of the `tiles` of `width` among the outer * inner
// columns. Only the tasks of a long segment's first multiple have work to do. It finds them by
// `keys`, or if those are null by `bounds`.
KERNEL scatter_long(ARRAY(const source_t, base), ARRAY(const source_t, values),
                    ARRAY(result_t, dst), ARRAY(const position_t, keys),
                    ARRAY(const position_t, order), ARRAY(const long, bounds), long outer,
                    long length, long count, long inner, long spacing, long tasks,
                    divisor_t tiles, int width, int divides) {
    OPEN(const source_t, base);
    OPEN(const source_t, values);
    OPEN(result_t, dst);
    OPEN(const position_t, keys);
    OPEN_OR_NULL(const position_t, order);
    OPEN(const long, bounds);
    SHARED wide_t stage[GROUP * FETCH];
    SHARED int has_work[GROUP];

    const long groups = get_num_groups(0);
    for (long first = GROUP_ID; first < tasks; first += groups * GROUP) {
        // Most tasks are idle, so each lane looks at one.
        long tile, sample = divide(min(first + LANE * groups, tasks - 1), tiles, &tile) * spacing;
        if (!keys_buffer) {
            const segment_t own =
                segment_in(bounds, segment_holding(bounds, length, sample), false);
            has_work[LANE] = (own.end > sample + spacing) & (own.begin > sample - spacing);
        } else {
            const position_t here = keys[sample], before = keys[max(sample - spacing, 0L)];
            has_work[LANE] = (keys[sample + spacing] == here) & (sample == 0 || before != here);
        }
        SYNC();
        for (int i = 0; i < GROUP && first + i * groups < tasks; i++) {
            if (!has_work[i]) continue;
            sample = divide(first + i * groups, tiles, &tile) * spacing;
            const long key = !keys_buffer ? segment_holding(bounds, length, sample) : keys[sample];
            const long track = tile * width + LANE % width;
            const long low = max(sample - spacing, 0L), next = sample + spacing;
            const long begin = !keys_buffer ? bounds[key] : first_at_least(keys, low, sample, key);
            const long end = !keys_buffer ? bounds[key + 1] : segment_end(keys, count, next);
            const long row = track / inner, column = track - row * inner;
            const long target = (row * length + key) * inner + column;
            global const source_t *terms = row < outer ? values + row * count * inner + column : 0;
            const bool adds = terms && LANE < width;
            wide_t sum = open_sum(adds && base_buffer ? base[target] : 0);
            sum = add_segment(sum, terms, inner, order, begin, end, width, stage);
            if (adds) dst[target] = close_sum(sum, DIVIDES, end - begin);
            SYNC();  // PoCL 7 loses the store unless one ends the loop's body
        }
        SYNC();
    }
}
