"""Sums of four slabs of floats that share an index, interleaved so that a cell is a vector."""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memset

from gradops._ext.index.scatter cimport CACHED_SUMS, Scatter
from gradops._ext.simd.bytes cimport AHEAD, move_bytes, prefetch
from gradops._ext.simd.f64x4 cimport f64x4_add, f64x4_load, f64x4_store
from gradops._ext.simd.transpose4x4 cimport transpose_reals
from gradops._ext.simd.vec8 cimport FLOAT64, is_float, item_size


cdef enum:
    INTERLEAVED = 4
    SLAB_BATCH = 128  # items of each slab
    FEWEST_INTERLEAVED_ENTRIES = 32


cdef inline bint interleaves_well(const Scatter* self, Py_ssize_t outer) noexcept:
    """The table must stay in cache, and have entries enough to repay interleaving it."""
    return (
        is_float(self.kind) and self.inner == 1 and self.index_step == 0 and not self.long_index
        and outer >= INTERLEAVED * self.threads and 4 <= self.length <= CACHED_SUMS // 8
        and self.count >= max(self.length // 2, <Py_ssize_t>FEWEST_INTERLEAVED_ENTRIES)
    )


cdef inline Py_ssize_t batch_from(Py_ssize_t first, Py_ssize_t length) noexcept nogil:
    """Never so long as to leave less than a square."""
    return length - first if length - first < SLAB_BATCH + 4 else SLAB_BATCH


cdef inline void interleave(
    const Scatter* self, double* cells, const char* src, Py_ssize_t slabs, Py_ssize_t length,
    const uint32_t* positions,
) noexcept nogil:
    """Set the cells to the items of slabs of ``length``, or add those at their ``positions``."""
    cdef double terms[INTERLEAVED * (SLAB_BATCH + 4)]
    cdef char* runs[INTERLEAVED]
    cdef double* cell
    cdef Py_ssize_t i, k, n, ahead, first = 0, size = item_size(self.kind)
    while first < length:
        n, ahead = batch_from(first, length), min(length, <Py_ssize_t>2 * SLAB_BATCH)
        if first + ahead >= length:  # into the next slabs
            ahead += (INTERLEAVED - 1) * length
        for k in range(INTERLEAVED):  # the last slab stands for missing ones
            runs[k] = <char*>src + (min(k, slabs - 1) * length + first) * size
            for i in range(0, n * size, 64):
                prefetch(runs[k] + i, ahead * size)
        cell = cells + INTERLEAVED * first if positions == NULL else terms
        transpose_reals(cell, INTERLEAVED, runs, 0, n, self.kind, True)
        for i in range(0 if positions == NULL else n):
            cell = cells + INTERLEAVED * <Py_ssize_t>positions[first + i]
            total = f64x4_add(f64x4_load(cell, FLOAT64), f64x4_load(terms + 4 * i, FLOAT64))
            f64x4_store(cell, total, FLOAT64)
        first += n


cdef inline void add_interleaved(
    const Scatter* self, double* cells, Py_ssize_t outer, Py_ssize_t slabs, const int64_t* counts
) noexcept nogil:
    """All of the work for ``slabs`` from ``outer``. With ``counts``, it makes means."""
    cdef double stage[INTERLEAVED * (SLAB_BATCH + 4)]
    cdef char* runs[INTERLEAVED]
    cdef Py_ssize_t i, k, n, first = 0, length = self.length, size = item_size(self.kind)
    if self.base == NULL:
        memset(cells, 0, INTERLEAVED * length * sizeof(double))
    else:
        interleave(self, cells, self.base + outer * length * size, slabs, length, NULL)
    interleave(
        self, cells, self.values + outer * self.count * size, slabs, self.count,
        <const uint32_t*>self.index,
    )
    for i in range(0 if counts == NULL else length):
        for k in range(INTERLEAVED):
            cells[INTERLEAVED * i + k] /= max(<double>counts[i], 1.0)
    for k in range(INTERLEAVED):
        runs[k] = <char*>(stage + k * (SLAB_BATCH + 4))
    while first < length:
        n = batch_from(first, length)
        transpose_reals(cells + INTERLEAVED * first, INTERLEAVED, runs, 0, n, self.kind, False)
        for k in range(slabs):
            i = ((outer + k) * length + first) * size
            move_bytes(self.dst + i, runs[k], n * size, 0, AHEAD, self.stream)
        first += n
