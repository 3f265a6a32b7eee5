"""Checking an index, and turning it into the positions that a gather or a scatter takes."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from gradops._ext.bytes cimport AHEAD, prefetch
from gradops._ext.ndarray cimport Layout, bytes_of, layout_of
from gradops._ext.parallel cimport Work, share_out, threads_for
from gradops._ext.positions cimport position

ctypedef fused index_value:
    int32_t
    uint32_t
    int64_t
    uint64_t


cdef struct Resolution:
    void* positions
    bint are_long
    uint64_t length
    uint64_t wrap  # what is added to a negative value
    bint is_valid


cdef inline void resolve_as(
    Resolution* self, const index_value* index, position* positions, Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t i, line
    cdef uint64_t wrapped, length = self.length, wrap = self.wrap, invalid = 0
    for line in range(start, stop, 64):
        for i in range(0, 64 * <Py_ssize_t>sizeof(index_value), 64):
            prefetch(index + line, AHEAD + i)
        for i in range(line, min(line + 64, stop)):
            wrapped = <uint64_t>index[i]
            if index_value is int32_t or index_value is int64_t:
                wrapped += wrap if <int64_t>wrapped < 0 else 0
            invalid |= wrapped >= length
            positions[i] = <position>wrapped
    if invalid:
        self.is_valid = False


cdef void resolve_range(
    Resolution* self, const index_value* index, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    if self.are_long:
        resolve_as(self, index, <uint64_t*>self.positions, start, stop)
    else:
        resolve_as(self, index, <uint32_t*>self.positions, start, stop)


def resolve(const index_value[::1] index, positions, uint64_t length, bint wrap):
    """Fill ``positions``, and tell whether every value was within ``[-length * wrap, length)``."""
    cdef Layout layout = layout_of(positions)
    cdef Resolution plan = Resolution(
        layout.data, layout.item_size == 8, length, length * wrap, True
    )
    cdef int threads = threads_for(index.shape[0] * (sizeof(index_value) + layout.item_size))
    share_out(<Work>resolve_range[index_value], &plan, &index[0], index.shape[0], threads)
    return plan.is_valid


cdef void join_range(
    const Py_ssize_t* columns, position* positions, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef position column, inner = columns[0]
    cdef Py_ssize_t row
    for row in range(start, stop):
        for column in range(inner):
            positions[row * inner + column] = positions[row * inner + column] * inner + column


def join_columns(positions):
    """Turn a position in each column of ``(outer, count, inner)`` into one in the whole slab."""
    cdef Layout index = layout_of(positions)
    cdef Work work = <Work>join_range[uint32_t]
    if index.item_size == 8:
        work = <Work>join_range[uint64_t]
    cdef int threads = threads_for(2 * bytes_of(positions))
    share_out(work, &index.shape[2], index.data, index.shape[0] * index.shape[1], threads)
