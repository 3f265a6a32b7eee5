"""Counting the entries of groups, and dividing by counts."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t
from libc.string cimport memset

from gradops._ext.common.array cimport Argument, Array, kernel, size_of, vector
from gradops._ext.common.team cimport (
    WIDE_BYTES, Team, claim_range, close_team, open_team, threads_for,
)
from gradops._ext.index.positions cimport Positions, open_positions, position_at
from gradops._ext.segment.reduce_op cimport count_of
from gradops._ext.simd.bytes cimport AHEAD
from gradops._ext.simd.vec8 cimport narrow_reals, real_kind, widen_reals


cdef enum:
    BATCH = 512


# Each count serves ``inner`` elements, and they start over after ``length`` counts.
cdef struct Division:
    Array src, dst
    int kind
    const int64_t* counts
    Py_ssize_t length, inner


cdef void count_entries(int64_t[::1] counts, Array positions, const int64_t* bounds) noexcept:
    cdef Positions groups = open_positions(positions)
    cdef Py_ssize_t i
    with nogil:
        if bounds != NULL:
            for i in range(counts.shape[0]):
                counts[i] = bounds[i + 1] - bounds[i]
        else:
            memset(&counts[0], 0, counts.shape[0] * sizeof(int64_t))
            for i in range(positions.shape[0]):
                counts[position_at(groups, i)] += 1


cdef void repeat_counts(
    const Division* self, int64_t* counts, Py_ssize_t first, Py_ssize_t n
) noexcept nogil:
    """Those of ``n`` elements. It writes up to 7 more."""
    cdef Py_ssize_t i, k, at = 0, inner = self.inner, group = first // inner % self.length
    cdef Py_ssize_t left = inner - first % inner
    cdef int64_t count
    while at < n:
        count = self.counts[group]
        for i in range(at, min(at + left, n), 8):
            for k in range(8):
                counts[i + k] = count
        at, left, group = at + left, inner, group + 1 if group + 1 < self.length else 0


cdef void divide_range(const Division* self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef double values[BATCH + 8]
    cdef int64_t repeated[BATCH + 8]
    cdef const int64_t* counts
    cdef Py_ssize_t n, i
    while start < stop:
        n, counts = min(stop - start, <Py_ssize_t>BATCH), self.counts + start % self.length
        if self.inner > 1 or counts + n > self.counts + self.length:
            repeat_counts(self, repeated, start, n)
            counts = repeated
        widen_reals(values, self.src.data + start * self.src.item_size, n, self.kind, AHEAD)
        for i in range(n):
            values[i] /= max(count_of(counts[i]), 1.0)
        narrow_reals(
            self.dst.data + start * self.dst.item_size, values, n, self.kind, AHEAD, False
        )
        start += n


cdef void divide(Array src, const int64_t[::1] counts, Array dst, Py_ssize_t inner) noexcept:
    cdef Division plan = Division(
        src, dst, real_kind(dst), &counts[0], counts.shape[0], inner
    )
    cdef Team team
    cdef Py_ssize_t size = size_of(dst)
    cdef int thread, threads = threads_for(2 * WIDE_BYTES * size)
    with nogil:
        if open_team(&team, size, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    divide_range(&plan, team.work[thread].start, team.work[thread].stop)
        else:
            divide_range(&plan, 0, size)
        close_team(&team)


cdef object enter_count(const Argument* a, const int64_t* typed):
    count_entries(vector(a[0].array, typed), a[1].array, <const int64_t*>a[2].array.data)


cdef object enter_divide(const Argument* a, const void* typed):
    divide(a[0].array, vector(a[1].array, <int64_t*>NULL), a[2].array, a[3].number)


COUNT, DIVIDE = kernel(<void*>enter_count), kernel(<void*>enter_divide)
