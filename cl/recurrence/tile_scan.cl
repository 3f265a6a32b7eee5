// One scan of a tile. Every lane has measured its run. Then a leader takes the state through the
// runs that the tile has of each block, and tells each lane what enters its own.
//
// SEGMENTED  the axis counts the slots of segment_bounds.cl
// SHORT      no track has more than one run
// AT_ONCE    the runs that a leader fetches at a time
// LONG       a work-group takes tracks of more than a block from end to end
#include "recurrence/staging.cl"
#include "scan/tile.cl"

// The measure of each lane's run, and the state that enters it. With segments, one lane may
// end a tile and another begin the next, so what they carry passes through here too.
#define MOST_SEGMENTED_TRACKS 16
typedef struct { scaled_t state; map_t total; } carry_t;
typedef struct {
    real_t words[3 * PARTS][GROUP];
    long exponents[OPERATOR == PRODUCT ? GROUP : 1];
    spread_t spreads[GROUP];
    carry_t carries[SEGMENTED ? MOST_SEGMENTED_TRACKS : 1];
    notice_t notices[NARROW ? GROUP : 1];
} board_t;

// Apart, since the levels are indexed and so cannot stay in registers.
typedef struct { carry_t carry; levels_t *levels; } track_t;

// What a lane knows of the tile.
typedef struct {
    const inputs_t *in;
    local board_t *board;
    local staged_t *factors, *terms;
    number_t steady;  // the factor, if it is
    site_t site;      // of its run. `left` is not positive if there is none
    index_t rank, slot;
    long saved_at;  // the tile's place among those that have saved states
    int run, depth, width, track;
    flag_t has_track;
} lane_t;

// It points at nothing private, or all that would have to be in memory for the rare work.
typedef struct {
    local staged_t *factors, *terms;
    number_t steady;
    int lane, count;
    flag_t is_steady, conjugates;
} run_t;

INLINE run_t run_of(const lane_t *self, int lane, index_t left) {
    const options_t *options = &self->in->options;
    const int count = steps_from(self->in, left);
    return NEW(run_t){self->factors, self->terms, self->steady, lane, count, options->steady,
                   options->conjugates};
}

INLINE number_t factor_at(int rule, run_t run, int k) {
    if (!run.is_steady) return conjugate_if(run.conjugates, get_staged(run.factors, run.lane, k));
    return choose(!HAS(rule, ADJOINT) || k < run.count, run.steady, number_of(REAL(0)));
}

INLINE number_t term_at(int rule, run_t run, int k) { return get_staged(run.terms, run.lane, k); }

INLINE void put_at(int rule, run_t run, int k, number_t x) {
    set_staged(HAS(rule, PRODUCT) ? run.factors : run.terms, k, x);
}

#include "recurrence/one_run.cl"

INLINE void post_number(local board_t *board, int lane, int word, number_t x) {
    board->words[word * PARTS][lane] = x.re;
    if (PARTS == 2) board->words[word * PARTS + 1][lane] = x.im;
}

INLINE number_t posted_number(local const board_t *board, int lane, int word) {
    return NEW(number_t){board->words[word * PARTS][lane],
                      board->words[word * PARTS + PARTS - 1][lane]};
}

#define ORDINARY 8  // beside the bits of a spread

INLINE void post_measure(int rule, local board_t *board, measure_t own, bool begins) {
    if (!HAS(rule, MAXIMUM)) post_number(board, LANE, 0, own.gain);
    if (!HAS(rule, PRODUCT)) post_number(board, LANE, 1, own.offset);
    const bool is_quick = is_ordinary(rule, own) && !(begins && is_wary(rule));
    if (!HAS(rule, MAXIMUM | DECAYING))
        board->spreads[LANE] = own.spread | (is_quick ? ORDINARY : 0);
}

INLINE measure_t posted_measure(int rule, local const board_t *board, int lane) {
    const spread_t spread = HAS(rule, MAXIMUM | DECAYING) ? ORDINARY : board->spreads[lane];
    return NEW(measure_t){posted_number(board, lane, 0), posted_number(board, lane, 1), spread};
}

INLINE void post_state(int rule, local board_t *board, int lane, scaled_t h) {
    post_number(board, lane, 2, h.value);
    if (HAS(rule, PRODUCT | RANGED)) board->exponents[lane] = h.exponent;
}

INLINE scaled_t posted_state(int rule, local const board_t *board) {
    const long exponent = HAS(rule, PRODUCT | RANGED) ? board->exponents[LANE] : 0;
    return NEW(scaled_t){posted_number(board, LANE, 2), exponent};
}

// The runs that a lane leads: `count` of them, after it has `skipped` some that do not exist.
typedef struct {
    index_t rank, left;  // of the first
    int skipped, count;
    flag_t begins, opens, closes, ends;  // its segment, and its block
} lead_t;

INLINE lead_t find_lead(int rule, const lane_t *self) {
    const bool backward = HAS(rule, ADJOINT);
    const index_t run = STEPS_OF_A_RUN, runs = (self->site.left + run - 1) >> 5;
    const int ahead = backward ? self->run + 1 : self->depth - self->run;
    const int skipped = backward && !SEGMENTED ? clamp(1 - runs, (index_t)0, (index_t)ahead) : 0;
    const index_t rank = self->rank - skipped, left = self->site.left + skipped * run;
    const int within = rank & (BLOCK_RUNS - 1);
    const bool begins = backward ? left <= run : rank == 0;
    const bool opens = begins || within == (backward ? BLOCK_RUNS - 1 : 0);
    const int rest = backward ? within + 1 : min((index_t)(BLOCK_RUNS - within), runs);
    const bool leads = self->has_track && left > 0 &&
        (ahead == self->depth || (SEGMENTED && opens));
    const int count = leads ? min(ahead - skipped, rest) : 0;
    const bool ends = backward ? count == rank + 1 : count == runs;
    return NEW(lead_t){rank, left, skipped, count, begins, opens, count == rest && !ends, ends};
}

