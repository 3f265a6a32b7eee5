// The one order of products, log-sum-exps and recurrences, which docs/numerics.md describes.
//
// A segment is cut into runs, from its start. A run is taken step by step from the state that
// enters it, and its map takes that state to the next run. The maps of 64 runs are combined into
// that of a block, and so on up the levels. A map that cannot be trusted with a state gives way to
// its parts.

#define STEPS_OF_A_RUN 32
#define LEVELS 3

INLINE long runs_of_level(int level) { return 64L << 5 * level; }

enum {
    CUT = 1,       // the offset leaves, whatever enters
    IN_ORDER = 2,  // it amplifies, or a part could not be trusted with the offset
};

// It takes h to gain h + offset.
typedef struct { scaled_t gain, offset; long flags; } map_t;

// Of a run so far, in plain arithmetic. The spread is that of a recurrence's factors, and otherwise
// that of the values on the way: if it is wild, they may have left float64's range.
typedef struct { number_t gain, offset; spread_t spread; } measure_t;

INLINE number_t first_state(int rule) {
    return number_of(HAS(rule, MAXIMUM) ? REAL(-INFINITY) : HAS(rule, PRODUCT) ? REAL(1) : REAL(0));
}

INLINE map_t identity_map(int rule) {
    return NEW(map_t){plain(number_of(REAL(1))), plain(first_state(rule)), 0};
}

INLINE measure_t new_measure(number_t start) {
    return NEW(measure_t){number_of(REAL(1)), start, NO_SPREAD};
}

// Whether zero factors cut, and amplifying ones are taken in order.
#define is_recurrence(rule) (MAY_RECUR && !HAS(rule, PRODUCT | MAXIMUM | RANGED | DECAYING))

// Whether the maps of a rule may not be trusted.
#define is_wary(rule) \
    ((MAY_RECUR || (SOME_RULES) & RANGED) && !HAS(rule, PRODUCT | MAXIMUM | DECAYING))

// Moves `h` on, and returns what the step puts out.
INLINE number_t take_step(int rule, number_t a, number_t b, number_t *h) {
    if (HAS(rule, MAXIMUM)) {
        const number_t before = *h;
        h->re = larger(h->re, a.re);
        return before;
    }
    const bool cuts = is_recurrence(rule) & is_zero(rule, a);
    const number_t nothing = {REAL(-0.0), REAL(-0.0)};
    if (!HAS(rule, ADJOINT))
        return *h = sum_of(rule, choose(cuts, nothing, product_of(rule, a, *h)), b);
    const number_t total = sum_of(rule, *h, b);
    *h = HAS(rule, DECAYING) ? absorbing_product(rule, a, total)
                         : choose(cuts, number_of(REAL(0)), product_of(rule, a, total));
    return total;
}

// Of a RANGED step that put out `total` and left `h`.
INLINE void watch_step(int rule, spread_t *spread, number_t a, number_t total, number_t h) {
    spread_over(rule, spread, a, true);
    spread_over(rule, spread, total, is_zero(rule, total));
    spread_over(rule, spread, h, is_zero(rule, total) | is_zero(rule, a));
}

// A turn about the origin has a squared modulus that is 1 only to within complex64's rounding.
INLINE real_t most_growth(int rule) { return HAS(rule, TWO_PARTS) ? REAL(0x1.000004p0) : REAL(1); }

// A caller that has another way to notice a loss of range need not have it `watched`.
INLINE void measure_step(int rule, number_t a, number_t b, measure_t *run, bool watched) {
    const bool vanishes = is_zero(rule, a) | is_zero(rule, run->gain);
    run->gain = product_of(rule, run->gain, a);
    if (watched && HAS(rule, PRODUCT | RANGED))
        spread_over(rule, &run->spread, run->gain, vanishes);
    if (HAS(rule, PRODUCT)) return;
    const number_t total = take_step(rule, a, b, &run->offset);
    if (watched && HAS(rule, RANGED)) watch_step(rule, &run->spread, a, total, run->offset);
    if (!is_recurrence(rule)) return;
    const real_t size = size_of_number(rule, a);
    const real_t growth = HAS(rule, TWO_PARTS) ? plus(times(a.re, a.re), times(a.im, a.im)) : size;
    note_factor(&run->spread, size, growth, most_growth(rule));
}

