"""The gradient of a mean or an extreme: each destination's is shared among the values that tie.

All the values of a mean tie. It comes only by the sorted way.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from gradops._ext.index.positions cimport position
from gradops._ext.index.scatter cimport BATCH, CACHED_SUMS, SUMS_AHEAD, Scatter, destination, place
from gradops._ext.segment.reduce_op cimport (
    KEEP_AND_COUNT, KEEP_LARGEST, clear_cells, count_of, double_bits, turn_into_keys, update_cell,
)
from gradops._ext.simd.bytes cimport AHEAD, prefetch, rows_ahead
from gradops._ext.simd.vec8 cimport item_size, narrow_reals, wide, widen_reals


cdef inline void load_keys(
    const Scatter* self, void* keys, Py_ssize_t at, Py_ssize_t n, Py_ssize_t ahead
) noexcept nogil:
    """Of ``n`` values from the element ``at``. ``ahead`` is in elements too."""
    cdef Py_ssize_t size = item_size(self.kind)
    widen_reals(<double*>keys, self.values + at * size, n, self.kind, ahead * size)
    turn_into_keys(keys, n, self.reduction, self.grad != NULL)


cdef inline void divide_among_ties(
    const Scatter* self, wide* cells, Py_ssize_t at, Py_ssize_t n
) noexcept nogil:
    """Put the share of the gradient, from the element ``at``, in the second word of each cell."""
    cdef double grads[BATCH + 8]
    cdef Py_ssize_t i, batch, size = item_size(self.grad_kind)
    while n:
        batch = min(n, <Py_ssize_t>BATCH)
        widen_reals(grads, self.grad + at * size, batch, self.grad_kind, AHEAD)
        for i in range(batch):
            (<double*>cells)[2 * i + 1] = grads[i] / count_of((<int64_t*>cells)[2 * i + 1])
        cells, at, n = cells + 2 * batch, at + batch, n - batch


cdef inline void look_up_shares(
    wide* keys, const wide* cells, const position* positions, Py_ssize_t count, Py_ssize_t inner,
    Py_ssize_t prefetched,
) noexcept nogil:
    cdef Py_ssize_t j, i
    cdef const wide* row
    cdef int64_t ties
    for j in range(count):
        if j < prefetched:
            prefetch(cells + 2 * inner * positions[j + 2 * SUMS_AHEAD], 0)
        row = cells + 2 * inner * positions[j]
        for i in range(inner):
            ties = row[2 * i].integer == keys.integer
            keys.integer = row[2 * i + 1].integer & -ties
            keys += 1


cdef inline void look_up_row(
    const Scatter* self, wide* keys, const wide* cells, Py_ssize_t j, Py_ssize_t n
) noexcept nogil:
    """For entries ``j`` to ``j + n`` of one outer index."""
    cdef Py_ssize_t inner = self.inner, prefetched = 0
    cdef const uint32_t* index = <const uint32_t*>self.index
    if 2 * self.length * inner > CACHED_SUMS:
        prefetched = self.count - j - 2 * SUMS_AHEAD
    if self.long_index:
        look_up_shares(keys, cells, <const uint64_t*>self.index + j, n, inner, prefetched)
    elif inner == 1 and prefetched <= 0:  # with constants, the loops have no branch
        look_up_shares(keys, cells, index + j, n, 1, 0)
    elif inner == 1:
        look_up_shares(keys, cells, index + j, n, 1, prefetched)
    else:
        look_up_shares(keys, cells, index + j, n, inner, prefetched)


cdef inline void spread_from_table(
    const Scatter* self, const wide* cells, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """A range of the entries of all outer indices, given keys and shares from the first one on."""
    cdef wide keys[BATCH + 8]
    cdef Py_ssize_t n, done, batch, inner = self.inner, j = start % self.count
    while start < stop:
        done, batch = 0, min(BATCH // inner, stop - start)
        load_keys(self, keys, start * inner, batch * inner, BATCH)
        while done < batch:
            n = min(batch - done, self.count - j)
            look_up_row(self, keys + done * inner, cells, j, n)
            done, j = done + n, j + n
            if j == self.count:
                cells, j = cells + 2 * self.length * inner, 0
        put_gradient(self, start * inner, keys, batch * inner, AHEAD)
        start += batch


cdef inline void put_gradient(
    const Scatter* self, Py_ssize_t at, const void* shares, Py_ssize_t n, Py_ssize_t ahead
) noexcept nogil:
    cdef char* dst = self.dst + at * item_size(self.grad_kind)
    narrow_reals(dst, <const double*>shares, n, self.grad_kind, ahead, self.stream)


cdef inline void spread_strip(
    const Scatter* self, Py_ssize_t values_at, Py_ssize_t at, Py_ssize_t width, Py_ssize_t entry,
    Py_ssize_t last_entry,
) noexcept nogil:
    """``values_at`` and ``at`` are the strip's start in row 0 of the values and of the gradient."""
    cdef int64_t best[BATCH]
    cdef int64_t ties[BATCH]
    cdef int64_t keys[BATCH + 8]
    cdef double shares[BATCH + 8]
    cdef const void* result = <void*>shares if self.values == NULL else <void*>keys
    cdef Py_ssize_t i, first, target, row, later, size = item_size(self.grad_kind)
    cdef Py_ssize_t inner = self.inner, ahead = rows_ahead(width * size)
    while entry < last_entry:
        first, target = entry, destination(self, entry)
        clear_cells(best, width, KEEP_LARGEST)
        while entry < last_entry and destination(self, entry) == target:
            if self.values != NULL:
                row, later = place(self, entry), place(self, min(entry + ahead, self.count - 1))
                load_keys(self, keys, values_at + row * inner, width, (later - row) * inner)
                for i in range(width):
                    update_cell(best + i, ties + i, keys + i, KEEP_AND_COUNT)
            entry += 1
        widen_reals(
            shares, self.grad + (at + target * inner) * size, width, self.grad_kind,
            2 * inner * size,
        )
        if self.values == NULL:
            for i in range(width):
                shares[i] /= entry - first
        else:
            for i in range(width):
                shares[i] /= count_of(ties[i])
        for first in range(first, entry):
            row, later = place(self, first), place(self, min(first + ahead, self.count - 1))
            if self.values != NULL:
                load_keys(self, keys, values_at + row * inner, width, 0)
                for i in range(width):
                    keys[i] = double_bits(shares[i]) & -<int64_t>(keys[i] == best[i])
            put_gradient(self, values_at + row * inner, result, width, (later - row) * inner * size)
