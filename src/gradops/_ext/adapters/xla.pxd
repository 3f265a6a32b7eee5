"""The structs of XLA's foreign function interface, version 0.3, as far as a handler uses them."""

from libc.stdint cimport int64_t, uint32_t


cdef enum:
    MAJOR = 0, MINOR = 3
    METADATA = 1  # an extension
    CANCELLED = 1, INVALID_ARGUMENT = 3, RESOURCE_EXHAUSTED = 8  # codes of errors

cdef struct Extension:
    size_t size
    int kind
    void* following
    Metadata* metadata  # in one of that kind

cdef struct Head:
    size_t size
    Extension* extension

cdef struct Version:
    Head head
    int major, minor

cdef struct Metadata:
    size_t size
    Version version
    uint32_t traits

cdef struct Buffer:
    Head head
    int dtype
    void* data
    int64_t rank
    int64_t* shape

cdef struct Buffers:
    Head head
    int64_t count
    int* kinds
    Buffer** items

cdef struct Text:
    const char* data
    size_t length

cdef struct Attributes:
    Head head
    int64_t count
    int* kinds
    Text** names
    void** values

cdef struct NewError:
    Head head
    const char* message
    int code

cdef struct OwnError:
    Head head
    void* error

cdef struct Stream:
    Head head
    void* context
    void* stream

cdef struct Ordinal:
    Head head
    void* context
    int ordinal

cdef struct Allocation:
    Head head
    void* context
    size_t size, alignment
    void* data

cdef struct Release:
    Head head
    void* context
    size_t size
    void* data

# Each returns an error, or null.
cdef struct Api:
    Head head
    Version version
    void* internal
    void* (*new_error)(NewError*) noexcept nogil
    void* get_message
    void (*drop_error)(OwnError*) noexcept nogil
    void* register_handler
    void* (*get_stream)(Stream*) noexcept nogil
    void* for_state[4]
    void* (*allocate)(Allocation*) noexcept nogil
    void* (*release)(Release*) noexcept nogil
    void* for_threads[6]
    void* (*get_ordinal)(Ordinal*) noexcept nogil

cdef struct Frame:
    Head head
    const Api* api
    void* context
    int stage
    Buffers arguments, results
    Attributes attributes
