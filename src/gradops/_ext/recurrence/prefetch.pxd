"""Prefetching the next piece of work at an even pace, so that memory never waits for arithmetic.

A burst of prefetches would stall as soon as the processor's few miss buffers were full.
"""

from gradops._ext.simd.bytes cimport LINE, prefetch_far


cdef enum:
    MOST_STRETCHES = 5
    PACED_ITEMS = 256  # a loop should report its progress about this often
    RATE_BITS = 8  # of a fraction


# ``pieces`` of ``size`` bytes each, ``stride`` apart.
cdef struct Stretch:
    const char* start
    Py_ssize_t pieces, size, stride

cdef struct Lookahead:
    Stretch stretches[MOST_STRETCHES]
    int count
    Py_ssize_t done  # of the last stretch's first piece
    Py_ssize_t worked  # items, since the pace was set
    Py_ssize_t rate, due  # in bytes for each item, and bytes


cdef inline void set_pace(Lookahead* self) noexcept nogil:
    """For new stretches, to last through a little less work than there was since the last call."""
    cdef Py_ssize_t k, total = 0
    for k in range(self.count):
        total += self.stretches[k].pieces * self.stretches[k].size
    self.rate = ((total + total // 8) << RATE_BITS) // self.worked if self.worked else 0
    self.done = self.worked = self.due = 0


cdef inline void keep_pace(Lookahead* self, Py_ssize_t items) noexcept nogil:
    """Report work on so many items."""
    cdef Stretch* stretch
    cdef Py_ssize_t stop, done = self.done, due = self.due + (items * self.rate >> RATE_BITS)
    self.worked += items
    while due > 0 and self.count:
        stretch = &self.stretches[self.count - 1]
        stop = min(done + due, stretch.size)
        while done < stop:
            prefetch_far(stretch.start, done)
            done, due = done + LINE, due - LINE
        if done >= stretch.size:
            prefetch_far(stretch.start, stretch.size - 1)
            stretch.start += stretch.stride
            stretch.pieces, done = stretch.pieces - 1, 0
            self.count -= stretch.pieces == 0
    self.done, self.due = done, due
