"""Choosing elementwise by a comparison: what hands a gradient to ties."""

from cython.parallel cimport prange
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t

from gradops._ext.common.array cimport Argument, Array, bytes_of, kernel, size_of
from gradops._ext.common.team cimport Team, claim_range, close_team, open_team, threads_for
from gradops._ext.copy.packing cimport Strided, open_strided, pack_range
from gradops._ext.reduce.keys cimport key, largest
from gradops._ext.simd.bytes cimport AHEAD, prefetch


cdef enum:
    BATCH = 512

cdef enum:
    X, Y, IF_TIED, OTHERWISE, OPERANDS


cdef struct Choice:
    Array operands[OPERANDS]  # each on its own merged axes, in the order of ``dst``
    Strided strided[OPERANDS]
    Array dst
    int64_t infinity


cdef inline void compare(
    uint8_t* flags, const key* x, const key* y, Py_ssize_t n, key infinity
) noexcept nogil:
    cdef key most = <key>largest(infinity)
    cdef Py_ssize_t i
    if not infinity:
        for i in range(n):
            flags[i] = x[i] == y[i]
        return
    for i in range(n):
        flags[i] = (
            (x[i] == y[i]) | (<key>((x[i] | y[i]) & most) == 0) | (<key>(x[i] & most) > infinity)
        )


cdef inline void blend(
    key* dst, const uint8_t* flags, const key* yes, const key* no, Py_ssize_t n, int words
) noexcept nogil:
    cdef Py_ssize_t i
    cdef key mask
    for i in range(n * words):
        mask = <key>-flags[i // words]
        dst[i] = yes[i] & mask | no[i] & ~mask


cdef void choose_range(const Choice* self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef int64_t stages[OPERANDS][2 * BATCH]
    cdef uint8_t flags[BATCH]
    cdef const char* at[OPERANDS]
    cdef const Array* own
    cdef char* dst
    cdef Py_ssize_t first, n, k, i, size = self.dst.item_size, width = self.operands[X].item_size
    first = start
    while first < stop:
        n, dst = min(stop - first, <Py_ssize_t>BATCH), self.dst.data + first * size
        for k in range(OPERANDS):
            own, at[k] = &self.operands[k], <char*>stages[k]
            if own.rank == 1 and own.strides[0]:
                at[k] = own.data + first * own.item_size
                for i in range(0, n * own.item_size, 64):
                    prefetch(at[k], AHEAD + i)
            elif own.rank > 1 or first == start:
                pack_range(&self.strided[k], <char*>stages[k], first, n)
        for i in range(0, n * size, 64):
            prefetch(dst, AHEAD + i)
        if width == 4:
            compare(flags, <int32_t*>at[X], <int32_t*>at[Y], n, <int32_t>self.infinity)
        elif width == 8:
            compare(flags, <int64_t*>at[X], <int64_t*>at[Y], n, self.infinity)
        elif width == 2:
            compare(flags, <int16_t*>at[X], <int16_t*>at[Y], n, <int16_t>self.infinity)
        else:
            compare(flags, <int8_t*>at[X], <int8_t*>at[Y], n, <int8_t>0)
        if size == 4:
            blend(<int32_t*>dst, flags, <int32_t*>at[IF_TIED], <int32_t*>at[OTHERWISE], n, 1)
        elif size == 8:
            blend(<int64_t*>dst, flags, <int64_t*>at[IF_TIED], <int64_t*>at[OTHERWISE], n, 1)
        elif size == 2:
            blend(<int16_t*>dst, flags, <int16_t*>at[IF_TIED], <int16_t*>at[OTHERWISE], n, 1)
        elif size == 1:
            blend(<int8_t*>dst, flags, <int8_t*>at[IF_TIED], <int8_t*>at[OTHERWISE], n, 1)
        else:
            blend(<int64_t*>dst, flags, <int64_t*>at[IF_TIED], <int64_t*>at[OTHERWISE], n, 2)
        first += BATCH


cdef object choose(const Argument* a, const void* typed):
    """It takes the operands, ``dst`` and the bits of infinity."""
    cdef Choice choice
    cdef Team team
    cdef int k
    for k in range(OPERANDS):
        choice.operands[k] = a[k].array
        open_strided(&choice.strided[k], a[k].array)
    choice.dst, choice.infinity = a[OPERANDS].array, a[OPERANDS + 1].number
    cdef Py_ssize_t size = size_of(choice.dst)
    cdef int thread, threads = threads_for(2 * (bytes_of(choice.dst) + bytes_of(a[X].array)))
    with nogil:
        if open_team(&team, size, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    choose_range(&choice, team.work[thread].start, team.work[thread].stop)
        else:
            choose_range(&choice, 0, size)
        close_team(&team)


CHOOSE = kernel(<void*>choose)
