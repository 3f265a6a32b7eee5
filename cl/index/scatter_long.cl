// The long segments of scatter.cl, each of which takes whole work-groups.
#include "index/long_sum.cl"

// A task is one multiple of `spacing` and one of the `tiles` of `width` among the outer * inner
// columns. Only the tasks of a long segment's first multiple have work to do. Either `keys` or
// `bounds` may be null.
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
    SHARED stage_t stage;
    SHARED index_t found[3][GROUP];  // the key, the beginning and the end of each task's segment

    const long groups = get_num_groups(0);
    for (long first = GROUP_ID; first < tasks; first += groups * GROUP) {
        // Most tasks are idle, and a search is slow, so each lane looks into one.
        index_t tile;
        const long sample = divide(min(first + LANE * groups, tasks - 1), tiles, &tile) * spacing;
        const long low = max(sample - spacing, 0L), next = sample + spacing;
        const long key = keys_buffer ? keys[sample] : segment_holding(bounds, length, sample);
        long begin = 0, end = 0;
        if (bounds_buffer) {
            begin = bounds[key], end = bounds[key + 1];
        } else if (keys[next] == key && (sample == 0 || keys[low] != key)) {
            begin = first_at_least(keys, low, sample, key), end = segment_end(keys, count, next);
        }
        found[0][LANE] = key, found[1][LANE] = begin;
        found[2][LANE] = (end > next) & (begin > sample - spacing) ? end : 0;
        SYNC();
        for (int i = 0; i < GROUP && first + i * groups < tasks; i++) {
            if (!found[2][i]) continue;
            divide(first + i * groups, tiles, &tile);
            const index_t track = tile * width + LANE % width, row = track / (index_t)inner;
            const long column = track - row * inner;
            const long target = (row * length + found[0][i]) * inner + column;
            const long start = min((long)row, outer - 1) * count * inner + column;
            const bool adds = row < (index_t)outer && LANE < width;
            wide_t sum = open_sum(adds && base_buffer ? base[target] : 0);
            const index_t from = found[1][i], to = found[2][i];
            sum = add_segment(sum, values + start, inner, order, from, to, width, &stage);
            if (adds) dst[target] = close_sum(sum, DIVIDES, to - from);
            SYNC();  // PoCL 7 loses the store unless one ends the loop's body
        }
        SYNC();
    }
}
