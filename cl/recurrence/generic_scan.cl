// A pass of a product, a log-sum-exp or a recurrence, in the order of scan_op.cl.
//
// A work-group has `rows` spans at a time, of `width` columns each, and goes along them `depth`
// runs at a step. A span is a whole track, or else a block. Then each scan first takes a pass of
// its own, for generic_carries.cl. With segments, a span has the blocks that begin in its slots.
//
// LAST_SCAN  the last that this pass takes of each tile
// MODE       how it takes that one
// STAGES     the operands that it keeps in local memory
#define EARLIEST_SCAN (OPERATOR == AFFINE ? LAST_SCAN : FIRST_SCAN)
#include "recurrence/tile_scan.cl"

#define GRADIENT (LAST_SCAN == 2)  // BACKWARD, in a form that #if can read
#define FINAL (MODE == CARRIES)
#define KEEPS_RATIOS (OPERATOR == MAXIMUM && (FINAL || GRADIENT))

typedef struct {
    global uchar *dst, *products, *leaving, *checkpoints;
    global const uchar *states, *entering;
    global node_t *nodes[3];
    global scaled_t *saved;
    local staged_t *states_stage;
    local real_t *ratios;
} arrays_t;

INLINE scaled_t take_scan(int scan, const lane_t *self, const arrays_t *arrays, measure_t own,
                          number_t start, track_t *tracks) {
    const int mode = scan == LAST_SCAN ? MODE : GRADIENT ? REPLAYS : MODE == SAVES
        ? SAVES : CARRIES;
    return scan_tile(scan, mode, self, own, start, tracks + scan, arrays->nodes[scan],
                     arrays->saved);
}

// The lane's run, so many steps further on in memory.
INLINE stretch_t stretch_of(const lane_t *self, int shift) {
    const index_t stride = stride_of(self->in);
    return NEW(stretch_t){
        offset_of(self->in, self->site) + shift * stride, stride,
            steps_from(self->in, self->site.left)
    };
}

// Stages the factors, and what the pass needs of the terms and the states.
INLINE void stage_operands(const lane_t *self, const arrays_t *arrays, stretch_t own,
                           bool is_full) {
    const inputs_t *in = self->in;
    local notice_t *notices = self->board->notices;
    if (in->options.broadcasts && !in->options.steady) {
        const stretch_t factors = {factor_offset(in, self->site), factor_stride(in), own.count};
        stage_in(self->factors, in->factors, in->options.factor, factors, notices, false, is_full);
    } else if (!in->options.broadcasts) {
        stage_in(self->factors, in->factors, in->options.factor, own, notices, NARROW, is_full);
    }
    if (OPERATOR == AFFINE || GRADIENT) {
        const long shift = in->options.exclusive * own.stride * PARTS * in->options.term.size;
        stage_in(self->terms, in->terms + shift, in->options.term, own, notices, NARROW, is_full);
    }
    if (NARROW && OPERATOR == AFFINE && GRADIENT && FINAL && in->options.state.size)
        stage_in(arrays->states_stage, arrays->states, in->options.state, own, notices, true,
                 false);
}

// With no condition between them, all the loads of a full run are in flight at once.
INLINE void load_tile(const lane_t *self, const arrays_t *arrays) {
    const stretch_t own = stretch_of(self, 0);
    give_notice(own, self->board->notices);
    if (HASTY && !NARROW && own.count == STEPS) stage_operands(self, arrays, own, true);
    else if (ANY_LANE) stage_operands(self, arrays, own, false);
    if (NARROW) SYNC();
}

// An exclusive scan is the inclusive one, a step later. Its gradient is zero at the last element.
INLINE void store_tile(const lane_t *self, const arrays_t *arrays, local staged_t *stage) {
    const options_t *options = &self->in->options;
    const stretch_t own = stretch_of(self, options->exclusive && !GRADIENT);
    give_notice(own, self->board->notices);
    if (arrays->dst && ANY_LANE)
        stage_out(stage, arrays->dst, options->term, own, self->board->notices);
    const index_t left = self->site.left, at = offset_of(self->in, self->site);
    if (!options->exclusive || left <= 0) return;
    if (GRADIENT && left <= STEPS_OF_A_RUN)
        store_number(arrays->dst, options->term, at + (left - 1) * own.stride, number_of(REAL(0)));
    if (!GRADIENT && self->rank == 0)
        store_number(arrays->dst, options->term, at, first_state(OPERATOR));
}

#include "recurrence/operators.cl"

// The first slot from `slot` on that begins a block, or lies between segments.
INLINE index_t end_of_block(bounds_t bounds, global const directory_t *directory, long slot,
                            long slots) {
    if (slot >= slots) return slots;
    const slot_t own = find_slot(bounds, directory, slot);
    return slot + min(-own.rank & (BLOCK_RUNS - 1), (own.left + RUN - 1) / RUN);
}

