# cython: binding=False
"""Launches, copies and waits, through addresses that NVIDIA's Python bindings have found.

The bindings' own wrappers would double the time of a small call. Handles and pointers are integers.
Whatever can block does so without the GIL, which a callback on the stream may be waiting for.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.tuple cimport PyTuple_GetItem
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset


cdef enum:
    MOST_ARGUMENTS = 144  # two for each of 64 pieces, and a few more
    WIDEST_ARGUMENT = 16  # the alignment of a vector

# In the order of the struct's fields.
FUNCTIONS = (
    "cuLaunchKernel", "cuMemcpyAsync", "cuCtxGetCurrent", "cuCtxPushCurrent", "cuCtxPopCurrent",
    "cuStreamIsCapturing", "cuThreadExchangeStreamCaptureMode", "cuStreamSynchronize",
    "cuEventRecord", "cuEventSynchronize",
)

cdef struct Driver:
    int (*launch)(
        size_t function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
        size_t stream, void** arguments, void**,
    ) noexcept nogil
    int (*copy)(size_t dst, size_t src, size_t size, size_t stream) noexcept nogil
    int (*get_context)(size_t*) noexcept nogil
    int (*push_context)(size_t) noexcept nogil
    int (*pop_context)(size_t*) noexcept nogil
    int (*is_capturing)(size_t stream, int*) noexcept nogil
    int (*exchange_capture_mode)(int*) noexcept nogil
    int (*wait_for_stream)(size_t) noexcept nogil
    int (*record)(size_t event, size_t stream) noexcept nogil
    int (*wait_for_event)(size_t) noexcept nogil

cdef Driver driver
cdef object fail = None


def bind(list addresses, raise_for_status):
    global fail
    for i, address in enumerate(addresses):
        (<size_t*>&driver)[<int>i] = address
    fail = raise_for_status


cdef inline int check(int status) except -1:
    if status:
        fail(status)
    return 0


@cython.final
cdef class Kernel:
    """A launch that can be repeated with other words, such as addresses, in some ``places``."""

    cdef public size_t function
    cdef bytes storage
    cdef void* arguments[MOST_ARGUMENTS]
    cdef int places[MOST_ARGUMENTS]
    cdef int count, place_count
    cdef unsigned groups, lanes

    def __init__(self, list arguments, list places, unsigned groups, unsigned lanes):
        assert len(arguments) <= MOST_ARGUMENTS
        padded = [each + bytes(-len(each) & (WIDEST_ARGUMENT - 1)) for each in arguments]
        self.storage = b"".join(padded)
        cdef char* at = self.storage
        for each in padded:
            self.arguments[self.count] = at
            at, self.count = at + len(each), self.count + 1
        for place in places:
            self.places[self.place_count] = place
            self.place_count += 1
        self.groups, self.lanes = groups, lanes


cdef int run(launched, size_t stream, given, int first) except -1:
    """The kernel's words are those of a tuple from ``first`` on."""
    cdef Kernel kernel = <Kernel?>launched
    cdef void* arguments[MOST_ARGUMENTS]
    cdef uint64_t words[MOST_ARGUMENTS]
    cdef int i, status
    memcpy(arguments, kernel.arguments, kernel.count * sizeof(void*))
    for i in range(kernel.place_count):
        word = <object>PyTuple_GetItem(given, first + i)
        words[i] = 0 if word is None else word  # an empty array has no memory
        arguments[kernel.places[i]] = words + i
    with nogil:
        status = driver.launch(
            kernel.function, kernel.groups, 1, 1, kernel.lanes, 1, 1, 0, stream, arguments, NULL
        )
    return check(status)


def copy(size_t stream, size_t dst, size_t src, size_t size):
    """It returns once a source in pageable memory has been read."""
    with nogil:
        status = driver.copy(dst, src, size, stream)
    check(status)


cpdef bint push_context(size_t context) except -1:
    """Unless it is current already. Returns whether it has to be popped."""
    cdef size_t current = 0
    check(driver.get_context(&current))
    if current != context:
        check(driver.push_context(context))
    return current != context


cpdef int pop_context() except -1:
    cdef size_t popped = 0
    return check(driver.pop_context(&popped))


cdef bint is_capturing(size_t stream) except -1:
    """The default stream never is."""
    cdef int state = 0
    if stream:
        check(driver.is_capturing(stream, &state))
    return state != 0


def exchange_capture_mode(int mode):
    check(driver.exchange_capture_mode(&mode))
    return mode


def wait_for_stream(size_t stream):
    with nogil:
        status = driver.wait_for_stream(stream)
    check(status)


def record(size_t event, size_t stream):
    with nogil:
        status = driver.record(event, stream)
    check(status)


def collect(size_t event, size_t address, Py_ssize_t size):
    """The bytes of pinned memory, after an event."""
    with nogil:
        status = driver.wait_for_event(event)
    check(status)
    return PyBytes_FromStringAndSize(<char*>address, size)


def clear(size_t address, size_t size):
    memset(<void*>address, 0, size)
