"""Any real dtype as *keys*: signed integers of its own width, which are larger the more extreme it
is. -0 counts as less than +0, and NaN has the largest key."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint64_t

ctypedef fused key:
    int8_t
    int16_t
    int32_t
    int64_t


cdef struct Keying:
    int64_t magnitude  # the bits that a float's sign turns round
    int64_t flipped
    int64_t infinity  # for an integer, the largest magnitude


cdef inline int64_t largest(key like) noexcept nogil:
    return <int64_t>(<uint64_t>-1 >> 65 - 8 * sizeof(key))


cdef inline Keying keying_for(key infinity, bint is_signed, bint is_min) noexcept nogil:
    """An integer has 0 for its ``infinity``."""
    cdef int64_t most = largest(infinity), sign = 0 if is_signed or infinity else ~most
    return Keying(most if infinity else 0, ~sign if is_min else sign, infinity or most)


cdef inline bint is_nan(key bits, Keying how) noexcept nogil:
    return <key>(bits & <key>largest(bits)) > <key>how.infinity


cdef inline key reordered(key bits, Keying how) noexcept nogil:
    return bits ^ <key>(bits >> 8 * sizeof(key) - 1) & <key>how.magnitude


cdef inline key key_of(key bits, Keying how) noexcept nogil:
    cdef key own = reordered(bits, how) ^ <key>how.flipped
    return <key>largest(bits) if is_nan(bits, how) else own


cdef inline key bits_of(key own, Keying how) noexcept nogil:
    return reordered(<key>(own ^ <key>how.flipped), how)


cdef inline void make_keys(key* keys, const key* src, Py_ssize_t n, Keying how) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        keys[i] = key_of(src[i], how)


cdef inline void make_bits(key* dst, const key* keys, Py_ssize_t n, Keying how) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        dst[i] = bits_of(keys[i], how)
