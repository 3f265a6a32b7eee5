"""The number types, and arithmetic on eight of them at a time. See simd/vec8.h."""

from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)

from gradops._ext.common.array cimport Array, bfloat16, boolean, float16
from gradops._ext.simd.bytes cimport move_bytes, prefetch


cdef extern from "simd/vec8.h" nogil:
    enum:
        BOOL, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64
        MASKS_WELL

    ctypedef struct vec8:
        pass

    ctypedef union wide:
        double real
        uint64_t integer

    bint is_float(int kind)
    int wide_kind(int kind)
    int item_size(int kind)
    void wide_add(wide* total, wide term, int kind)
    vec8 vec8_load(const void* p, Py_ssize_t n, int kind)
    void vec8_store(void* p, vec8 v, Py_ssize_t n, int kind)
    vec8 vec8_splat(wide value)
    vec8 vec8_zero()
    vec8 vec8_identity(int kind)
    vec8 vec8_add(vec8 a, vec8 b, int kind)
    vec8 vec8_accumulate(vec8 a, vec8 b, int kind)
    vec8 vec8_multiply(vec8 a, vec8 b)
    vec8 vec8_higher(vec8 a, vec8 b)
    vec8 vec8_where_zero(vec8 test, vec8 a, vec8 b)
    vec8 vec8_divide(vec8 v, double divisor)
    vec8 vec8_prefix(vec8 v, int kind, bint reverse)
    vec8 vec8_group_totals(const char* p, Py_ssize_t step, int kind)
    wide vec8_total(vec8 v, int kind)
    vec8 vec8_last(vec8 v, bint reverse)
    vec8 vec8_uniform(vec8 v)
    void vec8_transpose(vec8* square)
    vec8 vec8_load_last(const void* end, Py_ssize_t n, int kind)
    void vec8_store_last(void* end, vec8 v, Py_ssize_t n, int kind)


# A complex number is two reals, and uint64 adds as int64 does.
ctypedef fused number:
    boolean
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t
    float16
    bfloat16
    float
    double


cdef inline int kind_of(const number* p) noexcept nogil:
    if number is boolean:
        return BOOL
    elif number is int8_t:
        return INT8
    elif number is uint8_t:
        return UINT8
    elif number is int16_t:
        return INT16
    elif number is uint16_t:
        return UINT16
    elif number is int32_t:
        return INT32
    elif number is uint32_t:
        return UINT32
    elif number is int64_t:
        return INT64
    elif number is float16:
        return FLOAT16
    elif number is bfloat16:
        return BFLOAT16
    elif number is float:
        return FLOAT32
    else:
        return FLOAT64


# Arrays of wide values are padded to whole vectors, so only the narrow side needs a partial access.
cdef inline vec8 load_wide(const wide* p, int kind) noexcept nogil:
    return vec8_load(p, 8, wide_kind(kind))


cdef inline void store_wide(wide* p, vec8 v, int kind) noexcept nogil:
    vec8_store(p, v, 8, wide_kind(kind))


cdef inline vec8 load_doubles(const double* p) noexcept nogil:
    return vec8_load(p, 8, FLOAT64)


cdef inline void store_doubles(double* p, vec8 v) noexcept nogil:
    vec8_store(p, v, 8, FLOAT64)


cdef inline void add_wide(wide* p, vec8 v, int kind) noexcept nogil:
    store_wide(p, vec8_add(load_wide(p, kind), v, kind), kind)


cdef inline void fill_wide(wide* sums, vec8 v, Py_ssize_t n, int kind) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(0, n, 8):
        store_wide(sums + i, v, kind)


cdef inline void widen(
    wide* sums, const void* src, Py_ssize_t n, int kind, Py_ssize_t ahead, bint add
) noexcept nogil:
    """Set ``sums`` to ``n`` items, or add them. Prefetches ``ahead`` bytes beyond them."""
    cdef const char* p = <const char*>src
    cdef Py_ssize_t i, whole = n & -8
    cdef vec8 v
    for i in range(0, whole, 8):
        prefetch(p + i * item_size(kind), ahead)
        v = vec8_load(p + i * item_size(kind), 8, kind)
        store_wide(sums + i, vec8_add(load_wide(sums + i, kind), v, kind) if add else v, kind)
    # A partial load may wait for a line that only its unused lanes are in.
    prefetch(p + ((n + 7) & -8) * item_size(kind) - 1, ahead)
    if whole < n:
        prefetch(p + whole * item_size(kind), ahead)
        v = vec8_load(p + whole * item_size(kind), n - whole, kind)
        sums += whole
        store_wide(sums, vec8_add(load_wide(sums, kind), v, kind) if add else v, kind)


