// What generic_scan.cl does with a staged tile. Every lane must call these.
#include "recurrence/exponential.cl"
#include "recurrence/wild_products.cl"

#define BACKWARDS(k) (STEPS - 1 - (k))

// Real factors that are floats need no watch on the values: if their exponents add up to little,
// no value leaves the range, and a result that is a float cannot show a subnormal's rounding.
#define WATCHED (WIDE || PARTS == 2)
#define CALM_EXPONENTS 127

INLINE measure_t measure_run(int rule, run_t run, number_t start) {
    measure_t own = new_measure(start);
    uint exponents = 0;
    EACH_STEP(i) {
        const int k = HAS(rule, ADJOINT) ? BACKWARDS(i) : i;
        const number_t a = factor_at(rule, run, k);
        measure_step(rule, a, HAS(rule, PRODUCT | MAXIMUM) ? a : term_at(rule, run, k), &own,
                     WATCHED);
#if !WATCHED
        const uint bits = as_uint(STAGED(run.factors, LANE, k, 0)) << 1;
        if (HAS(rule, PRODUCT | RANGED)) exponents += bits ? abs_diff(bits >> 24, 127u) : 0;
#endif
    }
    const bool is_calm = exponents <= CALM_EXPONENTS && is_finite(rule, own.offset);
    if (!WATCHED && HAS(rule, PRODUCT | RANGED) && !is_calm) own.spread = HAS_WILD;
    return own;
}

INLINE void put_products(run_t run, scaled_t before, bool has_exponent) {
    const int rule = rule_of(FIRST_SCAN);
    const power_t power = power_of_two(before.exponent);
    number_t product = first_state(rule);
    EACH_STEP(k) {
        product = product_of(rule, product, factor_at(rule, run, k));
        const number_t result = product_of(rule, before.value, product);
        put_at(rule, run, k, has_exponent ? magnified(rule, result, power) : result);
    }
}

// The products run against the gradient, so they are found anew for each part of the run.
#define PART (STEPS < 8 ? STEPS : 8)

INLINE void put_gradients(run_t run, scaled_t before, number_t h) {
    const int rule = rule_of(BACKWARD);
    const power_t power = power_of_two(before.exponent);
    number_t starts[4] = {number_of(REAL(1))};
    THRIFTY for (int part = 1; part < STEPS / PART; part++) {
        starts[part] = starts[part - 1];
        THRIFTY for (int k = 0; k < PART; k++)
            starts[part] =
                product_of(rule, starts[part], factor_at(rule, run, (part - 1) * PART + k));
    }
    ROLLED for (int first = STEPS - PART; first >= 0; first -= PART) {
        number_t product = choose(first & 16, choose(first & 8, starts[3], starts[2]),
                                  choose(first & 8, starts[1], starts[0]));
        number_t factors[PART], results[PART];
        THRIFTY for (int k = 0; k < PART; k++) {
            results[k] = product_of(rule, before.value, product);
            product = product_of(rule, product, factors[k] = factor_at(rule, run, first + k));
        }
        THRIFTY for (int k = PART - 1; k >= 0; k--)
            results[k] = product_of(rule, results[k],
                                    take_step(rule, factors[k], term_at(rule, run, first + k), &h));
        if (before.exponent)
            THRIFTY for (int k = 0; k < PART; k++) results[k] = magnified(rule, results[k], power);
        THRIFTY for (int k = 0; k < PART; k++) put_at(rule, run, first + k, results[k]);
    }
}

