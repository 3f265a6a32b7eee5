"""The structs of DLPack."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef enum:
    ON_HOST = 1

# The kinds of number, in the order of their codes.
cdef enum:
    SIGNED, UNSIGNED, FLOAT, HANDLE, BFLOAT, COMPLEX, BOOL, KINDS

cdef struct Tensor:
    char* data
    int32_t device_type, device_id, rank
    uint8_t kind, bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides  # in items
    uint64_t offset

cdef struct Managed:
    Tensor tensor
    void* owner
    void (*release)(Managed*) noexcept nogil

# The table of functions that a type of array offers since DLPack 1.2.
cdef struct Exchange:
    uint32_t major, minor
    void* others[4]
    int (*view)(void* array, Tensor* borrowed) noexcept


cdef inline bint has_memory(const Tensor* own, tensor) except -1:
    """A PyTorch tensor that has none, such as a lazy zero, gives its offset as its address."""
    cdef size_t address = <size_t>own.data + own.offset
    if address >> 44:  # no offset is that large, and most addresses are
        return True
    return address != 0 and address != <size_t>tensor.storage_offset() * (own.bits // 8)
