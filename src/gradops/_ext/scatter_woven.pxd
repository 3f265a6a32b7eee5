"""Sums of four slabs of single floats that share an index, *woven* so that a cell is one vector."""

from libc.stdint cimport uint32_t
from libc.string cimport memset

from gradops._ext.bytes cimport AHEAD, move_bytes, prefetch
from gradops._ext.fours cimport four_add, four_load, four_store
from gradops._ext.lanes cimport FLOAT64, is_float, item_size
from gradops._ext.scatter_plan cimport CACHED_SUMS, Scatter
from gradops._ext.squares cimport transpose_reals


cdef enum:
    WOVEN_SLABS = 4
    WOVEN_BATCH = 128  # items of each slab
    FEWEST_WOVEN_ENTRIES = 32


cdef inline bint weaves_well(const Scatter* self, Py_ssize_t outer) noexcept:
    """The table must stay in cache, and have entries enough to repay weaving it."""
    return (
        is_float(self.kind) and self.inner == 1 and self.index_step == 0 and not self.long_index
        and outer >= WOVEN_SLABS * self.threads and 4 <= self.length <= CACHED_SUMS // 8
        and self.count >= max(self.length // 2, <Py_ssize_t>FEWEST_WOVEN_ENTRIES)
    )


cdef inline Py_ssize_t batch_from(Py_ssize_t first, Py_ssize_t length) noexcept nogil:
    """Never so long as to leave less than a square."""
    return length - first if length - first < WOVEN_BATCH + 4 else WOVEN_BATCH


cdef inline void weave(
    const Scatter* self, double* cells, const char* src, Py_ssize_t slabs, Py_ssize_t length,
    const uint32_t* positions,
) noexcept nogil:
    """Set the cells to the items of slabs of ``length``, or add those at their ``positions``."""
    cdef double terms[WOVEN_SLABS * (WOVEN_BATCH + 4)]
    cdef char* runs[WOVEN_SLABS]
    cdef double* cell
    cdef Py_ssize_t i, k, n, ahead, first = 0, size = item_size(self.kind)
    while first < length:
        n, ahead = batch_from(first, length), min(length, <Py_ssize_t>2 * WOVEN_BATCH)
        if first + ahead >= length:  # into the next slabs
            ahead += (WOVEN_SLABS - 1) * length
        for k in range(WOVEN_SLABS):  # the last slab stands for missing ones
            runs[k] = <char*>src + (min(k, slabs - 1) * length + first) * size
            for i in range(0, n * size, 64):
                prefetch(runs[k] + i, ahead * size)
        cell = cells + WOVEN_SLABS * first if positions == NULL else terms
        transpose_reals(cell, WOVEN_SLABS, runs, 0, n, self.kind, True)
        for i in range(0 if positions == NULL else n):
            cell = cells + WOVEN_SLABS * <Py_ssize_t>positions[first + i]
            four_store(
                cell, four_add(four_load(cell, FLOAT64), four_load(terms + 4 * i, FLOAT64)), FLOAT64
            )
        first += n


cdef inline void add_woven(
    const Scatter* self, double* cells, Py_ssize_t outer, Py_ssize_t slabs, const double* counts
) noexcept nogil:
    """All of the work for ``slabs`` from ``outer``. With ``counts``, it makes means."""
    cdef double stage[WOVEN_SLABS * (WOVEN_BATCH + 4)]
    cdef char* runs[WOVEN_SLABS]
    cdef Py_ssize_t i, k, n, first = 0, length = self.length, size = item_size(self.kind)
    if self.base == NULL:
        memset(cells, 0, WOVEN_SLABS * length * sizeof(double))
    else:
        weave(self, cells, self.base + outer * length * size, slabs, length, NULL)
    weave(
        self, cells, self.values + outer * self.count * size, slabs, self.count,
        <const uint32_t*>self.index,
    )
    for i in range(0 if counts == NULL else length):
        for k in range(WOVEN_SLABS):
            cells[WOVEN_SLABS * i + k] /= counts[i]
    for k in range(WOVEN_SLABS):
        runs[k] = <char*>(stage + k * (WOVEN_BATCH + 4))
    while first < length:
        n = batch_from(first, length)
        transpose_reals(cells + WOVEN_SLABS * first, WOVEN_SLABS, runs, 0, n, self.kind, False)
        for k in range(slabs):
            i = ((outer + k) * length + first) * size
            move_bytes(self.dst + i, runs[k], n * size, 0, AHEAD, self.stream)
        first += n
