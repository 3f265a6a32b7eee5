"""Adding rows of floats into a table straight from memory, as one or two vectors each."""

from libc.stdint cimport uint32_t

from gradops._ext.index.scatter cimport SUMS_AHEAD, Scatter
from gradops._ext.index.scatter_runs cimport SAMPLED, count_repeats
from gradops._ext.simd.bytes cimport AHEAD, prefetch
from gradops._ext.simd.vec8 cimport (
    FLOAT64, MASKS_WELL, kind_of, number, vec8, vec8_add, vec8_load, vec8_store, vec8_zero, wide,
)


cdef inline bint fits_vectors(const Scatter* self) noexcept nogil:
    return not self.long_index and (3 <= self.inner <= 16 if MASKS_WELL else self.inner in (8, 16))


cdef inline void add_rows_as(
    wide* cells, Py_ssize_t first, const uint32_t* positions, const number* values,
    const uint32_t* chosen, Py_ssize_t n, Py_ssize_t inner, bint prefetches, bint keeps,
) noexcept nogil:
    """It ``keeps`` the sums in registers for as long as the position stays the same."""
    cdef Py_ssize_t i = 0, j, low = min(inner, 8), high = inner - low
    cdef int kind = kind_of(values)
    cdef uint32_t position
    cdef vec8 sums, more = vec8_zero()
    cdef wide* cell
    while i < n:
        if prefetches and i + SUMS_AHEAD < n:
            j = i + SUMS_AHEAD if chosen == NULL else chosen[i + SUMS_AHEAD]
            cell = cells + (positions[j] - first) * inner
            prefetch(cell, 0)
            prefetch(cell + inner - 1, 0)
        j = i if chosen == NULL else chosen[i]
        position = positions[j]
        cell = cells + (position - first) * inner
        sums = vec8_load(cell, low, FLOAT64)
        if high:
            more = vec8_load(cell + 8, high, FLOAT64)
        while True:
            prefetch(values + j * inner, 2 * AHEAD)
            sums = vec8_add(sums, vec8_load(values + j * inner, low, kind), FLOAT64)
            if high:
                more = vec8_add(more, vec8_load(values + j * inner + 8, high, kind), FLOAT64)
            i += 1
            if not keeps or i == n:
                break
            j = i if chosen == NULL else chosen[i]
            if positions[j] != position:
                break
        vec8_store(cell, sums, low, FLOAT64)
        if high:
            vec8_store(cell + 8, more, high, FLOAT64)


cdef inline void add_rows(
    wide* cells, Py_ssize_t first, const uint32_t* positions, const number* values,
    const uint32_t* chosen, Py_ssize_t n, Py_ssize_t inner, bint prefetches,
) noexcept nogil:
    """``n`` entries, which are ``chosen`` unless that is null. The cells start at ``first``."""
    # A load waits longest for a masked store, so there short runs pay too.
    cdef Py_ssize_t fewest = SAMPLED - 3 if inner % 8 == 0 else SAMPLED // 2
    if count_repeats(positions, n) >= fewest:
        add_rows_as(cells, first, positions, values, chosen, n, inner, False, True)
    elif inner == 8:
        add_rows_as(cells, first, positions, values, chosen, n, 8, prefetches, False)
    elif inner == 16:
        add_rows_as(cells, first, positions, values, chosen, n, 16, prefetches, False)
    elif MASKS_WELL:
        add_rows_as(cells, first, positions, values, chosen, n, inner, prefetches, False)
