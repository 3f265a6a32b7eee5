// The rare work on a single run, where plain arithmetic or its map will not do.
//
// The file that includes this one defines run_t, with its `count` of steps, and factor_at and
// term_at, which number the steps from the segment's start.

INLINE int nth_step(int rule, run_t run, int i) {
    return HAS(rule, ADJOINT) ? run.count - 1 - i : i;
}

INLINE scaled_t take_scaled_step(int rule, run_t run, int k, scaled_t *h) {
    const scaled_t total = scaled_sum(rule, *h, scaled(rule, term_at(rule, run, k), 0));
    *h = scaled_product(rule, scaled(rule, factor_at(rule, run, k), 0), total);
    return total;
}

// The state that leaves, by the plain loop.
RARE scaled_t walk_run(int rule, run_t run, scaled_t h) {
    ROLLED for (int i = 0; i < run.count; i++) {
        const int k = nth_step(rule, run, i);
        if (HAS(rule, RANGED)) take_scaled_step(rule, run, k, &h);
        else take_step(rule, factor_at(rule, run, k), term_at(rule, run, k), &h.value);
    }
    return h;
}

RARE scaled_t scaled_gain(int rule, run_t run) {
    scaled_t gain = plain(number_of(REAL(1)));
    ROLLED for (int i = 0; i < run.count; i++) {
        const number_t a = factor_at(rule, run, nth_step(rule, run, i));
        gain = scaled_product(rule, gain, scaled(rule, a, 0));
    }
    return gain;
}

// The run that a scan begins with was measured from the state that it starts from.
INLINE map_t map_of(int rule, run_t run, measure_t measure, bool begins) {
    map_t map = {plain(measure.gain), plain(measure.offset), 0};
    if (!is_wary(rule) && !HAS(rule, PRODUCT)) return map;
    if (is_recurrence(rule)) {
        map.flags = begins ? CUT : flags_of_factors(rule, measure.spread);
        if (map.flags) return map;
        // No factor amplifies, so no earlier product was smaller than the last.
        const bool is_normal = less(REAL(0x1p-960), size_of_number(rule, measure.gain));
        map.gain = is_normal ? scaled(rule, measure.gain, 0) : scaled_gain(rule, run);
        return map;
    }
    const bool is_lost = is_wild(measure.spread);
    map.gain = is_lost ? scaled_gain(rule, run) : scaled(rule, measure.gain, 0);
    if (HAS(rule, PRODUCT)) return map;
    map.offset = is_lost ? walk_run(rule, run, plain(first_state(rule)))
        : scaled(rule, measure.offset, 0);
    map.flags = begins ? CUT : 0;
    return map;
}

// Takes `h` over an ordinary run if it `passes`, and extends `total` by the run if it `folds`.
// Unless that goes quickly, it changes nothing and returns false.
INLINE bool cross_quickly(int rule, real_t gain, real_t offset, bool passes, scaled_t *h,
                          bool folds,
                          map_t *total) {
    scaled_t result = {number_of(h->value.re), h->exponent};
    map_t longer = {plain(number_of(total->gain.value.re)),
                    {number_of(total->offset.value.re), total->offset.exponent}};
    if (RARELY((passes && !passes_quickly(rule, gain, offset, &result)) ||
               (folds && !extends_quickly(rule, gain, offset, &longer))))
        return false;
    if (passes) h->value.re = result.value.re;
    if (folds && !HAS(rule, MAXIMUM)) total->gain.value.re = longer.gain.value.re;
    if (folds && !HAS(rule, PRODUCT)) total->offset.value.re = longer.offset.value.re;
    return true;
}

// The same for any run.
INLINE void cross_run(int rule, run_t run, measure_t measure, bool begins, bool passes, scaled_t *h,
                      bool folds, map_t *total) {
    const map_t map = map_of(rule, run, measure, begins);
    if (folds) extend_gain(rule, total, map);
    // One loop for the total's offset and for `h`, since passing over a map is much code.
    THRIFTY for (int is_state = 0; is_state < 2; is_state++) {
        if (is_state ? !passes : !folds || HAS(rule, PRODUCT)) continue;
        const scaled_t before = is_state ? *h : total->offset;
        scaled_t after = before;
        const bool is_trusted = pass_over(rule, map, &after);
        if (is_wary(rule) && !is_trusted && (is_state || !(total->flags & IN_ORDER)))
            after = walk_run(rule, run, before);
        if (is_state) *h = after;
        else total->offset = after;
    }
}
