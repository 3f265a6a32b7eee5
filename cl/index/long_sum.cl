// A work-group's sum of a long segment, with the bits of the plain loop in each column.
//
// Yet narrow floats mostly add up exactly in float64, and then their order does not matter. So
// each lane totals a stretch of terms, and a scan of those totals guesses the links between them.
// Every lane then checks that its own terms, in order, lead from one link to the next. If all do,
// the last link is the serial sum. If not, one lane adds all the terms of that round.
//
// FETCH    the terms of a stretch
// GUESSES  that are made in a round, each from the one before
#include "index/scatter_op.cl"
#include "index/segments.cl"

#define RAKED 16  // stretches whose totals are added up first

typedef struct {
    wide_t terms[FETCH * GROUP], totals[GROUP], rakes[GROUP], links[2 * GROUP];
    long fails;
} stage_t;

// The lane's link: `links` begin with the sums so far, and this is the next after its own stretch.
INLINE wide_t guess_link(wide_t total, int width, local stage_t *stage) {
    const int level = LANE / width, column = LANE % width;
    stage->totals[LANE] = total;
    SYNC();
    UNROLLED for (int k = 1; k < RAKED; k++)
        total = add(k <= level % RAKED ? stage->totals[LANE - k * width] : NEUTRAL, total);
    if (level % RAKED == RAKED - 1) stage->rakes[level / RAKED * width + column] = total;
    SYNC();
    for (int rake = 0; rake < level / RAKED; rake++)
        total = add(stage->rakes[rake * width + column], total);
    return add(stage->links[column], total);
}

INLINE wide_t add_stretch(wide_t sum, const wide_t *stretch) {
    UNROLLED for (int k = 0; k < FETCH; k++) sum = add(sum, stretch[k]);
    return sum;
}

// Returns whether they hold. Every lane must call it.
INLINE bool find_links(const wide_t *stretch, bool has_terms, int width, local stage_t *stage) {
#if EXTREME || !FLOATING
    stage->links[width + LANE] = guess_link(add_stretch(NEUTRAL, stretch), width, stage);
    SYNC();
    return true;
#else
    // What a stretch adds to a sum of about the right size has nearly all the right roundings.
    wide_t start = stage->links[LANE % width], end = add_stretch(start, stretch);
    int guesses = 0;
    do {
        stage->links[width + LANE] = guess_link(minus(end, start), width, stage);
        if (LANE == 0) stage->fails = false;
        SYNC();
        start = stage->links[LANE], end = add_stretch(start, stretch);
        const bool holds = real_bits(end) == real_bits(stage->links[width + LANE]);
        if (has_terms && !holds) stage->fails = true;
        SYNC();
    } while (stage->fails && ++guesses < GUESSES);
    return !stage->fails;
#endif
}

INLINE void load_origins(global const position_t *order, index_t first, index_t end,
                         index_t *origins) {
    UNROLLED for (int k = 0; k < FETCH; k++) origins[k] = ORIGIN(order, min(first + k, end - 1));
}

INLINE void load_terms(global const source_t *terms, index_t inner, const index_t *origins,
                       source_t *batch) {
    UNROLLED for (int k = 0; k < FETCH; k++) batch[k] = terms[origins[k] * inner];
}

// Adds the entries [begin, end) to `sum`, in the first `width` lanes. A lane's terms lie `inner`
// apart from `terms`.
INLINE wide_t add_segment(wide_t sum, global const source_t *terms, index_t inner,
                          global const position_t *order, index_t begin, index_t end, int width,
                          local stage_t *stage) {
    const int own = LANE / width * FETCH, round = GROUP / width * FETCH;
    index_t origins[FETCH];
    source_t batch[FETCH];
    load_origins(order, begin + own, end, origins);
    load_terms(terms, inner, origins, batch);
    load_origins(order, begin + own + round, end, origins);
    // Three rounds are under way at once: one's order, another's values, and a third's additions.
    do {
        const int ready = min((index_t)round, end - begin);
        const int stretches = own ? 0 : (ready + FETCH - 1) / FETCH;
        wide_t stretch[FETCH];
        UNROLLED for (int k = 0; k < FETCH; k++)
            stretch[k] = own + k < ready ? widen(batch[k]) : NEUTRAL;
        if (begin + round < end) {
            load_terms(terms, inner, origins, batch);
            load_origins(order, begin + own + 2 * round, end, origins);
        }
#if GUESSES
        if (!own) stage->links[LANE] = sum;
        SYNC();
        const bool fails = !find_links(stretch, own < ready, width, stage);
        if (!fails && !own) sum = stage->links[stretches * width + LANE];
#else
        const bool fails = true;
#endif
        UNROLLED for (int k = 0; k < FETCH; k++)
            if (fails) stage->terms[k * GROUP + LANE] = stretch[k];
        SYNC();
        for (int each = 0; each < (fails ? stretches : 0); each++) {
            UNROLLED for (int k = 0; k < FETCH; k++)
                stretch[k] = stage->terms[k * GROUP + each * width + LANE];
            sum = add_stretch(sum, stretch);
        }
        SYNC();
    } while ((begin += round) < end);
    return sum;
}
