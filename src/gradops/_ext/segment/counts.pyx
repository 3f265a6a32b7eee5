"""Counting the entries of groups, and dividing by counts."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t
from libc.string cimport memset

from gradops._ext.common.array cimport Argument, Array, kernel, size_of, vector
from gradops._ext.common.team cimport (
    WIDE_BYTES, Team, claim_range, close_team, open_team, threads_for,
)
from gradops._ext.index.positions cimport Positions, open_positions, position_at
from gradops._ext.segment.division cimport DIVIDED, Divisors, divide_values
from gradops._ext.simd.bytes cimport AHEAD
from gradops._ext.simd.vec8 cimport narrow_reals, real_kind, widen_reals


cdef struct Division:
    Array src, dst
    int kind
    Divisors divisors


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


cdef void divide_range(const Division* self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef double values[DIVIDED + 8]
    cdef Py_ssize_t n
    while start < stop:
        n = min(stop - start, <Py_ssize_t>DIVIDED)
        widen_reals(values, self.src.data + start * self.src.item_size, n, self.kind, AHEAD)
        divide_values(&self.divisors, values, start, start + n)
        narrow_reals(
            self.dst.data + start * self.dst.item_size, values, n, self.kind, AHEAD, False
        )
        start += n


cdef void divide(Array src, const int64_t[::1] counts, Array dst, Py_ssize_t inner) noexcept:
    cdef Division plan = Division(
        src, dst, real_kind(dst), Divisors(&counts[0], counts.shape[0], inner)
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
