"""Moving bytes. See simd/bytes.h."""

cdef extern from "simd/bytes.h" nogil:
    enum:
        LINE
        AHEAD

    void prefetch(const void* base, Py_ssize_t ahead)
    void prefetch_far(const void* base, Py_ssize_t ahead)
    void prefetch_ragged_ends(const char* dst, Py_ssize_t n)
    void move_short(void* dst, const void* src, Py_ssize_t n)
    void move_bytes(
        char* dst, const char* src, Py_ssize_t n, Py_ssize_t src_ahead, Py_ssize_t dst_ahead,
        bint stream,
    )
    void fill_bytes(
        char* dst, const void* item, Py_ssize_t size, Py_ssize_t n, Py_ssize_t ahead, bint stream
    )
    void zero_bytes(char* dst, Py_ssize_t n, bint stream)
    void stream_line(void* dst, const void* src)
    void finish_streaming()


cdef enum:
    CACHED_BYTES = 512 << 10  # as many as stay in the second-level cache


cdef inline bint is_cached(Py_ssize_t traffic, int threads) noexcept nogil:
    """Whether a whole call is so small that prefetching would only take time."""
    return traffic <= threads * CACHED_BYTES


cdef inline Py_ssize_t rows_ahead(Py_ssize_t row_bytes) noexcept nogil:
    """How many scattered rows to prefetch ahead: even a short one costs two lines or so."""
    return 1 if row_bytes >= AHEAD else 2 * AHEAD // max(row_bytes, <Py_ssize_t>2 * LINE)
