"""Advancing the chains of a panel, one step after another, and passing a state over a whole run."""

from libc.math cimport INFINITY, fabs, isfinite, isinf, ldexp


# A step takes the state h past one element, with the coefficients a and b.
cdef enum Rule:
    MAXIMUM  # of h and a, passing over NaN
    PRODUCT  # a h
    AFFINE  # a h + b
    ADJOINT  # a (h + b)
    # The last two again, with zero times infinity as zero: for the gradient of a product.
    ABSORBING_AFFINE
    ABSORBING_ADJOINT

cdef enum:
    # How far, in powers of two, a run that is passed over may grow a state...
    MOST_GROWTH = 100
    # ...and how close to either end of the exponent range that state may be.
    SAFE_EXPONENT = 900


# Each pointer is to a panel.
cdef struct Chains:
    Rule rule
    const double* a
    const double* b
    const double* restarts  # not zero at each element that starts from the identity; or NULL
    double* out  # may be ``a`` or ``b``
    bint exclusive  # ``out`` gets the state before each step
    bint backward

# What a run does to the state that enters it, for each lane.
cdef struct Totals:
    double* alone  # the state that leaves, if the identity enters
    double* gain  # the product of a
    double* growth  # that of its magnitudes above 1, which bounds every partial product
    double* restarted


cdef inline double identity(Rule rule) noexcept nogil:
    return -INFINITY if rule == MAXIMUM else 1 if rule == PRODUCT else 0


cdef inline double larger(double kept, double other) noexcept nogil:
    return other if other > kept else kept


cdef inline double absorbing_product(double a, double b) noexcept nogil:
    cdef double product = a * b
    return 0 if (product != product) & (a == a) & (b == b) else product


cdef inline double take_step(Rule rule, double a, double b, double h) noexcept nogil:
    if rule == MAXIMUM:
        return larger(h, a)
    if rule == PRODUCT:
        return a * h
    if rule == AFFINE:
        return a * h + b
    if rule == ADJOINT:
        return a * (h + b)
    if rule == ABSORBING_AFFINE:
        return absorbing_product(a, h) + b
    return absorbing_product(a, h + b)


cdef inline void advance_as(
    Chains chains, Rule rule, bint restarts, bint writes, double* state, Py_ssize_t steps,
    Py_ssize_t lanes,
) noexcept nogil:
    """The three arguments after ``chains`` are constants, so the inner loop vectorises."""
    cdef Py_ssize_t step, lane, at
    cdef double a, before, after
    for step in range(steps):
        at = (steps - 1 - step if chains.backward else step) * lanes
        for lane in range(lanes):
            a, before = chains.a[at + lane], state[lane]
            if restarts:
                before = identity(rule) if chains.restarts[at + lane] != 0 else before
                if rule == ABSORBING_AFFINE:  # this factor, even a NaN, is in no result
                    a = 0 if chains.restarts[at + lane] != 0 else a
            after = take_step(rule, a, chains.b[at + lane], before)
            state[lane] = after
            if writes:
                chains.out[at + lane] = before if chains.exclusive else after


cdef inline void advance_by(
    Chains chains, Rule rule, double* state, Py_ssize_t steps, Py_ssize_t lanes
) noexcept nogil:
    if chains.restarts != NULL and chains.out != NULL:
        advance_as(chains, rule, True, True, state, steps, lanes)
    elif chains.restarts != NULL:
        advance_as(chains, rule, True, False, state, steps, lanes)
    elif chains.out != NULL:
        advance_as(chains, rule, False, True, state, steps, lanes)
    else:
        advance_as(chains, rule, False, False, state, steps, lanes)


cdef inline void advance_chains(
    Chains chains, double* state, Py_ssize_t steps, Py_ssize_t lanes
) noexcept nogil:
    if chains.rule == MAXIMUM:
        advance_by(chains, MAXIMUM, state, steps, lanes)
    elif chains.rule == PRODUCT:
        advance_by(chains, PRODUCT, state, steps, lanes)
    elif chains.rule == AFFINE:
        advance_by(chains, AFFINE, state, steps, lanes)
    elif chains.rule == ADJOINT:
        advance_by(chains, ADJOINT, state, steps, lanes)
    elif chains.rule == ABSORBING_AFFINE:
        advance_by(chains, ABSORBING_AFFINE, state, steps, lanes)
    else:
        advance_by(chains, ABSORBING_ADJOINT, state, steps, lanes)


cdef inline void measure_rows(
    const double* a, Totals totals, Py_ssize_t rows, Py_ssize_t lanes
) noexcept nogil:
    cdef Py_ssize_t row, lane
    cdef double gain, growth
    for lane in range(lanes):
        gain, growth = totals.gain[lane], totals.growth[lane]
        for row in range(rows):
            gain *= a[row * lanes + lane]
            growth *= larger(1, fabs(a[row * lanes + lane]))
        totals.gain[lane], totals.growth[lane] = gain, growth


cdef inline void measure_gains(
    const double* a, Totals totals, Py_ssize_t steps, Py_ssize_t lanes
) noexcept nogil:
    cdef Py_ssize_t step, lane
    for lane in range(lanes):
        totals.gain[lane] = totals.growth[lane] = 1
    for step in range(0, steps & -4, 4):
        measure_rows(a + step * lanes, totals, 4, lanes)
    for step in range(steps & -4, steps):
        measure_rows(a + step * lanes, totals, 1, lanes)


cdef inline double pass_over(
    const Chains* chains, const Totals* totals, double h, Py_ssize_t lane, Py_ssize_t steps,
    Py_ssize_t lanes,
) noexcept nogil:
    """The state that leaves a run when ``h`` enters it.

    The totals give that at once, unless a product of factors may have left float64's range where
    the state itself would not, or the terms cancel what the factors amplify. Then the run is taken
    step by step.
    """
    cdef Rule rule = chains.rule
    if totals.restarted[lane] != 0:
        return totals.alone[lane]
    if rule == MAXIMUM:
        return larger(h, totals.alone[lane])
    cdef double carried = totals.gain[lane] * h
    cdef double result = carried if rule == PRODUCT else carried + totals.alone[lane]
    cdef bint tame = (
        (totals.growth[lane] <= ldexp(1, MOST_GROWTH))
        & (fabs(h) <= larger(1, min(fabs(result), 1.0) * ldexp(1, SAFE_EXPONENT)))
        & (fabs(carried) <= 2 * larger(fabs(h), fabs(result)))
    )
    if h != h or isfinite(result) and (tame or h == 0):
        return result
    if isinf(h) and isinf(result) and (rule == PRODUCT or isfinite(totals.alone[lane])):
        return result  # no factor is zero and no term infinite, so the state only changes sign
    cdef Py_ssize_t step, at
    for step in range(steps):
        at = (steps - 1 - step if chains.backward else step) * lanes + lane
        h = take_step(rule, chains.a[at], chains.b[at], h)
    return h
