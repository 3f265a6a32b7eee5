/* The arithmetic of cl/recurrence/ on the lanes of a tile, in loops that a compiler vectorises. */
#pragma once

#include "simd/real.h"
#include "recurrence/numbers.cl"
#include "recurrence/scan_op.cl"
#include "recurrence/exponential.cl"

/* What a scan works on: rows of lanes, a row for each step. Imaginary parts lie a `plane` further. */
typedef struct {
    const double *a, *b;
    double *out;
    ptrdiff_t a_pitch; /* 0 if one row serves all steps */
    ptrdiff_t pitch, plane, steps;
} chains_t;

/* A value for each lane: the measure of its run, and the state that enters that. */
typedef struct {
    double *gain, *offset, *least, *most, *state;
    long *exponent;
} lanes_t;

typedef struct {
    const chains_t *chains;
    ptrdiff_t lane;
    int count;
} run_t;

LEAF number_t get_number(int rule, const double *at, ptrdiff_t plane) {
    return (number_t){at[0], rule & TWO_PARTS ? at[plane] : 0};
}

LEAF void set_number(int rule, double *at, ptrdiff_t plane, number_t x) {
    at[0] = x.re;
    if (rule & TWO_PARTS) at[plane] = x.im;
}

LEAF number_t factor_at(int rule, run_t run, int k) {
    return get_number(rule, run.chains->a + k * run.chains->a_pitch + run.lane, run.chains->plane);
}

LEAF number_t term_at(int rule, run_t run, int k) {
    return get_number(rule, run.chains->b + k * run.chains->pitch + run.lane, run.chains->plane);
}

LEAF void put_at(int rule, run_t run, int k, number_t x) {
    set_number(rule, run.chains->out + k * run.chains->pitch + run.lane, run.chains->plane, x);
}

#include "recurrence/one_run.cl"
#include "recurrence/wild_products.cl"

/* Steps `done` to `done + n` of every lane. `n` is a constant, so that states stay in registers. */
#define EACH_LANE_OF(chains) \
    INDEPENDENT for (ptrdiff_t lane = 0; lane < ((chains).pitch & -8); lane++)
#define EACH_STEP _Pragma("GCC unroll 8") for (int i = 0; i < n; i++)

LEAF ptrdiff_t step_of(int rule, chains_t c, ptrdiff_t i) { return rule & ADJOINT ? c.steps - 1 - i : i; }

LEAF spread_t spread_of(lanes_t lanes, ptrdiff_t lane) { return (spread_t){lanes.least[lane], lanes.most[lane]}; }

LEAF measure_t measure_of(int rule, lanes_t lanes, ptrdiff_t lane, ptrdiff_t plane) {
    return (measure_t){
        get_number(rule, lanes.gain + lane, plane), get_number(rule, lanes.offset + lane, plane),
        spread_of(lanes, lane),
    };
}

/* A PRODUCT leaves in `out` that of its run up to each step, or if `exclusive`, before it. */
LEAF void measure_lane(int rule, chains_t c, lanes_t lanes, ptrdiff_t lane, ptrdiff_t done, int n,
                       bool exclusive, bool watched, bool steady) {
    measure_t run = measure_of(rule, lanes, lane, c.plane);
    EACH_STEP {
        const ptrdiff_t k = step_of(rule, c, done + i), at = k * c.pitch + lane;
        const number_t before = run.gain, a = get_number(rule, c.a + k * c.a_pitch + lane, c.plane);
        const spread_t spread = run.spread;
        measure_step(rule, a, get_number(rule, c.b + at, c.plane), &run, watched);
        if (steady && i) run.spread = spread;
        if (rule & PRODUCT) set_number(rule, c.out + at, c.plane, choose(exclusive, before, run.gain));
    }
    if (!(rule & MAXIMUM)) set_number(rule, lanes.gain + lane, c.plane, run.gain);
    if (!(rule & PRODUCT)) set_number(rule, lanes.offset + lane, c.plane, run.offset);
    if (watched || is_recurrence(rule)) lanes.least[lane] = run.spread.least, lanes.most[lane] = run.spread.most;
}

LEAF void measure_lanes(int rule, chains_t c, lanes_t lanes, ptrdiff_t done, int n, bool exclusive, bool watched) {
    EACH_LANE_OF(c) measure_lane(rule, c, lanes, lane, done, n, exclusive, watched, false);
}

