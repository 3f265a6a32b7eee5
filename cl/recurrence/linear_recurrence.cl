// h[t] = a[t] h[t - 1] + b[t] by generic_scan.cl, where a are the factors and b the terms, from the
// state in `initial`.
//
// GRADIENT  the terms are the gradient of h instead, which is carried back to that of b, from
//           `entering` to `leaving`. Its products with the state before each step, from `states`
//           or `initial`, make that of a.
#include "recurrence/thread_scan.cl"
#include "recurrence/thread_io.cl"

#define RULE AFFINE

// The walk is over the tracks. Its source is the factors, which lie `stride` apart along the axis,
// and its destination the initial states.
typedef struct { walk_t tracks; long stride; dtype_t initial, leaving; } layouts_t;

typedef struct {
    global const real_t *entering;
    global const uchar *states, *initial;
    global uchar *leaving, *products;
    layouts_t layouts;
    local real_t *sums;
} extra_t;

#define EXTRA_ARRAYS                                                                        \
    ARRAY(const real_t, entering), ARRAY(const uchar, states), ARRAY(const uchar, initial), \
    ARRAY(uchar, leaving), ARRAY(uchar, products)
#define EXTRA_SCALARS , WALK(layouts_t, layouts)
#define OPEN_EXTRA                           \
    OPEN(const real_t, entering);            \
    OPEN(const uchar, states);               \
    OPEN(const uchar, initial);              \
    OPEN(uchar, leaving);                    \
    OPEN(uchar, products);                   \
    OPEN_WALK(layouts_t, layouts);           \
    local real_t sums[GRADIENT ? GROUP : 1]; \
    const extra_t extra = {entering, states, initial, leaving, products, layouts, sums}

typedef struct { items_t factors, terms; } fetched_t;
typedef struct { items_t items; ulong neighbour; } states_t;
typedef struct { map_t carry; tally_t sum; } track_t;

INLINE place_t track_start(const sweep_t *sweep, const extra_t *extra, run_t run) {
    return locate(&extra->layouts.tracks, run.row * (index_t)sweep->extent.inner + run.column);
}

// A null array stands for +0.
INLINE real_t load_initial(const sweep_t *sweep, const extra_t *extra, run_t run) {
    if (!extra->initial) return 0;
    const dtype_t type = extra->layouts.initial;
    const long at = track_start(sweep, extra, run).dst;
    return decode_real(load_bits(extra->initial + at * type.size, type.size), type);
}

INLINE bool multiplies(const options_t *options) {
    return GRADIENT && !options->totals && options->product.size;
}

// From a run to the state before its first step, which is outside it.
INLINE int to_neighbour(const sweep_t *sweep) { return sweep->options.backward ? -1 : RUN; }

INLINE bool has_neighbour(const sweep_t *sweep, run_t run) {
    const index_t position = run.position + to_neighbour(sweep);
    return run.present && position >= 0 && position < (index_t)sweep->extent.length;
}

INLINE fetched_t fetch(const sweep_t *sweep, const extra_t *extra, run_t run) {
    const options_t *options = &sweep->options;
    const index_t stride = options->steady ? 0 : extra->layouts.stride;
    const index_t at = track_start(sweep, extra, run).src + run.position * stride;
    fetched_t fetched;
    fetched.factors = load_items(options, sweep->factors, options->factor, at, stride,
                                 options->steady ? run.present != 0 : run.present);
    fetched.terms = load_run(sweep, sweep->terms, options->term, run);
    return fetched;
}

INLINE states_t load_states(const sweep_t *sweep, const extra_t *extra, run_t run) {
    const dtype_t type = sweep->options.state;
    const long neighbour = offset_of(sweep, run, sweep->extent.pitch) +
                           to_neighbour(sweep) * (index_t)sweep->extent.inner;
    return (states_t){
        load_run(sweep, extra->states, type, run),
        has_neighbour(sweep, run) ? load_bits(extra->states + neighbour * type.size, type.size) : 0,
    };
}

