"""For each entry, the sum of the products of two rows, in the order of cl/segment/dot_rows.cl."""

from cython.parallel cimport prange
from libc.math cimport isfinite
from libc.stdint cimport int64_t

from gradops._ext.common.array cimport Argument, Array, kernel
from gradops._ext.common.team cimport (
    WIDE_BYTES, Team, claim_range, close_team, open_team, threads_for,
)
from gradops._ext.index.positions cimport Positions, open_positions, position_at
from gradops._ext.segment.reduce_op cimport key_of
from gradops._ext.simd.bytes cimport prefetch
from gradops._ext.simd.vec8 cimport (
    FLOAT32, FLOAT64, item_size, load_real, narrow_reals, real_kind, vec8, vec8_add,
    vec8_group_totals, vec8_load, vec8_multiply, vec8_store, vec8_zero, widen_reals,
)


cdef enum:
    VECTORS = 4, CHAINS = 8 * VECTORS
    STRIP = 256  # columns that are widened at a time
    BATCH = 64  # entries
    ROWS_AHEAD = 8


cdef struct Dots:
    const char* table
    const char* grad
    const char* weights
    const double* divisors
    char* dst
    Positions rows, labels
    int table_kind, grad_kind, weights_kind, dst_kind
    Py_ssize_t entries, inner, table_pitch, grad_pitch, skipped_row
    bint is_tied


cdef inline void add_products(
    double* chains, bint is_first, const char* x, const char* g, Py_ssize_t n, int kind,
    Py_ssize_t x_ahead, Py_ssize_t g_ahead,
) noexcept nogil:
    cdef vec8 sums[VECTORS]
    cdef vec8 product
    cdef Py_ssize_t k, lanes, step = 8 * item_size(kind)
    for k in range(VECTORS):
        sums[k] = vec8_zero() if is_first else vec8_load(chains + 8 * k, 8, FLOAT64)
    prefetch(x, x_ahead + ((n + 7) >> 3) * step - 1)  # also unused lanes: see `widen`
    prefetch(g, g_ahead + ((n + 7) >> 3) * step - 1)
    while n >= CHAINS:
        for k in range(VECTORS):
            if k * step % 64 == 0:
                prefetch(x, x_ahead + k * step)
                prefetch(g, g_ahead + k * step)
            product = vec8_multiply(
                vec8_load(x + k * step, 8, kind), vec8_load(g + k * step, 8, kind)
            )
            sums[k] = vec8_add(sums[k], product, FLOAT64)
        x, g, n = x + VECTORS * step, g + VECTORS * step, n - CHAINS
    for k in range(VECTORS):
        if n > 8 * k:
            lanes = min(n - 8 * k, <Py_ssize_t>8)
            prefetch(x, x_ahead + k * step)
            prefetch(g, g_ahead + k * step)
            product = vec8_multiply(
                vec8_load(x + k * step, lanes, kind), vec8_load(g + k * step, lanes, kind)
            )
            sums[k] = vec8_add(sums[k], product, FLOAT64)
        vec8_store(chains + 8 * k, sums[k], 8, FLOAT64)


cdef void add_widened(
    const Dots* self, double* chains, Py_ssize_t entry, const char* x, const char* g,
    Py_ssize_t x_ahead, Py_ssize_t g_ahead,
) noexcept nogil:
    cdef double xs[STRIP + 8]
    cdef double gs[STRIP + 8]
    cdef const int64_t* keys
    cdef double share, weight = 1
    cdef bint ties
    cdef Py_ssize_t column, i, n
    if self.weights != NULL and self.is_tied:
        weight = load_real(self.weights, entry, self.weights_kind)
    column = 0
    while column < self.inner:
        n = min(self.inner - column, <Py_ssize_t>STRIP)
        widen_reals(xs, x + column * item_size(self.table_kind), n, self.table_kind, x_ahead)
        if self.is_tied:
            keys = <const int64_t*>g + column
            for i in range(n):
                share = (<const double*>keys)[self.inner + i]
                ties = key_of(weight * xs[i] + 0.0) == keys[i]
                xs[i], gs[i] = xs[i] if ties else 0.0, share if ties else 0.0
        else:
            widen_reals(gs, g + column * item_size(self.grad_kind), n, self.grad_kind, g_ahead)
        add_products(chains, column == 0, <char*>xs, <char*>gs, n, FLOAT64, 0, 0)
        column += STRIP


