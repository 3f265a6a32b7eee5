"""Checking an index, and turning it into the positions that a gather or a scatter takes."""

from cython.parallel cimport prange
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)

from gradops._ext.common.array cimport Argument, cube, kernel, vector
from gradops._ext.common.team cimport Team, claim_range, close_team, open_team, threads_for
from gradops._ext.index.positions cimport position
from gradops._ext.simd.bytes cimport AHEAD, prefetch

ctypedef fused index_value:
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t
    uint64_t


cdef bint resolve_range(
    const index_value* index, position* positions, uint64_t length, uint64_t wrap,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """``wrap`` is what a negative value gains."""
    cdef Py_ssize_t i, line
    cdef uint64_t wrapped, is_bad = 0
    for line in range(start, stop, 64):
        for i in range(0, 64 * <Py_ssize_t>sizeof(index_value), 64):
            prefetch(index + line, AHEAD + i)
        for i in range(line, min(line + 64, stop)):
            wrapped = <uint64_t>index[i]
            if <index_value>-1 < <index_value>0:
                wrapped += wrap if <int64_t>wrapped < 0 else 0
            is_bad |= wrapped >= length
            positions[i] = <position>wrapped
    return is_bad


cdef int resolve(
    const index_value[::1] index, position[::1] positions, uint64_t length, bint wraps
) noexcept:
    """Fill ``positions``, and tell whether any value is outside ``[-length * wraps, length)``."""
    cdef Team team
    cdef Py_ssize_t count = index.shape[0], wrap = length * wraps
    cdef int thread, threads = threads_for(count * (sizeof(index_value) + sizeof(position)))
    cdef int is_bad = False
    with nogil:
        if open_team(&team, count, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    is_bad |= resolve_range(
                        &index[0], &positions[0], length, wrap,
                        team.work[thread].start, team.work[thread].stop
                    )
        else:
            is_bad = resolve_range(&index[0], &positions[0], length, wrap, 0, count)
        close_team(&team)
    return is_bad


cdef void join_range(
    position* positions, position inner, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef position column
    cdef Py_ssize_t row
    for row in range(start, stop):
        for column in range(inner):
            positions[row * inner + column] = positions[row * inner + column] * inner + column


cdef void join_columns(position[:, :, ::1] positions) noexcept:
    """Turn a position in each column of ``(outer, count, inner)`` into one in the whole slab."""
    cdef Team team
    cdef position* first = &positions[0, 0, 0]
    cdef position inner = positions.shape[2]
    cdef Py_ssize_t rows = positions.shape[0] * positions.shape[1]
    cdef int thread, threads = threads_for(2 * rows * positions.strides[1])
    with nogil:
        if open_team(&team, rows, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    join_range(first, inner, team.work[thread].start, team.work[thread].stop)
        else:
            join_range(first, inner, 0, rows)
        close_team(&team)


cdef object enter_resolve(const Argument* a, const index_value* typed):
    cdef const index_value[::1] index = vector(a[0].array, typed)
    if a[1].array.item_size == 8:
        return resolve(index, vector(a[1].array, <uint64_t*>NULL), a[2].number, a[3].number)
    return resolve(index, vector(a[1].array, <uint32_t*>NULL), a[2].number, a[3].number)


cdef object enter_join(const Argument* a, const void* typed):
    if a[0].array.item_size == 8:
        join_columns(cube(a[0].array, <uint64_t*>NULL))
    else:
        join_columns(cube(a[0].array, <uint32_t*>NULL))


def resolve_for(const index_value[::1] specimen):
    return kernel(<void*>enter_resolve[index_value])


JOIN_COLUMNS = kernel(<void*>enter_join)