INLINE map_t enter(const sweep_t *sweep, const extra_t *extra, run_t run) {
    if (!GRADIENT) return map_to(load_initial(sweep, extra, run));
    return map_to(extra->entering ? extra->entering[element_of(sweep, run, 1, 0)] : 0);
}

// Multiplies each of the `grads` by the state before its step.
INLINE void multiply(const sweep_t *sweep, const extra_t *extra, run_t run,
                     const states_t *loaded, real_t *grads) {
    const options_t *options = &sweep->options;
    const bool at_edge = run.present && (run.present != FULL || !has_neighbour(sweep, run));
    const real_t initial = at_edge ? load_initial(sweep, extra, run) : 0;
    real_t states[RUN];
    decode_items(options, &loaded->items, options->state, run.present, initial, states);
    real_t previous =
        has_neighbour(sweep, run) ? decode_real(loaded->neighbour, options->state) : initial;
    UNROLLED for (int i = 0; i < RUN; i++) {
        const int k = IN_ORDER(!options->backward, i);
        grads[k] *= previous;
        previous = states[k];
    }
}

INLINE void visit(const sweep_t *sweep, const extra_t *extra, run_t run, const fetched_t *fetched,
                  track_t *track) {
    const options_t *options = &sweep->options;
    states_t states;  // they arrive during the scan
    if (multiplies(options)) states = load_states(sweep, extra, run);
    chain_t chain;
    chain.bounds = 0;
    UNROLLED for (int k = 0; k < RUN; k++) {
        const int item = options->steady ? 0 : k;
        chain.a[k] = decode_item(options, &fetched->factors, options->factor, item);
    }
    pad(chain.a, run.present, 1);
    decode_items(options, &fetched->terms, options->term, run.present, -0.0f, chain.b);

    real_t results[RUN];
    const int rule = (GRADIENT ? ADJOINT : AFFINE) | flags_of(options);
    scan_chain(rule, sweep->tile, &chain, options->backward, GRADIENT, &track->carry, results);
    UNROLLED for (int k = 0; k < RUN; k++)
        if (GRADIENT) results[k] += chain.b[k];
    if (!options->totals && sweep->dst) store_run(sweep, run, results);
    if (!GRADIENT) return;

    if (multiplies(options)) multiply(sweep, extra, run, &states, results);
    if (options->sums) {
        pad(results, run.present, 0);
        UNROLLED for (int k = 0; k < RUN; k++) track->sum = tally_add(track->sum, results[k]);
        extra->sums[LANE] = tally_value(track->sum);
    } else if (multiplies(options)) {
        const index_t at = offset_of(sweep, run, sweep->extent.length * sweep->extent.inner);
        store_items(options, extra->products, options->product, at, sweep->extent.inner,
                    run.present, results);
    }
    if (MAYBE(options->sums)) SYNC();
}

// With `sums`, the products are one for each track and span.
INLINE void leave(const sweep_t *sweep, const extra_t *extra, run_t run, const track_t *track) {
    if (!GRADIENT) return;
    const options_t *options = &sweep->options;
    const int span = span_number(sweep, options->backward);
    const dtype_t type = extra->layouts.leaving;
    if (extra->leaving && span == sweep->spans - 1 && speaks_for_track(sweep, run))
        store_bits(extra->leaving + element_of(sweep, run, 1, 0) * type.size, type.size,
                   encode_real(state_after(RULE, track->carry), type));
    if (!options->sums || !speaks_for_track(sweep, run)) return;
    real_t sum = 0;
    for (int i = 0; i < sweep->tile.depth; i++) sum += extra->sums[LANE + i * sweep->tile.width];
    ((global real_t *)extra->products)[element_of(sweep, run, sweep->spans, span)] = sum;
}

#include "recurrence/generic_scan.cl"