cdef double add_in_order(
    const Dots* self, Py_ssize_t entry, Py_ssize_t row, Py_ssize_t bag
) noexcept nogil:
    cdef const char* g = self.grad + bag * self.grad_pitch
    cdef double x, total = 0
    cdef double weight = load_real(self.weights, entry, self.weights_kind) if self.weights else 1
    cdef Py_ssize_t i
    for i in range(self.inner):
        x = load_real(self.table + row * self.table_pitch, i, self.table_kind)
        if not self.is_tied:
            total += x * load_real(g, i, self.grad_kind)
        elif key_of(weight * x + 0.0) == (<const int64_t*>g)[i]:
            total += x * (<const double*>g)[self.inner + i]
    return total


cdef inline void total_eight(double* totals, const double* chains) noexcept nogil:
    cdef vec8 parts[VECTORS]
    cdef int k
    for k in range(VECTORS):
        parts[k] = vec8_group_totals(<char*>(chains + 8 * k), CHAINS * sizeof(double), FLOAT64)
    parts[0] = vec8_add(parts[0], parts[1], FLOAT64)
    parts[2] = vec8_add(parts[2], parts[3], FLOAT64)
    vec8_store(totals, vec8_add(parts[0], parts[2], FLOAT64), 8, FLOAT64)


cdef void dot_range(const Dots* shared, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Dots self = shared[0]
    cdef double chains[8 * CHAINS]
    cdef double totals[BATCH + 8]
    cdef Py_ssize_t rows[BATCH + ROWS_AHEAD]
    cdef Py_ssize_t bags[BATCH + ROWS_AHEAD]
    cdef Py_ssize_t i, n, first, x_ahead, g_ahead
    cdef const char* x
    cdef const char* g
    cdef double* own
    cdef bint is_alike = self.table_kind == self.grad_kind and not self.is_tied
    cdef int kind = self.table_kind if is_alike else -1
    for i in range(8 * CHAINS):
        chains[i] = 0
    first = start
    while first < stop:
        n = min(stop - first, <Py_ssize_t>BATCH)
        for i in range(n + ROWS_AHEAD):
            rows[i] = position_at(self.rows, min(first + i, self.entries - 1))
            bags[i] = position_at(self.labels, min(first + i, self.entries - 1))
        for i in range(n):
            x, g = self.table + rows[i] * self.table_pitch, self.grad + bags[i] * self.grad_pitch
            x_ahead = (rows[i + ROWS_AHEAD] - rows[i]) * self.table_pitch
            g_ahead = (bags[i + ROWS_AHEAD] - bags[i]) * self.grad_pitch
            own = chains + (i & 7) * CHAINS
            if kind == FLOAT32:
                add_products(own, True, x, g, self.inner, FLOAT32, x_ahead, g_ahead)
            elif kind == FLOAT64:
                add_products(own, True, x, g, self.inner, FLOAT64, x_ahead, g_ahead)
            else:
                add_widened(shared, own, first + i, x, g, x_ahead, g_ahead)
            if i & 7 == 7 or i == n - 1:
                total_eight(totals + (i & -8), chains)
        for i in range(n if self.dst_kind == FLOAT64 else 0):
            if not isfinite(totals[i]):
                totals[i] = add_in_order(shared, first + i, rows[i], bags[i])
        for i in range(n if self.divisors != NULL else 0):
            totals[i] /= self.divisors[bags[i]]
        for i in range(n if self.skipped_row >= 0 else 0):
            totals[i] = 0.0 if rows[i] == self.skipped_row else totals[i]
        narrow_reals(
            self.dst + first * item_size(self.dst_kind), totals, n, self.dst_kind, 0, False
        )
        first += BATCH


cdef void dot_rows(
    Array table, Array grad, Array labels, Array dst, bint is_tied, Array rows, Array weights,
    Array divisors, Py_ssize_t skipped_row,
) noexcept:
    cdef Dots plan = Dots(
        table.data, grad.data, weights.data, <double*>divisors.data, dst.data, open_positions(rows),
        open_positions(labels), real_kind(table), real_kind(grad), real_kind(weights),
        real_kind(dst), dst.shape[0], table.shape[1], table.strides[0], grad.strides[0],
        skipped_row, is_tied,
    )
    cdef Team team
    cdef double work = WIDE_BYTES * <double>plan.entries * (plan.inner + CHAINS)
    cdef int thread, threads = threads_for(work)
    with nogil:
        if open_team(&team, plan.entries, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    dot_range(&plan, team.work[thread].start, team.work[thread].stop)
        else:
            dot_range(&plan, 0, plan.entries)
        close_team(&team)


cdef object enter(const Argument* a, const void* typed):
    dot_rows(
        a[0].array, a[1].array, a[2].array, a[3].array, a[4].number, a[5].array, a[6].array,
        a[7].array, a[8].number,
    )


DOT_ROWS = kernel(<void*>enter)