INLINE long flags_of_factors(int rule, spread_t factors) {
    return (has_zero(factors) ? CUT : 0) | (has_growth(factors, most_growth(rule)) ? IN_ORDER : 0);
}

// Whether 20 bits of the significand are to spare. So they are where the plain loop is exact, and
// otherwise only by rare chance.
INLINE bool is_short(int rule, number_t x) {
    return !((real_bits(x.re) | (HAS(rule, TWO_PARTS) ? real_bits(x.im) : 0)) & 0xFFFFF);
}

INLINE bool exceeds(int rule, scaled_t x, long margin, scaled_t y) {
    x.exponent -= y.exponent + margin;
    return less(size_of_number(rule, y.value), size_of_number(rule, unscaled(rule, x)));
}

// Whether a map may take `h` to `result`, of which it carried over `carried`.
INLINE bool trusts(int rule, map_t map, scaled_t h, scaled_t carried, scaled_t result) {
    if (map.flags & IN_ORDER) return is_nan(rule, h.value);
    if (!is_finite(rule, result.value))
        return is_nan(rule, h.value) |
               (!is_finite(rule, h.value) & is_finite(rule, map.offset.value));
    if (HAS(rule, RANGED) && exceeds(rule, carried, 10, result) && exceeds(rule, carried, 1, h))
        return false;
    if (!is_short(rule, h.value)) return true;
    const number_t change =
        {minus(result.value.re, h.value.re), minus(result.value.im, h.value.im)};
    // With a gain of 1 it is a sum, which may be regrouped unless the offset cancels the state.
    const bool is_unit = equal(size_of_number(rule, map.gain.value), REAL(1)) &&
                         !map.gain.exponent && !exceeds(rule, h, 20, result);
    return is_zero(rule, h.value) | is_zero(rule, map.offset.value) | is_unit |
           (is_zero(rule, change) & (result.exponent == h.exponent));
}

// Returns whether what it leaves in `h` can be trusted.
INLINE bool pass_over(int rule, map_t map, scaled_t *h) {
    const scaled_t before = *h;
    if (HAS(rule, MAXIMUM)) {
        h->value.re = larger(before.value.re, map.offset.value.re);
    } else if (HAS(rule, PRODUCT)) {
        *h = scaled_product(rule, before, map.gain);
    } else if (HAS(rule, DECAYING)) {
        const number_t carried = HAS(rule, ADJOINT)
            ? absorbing_product(rule, map.gain.value, h->value)
                                                : product_of(rule, map.gain.value, h->value);
        h->value = sum_of(rule, carried, map.offset.value);
    } else if (map.flags & CUT) {
        *h = map.offset;
        return !(map.flags & IN_ORDER);
    } else if (HAS(rule, RANGED)) {
        const scaled_t carried = scaled_product(rule, map.gain, before);
        *h = scaled_sum(rule, carried, map.offset);
        return trusts(rule, map, before, carried, *h);
    } else if (is_recurrence(rule)) {
        number_t carried = product_of(rule, map.gain.value, before.value);
        if (map.gain.exponent)
            carried = unscaled(rule, scaled_product(rule, map.gain, scaled(rule, before.value, 0)));
        h->value = sum_of(rule, carried, map.offset.value);
        return trusts(rule, map, before, before, *h);
    }
    return true;
}

