"""Dividing float64 values by the counts of their groups. A count of 0 stands for 1."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from gradops._ext.segment.reduce_op cimport count_of


cdef enum:
    DIVIDED = 512  # values at a time
    FEWEST_DIRECT = 16  # counts that are used where they are


# Each count serves ``inner`` elements, and they start over after ``length`` counts.
cdef struct Divisors:
    const int64_t* counts
    Py_ssize_t length, inner


cdef inline void repeat_counts(
    const Divisors* self, int64_t* counts, Py_ssize_t first, Py_ssize_t n
) noexcept nogil:
    """Those of ``n`` elements. It writes up to 7 more."""
    cdef Py_ssize_t i, k, at = 0, inner = self.inner, group = first // inner % self.length
    cdef Py_ssize_t left = inner - first % inner, period = min(n, self.length * inner)
    cdef int64_t count
    while at < period:
        count = self.counts[group]
        for k in range(8):
            counts[at + k] = count
        if left > 8:
            for i in range(at + 8, min(at + left, period)):
                counts[i] = count
        at, left, group = at + left, inner, group + 1 if group + 1 < self.length else 0
    while period < n:
        memcpy(counts + period, counts, min(period, n - period) * sizeof(int64_t))
        period *= 2


cdef inline void divide_values(
    const Divisors* self, double* values, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """They are the elements ``start`` to ``stop``."""
    cdef int64_t repeated[DIVIDED + 8]
    cdef const int64_t* counts
    cdef Py_ssize_t n, i
    while start < stop:
        n, counts = min(stop - start, <Py_ssize_t>DIVIDED), self.counts + start % self.length
        if self.inner == 1 and self.length >= FEWEST_DIRECT:
            n = min(n, self.counts + self.length - counts)
        else:
            repeat_counts(self, repeated, start, n)
            counts = repeated
        for i in range(n):
            values[i] /= max(count_of(counts[i]), 1.0)
        values, start = values + n, start + n