// How a pass takes a scan.
enum {
    TOTALS,   // it leaves the maps of blocks in the nodes
    CARRIES,  // from the states in the nodes, or if there are none from tile to tile
    SAVES,    // likewise, and it saves the state that enters each tile
    REPLAYS,  // from those, against the direction of the pass
};

// A log-sum-exp saves its two states as the parts of one number.
INLINE void save_state(int scan, global scaled_t *saved, scaled_t h) {
    if (scan == RESTS) saved->value.im = h.value.re;
    else *saved = h;
}

INLINE scaled_t saved_state(int scan, global const scaled_t *saved) {
    return scan == RESTS ? plain(number_of(saved->value.im)) : *saved;
}

// `cross_quickly` for up to AT_ONCE runs, all or none. No step waits for the verdict on the last.
INLINE bool cross_several(int rule, local board_t *board, int lane, int step, int count,
                          bool passes,
                          scaled_t *h, bool folds, map_t *total) {
    real_t gains[AT_ONCE], offsets[AT_ONCE];
    spread_t all = ORDINARY;
    UNROLLED for (int i = 0; i < AT_ONCE; i++) {
        const measure_t measure = posted_measure(rule, board, i < count ? lane + i * step : lane);
        gains[i] = measure.gain.re, offsets[i] = measure.offset.re, all &= measure.spread;
    }
    scaled_t result = *h;
    map_t longer = *total;
    bool is_quick = all;
    UNROLLED for (int i = 0; i < AT_ONCE; i++) {
        if (i >= count) continue;
        const real_t gain = gains[i], offset = offsets[i];
        if (passes) post_state(rule, board, lane + i * step, result);
        if (passes) is_quick &= passes_quickly(rule, gain, offset, &result);
        if (folds) is_quick &= extends_quickly(rule, gain, offset, &longer);
    }
    if (is_quick) *h = result, *total = longer;
    return is_quick;
}

INLINE void lead_runs(int scan, int mode, const lane_t *self, lead_t lead, number_t start,
                      track_t *track, global node_t *nodes, global scaled_t *saved) {
    const int rule = rule_of(scan), way = HAS(rule, ADJOINT) ? -1 : 1;
    const bool folds = mode == TOTALS || (LONG && mode != REPLAYS);
    // The block is entered and left at these two positions.
    const long first =
        self->site.position - (self->rank - (lead.rank & -BLOCK_RUNS)) * STEPS_OF_A_RUN;
    const long entered = way < 0 ? first + BLOCK : first, left = way < 0 ? first : first + BLOCK;
    scaled_t h = track->carry.state;
    map_t total = lead.opens ? identity_map(rule) : track->carry.total;
    if (lead.begins || mode == TOTALS) h = plain(start);
    else if (lead.opens && nodes) h = nodes[node_index(self->in, self->site, 0, entered)].state;
    else if (mode == REPLAYS) h = saved_state(scan, saved + self->saved_at);
    if (mode == SAVES && self->run == 0) save_state(scan, saved + self->saved_at, h);
    if (LONG && folds && lead.begins) open_levels(rule, track->levels, h);

    const int step = way * self->width, crossed = lead.count - lead.ends;
    int lane = LANE + lead.skipped * step;
    ROLLED for (int i = 0; i < crossed;) {
        const int count = min(crossed - i, AT_ONCE);
        if (PARTS == 1 && FLOAT64 &&
            cross_several(rule, self->board, lane, step, count, mode != TOTALS, &h,
                                        folds, &total)) {
            i += count, lane += count * step;
            continue;
        }
        ROLLED for (const int stop = i + count; i < stop; i++, lane += step) {
            const measure_t measure = posted_measure(rule, self->board, lane);
            if (mode != TOTALS) post_state(rule, self->board, lane, h);
            if (measure.spread & ORDINARY &&
                cross_quickly(rule, measure.gain.re, measure.offset.re, mode != TOTALS, &h, folds,
                              &total))
                continue;
            const run_t run = run_of(self, lane, lead.left - way * i * STEPS_OF_A_RUN);
            cross_run(rule, run, measure, lead.begins && !i, mode != TOTALS, &h, folds, &total);
        }
    }
    if (mode != TOTALS && lead.ends) post_state(rule, self->board, lane, h);
    if (mode == TOTALS && lead.closes)
        nodes[node_index(self->in, self->site, 0, left)].map = settled(rule, total);
    if (LONG && folds && lead.closes) {
        track->levels->totals[0] = total;
        h = close_levels(rule, track->levels, left / STEPS_OF_A_RUN, h);
    }
    if (!SEGMENTED) track->carry = NEW(carry_t){h, total};
    else if (!lead.closes && !lead.ends) self->board->carries[self->track] = NEW(carry_t){h, total};
}

// Returns the state that enters the lane's run. A segment's first was measured from `start`, which
// its leader knows too. Every lane must call it.
INLINE scaled_t scan_tile(int scan, int mode, const lane_t *self, measure_t own, number_t start,
                          track_t *track, global node_t *nodes, global scaled_t *saved) {
    const int rule = rule_of(scan);
    if (SHORT) return plain(start);
    const lead_t lead = find_lead(rule, self);
    post_measure(rule, self->board, own, HAS(rule, ADJOINT) ? self->site.left <= RUN
                 : self->rank == 0);
    SYNC();
    if (lead.count) lead_runs(scan, mode, self, lead, start, track, nodes, saved);
    SYNC();
    if (SEGMENTED && mode != REPLAYS) track->carry = self->board->carries[self->track];
    return posted_state(rule, self->board);
}