INLINE void visit_product(const lane_t *self, const arrays_t *arrays, track_t *tracks) {
    const int forward = rule_of(FIRST_SCAN), backward = rule_of(BACKWARD);
    const run_t run = run_of(self, LANE, self->site.left);
    const number_t one = first_state(forward), zero = first_state(backward);
    const measure_t products = measure_run(forward, run, zero);
    scaled_t before;
    if (!GRADIENT || FINAL) before = take_scan(FIRST_SCAN, self, arrays, products, one, tracks);
    if (FINAL && !WATCHED) before = scaled(forward, before.value, before.exponent);
    if (!GRADIENT) {
        if (!FINAL) return;
        if (is_wild(products.spread)) put_scaled_products(forward, run, before);
        else if (before.exponent) put_products(run, before, true);
        else put_products(run, before, false);
        store_tile(self, arrays, self->factors);
        return;
    }
    const measure_t own = measure_run(backward, run, zero);
    const scaled_t h = take_scan(BACKWARD, self, arrays, own, zero, tracks);
    if (!FINAL) return;
    spread_t spread = products.spread |
        (WATCHED ? measure_run(backward, run, h.value).spread : own.spread);
    if (!is_finite(backward, h.value)) spread = HAS_WILD;
    if (is_wild_gradient(backward, spread, before, h))
        put_scaled_gradients(backward, run, before, h);
    else put_gradients(run, before, h.value);
    store_tile(self, arrays, self->terms);
}

// Once a step's element and gradient have been read, its wide term takes their place.
INLINE void keep_term(const lane_t *self, int k, real_t term) {
#if WIDE
    STAGED(self->terms, LANE, k, 0) = term;
#else
    STAGED(self->terms, LANE, k, 0) = as_float((uint)real_bits(term));
    STAGED(self->factors, LANE, k, 0) = as_float((uint)(real_bits(term) >> 32));
#endif
}

INLINE number_t kept_term(const lane_t *self, int k) {
#if WIDE
    return get_staged(self->terms, LANE, k);
#else
    const uint high = as_uint(STAGED(self->factors, LANE, k, 0));
    return number_of(real_from_bits(upsample(high, as_uint(STAGED(self->terms, LANE, k, 0)))));
#endif
}

INLINE void visit_logsumexp(const lane_t *self, const arrays_t *arrays, track_t *tracks) {
    const run_t run = run_of(self, LANE, self->site.left);
    const number_t lowest = first_state(MAXIMUM), zero = first_state(DECAYING);
    measure_t own = new_measure(lowest);
#if WIDE || FLUSHES
    own = measure_run(MAXIMUM, run, lowest);
#else
    float most = -INFINITY;
    EACH_STEP(k) most = STAGED(run.factors, LANE, k, 0) > most ? STAGED(run.factors, LANE, k, 0)
        : most;
    own.offset.re = real_from_float(most);
#endif
    const real_t before = take_scan(FIRST_SCAN, self, arrays, own, lowest, tracks).value.re;
    if (LAST_SCAN == FIRST_SCAN) return;

    // A bit for each step: whether its element lies above the peak before it, below it, or is -inf.
    uint rises = 0, falls = 0, is_absent = 0;
    real_t peak = before;
    own = new_measure(zero);
#define RATIO(k) arrays->ratios[(k) * GROUP + LANE]
#define DECAY(k) number_of(decay_of(rises >> (k) & 1, RATIO(k)))
    EACH_STEP(k) {
        const real_t x = factor_at(MAXIMUM, run, k).re;
        real_t scale;
        const real_t reduced = reduce_exp(gap_of(x, peak), &scale), ratio =
            times(scale, small_exp(reduced));
        measure_step(DECAYING, number_of(decay_of(less(peak, x), ratio)), number_of(ratio), &own,
                     false);
        if (KEEPS_RATIOS) RATIO(k) = ratio;
        rises |= (uint)less(peak, x) << k, falls |= (uint)less(x, peak) << k;
        is_absent |= (uint)equal(x, lowest.re) << k;
        peak = larger(peak, x);
    }
    number_t rest = take_scan(RESTS, self, arrays, own, zero, tracks).value;
    if (!GRADIENT) {
        if (!FINAL) return;
        peak = before;
        EACH_STEP(k) {
            const real_t x = factor_at(MAXIMUM, run, k).re, ratio = RATIO(k);
            take_step(DECAYING, number_of(decay_of(less(peak, x), ratio)), number_of(ratio), &rest);
            peak = larger(peak, x);
            real_t whole, fraction;
            const real_t reduced = reduce_log1p(rest.re, &whole, &fraction);
            set_staged(self->factors, k,
                       number_of(plus(peak, finish_log1p(reduced, whole, fraction))));
        }
        store_tile(self, arrays, self->factors);
        return;
    }

    const int rule = rule_of(BACKWARD);
    EACH_STEP(k) {
        const real_t total =
            plus(REAL(1), take_step(DECAYING, DECAY(k), number_of(RATIO(k)), &rest).re);
        const real_t term = over(term_at(rule, run, k).re, total);
        keep_term(self, k, k < run.count ? term : REAL(0));
    }
    own = new_measure(zero);
    EACH_STEP(i) measure_step(rule, DECAY(BACKWARDS(i)), kept_term(self, BACKWARDS(i)), &own,
                              false);
    number_t h = take_scan(BACKWARD, self, arrays, own, zero, tracks).value;
    if (!FINAL) return;
    EACH_STEP(i) {
        const int k = BACKWARDS(i);
        const real_t total = take_step(rule, DECAY(k), kept_term(self, k), &h).re;
        const real_t weight = decay_of(falls >> k & 1, RATIO(k));
        set_staged(self->terms, k, number_of(weighed(is_absent >> k & 1, weight, total)));
    }
    store_tile(self, arrays, self->terms);
}

