"""Recognising the ordinary arguments that small.pyx takes. What is not one gives a false value."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport uint64_t

from gradops._ext.ndarray cimport Layout, layout_of


cdef enum:
    MOST_AXES = 8

cdef struct Dims:
    int rank
    Py_ssize_t n[MOST_AXES]


cdef inline bint read_integer(value, Py_ssize_t low, Py_ssize_t high, Py_ssize_t* result):
    """A Python integer within ``[low, high)``."""
    cdef int overflow = 0
    if type(value) is not int:
        return False
    cdef long long number = PyLong_AsLongLongAndOverflow(value, &overflow)
    result[0] = <Py_ssize_t>number
    return not overflow and low <= number < high


cdef inline bint read_axis(axis, int rank, Py_ssize_t* result):
    if not read_integer(axis, -rank, rank, result):
        return False
    result[0] += rank if result[0] < 0 else 0
    return True


cdef inline uint64_t read_axes(axis, int rank):
    """A bit for each of one axis, several, or all."""
    cdef Py_ssize_t k
    cdef uint64_t axes = 0
    if axis is None:
        return (1 << rank) - 1
    for each in <tuple>axis if type(axis) is tuple else (axis,):
        if not read_axis(each, rank, &k) or axes >> k & 1:
            return 0
        axes |= 1 << k
    return axes


cdef inline bint read_shape(shape, Py_ssize_t most, Dims* dims):
    """A tuple of positive lengths, for at most ``most`` elements."""
    if type(shape) is not tuple or len(<tuple>shape) >= MOST_AXES:
        return False
    dims.rank = 0
    for length in <tuple>shape:
        if not read_integer(length, 1, most + 1, &dims.n[dims.rank]):
            return False
        most //= dims.n[dims.rank]
        dims.rank += 1
    return True


cdef inline Dims dims_of(array) noexcept:
    cdef Layout layout = layout_of(array)
    cdef Dims dims
    cdef int k
    dims.rank = layout.rank
    for k in range(layout.rank):
        dims.n[k] = layout.shape[k]
    return dims


cdef inline Dims vector(Py_ssize_t length) noexcept:
    cdef Dims dims
    dims.rank, dims.n[0] = 1, length
    return dims


cdef inline Py_ssize_t product(const Py_ssize_t* lengths, Py_ssize_t count) noexcept:
    cdef Py_ssize_t k, size = 1
    for k in range(count):
        size *= lengths[k]
    return size


cdef inline Py_ssize_t size_of(Dims dims) noexcept:
    return product(dims.n, dims.rank)


cdef inline bint has_dims(array, Dims dims) noexcept:
    cdef Layout layout = layout_of(array)
    cdef int k
    if layout.rank != dims.rank:
        return False
    for k in range(dims.rank):
        if layout.shape[k] != dims.n[k]:
            return False
    return True


cdef inline tuple as_tuple(Dims dims):
    return tuple([dims.n[k] for k in range(dims.rank)])


cdef inline Dims fold(Dims dims, Py_ssize_t axis) noexcept:
    """``(outer, length, inner)``."""
    cdef Dims folded
    folded.rank = 3
    folded.n[0], folded.n[1] = product(dims.n, axis), dims.n[axis]
    folded.n[2] = product(dims.n + axis + 1, dims.rank - axis - 1)
    return folded


cdef inline Dims splice(Dims dims, Py_ssize_t axis, int removed, Dims inserted) noexcept:
    """``dims[axis:axis + removed] = inserted``, which must leave at most ``MOST_AXES``."""
    cdef Dims result = dims
    cdef int k
    result.rank += inserted.rank - removed
    for k in range(axis, result.rank):
        if k < axis + inserted.rank:
            result.n[k] = inserted.n[k - axis]
        else:
            result.n[k] = dims.n[k - inserted.rank + removed]
    return result


cdef inline Dims pad_rank(Dims dims, int rank) noexcept:
    while dims.rank < rank:
        dims = splice(dims, 0, 0, vector(1))
    return dims


cdef inline Dims reduced(Dims dims, uint64_t axes, bint keep) noexcept:
    cdef Dims result
    cdef int k
    result.rank = 0
    for k in range(dims.rank):
        if keep or not axes >> k & 1:
            result.n[result.rank] = 1 if axes >> k & 1 else dims.n[k]
            result.rank += 1
    return result


cdef inline bint broadcasts(Dims dims, Dims target) noexcept:
    cdef int k, new = target.rank - dims.rank
    if new < 0:
        return False
    for k in range(dims.rank):
        if dims.n[k] != 1 and dims.n[k] != target.n[k + new]:
            return False
    return True
