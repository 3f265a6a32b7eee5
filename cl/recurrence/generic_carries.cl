// Between two passes of generic_scan.cl: from the maps of blocks to the states between them.
// They are those of the LAST_SCAN.
#define EARLIEST_SCAN LAST_SCAN
#include "recurrence/scans.cl"

#define RULE rule_of(LAST_SCAN)
#define BATCH 8  // steps that are loaded at once

// Only a run of a block that cannot be trusted is read here.
typedef struct { const number_t *factors, *terms; long count; } run_t;

INLINE number_t factor_at(int rule, run_t run, int k) { return run.factors[k]; }
INLINE number_t term_at(int rule, run_t run, int k) { return run.terms[k]; }

#include "recurrence/one_run.cl"

INLINE long size_of_level(int level) {
    return level < 0 ? STEPS_OF_A_RUN : 1L << shift_of_level(level);
}

// A lane has the boundary `at` of a segment, if one lies in its stretch of the axis.
typedef struct { site_t site; long start, end, at; } boundary_t;

INLINE bool find_boundary(const inputs_t *in, bounds_t bounds, int level, boundary_t *own) {
    const long size = size_of_level(level);
    const index_t id = get_global_id(0), count = (in->extent.length - 1) >> shift_of_level(level);
    const index_t track = id / count, inner = in->extent.inner;
    const long before = (id % count + 1) * size - 1;
    own->site = NEW(site_t){track / inner, track % inner};
    own->start = 0, own->end = in->extent.length;
    if (bounds.offsets) {
        own->site.segment = segments_before(bounds, before + 1, false) - 1;
        own->start = bound(bounds, own->site.segment), own->end =
            bound(bounds, own->site.segment + 1);
    }
    own->at = own->start + ((before - own->start) & -size) + size;
    return track / inner < in->extent.outer && own->at < own->end;
}

// The boundary of a level that the scan crosses after `at`.
INLINE long crossed_after(const boundary_t *own, long at, int level) {
    const long size = size_of_level(level);
    return RULE & ADJOINT ? own->start + ((at - own->start - 1) & -size) : at + size;
}

// Where the scan enters the node of a level that it leaves at the lane's boundary.
INLINE long entered_at(const boundary_t *own, int level) {
    return RULE & ADJOINT ? min(own->at + size_of_level(level), own->end)
        : own->at - size_of_level(level);
}

INLINE scaled_t cross_stored_run(const inputs_t *in, const boundary_t *own, long first,
                                 scaled_t h) {
    site_t site = own->site;
    site.position = first;
    number_t factors[STEPS_OF_A_RUN], terms[STEPS_OF_A_RUN];
    const run_t run = {factors, terms, steps_from(in, own->end - first)};
    const index_t factor = factor_offset(in, site), term = offset_of(in, site);
    // Past the end it takes the last step again, so that no load waits for the one before.
    ROLLED for (int done = 0; done < (int)run.count; done += BATCH) {
        number_t batch[2][BATCH];
        UNROLLED for (int k = 0; k < BATCH; k++) {
            const int step = min(done + k, (int)run.count - 1);
            batch[0][k] = load_factor(in, factor + step * factor_stride(in));
            batch[1][k] = load_number(in->terms, in->options.term,
                                      term + (step + in->options.exclusive) * stride_of(in));
        }
        UNROLLED for (int k = 0; k < BATCH; k++)
            factors[done + k] = batch[0][k], terms[done + k] = batch[1][k];
    }
    const bool begins = RULE & ADJOINT ? first + STEPS_OF_A_RUN >= own->end : first == own->start;
    measure_t measure = new_measure(begins ? h.value : first_state(RULE));
    ROLLED for (int i = 0; i < run.count; i++) {
        const int k = nth_step(RULE, run, i);
        measure_step(RULE, factor_at(RULE, run, k), term_at(RULE, run, k), &measure, true);
    }
    map_t unused;
    cross_run(RULE, run, measure, begins, true, &h, false, &unused);
    return h;
}

// Takes `h` through the parts of the node that the scan leaves at `stop`, and through theirs where
// a map cannot be trusted.
OUTLINE scaled_t descend(inputs_t in, boundary_t own, global const node_t *nodes, int level,
                         long stop, scaled_t h) {
    const options_t given = in.options, options = OPTIONS;  // a call would hide the constants
    in.options = options, own.at = stop;
    long at = entered_at(&own, level);
    for (int tried = level - 1; at != stop;) {
        const long next = crossed_after(&own, at, tried);
        scaled_t result = h;
        if (tried < 0) {
            result = cross_stored_run(&in, &own, min(at, next), h);
        } else if (!pass_over(RULE, nodes[node_index(&in, own.site, tried, next)].map, &result)) {
            tried--;
            continue;
        }
        h = result, at = next;
        while (tried + 1 < level && !((at - own.start) & (size_of_level(tried + 1) - 1))) tried++;
    }
    return h;
}

// A lane leads if its boundary is the first that the scan crosses within a node of the level above.
// Going up the levels, it `combines` the maps of that node. Coming down, it leaves the states at
// the boundaries within it. The other lanes only fetch their maps for it.
KERNEL chain_nodes(ARRAY(node_t, nodes), INPUT_ARRAYS, INPUT_SCALARS, int level, int combines) {
    OPEN(node_t, nodes);
    OPEN_INPUTS;
    SHARED map_t fetched[GROUP];
    boundary_t own;
    const bool exists = find_boundary(&inputs, bounds, level, &own);
    global const node_t *node = nodes + node_index(&inputs, own.site, level, own.at);
    if (exists) fetched[LANE] = node->map;
    SYNC();
    const long size = size_of_level(level), above = level + 1 < LEVELS ? 32 * size - 1 : -1;
    const long entered = entered_at(&own, level);
    const bool begins = entered == own.start || entered == own.end;
    if (!exists || (!begins && (entered - own.start) & above)) return;

    // The node above has `inside` boundaries, and is left at the next unless the segment ends
    // first.
    const int way = RULE & ADJOINT ? -1 : 1, shift = shift_of_level(level);
    const long first = own.start + ((min(entered, own.at) - own.start) & ~above);
    const long last = above < 0 ? own.end : min(first + above + 1, own.end);
    const long left = way < 0 ? first : last;
    const index_t inside = (last - first - 1) >> shift;
#define NTH_MAP(i) \
    ((uint)(LANE + way * (i)) < GROUP ? fetched[LANE + way * (i)] \
                                      : node[way * (i) * extent.inner].map)
    if (combines) {
        if (left == own.start || left == own.end) return;
        map_t total = identity_map(RULE);
        for (index_t i = 0; i <= inside; i++) extend_map(RULE, &total, NTH_MAP(i));
        nodes[node_index(&inputs, own.site, level + 1, left)].map = total;
        return;
    }
    const bool has_initial = is_recurrence(RULE) && LAST_SCAN != BACKWARD;
    scaled_t h = plain(has_initial ? load_initial(&inputs, own.site) : first_state(RULE));
    if (!begins) h = nodes[node_index(&inputs, own.site, 0, entered)].state;
    global node_t *lowest = nodes + node_index(&inputs, own.site, 0, own.at);
    for (index_t i = 0; i < inside; i++, lowest += way * (size / BLOCK) * extent.inner) {
        const scaled_t before = h;
        const bool is_trusted = pass_over(RULE, NTH_MAP(i), &h);
        if (is_wary(RULE) && !is_trusted)
            h = descend(inputs, own, nodes, level, own.at + way * i * size, before);
        lowest->state = h;
    }
}
