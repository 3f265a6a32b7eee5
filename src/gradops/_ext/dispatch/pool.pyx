# cython: binding=False
"""A capped pool of a device's freed buffers. Every call on a device passes through it twice.

A buffer may only return to the in-order queue that used it, where its next use comes after its
last one. So a bin is that queue's allocator, and a size. Garbage collection can end a lease at any
point, so the pool is consistent wherever an object is made or freed, and the GIL guards it.
"""

cimport cython

from gradops._ext.common.grid cimport round_up


cdef enum:
    SIZE_BITS = 6  # sizes are rounded up to this many leading bits, which wastes at most 1/32
    SMALLEST = 512


cdef class BufferPool:
    """A subclass has ``fresh(allocate, size)``."""

    cdef public Py_ssize_t cap
    cdef readonly Py_ssize_t held
    cdef Py_ssize_t largest
    cdef dict idle  # by bin; the longest without running out comes first

    def __init__(self, Py_ssize_t cap, Py_ssize_t largest):
        self.cap, self.largest, self.idle = cap, largest, {}

    def borrow(self, allocate, Py_ssize_t size):
        """A bin and a buffer, which the caller passes on to ``keep`` or a ``Lease``."""
        cdef Py_ssize_t unit = SMALLEST
        while size >> SIZE_BITS >= unit:
            unit *= 2
        cdef Py_ssize_t rounded = round_up(size, unit)
        bin = allocate, rounded if rounded <= min(self.cap, self.largest) else size
        buffer = self.pop(bin)
        return bin, self.fresh(*bin) if buffer is None else buffer

    cpdef keep(self, tuple bin, buffer):
        cdef Py_ssize_t size = bin[1]
        if size <= self.cap:
            (<list>self.idle.setdefault(bin, [])).append(buffer)
            self.held += size
            self.shrink(self.cap)

    def empty(self):
        self.shrink(0)

    cdef int shrink(self, Py_ssize_t size) except -1:
        while self.held > size:
            for bin in self.idle:
                self.pop(bin)
                break
        return 0

    cdef object pop(self, tuple bin):
        cdef list idle = self.idle.get(bin)
        if idle is None:
            return None
        buffer = idle.pop()
        self.held -= <Py_ssize_t>bin[1]
        if not idle:
            del self.idle[bin]
        return buffer


@cython.final
@cython.no_gc
cdef class Lease:
    """Gives a borrowed buffer back once nobody holds this any more."""

    cdef BufferPool pool
    cdef readonly tuple bin
    cdef object buffer
    cdef readonly object events  # of its first writing, which its own queue need not wait for
    cdef public bint reusable

    def __init__(self, BufferPool pool, tuple bin, buffer, events):
        self.pool, self.bin, self.buffer, self.events = pool, bin, buffer, events
        self.reusable = True

    def __dealloc__(self):
        if self.reusable:
            self.pool.keep(self.bin, self.buffer)