INLINE void visit_recurrence(const lane_t *self, const arrays_t *arrays, track_t *tracks) {
    const inputs_t *in = self->in;
    const int rule = rule_of(LAST_SCAN);
    const run_t run = run_of(self, LANE, self->site.left);
    const bool is_first = run.count && self->rank == 0;
    const long slot = element_of(in, self->site, in->extent.slots, self->slot);
    const dtype_t wide = {FLOAT, 8};
    const number_t zero = first_state(rule), initial = is_first ? load_initial(in, self->site)
        : zero;
    number_t start = GRADIENT ? zero : initial, preceding = initial;
    if (GRADIENT && in->options.state.size && run.count && !is_first)
        preceding = load_number(arrays->states, in->options.state, stretch_of(self, -1).at);
    if (SHORT && arrays->entering && run.count) start = load_number(arrays->entering, wide, slot);
    number_t h = take_scan(LAST_SCAN, self, arrays, measure_run(rule, run, start), start,
                           tracks).value;
    if (!FINAL) return;

    if (GRADIENT && arrays->checkpoints && run.count)
        store_number(arrays->checkpoints, wide, slot, h);
    number_t sum = zero;
    const stretch_t own = stretch_of(self, 0);
    // Not before the scan, whose registers they would take.
    staged_t held_states[PARTS * STEPS];
    if (GRADIENT && !NARROW && in->options.state.size && ANY_LANE)
        hold(held_states, arrays->states, in->options.state, own);
#if HASTY && GRADIENT && !NARROW  // so that the held states stay in registers
    UNROLLED for (int i = 0; i < STEPS; i++) {
#else
    EACH_STEP(i) {
#endif
        const int k = GRADIENT ? BACKWARDS(i) : i;
        const number_t result = take_step(rule, factor_at(rule, run, k), term_at(rule, run, k), &h);
        put_at(rule, run, k, result);
        if (!GRADIENT || !in->options.state.size) continue;
        const number_t earlier = !k       ? preceding
                                 : NARROW ? get_staged(arrays->states_stage, LANE, k - 1)
                                          : get_held(held_states, k - 1);
        const number_t product = product_of(rule, result, conjugate(earlier));
        if (in->options.sums) sum = choose(k < run.count, sum_of(rule, sum, product), sum);
        else if (NARROW) set_staged(arrays->states_stage, k, product);
        else if (k < run.count)
            store_number(arrays->products, in->options.product, own.at + k * own.stride, product);
    }
    store_tile(self, arrays, self->terms);
    if (!GRADIENT) return;
    if (arrays->leaving && is_first) {
        const long segments = in->extent.segments, segment =
            in_memory(in, self->site.segment, segments);
        store_number(arrays->leaving, in->layouts.leaving,
                     element_of(in, self->site, segments, segment), h);
    }
    if (in->options.sums && run.count)
        store_number(arrays->products, in->options.product, slot, sum);
    if (NARROW && !in->options.sums && in->options.state.size && ANY_LANE)
        stage_out(arrays->states_stage, arrays->products, in->options.product, own,
                  self->board->notices);
}