/* For a recurrence with one row of factors. */
LEAF void measure_steadily(int rule, chains_t c, lanes_t lanes, ptrdiff_t done, int n) {
    c.a_pitch = 0;
    EACH_LANE_OF(c) measure_lane(rule, c, lanes, lane, done, n, false, false, true);
}

LEAF void walk_lane(int rule, chains_t c, double *states, ptrdiff_t lane, ptrdiff_t done, int n, bool puts) {
    number_t h = get_number(rule, states + lane, c.plane);
    EACH_STEP {
        const ptrdiff_t k = step_of(rule, c, done + i), at = k * c.pitch + lane;
        const number_t a = get_number(rule, c.a + k * c.a_pitch + lane, c.plane);
        const number_t result = take_step(rule, a, get_number(rule, c.b + at, c.plane), &h);
        if (puts) set_number(rule, c.out + at, c.plane, result);
    }
    set_number(rule, states + lane, c.plane, h);
}

LEAF void walk_lanes(int rule, chains_t c, double *states, ptrdiff_t done, int n, bool puts) {
    EACH_LANE_OF(c) walk_lane(rule, c, states, lane, done, n, puts);
}

/* Multiplies the products in `out` by those `before` their runs, and if the rule is RANGED by what
 * its own steps put out, from `states`. */
LEAF void weigh_lane(int rule, chains_t c, lanes_t before, double *states, ptrdiff_t lane, ptrdiff_t done,
                     int n, bool watched) {
    const number_t carried = get_number(rule, before.state + lane, c.plane);
    number_t h = get_number(rule, states + lane, c.plane);
    spread_t spread = spread_of(before, lane);
    EACH_STEP {
        const ptrdiff_t at = step_of(rule, c, done + i) * c.pitch + lane;
        number_t result = product_of(rule, carried, get_number(rule, c.out + at, c.plane));
        if (rule & RANGED) {
            const number_t a = get_number(rule, c.a + at, c.plane);
            const number_t total = take_step(rule, a, get_number(rule, c.b + at, c.plane), &h);
            watch_step(rule, &spread, a, total, h);
            result = product_of(rule, result, total);
        }
        set_number(rule, c.out + at, c.plane, result);
    }
    if (rule & RANGED) set_number(rule, states + lane, c.plane, h);
    if (rule & RANGED && watched) before.least[lane] = spread.least, before.most[lane] = spread.most;
}

LEAF void weigh_lanes(int rule, chains_t c, lanes_t before, double *states, ptrdiff_t done, int n, bool watched) {
    EACH_LANE_OF(c) weigh_lane(rule, c, before, states, lane, done, n, watched);
}

/* What one column carries from run to run. */
typedef struct {
    scaled_t state;
    levels_t levels;
} carry_t;

/* Crosses the runs of up to `count` lanes, `step` apart, for as long as that goes quickly, and returns
 * how many. None begins or ends a line. They are of one column if `is_serial`, or else of one slot. */
LEAF ptrdiff_t cross_lanes(int rule, lanes_t lanes, ptrdiff_t lane, ptrdiff_t step, ptrdiff_t count,
                           bool is_serial, bool passes, bool folds, carry_t *carry) {
    scaled_t h = {number_of(carry->state.value.re), carry->state.exponent};
    map_t *total = carry->levels.totals, kept = identity_map(rule);
    if (is_serial && folds) kept.gain.value.re = total->gain.value.re, kept.offset = total->offset;
    ptrdiff_t done = 0;
    for (; done < count; done++, lane += step) {
        const measure_t run = measure_of(rule, lanes, lane, 0);
        scaled_t *own = is_serial ? &h : &carry[done].state;
        if (passes) lanes.state[lane] = own->value.re;
        if (passes && rule & (PRODUCT | RANGED)) lanes.exponent[lane] = own->exponent;
        if (RARELY(!is_ordinary(rule, run))) break;
        map_t *own_total = is_serial ? &kept : carry[done].levels.totals;
        if (!cross_quickly(rule, run.gain.re, run.offset.re, passes, own, folds, own_total)) break;
    }
    if (is_serial && passes) carry->state.value.re = h.value.re;
    if (is_serial && folds) total->gain.value.re = kept.gain.value.re, total->offset.value.re = kept.offset.value.re;
    return done;
}
