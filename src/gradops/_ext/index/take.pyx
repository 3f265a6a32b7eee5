"""Gathering single items by an index that is used once, and so is checked as it is read."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from gradops._ext.common.array cimport Argument, Array, bytes_of, kernel, vector
from gradops._ext.common.team cimport Team, claim_range, close_team, open_team, threads_for
from gradops._ext.simd.bytes cimport AHEAD, prefetch, prefetch_far

ctypedef fused index_value:
    int32_t
    int64_t


cdef enum:
    BATCH = 32  # entries between prefetches


# The source is (outer, length, inner), and the index and the result are (outer, count, inner).
cdef struct Take:
    const char* src
    char* dst
    Py_ssize_t length, count, inner, size
    uint64_t wrap  # what a negative value gains
    bint has_slabs


cdef inline bint take_items(
    const Take* shared, const index_value* index, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t size, bint has_columns,
) noexcept nogil:
    """Whether it has met a bad value, at which it stops."""
    cdef Take self = shared[0]
    cdef Py_ssize_t inner = self.inner if has_columns else 1, pitch = inner * size
    cdef Py_ssize_t entries = self.count * inner, slab_bytes = self.length * pitch
    cdef Py_ssize_t i, last, slab = start // entries, column = start % inner
    cdef Py_ssize_t slab_end = (slab + 1) * entries
    cdef const char* src = self.src + slab * slab_bytes
    cdef uint64_t position
    while start < stop:
        if start == slab_end:
            src, slab_end = src + slab_bytes, slab_end + entries
        last = min(start + BATCH, slab_end, stop)
        for i in range(0, (last - start) * <Py_ssize_t>sizeof(index_value), 64):
            prefetch(index + start, AHEAD + i)
        # The next slab, in order, in the hope that it is needed about as much as this one.
        for i in range(0, (last - start) * size if self.has_slabs else 0, 64):
            prefetch_far(src, max(slab_bytes, AHEAD) + (start + entries - slab_end) * size + i)
        for i in range(start, last):
            position = <int64_t>index[i]
            position += self.wrap & <int64_t>position >> 63
            if position >= <uint64_t>self.length:
                return True
            memcpy(self.dst + i * size, src + position * pitch + column * size, size)
            column = column + 1 if column + 1 < inner else 0
        start = last
    return False


cdef inline bint take_sized(
    const Take* self, const index_value* index, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t size
) noexcept nogil:
    if self.inner > 1:
        return take_items(self, index, start, stop, size, True)
    return take_items(self, index, start, stop, size, False)


cdef bint take_range(
    const Take* self, const index_value* index, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    if self.size == 4:
        return take_sized(self, index, start, stop, 4)
    if self.size == 8:
        return take_sized(self, index, start, stop, 8)
    if self.size == 2:
        return take_sized(self, index, start, stop, 2)
    if self.size == 1:
        return take_sized(self, index, start, stop, 1)
    return take_sized(self, index, start, stop, 16)


cdef int take(Array src, const index_value[::1] index, Array dst, bint wraps) noexcept:
    """Tells whether any value is outside ``[-length * wraps, length)``."""
    cdef Take plan = Take(
        src.data, dst.data, src.shape[1], dst.shape[1], dst.shape[2], dst.item_size,
        src.shape[1] * wraps, src.shape[0] > 1,
    )
    cdef Team team
    cdef const index_value* first = &index[0]
    cdef Py_ssize_t count = index.shape[0]
    cdef int thread, threads = threads_for(2 * bytes_of(dst) + 2 * count * sizeof(int64_t))
    cdef int is_bad = False
    with nogil:
        if open_team(&team, count, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    is_bad |= take_range(
                        &plan, first, team.work[thread].start, team.work[thread].stop
                    )
        else:
            is_bad = take_range(&plan, first, 0, count)
        close_team(&team)
    return is_bad


cdef object enter(const Argument* a, const void* typed):
    cdef Array src = a[0].array, index = a[1].array, dst = a[2].array
    if index.item_size == 8:
        return take[int64_t](src, vector(index, <int64_t*>NULL), dst, a[3].number)
    return take[int32_t](src, vector(index, <int32_t*>NULL), dst, a[3].number)


TAKE = kernel(<void*>enter)
