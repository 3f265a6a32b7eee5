"""A checked index: a private, non-negative copy, 4 bytes wide unless the sizes need 8."""

from libc.stdint cimport uint32_t, uint64_t

from gradops._ext.common.array cimport Array

ctypedef fused position:
    uint32_t
    uint64_t


cdef enum:
    COMPARED_AT_ONCE = 256


# Of any width and step. Null ones count up from 0.
cdef struct Positions:
    const char* data
    Py_ssize_t step
    bint are_long


cdef inline Positions open_positions(Array array) noexcept:
    return Positions(array.data, array.strides[0] if array.data else 0, array.item_size == 8)


cdef inline Py_ssize_t position_at(Positions self, Py_ssize_t i) noexcept nogil:
    if self.data == NULL:
        return i
    if self.are_long:
        return (<const uint64_t*>(self.data + i * self.step))[0]
    return (<const uint32_t*>(self.data + i * self.step))[0]


cdef inline bint ascends(const position* positions, Py_ssize_t count) noexcept nogil:
    """Edges, and the nodes of a batch of graphs, often come sorted. If not, that soon shows."""
    cdef Py_ssize_t i, start = 1
    cdef position falls = 0
    while start < count and not falls:
        for i in range(start, min(start + COMPARED_AT_ONCE, count)):
            falls |= positions[i] < positions[i - 1]
        start += COMPARED_AT_ONCE
    return not falls
