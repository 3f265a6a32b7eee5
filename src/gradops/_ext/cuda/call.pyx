# cython: binding=False
"""The verbs of a CUDA runtime that every call uses. _cuda/runtime.py adds the others."""

from libc.stdint cimport uint32_t

from gradops._ext.adapters.calling cimport item, new_tuple, set_item
from gradops._ext.cuda.arrays cimport CudaArray
from gradops._ext.cuda.launch cimport is_capturing, pop_context, push_context, run

import numpy as np


cdef enum:
    # An allocation takes a third of a small call's time, so small scratch is cut from one block.
    BLOCK_BYTES = 64 << 10, CUT_BYTES = 256

OPENED = {}  # each ``Gpu``, by its ordinal
cdef dict opened = OPENED
cdef object BYTE = np.dtype(np.uint8)


cdef class Call:
    cdef readonly object op, gpu, library, plans, buffers, layouts
    cdef readonly dict arrays, mailboxes  # that it has taken, by address
    cdef readonly size_t stream
    cdef readonly bint is_captured, defers_checks
    cdef object ordinal, previous
    cdef size_t block, room
    cdef const uint32_t* ticket  # of the GPU's own fault
    cdef bint is_pushed

    def __init__(self, op, list arrays):
        cdef CudaArray each, first = arrays[0]
        cdef Py_ssize_t i, count = len(arrays)
        self.op, self.library, self.ordinal = op, first.library, first.gpu
        buffers = new_tuple(count)
        layouts = new_tuple(count)
        for i in range(count):
            each = arrays[i]
            set_item(buffers, i, each.address)
            set_item(layouts, i, each.layout)
            self.defers_checks |= each.is_checked
        self.buffers, self.layouts = buffers, layouts
        for each in arrays:
            if each.gpu != first.gpu or each.library is not first.library:
                self.refuse_mixture(first, each)
        self.gpu = opened.get(self.ordinal) or self.open(self.ordinal)
        self.arrays, self.mailboxes = {}, {}

    def begin(self):
        self.stream, self.previous = self.library.enter(self.ordinal)
        try:
            self.ticket = <uint32_t*><size_t>self.gpu.fault_address
            self.is_pushed = push_context(self.gpu.context)
            self.is_captured = is_capturing(self.stream)
            if self.ticket[0] and not self.is_captured:
                self.gpu.synchronize()
        except BaseException as error:
            self.end(error)
            raise
        self.defers_checks |= self.is_captured
        plans = self.gpu.plans
        self.plans = <object>item(plans, self.defers_checks)

    def end(self, error):
        try:
            if self.mailboxes:
                self.return_mailboxes(error)
        finally:
            if self.is_pushed:
                pop_context()
            if self.previous is not None:
                self.library.leave(self.previous)
        if error is not None:
            self.arrays.clear()  # the traceback keeps this call alive
            self.explain(error)
        elif self.mailboxes and self.ticket[0]:  # it has waited, so earlier work is done
            self.gpu.synchronize()

    def bounds(self, CudaArray array):
        low, high = array.layout.reach
        return 1, array.address + low, array.address + high

    def launch(self, *given):
        run(<object>item(given, 0), self.stream, given, 1)

    def allocate(self, size_t size, result):
        if result is not None:
            return self.new_array(<object>item(result, 0), <object>item(result, 1))
        if size > BLOCK_BYTES:
            return self.new_array((size,), BYTE)
        size += -size % CUT_BYTES
        if size > self.room:
            self.block, self.room = self.new_array((<size_t>BLOCK_BYTES,), BYTE), BLOCK_BYTES
        self.room -= size
        return self.block + self.room

    cdef new_array(self, shape, dtype):
        array, address = self.library.empty(shape, dtype)
        self.arrays[address] = array
        return address

    def export(self, buffer, starts, shape, strides, dtype):
        if buffer is None:
            return tuple([self.library.empty(shape, dtype)[0] for _ in starts])
        array = self.arrays[buffer]
        if array.ndim == len(shape):
            return (array,)
        return tuple(self.library.rows(array, len(starts), shape))
