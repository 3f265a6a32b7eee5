"""Advancing the chains of a tile, one step after another, and passing a state over a whole run."""

from libc.math cimport INFINITY, fabs, isfinite, isinf, ldexp
from libc.stdint cimport uint16_t

from gradops._ext.simd.f64x4 cimport (
    absorbing_product, f64x4, f64x4_absorbing_product, f64x4_add, f64x4_larger, f64x4_load,
    f64x4_magnitude, f64x4_product, f64x4_replace, f64x4_splat, f64x4_store, larger,
)
from gradops._ext.simd.vec8 cimport FLOAT64


# A step takes the state h past one element, with the coefficients a and b.
cdef enum Rule:
    MAXIMUM  # of h and a, passing over NaN
    PRODUCT  # a h
    AFFINE  # a h + b
    ADJOINT  # a (h + b), and what it puts out is h + b
    # The last two again, with zero times infinity as zero: for the gradient of a product.
    ABSORBING_AFFINE
    ABSORBING_ADJOINT

cdef enum:
    # How far, in powers of two, a run that is passed over may grow a state...
    MOST_GROWTH = 100
    # ...and how close to either end of the exponent range that state may be.
    SAFE_EXPONENT = 900


# ``a``, ``b`` and ``out`` are tiles.
cdef struct Chains:
    Rule rule
    const double* a
    const double* b
    double* out  # may be ``a``, ``b`` or NULL
    bint exclusive  # ``out`` gets the state before each step
    bint backward
    # For each step, the lanes of a block of 16 that start from the identity there; or NULL.
    const uint16_t* restarts
    Py_ssize_t a_pitch  # 0 if one row serves all steps

# What a run does to the state that enters it, for each lane.
cdef struct Totals:
    double* alone  # the state that leaves, if the identity enters
    double* gain  # the product of a
    double* growth  # that of its magnitudes above 1, which bounds every partial product


cdef inline double identity(Rule rule) noexcept nogil:
    return -INFINITY if rule == MAXIMUM else 1 if rule == PRODUCT else 0


cdef inline double take_step(Rule rule, double a, double b, double h) noexcept nogil:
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
    Chains chains, Rule rule, Py_ssize_t fours, double* state, Py_ssize_t pitch, Py_ssize_t lane,
    Py_ssize_t step, Py_ssize_t steps,
) noexcept nogil:
    """``rule`` and ``fours`` are constants, so that the states stay in registers."""
    cdef f64x4 h[4]
    cdef f64x4 after[4]
    cdef f64x4 a, b
    cdef bint is_adjoint = rule == ADJOINT or rule == ABSORBING_ADJOINT
    cdef Py_ssize_t k, at, way = -1 if chains.backward else 1, stop = step + way * steps
    for k in range(fours):
        h[k] = f64x4_load(state + lane + 4 * k, FLOAT64)
    while step != stop:
        if chains.restarts != NULL and chains.restarts[step]:
            for k in range(fours):
                h[k] = f64x4_replace(
                    h[k], chains.restarts[step] >> ((lane + 4 * k) & 15), identity(rule)
                )
        at = step * pitch + lane
        for k in range(fours):
            a = f64x4_load(chains.a + step * chains.a_pitch + lane + 4 * k, FLOAT64)
            b = f64x4_load(chains.b + at + 4 * k, FLOAT64)
            if is_adjoint:
                h[k] = f64x4_add(h[k], b)
            if rule == MAXIMUM:
                after[k] = f64x4_larger(h[k], a)
            elif rule >= ABSORBING_AFFINE:
                after[k] = f64x4_absorbing_product(a, h[k])
            else:
                after[k] = f64x4_product(a, h[k])
            if rule == AFFINE or rule == ABSORBING_AFFINE:
                after[k] = f64x4_add(after[k], b)
        if chains.out != NULL and (is_adjoint or chains.exclusive):
            for k in range(fours):
                f64x4_store(chains.out + at + 4 * k, h[k], FLOAT64)
        elif chains.out != NULL:
            for k in range(fours):
                f64x4_store(chains.out + at + 4 * k, after[k], FLOAT64)
        for k in range(fours):
            h[k] = after[k]
        step += way
    for k in range(fours):
        f64x4_store(state + lane + 4 * k, h[k], FLOAT64)


cdef inline void advance_lanes(
    Chains chains, Py_ssize_t fours, double* state, Py_ssize_t pitch, Py_ssize_t lane,
    Py_ssize_t step, Py_ssize_t steps,
) noexcept nogil:
    """So many ``fours`` from ``lane``, through so many ``steps`` from ``step``."""
    if chains.rule == MAXIMUM:
        advance_as(chains, MAXIMUM, fours, state, pitch, lane, step, steps)
    elif chains.rule == PRODUCT:
        advance_as(chains, PRODUCT, fours, state, pitch, lane, step, steps)
    elif chains.rule == AFFINE:
        advance_as(chains, AFFINE, fours, state, pitch, lane, step, steps)
    elif chains.rule == ADJOINT:
        advance_as(chains, ADJOINT, fours, state, pitch, lane, step, steps)
    elif chains.rule == ABSORBING_AFFINE:
        advance_as(chains, ABSORBING_AFFINE, fours, state, pitch, lane, step, steps)
    else:
        advance_as(chains, ABSORBING_ADJOINT, fours, state, pitch, lane, step, steps)


cdef inline void measure_lanes(
    Chains chains, Py_ssize_t fours, Totals totals, Py_ssize_t lane, Py_ssize_t steps
) noexcept nogil:
    """Their gain and growth."""
    cdef f64x4 gain[4]
    cdef f64x4 growth[4]
    cdef f64x4 a, one = f64x4_splat(1)
    cdef Py_ssize_t k, step
    for k in range(fours):
        gain[k] = growth[k] = one
    for step in range(steps):
        for k in range(fours):
            a = f64x4_load(chains.a + step * chains.a_pitch + lane + 4 * k, FLOAT64)
            gain[k] = f64x4_product(gain[k], a)
            growth[k] = f64x4_product(growth[k], f64x4_larger(one, f64x4_magnitude(a)))
    for k in range(fours):
        f64x4_store(totals.gain + lane + 4 * k, gain[k], FLOAT64)
        f64x4_store(totals.growth + lane + 4 * k, growth[k], FLOAT64)


cdef inline double pass_over(
    const Chains* chains, const Totals* totals, double h, Py_ssize_t lane, Py_ssize_t steps,
    Py_ssize_t pitch,
) noexcept nogil:
    """The state that leaves a run without restarts when ``h`` enters it.

    The totals give that at once, unless a product of factors may have left float64's range where
    the state itself would not, or the terms cancel what the factors amplify. Then the run is taken
    step by step.
    """
    cdef Rule rule = chains.rule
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
        at = steps - 1 - step if chains.backward else step
        h = take_step(rule, chains.a[at * chains.a_pitch + lane], chains.b[at * pitch + lane], h)
    return h
