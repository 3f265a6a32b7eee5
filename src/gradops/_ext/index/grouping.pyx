"""Between the sorted keys of groups and their bounds."""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memset

from gradops._ext.common.array cimport Argument, kernel, vector
from gradops._ext.index.positions cimport Positions, open_positions, position, position_at


cdef enum:
    OVERSHOOT = 16  # keys that are written even for a shorter group, which spares a branch


cdef void find_bounds(Positions keys, Py_ssize_t entries, int64_t[::1] bounds) noexcept nogil:
    cdef Py_ssize_t i
    cdef int64_t reached = 0
    memset(&bounds[0], 0, bounds.shape[0] * sizeof(int64_t))
    for i in range(entries):
        bounds[position_at(keys, i) + 1] = i + 1
    for i in range(bounds.shape[0]):
        bounds[i] = reached = max(reached, bounds[i])


cdef void label(const int64_t[::1] bounds, position[::1] keys) noexcept nogil:
    cdef Py_ssize_t i, group, start
    cdef position* first = &keys[0]
    for group in range(bounds.shape[0] - 1):
        start = bounds[group]
        if start + OVERSHOOT <= keys.shape[0]:
            for i in range(OVERSHOOT):
                first[start + i] = group
            start += OVERSHOOT
        for i in range(start, bounds[group + 1]):
            first[i] = group


cdef object enter_bounds(const Argument* a, const void* typed):
    cdef int64_t[::1] bounds = vector(a[1].array, <int64_t*>NULL)
    find_bounds(open_positions(a[0].array), a[0].array.shape[0], bounds)


cdef object enter_label(const Argument* a, const int64_t* typed):
    cdef const int64_t[::1] bounds = vector(a[0].array, typed)
    if a[1].array.item_size == 8:
        label(bounds, vector(a[1].array, <uint64_t*>NULL))
    else:
        label(bounds, vector(a[1].array, <uint32_t*>NULL))


FIND_BOUNDS, LABEL = kernel(<void*>enter_bounds), kernel(<void*>enter_label)
