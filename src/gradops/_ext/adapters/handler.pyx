# cython: binding=False
"""What XLA calls for each operation of gradops.jax, on a thread of its own."""

cimport cython
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF

from gradops._ext.adapters cimport xla
from gradops._ext.common.array cimport PyArray_NewFromDescr, ndarray

import time


cdef extern from "numpy/arrayobject.h":
    enum:
        NPY_ARRAY_WRITEABLE

    int _import_array() except -1

cdef extern from *:
    """
    #define add_at_once(counter, step) __atomic_add_fetch(counter, step, __ATOMIC_SEQ_CST)
    """
    int add_at_once(int* counter, int step) nogil

cdef enum:
    CLOSED = 1 << 30
    ALIGNMENT = 256, MOST_PROMISED = 16  # XLA refuses to be asked for more


_import_array()
cdef int inside = 0  # threads, and ``CLOSED`` once the interpreter is about to end
cdef object on_host, on_gpu
cdef dict dtypes


@cython.final
cdef class Device:
    """The GPU of one call. The memory that it hands out is in the order of XLA's stream."""

    cdef const xla.Frame* frame
    cdef list taken
    cdef readonly size_t stream
    cdef readonly int ordinal

    cdef bint fails(self, void* error) noexcept:
        cdef xla.OwnError own = xla.OwnError(xla.Head(sizeof(xla.OwnError), NULL), error)
        if error:
            self.frame.api.drop_error(&own)
        return error != NULL

    cdef open(self, const xla.Frame* frame):
        cdef xla.Stream stream = xla.Stream(xla.Head(sizeof(xla.Stream), NULL), frame.context, NULL)
        cdef xla.Ordinal gpu = xla.Ordinal(xla.Head(sizeof(xla.Ordinal), NULL), frame.context, 0)
        self.frame, self.taken = frame, []
        if self.fails(frame.api.get_stream(&stream)) or self.fails(frame.api.get_ordinal(&gpu)):
            raise RuntimeError("XLA has no stream for this call")
        self.stream, self.ordinal = <size_t>stream.stream, gpu.ordinal

    def allocate(self, size_t size):
        cdef xla.Head head = xla.Head(sizeof(xla.Allocation), NULL)
        cdef xla.Allocation own
        own = xla.Allocation(head, self.frame.context, size + ALIGNMENT, MOST_PROMISED, NULL)
        if self.fails(self.frame.api.allocate(&own)):
            raise MemoryError(f"XLA cannot allocate {size} bytes of scratch on the GPU")
        self.taken.append((own.size, <size_t>own.data))
        return <size_t>own.data + -<size_t>own.data % ALIGNMENT

    cdef close(self):
        cdef xla.Release own
        own.head, own.context = xla.Head(sizeof(xla.Release), NULL), self.frame.context
        for size, address in self.taken:
            own.size, own.data = size, <void*><size_t>address
            self.fails(self.frame.api.release(&own))


cdef list host_arrays(const xla.Buffers* buffers, int flags):
    cdef list arrays = []
    cdef const xla.Buffer* own
    cdef Py_ssize_t i
    for i in range(buffers.count):
        own = buffers.items[i]
        dtype = dtypes[own.dtype]
        Py_INCREF(dtype)  # NumPy keeps this reference
        arrays.append(PyArray_NewFromDescr(
            ndarray, <void*>dtype, own.rank, <Py_ssize_t*>own.shape, NULL, own.data,
            flags if own.data else 0, NULL,
        ))
    return arrays


cdef list gpu_arrays(const xla.Buffers* buffers):
    """An address, a shape and a dtype for each."""
    cdef list arrays = []
    cdef const xla.Buffer* own
    cdef Py_ssize_t i
    for i in range(buffers.count):
        own = buffers.items[i]
        shape = tuple([length for length in own.shape[:own.rank]])
        arrays.append((<size_t>own.data, shape, dtypes[own.dtype]))
    return arrays


cdef void* refuse(const xla.Frame* frame, const char* message, int code) noexcept nogil:
    cdef xla.NewError error = xla.NewError(xla.Head(sizeof(xla.NewError), NULL), message, code)
    return frame.api.new_error(&error)


cdef void* run(const xla.Frame* frame, bint is_gpu) noexcept with gil:
    cdef const xla.Text* text = <const xla.Text*>frame.attributes.values[0]
    cdef Device device
    try:
        call = text.data[:text.length].decode("ascii")
        if not is_gpu:
            results = host_arrays(&frame.results, NPY_ARRAY_WRITEABLE)
            on_host(call, host_arrays(&frame.arguments, 0), results)
            return NULL
        device = Device()
        try:
            device.open(frame)
            on_gpu(call, gpu_arrays(&frame.arguments), gpu_arrays(&frame.results), device)
        finally:
            device.close()
        return NULL
    except BaseException as error:
        message = f"{type(error).__name__}: {error}".encode()
        lacks_memory = isinstance(error, MemoryError)
    return refuse(frame, message, xla.RESOURCE_EXHAUSTED if lacks_memory else xla.INVALID_ARGUMENT)


cdef void* handle(const xla.Frame* frame, bint is_gpu) noexcept nogil:
    cdef xla.Extension* extension = frame.head.extension
    cdef void* error
    if extension and extension.kind == xla.METADATA:
        extension.metadata.version.major, extension.metadata.version.minor = xla.MAJOR, xla.MINOR
        extension.metadata.traits = 0  # so it is never captured, and can wait for a check
        return NULL
    if add_at_once(&inside, 1) & CLOSED:
        error = refuse(frame, "gradops: Python is ending", xla.CANCELLED)
    else:
        error = run(frame, is_gpu)
    add_at_once(&inside, -1)
    return error


cdef void* handle_on_host(const xla.Frame* frame) noexcept nogil:
    return handle(frame, False)


cdef void* handle_on_gpu(const xla.Frame* frame) noexcept nogil:
    return handle(frame, True)


def open_handlers(host, gpu, dict dtypes_by_code):
    """Returns a capsule for each of the two functions."""
    global on_host, on_gpu, dtypes
    on_host, on_gpu, dtypes = host, gpu, dtypes_by_code
    return (
        PyCapsule_New(<void*>handle_on_host, NULL, NULL),
        PyCapsule_New(<void*>handle_on_gpu, NULL, NULL),
    )


def close_handlers():
    """A thread that asks for the GIL while the interpreter ends is stopped, and XLA would wait."""
    add_at_once(&inside, CLOSED)
    while add_at_once(&inside, 0) != CLOSED:
        time.sleep(0.001)
