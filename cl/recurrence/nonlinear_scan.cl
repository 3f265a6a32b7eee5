// Running products and log-sum-exps of the factors, and their gradients, by generic_scan.cl.
//
// A gradient runs against its scan, but needs the scan's states. A first pass of the scan leaves in
// `saved` the map from the start of each span to each tile, and in `earlier` those of the spans.
// The gradient then replays the scan of each tile from there.
//
// OPERATOR  PRODUCT or LOGSUMEXP
// GRADIENT  the terms are the gradient of the scan's results
#include "recurrence/thread_scan.cl"
#include "recurrence/thread_io.cl"

#define RULE (GRADIENT ? ABSORBING : OPERATOR)

typedef struct {
    global const uchar *marks;
    global map_t *saved;
    global const map_t *earlier;
} extra_t;

#define EXTRA_ARRAYS ARRAY(const uchar, marks), ARRAY(map_t, saved), ARRAY(const map_t, earlier)
#define EXTRA_SCALARS
#define OPEN_EXTRA                \
    OPEN(const uchar, marks);     \
    OPEN(map_t, saved);          \
    OPEN(const map_t, earlier);  \
    const extra_t extra = {marks, saved, earlier}

typedef struct { items_t factors; uint low_marks, high_marks; map_t saved; } fetched_t;
typedef struct { map_t carry; } track_t;

INLINE fetched_t fetch(const sweep_t *sweep, const extra_t *extra, run_t run) {
    fetched_t fetched;
    fetched.factors = load_run(sweep, sweep->factors, sweep->options.factor, run);
    const bool marked = sweep->options.segmented && extra->marks && run.present;
    fetched.low_marks = marked ? extra->marks[(run.position >> 3) + 1] : 0;
    fetched.high_marks = marked ? extra->marks[(run.position >> 3) + 2] : 0;
    fetched.saved = identity(OPERATOR);
    if (GRADIENT && extra->saved && run.has_track)
        fetched.saved = extra->saved[element_of(sweep, run, sweep->extent.tiles, run.tile)];
    return fetched;
}

INLINE int bounds_of(const sweep_t *sweep, run_t run, const fetched_t *fetched) {
    if (!sweep->options.segmented) return 0;
    const int marks = (fetched->low_marks | fetched->high_marks << 8) >> (run.position & 7);
    const index_t before = -run.position, left = (index_t)sweep->extent.length - run.position;
    const int ends = (before >= 0 ? 1 << before : 0) | (left >= 0 && left <= RUN ? 1 << left : 0);
    return (marks | ends) & (2 * FULL + 1);
}

// A prefix is peak + log(1 + rest): its largest term, and the others relative to that. Once the
// peaks are known, the rests are an affine scan, and each element needs one exponential. That
// scan's factors are left in `chain`.
//
// For a gradient, `values` get each element's weight in its own prefix: -1 if it is -inf.
INLINE void scan_logsumexp(const sweep_t *sweep, chain_t *chain, bool backward, map_t *carry,
                           real_t *values, real_t *rests) {
    const bool exclusive = sweep->options.exclusive;
    const int flags = flags_of(&sweep->options);
    map_t peak = {carry->gain, 0, 0, carry->restarts}, rest = map_to(carry->offset);
    scan_chain(MAXIMUM | flags, sweep->tile, chain, backward, true, &peak, values);
    UNROLLED for (int k = 0; k < RUN; k++) {
        const real_t x = chain->a[k], before = values[k], ratio = ratio_of(x, before);
        chain->a[k] = x > before ? ratio : 1;
        chain->b[k] = ratio;
        if (GRADIENT) values[k] = x == -INFINITY ? -1 : x < before ? ratio : 1;
        else if (x > before && !exclusive) values[k] = x;
    }
    scan_chain(DECAYING | flags, sweep->tile, chain, backward, exclusive, &rest, rests);
    *carry = (map_t){peak.gain, rest.offset, 0, peak.restarts};
    if (GRADIENT || sweep->options.totals) return;
    UNROLLED for (int k = 0; k < RUN; k++) values[k] += log1p_of_positive(rests[k]);
}

