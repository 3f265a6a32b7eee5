"""Assigning by an index, in order, and its gradient. See ``put`` in _core/backend.py.

A thread takes whole lanes: an outer index, and a strip of the columns.
"""

from cython.parallel cimport prange
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from gradops._ext.common.array cimport Argument, Array, cube, kernel
from gradops._ext.common.grid cimport ceil_div, share
from gradops._ext.common.team cimport (
    CHAINED_BYTES, Team, claim_range, close_team, open_team, threads_for,
)
from gradops._ext.index.positions cimport position
from gradops._ext.simd.bytes cimport CACHED_BYTES, LINE, prefetch


cdef enum:
    ITEMS_AHEAD = 32
    NARROWEST_STRIP = 256  # columns


cdef struct Put:
    Array values, dst  # the values may have any strides
    Py_ssize_t row_step, entry_step, column_step  # among the positions
    Py_ssize_t strips
    bint takes


cdef inline void move(char* target, char* value, Py_ssize_t size, bint takes) noexcept nogil:
    if takes:
        memcpy(value, target, size)
        memset(target, 0, size)
    else:
        memcpy(target, value, size)


cdef inline void put_lanes(
    const Put* self, const position* positions, Py_ssize_t unit, Py_ssize_t size, bint takes
) noexcept nogil:
    cdef Py_ssize_t count = self.values.shape[1], inner = self.dst.shape[2], pitch = inner * size
    cdef Py_ssize_t outer = unit, first = 0, last = inner, i, j, k, later
    if self.strips > 1:
        outer, first = unit // self.strips, share(inner, unit % self.strips, self.strips)
        last = share(inner, unit % self.strips + 1, self.strips)
    cdef char* dst = self.dst.data + outer * self.dst.strides[0]
    cdef char* values = self.values.data + outer * self.values.strides[0]
    cdef Py_ssize_t step = self.values.strides[1], across = self.values.strides[2]
    cdef Py_ssize_t entry_step = self.entry_step, column_step = self.column_step
    cdef Py_ssize_t ahead = ceil_div(ITEMS_AHEAD, last - first)
    positions += outer * self.row_step
    if inner == 1:
        for k in range(count):
            j, later = count - 1 - k if takes else k, min(k + ITEMS_AHEAD, count - 1)
            prefetch(dst, positions[count - 1 - later if takes else later] * size)
            move(dst + positions[j] * size, values + j * step, size, takes)
        return
    for k in range(count):
        j, later = count - 1 - k if takes else k, min(k + ahead, count - 1)
        later = count - 1 - later if takes else later
        for i in range(first, last):
            prefetch(dst, positions[later * entry_step + i * column_step] * pitch + i * size)
            move(
                dst + positions[j * entry_step + i * column_step] * pitch + i * size,
                values + j * step + i * across, size, takes,
            )


cdef inline void put_sized(
    const Put* self, const position* positions, Py_ssize_t unit, Py_ssize_t size
) noexcept nogil:
    if self.takes:
        put_lanes(self, positions, unit, size, True)
    else:
        put_lanes(self, positions, unit, size, False)


cdef void put_units(
    const Put* self, const position* positions, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t unit
    for unit in range(start, stop):
        if self.dst.item_size == 4:
            put_sized(self, positions, unit, 4)
        elif self.dst.item_size == 8:
            put_sized(self, positions, unit, 8)
        elif self.dst.item_size == 2:
            put_sized(self, positions, unit, 2)
        elif self.dst.item_size == 1:
            put_sized(self, positions, unit, 1)
        else:
            put_sized(self, positions, unit, 16)


cdef void put(const position[:, :, ::1] positions, Array values, Array dst, bint takes) noexcept:
    cdef Py_ssize_t count = positions.shape[1], columns = positions.shape[2], outer = dst.shape[0]
    cdef int thread, threads = threads_for(CHAINED_BYTES * outer * count * dst.shape[2])
    cdef Py_ssize_t strips = min(ceil_div(threads, outer), dst.strides[1] // LINE)
    if columns > 1:  # each column has its own rows, so a strip of all rows should stay in cache
        strips = max(strips, min(dst.strides[0] // (CACHED_BYTES // 2), columns // NARROWEST_STRIP))
    cdef Put plan = Put(
        values, dst, count * columns if positions.shape[0] > 1 else 0, columns, columns > 1,
        max(strips, 1), takes,
    )
    cdef const position* first = &positions[0, 0, 0]
    cdef Team team
    with nogil:
        if open_team(&team, outer * plan.strips, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    put_units(&plan, first, team.work[thread].start, team.work[thread].stop)
        else:
            put_units(&plan, first, 0, outer * plan.strips)
        close_team(&team)


cdef object enter(const Argument* a, const void* typed):
    if a[0].array.item_size == 8:
        put[uint64_t](cube(a[0].array, <uint64_t*>NULL), a[1].array, a[2].array, a[3].number)
    else:
        put[uint32_t](cube(a[0].array, <uint32_t*>NULL), a[1].array, a[2].array, a[3].number)


PUT = kernel(<void*>enter)
