"""Moving bytes. See simd/bytes.h."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer


cdef extern from "simd/bytes.h" nogil:
    enum:
        LINE
        AHEAD

    void prefetch(const void* base, Py_ssize_t ahead)
    void prefetch_far(const void* base, Py_ssize_t ahead)
    void move_short(void* dst, const void* src, Py_ssize_t n)
    void move_bytes(
        char* dst, const char* src, Py_ssize_t n, Py_ssize_t src_ahead, Py_ssize_t dst_ahead,
        bint stream,
    )
    void fill_bytes(char* dst, const void* item, Py_ssize_t size, Py_ssize_t n, bint stream)
    void zero_bytes(char* dst, Py_ssize_t n, bint stream)
    void finish_streaming()


cdef inline Py_ssize_t rows_ahead(Py_ssize_t row_bytes) noexcept nogil:
    """How many scattered rows to prefetch ahead: each costs a line at the least."""
    return 1 if row_bytes >= AHEAD else AHEAD // max(row_bytes, <Py_ssize_t>LINE)


cdef inline void prefetch_bytes(const char* start, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(0, n, 64):
        prefetch(start, i)
    prefetch(start, n - 1)


cdef inline char* address(array) except NULL:
    """The first element of an array of any dtype and rank, valid while the array lives."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    PyBuffer_Release(&view)
    return <char*>view.buf
