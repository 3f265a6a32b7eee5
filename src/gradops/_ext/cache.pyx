"""Large freed arrays, kept for reuse: the first touch of a new page costs as much as a copy.

This is a NumPy memory handler, installed around gradops' own allocations alone. The arrays own
their data like any other. The GIL guards the cache.
"""

from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF
from libc.stdint cimport SIZE_MAX, uint8_t
from libc.string cimport memcpy, memmove, memset, strcpy

import os

import numpy as np


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void*, size_t) noexcept nogil
        void* (*calloc)(void*, size_t, size_t) noexcept nogil
        void* (*realloc)(void*, void*, size_t) noexcept nogil
        void (*free)(void*, void*, size_t) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        char name[127]
        uint8_t version
        PyDataMemAllocator allocator

    enum:
        NPY_MAXDIMS

    Py_ssize_t PyDataType_ELSIZE(const void* dtype)
    object PyArray_Empty(int rank, const Py_ssize_t* shape, void* dtype, int fortran)
    object PyDataMem_SetHandler(object handler)
    int _import_array() except -1


cdef extern from "system/pages.h" nogil:
    void* map_pages(size_t size, bint huge)
    void unmap_pages(void* pages, size_t size)
    const size_t RED_ZONE
    void forbid_bytes(void* start, size_t size)
    void allow_bytes(void* start, size_t size)


cdef enum:
    SMALLEST = 128 << 10  # below this, malloc reuses memory well by itself
    HUGE_PAGE = 2 << 20
    HEADER = 64  # holds a block's size, and leaves its data on a cache line
    SLOTS = 512
    WASTED_PART = 16  # the most of a block that rounding it up to huge pages may add

cdef struct Block:
    size_t size

cdef Block* idle[SLOTS]  # oldest first
cdef int idle_count = 0
cdef size_t idle_bytes = 0
cdef size_t cap = 0
cdef bint wants_huge_pages = int(os.environ.get("NUMPY_MADVISE_HUGEPAGE", 1))  # as NumPy reads it


cdef Block* take(int slot) noexcept nogil:
    global idle_count, idle_bytes
    cdef Block* block = idle[slot]
    idle_count -= 1
    idle_bytes -= block.size
    memmove(&idle[slot], &idle[slot + 1], (idle_count - slot) * sizeof(Block*))
    return block


cdef void shrink(size_t limit) noexcept nogil:
    cdef Block* block
    while idle_bytes > limit or idle_count == SLOTS:
        block = take(0)
        unmap_pages(block, block.size)


cdef void* lend(Block* block, size_t wanted) noexcept nogil:
    forbid_bytes(block + 1, block.size - sizeof(Block))
    allow_bytes(<char*>block + HEADER, wanted)
    return <char*>block + HEADER


cdef void* allocate(void* context, size_t wanted) noexcept with gil:
    if wanted > SIZE_MAX // 2:
        return NULL
    cdef size_t size = HEADER + wanted + RED_ZONE
    # The system aligns only whole numbers of huge pages, but one byte used takes all of a page.
    if -size % HUGE_PAGE <= size // WASTED_PART:
        size += -size % HUGE_PAGE
    cdef int slot
    for slot in range(idle_count - 1, -1, -1):
        if size <= idle[slot].size <= size + size // 4:
            return lend(take(slot), wanted)
    cdef Block* block = <Block*>map_pages(size, wants_huge_pages)
    if block == NULL:
        return NULL
    block.size = size
    return lend(block, wanted)


cdef void retire(void* context, void* data, size_t size) noexcept with gil:
    global idle_count, idle_bytes
    if data == NULL:
        return
    cdef Block* block = <Block*>(<char*>data - HEADER)
    if block.size > cap:
        unmap_pages(block, block.size)
        return
    shrink(cap - block.size)
    forbid_bytes(data, block.size - HEADER)
    idle[idle_count] = block
    idle_count += 1
    idle_bytes += block.size


cdef void* allocate_zeros(void* context, size_t count, size_t size) noexcept nogil:
    cdef void* data = allocate(context, count * size)
    return data if data == NULL else memset(data, 0, count * size)


cdef void* reallocate(void* context, void* data, size_t size) noexcept nogil:
    cdef void* moved = allocate(context, size)
    cdef size_t held
    if moved != NULL and data != NULL:
        held = (<Block*>(<char*>data - HEADER)).size - HEADER
        allow_bytes(data, held)
        memcpy(moved, data, min(size, held))
        retire(context, data, 0)
    return moved


_import_array()
cdef PyDataMem_Handler handler
strcpy(handler.name, b"gradops")
handler.version = 1
handler.allocator = PyDataMemAllocator(NULL, allocate, allocate_zeros, reallocate, retire)
cdef object capsule = PyCapsule_New(&handler, b"mem_handler", NULL)
cdef object DType = np.dtype
cdef object DOUBLE = np.dtype(np.float64)


cdef object numpy_empty(int rank, const Py_ssize_t* shape, dtype):
    Py_INCREF(dtype)  # NumPy keeps this reference
    return PyArray_Empty(rank, shape, <void*>dtype, False)


cdef object new_array(int rank, const Py_ssize_t* shape, dtype):
    """``numpy.empty``, from the cache if it is large."""
    cdef double size = PyDataType_ELSIZE(<void*>dtype)
    cdef int k
    for k in range(rank):
        size *= shape[k]
    if size < SMALLEST:
        return numpy_empty(rank, shape, dtype)
    previous = PyDataMem_SetHandler(capsule)
    try:
        return numpy_empty(rank, shape, dtype)
    except MemoryError:
        shrink(0)
        return numpy_empty(rank, shape, dtype)
    finally:
        PyDataMem_SetHandler(previous)


cdef object new_doubles(Py_ssize_t length):
    """Scratch for a kernel."""
    return new_array(1, &length, DOUBLE)


def empty(tuple shape, dtype):
    cdef Py_ssize_t lengths[NPY_MAXDIMS]
    cdef Py_ssize_t k
    if len(shape) > NPY_MAXDIMS:
        raise ValueError(f"a shape of {len(shape)} axes")
    for k in range(len(shape)):
        lengths[k] = shape[k]
    return new_array(len(shape), lengths, dtype if isinstance(dtype, DType) else DType(dtype))


def set_cap(limit):
    global cap
    cap = min(limit, SIZE_MAX)
    shrink(cap)


def can_keep(size):
    return size <= cap


def held_bytes():
    return idle_bytes


def release():
    shrink(0)
