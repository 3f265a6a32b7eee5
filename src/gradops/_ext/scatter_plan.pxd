"""What a scatter is to do, and reading its index. See scatter.pyx."""

from libc.stdint cimport uint32_t, uint64_t

from gradops._ext.reductions cimport Reduction


cdef enum:
    BATCH = 512  # values that are widened at a time, and the widest strip of a grouped row
    CACHED_SUMS = 1 << 16  # as many as stay in the second-level cache
    SUMS_AHEAD = 24  # entries by which to prefetch the sums when they do not


cdef struct Scatter:
    Reduction reduction
    const char* values  # NULL for the gradient of a mean
    int kind  # of the values
    const char* base  # NULL stands for zeros
    const char* fill  # the item for a destination that receives nothing; NULL for a sum
    # With ``grad``, which has the shape of a reduction's result, ``dst`` has that of its values.
    const char* grad
    int grad_kind
    char* dst
    const void* index  # positions, or for the grouped way (destination, place) pairs
    bint long_index
    Py_ssize_t index_step  # from one outer index's positions to the next's; 0 if they share them
    Py_ssize_t length, count, inner
    Py_ssize_t parts  # ranges of destinations
    Py_ssize_t strips, strip_width
    int threads
    bint stream


cdef inline Py_ssize_t index_at(const Scatter* self, Py_ssize_t i) noexcept nogil:
    if self.long_index:
        return (<const uint64_t*>self.index)[i]
    return (<const uint32_t*>self.index)[i]


cdef inline Py_ssize_t destination(const Scatter* self, Py_ssize_t entry) noexcept nogil:
    return index_at(self, 2 * entry)


cdef inline Py_ssize_t place(const Scatter* self, Py_ssize_t entry) noexcept nogil:
    return index_at(self, 2 * entry + 1)
