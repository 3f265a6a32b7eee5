// For each entry, the sum of the products of two rows. Column c goes to chain c % 32. Each chain is
// added up in order from +0, and then neighbours are added in pairs, pairs of those, and so on.
// A float64 result that is not finite is added up again, in plain order.
//
// row_t   a position among `rows`
// LANES   that share an entry...
// CHAINS  ...and the neighbouring chains of each. Short rows leave the others empty
// BATCH   terms that a lane with one chain loads at once, if there are so many
#include "segment/pooling.cl"

#define ALL_CHAINS 32

KERNEL dot_rows(ARRAY(const uchar, table), ARRAY(const uchar, grad), ARRAY(uchar, dst),
                ARRAY(const row_t, rows), ARRAY(const position_t, labels),
                ARRAY(const uchar, weights), ARRAY(const real_t, divisors), long entries,
                long inner, long skipped_row, options_t given) {
    OPEN(const uchar, table);
    OPEN(const uchar, grad);
    OPEN(uchar, dst);
    OPEN(const row_t, rows);
    OPEN(const position_t, labels);
    OPEN(const uchar, weights);
    OPEN(const real_t, divisors);
    SHARED real_t totals[LANES > 1 ? GROUP : 1];
    const options_t options = OPTIONS;
    const index_t own = GROUP_ID * (GROUP / LANES) + LANE / LANES, width = inner;
    const index_t entry = min(own, (index_t)entries - 1), row = rows[entry], bag = labels[entry];
    const real_t weight = MODE == TIED ? weight_of(weights, entry, options) : REAL(1);

    real_t sums[CHAINS];
    UNROLLED for (int k = 0; k < CHAINS; k++) sums[k] = REAL(0);
    index_t first = LANE % LANES * CHAINS;
#if BATCH > 1
    ROLLED for (; first + (BATCH - 1) * ALL_CHAINS < width; first += BATCH * ALL_CHAINS) {
        real_t products[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++) {
            const index_t column = first + b * ALL_CHAINS;
            products[b] = times(load_real(table, row * width + column, options.src),
                                load_real(grad, bag * width + column, options.operand));
        }
        THRIFTY for (int b = 0; b < BATCH; b++) sums[0] = plus(sums[0], products[b]);
    }
#endif
    ROLLED for (; first < width; first += ALL_CHAINS) {
        THRIFTY for (int c = 0; c < CHAINS; c += PACK) {
            if (first + c >= width) break;
            const reals_t x = load_reals(table, row * width + first + c, options.src);
            reals_t g;
            if (MODE != TIED) g = load_reals(grad, bag * width + first + c, options.operand);
            THRIFTY for (int k = 0; k < PACK; k++) {
                const real_t value = times(weight, x.item[k]);
                if (MODE != TIED || ties_for(grad, bag, width, first + c + k, value, g.item + k))
                    sums[c + k] = plus(sums[c + k], times(x.item[k], g.item[k]));
            }
        }
    }
    THRIFTY for (int span = 1; span < CHAINS; span *= 2)
        THRIFTY for (int k = 0; k < CHAINS; k += 2 * span) sums[k] = plus(sums[k], sums[k + span]);
    real_t parts[LANES];
    parts[0] = sums[0];
#if LANES > 1
    totals[LANE] = sums[0];
    SYNC();
#endif
    if (LANE % LANES || own != entry) return;
    UNROLLED for (int k = 1; k < LANES; k++) parts[k] = totals[LANE + k];
    THRIFTY for (int span = 1; span < LANES; span *= 2)
        THRIFTY for (int k = 0; k < LANES; k += 2 * span)
            parts[k] = plus(parts[k], parts[k + span]);
    if (options.dst.size == 8 && !is_finite(parts[0])) {
        parts[0] = REAL(0);
        ROLLED for (index_t column = 0; column < width; column++) {
            const real_t x = load_real(table, row * width + column, options.src);
            real_t g;
            if (MODE != TIED) g = load_real(grad, bag * width + column, options.operand);
            if (MODE != TIED || ties_for(grad, bag, width, column, times(weight, x), &g))
                parts[0] = plus(parts[0], times(x, g));
        }
    }
    if (options.divides) parts[0] = over(parts[0], divisors[bag]);
    store_real(dst, entry, options.dst, row == (index_t)skipped_row ? REAL(0) : parts[0]);
}
