"""Large freed arrays, kept for reuse: the first touch of a new page costs as much as a copy.

This is a NumPy memory handler, installed around gradops' own allocations alone. The arrays own
their data like any other. The GIL guards the cache.
"""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF
from libc.stdint cimport SIZE_MAX, uint8_t
from libc.string cimport memcpy, memmove, memset, strcpy

from gradops._ext.common.array cimport PyArray_NewFromDescr, ndarray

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

    Py_ssize_t PyDataType_ELSIZE(const void* dtype)
    object PyDataMem_SetHandler(object handler)
    int _import_array() except -1


cdef extern from "common/pages.h" nogil:
    void prefer_huge_pages(void* start, size_t size)
    void* map_pages(size_t size, bint huge)
    void unmap_pages(void* pages, size_t size)
    const size_t RED_ZONE
    void forbid_bytes(void* start, size_t size)
    void allow_bytes(void* start, size_t size)


cdef enum:
    SMALLEST = 128 << 10  # below this, malloc reuses memory well by itself
    HEAP_BYTES = 32 << 20  # up to here it reuses some, which beats new pages that are not kept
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
cdef object BYTE = np.dtype(np.uint8)


cdef object numpy_empty(int rank, const Py_ssize_t* shape, dtype):
    Py_INCREF(dtype)  # NumPy keeps this reference
    return PyArray_NewFromDescr(ndarray, <void*>dtype, rank, shape, NULL, NULL, 0, NULL)


cdef object new_array(int rank, const Py_ssize_t* shape, dtype):
    """``numpy.empty``, from the cache if it is large."""
    cdef double size = PyDataType_ELSIZE(<void*>dtype)
    cdef int k
    for k in range(rank):
        size *= shape[k]
    if size < SMALLEST or (not cap and size < HEAP_BYTES):
        return numpy_empty(rank, shape, dtype)
    previous = PyDataMem_SetHandler(capsule)
    try:
        for _ in range(2):
            try:
                return numpy_empty(rank, shape, dtype)
            except MemoryError:
                shrink(0)
    finally:
        PyDataMem_SetHandler(previous)
    lengths = tuple([shape[k] for k in range(rank)])
    raise MemoryError(f"cannot allocate {size:.0f} bytes for shape {lengths} of {dtype}")


cdef object new_bytes(Py_ssize_t size):
    """Scratch. A little of it is had far sooner than a NumPy array."""
    if size >= SMALLEST:
        return new_array(1, &size, BYTE)
    try:
        return PyBytes_FromStringAndSize(NULL, size)
    except MemoryError:
        raise MemoryError(f"cannot allocate {size} bytes of scratch") from None


def empty(Py_ssize_t length, dtype):
    return new_array(1, &length, dtype)


def set_cap(limit):
    global cap
    cap = min(limit, SIZE_MAX)
    shrink(cap)


def advise(size_t address, size_t size):
    """For a large result in the memory of another library, whose pages are likely to be new."""
    if wants_huge_pages:
        prefer_huge_pages(<void*>address, size)


def get_cap():
    return cap


def held_bytes():
    return idle_bytes


def release():
    shrink(0)