cdef inline void narrow(
    void* dst, const wide* sums, Py_ssize_t n, int kind, Py_ssize_t ahead
) noexcept nogil:
    cdef char* p = <char*>dst
    cdef Py_ssize_t i, whole = n & -8
    for i in range(0, whole, 8):
        prefetch(p + i * item_size(kind), ahead)
        vec8_store(p + i * item_size(kind), load_wide(sums + i, kind), 8, kind)
    prefetch(p + n * item_size(kind) - 1, ahead)
    if whole < n:
        vec8_store(p + whole * item_size(kind), load_wide(sums + whole, kind), n - whole, kind)


cdef inline void narrow_past_cache(
    char* dst, const wide* sums, Py_ssize_t n, int kind, Py_ssize_t ahead
) noexcept nogil:
    cdef wide stage[128]
    cdef vec8 last
    cdef Py_ssize_t i, count, whole, size = item_size(kind)
    while n:  # each piece but the last ends on a line
        count = min(n, (<Py_ssize_t>sizeof(stage) - <Py_ssize_t>(<size_t>dst & 63)) // size)
        whole = count & -8
        for i in range(0, whole, 8):
            vec8_store(<char*>stage + i * size, load_wide(sums + i, kind), 8, kind)
        if whole < count:  # a piece starts anywhere, so a whole vector could pass the padding
            last = vec8_load(sums + whole, count - whole, wide_kind(kind))
            vec8_store(<char*>stage + whole * size, last, 8, kind)
        move_bytes(dst, <char*>stage, count * size, 0, ahead, True)
        dst += count * size
        sums += count
        n -= count


cdef inline void put_wide(
    char* dst, const wide* sums, Py_ssize_t n, int kind, Py_ssize_t ahead, bint stream
) noexcept nogil:
    if stream:
        narrow_past_cache(dst, sums, n, kind, ahead)
    else:
        narrow(dst, sums, n, kind, ahead)


cdef inline void widen_reals(
    double* dst, const char* src, Py_ssize_t n, int kind, Py_ssize_t ahead
) noexcept nogil:
    """For a floating ``kind`` that is not a constant. May write up to 7 values beyond ``n``."""
    if kind == FLOAT32:
        widen(<wide*>dst, src, n, FLOAT32, ahead, False)
    elif kind == FLOAT64:
        widen(<wide*>dst, src, n, FLOAT64, ahead, False)
    elif kind == FLOAT16:
        widen(<wide*>dst, src, n, FLOAT16, ahead, False)
    else:
        widen(<wide*>dst, src, n, BFLOAT16, ahead, False)


cdef inline void narrow_reals(
    char* dst, const double* src, Py_ssize_t n, int kind, Py_ssize_t ahead, bint stream
) noexcept nogil:
    if kind == FLOAT32:
        put_wide(dst, <const wide*>src, n, FLOAT32, ahead, stream)
    elif kind == FLOAT64:
        put_wide(dst, <const wide*>src, n, FLOAT64, ahead, stream)
    elif kind == FLOAT16:
        put_wide(dst, <const wide*>src, n, FLOAT16, ahead, stream)
    else:
        put_wide(dst, <const wide*>src, n, BFLOAT16, ahead, stream)


cdef inline double load_real(const char* src, Py_ssize_t i, int kind) noexcept nogil:
    cdef double lanes[8]
    if kind == FLOAT32:
        return (<const float*>src)[i]
    if kind == FLOAT64:
        return (<const double*>src)[i]
    widen_reals(lanes, src + 2 * i, 1, FLOAT16 if kind == FLOAT16 else BFLOAT16, 0)
    return lanes[0]


cdef inline int real_kind(Array array) noexcept:
    """Of a complex array, that of its parts."""
    if array.code == c"f" or array.code == c"F":
        return FLOAT32
    if array.code == c"d" or array.code == c"D":
        return FLOAT64
    return FLOAT16 if array.code == c"e" else BFLOAT16
