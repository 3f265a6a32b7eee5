"""The sums of terms that are 2^64 times smaller, for where those of float64 overflow on the way."""

from libc.math cimport isfinite
from libc.stdint cimport uint64_t

from gradops._ext.common.array cimport address
from gradops._ext.common.cache cimport new_doubles
from gradops._ext.common.team cimport default_float_mode, restore_float_mode


cdef inline bint may_overflow(const double* terms, Py_ssize_t size) noexcept nogil:
    """Whether any reaches 2^961: its exponent's field then carries into the place of the sign."""
    cdef uint64_t bits = 0
    cdef Py_ssize_t i
    for i in range(size):
        bits |= ((<const uint64_t*>terms)[i] << 1 >> 1) + (<uint64_t>64 << 52)
    return bits >> 63


cdef inline object shrunk(const double* terms, Py_ssize_t size):
    memory = new_doubles(size)
    cdef double* small = <double*>address(memory)
    cdef uint64_t mode = default_float_mode()
    cdef Py_ssize_t i
    for i in range(size):
        small[i] = terms[i] * 2.0**-64
    restore_float_mode(mode)
    return memory


cdef inline void mend(double* sums, const double* small, Py_ssize_t size) noexcept nogil:
    cdef uint64_t mode = default_float_mode()
    cdef Py_ssize_t i
    for i in range(size):
        sums[i] = sums[i] if isfinite(sums[i]) else small[i] * 2.0**64
    restore_float_mode(mode)
