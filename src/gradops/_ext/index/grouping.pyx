"""Between the sorted keys of groups and their bounds."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memset

from gradops._ext.common.array cimport Argument, kernel, vector
from gradops._ext.common.team cimport Team, claim_range, close_team, open_team, threads_for
from gradops._ext.index.positions cimport Positions, ascends, open_positions, position, position_at


cdef enum:
    OVERSHOOT = 24  # words that are written even for a shorter group, which spares a branch


cdef void find_bounds(Positions keys, Py_ssize_t entries, int64_t[::1] bounds) noexcept nogil:
    cdef Py_ssize_t i
    cdef int64_t reached = 0
    memset(&bounds[0], 0, bounds.shape[0] * sizeof(int64_t))
    for i in range(entries):
        bounds[position_at(keys, i) + 1] = i + 1
    for i in range(bounds.shape[0]):
        bounds[i] = reached = max(reached, bounds[i])


cdef void find_occupied(Positions keys, int64_t[::1] bounds) noexcept nogil:
    cdef Py_ssize_t i, groups = 0, entries = bounds.shape[0] - 1
    for i in range(entries):
        bounds[groups] = i
        groups += i == 0 or position_at(keys, i) != position_at(keys, i - 1)
    for i in range(groups, entries + 1):
        bounds[i] = entries


cdef void repeat_range(
    const int64_t* bounds, Py_ssize_t groups, const position* words, position* dst,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t i, end, group = 0
    cdef position word
    while groups - group > 1:
        i = (group + groups) // 2
        if bounds[i] <= start:
            group = i
        else:
            groups = i
    while start < stop:
        word, end = <position>group if words == NULL else words[group], min(bounds[group + 1], stop)
        if start < end:
            if start + OVERSHOOT <= stop:
                for i in range(OVERSHOOT):
                    dst[start + i] = word
                start += OVERSHOOT
            for i in range(start, end):
                dst[i] = word
        start, group = end, group + 1


cdef void repeat(const int64_t[::1] bounds, position[::1] dst, const position* words) noexcept:
    """Gives each entry the word of its group, or without ``words`` its number."""
    cdef Team team
    cdef Py_ssize_t groups = bounds.shape[0] - 1, entries = dst.shape[0]
    cdef int thread, threads = threads_for(2 * entries * sizeof(position))
    with nogil:
        if open_team(&team, entries, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    repeat_range(
                        &bounds[0], groups, words, &dst[0], team.work[thread].start,
                        team.work[thread].stop,
                    )
        else:
            repeat_range(&bounds[0], groups, words, &dst[0], 0, entries)
        close_team(&team)


cdef object enter_bounds(const Argument* a, const void* typed):
    cdef int64_t[::1] bounds = vector(a[1].array, <int64_t*>NULL)
    if a[2].number:
        find_occupied(open_positions(a[0].array), bounds)
    else:
        find_bounds(open_positions(a[0].array), a[0].array.shape[0], bounds)


cdef object enter_bounds_if_sorted(const Argument* a, const void* typed):
    if not ascends(<const uint32_t*>a[0].array.data, a[0].array.shape[0]):
        return False
    find_bounds(open_positions(a[0].array), a[0].array.shape[0], vector(a[1].array, <int64_t*>NULL))
    return True


cdef object enter_repeat(const Argument* a, const int64_t* typed):
    cdef const int64_t[::1] bounds = vector(a[0].array, typed)
    if a[1].array.item_size == 8:
        repeat[uint64_t](bounds, vector(a[1].array, <uint64_t*>NULL), <uint64_t*>a[2].array.data)
    else:
        repeat[uint32_t](bounds, vector(a[1].array, <uint32_t*>NULL), <uint32_t*>a[2].array.data)


FIND_BOUNDS, REPEAT = kernel(<void*>enter_bounds), kernel(<void*>enter_repeat)
FIND_BOUNDS_IF_SORTED = kernel(<void*>enter_bounds_if_sorted)