// All that `later` adds to `total`, but for the offset.
INLINE void extend_gain(int rule, map_t *total, map_t later) {
    if (HAS(rule, DECAYING))
        total->gain.value = product_of(rule, total->gain.value, later.gain.value);
    else if (!HAS(rule, MAXIMUM)) total->gain = scaled_product(rule, total->gain, later.gain);
    if (is_wary(rule)) total->flags = later.flags & CUT ? later.flags : total->flags | later.flags;
}

// Above the blocks, where the parts of `later` are no longer at hand.
INLINE void extend_map(int rule, map_t *total, map_t later) {
    extend_gain(rule, total, later);
    if (!HAS(rule, PRODUCT) && !pass_over(rule, later, &total->offset)) total->flags |= IN_ORDER;
}

// After `extends_quickly`.
INLINE map_t settled(int rule, map_t map) {
    if (is_wary(rule)) map.gain = scaled(rule, map.gain.value, map.gain.exponent);
    return map;
}

// The state that entered the open node of each level, and the map of that node so far.
typedef struct { scaled_t entered[LEVELS]; map_t totals[LEVELS]; } levels_t;

INLINE void open_levels(int rule, levels_t *levels, scaled_t h) {
    ROLLED for (int level = 0; level < LEVELS; level++)
        levels->entered[level] = h, levels->totals[level] = identity_map(rule);
}

// Crosses the end of a block, whose runs have left `h`, so many `runs` from the segment's start.
INLINE scaled_t close_levels(int rule, levels_t *levels, long runs, scaled_t h) {
    int closed = 0;
    ROLLED for (; closed < LEVELS && !(runs & (runs_of_level(closed) - 1)); closed++) {
        scaled_t result = levels->entered[closed];
        const map_t total = settled(rule, levels->totals[closed]);
        if (pass_over(rule, total, &result)) h = result;
        if (closed + 1 < LEVELS) extend_map(rule, levels->totals + closed + 1, total);
        levels->totals[closed] = identity_map(rule);
    }
    ROLLED while (closed--) levels->entered[closed] = h;
    return h;
}

// Nearly every run of real numbers has a map that is plainly its measure.
INLINE bool is_ordinary(int rule, measure_t run) {
    if (HAS(rule, TWO_PARTS | MAXIMUM | DECAYING)) return !HAS(rule, TWO_PARTS);
    const bool is_odd = is_recurrence(rule) ? has_growth(run.spread, REAL(1)) : is_wild(run.spread);
    return !is_odd && is_tame(run.gain.re);
}

// What `pass_over` then nearly always comes to, in few enough operations for a serial chain. It
// returns whether it does. A product may keep an exponent beside any tame value.
INLINE bool passes_quickly(int rule, real_t gain, real_t offset, scaled_t *h) {
    const real_t before = h->value.re, carried = times(gain, before);
    h->value.re = HAS(rule, MAXIMUM) ? larger(before, offset) : HAS(rule, PRODUCT)
        ? carried : plus(carried, offset);
    if (HAS(rule, MAXIMUM | DECAYING)) return !HAS(rule, ADJOINT) || equal(carried, carried);
    if (HAS(rule, PRODUCT)) return is_tame(carried);
    const bool may_cancel = HAS(rule, RANGED) & less(REAL(2), magnitude(gain)) &
                            less(times(REAL(0x1p10), magnitude(h->value.re)), magnitude(carried));
    const bool may_be_exact = is_short(rule, number_of(before)) && real_bits(before);
    return is_tame(h->value.re) && !may_be_exact && !may_cancel &&
        !(HAS(rule, RANGED) && h->exponent);
}

// Likewise for `extend_map`.
INLINE bool extends_quickly(int rule, real_t gain, real_t offset, map_t *total) {
    if (HAS(rule, PRODUCT)) return passes_quickly(rule, gain, offset, &total->gain);
    const real_t product = total->gain.value.re = times(total->gain.value.re, gain);
    return passes_quickly(rule, gain, offset, &total->offset) &
        (!is_wary(rule) || is_tame(product));
}
