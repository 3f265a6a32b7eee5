// The results of a run of products that plain arithmetic cannot reach. Beside what one_run.cl
// needs, the file that includes this one defines put_at.

RARE void put_scaled_products(int rule, run_t run, scaled_t before) {
    scaled_t own = plain(number_of(REAL(1)));
    ROLLED for (int k = 0; k < run.count; k++) {
        own = scaled_product(rule, own, scaled(rule, factor_at(rule, run, k), 0));
        put_at(rule, run, k, unscaled(rule, scaled_product(rule, before, own)));
    }
}

INLINE bool is_wild_gradient(int rule, spread_t spread, scaled_t before, scaled_t h) {
    return is_wild(spread) || h.exponent ||
        equal(size_of_number(rule, before.value), REAL(INFINITY));
}

// The gradient of a product, from the product `before` the run and the state `h` after it.
RARE void put_scaled_gradients(int rule, run_t run, scaled_t before, scaled_t h) {
    const int forward = PRODUCT | (HAS(rule, TWO_PARTS) ? TWO_PARTS : 0);
    scaled_t weights[STEPS_OF_A_RUN], own = plain(number_of(REAL(1)));
    ROLLED for (int k = 0; k < run.count; k++) {
        weights[k] = scaled_product(forward, before, own);
        own = scaled_product(forward, own, scaled(forward, factor_at(rule, run, k), 0));
    }
    ROLLED for (int k = run.count - 1; k >= 0; k--) {
        const scaled_t total = take_scaled_step(rule, run, k, &h);
        put_at(rule, run, k, unscaled(rule, scaled_product(rule, weights[k], total)));
    }
}
