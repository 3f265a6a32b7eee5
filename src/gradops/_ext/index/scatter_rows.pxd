"""Adding rows of floats into a table straight from memory, as one or two vectors each."""

from libc.stdint cimport uint32_t

from gradops._ext.index.scatter cimport SUMS_AHEAD, Scatter
from gradops._ext.simd.bytes cimport AHEAD, prefetch
from gradops._ext.simd.vec8 cimport (
    FLOAT64, MASKS_WELL, kind_of, number, vec8, vec8_add, vec8_load, vec8_store, wide,
)


cdef inline bint fits_vectors(const Scatter* self) noexcept nogil:
    return not self.long_index and (3 <= self.inner <= 16 if MASKS_WELL else self.inner in (8, 16))


cdef inline void add_vector(wide* cell, const number* terms, Py_ssize_t n) noexcept nogil:
    cdef vec8 sums = vec8_load(cell, n, FLOAT64)
    vec8_store(cell, vec8_add(sums, vec8_load(terms, n, kind_of(terms)), FLOAT64), n, FLOAT64)


cdef inline void add_rows_as(
    wide* cells, Py_ssize_t first, const uint32_t* positions, const number* values,
    const uint32_t* chosen, Py_ssize_t n, Py_ssize_t inner, bint prefetches,
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef wide* cell
    for i in range(n):
        if prefetches and i + SUMS_AHEAD < n:
            j = i + SUMS_AHEAD if chosen == NULL else chosen[i + SUMS_AHEAD]
            cell = cells + (positions[j] - first) * inner
            prefetch(cell, 0)
            prefetch(cell + inner - 1, 0)
        j = i if chosen == NULL else chosen[i]
        cell = cells + (positions[j] - first) * inner
        prefetch(values + j * inner, 2 * AHEAD)
        add_vector(cell, values + j * inner, min(inner, 8))
        if inner > 8:
            add_vector(cell + 8, values + j * inner + 8, inner - 8)


cdef inline void add_rows(
    wide* cells, Py_ssize_t first, const uint32_t* positions, const number* values,
    const uint32_t* chosen, Py_ssize_t n, Py_ssize_t inner, bint prefetches,
) noexcept nogil:
    """``n`` entries, which are ``chosen`` unless that is null. The cells start at ``first``."""
    if inner == 8:
        add_rows_as(cells, first, positions, values, chosen, n, 8, prefetches)
    elif inner == 16:
        add_rows_as(cells, first, positions, values, chosen, n, 16, prefetches)
    elif MASKS_WELL:
        add_rows_as(cells, first, positions, values, chosen, n, inner, prefetches)
