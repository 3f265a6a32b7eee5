"""Extremes within many short slabs, where a loop for each would be all overhead.

The keys of a chunk of slabs are scanned in flat passes, each of which reaches twice as far back.
"""

from libc.stdint cimport int64_t, uint16_t

from gradops._ext.reduce.keys cimport Keying, key, make_bits, make_keys
from gradops._ext.simd.bytes cimport AHEAD, LINE, prefetch


cdef enum:
    CHUNK = 1024  # keys
    LONGEST_SLAB = 64  # rows, which the narrowest key can count
    WIDEST_SLAB = 256  # keys
    FEWEST_SLABS = 16


cdef struct Slabs:
    Keying how
    Py_ssize_t length, inner, parts
    const int64_t* offsets  # of the parts, if there are several
    const void* fill
    bint scans, reverse


cdef inline bint are_small(const Slabs* self, Py_ssize_t outer, Py_ssize_t size) noexcept nogil:
    """``size`` is that of a key."""
    cdef bint is_one_line = self.inner == 1 and self.parts == 1 and not self.scans
    return (
        outer >= FEWEST_SLABS and self.inner * size < LINE
        and self.length <= (LONGEST_SLAB // 4 if is_one_line else LONGEST_SLAB)
        and max(self.length, self.parts) * self.inner <= WIDEST_SLAB
    )


cdef inline void lay_out(
    const Slabs* self, key* depths, uint16_t* picks, Py_ssize_t slabs
) noexcept nogil:
    """Each key's rows behind it in its part, and the key that each result is; CHUNK for none."""
    cdef Py_ssize_t part, row, i, first = 0, last = self.length, inner = self.inner
    cdef Py_ssize_t slab = self.length * inner, results = self.parts * inner
    for part in range(self.parts):
        if self.offsets != NULL:
            first, last = self.offsets[part], self.offsets[part + 1]
        for i in range(inner):
            picks[part * inner + i] = (last - 1) * inner + i if first < last else CHUNK
            for row in range(first, last):
                depths[row * inner + i] = last - 1 - row if self.reverse else row - first
    for i in range(slab, slabs * slab):
        depths[i] = depths[i - slab]
    for i in range(results, 0 if self.scans else slabs * results):
        picks[i] = min(picks[i - results] + slab, <Py_ssize_t>CHUNK)


cdef inline void run_slabs(
    const Slabs* self, const key* src, key* dst, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef key memory[2 * CHUNK + 3 * WIDEST_SLAB]  # with room to reach beyond each chunk
    cdef key depths[CHUNK]
    cdef uint16_t picks[CHUNK]
    cdef key* keys = memory + WIDEST_SLAB
    cdef key* raised = keys + CHUNK + WIDEST_SLAB
    cdef Keying how = self.how
    cdef Py_ssize_t slab = self.length * self.inner, results = self.parts * self.inner
    cdef Py_ssize_t i, n, slabs, reach, back, most = CHUNK // max(slab, results)
    cdef key own, other
    lay_out(self, &depths[0], picks, min(most, stop - start))
    while start < stop:
        slabs = min(most, stop - start)
        n, reach = slabs * slab, 1
        for i in range(0, n * <Py_ssize_t>sizeof(key), 64):
            prefetch(src + start * slab, 2 * AHEAD + i)
        make_keys(keys, src + start * slab, n, how)
        while reach < self.length:
            back = (-reach if self.reverse else reach) * self.inner
            for i in range(n):
                own, other = keys[i], keys[i - back]
                raised[i] = max(own, other) if depths[i] >= <key>reach else own
            keys, raised, reach = raised, keys, 2 * reach
        make_bits(dst + start * slab if self.scans else raised, keys, n, how)
        if self.fill != NULL:
            raised[<int>CHUNK] = (<const key*>self.fill)[0]
        for i in range(0 if self.scans else slabs * results):
            dst[start * results + i] = raised[picks[i]]
        start += slabs