// Carries the terms in `chain` back through its factors. What reaches each element is multiplied by
// its weight, in place.
INLINE void pull_back(const sweep_t *sweep, const chain_t *chain, map_t *carry, real_t *weights) {
    const options_t *options = &sweep->options;
    const int rule = ABSORBING | (options->exclusive ? AFFINE : ADJOINT) |
                     (OPERATOR == LOGSUMEXP ? DECAYING : 0) | flags_of(options);
    real_t grads[RUN];
    scan_chain(rule, sweep->tile, chain, options->backward, true, carry, grads);
    UNROLLED for (int k = 0; k < RUN; k++) {
        const bool unused = (OPERATOR == LOGSUMEXP && weights[k] < 0) ||
                            (options->exclusive && restarts_at(chain, options->backward, k));
        const real_t grad = options->exclusive ? grads[k] : grads[k] + chain->b[k];
        weights[k] = unused ? 0 : times(ABSORBING, weights[k], grad);
    }
}

INLINE map_t map_of_factors(int flags, const chain_t *chain) {
    if (OPERATOR == PRODUCT) return map_of(PRODUCT | flags, chain, false);
    map_t map = {chain->a[0]};
    UNROLLED for (int k = 1; k < RUN; k++) map = combine(LOGSUMEXP, map, (map_t){chain->a[k]});
    return map;
}

INLINE map_t enter(const sweep_t *sweep, const extra_t *extra, run_t run) { return identity(RULE); }

INLINE void visit(const sweep_t *sweep, const extra_t *extra, run_t run, const fetched_t *fetched,
                  track_t *track) {
    const options_t *options = &sweep->options;
    const bool backward = options->backward != GRADIENT;
    items_t terms;  // they arrive during the replay
    if (GRADIENT) terms = load_run(sweep, sweep->terms, options->term, run);
    chain_t chain;
    chain.bounds = bounds_of(sweep, run, fetched);
    decode_items(options, &fetched->factors, options->factor, run.present, first_state(OPERATOR),
                 chain.a);
    if (UNORDERED) {
        track->carry = combine(OPERATOR, track->carry, map_of_factors(flags_of(options), &chain));
        return;
    }

    map_t carry = GRADIENT ? fetched->saved : track->carry;
    const int span = span_number(sweep, backward);
    if (GRADIENT && span && run.has_track) {
        const map_t earlier = extra->earlier[element_of(sweep, run, sweep->spans, span)];
        carry = combine(OPERATOR | flags_of(options), earlier, carry);
    }
    if (!GRADIENT && options->totals && extra->saved && speaks_for_track(sweep, run))
        extra->saved[element_of(sweep, run, sweep->extent.tiles, run.tile)] = carry;

    real_t values[RUN], rests[RUN];
    if (OPERATOR == LOGSUMEXP) {
        scan_logsumexp(sweep, &chain, backward, &carry, values, rests);
    } else if (MAYBE(!GRADIENT || !options->totals)) {
        scan_chain(PRODUCT | flags_of(options), sweep->tile, &chain, backward,
                   GRADIENT || options->exclusive, &carry, values);
    }
    if (GRADIENT) {
        decode_items(options, &terms, options->term, FULL, 0, chain.b);
        UNROLLED for (int k = 0; k < RUN; k++)
            if (OPERATOR == LOGSUMEXP) chain.b[k] /= 1 + rests[k];
        pad(chain.b, run.present, 0);
        pull_back(sweep, &chain, &track->carry, values);
    } else {
        track->carry = carry;
    }
    if (!options->totals) store_run(sweep, run, values);
}

INLINE void leave(const sweep_t *sweep, const extra_t *extra, run_t run, const track_t *track) {}

#include "recurrence/generic_scan.cl"
