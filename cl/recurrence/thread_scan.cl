// One scan of a sweep. A lane finds the map of its run, learns from the tile which state enters
// it, and then takes the run step by step.
#include "recurrence/block_scan.cl"

// In the order of memory. Bit k of `bounds` is set if a segment ends just before item k.
typedef struct { real_t a[RUN], b[RUN]; int bounds; } chain_t;

#define IN_ORDER(backward, i) ((backward) ? RUN - 1 - (i) : (i))

INLINE bool restarts_at(const chain_t *chain, bool backward, int k) {
    return chain->bounds >> (k + backward) & 1;
}

INLINE real_t take_step(int rule, real_t a, real_t b, real_t h, bool is_first) {
    if (is_first) h = first_state(rule);
    if (rule & MAXIMUM) return a > h ? a : h;
    if (rule & PRODUCT) return a * h;
    if (rule & ADJOINT) return times(rule, a, h + b);
    return is_first ? b : times(rule, a, h) + b;
}

// For a run whose plain product is far from 1: each factor gives up its exponent.
INLINE void remap_with_care(int rule, const chain_t *chain, bool backward, map_t *map) {
    bool saturated = false;
    map->gain = 1;
    UNROLLED for (int i = 0; i < RUN; i++) {
        const int k = IN_ORDER(backward, i);
        real_t a = chain->a[k], b = chain->b[k];
        if (can_saturate(rule)) {
            if (saturated || (isinf(a) && !(rule & ADJOINT))) b = unless_finite(b);
            saturated |= isinf(a);
            if (saturated) a = sign(a);
            map->offset = take_step(rule, a, b, map->offset, i == 0);
        }
        const bool restarts = restarts_at(chain, backward, k);
        int exponent = 0;
        const real_t fraction = saturated ? a : frexp(a, &exponent);
        map->gain = restarts ? fraction : times(rule, map->gain, fraction);
        map->exponent = exponent + (restarts ? 0 : map->exponent);
    }
    if (saturated) map->exponent += SATURATED;
}

INLINE map_t map_of(int rule, const chain_t *chain, bool backward) {
    real_t state = 0, gain = 1;
    bool dips = false;
    UNROLLED for (int i = 0; i < RUN; i++) {
        const int k = IN_ORDER(backward, i);
        const bool is_first = i == 0 || restarts_at(chain, backward, k);
        state = take_step(rule, chain->a[k], chain->b[k], state, is_first);
        gain = rule & PRODUCT ? state : is_first ? chain->a[k] : gain * chain->a[k];
        dips |= !(rule & NARROW) && fabs(gain) < 1 / TAME;
    }
    const bool restarts = chain->bounds >> backward & ((1 << RUN) - 1);
    if (rule & MAXIMUM) return (map_t){state, 0, 0, restarts};
    map_t map = {gain, rule & PRODUCT ? 0 : state, 0, restarts};
    if (has_exponent(rule) && (dips || !is_tame(gain)))
        remap_with_care(rule, chain, backward, &map);
    return map;
}

// `states` get those after each step, or if `exclusive`, before it. Every lane must call it.
INLINE void scan_chain(int rule, tile_t tile, const chain_t *chain, bool backward, bool exclusive,
                       map_t *carry, real_t *states) {
    const map_t own = map_of(rule, chain, backward);
    real_t state = state_after(rule, block_scan(rule, tile, backward, own, carry));
    UNROLLED for (int i = 0; i < RUN; i++) {
        const int k = IN_ORDER(backward, i);
        const bool restarts = restarts_at(chain, backward, k);
        const real_t before = restarts ? first_state(rule) : state;
        state = take_step(rule, chain->a[k], chain->b[k], state, restarts);
        states[k] = exclusive ? before : state;
    }
}