KERNEL generic_scan(INPUT_ARRAYS, ARRAY(const directory_t, directory), ARRAY(uchar, dst),
                    ARRAY(const uchar, states), ARRAY(uchar, products), ARRAY(uchar, leaving),
                    ARRAY(uchar, checkpoints), ARRAY(const uchar, entering),
                    ARRAY(node_t, first_nodes), ARRAY(node_t, rest_nodes),
                    ARRAY(node_t, backward_nodes),
                    ARRAY(scaled_t, saved), INPUT_SCALARS, tiling_t tiling) {
    const index_t columns = extent.inner;  // not a constant, which Rusticl would compare wrongly
    if (NARROW) extent.inner = tiling.width = NARROW, tiling.column_tiles = 1;
    OPEN_INPUTS;
    OPEN(const directory_t, directory);
    OPEN(uchar, dst);
    OPEN(const uchar, states);
    OPEN(uchar, products);
    OPEN(uchar, leaving);
    OPEN(uchar, checkpoints);
    OPEN(const uchar, entering);
    OPEN(node_t, first_nodes);
    OPEN(node_t, rest_nodes);
    OPEN(node_t, backward_nodes);
    OPEN(scaled_t, saved);
    SHARED board_t board;
    SHARED staged_t stages[STAGES * STAGE_SIZE];
    SHARED real_t ratios[KEEPS_RATIOS ? STEPS * GROUP : 1];
    const arrays_t arrays = {
        dst, products, leaving, checkpoints, states, entering,
        {first_nodes, rest_nodes, backward_nodes}, saved, stages + (STAGES - 1) * STAGE_SIZE,
        ratios,
    };

    // To tile.cl, every span is a row.
    const tiling_t of_spans = {tiling.rows, tiling.depth, tiling.width, 1, tiling.column_tiles, 1};
    const thread_coord_t coord = find_coord(of_spans, GROUP_ID, true, columns);
    // With segments, all lanes must agree on the span, so a tile of several rows has them whole.
    const index_t spans = coord.row + (SEGMENTED ? 0 : coord.tile_row);
    const index_t row = spans / tiling.spans + (SEGMENTED ? coord.tile_row : 0);
    const index_t begin = spans % tiling.spans * tiling.steps * tiling.depth;
    index_t first = begin, stop = begin + tiling.steps * tiling.depth;
    if (SEGMENTED) {
        first = end_of_block(bounds, directory, first, extent.slots);
        stop = end_of_block(bounds, directory, stop, extent.slots);
    }
    const int steps = SEGMENTED ? ceil_div(stop - begin, tiling.depth) : tiling.steps;
    lane_t self = {&inputs, &board, stages, stages + (options.steady ? 0 : STAGE_SIZE)};
    self.site = NEW(site_t){row, coord.column};
    self.run = coord.run, self.depth = tiling.depth, self.width = tiling.width, self.track =
        coord.track;
    self.has_track = coord.active && row < (index_t)extent.outer;
    if (options.steady && self.has_track)
        self.steady = load_factor(&inputs, factor_offset(&inputs, self.site));

    levels_t levels[LONG ? 3 : 1];
    track_t tracks[3];
    UNROLLED for (int scan = 0; scan < 3; scan++) tracks[scan].levels = levels + LONG * scan;
    const long tiles = ceil_div(extent.slots, tiling.depth);
    int step = 0;
    // Some drivers for processors cannot cope with a barrier in a loop that may not be entered.
    do {
        const index_t tile = spans % tiling.spans * tiling.steps +
            (GRADIENT ? steps - 1 - step : step);
        self.rank = self.slot = tile * tiling.depth + coord.run;
        self.site.position = self.slot * RUN;
        self.site.left = extent.length - self.site.position;
        if (SEGMENTED) {
            const bool is_own = self.slot >= first && self.slot < stop;
            const slot_t own = find_slot(bounds, directory, is_own ? self.slot : 0);
            self.rank = own.rank, self.site.position = own.position, self.site.segment =
                own.segment;
            self.site.left = is_own ? own.left : 0;
        }
        if (!self.has_track) self.site.left = 0;
        self.saved_at = element_of(&inputs, self.site, tiles, tile);
        load_tile(&self, &arrays);
        if (OPERATOR == PRODUCT) visit_product(&self, &arrays, tracks);
        if (OPERATOR == MAXIMUM) visit_logsumexp(&self, &arrays, tracks);
        if (OPERATOR == AFFINE) visit_recurrence(&self, &arrays, tracks);
    } while (++step < steps);
}
